/* Cutting tensors up and joining them: Slice, Split and Concat. */
#include "graph/ops/family.h"

apn_slice_range apn_slice_clamp(int64_t size, int64_t start, int64_t end, int64_t step)
{
    start += start < 0 ? size : 0;
    end += end < 0 ? size : 0;

    int64_t last = step > 0 ? size : size - 1;
    start = APN_CLAMP(start, 0, last);
    end = APN_CLAMP(end, step > 0 ? 0 : -1, last);

    int64_t count = apn_steps_between(start, end, step);
    return (apn_slice_range){count ? start : 0, count > 1 ? step : 1, count};
}

static apunn_status parse_slice(apn_graph *graph, apn_node *node)
{
    APN_TRY(apn_attribute_to_input(graph, node, "starts", 1));
    APN_TRY(apn_attribute_to_input(graph, node, "ends", 2));
    APN_TRY(apn_attribute_to_input(graph, node, "axes", 3));
    APN_TRY(apn_require_input(node, 1, "starts"));
    return apn_require_input(node, 2, "ends");
}

static apunn_status slice_ranges(const apn_call *call, apn_slice_range ranges[APN_MAX_RANK])
{
    const apn_tensor *input = apn_input(call, 0);
    const apn_tensor *starts = apn_input(call, 1);
    const apn_tensor *ends = apn_input(call, 2);
    const apn_tensor *axes = apn_input(call, 3);
    const apn_tensor *steps = apn_input(call, 4);
    size_t count = apn_tensor_count(starts);
    APN_TRY(apn_expect_count(ends, count, "ends"));
    APN_TRY(apn_expect_count(axes, count, "axes"));
    APN_TRY(apn_expect_count(steps, count, "steps"));

    for (int axis = 0; axis < input->rank; axis++) {
        ranges[axis] = (apn_slice_range){0, 1, input->dims[axis]};
    }

    for (size_t i = 0; i < count; i++) {
        int axis;
        APN_TRY(
            apn_axis_resolve(axes ? apn_tensor_integer(axes, i) : (int64_t)i, input->rank, &axis));
        int64_t step = steps ? apn_tensor_integer(steps, i) : 1;
        if (step == 0) {
            return apn_fail(APUNN_ERROR_SHAPE, "a step is 0");
        }
        ranges[axis] = apn_slice_clamp(input->dims[axis], apn_tensor_integer(starts, i),
                                       apn_tensor_integer(ends, i), step);
    }
    return APUNN_OK;
}

static apunn_status infer_slice(const apn_call *call)
{
    apn_tensor shape = *apn_input(call, 0);
    apn_slice_range ranges[APN_MAX_RANK] = {0};
    APN_TRY(slice_ranges(call, ranges));

    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = ranges[axis].count;
    }
    apn_set_output(call, 0, shape.type, &shape);
    return APUNN_OK;
}

static apunn_status run_slice(const apn_call *call)
{
    const apn_tensor *input = apn_input(call, 0);
    const apn_tensor *output = apn_output(call, 0);
    apn_slice_range ranges[APN_MAX_RANK] = {0};
    APN_TRY(slice_ranges(call, ranges));

    ptrdiff_t to[APN_MAX_RANK], from[APN_MAX_RANK];
    apn_tensor_steps(output, to);
    apn_tensor_steps(input, from);

    apn_walk walk = {0};
    size_t first = 0;
    for (int axis = 0; axis < input->rank; axis++) {
        const apn_slice_range *range = &ranges[axis];
        first += (size_t)(range->first * from[axis]);
        apn_walk_add(&walk, (apn_loop){(size_t)range->count,
                                       {to[axis], from[axis] * (ptrdiff_t)range->step}});
    }

    size_t width = apn_width(input);
    apn_copy(call, &walk, width, output->data, (const char *)input->data + first * width);
    return APUNN_OK;
}

int64_t apn_split_length(int64_t size, int count, int index)
{
    int64_t length = APN_DIVIDE_UP(size, count);
    return index < count - 1 ? length : size - length * index;
}

