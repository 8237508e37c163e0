/* Transposed convolution. The output is cut into cells of stride by stride pixels. Pixels at one
 * position in their cells, a phase, meet the same taps; each work-group has one phase, so it spends
 * nothing on the other taps. The band's places are its cells. */
#include "tile.cl"

KERNEL transposed(const apn_arguments a, global const float *restrict constants,
                  global float *restrict output, global const float *restrict input,
                  global const float *restrict residual)
{
    int first = item_number() * PIXELS;
    if (first >= a.count) {
        return;
    }

    int block = divide((int)get_group_id(1), a.parts);
    int phase = (int)get_group_id(1) - block * a.parts.divisor;
    int channel = block * CHANNELS;
    apn_pair start = {a.first_row + phase / a.stride.x, phase % a.stride.x};

    int offsets[PIXELS];
    place cells[PIXELS];

#pragma unroll
    for (int p = 0; p < PIXELS; p++) {
        cells[p] = locate_pixel(&a, first + p);
        cells[p].y -= a.first_row;

        int y = start.y + cells[p].y * a.stride.y;
        int x = start.x + cells[p].x * a.stride.x;
        bool real = first + p < a.count && y < a.end_row && x < a.output.width;
        offsets[p] = real ? offset_of(a.output, cells[p].image, y, x) : NOWHERE;
    }

    vector sums[PIXELS];
    start_tile(sums, constants + channel);
    input += a.input.offset + first_input(&a, channel);
    global const vector *filter =
        (global const vector *)(constants + a.filter_at + channel * a.size.y * a.size.x * a.depth);

#pragma unroll 1
    for (int tap_y = 0; tap_y < a.size.y; tap_y++) {
        int reach_y = start.y + a.pad.y - tap_y * a.dilation.y;

#pragma unroll 1
        for (int tap_x = 0; tap_x < a.size.x && reach_y % a.stride.y == 0; tap_x++) {
            int reach_x = start.x + a.pad.x - tap_x * a.dilation.x;
            if (reach_x % a.stride.x != 0) {
                continue;
            }

            global const float *sources[PIXELS];

#pragma unroll
            for (int p = 0; p < PIXELS; p++) {
                int y = cells[p].y + reach_y / a.stride.y;
                int x = cells[p].x + reach_x / a.stride.x;
                bool real =
                    offsets[p] != NOWHERE && inside(y, a.input.height) && inside(x, a.input.width);
                sources[p] = real ? input + offset_of(a.input, cells[p].image, y, x)
                                  : constants + a.zeros_at;
            }

            accumulate(sums, sources, 0, filter + (tap_y * a.size.x + tap_x) * a.depth, a.depth);
        }
    }

    store_tile(&a, sums, offsets, channel, lanes_from(&a, channel), constants, output, residual);
}
