/* Pad. Negative amounts crop, and what is left is then extended. */
#include "graph/ops/family.h"

static apunn_status parse_pad(apn_graph *graph, apn_node *node)
{
    APN_TRY(apn_attribute_to_input(graph, node, "pads", 1));
    APN_TRY(apn_attribute_to_input(graph, node, "value", 2));
    APN_TRY(apn_require_input(node, 1, "pads"));

    int mode;
    APN_TRY(apn_attribute_choice(node, "mode", "constant edge reflect wrap", &mode));
    apn_pad_params params = {APN_MIN(mode, APN_PAD_REFLECT), mode > APN_PAD_REFLECT};
    return apn_keep_params(graph, node, &params, sizeof params);
}

apunn_status apn_pad_amounts(int rank, const apn_tensor *pads, const apn_tensor *axes,
                             int64_t before[APN_MAX_RANK], int64_t after[APN_MAX_RANK])
{
    size_t count = axes ? apn_tensor_count(axes) : (size_t)rank;
    APN_TRY(apn_expect_count(pads, 2 * count, "pads"));
    memset(before, 0, APN_MAX_RANK * sizeof(int64_t));
    memset(after, 0, APN_MAX_RANK * sizeof(int64_t));

    for (size_t i = 0; i < count; i++) {
        int axis;
        APN_TRY(apn_axis_resolve(axes ? apn_tensor_integer(axes, i) : (int64_t)i, rank, &axis));
        before[axis] = apn_tensor_integer(pads, i);
        after[axis] = apn_tensor_integer(pads, count + i);
        if (APN_MAX(before[axis], after[axis]) > APN_HUGE ||
            APN_MIN(before[axis], after[axis]) < -APN_HUGE) {
            return apn_fail(APUNN_ERROR_LIMIT, "the pads of axis %d are too large", axis);
        }
    }
    return APUNN_OK;
}

static int64_t kept_length(int64_t size, int64_t before, int64_t after)
{
    return APN_MAX(size + APN_MIN(before, 0) + APN_MIN(after, 0), 0);
}

static apunn_status infer_pad(const apn_call *call)
{
    const apn_pad_params *params = call->node->params;
    const apn_tensor *value = apn_input(call, 2);
    apn_tensor shape = *apn_input(call, 0);
    int64_t before[APN_MAX_RANK], after[APN_MAX_RANK];
    APN_TRY(apn_pad_amounts(shape.rank, apn_input(call, 1), apn_input(call, 3), before, after));
    if (value && apn_tensor_count(value) > 1) {
        return apn_expect_count(value, 1, "constant_value");
    }

    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t kept = kept_length(shape.dims[axis], before[axis], after[axis]);
        shape.dims[axis] += before[axis] + after[axis];
        if (params->mode != APN_PAD_CONSTANT && kept == 0 && shape.dims[axis] > 0) {
            return apn_fail(APUNN_ERROR_SHAPE, "axis %d has no elements to extend", axis);
        }
    }

    apn_set_output(call, 0, shape.type, &shape);
    return APUNN_OK;
}

/* The element of [0, size) that stands in for one outside. */
static int64_t stand_in(const apn_pad_params *params, int64_t index, int64_t size)
{
    if (params->mode == APN_PAD_EDGE || size <= 1) {
        return APN_CLAMP(index, 0, size - 1);
    }

    int64_t period = params->wrap ? size : 2 * (size - 1);
    index = (index % period + period) % period;
    return index < size ? index : period - index;
}

/* Fills the margins of one axis from the `kept` elements that start at `first`. The margins of
 * earlier axes are copied along, and overwritten in their turn. */
static void extend_axis(const apn_call *call, int axis, int64_t first, int64_t kept)
{
    const apn_tensor *output = apn_output(call, 0);
    apn_around view = apn_around_axis(output, axis);
    size_t width = apn_width(output);
    size_t step = view.length * view.inner;
    char *data = output->data;

    for (int64_t i = 0; i < output->dims[axis]; i++) {
        if (i < first || i >= first + kept) {
            int64_t from = first + stand_in(call->node->params, i - first, kept);
            apn_copy_rows(call, view.outer, view.inner, width,
                          data + (size_t)i * view.inner * width, step,
                          data + (size_t)from * view.inner * width, step);
        }
    }
}

static void fill_constant(const apn_tensor *output, const apn_tensor *value)
{
    apn_store_integer(output, 0, 0);
    if (value && apn_tensor_count(value) == 1) {
        apn_store_converted(output, 0, value, 0);
    }
    apn_fill_from_first(output);
}

static apunn_status run_pad(const apn_call *call)
{
    const apn_pad_params *params = call->node->params;
    const apn_tensor *input = apn_input(call, 0);
    const apn_tensor *output = apn_output(call, 0);
    int64_t before[APN_MAX_RANK], after[APN_MAX_RANK], kept[APN_MAX_RANK] = {0};
    APN_TRY(apn_pad_amounts(input->rank, apn_input(call, 1), apn_input(call, 3), before, after));
    if (params->mode == APN_PAD_CONSTANT) {
        fill_constant(output, apn_input(call, 2));
    }

    ptrdiff_t to[APN_MAX_RANK], from[APN_MAX_RANK];
    apn_tensor_steps(output, to);
    apn_tensor_steps(input, from);

    apn_walk walk = {0};
    size_t width = apn_width(input);
    char *target = output->data;
    const char *source = input->data;
    for (int axis = 0; axis < input->rank; axis++) {
        kept[axis] = kept_length(input->dims[axis], before[axis], after[axis]);
        if (kept[axis] == 0) {
            return APUNN_OK;
        }

        target += (size_t)(APN_MAX(before[axis], 0) * to[axis]) * width;
        source += (size_t)(APN_MAX(-before[axis], 0) * from[axis]) * width;
        apn_walk_add(&walk, (apn_loop){(size_t)kept[axis], {to[axis], from[axis]}});
    }
    apn_copy(call, &walk, width, target, source);

    for (int axis = input->rank - 1; axis >= 0 && params->mode != APN_PAD_CONSTANT; axis--) {
        extend_axis(call, axis, APN_MAX(before[axis], 0), kept[axis]);
    }
    return APUNN_OK;
}

const apn_op apn_pad_ops[] = {
    {"Pad", 1, 4, 1, 0, 1 << 1 | 1 << 3, 0, parse_pad, infer_pad, run_pad},
    {0},
};
