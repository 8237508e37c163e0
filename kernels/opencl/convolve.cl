/* Convolution of any filter, stride, dilation and grouping, without an im2col buffer. With STEM
 * set, the input has at most four channels, and one load fetches a whole pixel. */
#include "tile.cl"

INLINE void accumulate_stem(vector *sums, global const float **sources, int shift,
                            global const vector *filter, int depth)
{
    float4 x[PIXELS];

#pragma unroll
    for (int p = 0; p < PIXELS; p++) {
        x[p] = load_quad(sources[p] + shift);
        sums[p] = mad(x[p].s0, filter[0], sums[p]);
    }

    if (depth > 1) {
#pragma unroll
        for (int p = 0; p < PIXELS; p++) {
            sums[p] = mad(x[p].s1, filter[1], sums[p]);
        }
    }
    if (depth > 2) {
#pragma unroll
        for (int p = 0; p < PIXELS; p++) {
            sums[p] = mad(x[p].s2, filter[2], sums[p]);
        }
    }
    if (depth > 3) {
#pragma unroll
        for (int p = 0; p < PIXELS; p++) {
            sums[p] = mad(x[p].s3, filter[3], sums[p]);
        }
    }
}

KERNEL convolve(const apn_arguments a, global const float *restrict constants,
                global float *restrict output, global const float *restrict input,
                global const float *restrict residual)
{
    int first = item_number() * PIXELS;
    if (first >= a.count) {
        return;
    }

    int channel = (int)get_group_id(1) * CHANNELS;
    apn_pair reach = {(a.size.y - 1) * a.dilation.y, (a.size.x - 1) * a.dilation.x};
    input += a.input.offset + first_input(&a, channel);

    /* A CPU skips the checks for a tile that meets no padding. A wavefront nearly always does. */
    bool unpadded = SERIAL;
    int top[PIXELS];
    int left[PIXELS];
    int corner[PIXELS];
    global const float *sources[PIXELS];

#pragma unroll
    for (int p = 0; p < PIXELS; p++) {
        place at = locate_pixel(&a, min(first + p, a.count - 1));
        top[p] = at.y * a.stride.y - a.pad.y;
        left[p] = at.x * a.stride.x - a.pad.x;
        corner[p] = offset_of(a.input, at.image, top[p], left[p]);
        sources[p] = input + corner[p];
        unpadded &= (top[p] | left[p] | (a.input.height - 1 - reach.y - top[p]) |
                     (a.input.width - 1 - reach.x - left[p])) >= 0;
    }

    vector sums[PIXELS];
    start_tile(sums, constants + channel);
    global const vector *filter =
        (global const vector *)(constants + a.filter_at + channel * a.size.y * a.size.x * a.depth);

#pragma unroll 1
    for (int y = 0; y <= reach.y; y += a.dilation.y) {
#pragma unroll 1
        for (int x = 0; x <= reach.x; x += a.dilation.x) {
            int shift = offset_of(a.input, 0, y, x);

            if (!unpadded) {
#pragma unroll
                for (int p = 0; p < PIXELS; p++) {
                    bool real =
                        inside(top[p] + y, a.input.height) && inside(left[p] + x, a.input.width);
                    sources[p] = real ? input + (corner[p] + shift) : constants + a.zeros_at;
                }
                shift = 0;
            }

#if STEM
            accumulate_stem(sums, sources, shift, filter, a.depth);
#else
            accumulate(sums, sources, shift, filter, a.depth);
#endif
            filter += a.depth;
        }
    }

    store_run(&a, sums, first, channel, constants, output, residual);
}
