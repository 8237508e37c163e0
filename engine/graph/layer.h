/* Layers: the nodes that work in the image layout, on either processor, band by band. */
#ifndef APN_LAYER_H
#define APN_LAYER_H

#include "graph/op.h"
#include "kernels/terms.h"

/* A layer reads at most this many tensors, its first inputs, and writes one. */
enum { APN_LAYER_INPUTS = 8 };

/* The most that a PAD layer adds to a side, or crops from it. */
enum { APN_MAX_PAD = 1 << 20 };

typedef enum apn_layer_kind {
    APN_LAYER_FROM_PLAIN,     /* plain float32 or bytes to image; CPU only */
    APN_LAYER_TO_PLAIN,       /* some channels of an image to either of those; CPU only */
    APN_LAYER_CONV,           /* dense layers too, as a window that covers the input */
    APN_LAYER_CONV_TRANSPOSE, /* input pixel i adds tap k to output i * stride + k * dilation - pad
                               */
    APN_LAYER_POOL,
    APN_LAYER_GLOBAL_POOL,
    APN_LAYER_SCALE,  /* x * weights[channel] + bias[channel], where either may be NULL */
    APN_LAYER_BINARY, /* each input may have 1 for any of images, height, width and channels */
    APN_LAYER_RESIZE,
    APN_LAYER_CHANNELS, /* concat, split, slice, shuffle, channel padding and any mix of them */
    APN_LAYER_PAD,      /* of height and width; a negative pad crops */
    APN_LAYER_LRN,
    APN_LAYER_SOFTMAX, /* across channels */
    APN_LAYER_NORM,    /* (x - mean) / sqrt(variance + epsilon), across channels */
    APN_LAYER_CONVERT, /* between float32 and another number format: see apn_layer */

    /* Dynamic quantisation; CPU only. The second input of the last two is one pixel for the whole
     * batch, which holds a scale and a zero point. */
    APN_LAYER_RANGE,   /* each row's least and greatest number, 0 included, as one pixel */
    APN_LAYER_STEPS,   /* those bytes, whatever its format says; as floats, less the zero point */
    APN_LAYER_RESCALE, /* x * (scale * weights[channel]) + bias[channel]; see `totals` */

    APN_LAYER_SAMPLE /* frames to image; CPU only. Binding puts it in a FROM_PLAIN's place */
} apn_layer_kind;

/* The zero point in the format of a STEPS layer that writes bytes. */
enum { APN_STEPS_ZERO_POINT = 128 };

typedef enum apn_padding { APN_PAD_EXPLICIT, APN_PAD_SAME_UPPER, APN_PAD_SAME_LOWER } apn_padding;
typedef enum apn_pad_mode { APN_PAD_CONSTANT, APN_PAD_EDGE, APN_PAD_REFLECT } apn_pad_mode;

/* Pairs are {vertical, horizontal}. Kernels take the pads from the geometry, not from here. */
enum { APN_Y, APN_X };
typedef struct apn_window {
    int size[2], stride[2], dilation[2];
    int pad_before[2], pad_after[2];
    apn_padding padding;
    bool ceil_mode;
    bool even; /* the padded input's sides must be, as they must for the focus that was folded in */
} apn_window;

typedef struct apn_channel_source {
    int input; /* APN_ABSENT gives zero */
    int channel;
} apn_channel_source;

/* A quantised model's weights, in the order of apn_layer's. Unsigned ones are stored less 128. A
 * weight is (value - zero_points[channel]) * scales[channel], by output channel. */
typedef struct apn_byte_weights {
    const int8_t *values;
    const float *scales;
    const int32_t *zero_points; /* NULL: all 0, as is usual */
} apn_byte_weights;

/* Any function between two quantisations. A layer's result is made a byte of `format`, and the
 * entry for that byte is stored. */
typedef struct apn_byte_table {
    apn_number_format format;
    uint8_t entries[256];
} apn_byte_table;

/* Everything that holds at every size. Channel counts are fixed at load. */
typedef struct apn_layer {
    apn_layer_kind kind;
    const char *op;  /* for reports: what the model called it, such as "Gemm" */
    int input_count; /* tensors that kernels read; the node may have more, for `infer` */
    int input_channels[APN_LAYER_INPUTS];
    int channels; /* of the output */

    /* Each image is float32 or bytes, in any mix, but LRN, SOFTMAX and NORM have only floats and
     * only CONVERT has float16. A layer computes on what its inputs stand for, so padding is the
     * zero point. It makes a byte as ONNX's QuantizeLinear does: x / scale, rounded to even, plus
     * the zero point, saturated. CONVERT is exact; the others may be one step off near a tie. */
    apn_number_format input_formats[APN_LAYER_INPUTS];
    apn_number_format format;    /* of the output */
    const apn_byte_table *table; /* or NULL; CONV, CONV_TRANSPOSE, SCALE, BINARY that write bytes */

    apn_window window; /* CONV, CONV_TRANSPOSE, POOL, PAD */
    int groups;        /* CONV, CONV_TRANSPOSE */
    bool whole_input;  /* CONV: a dense layer, whose output is always one pixel per image */
    bool one_image;    /* a hint for dense layers: the model declares a batch of one */

    /* CONV and CONV_TRANSPOSE: [channels][input channels / groups][size y][size x]. */
    const float *weights;
    apn_byte_weights byte_weights; /* in place of `weights`, where the first input is bytes */
    const float *bias;             /* NULL: none */

    /* A CONV with two inputs adds the second, which has the output's extent. The order is bias,
     * that residual, activation, table. CONV, CONV_TRANSPOSE, SCALE and BINARY have an activation,
     * and so may TO_PLAIN, though never PRELU. */
    apn_activation activation;

    union {
        struct {
            bool channels_last; /* the plain side is NHWC, not NCHW */
            bool is_signed;     /* its bytes are int8: those of its format, less 128 */
            int first_channel;  /* TO_PLAIN */
            int rank;           /* of the plain side: 2 is one pixel, 3 is one row; 0 means 4 */
        } plain;
        struct {
            int output_padding[2];
            int output_size[2]; /* 0 unless the model fixes it */
        } spread;               /* CONV_TRANSPOSE; the geometry has taken both into account */
        struct {
            apn_pool_kind kind;
            bool count_padding; /* an average counts the pads, though not a ceil_mode overhang */
        } pool;
        struct {
            apn_pad_mode mode;
            float value;
            bool at_bind; /* the node has the inputs of a Pad, whose pads replace the window's */
        } pad;
        apn_lrn lrn;
        float epsilon; /* NORM */
        apn_binary_kind binary;
        bool linear;                       /* RESIZE; otherwise nearest */
        const apn_channel_source *sources; /* CHANNELS: one for each output channel */

        /* RESCALE, unless NULL: x is a product of a STEPS layer's bytes, and first loses so many
         * times the excess of the true zero point over APN_STEPS_ZERO_POINT. */
        const float *totals;
    };
} apn_layer;

