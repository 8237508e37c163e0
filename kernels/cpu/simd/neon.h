/* The neon tier: registers of four floats, thirty-two on AArch64 and sixteen on ARMv7. */
#ifndef APN_SIMD_NEON_H
#define APN_SIMD_NEON_H

#include <arm_neon.h>
#include <math.h>

#define APN_TIER(name) name##_neon
#define LANES 4
#define TIER_FEATURES 0
#define TIER_DOT_FEATURE (APN_DOT_BUILT * APN_FEATURE_SDOT)

/* Beside its sums, a tile holds four scalars for each pixel and a row of weights. */
#ifdef __aarch64__
#define STEM_PIXELS 10
#define PRODUCT_VECTORS 4
/* clang-format off */
#define PRODUCT_TILES(X) \
    X(1, 1) X(1, 2) X(1, 3) X(1, 4) \
    X(2, 1) X(2, 2) X(2, 3) X(2, 4) \
    X(4, 1) X(4, 2) X(4, 3) X(4, 4) \
    X(8, 1) X(8, 2)
/* clang-format on */
#else
#define STEM_PIXELS 4
#define PRODUCT_VECTORS 2
#define PRODUCT_TILES(X) X(1, 1) X(1, 2) X(2, 1) X(2, 2) X(4, 1) X(4, 2)
#endif

typedef float32x4_t vec;

APN_INLINE vec vec_load(const float *from)
{
    return vld1q_f32(from);
}

APN_INLINE void vec_store(float *to, vec value)
{
    vst1q_f32(to, value);
}

APN_INLINE vec vec_splat(float value)
{
    return vdupq_n_f32(value);
}

APN_INLINE vec vec_load_part(const float *from, int count)
{
    float lanes[LANES] = {0};
    memcpy(lanes, from, (size_t)count * sizeof(float));
    return vec_load(lanes);
}

APN_INLINE void vec_store_part(float *to, vec value, int count)
{
    if (count == 4) {
        vec_store(to, value);
        return;
    }

    float32x2_t rest = vget_low_f32(value);
    if (count & 2) {
        vst1_f32(to, rest);
        rest = vget_high_f32(value);
    }
    if (count & 1) {
        vst1_lane_f32(to + (count & 2), rest, 0);
    }
}

APN_INLINE vec vec_load_bytes(const uint8_t *from)
{
    uint32_t bytes;
    memcpy(&bytes, from, sizeof bytes);
    return quad_from_bytes(bytes);
}

APN_INLINE void vec_store_bytes(uint8_t *to, vec value)
{
    uint16x4_t words = vmovn_u32(vcvtq_u32_f32(value));
    uint32_t bytes = vget_lane_u32(vreinterpret_u32_u8(vmovn_u16(vcombine_u16(words, words))), 0);
    memcpy(to, &bytes, sizeof bytes);
}

APN_INLINE vec vec_gather(const float *from, const int32_t *indices)
{
    return (vec){from[indices[0]], from[indices[1]], from[indices[2]], from[indices[3]]};
}

APN_INLINE vec vec_add(vec a, vec b)
{
    return vaddq_f32(a, b);
}

APN_INLINE vec vec_sub(vec a, vec b)
{
    return vsubq_f32(a, b);
}

APN_INLINE vec vec_mul(vec a, vec b)
{
    return vmulq_f32(a, b);
}

APN_INLINE vec vec_div(vec a, vec b)
{
#ifdef __aarch64__
    return vdivq_f32(a, b);
#else
    return (vec){a[0] / b[0], a[1] / b[1], a[2] / b[2], a[3] / b[3]};
#endif
}

APN_INLINE vec vec_min(vec a, vec b)
{
    return vminq_f32(a, b);
}

APN_INLINE vec vec_max(vec a, vec b)
{
    return vmaxq_f32(a, b);
}

