/* Depthwise convolution of bytes: interleaves rows into braids, and sums sweeps over those. */
#include "kernels/cpu/byte_tile.h"

/* A lane has four bytes for a dot product, and otherwise two words. NEON cannot multiply pairs of
 * words, but can add pairs of products of bytes. It multiplies only signed by signed. */
#if HAS_DOT
enum { DEPTH = 4, WEIGHT_BYTES = 1, LOWERED = DOT_INPUT_FLIP };
#elif defined(APN_TIER_neon)
enum { DEPTH = 2, WEIGHT_BYTES = 1, LOWERED = 0x80 };
#else
enum { DEPTH = 2, WEIGHT_BYTES = 2, LOWERED = 0 };
#endif

enum {
    LANE_BYTES = DEPTH * WEIGHT_BYTES,
    TILE_VECTORS = LANE_BYTES, /* that a tile of a braid takes, or of the weights */
    SWEEP_BYTES = APN_MOST_BYTES * LANE_BYTES,
    BLOCK = 16,                       /* elements that are interleaved at a time */
    USUAL_SWEEPS = DEPTH == 4 ? 3 : 5 /* of a 3x3 filter */
};

/* With 32 registers, all that a 3x3 filter needs stays in them along the row. x86 rolls those. */
#ifdef __aarch64__
enum { HOLDS = true };
#else
enum { HOLDS = false };
#endif

#if defined(APN_TIER_neon)

APN_INLINE void interleave_block(uint8_t *to, const uint8_t *const *from, ptrdiff_t at, int sources)
{
    uint8x16_t rows[APN_MOST_INTERLEAVED];
    UNROLLED (i, DEPTH) {
        rows[i] = veorq_u8(vld1q_u8(from[APN_MIN(i, sources - 1)] + at), vdupq_n_u8(LOWERED));
    }
#if HAS_DOT
    vst4q_u8(to, (uint8x16x4_t){{rows[0], rows[1], rows[2], rows[3]}});
#else
    vst2q_u8(to, (uint8x16x2_t){{rows[0], rows[1]}});
#endif
}

#elif defined(APN_TIER_avx512)

APN_INLINE void interleave_block(uint8_t *to, const uint8_t *const *from, ptrdiff_t at, int sources)
{
    ivec_store(to, interleave_sixteen(from, at, sources, masks_for(WEIGHT_BYTES)));
}

#elif defined(APN_TIER_scalar)

APN_INLINE void interleave_block(uint8_t *to, const uint8_t *const *from, ptrdiff_t at, int sources)
{
    (void)sources;
    for (int i = 0; i < BLOCK; i++) {
        ivec_store(to + i * LANE_BYTES, (ivec)(word_vec){from[0][at + i], from[1][at + i]});
    }
}

#else

APN_INLINE void interleave_block(uint8_t *to, const uint8_t *const *from, ptrdiff_t at, int sources)
{
    __m128i rows[APN_MOST_INTERLEAVED];
    UNROLLED (i, APN_MOST_INTERLEAVED) {
        rows[i] = i < sources ? _mm_loadu_si128((const void *)(from[i] + at)) : _mm_setzero_si128();
    }

    __m128i *lanes = (__m128i *)to;
    UNROLLED (half, 2) {
        __m128i pairs =
            half ? _mm_unpackhi_epi8(rows[0], rows[1]) : _mm_unpacklo_epi8(rows[0], rows[1]);
#if HAS_DOT
        __m128i rest =
            half ? _mm_unpackhi_epi8(rows[2], rows[3]) : _mm_unpacklo_epi8(rows[2], rows[3]);
        lanes[2 * half] = _mm_unpacklo_epi16(pairs, rest);
        lanes[2 * half + 1] = _mm_unpackhi_epi16(pairs, rest);
#elif LANES == 8
        ivec_store(lanes + 2 * half, (ivec)_mm256_cvtepu8_epi16(pairs));
#else
        lanes[2 * half] = _mm_unpacklo_epi8(pairs, rows[2]);
        lanes[2 * half + 1] = _mm_unpackhi_epi8(pairs, rows[2]);
#endif
    }
}

#endif

