/* The network as values and nodes. Import and the passes edit it; after load it is immutable. */
#ifndef APN_GRAPH_H
#define APN_GRAPH_H

#include "base/memory.h"
#include "graph/tensor.h"

enum { APN_ABSENT = -1, APN_MAX_NODES = 100000 };

/* The earliest moment at which a value can be computed. */
typedef enum apn_phase {
    APN_PHASE_LOAD, /* a constant */
    APN_PHASE_BIND, /* follows from shapes, constants and inputs whose values decide a shape */
    APN_PHASE_RUN,  /* its shape is known at bind, so it has a place in the arena */
    APN_PHASE_LATE  /* its shape depends on computed data; never in the image layout */
} apn_phase;

typedef struct apn_value {
    const char *name;

    /* A constant is complete. A graph input or output has its declared type and shape, with -1 for
     * an open rank or dimension. Of any other value only the layout is meaningful. */
    apn_tensor tensor;
    apn_phase phase; /* LOAD or RUN until apn_graph_optimize has assigned the others */
    int producer;    /* a node, or APN_ABSENT; set by apn_graph_optimize */
    int last_reader; /* a node, node_count for a graph output, or APN_ABSENT; likewise */
} apn_value;

/* An operator's attribute. A single number is a list of one. */
typedef struct apn_attribute {
    const char *name;
    size_t count; /* of `ints` or `floats`, whichever is not NULL */
    const int64_t *ints;
    const float *floats;
    const char *text; /* a list of texts is joined by spaces */
    const apn_tensor *tensor;
    struct apn_body *body;
} apn_attribute;

typedef struct apn_node {
    const char *name; /* never empty */
    const struct apn_op *op;
    int opset; /* the version of the operator's domain */
    int input_count, output_count, attribute_count;
    int *inputs; /* values; APN_ABSENT for an optional one left out */
    int *outputs;
    const apn_attribute *attributes;
    const void *params;      /* what the operator's `parse` made of the attributes */
    struct apn_layer *layer; /* for a node of apn_layer_op, NULL for all others */
    apn_phase phase;         /* that of its outputs */
} apn_node;

/* Nodes are in an order of execution, and each value is written by at most one. */
typedef struct apn_graph {
    apn_region region; /* owns all that nodes and values point to */
    void *file;        /* but for the constants that were left in these bytes; may be NULL */
    apn_value *values;
    apn_node *nodes;
    int *inputs;
    int *outputs;
    int value_count, node_count, input_count, output_count;

    /* The declarations of the inputs that have a default, which is a constant unless overridden. */
    apn_value *optional_inputs;
    int optional_input_count;

    /* What the file says about itself. */
    const char *format;
    apunn_metadata *metadata;
    apunn_operator *operators;
    int metadata_count, operator_count;

    /* A model's graph owns the bodies of its If, Loop and Scan nodes at every depth, as a list. */
    struct apn_graph *next_body;
    bool is_body;

    apn_buffer value_storage, node_storage, metadata_storage, operator_storage;
} apn_graph;

/* Both append, and may move `values` or `nodes`. The name is not copied. A new node has room for
 * its inputs and outputs, all absent. */
apunn_status apn_graph_add_value(apn_graph *graph, const char *name, int *value);
apunn_status apn_graph_add_node(apn_graph *graph, const struct apn_op *op, const char *name,
                                int input_count, int output_count, apn_node **node);
void apn_graph_free(apn_graph *graph);

/* Turns an imported graph into one to bind: folds constants, replaces the heavy operators by
 * layers in the image layout, fuses, removes what is dead, and assigns phases, producers and last
 * readers. Nodes are ordered so that a producer stands directly before its reader where possible,
 * since chains are runs of neighbours. Graph inputs and outputs stay plain and keep their order. */
apunn_status apn_graph_optimize(apn_graph *graph);

#endif
