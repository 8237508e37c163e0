/* A depthwise convolution and the pointwise one after it, with its residual. A place is a run of
 * QUADS pixels in one row, which QUADS neighbouring work-items share, CHANNELS inner channels at a
 * time. For the depthwise layer each takes one quad of all the pixels, so that their loads lie
 * together. They then trade through local memory, and for the pointwise layer each takes one pixel
 * and two tiles of output channels. PIXELS is 1. */
#include "tile.cl"

/* Adds the taps of one quad of channels, for each pixel of the run. */
INLINE void accumulate_taps(int element, const apn_arguments *a, float4 *sums, place run,
                            int channel, global const float *constants, global const float *input)
{
    global const float *zeros = constants + a->first_constants.zeros_at;
    global const float *filter = constants + a->first_constants.filter_at + channel;
    int left = run.x * a->window.stride.x - a->window.pad.x;

#pragma unroll 1
    for (int tap_y = 0; tap_y < a->window.size.y; tap_y++) {
        int y = run.y * a->window.stride.y - a->window.pad.y + tap_y * a->window.dilation.y;
        int width = inside(y, a->input.height) ? a->input.width : 0;
        int start = offset_of(a->input, run.image, y, left);

#pragma unroll 1
        for (int tap_x = 0; tap_x < a->window.size.x; tap_x++, filter += lanes_of(a->input)) {
            float4 weight = *(global const float4 *)filter;

#pragma unroll
            for (int p = 0; p < QUADS; p++) {
                int x = p * a->window.stride.x + tap_x * a->window.dilation.x;
                bool real = inside(left + x, width);
                global const float *pixel = real ? input + (start + x * a->input.pixel) : zeros;
                sums[p] = mad(load_quad_as(element, a->input.format, pixel, channel, !real), weight,
                              sums[p]);
            }
        }
    }
}

INLINE vector repeat_quad(global const float *source)
{
    float4 quads[QUADS];

#pragma unroll
    for (int p = 0; p < QUADS; p++) {
        quads[p] = *(global const float4 *)source;
    }
    return join_quads(quads);
}

/* As `finish` does, but for a run's pixels, and with constants in global memory. */
INLINE vector finish_run(const apn_arguments *a, vector value, int channel,
                         global const float *constants)
{
    if (a->first_activation.kind == APN_CL_PRELU) {
        value =
            apply_slopes(value, repeat_quad(constants + a->first_constants.slopes_at + channel));
    }
    activate_without_slopes(a->first_activation, &value);

    if (!rounds(a->first_rounding)) {
        return value;
    }
    if (!a->first_constants.table_at) {
        return round_vector(value, a->first_rounding);
    }

    float4 quads[QUADS];

#pragma unroll
    for (int p = 0; p < QUADS; p++) {
        uint4 bytes = bytes_of(quad_of(value, p), a->first_rounding);
        quads[p] = ENTRIES(constants + a->first_constants.table_at, bytes);
    }
    return join_quads(quads);
}

/* The result's quads are the run's pixels. */
INLINE vector take_depthwise(const apn_arguments *a, place run, int channel,
                             global const float *constants, global const float *input)
{
    float4 sums[QUADS];

#pragma unroll
    for (int p = 0; p < QUADS; p++) {
        sums[p] = *(global const float4 *)(constants + channel);
    }
    WITH_ELEMENT(element_of(a->input), accumulate_taps(element, a, sums, run, channel, constants,
                                                       input + a->input.offset))
    return finish_run(a, join_quads(sums), channel, constants);
}

/* Adds `depth` inner channels of one pixel. Padding lanes are never read, as they may hold NaN. */
INLINE vector add_inner(vector sum, local const float4 *pixel, int depth, WEIGHTS vector *filter)
{
    int c = 0;

#pragma unroll 1
    for (; c + 4 <= depth; c += 4) {
        sum = add_quad(sum, pixel[c / 4], filter + c);
    }

#pragma unroll 1
    for (; c < depth; c++) {
        sum = mad(((local const float *)pixel)[c], filter[c], sum);
    }
    return sum;
}

/* No work-item returns early, as all must reach the barriers. */
KERNEL depthwise_pointwise(const apn_arguments a, WEIGHTS float *restrict constants,
                           global float *restrict output, global const float *restrict input,
                           global const float *restrict residual,
                           global const float *restrict first_constants)
{
    local float4 patch[QUADS * LOCAL];
    int item = (int)get_local_id(0);
    int member = item % QUADS;
    bool in_band = item_number() / QUADS < a.count;
    place run = locate_pixel(&a, item_number() / QUADS);
    run.x *= QUADS;

    int channel = (int)get_group_id(1) * 2 * CHANNELS;
    WEIGHTS vector *filter =
        (WEIGHTS vector *)(constants + a.constants.filter_at + channel * a.depth);
    bool has_second = channel + CHANNELS < a.output.channels;
    vector sum = load_constants(constants + channel);
    vector second_sum = load_constants(constants + channel + (has_second ? CHANNELS : 0));

#pragma unroll 1
    for (int inner = 0; inner < a.depth; inner += CHANNELS, filter += CHANNELS) {
        if (in_band && inner + 4 * member < a.depth) {
            put_vector(take_depthwise(&a, run, inner + 4 * member, first_constants, input), patch,
                       item);
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        local const float4 *pixel = patch + member * LOCAL + item - member;
        int depth = min(CHANNELS, a.depth - inner);
        if (in_band) {
            sum = add_inner(sum, pixel, depth, filter);
            second_sum = add_inner(second_sum, pixel, has_second ? depth : 0, filter + a.depth);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    /* A loop, so that the program holds the code for storing only once. */
    bool real = in_band && run.x + member < a.output.width;
    int number = real ? pixel_number(a.output, run.image, run.y, run.x + member) : NOWHERE;

#pragma unroll 1
    for (int block = 0; block <= has_second; block++, channel += CHANNELS) {
        store_tile(&a, &sum, &number, channel, lanes_from(&a, channel), constants, output,
                   residual);
        sum = second_sum;
    }
}
