/* Makes the layers that the checker runs, with sizes below, at and above every tier's tiles. */
#include "check.h"

#include "base/half.h"

#include <math.h>

static const int edge_channels[] = {1,  2,  3,  4,  5,  7,  8,  9,  12, 15, 16,
                                    17, 31, 32, 33, 47, 48, 49, 63, 64, 65, 130};
enum {
    EDGE_CHANNELS = APN_COUNT(edge_channels),
    EDGE_WIDTHS = 13,
    ACTIVATIONS = APN_ACTIVATION_GELU + 1
};

static int any_channels(int most)
{
    int channels = edge_channels[random_between(0, EDGE_CHANNELS - 1)];
    return channels <= most ? channels : random_between(1, most);
}

static float *random_floats(size_t count, float scale)
{
    float *values = case_memory(count * sizeof(float), 0);
    for (size_t i = 0; i < count; i++) {
        values[i] = scale * random_float();
    }
    return values;
}

static apn_extent any_extent(int channels)
{
    return (apn_extent){PICK(1, 1, 2, 3), random_between(1, 6), random_between(1, 21), channels};
}

static float *add_input(test_case *made, apn_extent extent, float scale)
{
    int input = made->layer.input_count++;
    float *values = random_floats(extent_count(&extent), scale);

    made->layer.input_channels[input] = extent.channels;
    made->geometry.input[input] = extent;
    made->inputs[input] = values;
    return values;
}

/* Starts a layer whose output has its input's extent. */
static float *begin(test_case *made, apn_layer_kind kind, apn_extent extent, float scale)
{
    made->layer.kind = kind;
    made->layer.channels = extent.channels;
    made->geometry.output = extent;
    return add_input(made, extent, scale);
}

static void set_channels(test_case *made, int channels)
{
    made->layer.channels = channels;
    made->geometry.output.channels = channels;
}

static void set_activation(test_case *made, int kind)
{
    apn_activation activation = {kind, 0.2f, 0.5f, NULL};

    if (kind == APN_ACTIVATION_CLAMP) {
        activation.alpha = one_in(4) ? -INFINITY : 0;
        activation.beta = one_in(2) ? INFINITY : 0.5f;
    } else if (kind == APN_ACTIVATION_PRELU) {
        activation.slopes = random_floats(made->layer.channels, 2);
    }
    made->layer.activation = activation;
}

static void set_any_activation(test_case *made)
{
    int cheap = PICK(APN_ACTIVATION_NONE, APN_ACTIVATION_CLAMP, APN_ACTIVATION_PRELU,
                     APN_ACTIVATION_HARD_SWISH);
    set_activation(made, one_in(5) ? random_between(0, ACTIVATIONS - 1) : cheap);
}

static int *length_of(apn_extent *extent, int direction)
{
    return direction == APN_Y ? &extent->height : &extent->width;
}

/* Sets one axis of the window and of the output, with pads up to `pad` or as many as it needs. */
static void set_window(test_case *made, int direction, int size, int stride, int dilation, int pad)
{
    apn_geometry *geometry = &made->geometry;
    int input = *length_of(&geometry->input[0], direction);
    int reach = (size - 1) * dilation + 1;
    int before = random_between(0, pad);
    int after = random_between(0, pad);
    int output;

    if (made->layer.kind == APN_LAYER_CONV_TRANSPOSE) {
        output = (input - 1) * stride + reach + random_between(0, stride - 1) - before - after;
    } else {
        after = APN_MAX(after, reach - input - before);
        int overhang = made->layer.window.ceil_mode ? stride - 1 : 0;
        output = (input + before + after - reach + overhang) / stride + 1;
    }

    made->layer.window.size[direction] = size;
    made->layer.window.stride[direction] = stride;
    made->layer.window.dilation[direction] = dilation;
    geometry->pad_before[direction] = before;
    geometry->pad_after[direction] = after;
    *length_of(&geometry->output, direction) = APN_MAX(output, 1);
}

