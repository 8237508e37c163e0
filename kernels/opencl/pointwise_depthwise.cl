/* A pointwise convolution, the depthwise one after it and, with POOLED set, the pooling after
 * that. A work-group makes one block of output pixels for one tile of channels. Each layer has a
 * rectangle of pixels that the block needs, one for each work-item, and hands them to the next in
 * local memory. So every weight is the same across the group. PIXELS is 1. */
#include "tile.cl"

/* It never includes padding, and may be empty. */
typedef struct rectangle {
    int top, left, height, width;
} rectangle;

INLINE void find_block(const apn_arguments *a, place at, rectangle *block)
{
    block->top = a->first_row + (at.y - a->first_row) * a->block.y;
    block->left = at.x * a->block.x;
    block->height = group_number() < a->count ? min(a->block.y, a->end_row - block->top) : 0;
    block->width = min(a->block.x, a->output.width - block->left);
}

/* The pixels that the windows of `output` cover, in an input of this height and width. */
INLINE void find_covered(rectangle output, apn_cl_window window, int height, int width,
                         rectangle *input)
{
    int top = output.top * window.stride.y - window.pad.y;
    int left = output.left * window.stride.x - window.pad.x;
    int bottom =
        top + (output.height - 1) * window.stride.y + (window.size.y - 1) * window.dilation.y;
    int right =
        left + (output.width - 1) * window.stride.x + (window.size.x - 1) * window.dilation.x;

    input->top = max(top, 0);
    input->left = max(left, 0);
    input->height = output.height > 0 ? max(min(bottom + 1, height) - input->top, 0) : 0;
    input->width = output.width > 0 ? max(min(right + 1, width) - input->left, 0) : 0;
}

INLINE bool has_pixel(rectangle area)
{
    return (int)get_local_id(0) < area.height * area.width;
}

/* The work-item's pixel, as x and y. A float divides such small numbers exactly enough. */
INLINE int2 pixel_in(rectangle area)
{
    int item = (int)get_local_id(0);
    int row = (int)((item + 0.5f) / area.width);
    return (int2)(area.left + item - row * area.width, area.top + row);
}

/* Where the pixel's window starts, within the rectangle of its input. */
INLINE int2 corner_of(int2 pixel, apn_cl_window window, rectangle input)
{
    return (int2)(pixel.x * window.stride.x - window.pad.x - input.left,
                  pixel.y * window.stride.y - window.pad.y - input.top);
}

INLINE vector take_pointwise(const apn_arguments *a, global const float *source, int channel,
                             WEIGHTS float *constants)
{
    WEIGHTS float *filter = constants + a->first_constants.filter_at + channel * a->depth;
    vector sum = load_constants(constants + channel);

    accumulate(a, &sum, &source, 0, 0, (WEIGHTS vector *)filter, 0);
    finish(a->first_activation, a->first_rounding, &sum, constants, a->first_constants, channel);
    return sum;
}

INLINE vector take_depthwise(const apn_arguments *a, local const float4 *patch, rectangle input,
                             int2 pixel, int channel, WEIGHTS float *constants)
{
    int2 corner = corner_of(pixel, a->window, input);
    WEIGHTS float *filter = constants + a->constants.filter_at + channel;
    vector sum = load_constants(constants + channel);

#pragma unroll 1
    for (int tap_y = 0; tap_y < a->window.size.y; tap_y++) {
        int y = corner.y + tap_y * a->window.dilation.y;

#pragma unroll 1
        for (int tap_x = 0; tap_x < a->window.size.x; tap_x++, filter += lanes_of(a->output)) {
            int x = corner.x + tap_x * a->window.dilation.x;
            if (inside(y, input.height) && inside(x, input.width)) {
                sum = mad(get_vector(patch, mad24(y, input.width, x)), load_constants(filter), sum);
            }
        }
    }

    finish(a->activation, a->rounding, &sum, constants, a->constants, channel);
    return sum;
}

/* The window is not dilated, and an average does not count padding. */
INLINE vector take_pooling(const apn_arguments *a, local const float4 *patch, rectangle input,
                           int2 pixel)
{
    int2 corner = corner_of(pixel, a->pooling, input);
    int2 begin = max(corner, (int2)0);
    int2 end = min(corner + (int2)(a->pooling.size.x, a->pooling.size.y),
                   (int2)(input.width, input.height));
    bool largest = a->mode == APN_CL_POOL_MAX;
    vector result = largest ? -INFINITY : 0.0f;

#pragma unroll 1
    for (int y = begin.y; y < end.y; y++) {
#pragma unroll 1
        for (int x = begin.x; x < end.x; x++) {
            vector value = get_vector(patch, mad24(y, input.width, x));
            if (largest) {
                result = LARGER(result, value);
            } else {
                result += value;
            }
        }
    }

    int2 taps = max(end - begin, (int2)1);
    return result * (largest ? 1.0f : 1.0f / (taps.x * taps.y));
}

/* No work-item returns early, as all must reach the barriers. */
KERNEL pointwise_depthwise(const apn_arguments a, WEIGHTS float *restrict constants,
                           global float *restrict output, global const float *restrict input,
                           WEIGHTS float *restrict first_constants)
{
    local float4 patch[QUADS * LOCAL];
    int item = (int)get_local_id(0);
    int channel = (int)get_group_id(1) * CHANNELS;
    place at = locate_pixel(&a, group_number());

    rectangle block;
    rectangle middle;
    rectangle first;
    find_block(&a, at, &block);
#if POOLED
    find_covered(block, a.pooling, a.unpooled.y, a.unpooled.x, &middle);
#else
    middle = block;
#endif
    find_covered(middle, a.window, a.input.height, a.input.width, &first);

    if (has_pixel(first)) {
        int2 pixel = pixel_in(first);
        global const float *source = input + address_of(a.input, at.image, pixel.y, pixel.x);
        put_vector(take_pointwise(&a, source, channel, first_constants), patch, item);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    vector value = 0;
    if (has_pixel(middle)) {
        value = take_depthwise(&a, patch, first, pixel_in(middle), channel, constants);
    }

#if POOLED
    barrier(CLK_LOCAL_MEM_FENCE);
    if (has_pixel(middle)) {
        put_vector(value, patch, item);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#endif

    if (has_pixel(block)) {
        int2 pixel = pixel_in(block);
#if POOLED
        value = take_pooling(&a, patch, middle, pixel);
#endif
        store_lanes(value, a.output, output + address_of(a.output, at.image, pixel.y, pixel.x),
                    channel, lanes_from(&a, channel));
    }
}
