/* What the kernels of bytes.h share. One vector of bytes is a tile of four vectors of numbers. */
#ifndef APN_BYTE_TILE_H
#define APN_BYTE_TILE_H

#include "kernels/cpu/integers.h"

#include "kernels/cpu/bytes.h"

enum { TILE = 4 };

/* Unsigned words less `zero`, as floats in the order that round_centred undoes. Under the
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

/* The zero point comes after the rounding, since an odd one would turn ties the other way. */
APN_INLINE ivec round_in_order(const vec *values, int zero_point)
{
    return ivec_pack_shifted(ivec_round(values[0]), ivec_round(values[1]), ivec_round(values[2]),
                             ivec_round(values[3]), zero_point);
}

APN_INLINE ivec round_centred(const vec *values, int zero_point)
{
    return ivec_pack_blocks_shifted(ivec_round(values[0]), ivec_round(values[1]),
                                    ivec_round(values[2]), ivec_round(values[3]), zero_point);
}

APN_INLINE ivec bytes_splat(uint8_t byte)
{
    return (ivec)((byte_vec){0} + byte);
}

/* Most clamps change nothing, so the limits are read only here, and hold no registers. */
APN_INLINE ivec bytes_clamp(ivec bytes, const apn_byte_range *range)
{
    APN_OPAQUE(range);
    return bytes_min(bytes_max(bytes, bytes_splat(range->low)), bytes_splat(range->high));
}

/* The channels that byte_rolling.c takes at a time. NEON does better to interleave as it stores. */
#if defined(APN_TIER_neon) || defined(APN_TIER_scalar)
#define ROLLED_CHANNELS(dot) 0
#else
#define ROLLED_CHANNELS(dot) (LANES == 16 && (dot) ? LANES : 2 * LANES)
#endif

#if LANES == 16
/* Each source's byte in a lane, where they are `spacing` apart. The compiler would make a mask that
 * it knows afresh for every use. */
typedef struct lane_masks {
    __mmask64 of[APN_MOST_INTERLEAVED];
} lane_masks;

APN_INLINE lane_masks masks_for(int spacing)
{
    lane_masks masks;
    int count = APN_MOST_INTERLEAVED / spacing;
    UNROLLED (i, count) {
        masks.of[i] = UINT64_C(0x1111111111111111) << i * spacing;
        __asm__("" : "+Yk"(masks.of[i]));
    }
    return masks;
}

/* Puts byte i of each source in lane i. Loading broadcasts for free, and then each source takes one
 * shuffle. */
APN_INLINE ivec interleave_sixteen(const uint8_t *const *from, ptrdiff_t at, int sources,
                                   lane_masks masks)
{
    ivec own_byte = (ivec){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} * 0x01010101;
    native lanes = _mm512_setzero_si512();
    UNROLLED (i, sources) {
        native row = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)(from[i] + at)));
        lanes = _mm512_mask_shuffle_epi8(lanes, masks.of[i], row, (native)own_byte);
    }
    return (ivec)lanes;
}
#endif

APN_INLINE void store_bytes_up_to(uint8_t *to, ivec bytes, ptrdiff_t room)
{
    if (__builtin_expect(room >= VECTOR_BYTES, 1)) {
        ivec_store(to, bytes);
    } else {
        ivec_store_part(to, bytes, (int)room);
    }
}

#endif
