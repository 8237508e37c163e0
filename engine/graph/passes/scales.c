/* Folds SCALE layers, which are batch norms, constant arithmetic and activations, into neighbours.
 */
#include "graph/passes/passes.h"

#include <float.h>
#include <math.h>

/* Subtracting a mean is exact, but once a product has moved before it, that product's rounding
 * remains, at the mean's magnitude. Up to a pixel's range, that is under 2e-5 of a result of 1. */
#define LARGEST_MOVABLE_BIAS 256.0f

/* Whether every value is `expected`, but for the rounding of such as 6 * (1 / 6). */
static bool all_near(const float *values, int count, float expected)
{
    for (int index = 0; index < count; index++) {
        if (!(fabsf(values[index] - expected) <= 2 * FLT_EPSILON * expected)) {
            return false;
        }
    }
    return true;
}

/* Drops the parts that do nothing, and the layer itself if that is all of them. */
static bool bypass_if_idle(apn_edit *edit, apn_node *node)
{
    apn_layer *layer = node->layer;
    if (layer->weights && all_near(layer->weights, layer->channels, 1)) {
        layer->weights = NULL;
    }
    if (layer->bias && all_near(layer->bias, layer->channels, 0)) {
        layer->bias = NULL;
    }
    if (!apn_is_bare_activation(layer)) {
        return false;
    }

    apn_activation_kind kind = layer->activation.kind;
    const apn_layer *earlier = apn_layer_behind(edit, node->inputs[0]);
    bool repeats = kind == APN_ACTIVATION_CLAMP && earlier &&
                   apn_activation_equals(&earlier->activation, &layer->activation);
    if (kind != APN_ACTIVATION_NONE && !repeats) {
        return false;
    }
    apn_edit_bypass(edit, node, node->inputs[0]);
    return true;
}

/* The layer's own arrays become those of both; the scale's are taken where it has none. */
static void apply_to_outputs(apn_layer *layer, size_t length, const apn_layer *scale)
{
    bool has_bytes = layer->byte_weights.values != NULL;
    float *weights = apn_writable(has_bytes ? layer->byte_weights.scales : layer->weights);
    float *bias = apn_writable(layer->bias);
    length = has_bytes ? 1 : length;
    for (int channel = 0; channel < layer->channels; channel++) {
        float factor = scale->weights ? scale->weights[channel] : 1;
        for (size_t index = 0; weights && scale->weights && index < length; index++) {
            weights[(size_t)channel * length + index] *= factor;
        }
        if (bias) {
            bias[channel] = bias[channel] * factor + (scale->bias ? scale->bias[channel] : 0);
        }
    }

    layer->weights = weights ? layer->weights : scale->weights;
    layer->bias = bias ? bias : scale->bias;
}

static bool all_finite(const float *values, int count)
{
    for (int index = 0; values && index < count; index++) {
        if (!isfinite(values[index])) {
            return false;
        }
    }
    return true;
}

/* Whether a SCALE layer's bias may be added after later products. `factors` may be NULL. */
static bool bias_may_move(const apn_layer *scale, const float *factors)
{
    for (int channel = 0; scale->bias && channel < scale->channels; channel++) {
        float growth = factors ? fmaxf(fabsf(factors[channel]), 1) : 1;
        if (!(fabsf(scale->bias[channel]) * growth <= LARGEST_MOVABLE_BIAS)) {
            return false;
        }
    }
    return true;
}

/* Takes only what changes none of its roundings, since the next quantisation would magnify that. */
static bool absorb_into_rescale(apn_layer *layer, const apn_layer *scale)
{
    if (layer->activation.kind != APN_ACTIVATION_NONE || scale->weights ||
        (layer->bias && scale->bias) || scale->activation.kind == APN_ACTIVATION_PRELU) {
        return false;
    }
    layer->bias = scale->bias ? scale->bias : layer->bias;
    layer->activation = scale->activation;
    return true;
}

