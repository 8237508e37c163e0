/* The vector operations that kernels are written in, for the tier being compiled. Code that is
 * compiled only once, as the frame sampler is, gets the baseline tier.
 *
 * A `vec` has LANES floats, which is 1, 4, 8 or 16; a `quad` always has four. No address needs
 * more than a float's alignment. Each tier's header defines:
 *
 *   APN_TIER(name)                 the name with the tier's suffix, for external symbols
 *   TIER_FEATURES                  the features for which it has further kernels
 *   TIER_DOT_FEATURE               the one that gives it dot products of bytes, or 0
 *   vec_load, vec_store, vec_splat
 *   vec_load_part, vec_store_part  touch only the first `count` floats, 1 to LANES
 *   vec_load_bytes, vec_store_bytes  LANES bytes, as whole numbers from 0 to 255; NaN stores 0
 *   vec_gather(p, indices)         lane i is p[indices[i]], each below LANES; may read LANES floats
 *   vec_add, vec_sub, vec_mul, vec_div, vec_sqrt
 *   vec_fma(a, b, c)               a b + c, and vec_fnma c - a b: fused where the tier can
 *   vec_accumulate(sum, a, b)      vec_fma for inner loops. On x86 and ARMv7 it is assembly, as GCC
 *                                  otherwise reorders and renames a tile's sums until they spill
 *   vec_min, vec_max               a NaN in the second operand comes through
 *   vec_keep_nan(extreme, a, b)    `extreme` came from a and b by vec_min or vec_max; it is made
 *                                  NaN wherever one of them is
 *   vec_if_less(a, b, yes, no), vec_if_equal
 *   vec_zip_low, vec_zip_high      the halves of a0 b0 a1 b1 ...
 *   vec_evens                      a0 a2 ... b0 b2 ...
 *   vec_from_bits, vec_to_bits     between a float's bit pattern and that integer as a float
 *   scalars_load(p, aligned, shared)  four floats, held however suits the next; the constants say
 *                                  whether p is 16-byte aligned, and each float is used repeatedly
 *   vec_accumulate_scalar(sum, a, s, i)  sum + a s[i], for a constant i
 *   PRODUCT_TILES(X)               the register tiles, as X(pixels, vectors), fewest pixels first
 *   PRODUCT_VECTORS                the widest of them; each narrower width has the same heights
 *   STEM_PIXELS                    the outputs that the stem sums together
 *
 * simd/quad.h has the operations on quads:
 *
 *   quad_load, quad_store, quad_splat, quad_zip_low, quad_zip_high, quad_transpose
 *   quad_from_bytes(bytes)         the lowest of the four goes to the first lane
 *   quad_saturate                  clamps to [0, 255]
 *   words_load, words_widen        sixteen bytes to words, and those to floats */
#ifndef APN_SIMD_H
#define APN_SIMD_H

#include "kernels/cpu/tiers.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Tiles are arrays, which stay in registers only if every loop over them is unrolled. */
#define APN_INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define APN_UNROLL _Pragma("clang loop unroll(full)")
#else
#define APN_UNROLL _Pragma("GCC unroll 32")
#endif

/* Compilers work out all of a tile's addresses and parameters ahead of its loops, which on x86
 * takes more registers than there are. APN_OPAQUE hides how a value came about, and after
 * APN_REREAD fields are read again. On Arm both would only hinder scheduling for in-order cores. */
#if defined(__x86_64__) || defined(__i386__)
#define APN_OPAQUE(variable) __asm__ volatile("" : "+r"(variable))
#define APN_REREAD() __asm__ volatile("" ::: "memory")
#else
#define APN_OPAQUE(variable) (void)(variable)
#define APN_REREAD() (void)0
#endif

#if !defined(APN_TIER_scalar) && !defined(APN_TIER_sse2) && !defined(APN_TIER_avx) &&              \
    !defined(APN_TIER_avx2) && !defined(APN_TIER_avx512) && !defined(APN_TIER_neon)
#if defined(__SSE2__)
#define APN_TIER_sse2
#elif defined(__ARM_NEON)
#define APN_TIER_neon
#else
#define APN_TIER_scalar
#endif
#endif

#include "simd/quad.h"

#if defined(APN_TIER_avx512)
#include "simd/avx512.h"
#elif defined(APN_TIER_avx2) || (defined(APN_TIER_avx) && !defined(APN_INTEGER_WIDTH))
#include "simd/avx.h"
#elif defined(APN_TIER_sse2) || defined(APN_TIER_avx)
#include "simd/sse2.h"
#elif defined(APN_TIER_neon)
#include "simd/neon.h"
#else
#include "simd/scalar.h"
#endif

#ifdef APN_TIER_avx
#define BYTE_LANES 4
#else
#define BYTE_LANES LANES
#endif

APN_INLINE vec vec_zero(void)
{
    return vec_splat(0.0f);
}

APN_INLINE vec vec_clamp(vec value, vec low, vec high)
{
    return vec_min(high, vec_max(low, value));
}

/* Unlike vec_min and vec_max, these give a NaN if any operand is one. */
APN_INLINE vec vec_smaller(vec a, vec b)
{
    return vec_keep_nan(vec_min(a, b), a, a);
}

APN_INLINE vec vec_larger(vec a, vec b)
{
    return vec_keep_nan(vec_max(a, b), a, a);
}

APN_INLINE vec vec_largest(vec a, vec b, vec c)
{
    return vec_keep_nan(vec_max(a, vec_max(b, c)), a, b);
}

#if LANES > 1
typedef int32_t vec_bits __attribute__((vector_size(sizeof(vec))));
#endif

APN_INLINE vec vec_abs(vec value)
{
#if LANES > 1
    return (vec)((vec_bits)value & INT32_MAX);
#else
    return fabsf(value);
#endif
}

APN_INLINE vec vec_with_sign(vec positive, vec sign)
{
#if LANES > 1
    return (vec)((vec_bits)positive | ((vec_bits)sign & INT32_MIN));
#else
    return copysignf(positive, sign);
#endif
}

APN_INLINE float vec_first(vec value)
{
#if LANES > 1
    return value[0];
#else
    return value;
#endif
}

/* These two touch a whole vector or `room` floats, whichever is less. `room` is at least 1. */
APN_INLINE vec vec_load_up_to(const float *from, ptrdiff_t room)
{
    return room >= LANES ? vec_load(from) : vec_load_part(from, (int)room);
}

APN_INLINE void vec_store_up_to(float *to, vec value, ptrdiff_t room)
{
    if (__builtin_expect(room >= LANES, 1)) {
        vec_store(to, value);
    } else {
        vec_store_part(to, value, (int)room);
    }
}

#endif
