/* What the source of a kernel for bytes starts from, in place of tier.h and before any other
 * header: it adds vectors of integers to simd.h's floats. The avx tier has only 128-bit integers,
 * so there such a kernel's floats are narrowed to match, and LANES is 4.
 *
 * An `ivec` is LANES 32-bit integers, on which C's operators work. Some operations see it as 16-bit
 * words, or as VECTOR_BYTES bytes. A block is 16 of those bytes, or all if there are fewer. No
 * address needs alignment. Each architecture's header defines:
 *
 *   ivec_load_bytes, ivec_load_words  widen unsigned bytes to 32 bits, and to 16
 *   ivec_store_part(to, v, count)  stores the first `count` bytes, 1 to VECTOR_BYTES
 *   ivec_round(vec)                to nearest, ties to even, for sizes below 2^31
 *   ivec_pack(a, b, c, d)          saturates them all to unsigned bytes, in order
 *   ivec_pack_blocks(a, b, c, d)   the same for each block apart, which undoes the zips
 *   ivec_pack_shifted, ivec_pack_blocks_shifted  both, after adding a `shift` from 0 to 255
 *   bytes_min, bytes_max           of unsigned bytes
 *   bytes_zip_low, bytes_zip_high, words_zip_low, words_zip_high  the halves of a0 b0 a1 b1 ...,
 *                                  for each block apart
 *   ivec_dot_pairs(sum, a, b)      adds to each lane the products of its two signed words
 *
 * Sums wrap, and never saturate. The files in CPU_DOT_SOURCES are compiled a second time with
 * HAS_DOT, for VNNI or SDOT, and then have:
 *
 *   ivec_dot_quads(sum, inputs, weights)  the same for four bytes. Weights are signed, and inputs
 *                                  are unsigned bytes exclusive-ored with DOT_INPUT_FLIP, which
 *                                  lowers them by as much */
#ifndef APN_INTEGERS_H
#define APN_INTEGERS_H

#ifdef APN_SIMD_H
#error "integers.h sets the width of vectors, so it comes first"
#endif
#define APN_INTEGER_WIDTH

#include "kernels/cpu/tier.h"

/* The name of what a file exports, if it is compiled both with and without dot products. */
#ifdef APN_WITH_DOT
#define HAS_DOT 1
#define APN_VARIANT(name) APN_TIER(name##_dot)
#else
#define HAS_DOT 0
#define APN_VARIANT(name) APN_TIER(name)
#endif

#define VECTOR_BYTES (4 * LANES)
_Static_assert(LANES == BYTE_LANES, "the table of kernels gives this width");

typedef int32_t ivec __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t wrapping_vec __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t word_vec __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t byte_vec __attribute__((vector_size(VECTOR_BYTES)));

APN_INLINE ivec ivec_load(const void *from)
{
    ivec value;
    memcpy(&value, from, sizeof value);
    return value;
}

APN_INLINE void ivec_store(void *to, ivec value)
{
    memcpy(to, &value, sizeof value);
}

APN_INLINE ivec ivec_splat(int32_t value)
{
    return (ivec){0} + value;
}

/* Four bytes in every lane. */
APN_INLINE ivec ivec_load_splat(const void *from)
{
#ifdef APN_TIER_avx
    ivec value; /* GCC would load and then shuffle, as only floats have a broadcast here */
    __asm__("vbroadcastss %1, %0" : "=x"(value) : "m"(*(const uint8_t(*)[4])from));
    return value;
#else
    int32_t value;
    memcpy(&value, from, sizeof value);
    return ivec_splat(value);
#endif
}

APN_INLINE ivec ivec_wrapping_add(ivec a, ivec b)
{
    return (ivec)((wrapping_vec)a + (wrapping_vec)b);
}

APN_INLINE vec vec_from_integers(ivec value)
{
#if LANES > 1
    return __builtin_convertvector(value, vec);
#else
    return (float)value[0];
#endif
}

/* The lowest `count` bytes, up to seven. */
APN_INLINE void store_few_bytes(uint8_t *to, uint64_t bytes, int count)
{
    if (count & 4) {
        uint32_t four = (uint32_t)bytes;
        memcpy(to, &four, sizeof four);
        bytes >>= 32;
        to += 4;
    }
    if (count & 2) {
        uint16_t two = (uint16_t)bytes;
        memcpy(to, &two, sizeof two);
        bytes >>= 16;
        to += 2;
    }
    if (count & 1) {
        *to = (uint8_t)bytes;
    }
}

#if defined(APN_TIER_neon)
#include "simd/integers_neon.h"
#elif defined(APN_TIER_scalar)
#include "simd/integers_scalar.h"
#else
#include "simd/integers_x86.h"
#endif

/* Saturates the first `count` lanes to bytes, and stores those. */
APN_INLINE void ivec_store_bytes(uint8_t *to, ivec value, int count)
{
    ivec_store_part(to, ivec_pack(value, value, value, value), count);
}

#endif
