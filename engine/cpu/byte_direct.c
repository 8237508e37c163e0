/* Convolution, transposed convolution and dense layers on bytes, as products with 32-bit sums.
 *
 * The rows under a block of output rows are staged: copied between their padding, as the operands
 * that the tier multiplies. Every window then has one shape, so a pixel is just a pointer and a
 * tile may span rows and images. Each panel of weights passes over the block a few tiles at a time.
 */
#include "cpu/byte_product.h"
#include "cpu/window.h"

#include <string.h>

enum {
    BLOCK_PIXELS = 192,        /* so that large weights are not fetched too often */
    STAGED_BYTES = 160 * 1024, /* a block ends when it has staged more */
    CACHED_BYTES = 32 * 1024   /* larger weights are fetched ahead */
};

/* Output pixels at even steps, from their first channel. */
typedef struct output_line {
    char *output;
    const char *residual;
    int pixels;
} output_line;

typedef struct row_block {
    const apn_cpu_layer *prepared;
    const apn_band *band;
    apn_subgrid y, x;
    bool in_place;                       /* nothing is staged */
    ptrdiff_t pixel_bytes;               /* of the operands */
    ptrdiff_t pitch;                     /* of the staged rows */
    ptrdiff_t stride;                    /* from output to output, in elements */
    size_t output_bytes, residual_bytes; /* of an element */
    apn_byte_panel panel;

    int32_t *sums, *totals;
    apn_input_run *runs;
    output_line *lines;
    const uint8_t **pixels;
    uint8_t *staged;
    int line_count, pixel_count;
    size_t staged_bytes;
} row_block;

/* Gives the parts of the scratch their places, and returns its size. */
static size_t lay_out(row_block *work, const apn_cpu_layer *prepared, const apn_geometry *geometry,
                      char *scratch)
{
    const apn_layer *layer = prepared->layer;
    const apn_byte_filter *filter = prepared->byte_filter;
    size_t width = geometry->output.width;
    size_t stride = layer->kind == APN_LAYER_CONV ? layer->window.stride[APN_X] : 1;
    size_t columns = (width - 1) * stride + apn_window_length(&layer->window, APN_X);
    size_t pixels = BLOCK_PIXELS + width + APN_TILE_PIXELS;

    work->pixel_bytes = APN_PIXEL_STRIDE(filter->span * layer->input_channels[0]) *
                        (ptrdiff_t)apn_operand_bytes(filter->tiling.products->operands);
    work->pitch = APN_ROUND_UP(columns * work->pixel_bytes, APN_ALIGNMENT);

    size_t totals = APN_SUMS_BYTES + 4 * APN_ALIGNMENT;
    size_t staged = totals + (filter->zero_points ? pixels * APN_MAX_LANES * sizeof(int32_t) : 0);
    size_t runs = staged + STAGED_BYTES + layer->window.size[APN_Y] * work->pitch + APN_ALIGNMENT;
    size_t lines = runs + apn_taps(layer) * sizeof(apn_input_run);
    size_t pointers = lines + BLOCK_PIXELS * sizeof(output_line);
    if (scratch) {
        work->sums = (int32_t *)scratch;
        work->totals = (int32_t *)(scratch + totals);
        work->staged = (uint8_t *)scratch + staged;
        work->runs = (apn_input_run *)(scratch + runs);
        work->lines = (output_line *)(scratch + lines);
        work->pixels = (const uint8_t **)(scratch + pointers);
    }
    return pointers + pixels * sizeof *work->pixels;
}

static void choose(const apn_cpu_layer *prepared, const apn_geometry *geometry, apn_choice *choice)
{
    const apn_layer *layer = prepared->layer;
    const apn_byte_filter *filter = prepared->byte_filter;

    double products = (double)filter->taps * 4 * filter->fours;
    if (layer->kind == APN_LAYER_CONV_TRANSPOSE) {
        products /= (double)layer->window.stride[APN_Y] * layer->window.stride[APN_X];
    }

    /* A lone pixel waits for its weights, as long as half a tile would take. */
    double pixels = APN_MAX(apn_extent_pixels(&geometry->output), filter->tiling.height / 2.0);
    products *= pixels * layer->groups * filter->columns;
    choice->operations =
        2 * (products / filter->tiling.products->gain + apn_finishing_cost(prepared, geometry));

    row_block unplaced;
    apn_name_product(layer, geometry, true, choice);
    choice->call_pixels = BLOCK_PIXELS;
    choice->channel_step = APN_ROUND_UP(
        APN_MAX_LANES, layer->groups == 1 ? filter->tiling.panel : apn_group_channels(layer));
    choice->scratch_bytes = lay_out(&unplaced, prepared, geometry, NULL);
}