static apunn_status parse_split(apn_graph *graph, apn_node *node)
{
    if (apn_attribute_int(node, "num_outputs", node->output_count) != node->output_count) {
        return apn_fail(APUNN_ERROR_FORMAT, "num_outputs is not the number of outputs");
    }

    APN_TRY(apn_attribute_to_input(graph, node, "split", 1));
    return apn_parse_axis(graph, node);
}

static int64_t part_length(const apn_call *call, int axis, int index)
{
    const apn_tensor *sizes = apn_input(call, 1);
    return sizes
               ? apn_tensor_integer(sizes, (size_t)index)
               : apn_split_length(apn_input(call, 0)->dims[axis], call->node->output_count, index);
}

static apunn_status infer_split(const apn_call *call)
{
    int count = call->node->output_count;
    int axis;
    APN_TRY(apn_node_axis(call, &axis));
    APN_TRY(apn_expect_count(apn_input(call, 1), (size_t)count, "split"));

    apn_tensor shape = *apn_input(call, 0);
    int64_t left = shape.dims[axis];
    for (int i = 0; i < count; i++) {
        int64_t length = part_length(call, axis, i);
        if (length < 0 || length > left || (i == count - 1 && length != left)) {
            return apn_fail(APUNN_ERROR_SHAPE, "the parts do not add up to axis %d of the shape %s",
                            axis, apn_shape_text(apn_input(call, 0)).text);
        }

        left -= length;
        shape.dims[axis] = length;
        apn_set_output(call, i, shape.type, &shape);
    }
    return APUNN_OK;
}

static apunn_status run_split(const apn_call *call)
{
    const apn_tensor *input = apn_input(call, 0);
    int axis;
    APN_TRY(apn_node_axis(call, &axis));

    apn_around view = apn_around_axis(input, axis);
    size_t width = apn_width(input);
    const char *source = input->data;
    for (int i = 0; i < call->node->output_count; i++) {
        const apn_tensor *output = apn_output(call, i);
        size_t count = (size_t)part_length(call, axis, i) * view.inner;
        if (output) {
            apn_copy_rows(call, view.outer, count, width, output->data, count, source,
                          view.length * view.inner);
        }
        source += count * width;
    }
    return APUNN_OK;
}

static apunn_status infer_concat(const apn_call *call)
{
    const apn_tensor *first = apn_input(call, 0);
    int axis;
    APN_TRY(apn_node_axis(call, &axis));

    apn_tensor shape = *first;
    for (int i = 1; i < call->node->input_count; i++) {
        const apn_tensor *input = apn_input(call, i);
        APN_TRY(apn_expect_same_type(first, input));

        bool fits = input->rank == first->rank;
        for (int other = 0; fits && other < first->rank; other++) {
            fits = other == axis || input->dims[other] == first->dims[other];
        }
        if (!fits) {
            return apn_fail_shapes(first, input);
        }
        shape.dims[axis] += input->dims[axis];
    }

    apn_set_output(call, 0, shape.type, &shape);
    return APUNN_OK;
}

static apunn_status run_concat(const apn_call *call)
{
    const apn_tensor *output = apn_output(call, 0);
    int axis;
    APN_TRY(apn_node_axis(call, &axis));

    apn_around view = apn_around_axis(output, axis);
    size_t width = apn_width(output);
    char *target = output->data;
    for (int i = 0; i < call->node->input_count; i++) {
        const apn_tensor *input = apn_input(call, i);
        size_t count = (size_t)input->dims[axis] * view.inner;
        apn_copy_rows(call, view.outer, count, width, target, view.length * view.inner, input->data,
                      count);
        target += count * width;
    }
    return APUNN_OK;
}

const apn_op apn_slice_ops[] = {
    {"Slice", 1, 5, 1, 0, 0xf << 1, 0, parse_slice, infer_slice, run_slice},
    {"Split", 1, 2, APN_MANY, 0, 1 << 1, 0, parse_split, infer_split, run_split},
    {"Concat", 1, APN_MANY, 1, 0, 0, 1, apn_parse_axis, infer_concat, run_concat},
    {0},
};
