/* Dense 3x3 convolution on bytes by Winograd's F(4, 3) in integers. Its sums are exactly those of
 * the direct product, for a quarter of the multiplications, though of words. */
#include "cpu/byte_product.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* Filters grow eightfold. Larger ones take longer to fetch than dot products of bytes take to
     * compute, or, without those, more memory than the float layer does. */
    MOST_BYTES_WITH_DOT = 1280 * 1024,
    MOST_BYTES = 5 * 1024 * 1024,

    CACHED_BYTES = 512 * 1024, /* larger filters are fetched ahead, for more patches at a time */
    USUAL_PATCHES = 24,
    MOST_PATCHES = 54,
    LINE_SUMS = 768 /* of each of the four rows that are transformed back together */
};

static size_t filter_bytes(const apn_layer *layer, const apn_kernels *kernels)
{
    return (size_t)APN_PATCH_AREA * APN_PIXEL_STRIDE(layer->input_channels[0]) * sizeof(int16_t) *
           APN_ROUND_UP(layer->channels, kernels->byte_lanes);
}

/* The float multiply-adds that take as long as a patch does. */
static double patch_cost(const apn_layer *layer, const apn_kernels *kernels)
{
    const double input_cost = 150;
    const double output_cost = 330;
    int inputs = APN_ROUND_UP(layer->input_channels[0], 2 * kernels->byte_lanes);
    int outputs = APN_ROUND_UP(layer->channels, kernels->byte_lanes);
    double products = (double)filter_bytes(layer, kernels) / sizeof(int16_t);
    return products / kernels->word_products->gain + input_cost * inputs + output_cost * outputs;
}

static bool stays_in_range(const apn_layer *layer, int channel)
{
    const apn_byte_weights *weights = &layer->byte_weights;
    size_t length = apn_filter_size(layer);
    const int8_t *values = weights->values + channel * length;
    int zero_point = weights->zero_points ? weights->zero_points[channel] : 0;
    int total = 0;
    int size = 0;
    int largest = 0;

    for (size_t i = 0; i < length; i++) {
        int weight = values[i] - zero_point;
        total += weight;
        size += abs(weight);
        largest = APN_MAX(largest, abs(weight));
    }

    /* Twice the sum for inputs in the middle of their range, and twice the most that they add. */
    int64_t middle = (int64_t)total * (UINT8_MAX - 2 * layer->input_formats[0].zero_point);
    int64_t swing = (int64_t)size * UINT8_MAX;
    return largest <= APN_LARGEST_PATCH_WEIGHT && llabs(middle) + swing < 2 * APN_PATCH_SUM_LIMIT;
}

bool apn_byte_winograd_suits(const apn_layer *layer, const apn_kernels *kernels)
{
    const apn_byte_products *direct = kernels->byte_products;
    if (!kernels->word_products || layer->window.size[APN_X] != 3 || layer->groups != 1 ||
        filter_bytes(layer, kernels) >
            (direct == kernels->word_products ? MOST_BYTES : MOST_BYTES_WITH_DOT)) {
        return false;
    }

    /* Each position of a patch stands for four products of the direct method. */
    double products = 4.0 * (double)filter_bytes(layer, kernels) / sizeof(int16_t);
    bool suits = patch_cost(layer, kernels) < products / direct->gain;
    for (int c = 0; suits && c < layer->channels; c++) {
        suits = stays_in_range(layer, c);
    }
    return suits;
}

typedef int16_t eight_words __attribute__((vector_size(16)));

/* Six times what it should be at infinity, and 24 times at the other points. */
static void transform_taps(eight_words *to, size_t step, const eight_words *g, size_t tap_step)
{
    eight_words near = g[0] + g[2 * tap_step];
    eight_words far = g[0] + 4 * g[2 * tap_step];

    to[0] = 6 * g[0];
    to[step] = -4 * (near + g[tap_step]);
    to[2 * step] = -4 * (near - g[tap_step]);
    to[3 * step] = far + 2 * g[tap_step];
    to[4 * step] = far - 2 * g[tap_step];
    to[5 * step] = 6 * g[2 * tap_step];
}

