/* The activations, and the rounding or table after them, applied to vectors in registers. */
#include "vector.cl"

/* The activations after PRelu are too long to repeat for each register of a tile, so a loop takes
 * one piece at a time. A piece is small on a GPU, to leave registers for the rest of the tile. */
#if SERIAL
typedef vector piece;
#else
typedef float4 piece;
#endif

/* Unlike fmax() and fmin(), these pass a NaN on. */
#define AT_LEAST(type, x, low) select(x, (type)(low), (x) < (low))
#define AT_MOST(type, x, high) select(x, (type)(high), (x) > (high))

/* The activations that need an exponential share one, to keep every program quick to build. */
INLINE piece activate_smoothly(apn_cl_activation f, piece x)
{
    piece size = fabs(x);
    piece e = exp(f.kind == APN_CL_GELU   ? -0.5f * x * x
                  : f.kind == APN_CL_TANH ? -2 * size
                                          : -size);

    switch (f.kind) {
    case APN_CL_SIGMOID:
    case APN_CL_SILU:
        return (f.kind == APN_CL_SILU ? x : 1.0f) * (x < 0 ? e : 1.0f) / (1 + e);
    case APN_CL_TANH: {
        piece series = x * mad(x * x, mad(x * x, 2.0f / 15, -1.0f / 3), 1.0f);
        return size < 0.1f ? series : (x < 0 ? e - 1 : 1 - e) / (1 + e);
    }
    case APN_CL_ELU: {
        piece series = x * mad(x, mad(x, 1.0f / 6, 0.5f), 1.0f);
        return f.beta * (x < 0 ? f.alpha * (size < 0.01f ? series : e - 1) : x);
    }
    case APN_CL_SOFTPLUS: {
        /* log(1 + e) is 2 atanh(s), with s at most a third. */
        piece s = e / (2 + e);
        piece square = s * s;
        piece series = mad(square, mad(square, 1.0f / 11, 1.0f / 9), 1.0f / 7);
        series = mad(square, mad(square, mad(square, series, 1.0f / 5), 1.0f / 3), 1.0f);
        return mad(2 * s, series, x > 0 ? x : 0.0f);
    }
    case APN_CL_MISH: {
        piece above = x < 0 ? e * (e + 2) : 1 + 2 * e;
        return x * above / (above + (x < 0 ? 2.0f : 2 * e * e));
    }
    default: {
        /* Gelu, with erfc from Abramowitz and Stegun 7.1.26: within 1.5e-7. */
        piece t = 1 / mad(size, 0.3275911f * M_SQRT1_2_F, 1.0f);
        piece series = mad(t, mad(t, 1.061405429f, -1.453152027f), 1.421413741f);
        piece tail = 0.5f * e * t * mad(t, mad(t, series, -0.284496736f), 0.254829592f);
        return x * (x < 0 ? tail : 1 - tail);
    }
    }
}

INLINE piece activate_long(apn_cl_activation f, piece x)
{
    if (f.kind <= APN_CL_HARD_SWISH) {
        piece line = mad(x, f.alpha, f.beta);
        line = AT_LEAST(piece, line, 0.0f);
        return (f.kind == APN_CL_HARD_SWISH ? x : 1.0f) * AT_MOST(piece, line, 1.0f);
    }
    return activate_smoothly(f, x);
}

#if SERIAL

/* Through memory, so that the loop's many registers do not cost the sums theirs. */
INLINE void activate_pieces(apn_cl_activation f, vector *values)
{
    if (f.kind <= APN_CL_PRELU) {
        return;
    }

    vector stored[PIXELS];

#pragma unroll
    for (int p = 0; p < PIXELS; p++) {
        stored[p] = values[p];
    }

#pragma unroll 1
    for (int p = 0; p < PIXELS; p++) {
        stored[p] = activate_long(f, stored[p]);
    }

#pragma unroll
    for (int p = 0; p < PIXELS; p++) {
        values[p] = stored[p];
    }
}

