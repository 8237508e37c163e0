/* The avx and avx2 tiers: sixteen registers of eight floats, without and with fused operations. */
#ifndef APN_SIMD_AVX_H
#define APN_SIMD_AVX_H

#include <immintrin.h>

#define LANES 8
#define TIER_FEATURES APN_FEATURE_F16C
#define TIER_DOT_FEATURE (APN_DOT_BUILT * APN_FEATURE_AVX_VNNI)

/* Twelve sums, two weights, a scalar and a product fill the registers. */
#define STEM_PIXELS 8
#define PRODUCT_VECTORS 2
/* clang-format off */
#define PRODUCT_TILES(X) \
    X(1, 1) X(1, 2) \
    X(2, 1) X(2, 2) \
    X(4, 1) X(4, 2) \
    X(6, 1) X(6, 2) \
    X(10, 1)
/* clang-format on */

#ifdef APN_TIER_avx2
#define APN_TIER(name) name##_avx2
#else
#define APN_TIER(name) name##_avx
#endif

typedef __m256 vec;

APN_INLINE vec vec_load(const float *from)
{
    return _mm256_loadu_ps(from);
}

APN_INLINE void vec_store(float *to, vec value)
{
    _mm256_storeu_ps(to, value);
}

APN_INLINE vec vec_splat(float value)
{
    return _mm256_set1_ps(value);
}

APN_INLINE vec vec_load_part(const float *from, int count)
{
    float lanes[LANES] = {0};
    memcpy(lanes, from, (size_t)count * sizeof(float));
    return vec_load(lanes);
}

APN_INLINE void vec_store_part(float *to, vec value, int count)
{
    /* The masked store is microcoded on AMD's cores. */
    quad rest = _mm256_castps256_ps128(value);
    if (count > 4) {
        quad_store(to, rest);
        rest = _mm256_extractf128_ps(value, 1);
        to += 4;
        count -= 4;
    }
    quad_store_part(to, rest, count);
}

APN_INLINE vec vec_load_bytes(const uint8_t *from)
{
    __m128i bytes = _mm_loadu_si64(from);
#ifdef APN_TIER_avx2
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(bytes));
#else
    __m256i low = _mm256_castsi128_si256(_mm_cvtepu8_epi32(bytes));
    __m128i high = _mm_cvtepu8_epi32(_mm_srli_si128(bytes, 4));
    return _mm256_cvtepi32_ps(_mm256_insertf128_si256(low, high, 1));
#endif
}

APN_INLINE void vec_store_bytes(uint8_t *to, vec value)
{
    __m256i integers = _mm256_cvtps_epi32(value);
    __m128i words =
        _mm_packs_epi32(_mm256_castsi256_si128(integers), _mm256_extractf128_si256(integers, 1));
    _mm_storeu_si64(to, _mm_packus_epi16(words, words));
}

APN_INLINE vec vec_gather(const float *from, const int32_t *indices)
{
#ifdef APN_TIER_avx2
    return _mm256_permutevar8x32_ps(vec_load(from), _mm256_loadu_si256((const void *)indices));
#else
    return _mm256_setr_ps(from[indices[0]], from[indices[1]], from[indices[2]], from[indices[3]],
                          from[indices[4]], from[indices[5]], from[indices[6]], from[indices[7]]);
#endif
}

APN_INLINE vec vec_add(vec a, vec b)
{
    return _mm256_add_ps(a, b);
}

APN_INLINE vec vec_sub(vec a, vec b)
{
    return _mm256_sub_ps(a, b);
}

APN_INLINE vec vec_mul(vec a, vec b)
{
    return _mm256_mul_ps(a, b);
}

APN_INLINE vec vec_div(vec a, vec b)
{
    return _mm256_div_ps(a, b);
}

APN_INLINE vec vec_min(vec a, vec b)
{
    return _mm256_min_ps(a, b);
}

APN_INLINE vec vec_max(vec a, vec b)
{
    return _mm256_max_ps(a, b);
}

APN_INLINE vec vec_sqrt(vec value)
{
    return _mm256_sqrt_ps(value);
}

APN_INLINE vec vec_fma(vec a, vec b, vec c)
{
#ifdef APN_TIER_avx2
    return _mm256_fmadd_ps(a, b, c);
#else
    return vec_add(vec_mul(a, b), c);
#endif
}

APN_INLINE vec vec_fnma(vec a, vec b, vec c)
{
#ifdef APN_TIER_avx2
    return _mm256_fnmadd_ps(a, b, c);
#else
    return vec_sub(c, vec_mul(a, b));
#endif
}

APN_INLINE vec vec_accumulate(vec sum, vec a, vec b)
{
#ifdef APN_TIER_avx2
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#else
    __asm__ volatile("vaddps %1, %0, %0" : "+x"(sum) : "x"(vec_mul(a, b)));
#endif
    return sum;
}

APN_INLINE vec vec_if_less(vec a, vec b, vec yes, vec no)
{
    vec less = _mm256_cmp_ps(a, b, _CMP_LT_OQ);
    return _mm256_or_ps(_mm256_and_ps(less, yes), _mm256_andnot_ps(less, no));
}

APN_INLINE vec vec_if_equal(vec a, vec b, vec yes, vec no)
{
    vec equal = _mm256_cmp_ps(a, b, _CMP_EQ_OQ);
    return _mm256_or_ps(_mm256_and_ps(equal, yes), _mm256_andnot_ps(equal, no));
}

APN_INLINE vec vec_keep_nan(vec extreme, vec a, vec b)
{
    return _mm256_or_ps(extreme, _mm256_cmp_ps(a, b, _CMP_UNORD_Q));
}

APN_INLINE vec vec_zip_low(vec a, vec b)
{
    return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x20);
}

APN_INLINE vec vec_zip_high(vec a, vec b)
{
    return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x31);
}

APN_INLINE vec vec_evens(vec a, vec b)
{
    return _mm256_shuffle_ps(_mm256_permute2f128_ps(a, b, 0x20), _mm256_permute2f128_ps(a, b, 0x31),
                             _MM_SHUFFLE(2, 0, 2, 0));
}

APN_INLINE vec vec_from_bits(vec integer)
{
    return _mm256_castsi256_ps(_mm256_cvtps_epi32(integer));
}

APN_INLINE vec vec_to_bits(vec value)
{
    return _mm256_cvtepi32_ps(_mm256_castps_si256(value));
}

#include "memory_scalars.h"

#endif
