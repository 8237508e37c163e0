/* Four floats in one register, whatever the width of the tier: a pixel of a picture, or a row of a
 * small transpose. C's operators work on a quad, and so does an index. */
#ifndef APN_SIMD_QUAD_H
#define APN_SIMD_QUAD_H

#if defined(APN_TIER_neon)
#include <arm_neon.h>
typedef float32x4_t quad;
#elif defined(APN_TIER_scalar)
typedef float quad __attribute__((vector_size(16)));
#else
#include <emmintrin.h>
typedef __m128 quad;
#endif

/* Sixteen consecutive bytes as floats. */
typedef struct quad_group {
    quad a, b, c, d;
} quad_group;

/* The same as 16-bit words, in which up to MOST_SUMMED_BYTES can be added. */
typedef uint16_t octet __attribute__((vector_size(16)));
typedef struct word_group {
    octet low, high;
} word_group;

enum { MOST_SUMMED_BYTES = UINT16_MAX / UINT8_MAX };

APN_INLINE quad quad_splat(float value)
{
    return (quad){value, value, value, value};
}

#if defined(APN_TIER_neon)

APN_INLINE quad quad_load(const float *from)
{
    return vld1q_f32(from);
}

APN_INLINE void quad_store(float *to, quad value)
{
    vst1q_f32(to, value);
}

APN_INLINE quad quad_zip_low(quad a, quad b)
{
    return vzipq_f32(a, b).val[0];
}

APN_INLINE quad quad_zip_high(quad a, quad b)
{
    return vzipq_f32(a, b).val[1];
}

APN_INLINE quad quad_from_bytes(uint32_t bytes)
{
    uint16x8_t words = vmovl_u8(vreinterpret_u8_u32(vdup_n_u32(bytes)));
    return vcvtq_f32_u32(vmovl_u16(vget_low_u16(words)));
}

APN_INLINE quad quad_saturate(quad value)
{
    return vminq_f32(vmaxq_f32(value, vdupq_n_f32(0)), vdupq_n_f32(255));
}

APN_INLINE word_group words_load(const uint8_t *bytes)
{
    uint8x16_t all = vld1q_u8(bytes);
    return (word_group){(octet)vmovl_u8(vget_low_u8(all)), (octet)vmovl_u8(vget_high_u8(all))};
}

APN_INLINE quad_group words_widen(word_group words)
{
    uint16x8_t low = (uint16x8_t)words.low;
    uint16x8_t high = (uint16x8_t)words.high;

    return (quad_group){vcvtq_f32_u32(vmovl_u16(vget_low_u16(low))),
                        vcvtq_f32_u32(vmovl_u16(vget_high_u16(low))),
                        vcvtq_f32_u32(vmovl_u16(vget_low_u16(high))),
                        vcvtq_f32_u32(vmovl_u16(vget_high_u16(high)))};
}

#elif defined(APN_TIER_scalar)

APN_INLINE quad quad_load(const float *from)
{
    quad value;
    memcpy(&value, from, sizeof value);
    return value;
}

APN_INLINE void quad_store(float *to, quad value)
{
    memcpy(to, &value, sizeof value);
}

APN_INLINE quad quad_zip_low(quad a, quad b)
{
    return (quad){a[0], b[0], a[1], b[1]};
}

APN_INLINE quad quad_zip_high(quad a, quad b)
{
    return (quad){a[2], b[2], a[3], b[3]};
}

APN_INLINE quad quad_from_bytes(uint32_t bytes)
{
    return (quad){bytes & 255, (bytes >> 8) & 255, (bytes >> 16) & 255, bytes >> 24};
}

APN_INLINE quad quad_saturate(quad value)
{
    for (int lane = 0; lane < 4; lane++) {
        float positive = value[lane] > 0 ? value[lane] : 0;
        value[lane] = positive < 255 ? positive : 255;
    }
    return value;
}

APN_INLINE word_group words_load(const uint8_t *bytes)
{
    word_group words = {{0}, {0}};
    for (int lane = 0; lane < 8; lane++) {
        words.low[lane] = bytes[lane];
        words.high[lane] = bytes[8 + lane];
    }
    return words;
}

APN_INLINE quad_group words_widen(word_group words)
{
    octet low = words.low;
    octet high = words.high;

    return (quad_group){{low[0], low[1], low[2], low[3]},
                        {low[4], low[5], low[6], low[7]},
                        {high[0], high[1], high[2], high[3]},
                        {high[4], high[5], high[6], high[7]}};
}

#else

APN_INLINE quad quad_load(const float *from)
{
    return _mm_loadu_ps(from);
}

APN_INLINE void quad_store(float *to, quad value)
{
    _mm_storeu_ps(to, value);
}

/* What the x86 tiers make their vec_store_part from. */
APN_INLINE void quad_store_part(float *to, quad value, int count)
{
    if (count == 4) {
        quad_store(to, value);
        return;
    }

    if (count & 2) {
        _mm_storeu_si64(to, _mm_castps_si128(value));
        value = _mm_movehl_ps(value, value);
    }
    if (count & 1) {
        _mm_store_ss(to + (count & 2), value);
    }
}

APN_INLINE quad quad_zip_low(quad a, quad b)
{
    return _mm_unpacklo_ps(a, b);
}

APN_INLINE quad quad_zip_high(quad a, quad b)
{
    return _mm_unpackhi_ps(a, b);
}

APN_INLINE quad quad_from_bytes(uint32_t bytes)
{
    __m128i zero = _mm_setzero_si128();
    __m128i words = _mm_unpacklo_epi8(_mm_cvtsi32_si128((int)bytes), zero);
    return _mm_cvtepi32_ps(_mm_unpacklo_epi16(words, zero));
}

APN_INLINE quad quad_saturate(quad value)
{
    return _mm_min_ps(_mm_max_ps(value, _mm_setzero_ps()), _mm_set1_ps(255));
}

APN_INLINE word_group words_load(const uint8_t *bytes)
{
    __m128i zero = _mm_setzero_si128();
    __m128i all = _mm_loadu_si128((const __m128i *)bytes);
    return (word_group){(octet)_mm_unpacklo_epi8(all, zero), (octet)_mm_unpackhi_epi8(all, zero)};
}

APN_INLINE quad_group words_widen(word_group words)
{
    __m128i zero = _mm_setzero_si128();
    __m128i low = (__m128i)words.low;
    __m128i high = (__m128i)words.high;

    return (quad_group){_mm_cvtepi32_ps(_mm_unpacklo_epi16(low, zero)),
                        _mm_cvtepi32_ps(_mm_unpackhi_epi16(low, zero)),
                        _mm_cvtepi32_ps(_mm_unpacklo_epi16(high, zero)),
                        _mm_cvtepi32_ps(_mm_unpackhi_epi16(high, zero))};
}

#endif

APN_INLINE void quad_transpose(quad rows[4])
{
    quad low_even = quad_zip_low(rows[0], rows[2]);
    quad low_odd = quad_zip_low(rows[1], rows[3]);
    quad high_even = quad_zip_high(rows[0], rows[2]);
    quad high_odd = quad_zip_high(rows[1], rows[3]);

    rows[0] = quad_zip_low(low_even, low_odd);
    rows[1] = quad_zip_high(low_even, low_odd);
    rows[2] = quad_zip_low(high_even, high_odd);
    rows[3] = quad_zip_high(high_even, high_odd);
}

#endif
