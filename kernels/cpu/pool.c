/* Maximum and average pooling, over windows and over whole images. */
#include "kernels/cpu/sliding.h"

#include <math.h>

enum { BLOCK = 4 };

APN_INLINE vec neutral(bool maximum)
{
    return vec_splat(maximum ? -INFINITY : 0.0f);
}

APN_INLINE vec merge(bool maximum, vec so_far, vec value)
{
    return maximum ? vec_larger(value, so_far) : vec_add(so_far, value);
}

/* Pools `count` outputs from `x` on, each over `taps` columns from its tap `first`. */
APN_INLINE void pool_block(bool maximum, int count, int taps, const apn_window_row *row, int x,
                           int first, float scale)
{
    const apn_window_axis *axis = &row->x;
    ptrdiff_t tap_step = axis->dilation * row->input_stride;
    ptrdiff_t pixel_step = axis->stride * row->input_stride;
    ptrdiff_t start =
        (axis->origin + x * axis->stride + first * axis->dilation) * row->input_stride;
    int rows = taps ? row->rows : 0;

    for (ptrdiff_t c = row->channels.begin; c < row->channels.end; c += LANES) {
        vec results[BLOCK];
        UNROLLED (i, count) {
            results[i] = neutral(maximum);
        }

        for (int y = 0; y < rows; y++) {
            const float *from = row->input[y * row->row_step] + start + c;

            for (int tap = 0; tap < taps; tap++) {
                UNROLLED (i, count) {
                    vec value = vec_load(from + tap * tap_step + i * pixel_step);
                    results[i] = merge(maximum, results[i], value);
                }
            }
        }

        float *to = row->output + x * row->output_stride + c;
        ptrdiff_t stride = row->output_stride;
        ptrdiff_t room = row->channels.end - c;
        UNROLLED (i, count) {
            vec result = maximum ? results[i] : vec_mul(results[i], vec_splat(scale));
            vec_store_up_to(to + i * stride, result, room);
        }
    }
}

static float average_scale(const apn_pooling *pooling, int x)
{
    apn_span taps = apn_axis_taps(&pooling->columns, x);
    float count = (float)pooling->rows * (float)(taps.end - taps.begin);
    return count > 0 ? 1.0f / count : 0.0f;
}

APN_INLINE void pool_row(bool maximum, const apn_window_row *row, const apn_pooling *pooling)
{
    apn_span inner = row->x.inner;
    if (inner.end - inner.begin < BLOCK) {
        inner.end = inner.begin;
    }

    /* The last block moves back to end with the inner columns, and so repeats a few. */
    float scale = maximum ? 1.0f : average_scale(pooling, inner.begin);
    for (int x = inner.begin; x < inner.end; x += BLOCK) {
        pool_block(maximum, BLOCK, row->x.taps, row, APN_MIN(x, inner.end - BLOCK), 0, scale);
    }

    for (int i = 0; i < row->x.count - (inner.end - inner.begin); i++) {
        int x = i < inner.begin ? i : i + (inner.end - inner.begin);
        apn_span seen = apn_axis_taps(&row->x, x);
        pool_block(maximum, 1, seen.end - seen.begin, row, x, seen.begin,
                   maximum ? 1.0f : average_scale(pooling, x));
    }
}

/* The maximum over `size` rows at one offset in bytes. */
APN_INLINE vec column_maximum(int size, const float *const *rows, ptrdiff_t offset)
{
    vec top = vec_load(bytes_on(rows[0], offset));
    vec second = vec_load(bytes_on(rows[1], offset));
    return size == 3 ? vec_largest(top, second, vec_load(bytes_on(rows[2], offset)))
                     : vec_larger(top, second);
}

/* A window's maximum, from that of its `first` column and the offsets of the next two. It leaves
 * the third column's in `first`, as the next window starts there. */
APN_INLINE vec window_maximum(int size, const float *const *rows, vec *first, ptrdiff_t second,
                              ptrdiff_t third)
{
    vec before = *first;
    *first = column_maximum(size, rows, third);
    if (size == 3) {
        return vec_largest(before, column_maximum(size, rows, second), *first);
    }
    return vec_largest(before, vec_load(bytes_on(rows[0], second)),
                       vec_load(bytes_on(rows[1], second)));
}

