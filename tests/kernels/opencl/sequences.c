/* Makes sequences around the sizes of the fused kernels' blocks, and works out their answers. */
#include "sequences.h"

#include <assert.h>
#include <math.h>
#include <string.h>

static float *random_floats(size_t count, float scale)
{
    float *values = case_memory(count * sizeof *values, 0);
    for (size_t index = 0; index < count; index++) {
        values[index] = scale * random_float();
    }
    return values;
}

/* ---- Stages ---- */

static void add_input(test_case *stage, apn_extent extent, const float *values)
{
    int input = stage->layer.input_count++;
    stage->layer.input_channels[input] = extent.channels;
    stage->geometry.input[input] = extent;
    stage->inputs[input] = values;
}

/* Starts a stage that keeps the extent of the last one's output, or else has the given one. */
static test_case *add_stage(sequence_case *made, apn_layer_kind kind, const apn_extent *first)
{
    assert(made->count < APN_LONGEST_SEQUENCE && (made->count == 0) == (first != NULL));
    apn_extent extent = first ? *first : made->stages[made->count - 1].geometry.output;
    test_case *stage = &made->stages[made->count++];

    stage->layer = (apn_layer){
        .kind = kind, .channels = extent.channels, .groups = 1, .window = {{1, 1}, {1, 1}, {1, 1}}};
    stage->geometry.output = extent;
    add_input(stage, extent, first ? random_floats(extent_count(first), 1) : NULL);
    return stage;
}

static void set_window(test_case *stage, int axis, int size, int stride, int dilation, int pad)
{
    apn_geometry *geometry = &stage->geometry;
    int *length = axis == APN_Y ? &geometry->output.height : &geometry->output.width;
    int reach = (size - 1) * dilation + 1;
    int before = random_between(0, pad);
    int after = random_between(0, pad);
    after = APN_MAX(after, reach - *length - before);

    stage->layer.window.size[axis] = size;
    stage->layer.window.stride[axis] = stride;
    stage->layer.window.dilation[axis] = dilation;
    geometry->pad_before[axis] = before;
    geometry->pad_after[axis] = after;

    int overhang = stage->layer.window.ceil_mode ? stride - 1 : 0;
    *length = (*length + before + after - reach + overhang) / stride + 1;
}

static void set_any_activation(test_case *stage)
{
    int kind = PICK(APN_ACTIVATION_NONE, APN_ACTIVATION_CLAMP, APN_ACTIVATION_PRELU,
                    random_between(APN_ACTIVATION_HARD_SIGMOID, APN_ACTIVATION_GELU));
    stage->layer.activation = (apn_activation){
        kind, 0.2F, 0.9F,
        kind == APN_ACTIVATION_PRELU ? random_floats((size_t)stage->layer.channels, 1) : NULL};
}

static void finish_convolution(test_case *stage)
{
    apn_layer *layer = &stage->layer;
    size_t length = apn_filter_size(layer);
    layer->weights = random_floats((size_t)layer->channels * length, 2 / sqrtf((float)length));
    layer->bias = PICK(0, 1, 1) ? random_floats((size_t)layer->channels, 1) : NULL;
    set_any_activation(stage);
}

static int any_channels(void)
{
    return PICK(2, 3, 4, 8, 13, 16, 17, 24, 33, 50);
}

static test_case *add_pointwise(sequence_case *made, const apn_extent *first)
{
    test_case *stage = add_stage(made, APN_LAYER_CONV, first);
    stage->layer.channels = stage->geometry.output.channels = any_channels();
    finish_convolution(stage);
    return stage;
}

/* Some windows see nothing but padding, and some skip pixels. */
static void add_depthwise(sequence_case *made, const apn_extent *first)
{
    test_case *stage = add_stage(made, APN_LAYER_CONV, first);
    bool usual = PICK(0, 1);
    for (int axis = APN_Y; axis <= APN_X; axis++) {
        set_window(stage, axis, usual ? 3 : random_between(1, 5),
                   usual ? PICK(1, 1, 2) : PICK(1, 2, 3), usual ? 1 : PICK(1, 1, 2),
                   usual ? 1 : PICK(0, 2, 6));
    }
    stage->layer.groups = stage->layer.channels;
    finish_convolution(stage);
}

/* ---- Families ---- */

