/* Separable resampling: stored rows or columns are blended into a line, which is then filtered. */
#include "base/numbers.h"
#include "frame/state.h"

/* The stored pixels along a line that the input's row reads. The first is even, as pairs of pixels
 * may share their chroma. */
static apn_blend wanted_pixels(const apn_tap_table *columns)
{
    int first = columns->first[0];
    int last = columns->first[columns->end - columns->begin - 1];
    return (apn_blend){.begin = APN_MIN(first, last) & ~1,
                       .end = APN_MAX(first, last) + columns->width};
}

static apn_blend blend_for_row(const apn_sampler *sampler, const apn_tap_table *columns, int y)
{
    const apn_tap_table *rows = &sampler->rows;
    size_t sample = (size_t)(y - rows->begin);

    apn_blend blend = wanted_pixels(columns);
    blend.weights = rows->weights + sample * rows->width;
    blend.first = rows->first[sample];
    blend.count = rows->width;

    while (blend.weights[0] == 0) {
        blend.weights++;
        blend.first++;
        blend.count--;
    }
    while (blend.weights[blend.count - 1] == 0) {
        blend.count--;
    }
    return blend;
}

/* `origin` is the stored pixel with which the line starts. */
APN_INLINE void filter_taps(const apn_sampler *sampler, const apn_tap_table *columns, apn_line line,
                            int origin, int width, bool swap, float *pixels)
{
    const int *first = columns->first;
    const float *weights = columns->weights;
    int samples = columns->end - columns->begin;
    quad gain = sampler->gain;
    quad bias = sampler->bias;

    for (int i = 0; i < samples; i++) {
        const float *pixel = line.pixels + (first[i] - origin) * line.step;
        quad sum = quad_load(pixel) * weights[0];

#pragma GCC unroll 4
        for (int tap = 1; tap < width; tap++) {
            sum += quad_load(pixel + tap * line.step) * weights[tap];
        }

        quad_store(pixels, apn_normalise(sum, swap, gain, bias));
        pixels += 4;
        weights += width;
    }
}

APN_INLINE void copy_line(const apn_sampler *sampler, const apn_tap_table *columns, apn_line line,
                          int origin, bool swap, float *pixels)
{
    ptrdiff_t samples = columns->end - columns->begin;
    const float *first = line.pixels + (columns->first[0] - origin) * line.step;
    ptrdiff_t step = columns->direction * line.step;
    quad gain = sampler->gain;
    quad bias = sampler->bias;

#pragma GCC unroll 4
    for (ptrdiff_t i = 0; i < samples; i++) {
        quad pixel = quad_load(first + i * step);
        quad_store(pixels + 4 * i, apn_normalise(pixel, swap, gain, bias));
    }
}

APN_INLINE void filter_line(const apn_sampler *sampler, const apn_tap_table *columns, apn_line line,
                            int origin, bool swap, float *pixels)
{
    int width = columns->width;

    if (columns->direction != 0) {
        copy_line(sampler, columns, line, origin, swap, pixels);
    } else if (width == 2) {
        filter_taps(sampler, columns, line, origin, 2, swap, pixels);
    } else if (width == 3) {
        filter_taps(sampler, columns, line, origin, 3, swap, pixels);
    } else if (width == 4) {
        filter_taps(sampler, columns, line, origin, 4, swap, pixels);
    } else {
        filter_taps(sampler, columns, line, origin, width, swap, pixels);
    }
}

static void fill_pixels(const apn_sampler *sampler, float *row, int begin, int end)
{
    quad fill = sampler->fill;
    for (int x = begin; x < end; x++) {
        quad_store(row + 4 * x, fill);
    }
}

/* The taps of samples [left, right), which are numbered from 0 again. Some must be on the picture.
 */
static apn_tap_table taps_between(const apn_tap_table *all, int left, int right)
{
    apn_tap_table taps = *all;
    int skipped = APN_MAX(left - all->begin, 0);
    taps.begin = all->begin + skipped - left;
    taps.end = APN_MIN(all->end, right) - left;
    taps.first += skipped;
    taps.weights += (size_t)skipped * all->width;
    return taps;
}

void apn_resample_row(const apn_sampler *sampler, int y, int left, int right, float *row,
                      float *scratch)
{
    if (y < sampler->rows.begin || y >= sampler->rows.end ||
        APN_MAX(left, sampler->columns.begin) >= APN_MIN(right, sampler->columns.end)) {
        fill_pixels(sampler, row, 0, right - left);
        return;
    }

    apn_tap_table taps = taps_between(&sampler->columns, left, right);
    const apn_tap_table *columns = &taps;
    fill_pixels(sampler, row, 0, columns->begin);
    fill_pixels(sampler, row, columns->end, right - left);

    apn_blend blend = blend_for_row(sampler, columns, y);
    apn_line line = sampler->turned ? apn_blend_columns(sampler, &blend, scratch)
                                    : apn_blend_rows(sampler, &blend, scratch);

    if (line.blue_first != (sampler->feed.order == APUNN_ORDER_BGR)) {
        filter_line(sampler, columns, line, blend.begin, true, row + 4 * columns->begin);
    } else {
        filter_line(sampler, columns, line, blend.begin, false, row + 4 * columns->begin);
    }
}

size_t apn_resample_floats(const apn_sampler *sampler)
{
    if (sampler->columns.begin == sampler->columns.end) {
        return 0;
    }

    apn_blend blend = wanted_pixels(&sampler->columns);
    return apn_blend_floats(sampler, blend.end - blend.begin);
}
