/* Choosing elements by a mask: NonZero and Compress. */
#include "graph/ops/family.h"

/* The positions of the elements that are not zero, in `temporary`. */
static apunn_status find_set(const apn_call *call, const apn_tensor *flags, size_t length,
                             size_t **positions, size_t *count)
{
    *positions = apn_region_alloc_raw(call->temporary, length, sizeof(size_t));
    if (!*positions) {
        return APUNN_ERROR_MEMORY;
    }

    *count = 0;
    for (size_t i = 0; i < length; i++) {
        (*positions)[*count] = i;
        *count += apn_tensor_real(flags, i) != 0;
    }
    return APUNN_OK;
}

static apunn_status infer_non_zero(const apn_call *call)
{
    const apn_tensor *input = apn_input(call, 0);
    apn_tensor shape = {.rank = 2, .dims = {input->rank, (int64_t)apn_tensor_count(input)}};
    shape.dims[0] = APN_MAX(shape.dims[0], 1);
    apn_set_output(call, 0, APUNN_TYPE_INT64, &shape);
    return APUNN_OK;
}

static apunn_status run_non_zero(const apn_call *call)
{
    const apn_tensor *input = apn_input(call, 0);
    apn_tensor *output = apn_output(call, 0);
    size_t *positions, count;
    APN_TRY(find_set(call, input, apn_tensor_count(input), &positions, &count));

    int64_t *coordinates = output->data;
    for (size_t i = 0; i < count; i++) {
        size_t rest = positions[i];
        for (int axis = input->rank - 1; axis > 0; axis--) {
            coordinates[(size_t)axis * count + i] = (int64_t)(rest % (size_t)input->dims[axis]);
            rest /= (size_t)input->dims[axis];
        }
        coordinates[i] = (int64_t)rest;
    }
    output->dims[1] = (int64_t)count;
    return APUNN_OK;
}

/* Without an axis, the input counts as a list. */
static apunn_status compressed_view(const apn_call *call, apn_tensor *view, int *axis)
{
    *view = *apn_input(call, 0);
    if (!apn_attribute_find(call->node, "axis")) {
        view->dims[0] = (int64_t)apn_tensor_count(view);
        view->rank = 1;
    }
    return apn_axis_resolve(apn_attribute_int(call->node, "axis", 0), view->rank, axis);
}

static apunn_status infer_compress(const apn_call *call)
{
    apn_tensor shape;
    int axis;
    APN_TRY(compressed_view(call, &shape, &axis));

    shape.dims[axis] = APN_MIN(shape.dims[axis], (int64_t)apn_tensor_count(apn_input(call, 1)));
    apn_set_output(call, 0, shape.type, &shape);
    return APUNN_OK;
}

static apunn_status run_compress(const apn_call *call)
{
    const apn_tensor *flags = apn_input(call, 1);
    apn_tensor *output = apn_output(call, 0);
    apn_tensor input;
    int axis;
    APN_TRY(compressed_view(call, &input, &axis));

    apn_around view = apn_around_axis(&input, axis);
    size_t *positions, count;
    APN_TRY(
        find_set(call, flags, APN_MIN(view.length, apn_tensor_count(flags)), &positions, &count));
    apn_take(output->data, input.data, view, apn_width(&input), positions, count);
    output->dims[axis] = (int64_t)count;
    return APUNN_OK;
}

const apn_op apn_select_ops[] = {
    {"NonZero", 1, 1, 1, APN_OP_DATA_SIZED, 0, 0, NULL, infer_non_zero, run_non_zero},
    {"Compress", 2, 2, 1, APN_OP_DATA_SIZED, 0, 0, NULL, infer_compress, run_compress},
    {0},
};
