/* The scalar tier: plain C, for any processor. */
#ifndef APN_SIMD_SCALAR_H
#define APN_SIMD_SCALAR_H

#include <math.h>

#define APN_TIER(name) name##_scalar
#define LANES 1
#define TIER_FEATURES 0
#define TIER_DOT_FEATURE 0

/* Eight sums and their operands fit in sixteen registers. */
#define STEM_PIXELS 6
#define PRODUCT_VECTORS 4
#define PRODUCT_TILES(X) X(1, 1) X(1, 2) X(1, 3) X(1, 4) X(2, 1) X(2, 2) X(2, 3) X(2, 4)

typedef float vec;

APN_INLINE vec vec_load(const float *from)
{
    return *from;
}

APN_INLINE void vec_store(float *to, vec value)
{
    *to = value;
}

APN_INLINE vec vec_splat(float value)
{
    return value;
}

APN_INLINE vec vec_load_part(const float *from, int count)
{
    (void)count;
    return *from;
}

APN_INLINE void vec_store_part(float *to, vec value, int count)
{
    (void)count;
    *to = value;
}

APN_INLINE vec vec_load_bytes(const uint8_t *from)
{
    return *from;
}

APN_INLINE void vec_store_bytes(uint8_t *to, vec value)
{
    *to = isnan(value) ? 0 : (uint8_t)value;
}

APN_INLINE vec vec_gather(const float *from, const int32_t *indices)
{
    return from[*indices];
}

APN_INLINE vec vec_add(vec a, vec b)
{
    return a + b;
}

APN_INLINE vec vec_sub(vec a, vec b)
{
    return a - b;
}

APN_INLINE vec vec_mul(vec a, vec b)
{
    return a * b;
}

APN_INLINE vec vec_div(vec a, vec b)
{
    return a / b;
}

APN_INLINE vec vec_min(vec a, vec b)
{
    return a < b ? a : b;
}

APN_INLINE vec vec_max(vec a, vec b)
{
    return a > b ? a : b;
}

APN_INLINE vec vec_sqrt(vec value)
{
    return sqrtf(value);
}

APN_INLINE vec vec_fma(vec a, vec b, vec c)
{
    return a * b + c;
}

APN_INLINE vec vec_fnma(vec a, vec b, vec c)
{
    return c - a * b;
}

APN_INLINE vec vec_accumulate(vec sum, vec a, vec b)
{
    return vec_fma(a, b, sum);
}

APN_INLINE vec vec_if_less(vec a, vec b, vec yes, vec no)
{
    return a < b ? yes : no;
}

APN_INLINE vec vec_if_equal(vec a, vec b, vec yes, vec no)
{
    return a == b ? yes : no;
}

APN_INLINE vec vec_keep_nan(vec extreme, vec a, vec b)
{
    return isunordered(a, b) ? NAN : extreme;
}

APN_INLINE vec vec_zip_low(vec a, vec b)
{
    (void)b;
    return a;
}

APN_INLINE vec vec_zip_high(vec a, vec b)
{
    (void)a;
    return b;
}

APN_INLINE vec vec_evens(vec a, vec b)
{
    (void)b;
    return a;
}

APN_INLINE vec vec_from_bits(vec integer)
{
    int32_t bits = isnan(integer) ? 0 : (int32_t)integer;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

APN_INLINE vec vec_to_bits(vec value)
{
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (float)bits;
}

#include "memory_scalars.h"

#endif
