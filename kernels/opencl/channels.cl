/* Gathering channels from up to eight inputs: concat, split, shuffle and channel padding. The
 * constants hold, for each output channel, its source channel times 16 plus its input, where input
 * 15 gives zero. */
#include "common.cl"

/* Replaces the lanes that come from input `index`. */
INLINE float4 gather_as(int element, float4 value, int4 sources, global const float *pixel,
                        apn_cl_format format, int index)
{
    int4 which = sources & 15;
    int4 channel = sources >> 4;

    /* Four neighbours are one load, which for halves and bytes must be aligned to be quick. */
    if (which.s0 == index && all(sources == sources.s0 + (int4)(0, 16, 32, 48))) {
        if (element == APN_CL_FLOAT32) {
            return vload4(0, pixel + channel.s0);
        }
        if (channel.s0 % 4 == 0) {
            return load_exactly_as(element, format, pixel, channel.s0);
        }
    }

    value.s0 =
        which.s0 == index ? load_one_as(element, format, pixel, channel.s0, false) : value.s0;
    value.s1 =
        which.s1 == index ? load_one_as(element, format, pixel, channel.s1, false) : value.s1;
    value.s2 =
        which.s2 == index ? load_one_as(element, format, pixel, channel.s2, false) : value.s2;
    value.s3 =
        which.s3 == index ? load_one_as(element, format, pixel, channel.s3, false) : value.s3;
    return value;
}

INLINE float4 gather(float4 value, int4 sources, int pixel, global const float *input,
                     apn_cl_gathered from, int index)
{
    input += from.offset + (uint)(pixel * from.pixel);
    WITH_ELEMENT(NARROW ? from.format.element : APN_CL_FLOAT32,
                 return gather_as(element, value, sources, input, from.format, index))
}

#define GATHER(input, index)                                                                       \
    ((index) < a.input_count ? gather(value, sources, pixel, input, a.gathered[index], index)      \
                             : value)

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
    int pixel = pixel_number(a.output, at.image, at.y, at.x);
    output += address_of(a.output, at.image, at.y, at.x);

#pragma unroll 1
    for (int c = at.channel; c < at.end_channel; c += 4) {
        int4 sources = *(global const int4 *)(constants + a.constants.filter_at + c);
        float4 value = 0;

        value = GATHER(input0, 0);
        value = GATHER(input1, 1);
        value = GATHER(input2, 2);
        value = GATHER(input3, 3);
        value = GATHER(input4, 4);
        value = GATHER(input5, 5);
        value = GATHER(input6, 6);
        value = GATHER(input7, 7);
        store_quad(value, a.output, output, c);
    }
}
