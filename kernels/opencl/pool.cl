/* Max and average pooling. */
#include "common.cl"

typedef struct taps {
    int first; /* the input index of the first */
    int count;
} taps;

/* The taps of a window at `start` that fall within [low, high). */
INLINE taps clip_window(int start, int size, int dilation, int low, int high)
{
    taps kept = {start, size};
    if (start >= low && start + (size - 1) * dilation < high) {
        return kept;
    }

    for (; kept.count > 0 && kept.first < low; kept.count--) {
        kept.first += dilation;
    }
    while (kept.count > 0 && kept.first + (kept.count - 1) * dilation >= high) {
        kept.count--;
    }
    return kept;
}

INLINE float4 pool_window(const apn_arguments *a, global const float *corner, int channel,
                          int height, int width, bool largest)
{
    float4 result = largest ? -INFINITY : 0.0f;

#pragma unroll 1
    for (int y = 0; y < height; y++) {
        global const float *source = corner + y * a->window.dilation.y * a->input.row;

#pragma unroll 1
        for (int x = 0; x < width; x++) {
            float4 value = load_quad(a->input, source, channel);
            result = largest ? LARGER(result, value) : result + value;
            source += a->window.dilation.x * a->input.pixel;
        }
    }
    return result;
}

/* For a constant `side` of 2 or 3, so that all of a window's loads are in flight together. */
INLINE void take_square_maxima(const apn_arguments *a, place at, global const float *corner,
                               global float *output, int side)
{
#pragma unroll 1
    for (int c = at.channel; c < at.end_channel; c += 4) {
        float4 result = -INFINITY;
        int4 nans = 0;

#pragma unroll
        for (int tap = 0; tap < 9; tap++) {
            if (tap / 3 < side && tap % 3 < side) {
                int offset = offset_of(a->input, 0, tap / 3 * a->window.dilation.y,
                                       tap % 3 * a->window.dilation.x);
                float4 value = load_quad(a->input, corner + offset, c);
                result = select(result, value, value > result);
                nans |= value != value;
            }
        }

        /* Quicker than LARGER on a CPU. A float with every bit set is a NaN. */
        store_quad(as_float4(as_int4(result) | nans), a->output, output, c);
    }
}

KERNEL pool(const apn_arguments a, global const float *restrict constants,
            global float *restrict output, global const float *restrict input)
{
    int number = item_number();
    if (number >= a.count) {
        return;
    }

    place at = locate(&a, number);
    int top = at.y * a.window.stride.y - a.window.pad.y;
    int left = at.x * a.window.stride.x - a.window.pad.x;
    taps rows = clip_window(top, a.window.size.y, a.window.dilation.y, 0, a.input.height);
    taps columns = clip_window(left, a.window.size.x, a.window.dilation.x, 0, a.input.width);

    input += address_of(a.input, at.image, rows.first, columns.first);
    output += address_of(a.output, at.image, at.y, at.x);

    int side = a.mode == APN_CL_POOL_MAX && rows.count == columns.count ? rows.count : 0;
    if (side == 2) {
        take_square_maxima(&a, at, input, output, 2);
        return;
    }
    if (side == 3) {
        take_square_maxima(&a, at, input, output, 3);
        return;
    }
    if (a.mode == APN_CL_POOL_MAX) {
        for (int c = at.channel; c < at.end_channel; c += 4) {
            store_quad(pool_window(&a, input, c, rows.count, columns.count, true), a.output, output,
                       c);
        }
        return;
    }

    int count = rows.count * columns.count;
    if (a.mode == APN_CL_POOL_AVERAGE_PADDED) {
        count = clip_window(top, a.window.size.y, a.window.dilation.y, top,
                            a.input.height + a.pad_after.y)
                    .count *
                clip_window(left, a.window.size.x, a.window.dilation.x, left,
                            a.input.width + a.pad_after.x)
                    .count;
    }

    float share = 1.0f / max(count, 1);
    for (int c = at.channel; c < at.end_channel; c += 4) {
        store_quad(share * pool_window(&a, input, c, rows.count, columns.count, false), a.output,
                   output, c);
    }
}
