/* Convolution with a 1x1 filter, a stride of 1 and no padding: a matrix product. */
#include "tile.cl"

KERNEL pointwise(const apn_arguments a, WEIGHTS float *restrict constants,
                 global float *restrict output, global const float *restrict input,
                 global const float *restrict residual)
{
    int first = item_number() * PIXELS;
    if (first >= a.count) {
        return;
    }

    int channel = (int)get_group_id(1) * CHANNELS;
    global const float *sources[PIXELS];

#pragma unroll
    for (int p = 0; p < PIXELS; p++) {
        int pixel = pixel_in_output(&a, min(first + p, a.count - 1));
        sources[p] = input + a.input.offset + pixel * a.input.pixel;
    }

    vector sums[PIXELS];
    start_tile(sums, constants + channel);
    accumulate(&a, sums, sources, 0, first_input(&a, channel),
               (WEIGHTS vector *)(constants + a.constants.filter_at + channel * a.depth), 0);
    store_run(&a, sums, first, channel, constants, output, residual);
}
