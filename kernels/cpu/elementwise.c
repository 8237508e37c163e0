/* Activations, and arithmetic between two images. */
#include "kernels/cpu/functions.h"

APN_INLINE vec hard_sigmoid(vec x, vec alpha, vec beta)
{
    return vec_clamp(vec_fma(x, alpha, beta), vec_zero(), vec_splat(1.0f));
}

APN_INLINE vec over_two_more(vec x)
{
    return vec_div(x, vec_add(x, vec_splat(2.0f)));
}

/* tanh(log(1 + e)) = n / (n + 2), where n = e (e + 2). Past 20 it is 1, and n would overflow. */
APN_INLINE vec mish(vec x)
{
    vec e = vec_exp(vec_min(vec_splat(20.0f), x));
    return vec_mul(x, over_two_more(vec_mul(e, vec_add(e, vec_splat(2.0f)))));
}

/* SiLU, or else the sigmoid itself. */
APN_INLINE void gate(bool silu, vec *x)
{
    vec powers[ABREAST];
    UNROLLED (i, ABREAST) {
        powers[i] = vec_mul(x[i], vec_splat(-LOG2_E));
    }
    powers_of_two(powers, ABREAST);
    UNROLLED (i, ABREAST) {
        x[i] = vec_div(silu ? x[i] : vec_splat(1.0f), vec_add(powers[i], vec_splat(1.0f)));
    }
}

/* max(x, 0) - |x| Q(|x|), where Q is the normal distribution's tail. The terms are fitted to Q's
 * logarithm, for a result within 1.3e-7. Past 14 they turn back, and Q is 0 by then. */
APN_INLINE void gelu(vec *x)
{
    static const float terms[] = {2.65734659e-5f,
                                  -7.11012591e-4f,
                                  7.8856759e-3f,
                                  -0.0531052165f,
                                  -0.459001827f,
                                  -1.15112768f,
                                  -1};
    vec sizes[ABREAST];
    vec tails[ABREAST];
    UNROLLED (i, ABREAST) {
        sizes[i] = vec_min(vec_splat(14.0f), vec_abs(x[i]));
    }
    polynomials(tails, sizes, ABREAST, terms, APN_COUNT(terms));
    powers_of_two(tails, ABREAST);
    UNROLLED (i, ABREAST) {
        x[i] = vec_fnma(sizes[i], tails[i], vec_max(vec_zero(), x[i]));
    }
}

APN_INLINE vec activated(apn_activation_kind kind, vec x, vec alpha, vec beta)
{
    switch (kind) {
    case APN_ACTIVATION_CLAMP:
        return vec_clamp(x, alpha, beta);
    case APN_ACTIVATION_HARD_SIGMOID:
        return hard_sigmoid(x, alpha, beta);
    case APN_ACTIVATION_HARD_SWISH:
        return vec_mul(x, hard_sigmoid(x, alpha, beta));
    case APN_ACTIVATION_TANH:
        return over_two_more(vec_expm1(vec_add(x, x)));
    case APN_ACTIVATION_ELU:
        return vec_mul(beta, vec_if_less(x, vec_zero(), vec_mul(alpha, vec_expm1(x)), x));
    case APN_ACTIVATION_SOFTPLUS:
        return vec_add(vec_max(vec_zero(), x), vec_log1p(vec_exp(vec_negate(vec_abs(x)))));
    case APN_ACTIVATION_MISH:
        return mish(x);
    default:
        return x;
    }
}

APN_INLINE void activate_abreast(apn_activation_kind kind, float *to, const float *from)
{
    vec x[ABREAST];
    UNROLLED (i, ABREAST) {
        x[i] = vec_load(from + i * LANES);
    }
    if (kind == APN_ACTIVATION_GELU) {
        gelu(x);
    } else {
        gate(kind == APN_ACTIVATION_SILU, x);
    }
    UNROLLED (i, ABREAST) {
        vec_store(to + i * LANES, x[i]);
    }
}

APN_INLINE bool goes_abreast(apn_activation_kind kind)
{
    return kind == APN_ACTIVATION_SIGMOID || kind == APN_ACTIVATION_SILU ||
           kind == APN_ACTIVATION_GELU;
}

/* The floats that an activation takes at a time. */
APN_INLINE int step_of(apn_activation_kind kind)
{
    return goes_abreast(kind) ? ABREAST * LANES : LANES;
}

