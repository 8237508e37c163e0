/* The layer that moves channels among images: concat, split and shuffle. */
#include "cpu/bytes.h"

#include <string.h>

/* Consecutive output channels that one kernel call fills. */
typedef struct apn_move {
    apn_move_kind kind;
    int first, count;
    apn_channel_source from[2];
} apn_move;

/* How many of `count` channels go on from the first `period` of them, by `step` each period. */
static int pattern_length(const apn_channel_source *sources, int count, int period, int step)
{
    int length = APN_MIN(period, count);
    while (length < count && sources[length].input == sources[length - period].input &&
           (sources[length].input == APN_ABSENT ||
            sources[length].channel == sources[length - period].channel + step)) {
        length++;
    }
    return length;
}

static apn_move longest_move(const apn_layer *layer, int first)
{
    const apn_channel_source *sources = layer->sources + first;
    int left = layer->channels - first;
    apn_move move = {
        APN_MOVE_COPY, first, pattern_length(sources, left, 1, 1), {sources[0], sources[0]}};

    if (sources[0].input == APN_ABSENT) {
        return (apn_move){.kind = APN_MOVE_ZERO, .first = first, .count = move.count};
    }
    if (move.count > 1 || left < 4 || sources[1].input == APN_ABSENT) {
        return move;
    }

    int every_other = pattern_length(sources, left, 1, 2);
    int zipped = pattern_length(sources, left, 2, 1);
    if (every_other >= 4 || zipped >= 4) {
        move.kind = every_other >= 4 ? APN_MOVE_EVERY_OTHER : APN_MOVE_ZIP;
        move.count = every_other >= 4 ? every_other : zipped;
        move.from[1] = sources[1];
    }
    return move;
}

static apunn_status prepare_channels(apn_cpu_layer *prepared)
{
    const apn_layer *layer = prepared->layer;
    int count = 0;
    for (int first = 0; first < layer->channels; first += longest_move(layer, first).count) {
        count++;
    }

    apn_move *moves = apn_cpu_alloc(prepared, count, sizeof *moves);
    if (!moves) {
        return APUNN_ERROR_MEMORY;
    }
    for (int i = 0, first = 0; i < count; first += moves[i++].count) {
        moves[i] = longest_move(layer, first);
    }

    prepared->moves = moves;
    prepared->move_count = count;
    return APUNN_OK;
}

static void choose_channels(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                            apn_choice *choice)
{
    double vectors = apn_extent_pixels(&geometry->output) * prepared->move_count;

    choice->kernel = "channels";
    choice->operations =
        3 * (apn_output_lanes(prepared, geometry) + vectors * prepared->kernels->lanes);
}

static void run_channels(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                         const apn_band *band)
{
    const apn_layer *layer = prepared->layer;

    APN_EACH_ROW (band, image, y) {
        float *to = apn_row(&band->output, image, y);
        for (int i = 0; i < prepared->move_count; i++) {
            const apn_move *move = &prepared->moves[i];
            apn_operand from[2] = {{.data = to}, {.data = to}};
            for (int side = 0; side < 2 && move->kind != APN_MOVE_ZERO; side++) {
                apn_channel_source source = move->from[side];
                from[side].data = apn_row(&band->input[source.input], image, y) + source.channel;
                from[side].stride = APN_PIXEL_STRIDE(layer->input_channels[source.input]);
            }
            prepared->kernels->move(to + move->first, APN_PIXEL_STRIDE(layer->channels),
                                    geometry->output.width, move->count, move->kind, from);
        }
    }
}

const apn_method apn_method_channels = {prepare_channels, choose_channels, run_channels};

/* A lone input is rescaled after it is moved, since some of it may be left behind. Each of several
 * is rescaled before, into a row of the scratch. */
static size_t rescaled_bytes(const apn_layer *layer, const apn_geometry *geometry, int input)
{
    bool rescales =
        layer->input_count > 1 && !apn_same_format(layer->input_formats[input], layer->format);
    size_t bytes = (size_t)apn_row_elements(&geometry->input[input]);
    return rescales ? APN_ROUND_UP(bytes, APN_ALIGNMENT) : 0;
}

bool apn_byte_channels_suits(const apn_layer *layer)
{
    return layer->kind == APN_LAYER_CHANNELS && apn_stays_in_bytes(layer);
}

static void choose_byte_channels(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                                 apn_choice *choice)
{
    choose_channels(prepared, geometry, choice);
    choice->kernel = "byte channels";
    choice->operations /= 2;
    for (int i = 0; i < prepared->layer->input_count; i++) {
        choice->scratch_bytes += rescaled_bytes(prepared->layer, geometry, i);
    }
}

static void move_bytes(const apn_cpu_layer *prepared, uint8_t *to, const uint8_t *const *inputs,
                       int width, int zero_point)
{
    const apn_layer *layer = prepared->layer;
    ptrdiff_t stride = APN_PIXEL_STRIDE(layer->channels);

    for (const apn_move *move = prepared->moves; move < prepared->moves + prepared->move_count;
         move++) {
        if (move->kind == APN_MOVE_ZERO) {
            for (ptrdiff_t x = 0; x < width; x++) {
                memset(to + x * stride + move->first, zero_point, (size_t)move->count);
            }
            continue;
        }

        apn_byte_source from[2];
        for (int side = 0; side < 2; side++) {
            apn_channel_source source = move->from[side];
            from[side] = (apn_byte_source){inputs[source.input] + source.channel,
                                           APN_PIXEL_STRIDE(layer->input_channels[source.input])};
        }
        prepared->kernels->bytes->move(to + move->first, stride, width, move->count, move->kind,
                                       from);
    }
}

static void run_byte_channels(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                              const apn_band *band)
{
    const apn_layer *layer = prepared->layer;
    apn_number_format moved = layer->input_count > 1 ? layer->format : layer->input_formats[0];

    APN_EACH_ROW (band, image, y) {
        const uint8_t *inputs[APN_LAYER_INPUTS];
        uint8_t *spare = band->scratch;
        for (int i = 0; i < layer->input_count; i++) {
            inputs[i] = apn_byte_row(&band->input[i], image, y);
            if (rescaled_bytes(layer, geometry, i)) {
                apn_rescale(prepared, i, spare, inputs[i], apn_row_elements(&geometry->input[i]));
                inputs[i] = spare;
                spare += rescaled_bytes(layer, geometry, i);
            }
        }

        uint8_t *to = apn_byte_row(&band->output, image, y);
        move_bytes(prepared, to, inputs, geometry->output.width, moved.zero_point);
        if (!apn_same_format(moved, layer->format)) {
            apn_rescale(prepared, 0, to, to, apn_row_elements(&geometry->output));
        }
    }
}

const apn_method apn_method_byte_channels = {prepare_channels, choose_byte_channels,
                                             run_byte_channels};
