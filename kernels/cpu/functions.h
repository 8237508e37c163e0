/* Arithmetic on vectors that the layers and the plain operators share. Exponentials and logarithms
 * are good to a few units in the last place. */
#ifndef APN_FUNCTIONS_H
#define APN_FUNCTIONS_H

#include "kernels/cpu/tier.h"

#define MANTISSA_STEPS 8388608.0f /* 2^23: what one adds to the exponent in a float's bits */
#define EXPONENT_BIAS 127.0f
#define LOG2_E 1.44269504f

APN_INLINE vec vec_binary(apn_binary_kind kind, vec a, vec b)
{
    switch (kind) {
    case APN_BINARY_ADD:
        return vec_add(a, b);
    case APN_BINARY_SUBTRACT:
        return vec_sub(a, b);
    case APN_BINARY_MULTIPLY:
        return vec_mul(a, b);
    case APN_BINARY_DIVIDE:
        return vec_div(a, b);
    case APN_BINARY_MIN:
        return vec_smaller(b, a);
    default:
        return vec_larger(b, a);
    }
}

/* Combines the lanes with each other, in halves. */
APN_INLINE float vec_across(apn_binary_kind kind, vec value)
{
    UNROLLED (round, __builtin_ctz(LANES)) {
        value = vec_binary(kind, vec_zip_low(value, value), vec_zip_high(value, value));
    }
    return vec_first(value);
}

APN_INLINE vec vec_negate(vec value)
{
    return vec_sub(vec_zero(), value);
}

/* To the nearest integer, ties to even, for magnitudes below 2^22. */
APN_INLINE vec vec_round(vec value)
{
    vec shift = vec_splat(1.5f * MANTISSA_STEPS);
    return vec_sub(vec_add(value, shift), shift);
}

/* For an integer up to 128, which gives infinity. -127 gives zero. */
APN_INLINE vec vec_power_of_two(vec exponent)
{
    return vec_from_bits(
        vec_fma(exponent, vec_splat(MANTISSA_STEPS), vec_splat(EXPONENT_BIAS * MANTISSA_STEPS)));
}

/* Functions of this many vectors take each step for all of them in turn. One vector's steps wait
 * for each other, and a processor does not look far enough ahead to fill the gaps. */
enum { ABREAST = LANES > 4 ? 4 : LANES > 1 ? 2 : 1 };

/* Of `count` vectors. The highest power comes first. */
APN_INLINE void polynomials(vec *sums, const vec *x, int count, const float *terms, int length)
{
    UNROLLED (i, count) {
        sums[i] = vec_splat(terms[0]);
    }
    UNROLLED (term, length - 1) {
        UNROLLED (i, count) {
            sums[i] = vec_fma(sums[i], x[i], vec_splat(terms[term + 1]));
        }
    }
}

APN_INLINE vec vec_polynomial(vec x, const float *terms, int length)
{
    vec sum;
    polynomials(&sum, &x, 1, terms, length);
    return sum;
}

/* Splits exp(x), for x up to `highest`, into `power` (2 + `rest` result). That is half of the usual
 * power of two, which would overflow before exp(x) does. Below 2^-125 it gives zero. */
APN_INLINE vec vec_exp_parts(vec x, float highest, vec *power, vec *rest)
{
    /* 2 (exp(r) - 1) / r within 2e-8 for |r| <= ln(2) / 2, fitted for the least largest error. */
    static const float terms[] = {0.00277650589f, 0.0167330448f, 0.0833344012f,
                                  0.33333087f,    0.99999994f,   2};

    x = vec_clamp(x, vec_splat(-87.5f), vec_splat(highest));
    vec exponent = vec_round(vec_mul(x, vec_splat(LOG2_E)));
    *power = vec_from_bits(vec_fma(exponent, vec_splat(MANTISSA_STEPS),
                                   vec_splat((EXPONENT_BIAS - 1) * MANTISSA_STEPS)));

    /* ln 2 in two parts, of which the first has few enough bits to be multiplied exactly. */
    *rest = vec_fnma(exponent, vec_splat(0.693359375f), x);
    *rest = vec_fma(exponent, vec_splat(2.12194440e-4f), *rest);
    return vec_polynomial(*rest, terms, APN_COUNT(terms));
}