static bool absorb(apn_layer *layer, const apn_layer *scale)
{
    if (layer->kind == APN_LAYER_RESCALE) {
        return absorb_into_rescale(layer, scale);
    }

    bool convolves = layer->kind == APN_LAYER_CONV || layer->kind == APN_LAYER_CONV_TRANSPOSE;
    bool is_affine = layer->kind == APN_LAYER_SCALE || (convolves && layer->input_count == 1);
    bool is_free = layer->activation.kind == APN_ACTIVATION_NONE;

    if (apn_is_bare_activation(scale)) {
        bool activates = is_affine || convolves || layer->kind == APN_LAYER_BINARY;
        if (!activates || !is_free) {
            return false;
        }
    } else if (is_affine && is_free && all_finite(scale->weights, scale->channels) &&
               (convolves || bias_may_move(layer, scale->weights))) {
        apply_to_outputs(layer, convolves ? apn_filter_size(layer) : 1, scale);
    } else {
        return false;
    }
    layer->activation = scale->activation;
    return true;
}

void apn_fold_scale_into_producer(apn_edit *edit, apn_node *scale)
{
    if (bypass_if_idle(edit, scale)) {
        return;
    }

    int input = scale->inputs[0];
    apn_node *producer = apn_edit_producer(edit, input);
    bool is_costly = scale->layer->weights && producer->layer->kind != APN_LAYER_SCALE;
    if (edit->uses[input].readers == 1 && (!is_costly || apn_may_rewrite_weights(edit, input)) &&
        absorb(producer->layer, scale->layer)) {
        apn_edit_bypass(edit, scale, input);
        if (producer->layer->kind == APN_LAYER_SCALE) {
            bypass_if_idle(edit, producer);
        }
    }
}

static bool may_pad(const apn_layer *layer)
{
    const apn_window *window = &layer->window;
    if (window->padding != APN_PAD_EXPLICIT) {
        return apn_taps(layer) > 1;
    }
    return window->pad_before[APN_Y] || window->pad_before[APN_X] || window->pad_after[APN_Y] ||
           window->pad_after[APN_X];
}

static void apply_to_inputs(apn_layer *layer, const apn_layer *scale)
{
    size_t taps = apn_taps(layer);
    int inputs = layer->input_channels[0] / layer->groups;
    float *weights = apn_writable(layer->weights);
    for (int output = 0; output < layer->channels; output++) {
        int first = output / (layer->channels / layer->groups) * inputs;
        double shift = 0;
        for (int input = first; input < first + inputs; input++) {
            float factor = scale->weights ? scale->weights[input] : 1;
            double offset = scale->bias ? scale->bias[input] : 0;
            for (size_t tap = 0; tap < taps; tap++) {
                shift += offset * *weights;
                *weights++ *= factor;
            }
        }
        if (scale->bias) {
            apn_writable(layer->bias)[output] += (float)shift;
        }
    }
}

/* Padding is zero after the scale's bias, not before it, so a bias cannot pass a padded window. */
void apn_fold_scale_into_reader(apn_edit *edit, apn_node *conv)
{
    apn_layer *layer = conv->layer;
    const apn_node *node = apn_edit_layer(edit, conv->inputs[0], APN_LAYER_SCALE);
    if (!node || edit->uses[conv->inputs[0]].readers != 1) {
        return;
    }

    const apn_layer *scale = node->layer;
    if (scale->activation.kind != APN_ACTIVATION_NONE || (scale->bias && may_pad(layer)) ||
        !all_finite(scale->weights, scale->channels) || !bias_may_move(scale, NULL) ||
        !apn_widen_weights(edit, layer)) {
        return;
    }

    if (scale->bias && !layer->bias) {
        layer->bias = apn_edit_alloc(edit, (size_t)layer->channels, sizeof(float));
        if (!layer->bias) {
            return;
        }
    }
    apply_to_inputs(layer, scale);
    conv->inputs[0] = node->inputs[0];
}
