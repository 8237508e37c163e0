/* Sorts the output of a CHANNELS layer wherever the weights after it can take the order instead.
 * A shuffle then copies whole runs of channels, and a mere permutation disappears. */
#include "graph/passes/passes.h"

#include <stdlib.h>

/* Far enough for a pad, a depthwise convolution, its batch norm and its activation. The two
 * conversions around an image of bytes count as one. */
enum { MAX_DEPTH = 6 };

/* Lists of the nodes whose first input is a value. Node 0 reads no image, so it ends a list. */
typedef struct sorting {
    apn_edit *edit;
    int *first_reader; /* by value */
    int *next_reader;  /* by node */
} sorting;

typedef struct placed_source {
    apn_channel_source source;
    int position;
} placed_source;

static bool mixes_channels(const apn_layer *layer)
{
    return (layer->kind == APN_LAYER_CONV || layer->kind == APN_LAYER_CONV_TRANSPOSE) &&
           layer->groups == 1;
}

static bool keeps_channels_apart(const apn_layer *layer)
{
    if (layer->kind == APN_LAYER_CONV) {
        return layer->groups == layer->channels && layer->groups == layer->input_channels[0];
    }
    return layer->kind == APN_LAYER_SCALE || layer->kind == APN_LAYER_POOL ||
           layer->kind == APN_LAYER_GLOBAL_POOL || layer->kind == APN_LAYER_PAD ||
           layer->kind == APN_LAYER_CONVERT;
}

static bool takes_any_order(const sorting *state, int value, int depth)
{
    int count = 0;
    for (int at = state->first_reader[value]; at != 0; at = state->next_reader[at], count++) {
        const apn_node *reader = &state->edit->graph->nodes[at];
        bool writes_bytes = reader->layer->format.element == APN_UINT8;
        int deeper = depth + !(reader->layer->kind == APN_LAYER_CONVERT && writes_bytes);
        if (!mixes_channels(reader->layer) &&
            !(depth < MAX_DEPTH && keeps_channels_apart(reader->layer) &&
              takes_any_order(state, reader->outputs[0], deeper))) {
            return false;
        }
    }
    return count == state->edit->uses[value].readers;
}

/* In each of `blocks` runs of `count` rows, row i becomes the row at order[i].position. */
static void permute(apn_edit *edit, apn_channel_array rows, int blocks, const placed_source *order,
                    int count)
{
    char *old = rows.data ? apn_alloc_raw((size_t)count, rows.bytes) : NULL;
    if (!old) {
        apn_edit_try(edit, rows.data ? APUNN_ERROR_MEMORY : APUNN_OK);
        return;
    }

    char *target = rows.data;
    for (int block = 0; block < blocks; block++) {
        memcpy(old, target, (size_t)count * rows.bytes);
        for (int row = 0; row < count; row++, target += rows.bytes) {
            memcpy(target, old + (size_t)order[row].position * rows.bytes, rows.bytes);
        }
    }
    apn_free(old);
}

static void reorder_readers(const sorting *state, int value, const placed_source *order, int count)
{
    apn_edit *edit = state->edit;
    for (int at = state->first_reader[value]; at != 0; at = state->next_reader[at]) {
        const apn_node *reader = &edit->graph->nodes[at];
        const apn_layer *layer = reader->layer;
        apn_channel_array arrays[APN_CHANNEL_ARRAYS];
        apn_channel_arrays(layer, arrays);
        if (mixes_channels(layer)) {
            for (int index = 0; index < APN_WEIGHT_ARRAYS; index++) {
                arrays[index].bytes /= (size_t)count;
                permute(edit, arrays[index], layer->channels, order, count);
            }
            continue;
        }

        for (int index = 0; index < APN_CHANNEL_ARRAYS; index++) {
            permute(edit, arrays[index], 1, order, count);
        }
        reorder_readers(state, reader->outputs[0], order, count);
    }
}

static int compare(const void *first, const void *second)
{
    const placed_source *one = first;
    const placed_source *other = second;
    if (one->source.input != other->source.input) {
        return one->source.input - other->source.input;
    }
    if (one->source.channel != other->source.channel) {
        return one->source.channel - other->source.channel;
    }
    return one->position - other->position;
}

static void sort(const sorting *state, apn_node *node)
{
    int count = node->layer->channels;
    apn_channel_source *sources = (apn_channel_source *)node->layer->sources;
    placed_source *order = apn_alloc_raw((size_t)count, sizeof *order);
    if (!order) {
        apn_edit_try(state->edit, APUNN_ERROR_MEMORY);
        return;
    }

    bool is_sorted = true;
    for (int channel = 0; channel < count; channel++) {
        order[channel] = (placed_source){sources[channel], channel};
        is_sorted &= channel == 0 || compare(&order[channel - 1], &order[channel]) < 0;
    }

    if (!is_sorted) {
        qsort(order, (size_t)count, sizeof *order, compare);
        for (int channel = 0; channel < count; channel++) {
            sources[channel] = order[channel].source;
        }
        reorder_readers(state, node->outputs[0], order, count);
    }
    apn_free(order);
}

void apn_sort_channels(apn_edit *edit)
{
    apn_graph *graph = edit->graph;
    sorting state = {.edit = edit};
    state.first_reader = apn_edit_scratch(edit, (size_t)graph->value_count + 1, sizeof(int));
    state.next_reader = apn_edit_scratch(edit, (size_t)graph->node_count + 1, sizeof(int));
    if (!state.first_reader || !state.next_reader) {
        return;
    }

    for (int index = graph->node_count - 1; index >= 0; index--) {
        apn_node *node = &graph->nodes[index];
        if (!node->layer) {
            continue;
        }

        state.next_reader[index] = state.first_reader[node->inputs[0]];
        state.first_reader[node->inputs[0]] = index;
        if (node->layer->kind == APN_LAYER_CHANNELS &&
            takes_any_order(&state, node->outputs[0], 0)) {
            sort(&state, node);
        }
    }
}
