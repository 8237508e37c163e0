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
    int taps = a.window.size.y * a.window.size.x;
    global const vector *filter =
        (global const vector *)(constants + a.constants.filter_at + channel * taps * a.depth);
    input += address_of(a.input, image, 0, 0);

    /* Without padding lanes, the whole input is one run. */
    int runs = a.depth % 4 == 0 ? 1 : taps;
    int length = a.depth % 4 == 0 ? taps * a.depth : a.depth;
    vector sum = 0;

    for (int run = 0; run < runs; run++) {
        int c = (int)get_local_id(0);

#pragma unroll 1
        for (; c + LOCAL < length; c += 2 * LOCAL) {
            sum += mad(load_one(a.input, input, c), filter[c],
                       load_one(a.input, input, c + LOCAL) * filter[c + LOCAL]);
        }
        if (c < length) {
            sum = mad(load_one(a.input, input, c), filter[c], sum);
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
