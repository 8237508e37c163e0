/* The 3x3 depthwise filter on bytes for x86, which needs no braids: it rolls along the row with the
 * last columns in registers, and so takes little more than half the instructions. */
#include "kernels/cpu/byte_tile.h"

#if ROLLED_CHANNELS(HAS_DOT)

enum {
    CHANNELS = ROLLED_CHANNELS(HAS_DOT),
    VECTORS = CHANNELS / LANES,
    PIXELS = TILE / VECTORS, /* that are packed together */
    SWEEP_BYTES = 4 * APN_MOST_BYTES
};

/* What the braids would hold at one column. Without dot products the third row is `across`, paired
 * with the column before. */
typedef struct rolled_column {
    ivec down[VECTORS], across[VECTORS];
    ivec third;
} rolled_column;

typedef struct byte_roller {
    const uint8_t *rows[3];
    size_t offset, end; /* of the next column and of the row's end; one on the left wraps round */
    ptrdiff_t stride;
    ivec padding; /* the zero point in each of a lane's inputs */
    rolled_column columns[3];
#if LANES == 16
    lane_masks masks;
#endif
} byte_roller;

#if LANES == 16 && HAS_DOT

APN_INLINE void load_column(rolled_column *column, const byte_roller *roll)
{
    column->down[0] = interleave_sixteen(roll->rows, (ptrdiff_t)roll->offset, 3, roll->masks);
}

#else

/* Bytes as words, in the order in which zipping them gives the channels in theirs. */
APN_INLINE ivec load_for_zipping(const uint8_t *from)
{
#if LANES == 16
    __m256i bytes = _mm256_permutevar8x32_epi32(_mm256_loadu_si256((const void *)from),
                                                _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    return (ivec)_mm512_cvtepu8_epi16(bytes);
#elif LANES == 8
    word_vec order = (word_vec){0, 1, 2, 3, 8, 9, 10, 11, 4, 5, 6, 7, 12, 13, 14, 15} | INT16_MIN;
    native bytes = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)from));
    return (ivec)_mm256_shuffle_epi8(bytes, (native)order);
#else
    return ivec_load_words(from);
#endif
}

APN_INLINE void load_column(rolled_column *column, const byte_roller *roll)
{
    ivec first = load_for_zipping(roll->rows[0] + roll->offset);
    ivec second = load_for_zipping(roll->rows[1] + roll->offset);
    column->third = load_for_zipping(roll->rows[2] + roll->offset);
    if (HAS_DOT) {
        first |= (ivec)((wrapping_vec)second << 8);
        second = column->third;
    }
    column->down[0] = words_zip_low(first, second);
    column->down[1] = words_zip_high(first, second);
}

#endif

APN_INLINE void advance(byte_roller *roll)
{
    rolled_column *columns = roll->columns;
    columns[0] = columns[1];
    columns[1] = columns[2];

    if (__builtin_expect(roll->offset < roll->end, 1)) {
        load_column(&columns[2], roll);
    } else {
        UNROLLED (v, VECTORS) {
            columns[2].down[v] = roll->padding;
        }
        columns[2].third = roll->padding;
    }
    columns[2].across[0] = words_zip_low(columns[1].third, columns[2].third);
    columns[2].across[VECTORS - 1] = words_zip_high(columns[1].third, columns[2].third);
    roll->offset += roll->stride;
    APN_OPAQUE(roll->offset);
}

/* One vector of the output under the present columns. `at` is its place in a chunk. */
APN_INLINE vec weigh(const byte_roller *roll, int v, const char *at)
{
    const char *weights = at + sizeof(apn_chunk_finish);
    ivec sum = *(const ivec *)(at + offsetof(apn_chunk_finish, starts));

    UNROLLED (sweep, 5 - 2 * HAS_DOT) {
        ivec weight = *(const ivec *)(weights + sweep * SWEEP_BYTES);
        ivec inputs = sweep < 3 ? roll->columns[sweep].down[v] : roll->columns[sweep - 2].across[v];
#if HAS_DOT
        sum = ivec_dot_quads(sum, inputs, weight);
#else
        sum += multiply_pairs(inputs, weight);
        __asm__ volatile("" : "+v"(sum)); /* or every product is made first, and spills */
#endif
    }
    vec value = vec_from_integers(sum);
    vec factor = *(const vec *)(at + offsetof(apn_chunk_finish, factors));
#if HAS_DOT
    return vec_fma(value, factor, *(const vec *)(at + offsetof(apn_chunk_finish, offsets)));
#else
    return vec_mul(value, factor);
#endif
}

