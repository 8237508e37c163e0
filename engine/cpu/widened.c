/* Runs a layer that has bytes with the methods of its float twin. The rows that a piece of the band
 * reads are widened into rings in the scratch, and the twin's output is narrowed from there. */
#include "cpu/bytes.h"

/* Where the rows of a piece lie in the scratch. Slot `input_count` is the output's. */
typedef struct widened_layout {
    int images, rows; /* in a piece */
    struct {
        size_t table, floats; /* offsets */
        size_t pitch;         /* 0 where the tensor is floats already */
        int rows;             /* in each image's ring */
    } slots[APN_LAYER_INPUTS + 1];
    size_t bytes;
} widened_layout;

static apunn_status prepare_twin(apn_cpu_layer *prepared, apn_layer *twin)
{
    const apn_layer *layer = prepared->layer;
    if (!layer->byte_weights.values) {
        return apn_cpu_prepare_with(prepared->kernels, twin, &prepared->twin);
    }

    size_t length = apn_filter_size(layer);
    float *weights = apn_alloc_raw((size_t)layer->channels * length, sizeof(float));
    if (!weights) {
        return APUNN_ERROR_MEMORY;
    }
    for (int c = 0; c < layer->channels; c++) {
        for (size_t i = 0; i < length; i++) {
            weights[c * length + i] = apn_weight(layer, c, i);
        }
    }

    /* Without the hint of one image, every method packs its weights. */
    twin->weights = weights;
    twin->one_image = false;
    apunn_status status = apn_cpu_prepare_with(prepared->kernels, twin, &prepared->twin);
    twin->weights = NULL;
    apn_free(weights);
    return status;
}

static apunn_status prepare(apn_cpu_layer *prepared)
{
    if (prepared->twin) {
        return APUNN_OK;
    }
    apn_layer *twin = apn_cpu_alloc(prepared, 1, sizeof *twin);
    if (!twin) {
        return APUNN_ERROR_MEMORY;
    }

    *twin = *prepared->layer;
    for (int i = 0; i < APN_LAYER_INPUTS; i++) {
        twin->input_formats[i] = (apn_number_format){0};
    }
    twin->format = (apn_number_format){0};
    twin->table = NULL;
    twin->byte_weights = (apn_byte_weights){0};
    if (prepared->activate_after) {
        twin->activation = (apn_activation){0};
    }
    return prepare_twin(prepared, twin);
}

/* No fewer than apn_layer_rows gives for so many rows, wherever they are. */
static int64_t most_rows(const apn_layer *layer, const apn_geometry *geometry, int input, int rows)
{
    const apn_sampling *down = &geometry->sampling[APN_Y];
    if (apn_has_window(layer, input)) {
        return (int64_t)(rows - 1) * layer->window.stride[APN_Y] +
               apn_window_length(&layer->window, APN_Y);
    }
    switch (layer->kind) {
    case APN_LAYER_CONV_TRANSPOSE:
        return (rows + apn_window_length(&layer->window, APN_Y)) / layer->window.stride[APN_Y] + 1;
    case APN_LAYER_RESIZE:
        assert(layer->linear || rows == 1);
        return layer->linear ? (rows - 1) * down->step / down->divisor + 3 : 1;
    case APN_LAYER_PAD:
        return (int64_t)rows + 1 + APN_MAX(geometry->pad_before[APN_Y], 0) +
               APN_MAX(geometry->pad_after[APN_Y], 0);
    case APN_LAYER_GLOBAL_POOL:
        return INT32_MAX;
    default:
        return rows;
    }
}

static void add_slot(widened_layout *layout, int slot, apn_number_format format,
                     const apn_extent *extent, int64_t rows)
{
    layout->slots[slot].rows = (int)APN_MIN(rows, extent->height);
    layout->slots[slot].pitch = 0;
    size_t count = (size_t)layout->images * layout->slots[slot].rows;

    layout->slots[slot].table = layout->bytes;
    layout->bytes += APN_ROUND_UP(count * sizeof(void *), APN_ALIGNMENT);
    layout->slots[slot].floats = layout->bytes;
    if (format.element != APN_FLOAT32) {
        size_t bytes = extent->width * apn_pixel_bytes(APN_FLOAT32, extent->channels);
        layout->slots[slot].pitch = APN_ROUND_UP(bytes, APN_ALIGNMENT) | APN_ALIGNMENT;
        layout->bytes += count * layout->slots[slot].pitch;
    }
}