APN_INLINE vec vec_exp(vec x)
{
    vec power, rest;
    vec slope = vec_exp_parts(x, 89.0f, &power, &rest);
    return vec_mul(vec_fma(rest, slope, vec_splat(2.0f)), power);
}

/* It saturates short of infinity, so that it can be divided by itself. */
APN_INLINE vec vec_expm1(vec x)
{
    vec power, rest;
    vec slope = vec_exp_parts(x, 88.0f, &power, &rest);
    return vec_fma(vec_mul(rest, slope), power, vec_fma(power, vec_splat(2.0f), vec_splat(-1.0f)));
}

/* erfc(z) / 2 for z >= 0 within 1e-7, by formula 7.1.26 of Abramowitz and Stegun. */
APN_INLINE vec vec_half_erfc(vec z)
{
    static const float terms[] = {1.061405429f / 2, -1.453152027f / 2, 1.421413741f / 2,
                                  -0.284496736f / 2, 0.254829592f / 2};

    vec one = vec_splat(1.0f);
    vec t = vec_div(one, vec_fma(z, vec_splat(0.3275911f), one));
    return vec_mul(vec_mul(t, vec_polynomial(t, terms, APN_COUNT(terms))),
                   vec_exp(vec_mul(z, vec_negate(z))));
}

/* Replaces each x by 2^x, within 2e-7. It may give 0 below -126, and infinity from 127.5 on. */
APN_INLINE void powers_of_two(vec *x, int count)
{
    vec fractions[ABREAST];
    vec sums[ABREAST];
#ifdef APN_TIER_avx512
    static const float from_0_to_1[] = {0.00186714203f, 0.00901700499f, 0.0557999312f,
                                        0.240164445f,   0.693151312f,   1};
    UNROLLED (i, count) {
        fractions[i] = _mm512_reduce_ps(x[i], _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
    }
    polynomials(sums, fractions, count, from_0_to_1, APN_COUNT(from_0_to_1));
    UNROLLED (i, count) {
        x[i] = _mm512_scalef_ps(sums[i], x[i]);
    }
#else
    static const float around_0[] = {0.00132647387f, 0.00967151667f, 0.0555073375f,
                                     0.24022242f,    0.693146978f,   1};
    UNROLLED (i, count) {
        vec bounded = vec_clamp(x[i], vec_splat(-127.0f), vec_splat(128.0f));
        x[i] = vec_round(bounded);
        fractions[i] = vec_sub(bounded, x[i]);
    }
    polynomials(sums, fractions, count, around_0, APN_COUNT(around_0));
    UNROLLED (i, count) {
        x[i] = vec_mul(sums[i], vec_power_of_two(x[i]));
    }
#endif
}

/* x / (1 + exp(-gate)) */
APN_INLINE vec vec_gated(vec x, vec gate)
{
    vec power = vec_mul(gate, vec_splat(-LOG2_E));
    powers_of_two(&power, 1);
    return vec_div(x, vec_add(vec_splat(1.0f), power));
}

/* For x in [-1/2, 1], as 2 atanh(x / (2 + x)). */
APN_INLINE vec vec_log1p(vec x)
{
    static const float taylor[] = {2 / 13.0f, 2 / 11.0f, 2 / 9.0f, 2 / 7.0f, 2 / 5.0f, 2 / 3.0f, 2};

    vec ratio = vec_div(x, vec_add(x, vec_splat(2.0f)));
    return vec_mul(ratio, vec_polynomial(vec_mul(ratio, ratio), taylor, APN_COUNT(taylor)));
}

/* For positive x. A float's bits, read as an integer, are close to a scaled logarithm. */
APN_INLINE vec vec_log(vec x)
{
    vec rough = vec_fma(vec_to_bits(x), vec_splat(1 / MANTISSA_STEPS), vec_splat(-EXPONENT_BIAS));
    vec exponent = vec_round(vec_clamp(rough, vec_splat(-126.0f), vec_splat(126.0f)));
    vec excess = vec_fma(x, vec_power_of_two(vec_sub(vec_zero(), exponent)), vec_splat(-1.0f));
    return vec_fma(exponent, vec_splat(0.693147181f), vec_log1p(excess));
}

#endif
