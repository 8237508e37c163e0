/* Lowers arithmetic: with a constant for each channel to SCALE, and between tensors to BINARY. */
#include "graph/lowering/lowering.h"

#include <math.h>

static bool invert(float *floats, int count)
{
    for (int index = 0; index < count; index++) {
        floats[index] = 1 / floats[index];
        if (!isnormal(floats[index])) {
            return false;
        }
    }
    return true;
}

static bool describe_bound(const float *floats, int count, int kind, apn_layer *layer)
{
    for (int index = 0; index < count; index++) {
        if (floats[index] != floats[0]) {
            return false;
        }
    }
    layer->activation = (apn_activation){.kind = APN_ACTIVATION_CLAMP,
                                         .alpha = kind == APN_BINARY_MAX ? floats[0] : -INFINITY,
                                         .beta = kind == APN_BINARY_MIN ? floats[0] : INFINITY};
    return true;
}

static bool describe_scale(apn_lowering *lowering, int kind, bool constant_first, float *floats,
                           apn_layer *layer)
{
    switch (kind) {
    case APN_BINARY_SUBTRACT:
        if (constant_first) {
            layer->weights = apn_fill_channels(lowering, layer->channels, -1);
        }
        for (int channel = 0; !constant_first && channel < layer->channels; channel++) {
            floats[channel] = -floats[channel];
        }
        layer->bias = floats;
        return true;
    case APN_BINARY_ADD:
        layer->bias = floats;
        return true;
    case APN_BINARY_MULTIPLY:
        layer->weights = floats;
        return true;
    case APN_BINARY_DIVIDE:
        layer->weights = floats;
        return !constant_first && invert(floats, layer->channels);
    default:
        return describe_bound(floats, layer->channels, kind, layer);
    }
}

static bool lower_with_constant(apn_lowering *lowering, const apn_node *node, int kind)
{
    const apn_broadcast_params *legacy = node->params;
    bool constant_first = apn_edit_constant(lowering->edit, node->inputs[0]) != NULL;
    int input = node->inputs[constant_first];
    apn_image_view view;
    apn_axis_form form;
    if ((legacy && constant_first) || !apn_find_form(lowering, input, &view, &form)) {
        return false;
    }

    apn_layer layer = {.kind = APN_LAYER_SCALE, .channels = view.channels};
    float *floats = apn_per_channel(lowering, node->inputs[!constant_first], &form, view.channels,
                                    legacy ? legacy->axis : APN_ABSENT);
    return floats && describe_scale(lowering, kind, constant_first, floats, &layer) &&
           apn_lower_pointwise(lowering, node, &layer, input, &view, &form);
}

/* The view of an operand beside others that have this form and so many channels. */
static bool find_operand(const apn_lowering *lowering, int value, const apn_axis_form *form,
                         int channels, apn_image_view *view)
{
    if (apn_find_view(lowering, value, view) && apn_view_fits(view, form)) {
        return view->channels == channels || view->channels == 1 || channels == 1;
    }

    /* An axis of 1 in a short shape is not known to be the channels, and may grow with the size. */
    int own = apn_rehearsal_channels(lowering, value, form);
    bool is_certain = channels > 1 || form->rank == 4;
    return is_certain && (own == channels || own == 1) &&
           apn_demand_view(lowering, value, form, own, view);
}

/* Finds a view for every operand, in the form of the one numbered `leader`. */
static bool find_operands(const apn_lowering *lowering, const apn_node *node, int leader,
                          apn_image_view *views, apn_axis_form *form)
{
    if (!apn_find_form(lowering, node->inputs[leader], &views[leader], form)) {
        return false;
    }

    int channels = views[leader].channels;
    for (int index = 0; index < node->input_count; index++) {
        if (!find_operand(lowering, node->inputs[index], form, channels, &views[index])) {
            return false;
        }
        channels = channels == 1 ? views[index].channels : channels;
    }
    return true;
}

/* Whether an operand has the result's size, and would be broadcast at another only by accident.
 * Two open inputs are alike in the rehearsal merely because both get the nominal size. */
static bool fills_result(const apn_lowering *lowering, const apn_node *node, int index,
                         const apn_image_view *views)
{
    const apn_tensor *operand = &lowering->rehearsal[node->inputs[index]];
    const apn_tensor *result = &lowering->rehearsal[node->outputs[0]];
    return result->rank > 0 && apn_tensor_count(operand) == apn_tensor_count(result) &&
           apn_view_all_roles(&views[index]) == apn_view_all_roles(&views[0]) &&
           lowering->facts[node->inputs[index]].open_inputs ==
               lowering->facts[node->inputs[0]].open_inputs &&
           lowering->edit->graph->values[node->inputs[index]].phase == APN_PHASE_RUN;
}

