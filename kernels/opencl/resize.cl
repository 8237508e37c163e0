/* Nearest and linear resizing. */
#include "common.cl"

typedef struct sample {
    int before, after;
    float share; /* of `after` */
} sample;

INLINE long whole(apn_halves halves)
{
    return (long)((ulong)halves.high << 32 | halves.low);
}

/* As apn_slip_at. */
INLINE int slip_at(apn_ratio ratio, uint index)
{
    ulong which = whole(ratio.slips);
    if (!which) {
        return 0;
    }

    uint tie = index / ratio.slip_period;
    bool is_tie = index == tie * ratio.slip_period + ratio.first_slip;
    return is_tie && tie < 64 && (which >> tie & 1) ? ratio.slip_by : 0;
}

/* Exact, so that the CPU picks the same pixel. The quotient is a float's guess, then corrected,
 * which is far shorter than a 64-bit division on a GPU. */
INLINE sample sample_at(apn_ratio ratio, int index, int size)
{
    long divisor = whole(ratio.divisor);
    long position = index * whole(ratio.step) + whole(ratio.start);
    float unit = 1.0f / (float)divisor;
    float guess = (float)position * unit;

    int before = (int)LIMIT(guess, 0.0f, (float)size);
    long rest = position - before * divisor;
    for (; rest < 0 && before > 0; before--) {
        rest += divisor;
    }
    for (; rest >= divisor && before < size - 1; before++) {
        rest -= divisor;
    }

    before = min(before, size - 1) + slip_at(ratio, index);
    bool between = rest > 0 && before < size - 1;
    sample found = {before, before + between, between ? (float)rest * unit : 0.0f};
    return found;
}

INLINE float4 blend(float4 before, float4 after, float share)
{
    return mad(after - before, share, before);
}

KERNEL resize(const apn_arguments a, global const float *restrict constants,
              global float *restrict output, global const float *restrict input)
{
    int number = item_number();
    if (number >= a.count) {
        return;
    }

    place at = locate(&a, number);
    sample y = sample_at(a.sampling_y, at.y, a.input.height);
    sample x = sample_at(a.sampling_x, at.x, a.input.width);
    input += address_of(a.input, at.image, y.before, x.before);
    output += address_of(a.output, at.image, at.y, at.x);

    int right = (x.after - x.before) * a.input.pixel;
    int down = (y.after - y.before) * a.input.row;

    for (int c = at.channel; c < at.end_channel; c += 4) {
        float4 value = load_quad(input + c);
        if (a.mode == APN_CL_LINEAR) {
            float4 upper = blend(value, load_quad(input + c + right), x.share);
            float4 lower =
                blend(load_quad(input + c + down), load_quad(input + c + down + right), x.share);
            value = blend(upper, lower, y.share);
        }
        store_quad(value, output + c);
    }
}