/* The filters of four output channels for a pair of inputs. Positions are `step` vectors apart. */
static void transform_filters(eight_words *to, size_t step, const apn_layer *layer, int channel,
                              int input)
{
    const apn_byte_weights *weights = &layer->byte_weights;
    int depth = layer->input_channels[0];
    eight_words taps[9] = {0};
    eight_words rows[3 * APN_PATCH];

    for (int lane = 0; lane < 8; lane++) {
        int c = channel + lane / 2;
        int k = input + lane % 2;
        if (c < layer->channels && k < depth) {
            const int8_t *from = weights->values + ((size_t)c * depth + k) * 9;
            int zero_point = weights->zero_points ? weights->zero_points[c] : 0;
            for (int tap = 0; tap < 9; tap++) {
                taps[tap][lane] = (int16_t)(from[tap] - zero_point);
            }
        }
    }
    for (int y = 0; y < 3; y++) {
        transform_taps(rows + y * APN_PATCH, 1, taps + 3 * y, 1);
    }
    for (int x = 0; x < APN_PATCH; x++) {
        transform_taps(to + x * step, APN_PATCH * step, rows + x, APN_PATCH);
    }
}

/* Follows the direct product's, whose panels it shares: [panel][position][pair][channel][2]. */
static apunn_status prepare(apn_cpu_layer *prepared)
{
    const apn_layer *layer = prepared->layer;
    const apn_tiling *tiling = &prepared->byte_filter->tiling;
    int pairs = APN_PIXEL_STRIDE(layer->input_channels[0]) / 2;
    int columns = APN_ROUND_UP(layer->channels, tiling->lanes);
    eight_words *to = apn_cpu_alloc(prepared, filter_bytes(layer, prepared->kernels), 1);
    prepared->word_filters = (const uint8_t *)to;
    if (!to) {
        return APUNN_ERROR_MEMORY;
    }

    for (int first = 0; first < columns; first += tiling->panel) {
        int width = APN_MIN(tiling->panel, columns - first);
        size_t step = (size_t)pairs * width / 4;
        for (int pair = 0; pair < pairs; pair++) {
            for (int c = first; c < first + width; c += 4) {
                transform_filters(to++, step, layer, c, 2 * pair);
            }
        }
        to += (APN_PATCH_AREA - 1) * step;
    }
    return APUNN_OK;
}

/* Patches side by side: where their outputs start, and how many of those are wanted. */
typedef struct patch_line {
    int image, top, left;
    int height, width;
} patch_line;

typedef struct byte_patches {
    const apn_cpu_layer *prepared;
    const apn_geometry *geometry;
    const apn_band *band;
    apn_tiling tiling;
    int most, count;
    ptrdiff_t patch_bytes, input_step, sum_step; /* the steps go from one position to the next */

    uint8_t *inputs, *window;
    int32_t *sums, *line_sums;
    const uint8_t *pointers[MOST_PATCHES + APN_TILE_PIXELS];
    patch_line lines[MOST_PATCHES];
    int line_count;
} byte_patches;

/* Gives the parts of the scratch their places, and returns its size. Odd numbers of cache lines
 * keep the positions from sharing a cache set. */
static size_t lay_out(byte_patches *work, const apn_cpu_layer *prepared, uint8_t *scratch)
{
    ptrdiff_t stride = APN_PIXEL_STRIDE(prepared->layer->input_channels[0]);
    work->tiling = prepared->byte_filter->tiling;
    work->tiling.products = prepared->kernels->word_products;
    work->most = filter_bytes(prepared->layer, prepared->kernels) > CACHED_BYTES ? MOST_PATCHES
                                                                                 : USUAL_PATCHES;
    work->most -= work->most % work->tiling.height;
    work->patch_bytes = APN_ROUND_UP(2 * stride, 4 * work->tiling.lanes);
    work->input_step =
        APN_ROUND_UP(work->most * work->patch_bytes, APN_CACHE_LINE) | APN_CACHE_LINE;
    work->sum_step = APN_ROUND_UP(work->most * work->tiling.panel, APN_MAX_LANES) | APN_MAX_LANES;

    size_t sums = APN_PATCH_AREA * work->input_step;
    size_t line_sums = sums + APN_PATCH_AREA * work->sum_step * sizeof(int32_t);
    size_t window = line_sums + sizeof(int32_t[APN_PATCH_OUTPUTS][LINE_SUMS]);
    if (scratch) {
        work->inputs = scratch;
        work->sums = (int32_t *)(scratch + sums);
        work->line_sums = (int32_t *)(scratch + line_sums);
        work->window = scratch + window;
    }
    return window + APN_PATCH_AREA * stride + 4 * APN_ALIGNMENT;
}