static int add_binary(apn_lowering *lowering, const apn_node *node, int kind, const int images[2],
                      const int channels[2])
{
    apn_layer layer = {.kind = APN_LAYER_BINARY,
                       .op = node->op->name,
                       .input_count = 2,
                       .input_channels = {channels[0], channels[1]},
                       .channels = channels[0] > channels[1] ? channels[0] : channels[1],
                       .binary = (apn_binary_kind)kind};
    return apn_edit_add_layer(lowering->edit, node->name, &layer, images, APN_ABSENT);
}

static bool lower_between_tensors(apn_lowering *lowering, const apn_node *node, int kind)
{
    apn_image_view views[APN_LAYER_INPUTS];
    apn_axis_form form;
    if (node->params || !(find_operands(lowering, node, 0, views, &form) ||
                          find_operands(lowering, node, 1, views, &form))) {
        return false;
    }

    int image = apn_read_image(lowering, node->inputs[0], &views[0]);
    int channels = views[0].channels;
    unsigned roles = apn_view_all_roles(&views[0]);
    bool same_extents = fills_result(lowering, node, 0, views);
    for (int index = 1; index < node->input_count; index++) {
        apn_image_view *view = &views[index];
        const int images[] = {image, apn_read_image(lowering, node->inputs[index], view)};
        image = add_binary(lowering, node, kind, images, (const int[]){channels, view->channels});
        channels = channels == 1 ? view->channels : channels;
        roles |= apn_view_all_roles(view);
        same_extents = same_extents && fills_result(lowering, node, index, views);
        if (same_extents && image != APN_ABSENT) {
            apn_edit_producer(lowering->edit, image)->params = &apn_same_extents;
        }
    }
    return apn_write_image(lowering, node, image, channels, roles, &form);
}

bool apn_lower_binary(apn_lowering *lowering, const apn_node *node, int variant)
{
    if (node->input_count < 2 || node->input_count > APN_LAYER_INPUTS) {
        return false;
    }
    for (int index = 0; index < node->input_count; index++) {
        if (node->inputs[index] == APN_ABSENT) {
            return false;
        }
    }
    return (node->input_count == 2 && lower_with_constant(lowering, node, variant)) ||
           lower_between_tensors(lowering, node, variant);
}

bool apn_lower_negate(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    apn_image_view view;
    apn_axis_form form;
    if (!apn_find_form(lowering, node->inputs[0], &view, &form)) {
        return false;
    }

    apn_layer layer = {.kind = APN_LAYER_SCALE,
                       .weights = apn_fill_channels(lowering, view.channels, -1)};
    return apn_lower_pointwise(lowering, node, &layer, node->inputs[0], &view, &form);
}

/* Squares and cubes, as in a variance or the tanh form of GELU. */
bool apn_lower_power(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    const apn_tensor *exponent = apn_edit_constant(lowering->edit, node->inputs[1]);
    if (!exponent || apn_tensor_count(exponent) != 1) {
        return false;
    }

    double power = apn_tensor_real(exponent, 0);
    apn_image_view view;
    apn_axis_form form;
    if ((power != 2 && power != 3) || !apn_find_form(lowering, node->inputs[0], &view, &form) ||
        exponent->rank > view.rank) {
        return false;
    }

    int base = apn_read_image(lowering, node->inputs[0], &view);
    int image = base;
    for (int done = 1; done < (int)power; done++) {
        image = add_binary(lowering, node, APN_BINARY_MULTIPLY, (const int[]){image, base},
                           (const int[]){view.channels, view.channels});
    }
    return apn_write_image(lowering, node, image, view.channels, apn_view_all_roles(&view), &form);
}

bool apn_lower_batch_norm(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    enum { SCALE, SHIFT, MEAN, VARIANCE, OPERANDS };
    apn_image_view view;
    apn_axis_form form;
    if (!apn_find_form(lowering, node->inputs[0], &view, &form) ||
        form.axis[APN_ROLE_CHANNELS] != 1) {
        return false;
    }

    const float *operands[OPERANDS];
    for (int index = 0; index < OPERANDS; index++) {
        const apn_tensor *tensor = apn_edit_floats(lowering->edit, apn_node_input(node, 1 + index));
        if (!tensor || apn_tensor_count(tensor) != (size_t)view.channels) {
            return false;
        }
        operands[index] = tensor->data;
    }

    const apn_normalization_params *params = node->params;
    float *weights = apn_edit_alloc(lowering->edit, 2 * (size_t)view.channels, sizeof(float));
    if (!weights) {
        return false;
    }
    float *bias = weights + view.channels;
    for (int channel = 0; channel < view.channels; channel++) {
        double deviation = sqrt((double)operands[VARIANCE][channel] + params->epsilon);
        double factor = operands[SCALE][channel] / deviation;
        weights[channel] = (float)factor;
        bias[channel] = (float)(operands[SHIFT][channel] - operands[MEAN][channel] * factor);
    }

    apn_layer layer = {.kind = APN_LAYER_SCALE, .weights = weights, .bias = bias};
    return apn_lower_pointwise(lowering, node, &layer, node->inputs[0], &view, &form);
}