static void set_square_window(test_case *made, int size, int stride, int pad)
{
    set_window(made, APN_Y, size, stride, 1, pad);
    set_window(made, APN_X, size, stride, 1, pad);
}

static void set_any_window(test_case *made)
{
    for (int direction = APN_Y; direction <= APN_X; direction++) {
        set_window(made, direction, random_between(1, 4), PICK(1, 1, 2, 3, 4), PICK(1, 1, 2, 3),
                   PICK(0, 1, 2, 6));
    }
}

static void finish_convolution(test_case *made, int channels, int groups)
{
    apn_layer *layer = &made->layer;
    int length =
        layer->input_channels[0] / groups * layer->window.size[APN_Y] * layer->window.size[APN_X];

    set_channels(made, channels);
    layer->groups = groups;
    layer->weights = random_floats((size_t)channels * length, 2 / sqrtf((float)length));
    layer->bias = one_in(4) ? NULL : random_floats(channels, 1);
    if (layer->kind == APN_LAYER_CONV && one_in(3)) {
        add_input(made, made->geometry.output, 1);
    }
    set_any_activation(made);
}

static void pointwise(test_case *made, int number)
{
    apn_extent extent = {1, 1, 1 + number % EDGE_WIDTHS, random_between(1, 9)};
    int channels = edge_channels[number / EDGE_WIDTHS % EDGE_CHANNELS];

    if (number >= EDGE_WIDTHS * EDGE_CHANNELS) {
        /* Some have more pixels, or more rows, than a block of tiles. */
        extent = one_in(8) ? (apn_extent){1, PICK(2, 70), 0, 3} : any_extent(any_channels(33));
        extent.width = extent.width ? extent.width : 900 / extent.height;
        channels = any_channels(65);
    }
    begin(made, APN_LAYER_CONV, extent, 1);
    set_square_window(made, 1, 1, 0);
    finish_convolution(made, channels, 1);
}

static void connect(test_case *made, apn_extent extent, int channels)
{
    begin(made, APN_LAYER_CONV, extent, 1);
    made->layer.whole_input = true;
    set_window(made, APN_Y, extent.height, 1, 1, 0);
    set_window(made, APN_X, extent.width, 1, 1, 0);
    finish_convolution(made, channels, 1);
}

static void dense(test_case *made, int number)
{
    apn_extent extent = {1 + number % EDGE_WIDTHS, random_between(1, 3), random_between(1, 3),
                         any_channels(49)};
    connect(made, extent, any_channels(130));
}

/* Weights that are not packed. The hint of one image may be wrong. */
static void unpacked(test_case *made, int number)
{
    (void)number;
    apn_extent extent = {PICK(1, 1, 3), PICK(1, 1, 3), PICK(1, 1, 5), 0};
    extent.channels = random_between(530, 1100) / (extent.height * extent.width);
    int length = extent.height * extent.width * extent.channels;

    connect(made, extent, (1 << 18) / length + random_between(1, 4));
    made->layer.one_image = true;
}

static void stem(test_case *made, int number)
{
    begin(made, APN_LAYER_CONV,
          (apn_extent){1, random_between(1, 7), random_between(1, 50), 1 + number % 4}, 1);
    set_square_window(made, PICK(2, 3, 3, 4, 5, 6, 7, 8), PICK(1, 2), PICK(0, 3));
    finish_convolution(made, any_channels(33), 1);
}

static void grouped(test_case *made, apn_layer_kind kind)
{
    int groups = PICK(1, 1, 1, 2, 3, 9);
    int most = groups == 1 ? 33 : 9;
    apn_extent extent = any_extent(groups * any_channels(most / 2));

    if (kind == APN_LAYER_CONV_TRANSPOSE) {
        extent.height = random_between(1, 3);
        extent.width = random_between(1, 13);
    }
    begin(made, kind, extent, 1);
    set_any_window(made);
    finish_convolution(made, groups * any_channels(most), groups);
}

