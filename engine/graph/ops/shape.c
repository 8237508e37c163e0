/* Operators that read a shape, or give the same bytes a new one. */
#include "graph/ops/family.h"

static apunn_status parse_reshape(apn_graph *graph, apn_node *node)
{
    APN_TRY(apn_attribute_to_input(graph, node, "shape", 1));
    APN_TRY(apn_require_input(node, 1, "shape"));

    apn_reshape_params params = {apn_attribute_int(node, "allowzero", 0) != 0};
    return apn_keep_params(graph, node, &params, sizeof params);
}

static apunn_status infer_reshape(const apn_call *call)
{
    const apn_reshape_params *params = call->node->params;
    const apn_tensor *input = apn_input(call, 0);
    apn_tensor shape;
    APN_TRY(apn_read_shape(apn_input(call, 1), &shape));

    int open = APN_ABSENT;
    uint64_t known = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t *size = &shape.dims[axis];
        if (*size == 0 && !params->allow_zero && axis < input->rank) {
            *size = input->dims[axis];
        }

        if (*size == -1 && open == APN_ABSENT) {
            open = axis;
        } else if (*size < 0 || __builtin_mul_overflow(known, (uint64_t)*size, &known)) {
            return apn_fail_shapes(input, &shape);
        }
    }

    uint64_t count = apn_tensor_count(input);
    if (open == APN_ABSENT ? known != count : known == 0 || count % known != 0) {
        return apn_fail_shapes(input, &shape);
    }
    if (open != APN_ABSENT) {
        shape.dims[open] = (int64_t)(count / known);
    }

    apn_set_output(call, 0, input->type, &shape);
    return APUNN_OK;
}

static apunn_status infer_flatten(const apn_call *call)
{
    const apn_axis_params *params = call->node->params;
    const apn_tensor *input = apn_input(call, 0);
    int axis = input->rank;
    if (params->axis != input->rank) {
        APN_TRY(apn_node_axis(call, &axis));
    }

    apn_tensor shape = {.rank = 2};
    shape.dims[0] = (int64_t)apn_count_between(input, 0, axis);
    shape.dims[1] = (int64_t)apn_count_between(input, axis, input->rank);
    apn_set_output(call, 0, input->type, &shape);
    return APUNN_OK;
}

static apunn_status parse_squeeze(apn_graph *graph, apn_node *node)
{
    return apn_attribute_to_input(graph, node, "axes", 1);
}

static apunn_status infer_squeeze(const apn_call *call)
{
    const apn_tensor *input = apn_input(call, 0);
    int rank = input->rank;
    const apn_tensor *list = apn_input(call, 1);
    unsigned axes = 0;
    if (list) {
        APN_TRY(apn_read_axes(list, rank, &axes));
    }

    apn_tensor shape = {0};
    for (int axis = 0; axis < rank; axis++) {
        bool removed = axes ? axes >> axis & 1 : input->dims[axis] == 1;
        if (!removed) {
            shape.dims[shape.rank++] = input->dims[axis];
        } else if (input->dims[axis] != 1) {
            return apn_fail(APUNN_ERROR_SHAPE, "axis %d of the shape %s is not 1 long", axis,
                            apn_shape_text(input).text);
        }
    }

    apn_set_output(call, 0, input->type, &shape);
    return APUNN_OK;
}

static apunn_status parse_unsqueeze(apn_graph *graph, apn_node *node)
{
    APN_TRY(parse_squeeze(graph, node));
    return apn_require_input(node, 1, "axes");
}

static apunn_status infer_unsqueeze(const apn_call *call)
{
    const apn_tensor *input = apn_input(call, 0);
    size_t rank = (size_t)input->rank + apn_tensor_count(apn_input(call, 1));
    APN_TRY(apn_check_rank(rank));

    unsigned axes;
    apn_tensor shape = {.rank = (int)rank};
    APN_TRY(apn_read_axes(apn_input(call, 1), shape.rank, &axes));
    for (int axis = 0, kept = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = axes >> axis & 1 ? 1 : input->dims[kept++];
    }

    apn_set_output(call, 0, input->type, &shape);
    return APUNN_OK;
}

static apn_slice_range shape_range(const apn_call *call)
{
    return apn_slice_clamp(apn_input(call, 0)->rank, apn_attribute_int(call->node, "start", 0),
                           apn_attribute_int(call->node, "end", INT64_MAX), 1);
}

static apunn_status infer_shape(const apn_call *call)
{
    apn_tensor shape = {.rank = 1, .dims = {shape_range(call).count}};
    apn_set_output(call, 0, APUNN_TYPE_INT64, &shape);
    return APUNN_OK;
}

static apunn_status run_shape(const apn_call *call)
{
    apn_slice_range range = shape_range(call);
    memcpy(apn_output(call, 0)->data, apn_input(call, 0)->dims + range.first,
           (size_t)range.count * sizeof(int64_t));
    return APUNN_OK;
}

static apunn_status infer_size(const apn_call *call)
{
    apn_set_output(call, 0, APUNN_TYPE_INT64, &(apn_tensor){0});
    return APUNN_OK;
}

static apunn_status run_size(const apn_call *call)
{
    apn_store_integer(apn_output(call, 0), 0, (int64_t)apn_tensor_count(apn_input(call, 0)));
    return APUNN_OK;
}

const apn_op apn_shape_ops[] = {
    {"Identity", 1, 1, 1, APN_OP_ALIAS, 0, 0, NULL, apn_infer_same, NULL},
    {"Reshape", 1, 2, 1, APN_OP_ALIAS, 1 << 1, 0, parse_reshape, infer_reshape, NULL},
    {"Flatten", 1, 1, 1, APN_OP_ALIAS, 0, 1, apn_parse_axis, infer_flatten, NULL},
    {"Squeeze", 1, 2, 1, APN_OP_ALIAS, 1 << 1, 0, parse_squeeze, infer_squeeze, NULL},
    {"Unsqueeze", 1, 2, 1, APN_OP_ALIAS, 1 << 1, 0, parse_unsqueeze, infer_unsqueeze, NULL},
    {"Shape", 1, 1, 1, APN_OP_READS_SHAPE, 0, 0, NULL, infer_shape, run_shape},
    {"Size", 1, 1, 1, APN_OP_READS_SHAPE, 0, 0, NULL, infer_size, run_size},
    {0},
};
