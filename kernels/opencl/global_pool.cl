/* Pooling over whole images. A work-group shares out the pixels of four channels. */
#include "reduce.cl"

/* Sums are taken in stretches of so many terms, which bounds the rounding error on large maps. */
#define STRETCH 256

KERNEL global_pool(const apn_arguments a, global const float *restrict constants,
                   global float *restrict output, global const float *restrict input)
{
    local vector shared[LOCAL];
    int image = max(min(group_number(), a.count - 1), 0);
    int channel = (int)get_group_id(1) * CHANNELS;
    int pixels = a.input.height * a.input.width;
    bool largest = a.mode == APN_CL_POOL_MAX;
    vector empty = largest ? -INFINITY : 0.0f;
    vector total = empty;
    input += address_of(a.input, image, 0, 0);

    for (int start = (int)get_local_id(0); start < pixels; start += STRETCH * LOCAL) {
        vector part = empty;
        for (int pixel = start; pixel < min(pixels, start + STRETCH * LOCAL); pixel += LOCAL) {
            part =
                combine(part, load_quad(a.input, input + pixel * a.input.pixel, channel), largest);
        }
        total = combine(total, part, largest);
    }

    total = reduce_group(total, shared, largest);
    if (get_local_id(0) == 0 && group_number() < a.count) {
        store_quad(largest ? total : total / pixels, a.output,
                   output + address_of(a.output, image, 0, 0), channel);
    }
}