static void general(test_case *made, int number)
{
    (void)number;
    grouped(made, APN_LAYER_CONV);
}

static void transposed(test_case *made, int number)
{
    (void)number;
    grouped(made, APN_LAYER_CONV_TRANSPOSE);
}

/* The first few have filters too large to keep, or more patches than a block holds. */
static void winograd(test_case *made, int number)
{
    apn_extent extent = {PICK(1, 1, 2), random_between(1, 9), random_between(1, 14),
                         PICK(9, 10, 16, 17, 28)};
    int channels = PICK(7, 16, 17, 33);
    int groups = number % 3 == 1 ? 2 : 1;

    if (number < 4) {
        static const apn_extent large[] = {
            {1, 5, 6, 262}, {1, 3, 4, 75}, {57, 1, 1, 70}, {1, 2, 50, 16}};
        extent = large[number];
        channels = number == 0 ? 21 : 70;
    }
    extent.channels *= groups;
    begin(made, APN_LAYER_CONV, extent, 1);
    set_square_window(made, number % 4 == 1 ? 5 : 3, 1, number < 4 ? 1 : PICK(0, 1, 2, 7));
    finish_convolution(made, channels * groups, groups);
}

/* For bytes: the longest filter whose sums fit 32 bits, the deepest whose sums can fit Winograd's
 * 26, and more pixels, patches and staged rows than a block holds. */
static void limits(test_case *made, int number)
{
    static const apn_extent extents[] = {{1, 2, 3, 114}, {1, 23, 30, 16}, {1, 5, 90, 500}};
    int which = number % (APN_COUNT(extents) + 1);

    if (which == APN_COUNT(extents)) {
        connect(made, (apn_extent){1, 1, 1, 33025 + one_in(4)}, 3);
        return;
    }
    begin(made, APN_LAYER_CONV, extents[which], 1);
    set_square_window(made, 3, which == 2 ? 3 : 1, 1);
    finish_convolution(made, which == 2 ? 2 : 32, 1);
}

static void depthwise(test_case *made, int number)
{
    int channels = any_channels(33);
    int depth = number % 8 == 7 ? PICK(1, 2, 4) : 1;
    int multiplier = number % 8 == 7 ? PICK(2, 3, 4, 8) : 1;
    apn_extent extent = {PICK(1, 1, 2), random_between(1, 5), random_between(1, 38),
                         channels * depth};

    extent.width += one_in(10) ? 70 : 0;
    begin(made, number % 5 == 4 ? APN_LAYER_CONV_TRANSPOSE : APN_LAYER_CONV, extent, 1);
    if (one_in(4)) {
        set_any_window(made);
    } else if (one_in(2)) {
        set_square_window(made, 3, 1, 1);
    } else {
        set_square_window(made, PICK(3, 3, 5, 7), PICK(1, 2), 3);
    }
    finish_convolution(made, channels * multiplier, channels);
}

/* What the kernel for bytes tells apart: chunks of channels, rows longer than a call takes, and
 * filters that leave any number of rows over. */
static void braids(test_case *made, int number)
{
    int channels = PICK(1, 4, 8, 12, 16, 16, 24, 32, 40, 48, 56, 64, 72, 96, 144, 200);
    int width =
        number % 8 ? random_between(1, 20) : random_between(4100, 5000) / APN_MIN(channels, 64);
    begin(made, APN_LAYER_CONV,
          (apn_extent){1, random_between(1, number % 8 ? 7 : 3), width, channels}, 1);
    for (int direction = APN_Y; direction <= APN_X && number % 3 == 0; direction++) {
        set_window(made, direction, random_between(1, 9), random_between(1, 4), PICK(1, 1, 2, 5),
                   9);
    }
    if (number % 3) {
        set_square_window(made, PICK(3, 3, 3, 5, 7), PICK(1, 1, 2), PICK(1, 3));
    }

    finish_convolution(made, channels, channels);
    made->layer.input_count = 1;
    set_activation(made, PICK(APN_ACTIVATION_NONE, APN_ACTIVATION_CLAMP));
}

