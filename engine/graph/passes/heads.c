/* A detector flattens the head of each level, joins them, and only then parts boxes from scores and
 * activates those. This does the parting and activating before the flattening, where layers can. */
#include "base/numbers.h"
#include "graph/passes/passes.h"

enum { MOST_LEVELS = 8, MOST_PARTS = 4, MOST_STEPS = 8 };

/* Values that the pass may add, and the most that one node takes. */
enum { ROOM = 4096, ROOM_FOR_NODE = (MOST_STEPS + 8) * MOST_LEVELS * MOST_PARTS };

/* A Concat of Reshapes. These are copies, since adding a node moves the graph's. */
typedef struct joined_levels {
    apn_node concat;
    apn_node reshapes[MOST_LEVELS];
} joined_levels;

static bool find_levels(const apn_edit *edit, int value, joined_levels *levels)
{
    const apn_node *concat = apn_edit_producer(edit, value);
    if (!concat || !apn_node_is(concat, "Concat") || concat->input_count > MOST_LEVELS ||
        edit->uses[value].is_output || edit->uses[value].shape_readers > 0) {
        return false;
    }

    levels->concat = *concat;
    for (int level = 0; level < concat->input_count; level++) {
        const apn_node *reshape = apn_edit_producer(edit, concat->inputs[level]);
        if (!reshape || !apn_node_is(reshape, "Reshape")) {
            return false;
        }
        levels->reshapes[level] = *reshape;
    }
    return true;
}

/* Appends a node like `model` with other inputs, which writes `output` or else a new value. */
static int add_like(apn_edit *edit, apn_node model, const int *inputs, int output)
{
    output = output == APN_ABSENT ? apn_edit_add_value(edit, model.name) : output;
    model.inputs = (int *)inputs;
    model.outputs = &output;
    model.output_count = 1;
    apn_edit_add_node(edit, &model);
    return output;
}

static void distribute_function(apn_edit *edit, apn_node function, const joined_levels *levels)
{
    int flat[MOST_LEVELS];
    for (int level = 0; level < levels->concat.input_count; level++) {
        const apn_node *reshape = &levels->reshapes[level];
        int inputs[] = {reshape->inputs[0], apn_node_input(&function, 1),
                        apn_node_input(&function, 2)};
        inputs[0] = add_like(edit, function, inputs, APN_ABSENT);
        inputs[1] = reshape->inputs[1];
        flat[level] = add_like(edit, *reshape, inputs, APN_ABSENT);
    }
    add_like(edit, levels->concat, flat, function.outputs[0]);
}

/* ---- Parting the channels -------------------------------------------------------------------- */

/* The length of an axis of a tensor of rank 4, if convolutions' weights fix it; or 0. `steps`
 * bounds the search. */
static int64_t fixed_length(const apn_edit *edit, int value, int64_t axis, int steps)
{
    const apn_node *node = steps > 0 ? apn_edit_producer(edit, value) : NULL;
    if (!node) {
        return 0;
    }

    if (apn_node_is(node, "Conv")) {
        const apn_tensor *weights = apn_weight_bytes(edit, node);
        weights = weights ? weights : apn_edit_constant(edit, node->inputs[1]);
        return weights && weights->rank == 4 && axis == 1 ? weights->dims[0] : 0;
    }
    if (apn_node_is(node, "Transpose")) {
        const apn_transpose_params *params = node->params;
        return params->rank == 4
                   ? fixed_length(edit, node->inputs[0], params->order[axis], steps - 1)
                   : 0;
    }
    if (apn_node_is(node, "Concat") && node->input_count <= MOST_PARTS) {
        int64_t own = ((const apn_axis_params *)node->params)->axis;
        int64_t total = 0;
        for (int index = 0; index < node->input_count; index++) {
            int64_t length = fixed_length(edit, node->inputs[index], axis, steps / 2);
            if (length == 0 || (own != axis && own != axis - 4)) {
                return 0;
            }
            total += length;
        }
        return total;
    }
    return apn_is_uniform_elementwise(edit, node)
               ? fixed_length(edit, node->inputs[0], axis, steps - 1)
               : 0;
}

/* The channels, if each level is flattened to [batch, channels, pixels] and joined by pixels. */
static int64_t flattened_channels(const apn_edit *edit, const joined_levels *levels)
{
    int64_t axis = ((const apn_axis_params *)levels->concat.params)->axis;
    int64_t channels = 0;
    for (int level = 0; level < levels->concat.input_count; level++) {
        const apn_node *reshape = &levels->reshapes[level];
        const apn_tensor *target = apn_edit_constant(edit, reshape->inputs[1]);
        int64_t own = fixed_length(edit, reshape->inputs[0], 1, MOST_STEPS);
        if (!target || apn_tensor_count(target) != 3 || apn_tensor_integer(target, 1) != own ||
            apn_tensor_integer(target, 0) == 0 || apn_tensor_integer(target, 2) == 0 ||
            (level > 0 && own != channels)) {
            return 0;
        }
        channels = own;
    }
    return axis == 2 || axis == -1 ? channels : 0;
}

