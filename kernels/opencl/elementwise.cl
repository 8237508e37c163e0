/* Per-channel scale and bias, then arithmetic with a second input, if any, then the activation.
 * With none of them it converts between number formats. It also finishes CLBlast's products in
 * place, so its tensors are not `restrict`. */
#include "activation.cl"

INLINE float4 load_broadcast(apn_cl_tensor tensor, global const float *pixel, int channel)
{
    return tensor.channels == 1 ? (float4)load_one(tensor, pixel, 0)
                                : load_quad(tensor, pixel, channel);
}

INLINE float4 calculate(int mode, float4 left, float4 right)
{
    switch (mode) {
    case APN_CL_ADD:
        return left + right;
    case APN_CL_SUBTRACT:
        return left - right;
    case APN_CL_MULTIPLY:
        return left * right;
    case APN_CL_DIVIDE:
        return left / right;
    case APN_CL_MIN:
        return -LARGER(-left, -right);
    default:
        return LARGER(left, right);
    }
}

KERNEL elementwise(const apn_arguments a, global const float *restrict constants,
                   global float *output, global const float *input, global const float *second)
{
    int number = item_number();
    if (number >= a.count) {
        return;
    }

    place at = locate(&a, number);
    input += address_of(a.input, at.image, at.y, at.x);
    second += address_of(a.second, at.image, at.y, at.x);
    output += address_of(a.output, at.image, at.y, at.x);

#pragma unroll 1
    for (int c = at.channel; c < at.end_channel; c += 4) {
        float4 x = load_broadcast(a.input, input, c);
        if (a.scaled) {
            x = mad(x, load_constants(constants + a.constants.filter_at + c),
                    load_constants(constants + c));
        }
        if (a.input_count > 1) {
            x = calculate(a.mode, x, load_broadcast(a.second, second, c));
        }

        finish(a.activation, a.rounding, &x, constants, a.constants, c);
        if (a.exact && element_of(a.output) == APN_CL_UINT8) {
            x = rint(x / a.output.format.scale) * a.output.format.scale;
        }
        store_quad(x, a.output, output, c);
    }
}
