/* Computes one element of a layer's output, straight from its definition. */
#include "reference.h"

#include "base/half.h"
#include "base/numbers.h"

#include <math.h>

void store_number(void *elements, size_t index, apn_number_format format, float value)
{
    if (format.element == APN_FLOAT32) {
        ((float *)elements)[index] = value;
    } else if (format.element == APN_FLOAT16) {
        ((uint16_t *)elements)[index] = apn_to_half(value);
    } else {
        float level = rintf(value / format.scale) + (float)format.zero_point;
        ((uint8_t *)elements)[index] = (uint8_t)(isnan(level) ? 0 : APN_CLAMP(level, 0, 255));
    }
}

float load_number(const void *elements, size_t index, apn_number_format format)
{
    if (format.element == APN_FLOAT32) {
        return ((const float *)elements)[index];
    }
    if (format.element == APN_FLOAT16) {
        return apn_from_half(((const uint16_t *)elements)[index]);
    }
    return (float)(((const uint8_t *)elements)[index] - format.zero_point) * format.scale;
}

/* Unlike fmin and fmax, these pass a NaN on. */
static double smaller(double a, double b)
{
    return isunordered(a, b) ? NAN : fmin(a, b);
}

static double larger(double a, double b)
{
    return isunordered(a, b) ? NAN : fmax(a, b);
}

/* An axis of length 1 is broadcast. */
static double input_at(const apn_reference *call, int input, int image, int y, int x, int channel)
{
    const apn_extent *extent = &call->geometry->input[input];
    size_t row = (size_t)(image % extent->images) * extent->height + y % extent->height;
    size_t pixel = row * extent->width + x % extent->width;
    return call->inputs[input][pixel * extent->channels + channel % extent->channels];
}

static int input_size(const apn_reference *call, int direction)
{
    return direction == APN_Y ? call->geometry->input[0].height : call->geometry->input[0].width;
}

/* Where a tap of an output falls, counting from the input's first pixel. */
static int tap_position(const apn_reference *call, int direction, int output, int tap)
{
    const apn_window *window = &call->layer->window;
    return output * window->stride[direction] + tap * window->dilation[direction] -
           call->geometry->pad_before[direction];
}

/* The input that a tap joins to an output; negative if there is none. */
static int tap_source(const apn_reference *call, int direction, int output, int tap)
{
    int source = tap_position(call, direction, output, tap);

    if (call->layer->kind == APN_LAYER_CONV_TRANSPOSE) {
        int distance = output - tap_position(call, direction, 0, tap);
        int stride = call->layer->window.stride[direction];
        source = distance % stride ? -1 : distance / stride;
    }
    return source < input_size(call, direction) ? source : -1;
}

static double convolution(const apn_reference *call, apn_place at)
{
    const apn_layer *layer = call->layer;
    int rows = layer->window.size[APN_Y];
    int columns = layer->window.size[APN_X];
    int depth = layer->input_channels[0] / layer->groups;
    int first = at.channel / (layer->channels / layer->groups) * depth;
    double sum = layer->bias ? layer->bias[at.channel] : 0;

    for (int tap = 0; tap < rows * columns; tap++) {
        int y = tap_source(call, APN_Y, at.y, tap / columns);
        int x = tap_source(call, APN_X, at.x, tap % columns);
        if (y < 0 || x < 0) {
            continue;
        }

        const apn_extent *input = &call->geometry->input[0];
        const float *pixel =
            call->inputs[0] + ((at.image * input->height + y) * input->width + x) * input->channels;
        for (int k = 0; k < depth; k++) {
            sum += (double)pixel[first + k] *
                   apn_weight(layer, at.channel, (size_t)k * rows * columns + tap);
        }
    }
    return layer->input_count > 1 ? sum + input_at(call, 1, at.image, at.y, at.x, at.channel) : sum;
}

static bool is_before_overhang(const apn_reference *call, int direction, int output, int tap)
{
    return tap_position(call, direction, output, tap) <
           input_size(call, direction) + call->geometry->pad_after[direction];
}

