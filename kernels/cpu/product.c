/* The register-tiled product under convolutions, dense layers and Winograd's method. */
#include "kernels/cpu/tier.h"

enum { MOST_SUMS = 24, AHEAD_LINES = APN_AHEAD_LINES(LANES) };

/* A lone pixel has too few sums to hide the latency of adding, so it keeps a second set for the
 * odd input channels. */
APN_INLINE int sets_of(int pixels)
{
    return pixels == 1 ? 2 : 1;
}

/* An in-order core waits each time it turns from arithmetic to loading, so AArch64, which has the
 * registers, loads the weights of several input channels at once. */
APN_INLINE int rows_loaded_together(int vectors, bool aligned)
{
#if defined(APN_TIER_neon) && defined(__aarch64__)
    return !aligned ? 1 : vectors > 2 ? 2 : 4;
#else
    (void)vectors;
    (void)aligned;
    return 1;
#endif
}

/* Adds input channel `index` of the four that are loaded. */
APN_INLINE void add_channel(vec *sums, int pixels, int vectors, const scalars *inputs, int index,
                            const vec *row)
{
    vec *set = sums + index % sets_of(pixels) * pixels * vectors;
    UNROLLED (p, pixels) {
        UNROLLED (v, vectors) {
            vec *sum = &set[p * vectors + v];
            *sum = vec_accumulate_scalar(*sum, row[v], inputs[p], index);
        }
    }
}

/* Adds input channels from `offset` bytes on: an aligned four, or else `count` of them up to three.
 */
APN_INLINE void add_channels(vec *sums, int pixels, int vectors, const float *const *from,
                             ptrdiff_t *offset, int count, bool aligned, const float *weights)
{
    const int together = rows_loaded_together(vectors, aligned);
    vec rows[4 * APN_TILE_VECTORS];

    UNROLLED (index, 4) {
        if (index == 0 || (index < count && (aligned || index < 3))) {
            /* Where scalars are held in registers, these loads merge into one for each pixel. */
            scalars inputs[APN_TILE_PIXELS];
            APN_OPAQUE(*offset);
            UNROLLED (p, pixels) {
                inputs[p] = scalars_load(bytes_on(from[p], *offset), aligned, vectors > 1);
            }
            int loads = index % together ? 0 : together * vectors;
            UNROLLED (v, loads) {
                rows[index * vectors + v] = vec_load(weights + (index * vectors + v) * LANES);
            }
            add_channel(sums, pixels, vectors, inputs, index, rows + index * vectors);
        }
    }
}

#ifdef APN_TIER_avx512

/* A tile of one vector would wait for its loads, of which it needs one for each multiply-add. So
 * it takes two input channels in one, and keeps two further sums for each pixel, whose lanes are
 * half of the output channels for either input. */
APN_INLINE bool takes_pairs(int pixels, int vectors)
{
    return pixels == 8 && vectors == 1;
}

APN_INLINE void add_pairs(vec *sums, int pixels, const float *const *from, ptrdiff_t offset,
                          const float *weights)
{
    UNROLLED (pair, 2) {
        vec first = vec_load(weights + 2 * pair * LANES);
        vec second = vec_load(weights + (2 * pair + 1) * LANES);
        vec low = vec_zip_low(first, second);
        vec high = vec_zip_high(first, second);
        APN_OPAQUE(offset);
        UNROLLED (p, pixels) {
            vec inputs = vec_splat_pair(bytes_on(from[p], offset) + 2 * pair);
            sums[pixels + p] = vec_accumulate(sums[pixels + p], low, inputs);
            sums[2 * pixels + p] = vec_accumulate(sums[2 * pixels + p], high, inputs);
        }
    }
}

APN_INLINE void join_pairs(vec *sums, int pixels)
{
    UNROLLED (p, pixels) {
        sums[p] = vec_add(sums[p], vec_add_pairs(sums[pixels + p], sums[2 * pixels + p]));
    }
}

#else
#define takes_pairs(pixels, vectors) false
#define add_pairs(...) (void)0
#define join_pairs(...) (void)0
#endif

/* Asks for the next panel's weights, a little for each four channels of this one. */
APN_INLINE void fetch_ahead(int pixels, int vectors, const apn_product *product, const char **ahead)
{
    if (pixels > 2 && vectors > 1) {
        UNROLLED (line, AHEAD_LINES) {
            __builtin_prefetch(*ahead + line * APN_CACHE_LINE, 0, 2);
        }

        APN_REREAD();
        *ahead += product->ahead_step;
    }
}

