/* Puts a rising activation on the cheaper side of a max pool, where either gives the same result.
 * A clamp or PRelu is all but free inside a convolution; anything else should see fewer pixels.
 * Also computes the wide pools of a pyramid from the narrower ones. */
#include "graph/passes/passes.h"

static bool rises(const apn_layer *layer)
{
    const apn_activation *activation = &layer->activation;
    switch (activation->kind) {
    case APN_ACTIVATION_CLAMP:
    case APN_ACTIVATION_SIGMOID:
    case APN_ACTIVATION_TANH:
    case APN_ACTIVATION_SOFTPLUS:
        return true;
    case APN_ACTIVATION_ELU:
        return activation->alpha >= 0 && activation->beta >= 0;
    case APN_ACTIVATION_PRELU:
        for (int channel = 0; channel < layer->channels; channel++) {
            if (!(activation->slopes[channel] >= 0)) {
                return false;
            }
        }
        return true;
    default:
        return false;
    }
}

static bool is_cheap(const apn_layer *layer)
{
    return layer->activation.kind == APN_ACTIVATION_CLAMP ||
           layer->activation.kind == APN_ACTIVATION_PRELU;
}

/* A window that sees only padding gives minus infinity, which an activation would change. */
static bool is_plain_max_pool(const apn_layer *layer)
{
    if (!layer || layer->kind != APN_LAYER_POOL || layer->pool.kind != APN_POOL_MAX) {
        return false;
    }

    const apn_window *window = &layer->window;
    for (int axis = APN_Y; axis <= APN_X; axis++) {
        if (window->dilation[axis] != 1 || window->pad_before[axis] >= window->size[axis] ||
            window->pad_after[axis] >= window->size[axis]) {
            return false;
        }
    }
    return true;
}

static void move_after(apn_edit *edit, int index, apn_node *before)
{
    apn_layer activation = {.kind = APN_LAYER_SCALE,
                            .op = "Activation",
                            .input_count = 1,
                            .input_channels = {before->layer->channels},
                            .channels = before->layer->channels,
                            .activation = before->layer->activation};
    apn_node *pool = &edit->graph->nodes[index];
    const char *name = edit->graph->values[pool->inputs[0]].name;
    before->layer->activation = (apn_activation){0};
    if (apn_is_bare_activation(before->layer)) {
        activation.op = before->layer->op;
        apn_edit_bypass(edit, before, before->inputs[0]);
    }

    int result = pool->outputs[0];
    int pooled = apn_edit_add_value(edit, pool->name);
    if (pooled != APN_ABSENT) {
        pool->outputs[0] = pooled;
        edit->uses[pooled].producer = index;
        edit->graph->values[pooled].tensor.layout = APN_IMAGE;
        apn_edit_add_layer(edit, name, &activation, &pooled, result);
    }
}

static void order(apn_edit *edit, int index)
{
    apn_node *pool = &edit->graph->nodes[index];
    apn_node *before = apn_edit_producer(edit, pool->inputs[0]);
    if (edit->uses[pool->inputs[0]].readers != 1) {
        return;
    }

    apn_layer *layer = before->layer;
    const int *stride = pool->layer->window.stride;
    if (rises(layer) && (stride[APN_Y] > 1 || stride[APN_X] > 1) &&
        (!is_cheap(layer) || apn_is_bare_activation(layer))) {
        move_after(edit, index, before);
        return;
    }

    apn_node *after = apn_edit_sole_reader(edit, pool->outputs[0]);
    if (layer->kind == APN_LAYER_CONV && layer->activation.kind == APN_ACTIVATION_NONE && after &&
        after->layer && apn_is_bare_activation(after->layer) && is_cheap(after->layer) &&
        rises(after->layer)) {
        layer->activation = after->layer->activation;
        after->layer->activation = (apn_activation){0};
        apn_edit_bypass(edit, after, pool->outputs[0]);
    }
}

/* Whether each output is the maximum of a window around the same pixel. */
static bool is_centred_max_pool(const apn_layer *layer)
{
    bool is_centred = is_plain_max_pool(layer) && layer->window.padding == APN_PAD_EXPLICIT;
    for (int axis = APN_Y; is_centred && axis <= APN_X; axis++) {
        const apn_window *window = &layer->window;
        is_centred = window->stride[axis] == 1 &&
                     window->pad_before[axis] == window->pad_after[axis] &&
                     window->size[axis] == 2 * window->pad_before[axis] + 1;
    }
    return is_centred;
}

/* The maximum of 9 is that of 5 maxima of 5, which takes 25 comparisons in place of 81. `inner` is
 * the size of the pool that wrote `pooled`. */
static void build_on(apn_node *pool, int pooled, const int inner[2])
{
    apn_window *window = &pool->layer->window;
    if (inner[APN_Y] >= window->size[APN_Y] || inner[APN_X] >= window->size[APN_X]) {
        return;
    }

    pool->inputs[0] = pooled;
    for (int axis = APN_Y; axis <= APN_X; axis++) {
        window->size[axis] -= inner[axis] - 1;
        window->pad_before[axis] = window->pad_after[axis] = window->size[axis] / 2;
    }
}

void apn_cascade_pools(apn_edit *edit)
{
    /* For each value, the latest pool of it, with its size as the model has that. */
    struct earlier_pool {
        const apn_node *node;
        int size[2];
    } *latest = apn_edit_scratch(edit, (size_t)edit->graph->value_count + 1, sizeof *latest);

    for (int index = 0; latest && index < edit->graph->node_count; index++) {
        apn_node *pool = &edit->graph->nodes[index];
        if (!is_centred_max_pool(pool->layer)) {
            continue;
        }

        const int *size = pool->layer->window.size;
        struct earlier_pool earlier = latest[pool->inputs[0]];
        latest[pool->inputs[0]] = (struct earlier_pool){pool, {size[APN_Y], size[APN_X]}};
        if (earlier.node) {
            build_on(pool, earlier.node->outputs[0], earlier.size);
        }
    }
}

void apn_order_pools(apn_edit *edit)
{
    int count = edit->graph->node_count;
    for (int index = 0; index < count && edit->status == APUNN_OK; index++) {
        apn_edit_follow(edit, &edit->graph->nodes[index]);
        if (is_plain_max_pool(edit->graph->nodes[index].layer)) {
            order(edit, index);
        }
    }
}
