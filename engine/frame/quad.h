/* One pixel as four floats, in the 16-byte vectors that every x86-64 and AArch64 core has. */
#ifndef APN_QUAD_H
#define APN_QUAD_H

#include <stdint.h>
#include <string.h>

#if defined(__SSE2__)
#include <emmintrin.h>
#elif defined(__ARM_NEON)
#include <arm_neon.h>
#endif

typedef float apn_quad __attribute__((vector_size(16)));

/* Sixteen consecutive bytes as floats. */
typedef struct apn_sixteen {
    apn_quad a, b, c, d;
} apn_sixteen;

/* The same as 16-bit words, in which up to APN_MOST_SUMMED bytes can be added. */
typedef uint16_t apn_octet __attribute__((vector_size(16)));
typedef struct apn_words {
    apn_octet low, high;
} apn_words;

enum { APN_MOST_SUMMED = UINT16_MAX / UINT8_MAX };

static inline apn_quad apn_quad_load(const float *source)
{
    apn_quad quad;
    memcpy(&quad, source, sizeof quad);
    return quad;
}

static inline void apn_quad_store(float *target, apn_quad quad)
{
    memcpy(target, &quad, sizeof quad);
}

static inline apn_quad apn_quad_all(float value)
{
    return (apn_quad){value, value, value, value};
}

#if defined(__SSE2__)

static inline apn_words apn_words_load(const uint8_t *bytes)
{
    __m128i zero = _mm_setzero_si128();
    __m128i all = _mm_loadu_si128((const __m128i *)bytes);
    return (apn_words){(apn_octet)_mm_unpacklo_epi8(all, zero),
                       (apn_octet)_mm_unpackhi_epi8(all, zero)};
}

static inline apn_sixteen apn_words_widen(apn_words words)
{
    __m128i zero = _mm_setzero_si128();
    __m128i low = (__m128i)words.low;
    __m128i high = (__m128i)words.high;

    return (apn_sixteen){_mm_cvtepi32_ps(_mm_unpacklo_epi16(low, zero)),
                         _mm_cvtepi32_ps(_mm_unpackhi_epi16(low, zero)),
                         _mm_cvtepi32_ps(_mm_unpacklo_epi16(high, zero)),
                         _mm_cvtepi32_ps(_mm_unpackhi_epi16(high, zero))};
}

/* The lowest byte goes to the first lane. */
static inline apn_quad apn_quad_widen(uint32_t bytes)
{
    __m128i zero = _mm_setzero_si128();
    __m128i words = _mm_unpacklo_epi8(_mm_cvtsi32_si128((int)bytes), zero);
    return _mm_cvtepi32_ps(_mm_unpacklo_epi16(words, zero));
}

static inline apn_quad apn_quad_saturate(apn_quad quad)
{
    return _mm_min_ps(_mm_max_ps(quad, _mm_setzero_ps()), _mm_set1_ps(255));
}

#elif defined(__ARM_NEON)

static inline apn_words apn_words_load(const uint8_t *bytes)
{
    uint8x16_t all = vld1q_u8(bytes);
    return (apn_words){(apn_octet)vmovl_u8(vget_low_u8(all)),
                       (apn_octet)vmovl_u8(vget_high_u8(all))};
}

static inline apn_sixteen apn_words_widen(apn_words words)
{
    uint16x8_t low = (uint16x8_t)words.low;
    uint16x8_t high = (uint16x8_t)words.high;

    return (apn_sixteen){(apn_quad)vcvtq_f32_u32(vmovl_u16(vget_low_u16(low))),
                         (apn_quad)vcvtq_f32_u32(vmovl_u16(vget_high_u16(low))),
                         (apn_quad)vcvtq_f32_u32(vmovl_u16(vget_low_u16(high))),
                         (apn_quad)vcvtq_f32_u32(vmovl_u16(vget_high_u16(high)))};
}

static inline apn_quad apn_quad_widen(uint32_t bytes)
{
    uint16x8_t words = vmovl_u8(vreinterpret_u8_u32(vdup_n_u32(bytes)));
    return (apn_quad)vcvtq_f32_u32(vmovl_u16(vget_low_u16(words)));
}

static inline apn_quad apn_quad_saturate(apn_quad quad)
{
    return (apn_quad)vminq_f32(vmaxq_f32((float32x4_t)quad, vdupq_n_f32(0)), vdupq_n_f32(255));
}

#else

static inline apn_words apn_words_load(const uint8_t *bytes)
{
    apn_words words = {{0}, {0}};
    for (int lane = 0; lane < 8; lane++) {
        words.low[lane] = bytes[lane];
        words.high[lane] = bytes[8 + lane];
    }
    return words;
}

static inline apn_sixteen apn_words_widen(apn_words words)
{
    apn_octet low = words.low;
    apn_octet high = words.high;

    return (apn_sixteen){{low[0], low[1], low[2], low[3]},
                         {low[4], low[5], low[6], low[7]},
                         {high[0], high[1], high[2], high[3]},
                         {high[4], high[5], high[6], high[7]}};
}

static inline apn_quad apn_quad_widen(uint32_t bytes)
{
    return (apn_quad){bytes & 255, (bytes >> 8) & 255, (bytes >> 16) & 255, bytes >> 24};
}

static inline apn_quad apn_quad_saturate(apn_quad quad)
{
    for (int lane = 0; lane < 4; lane++) {
        float value = quad[lane] > 0 ? quad[lane] : 0;
        quad[lane] = value < 255 ? value : 255;
    }
    return quad;
}

#endif

#endif
