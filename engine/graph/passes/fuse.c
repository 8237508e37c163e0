/* Fuses layers in one sweep. Padding and residuals are here; the files beside it have more. */
#include "graph/passes/passes.h"

enum { MOST_REWRITES = 16, MAX_LOOK_BEHIND = 4 };

const char apn_same_extents = 0;

bool apn_may_rewrite_weights(apn_edit *edit, int value)
{
    return edit->uses[value].rewrites++ < MOST_REWRITES;
}

static bool only_copies(const apn_layer *layer)
{
    return (layer->kind == APN_LAYER_POOL && layer->pool.kind == APN_POOL_MAX) ||
           (layer->kind == APN_LAYER_RESIZE && !layer->linear);
}

const apn_layer *apn_layer_behind(const apn_edit *edit, int value)
{
    const apn_node *node = apn_edit_producer(edit, value);
    for (int step = 0; step < MAX_LOOK_BEHIND && node && node->layer; step++) {
        if (!only_copies(node->layer)) {
            return node->layer;
        }
        node = apn_edit_producer(edit, node->inputs[0]);
    }
    return NULL;
}

/* Whether zeros around a pool's input count as its own padding would. */
static bool pool_takes_zeros(const apn_edit *edit, const apn_layer *pool, const apn_node *pad)
{
    const apn_window *window = &pool->window;
    const apn_window *zeros = &pad->layer->window;
    bool is_padded = false;
    for (int axis = APN_Y; axis <= APN_X; axis++) {
        is_padded |= window->pad_before[axis] || window->pad_after[axis];
        if (window->dilation[axis] != 1 ||
            window->pad_before[axis] + zeros->pad_before[axis] >= window->size[axis] ||
            window->pad_after[axis] + zeros->pad_after[axis] >= window->size[axis]) {
            return false;
        }
    }
    if (window->ceil_mode) {
        return false;
    }
    if (pool->pool.kind == APN_POOL_AVERAGE) {
        return pool->pool.count_padding || !is_padded;
    }

    /* Every window holds a real pixel, and none of those is below zero. */
    const apn_layer *earlier = apn_layer_behind(edit, pad->inputs[0]);
    if (earlier && earlier->input_formats[0].element == APN_UINT8) {
        return earlier->input_formats[0].zero_point == 0;
    }
    apn_activation activation = earlier ? earlier->activation : (apn_activation){0};
    return activation.kind == APN_ACTIVATION_CLAMP && activation.alpha >= 0 && activation.beta >= 0;
}

static bool can_widen(int own, int added)
{
    return added >= 0 && own + added <= APN_MAX_PAD;
}

static bool fold_pad(apn_edit *edit, apn_node *node)
{
    apn_layer *layer = node->layer;
    apn_window *window = &layer->window;
    const apn_node *pad = apn_edit_layer(edit, node->inputs[0], APN_LAYER_PAD);
    if (!pad || pad->layer->pad.at_bind || pad->layer->pad.mode != APN_PAD_CONSTANT ||
        pad->layer->pad.value != 0 || window->padding != APN_PAD_EXPLICIT || layer->whole_input) {
        return false;
    }

    const apn_window *zeros = &pad->layer->window;
    for (int axis = APN_Y; axis <= APN_X; axis++) {
        if (!can_widen(window->pad_before[axis], zeros->pad_before[axis]) ||
            !can_widen(window->pad_after[axis], zeros->pad_after[axis])) {
            return false;
        }
    }
    if (layer->kind == APN_LAYER_POOL) {
        if (!pool_takes_zeros(edit, layer, pad)) {
            return false;
        }
        layer->pool.count_padding = layer->pool.kind == APN_POOL_AVERAGE;
    }

    for (int axis = APN_Y; axis <= APN_X; axis++) {
        window->pad_before[axis] += zeros->pad_before[axis];
        window->pad_after[axis] += zeros->pad_after[axis];
    }

    /* Unless this was the pad's last reader, its input has gained one. */
    edit->uses[pad->inputs[0]].readers += --edit->uses[node->inputs[0]].readers > 0;
    node->inputs[0] = pad->inputs[0];
    return true;
}

/* If the other operand were sized from this one's shape, it could not be computed first. */
static bool takes_residual(const apn_edit *edit, int value)
{
    const apn_node *conv = apn_edit_layer(edit, value, APN_LAYER_CONV);
    return conv && conv->layer->input_count == 1 &&
           conv->layer->activation.kind == APN_ACTIVATION_NONE && edit->uses[value].readers == 1 &&
           edit->uses[value].shape_readers == 0;
}

static void fuse_residual(apn_edit *edit, apn_node *sum)
{
    if (sum->layer->binary != APN_BINARY_ADD || sum->params != &apn_same_extents) {
        return;
    }

    int later = edit->uses[sum->inputs[1]].producer > edit->uses[sum->inputs[0]].producer;
    int chosen = takes_residual(edit, sum->inputs[later]) ? later : !later;
    int value = sum->inputs[chosen];
    if (!takes_residual(edit, value)) {
        return;
    }

    apn_node *conv = apn_edit_producer(edit, value);
    conv->inputs[1] = sum->inputs[!chosen];
    conv->input_count = 2;
    conv->layer->input_count = 2;
    conv->layer->input_channels[1] = conv->layer->channels;
    sum->inputs[0] = value;
    apn_edit_bypass(edit, sum, value);
}

static void fuse_layer(apn_edit *edit, apn_node *node)
{
    switch (node->layer->kind) {
    case APN_LAYER_CONV:
        apn_fold_scale_into_reader(edit, node);
        if (fold_pad(edit, node)) {
            apn_fold_scale_into_reader(edit, node);
        }
        break;
    case APN_LAYER_POOL:
        fold_pad(edit, node);
        break;
    case APN_LAYER_SCALE:
        apn_fold_scale_into_producer(edit, node);
        break;
    case APN_LAYER_BINARY:
        fuse_residual(edit, node);
        break;
    case APN_LAYER_CHANNELS:
        apn_fold_channels_into_producer(edit, node);
        break;
    case APN_LAYER_CONVERT:
        apn_drop_covered_clamp(edit, node);
        break;
    default:
        break;
    }
}

void apn_fuse(apn_edit *edit)
{
    for (int index = 0; index < edit->graph->node_count; index++) {
        apn_node *node = &edit->graph->nodes[index];
        apn_edit_follow(edit, node);
        if (node->layer) {
            fuse_layer(edit, node);
            apn_region_reset(&edit->scratch);
        }
    }
}
