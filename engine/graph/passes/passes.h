/* The passes. Each takes a tidy graph, and optimize.c gives their order. */
#ifndef APN_PASSES_H
#define APN_PASSES_H

#include "graph/passes/edit.h"

/* All of them in turn. */
void apn_run_passes(apn_edit *edit);

/* On the model's own operators. Simplifying takes the three after it through a graph and its
 * bodies, and inlines each If whose condition is a constant (control/passes.c). */
void apn_simplify(apn_edit *edit);
void apn_bypass_identities(apn_edit *edit);
void apn_resolve_types(apn_edit *edit);
void apn_fold_constants(apn_edit *edit);
void apn_bypass_expands(apn_edit *edit);
void apn_fold_focus(apn_edit *edit);
void apn_hoist_elementwise(apn_edit *edit);
void apn_dequantize_early(apn_edit *edit);
void apn_drop_requantization(apn_edit *edit);
void apn_distribute_heads(apn_edit *edit);
void apn_assign_phases(apn_edit *edit);
void apn_make_sequel(apn_edit *edit);
void apn_lower(apn_edit *edit);
void apn_lower_bodies(apn_edit *edit);

/* Appends a copy of another graph's node. `renamed` has this graph's value for each of that one's.
 */
apunn_status apn_copy_node(apn_graph *graph, const apn_node *node, const int *renamed);

/* Makes the constants that a control node's bodies capture their own, and no longer inputs. */
void apn_hand_constants_down(apn_edit *edit, apn_node *node);

/* A step of apn_simplify, after which the edit must be reopened if it has added nodes. */
void apn_slice_sequences(apn_edit *edit);

/* Whether a node makes or reads a sequence, and so cannot be run. */
static inline bool apn_is_of_sequences(const apn_node *node)
{
    return apn_node_is(node, "SplitToSequence") || apn_node_is(node, "SequenceAt");
}

/* Steps of apn_assign_phases: all nodes of a graph whose inputs have their phases, and one control
 * node with its bodies. */
void apn_phase_nodes(apn_graph *graph);
apn_phase apn_phase_control(const apn_graph *graph, const apn_node *node);

/* On layers: */
void apn_compose_channels(apn_edit *edit);
void apn_sort_channels(apn_edit *edit);
void apn_fuse(apn_edit *edit);
void apn_order_pools(apn_edit *edit);
void apn_cascade_pools(apn_edit *edit);
void apn_write_bytes(apn_edit *edit);
void apn_read_bytes(apn_edit *edit);
void apn_fuse_bytes(apn_edit *edit);
void apn_fuse_outputs(apn_edit *edit);
void apn_merge_siblings(apn_edit *edit);
void apn_redirect_shape_readers(apn_edit *edit);
void apn_schedule(apn_edit *edit);

/* Makes constants of a node's outputs, if its inputs are constants and the outputs not too large.
 * `stand_in`, unless NULL, takes the place of the first input. */
bool apn_fold_node(apn_edit *edit, const apn_node *node, const apn_tensor *stand_in);

/* Whether a node applies one function to each element of its first input, and adds no axis. */
bool apn_is_uniform_elementwise(const apn_edit *edit, const apn_node *node);

/* ---- Bytes (quantized.c and byte_weights.c) -------------------------------------------------- */

/* One constant scale and zero point, for a plain tensor of uint8 or int8. */
typedef struct apn_plain_bytes {
    apn_number_format format;
    apunn_type type;
} apn_plain_bytes;

/* False unless the node, which may be NULL, is a QuantizeLinear or a DequantizeLinear with one. */
bool apn_quantizes_to(const apn_edit *edit, const apn_node *node, apn_plain_bytes *stored);
bool apn_dequantizes_from(const apn_edit *edit, const apn_node *node, apn_plain_bytes *stored);

/* `formats` has, by value, the bytes that hold its floats exactly. Fills in a node's outputs. */
void apn_note_exact_formats(const apn_edit *edit, const apn_node *node, apn_number_format *formats);

static inline apn_layer apn_conversion(apn_number_format from, apn_number_format to, int channels)
{
    return (apn_layer){.kind = APN_LAYER_CONVERT,
                       .op = to.element == APN_UINT8 ? "QuantizeLinear" : "DequantizeLinear",
                       .input_count = 1,
                       .input_channels = {channels},
                       .channels = channels,
                       .input_formats = {from},
                       .format = to};
}

/* Until apn_fuse_bytes, a table's layer is a CONVERT, which the passes on floats leave alone. */
static inline apn_layer apn_lookup(const apn_byte_table *table, apn_number_format to, int channels)
{
    apn_layer layer = apn_conversion(table->format, to, channels);
    layer.op = "Table";
    layer.table = table;
    return layer;
}

/* Quantises a result for each byte of the table's format; NULL gives the bytes' own numbers. */
void apn_fill_table(apn_byte_table *table, const float *results, apn_number_format to);

/* The constant that a product's weights are dequantised from, if a layer can keep it; or NULL. */
const apn_tensor *apn_weight_bytes(const apn_edit *edit, const apn_node *node);

/* Whether a node is such a DequantizeLinear, and so is not to be folded. */
bool apn_gives_byte_weights(const apn_edit *edit, const apn_node *node);

/* Those bytes, signed, for a layer to own. Once in its order, they are set with their scales. */
int8_t *apn_take_weight_bytes(apn_edit *edit, const apn_node *node);
void apn_set_byte_weights(apn_edit *edit, const apn_node *node, const int8_t *values, float factor,
                          apn_layer *layer);

/* Makes floats of any byte weights. False after a failure. */
bool apn_widen_weights(apn_edit *edit, apn_layer *layer);

/* All that a layer has for each output channel, with the weights first. `data` may be NULL. */
enum { APN_WEIGHT_ARRAYS = 2, APN_CHANNEL_ARRAYS = 6 };
typedef struct apn_channel_array {
    char *data;
    size_t bytes; /* of one channel */
} apn_channel_array;
void apn_channel_arrays(const apn_layer *layer, apn_channel_array arrays[APN_CHANNEL_ARRAYS]);

/* ---- Fusing ---------------------------------------------------------------------------------- */

/* Steps of apn_fuse. */
void apn_fold_channels_into_producer(apn_edit *edit, apn_node *channels);
void apn_fold_scale_into_producer(apn_edit *edit, apn_node *scale);
void apn_fold_scale_into_reader(apn_edit *edit, apn_node *conv);
void apn_drop_covered_clamp(apn_edit *edit, apn_node *quantize);

/* Whether the weights that write a value may be rewritten once more, which this counts. Without a
 * bound, a long row of small layers after large weights would take quadratic time. */
bool apn_may_rewrite_weights(apn_edit *edit, int value);

/* The layer that computed an image's numbers, if they have only been copied since; or NULL. */
const apn_layer *apn_layer_behind(const apn_edit *edit, int value);

static inline bool apn_activation_equals(const apn_activation *first, const apn_activation *second)
{
    return first->kind == second->kind && first->alpha == second->alpha &&
           first->beta == second->beta;
}

static inline bool apn_is_bare_activation(const apn_layer *layer)
{
    return layer->kind == APN_LAYER_SCALE && !layer->weights && !layer->bias && !layer->table;
}

/* Whether a CHANNELS layer gives every channel of its one input, in order. */
bool apn_copies_first_input(const apn_layer *layer);

/* Lowering leaves this as the params of a BINARY layer whose inputs are of one size. */
extern const char apn_same_extents;

#endif
