/* Lowers activations, softmax and LRN. An activation starts as a layer of its own,
 * to be fused. */
#include "graph/lowering/lowering.h"

#include <math.h>

static bool add_activation(apn_lowering *lowering, const apn_node *node, int input,
                           apn_activation activation)
{
    apn_layer layer = {.kind = APN_LAYER_SCALE, .activation = activation};
    apn_image_view view;
    apn_axis_form form;
    return apn_find_form(lowering, input, &view, &form) &&
           apn_lower_pointwise(lowering, node, &layer, input, &view, &form);
}

bool apn_lower_activation(apn_lowering *lowering, const apn_node *node, int variant)
{
    const apn_unary_params *params = node->params;
    apn_activation activation = {.kind = (apn_activation_kind)variant};
    if (variant == APN_ACTIVATION_HARD_SIGMOID || variant == APN_ACTIVATION_HARD_SWISH ||
        variant == APN_ACTIVATION_ELU) {
        activation.alpha = params->alpha;
        activation.beta = apn_node_is(node, "Elu") ? 1 : params->beta;
    } else if ((variant == APN_ACTIVATION_GELU && params->approximate) ||
               (variant == APN_ACTIVATION_SILU && apn_attribute_float(node, "alpha", 1) != 1)) {
        return false;
    }
    return add_activation(lowering, node, node->inputs[0], activation);
}

bool apn_clamp_of(const apn_edit *edit, const apn_node *node, apn_activation *clamp)
{
    bool is_relu = apn_node_is(node, "Relu");
    *clamp = (apn_activation){APN_ACTIVATION_CLAMP, is_relu ? 0 : -INFINITY, INFINITY, NULL};
    int low = apn_node_input(node, 1);
    int high = apn_node_input(node, 2);
    return (is_relu || apn_node_is(node, "Clip")) &&
           (low == APN_ABSENT || apn_edit_scalar(edit, low, &clamp->alpha)) &&
           (high == APN_ABSENT || apn_edit_scalar(edit, high, &clamp->beta)) &&
           clamp->alpha <= clamp->beta;
}

bool apn_lower_clip(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    apn_activation clamp;
    return apn_clamp_of(lowering->edit, node, &clamp) &&
           add_activation(lowering, node, node->inputs[0], clamp);
}

bool apn_lower_prelu(apn_lowering *lowering, const apn_node *node, int is_leaky)
{
    apn_image_view view;
    apn_axis_form form;
    if (!apn_find_form(lowering, node->inputs[0], &view, &form)) {
        return false;
    }

    const apn_unary_params *leaky = node->params;
    const apn_broadcast_params *legacy = node->params;
    apn_activation activation = {.kind = APN_ACTIVATION_PRELU};
    activation.slopes = is_leaky ? apn_fill_channels(lowering, view.channels, leaky->alpha)
                                 : apn_per_channel(lowering, node->inputs[1], &form, view.channels,
                                                   legacy ? legacy->axis : APN_ABSENT);
    return activation.slopes && add_activation(lowering, node, node->inputs[0], activation);
}

bool apn_lower_softmax(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    const apn_axis_params *params = node->params;
    apn_image_view view;
    apn_axis_form form;
    int axis = 0;
    if (!apn_find_form(lowering, node->inputs[0], &view, &form) ||
        apn_axis_resolve(params->axis, view.rank, &axis) != APUNN_OK) {
        return false;
    }

    apn_layer layer = {.kind = APN_LAYER_SOFTMAX};
    unsigned axes = params->flatten ? ~0U << axis : 1U << axis;
    return apn_view_roles(&view, axes) == APN_CHANNELS &&
           apn_lower_pointwise(lowering, node, &layer, node->inputs[0], &view, &form);
}

bool apn_lower_lrn(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    const apn_lrn_params *params = node->params;
    apn_layer layer = {.kind = APN_LAYER_LRN,
                       .lrn = {params->size, params->alpha, params->beta, params->bias}};
    apn_image_view view;
    apn_axis_form form;
    return apn_find_form(lowering, node->inputs[0], &view, &form) &&
           form.axis[APN_ROLE_CHANNELS] == 1 &&
           apn_lower_pointwise(lowering, node, &layer, node->inputs[0], &view, &form);
}