/* How many weights a CONV or CONV_TRANSPOSE has for each pair of channels, and for each output. */
static inline size_t apn_taps(const apn_layer *layer)
{
    return (size_t)layer->window.size[APN_Y] * (size_t)layer->window.size[APN_X];
}

static inline size_t apn_filter_size(const apn_layer *layer)
{
    return apn_taps(layer) * (size_t)(layer->input_channels[0] / layer->groups);
}

/* A CONV's or CONV_TRANSPOSE's weight as a float, however it is stored. */
static inline float apn_weight(const apn_layer *layer, int channel, size_t index)
{
    const apn_byte_weights *bytes = &layer->byte_weights;
    size_t at = (size_t)channel * apn_filter_size(layer) + index;
    if (!bytes->values) {
        return layer->weights[at];
    }
    int zero_point = bytes->zero_points ? bytes->zero_points[channel] : 0;
    return (float)(bytes->values[at] - zero_point) * bytes->scales[channel];
}

/* Whether its inputs are in the image layout. */
static inline bool apn_reads_images(const apn_layer *layer)
{
    return layer->kind != APN_LAYER_FROM_PLAIN && layer->kind != APN_LAYER_SAMPLE;
}

/* Whether a window slides over this input. */
static inline bool apn_has_window(const apn_layer *layer, int input)
{
    return input == 0 && (layer->kind == APN_LAYER_CONV || layer->kind == APN_LAYER_POOL);
}

/* The pixels from a window's first tap to its last, both included. */
static inline int64_t apn_window_length(const apn_window *window, int axis)
{
    return (int64_t)(window->size[axis] - 1) * window->dilation[axis] + 1;
}

/* Whether each output pixel reads only the same pixel of its inputs, or a window that slides. */
static inline bool apn_is_local(const apn_layer *layer)
{
    return layer->kind != APN_LAYER_CONV_TRANSPOSE && layer->kind != APN_LAYER_GLOBAL_POOL &&
           layer->kind != APN_LAYER_RESIZE && layer->kind != APN_LAYER_PAD &&
           layer->kind != APN_LAYER_RANGE;
}

typedef struct apn_extent {
    int images, height, width, channels;
} apn_extent;

/* Where a RESIZE layer reads along one axis. Integers, so that both processors agree.
 *
 * Nearest: output i is input pixels[i], and the table never falls. It lasts until the next bind.
 * Linear: output i lies at (i * step + start) / divisor, clamped to [0, size - 1], where step >= 0,
 * divisor > 0, and the numerator fits in 62 bits. */
typedef struct apn_sampling {
    const int32_t *pixels;
    int64_t step, start, divisor;
} apn_sampling;

/* A layer at one size. No extent is zero, and one image has fewer than 2^31 elements. */
typedef struct apn_geometry {
    apn_extent input[APN_LAYER_INPUTS];
    apn_extent output;
    int pad_before[2], pad_after[2];
    apn_sampling sampling[2];        /* RESIZE */
    const struct apn_frames *frames; /* SAMPLE */
} apn_geometry;

/* The entry of every layer's node. Its `infer` is apn_layer_bind, and it has no `run`. */
extern const apn_op apn_layer_op;

/* Sets the output's type, layout and shape, and the geometry, of which `input` is filled only up
 * to the layer's input count. The images that layers write have rank 4. An empty batch is allowed
 * and gives output.images = 0; such a layer is not run. The geometry's tables go in `tables`. A
 * failure's message names the node. */
apunn_status apn_layer_bind(const apn_call *call, apn_region *tables, apn_geometry *geometry);

/* The part of binding that is particular to RESIZE, whose node has the params and the inputs of a
 * Resize: from the input's extent to the output's height, width and sampling. Without `tables`
 * the sampling is left incomplete. */
apunn_status apn_layer_bind_resize(const apn_call *call, apn_region *tables,
                                   apn_geometry *geometry);

/* The rows of an input that the output rows need, within the input. Both ends only grow as those
 * of `rows` do. It is empty where the rows see nothing but padding. */
apn_span apn_layer_rows(const apn_layer *layer, const apn_geometry *geometry, int input,
                        apn_span rows);

/* The same across, for a layer that is local. */
apn_span apn_layer_columns(const apn_layer *layer, const apn_geometry *geometry, int input,
                           apn_span columns);

#endif
