/* A detector flattens the head of each level, joins them, and only then parts boxes from scores and
 * decodes those. This does as much as it can of that before the flattening, where layers can. */
#include "base/numbers.h"
#include "graph/passes/passes.h"

enum { MOST_LEVELS = 8, MOST_PARTS = 4, MOST_STEPS = 16 };

/* Values that the pass may add, and the most that one node takes. */
enum { ROOM = 8192, ROOM_FOR_NODE = (MOST_STEPS + 8) * MOST_LEVELS * MOST_PARTS };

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
    if (apn_node_is(node, "Slice")) {
        apn_slice_entry entries[APN_MAX_RANK];
        bool fits = apn_slice_entries(edit, node, 4, entries) == 1 && entries->axis == axis;
        int64_t length = fits ? fixed_length(edit, node->inputs[0], axis, steps - 1) : 0;
        return length ? apn_slice_clamp(length, entries->start, entries->end, entries->step).count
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

/* A picture, and the target of [batch, channels, pixels] to which it is flattened. */
typedef struct flattening {
    int picture;
    int64_t target[3];
} flattening;

/* Looks through the Reshapes that only check the batch, as `flatten` makes them. */
static bool read_flattening(const apn_edit *edit, const apn_node *reshape, flattening *level)
{
    *level = (flattening){0};
    for (int step = 0; step < 2 && reshape && apn_node_is(reshape, "Reshape"); step++) {
        const apn_tensor *target = apn_edit_constant(edit, reshape->inputs[1]);
        if (!target || apn_tensor_count(target) != 3) {
            return false;
        }

        for (size_t axis = 0; axis < 3; axis++) {
            level->target[axis] =
                level->target[axis] ? level->target[axis] : apn_tensor_integer(target, axis);
        }
        level->picture = reshape->inputs[0];
        if (level->target[1] || level->target[2]) {
            return level->target[1] > 0 && level->target[2] != 0 &&
                   level->target[1] == fixed_length(edit, level->picture, 1, MOST_STEPS);
        }
        reshape = apn_edit_producer(edit, level->picture);
    }
    return false;
}

/* The channels, if each level is flattened so and they are joined by pixels; or 0. */
static int64_t find_flattenings(const apn_edit *edit, const joined_levels *levels, flattening *each)
{
    int64_t axis = ((const apn_axis_params *)levels->concat.params)->axis;
    for (int level = 0; level < levels->concat.input_count; level++) {
        if (!read_flattening(edit, &levels->reshapes[level], &each[level]) ||
            each[level].target[1] != each[0].target[1]) {
            return 0;
        }
    }
    return axis == 2 || axis == -1 ? each[0].target[1] : 0;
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

static int add_slice(apn_edit *edit, const char *name, int value, apn_slice_range channels)
{
    const apn_node slice = {.name = name, .op = apn_op_find("Slice"), .input_count = 4};
    const int operands[] = {value, add_list(edit, name, &channels.first, 1),
                            add_list(edit, name, &(int64_t){channels.first + channels.count}, 1),
                            add_list(edit, name, &(int64_t){1}, 1)};
    return add_like(edit, slice, operands, APN_ABSENT);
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
    return add_slice(edit, name, value, part);
}

static apunn_status infer_check(const apn_call *call)
{
    const apn_tensor *input = apn_input(call, 0);
    for (int axis = 0; axis < input->rank; axis++) {
        int64_t length = apn_tensor_integer(apn_input(call, 1), (size_t)axis);
        if (length > 0 && length != input->dims[axis]) {
            return apn_fail(APUNN_ERROR_SHAPE,
                            "cannot reshape %s to %lld on axis %d, as the layers after it need",
                            apn_shape_text(input).text, (long long)length, axis);
        }
    }
    *apn_output(call, 0) = *input;
    apn_output(call, 0)->data = NULL;
    return APUNN_OK;
}

/* A Reshape that changes nothing: its target has 0 for each axis that may be of any length. */
static const apn_op check_op = {
    .name = "Reshape",
    .min_inputs = 2,
    .max_inputs = 2,
    .max_outputs = 1,
    .flags = APN_OP_ALIAS,
    .shape_inputs = 1 << 1,
    .infer = infer_check,
};

static int add_reshape(apn_edit *edit, const char *name, const apn_op *op, int value,
                       const int64_t *target, int rank, int output)
{
    static const apn_reshape_params zeros_copy = {0};
    const apn_node reshape = {.name = name, .op = op, .input_count = 2, .params = &zeros_copy};
    const int inputs[] = {value, add_list(edit, name, target, rank)};
    return add_like(edit, reshape, inputs, output);
}

/* `target` starts with 0. Flattening keeps the channels apart only if it keeps the batch, so a
 * size at which the model's own Reshape would mix them is refused. */
static int flatten(apn_edit *edit, const char *name, int value, const flattening *level,
                   const int64_t *target, int rank)
{
    const int64_t batch[] = {level->target[0], 0, 0, 0};
    value = add_reshape(edit, name, apn_op_find("Reshape"), value, target, rank, APN_ABSENT);
    return batch[0] > 0 ? add_reshape(edit, name, &check_op, value, batch, rank, APN_ABSENT)
                        : value;
}

static void distribute_parts(apn_edit *edit, apn_node node, const joined_levels *levels)
{
    flattening each[MOST_LEVELS] = {0};
    int64_t channels = find_flattenings(edit, levels, each);
    apn_slice_range parts[MOST_PARTS] = {0};
    bool fits =
        channels > 0 && (apn_node_is(&node, "Split") ? split_parts(edit, &node, channels, parts)
                                                     : slice_part(edit, &node, channels, parts));

    for (int index = 0; fits && index < node.output_count; index++) {
        int flat[MOST_LEVELS];
        for (int level = 0; level < levels->concat.input_count; level++) {
            const int64_t target[] = {0, parts[index].count, each[level].target[2]};
            int part = slice_early(edit, node.name, each[level].picture, parts[index]);
            flat[level] = flatten(edit, node.name, part, &each[level], target, 3);
        }
        add_like(edit, levels->concat, flat, node.outputs[index]);
    }
}

/* ---- Distances as distributions -------------------------------------------------------------- */

/* YOLOv8 and its successors give each side of a box some bins, and take their mean: a Reshape to
 * [batch, sides, bins, pixels], a Softmax over the bins, and a convolution to one channel. */
typedef struct expectation {
    apn_node steps[MOST_STEPS]; /* from the convolution back, without the Transposes */
    int step_count;
    int64_t batch, sides, bins, pixels;
} expectation;

static bool averages_one_pixel(const apn_edit *edit, const apn_node *conv, int64_t bins)
{
    const apn_window *window = &((const apn_window_params *)conv->params)->window;
    const apn_tensor *weights = apn_weight_bytes(edit, conv);
    weights = weights ? weights : apn_edit_constant(edit, conv->inputs[1]);
    bool fits = weights && weights->rank == 4 && weights->dims[1] == bins &&
                (int64_t)apn_tensor_count(weights) == bins;
    for (int axis = APN_Y; axis <= APN_X; axis++) {
        fits &= window->stride[axis] == 1 && !window->pad_before[axis] && !window->pad_after[axis];
    }
    return fits && conv->outputs[0] != APN_ABSENT;
}

/* Walks back from a convolution, with `axes` saying where each of its own lies. Gives the value
 * that is reshaped, or APN_ABSENT. */
static int find_expectation(const apn_edit *edit, const apn_node *conv, expectation *found)
{
    static const apn_axis_params across_channels = {.axis = 1};
    int axes[] = {0, 1, 2, 3};
    found->steps[0] = *conv;
    found->step_count = 1;

    const apn_node *node = conv;
    for (int step = 1; step < MOST_STEPS && !apn_node_is(node, "Reshape"); step++) {
        bool is_alone = edit->uses[node->inputs[0]].readers == 1;
        node = is_alone ? apn_edit_producer(edit, node->inputs[0]) : NULL;
        if (!node) {
            return APN_ABSENT;
        }

        const apn_transpose_params *transpose = node->params;
        const apn_axis_params *softmax = node->params;
        if (apn_node_is(node, "Transpose") && transpose->rank == 4) {
            for (int axis = 0; axis < 4; axis++) {
                axes[axis] = transpose->order[axes[axis]];
            }
        } else if (apn_node_is(node, "Softmax") && (!softmax->flatten || axes[1] == 3) &&
                   (softmax->axis == axes[1] || softmax->axis == axes[1] - 4)) {
            found->steps[found->step_count] = *node;
            found->steps[found->step_count++].params = &across_channels;
        } else if (node->op == &apn_fake_quantize_op) {
            found->steps[found->step_count++] = *node;
        } else if (!apn_node_is(node, "Reshape")) {
            return APN_ABSENT;
        }
    }

    const apn_tensor *target = apn_edit_constant(edit, apn_node_input(node, 1));
    if (!target || apn_tensor_count(target) != 4 || axes[0] != 0 || axes[1] != 2 || axes[2] != 1) {
        return APN_ABSENT;
    }
    found->sides = apn_tensor_integer(target, 1);
    found->bins = apn_tensor_integer(target, 2);
    found->batch = APN_MAX(apn_tensor_integer(target, 0), 0);
    found->pixels = APN_MAX(apn_tensor_integer(target, 3), 0);
    bool fits = found->sides >= 1 && found->sides <= MOST_PARTS && found->bins >= 1 &&
                averages_one_pixel(edit, conv, found->bins);
    return fits ? node->inputs[0] : APN_ABSENT;
}

static int add_expectations(apn_edit *edit, const expectation *found, apn_node concat, int picture)
{
    static const apn_axis_params across_channels = {.axis = 1};
    int sides[MOST_PARTS];
    for (int side = 0; side < found->sides; side++) {
        apn_slice_range bins = {side * found->bins, 1, found->bins};
        sides[side] = add_slice(edit, found->steps->name, picture, bins);
        for (const apn_node *step = found->steps + found->step_count; step-- > found->steps;) {
            const int inputs[] = {sides[side], apn_node_input(step, 1), apn_node_input(step, 2)};
            sides[side] = add_like(edit, *step, inputs, APN_ABSENT);
        }
    }

    concat.params = &across_channels;
    concat.input_count = (int)found->sides;
    return add_like(edit, concat, sides, APN_ABSENT);
}

static void distribute_expectation(apn_edit *edit, const expectation *found,
                                   const joined_levels *levels)
{
    static const apn_axis_params along_pixels = {.axis = 3};
    flattening each[MOST_LEVELS] = {0};
    if (find_flattenings(edit, levels, each) != found->sides * found->bins) {
        return;
    }

    int flat[MOST_LEVELS];
    apn_node concat = levels->concat;
    for (int level = 0; level < concat.input_count; level++) {
        const int64_t target[] = {0, 1, found->sides, each[level].target[2]};
        int sides = add_expectations(edit, found, concat, each[level].picture);
        flat[level] = flatten(edit, found->steps->name, sides, &each[level], target, 4);
    }
    concat.params = &along_pixels;
    int joined = add_like(edit, concat, flat, APN_ABSENT);
    add_reshape(edit, found->steps->name, &check_op, joined,
                (const int64_t[]){found->batch, 0, 0, found->pixels}, 4, found->steps->outputs[0]);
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
        expectation found;
        bool convolves = apn_node_is(&node, "Conv");
        int joined = convolves ? find_expectation(edit, &node, &found) : apn_node_input(&node, 0);
        if (!find_levels(edit, joined, &levels)) {
            continue;
        }

        most_values = most_values ? most_values : apn_edit_allow_constants(edit, ROOM);
        if (graph->value_count + ROOM_FOR_NODE > most_values) {
            return;
        }
        if (convolves) {
            distribute_expectation(edit, &found, &levels);
        } else if (apn_node_among(&node, parting)) {
            distribute_parts(edit, node, &levels);
        } else if (apn_is_uniform_elementwise(edit, &node) && node.outputs[0] != APN_ABSENT &&
                   edit->uses[node.inputs[0]].readers == 1) {
            distribute_function(edit, node, &levels);
        }
    }
}
