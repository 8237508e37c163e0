/* The passes. Each takes a tidy graph, and optimize.c gives their order. */
#ifndef APN_PASSES_H
#define APN_PASSES_H

#include "graph/passes/edit.h"

/* On the model's own operators: */
void apn_bypass_identities(apn_edit *edit);
void apn_fold_constants(apn_edit *edit);
void apn_bypass_expands(apn_edit *edit);
void apn_hoist_elementwise(apn_edit *edit);
void apn_dequantize_early(apn_edit *edit);
void apn_assign_phases(apn_edit *edit);
void apn_lower(apn_edit *edit);

/* On layers: */
void apn_compose_channels(apn_edit *edit);
void apn_sort_channels(apn_edit *edit);
void apn_fuse(apn_edit *edit);
void apn_order_pools(apn_edit *edit);
void apn_fuse_outputs(apn_edit *edit);
void apn_merge_siblings(apn_edit *edit);
void apn_redirect_shape_readers(apn_edit *edit);
void apn_schedule(apn_edit *edit);

/* Makes constants of a node's outputs, if its inputs are constants and the outputs not too large.
 * `stand_in`, unless NULL, takes the place of the first input. */
bool apn_fold_node(apn_edit *edit, const apn_node *node, const apn_tensor *stand_in);

/* The number format of a QuantizeLinear to 8 bits with one constant scale and zero point. False
 * unless `dequantize` is a DequantizeLinear that undoes it. */
bool apn_quantize_pair(const apn_edit *edit, const apn_node *quantize, const apn_node *dequantize,
                       apn_number_format *format);

/* Steps of apn_fuse. */
void apn_fold_channels_into_producer(apn_edit *edit, apn_node *channels);
void apn_fold_scale_into_producer(apn_edit *edit, apn_node *scale);
void apn_fold_scale_into_reader(apn_edit *edit, apn_node *conv);
void apn_simplify_conversion(apn_edit *edit, apn_node *conversion);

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
    return layer->kind == APN_LAYER_SCALE && !layer->weights && !layer->bias;
}

/* Lowering leaves this as the params of a BINARY layer whose inputs are of one size. */
extern const char apn_same_extents;

#endif
