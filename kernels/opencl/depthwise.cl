/* Depthwise convolution. A tile is a run of pixels in one row, and neighbouring work-items take
 * neighbouring channels. With SLIDE set, the filter is three wide with that stride, and each input
 * column is loaded once for all the pixels that see it. */
#include "tile.cl"

/* Loads from `zeros` in place of padding. */
INLINE vector load_column(const apn_arguments *a, global const float *row, int x,
                          global const float *zeros)
{
    return load_vector(inside(x, a->input.width) ? row + x * a->input.pixel : zeros);
}

INLINE void accumulate_row(const apn_arguments *a, vector *sums, global const float *row, int left,
                           global const float *filter, global const float *zeros)
{
#if SLIDE
    vector taps[3] = {load_vector(filter), load_vector(filter + a->input.pixel),
                      load_vector(filter + 2 * a->input.pixel)};

#pragma unroll
    for (int column = 0; column < (PIXELS - 1) * SLIDE + 3; column++) {
        vector x = load_column(a, row, left + column, zeros);

#pragma unroll
        for (int tap = 0; tap < 3; tap++) {
            int p = (column - tap) / SLIDE;
            if (column >= tap && (column - tap) % SLIDE == 0 && p < PIXELS) {
                sums[p] = mad(x, taps[tap], sums[p]);
            }
        }
    }
#else
#pragma unroll 1
    for (int tap = 0; tap < a->size.x; tap++) {
        vector weight = load_vector(filter + tap * a->input.pixel);

#pragma unroll
        for (int p = 0; p < PIXELS; p++) {
            int x = left + p * a->stride.x + tap * a->dilation.x;
            sums[p] = mad(load_column(a, row, x, zeros), weight, sums[p]);
        }
    }
#endif
}

KERNEL depthwise(const apn_arguments a, global const float *restrict constants,
                 global float *restrict output, global const float *restrict input,
                 global const float *restrict residual)
{
    int number = item_number();
    if (number >= a.count) {
        return;
    }

    /* A pixel's last vector is moved back to end with the pixel, and stores only its new lanes. */
    place at = locate(&a, number);
    int channel = min(at.channel, a.output.pixel - CHANNELS);
    lanes used = {at.channel - channel, CHANNELS};
    at.x *= PIXELS;

    vector sums[PIXELS];
    start_tile(sums, constants + channel);

#pragma unroll 1
    for (int tap = 0; tap < a.size.y; tap++) {
        int y = at.y * a.stride.y - a.pad.y + tap * a.dilation.y;
        if (inside(y, a.input.height)) {
            accumulate_row(&a, sums, input + address_of(a.input, at.image, y, 0) + channel,
                           at.x * a.stride.x - a.pad.x,
                           constants + a.filter_at + tap * a.size.x * a.input.pixel + channel,
                           constants + a.zeros_at);
        }
    }

    int offsets[PIXELS];

#pragma unroll
    for (int p = 0; p < PIXELS; p++) {
        offsets[p] =
            at.x + p < a.output.width ? offset_of(a.output, at.image, at.y, at.x + p) : NOWHERE;
    }

    store_tile(&a, sums, offsets, channel, used, constants, output, residual);
}