/* From less than one block to several in each direction. */
static apn_extent any_extent(int channels)
{
    return (apn_extent){PICK(1, 1, 2), PICK(1, 3, 7, 16, 17, 30), PICK(1, 2, 7, 16, 17, 35),
                        channels};
}

static void pointwise_depthwise(sequence_case *made, int number)
{
    (void)number;
    const apn_extent extent = any_extent(PICK(1, 4, 7, 16));
    add_pointwise(made, &extent);
    add_depthwise(made, NULL);
}

static void pooled(sequence_case *made, int number)
{
    pointwise_depthwise(made, number);
    test_case *stage = add_stage(made, APN_LAYER_POOL, NULL);
    stage->layer.pool.kind = number % 2 ? APN_POOL_AVERAGE : APN_POOL_MAX;
    stage->layer.pool.count_padding = number % 8 == 1;
    stage->layer.window.ceil_mode = PICK(0, 1);

    for (int axis = APN_Y; axis <= APN_X; axis++) {
        set_window(stage, axis, PICK(2, 2, 3), PICK(1, 2, 2, 3), 1, PICK(0, 1));
    }
}

static void depthwise_pointwise(sequence_case *made, int number)
{
    apn_extent extent = any_extent(any_channels());
    extent.height = APN_MIN(extent.height, 7);
    add_depthwise(made, &extent);

    test_case *stage = add_pointwise(made, NULL);
    const apn_extent *output = &stage->geometry.output;
    if (number % 2) {
        add_input(stage, *output, random_floats(extent_count(output), 1));
    }
}

static void double_each_pixel(test_case *stage, int axis)
{
    int input = axis == APN_Y ? stage->geometry.input[0].height : stage->geometry.input[0].width;
    int32_t *pixels = case_memory(2 * (size_t)input * sizeof *pixels, 0);
    for (int index = 0; index < 2 * input; index++) {
        pixels[index] = index / 2;
    }

    *(axis == APN_Y ? &stage->geometry.output.height : &stage->geometry.output.width) = 2 * input;
    stage->geometry.sampling[axis] = (apn_sampling){.pixels = pixels, .step = 1, .divisor = 2};
}

static void resize_add(sequence_case *made, int number)
{
    const case_family *family = case_families;
    while (strcmp(family->name, "resize") != 0) {
        family++;
    }
    family->make(&made->stages[made->count++], number);
    for (int axis = APN_Y; axis <= APN_X && number % 4 == 0; axis++) {
        double_each_pixel(&made->stages[0], axis);
    }

    test_case *stage = add_stage(made, APN_LAYER_BINARY, NULL);
    add_input(stage, stage->geometry.output, NULL);
    stage->layer.binary = APN_BINARY_ADD;
    set_any_activation(stage);

    made->carried[1] = PICK(0, 1);
    stage->inputs[1 - made->carried[1]] = random_floats(extent_count(&stage->geometry.output), 1);
}

const sequence_family fused_families[] = {
    {"pointwise+depthwise", pointwise_depthwise, 40},
    {"pointwise+depthwise+pool", pooled, 40},
    {"depthwise+pointwise", depthwise_pointwise, 40},
    {"resize+add", resize_add, 24},
};
const int fused_family_count = APN_COUNT(fused_families);

apn_sequence sequence_of(const sequence_case *tested)
{
    apn_sequence sequence = {.count = tested->count};
    for (int index = 0; index < tested->count; index++) {
        sequence.layers[index] = &tested->stages[index].layer;
        sequence.geometries[index] = &tested->stages[index].geometry;
        sequence.carried[index] = tested->carried[index];
    }
    return sequence;
}

/* ---- Number formats ---- */

/* The smaller scales saturate. */
apn_number_format any_bytes(void)
{
    return (apn_number_format){APN_UINT8, (float)PICK(1, 2, 5) / 197, PICK(0, 100, 128, 255)};
}

void convert_input(sequence_case *made, int input)
{
    assert(made->count < APN_LONGEST_SEQUENCE);
    memmove(&made->stages[1], made->stages, (size_t)made->count * sizeof *made->stages);
    memmove(&made->carried[1], made->carried, (size_t)made->count++ * sizeof *made->carried);
    made->carried[1] = input;

    test_case *reader = &made->stages[1];
    const apn_extent extent = reader->geometry.input[input];
    made->stages[0] = (test_case){.layer = {.kind = APN_LAYER_CONVERT,
                                            .channels = extent.channels,
                                            .input_formats = {any_bytes()}},
                                  .geometry.output = extent};
    add_input(&made->stages[0], extent, reader->inputs[input]);
    reader->inputs[input] = NULL;
}