#else

/* The vector without its first quad, and with another after its last. */
INLINE vector shift_in(vector value, float4 last)
{
    float4 quads[QUADS];

#pragma unroll
    for (int q = 0; q < QUADS; q++) {
        quads[q] = q + 1 < QUADS ? quad_of(value, q + 1) : last;
    }
    return join_quads(quads);
}

/* The quads are rotated rather than indexed, so that they can stay in registers. The number of
 * turns is no constant, since Mesa 26 would unroll the loop whatever the pragma says. */
INLINE void activate_pieces(apn_cl_activation f, vector *values)
{
    int turns = f.kind > APN_CL_PRELU ? PIXELS * QUADS : 0;

#pragma unroll 1
    for (int turn = 0; turn < turns; turn++) {
        float4 done = activate_long(f, values[0].s0123);

#pragma unroll
        for (int p = 0; p + 1 < PIXELS; p++) {
            values[p] = shift_in(values[p], values[p + 1].s0123);
        }
        values[PIXELS - 1] = shift_in(values[PIXELS - 1], done);
    }
}

#endif

/* Applies any activation but PRelu to PIXELS vectors. */
INLINE void activate_without_slopes(apn_cl_activation f, vector *values)
{
    if (f.kind == APN_CL_CLAMP) {
#pragma unroll
        for (int p = 0; p < PIXELS; p++) {
            values[p] = AT_LEAST(vector, values[p], f.alpha);
            values[p] = AT_MOST(vector, values[p], f.beta);
        }
    }

    activate_pieces(f, values);
}

INLINE vector apply_slopes(vector x, vector slopes)
{
    return select(x, x * slopes, x < 0);
}

/* The vectors are the same channels of PIXELS pixels. */
INLINE void activate(apn_cl_activation f, vector *values, WEIGHTS float *slopes)
{
    if (f.kind == APN_CL_PRELU) {
#pragma unroll
        for (int p = 0; p < PIXELS; p++) {
            values[p] = apply_slopes(values[p], load_constants(slopes));
        }
    }
    activate_without_slopes(f, values);
}

/* ---- Rounding to bytes that are not stored ---- */

INLINE bool rounds(apn_cl_format rounding)
{
    return NARROW && rounding.element == APN_CL_UINT8;
}

INLINE vector round_vector(vector x, apn_cl_format rounding)
{
    return (ABOVE_ORIGIN(x, rounding) - (ORIGIN + rounding.zero_point)) * rounding.scale;
}

INLINE uint4 bytes_of(float4 x, apn_cl_format rounding)
{
    return as_uint4(ABOVE_ORIGIN(x, rounding)) & 255;
}

/* A macro, so that it serves either address space. */
#define ENTRIES(table, bytes)                                                                      \
    (float4)((table)[(bytes).s0], (table)[(bytes).s1], (table)[(bytes).s2], (table)[(bytes).s3])

INLINE vector look_up(vector x, apn_cl_format rounding, WEIGHTS float *table)
{
    float4 quads[QUADS];

#pragma unroll
    for (int q = 0; q < QUADS; q++) {
        uint4 bytes = bytes_of(quad_of(x, q), rounding);
        quads[q] = ENTRIES(table, bytes);
    }
    return join_quads(quads);
}

/* All that follows a layer's arithmetic, for PIXELS vectors that start at `channel`. */
INLINE void finish(apn_cl_activation f, apn_cl_format rounding, vector *values,
                   WEIGHTS float *constants, apn_cl_constants at, int channel)
{
    activate(f, values, constants + at.slopes_at + channel);

    if (rounds(rounding)) {
#pragma unroll
        for (int p = 0; p < PIXELS; p++) {
            values[p] = at.table_at ? look_up(values[p], rounding, constants + at.table_at)
                                    : round_vector(values[p], rounding);
        }
    }
}
