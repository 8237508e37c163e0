/* Transposed convolution. The output is cut into cells of stride by stride pixels. Pixels at one
 * position in their cells, a subgrid, meet the same taps; each work-group has one subgrid, so it
 * spends nothing on the other taps. The band's places are its cells. */
#include "tile.cl"

/* `in_global` is the constants again, in the address space of the input. */
KERNEL transposed(const apn_arguments a, WEIGHTS float *restrict constants,
                  global float *restrict output, global const float *restrict input,
                  global const float *restrict residual, global const float *restrict in_global)
{
    int first = item_number() * PIXELS;
    if (first >= a.count) {
        return;
    }

    int tile = divide((int)get_group_id(1), a.parts);
    int subgrid = (int)get_group_id(1) - tile * a.parts.divisor;
    int channel = tile * CHANNELS;
    apn_cl_pair start = {a.first_row + subgrid / a.window.stride.x, subgrid % a.window.stride.x};

    int pixels[PIXELS];
    place cells[PIXELS];

#pragma unroll
    for (int p = 0; p < PIXELS; p++) {
        cells[p] = locate_pixel(&a, first + p);
        cells[p].y -= a.first_row;

        int y = start.y + cells[p].y * a.window.stride.y;
        int x = start.x + cells[p].x * a.window.stride.x;
        bool real = first + p < a.count && y < a.end_row && x < a.output.width;
        pixels[p] = real ? pixel_number(a.output, cells[p].image, y, x) : NOWHERE;
    }

    vector sums[PIXELS];
    start_tile(sums, constants + channel);
    input += a.input.offset;
    global const float *zeros = in_global + a.constants.zeros_at;
    WEIGHTS vector *filter =
        (WEIGHTS vector *)(constants + a.constants.filter_at +
                           channel * a.window.size.y * a.window.size.x * a.depth);

#pragma unroll 1
    for (int tap_y = 0; tap_y < a.window.size.y; tap_y++) {
        int reach_y = start.y + a.window.pad.y - tap_y * a.window.dilation.y;

#pragma unroll 1
        for (int tap_x = 0; tap_x < a.window.size.x && reach_y % a.window.stride.y == 0; tap_x++) {
            int reach_x = start.x + a.window.pad.x - tap_x * a.window.dilation.x;
            if (reach_x % a.window.stride.x != 0) {
                continue;
            }

            global const float *sources[PIXELS];

#pragma unroll
            for (int p = 0; p < PIXELS; p++) {
                int y = cells[p].y + reach_y / a.window.stride.y;
                int x = cells[p].x + reach_x / a.window.stride.x;
                bool real =
                    pixels[p] != NOWHERE && inside(y, a.input.height) && inside(x, a.input.width);
                sources[p] = real ? input + offset_of(a.input, cells[p].image, y, x) : zeros;
            }

            accumulate(&a, sums, sources, 0, first_input(&a, channel),
                       filter + (tap_y * a.window.size.x + tap_x) * a.depth, zeros);
        }
    }

    store_tile(&a, sums, pixels, channel, lanes_from(&a, channel), constants, output, residual);
}
