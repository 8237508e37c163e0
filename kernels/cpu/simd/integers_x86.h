/* The integer operations of the x86 tiers, which differ in little but their width. */
#ifndef APN_SIMD_INTEGERS_X86_H
#define APN_SIMD_INTEGERS_X86_H

#include <immintrin.h>

#if LANES == 16
typedef __m512i native;
#define NATIVE(operation) _mm512_##operation
#elif LANES == 8
typedef __m256i native;
#define NATIVE(operation) _mm256_##operation
#else
typedef __m128i native;
#define NATIVE(operation) _mm_##operation
#endif

#define NATIVE_BINARY(name, operation)                                                             \
    APN_INLINE ivec name(ivec a, ivec b)                                                           \
    {                                                                                              \
        return (ivec)NATIVE(operation)((native)a, (native)b);                                      \
    }

NATIVE_BINARY(bytes_min, min_epu8)
NATIVE_BINARY(bytes_max, max_epu8)
NATIVE_BINARY(bytes_zip_low, unpacklo_epi8)
NATIVE_BINARY(bytes_zip_high, unpackhi_epi8)
NATIVE_BINARY(words_zip_low, unpacklo_epi16)
NATIVE_BINARY(words_zip_high, unpackhi_epi16)
NATIVE_BINARY(pack_to_words, packs_epi32)
NATIVE_BINARY(pack_to_bytes, packus_epi16)
NATIVE_BINARY(add_saturating, adds_epi16)
NATIVE_BINARY(multiply_pairs, madd_epi16)

APN_INLINE ivec ivec_load_words(const uint8_t *from)
{
#if LANES == 16
    return (ivec)_mm512_cvtepu8_epi16(_mm256_loadu_si256((const void *)from));
#elif LANES == 8
    return (ivec)_mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)from));
#elif defined(APN_TIER_avx)
    return (ivec)_mm_cvtepu8_epi16(_mm_loadu_si64(from));
#else
    return bytes_zip_low((ivec)_mm_loadu_si64(from), ivec_splat(0));
#endif
}

APN_INLINE ivec ivec_load_bytes(const uint8_t *from)
{
#if LANES == 16
    return (ivec)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from));
#elif LANES == 8
    return (ivec)_mm256_cvtepu8_epi32(_mm_loadu_si64(from));
#else
    int32_t four;
    memcpy(&four, from, sizeof four);
#ifdef APN_TIER_avx
    return (ivec)_mm_cvtepu8_epi32(_mm_cvtsi32_si128(four));
#else
    return words_zip_low(bytes_zip_low((ivec){four}, ivec_splat(0)), ivec_splat(0));
#endif
#endif
}

APN_INLINE void ivec_store_part(uint8_t *to, ivec value, int count)
{
#if LANES == 16
    _mm512_mask_storeu_epi8(to, UINT64_MAX >> (VECTOR_BYTES - count), (native)value);
#else
    if (count == VECTOR_BYTES) {
        ivec_store(to, value);
        return;
    }

#if LANES == 8
    __m128i rest = _mm256_castsi256_si128((native)value);
    if (count & 16) {
        _mm_storeu_si128((void *)to, rest);
        if (count == 16) {
            return;
        }
        rest = _mm256_extracti128_si256((native)value, 1);
        to += 16;
    }
#else
    __m128i rest = (native)value;
#endif
    if (count & 8) {
        _mm_storeu_si64(to, rest);
        rest = _mm_unpackhi_epi64(rest, rest);
        to += 8;
    }
    if (count & 7) {
        store_few_bytes(to, (uint64_t)rest[0], count & 7);
    }
#endif
}

APN_INLINE ivec ivec_round(vec value)
{
    return (ivec)NATIVE(cvtps_epi32)(value);
}

APN_INLINE ivec ivec_pack_blocks(ivec a, ivec b, ivec c, ivec d)
{
    return pack_to_bytes(pack_to_words(a, b), pack_to_words(c, d));
}

APN_INLINE ivec packed_in_order(ivec blocks)
{
#if LANES == 16
    ivec order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return (ivec)_mm512_permutexvar_epi32((native)order, (native)blocks);
#elif LANES == 8
    ivec order = {0, 4, 1, 5, 2, 6, 3, 7};
    return (ivec)_mm256_permutevar8x32_epi32((native)blocks, (native)order);
#else
    return blocks;
#endif
}

APN_INLINE ivec ivec_pack(ivec a, ivec b, ivec c, ivec d)
{
    return packed_in_order(ivec_pack_blocks(a, b, c, d));
}

APN_INLINE ivec ivec_pack_blocks_shifted(ivec a, ivec b, ivec c, ivec d, int shift)
{
    ivec words = (ivec)NATIVE(set1_epi16)((int16_t)shift);
    return pack_to_bytes(add_saturating(pack_to_words(a, b), words),
                         add_saturating(pack_to_words(c, d), words));
}

APN_INLINE ivec ivec_pack_shifted(ivec a, ivec b, ivec c, ivec d, int shift)
{
    return packed_in_order(ivec_pack_blocks_shifted(a, b, c, d, shift));
}

/* The sums are assembly for the reason that vec_accumulate is. AVX-VNNI is the same instructions as
 * AVX-512's in a shorter encoding, which a test leaves out to run them on processors that lack it.
 */
#if LANES == 8 && !defined(APN_LONG_VNNI)
#define VNNI(instruction) "%{vex%} " instruction " %2, %1, %0"
#else
#define VNNI(instruction) instruction " %2, %1, %0"
#endif

APN_INLINE ivec ivec_dot_pairs(ivec sum, ivec a, ivec b)
{
#if HAS_DOT
    __asm__ volatile(VNNI("vpdpwssd") : "+v"(sum) : "v"(a), "v"(b));
#elif defined(__AVX__)
    __asm__ volatile("vpaddd %1, %0, %0" : "+v"(sum) : "v"(multiply_pairs(a, b)));
#else
    __asm__ volatile("paddd %1, %0" : "+x"(sum) : "x"(multiply_pairs(a, b)));
#endif
    return sum;
}

#if HAS_DOT
#define DOT_INPUT_FLIP 0

APN_INLINE ivec ivec_dot_quads(ivec sum, ivec inputs, ivec weights)
{
    __asm__ volatile(VNNI("vpdpbusd") : "+v"(sum) : "v"(inputs), "v"(weights));
    return sum;
}
#endif

#endif
