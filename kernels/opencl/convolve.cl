/* Convolution of any filter, stride, dilation and grouping, without an im2col buffer. With STEM
 * set, the input has at most four channels, and one load fetches a whole pixel. */
#include "tile.cl"

INLINE void accumulate_stem(vector *sums, global const float **sources, global const vector *filter,
                            int depth)
{
    float4 x[PIXELS];

#pragma unroll
    for (int p = 0; p < PIXELS; p++) {
        x[p] = load_quad(sources[p]);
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
    int top[PIXELS];
    int left[PIXELS];
    int corner[PIXELS];

#pragma unroll
    for (int p = 0; p < PIXELS; p++) {
        place at = locate_pixel(&a, min(first + p, a.count - 1));
        top[p] = at.y * a.stride.y - a.pad.y;
        left[p] = at.x * a.stride.x - a.pad.x;
        corner[p] = offset_of(a.input, at.image, top[p], left[p]);
    }

    vector sums[PIXELS];
    start_tile(sums, constants + channel);
    input += a.input.offset + first_input(&a, channel);
    global const vector *filter =
        (global const vector *)(constants + a.filter_at + channel * a.size.y * a.size.x * a.depth);

#pragma unroll 1
    for (int y = 0; y < a.size.y * a.dilation.y; y += a.dilation.y) {
#pragma unroll 1
        for (int x = 0; x < a.size.x * a.dilation.x; x += a.dilation.x) {
            global const float *sources[PIXELS];

#pragma unroll
            for (int p = 0; p < PIXELS; p++) {
                bool real =
                    inside(top[p] + y, a.input.height) && inside(left[p] + x, a.input.width);
                int offset = corner[p] + offset_of(a.input, 0, y, x);
                sources[p] = real ? input + offset : constants + a.zeros_at;
            }

#if STEM
            accumulate_stem(sums, sources, filter, a.depth);
#else
            accumulate(sums, sources, filter, a.depth);
#endif
            filter += a.depth;
        }
    }

    store_run(&a, sums, first, channel, constants, output, residual);
}
