/* Maximum and average pooling of bytes. A global pool is one window that covers its image. */
#include "kernels/cpu/byte_tile.h"

/* The taps of one output that are not padding, at one vector of channels. */
typedef struct pooled_taps {
    ptrdiff_t first, step;
    int count;
} pooled_taps;

APN_INLINE ivec largest_of(const apn_byte_pooling *row, pooled_taps taps)
{
    ivec largest = ivec_splat(0);
    for (int y = 0; y < row->rows; y++) {
        const uint8_t *from = row->input[y * row->row_step] + taps.first;
        for (int i = 0; i < taps.count; i++, from += taps.step) {
            largest = bytes_max(largest, ivec_load(from));
        }
    }
    return largest;
}

APN_INLINE void add_words(vec *sums, ivec words[2], int count, int zero_point)
{
    vec part[TILE];
    centre_words(part, words, (float)(count * zero_point));
    UNROLLED (v, TILE) {
        sums[v] = vec_add(sums[v], part[v]);
    }
    words[0] = words[1] = ivec_splat(0);
}

/* Adds in words for as long as they hold the sum. */
APN_INLINE void sum_of(vec *sums, const apn_byte_pooling *row, pooled_taps taps)
{
    ivec words[2] = {ivec_splat(0), ivec_splat(0)};
    int count = 0;
    UNROLLED (v, TILE) {
        sums[v] = vec_zero();
    }

    for (int y = 0; y < row->rows; y++) {
        const uint8_t *from = row->input[y * row->row_step] + taps.first;
        for (int i = 0; i < taps.count; i++, from += taps.step) {
            ivec bytes = ivec_load(from);
            words[0] = ivec_wrapping_add(words[0], bytes_zip_low(bytes, ivec_splat(0)));
            words[1] = ivec_wrapping_add(words[1], bytes_zip_high(bytes, ivec_splat(0)));
            if (++count == MOST_SUMMED_BYTES) {
                add_words(sums, words, count, row->from.zero_point);
                count = 0;
            }
        }
    }
    add_words(sums, words, count, row->from.zero_point);
}

APN_INLINE ivec scaled(const apn_byte_pooling *row, vec *values, float factor)
{
    UNROLLED (v, TILE) {
        values[v] = vec_mul(values[v], vec_splat(factor));
    }
    return round_centred(values, row->to.zero_point);
}

__attribute__((noinline)) static ivec rescaled(const apn_byte_pooling *row, ivec bytes,
                                               float factor)
{
    vec values[TILE];
    centre_bytes(values, bytes, (float)row->from.zero_point);
    return scaled(row, values, factor);
}

static void pool_pixel(const apn_byte_pooling *row, int x)
{
    apn_span inside = apn_axis_taps(&row->x, x);
    ptrdiff_t column = row->x.origin + x * row->x.stride + inside.begin * row->x.dilation;
    pooled_taps taps = {0, row->x.dilation * row->stride, inside.end - inside.begin};
    bool averages = row->pooling.kind == APN_POOL_AVERAGE;
    bool rescales = taps.count && row->rows && !apn_same_format(row->from, row->to);

    apn_span counted = apn_axis_taps(&row->pooling.columns, x);
    int count = averages ? APN_MAX(row->pooling.rows * (counted.end - counted.begin), 1) : 1;
    float factor = row->from.scale / (row->to.scale * (float)count);

    for (int c = row->channels.begin; c < row->channels.end; c += VECTOR_BYTES) {
        taps.first = taps.count ? column * row->stride + c : 0;
        ivec bytes;
        if (averages) {
            vec sums[TILE];
            sum_of(sums, row, taps);
            bytes = scaled(row, sums, factor);
        } else {
            bytes = largest_of(row, taps);
            bytes = rescales ? rescaled(row, bytes, factor) : bytes;
        }
        store_bytes_up_to(row->output + x * row->stride + c, bytes, row->channels.end - c);
    }
}

/* The maxima of a square window, for the outputs that see no padding. */
APN_INLINE void square_maxima(const apn_byte_pooling *row, int size)
{
    const uint8_t *rows[3];
    UNROLLED (y, size) {
        rows[y] = row->input[y * row->row_step];
    }
    apn_window_axis axis = row->x;
    apn_span channels = row->channels;
    ptrdiff_t stride = row->stride;
    uint8_t *output = row->output;
    bool rescales = !apn_same_format(row->from, row->to);
    float factor = row->from.scale / row->to.scale;

    for (int c = channels.begin; c < channels.end; c += VECTOR_BYTES) {
        for (ptrdiff_t x = axis.inner.begin; x < axis.inner.end; x++) {
            ptrdiff_t first = (axis.origin + x * axis.stride) * stride + c;
            ivec largest = ivec_load(rows[0] + first);
            UNROLLED (i, size * size - 1) {
                const uint8_t *from = rows[(i + 1) / size] + first + (i + 1) % size * stride;
                largest = bytes_max(largest, ivec_load(from));
            }
            largest = rescales ? rescaled(row, largest, factor) : largest;
            store_bytes_up_to(output + x * stride + c, largest, channels.end - c);
        }
    }
}

void APN_TIER(apn_byte_pool)(const apn_byte_pooling *row)
{
    bool square = LANES > 1 && row->pooling.kind == APN_POOL_MAX && row->x.dilation == 1 &&
                  row->rows == row->x.taps && (row->rows == 2 || row->rows == 3);
    apn_span done = square ? row->x.inner : (apn_span){0, 0};

    if (square && row->rows == 2) {
        square_maxima(row, 2);
    } else if (square) {
        square_maxima(row, 3);
    }
    for (int x = 0; x < done.begin; x++) {
        pool_pixel(row, x);
    }
    for (int x = done.end; x < row->x.count; x++) {
        pool_pixel(row, x);
    }
}