static double pool(const apn_reference *call, apn_place at)
{
    const apn_layer *layer = call->layer;
    bool global = layer->kind == APN_LAYER_GLOBAL_POOL;
    int rows = global ? input_size(call, APN_Y) : layer->window.size[APN_Y];
    int columns = global ? input_size(call, APN_X) : layer->window.size[APN_X];
    double largest = -INFINITY;
    double sum = 0;
    int count = 0;

    for (int row = 0; row < rows; row++) {
        for (int column = 0; column < columns; column++) {
            int y = global ? row : tap_source(call, APN_Y, at.y, row);
            int x = global ? column : tap_source(call, APN_X, at.x, column);
            if (y >= 0 && x >= 0) {
                double value = input_at(call, 0, at.image, y, x, at.channel);
                largest = larger(largest, value);
                sum += value;
                count++;
            } else if (layer->pool.count_padding) {
                count += is_before_overhang(call, APN_Y, at.y, row) &&
                         is_before_overhang(call, APN_X, at.x, column);
            }
        }
    }
    return layer->pool.kind == APN_POOL_MAX ? largest : sum / APN_MAX(count, 1);
}

static double binary(const apn_reference *call, apn_place at)
{
    double a = input_at(call, 0, at.image, at.y, at.x, at.channel);
    double b = input_at(call, 1, at.image, at.y, at.x, at.channel);
    const double results[] = {[APN_BINARY_ADD] = a + b,         [APN_BINARY_SUBTRACT] = a - b,
                              [APN_BINARY_MULTIPLY] = a * b,    [APN_BINARY_DIVIDE] = a / b,
                              [APN_BINARY_MIN] = smaller(a, b), [APN_BINARY_MAX] = larger(a, b)};
    return results[call->layer->binary];
}

static double sample_position(const apn_reference *call, int direction, int output)
{
    const apn_sampling *sampling = &call->geometry->sampling[direction];
    if (!call->layer->linear) {
        return sampling->pixels[output];
    }

    double position =
        (double)(output * sampling->step + sampling->start) / (double)sampling->divisor;
    return APN_CLAMP(position, 0, input_size(call, direction) - 1);
}

static double resize(const apn_reference *call, apn_place at)
{
    double y = sample_position(call, APN_Y, at.y);
    double x = sample_position(call, APN_X, at.x);
    double sum = 0;

    for (int row = (int)y; row <= ceil(y); row++) {
        for (int column = (int)x; column <= ceil(x); column++) {
            sum += (1 - fabs(y - row)) * (1 - fabs(x - column)) *
                   input_at(call, 0, at.image, row, column, at.channel);
        }
    }
    return sum;
}

/* Negative for the constant. */
static int padded_source(const apn_reference *call, int direction, int output)
{
    int last = input_size(call, direction) - 1;
    int index = output - call->geometry->pad_before[direction];

    if (call->layer->pad.mode == APN_PAD_CONSTANT) {
        return index > last ? -1 : index;
    }
    while (call->layer->pad.mode == APN_PAD_REFLECT && last && (index < 0 || index > last)) {
        index = index < 0 ? -index : 2 * last - index;
    }
    return APN_CLAMP(index, 0, last);
}

static double pad(const apn_reference *call, apn_place at)
{
    int y = padded_source(call, APN_Y, at.y);
    int x = padded_source(call, APN_X, at.x);
    return y < 0 || x < 0 ? call->layer->pad.value : input_at(call, 0, at.image, y, x, at.channel);
}

static double own_channel(const apn_reference *call, apn_place at, int channel)
{
    return input_at(call, 0, at.image, at.y, at.x, channel);
}

static double lrn(const apn_reference *call, apn_place at)
{
    const apn_layer *layer = call->layer;
    int first = APN_MAX(at.channel - (layer->lrn.size - 1) / 2, 0);
    int last = APN_MIN(at.channel + layer->lrn.size / 2, layer->channels - 1);
    double sum = 0;

    for (int c = first; c <= last; c++) {
        sum += own_channel(call, at, c) * own_channel(call, at, c);
    }
    return own_channel(call, at, at.channel) /
           pow(layer->lrn.bias + layer->lrn.alpha * sum / layer->lrn.size, layer->lrn.beta);
}

static double softmax(const apn_reference *call, apn_place at)
{
    double own = own_channel(call, at, at.channel);
    double sum = 0;

    for (int c = 0; c < call->layer->channels; c++) {
        sum += exp(own_channel(call, at, c) - own);
    }
    return 1 / sum;
}

static double layer_norm(const apn_reference *call, apn_place at)
{
    int channels = call->layer->channels;
    double mean = 0;
    double variance = 0;

    for (int c = 0; c < channels; c++) {
        mean += own_channel(call, at, c) / channels;
    }
    for (int c = 0; c < channels; c++) {
        variance += pow(own_channel(call, at, c) - mean, 2) / channels;
    }
    return (own_channel(call, at, at.channel) - mean) / sqrt(variance + call->layer->epsilon);
}

