/* The integer operations of the scalar tier, whose vector is one integer or four bytes. */
#ifndef APN_SIMD_INTEGERS_SCALAR_H
#define APN_SIMD_INTEGERS_SCALAR_H

APN_INLINE ivec ivec_load_words(const uint8_t *from)
{
    return (ivec)(word_vec){from[0], from[1]};
}

APN_INLINE ivec ivec_load_bytes(const uint8_t *from)
{
    return (ivec){*from};
}

APN_INLINE void ivec_store_part(uint8_t *to, ivec value, int count)
{
    store_few_bytes(to, (uint32_t)value[0], count);
}

APN_INLINE ivec ivec_round(vec value)
{
    return (ivec){(int32_t)lrintf(value)};
}

static inline uint8_t saturated_byte(int32_t value)
{
    return (uint8_t)APN_MIN(APN_MAX(value, 0), UINT8_MAX);
}

APN_INLINE ivec ivec_pack(ivec a, ivec b, ivec c, ivec d)
{
    return (ivec)(byte_vec){saturated_byte(a[0]), saturated_byte(b[0]), saturated_byte(c[0]),
                            saturated_byte(d[0])};
}

APN_INLINE ivec ivec_pack_shifted(ivec a, ivec b, ivec c, ivec d, int shift)
{
    return ivec_pack(a + shift, b + shift, c + shift, d + shift);
}

APN_INLINE ivec ivec_pack_blocks_shifted(ivec a, ivec b, ivec c, ivec d, int shift)
{
    return ivec_pack_shifted(a, b, c, d, shift);
}

APN_INLINE ivec ivec_pack_blocks(ivec a, ivec b, ivec c, ivec d)
{
    return ivec_pack(a, b, c, d);
}

static inline ivec bytes_min(ivec a, ivec b)
{
    ivec less = (ivec)((byte_vec)a < (byte_vec)b);
    return (a & less) | (b & ~less);
}

static inline ivec bytes_max(ivec a, ivec b)
{
    return a ^ b ^ bytes_min(a, b);
}

APN_INLINE ivec bytes_zip_low(ivec a, ivec b)
{
    return (ivec)(byte_vec){((byte_vec)a)[0], ((byte_vec)b)[0], ((byte_vec)a)[1], ((byte_vec)b)[1]};
}

APN_INLINE ivec bytes_zip_high(ivec a, ivec b)
{
    return (ivec)(byte_vec){((byte_vec)a)[2], ((byte_vec)b)[2], ((byte_vec)a)[3], ((byte_vec)b)[3]};
}

APN_INLINE ivec words_zip_low(ivec a, ivec b)
{
    return (ivec)(word_vec){((word_vec)a)[0], ((word_vec)b)[0]};
}

APN_INLINE ivec words_zip_high(ivec a, ivec b)
{
    return (ivec)(word_vec){((word_vec)a)[1], ((word_vec)b)[1]};
}

APN_INLINE ivec ivec_dot_pairs(ivec sum, ivec a, ivec b)
{
    sum = ivec_wrapping_add(sum, (ivec){((word_vec)a)[0] * ((word_vec)b)[0]});
    return ivec_wrapping_add(sum, (ivec){((word_vec)a)[1] * ((word_vec)b)[1]});
}

#endif
