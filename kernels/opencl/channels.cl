/* Gathering channels from up to eight inputs: concat, split, shuffle and channel padding. The
 * constants hold, for each output channel, its source channel times 16 plus its input, where input
 * 15 gives zero. */
#include "common.cl"

/* Replaces the lanes that come from input `index`. */
INLINE float4 gather(const apn_arguments *a, float4 value, int4 sources, int pixel,
                     global const float *input, int index)
{
    if (index >= a->input_count) {
        return value;
    }

    int4 which = sources & 15;
    int4 channel = sources >> 4;
    input += a->other_offsets[index] + (uint)(pixel * a->other_pixels[index]);

    if (which.s0 == index && all(sources == sources.s0 + (int4)(0, 16, 32, 48))) {
        return vload4(0, input + channel.s0);
    }

    value.s0 = which.s0 == index ? input[channel.s0] : value.s0;
    value.s1 = which.s1 == index ? input[channel.s1] : value.s1;
    value.s2 = which.s2 == index ? input[channel.s2] : value.s2;
    value.s3 = which.s3 == index ? input[channel.s3] : value.s3;
    return value;
}

KERNEL channels(const apn_arguments a, global const int *restrict constants,
                global float *restrict output, global const float *input0,
                global const float *input1, global const float *input2, global const float *input3,
                global const float *input4, global const float *input5, global const float *input6,
                global const float *input7)
{
    int number = item_number();
    if (number >= a.count) {
        return;
    }

    place at = locate(&a, number);
    int pixel = (at.image * a.output.height + at.y) * a.output.width + at.x;
    output += address_of(a.output, at.image, at.y, at.x);

#pragma unroll 1
    for (int c = at.channel; c < at.end_channel; c += 4) {
        int4 sources = *(global const int4 *)(constants + a.filter_at + c);
        float4 value = 0;

        value = gather(&a, value, sources, pixel, input0, 0);
        value = gather(&a, value, sources, pixel, input1, 1);
        value = gather(&a, value, sources, pixel, input2, 2);
        value = gather(&a, value, sources, pixel, input3, 3);
        value = gather(&a, value, sources, pixel, input4, 4);
        value = gather(&a, value, sources, pixel, input5, 5);
        value = gather(&a, value, sources, pixel, input6, 6);
        value = gather(&a, value, sources, pixel, input7, 7);
        store_quad(value, output + c);
    }
}