/* The constant `pixel` of a tile. */
APN_INLINE void store_pixel(uint8_t *to, ivec tile, int pixel)
{
#if LANES == 4
    if (pixel) {
        _mm_storeh_pi((__m64 *)to, (__m128)tile);
    } else {
        _mm_storeu_si64(to, (native)tile);
    }
#elif LANES == 8
    _mm_storeu_si128((void *)to, pixel ? _mm256_extracti128_si256((native)tile, 1)
                                       : _mm256_castsi256_si128((native)tile));
#elif HAS_DOT
    _mm_storeu_si128((void *)to, pixel == 0   ? _mm512_castsi512_si128((native)tile)
                                 : pixel == 1 ? _mm512_extracti32x4_epi32((native)tile, 1)
                                 : pixel == 2 ? _mm512_extracti32x4_epi32((native)tile, 2)
                                              : _mm512_extracti32x4_epi32((native)tile, 3));
#else
    _mm256_storeu_si256((void *)to, pixel ? _mm512_extracti64x4_epi64((native)tile, 1)
                                          : _mm512_castsi512_si256((native)tile));
#endif
}

/* Returns the last tile, of which it has not stored the last pixel. */
APN_INLINE ivec roll_channels(const apn_byte_rolling *row, int step, int channel,
                              const char *restrict at)
{
    ptrdiff_t stride = row->stride;
    uint8_t *restrict to = row->output + channel;
    int zero_point = row->zero_point;
    bool clamps = row->range.low > 0 || row->range.high < UINT8_MAX;
    byte_roller roll = {
        .rows = {row->rows[0] + channel, row->rows[1] + channel, row->rows[2] + channel},
        .offset = (size_t)(row->origin * stride),
        .end = (size_t)(row->size * stride),
        .stride = stride,
        .padding =
            ivec_splat((int32_t)(row->input_zero_point * (HAS_DOT ? 0x01010101u : 0x00010001u)))};
#if LANES == 16
    roll.masks = masks_for(1);
#endif
    UNROLLED (y, 3) {
        APN_OPAQUE(roll.rows[y]);
    }
    UNROLLED (i, 3 - step) {
        advance(&roll);
    }

    for (int left = row->count;; left -= PIXELS) {
        ivec results[TILE];
        UNROLLED (pixel, PIXELS) {
            UNROLLED (i, step) {
                advance(&roll);
            }
            if (LANES < 16) {
                APN_OPAQUE(at); /* with few registers, weights are best read where they are used */
            }
            UNROLLED (v, VECTORS) {
                results[pixel * VECTORS + v] = ivec_round(weigh(&roll, v, at + v * VECTOR_BYTES));
            }
        }
        ivec tile = ivec_pack_shifted(results[0], results[1], results[2], results[3], zero_point);
        if (__builtin_expect(clamps, 0)) {
            tile = bytes_clamp(tile, &row->range);
        }

        if (left <= PIXELS) {
            UNROLLED (pixel, PIXELS - 1) {
                if (pixel + 1 < left) {
                    store_pixel(to + pixel * stride, tile, pixel);
                }
            }
            return tile;
        }
        if (LANES == 16 && stride == CHANNELS) {
            ivec_store(to, tile);
        } else {
            UNROLLED (pixel, PIXELS) {
                store_pixel(to + pixel * stride, tile, pixel);
            }
        }
        to += PIXELS * stride;
    }
}

/* From the last channels to the first. So a part-filled vector can be stored whole but in the last
 * pixel, since it runs into channels that are yet to come. */
void APN_VARIANT(apn_byte_roll)(const apn_byte_rolling *row)
{
    uint8_t *last_pixel = row->output + (ptrdiff_t)(row->count - 1) * row->stride;

    for (int c = (row->channels.end - 1) & -CHANNELS; c >= row->channels.begin; c -= CHANNELS) {
        const char *at = row->chunks + (size_t)c / APN_MOST_BYTES * row->chunk_bytes +
                         (size_t)c % APN_MOST_BYTES * sizeof(float);
        uint8_t tile[VECTOR_BYTES];
        ivec_store(tile,
                   row->step == 1 ? roll_channels(row, 1, c, at) : roll_channels(row, 2, c, at));

        const uint8_t *last = tile + (size_t)(row->count - 1) % PIXELS * CHANNELS;
        if (c + CHANNELS <= row->channels.end) {
            memcpy(last_pixel + c, last, CHANNELS);
        } else {
            memcpy(last_pixel + c, last, (size_t)(row->channels.end - c));
        }
    }
}

#endif