static void choose(const apn_cpu_layer *prepared, const apn_geometry *geometry, apn_choice *choice)
{
    /* Fetching the filters takes as long as multiplying so many patches by them. */
    enum { LEAST_PATCHES = 12 };
    const apn_extent *output = &geometry->output;
    int down = APN_DIVIDE_UP(output->height, APN_PATCH_OUTPUTS);
    int across = APN_DIVIDE_UP(output->width, APN_PATCH_OUTPUTS);
    double patches = APN_MAX((double)output->images * down * across, LEAST_PATCHES);

    byte_patches unplaced;
    choice->scratch_bytes = lay_out(&unplaced, prepared, NULL);
    choice->operations = 2 * (patches * patch_cost(prepared->layer, prepared->kernels) +
                              apn_finishing_cost(prepared, geometry));
    choice->kernel = "byte winograd";
    choice->family = APN_FAMILY_DENSE_3X3;
    choice->weight_bytes = filter_bytes(prepared->layer, prepared->kernels);
    choice->row_step = APN_PATCH_OUTPUTS;
    choice->call_pixels = unplaced.most * APN_PATCH_OUTPUTS * APN_PATCH_OUTPUTS;
    choice->channel_step = APN_ROUND_UP(APN_MAX_LANES, unplaced.tiling.panel);
}

static void multiply_panel(const byte_patches *work, int first, int vectors)
{
    static const int32_t zeros[APN_TILE_VECTORS * APN_MAX_LANES];
    static const apn_input_run whole = {0};
    const apn_cpu_layer *prepared = work->prepared;
    ptrdiff_t depth_bytes = 2 * (ptrdiff_t)APN_PIXEL_STRIDE(prepared->layer->input_channels[0]);
    ptrdiff_t position_bytes = depth_bytes * vectors * work->tiling.lanes;
    apn_byte_panel panel = {.weights =
                                prepared->word_filters + first * depth_bytes * APN_PATCH_AREA,
                            .starts = zeros,
                            .runs = &whole,
                            .runs_end = &whole + 1,
                            .run_bytes = depth_bytes,
                            .ahead_step = apn_ahead_step(&work->tiling, vectors, work->count)};

    for (int position = 0; position < APN_PATCH_AREA; position++) {
        panel.input_offset = position * work->input_step;
        panel.ahead = panel.weights + position_bytes;
        apn_multiply_pixels(&work->tiling, &panel, vectors, work->pointers, work->count,
                            work->sums + position * work->sum_step);
        panel.weights += position_bytes;
    }
}

static apn_stretch stretch_of(const byte_patches *work, const patch_line *line, int row,
                              apn_span channels)
{
    const apn_layer *layer = work->prepared->layer;
    const apn_rows *output = &work->band->output;
    const apn_rows *residual = &work->band->input[1];
    ptrdiff_t stride = APN_PIXEL_STRIDE(layer->channels);
    size_t at = line->left * stride + channels.begin;
    int y = line->top + row;

    apn_stretch stretch = {.stride = stride,
                           .pixels = line->width,
                           .first_channel = channels.begin,
                           .channels = apn_span_length(channels)};
    stretch.output = (char *)apn_any_row(output, line->image, y) +
                     at * apn_element_bytes(output->format.element);
    if (layer->input_count > 1) {
        stretch.residual = (char *)apn_any_row(residual, line->image, y) +
                           at * apn_element_bytes(residual->format.element);
    }
    return stretch;
}

static void finish_panel(const byte_patches *work, apn_span channels, int width)
{
    const apn_cpu_layer *prepared = work->prepared;
    const int32_t *sums = work->sums;

    for (const patch_line *line = work->lines; line < work->lines + work->line_count; line++) {
        int patches = APN_DIVIDE_UP(line->width, APN_PATCH_OUTPUTS);
        prepared->kernels->byte_transforms->output(work->line_sums, LINE_SUMS, sums, work->sum_step,
                                                   patches, width,
                                                   prepared->byte_filter->biases + channels.begin);
        sums += patches * width;

        for (int row = 0; row < line->height; row++) {
            apn_stretch stretch = stretch_of(work, line, row, channels);
            apn_finish_sums(prepared, &stretch, work->line_sums + row * LINE_SUMS);
        }
    }
}

