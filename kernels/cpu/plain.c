/* The elementwise loops and reductions of plain.h. */
#include "kernels/cpu/functions.h"

#include <math.h>

/* ---- Functions of one element ---------------------------------------------------------------- */

/* Ties go to even. From 2^23 on, a float has no fraction bits. */
APN_INLINE vec nearest(vec x)
{
    vec size = vec_abs(x);
    vec whole = vec_splat(MANTISSA_STEPS);
    return vec_with_sign(vec_if_less(size, whole, vec_sub(vec_add(size, whole), whole), size), x);
}

APN_INLINE vec round_down(vec x)
{
    vec whole = nearest(x);
    return vec_if_less(x, whole, vec_sub(whole, vec_splat(1.0f)), whole);
}

APN_INLINE vec leaky(vec x, vec slope)
{
    return vec_if_less(x, vec_zero(), vec_mul(x, slope), x);
}

/* The series keeps the relative error small near zero. */
APN_INLINE vec error_function(vec x)
{
    static const float taylor[] = {-1 / 42.0f, 1 / 10.0f, -1 / 3.0f, 1};

    vec square = vec_mul(x, x);
    vec series = vec_mul(vec_polynomial(square, taylor, APN_COUNT(taylor)), x);
    vec size = vec_fnma(vec_half_erfc(vec_abs(x)), vec_splat(2.0f), vec_splat(1.0f));
    return vec_if_less(square, vec_splat(0.0625f), vec_mul(series, vec_splat(1.12837917f)),
                       vec_with_sign(size, x));
}

/* (1 + tanh(u)) / 2 is the sigmoid of 2 u. */
APN_INLINE vec gelu_by_tanh(vec x)
{
    vec slope = vec_fma(vec_mul(x, x), vec_splat(0.0713548163f), vec_splat(1.59576912f));
    return vec_gated(x, vec_mul(x, slope));
}

/* Counted from the zero point. A NaN becomes the lowest. */
APN_INLINE vec steps_of(vec x, float scale, float zero_point)
{
    vec steps = vec_div(x, vec_splat(scale));
    vec lowest = vec_splat(-zero_point);
    steps = vec_if_less(lowest, steps, steps, lowest);
    return vec_round(vec_min(steps, vec_splat(UINT8_MAX - zero_point)));
}

/* The functions that layers have too, and the others. */
static const apn_activation_kind activations[] = {[APN_MAP_CLAMP] = APN_ACTIVATION_CLAMP,
                                                  [APN_MAP_HARD_SIGMOID] =
                                                      APN_ACTIVATION_HARD_SIGMOID,
                                                  [APN_MAP_HARD_SWISH] = APN_ACTIVATION_HARD_SWISH,
                                                  [APN_MAP_SIGMOID] = APN_ACTIVATION_SIGMOID,
                                                  [APN_MAP_TANH] = APN_ACTIVATION_TANH,
                                                  [APN_MAP_ELU] = APN_ACTIVATION_ELU,
                                                  [APN_MAP_MISH] = APN_ACTIVATION_MISH,
                                                  [APN_MAP_GELU] = APN_ACTIVATION_GELU};

#define MAPS(X)                                                                                    \
    X(APN_MAP_AFFINE, vec_fma(x, vec_splat(alpha), vec_splat(beta)))                               \
    X(APN_MAP_ABS, vec_abs(x))                                                                     \
    X(APN_MAP_SQRT, vec_sqrt(x))                                                                   \
    X(APN_MAP_ROUND, nearest(x))                                                                   \
    X(APN_MAP_FLOOR, round_down(x))                                                                \
    X(APN_MAP_LEAKY_RELU, leaky(x, vec_splat(alpha)))                                              \
    X(APN_MAP_EXP, vec_exp(x))                                                                     \
    X(APN_MAP_EXP_UNLESS_ZERO, vec_if_equal(x, vec_zero(), x, vec_exp(x)))                         \
    X(APN_MAP_SWISH, vec_gated(x, vec_mul(x, vec_splat(alpha))))                                   \
    X(APN_MAP_ERF, error_function(x))                                                              \
    X(APN_MAP_TO_STEPS, vec_add(steps_of(x, alpha, beta), vec_splat(beta)))                        \
    X(APN_MAP_FROM_STEPS, vec_mul(vec_sub(x, vec_splat(beta)), vec_splat(alpha)))                  \
    X(APN_MAP_THROUGH_STEPS, vec_mul(steps_of(x, alpha, beta), vec_splat(alpha)))                  \
    X(APN_MAP_GELU_TANH, gelu_by_tanh(x))

