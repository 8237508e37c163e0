/* A dense layer on a few images. There are too few outputs to fill a device, so a work-group shares
 * out the inputs of one tile. Each weight serves once, so loading them takes most of the time, and
 * a quantised layer's are read as bytes. Other layers share the convolutions' packed filter. */
#include "reduce.cl"

/* The weights of one input. Bytes are not yet scaled. */
INLINE vector load_weights(bool bytes, global const float *filter, int index, vector zero_points)
{
    if (!bytes) {
        return ((global const vector *)filter)[index];
    }
    return convert_vector(((global const byte_vector *)filter)[index]) - zero_points;
}

INLINE vector sum_share(bool bytes, const apn_arguments *a, global const float *input,
                        global const float *filter, vector zero_points)
{
    /* Without padding lanes, the whole input is one run. */
    int taps = a->window.size.y * a->window.size.x;
    int runs = a->depth % 4 == 0 ? 1 : taps;
    int length = a->depth % 4 == 0 ? taps * a->depth : a->depth;
    vector sum = 0;

    for (int run = 0; run < runs; run++) {
        int c = (int)get_local_id(0);

        /* Two at a time shorten a CPU's chain of sums, but leave Intel's GPUs only eight lanes. */
#pragma unroll 1
        for (; SERIAL && c + LOCAL < length; c += 2 * LOCAL) {
            sum += mad(load_one(a->input, input, c), load_weights(bytes, filter, c, zero_points),
                       load_one(a->input, input, c + LOCAL) *
                           load_weights(bytes, filter, c + LOCAL, zero_points));
        }

#pragma unroll 1
        for (; c < length; c += LOCAL) {
            sum =
                mad(load_one(a->input, input, c), load_weights(bytes, filter, c, zero_points), sum);
        }

        input += a->input.pixel;
        filter += a->depth * (bytes ? QUADS : CHANNELS);
    }
    return sum;
}

KERNEL connected(const apn_arguments a, global const float *restrict constants,
                 global float *restrict output, global const float *restrict input,
                 global const float *restrict residual)
{
    local vector shared[LOCAL];
    int image = max(min(group_number(), a.count - 1), 0);
    int channel = (int)get_group_id(1) * CHANNELS;
    int earlier_weights = channel * a.window.size.y * a.window.size.x * a.depth;
    input += address_of(a.input, image, 0, 0);

    /* The scales and the zero points each take as much room as the bias. */
    bool bytes = NARROW && a.constants.bytes_at;
    global const float *scales = constants + a.constants.bytes_at;
    global const float *zero_points = scales + a.constants.slopes_at;

    vector sum;
    if (bytes) {
        global const float *filter = zero_points + a.constants.slopes_at + earlier_weights / 4;
        sum = sum_share(true, &a, input, filter, load_vector(zero_points + channel));
    } else {
        sum = sum_share(false, &a, input, constants + a.constants.filter_at + earlier_weights, 0);
    }

    sum = reduce_group(sum, shared, false);
    if (get_local_id(0) == 0 && group_number() < a.count) {
        if (bytes) {
            sum *= load_vector(scales + channel);
        }
        sum += load_vector(constants + channel);
        store_run(&a, &sum, image, channel, constants, output, residual);
    }
}
