/* Packs the weights of a convolution on bytes, and works out how its sums become outputs. */
#include "cpu/byte_product.h"

#include <math.h>
#include <string.h>

/* With more products than this, a sum could overflow 32 bits. */
enum { LONGEST_FILTER = INT32_MAX / (UINT8_MAX * UINT8_MAX) };

/* Dot products of bytes gain so much that neither Winograd's method in floats nor folding pays. */
enum { DOT_GAIN = 3 };

bool apn_byte_product_suits(const apn_layer *layer)
{
    return layer->byte_weights.values && apn_filter_size(layer) <= LONGEST_FILTER;
}

void apn_pick_byte_products(apn_cpu_layer *prepared, bool winograd)
{
    bool may_win = winograd && prepared->kernels->byte_products->gain < DOT_GAIN;

    prepared->methods[0] = &apn_method_byte_product;
    prepared->methods[1] = may_win ? &apn_method_widened_winograd : NULL;
    if (winograd && apn_byte_winograd_suits(prepared->layer, prepared->kernels)) {
        prepared->methods[1] = &apn_method_byte_winograd;
    }
}

apn_tiling apn_tiling_for(const apn_byte_products *products, int lanes, int channels)
{
    /* Panels of equal width, as far as they can be, keep the last from being very narrow. */
    int vectors = APN_DIVIDE_UP(channels, lanes);
    vectors = APN_DIVIDE_UP(vectors, APN_DIVIDE_UP(vectors, products->vectors));

    apn_tiling tiling = {products, lanes, vectors * lanes, APN_TILE_PIXELS};
    while (!products->tiles[tiling.height - 1][vectors - 1]) {
        tiling.height--;
    }
    return tiling;
}

void apn_multiply_pixels(const apn_tiling *tiling, apn_byte_panel *panel, int vectors,
                         const uint8_t *const *pixels, int count, int32_t *sums)
{
    int tiles = count / tiling->height;
    int done = tiles * tiling->height;
    if (tiles) {
        tiling->products->tiles[tiling->height - 1][vectors - 1](panel, pixels, tiles, sums);
    }
    if (done < count) {
        int height = count - done;
        while (!tiling->products->tiles[height - 1][vectors - 1]) {
            height++;
        }
        tiling->products->tiles[height - 1][vectors - 1](panel, pixels + done, 1,
                                                         sums + done * vectors * tiling->lanes);
    }
}

ptrdiff_t apn_ahead_step(const apn_tiling *tiling, int vectors, int pixels)
{
    int operand_bytes = apn_operand_bytes(tiling->products->operands);
    int tiles = APN_MAX(pixels / tiling->height, 1);
    int even = APN_DIVIDE_UP(4 * operand_bytes * vectors * tiling->lanes, tiles);
    return APN_MIN(even, APN_CACHE_LINE * (tiling->lanes > 8 ? operand_bytes : 1));
}

/* One channel's weights as [tap][four][4], and where in its panel they go. */
typedef struct packed_column {
    int8_t *values;
    apn_span used; /* of a tap's; the others are 0 */
    int zero_point;
    uint8_t *panel;
    int index, width; /* in the panel, and of it */
    int32_t *start;
} packed_column;

static void pack_words(const apn_byte_filter *filter, const packed_column *column)
{
    int16_t *to = (int16_t *)column->panel + 2 * column->index;
    const int8_t *from = column->values;
    for (int tap = 0; tap < filter->taps; tap++, from += 4 * filter->fours) {
        for (int k = column->used.begin; k < column->used.end; k++) {
            to[(size_t)(k & ~1) * column->width + (k & 1)] =
                (int16_t)(from[k] - column->zero_point);
        }
        to += (size_t)4 * filter->fours * column->width;
    }
}