APN_INLINE void activate_all(apn_activation_kind kind, float *to, const float *from,
                             ptrdiff_t count, const apn_activation *activation)
{
    vec alpha = vec_splat(activation->alpha);
    vec beta = vec_splat(activation->beta);

    for (ptrdiff_t i = 0; i < count; i += step_of(kind)) {
        if (goes_abreast(kind)) {
            activate_abreast(kind, to + i, from + i);
        } else {
            vec_store(to + i, activated(kind, vec_load(from + i), alpha, beta));
        }
    }
}

#define ACTIVATE_AS(name)                                                                          \
    case APN_ACTIVATION_##name:                                                                    \
        activate_all(APN_ACTIVATION_##name, to, from, count, activation);                          \
        break

static void activate_vectors(float *to, const float *from, ptrdiff_t count,
                             const apn_activation *activation)
{
    switch (activation->kind) {
        ACTIVATE_AS(NONE);
        ACTIVATE_AS(CLAMP);
        ACTIVATE_AS(HARD_SIGMOID);
        ACTIVATE_AS(HARD_SWISH);
        ACTIVATE_AS(SIGMOID);
        ACTIVATE_AS(SILU);
        ACTIVATE_AS(TANH);
        ACTIVATE_AS(ELU);
        ACTIVATE_AS(SOFTPLUS);
        ACTIVATE_AS(MISH);
        ACTIVATE_AS(GELU);
    case APN_ACTIVATION_PRELU:
        break;
    }
}

void APN_TIER(apn_activate)(float *to, const float *from, ptrdiff_t count,
                            const apn_activation *activation)
{
    int step = step_of(activation->kind);
    int rest = (int)(count & (step - 1));
    activate_vectors(to, from, count - rest, activation);

    if (rest) {
        float last[ABREAST * LANES] = {0};
        for (int i = 0; i < rest; i += LANES) {
            vec_store(last + i, vec_load_up_to(from + count - rest + i, rest - i));
        }
        activate_vectors(last, last, step, activation);
        for (int i = 0; i < rest; i += LANES) {
            vec_store_up_to(to + count - rest + i, vec_load(last + i), rest - i);
        }
    }
}

enum { BLOCK = 4 };

APN_INLINE void load_operand(vec *values, int count, const apn_operand *operand, int x, int channel)
{
    const float *from = operand->data + x * operand->stride;

    if (operand->splat) {
        UNROLLED (i, count) {
            values[i] = vec_splat(from[i * operand->stride]);
        }
    } else {
        UNROLLED (i, count) {
            values[i] = vec_load(from + i * operand->stride + channel);
        }
    }
}

#define COMBINE_AS(name)                                                                           \
    case APN_BINARY_##name:                                                                        \
        UNROLLED (i, count) {                                                                      \
            a[i] = vec_binary(APN_BINARY_##name, a[i], b[i]);                                      \
        }                                                                                          \
        break

APN_INLINE void combine_block(int count, float *to, int x, int channels,
                              const apn_combination *what)
{
    ptrdiff_t stride = APN_PIXEL_STRIDE(channels);

    for (int c = 0; c < stride; c += LANES) {
        vec a[BLOCK];
        vec b[BLOCK];
        load_operand(a, count, &what->a, x, c);
        load_operand(b, count, &what->b, x, c);

        switch (what->kind) {
            COMBINE_AS(ADD);
            COMBINE_AS(SUBTRACT);
            COMBINE_AS(MULTIPLY);
            COMBINE_AS(DIVIDE);
            COMBINE_AS(MIN);
            COMBINE_AS(MAX);
        }
        if (what->biased) {
            UNROLLED (i, count) {
                a[i] = vec_add(a[i], vec_load(what->finish.bias + c));
            }
        }
        activate_tile(a, count, 1, &what->finish.activation, c);

        UNROLLED (i, count) {
            vec_store_up_to(to + (x + i) * stride + c, a[i], stride - c);
        }
    }
}

void APN_TIER(apn_combine)(float *to, int pixels, int channels, const apn_combination *what)
{
    int x = 0;
    for (; x + BLOCK <= pixels; x += BLOCK) {
        combine_block(BLOCK, to, x, channels, what);
    }
    for (; x < pixels; x++) {
        combine_block(1, to, x, channels, what);
    }
}
