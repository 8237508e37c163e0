/* The one struct that carries a launch's sizes, read as C by the host and as OpenCL C by kernels.
 * Every member is 32 bits wide, so that the two compilers lay it out alike. */
#ifndef APN_ARGUMENTS_H
#define APN_ARGUMENTS_H

/* The host's enumerations, as kernels know them. */
enum { APN_CL_FLOAT32, APN_CL_FLOAT16, APN_CL_UINT8 };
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
    APN_CL_GELU
};
enum { APN_CL_ADD, APN_CL_SUBTRACT, APN_CL_MULTIPLY, APN_CL_DIVIDE, APN_CL_MIN, APN_CL_MAX };
enum { APN_CL_POOL_MAX, APN_CL_POOL_AVERAGE, APN_CL_POOL_AVERAGE_PADDED };
enum { APN_CL_CONSTANT, APN_CL_EDGE, APN_CL_REFLECT };
enum { APN_CL_REPEAT, APN_CL_TABLE, APN_CL_LINEAR };

/* Division by a multiplication, exact below 2^31: GPUs have no divider. */
typedef struct apn_divider {
    unsigned multiplier, shift;
    int divisor;
} apn_divider;

/* A number format. All but `element` are for bytes. */
typedef struct apn_cl_format {
    int element;
    float scale, reciprocal, zero_point;
} apn_cl_format;

/* Where a tensor lies in its buffer, and how it stores its numbers. The offset and the strides
 * count words of four bytes, of which a pixel has a whole number in every format. A stride is 0
 * along an axis that is broadcast. */
typedef struct apn_cl_tensor {
    unsigned offset; /* of the band's first image */
    int image, row, pixel;
    int height, width, channels;
    apn_cl_format format;
} apn_cl_tensor;

typedef struct apn_cl_pair {
    int y, x;
} apn_cl_pair;

typedef struct apn_cl_window {
    apn_cl_pair size, stride, dilation, pad;
} apn_cl_window;

/* A layer's constants start with its bias. These say where the rest lies, in floats. */
typedef struct apn_cl_constants {
    int slopes_at, zeros_at, filter_at;
    int table_at; /* 0, or the number that the layer's table gives for each byte */
    int bytes_at; /* 0, or the weights' scales, their zero points, and the filter again as bytes */
} apn_cl_constants;

typedef struct apn_cl_activation {
    int kind;
    float alpha, beta;
} apn_cl_activation;

typedef struct apn_cl_long {
    unsigned low;
    int high;
} apn_cl_long;

/* One axis of a resize. */
typedef struct apn_cl_sampling {
    apn_cl_long step, start, divisor; /* APN_CL_LINEAR: as in apn_sampling */
    apn_divider repeats;              /* APN_CL_REPEAT: of each input pixel */
} apn_cl_sampling;

/* An input of a channel gather. */
typedef struct apn_cl_gathered {
    unsigned offset;
    int pixel;
    apn_cl_format format;
} apn_cl_gathered;

typedef struct apn_arguments {
    /* A band is `count` places, numbered by image, row, column and part of a pixel's channels. */
    int count;
    apn_divider parts, columns, rows;
    int first_row, end_row;
    int part_channels;

    int input_count;
    apn_cl_tensor output, input, second;
    apn_cl_window window;
    apn_cl_constants constants;
    apn_cl_activation activation;
    apn_cl_format rounding; /* bytes, if the result is rounded for a table or for the next layer */
    int mode;               /* the kind of pooling, padding, resizing or arithmetic */
    int scaled;             /* elementwise: the constants hold a scale and a bias */
    int exact; /* elementwise: a conversion, which must make bytes just as QuantizeLinear does */

    /* A convolution's tile reads `depth` input channels, from the first of its first group. */
    int depth, group_inputs;
    apn_divider group_outputs;

    /* Of two fused convolutions, `window` is the depthwise one's and `depth` the pointwise one's.
     * The constants, activation and rounding above are the second's, and these the first's. */
    apn_cl_constants first_constants;
    apn_cl_activation first_activation;
    apn_cl_format first_rounding; /* also that of a resize before a sum */
    apn_cl_window pooling;
    apn_cl_pair unpooled; /* the height and width before the pooling */
    apn_cl_pair block;    /* the output pixels of one work-group */

    apn_cl_pair pad_after;
    float pad_value;
    float lrn_scale, lrn_bias, lrn_power; /* the bias is also a layer norm's epsilon */
    apn_cl_sampling sampling_y, sampling_x;
    apn_cl_gathered gathered[8];
} apn_arguments;

#endif
