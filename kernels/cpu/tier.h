/* What each kernel's source starts from: the vector operations and this tier's kernel names. */
#ifndef APN_TIER_H
#define APN_TIER_H

#include "base/numbers.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/simd.h"

#define APN_DECLARE_KERNEL(type, name) apn_##type##_kernel APN_TIER(apn_##name);
APN_KERNELS(APN_DECLARE_KERNEL)
#undef APN_DECLARE_KERNEL

extern apn_product_kernels APN_TIER(apn_products);

/* A loop whose bound is a constant once its function is inlined. */
#define UNROLLED(index, count) APN_UNROLL for (int index = 0; (index) < (count); (index)++)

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
        if (activation->beta < __builtin_inff()) {
            vec high = vec_splat(activation->beta);
            UNROLLED (i, pixels * vectors) {
                values[i] = vec_min(high, values[i]);
            }
        }
    } else if (activation->kind == APN_ACTIVATION_PRELU) {
        UNROLLED (v, vectors) {
            vec slope = vec_load(activation->slopes + channel + v * LANES);
            UNROLLED (p, pixels) {
                values[p * vectors + v] = vec_scale_negative(values[p * vectors + v], slope);
            }
        }
    } else {
        UNROLLED (i, pixels * vectors) {
            vec gate =
                vec_fma(values[i], vec_splat(activation->alpha), vec_splat(activation->beta));
            values[i] = vec_mul(values[i], vec_clamp(gate, vec_zero(), vec_splat(1.0f)));
        }
    }
}

#endif
