/* The one struct that carries a launch's sizes, read as C by the host and as OpenCL C by kernels.
 * Every member is 32 bits wide, so that the two compilers lay it out alike. */
#ifndef APN_ARGUMENTS_H
#define APN_ARGUMENTS_H

/* Division by a multiplication, exact below 2^31: GPUs have no divider. */
typedef struct apn_divider {
    unsigned multiplier, shift;
    int divisor;
} apn_divider;

/* Where a tensor lies in its buffer, in floats. A stride is 0 along an axis that is broadcast. */
typedef struct apn_view {
    unsigned offset; /* of the band's first image */
    int image, row, pixel;
    int height, width, channels;
} apn_view;

typedef struct apn_pair {
    int y, x;
} apn_pair;

typedef struct apn_halves {
    unsigned low;
    int high;
} apn_halves;

/* An apn_sampling. */
typedef struct apn_ratio {
    apn_halves step, start, divisor, slips;
    int first_slip, slip_period, slip_by;
} apn_ratio;

/* The host's enumerations, as kernels know them. */
enum {
    APN_CL_NONE,
    APN_CL_CLAMP,
    APN_CL_PRELU,
    APN_CL_HARD_SIGMOID,
    APN_CL_HARD_SWISH,
    APN_CL_SIGMOID,
    APN_CL_SILU,
    APN_CL_TANH,
    APN_CL_ELU,
    APN_CL_SOFTPLUS,
    APN_CL_MISH,
    APN_CL_GELU,
    APN_CL_QUANTIZE
};
enum { APN_CL_ADD, APN_CL_SUBTRACT, APN_CL_MULTIPLY, APN_CL_DIVIDE, APN_CL_MIN, APN_CL_MAX };
enum { APN_CL_POOL_MAX, APN_CL_POOL_AVERAGE, APN_CL_POOL_AVERAGE_PADDED };
enum { APN_CL_CONSTANT, APN_CL_EDGE, APN_CL_REFLECT };
enum { APN_CL_NEAREST, APN_CL_LINEAR };

typedef struct apn_arguments {
    /* A band is `count` places, numbered by image, row, column and part of a pixel's channels. */
    int count;
    apn_divider parts, columns, rows;
    int first_row, end_row;
    int part_channels;

    int input_count;
    apn_view output, input, second;
    apn_pair size, stride, dilation, pad;

    /* Offsets, in floats, into the layer's constants, which start with the bias. */
    int slopes_at, zeros_at, filter_at;

    int activation;
    float alpha, beta;
    int mode;   /* the kind of pooling, padding, resizing or arithmetic */
    int scaled; /* elementwise: the constants hold a scale and a bias */

    /* A convolution's tile reads `depth` input channels, from the first of its first group. */
    int depth, group_inputs;
    apn_divider group_outputs;

    apn_pair pad_after;
    float pad_value;
    float lrn_scale, lrn_bias, lrn_power;
    apn_ratio sampling_y, sampling_x;
    unsigned other_offsets[8]; /* of every input of a channel gather */
    int other_pixels[8];
} apn_arguments;

#endif
