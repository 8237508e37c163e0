/* Convolution of any filter, stride, dilation and grouping, without an im2col buffer.
 *
 * With STEM set, the input has at most four channels, and one load fetches a whole pixel. It is
 * usually a camera's frame, so it may be in any number format, whatever NARROW is. */
#include "tile.cl"

INLINE void accumulate_stem(int element, const apn_arguments *a, vector *sums,
                            global const float **sources, int shift, WEIGHTS vector *filter,
                            global const float *zeros)
{
    float4 x[PIXELS];

#pragma unroll
    for (int p = 0; p < PIXELS; p++) {
        x[p] = load_quad_as(element, a->input.format, sources[p] + shift, 0, sources[p] == zeros);
        sums[p] = mad(x[p].s0, filter[0], sums[p]);
    }

    if (a->depth > 1) {
#pragma unroll
        for (int p = 0; p < PIXELS; p++) {
            sums[p] = mad(x[p].s1, filter[1], sums[p]);
        }
    }
    if (a->depth > 2) {
#pragma unroll
        for (int p = 0; p < PIXELS; p++) {
            sums[p] = mad(x[p].s2, filter[2], sums[p]);
        }
    }
    if (a->depth > 3) {
#pragma unroll
        for (int p = 0; p < PIXELS; p++) {
            sums[p] = mad(x[p].s3, filter[3], sums[p]);
        }
    }
}

/* `first` is the band's number for the tile's first pixel. Only a stem heeds `element`. */
INLINE void accumulate_window(int element, const apn_arguments *a, vector *sums, int first,
                              int channel, global const float *input, WEIGHTS vector *filter,
                              global const float *zeros)
{
    /* A loop that reads its step from the arguments can make Intel's compiler crash. */
    int step_y = a->window.dilation.y;
    int step_x = a->window.dilation.x;
    int reach_y = (a->window.size.y - 1) * step_y;
    int reach_x = (a->window.size.x - 1) * step_x;
    int first_channel = first_input(a, channel);

    /* A CPU skips the checks for a tile that meets no padding. A wavefront nearly always does. */
    bool unpadded = SERIAL;
    int top[PIXELS];
    int left[PIXELS];
    int corner[PIXELS];
    global const float *sources[PIXELS];

#pragma unroll
    for (int p = 0; p < PIXELS; p++) {
        place at = locate_pixel(a, min(first + p, a->count - 1));
        top[p] = at.y * a->window.stride.y - a->window.pad.y;
        left[p] = at.x * a->window.stride.x - a->window.pad.x;
        corner[p] = offset_of(a->input, at.image, top[p], left[p]);
        sources[p] = input + corner[p];
        unpadded &= (top[p] | left[p] | (a->input.height - 1 - reach_y - top[p]) |
                     (a->input.width - 1 - reach_x - left[p])) >= 0;
    }

#pragma unroll 1
    for (int y = 0; y <= reach_y; y += step_y) {
#pragma unroll 1
        for (int x = 0; x <= reach_x; x += step_x) {
            int shift = offset_of(a->input, 0, y, x);

            if (!unpadded) {
#pragma unroll
                for (int p = 0; p < PIXELS; p++) {
                    bool real =
                        inside(top[p] + y, a->input.height) && inside(left[p] + x, a->input.width);
                    sources[p] = real ? input + (corner[p] + shift) : zeros;
                }
                shift = 0;
            }

#if STEM
            accumulate_stem(element, a, sums, sources, shift, filter, zeros);
#else
            accumulate(a, sums, sources, shift, first_channel, filter, zeros);
#endif
            filter += a->depth;
        }
    }
}

/* `in_global` is the constants again, in the address space of the input. */
KERNEL convolve(const apn_arguments a, WEIGHTS float *restrict constants,
                global float *restrict output, global const float *restrict input,
                global const float *restrict residual, global const float *restrict in_global)
{
    int first = item_number() * PIXELS;
    if (first >= a.count) {
        return;
    }

    int channel = (int)get_group_id(1) * CHANNELS;
    int taps = a.window.size.y * a.window.size.x;
    WEIGHTS vector *filter =
        (WEIGHTS vector *)(constants + a.constants.filter_at + channel * taps * a.depth);

    vector sums[PIXELS];
    start_tile(sums, constants + channel);
    WITH_ELEMENT(STEM ? a.input.format.element : APN_CL_FLOAT32,
                 accumulate_window(element, &a, sums, first, channel, input + a.input.offset,
                                   filter, in_global + a.constants.zeros_at))
    store_run(&a, sums, first, channel, constants, output, residual);
}
