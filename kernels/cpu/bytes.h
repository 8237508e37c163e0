/* The contracts of the kernels that compute on bytes, but for the product.
 *
 * The rules of kernels.h hold, but steps, strides and offsets count bytes. A result is rounded to
 * even, for which it must be below 2^31 in size; then the zero point is added and it saturates. */
#ifndef APN_BYTES_H
#define APN_BYTES_H

#include "kernels/cpu/kernels.h"

/* The bytes of the widest vector. */
enum { APN_MOST_BYTES = 4 * APN_MAX_LANES };

/* ---- Depthwise convolution ----
 *
 * An instruction multiplies the two or four numbers in a lane and adds them up, so a lane must hold
 * several inputs of one channel. The kernel first interleaves rows into braids, in which it does.
 * A sweep then multiplies a braid, shifted by some pixels, by as many weights for each channel.
 * Braids hold their padding and no skipped pixels, so summing is the same for every filter. */

enum { APN_MOST_INTERLEAVED = 4 };

/* Channels go a chunk at a time. Its width is a power of two, of which `left` may not fill all. */
static inline int apn_chunk_width(int left, int stride)
{
    if (stride <= 8) {
        return stride;
    }
    return left > 48 ? APN_MOST_BYTES : left > 16 ? 32 : 16;
}

/* Consecutive pixels of a braid. A source that is padding points at zero points, as far. */
typedef struct apn_braid_run {
    const uint8_t *sources[APN_MOST_INTERLEAVED];
    int first, count; /* in pixels, from the first braid's start */
    bool full;        /* the fourth source matters */
} apn_braid_run;

/* For a chunk's channels, repeated if it is narrower. A result is (start + the sum) * factor +
 * offset. The weights follow, as [sweep][APN_MOST_BYTES][depth]. */
typedef struct apn_chunk_finish {
    int32_t starts[APN_MOST_BYTES];
    float factors[APN_MOST_BYTES], offsets[APN_MOST_BYTES];
} apn_chunk_finish;

/* Some consecutive pixels of one output row. */
typedef struct apn_byte_depthwise {
    const apn_braid_run *runs; /* in the order of their pixels */
    int run_count;
    ptrdiff_t source_step; /* from one pixel of a run to the next */
    const int *sweeps;     /* the pixel of the braids that each takes for the first output */
    int sweep_count;

    const char *chunks; /* from the first of `channels` on */
    size_t chunk_bytes;
    int zero_point;
    apn_byte_range range;

    uint8_t *output;
    int count, stride;
    apn_span channels; /* whole quads, from a multiple of APN_MOST_BYTES */

    /* Aligned scratch for the widest chunk: 4 bytes for each of the braids' elements, and one for
     * each output's. Both have room for APN_MOST_BYTES more elements. */
    uint8_t *braids, *results;
} apn_byte_depthwise;

/* The same for a 3x3 filter that has no dilation across, and as few sweeps as there can be. */
typedef struct apn_byte_rolling {
    const uint8_t *rows[3]; /* a row of padding is zero points */
    int size, origin, step; /* as in apn_window_axis, where the step is the stride: 1 or 2 */
    int input_zero_point;

    /* From channel 0 on, and all APN_MOST_BYTES wide. With weights of two bytes, offsets are 0. */
    const char *chunks;
    size_t chunk_bytes;
    int zero_point;
    apn_byte_range range;

    uint8_t *output;
    int count, stride;
    apn_span channels; /* a multiple of `rolled_channels`, or else all, and more than those */
} apn_byte_rolling;

typedef void apn_byte_roll_kernel(const apn_byte_rolling *row);

typedef struct apn_byte_depthwise_kernel {
    void (*run)(const apn_byte_depthwise *row);
    int depth;        /* inputs in a lane */
    int weight_bytes; /* of each signed weight */
    int lowered;      /* how much less than its byte an input counts as */

    apn_byte_roll_kernel *roll; /* or NULL */
    int rolled_channels;
    const struct apn_byte_depthwise_kernel *without_dot; /* itself, if it has no dot products */
} apn_byte_depthwise_kernel;