/* Each of `count` steps takes `blocks` blocks, and leaves them `width` elements after the last. */
APN_INLINE void interleave_steps(uint8_t *to, const uint8_t *const *from, ptrdiff_t at,
                                 ptrdiff_t step, int count, int width, int blocks, int sources)
{
    for (int i = 0; i < count; i++, at += step, to += width * LANE_BYTES) {
        UNROLLED (block, blocks) {
            interleave_block(to + block * BLOCK * LANE_BYTES, from, at + block * BLOCK, sources);
        }
    }
}

APN_INLINE void interleave_run(const apn_byte_depthwise *row, const apn_braid_run *run, int channel,
                               int width, int sources)
{
    enum { WIDEST = APN_MOST_BYTES, BLOCKS = WIDEST / BLOCK };
    const uint8_t *from[] = {run->sources[0], run->sources[1], run->sources[2], run->sources[3]};
    uint8_t *to = row->braids + (ptrdiff_t)run->first * width * LANE_BYTES;
    ptrdiff_t step = row->source_step;
    int count = run->count;

    if (step == width || width == WIDEST) {
        interleave_steps(to, from, channel, step == width ? WIDEST : step,
                         (int)APN_DIVIDE_UP((unsigned)(count * width), WIDEST), WIDEST, BLOCKS,
                         sources);
        return;
    }
    for (int first = 0; first < width; first += BLOCK) {
        interleave_steps(to + first * LANE_BYTES, from, channel + first, step, count, width, 1,
                         sources);
    }
}

__attribute__((noinline)) static void interleave(const apn_byte_depthwise *row, int channel,
                                                 int width)
{
    for (const apn_braid_run *run = row->runs; run < row->runs + row->run_count; run++) {
        if (DEPTH == 4 && !run->full) {
            interleave_run(row, run, channel, width, 3);
        } else {
            interleave_run(row, run, channel, width, DEPTH);
        }
    }
}

APN_INLINE ivec load_weights(const char *weights, int vector)
{
    return ((const ivec *)weights)[vector];
}

/* Adds one of a tile's vectors of inputs, times its weights, to the sums that it has lanes for. */
APN_INLINE void add_products(ivec *sums, int vector, ivec inputs, ivec weights)
{
#if HAS_DOT
    sums[vector] = ivec_dot_quads(sums[vector], inputs, weights);
#elif defined(APN_TIER_neon)
    int16x8_t low = vmull_s8(vget_low_s8((int8x16_t)inputs), vget_low_s8((int8x16_t)weights));
    int16x8_t high = vmull_s8(vget_high_s8((int8x16_t)inputs), vget_high_s8((int8x16_t)weights));
    sums[2 * vector] = (ivec)vpadalq_s16((int32x4_t)sums[2 * vector], low);
    sums[2 * vector + 1] = (ivec)vpadalq_s16((int32x4_t)sums[2 * vector + 1], high);
#else
    sums[vector] = ivec_dot_pairs(sums[vector], inputs, weights);
#endif
}

/* Tiles that share their weights: those of the same channels along a row. */
typedef struct tile_line {
    const apn_chunk_finish *chunk;
    int first; /* of the chunk's elements */
    int width;
    uint8_t *to;
    ptrdiff_t to_step;
    int count, last_bytes;
} tile_line;