/* A piece holds the pixels that the twin asks for, if the image is half as wide as it is high. The
 * true width is left out of it, so that a strip never needs more scratch than the whole. */
static void lay_out(widened_layout *layout, const apn_layer *layer, const apn_geometry *geometry,
                    const apn_choice *twin)
{
    enum {
        RESIZED_ROWS = 4
    }; /* that share a list of columns; a nearest one's rows have no bound */
    const apn_extent *output = &geometry->output;
    int rows = (int)APN_DIVIDE_UP(2 * (int64_t)twin->call_pixels, output->height);
    if (layer->kind == APN_LAYER_RESIZE) {
        rows = layer->linear ? RESIZED_ROWS : 1;
    }

    layout->rows = APN_MIN(APN_ROUND_UP(rows, twin->row_step), output->height);
    layout->images = APN_CLAMP(rows / 2 / output->height, 1, output->images);
    layout->bytes = APN_ROUND_UP(twin->scratch_bytes, APN_ALIGNMENT);
    for (int i = 0; apn_reads_images(layer) && i < layer->input_count; i++) {
        add_slot(layout, i, layer->input_formats[i], &geometry->input[i],
                 most_rows(layer, geometry, i, layout->rows));
    }
    add_slot(layout, layer->input_count, layer->format, output, layout->rows);
}

static void choose_variant(const apn_cpu_layer *prepared, const apn_geometry *geometry, int variant,
                           apn_choice *choice)
{
    /* Operations for each element; an elementwise family's take about four times as long. */
    enum { WIDENING_COST = 6, NARROWING_COST = 6, LOOKUP_COST = 6 };
    const apn_layer *layer = prepared->layer;
    int own_variant = choice->variant;

    apn_cpu_choose_method(prepared->twin, geometry, variant, choice);
    widened_layout layout;
    lay_out(&layout, layer, geometry, choice);

    double operations = 0;
    for (int i = 0; apn_reads_images(layer) && i < layer->input_count; i++) {
        double again = apn_has_window(layer, i) ? (double)layout.slots[i].rows / layout.rows /
                                                      layer->window.stride[APN_Y]
                                                : 1;
        operations += layout.slots[i].pitch ? WIDENING_COST * APN_MAX(again, 1) *
                                                  apn_extent_elements(&geometry->input[i])
                                            : 0;
    }
    if (layer->format.element != APN_FLOAT32) {
        operations += (NARROWING_COST + (layer->table ? LOOKUP_COST : 0)) *
                      apn_extent_elements(&geometry->output);
    }

    choice->operations += operations / (choice->family == APN_FAMILY_ELEMENTWISE ? 4 : 1);
    choice->variant = own_variant;
    choice->scratch_bytes = layout.bytes;
    while (choice->channel_step % 4) {
        choice->channel_step *= 2;
    }
}

/* The rows of a slot for a piece: the band's own where they are floats, or else the ring's. */
static apn_rows slot_rows(const widened_layout *layout, int slot, const apn_rows *own,
                          const apn_band *band, apn_span images, apn_span rows)
{
    char *scratch = band->scratch;
    void **table = (void **)(scratch + layout->slots[slot].table);
    apn_rows window = {.table = table, .first = rows.begin, .count = apn_span_length(rows)};
    size_t pitch = layout->slots[slot].pitch;
    int ring = layout->slots[slot].rows;
    assert(window.count <= ring);

    for (int image = 0; image < apn_span_length(images); image++) {
        char *floats = scratch + layout->slots[slot].floats + (size_t)image * ring * pitch;
        for (int y = rows.begin; y < rows.end; y++) {
            *table++ = pitch ? floats + (size_t)(y % ring) * pitch
                             : apn_any_row(own, images.begin - band->images.begin + image, y);
        }
    }
    return window;
}