/* The channels that each output of a Split takes. False unless it takes whole pixels. */
static bool split_parts(const apn_edit *edit, const apn_node *node, int64_t channels,
                        apn_slice_range *parts)
{
    int64_t axis = ((const apn_axis_params *)node->params)->axis;
    const apn_tensor *sizes = apn_edit_constant(edit, apn_node_input(node, 1));
    if ((axis != 1 && axis != -2) || node->output_count > MOST_PARTS || !sizes ||
        apn_tensor_count(sizes) != (size_t)node->output_count) {
        return false;
    }

    int64_t first = 0;
    for (int index = 0; index < node->output_count; index++) {
        parts[index] = (apn_slice_range){first, 1, apn_tensor_integer(sizes, (size_t)index)};
        if (parts[index].count < 1 || parts[index].count > channels ||
            node->outputs[index] == APN_ABSENT) {
            return false;
        }
        first += parts[index].count;
    }
    return first == channels;
}

/* The same for a Slice. */
static bool slice_part(const apn_edit *edit, const apn_node *node, int64_t channels,
                       apn_slice_range *part)
{
    apn_slice_entry entries[APN_MAX_RANK];
    int count = apn_slice_entries(edit, node, 3, entries);
    *part = (apn_slice_range){0};
    for (const apn_slice_entry *entry = entries; entry < entries + count; entry++) {
        if (entry->step != 1 ||
            (entry->axis != 1 && (entry->start != 0 || entry->end < INT32_MAX))) {
            return false;
        }
        *part = entry->axis == 1 ? apn_slice_clamp(channels, entry->start, entry->end, 1) : *part;
    }
    return part->count > 0 && node->outputs[0] != APN_ABSENT;
}

static int add_list(apn_edit *edit, const char *name, const int64_t *numbers, int count)
{
    int64_t *data = apn_edit_alloc(edit, (size_t)count, sizeof *data);
    int value = apn_edit_add_value(edit, name);
    if (value != APN_ABSENT) {
        memcpy(data, numbers, (size_t)count * sizeof *data);
        apn_edit_fix(
            edit, value,
            &(apn_tensor){.type = APUNN_TYPE_INT64, .rank = 1, .dims = {count}, .data = data});
    }
    return value;
}

/* Slices before any functions that have made a value, in the hope of undoing a Concat. Finding its
 * channels has bounded their number. */
static int slice_early(apn_edit *edit, const char *name, int value, apn_slice_range part)
{
    const apn_node producer = *apn_edit_producer(edit, value);
    if (apn_is_uniform_elementwise(edit, &producer)) {
        const int inputs[] = {slice_early(edit, name, producer.inputs[0], part),
                              apn_node_input(&producer, 1), apn_node_input(&producer, 2)};
        return add_like(edit, producer, inputs, APN_ABSENT);
    }

    const apn_node slice = {.name = name, .op = apn_op_find("Slice"), .input_count = 4};
    const int operands[] = {value, add_list(edit, name, &part.first, 1),
                            add_list(edit, name, &(int64_t){part.first + part.count}, 1),
                            add_list(edit, name, &(int64_t){1}, 1)};
    return add_like(edit, slice, operands, APN_ABSENT);
}

/* Flattening keeps the channels apart only if it keeps the batch. So a size at which the model's
 * own Reshape would mix them is refused. */
static int flatten_part(apn_edit *edit, const char *name, apn_node reshape, apn_slice_range part)
{
    static const apn_reshape_params zeros_copy = {0};
    const apn_tensor *target = apn_edit_constant(edit, reshape.inputs[1]);
    int64_t batch = apn_tensor_integer(target, 0);
    const int64_t flat[] = {0, part.count, apn_tensor_integer(target, 2)};
    reshape.params = &zeros_copy;

    int inputs[] = {slice_early(edit, name, reshape.inputs[0], part),
                    add_list(edit, name, flat, 3)};
    inputs[0] = add_like(edit, reshape, inputs, APN_ABSENT);
    if (batch < 0) {
        return inputs[0];
    }

    inputs[1] = add_list(edit, name, (const int64_t[]){batch, 0, 0}, 3);
    return add_like(edit, reshape, inputs, APN_ABSENT);
}

static void distribute_parts(apn_edit *edit, apn_node node, const joined_levels *levels)
{
    int64_t channels = flattened_channels(edit, levels);
    apn_slice_range parts[MOST_PARTS];
    bool fits =
        channels > 0 && (apn_node_is(&node, "Split") ? split_parts(edit, &node, channels, parts)
                                                     : slice_part(edit, &node, channels, parts));

    for (int index = 0; fits && index < node.output_count; index++) {
        int flat[MOST_LEVELS];
        for (int level = 0; level < levels->concat.input_count; level++) {
            flat[level] = flatten_part(edit, node.name, levels->reshapes[level], parts[index]);
        }
        add_like(edit, levels->concat, flat, node.outputs[index]);
    }
}

void apn_distribute_heads(apn_edit *edit)
{
    static const char *const parting[] = {"Split", "Slice", NULL};
    apn_graph *graph = edit->graph;
    int count = graph->node_count;
    int most_values = 0;
    for (int index = 0; index < count && edit->status == APUNN_OK; index++) {
        const apn_node node = graph->nodes[index];
        joined_levels levels;
        if (!find_levels(edit, apn_node_input(&node, 0), &levels)) {
            continue;
        }

        most_values = most_values ? most_values : apn_edit_allow_constants(edit, ROOM);
        if (graph->value_count + ROOM_FOR_NODE > most_values) {
            return;
        }
        if (apn_node_among(&node, parting)) {
            distribute_parts(edit, node, &levels);
        } else if (apn_is_uniform_elementwise(edit, &node) && node.outputs[0] != APN_ABSENT &&
                   edit->uses[node.inputs[0]].readers == 1) {
            distribute_function(edit, node, &levels);
        }
    }
}
