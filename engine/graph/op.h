/* The operator table: all that the engine knows about an operator is one entry. */
#ifndef APN_OP_H
#define APN_OP_H

#include "base/pool.h"
#include "graph/graph.h"

#include <stdatomic.h>

/* One execution of a node. */
typedef struct apn_call {
    const apn_node *node;
    apn_tensor *tensors;          /* indexed by value */
    apn_region *temporary;        /* for scratch; the caller resets it after the node */
    apn_pool *pool;               /* may be NULL */
    apunn_isa isa;                /* a tier that this CPU has; AUTO gives the baseline */
    const atomic_bool *cancelled; /* a long `run` may fail once it is set; may be NULL */

    /* For If, Loop and Scan (control/control.h). */
    struct apn_body_runner *body_runner; /* NULL outside a run */
    int64_t *iterations_left;            /* NULL: the node has the whole limit to itself */
} apn_call;

enum apn_op_flags {
    APN_OP_READS_SHAPE = 1, /* looks at no input's data, so the input may be in either layout */
    APN_OP_ALIAS = 2,       /* its only output is the bytes of input 0; it has no `run` */
    APN_OP_DATA_SIZED = 4,  /* `infer` gives a capacity, and `run` lowers `dims` to what it wrote */
    APN_OP_CONTROL = 8      /* it has bodies, and control/control.h applies */
};

typedef struct apn_op {
    const char *name;
    int min_inputs, max_inputs, max_outputs;
    unsigned flags;
    unsigned shape_inputs; /* bit n: the values of input n decide an output's shape */
    int variant;           /* tells apart the entries that share their functions */

    /* Checks the attributes and sets node->params, in the graph's region. May be NULL. */
    apunn_status (*parse)(apn_graph *graph, apn_node *node);

    /* Checks the inputs' types and shapes and sets those of the outputs. Only `shape_inputs` have
     * data. It runs at every bind, so it is quick and allocates nothing. */
    apunn_status (*infer)(const apn_call *call);

    /* Fills the outputs, which overlap no input. It fails only for bad data, such as an index out
     * of range, or when `temporary` is exhausted. */
    apunn_status (*run)(const apn_call *call);
} apn_op;

/* NULL if there is no such operator. */
const apn_op *apn_op_find(const char *name);

/* NULL for one that is absent or past the node's last. */
static inline apn_tensor *apn_input(const apn_call *call, int index)
{
    const apn_node *node = call->node;
    bool present = index < node->input_count && node->inputs[index] != APN_ABSENT;
    return present ? &call->tensors[node->inputs[index]] : NULL;
}

static inline apn_tensor *apn_output(const apn_call *call, int index)
{
    const apn_node *node = call->node;
    bool present = index < node->output_count && node->outputs[index] != APN_ABSENT;
    return present ? &call->tensors[node->outputs[index]] : NULL;
}

static inline bool apn_is_cancelled(const apn_call *call)
{
    return call->cancelled && *call->cancelled;
}

/* Fails once the run has been cancelled. */
apunn_status apn_check_cancelled(const apn_call *call);

/* These three put the node's name and operator into the message of a failure. */

/* Calls `infer`, and checks that each output's size is within bounds. */
apunn_status apn_node_infer(const apn_call *call);

/* Calls `run`, or for an alias points the output at the input. */
apunn_status apn_node_run(const apn_call *call);

/* Infers, allocates the outputs in `results`, and runs. */
apunn_status apn_node_evaluate(const apn_call *call, apn_region *results);

#endif
