/* What each operator's `parse` leaves in node->params, and the shape arithmetic that layers share.
 *
 * After `parse` a node has the form of the newest opset. Attributes that later became inputs are
 * constant inputs at their newest position, and Upsample has become Resize:
 *
 *     Clip (x, min, max)                  Pad (x, pads, value, axes)
 *     Slice (x, starts, ends, axes, steps)    Resize (x, roi, scales, sizes)
 *     Split (x, sizes)                    Squeeze, Unsqueeze, Reduce* (x, axes)
 *     TopK (x, k)                         Reshape (x, shape)
 *
 * Optional inputs may be absent, and an empty `roi`, `scales` or `sizes` counts as absent. Axes
 * are as the file gives them, so they may be negative. Other operators have no params. */
#ifndef APN_PARAMS_H
#define APN_PARAMS_H

#include "graph/layer.h"

#include <string.h>

static inline bool apn_node_is(const apn_node *node, const char *name)
{
    return strcmp(node->op->name, name) == 0;
}

static inline bool apn_node_convolves(const apn_node *node)
{
    return apn_node_is(node, "Conv") || apn_node_is(node, "ConvTranspose");
}

/* An input of a node, or APN_ABSENT if it has none there. */
static inline int apn_node_input(const apn_node *node, int index)
{
    return index < node->input_count ? node->inputs[index] : APN_ABSENT;
}

/* ---- Attributes and integer inputs ----------------------------------------------------------- */

/* NULL if the node has none of that name. */
const apn_attribute *apn_attribute_find(const apn_node *node, const char *name);

/* These give `fallback` for an attribute that is missing or of another kind. */
int64_t apn_attribute_int(const apn_node *node, const char *name, int64_t fallback);
float apn_attribute_float(const apn_node *node, const char *name, float fallback);
const char *apn_attribute_text(const apn_node *node, const char *name, const char *fallback);

/* One element of a plain tensor of any type, converted. */
int64_t apn_tensor_integer(const apn_tensor *tensor, size_t index);
double apn_tensor_real(const apn_tensor *tensor, size_t index);

/* Counts a negative axis from the end, and fails for one outside [-rank, rank). */
apunn_status apn_axis_resolve(int64_t axis, int rank, int *resolved);

/* ---- Windows --------------------------------------------------------------------------------- */

/* Conv, ConvInteger, ConvTranspose, MaxPool, AveragePool and LpPool. A 1-D window lies along
 * APN_X and is 1 high. auto_pad VALID is explicit padding of zero. Every number is within 2^24. */
typedef struct apn_window_params {
    apn_window window; /* `size` is 0 only if it follows from weights that are not constant */
    int dimensions;    /* 1 or 2; 0 only if it follows from such weights */
    int groups;
    int output_padding[2]; /* ConvTranspose */
    int output_size[2];    /* ConvTranspose: from output_shape, or 0 */
    bool count_padding;    /* AveragePool */
    bool column_major;     /* the indices of MaxPool */
    int power;             /* LpPool */
} apn_window_params;

/* One axis of a window at one input size. */
typedef struct apn_window_fit {
    int output, pad_before, pad_after; /* the pads leave out a ceil_mode overhang */
} apn_window_fit;

/* `axis` is APN_Y or APN_X. These fail unless the output has 1 to 2^31 - 1 elements. */
apunn_status apn_window_slide(const apn_window *window, int axis, int64_t input,
                              apn_window_fit *fit);

/* For ConvTranspose, where input i adds tap k to output i * stride + k * dilation - pad_before.
 * `output_size` is 0 unless given. The pads may come out negative. */
apunn_status apn_window_spread(const apn_window *window, int axis, int64_t input,
                               int output_padding, int output_size, apn_window_fit *fit);

/* ---- Resize ---------------------------------------------------------------------------------- */

typedef enum apn_resize_mode {
    APN_RESIZE_NEAREST,
    APN_RESIZE_LINEAR,
    APN_RESIZE_CUBIC
} apn_resize_mode;

typedef enum apn_coordinates {
    APN_COORDINATES_HALF_PIXEL,
    APN_COORDINATES_HALF_PIXEL_SYMMETRIC,
    APN_COORDINATES_PYTORCH_HALF_PIXEL,
    APN_COORDINATES_ALIGN_CORNERS,
    APN_COORDINATES_ASYMMETRIC,
    APN_COORDINATES_TF_HALF_PIXEL_FOR_NN,
    APN_COORDINATES_TF_CROP_AND_RESIZE
} apn_coordinates;

typedef enum apn_rounding {
    APN_ROUND_PREFER_FLOOR,
    APN_ROUND_PREFER_CEIL,
    APN_ROUND_FLOOR,
    APN_ROUND_CEIL,
    APN_ROUND_LEGACY /* before opset 11: floor when enlarging, ceil when shrinking */
} apn_rounding;

typedef enum apn_aspect {
    APN_ASPECT_STRETCH,
    APN_ASPECT_NOT_LARGER,
    APN_ASPECT_NOT_SMALLER
} apn_aspect;