/* Where it can, one run takes a whole row of the filter. */
static void list_runs(row_block *work)
{
    const apn_layer *layer = work->prepared->layer;
    const apn_byte_filter *filter = work->prepared->byte_filter;
    const apn_window_axis *x = &work->x.axis;
    int span = layer->groups == 1 && x->dilation == 1 && work->x.tap_step == 1 ? x->taps : 1;
    span = APN_MAX(span, filter->span);
    apn_input_run *run = work->runs;

    for (int i = 0; i < work->y.axis.taps; i++) {
        int row = work->y.first_tap + i * work->y.tap_step;
        for (int j = 0; j < x->taps; j += span) {
            int tap = row * layer->window.size[APN_X] + work->x.first_tap + j * work->x.tap_step;
            *run++ =
                (apn_input_run){i * work->pitch + (ptrdiff_t)j * x->dilation * work->pixel_bytes,
                                (ptrdiff_t)tap / filter->span * filter->fours};
        }
    }
    work->panel.runs = work->runs;
    work->panel.runs_end = run;
    work->panel.run_bytes = (ptrdiff_t)span / filter->span * 4 * filter->fours *
                            apn_operand_bytes(filter->tiling.products->operands);
}

/* `starts` is room for those of a transposed convolution, which depend on the subgrid's taps. */
static void begin_panel(row_block *work, size_t column, int vectors, int32_t *starts)
{
    const apn_layer *layer = work->prepared->layer;
    const apn_byte_filter *filter = work->prepared->byte_filter;
    int width = vectors * filter->tiling.lanes;
    apn_byte_panel *panel = &work->panel;

    panel->weights = filter->weights + column * filter->column_bytes;
    panel->ahead = panel->weights + width * filter->column_bytes;
    panel->starts = filter->starts + column;
    if (layer->kind == APN_LAYER_CONV) {
        return;
    }

    memcpy(starts, panel->starts, width * sizeof *starts);
    for (const apn_input_run *run = panel->runs; run < panel->runs_end; run++) {
        const int32_t *tap =
            panel->starts + (1 + run->four / filter->fours) * layer->groups * filter->columns;
        for (int c = 0; c < width; c++) {
            starts[c] += tap[c];
        }
    }
    panel->starts = starts;
}

static void multiply(row_block *work, int vectors, int first, int count, int32_t *sums)
{
    const apn_tiling *tiling = &work->prepared->byte_filter->tiling;
    if (work->panel.runs < work->panel.runs_end) {
        apn_multiply_pixels(tiling, &work->panel, vectors, work->pixels + first, count, sums);
        return;
    }

    /* A stride longer than the filter leaves outputs that no tap reaches. */
    size_t width = (size_t)vectors * tiling->lanes;
    for (int p = 0; p < count; p++) {
        memcpy(sums + p * width, work->panel.starts, width * sizeof *sums);
    }
}

static apn_stretch stretch_of(const row_block *work, const output_line *line, apn_span pixels,
                              apn_span channels)
{
    size_t at = pixels.begin * work->stride + channels.begin;
    return (apn_stretch){line->output + at * work->output_bytes,
                         line->residual ? line->residual + at * work->residual_bytes : NULL,
                         work->stride,
                         apn_span_length(pixels),
                         channels.begin,
                         apn_span_length(channels)};
}

