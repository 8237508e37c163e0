/* The checks and shape arithmetic that many `infer` functions share. */
#include "graph/ops/family.h"

void apn_set_output(const apn_call *call, int index, apunn_type type, const apn_tensor *like)
{
    apn_tensor *output = apn_output(call, index);
    if (output) {
        output->type = type;
        output->layout = APN_PLAIN;
        output->rank = like->rank;
        memcpy(output->dims, like->dims, sizeof output->dims);
    }
}

apunn_status apn_infer_same(const apn_call *call)
{
    const apn_tensor *input = apn_input(call, 0);
    apn_set_output(call, 0, input->type, input);
    return APUNN_OK;
}

apunn_status apn_expect_floats(const apn_call *call)
{
    for (int i = 0; i < call->node->input_count; i++) {
        const apn_tensor *input = apn_input(call, i);
        if (input && input->type != APUNN_TYPE_FLOAT32) {
            return apn_fail(APUNN_ERROR_UNSUPPORTED,
                            "only float32 and float16 are supported, not %s",
                            apunn_type_name(input->type));
        }
    }
    return APUNN_OK;
}

apunn_status apn_expect_same_type(const apn_tensor *a, const apn_tensor *b)
{
    if (a->type != b->type) {
        return apn_fail(APUNN_ERROR_FORMAT, "the types %s and %s differ", apunn_type_name(a->type),
                        apunn_type_name(b->type));
    }
    return APUNN_OK;
}

apunn_status apn_expect_rank(const apn_tensor *tensor, int lowest, int highest)
{
    if (tensor->rank < lowest || tensor->rank > highest) {
        return apn_fail(APUNN_ERROR_SHAPE, "the shape %s has too %s axes",
                        apn_shape_text(tensor).text, tensor->rank < lowest ? "few" : "many");
    }
    return APUNN_OK;
}

apunn_status apn_expect_indices(const apn_tensor *tensor)
{
    if (tensor->type != APUNN_TYPE_INT64 && tensor->type != APUNN_TYPE_INT32) {
        return apn_fail(APUNN_ERROR_FORMAT, "indices are %s, not int32 or int64",
                        apunn_type_name(tensor->type));
    }
    return APUNN_OK;
}

apunn_status apn_expect_count(const apn_tensor *tensor, size_t count, const char *role)
{
    if (tensor && apn_tensor_count(tensor) != count) {
        return apn_fail(APUNN_ERROR_SHAPE, "\"%s\" has %zu elements, not %zu", role,
                        apn_tensor_count(tensor), count);
    }
    return APUNN_OK;
}

apunn_status apn_fail_shapes(const apn_tensor *a, const apn_tensor *b)
{
    return apn_fail(APUNN_ERROR_SHAPE, "the shapes %s and %s do not fit", apn_shape_text(a).text,
                    apn_shape_text(b).text);
}

apunn_status apn_broadcast(apn_tensor *shape, const apn_tensor *other)
{
    int rank = APN_MAX(shape->rank, other->rank);
    int64_t dims[APN_MAX_RANK] = {0};
    for (int back = 1; back <= rank; back++) {
        int64_t a = back <= shape->rank ? shape->dims[shape->rank - back] : 1;
        int64_t b = back <= other->rank ? other->dims[other->rank - back] : 1;
        if (a != b && a != 1 && b != 1) {
            return apn_fail_shapes(shape, other);
        }
        dims[rank - back] = a == 1 ? b : a;
    }

    shape->rank = rank;
    memcpy(shape->dims, dims, sizeof dims);
    return APUNN_OK;
}

apunn_status apn_expect_broadcast(const apn_tensor *shape, const apn_tensor *other)
{
    for (int back = 1; other && back <= other->rank; back++) {
        int64_t size = other->dims[other->rank - back];
        if (back > shape->rank || (size != 1 && size != shape->dims[shape->rank - back])) {
            return apn_fail_shapes(shape, other);
        }
    }
    return APUNN_OK;
}

apunn_status apn_check_rank(size_t rank)
{
    if (rank > APN_MAX_RANK) {
        return apn_fail(APUNN_ERROR_LIMIT, "%zu axes are more than the limit of %d", rank,
                        APN_MAX_RANK);
    }
    return APUNN_OK;
}

apunn_status apn_read_shape(const apn_tensor *list, apn_tensor *shape)
{
    size_t rank = apn_tensor_count(list);
    APN_TRY(apn_check_rank(rank));

    *shape = (apn_tensor){.rank = (int)rank};
    for (size_t axis = 0; axis < rank; axis++) {
        shape->dims[axis] = apn_tensor_integer(list, axis);
    }
    return APUNN_OK;
}

apunn_status apn_axis_resolve(int64_t axis, int rank, int *resolved)
{
    if (axis < -rank || axis >= rank) {
        return apn_fail(APUNN_ERROR_SHAPE, "axis %" PRId64 " is out of range for rank %d", axis,
                        rank);
    }

    *resolved = (int)(axis < 0 ? axis + rank : axis);
    return APUNN_OK;
}

apunn_status apn_read_axes(const apn_tensor *list, int rank, unsigned *axes)
{
    *axes = 0;
    for (size_t i = 0; i < apn_tensor_count(list); i++) {
        int axis;
        APN_TRY(apn_axis_resolve(apn_tensor_integer(list, i), rank, &axis));
        if (*axes & 1u << axis) {
            return apn_fail(APUNN_ERROR_SHAPE, "axis %d is named twice", axis);
        }
        *axes |= 1u << axis;
    }
    return APUNN_OK;
}

apunn_status apn_node_axis(const apn_call *call, int *axis)
{
    const apn_axis_params *params = call->node->params;
    return apn_axis_resolve(params->axis, apn_input(call, 0)->rank, axis);
}

int64_t apn_steps_between(int64_t first, int64_t end, int64_t step)
{
    if (step > 0 ? end <= first : end >= first) {
        return 0;
    }

    uint64_t distance = (uint64_t)APN_MAX(first, end) - (uint64_t)APN_MIN(first, end);
    uint64_t count = (distance - 1) / (step > 0 ? (uint64_t)step : 0 - (uint64_t)step) + 1;
    return (int64_t)APN_MIN(count, (uint64_t)APN_HUGE);
}

size_t apn_count_between(const apn_tensor *tensor, int first, int end)
{
    size_t count = 1;
    for (int axis = first; axis < end; axis++) {
        count *= (size_t)tensor->dims[axis];
    }
    return count;
}

apn_around apn_around_axis(const apn_tensor *tensor, int axis)
{
    return (apn_around){apn_count_between(tensor, 0, axis), (size_t)tensor->dims[axis],
                        apn_count_between(tensor, axis + 1, tensor->rank)};
}
