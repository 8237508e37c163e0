/* Conversions between floats and the narrower number formats. byte_elementwise.c makes bytes. */
#include "kernels/cpu/functions.h"

APN_INLINE vec dequantized(const uint8_t *bytes, vec scale, vec zero_point)
{
    return vec_mul(vec_sub(vec_load_bytes(bytes), zero_point), scale);
}

void APN_TIER(apn_from_bytes)(float *to, const void *from, ptrdiff_t count,
                              apn_number_format format)
{
    const uint8_t *bytes = from;
    vec scale = vec_splat(format.scale);
    vec zero_point = vec_splat((float)format.zero_point);

    ptrdiff_t i = 0;
#pragma GCC unroll 4
    for (; i + LANES <= count; i += LANES) {
        vec_store(to + i, dequantized(bytes + i, scale, zero_point));
    }
    if (i < count) {
        vec_store_up_to(to + i, dequantized(bytes + i, scale, zero_point), count - i);
    }
}

#if defined(APN_TIER_neon) && defined(__aarch64__)

APN_INLINE void store_halves(uint16_t *to, quad value)
{
    vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(value)));
}

APN_INLINE quad load_halves(const uint16_t *from)
{
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}

#else

/* With no instruction for it, these are base/half.h's conversions without their branches. */
typedef int32_t quad_bits __attribute__((vector_size(16)));
typedef uint16_t quad_halves __attribute__((vector_size(8)));

enum {
    HALF_SHIFT = 13,          /* the mantissa bits that a half lacks */
    HALF_REBIAS = 0x38000000, /* between the two exponents, in a float's bits */
    HALF_LEAST_NORMAL = 0x400,
    HALF_INFINITY = 0x7c00,
    HALF_NAN = 0x7e00,
    HALF_SIGN = 0x8000
};

APN_INLINE quad_bits select_bits(quad_bits mask, quad_bits yes, quad_bits no)
{
    return (mask & yes) | (~mask & no);
}

APN_INLINE void store_halves(uint16_t *to, quad value)
{
    enum { FLOAT_INFINITY = 0x7f800000, LEAST_OVERFLOWING = 0x477ff000 /* 65520 */ };
    quad_bits size = (quad_bits)value & INT32_MAX;
    quad_bits rebiased = size - HALF_REBIAS;
    quad_bits normal = (rebiased + 0xfff + (size >> HALF_SHIFT & 1)) >> HALF_SHIFT;
    quad_bits small = (quad_bits)((quad)size + 0.5f) & 0x7ff;
    quad_bits special = ((size > FLOAT_INFINITY) & HALF_NAN) | HALF_INFINITY;

    quad_bits bits = select_bits(normal < HALF_LEAST_NORMAL + 1, small, normal);
    bits = select_bits(size < LEAST_OVERFLOWING, bits, special);
    quad_halves halves =
        __builtin_convertvector(bits | ((quad_bits)value >> 16 & HALF_SIGN), quad_halves);
    memcpy(to, &halves, sizeof halves);
}

APN_INLINE quad load_halves(const uint16_t *from)
{
    quad_halves halves;
    memcpy(&halves, from, sizeof halves);
    quad_bits bits = __builtin_convertvector(halves, quad_bits);

    quad_bits size = bits & (HALF_SIGN - 1);
    quad_bits normal = (size << HALF_SHIFT) + HALF_REBIAS + ((size >= HALF_INFINITY) & HALF_REBIAS);
    quad_bits small = (quad_bits)(__builtin_convertvector(size, quad) * 0x1p-24f);
    quad_bits sign = (bits >= HALF_SIGN) & INT32_MIN;
    return (quad)(select_bits(size < HALF_LEAST_NORMAL, small, normal) | sign);
}

#endif

void APN_TIER(apn_to_halves)(void *to, const float *from, ptrdiff_t count, apn_number_format format)
{
    (void)format;
    for (ptrdiff_t i = 0; i < count; i += 4) {
        store_halves((uint16_t *)to + i, quad_load(from + i));
    }
}

void APN_TIER(apn_from_halves)(float *to, const void *from, ptrdiff_t count,
                               apn_number_format format)
{
    (void)format;
    for (ptrdiff_t i = 0; i < count; i += 4) {
        quad_store(to + i, load_halves((const uint16_t *)from + i));
    }
}

#if TIER_FEATURES & APN_FEATURE_F16C
#define WITH_F16C __attribute__((target("f16c")))

WITH_F16C void APN_TIER(apn_to_halves_f16c)(void *to, const float *from, ptrdiff_t count,
                                            apn_number_format format)
{
    (void)format;
    uint16_t *halves = to;

    ptrdiff_t i = 0;
    for (; i + 8 <= count; i += 8) {
        __m128i eight = _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT);
        _mm_storeu_si128((__m128i *)(halves + i), eight);
    }
    if (i < count) {
        _mm_storeu_si64(halves + i, _mm_cvtps_ph(quad_load(from + i), _MM_FROUND_TO_NEAREST_INT));
    }
}

WITH_F16C void APN_TIER(apn_from_halves_f16c)(float *to, const void *from, ptrdiff_t count,
                                              apn_number_format format)
{
    (void)format;
    const uint16_t *halves = from;

    ptrdiff_t i = 0;
    for (; i + 8 <= count; i += 8) {
        _mm256_storeu_ps(to + i, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(halves + i))));
    }
    if (i < count) {
        quad_store(to + i, _mm_cvtph_ps(_mm_loadu_si64(halves + i)));
    }
}

#endif
