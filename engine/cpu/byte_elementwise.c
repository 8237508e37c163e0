/* Layers from bytes to bytes that work on each element alone: tables, scaling and arithmetic. */
#include "cpu/bytes.h"

#include <math.h>
#include <string.h>

static double input_factor(const apn_layer *layer, int input)
{
    return (double)layer->input_formats[input].scale / apn_rounding_format(layer).scale;
}

bool apn_stays_in_bytes(const apn_layer *layer)
{
    bool stays = layer->format.element == APN_UINT8;
    for (int i = 0; stays && i < layer->input_count; i++) {
        stays = layer->input_formats[i].element == APN_UINT8 && input_factor(layer, i) > 0 &&
                input_factor(layer, i) * 2 * UINT8_MAX < APN_MOST_STEPS;
    }
    return stays;
}

void apn_look_up_row(const apn_cpu_layer *prepared, const apn_band *band, uint8_t *row, int width)
{
    const apn_layer *layer = prepared->layer;
    apn_stretches parts = apn_band_stretches(band, layer->channels, width);
    for (int i = 0; layer->table && i < parts.count; i++) {
        uint8_t *bytes = row + parts.first + i * parts.step;
        prepared->kernels->look_up(bytes, bytes, parts.length, layer->table->entries);
    }
}

static apn_byte_operand operand_of(const apn_layer *layer, int input, const uint8_t *data)
{
    return (apn_byte_operand){data, layer->input_formats[input].zero_point,
                              layer->input_formats[input].scale / apn_rounding_format(layer).scale};
}

void apn_rescale(const apn_cpu_layer *prepared, int input, uint8_t *to, const uint8_t *from,
                 ptrdiff_t count)
{
    apn_byte_combination what = {.a = operand_of(prepared->layer, input, from),
                                 .zero_point = prepared->layer->format.zero_point};
    prepared->kernels->bytes->combine(to, count, &what);
}

/* ---- A function of one byte ---- */

apunn_status apn_tabulate(apn_cpu_layer *prepared, apn_number_format from, int from_flip,
                          apn_number_format to, int to_flip)
{
    const apn_layer *layer = prepared->layer;
    const apn_activation *activation = &layer->activation;
    bool computes = layer->input_formats[0].element == APN_UINT8;
    float values[256];
    for (int i = 0; i < 256; i++) {
        float value = (float)((i ^ from_flip) - from.zero_point) * from.scale;
        value =
            value * (layer->weights ? layer->weights[0] : 1) + (layer->bias ? layer->bias[0] : 0);
        bool sloped = activation->kind == APN_ACTIVATION_PRELU && value < 0;
        values[i] = sloped ? value * activation->slopes[0] : value;
    }
    if (computes && activation->kind != APN_ACTIVATION_PRELU) {
        prepared->kernels->activate(values, values, 256, activation);
    }

    uint8_t *entries = apn_cpu_alloc(prepared, 256, 1);
    if (!entries) {
        return APUNN_ERROR_MEMORY;
    }
    prepared->kernels->to_bytes(entries, values, 256, to);
    for (int i = 0; i < 256; i++) {
        entries[i] = (layer->table ? layer->table->entries[entries[i]] : entries[i]) ^ to_flip;
        prepared->entries = entries[i] != i ? entries : prepared->entries;
    }
    return APUNN_OK;
}

static bool is_uniform(const float *values, int count)
{
    return !values || !memcmp(values, values + 1, (size_t)(count - 1) * sizeof *values);
}

bool apn_table_suits(const apn_layer *layer)
{
    const apn_activation *activation = &layer->activation;
    return layer->kind == APN_LAYER_SCALE && apn_stays_in_bytes(layer) &&
           is_uniform(layer->weights, layer->channels) &&
           is_uniform(layer->bias, layer->channels) &&
           (activation->kind != APN_ACTIVATION_PRELU ||
            is_uniform(activation->slopes, layer->channels));
}

static apunn_status prepare_table(apn_cpu_layer *prepared)
{
    const apn_layer *layer = prepared->layer;
    return apn_tabulate(prepared, layer->input_formats[0], 0, apn_rounding_format(layer), 0);
}

static void choose_table(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                         apn_choice *choice)
{
    (void)prepared;
    choice->kernel = "table";
    choice->operations = 2 * apn_extent_elements(&geometry->output);
}

static void run_table(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                      const apn_band *band)
{
    ptrdiff_t count = apn_row_elements(&geometry->output);
    APN_EACH_ROW (band, image, y) {
        uint8_t *to = apn_byte_row(&band->output, image, y);
        const uint8_t *from = apn_byte_row(&band->input[0], image, y);
        if (prepared->entries) {
            prepared->kernels->look_up(to, from, count, prepared->entries);
        } else {
            memcpy(to, from, (size_t)count);
        }
    }
}

const apn_method apn_method_table = {prepare_table, choose_table, run_table};

/* ---- Scaling by channel ---- */

bool apn_byte_scale_suits(const apn_layer *layer)
{
    return layer->kind == APN_LAYER_SCALE && apn_stays_in_bytes(layer) &&
           layer->activation.kind <= APN_ACTIVATION_PRELU;
}

static int period_of(const apn_layer *layer)
{
    return APN_ROUND_UP(APN_MOST_BYTES, APN_PIXEL_STRIDE(layer->channels));
}