static void pack_bytes(const apn_layer *layer, const apn_byte_filter *filter,
                       const packed_column *column)
{
    apn_operands operands = filter->tiling.products->operands;
    bool alternating = operands == APN_OPERANDS_ALTERNATING;
    int lanes = filter->tiling.lanes;
    int lane = column->index % lanes;
    uint8_t *to = column->panel + 4 * (column->index - lane) + lane * (alternating ? 2 : 4);
    ptrdiff_t second = alternating ? 2 * lanes : 2;
    ptrdiff_t step = 4 * (ptrdiff_t)column->width;
    int zero_point =
        layer->input_formats[0].zero_point - (operands == APN_OPERANDS_UNSIGNED ? 0 : 128);

    const int8_t *from = column->values;
    int32_t *start = column->start;
    for (int tap = 0; tap < filter->taps; tap++) {
        int32_t first_pairs = 0;
        int32_t last_pairs = 0;
        for (int four = filter->fours; four > 0; four--, from += 4, to += step) {
            first_pairs += from[0] + from[1];
            last_pairs += from[2] + from[3];
            memcpy(to, from, 2);
            memcpy(to + second, from + 2, 2);
        }

        /* Complementing x gives -x - 1, so its product comes out one weight too large. */
        start += layer->kind == APN_LAYER_CONV_TRANSPOSE ? layer->groups * filter->columns : 0;
        *start -= zero_point * first_pairs + (zero_point + alternating) * last_pairs;
    }
}

/* Channel `channel` of the layer, or all ones if that is negative. */
static void pack_column(const apn_layer *layer, const apn_byte_filter *filter,
                        packed_column *column, int channel)
{
    const apn_byte_weights *weights = &layer->byte_weights;
    const int8_t *from = weights->values + (size_t)APN_MAX(channel, 0) * apn_filter_size(layer);
    size_t taps = apn_taps(layer);
    size_t depth = apn_group_depth(layer);

    for (size_t tap = 0; tap < taps; tap++) {
        int8_t *to = column->values + tap / filter->span * 4 * filter->fours +
                     tap % filter->span * depth + column->used.begin;
        if (channel < 0) {
            memset(to, 1, depth);
        } else if (taps == 1) {
            memcpy(to, from, depth);
        } else {
            for (size_t k = 0; k < depth; k++) {
                to[k] = from[k * taps + tap];
            }
        }
    }

    if (filter->tiling.products->operands == APN_OPERANDS_WORDS) {
        column->zero_point = weights->zero_points ? weights->zero_points[channel] : 0;
        pack_words(filter, column);
    } else {
        pack_bytes(layer, filter, column);
    }
}

static void pack_group(const apn_layer *layer, const apn_byte_filter *filter, int group,
                       int8_t *reordered)
{
    const apn_tiling *tiling = &filter->tiling;
    int channels = apn_group_channels(layer);
    int width = APN_ROUND_UP(channels, tiling->lanes);
    int skipped = group * apn_group_depth(layer) % 4;
    packed_column column = {.values = reordered,
                            .used = {skipped, skipped + filter->span * apn_group_depth(layer)}};
    memset(reordered, 0, filter->column_bytes);

    for (int c = 0; c < channels + (filter->zero_points != NULL); c++) {
        bool totals = c == channels;
        column.index = totals ? 0 : c % tiling->panel;
        int first = totals ? width : c - column.index;
        size_t at = (size_t)group * filter->columns + first;

        column.width = totals ? tiling->lanes : APN_MIN(tiling->panel, width - first);
        column.panel = (uint8_t *)filter->weights + at * filter->column_bytes;
        column.start = (int32_t *)filter->starts + at + column.index;
        pack_column(layer, filter, &column, totals ? -1 : group * channels + c);
        if (!totals) {
            *column.start += filter->biases[group * channels + c];
        }
    }
}

static void *cleared(apn_cpu_layer *prepared, size_t count, size_t size)
{
    void *memory = apn_cpu_alloc(prepared, count, size);
    return memory ? memset(memory, 0, count * size) : NULL;
}