static void pooling(test_case *made, int number)
{
    apn_extent extent = any_extent(any_channels(one_in(6) ? 130 : 49));
    extent.width += one_in(8) ? 120 : 0;
    begin(made, number % 4 ? APN_LAYER_POOL : APN_LAYER_GLOBAL_POOL, extent, 1);
    made->layer.pool.kind = one_in(2) ? APN_POOL_MAX : APN_POOL_AVERAGE;

    if (made->layer.kind == APN_LAYER_GLOBAL_POOL) {
        made->geometry.output.height = 1;
        made->geometry.output.width = 1;
        return;
    }
    made->layer.pool.count_padding = one_in(2);
    made->layer.window.ceil_mode = one_in(2);
    if (number % 4 == 1) {
        set_any_window(made);
    } else {
        set_square_window(made, PICK(2, 3), 2, 1);
    }
}

/* From tiny values to those that overflow a naive exponential. */
static void activation(test_case *made, int number)
{
    static const float scales[] = {1e-3f, 1, 8, 200, 1e6f};

    begin(made, APN_LAYER_SCALE, any_extent(any_channels(33)),
          scales[number / ACTIVATIONS % APN_COUNT(scales)]);
    set_activation(made, number % ACTIVATIONS);
}

static void scale(test_case *made, int number)
{
    begin(made, APN_LAYER_SCALE, any_extent(any_channels(49)), 1);
    made->layer.weights = number % 3 ? random_floats(made->layer.channels, 1) : NULL;
    made->layer.bias = number % 3 != 1 ? random_floats(made->layer.channels, 1) : NULL;
    set_any_activation(made);
}

static void binary(test_case *made, int number)
{
    apn_extent output = any_extent(any_channels(49));
    apn_extent extents[2] = {output, output};

    if (one_in(2)) {
        extents[one_in(2)].images = one_in(2) ? 1 : output.images;
        extents[one_in(2)].height = one_in(2) ? 1 : output.height;
        extents[one_in(2)].width = one_in(2) ? 1 : output.width;
        extents[one_in(2)].channels = one_in(2) ? 1 : output.channels;
    }
    begin(made, APN_LAYER_BINARY, extents[0], 1);
    add_input(made, extents[1], 1);
    made->geometry.output = output;
    set_channels(made, output.channels);
    made->layer.binary = number % (APN_BINARY_MAX + 1);
    set_any_activation(made);
}

static void tabulate(apn_sampling *sampling, int input, int output)
{
    int32_t *pixels = case_memory((size_t)output * sizeof *pixels, 0);
    for (int i = 0; i < output; i++) {
        int64_t pixel = (i * sampling->step + sampling->start) / sampling->divisor;
        pixels[i] = (int32_t)APN_CLAMP(pixel, 0, input - 1);
    }
    sampling->pixels = pixels;
}

static void resize(test_case *made, int number)
{
    begin(made, APN_LAYER_RESIZE, any_extent(any_channels(33)), 1);
    made->layer.linear = number % 2;

    for (int direction = APN_Y; direction <= APN_X; direction++) {
        int input = *length_of(&made->geometry.input[0], direction);
        int output = random_between(1, 3 * input + 1);
        int64_t unit = one_in(3) ? INT64_C(1) << 30 : 1;
        *length_of(&made->geometry.output, direction) = output;
        made->geometry.sampling[direction] =
            (apn_sampling){.step = 2 * input * unit,
                           .start = PICK(0, input - output, input) * unit,
                           .divisor = 2 * output * unit};
        if (!made->layer.linear) {
            tabulate(&made->geometry.sampling[direction], input, output);
        }
    }
}

