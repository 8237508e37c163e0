/* Local response normalisation across channels. */
#include "common.cl"

/* Channels `first` to `first` + 3, with zeros for those that do not exist. */
INLINE float4 load_clipped(global const float *pixel, int first, int channels)
{
    if (first >= 0 && first + 4 <= channels) {
        return vload4(0, pixel + first);
    }
    return (float4)(inside(first, channels) ? pixel[first] : 0.0f,
                    inside(first + 1, channels) ? pixel[first + 1] : 0.0f,
                    inside(first + 2, channels) ? pixel[first + 2] : 0.0f,
                    inside(first + 3, channels) ? pixel[first + 3] : 0.0f);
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
            float4 x = load_clipped(input, c - (a.depth - 1) / 2 + tap, a.input.channels);
            squares = mad(x, x, squares);
        }

        /* Nearly every network has the power 0.75, which two roots give far sooner than pow. */
        float4 base = mad(squares, a.lrn_scale, a.lrn_bias);
        float4 factor =
            a.lrn_power == 0.75f ? rsqrt(base * sqrt(base)) : exp(-a.lrn_power * log(base));
        store_quad(factor * load_quad(input + c), output + c);
    }
}