static double converted(const apn_reference *call, apn_place at)
{
    union {
        float whole;
        uint16_t half;
        uint8_t byte;
    } element;
    store_number(&element, 0, call->layer->format, (float)own_channel(call, at, at.channel));
    return load_number(&element, 0, call->layer->format);
}

static double before_activation(const apn_reference *call, apn_place at)
{
    const apn_layer *layer = call->layer;

    switch (layer->kind) {
    case APN_LAYER_CONVERT:
        return converted(call, at);
    case APN_LAYER_SAMPLE:
    case APN_LAYER_FROM_PLAIN:
        return own_channel(call, at, at.channel);
    case APN_LAYER_TO_PLAIN:
        return own_channel(call, at, layer->plain.first_channel + at.channel);
    case APN_LAYER_CONV:
    case APN_LAYER_CONV_TRANSPOSE:
        return convolution(call, at);
    case APN_LAYER_POOL:
    case APN_LAYER_GLOBAL_POOL:
        return pool(call, at);
    case APN_LAYER_SCALE:
        return own_channel(call, at, at.channel) *
                   (layer->weights ? layer->weights[at.channel] : 1) +
               (layer->bias ? layer->bias[at.channel] : 0);
    case APN_LAYER_BINARY:
        return binary(call, at);
    case APN_LAYER_RESIZE:
        return resize(call, at);
    case APN_LAYER_CHANNELS: {
        apn_channel_source source = layer->sources[at.channel];
        return source.input == APN_ABSENT
                   ? 0
                   : input_at(call, source.input, at.image, at.y, at.x, source.channel);
    }
    case APN_LAYER_PAD:
        return pad(call, at);
    case APN_LAYER_LRN:
        return lrn(call, at);
    case APN_LAYER_SOFTMAX:
        return softmax(call, at);
    case APN_LAYER_NORM:
        return layer_norm(call, at);
    case APN_LAYER_RANGE:
    case APN_LAYER_STEPS:
    case APN_LAYER_RESCALE:
        break; /* test_quantized_models.py holds these to onnxruntime */
    }
    return NAN;
}

double apn_reference_output(const apn_reference *call, apn_place place)
{
    const apn_activation *activation = &call->layer->activation;
    double x = before_activation(call, place);
    double alpha = activation->alpha;
    double beta = activation->beta;

    switch (activation->kind) {
    case APN_ACTIVATION_NONE:
        return x;
    case APN_ACTIVATION_CLAMP:
        return smaller(larger(x, alpha), beta);
    case APN_ACTIVATION_PRELU:
        return x < 0 ? x * activation->slopes[place.channel] : x;
    case APN_ACTIVATION_HARD_SIGMOID:
        return APN_CLAMP(alpha * x + beta, 0, 1);
    case APN_ACTIVATION_HARD_SWISH:
        return x * APN_CLAMP(alpha * x + beta, 0, 1);
    case APN_ACTIVATION_SIGMOID:
        return 1 / (1 + exp(-x));
    case APN_ACTIVATION_SILU:
        return x / (1 + exp(-x));
    case APN_ACTIVATION_TANH:
        return tanh(x);
    case APN_ACTIVATION_ELU:
        return beta * (x < 0 ? alpha * expm1(x) : x);
    case APN_ACTIVATION_SOFTPLUS:
        return fmax(x, 0) + log1p(exp(-fabs(x)));
    case APN_ACTIVATION_MISH:
        return x * tanh(log1p(exp(x)));
    case APN_ACTIVATION_GELU:
        return x * erfc(-x / sqrt(2)) / 2;
    }
    return NAN;
}

static int byte_of(apn_number_format format, double value)
{
    double level = rint(value / format.scale) + format.zero_point;
    return isnan(level) ? 0 : (int)APN_CLAMP(level, 0, 255);
}

bool is_fair_output(const apn_layer *layer, double actual, double expected, double tolerance)
{
    const double near_a_tie = 1.0 / 256; /* of a step */
    if (layer->kind == APN_LAYER_CONVERT) {
        return is_same_number(actual, expected);
    }
    if (layer->format.element != APN_UINT8) {
        return is_same_number(actual, expected) || fabs(actual - expected) <= tolerance;
    }

    apn_number_format rounding = layer->table ? layer->table->format : layer->format;
    double margin = isfinite(expected) ? tolerance + near_a_tie * rounding.scale : 0;
    for (int byte = byte_of(rounding, expected - margin);
         byte <= byte_of(rounding, expected + margin); byte++) {
        if ((layer->table ? layer->table->entries[byte] : byte) == byte_of(layer->format, actual)) {
            return true;
        }
    }
    return false;
}
