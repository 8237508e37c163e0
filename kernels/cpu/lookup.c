/* Replaces each byte by its entry in a table. */
#include "kernels/cpu/byte_tile.h"

#if defined(APN_TIER_avx2) || defined(APN_TIER_avx512)

APN_INLINE ivec load_in_each_block(const uint8_t *from)
{
    __m128i block = _mm_loadu_si128((const void *)from);
#if LANES == 16
    return (ivec)_mm512_broadcast_i32x4(block);
#else
    return (ivec)_mm256_broadcastsi128_si256(block);
#endif
}

APN_INLINE ivec by_highest_bit(ivec bytes, ivec clear, ivec set)
{
#if LANES == 16
    return (ivec)_mm512_mask_blend_epi8(_mm512_movepi8_mask((native)bytes), (native)clear,
                                        (native)set);
#else
    return (ivec)_mm256_blendv_epi8((native)clear, (native)set, (native)bytes);
#endif
}

/* A shuffle looks up 16 entries, and gives zero for a negative index. So an index that falls by 16
 * each time finds something in every block up to its own, and those hold differences. */
void APN_TIER(apn_look_up)(uint8_t *to, const uint8_t *from, ptrdiff_t count,
                           const uint8_t *entries)
{
    enum { BLOCK = 16, BLOCKS = 8 };
    ivec differences[2][BLOCKS];
    UNROLLED (half, 2) {
        ivec before = ivec_splat(0);
        UNROLLED (k, BLOCKS) {
            ivec own = load_in_each_block(entries + (half * BLOCKS + k) * BLOCK);
            differences[half][k] = own ^ before;
            before = own;
        }
    }

    for (ptrdiff_t i = 0; i < count; i += VECTOR_BYTES) {
        ivec bytes = ivec_load(from + i);
        byte_vec index = (byte_vec)bytes & INT8_MAX;
        ivec found[2] = {ivec_splat(0), ivec_splat(0)};
        UNROLLED (k, BLOCKS) {
            UNROLLED (half, 2) {
                found[half] ^=
                    (ivec)NATIVE(shuffle_epi8)((native)differences[half][k], (native)index);
            }
            index -= BLOCK;
            /* Or else the compiler keeps a constant for each block, and every shuffle's result. */
            __asm__("" : "+v"(index), "+v"(found[0]), "+v"(found[1]));
        }
        store_bytes_up_to(to + i, by_highest_bit(bytes, found[0], found[1]), count - i);
    }
}

#elif defined(APN_TIER_neon) && defined(__aarch64__)

void APN_TIER(apn_look_up)(uint8_t *to, const uint8_t *from, ptrdiff_t count,
                           const uint8_t *entries)
{
    enum { QUARTER = 64 };
    uint8x16x4_t first = vld1q_u8_x4(entries);
    uint8x16x4_t second = vld1q_u8_x4(entries + QUARTER);
    uint8x16x4_t third = vld1q_u8_x4(entries + 2 * QUARTER);
    uint8x16x4_t fourth = vld1q_u8_x4(entries + 3 * QUARTER);

    for (ptrdiff_t i = 0; i < count; i += VECTOR_BYTES) {
        uint8x16_t index = vld1q_u8(from + i);
        uint8x16_t found = vqtbl4q_u8(first, index) | vqtbl4q_u8(second, index ^ QUARTER) |
                           vqtbl4q_u8(third, index ^ (2 * QUARTER)) |
                           vqtbl4q_u8(fourth, index ^ (3 * QUARTER));
        store_bytes_up_to(to + i, (ivec)found, count - i);
    }
}

#else

/* Shuffles of 16 bytes or fewer are no quicker than this. */
void APN_TIER(apn_look_up)(uint8_t *to, const uint8_t *from, ptrdiff_t count,
                           const uint8_t *entries)
{
    enum { GROUP = 4 };
    ptrdiff_t i = 0;
    for (; i + GROUP <= count; i += GROUP) {
        uint8_t found[GROUP];
        UNROLLED (k, GROUP) {
            found[k] = entries[from[i + k]];
        }
        memcpy(to + i, found, GROUP);
    }
    for (; i < count; i++) {
        to[i] = entries[from[i]];
    }
}

#endif

#if TIER_FEATURES & APN_FEATURE_VBMI

__attribute__((target("avx512vbmi"))) void APN_TIER(apn_look_up_vbmi)(uint8_t *to,
                                                                      const uint8_t *from,
                                                                      ptrdiff_t count,
                                                                      const uint8_t *entries)
{
    native quarters[4];
    UNROLLED (k, 4) {
        quarters[k] = (native)ivec_load(entries + k * VECTOR_BYTES);
    }

    for (ptrdiff_t i = 0; i < count; i += VECTOR_BYTES) {
        ivec bytes = ivec_load(from + i);
        ivec low = (ivec)_mm512_permutex2var_epi8(quarters[0], (native)bytes, quarters[1]);
        ivec high = (ivec)_mm512_permutex2var_epi8(quarters[2], (native)bytes, quarters[3]);
        store_bytes_up_to(to + i, by_highest_bit(bytes, low, high), count - i);
    }
}

#endif
