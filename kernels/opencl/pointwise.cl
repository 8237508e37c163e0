/* Convolution with a 1x1 filter, a stride of 1 and no padding: a matrix product. */
#include "tile.cl"

KERNEL pointwise(const apn_arguments a, global const float *restrict constants,
                 global float *restrict output, global const float *restrict input,
                 global const float *restrict residual)
{
    int first = item_number() * PIXELS;
    if (first >= a.count) {
        return;
    }

    int channel = (int)get_group_id(1) * CHANNELS;
    int gap = a.input.image - a.rows.divisor * a.input.row;
    global const float *sources[PIXELS];
    input += address_of(a.input, 0, a.first_row, 0) + first_input(&a, channel);

#pragma unroll
    for (int p = 0; p < PIXELS; p++) {
        int pixel = min(first + p, a.count - 1);
        int image = divide(divide(pixel, a.columns), a.rows);
        sources[p] = input + (pixel * a.input.pixel + image * gap);
    }

    vector sums[PIXELS];
    start_tile(sums, constants + channel);
    accumulate(sums, sources, 0,
               (global const vector *)(constants + a.filter_at + channel * a.depth), a.depth);
    store_run(&a, sums, first, channel, constants, output, residual);
}
