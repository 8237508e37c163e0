/* Maximum and average pooling, over windows and over whole images. */
#include "kernels/cpu/tier.h"

#include <math.h>

enum { BLOCK = 4 };

APN_INLINE vec neutral(bool maximum)
{
    return vec_splat(maximum ? -INFINITY : 0.0f);
}

APN_INLINE vec merge(bool maximum, vec so_far, vec value)
{
    return maximum ? vec_max(so_far, value) : vec_add(so_far, value);
}

/* Pools `count` outputs from `x` on, each over `taps` columns from its tap `first`. */
APN_INLINE void pool_block(bool maximum, int count, int taps, const apn_window_row *row, int x,
                           int first, float scale)
{
    const apn_axis *axis = &row->x;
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
#pragma GCC unroll 3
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

APN_INLINE void pool_row(bool maximum, int taps, const apn_window_row *row,
                         const apn_pooling *pooling)
{
    apn_span inner = row->x.inner;
    if (inner.end - inner.begin < BLOCK) {
        inner.end = inner.begin;
    }

    /* The last block moves back to end with the inner columns, and so repeats a few. */
    float scale = maximum ? 1.0f : average_scale(pooling, inner.begin);
    for (int x = inner.begin; x < inner.end; x += BLOCK) {
        pool_block(maximum, BLOCK, taps, row, APN_MIN(x, inner.end - BLOCK), 0, scale);
    }

    for (int i = 0; i < row->x.count - (inner.end - inner.begin); i++) {
        int x = i < inner.begin ? i : i + (inner.end - inner.begin);
        apn_span seen = apn_axis_taps(&row->x, x);
        pool_block(maximum, 1, seen.end - seen.begin, row, x, seen.begin,
                   maximum ? 1.0f : average_scale(pooling, x));
    }
}

void APN_TIER(apn_pool)(const apn_window_row *row, const apn_pooling *pooling)
{
    if (pooling->kind == APN_POOL_AVERAGE) {
        pool_row(false, row->x.taps, row, pooling);
    } else if (row->x.taps == 2) {
        pool_row(true, 2, row, pooling);
    } else if (row->x.taps == 3) {
        pool_row(true, 3, row, pooling);
    } else {
        pool_row(true, row->x.taps, row, pooling);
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