static apunn_status pack(apn_cpu_layer *prepared, apn_byte_filter *filter)
{
    const apn_layer *layer = prepared->layer;
    apn_operands operands = filter->tiling.products->operands;
    bool folds = layer->kind == APN_LAYER_CONV && layer->input_channels[0] <= 2 &&
                 layer->groups == 1 && layer->window.size[APN_X] <= APN_LONGEST_FOLD &&
                 filter->tiling.products->gain < DOT_GAIN;
    filter->span = folds ? layer->window.size[APN_X] : 1;
    filter->taps = (int)apn_taps(layer) / filter->span;

    int depth = filter->span * apn_group_depth(layer);
    for (int group = 0; group < APN_MIN(layer->groups, 4); group++) {
        filter->fours = APN_MAX(filter->fours, APN_DIVIDE_UP(group * depth % 4 + depth, 4));
    }
    filter->column_bytes = (size_t)filter->taps * 4 * filter->fours * apn_operand_bytes(operands);
    filter->columns = APN_ROUND_UP(apn_group_channels(layer), filter->tiling.lanes);

    if (layer->byte_weights.zero_points && operands != APN_OPERANDS_WORDS) {
        int32_t *copy = cleared(prepared, (size_t)layer->channels + APN_MAX_LANES, sizeof *copy);
        if (!copy) {
            return APUNN_ERROR_MEMORY;
        }
        filter->zero_points =
            memcpy(copy, layer->byte_weights.zero_points, layer->channels * sizeof *copy);
        filter->columns += filter->tiling.lanes;
    }

    size_t columns = (size_t)layer->groups * filter->columns;
    size_t sets = layer->kind == APN_LAYER_CONV_TRANSPOSE ? 1 + apn_taps(layer) : 1;
    filter->weights = cleared(prepared, columns, filter->column_bytes);
    filter->starts = cleared(prepared, columns, sets * sizeof(int32_t));
    int8_t *reordered = apn_alloc_raw(filter->column_bytes, 1);
    bool allocated = filter->weights && filter->starts && reordered;

    for (int group = 0; allocated && group < layer->groups; group++) {
        pack_group(layer, filter, group, reordered);
    }
    apn_free(reordered);
    return allocated ? APUNN_OK : APUNN_ERROR_MEMORY;
}

static double largest_sum(const apn_layer *layer)
{
    return (double)apn_filter_size(layer) * UINT8_MAX * UINT8_MAX;
}

apn_sum_scaling apn_sum_scaling_of(const apn_layer *layer, int channel, float step)
{
    float unit = layer->input_formats[0].scale * layer->byte_weights.scales[channel];
    double bias = layer->bias ? layer->bias[channel] : 0;
    apn_sum_scaling scaling = {.scale = unit / step};
    double rest = bias;

    if (fabs(bias) < fabsf(unit) * (INT32_MAX - 1 - largest_sum(layer))) {
        scaling.bias = (int32_t)lrint(bias / unit);
        rest -= scaling.bias * (double)unit;
    }
    scaling.offset =
        isfinite(rest) && fabs(rest) <= 0x1p-22 * fabs(bias) ? 0 : (float)(rest / step);
    scaling.small = fabsf(scaling.scale) * largest_sum(layer) + fabs(bias / step) < 0x1p30;
    return scaling;
}

static apunn_status prepare_channels(apn_cpu_layer *prepared, apn_byte_filter *filter, float step)
{
    const apn_layer *layer = prepared->layer;
    apn_requantization *how = &filter->requantization;
    size_t padded = (size_t)layer->channels + APN_MAX_LANES;
    float *scales = cleared(prepared, padded, 2 * sizeof(float));
    int32_t *biases = cleared(prepared, padded, sizeof *biases);
    if (!scales || !biases) {
        return APUNN_ERROR_MEMORY;
    }
    float *offsets = scales + padded;
    how->scales = scales;
    how->offsets = offsets;
    filter->biases = biases;

    int residual_zero_point = layer->input_count > 1 ? layer->input_formats[1].zero_point : 0;
    for (int c = 0; c < layer->channels; c++) {
        apn_sum_scaling scaling = apn_sum_scaling_of(layer, c, step);
        biases[c] = scaling.bias;
        scales[c] = scaling.scale;
        offsets[c] = scaling.offset - (float)residual_zero_point * how->residual_scale;
        how->has_offsets |= offsets[c] != 0;
        how->usual &= scaling.small;
    }
    return APUNN_OK;
}

/* Bytes are worked out in steps of their format. */
static apunn_status prepare_requantization(apn_cpu_layer *prepared, apn_byte_filter *filter)
{
    const apn_layer *layer = prepared->layer;
    const apn_activation *activation = &prepared->finish.activation;
    apn_requantization *how = &filter->requantization;

    filter->activates =
        layer->format.element == APN_UINT8 && activation->kind != layer->activation.kind;
    bool bytes = layer->format.element == APN_UINT8 && !filter->activates;
    bool clamps = activation->kind == APN_ACTIVATION_CLAMP;
    float step = bytes ? apn_rounding_format(layer).scale : 1;
    apn_number_format residual =
        layer->input_count > 1 ? layer->input_formats[1] : (apn_number_format){0};

    *how = (apn_requantization){
        .slopes = activation->kind == APN_ACTIVATION_PRELU ? activation->slopes : NULL,
        .residual_scale = (residual.element == APN_UINT8 ? residual.scale : 1) / step,
        .low = clamps ? activation->alpha : -INFINITY,
        .high = clamps ? activation->beta : INFINITY,
        .element = bytes ? APN_UINT8 : APN_FLOAT32,
        .residual_element = residual.element};
    if (bytes) {
        how->zero_point = apn_rounding_format(layer).zero_point;
        how->low = (float)(prepared->range.low - how->zero_point);
        how->high = (float)(prepared->range.high - how->zero_point);
        how->usual = !how->slopes && layer->input_count == 1;
    }
    return prepare_channels(prepared, filter, step);
}

