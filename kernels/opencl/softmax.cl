/* Softmax across the channels of each pixel. */
#include "common.cl"

/* With -infinity in the padding lanes, which then add nothing. */
INLINE float4 load_real(apn_cl_tensor tensor, global const float *pixel, int first)
{
    return first + (int4)(0, 1, 2, 3) < tensor.channels ? load_quad(tensor, pixel, first)
                                                        : -INFINITY;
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
        peaks = fmax(peaks, load_real(a.input, input, c));
    }
    float peak = fmax(fmax(peaks.s0, peaks.s1), fmax(peaks.s2, peaks.s3));

    /* An output of floats keeps the powers until their sum is known. */
    bool kept = element_of(a.output) == APN_CL_FLOAT32;
    float4 sums = 0;
    for (int c = 0; c < at.end_channel; c += 4) {
        float4 power = exp(load_real(a.input, input, c) - peak);
        if (kept) {
            store_quad(power, a.output, output, c);
        }
        sums += power;
    }

    float share = 1.0f / (sums.s0 + sums.s1 + sums.s2 + sums.s3);
    for (int c = 0; c < at.end_channel; c += 4) {
        float4 power =
            kept ? load_quad(a.output, output, c) : exp(load_real(a.input, input, c) - peak);
        store_quad(share * power, a.output, output, c);
    }
}