/* Stretches of zeros, of copies, of every other channel, and of two inputs in turn. */
static void channels(test_case *made, int number)
{
    apn_extent extent = any_extent(any_channels(65));
    begin(made, APN_LAYER_CHANNELS, extent, 1);
    for (int i = 0; i < number % 3; i++) {
        extent.channels = any_channels(65);
        add_input(made, extent, 1);
    }

    set_channels(made, any_channels(130));
    apn_channel_source *sources = case_memory(made->layer.channels * sizeof *sources, 0);
    made->layer.sources = sources;

    for (int c = 0; c < made->layer.channels;) {
        int inputs[2] = {random_between(0, number % 3), random_between(0, number % 3)};
        int period = PICK(1, 1, 2);
        int step = PICK(0, 1, 1, 1, 2, 2, 3);
        int first = random_between(0, 9);
        for (int i = 0, length = random_between(1, 40); i < length && c < made->layer.channels;
             i++) {
            int input = inputs[i % period];
            int channel = (first + i / period * step) % made->layer.input_channels[input];
            sources[c++] = (apn_channel_source){step ? input : APN_ABSENT, channel};
        }
    }
}

static void padding(test_case *made, int number)
{
    begin(made, APN_LAYER_PAD, any_extent(any_channels(17)), 1);
    made->layer.pad.mode = number % (APN_PAD_REFLECT + 1);
    made->layer.pad.value = random_float();

    for (int direction = APN_Y; direction <= APN_X; direction++) {
        int *length = length_of(&made->geometry.output, direction);
        int crop = (*length - 1) / 2;
        int most = made->layer.pad.mode == APN_PAD_REFLECT ? crop : 4;
        made->geometry.pad_before[direction] = random_between(-crop, most);
        made->geometry.pad_after[direction] = random_between(-crop, most);
        *length += made->geometry.pad_before[direction] + made->geometry.pad_after[direction];
    }
}

static void normalization(test_case *made, int number)
{
    static const float exponents[] = {0.75f, 0.5f, 0.6f, 1.25f};
    apn_extent extent = any_extent(any_channels(65));

    if (number % 3 == 2) {
        begin(made, APN_LAYER_NORM, extent, 4);
        made->layer.epsilon = extent.channels < 4 || one_in(2) ? 1 : 1e-5f;
        return;
    }
    if (number % 2) {
        extent = one_in(4) ? (apn_extent){1, 1, random_between(63, 130), any_channels(9)} : extent;
        float *logits = begin(made, APN_LAYER_SOFTMAX, extent, 4);
        for (size_t i = 0; number % 4 == 1 && i < extent_count(&extent); i++) {
            logits[i] += 500;
        }
        return;
    }

    begin(made, APN_LAYER_LRN, extent, 5);
    made->layer.lrn.size = PICK(1, 2, 3, 4, 5, 9, 200);
    made->layer.lrn.alpha = one_in(2) ? 1e-4f : 2;
    made->layer.lrn.beta = exponents[number / 2 % APN_COUNT(exponents)];
    made->layer.lrn.bias = one_in(2) ? 1 : 0.01f;
}

static void plain(test_case *made, int number)
{
    apn_extent extent = any_extent(one_in(4) ? 3 : any_channels(33));
    if (one_in(6)) {
        extent.height = 1;
        extent.width = 1;
    }

    begin(made, number % 2 ? APN_LAYER_TO_PLAIN : APN_LAYER_FROM_PLAIN, extent, 4);
    made->layer.plain.channels_last = one_in(2);
    if (made->layer.kind == APN_LAYER_TO_PLAIN) {
        set_channels(made, random_between(1, extent.channels));
        made->layer.plain.first_channel = random_between(0, extent.channels - made->layer.channels);
        set_activation(made,
                       PICK(APN_ACTIVATION_NONE, APN_ACTIVATION_CLAMP, APN_ACTIVATION_SIGMOID));
    }
}

