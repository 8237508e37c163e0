/* Composes CHANNELS layers with each other, and folds them into the convolutions before them. */
#include "graph/passes/passes.h"

typedef struct input_list {
    int count;
    int values[APN_LAYER_INPUTS];
    int channels[APN_LAYER_INPUTS];
    apn_number_format formats[APN_LAYER_INPUTS];
} input_list;

/* The place of a value in the list, which gains it if need be. APN_ABSENT if the list is full. */
static int find_input(input_list *list, const apn_node *owner, int input)
{
    int value = owner->inputs[input];
    for (int index = 0; index < list->count; index++) {
        if (list->values[index] == value) {
            return index;
        }
    }
    if (list->count == APN_LAYER_INPUTS) {
        return APN_ABSENT;
    }

    list->values[list->count] = value;
    list->channels[list->count] = owner->layer->input_channels[input];
    list->formats[list->count] = owner->layer->input_formats[input];
    return list->count++;
}

/* Bytes can be rounded to other bytes once on their way, but not twice. */
static bool may_skip(const apn_layer *earlier, int channel, const apn_layer *later)
{
    int input = earlier->sources[channel].input;
    return input == APN_ABSENT || apn_same_format(earlier->format, later->format) ||
           apn_same_format(earlier->format, earlier->input_formats[input]);
}

/* Makes each source look through the CHANNELS layer that wrote it. False if that takes too many
 * inputs, or none. */
static bool look_through(const apn_edit *edit, const apn_node *node, apn_channel_source *sources,
                         input_list *list)
{
    for (int channel = 0; channel < node->layer->channels; channel++) {
        const apn_node *owner = node;
        apn_channel_source source = node->layer->sources[channel];
        const apn_node *earlier =
            source.input == APN_ABSENT
                ? NULL
                : apn_edit_layer(edit, node->inputs[source.input], APN_LAYER_CHANNELS);
        if (earlier && may_skip(earlier->layer, source.channel, node->layer)) {
            owner = earlier;
            source = earlier->layer->sources[source.channel];
        }

        if (source.input != APN_ABSENT) {
            source.input = find_input(list, owner, source.input);
            if (source.input == APN_ABSENT) {
                return false;
            }
        }
        sources[channel] = source;
    }
    return list->count > 0;
}

bool apn_copies_first_input(const apn_layer *layer)
{
    bool same = layer->input_count == 1 && layer->channels == layer->input_channels[0];
    for (int channel = 0; same && channel < layer->channels; channel++) {
        same = layer->sources[channel].input == 0 && layer->sources[channel].channel == channel;
    }
    return same;
}

static void compose(apn_edit *edit, apn_node *node)
{
    apn_layer *layer = node->layer;
    apn_channel_source *sources = apn_edit_scratch(edit, (size_t)layer->channels, sizeof *sources);
    input_list list = {0};
    if (sources && look_through(edit, node, sources, &list)) {
        memcpy((void *)layer->sources, sources, (size_t)layer->channels * sizeof *sources);
        memcpy(node->inputs, list.values, sizeof list.values);
        memcpy(layer->input_channels, list.channels, sizeof list.channels);
        memcpy(layer->input_formats, list.formats, sizeof list.formats);
        node->input_count = list.count;
        layer->input_count = list.count;
    }
    apn_region_reset(&edit->scratch);

    if (apn_copies_first_input(layer) && apn_same_format(layer->format, layer->input_formats[0])) {
        apn_edit_bypass(edit, node, node->inputs[0]);
    }
}

void apn_compose_channels(apn_edit *edit)
{
    for (int index = 0; index < edit->graph->node_count; index++) {
        apn_node *node = &edit->graph->nodes[index];
        apn_edit_follow(edit, node);
        if (node->layer && node->layer->kind == APN_LAYER_CHANNELS) {
            compose(edit, node);
        }
    }
}

/* Whether the layer takes channels of one input, none of them twice. */
static bool selects_once(apn_edit *edit, const apn_layer *layer)
{
    bool *taken = apn_edit_scratch(edit, (size_t)layer->input_channels[0], sizeof *taken);
    bool once = taken && layer->input_count == 1;
    for (int channel = 0; once && channel < layer->channels; channel++) {
        apn_channel_source source = layer->sources[channel];
        once = source.input == 0 && !taken[source.channel];
        if (once) {
            taken[source.channel] = true;
        }
    }
    return once;
}

/* Row i becomes the row that source i names. */
static void select_rows(apn_edit *edit, apn_channel_array rows, const apn_layer *channels)
{
    size_t count = (size_t)channels->input_channels[0];
    char *old = rows.data ? apn_edit_scratch(edit, count, rows.bytes) : NULL;
    if (!old) {
        return;
    }

    memcpy(old, rows.data, count * rows.bytes);
    for (int row = 0; row < channels->channels; row++) {
        memcpy(rows.data + (size_t)row * rows.bytes,
               old + (size_t)channels->sources[row].channel * rows.bytes, rows.bytes);
    }
}

void apn_fold_channels_into_producer(apn_edit *edit, apn_node *channels)
{
    int input = channels->inputs[0];
    apn_node *conv = apn_edit_layer(edit, input, APN_LAYER_CONV);
    if (!conv || edit->uses[input].readers != 1 || conv->layer->groups != 1 ||
        conv->layer->input_count != 1 || !selects_once(edit, channels->layer) ||
        !apn_may_rewrite_weights(edit, input)) {
        return;
    }

    apn_layer *layer = conv->layer;
    apn_channel_array arrays[APN_CHANNEL_ARRAYS];
    apn_channel_arrays(layer, arrays);
    for (int index = 0; index < APN_CHANNEL_ARRAYS; index++) {
        select_rows(edit, arrays[index], channels->layer);
    }
    layer->channels = channels->layer->channels;
    apn_edit_bypass(edit, channels, input);
}
