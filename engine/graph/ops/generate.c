/* Operators that make up a tensor's values: ConstantOfShape, Range and OneHot. */
#include "graph/ops/family.h"

static apunn_status parse_constant_of_shape(apn_graph *graph, apn_node *node)
{
    static const float zero = 0;
    static const apn_tensor fallback = {.type = APUNN_TYPE_FLOAT32, .data = (void *)&zero};

    (void)graph;
    const apn_attribute *value = apn_attribute_find(node, "value");
    node->params = value && value->tensor ? value->tensor : &fallback;
    return apn_expect_count(node->params, 1, "value");
}

static apunn_status infer_constant_of_shape(const apn_call *call)
{
    const apn_tensor *value = call->node->params;
    apn_tensor shape;
    APN_TRY(apn_read_shape(apn_input(call, 0), &shape));

    apn_set_output(call, 0, value->type, &shape);
    return APUNN_OK;
}

static apunn_status run_constant_of_shape(const apn_call *call)
{
    const apn_tensor *value = call->node->params;
    const apn_tensor *output = apn_output(call, 0);
    apn_fill(output->data, apn_tensor_count(output), value->data, apn_width(value));
    return APUNN_OK;
}

static int64_t range_length(const apn_tensor *start, const apn_tensor *limit,
                            const apn_tensor *delta)
{
    if (!apn_is_real(start->type)) {
        int64_t first = apn_tensor_integer(start, 0);
        int64_t end = apn_tensor_integer(limit, 0);
        return apn_steps_between(first, end, apn_tensor_integer(delta, 0));
    }

    double distance = apn_tensor_real(limit, 0) - apn_tensor_real(start, 0);
    double count = ceil(distance / apn_tensor_real(delta, 0));
    return count > 0 ? (int64_t)APN_MIN(count, (double)APN_HUGE) : 0;
}

static apunn_status infer_range(const apn_call *call)
{
    const apn_tensor *start = apn_input(call, 0);
    for (int i = 0; i < 3; i++) {
        APN_TRY(apn_expect_count(apn_input(call, i), 1, "start, limit or delta"));
        APN_TRY(apn_expect_same_type(start, apn_input(call, i)));
    }
    if (apn_tensor_real(apn_input(call, 2), 0) == 0) {
        return apn_fail(APUNN_ERROR_SHAPE, "delta is 0");
    }

    apn_tensor shape = {.rank = 1};
    shape.dims[0] = range_length(start, apn_input(call, 1), apn_input(call, 2));
    apn_set_output(call, 0, start->type, &shape);
    return APUNN_OK;
}

static apunn_status run_range(const apn_call *call)
{
    const apn_tensor *start = apn_input(call, 0);
    const apn_tensor *delta = apn_input(call, 2);
    const apn_tensor *output = apn_output(call, 0);

    apn_store_converted(output, 0, start, 0);
    for (size_t i = 1; i < (size_t)output->dims[0]; i++) {
        if (apn_is_real(output->type)) {
            double offset = (double)i * apn_tensor_real(delta, 0);
            apn_store_real(output, i, apn_tensor_real(start, 0) + offset);
        } else {
            apn_operate(APN_COMBINE_ADD, output, i, output, i - 1, delta, 0);
        }
    }
    return APUNN_OK;
}

static apunn_status one_hot_axis(const apn_call *call, int *axis)
{
    const apn_axis_params *params = call->node->params;
    int rank = apn_input(call, 0)->rank + 1;
    APN_TRY(apn_check_rank((size_t)rank));
    return apn_axis_resolve(params->axis, rank, axis);
}

static apunn_status infer_one_hot(const apn_call *call)
{
    const apn_tensor *indices = apn_input(call, 0);
    int axis;
    APN_TRY(one_hot_axis(call, &axis));
    APN_TRY(apn_expect_count(apn_input(call, 1), 1, "depth"));
    APN_TRY(apn_expect_count(apn_input(call, 2), 2, "values"));

    apn_tensor shape = {.rank = indices->rank + 1};
    for (int i = 0; i < indices->rank; i++) {
        shape.dims[i + (i >= axis)] = indices->dims[i];
    }
    shape.dims[axis] = apn_tensor_integer(apn_input(call, 1), 0);
    apn_set_output(call, 0, apn_input(call, 2)->type, &shape);
    return APUNN_OK;
}

static apunn_status run_one_hot(const apn_call *call)
{
    const apn_tensor *values = apn_input(call, 2);
    const apn_tensor *output = apn_output(call, 0);
    int axis;
    APN_TRY(one_hot_axis(call, &axis));
    apn_fill(output->data, apn_tensor_count(output), values->data, apn_width(values));

    apn_around view = apn_around_axis(output, axis);
    for (size_t i = 0; i < view.outer * view.inner; i++) {
        int64_t hot = apn_tensor_integer(apn_input(call, 0), i);
        hot += hot < 0 ? output->dims[axis] : 0;
        if (hot >= 0 && hot < output->dims[axis]) {
            size_t row = i / view.inner * view.length + (size_t)hot;
            apn_store_converted(output, row * view.inner + i % view.inner, values, 1);
        }
    }
    return APUNN_OK;
}

const apn_op apn_generate_ops[] = {
    {"ConstantOfShape", 1, 1, 1, 0, 1, 0, parse_constant_of_shape, infer_constant_of_shape,
     run_constant_of_shape},
    {"Range", 3, 3, 1, 0, 7, 0, NULL, infer_range, run_range},
    {"OneHot", 3, 3, 1, 0, 1 << 1, -1, apn_parse_axis, infer_one_hot, run_one_hot},
    {0},
};