/* A few NaNs and infinities under a maximum or minimum, at any place in its window. */
static void not_numbers(test_case *made, int number)
{
    if (number % 3) {
        pooling(made, number);
        made->layer.pool.kind = APN_POOL_MAX;
    } else {
        binary(made, number % 2 ? APN_BINARY_MIN : APN_BINARY_MAX);
        set_activation(made, PICK(APN_ACTIVATION_NONE, APN_ACTIVATION_CLAMP));
    }

    for (int input = 0; input < made->layer.input_count; input++) {
        float *values = (float *)made->inputs[input];
        for (size_t i = 0; i < extent_count(&made->geometry.input[input]); i++) {
            values[i] = one_in(25) ? NAN : one_in(25) ? values[i] * INFINITY : values[i];
        }
    }
}

/* The number that an element stands for, given its bits. */
static float level_of(apn_number_format format, int bits)
{
    return format.element == APN_FLOAT16 ? apn_from_half((uint16_t)bits)
                                         : (float)(bits - format.zero_point) * format.scale;
}

/* On, next to or between the ties of a format's rounding, or outside its range. */
static float hard_to_round(apn_number_format format)
{
    static const float edges[] = {NAN,    INFINITY,   -INFINITY, 1e30f,
                                  -1e30f, 65519.996f, 65520,     1e-30f};
    if (one_in(16)) {
        return edges[random_between(0, APN_COUNT(edges) - 1)];
    }

    int bits = format.element == APN_UINT8
                   ? random_between(-3, 258)
                   : PICK(0, 0x8000) + random_between(0, PICK(9, 0x402, 0x7bfe));
    float low = level_of(format, bits);
    float high = level_of(format, bits + 1);
    float value = low + (high - low) * (one_in(4) ? fabsf(random_float()) : 0.5f);
    return one_in(2) ? value : nextafterf(value, one_in(2) ? low : high);
}

/* The first case widens every half that there is. */
static void conversion(test_case *made, int number)
{
    apn_number_format format = {.element = APN_FLOAT16};
    if (number / 2 % 2) {
        format = (apn_number_format){APN_UINT8, one_in(3) ? 0.25f : 0.1f + 0.09f * random_float(),
                                     PICK(0, 128, 255, 37)};
    }

    apn_extent extent = number ? any_extent(any_channels(33)) : (apn_extent){1, 4, 256, 64};
    float *values = begin(made, APN_LAYER_CONVERT, extent, 1);
    bool narrows = number % 2;
    *(narrows ? &made->layer.format : &made->layer.input_formats[0]) = format;

    for (size_t i = 0; i < extent_count(&extent); i++) {
        int bits = number ? random_between(0, format.element == APN_UINT8 ? 255 : 0xffff) : (int)i;
        values[i] = narrows ? hard_to_round(format) : level_of(format, bits);
    }
}

const case_family case_families[] = {
    {"pointwise", pointwise, EDGE_WIDTHS *EDGE_CHANNELS, 20, 40},
    {"dense", dense, EDGE_WIDTHS, 10, 16},
    {"unpacked", unpacked, 0, 8, 2},
    {"stem", stem, 4, 24, 24},
    {"general", general, 0, 50, 40},
    {"transposed", transposed, 0, 30, 24},
    {"winograd", winograd, 4, 16, 12},
    {"limits", limits, 0, 0, 4},
    {"depthwise", depthwise, 0, 80, 40},
    {"braids", braids, 0, 0, 48},
    {"pooling", pooling, 0, 60, 48},
    {"activation", activation, 5 * ACTIVATIONS, 0, 24},
    {"scale", scale, 0, 18, 18},
    {"binary", binary, 0, 48, 60},
    {"resize", resize, 0, 24, 24},
    {"channels", channels, 0, 30, 30},
    {"padding", padding, 0, 24, 18},
    {"normalization", normalization, 0, 32, 0},
    {"plain", plain, 0, 48, 48},
    {"nan", not_numbers, 0, 48, 0},
    {"conversion", conversion, 1, 31, 0},
};
const int case_family_count = APN_COUNT(case_families);
