/* Turns a case in floats into one in bytes, with formats in any mix. */
#include "check.h"

/* Covers about [-reach, reach] if the zero point is in the middle. */
static apn_number_format any_bytes(float reach)
{
    int zero_point = one_in(3) ? random_between(0, 255) : PICK(0, 128, 128, 255);
    return (apn_number_format){APN_UINT8, reach / 128 * (1 + 0.3f * random_float()), zero_point};
}

typedef enum spread { SPREAD_EVENLY, SPREAD_AT_BOTH_ENDS, SPREAD_LOWEST, SPREAD_HIGHEST } spread;

static int any_byte(spread how)
{
    if (how == SPREAD_EVENLY) {
        return random_between(0, 255);
    }
    return how == SPREAD_HIGHEST || (how == SPREAD_AT_BOTH_ENDS && one_in(2)) ? 255 : 0;
}

static void set_input(test_case *made, int input, apn_number_format format, spread how)
{
    float *values = (float *)made->inputs[input];
    made->layer.input_formats[input] = format;
    for (size_t i = 0; i < extent_count(&made->geometry.input[input]); i++) {
        values[i] = (float)(any_byte(how) - format.zero_point) * format.scale;
    }
}

/* At the extremes, some channels' weights all have one sign, so that their sums are the largest. */
static void set_weights(apn_layer *layer, bool extreme)
{
    size_t length = apn_filter_size(layer);
    int8_t *values = case_memory(layer->channels * length, 0);
    float *scales = case_memory(layer->channels * sizeof *scales, 0);
    int32_t *zero_points = one_in(3) ? case_memory(layer->channels * sizeof *zero_points, 0) : NULL;

    for (int c = 0; c < layer->channels; c++) {
        spread how = extreme ? random_between(SPREAD_AT_BOTH_ENDS, SPREAD_HIGHEST) : SPREAD_EVENLY;
        float terms = how <= SPREAD_AT_BOTH_ENDS ? sqrtf((float)length) : (float)length;
        scales[c] = (1 + 0.5f * random_float()) / 128 / terms;
        scales[c] *= one_in(8)     ? -1.0f
                     : one_in(200) ? 0.0f
                                   : 1.0f; /* as folding a batch norm may */
        if (zero_points) {
            zero_points[c] = any_byte(extreme ? SPREAD_AT_BOTH_ENDS : SPREAD_EVENLY) - 128;
        }
        for (size_t i = 0; i < length; i++) {
            values[c * length + i] = (int8_t)(any_byte(how) - 128);
        }
    }
    layer->weights = NULL;
    layer->byte_weights = (apn_byte_weights){values, scales, zero_points};
}

static void set_table(apn_layer *layer)
{
    apn_byte_table *table = case_memory(sizeof *table, 0);
    table->format = any_bytes(2);
    for (int i = 0; i < 256; i++) {
        table->entries[i] = (uint8_t)any_byte(SPREAD_EVENLY);
    }
    layer->table = table;
}

static bool has_activation(apn_layer_kind kind)
{
    return kind == APN_LAYER_CONV || kind == APN_LAYER_CONV_TRANSPOSE || kind == APN_LAYER_SCALE ||
           kind == APN_LAYER_BINARY;
}

void put_in_bytes(test_case *made)
{
    apn_layer *layer = &made->layer;
    bool extreme = one_in(3);
    bool plain = layer->kind == APN_LAYER_FROM_PLAIN || layer->kind == APN_LAYER_TO_PLAIN;
    bool mixed = plain || one_in(4);
    bool alike = one_in(has_activation(layer->kind) ? 8 : 2);
    apn_number_format shared = any_bytes(1);

    for (int i = 0; i < layer->input_count; i++) {
        if (!mixed || one_in(2)) {
            spread how = extreme ? PICK(SPREAD_AT_BOTH_ENDS, SPREAD_HIGHEST) : SPREAD_EVENLY;
            set_input(made, i, alike ? shared : any_bytes(1), how);
        }
    }
    bool reads_bytes = layer->input_formats[0].element == APN_UINT8;
    if (reads_bytes && (layer->kind == APN_LAYER_CONV || layer->kind == APN_LAYER_CONV_TRANSPOSE)) {
        set_weights(layer, extreme);
    }

    if (!mixed || !reads_bytes || one_in(2)) {
        /* Some saturate nearly always, and a few by more than an integer holds. */
        layer->format = alike ? shared : any_bytes(one_in(6) ? 0.01f : one_in(12) ? 1e-9f : 2);
        if (has_activation(layer->kind) && one_in(4)) {
            set_table(layer);
        }
    }

    if (plain) {
        bool reads = layer->kind == APN_LAYER_FROM_PLAIN;
        layer->plain.is_signed =
            (reads ? reads_bytes : layer->format.element == APN_UINT8) && one_in(2);
    }
}