apunn_status apn_prepare_byte_filter(apn_cpu_layer *prepared)
{
    const apn_kernels *kernels = prepared->kernels;
    apn_byte_filter *filter = cleared(prepared, 1, sizeof *filter);
    if (!filter) {
        return APUNN_ERROR_MEMORY;
    }
    prepared->byte_filter = filter;
    filter->tiling = apn_tiling_for(kernels->byte_products, kernels->byte_lanes,
                                    apn_group_channels(prepared->layer));

    APN_TRY(prepare_requantization(prepared, filter));
    APN_TRY(pack(prepared, filter));
    prepared->weight_bytes = filter->column_bytes * filter->columns * prepared->layer->groups;
    return APUNN_OK;
}

double apn_finishing_cost(const apn_cpu_layer *prepared, const apn_geometry *geometry)
{
    enum { STORE_COST = 8, LOOKUP_COST = 2, ACTIVATION_COST = 24 };
    const apn_layer *layer = prepared->layer;
    const apn_byte_filter *filter = prepared->byte_filter;
    int each =
        STORE_COST + (layer->table ? LOOKUP_COST : 0) + (filter->activates ? ACTIVATION_COST : 0);
    return each * apn_extent_pixels(&geometry->output) * layer->groups * filter->columns;
}

/* The sums become floats where they lie. */
static void finish_through_floats(const apn_cpu_layer *prepared, const apn_stretch *stretch,
                                  int32_t *sums)
{
    const apn_kernels *kernels = prepared->kernels;
    const apn_byte_filter *filter = prepared->byte_filter;
    ptrdiff_t width = apn_tiling_vectors(&filter->tiling, stretch->channels) * filter->tiling.lanes;
    size_t residual_step =
        stretch->stride * apn_element_bytes(filter->requantization.residual_element);
    apn_stretch pixel = *stretch;
    pixel.pixels = 1;

    for (int p = 0; p < stretch->pixels; p++) {
        pixel.output = sums + p * width;
        pixel.residual =
            stretch->residual ? (const char *)stretch->residual + p * residual_step : NULL;
        kernels->requantizers->requantize(&pixel, pixel.output, &filter->requantization);
    }
    float *floats = (float *)sums;
    kernels->activate(floats, floats, stretch->pixels * width, &prepared->layer->activation);

    uint8_t bytes[APN_SUMS_BYTES / sizeof(float)];
    ptrdiff_t count = APN_PIXEL_STRIDE(stretch->pixels * width);
    assert(count <= (ptrdiff_t)sizeof bytes);
    kernels->to_bytes(bytes, floats, count, apn_rounding_format(prepared->layer));
    for (int p = 0; p < stretch->pixels; p++) {
        memcpy((uint8_t *)stretch->output + p * stretch->stride, bytes + p * width,
               stretch->channels);
    }
}

void apn_finish_sums(const apn_cpu_layer *prepared, const apn_stretch *stretch, int32_t *sums)
{
    const apn_byte_filter *filter = prepared->byte_filter;
    if (filter->activates) {
        finish_through_floats(prepared, stretch, sums);
    } else {
        prepared->kernels->requantizers->requantize(stretch, sums, &filter->requantization);
    }
}

void apn_look_up_stretch(const apn_cpu_layer *prepared, const apn_stretch *stretch)
{
    int runs = stretch->channels == stretch->stride ? 1 : stretch->pixels;
    ptrdiff_t length = (ptrdiff_t)stretch->channels * (runs == 1 ? stretch->pixels : 1);
    uint8_t *at = stretch->output;

    for (int i = 0; i < runs; i++, at += stretch->stride) {
        prepared->kernels->look_up(at, at, length, prepared->layer->table->entries);
    }
}