void convert_output(sequence_case *made)
{
    add_stage(made, APN_LAYER_CONVERT, NULL)->layer.format = any_bytes();
}

void put_sequence_in_bytes(sequence_case *made)
{
    put_in_bytes(&made->stages[0]);

    for (int index = 1; index < made->count; index++) {
        test_case *stage = &made->stages[index];
        int carried = made->carried[index];
        stage->inputs[carried] = random_floats(extent_count(&stage->geometry.input[carried]), 1);
        put_in_bytes(stage);
        stage->inputs[carried] = NULL;

        apn_layer *layer = &stage->layer;
        bool keeps_format = apn_same_format(layer->format, layer->input_formats[carried]);
        layer->input_formats[carried] = made->stages[index - 1].layer.format;
        if (keeps_format && !layer->table) {
            layer->format = layer->input_formats[carried];
        }
    }
}

float nearest_in(apn_number_format format, float value)
{
    union {
        float single;
        uint16_t half;
    } stored;
    store_number(&stored, 0, format, value);
    return load_number(&stored, 0, format);
}

/* Halves are kept finite and normal, since a device may flush the others to zero. */
void round_input(test_case *stage, int input, apn_number_format format)
{
    size_t count = extent_count(&stage->geometry.input[input]);
    float *rounded = case_memory(count * sizeof *rounded, 0);

    for (size_t index = 0; index < count; index++) {
        float value = stage->inputs[input][index];
        if (format.element == APN_FLOAT16 && isfinite(value)) {
            value = copysignf(fminf(fmaxf(fabsf(value), 0x1p-14F), 65504), value);
        }
        rounded[index] = nearest_in(format, value);
    }
    stage->inputs[input] = rounded;
}

/* ---- Answers ---- */

static double *answer_of(const test_case *stage)
{
    const apn_extent *extent = &stage->geometry.output;
    double *answer = case_memory(extent_count(extent) * sizeof *answer, 0);
    apn_reference call = {.layer = &stage->layer, .geometry = &stage->geometry};
    memcpy(call.inputs, stage->inputs, sizeof call.inputs);

    for (int index = 0; index < (int)extent_count(extent); index++) {
        int pixel = index / extent->channels;
        int row = pixel / extent->width;
        apn_place at = {row / extent->height, row % extent->height, pixel % extent->width,
                        index % extent->channels};
        answer[index] = stage->layer.kind == APN_LAYER_CONVERT ? stage->inputs[0][index]
                                                               : apn_reference_output(&call, at);
    }
    return answer;
}

/* What the next stage reads. A NaN stands for a byte that may go either way. */
static float handed_on(const apn_layer *layer, double value)
{
    if (layer->format.element != APN_UINT8) {
        return (float)value;
    }

    apn_number_format rounding = layer->table ? layer->table->format : layer->format;
    double margin = 1e-5 * (1 + fabs(value));
    uint8_t low;
    uint8_t high;
    store_number(&low, 0, rounding, (float)(value - margin));
    store_number(&high, 0, rounding, (float)(value + margin));
    if (low != high || isnan(value)) {
        return NAN;
    }
    return load_number(layer->table ? &layer->table->entries[low] : &low, 0, layer->format);
}

const double *work_out(sequence_case *tested)
{
    const double *answer = answer_of(&tested->stages[0]);

    for (int index = 1; index < tested->count; index++) {
        const apn_layer *writer = &tested->stages[index - 1].layer;
        size_t count = extent_count(&tested->stages[index - 1].geometry.output);
        float *handed = case_memory(count * sizeof *handed, 0);
        for (size_t element = 0; element < count; element++) {
            handed[element] = handed_on(writer, answer[element]);
        }
        tested->has_ties |= writer->format.element == APN_UINT8;

        tested->stages[index].inputs[tested->carried[index]] = handed;
        answer = answer_of(&tested->stages[index]);
    }
    return answer;
}
