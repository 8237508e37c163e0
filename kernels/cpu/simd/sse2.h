/* The sse2 tier: sixteen registers of four floats. The avx tier's kernels for bytes use it too. */
#ifndef APN_SIMD_SSE2_H
#define APN_SIMD_SSE2_H

#ifdef APN_TIER_avx
#define APN_TIER(name) name##_avx
#else
#define APN_TIER(name) name##_sse2
#endif
#define LANES 4
#define TIER_FEATURES 0
#define TIER_DOT_FEATURE 0

/* Twelve sums, two weights, a scalar and a product fill the registers. */
#define STEM_PIXELS 8
#define PRODUCT_VECTORS 2
#define PRODUCT_TILES(X) X(1, 1) X(1, 2) X(2, 1) X(2, 2) X(4, 1) X(4, 2) X(6, 1) X(6, 2)

typedef __m128 vec;

APN_INLINE vec vec_load(const float *from)
{
    return _mm_loadu_ps(from);
}

APN_INLINE void vec_store(float *to, vec value)
{
    _mm_storeu_ps(to, value);
}

APN_INLINE vec vec_splat(float value)
{
    return _mm_set1_ps(value);
}

APN_INLINE vec vec_load_part(const float *from, int count)
{
    float lanes[LANES] = {0};
    memcpy(lanes, from, (size_t)count * sizeof(float));
    return vec_load(lanes);
}

APN_INLINE void vec_store_part(float *to, vec value, int count)
{
    quad_store_part(to, value, count);
}

APN_INLINE vec vec_load_bytes(const uint8_t *from)
{
    uint32_t bytes;
    memcpy(&bytes, from, sizeof bytes);
    return quad_from_bytes(bytes);
}

APN_INLINE void vec_store_bytes(uint8_t *to, vec value)
{
    __m128i integers = _mm_cvtps_epi32(value);
    __m128i words = _mm_packs_epi32(integers, integers);
    int32_t bytes = _mm_cvtsi128_si32(_mm_packus_epi16(words, words));
    memcpy(to, &bytes, sizeof bytes);
}

APN_INLINE vec vec_gather(const float *from, const int32_t *indices)
{
    return _mm_setr_ps(from[indices[0]], from[indices[1]], from[indices[2]], from[indices[3]]);
}

APN_INLINE vec vec_add(vec a, vec b)
{
    return _mm_add_ps(a, b);
}

APN_INLINE vec vec_sub(vec a, vec b)
{
    return _mm_sub_ps(a, b);
}

APN_INLINE vec vec_mul(vec a, vec b)
{
    return _mm_mul_ps(a, b);
}

APN_INLINE vec vec_div(vec a, vec b)
{
    return _mm_div_ps(a, b);
}

APN_INLINE vec vec_min(vec a, vec b)
{
    return _mm_min_ps(a, b);
}

APN_INLINE vec vec_max(vec a, vec b)
{
    return _mm_max_ps(a, b);
}

APN_INLINE vec vec_sqrt(vec value)
{
    return _mm_sqrt_ps(value);
}

APN_INLINE vec vec_fma(vec a, vec b, vec c)
{
    return vec_add(vec_mul(a, b), c);
}

APN_INLINE vec vec_fnma(vec a, vec b, vec c)
{
    return vec_sub(c, vec_mul(a, b));
}

APN_INLINE vec vec_accumulate(vec sum, vec a, vec b)
{
#ifdef __AVX__
    __asm__ volatile("vaddps %1, %0, %0" : "+x"(sum) : "x"(vec_mul(a, b)));
#else
    __asm__ volatile("addps %1, %0" : "+x"(sum) : "x"(vec_mul(a, b)));
#endif
    return sum;
}

APN_INLINE vec vec_if_less(vec a, vec b, vec yes, vec no)
{
    vec less = _mm_cmplt_ps(a, b);
    return _mm_or_ps(_mm_and_ps(less, yes), _mm_andnot_ps(less, no));
}

APN_INLINE vec vec_if_equal(vec a, vec b, vec yes, vec no)
{
    vec equal = _mm_cmpeq_ps(a, b);
    return _mm_or_ps(_mm_and_ps(equal, yes), _mm_andnot_ps(equal, no));
}

APN_INLINE vec vec_keep_nan(vec extreme, vec a, vec b)
{
    return _mm_or_ps(extreme, _mm_cmpunord_ps(a, b));
}

APN_INLINE vec vec_zip_low(vec a, vec b)
{
    return quad_zip_low(a, b);
}

APN_INLINE vec vec_zip_high(vec a, vec b)
{
    return quad_zip_high(a, b);
}

APN_INLINE vec vec_evens(vec a, vec b)
{
    return _mm_shuffle_ps(a, b, _MM_SHUFFLE(2, 0, 2, 0));
}

APN_INLINE vec vec_from_bits(vec integer)
{
    return _mm_castsi128_ps(_mm_cvtps_epi32(integer));
}

APN_INLINE vec vec_to_bits(vec value)
{
    return _mm_cvtepi32_ps(_mm_castps_si128(value));
}

#define SPLAT_LANE(pattern)                                                                        \
    __asm__("pshufd $" #pattern ", %1, %0" : "=x"(result) : "m"(*(const vec *)from))

/* One instruction loads and broadcasts, but only from an aligned address. */
APN_INLINE vec splat_aligned(const float *from, int index)
{
    vec result;
    if (index == 0) {
        SPLAT_LANE(0x00);
    } else if (index == 1) {
        SPLAT_LANE(0x55);
    } else if (index == 2) {
        SPLAT_LANE(0xaa);
    } else {
        SPLAT_LANE(0xff);
    }
    return result;
}

#include "memory_scalars.h"

#endif