static void run_panel(row_block *work, apn_span channels, int vectors)
{
    const apn_cpu_layer *prepared = work->prepared;
    const apn_byte_filter *filter = prepared->byte_filter;
    const apn_tiling *tiling = &filter->tiling;
    int width = vectors * tiling->lanes;
    int most = APN_SUMS_BYTES / (int)sizeof(int32_t) / (width * tiling->height) * tiling->height;

    work->panel.ahead_step = prepared->weight_bytes > CACHED_BYTES
                                 ? apn_ahead_step(tiling, vectors, work->pixel_count)
                                 : 0;

    const output_line *line = work->lines;
    int done = 0; /* of the line */
    for (int first = 0; first < work->pixel_count; first += most) {
        int count = APN_MIN(most, work->pixel_count - first);
        multiply(work, vectors, first, count, work->sums);
        if (filter->zero_points) {
            prepared->kernels->requantizers->subtract_zero_points(
                work->sums, count, vectors, work->totals + first * tiling->lanes,
                filter->zero_points + channels.begin);
        }

        for (int32_t *sums = work->sums; count > 0;) {
            int taken = APN_MIN(count, line->pixels - done);
            apn_stretch stretch = stretch_of(work, line, (apn_span){done, done + taken}, channels);
            apn_finish_sums(prepared, &stretch, sums);
            sums += taken * width;
            count -= taken;
            done += taken;
            if (done == line->pixels) {
                line++;
                done = 0;
            }
        }
    }
}

static void run_block(row_block *work)
{
    const apn_layer *layer = work->prepared->layer;
    const apn_byte_filter *filter = work->prepared->byte_filter;
    const apn_tiling *tiling = &filter->tiling;
    apn_span band = work->band->channels;
    int channels = apn_group_channels(layer);
    int32_t starts[APN_TILE_VECTORS * APN_MAX_LANES];

    /* Whole fours are cheaper to store, where the packed weights reach that far. */
    if (layer->groups == 1 && tiling->lanes >= 4) {
        band = apn_band_lanes(work->band, channels);
        channels = APN_PIXEL_STRIDE(channels);
    }
    for (int channel = band.begin; channel < band.end;) {
        int group = layer->groups == 1 ? 0 : channel / channels;
        int first = channel - group * channels;
        int count = APN_MIN(tiling->panel, channels - first);
        int vectors = apn_tiling_vectors(tiling, count);
        size_t column = (size_t)group * filter->columns;

        work->panel.input_offset = (ptrdiff_t)(group * apn_group_depth(layer) & ~3) *
                                   apn_operand_bytes(tiling->products->operands);
        if (filter->zero_points && (first == 0 || channel == band.begin)) {
            begin_panel(work, column + filter->columns - tiling->lanes, 1, starts);
            multiply(work, 1, 0, work->pixel_count, work->totals);
        }
        begin_panel(work, column + first, vectors, starts);
        run_panel(work, (apn_span){channel, channel + count}, vectors);
        channel += count;
    }

    for (int i = 0; layer->table && i < work->line_count; i++) {
        const output_line *line = &work->lines[i];
        apn_stretch stretch = stretch_of(work, line, (apn_span){0, line->pixels}, band);
        apn_look_up_stretch(work->prepared, &stretch);
    }
}

static void end_block(row_block *work)
{
    if (work->pixel_count) {
        for (int p = 0; p < APN_TILE_PIXELS; p++) {
            work->pixels[work->pixel_count + p] = work->pixels[0];
        }
        run_block(work);
    }
    work->line_count = work->pixel_count = 0;
    work->staged_bytes = 0;
}

/* The first window of a row of outputs. If it `follows` the last row, it shares what it can. */
static const uint8_t *first_window(row_block *work, int image, int index, bool follows)
{
    const apn_window_axis *y = &work->y.axis;
    int64_t top = y->origin + (int64_t)index * y->stride;
    if (work->panel.runs == work->panel.runs_end) {
        return work->staged;
    }
    if (work->in_place) {
        return apn_byte_row(&work->band->input[0], image, (int)top) +
               work->x.axis.origin * work->pixel_bytes;
    }

    int shared = follows && y->dilation == 1 ? APN_MAX(y->taps - y->stride, 0) : 0;
    for (int tap = shared; tap < y->taps; tap++) {
        int64_t row = top + (int64_t)tap * y->dilation;
        bool inside = row >= 0 && row < y->size;
        apn_stage_row(work->prepared, &work->x.axis, work->staged + work->staged_bytes,
                      inside ? apn_byte_row(&work->band->input[0], image, (int)row) : NULL);
        work->staged_bytes += work->pitch;
    }
    return work->staged + work->staged_bytes - y->taps * work->pitch;
}

