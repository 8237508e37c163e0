/* Padding and cropping of height and width. */
#include "common.cl"

/* The input index that stands at `index`; outside the input only for constant padding. */
INLINE int source_of(int mode, int index, int size)
{
    if (mode == APN_CL_CONSTANT || inside(index, size)) {
        return index;
    }
    if (mode == APN_CL_EDGE || size == 1) {
        return clamp(index, 0, size - 1);
    }

    int period = 2 * (size - 1);
    int folded = (int)abs(index) % period;
    return min(folded, period - folded);
}

KERNEL pad(const apn_arguments a, global const float *restrict constants,
           global float *restrict output, global const float *restrict input)
{
    int number = item_number();
    if (number >= a.count) {
        return;
    }

    place at = locate(&a, number);
    int y = source_of(a.mode, at.y - a.window.pad.y, a.input.height);
    int x = source_of(a.mode, at.x - a.window.pad.x, a.input.width);
    bool real = inside(y, a.input.height) && inside(x, a.input.width);
    output += address_of(a.output, at.image, at.y, at.x);

    for (int c = at.channel; c < at.end_channel; c += 4) {
        float4 value =
            real ? load_quad(a.input, input + address_of(a.input, at.image, y, x), c) : a.pad_value;
        store_quad(value, a.output, output, c);
    }
}
