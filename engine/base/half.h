/* Conversions between float and IEEE 754's 16-bit format. */
#ifndef APN_HALF_H
#define APN_HALF_H

#include <math.h>
#include <stdint.h>

typedef union apn_float_bits {
    float real;
    uint32_t bits;
} apn_float_bits;

/* Neither direction computes with a denormal float, as those may be flushed to zero. */
static inline float apn_from_half(uint16_t half)
{
    uint32_t size = half & 0x7fffu;
    apn_float_bits result = {.bits = (size << 13) + (size >= 0x7c00 ? 0x70000000u : 0x38000000u)};
    if (size < 0x400) {
        result.real = (float)size * 0x1p-24f;
    }

    result.bits |= (uint32_t)(half & 0x8000u) << 16;
    return result.real;
}

static inline uint16_t apn_to_half(float value)
{
    uint32_t sign = (apn_float_bits){value}.bits >> 16 & 0x8000u;
    apn_float_bits size = {fabsf(value)};
    if (!(size.real < 65520.0f)) {
        return (uint16_t)(sign | (isnan(value) ? 0x7e00u : 0x7c00u));
    }

    /* Adding 0.5 leaves the multiple of 2^-24 in the low bits, rounded. */
    if (size.real < 0x1p-14f) {
        return (uint16_t)(sign | ((apn_float_bits){size.real + 0.5f}.bits & 0x7ffu));
    }
    return (uint16_t)(sign | (size.bits - 0x38000000u + 0xfffu + (size.bits >> 13 & 1)) >> 13);
}

#endif