static void run_block(byte_patches *work)
{
    const apn_layer *layer = work->prepared->layer;
    apn_span channels = apn_band_lanes(work->band, layer->channels);

    for (int p = 0; p < work->count + APN_TILE_PIXELS; p++) {
        work->pointers[p] = work->inputs + (p < work->count ? p * work->patch_bytes : 0);
    }
    for (int first = channels.begin; first < channels.end; first += work->tiling.panel) {
        apn_span panel = {first, APN_MIN(first + work->tiling.panel, channels.end)};
        int vectors = apn_tiling_vectors(&work->tiling, apn_span_length(panel));
        multiply_panel(work, first, vectors);
        finish_panel(work, panel, vectors * work->tiling.lanes);
    }

    for (int i = 0; layer->table && i < work->line_count; i++) {
        for (int row = 0; row < work->lines[i].height; row++) {
            apn_stretch stretch = stretch_of(work, &work->lines[i], row, channels);
            apn_look_up_stretch(work->prepared, &stretch);
        }
    }
    work->count = work->line_count = 0;
}

/* Transforms the window from column `start` of `rows`, where NULL is padding. A row that is not all
 * inside the image is put together in the scratch. */
static void add_patch(byte_patches *work, const uint8_t *const *rows, int start)
{
    const apn_layer *layer = work->prepared->layer;
    ptrdiff_t stride = APN_PIXEL_STRIDE(layer->input_channels[0]);
    int zero_point = layer->input_formats[0].zero_point;
    int begin = APN_CLAMP(-start, 0, APN_PATCH);
    int end = APN_CLAMP(work->geometry->input[0].width - start, begin, APN_PATCH);
    const uint8_t *window[APN_PATCH];

    for (int y = 0; y < APN_PATCH; y++) {
        if (rows[y] && end - begin == APN_PATCH) {
            window[y] = rows[y] + start * stride;
            continue;
        }
        uint8_t *copy = work->window + y * APN_PATCH * stride;
        window[y] = memset(copy, zero_point, APN_PATCH * stride);
        if (rows[y] && begin < end) {
            memcpy(copy + begin * stride, rows[y] + (start + begin) * stride,
                   (end - begin) * stride);
        }
    }
    work->prepared->kernels->byte_transforms->input(work->inputs +
                                                        work->count++ * work->patch_bytes,
                                                    work->input_step, window, stride, zero_point);
}

/* Input rows that only feed outputs past the band are not in its window, and count as padding. */
static void add_patches(byte_patches *work, int image, int top, int height)
{
    const apn_geometry *geometry = work->geometry;
    int longest = LINE_SUMS / APN_PATCH_OUTPUTS / work->tiling.panel;
    const uint8_t *rows[APN_PATCH];
    for (int i = 0; i < APN_PATCH; i++) {
        int y = top - geometry->pad_before[APN_Y] + i;
        bool inside = y >= 0 && y < geometry->input[0].height && i < height + 2;
        rows[i] = inside ? apn_byte_row(&work->band->input[0], image, y) : NULL;
    }

    for (int left = 0, width; left < geometry->output.width; left += width) {
        int room = APN_MIN(longest, work->most - work->count) * APN_PATCH_OUTPUTS;
        width = APN_MIN(geometry->output.width - left, room);
        work->lines[work->line_count++] = (patch_line){image, top, left, height, width};
        for (int x = left; x < left + width; x += APN_PATCH_OUTPUTS) {
            add_patch(work, rows, x - geometry->pad_before[APN_X]);
        }
        if (work->count == work->most) {
            run_block(work);
        }
    }
}

static void run(const apn_cpu_layer *prepared, const apn_geometry *geometry, const apn_band *band)
{
    byte_patches work = {.prepared = prepared, .geometry = geometry, .band = band};
    lay_out(&work, prepared, band->scratch);

    for (int image = 0; image < apn_span_length(band->images); image++) {
        for (int top = band->rows.begin; top < band->rows.end; top += APN_PATCH_OUTPUTS) {
            add_patches(&work, image, top, APN_MIN(band->rows.end - top, APN_PATCH_OUTPUTS));
        }
    }
    if (work.count) {
        run_block(&work);
    }
}

const apn_method apn_method_byte_winograd = {prepare, choose, run};
