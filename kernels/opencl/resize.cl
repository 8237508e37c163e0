/* Nearest and linear resizing, then adding a second input, if any, and its activation. */
#include "activation.cl"

typedef struct neighbours {
    int before, after;
    float share; /* of `after` */
} neighbours;

INLINE long whole(apn_cl_long halves)
{
    return (long)((ulong)halves.high << 32 | halves.low);
}

/* By halves, since Mesa's compiler for V3D aborts on a cast. A negative value comes out roughly. */
INLINE float as_real(long value)
{
    return mad((float)(int)(value >> 32), 0x1p32f, (float)(uint)value);
}

/* Exact, so that the CPU picks the same pixels. The quotient is a float's guess, then corrected,
 * which is far shorter than a 64-bit division on a GPU. */
INLINE neighbours interpolate(apn_cl_sampling sampling, int index, int size)
{
    long divisor = whole(sampling.divisor);
    long position = index * whole(sampling.step) + whole(sampling.start);
    float unit = 1.0f / as_real(divisor);
    float guess = as_real(position) * unit;

    int before = (int)clamp(guess, 0.0f, (float)size);
    long rest = position - before * divisor;
    for (; rest < 0 && before > 0; before--) {
        rest += divisor;
    }
    for (; rest >= divisor && before < size - 1; before++) {
        rest -= divisor;
    }

    before = min(before, size - 1);
    bool between = rest > 0 && before < size - 1;
    neighbours found = {before, before + between, between ? as_real(rest) * unit : 0.0f};
    return found;
}

INLINE neighbours neighbours_of(int mode, apn_cl_sampling sampling, global const int *table,
                                int index, int size)
{
    if (mode == APN_CL_LINEAR) {
        return interpolate(sampling, index, size);
    }

    int nearest = mode == APN_CL_TABLE ? table[index] : divide(index, sampling.repeats);
    neighbours found = {nearest, nearest, 0.0f};
    return found;
}

INLINE float4 blend(float4 before, float4 after, float share)
{
    return mad(after - before, share, before);
}

/* The table has the input row of each output row, and then the same for the columns. */
KERNEL resize(const apn_arguments a, global const float *restrict constants,
              global float *restrict output, global const float *restrict input,
              global const float *restrict second, global const int *restrict table)
{
    int number = item_number();
    if (number >= a.count) {
        return;
    }

    place at = locate(&a, number);
    neighbours y = neighbours_of(a.mode, a.sampling_y, table, at.y, a.input.height);
    neighbours x =
        neighbours_of(a.mode, a.sampling_x, table + a.output.height, at.x, a.input.width);
    input += address_of(a.input, at.image, y.before, x.before);
    second += address_of(a.second, at.image, at.y, at.x);
    output += address_of(a.output, at.image, at.y, at.x);

    int right = (x.after - x.before) * a.input.pixel;
    int down = (y.after - y.before) * a.input.row;

#pragma unroll 1
    for (int c = at.channel; c < at.end_channel; c += 4) {
        float4 value = load_quad(a.input, input, c);
        if (a.mode == APN_CL_LINEAR) {
            float4 upper = blend(value, load_quad(a.input, input + right, c), x.share);
            float4 lower = blend(load_quad(a.input, input + down, c),
                                 load_quad(a.input, input + down + right, c), x.share);
            value = blend(upper, lower, y.share);
        }
        if (a.input_count > 1) {
            value = rounds(a.first_rounding) ? round_vector(value, a.first_rounding) : value;
            value += load_quad(a.second, second, c);
            finish(a.activation, a.rounding, &value, constants, a.constants, c);
        }
        store_quad(value, a.output, output, c);
    }
}
