/* Merges narrow convolutions of one input, such as a detector's heads, into one that fills its
 * vectors, and then the depthwise convolutions that follow them. */
#include "graph/passes/passes.h"

enum { VECTOR = 16, MAX_NARROW = 2 * VECTOR, MAX_MEMBERS = 8, MAX_CANDIDATES = 16 };

typedef struct sibling_set {
    int count;
    int channels;
    int members[MAX_MEMBERS]; /* nodes */
} sibling_set;

static bool is_lone_conv(const apn_node *node)
{
    return node && node->layer && node->layer->kind == APN_LAYER_CONV &&
           node->layer->input_count == 1 && !node->layer->table;
}

static bool is_narrow(const apn_node *node)
{
    return is_lone_conv(node) && node->layer->groups == 1 && node->layer->channels < MAX_NARROW &&
           node->layer->channels != VECTOR;
}

static bool are_alike(const apn_layer *first, const apn_layer *second)
{
    const apn_window *one = &first->window;
    const apn_window *other = &second->window;
    for (int axis = APN_Y; axis <= APN_X; axis++) {
        if (one->size[axis] != other->size[axis] || one->stride[axis] != other->stride[axis] ||
            one->dilation[axis] != other->dilation[axis] ||
            one->pad_before[axis] != other->pad_before[axis] ||
            one->pad_after[axis] != other->pad_after[axis]) {
            return false;
        }
    }
    return one->padding == other->padding && first->whole_input == second->whole_input &&
           apn_same_format(first->format, second->format) && !first->weights == !second->weights &&
           apn_activation_equals(&first->activation, &second->activation);
}

static void copy_channels(const apn_layer *merged, size_t offset, const apn_layer *member)
{
    apn_channel_array to[APN_CHANNEL_ARRAYS];
    apn_channel_array from[APN_CHANNEL_ARRAYS];
    apn_channel_arrays(merged, to);
    apn_channel_arrays(member, from);
    for (int index = 0; index < APN_CHANNEL_ARRAYS; index++) {
        if (to[index].data && from[index].data) {
            memcpy(to[index].data + offset * to[index].bytes, from[index].data,
                   (size_t)member->channels * from[index].bytes);
        }
    }
}

static bool any_has_zero_points(const apn_edit *edit, const sibling_set *group)
{
    for (int index = 0; index < group->count; index++) {
        if (edit->graph->nodes[group->members[index]].layer->byte_weights.zero_points) {
            return true;
        }
    }
    return false;
}

/* Appends the convolution that does the work of all members, and returns its output. */
static int merge(apn_edit *edit, const sibling_set *group, int input, bool depthwise)
{
    const apn_node *first = &edit->graph->nodes[group->members[0]];
    apn_layer merged = *first->layer;
    size_t length = apn_filter_size(&merged);
    size_t channels = (size_t)group->channels;
    merged.channels = group->channels;
    if (merged.weights) {
        merged.weights = apn_edit_alloc(edit, channels, length * sizeof(float));
    } else {
        merged.byte_weights = (apn_byte_weights){
            apn_edit_alloc(edit, channels, length), apn_edit_alloc(edit, channels, sizeof(float)),
            any_has_zero_points(edit, group) ? apn_edit_alloc(edit, channels, sizeof(int32_t))
                                             : NULL};
    }
    merged.bias = apn_edit_alloc(edit, channels, sizeof(float));
    if (merged.activation.slopes) {
        merged.activation.slopes = apn_edit_alloc(edit, channels, sizeof(float));
    }
    if (depthwise) {
        merged.groups = group->channels;
        merged.input_channels[0] = group->channels;
    }

    size_t offset = 0;
    for (int index = 0; index < group->count; index++) {
        const apn_layer *member = edit->graph->nodes[group->members[index]].layer;
        copy_channels(&merged, offset, member);
        offset += (size_t)member->channels;
    }
    return apn_edit_add_layer(edit, first->name, &merged, &input, APN_ABSENT);
}