APN_INLINE vec vec_sqrt(vec value)
{
#ifdef __aarch64__
    return vsqrtq_f32(value);
#else
    return (vec){sqrtf(value[0]), sqrtf(value[1]), sqrtf(value[2]), sqrtf(value[3])};
#endif
}

APN_INLINE vec vec_fma(vec a, vec b, vec c)
{
#ifdef __aarch64__
    return vfmaq_f32(c, a, b);
#else
    return vmlaq_f32(c, a, b);
#endif
}

APN_INLINE vec vec_fnma(vec a, vec b, vec c)
{
#ifdef __aarch64__
    return vfmsq_f32(c, a, b);
#else
    return vmlsq_f32(c, a, b);
#endif
}

APN_INLINE vec vec_accumulate(vec sum, vec a, vec b)
{
#ifdef __aarch64__
    return vec_fma(a, b, sum);
#else
    __asm__ volatile("vmla.f32 %q0, %q1, %q2" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
#endif
}

APN_INLINE vec vec_if_less(vec a, vec b, vec yes, vec no)
{
#ifdef __aarch64__
    uint32x4_t less = vcltq_f32(a, b);
#else
    /* GCC compiles the intrinsic to four scalar comparisons. */
    uint32x4_t less;
    __asm__("vcgt.f32 %q0, %q2, %q1" : "=w"(less) : "w"(a), "w"(b));
#endif
    return vbslq_f32(less, yes, no);
}

APN_INLINE vec vec_if_equal(vec a, vec b, vec yes, vec no)
{
#ifdef __aarch64__
    uint32x4_t equal = vceqq_f32(a, b);
#else
    uint32x4_t equal;
    __asm__("vceq.f32 %q0, %q1, %q2" : "=w"(equal) : "w"(a), "w"(b));
#endif
    return vbslq_f32(equal, yes, no);
}

APN_INLINE vec vec_keep_nan(vec extreme, vec a, vec b)
{
    /* NEON's minimum and maximum pass on a NaN from either side. */
    (void)a;
    (void)b;
    return extreme;
}

APN_INLINE vec vec_zip_low(vec a, vec b)
{
    return vzipq_f32(a, b).val[0];
}

APN_INLINE vec vec_zip_high(vec a, vec b)
{
    return vzipq_f32(a, b).val[1];
}

APN_INLINE vec vec_evens(vec a, vec b)
{
    return vuzpq_f32(a, b).val[0];
}

APN_INLINE vec vec_from_bits(vec integer)
{
    return vreinterpretq_f32_s32(vcvtq_s32_f32(integer));
}

APN_INLINE vec vec_to_bits(vec value)
{
    return vcvtq_f32_s32(vreinterpretq_s32_f32(value));
}

#ifdef __aarch64__
typedef float32x4_t scalars;
#else
typedef const float *scalars; /* loaded two at a time: only half the registers can supply a lane */
#endif

APN_INLINE scalars scalars_load(const float *from, bool aligned, bool shared)
{
    (void)aligned;
    (void)shared;
#ifdef __aarch64__
    return vld1q_f32(from);
#else
    return from;
#endif
}

#define ACCUMULATE_LANE(lane)                                                                      \
    __asm__ volatile("fmla %0.4s, %1.4s, %2.s[" #lane "]" : "+w"(sum) : "w"(a), "w"(b))

APN_INLINE vec vec_accumulate_scalar(vec sum, vec a, scalars b, int index)
{
#ifdef __aarch64__
    switch (index) {
    case 0:
        ACCUMULATE_LANE(0);
        break;
    case 1:
        ACCUMULATE_LANE(1);
        break;
    case 2:
        ACCUMULATE_LANE(2);
        break;
    default:
        ACCUMULATE_LANE(3);
    }
    return sum;
#else
    float32x2_t pair = vld1_f32(b + (index & 2));
    return index % 2 ? vmlaq_lane_f32(sum, a, pair, 1) : vmlaq_lane_f32(sum, a, pair, 0);
#endif
}

#endif
