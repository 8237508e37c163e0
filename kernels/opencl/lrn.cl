/* Local response normalisation across channels. */
#include "common.cl"

/* Zero for a channel that does not exist. */
INLINE float load_channel(apn_cl_tensor tensor, global const float *pixel, int channel)
{
    return inside(channel, tensor.channels) ? load_one(tensor, pixel, channel) : 0.0f;
}

/* Channels `first` to `first` + 3. */
INLINE float4 load_clipped(apn_cl_tensor tensor, global const float *pixel, int first)
{
    if (element_of(tensor) == APN_CL_FLOAT32 && first >= 0 && first + 4 <= tensor.channels) {
        return vload4(0, pixel + first);
    }
    return (float4)(load_channel(tensor, pixel, first), load_channel(tensor, pixel, first + 1),
                    load_channel(tensor, pixel, first + 2), load_channel(tensor, pixel, first + 3));
}

KERNEL lrn(const apn_arguments a, global const float *restrict constants,
           global float *restrict output, global const float *restrict input)
{
    int number = item_number();
    if (number >= a.count) {
        return;
    }

    place at = locate(&a, number);
    input += address_of(a.input, at.image, at.y, at.x);
    output += address_of(a.output, at.image, at.y, at.x);

    for (int c = at.channel; c < at.end_channel; c += 4) {
        float4 squares = 0;
        for (int tap = 0; tap < a.depth; tap++) {
            float4 x = load_clipped(a.input, input, c - (a.depth - 1) / 2 + tap);
            squares = mad(x, x, squares);
        }

        /* Nearly every network has the power 0.75, which two roots give far sooner than pow. */
        float4 base = mad(squares, a.lrn_scale, a.lrn_bias);
        float4 factor =
            a.lrn_power == 0.75f ? rsqrt(base * sqrt(base)) : exp(-a.lrn_power * log(base));
        store_quad(factor * load_quad(a.input, input, c), a.output, output, c);
    }
}