typedef struct apn_resize_params {
    apn_resize_mode mode;
    apn_coordinates coordinates;
    apn_rounding rounding;
    apn_aspect aspect;
    bool antialias, exclude_outside;
    bool by_step; /* not ONNX's: nearest positions are multiples of a step that is a float32 */
    float cubic_coefficient, extrapolation;
    int axis_count; /* 0: `scales` or `sizes` cover every axis */
    const int64_t *axes;
} apn_resize_params;

typedef struct apn_resize_axis {
    int64_t output;
    double scale; /* that the coordinate formula uses */
    bool exact;   /* the scale is output / input, as it came from `sizes` */
} apn_resize_axis;

/* Fills one entry for each axis of `input`, whose data and layout are not looked at. `scales` and
 * `sizes` may be NULL. */
apunn_status apn_resize_shape(const apn_resize_params *params, const apn_tensor *input,
                              const apn_tensor *scales, const apn_tensor *sizes,
                              apn_resize_axis axes[APN_MAX_RANK]);

/* The input index that nearest resizing takes for each output index, worked out in float32. */
void apn_resize_tabulate(const apn_resize_params *params, int input, const apn_resize_axis *axis,
                         int32_t *pixels);

/* ---- Pad, Slice and Split -------------------------------------------------------------------- */

typedef struct apn_pad_params {
    apn_pad_mode mode;
    bool wrap; /* the mode that layers lack; `mode` is then meaningless */
} apn_pad_params;

/* The pads of every axis. `axes` may be NULL. */
apunn_status apn_pad_amounts(int rank, const apn_tensor *pads, const apn_tensor *axes,
                             int64_t before[APN_MAX_RANK], int64_t after[APN_MAX_RANK]);

typedef struct apn_slice_range {
    int64_t first, step, count;
} apn_slice_range;

/* Clamps one axis of a Slice to a dimension of `size`. The step is not 0. */
apn_slice_range apn_slice_clamp(int64_t size, int64_t start, int64_t end, int64_t step);

/* The length of part `index` of `count`, where a Split has no sizes. The last may be shorter, or
 * negative if the axis cannot be divided so. */
int64_t apn_split_length(int64_t size, int count, int index);

/* ---- The rest -------------------------------------------------------------------------------- */

/* Concat, Split, Gather, GatherElements, Flatten, Softmax, LogSoftmax and Hardmax. */
typedef struct apn_axis_params {
    int64_t axis;
    bool flatten; /* the Softmax family before opset 13: over `axis` and all later axes as one */
} apn_axis_params;

typedef struct apn_gemm_params {
    float alpha, beta;
    bool transpose_a, transpose_b;
} apn_gemm_params;

/* BatchNormalization, InstanceNormalization, GroupNormalization and LayerNormalization. */
typedef struct apn_normalization_params {
    float epsilon;
    int64_t axis;   /* LayerNormalization */
    int64_t groups; /* GroupNormalization */
} apn_normalization_params;

typedef struct apn_lrn_params {
    int size;
    float alpha, beta, bias;
} apn_lrn_params;

typedef struct apn_transpose_params {
    int rank;                /* 0: reverse the axes, however many there are */
    int order[APN_MAX_RANK]; /* a checked permutation: output axis i is input axis order[i] */
} apn_transpose_params;

typedef struct apn_reshape_params {
    bool allow_zero;
} apn_reshape_params;

/* The Reduce family. */
typedef struct apn_reduce_params {
    bool keep_dims;
    bool skip_without_axes; /* no axes mean none, not all */
} apn_reduce_params;

/* LeakyRelu, Elu, Celu and ThresholdedRelu (alpha); HardSigmoid and HardSwish (alpha, beta); Selu
 * (alpha, and gamma as beta); Gelu (approximate). The defaults are filled in. */
typedef struct apn_unary_params {
    float alpha, beta;
    bool approximate;
} apn_unary_params;

/* Arithmetic, comparisons, logic and PRelu before opset 7. Otherwise node->params is NULL, and
 * shapes are aligned at their ends. */
typedef struct apn_broadcast_params {
    int axis; /* the second input's first axis lies on this axis of the first */
} apn_broadcast_params;

/* QuantizeLinear and DequantizeLinear. */
typedef struct apn_quantize_params {
    int64_t axis;
    int64_t block_size;     /* 0: not blocked */
    apunn_type output_type; /* of a QuantizeLinear without a zero point */
} apn_quantize_params;

/* No file's operator: floats rounded to the bytes of an apn_number_format, which is its params. */
extern const apn_op apn_fake_quantize_op;

/* Nor this: the scale and the zero point that DynamicQuantizeLinear gives, as 1x2 floats. */
extern const apn_op apn_dynamic_factors_op;

/* DepthToSpace and SpaceToDepth. */
typedef struct apn_block_params {
    int size;
    bool channel_first; /* mode CRD, which is PyTorch's pixel shuffle */
    bool channels_last; /* not ONNX's: both tensors are NHWC, in mode DCR */
} apn_block_params;

/* A Cast to float16 inside a graph is imported as one to float32. */
typedef struct apn_cast_params {
    apunn_type type;
} apn_cast_params;

#endif