/* `count` is a multiple of LANES. */
__attribute__((noinline)) static void map_whole(apn_map_kind kind, float alpha, float beta,
                                                float *output, const float *input, size_t count)
{
#define MAP_CASE(name, result)                                                                     \
    case name:                                                                                     \
        for (size_t i = 0; i < count; i += LANES) {                                                \
            vec x = vec_load(input + i);                                                           \
            vec_store(output + i, result);                                                         \
        }                                                                                          \
        break;

    switch (kind) {
        MAPS(MAP_CASE)
    default:
        APN_TIER(apn_activate)
        (output, input, (ptrdiff_t)count, &(apn_activation){activations[kind], alpha, beta, NULL});
    }
}

static void map(apn_map_kind kind, float alpha, float beta, float *output, const float *input,
                size_t count)
{
    size_t rest = count % LANES;
    size_t whole = count - rest;
    map_whole(kind, alpha, beta, output, input, whole);

    if (rest) {
        float tail[LANES] = {0};
        memcpy(tail, input + whole, rest * sizeof(float));
        map_whole(kind, alpha, beta, tail, tail, LANES);
        memcpy(output + whole, tail, rest * sizeof(float));
    }
}

/* ---- Functions of two ------------------------------------------------------------------------ */

APN_INLINE vec pair(apn_combine_kind kind, vec a, vec b)
{
    switch (kind) {
    case APN_COMBINE_PRELU:
        return leaky(a, b);
    case APN_COMBINE_ADD_SQUARE:
        return vec_fma(b, b, a);
    default:
        return vec_binary((apn_binary_kind)kind, a, b);
    }
}

APN_INLINE void combine_as(apn_combine_kind kind, float *output, const float *a, ptrdiff_t a_step,
                           const float *b, ptrdiff_t b_step, size_t count)
{
    vec first_a = vec_splat(*a);
    vec first_b = vec_splat(*b);

    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        vec x = a_step ? vec_load(a + i) : first_a;
        vec y = b_step ? vec_load(b + i) : first_b;
        vec_store(output + i, pair(kind, x, y));
    }
    for (; i < count; i++) {
        output[i] = vec_first(pair(kind, vec_splat(a[i * a_step]), vec_splat(b[i * b_step])));
    }
}

static void combine(apn_combine_kind kind, float *output, const float *a, ptrdiff_t a_step,
                    const float *b, ptrdiff_t b_step, size_t count)
{
#define COMBINE_CASE(name)                                                                         \
    case name:                                                                                     \
        combine_as(name, output, a, a_step, b, b_step, count);                                     \
        break

    switch (count ? kind : APN_COMBINE_KINDS) {
        COMBINE_CASE(APN_COMBINE_ADD);
        COMBINE_CASE(APN_COMBINE_SUBTRACT);
        COMBINE_CASE(APN_COMBINE_MULTIPLY);
        COMBINE_CASE(APN_COMBINE_DIVIDE);
        COMBINE_CASE(APN_COMBINE_MIN);
        COMBINE_CASE(APN_COMBINE_MAX);
        COMBINE_CASE(APN_COMBINE_PRELU);
        COMBINE_CASE(APN_COMBINE_ADD_SQUARE);
    default:
        break;
    }
}

