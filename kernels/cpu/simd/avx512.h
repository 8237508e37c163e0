/* The avx512 tier: thirty-two registers of sixteen floats. */
#ifndef APN_SIMD_AVX512_H
#define APN_SIMD_AVX512_H

#include <immintrin.h>

#define APN_TIER(name) name##_avx512
#define LANES 16
#define TIER_FEATURES (APN_FEATURE_F16C | APN_FEATURE_VBMI)
#define TIER_DOT_FEATURE (APN_DOT_BUILT * APN_FEATURE_AVX512_VNNI)

/* Two pipes with a latency of four need eight sums, and Ice Lake loads only five vectors in
 * four cycles, so tiles of one and two vectors are taller. */
#define STEM_PIXELS 12
#define PRODUCT_VECTORS 4
/* clang-format off */
#define PRODUCT_TILES(X) \
    X(1, 1) X(1, 2) X(1, 3) X(1, 4) \
    X(2, 1) X(2, 2) X(2, 3) X(2, 4) \
    X(4, 1) X(4, 2) X(4, 3) X(4, 4) \
    X(6, 1) X(6, 2) X(6, 3) X(6, 4) \
    X(8, 1) X(8, 2)
/* clang-format on */

typedef __m512 vec;

APN_INLINE vec vec_load(const float *from)
{
    return _mm512_loadu_ps(from);
}

APN_INLINE void vec_store(float *to, vec value)
{
    _mm512_storeu_ps(to, value);
}

APN_INLINE vec vec_splat(float value)
{
    return _mm512_set1_ps(value);
}

APN_INLINE vec vec_load_part(const float *from, int count)
{
    return _mm512_maskz_loadu_ps((__mmask16)((1u << count) - 1), from);
}

APN_INLINE void vec_store_part(float *to, vec value, int count)
{
    _mm512_mask_storeu_ps(to, (__mmask16)((1u << count) - 1), value);
}

APN_INLINE vec vec_load_bytes(const uint8_t *from)
{
    return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)from)));
}

APN_INLINE void vec_store_bytes(uint8_t *to, vec value)
{
    /* A NaN becomes INT32_MIN, whose lowest byte is 0. */
    _mm_storeu_si128((__m128i *)to, _mm512_cvtepi32_epi8(_mm512_cvtps_epi32(value)));
}

APN_INLINE vec vec_gather(const float *from, const int32_t *indices)
{
    return _mm512_permutexvar_ps(_mm512_loadu_si512(indices), vec_load(from));
}

APN_INLINE vec vec_add(vec a, vec b)
{
    return _mm512_add_ps(a, b);
}

APN_INLINE vec vec_sub(vec a, vec b)
{
    return _mm512_sub_ps(a, b);
}

APN_INLINE vec vec_mul(vec a, vec b)
{
    return _mm512_mul_ps(a, b);
}

APN_INLINE vec vec_div(vec a, vec b)
{
    return _mm512_div_ps(a, b);
}

APN_INLINE vec vec_min(vec a, vec b)
{
    return _mm512_min_ps(a, b);
}

APN_INLINE vec vec_max(vec a, vec b)
{
    return _mm512_max_ps(a, b);
}

APN_INLINE vec vec_sqrt(vec value)
{
    return _mm512_sqrt_ps(value);
}

APN_INLINE vec vec_fma(vec a, vec b, vec c)
{
    return _mm512_fmadd_ps(a, b, c);
}

APN_INLINE vec vec_fnma(vec a, vec b, vec c)
{
    return _mm512_fnmadd_ps(a, b, c);
}

APN_INLINE vec vec_accumulate(vec sum, vec a, vec b)
{
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

APN_INLINE vec vec_if_less(vec a, vec b, vec yes, vec no)
{
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), no, yes);
}

APN_INLINE vec vec_if_equal(vec a, vec b, vec yes, vec no)
{
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ), no, yes);
}

APN_INLINE vec vec_keep_nan(vec extreme, vec a, vec b)
{
    return _mm512_mask_add_ps(extreme, _mm512_cmp_ps_mask(a, b, _CMP_UNORD_Q), a, b);
}

APN_INLINE vec vec_zip_low(vec a, vec b)
{
    __m512i lanes = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    return _mm512_permutex2var_ps(a, lanes, b);
}

APN_INLINE vec vec_zip_high(vec a, vec b)
{
    __m512i lanes = _mm512_setr_epi32(8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    return _mm512_permutex2var_ps(a, lanes, b);
}

APN_INLINE vec vec_evens(vec a, vec b)
{
    __m512i lanes = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    return _mm512_permutex2var_ps(a, lanes, b);
}

/* Two floats, in every pair of lanes. */
APN_INLINE vec vec_splat_pair(const float *from)
{
    double pair;
    memcpy(&pair, from, sizeof pair);
    return _mm512_castpd_ps(_mm512_set1_pd(pair));
}

/* a0 + a1, a2 + a3 ... b0 + b1 ... */
APN_INLINE vec vec_add_pairs(vec a, vec b)
{
    __m512i odd = _mm512_setr_epi32(1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
    return vec_add(vec_evens(a, b), _mm512_permutex2var_ps(a, odd, b));
}

APN_INLINE vec vec_from_bits(vec integer)
{
    return _mm512_castsi512_ps(_mm512_cvtps_epi32(integer));
}

APN_INLINE vec vec_to_bits(vec value)
{
    return _mm512_cvtepi32_ps(_mm512_castps_si512(value));
}

#include "memory_scalars.h"

#endif
