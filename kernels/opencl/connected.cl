/* A dense layer on a few images. There are too few outputs to fill a device, so a work-group shares
 * out the inputs of one tile. It reads the same packed filter as the convolutions. */
#include "reduce.cl"

KERNEL connected(const apn_arguments a, global const float *restrict constants,
                 global float *restrict output, global const float *restrict input,
                 global const float *restrict residual)
{
    local vector shared[LOCAL];
    int image = max(min(group_number(), a.count - 1), 0);
    int channel = (int)get_group_id(1) * CHANNELS;
    int taps = a.size.y * a.size.x;
    global const vector *filter =
        (global const vector *)(constants + a.filter_at + channel * taps * a.depth);
    input += address_of(a.input, image, 0, 0);

    /* Without padding lanes, the whole input is one run. */
    int runs = a.depth == a.input.pixel ? 1 : taps;
    int length = a.depth == a.input.pixel ? taps * a.depth : a.depth;
    vector sum = 0;

    for (int run = 0; run < runs; run++) {
        int c = (int)get_local_id(0);

#pragma unroll 1
        for (; c + LOCAL < length; c += 2 * LOCAL) {
            sum += mad(input[c], filter[c], input[c + LOCAL] * filter[c + LOCAL]);
        }
        if (c < length) {
            sum = mad(input[c], filter[c], sum);
        }

        input += a.input.pixel;
        filter += a.depth;
    }

    sum = reduce_group(sum, shared, false);
    if (get_local_id(0) == 0 && group_number() < a.count) {
        sum += load_vector(constants + channel);
        store_run(&a, &sum, image, channel, constants, output, residual);
    }
}
