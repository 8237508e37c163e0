/* Arithmetic on the compiler's own vector types, as wide as this tier's registers. */
#ifndef APN_LANES_H
#define APN_LANES_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__SSE2__)
#include <immintrin.h>
#endif

/* ZIP lists the lanes that interleave two vectors from lane `n` of each on. */
#define ZIP_4(n) (n), (n) + LANES, (n) + 1, (n) + 1 + LANES
#if defined(__AVX512F__)
#define LANES 16
#define ZIP(n) ZIP_4(n), ZIP_4((n) + 2), ZIP_4((n) + 4), ZIP_4((n) + 6)
#define X86(name) _mm512_##name##_ps
#elif defined(__AVX2__)
#define LANES 8
#define ZIP(n) ZIP_4(n), ZIP_4((n) + 2)
#define X86(name) _mm256_##name##_ps
#else
#define LANES 4
#define ZIP(n) ZIP_4(n)
#define X86(name) _mm_##name##_ps
#endif

#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (lane_mask){__VA_ARGS__})
#endif

typedef float lanes __attribute__((vector_size(4 * LANES)));
typedef int32_t lane_mask __attribute__((vector_size(4 * LANES)));
typedef uint32_t lane_bits __attribute__((vector_size(4 * LANES)));
typedef int8_t lane_bytes __attribute__((vector_size(LANES)));

#define LANES_INLINE static inline __attribute__((always_inline))

LANES_INLINE lanes splat(float value)
{
    return value - (lanes){0};
}

LANES_INLINE lanes load(const float *source)
{
    lanes value;
    memcpy(&value, source, sizeof value);
    return value;
}

LANES_INLINE void store(float *target, lanes value)
{
    memcpy(target, &value, sizeof value);
}

LANES_INLINE lanes choose(lane_mask mask, lanes yes, lanes no)
{
    return (lanes)((mask & (lane_mask)yes) | (~mask & (lane_mask)no));
}

LANES_INLINE lane_mask is_nan(lanes x)
{
    return x != x; /* NOLINT(misc-redundant-expression) */
}

LANES_INLINE lanes magnitude(lanes x)
{
    return (lanes)((lane_mask)x & INT32_MAX);
}

LANES_INLINE lanes with_sign(lanes positive, lanes sign)
{
    return (lanes)((lane_mask)positive | ((lane_mask)sign & INT32_MIN));
}

/* These two give `b` if either is a NaN. Compilers do not find x86's instructions for them. */
LANES_INLINE lanes larger(lanes a, lanes b)
{
#if defined(__SSE2__)
    return X86(max)(a, b);
#else
    return choose(a > b, a, b);
#endif
}

LANES_INLINE lanes smaller(lanes a, lanes b)
{
#if defined(__SSE2__)
    return X86(min)(a, b);
#else
    return choose(a < b, a, b);
#endif
}

/* A NaN stays one, and `high` wins where the bounds cross. */
LANES_INLINE lanes clamp(lanes x, float low, float high)
{
    return smaller(splat(high), larger(splat(low), x));
}

/* A square of LANES rows. Interleaving its halves log2(LANES) times turns it. */
LANES_INLINE void transpose_square(float *target, ptrdiff_t target_step, const float *source,
                                   ptrdiff_t source_step)
{
    lanes rows[LANES], next[LANES];
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++) {
        rows[i] = load(source + i * source_step);
    }

#pragma GCC unroll 4
    for (int round = 0; round < __builtin_ctz(LANES); round++) {
#pragma GCC unroll 8
        for (int i = 0; i < LANES / 2; i++) {
            next[2 * i] = SHUFFLE(rows[i], rows[i + LANES / 2], ZIP(0));
            next[2 * i + 1] = SHUFFLE(rows[i], rows[i + LANES / 2], ZIP(LANES / 2));
        }
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) {
            rows[i] = next[i];
        }
    }

#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++) {
        store(target + i * target_step, rows[i]);
    }
}

/* To nearest, ties to even: from 2^23 on, a float has no fraction bits. */
LANES_INLINE lanes nearest(lanes x)
{
    lanes size = magnitude(x);
    return with_sign(choose(size < 0x1p23f, size + 0x1p23f - 0x1p23f, size), x);
}

/* exp(x) - 1 by its series, for |x| <= ln(2) / 2. */
LANES_INLINE lanes exp_series(lanes x)
{
    lanes sum = x * (1.0f / 5040) + 1.0f / 720;
    sum = sum * x + 1.0f / 120;
    sum = sum * x + 1.0f / 24;
    sum = sum * x + 1.0f / 6;
    sum = sum * x + 0.5f;
    return sum * x * x + x;
}

/* 2^n exp(r), with ln(2) in two parts so that r is exact. Results below 2^-125 become zero. */
LANES_INLINE lanes exponential(lanes x)
{
    x = clamp(x, -87.5f, 89.0f);
    lanes shifted = x * 1.44269504f + 0x1.8p23f;
    lanes n = shifted - 0x1.8p23f;
    lanes r = x - n * 0.693359375f + n * 2.12194440e-4f;

    /* 2^(n - 1), since n may be 128. */
    lanes power = (lanes)(((lane_bits)shifted + 126) << 23);
    return (exp_series(r) * 2.0f + 2.0f) * power;
}

LANES_INLINE lanes exp_minus_one(lanes x)
{
    return choose(magnitude(x) < 0.34f, exp_series(x), exponential(x) - 1.0f);
}

LANES_INLINE lanes sigmoid(lanes x)
{
    return 1.0f / (1.0f + exponential(-x));
}

/* erfc(|x|) within 1.5e-7, by formula 7.1.26 of Abramowitz and Stegun. */
LANES_INLINE lanes erf_tail(lanes x)
{
    lanes t = 1.0f / (1.0f + 0.3275911f * magnitude(x));
    lanes sum = t * 1.061405429f - 1.453152027f;
    sum = sum * t + 1.421413741f;
    sum = sum * t - 0.284496736f;
    sum = sum * t + 0.254829592f;
    return sum * t * exponential(-x * x);
}

#endif