/* Moves on to the members' readers, if those are all depthwise and alike. */
static bool advance(const apn_edit *edit, sibling_set *group)
{
    const apn_node *nodes = edit->graph->nodes;
    sibling_set next = *group;
    for (int index = 0; index < group->count; index++) {
        const apn_node *member = &nodes[group->members[index]];
        const apn_node *reader = apn_edit_sole_reader(edit, member->outputs[0]);
        if (!is_lone_conv(reader) || reader->layer->groups != member->layer->channels ||
            reader->layer->channels != member->layer->channels || reader->layer->whole_input) {
            return false;
        }

        next.members[index] = (int)(reader - nodes);
        if (!are_alike(reader->layer, nodes[next.members[0]].layer)) {
            return false;
        }
    }
    *group = next;
    return true;
}

/* Turns each member into the slice of `merged` that it used to compute. */
static void slice(apn_edit *edit, const sibling_set *group, int merged)
{
    apn_channel_source *sources = apn_edit_alloc(edit, (size_t)group->channels, sizeof *sources);
    if (!sources) {
        return;
    }
    for (int channel = 0; channel < group->channels; channel++) {
        sources[channel].channel = channel;
    }

    for (int index = 0; index < group->count; index++) {
        apn_node *member = &edit->graph->nodes[group->members[index]];
        *member->layer = (apn_layer){.kind = APN_LAYER_CHANNELS,
                                     .op = "Slice",
                                     .input_count = 1,
                                     .input_channels = {group->channels},
                                     .channels = member->layer->channels,
                                     .input_formats = {member->layer->format},
                                     .format = member->layer->format,
                                     .sources = sources};
        member->name = edit->graph->values[member->outputs[0]].name;
        member->inputs[0] = merged;
        sources += member->layer->channels;
    }
}

static sibling_set gather(const apn_node *nodes, const int *next_sibling, int first)
{
    sibling_set group = {0};
    int node = first;
    for (int seen = 0; seen < MAX_CANDIDATES && group.count < MAX_MEMBERS; seen++) {
        if (is_narrow(&nodes[node]) && are_alike(nodes[first].layer, nodes[node].layer)) {
            group.members[group.count++] = node;
            group.channels += nodes[node].layer->channels;
        }
        node = next_sibling[node];
        if (node == 0) {
            break;
        }
    }
    return group;
}

/* Whether the members one by one take more vectors than all of them together. */
static bool saves_vectors(const apn_node *nodes, const sibling_set *group)
{
    int apart = 0;
    for (int index = 0; index < group->count; index++) {
        apart += (nodes[group->members[index]].layer->channels + VECTOR - 1) / VECTOR;
    }
    return apart > (group->channels + VECTOR - 1) / VECTOR;
}

void apn_merge_siblings(apn_edit *edit)
{
    apn_graph *graph = edit->graph;
    int count = graph->node_count;
    int *first_reader = apn_edit_scratch(edit, (size_t)graph->value_count + 1, sizeof(int));
    int *next_sibling = apn_edit_scratch(edit, (size_t)count + 1, sizeof(int));
    if (!first_reader || !next_sibling) {
        return;
    }

    /* Node 0 reads no image, so it can stand for the end of a list. */
    for (int index = count - 1; index > 0; index--) {
        if (is_narrow(&graph->nodes[index])) {
            int *first = &first_reader[graph->nodes[index].inputs[0]];
            next_sibling[index] = *first;
            *first = index;
        }
    }

    for (int index = 0; index < count && edit->status == APUNN_OK; index++) {
        if (next_sibling[index] == 0 || !is_narrow(&graph->nodes[index])) {
            continue;
        }

        sibling_set group = gather(graph->nodes, next_sibling, index);
        if (saves_vectors(graph->nodes, &group)) {
            int merged = merge(edit, &group, graph->nodes[index].inputs[0], false);
            slice(edit, &group, merged);
            while (edit->status == APUNN_OK && advance(edit, &group)) {
                merged = merge(edit, &group, merged, true);
                slice(edit, &group, merged);
            }
        }
    }
}
