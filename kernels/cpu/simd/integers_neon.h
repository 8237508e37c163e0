/* The integer operations of the neon tier. */
#ifndef APN_SIMD_INTEGERS_NEON_H
#define APN_SIMD_INTEGERS_NEON_H

APN_INLINE ivec ivec_load_words(const uint8_t *from)
{
    return (ivec)vmovl_u8(vld1_u8(from));
}

APN_INLINE ivec ivec_load_bytes(const uint8_t *from)
{
    uint16x8_t words = vmovl_u8(vget_low_u8((uint8x16_t)ivec_load_splat(from)));
    return (ivec)vmovl_u16(vget_low_u16(words));
}

APN_INLINE void ivec_store_part(uint8_t *to, ivec value, int count)
{
    if (count == VECTOR_BYTES) {
        ivec_store(to, value);
        return;
    }

    uint8x8_t rest = vget_low_u8((uint8x16_t)value);
    if (count & 8) {
        vst1_u8(to, rest);
        rest = vget_high_u8((uint8x16_t)value);
        to += 8;
    }
    if (count & 7) {
        store_few_bytes(to, vget_lane_u64(vreinterpret_u64_u8(rest), 0), count & 7);
    }
}

APN_INLINE ivec ivec_round(vec value)
{
#ifdef __aarch64__
    return (ivec)vcvtnq_s32_f32(value);
#else
    /* The conversion truncates, but a sum as large as this has no fraction left. */
    vec large = vec_with_sign(vec_splat(0x1p23f), value);
    return (ivec)vcvtq_s32_f32(vec_sub(vec_add(value, large), large));
#endif
}

APN_INLINE ivec ivec_pack(ivec a, ivec b, ivec c, ivec d)
{
    int16x8_t low = vcombine_s16(vqmovn_s32((int32x4_t)a), vqmovn_s32((int32x4_t)b));
    int16x8_t high = vcombine_s16(vqmovn_s32((int32x4_t)c), vqmovn_s32((int32x4_t)d));
    return (ivec)vcombine_u8(vqmovun_s16(low), vqmovun_s16(high));
}

APN_INLINE ivec ivec_pack_shifted(ivec a, ivec b, ivec c, ivec d, int shift)
{
    int16x8_t words = vdupq_n_s16((int16_t)shift);
    int16x8_t low = vcombine_s16(vqmovn_s32((int32x4_t)a), vqmovn_s32((int32x4_t)b));
    int16x8_t high = vcombine_s16(vqmovn_s32((int32x4_t)c), vqmovn_s32((int32x4_t)d));
    return (ivec)vcombine_u8(vqmovun_s16(vqaddq_s16(low, words)),
                             vqmovun_s16(vqaddq_s16(high, words)));
}

APN_INLINE ivec ivec_pack_blocks_shifted(ivec a, ivec b, ivec c, ivec d, int shift)
{
    return ivec_pack_shifted(a, b, c, d, shift);
}

APN_INLINE ivec ivec_pack_blocks(ivec a, ivec b, ivec c, ivec d)
{
    return ivec_pack(a, b, c, d);
}

APN_INLINE ivec bytes_min(ivec a, ivec b)
{
    return (ivec)vminq_u8((uint8x16_t)a, (uint8x16_t)b);
}

APN_INLINE ivec bytes_max(ivec a, ivec b)
{
    return (ivec)vmaxq_u8((uint8x16_t)a, (uint8x16_t)b);
}

APN_INLINE ivec bytes_zip_low(ivec a, ivec b)
{
    return (ivec)vzipq_u8((uint8x16_t)a, (uint8x16_t)b).val[0];
}

APN_INLINE ivec bytes_zip_high(ivec a, ivec b)
{
    return (ivec)vzipq_u8((uint8x16_t)a, (uint8x16_t)b).val[1];
}

APN_INLINE ivec words_zip_low(ivec a, ivec b)
{
    return (ivec)vzipq_u16((uint16x8_t)a, (uint16x8_t)b).val[0];
}

APN_INLINE ivec words_zip_high(ivec a, ivec b)
{
    return (ivec)vzipq_u16((uint16x8_t)a, (uint16x8_t)b).val[1];
}

/* NEON has no such instruction: a kernel that can use vmlal_s16 on whole words does better. */
APN_INLINE ivec ivec_dot_pairs(ivec sum, ivec a, ivec b)
{
    int16x4_t a_even = vmovn_s32((int32x4_t)a);
    int16x4_t b_even = vmovn_s32((int32x4_t)b);
    return (ivec)vmlal_s16(vmlal_s16((int32x4_t)sum, a_even, b_even), vshrn_n_s32((int32x4_t)a, 16),
                           vshrn_n_s32((int32x4_t)b, 16));
}

#if HAS_DOT
#define DOT_INPUT_FLIP 0x80

APN_INLINE ivec ivec_dot_quads(ivec sum, ivec inputs, ivec weights)
{
    return (ivec)vdotq_s32((int32x4_t)sum, (int8x16_t)inputs, (int8x16_t)weights);
}
#endif

#endif