APN_INLINE void add_segment(vec *sums, int pixels, int vectors, const apn_product *product,
                            const apn_segment *segment, int span, ptrdiff_t offset,
                            const float *weights, const char **ahead)
{
    const float *from[APN_TILE_PIXELS];
    UNROLLED (p, pixels) {
        from[p] = segment->pixels[p];
    }

    weights += segment->tap * product->depth * vectors * LANES;
    do {
        APN_REREAD();
        ptrdiff_t k = offset;
        for (ptrdiff_t end = offset + BYTES(product->aligned_depth); k != end; k += BYTES(4)) {
            if (takes_pairs(pixels, vectors)) {
                add_pairs(sums, pixels, from, k, weights);
            } else {
                add_channels(sums, pixels, vectors, from, &k, 4, true, weights);
            }
            fetch_ahead(pixels, vectors, product, ahead);
            weights += 4 * vectors * LANES;
        }

        APN_REREAD();
        for (int rest = product->depth - product->aligned_depth; rest > 0; rest -= 3) {
            add_channels(sums, pixels, vectors, from, &k, rest, false, weights);
            weights += APN_MIN(rest, 3) * vectors * LANES;
            k += BYTES(3);
        }
        offset += BYTES(product->tap_step);
    } while (--span);
}

APN_INLINE void store_tile(const vec *sums, int pixels, int vectors, const apn_tile *tile,
                           ptrdiff_t offset, bool whole, int last_lanes)
{
    UNROLLED (p, pixels) {
        float *to = tile->output[p] + offset;
        UNROLLED (v, vectors - 1) {
            vec_store(to + v * LANES, sums[p * vectors + v]);
        }
        if (whole) {
            vec_store(to + (vectors - 1) * LANES, sums[(p + 1) * vectors - 1]);
        } else {
            vec_store_part(to + (vectors - 1) * LANES, sums[(p + 1) * vectors - 1], last_lanes);
        }
    }
}

APN_INLINE void store_sums(vec *sums, int pixels, int vectors, const apn_product *product,
                           const apn_tile *tile, ptrdiff_t offset)
{
    if (product->residual) {
        UNROLLED (p, pixels) {
            UNROLLED (v, vectors) {
                vec residual = vec_load(tile->residual[p] + offset + v * LANES);
                sums[p * vectors + v] = vec_add(sums[p * vectors + v], residual);
            }
        }
    }
    activate_tile(sums, pixels, vectors, &product->finish.activation, product->channel);

    if (LANES == 1 || product->last_lanes == LANES) {
        store_tile(sums, pixels, vectors, tile, offset, true, LANES);
    } else {
        store_tile(sums, pixels, vectors, tile, offset, false, product->last_lanes);
    }
}

APN_INLINE void start_sums(vec *sums, int pixels, int vectors, const float *bias)
{
    int sets = takes_pairs(pixels, vectors) ? 3 : sets_of(pixels);
    UNROLLED (v, vectors) {
        vec first = vec_load(bias + v * LANES);
        UNROLLED (p, pixels * sets) {
            sums[p * vectors + v] = p < pixels ? first : vec_zero();
        }
    }
}

APN_INLINE void multiply(int pixels, int vectors, apn_product *product, const apn_tile *tile)
{
    const apn_segment *end = tile->segments + tile->segment_count;
    const float *weights = product->weights;
    const char *ahead = product->ahead;
    ptrdiff_t input_offset = BYTES(product->input_offset);
    ptrdiff_t output_offset = product->output_offset;

    for (int left = tile->repeats; left > 0; left--) {
        vec sums[MOST_SUMS];
        start_sums(sums, pixels, vectors, product->finish.bias + product->channel);
        for (const apn_segment *segment = tile->segments; segment < end; segment++) {
            add_segment(sums, pixels, vectors, product, segment, tile->span, input_offset, weights,
                        &ahead);
        }
        UNROLLED (v, (sets_of(pixels) - 1) * vectors) {
            sums[v] = vec_add(sums[v], sums[vectors + v]);
        }
        if (takes_pairs(pixels, vectors)) {
            join_pairs(sums, pixels);
        }

        store_sums(sums, pixels, vectors, product, tile, output_offset);
        input_offset += BYTES(product->input_step);
        output_offset += product->output_step;
        weights += product->weight_step;
    }
    product->ahead = ahead;
}

#define DEFINE(pixels, vectors)                                                                    \
    static void product_##pixels##x##vectors(apn_product *product, const apn_tile *tile)           \
    {                                                                                              \
        multiply(pixels, vectors, product, tile);                                                  \
    }
PRODUCT_TILES(DEFINE)

#define ENTRY(pixels, vectors) [(pixels)-1][(vectors)-1] = product_##pixels##x##vectors,
apn_product_kernels APN_TIER(apn_products) = {PRODUCT_TILES(ENTRY)};
