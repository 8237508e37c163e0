/* What every kernel shares: finding a work-item's place in the band, and the activations.
 *
 * Each program has one kernel, and is specialised by these defines:
 *   SERIAL    1 where work-items run in turn on a CPU's SIMD registers, 0 on a GPU
 *   LOCAL     work-items in a group
 *   PIXELS    pixels in a work-item's tile
 *   CHANNELS  channels in that tile: 4, 8 or 16 */
#include "arguments.h"

#define KERNEL kernel __attribute__((reqd_work_group_size(LOCAL, 1, 1))) void
#define INLINE static inline __attribute__((always_inline))

typedef struct place {
    int image, y, x;
    int channel, end_channel;
} place;

/* Items are folded over dimensions 0 and 2, so that no dimension passes 65,535. */
INLINE int item_number(void)
{
    return (int)get_group_id(2) * (int)get_global_size(0) + (int)get_global_id(0);
}

INLINE int group_number(void)
{
    return (int)get_group_id(2) * (int)get_num_groups(0) + (int)get_group_id(0);
}

INLINE int divide(int number, apn_divider by)
{
    return (int)((uint)((ulong)(uint)number * by.multiplier >> 31) >> by.shift);
}

/* For kernels whose places are whole pixels. */
INLINE place locate_pixel(const apn_arguments *a, int number)
{
    int row = divide(number, a->columns);
    int image = divide(row, a->rows);
    place at = {image, a->first_row + row - image * a->rows.divisor,
                number - row * a->columns.divisor, 0, a->output.pixel};
    return at;
}

INLINE place locate(const apn_arguments *a, int number)
{
    int pixel = divide(number, a->parts);
    place at = locate_pixel(a, pixel);
    at.channel = (number - pixel * a->parts.divisor) * a->part_channels;
    at.end_channel = min(at.channel + a->part_channels, a->output.pixel);
    return at;
}

/* The offset of a pixel from the band's first image. */
INLINE int offset_of(apn_view view, int image, int y, int x)
{
    return image * view.image + y * view.row + x * view.pixel;
}

INLINE uint address_of(apn_view view, int image, int y, int x)
{
    return view.offset + (uint)offset_of(view, image, y, x);
}

INLINE bool inside(int index, int size)
{
    return (uint)index < (uint)size;
}

/* Four channels, aligned to 16 bytes. */
INLINE float4 load_quad(global const float *source)
{
    return *(global const float4 *)source;
}

INLINE void store_quad(float4 value, global float *target)
{
    *(global float4 *)target = value;
}

/* Unlike clamp(), this keeps a NaN. It is a macro so that it serves every vector width. */
#define LIMIT(x, low, high) ((x) < (low) ? (low) : (x) > (high) ? (high) : (x))

/* The activations that need an exponential share one, to keep every program quick to build. */
INLINE float4 activate_smoothly(const apn_arguments *a, float4 x)
{
    int kind = a->activation;
    float4 size = fabs(x);
    float4 e = exp(kind == APN_CL_GELU ? -0.5f * x * x : kind == APN_CL_TANH ? -2 * size : -size);

    switch (kind) {
    case APN_CL_SIGMOID:
    case APN_CL_SILU:
        return (kind == APN_CL_SILU ? x : 1.0f) * (x < 0 ? e : 1.0f) / (1 + e);
    case APN_CL_TANH: {
        float4 series = x * mad(x * x, mad(x * x, 2.0f / 15, -1.0f / 3), 1.0f);
        return size < 0.1f ? series : (x < 0 ? e - 1 : 1 - e) / (1 + e);
    }
    case APN_CL_ELU: {
        float4 series = x * mad(x, mad(x, 1.0f / 6, 0.5f), 1.0f);
        return a->beta * (x < 0 ? a->alpha * (size < 0.01f ? series : e - 1) : x);
    }
    case APN_CL_SOFTPLUS: {
        /* log(1 + e) is 2 atanh(s), with s at most a third. */
        float4 s = e / (2 + e);
        float4 square = s * s;
        float4 series = mad(square, mad(square, 1.0f / 11, 1.0f / 9), 1.0f / 7);
        series = mad(square, mad(square, mad(square, series, 1.0f / 5), 1.0f / 3), 1.0f);
        return mad(2 * s, series, x > 0 ? x : 0.0f);
    }
    case APN_CL_MISH: {
        float4 above = x < 0 ? e * (e + 2) : 1 + 2 * e;
        return x * above / (above + (x < 0 ? 2.0f : 2 * e * e));
    }
    default: {
        /* Gelu, with erfc from Abramowitz and Stegun 7.1.26: within 1.5e-7. */
        float4 t = 1 / mad(size, 0.3275911f * M_SQRT1_2_F, 1.0f);
        float4 series = mad(t, mad(t, 1.061405429f, -1.453152027f), 1.421413741f);
        float4 tail = 0.5f * e * t * mad(t, mad(t, series, -0.284496736f), 0.254829592f);
        return x * (x < 0 ? tail : 1 - tail);
    }
    }
}

/* The activations after PRelu, which are too long to repeat for each register of a tile. */
INLINE float4 activate_long(const apn_arguments *a, float4 x)
{
    if (a->activation <= APN_CL_HARD_SWISH) {
        float4 line = mad(x, a->alpha, a->beta);
        return (a->activation == APN_CL_HARD_SWISH ? x : 1.0f) * LIMIT(line, 0.0f, 1.0f);
    }
    if (a->activation == APN_CL_QUANTIZE) {
        float4 level = rint(x / a->alpha);
        return a->alpha * LIMIT(level, a->beta, a->beta + 255);
    }
    return activate_smoothly(a, x);
}