/* A row that goes on where the last one ended joins its line. */
static void add_line(row_block *work, int image, int y)
{
    const apn_layer *layer = work->prepared->layer;
    size_t at = (size_t)work->x.first * APN_PIXEL_STRIDE(layer->channels);
    output_line line = {(char *)apn_any_row(&work->band->output, image, y) +
                            at * work->output_bytes,
                        NULL, work->x.axis.count};
    if (layer->input_count > 1) {
        line.residual = apn_any_row(&work->band->input[1], image, y);
    } else if (work->line_count) {
        output_line *last = &work->lines[work->line_count - 1];
        if ((uintptr_t)line.output - (uintptr_t)last->output ==
            last->pixels * work->stride * work->output_bytes) {
            last->pixels += line.pixels;
            return;
        }
    }
    work->lines[work->line_count++] = line;
}

static void add_row(row_block *work, int image, int index, bool follows)
{
    const uint8_t *window = first_window(work, image, index, follows);
    const uint8_t **pixels = work->pixels + work->pixel_count;
    uintptr_t step =
        (work->prepared->byte_filter->span > 1 ? 1 : work->x.axis.stride) * work->pixel_bytes;
    int count = work->x.axis.count;

    /* Four at a time, as a narrow layer has only a few cycles for a pixel. */
    typedef uintptr_t two_pointers __attribute__((vector_size(2 * sizeof(uintptr_t))));
    two_pointers next = {(uintptr_t)window, (uintptr_t)window + step};
    for (int i = 0; i < count; i += 4, next += 4 * step) {
        two_pointers later = next + 2 * step;
        memcpy(pixels + i, &next, sizeof next);
        memcpy(pixels + i + 2, &later, sizeof later);
    }
    work->pixel_count += count;
    add_line(work, image, work->y.first + index * work->y.step);
}

static bool sees_no_padding(const apn_window_axis *axis)
{
    return apn_span_length(axis->inner) == axis->count;
}

static void run_subgrid(row_block *work)
{
    const apn_cpu_layer *prepared = work->prepared;
    apn_span rows = apn_subgrid_within(&work->y, work->band->rows);

    work->stride = (ptrdiff_t)work->x.step * APN_PIXEL_STRIDE(prepared->layer->channels);
    work->in_place = prepared->byte_filter->tiling.products->operands == APN_OPERANDS_UNSIGNED &&
                     work->y.axis.taps == 1 && sees_no_padding(&work->y.axis) &&
                     sees_no_padding(&work->x.axis);
    list_runs(work);

    for (int image = 0; image < apn_span_length(work->band->images); image++) {
        for (int index = rows.begin; index < rows.end; index++) {
            add_row(work, image, index, index > rows.begin && work->pixel_count);
            if (work->pixel_count >= BLOCK_PIXELS || work->staged_bytes > STAGED_BYTES) {
                end_block(work);
            }
        }
    }
    end_block(work);
}

static void run(const apn_cpu_layer *prepared, const apn_geometry *geometry, const apn_band *band)
{
    const apn_layer *layer = prepared->layer;
    row_block work = {.prepared = prepared,
                      .band = band,
                      .output_bytes = apn_element_bytes(layer->format.element),
                      .residual_bytes = apn_element_bytes(layer->input_formats[1].element)};
    lay_out(&work, prepared, geometry, band->scratch);

    for (int y = 0; y < apn_subgrid_count(layer, geometry, APN_Y); y++) {
        apn_subgrid_at(&work.y, layer, geometry, APN_Y, y);
        for (int x = 0; x < apn_subgrid_count(layer, geometry, APN_X); x++) {
            apn_subgrid_at(&work.x, layer, geometry, APN_X, x);
            run_subgrid(&work);
        }
    }
}

const apn_method apn_method_byte_product = {apn_prepare_byte_filter, choose, run};
