/* Four floats in an SSE register, for every x86 tier. */
#ifndef APN_SIMD_X86_QUAD_H
#define APN_SIMD_X86_QUAD_H

#include <emmintrin.h>

typedef __m128 quad;

APN_INLINE quad quad_load(const float *from)
{
    return _mm_loadu_ps(from);
}

APN_INLINE void quad_store(float *to, quad value)
{
    _mm_storeu_ps(to, value);
}

APN_INLINE quad quad_splat(float value)
{
    return _mm_set1_ps(value);
}

APN_INLINE quad quad_zip_low(quad a, quad b)
{
    return _mm_unpacklo_ps(a, b);
}

APN_INLINE quad quad_zip_high(quad a, quad b)
{
    return _mm_unpackhi_ps(a, b);
}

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

#endif