static void compare(apn_comparison wanted, uint8_t *output, const float *a, ptrdiff_t a_step,
                    const float *b, ptrdiff_t b_step, size_t count)
{
    vec less = vec_splat(wanted.less);
    vec equal = vec_splat(wanted.equal);
    vec greater = vec_splat(wanted.greater);

    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        vec x = a_step ? vec_load(a + i) : vec_splat(*a);
        vec y = b_step ? vec_load(b + i) : vec_splat(*b);
        vec otherwise = vec_if_less(y, x, greater, vec_if_equal(x, y, equal, vec_zero()));
        vec_store_bytes(output + i, vec_if_less(x, y, less, otherwise));
    }

    for (; i < count; i++) {
        float x = a[i * a_step];
        float y = b[i * b_step];
        output[i] = x < y ? wanted.less : x > y ? wanted.greater : x == y && wanted.equal;
    }
}

/* Two running results hide each other's latency; `merge` joins them. */
APN_INLINE float fold_as(apn_combine_kind kind, apn_combine_kind merge, float start,
                         const float *input, size_t count)
{
    vec even = vec_splat(merge == APN_COMBINE_ADD ? 0 : start);
    vec odd = even;

    size_t i = 0;
    for (; i + 2 * LANES <= count; i += 2 * LANES) {
        even = pair(kind, even, vec_load(input + i));
        odd = pair(kind, odd, vec_load(input + i + LANES));
    }
    if (i + LANES <= count) {
        even = pair(kind, even, vec_load(input + i));
        i += LANES;
    }

    float joined = vec_across((apn_binary_kind)merge, pair(merge, even, odd));
    vec result = vec_splat(merge == APN_COMBINE_ADD ? joined + start : joined);
    for (; i < count; i++) {
        result = pair(kind, result, vec_splat(input[i]));
    }
    return vec_first(result);
}

/* Summing a longer row by halves keeps the rounding error from growing with its length. */
enum { LONGEST_SUM = 4096 };

static float fold(apn_combine_kind kind, float start, const float *input, size_t count)
{
    if (count > LONGEST_SUM && kind != APN_COMBINE_MIN && kind != APN_COMBINE_MAX) {
        size_t half = count / 2 / LANES * LANES;
        return fold(kind, start, input, half) + fold(kind, 0, input + half, count - half);
    }

    switch (kind) {
    case APN_COMBINE_MIN:
        return fold_as(APN_COMBINE_MIN, APN_COMBINE_MIN, start, input, count);
    case APN_COMBINE_MAX:
        return fold_as(APN_COMBINE_MAX, APN_COMBINE_MAX, start, input, count);
    case APN_COMBINE_ADD_SQUARE:
        return fold_as(APN_COMBINE_ADD_SQUARE, APN_COMBINE_ADD, start, input, count);
    default:
        return fold_as(APN_COMBINE_ADD, APN_COMBINE_ADD, start, input, count);
    }
}

static float exponentials(float *output, const float *input, float peak, size_t count)
{
    if (count > LONGEST_SUM) {
        size_t half = count / 2 / LANES * LANES;
        return exponentials(output, input, peak, half) +
               exponentials(output + half, input + half, peak, count - half);
    }

    vec sums = vec_zero();
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        vec power = vec_exp(vec_sub(vec_load(input + i), vec_splat(peak)));
        vec_store(output + i, power);
        sums = vec_add(sums, power);
    }

    if (i < count) {
        float tail[LANES];
        vec_store(tail, vec_splat(-INFINITY));
        memcpy(tail, input + i, (count - i) * sizeof(float));
        vec power = vec_exp(vec_sub(vec_load(tail), vec_splat(peak)));
        memcpy(output + i, &power, (count - i) * sizeof(float));
        sums = vec_add(sums, power);
    }
    return vec_across(APN_BINARY_ADD, sums);
}

const apn_plain_kernels APN_TIER(apn_plain) = {.map = map,
                                               .combine = combine,
                                               .compare = compare,
                                               .fold = fold,
                                               .exponentials = exponentials,
                                               .accumulate = APN_TIER(apn_accumulate),
                                               .multiply = APN_TIER(apn_multiply),
                                               .transpose = APN_TIER(apn_transpose)};
