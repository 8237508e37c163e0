/* One pixel of a tile: CHANNELS floats. A GPU treats such a vector as so many registers; a CPU, as
 * one SIMD register. */
#include "common.cl"

#define QUADS (CHANNELS / 4)

#if CHANNELS == 16
typedef float16 vector;
typedef uchar16 byte_vector;
#define convert_vector convert_float16
#define low_bytes(value) convert_uchar16(as_uint16(value))
#define load_vector(source) vload16(0, source)
#define store_vector(value, target) vstore16(value, 0, target)
#define quad_of(v, n)                                                                              \
    ((n) == 0 ? (v).s0123 : (n) == 1 ? (v).s4567 : (n) == 2 ? (v).s89ab : (v).scdef)
#define join_quads(quads) (vector)((quads)[0], (quads)[1], (quads)[2], (quads)[3])
#elif CHANNELS == 8
typedef float8 vector;
typedef uchar8 byte_vector;
#define convert_vector convert_float8
#define low_bytes(value) convert_uchar8(as_uint8(value))
#define load_vector(source) vload8(0, source)
#define store_vector(value, target) vstore8(value, 0, target)
#define quad_of(v, n) ((n) == 0 ? (v).s0123 : (v).s4567)
#define join_quads(quads) (vector)((quads)[0], (quads)[1])
#else
typedef float4 vector;
typedef uchar4 byte_vector;
#define convert_vector convert_float4
#define load_vector(source) (*(global const float4 *)(source))
#define store_vector(value, target) (*(global float4 *)(target) = (value))
#define quad_of(v, n) (v)
#define join_quads(quads) (quads)[0]
#endif

/* From an offset that is a multiple of 4. */
INLINE vector load_constants(WEIGHTS float *source)
{
#if CHANNELS == 4
    return *(WEIGHTS float4 *)source;
#else
    return load_vector(source);
#endif
}

/* The lanes [begin, end) of a vector, both multiples of 4. */
typedef struct lanes {
    int begin, end;
} lanes;

/* The lanes from `end` on repeat the quad before them. */
INLINE vector load_lanes_as(int element, apn_cl_tensor tensor, global const float *pixel,
                            int channel, int end, bool padding)
{
    bool whole = QUADS == 1 || end == CHANNELS;
    if (element == APN_CL_FLOAT32 && whole) {
        return load_vector(pixel + channel);
    }
#if SERIAL && QUADS > 1
    if (element == APN_CL_UINT8 && whole) {
        vector levels = convert_vector(load_vector((global const uchar *)pixel + channel));
        return (levels - tensor.format.zero_point) * (padding ? 0.0f : tensor.format.scale);
    }
#endif

    float4 quads[QUADS];

#pragma unroll
    for (int q = 0; q < QUADS; q++) {
        quads[q] =
            load_quad_as(element, tensor.format, pixel, channel + min(4 * q, end - 4), padding);
    }
    return join_quads(quads);
}

INLINE void store_lanes(vector value, apn_cl_tensor tensor, global float *pixel, int channel,
                        lanes used)
{
    if (SERIAL && element_of(tensor) == APN_CL_FLOAT32 && used.end - used.begin == CHANNELS) {
        store_vector(value, pixel + channel);
        return;
    }
#if SERIAL && QUADS > 1
    if (element_of(tensor) == APN_CL_UINT8 && used.end - used.begin == CHANNELS) {
        store_vector(low_bytes(ABOVE_ORIGIN(value, tensor.format)),
                     (global uchar *)pixel + channel);
        return;
    }
#endif

#pragma unroll
    for (int q = 0; q < QUADS; q++) {
        if (QUADS == 1 || (4 * q >= used.begin && 4 * q < used.end)) {
            store_quad(quad_of(value, q), tensor, pixel, channel + 4 * q);
        }
    }
}

/* A patch of local memory holds a vector for each work-item. It is laid out by quads, so that
 * neighbouring work-items use different banks. */
INLINE void put_vector(vector value, local float4 *patch, int item)
{
#pragma unroll
    for (int q = 0; q < QUADS; q++) {
        patch[q * LOCAL + item] = quad_of(value, q);
    }
}

INLINE vector get_vector(local const float4 *patch, int item)
{
    float4 quads[QUADS];

#pragma unroll
    for (int q = 0; q < QUADS; q++) {
        quads[q] = patch[q * LOCAL + item];
    }
    return join_quads(quads);
}
