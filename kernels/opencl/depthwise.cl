/* Depthwise convolution. A tile is a run of pixels in one row, and neighbouring work-items take
 * neighbouring channels. With SLIDE set, the filter is three wide with that stride, and each input
 * column is loaded once for all the pixels that see it. */
#include "tile.cl"

INLINE vector load_column(int element, const apn_arguments *a, global const float *row, int x,
                          int channel, global const float *zeros)
{
    bool real = inside(x, a->input.width);
    return load_lanes_as(element, a->input, real ? row + x * a->input.pixel : zeros, channel,
                         CHANNELS, !real);
}

INLINE void accumulate_row(int element, const apn_arguments *a, vector *sums,
                           global const float *row, int left, int channel,
                           global const float *filter, global const float *zeros)
{
    int step = lanes_of(a->input);

#if SLIDE
    vector taps[3];

#pragma unroll
    for (int tap = 0; tap < 3; tap++) {
        taps[tap] = load_vector(filter + tap * step);
    }

#pragma unroll
    for (int column = 0; column < (PIXELS - 1) * SLIDE + 3; column++) {
        vector x = load_column(element, a, row, left + column, channel, zeros);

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
    for (int tap = 0; tap < a->window.size.x; tap++) {
        vector weight = load_vector(filter + tap * step);

#pragma unroll
        for (int p = 0; p < PIXELS; p++) {
            int x = left + p * a->window.stride.x + tap * a->window.dilation.x;
            sums[p] = mad(load_column(element, a, row, x, channel, zeros), weight, sums[p]);
        }
    }
#endif
}

INLINE void accumulate_rows(int element, const apn_arguments *a, vector *sums, place at,
                            int channel, global const float *constants, global const float *input)
{
    global const float *filter = constants + a->constants.filter_at + channel;

#pragma unroll 1
    for (int tap = 0; tap < a->window.size.y; tap++) {
        int y = at.y * a->window.stride.y - a->window.pad.y + tap * a->window.dilation.y;
        if (inside(y, a->input.height)) {
            accumulate_row(element, a, sums, input + address_of(a->input, at.image, y, 0),
                           at.x * a->window.stride.x - a->window.pad.x, channel,
                           filter + tap * a->window.size.x * lanes_of(a->input),
                           constants + a->constants.zeros_at);
        }
    }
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
    int channel = min(at.channel, lanes_of(a.output) - CHANNELS);
    lanes used = {at.channel - channel, CHANNELS};
    at.x *= PIXELS;

    vector sums[PIXELS];
    start_tile(sums, constants + channel);
    WITH_ELEMENT(element_of(a.input),
                 accumulate_rows(element, &a, sums, at, channel, constants, input))

    int pixels[PIXELS];

#pragma unroll
    for (int p = 0; p < PIXELS; p++) {
        pixels[p] =
            at.x + p < a.output.width ? pixel_number(a.output, at.image, at.y, at.x + p) : NOWHERE;
    }

    store_tile(&a, sums, pixels, channel, used, constants, output, residual);
}