/* One vector of channels. Padding repeats its neighbour, and only the last window can reach it. */
APN_INLINE void halve_vector(int size, const apn_window_row *row, const float *const *rows,
                             apn_span outputs, ptrdiff_t channel, bool whole)
{
    ptrdiff_t step = BYTES(row->input_stride);
    ptrdiff_t room = whole ? LANES : APN_MIN(row->channels.end - channel, LANES - 1);
    int start = row->x.origin + 2 * outputs.begin;
    ptrdiff_t offset = BYTES(channel) + (start + 1) * step;
    ptrdiff_t last = BYTES(channel) + (row->x.size - 1) * step;
    float *to = row->output + outputs.begin * row->input_stride + channel;
    vec first = column_maximum(size, rows, start < 0 ? offset : offset - step);

    for (int left = outputs.end - outputs.begin; left > 1; left--) {
        vec_store_up_to(to, window_maximum(size, rows, &first, offset, offset + step), room);
        to = bytes_on(to, step);
        offset += 2 * step;
    }

    vec result =
        window_maximum(size, rows, &first, APN_MIN(offset, last), APN_MIN(offset + step, last));
    vec_store_up_to(to, result, room);
}

/* Maxima of 2x2 and 3x3 with a stride of 2, which are nearly all that networks use. */
APN_INLINE void halve_row(int size, const apn_window_row *row)
{
    const float *rows[3];
    UNROLLED (y, size) {
        rows[y] = row->input[APN_MIN(y, row->rows - 1) * row->row_step];
    }

    int stretch = stretch_of(2 * row->input_stride, row->x.count);
    for (apn_span outputs = {0, 0}; next_stretch(&outputs, stretch, row->x.count);) {
        ptrdiff_t c = row->channels.begin;
        for (; c + LANES <= row->channels.end; c += LANES) {
            halve_vector(size, row, rows, outputs, c, true);
        }
        if (c < row->channels.end) {
            halve_vector(size, row, rows, outputs, c, false);
        }
    }
}

static bool halves(const apn_window_row *row, int size)
{
    const apn_window_axis *x = &row->x;
    return x->taps == size && x->stride == 2 && x->dilation == 1 && x->origin >= -1 &&
           x->origin + 2 * (x->count - 1) < x->size && row->rows > 0 && row->rows <= size;
}

void APN_TIER(apn_pool)(const apn_window_row *row, const apn_pooling *pooling)
{
    if (pooling->kind == APN_POOL_AVERAGE) {
        pool_row(false, row, pooling);
    } else if (halves(row, 2)) {
        halve_row(2, row);
    } else if (halves(row, 3)) {
        halve_row(3, row);
    } else {
        pool_row(true, row, pooling);
    }
}

APN_INLINE vec reduce_row(bool maximum, const float *from, int count, ptrdiff_t stride)
{
    vec even = neutral(maximum);
    vec odd = neutral(maximum);

    for (int x = 0; x + 1 < count; x += 2) {
        even = merge(maximum, even, vec_load(from + x * stride));
        odd = merge(maximum, odd, vec_load(from + (x + 1) * stride));
    }
    if (count % 2) {
        even = merge(maximum, even, vec_load(from + (count - 1) * stride));
    }
    return merge(maximum, even, odd);
}

/* Goes row by row, so that memory is read once and sums of large images stay accurate. */
APN_INLINE void reduce_image(bool maximum, const apn_window_row *row)
{
    vec scale = vec_splat(1.0f / ((float)row->rows * (float)row->x.size));

    for (int y = 0; y < row->rows; y++) {
        for (ptrdiff_t c = row->channels.begin; c < row->channels.end; c += LANES) {
            float *to = row->output + c;
            ptrdiff_t room = row->channels.end - c;
            vec result = reduce_row(maximum, row->input[y] + c, row->x.size, row->input_stride);
            if (y > 0) {
                result = merge(maximum, vec_load_up_to(to, room), result);
            }
            if (!maximum && y == row->rows - 1) {
                result = vec_mul(result, scale);
            }
            vec_store_up_to(to, result, room);
        }
    }
}

void APN_TIER(apn_global_pool)(const apn_window_row *row, apn_pool_kind kind)
{
    if (kind == APN_POOL_MAX) {
        reduce_image(true, row);
    } else {
        reduce_image(false, row);
    }
}
