/* What the kernels of bytes.h share. One vector of bytes is a tile of four vectors of numbers. */
#ifndef APN_BYTE_TILE_H
#define APN_BYTE_TILE_H

#include "kernels/cpu/integers.h"

#include "kernels/cpu/bytes.h"

enum { TILE = 4 };

/* Unsigned words less `zero`, as floats in the order that ivec_pack_blocks undoes. Under the
 * exponent of 2^23 a word is a float already, so one subtraction does it all. */
APN_INLINE void centre_words(vec *values, const ivec words[2], float zero)
{
    ivec exponent = ivec_splat(0x4b004b00);
    UNROLLED (i, TILE) {
        ivec bits =
            i % 2 ? words_zip_high(words[i / 2], exponent) : words_zip_low(words[i / 2], exponent);
        memcpy(&values[i], &bits, sizeof bits);
        values[i] = vec_sub(values[i], vec_splat(0x1p23f + zero));
    }
}

APN_INLINE void centre_bytes(vec *values, ivec bytes, float zero)
{
    ivec words[2] = {bytes_zip_low(bytes, ivec_splat(0)), bytes_zip_high(bytes, ivec_splat(0))};
    centre_words(values, words, zero);
}

APN_INLINE ivec round_centred(const vec *values)
{
    return ivec_pack_blocks(ivec_round(values[0]), ivec_round(values[1]), ivec_round(values[2]),
                            ivec_round(values[3]));
}

APN_INLINE ivec round_in_order(const vec *values)
{
    return ivec_pack(ivec_round(values[0]), ivec_round(values[1]), ivec_round(values[2]),
                     ivec_round(values[3]));
}

APN_INLINE ivec bytes_splat(uint8_t byte)
{
    return (ivec)((byte_vec){0} + byte);
}

APN_INLINE void store_bytes_up_to(uint8_t *to, ivec bytes, ptrdiff_t room)
{
    if (__builtin_expect(room >= VECTOR_BYTES, 1)) {
        ivec_store(to, bytes);
    } else {
        ivec_store_part(to, bytes, (int)room);
    }
}

#endif