/* The weights are the factors, the offsets and the slopes of an apn_byte_scaling. */
static apunn_status prepare_scale(apn_cpu_layer *prepared)
{
    const apn_layer *layer = prepared->layer;
    size_t length = (size_t)period_of(layer) + APN_MOST_BYTES;
    float *arrays = apn_cpu_alloc(prepared, 3 * length, sizeof(float));
    if (!arrays) {
        return APUNN_ERROR_MEMORY;
    }

    for (size_t i = 0; i < length; i++) {
        int c = APN_MIN((int)(i % APN_PIXEL_STRIDE(layer->channels)), layer->channels - 1);
        double factor = input_factor(layer, 0) * (layer->weights ? layer->weights[c] : 1);
        double bias = layer->bias ? (double)layer->bias[c] / apn_rounding_format(layer).scale : 0;
        arrays[i] = (float)factor;
        arrays[length + i] = (float)(bias - factor * layer->input_formats[0].zero_point);
        arrays[2 * length + i] =
            layer->activation.kind == APN_ACTIVATION_PRELU ? layer->activation.slopes[c] : 1;
    }
    prepared->weights = arrays;
    return APUNN_OK;
}

static void choose_scale(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                         apn_choice *choice)
{
    (void)prepared;
    choice->kernel = "byte scale";
    choice->operations = 4 * apn_extent_elements(&geometry->output);
}

static void run_scale(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                      const apn_band *band)
{
    const apn_layer *layer = prepared->layer;
    size_t length = (size_t)period_of(layer) + APN_MOST_BYTES;
    bool sloped = layer->activation.kind == APN_ACTIVATION_PRELU;
    apn_byte_scaling scaling = {.factors = prepared->weights,
                                .offsets = prepared->weights + length,
                                .slopes = sloped ? prepared->weights + 2 * length : NULL,
                                .period = period_of(layer),
                                .zero_point = apn_rounding_format(layer).zero_point,
                                .range = prepared->range};

    APN_EACH_ROW (band, image, y) {
        uint8_t *to = apn_byte_row(&band->output, image, y);
        prepared->kernels->bytes->scale(to, apn_byte_row(&band->input[0], image, y),
                                        apn_row_elements(&geometry->output), &scaling);
        apn_look_up_row(prepared, band, to, geometry->output.width);
    }
}

const apn_method apn_method_byte_scale = {prepare_scale, choose_scale, run_scale};

/* ---- Adding, subtracting and multiplying ---- */

bool apn_byte_binary_suits(const apn_layer *layer)
{
    return layer->kind == APN_LAYER_BINARY && layer->binary <= APN_BINARY_MULTIPLY &&
           apn_stays_in_bytes(layer) && layer->activation.kind <= APN_ACTIVATION_CLAMP &&
           input_factor(layer, 0) * layer->input_formats[1].scale * UINT8_MAX * UINT8_MAX <
               APN_MOST_STEPS;
}

static bool is_repeated(const apn_extent *input, const apn_extent *output)
{
    return input->width != output->width || input->channels != output->channels;
}

static size_t repeated_bytes(const apn_extent *output)
{
    return APN_ROUND_UP((size_t)apn_row_elements(output), APN_ALIGNMENT);
}

static void choose_binary(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                          apn_choice *choice)
{
    const apn_extent *output = &geometry->output;
    (void)prepared;
    choice->kernel = "byte binary";
    choice->operations = 4 * apn_extent_elements(output);
    if (is_repeated(&geometry->input[0], output) || is_repeated(&geometry->input[1], output)) {
        choice->scratch_bytes = 2 * repeated_bytes(output);
    }
}

/* An operand as a whole row of the output. One that is broadcast along it is written out. */
static const uint8_t *operand_row(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                                  const apn_band *band, int input, int image, int y)
{
    const apn_extent *own = &geometry->input[input];
    const apn_extent *output = &geometry->output;
    const uint8_t *row = apn_byte_row(&band->input[input], image, own->height == 1 ? 0 : y);
    if (!is_repeated(own, output)) {
        return row;
    }

    uint8_t *whole = (uint8_t *)band->scratch + input * repeated_bytes(output);
    int stride = APN_PIXEL_STRIDE(output->channels);
    if (own->height == 1 && y > band->rows.begin) {
        return whole;
    }
    if (own->channels == output->channels) {
        apn_copy_bytes(prepared, whole, stride, (apn_byte_source){row, 0}, output->width, stride);
        return whole;
    }
    for (ptrdiff_t x = 0; x < output->width; x++) {
        memset(whole + x * stride, row[own->width == 1 ? 0 : x * APN_PIXEL_STRIDE(1)], stride);
    }
    return whole;
}

static void run_binary(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                       const apn_band *band)
{
    const apn_layer *layer = prepared->layer;
    apn_byte_combination what = {.multiplies = layer->binary == APN_BINARY_MULTIPLY,
                                 .a = operand_of(layer, 0, NULL),
                                 .b = operand_of(layer, 1, NULL),
                                 .zero_point = apn_rounding_format(layer).zero_point,
                                 .range = prepared->range};
    if (what.multiplies) {
        what.b.factor = layer->input_formats[1].scale;
    } else if (layer->binary == APN_BINARY_SUBTRACT) {
        what.b.factor = -what.b.factor;
    }

    APN_EACH_ROW (band, image, y) {
        uint8_t *to = apn_byte_row(&band->output, image, y);
        what.a.data = operand_row(prepared, geometry, band, 0, image, y);
        what.b.data = operand_row(prepared, geometry, band, 1, image, y);
        prepared->kernels->bytes->combine(to, apn_row_elements(&geometry->output), &what);
        apn_look_up_row(prepared, band, to, geometry->output.width);
    }
}

const apn_method apn_method_byte_binary = {NULL, choose_binary, run_binary};
