/* What every kernel shares: finding a work-item's place in the band, and reading and writing
 * tensors in their number formats.
 *
 * Each program has one kernel, and is specialised by these defines:
 *   SERIAL    1 where work-items run in turn on a CPU's SIMD registers, 0 on a GPU
 *   LOCAL     work-items in a group
 *   PIXELS    pixels in a work-item's tile
 *   CHANNELS  channels in that tile: 4, 8 or 16
 *   CONSTANT  1 to read the weights from constant memory
 *   NARROW    1 if a tensor may hold halves or bytes */
#include "arguments.h"

#define KERNEL kernel __attribute__((reqd_work_group_size(LOCAL, 1, 1))) void

/* A GPU's compiler inlines unasked. Asked, Mesa's and Adreno's copy the arguments to scratch
 * memory in every work-item. */
#if SERIAL || defined(OCLGRIND)
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static inline
#endif

/* PoCL's mad is two instructions even where the CPU has one for it. */
#if SERIAL
#undef mad
#define mad(x, y, z) ((x) * (y) + (z))
#endif

/* Mesa loads into scalar registers only from constant memory. */
#if CONSTANT
#define WEIGHTS constant
#else
#define WEIGHTS global const
#endif

/* Unlike fmax(), it passes a NaN on. It is a macro so that it serves every vector width. On vectors
 * Mesa makes one instruction of select(), and three or four of the conditional operator. */
#define LARGER(so_far, x) select(so_far, x, (x) > (so_far) || (x) != (x))

/* ---- Places ---- */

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

INLINE bool inside(int index, int size)
{
    return (uint)index < (uint)size;
}

/* A pixel's channels and the padding lanes after them. */
INLINE int lanes_of(apn_cl_tensor tensor)
{
    return (tensor.channels + 3) & ~3;
}

/* For kernels whose places are whole pixels. */
INLINE place locate_pixel(const apn_arguments *a, int number)
{
    int row = divide(number, a->columns);
    int image = divide(row, a->rows);
    place at = {image, a->first_row + row - image * a->rows.divisor,
                number - row * a->columns.divisor, 0, lanes_of(a->output)};
    return at;
}

INLINE place locate(const apn_arguments *a, int number)
{
    int pixel = divide(number, a->parts);
    place at = locate_pixel(a, pixel);
    at.channel = (number - pixel * a->parts.divisor) * a->part_channels;
    at.end_channel = min(at.channel + a->part_channels, at.end_channel);
    return at;
}

/* These count from the band's first image: in pixels, and in words. */
INLINE int pixel_number(apn_cl_tensor tensor, int image, int y, int x)
{
    return (image * tensor.height + y) * tensor.width + x;
}

INLINE int offset_of(apn_cl_tensor tensor, int image, int y, int x)
{
    return image * tensor.image + y * tensor.row + x * tensor.pixel;
}

INLINE uint address_of(apn_cl_tensor tensor, int image, int y, int x)
{
    return tensor.offset + (uint)offset_of(tensor, image, y, x);
}

/* ---- Number formats. A pointer to floats stands for a pixel in any format. ---- */

INLINE int element_of(apn_cl_tensor tensor)
{
    return NARROW ? tensor.format.element : APN_CL_FLOAT32;
}

/* Runs a statement in which `element` is a constant, to keep the choice out of its loops. */
#define WITH_ELEMENT(which, statement)                                                             \
    if ((which) == APN_CL_FLOAT32) {                                                               \
        const int element = APN_CL_FLOAT32;                                                        \
        statement;                                                                                 \
    } else if ((which) == APN_CL_FLOAT16) {                                                        \
        const int element = APN_CL_FLOAT16;                                                        \
        statement;                                                                                 \
    } else {                                                                                       \
        const int element = APN_CL_UINT8;                                                          \
        statement;                                                                                 \
    }

/* Written with shifts, each byte is one instruction on GCN. Only little-endian devices are used. */
INLINE float4 levels_in(uint bytes)
{
#if SERIAL
    return convert_float4(as_uchar4(bytes));
#else
    return (float4)(bytes & 255, bytes >> 8 & 255, bytes >> 16 & 255, bytes >> 24);
#endif
}

/* A convolution turns a byte into its number with one multiply-add. Unlike the exact way, that may
 * be off by the last bit of the format's largest number, which a sum does not notice. */
#define ROUGH_NUMBER(level, format) mad(level, (format).scale, -(format).zero_point *(format).scale)
#define EXACT_NUMBER(level, format) (((level) - (format).zero_point) * (format).scale)

/* From ORIGIN on floats are whole numbers. So this sum rounds and saturates a number to a format of
 * bytes, with no conversion: the byte is the float's lowest. A NaN gives 0. */
#define ORIGIN 0x1p23f
#define ABOVE_ORIGIN(x, format)                                                                    \
    fmin(fmax((x) * (format).reciprocal + (ORIGIN + (format).zero_point), ORIGIN), ORIGIN + 255)

/* Loads for convolutions. In place of padding they read a pixel of zeros from among their
 * constants, which is quicker than choosing after each load. But a zero byte need not stand for
 * zero, so these loads are also told whether the pixel is that one. */
INLINE float load_one_as(int element, apn_cl_format format, global const float *pixel,
                         size_t channel, bool padding)
{
    if (element == APN_CL_FLOAT32) {
        return pixel[channel];
    }
    if (element == APN_CL_FLOAT16) {
        return vload_half(channel, (global const half *)pixel);
    }

    float level = ((global const uchar *)pixel)[channel];
    return padding ? 0.0f : EXACT_NUMBER(level, format);
}

/* Four channels, from a multiple of four. */
INLINE float4 load_quad_as(int element, apn_cl_format format, global const float *pixel,
                           size_t channel, bool padding)
{
    if (element == APN_CL_FLOAT32) {
        return *(global const float4 *)(pixel + channel);
    }
    if (element == APN_CL_FLOAT16) {
        return vloada_half4(0, (global const half *)pixel + channel);
    }

    uint bytes = *(global const uint *)((global const uchar *)pixel + channel);
    bytes = padding ? (uint)format.zero_point * 0x01010101U : bytes;
    return ROUGH_NUMBER(levels_in(bytes), format);
}

INLINE float4 load_exactly_as(int element, apn_cl_format format, global const float *pixel,
                              int channel)
{
    if (element != APN_CL_UINT8) {
        return load_quad_as(element, format, pixel, channel, false);
    }

    uint bytes = *(global const uint *)((global const uchar *)pixel + channel);
    return EXACT_NUMBER(levels_in(bytes), format);
}

INLINE float load_one(apn_cl_tensor tensor, global const float *pixel, int channel)
{
    return load_one_as(element_of(tensor), tensor.format, pixel, channel, false);
}

INLINE float4 load_quad(apn_cl_tensor tensor, global const float *pixel, int channel)
{
    return load_exactly_as(element_of(tensor), tensor.format, pixel, channel);
}

INLINE void store_quad(float4 value, apn_cl_tensor tensor, global float *pixel, int channel)
{
    if (element_of(tensor) == APN_CL_FLOAT32) {
        *(global float4 *)(pixel + channel) = value;
    } else if (element_of(tensor) == APN_CL_FLOAT16) {
        vstorea_half4(value, 0, (global half *)pixel + channel);
    } else {
        uchar4 bytes = convert_uchar4(as_uint4(ABOVE_ORIGIN(value, tensor.format)));
        *(global uint *)((global uchar *)pixel + channel) = as_uint(bytes);
    }
}