/* Rows before `*widened` are in the ring from the piece before. */
static void widen_input(const apn_cpu_layer *prepared, const apn_extent *extent, int input,
                        const apn_band *band, const apn_band *piece, int *widened)
{
    const apn_rows *window = &piece->input[input];
    ptrdiff_t count = apn_row_elements(extent);
    int skipped = piece->images.begin - band->images.begin;

    for (int image = 0; image < apn_span_length(piece->images); image++) {
        for (int y = APN_MAX(window->first, *widened); y < window->first + window->count; y++) {
            prepared->kernels->from_bytes(apn_row(window, image, y),
                                          apn_any_row(&band->input[input], skipped + image, y),
                                          count, band->input[input].format);
        }
    }
    *widened = window->count ? window->first + window->count : *widened;
}

static void narrow_output(const apn_cpu_layer *prepared, int width, const apn_band *band,
                          const apn_band *piece)
{
    const apn_layer *layer = prepared->layer;
    apn_stretches parts = apn_band_stretches(band, layer->channels, width);
    int skipped = piece->images.begin - band->images.begin;

    APN_EACH_ROW (piece, image, y) {
        const float *from = apn_row(&piece->output, image, y);
        uint8_t *to = apn_byte_row(&band->output, skipped + image, y);
        for (ptrdiff_t i = 0, at = parts.first; i < parts.count; i++, at += parts.step) {
            prepared->kernels->bytes->quantize(to + at, from + at, parts.length,
                                               apn_rounding_format(layer));
        }
        apn_look_up_row(prepared, band, to, width);
    }
}

static void run_variant(const apn_cpu_layer *prepared, const apn_geometry *geometry, int variant,
                        const apn_band *band)
{
    const apn_layer *layer = prepared->layer;
    int inputs = apn_reads_images(layer) ? layer->input_count : 0;
    apn_choice choice;
    apn_cpu_choose_method(prepared->twin, geometry, variant, &choice);
    widened_layout layout;
    lay_out(&layout, layer, geometry, &choice);

    apn_band piece = *band;
    for (int image = band->images.begin; image < band->images.end; image = piece.images.end) {
        int widened[APN_LAYER_INPUTS] = {0};
        piece.images = (apn_span){image, APN_MIN(image + layout.images, band->images.end)};

        for (int y = band->rows.begin; y < band->rows.end; y = piece.rows.end) {
            piece.rows = (apn_span){y, APN_MIN(y + layout.rows, band->rows.end)};
            for (int i = 0; i < inputs; i++) {
                piece.input[i] = slot_rows(&layout, i, &band->input[i], band, piece.images,
                                           apn_layer_rows(layer, geometry, i, piece.rows));
                if (layout.slots[i].pitch) {
                    widen_input(prepared, &geometry->input[i], i, band, &piece, &widened[i]);
                }
            }
            if (layer->kind != APN_LAYER_TO_PLAIN) {
                piece.output = slot_rows(&layout, layer->input_count, &band->output, band,
                                         piece.images, piece.rows);
            }

            apn_cpu_run(prepared->twin, geometry, &choice, &piece);
            if (layer->format.element != APN_FLOAT32) {
                narrow_output(prepared, geometry->output.width, band, &piece);
            }
        }
    }
}

static void choose_first(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                         apn_choice *choice)
{
    choose_variant(prepared, geometry, 0, choice);
}

static void run_first(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                      const apn_band *band)
{
    run_variant(prepared, geometry, 0, band);
}

const apn_method apn_method_widened = {prepare, choose_first, run_first};

static void choose_winograd(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                            apn_choice *choice)
{
    assert(prepared->twin->methods[1] == &apn_method_winograd);
    choose_variant(prepared, geometry, 1, choice);
}

static void run_winograd(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                         const apn_band *band)
{
    run_variant(prepared, geometry, 1, band);
}

const apn_method apn_method_widened_winograd = {prepare, choose_winograd, run_winograd};
