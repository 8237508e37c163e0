/* Softmax across the channels of each pixel. */
#include "common.cl"

/* With -infinity in the padding lanes, which then add nothing. */
INLINE float4 load_real(global const float *pixel, int first, int channels)
{
    return first + (int4)(0, 1, 2, 3) < channels ? load_quad(pixel + first) : -INFINITY;
}

KERNEL softmax(const apn_arguments a, global const float *restrict constants,
               global float *restrict output, global const float *restrict input)
{
    int number = item_number();
    if (number >= a.count) {
        return;
    }

    place at = locate_pixel(&a, number);
    input += address_of(a.input, at.image, at.y, at.x);
    output += address_of(a.output, at.image, at.y, at.x);

    float4 peaks = -INFINITY;
    for (int c = 0; c < at.end_channel; c += 4) {
        peaks = fmax(peaks, load_real(input, c, a.input.channels));
    }
    float peak = fmax(fmax(peaks.s0, peaks.s1), fmax(peaks.s2, peaks.s3));

    float4 sums = 0;
    for (int c = 0; c < at.end_channel; c += 4) {
        float4 power = exp(load_real(input, c, a.input.channels) - peak);
        store_quad(power, output + c);
        sums += power;
    }

    float share = 1.0f / (sums.s0 + sums.s1 + sums.s2 + sums.s3);
    for (int c = 0; c < at.end_channel; c += 4) {
        store_quad(share * load_quad(output + c), output + c);
    }
}
