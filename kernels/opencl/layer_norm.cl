/* Layer normalisation across the channels of each pixel, without its factors and bias. */
#include "common.cl"

/* The distances of four channels from `centre`, with 0 in the padding lanes. */
INLINE float4 distances(apn_cl_tensor tensor, global const float *pixel, int first, float centre)
{
    return first + (int4)(0, 1, 2, 3) < tensor.channels ? load_quad(tensor, pixel, first) - centre
                                                        : 0.0f;
}

INLINE float mean_of(float4 sums, int count)
{
    return (sums.s0 + sums.s1 + sums.s2 + sums.s3) / count;
}

KERNEL layer_norm(const apn_arguments a, global const float *restrict constants,
                  global float *restrict output, global const float *restrict input)
{
    int number = item_number();
    if (number >= a.count) {
        return;
    }

    place at = locate_pixel(&a, number);
    input += address_of(a.input, at.image, at.y, at.x);
    output += address_of(a.output, at.image, at.y, at.x);

    /* As a distance from the first channel, a large mean is rounded only once. */
    float first = load_quad(a.input, input, 0).s0;
    float4 sums = 0;
    for (int c = 0; c < at.end_channel; c += 4) {
        sums += distances(a.input, input, c, first);
    }
    float mean = first + mean_of(sums, a.input.channels);

    float4 squares = 0;
    for (int c = 0; c < at.end_channel; c += 4) {
        float4 centred = distances(a.input, input, c, mean);
        squares += centred * centred;
    }

    float factor = rsqrt(mean_of(squares, a.input.channels) + a.lrn_bias);
    for (int c = 0; c < at.end_channel; c += 4) {
        store_quad(factor * distances(a.input, input, c, mean), a.output, output, c);
    }
}
