/* Layers that move channels: to and from the plain layout, and among images. */
#include "cpu/method.h"

#include <string.h>

static void copy_pixels(const apn_kernels *kernels, float *to, ptrdiff_t to_stride,
                        const float *from, ptrdiff_t from_stride, int count, int channels)
{
    if (to_stride == channels && from_stride == channels) {
        memcpy(to, from, (size_t)count * channels * sizeof(float));
        return;
    }

    const apn_operand sources[2] = {{.data = from, .stride = from_stride}, {.data = from}};
    kernels->move(to, to_stride, count, channels, APN_MOVE_COPY, sources);
}

/* With one pixel to an image, both orders are the same. */
static bool is_channels_last(const apn_layer *layer, const apn_extent *extent)
{
    return layer->plain.channels_last || (extent->height == 1 && extent->width == 1);
}

/* Where a row starts in the plain tensor; in NCHW, within the first channel's plane. */
static float *plain_row(const apn_layer *layer, const apn_extent *extent, const apn_band *band,
                        int image, int y)
{
    size_t row = (size_t)extent->width * (is_channels_last(layer, extent) ? layer->channels : 1);
    size_t floats = (size_t)extent->height * extent->width * layer->channels;
    return band->plain + (band->images.begin + image) * floats + y * row;
}

static void choose_plain(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                         apn_choice *choice)
{
    const apn_layer *layer = prepared->layer;
    bool activates = layer->activation.kind != APN_ACTIVATION_NONE;

    /* These move four floats at a time, whatever the tier. */
    choice->kernel = layer->kind == APN_LAYER_FROM_PLAIN ? "from plain" : "to plain";
    choice->operations = apn_extent_pixels(&geometry->output) * APN_PIXEL_STRIDE(layer->channels) *
                         (APN_MAX(prepared->kernels->lanes, 4) * 0.75 + (activates ? 3 : 0));
}

static void run_from_plain(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                           const apn_band *band)
{
    const apn_layer *layer = prepared->layer;
    const apn_extent *extent = &geometry->input[0];
    int width = geometry->output.width;
    int channels = layer->channels;

    APN_EACH_ROW (band, image, y) {
        float *to = apn_row(&band->output, image, y);
        const float *from = plain_row(layer, extent, band, image, y);
        if (is_channels_last(layer, extent)) {
            copy_pixels(prepared->kernels, to, APN_PIXEL_STRIDE(channels),
                        from + (ptrdiff_t)band->plain_column * channels, channels, width, channels);
        } else {
            prepared->kernels->from_planes(to, from + band->plain_column,
                                           (ptrdiff_t)extent->height * extent->width, width,
                                           channels);
        }
    }
}

const apn_method apn_method_from_plain = {NULL, choose_plain, run_from_plain};

/* The band's rows of one image are one run in each plane. */
static void activate_plain(const apn_cpu_layer *prepared, const apn_extent *extent,
                           const apn_band *band, int image)
{
    const apn_layer *layer = prepared->layer;
    int planes = is_channels_last(layer, extent) ? 1 : layer->channels;
    ptrdiff_t length =
        (ptrdiff_t)apn_span_length(band->rows) * extent->width * (layer->channels / planes);

    for (ptrdiff_t plane = 0; plane < planes; plane++) {
        float *run = plain_row(layer, extent, band, image, band->rows.begin) +
                     plane * extent->height * extent->width;
        prepared->kernels->activate(run, run, length, &layer->activation);
    }
}

static void run_to_plain(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                         const apn_band *band)
{
    const apn_layer *layer = prepared->layer;
    const apn_extent *extent = &geometry->input[0];
    ptrdiff_t stride = APN_PIXEL_STRIDE(extent->channels);
    int channels = layer->channels;

    APN_EACH_ROW (band, image, y) {
        float *to = plain_row(layer, extent, band, image, y);
        const float *from = apn_row(&band->input[0], image, y) + layer->plain.first_channel;
        if (is_channels_last(layer, extent) && channels > 1) {
            copy_pixels(prepared->kernels, to, channels, from, stride, extent->width, channels);
        } else {
            prepared->kernels->to_planes(to, (ptrdiff_t)extent->height * extent->width, from,
                                         stride, extent->width, channels);
        }

        if (y == band->rows.end - 1 && layer->activation.kind != APN_ACTIVATION_NONE) {
            activate_plain(prepared, extent, band, image);
        }
    }
}

const apn_method apn_method_to_plain = {NULL, choose_plain, run_to_plain};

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
