/* Editing a graph: what every pass shares.
 *
 * A pass appends the nodes that it makes, and redirects readers or writes a value a second time.
 * It need not remove what that leaves dead, nor keep the order: apn_edit_tidy does both. The first
 * failure sticks in `status`, after which nothing more is added, so a pass checks only pointers. */
#ifndef APN_EDIT_H
#define APN_EDIT_H

#include "graph/ops/params.h"

typedef struct apn_value_use {
    int producer;      /* the latest node that writes the value, or APN_ABSENT */
    int readers;       /* of its data; being a graph output counts as one */
    int reader;        /* the latest of those nodes, or APN_ABSENT */
    int shape_readers; /* nodes that look only at its shape */
    int successor;     /* the value that its readers take instead, or APN_ABSENT */
    int rewrites;      /* of its producer's weights, in this pass */
    bool is_output;
} apn_value_use;

typedef struct apn_edit {
    apn_graph *graph;
    apn_value_use
        *uses; /* by value; adding a value may move them, as adding a node may the nodes */
    apn_buffer use_storage;
    apn_tensor *constants; /* by value of the model's own: copies that never move */
    apn_region scratch;    /* lasts until the end of the pass */
    uint64_t fold_budget;  /* bytes that constant folding may still add to the model */
    apn_graph *model;      /* which is `graph`, unless that is a body */
    int depth;             /* of that body */
    apunn_status status;
} apn_edit;

/* Sets up an edit, which is zeroed but for its budget, model and depth. Closing gives the status,
 * and is due in any case. */
void apn_edit_open(apn_edit *edit, apn_graph *graph);
apunn_status apn_edit_close(apn_edit *edit);

/* Starts afresh, after values have been added to the graph itself, so that they may be constants.
 */
void apn_edit_reopen(apn_edit *edit);

/* Redirects readers, drops dead nodes, restores an order of execution and recounts the uses. A
 * node without outputs is a check, and always lives. */
void apn_edit_tidy(apn_edit *edit);

/* Records a failure, and says whether there has been none so far. */
bool apn_edit_try(apn_edit *edit, apunn_status status);

/* Zeroed memory that lasts as long as the graph, or as the pass. NULL after a failure. */
void *apn_edit_alloc(apn_edit *edit, size_t count, size_t size);
void *apn_edit_scratch(apn_edit *edit, size_t count, size_t size);

/* APN_ABSENT after a failure. */
int apn_edit_add_value(apn_edit *edit, const char *name);

/* Appends a copy of the node, with lists of its own that have room for APN_LAYER_INPUTS inputs. */
void apn_edit_add_node(apn_edit *edit, const apn_node *node);

/* Appends a copy of the layer, which writes `output`, or a new value if that is APN_ABSENT.
 * Returns the value written, or APN_ABSENT after a failure. */
int apn_edit_add_layer(apn_edit *edit, const char *name, const apn_layer *layer, const int *inputs,
                       int output);

/* Removes a node whose first output equals `value`. For a graph output, an Identity is left. */
void apn_edit_bypass(apn_edit *edit, apn_node *node, int value);

/* Lets a node read what has replaced its inputs in this pass. */
void apn_edit_follow(const apn_edit *edit, apn_node *node);

/* NULL if there is none. */
apn_node *apn_edit_producer(const apn_edit *edit, int value);
apn_node *apn_edit_sole_reader(const apn_edit *edit, int value);

/* The node that writes a value, if that is a layer of this kind. */
apn_node *apn_edit_layer(const apn_edit *edit, int value, apn_layer_kind kind);

/* `names` ends with NULL. */
bool apn_node_among(const apn_node *node, const char *const *names);

/* Makes a constant of one of the model's own values. */
void apn_edit_fix(apn_edit *edit, int value, const apn_tensor *tensor);

/* Lets it do so for this many more values that the pass adds, and returns the first beyond those.
 * Earlier results of apn_edit_constant move. */
int apn_edit_allow_constants(apn_edit *edit, int count);

/* These give NULL or false unless the value is such a constant. */
const apn_tensor *apn_edit_constant(const apn_edit *edit, int value);
const apn_tensor *apn_edit_floats(const apn_edit *edit, int value);
bool apn_edit_scalar(const apn_edit *edit, int value, float *scalar); /* one float, at any rank */

/* A Slice's constant operands for one of the axes that it names. */
typedef struct apn_slice_entry {
    int axis;
    int64_t start, end, step;
} apn_slice_entry;

/* Returns their number, or 0 if they are not all constant and valid. */
int apn_slice_entries(const apn_edit *edit, const apn_node *node, int rank,
                      apn_slice_entry entries[APN_MAX_RANK]);

/* A layer's weights, bias and slopes are its own, so passes change them in place. */
static inline float *apn_writable(const float *floats)
{
    return (float *)floats;
}

#endif