/* If it `holds`, there are USUAL_SWEEPS. */
APN_INLINE void sum_tiles(const apn_byte_depthwise *row, tile_line line, bool holds)
{
    const char *chunk = (const char *)line.chunk + line.first * sizeof(float);
    const char *weights = (const char *)(line.chunk + 1) + line.first * LANE_BYTES;
    ptrdiff_t pitch = line.width * LANE_BYTES;
    const int *sweeps = row->sweeps;
    int sweep_count = row->sweep_count;
    int zero_point = row->zero_point;

    ivec held[USUAL_SWEEPS][TILE_VECTORS];
    ptrdiff_t shifts[USUAL_SWEEPS];
    UNROLLED (sweep, holds * USUAL_SWEEPS) {
        shifts[sweep] = sweeps[sweep] * pitch;
        UNROLLED (v, TILE_VECTORS) {
            held[sweep][v] = load_weights(weights + sweep * SWEEP_BYTES, v);
        }
    }

    bool clamps = row->range.low > 0 || row->range.high < UINT8_MAX;
    const uint8_t *from = row->braids + line.first * LANE_BYTES;
    for (;; from += APN_MAX(pitch, VECTOR_BYTES * LANE_BYTES), line.to += line.to_step) {
        APN_OPAQUE(chunk);
        ivec sums[TILE];
        UNROLLED (v, TILE) {
            sums[v] = ((const ivec *)(chunk + offsetof(apn_chunk_finish, starts)))[v];
        }
        UNROLLED (sweep, holds * USUAL_SWEEPS) {
            UNROLLED (v, TILE_VECTORS) {
                add_products(sums, v, ivec_load(from + shifts[sweep] + v * VECTOR_BYTES),
                             held[sweep][v]);
            }
        }
        for (ptrdiff_t sweep = 0; !holds && sweep < sweep_count; sweep++) {
            const uint8_t *inputs = from + sweeps[sweep] * pitch;
            APN_OPAQUE(inputs);
            UNROLLED (v, TILE_VECTORS) {
                add_products(sums, v, ivec_load(inputs + v * VECTOR_BYTES),
                             load_weights(weights + sweep * SWEEP_BYTES, v));
            }
        }

        vec values[TILE];
        UNROLLED (v, TILE) {
            values[v] = vec_fma(vec_from_integers(sums[v]),
                                ((const vec *)(chunk + offsetof(apn_chunk_finish, factors)))[v],
                                ((const vec *)(chunk + offsetof(apn_chunk_finish, offsets)))[v]);
        }
        ivec bytes = round_in_order(values, zero_point);
        if (__builtin_expect(clamps, 0)) {
            bytes = bytes_clamp(bytes, &row->range);
        }

        if (--line.count == 0) {
            store_bytes_up_to(line.to, bytes, line.last_bytes);
            return;
        }
        ivec_store(line.to, bytes);
    }
}

__attribute__((noinline)) static void sum_line(const apn_byte_depthwise *row, const tile_line *line)
{
    if (HOLDS && row->sweep_count == USUAL_SWEEPS) {
        sum_tiles(row, *line, true);
    } else {
        sum_tiles(row, *line, false);
    }
}

/* A tile that holds other than consecutive bytes of the output goes through `results`. */
static void sum_chunk(const apn_byte_depthwise *row, const void *chunk, int channel, int width)
{
    int channels = APN_MIN(width, row->channels.end - channel);
    bool direct = width == row->stride || channels % VECTOR_BYTES == 0;
    tile_line line = {chunk,      0,           width, NULL, direct ? row->stride : width,
                      row->count, VECTOR_BYTES};

    if (width < VECTOR_BYTES) {
        line.to_step = VECTOR_BYTES;
        line.count = APN_DIVIDE_UP(row->count * width, VECTOR_BYTES);
        line.last_bytes = row->count * width - (line.count - 1) * VECTOR_BYTES;
    }
    for (; line.first < channels; line.first += VECTOR_BYTES) {
        line.to = (direct ? row->output + channel : row->results) + line.first;
        sum_line(row, &line);
    }

    if (!direct) {
        const apn_byte_source from[2] = {{row->results, width}, {row->results, width}};
        APN_TIER(apn_byte_move)
        (row->output + channel, row->stride, row->count, channels, APN_MOVE_COPY, from);
    }
}

static void convolve(const apn_byte_depthwise *row)
{
    const char *chunk = row->chunks;
    for (int c = row->channels.begin; c < row->channels.end; chunk += row->chunk_bytes) {
        int width = apn_chunk_width(row->stride - c, row->stride);
        interleave(row, c, width);
        sum_chunk(row, chunk, c, width);
        c += width;
    }
}

const apn_byte_depthwise_kernel APN_VARIANT(apn_byte_depthwise) = {
    .run = convolve,
    .depth = DEPTH,
    .weight_bytes = WEIGHT_BYTES,
    .lowered = LOWERED,
    .without_dot = &APN_TIER(apn_byte_depthwise),
#if ROLLED_CHANNELS(HAS_DOT)
    .roll = APN_VARIANT(apn_byte_roll),
    .rolled_channels = ROLLED_CHANNELS(HAS_DOT),
#endif
};
