/* A tensor's type, layout and shape. */
#ifndef APN_TENSOR_H
#define APN_TENSOR_H

#include "base/number_format.h"
#include "base/status.h"

#include <stdbool.h>

enum { APN_MAX_RANK = 8 };

typedef enum apn_layout {
    /* ONNX's row-major order, at any rank and type. */
    APN_PLAIN,

    /* Channel-last, with pixels APN_PIXEL_STRIDE(channels) elements apart and aligned to four
     * elements. `dims` stay in ONNX's order: NCHW, or NCW with a height of 1, or NC with one pixel.
     * The lanes past the last channel may hold anything, NaN included: a kernel may read and
     * overwrite them, but they must not reach a real channel. */
    APN_IMAGE
} apn_layout;

typedef struct apn_tensor {
    apunn_type type; /* of an image: float32, which is what its elements stand for */
    apn_layout layout;
    apn_number_format format; /* of an image */
    int rank;
    int64_t dims[APN_MAX_RANK];
    void *data;
} apn_tensor;

/* The number of elements, of a tensor that apn_tensor_bytes has accepted. */
static inline size_t apn_tensor_count(const apn_tensor *tensor)
{
    size_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++) {
        count *= (size_t)tensor->dims[axis];
    }
    return count;
}

/* The size in its layout. Refuses negative dimensions and sizes that overflow or pass 2^40. */
apunn_status apn_tensor_bytes(const apn_tensor *tensor, size_t *bytes);

/* A shape for a message, such as "1x3x480x640": use apn_shape_text(tensor).text. */
typedef struct apn_shape_string {
    char text[APN_MAX_RANK * 21];
} apn_shape_string;
apn_shape_string apn_shape_text(const apn_tensor *tensor);

#endif
