/* The register-tiled product of bytes, with exact 32-bit sums. */
#include "kernels/cpu/integers.h"

#include "kernels/cpu/byte_product.h"

#if HAS_DOT
#define OPERANDS (DOT_INPUT_FLIP ? APN_OPERANDS_SIGNED : APN_OPERANDS_UNSIGNED)
#define GAIN 4
#elif defined(APN_TIER_neon)
#define OPERANDS APN_OPERANDS_ALTERNATING
#define GAIN 1.5f
#else
#define OPERANDS APN_OPERANDS_WORDS
#define GAIN (LANES == 4 ? 1.9f : LANES == 8 ? 1.4f : 1)
#endif

enum { MOST_SUMS = 24 };

static void stage(uint8_t *to, const uint8_t *from, ptrdiff_t count, int zero_point)
{
    bool widens = OPERANDS == APN_OPERANDS_WORDS; /* NOLINT(misc-redundant-expression) */
    if (widens && from) {
#pragma GCC unroll 4
        for (ptrdiff_t i = 0; i < count; i += VECTOR_BYTES / 2) {
            ivec_store(to + 2 * i,
                       (ivec)((word_vec)ivec_load_words(from + i) - (int16_t)zero_point));
        }
        return;
    }
    if (widens) {
        memset(to, 0, 2 * (size_t)count);
        return;
    }

    static const uint8_t flips[][4] = {[APN_OPERANDS_SIGNED] = {0x80, 0x80, 0x80, 0x80},
                                       [APN_OPERANDS_ALTERNATING] = {0x80, 0x80, 0x7f, 0x7f},
                                       [APN_OPERANDS_WORDS] = {0}};
    ivec flip = ivec_load_splat(flips[OPERANDS]);
    ivec padding = (ivec)((byte_vec){0} + (uint8_t)zero_point);
    for (ptrdiff_t i = 0; i < count; i += VECTOR_BYTES) {
        ivec_store(to + i, (from ? ivec_load(from + i) : padding) ^ flip);
    }
}

#ifdef APN_TIER_neon
#include "kernels/cpu/byte_runs_neon.h"
#else

APN_INLINE ivec add_products(apn_operands operands, ivec sum, const uint8_t *inputs, ivec weights)
{
#if HAS_DOT
    if (operands != APN_OPERANDS_WORDS) {
        return ivec_dot_quads(sum, ivec_load_splat(inputs), weights);
    }
#endif
    (void)operands;
    return ivec_dot_pairs(sum, ivec_load_splat(inputs), weights);
}

/* Adds the four bytes at `offset` from each pixel's pointer. */
APN_INLINE void add_step(apn_operands operands, ivec *sums, int pixels, int vectors,
                         const uint8_t *const *from, ptrdiff_t offset, const uint8_t *weights)
{
    ivec row[APN_TILE_VECTORS];
    UNROLLED (v, vectors) {
        row[v] = ivec_load(weights + v * VECTOR_BYTES);
    }
    UNROLLED (p, pixels) {
        UNROLLED (v, vectors) {
            ivec *sum = &sums[p * vectors + v];
            *sum = add_products(operands, *sum, from[p] + offset, row[v]);
        }
    }
}

APN_INLINE void add_run(apn_operands operands, ivec *sums, int pixels, int vectors,
                        const uint8_t *const *from, const apn_byte_panel *panel,
                        const apn_input_run *run, const uint8_t **ahead)
{
    const int steps = apn_operand_bytes(operands);
    const uint8_t *weights = panel->weights + run->four * steps * vectors * VECTOR_BYTES;
    ptrdiff_t offset = panel->input_offset + run->offset;
    ptrdiff_t end = offset + panel->run_bytes;

    do {
        UNROLLED (step, steps) {
            APN_OPAQUE(offset);
            add_step(operands, sums, pixels, vectors, from, offset + 4 * step,
                     weights + step * vectors * VECTOR_BYTES);
        }
        if (pixels > 2 && vectors > 1) {
            UNROLLED (line, LANES > 8 ? steps : 1) {
                __builtin_prefetch(*ahead + line * APN_CACHE_LINE, 0, 2);
            }
            APN_REREAD();
            *ahead += panel->ahead_step;
        }
        weights += steps * vectors * VECTOR_BYTES;
        offset += 4 * steps;
    } while (offset != end);
}

#endif

APN_INLINE void multiply(apn_operands operands, int pixels, int vectors, apn_byte_panel *panel,
                         const uint8_t *const *pointers, int tiles, int32_t *to)
{
    const uint8_t *ahead = panel->ahead;
    do {
        const uint8_t *from[APN_TILE_PIXELS];
        ivec sums[MOST_SUMS];
        UNROLLED (p, pixels) {
            from[p] = *pointers++;
            UNROLLED (v, vectors) {
                sums[p * vectors + v] = ivec_load(panel->starts + v * LANES);
            }
        }

        const apn_input_run *run = panel->runs;
        do {
            add_run(operands, sums, pixels, vectors, from, panel, run, &ahead);
        } while (++run != panel->runs_end);

        UNROLLED (i, pixels * vectors) {
            ivec_store(to + i * LANES, sums[i]);
        }
        to += pixels * vectors * LANES;
    } while (--tiles);
    panel->ahead = ahead;
}

#define DEFINE(pixels, vectors)                                                                    \
    static void byte_product_##pixels##x##vectors(                                                 \
        apn_byte_panel *panel, const uint8_t *const *pointers, int tiles, int32_t *sums)           \
    {                                                                                              \
        multiply(OPERANDS, pixels, vectors, panel, pointers, tiles, sums);                         \
    }
PRODUCT_TILES(DEFINE)

#define ENTRY(pixels, vectors) [(pixels)-1][(vectors)-1] = byte_product_##pixels##x##vectors,
const apn_byte_products APN_VARIANT(apn_byte_products) = {
    OPERANDS, PRODUCT_VECTORS, GAIN, stage, {PRODUCT_TILES(ENTRY)}};

/* Beside dot products, words serve only Winograd's method, which seldom has a tile to spare. */
#if HAS_DOT && HAS_WORD_PRODUCTS
#define DEFINE_WORDS(pixels, vectors)                                                              \
    static inline void word_product_##pixels##x##vectors(                                          \
        apn_byte_panel *panel, const uint8_t *const *pointers, int tiles, int32_t *sums)           \
    {                                                                                              \
        multiply(APN_OPERANDS_WORDS, pixels, vectors, panel, pointers, tiles, sums);               \
    }
PRODUCT_TILES(DEFINE_WORDS)

#define WORD_ENTRY(pixels, vectors)                                                                \
    [(pixels)-1][(vectors)-1] =                                                                    \
        (pixels) == 2 || (pixels) > 4 ? word_product_##pixels##x##vectors : NULL,
const apn_byte_products APN_VARIANT(apn_word_products) = {
    APN_OPERANDS_WORDS, PRODUCT_VECTORS, GAIN / 2.0f, NULL, {PRODUCT_TILES(WORD_ENTRY)}};
#endif
