/* What each kernel's source starts from: the vector operations and this tier's kernel names. */
#ifndef APN_TIER_H
#define APN_TIER_H

#include "base/numbers.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/plain.h"
#include "kernels/cpu/simd.h"

#define APN_DECLARE_KERNEL(type, name) apn_##type##_kernel APN_TIER(apn_##name);
APN_KERNELS(APN_DECLARE_KERNEL)
#undef APN_DECLARE_KERNEL

#if defined(APN_TIER_neon) || defined(APN_TIER_scalar)
#define HAS_WORD_PRODUCTS 0
#else
#define HAS_WORD_PRODUCTS 1
#endif

extern apn_product_kernels APN_TIER(apn_products);

#if TIER_FEATURES & APN_FEATURE_F16C
apn_narrow_kernel APN_TIER(apn_to_halves_f16c);
apn_widen_kernel APN_TIER(apn_from_halves_f16c);
#endif

apn_accumulate_kernel APN_TIER(apn_accumulate);
apn_multiply_kernel APN_TIER(apn_multiply);
apn_transpose_kernel APN_TIER(apn_transpose);

/* A loop whose bound is a constant once its function is inlined. With UBSan, GCC cannot unroll one
 * whose bound is written as a division. */
#define UNROLLED(index, count) APN_UNROLL for (int(index) = 0; (index) < (count); (index)++)

/* For offsets in bytes, which x86 and Arm can add within a load. */
APN_INLINE float *bytes_on(const float *from, ptrdiff_t bytes)
{
    return (float *)((const char *)from + bytes);
}

#define BYTES(floats) ((ptrdiff_t)(floats) * (ptrdiff_t)sizeof(float))

/* A zero that is loaded where it is used, and so holds no register during a tile's loops. */
APN_INLINE vec late_zero(void)
{
    static const float zero = 0;
    const float *from = &zero;
    APN_OPAQUE(from);
    return vec_splat(*from);
}

/* Compares bits, which leaves the vector unit and its registers to the tile. */
APN_INLINE bool has_ceiling(const apn_activation *activation)
{
    uint32_t bits;
    memcpy(&bits, &activation->beta, sizeof bits);
    return bits != 0x7f800000;
}

/* Most tiers are slow to select. */
APN_INLINE vec scale_negative(vec value, vec slope, vec zero)
{
#if defined(APN_TIER_avx512) || defined(APN_TIER_neon)
    return vec_if_less(value, zero, vec_mul(value, slope), value);
#else
    return vec_fma(vec_min(value, zero), slope, vec_max(zero, value));
#endif
}

/* Applies a cheap activation to values[pixel * vectors + vector], which start at `channel`. */
APN_INLINE void activate_tile(vec *values, int pixels, int vectors,
                              const apn_activation *activation, ptrdiff_t channel)
{
    if (activation->kind == APN_ACTIVATION_NONE) {
        return;
    }

    if (activation->kind == APN_ACTIVATION_CLAMP) {
        vec low = vec_splat(activation->alpha);
        UNROLLED (i, pixels * vectors) {
            values[i] = vec_max(low, values[i]);
        }
        if (has_ceiling(activation)) {
            vec high = vec_splat(activation->beta);
            UNROLLED (i, pixels * vectors) {
                values[i] = vec_min(high, values[i]);
            }
        }
    } else {
        vec zero = late_zero();
        UNROLLED (v, vectors) {
            vec slope = vec_load(activation->slopes + channel + v * LANES);
            UNROLLED (p, pixels) {
                values[p * vectors + v] = scale_negative(values[p * vectors + v], slope, zero);
            }
        }
    }
}

#endif
