/* If, Loop and Scan: nodes that run graphs of their own, their bodies.
 *
 * A body sees nothing of the graph around it. Each outer value that it names is a capture: an input
 * of the body, after those that the operator gives it, and an input of the node, after its own. So
 * to every pass a control node is a plain operator like any other. */
#ifndef APN_CONTROL_H
#define APN_CONTROL_H

#include "graph/op.h"

enum {
    APN_MAX_NESTING = 32, /* of bodies and of a model's functions, together */
    APN_MAX_BODIES = 10000,
    APN_MAX_ITERATIONS = 1000000 /* of a loop and all loops inside it, in one run */
};

typedef struct apn_body {
    apn_graph graph;   /* first, since a model lists its bodies by this. Its inputs have no shape */
    int own_inputs;    /* that come before the captures */
    int first_capture; /* among the node's inputs */
    apn_tensor *declared_inputs, *declared_outputs; /* as the file has them, without the captures */

    int phasings;    /* how often its inputs' phases have changed */
    bool has_layers; /* so only a body runner can compute it */
    int number;      /* its place in the model's list, counted from the end */
} apn_body;

/* An entry's variant. A sequel, which no file has, runs its one body once. */
typedef enum apn_control_kind { APN_IF, APN_LOOP, APN_SCAN, APN_SEQUEL } apn_control_kind;

extern const apn_op apn_sequel_op;

/* A control node's params. A state is a value that goes from one iteration to the next: the body's
 * output k is its input first_state + k, and in the end the node's output k - first_state. The
 * body's later outputs are stacked. */
typedef struct apn_control {
    apn_body *bodies[2]; /* the second is an If's `else`, or NULL */
    int own_inputs;      /* of the node */
    int first_state;     /* 1 in a Loop, whose first state is its condition */
    int states;
} apn_control;

/* Runs bodies that have layers, which takes a plan and packed weights (run/bodies.c). `call` has
 * the body's tensors. The outputs' data is good until that body's next run. */
typedef struct apn_body_runner {
    apunn_status (*run)(struct apn_body_runner *runner, const apn_body *body, const apn_call *call);
} apn_body_runner;

/* A node's body number `index`, or NULL if it has no such. */
static inline apn_body *apn_node_body(const apn_node *node, int index)
{
    const apn_control *control = node->params;
    return (node->op->flags & APN_OP_CONTROL) && index < 2 ? control->bodies[index] : NULL;
}

/* The node's input that stands for an input of its body. */
static inline int apn_outer_input(const apn_body *body, int input)
{
    return input < body->own_inputs ? input : body->first_capture + input - body->own_inputs;
}

/* Adds an empty body to those that a model's graph owns. */
apunn_status apn_body_add(apn_graph *model, apn_body **body);

/* Whether a node's `infer` reads the values of an input. For a control node that includes what its
 * bodies have been told is known at bind. */
bool apn_node_decides_by(const apn_node *node, int input);

/* Takes the place of `infer` and `run` where only running shows the outputs' shapes. */
apunn_status apn_control_evaluate(const apn_call *call, apn_region *results);

/* The functions of the entries (interpret.c). `temporary` must have been reset before. */
apunn_status apn_control_infer(const apn_call *call);
apunn_status apn_control_run(const apn_call *call);

#endif
