/* Exponentials and logarithms of vectors, good to a few units in the last place. */
#ifndef APN_FUNCTIONS_H
#define APN_FUNCTIONS_H

#include "kernels/cpu/tier.h"

#define MANTISSA_STEPS 8388608.0f /* 2^23: what one adds to the exponent in a float's bits */
#define EXPONENT_BIAS 127.0f

/* To the nearest integer, ties to even, for magnitudes below 2^22. */
APN_INLINE vec vec_round(vec value)
{
    vec shift = vec_splat(1.5f * MANTISSA_STEPS);
    return vec_sub(vec_add(value, shift), shift);
}

/* For an integer up to 127. -127 gives zero. */
APN_INLINE vec vec_power_of_two(vec exponent)
{
    return vec_from_bits(
        vec_fma(exponent, vec_splat(MANTISSA_STEPS), vec_splat(EXPONENT_BIAS * MANTISSA_STEPS)));
}

/* The highest power comes first. */
APN_INLINE vec vec_polynomial(vec x, const float *coefficients, int count)
{
    vec sum = vec_splat(coefficients[0]);
    UNROLLED (i, count - 1) {
        sum = vec_fma(sum, x, vec_splat(coefficients[i + 1]));
    }
    return sum;
}

/* Splits exp(x) into `power` (1 + result). It saturates at zero and near the largest float. */
APN_INLINE vec vec_exp_parts(vec x, vec *power)
{
    static const float taylor[] = {1 / 720.0f, 1 / 120.0f, 1 / 24.0f, 1 / 6.0f, 1 / 2.0f, 1};

    x = vec_clamp(x, vec_splat(-88.0f), vec_splat(88.0f));
    vec exponent = vec_round(vec_mul(x, vec_splat(1.44269504f)));
    *power = vec_power_of_two(exponent);

    /* ln 2 in two parts, of which the first has few enough bits to be multiplied exactly. */
    vec rest = vec_fnma(exponent, vec_splat(0.6875f), x);
    rest = vec_fnma(exponent, vec_splat(0.00564718056f), rest);
    return vec_mul(rest, vec_polynomial(rest, taylor, APN_COUNT(taylor)));
}

APN_INLINE vec vec_exp(vec x)
{
    vec power;
    vec excess = vec_exp_parts(x, &power);
    return vec_fma(excess, power, power);
}

APN_INLINE vec vec_expm1(vec x)
{
    vec power;
    vec excess = vec_exp_parts(x, &power);
    return vec_fma(excess, power, vec_sub(power, vec_splat(1.0f)));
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