/* ---- Pixel by pixel ---- */

/* An operand counts as (byte - zero_point) * factor, in the steps of the result. */
typedef struct apn_byte_operand {
    const uint8_t *data;
    int zero_point;
    float factor;
} apn_byte_operand;

typedef struct apn_byte_combination {
    bool multiplies;       /* or else adds */
    apn_byte_operand a, b; /* without b's data, `a` is only rescaled, with no range */
    int zero_point;
    apn_byte_range range;
} apn_byte_combination;

/* In place or not. */
typedef void apn_byte_combine_kernel(uint8_t *to, ptrdiff_t count,
                                     const apn_byte_combination *what);

/* byte * factor + offset, times the slope if that is negative, may be of any size.
 * The arrays go by channel, and after `period` start again for APN_MOST_BYTES more. */
typedef struct apn_byte_scaling {
    const float *factors, *offsets, *slopes; /* the slopes may be NULL */
    int period;                              /* at least APN_MOST_BYTES */
    int zero_point;
    apn_byte_range range;
} apn_byte_scaling;

typedef void apn_byte_scale_kernel(uint8_t *to, const uint8_t *from, ptrdiff_t count,
                                   const apn_byte_scaling *scaling);

/* ---- Pooling ---- */

/* One output row, as in apn_window_row. The maximum of nothing is byte 0. */
typedef struct apn_byte_pooling {
    uint8_t *const *input;
    int rows, row_step;
    apn_window_axis x;
    ptrdiff_t stride;
    apn_span channels;
    uint8_t *output;

    apn_pooling pooling;
    apn_number_format from, to;
} apn_byte_pooling;

typedef void apn_byte_pool_kernel(const apn_byte_pooling *row);

/* ---- Moving data ---- */

typedef struct apn_byte_source {
    const uint8_t *data;
    ptrdiff_t stride;
} apn_byte_source;

/* As apn_move_kernel, but for APN_MOVE_ZERO. */
typedef void apn_byte_move_kernel(uint8_t *to, ptrdiff_t stride, int count, int channels,
                                  apn_move_kind kind, const apn_byte_source from[2]);

/* Copies the first neighbour of each column. */
typedef void apn_byte_pick_kernel(uint8_t *to, const uint8_t *from,
                                  const apn_resize_column *columns, int count, int stride);

/* Planes of `count` bytes, `plane_step` apart, to as many whole pixels. */
typedef void apn_byte_from_planes_kernel(uint8_t *pixels, const uint8_t *planes,
                                         ptrdiff_t plane_step, int count, int channels);

/* clang-format off */
#define APN_BYTE_KERNELS(X) \
    X(narrow, quantize) /* as to_bytes, but it multiplies by the inverse of the scale */ \
    X(byte_combine, combine) \
    X(byte_scale, scale) \
    X(byte_pool, pool) \
    X(byte_move, move) \
    X(byte_pick, pick) \
    X(byte_from_planes, from_planes)
/* clang-format on */

#define APN_KERNEL_FIELD(type, name) apn_##type##_kernel *(name);
typedef struct apn_byte_kernels {
    APN_BYTE_KERNELS(APN_KERNEL_FIELD)
} apn_byte_kernels;
#undef APN_KERNEL_FIELD

/* For the sources of one tier. */
#ifdef APN_TIER
#define APN_DECLARE_KERNEL(type, name) apn_##type##_kernel APN_TIER(apn_byte_##name);
APN_BYTE_KERNELS(APN_DECLARE_KERNEL)
#undef APN_DECLARE_KERNEL

extern const apn_byte_depthwise_kernel APN_TIER(apn_byte_depthwise),
    APN_TIER(apn_byte_depthwise_dot);
apn_byte_roll_kernel APN_TIER(apn_byte_roll), APN_TIER(apn_byte_roll_dot);
apn_look_up_kernel APN_TIER(apn_look_up_vbmi);
#endif

#endif
