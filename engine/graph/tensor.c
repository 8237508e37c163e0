/* Element types, and the size and description of a tensor. */
#include "graph/tensor.h"

#include "base/numbers.h"

#include <inttypes.h>
#include <stdio.h>

#define MAX_TENSOR_BYTES APN_MIN(UINT64_C(1) << 40, (uint64_t)SIZE_MAX / 2)

static const struct {
    char name[8];
    unsigned char size;
} types[] = {
    [APUNN_TYPE_FLOAT32] = {"float32", 4}, [APUNN_TYPE_UINT8] = {"uint8", 1},
    [APUNN_TYPE_INT8] = {"int8", 1},       [APUNN_TYPE_UINT16] = {"uint16", 2},
    [APUNN_TYPE_INT16] = {"int16", 2},     [APUNN_TYPE_INT32] = {"int32", 4},
    [APUNN_TYPE_INT64] = {"int64", 8},     [APUNN_TYPE_BOOL] = {"bool", 1},
    [APUNN_TYPE_FLOAT16] = {"float16", 2}, [APUNN_TYPE_FLOAT64] = {"float64", 8},
    [APUNN_TYPE_UINT32] = {"uint32", 4},   [APUNN_TYPE_UINT64] = {"uint64", 8},
};

size_t apunn_type_size(apunn_type type)
{
    return (size_t)type < APN_COUNT(types) ? types[type].size : 0;
}

const char *apunn_type_name(apunn_type type)
{
    return apunn_type_size(type) ? types[type].name : "unknown";
}

/* An empty tensor is bounded as if its zeros were ones, so that no product of any of its
 * dimensions can overflow. */
apunn_status apn_tensor_bytes(const apn_tensor *tensor, size_t *bytes)
{
    uint64_t size = tensor->layout == APN_IMAGE ? apn_element_bytes(tensor->format.element)
                                                : apunn_type_size(tensor->type);
    if (size == 0 || tensor->rank < 0 || tensor->rank > APN_MAX_RANK) {
        return apn_fail(APUNN_ERROR_SHAPE, "a tensor has no known type or rank");
    }

    bool empty = false;
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (tensor->dims[axis] < 0) {
            return apn_fail(APUNN_ERROR_SHAPE, "the shape %s has a negative dimension",
                            apn_shape_text(tensor).text);
        }

        uint64_t length = (uint64_t)tensor->dims[axis];
        if (axis == 1 && tensor->layout == APN_IMAGE) {
            length = APN_ROUND_UP(length, 4);
        }
        empty |= length == 0;
        if (__builtin_mul_overflow(size, APN_MAX(length, 1), &size) || size > MAX_TENSOR_BYTES) {
            return apn_fail(APUNN_ERROR_LIMIT, "a tensor of shape %s is too large",
                            apn_shape_text(tensor).text);
        }
    }

    *bytes = empty ? 0 : (size_t)size;
    return APUNN_OK;
}

apn_shape_string apn_shape_text(const apn_tensor *tensor)
{
    apn_shape_string shape = {"scalar"};
    size_t length = 0;
    for (int axis = 0; axis < tensor->rank && axis < APN_MAX_RANK; axis++) {
        length += (size_t)snprintf(shape.text + length, sizeof shape.text - length, "%s%" PRId64,
                                   axis ? "x" : "", tensor->dims[axis]);
    }
    return shape;
}
