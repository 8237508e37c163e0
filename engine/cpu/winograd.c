/* Dense 3x3 and 5x5 convolution by Winograd's method: 36 products between two transforms.
 *
 * Transformed filters are up to four times the size of the weights. Small ones are kept. Large
 * ones would cost more to fetch than to compute, so each call makes them again from the direct
 * method's packed weights, a slice at a time, for a large block of patches. */
#include "cpu/product.h"

enum {
    KEPT_BYTES = 640 * 1024,
    SLICE_FLOATS = 2048, /* of filters at each position */
    BLOCK_FLOATS = 8192, /* of input at each position, where filters are made again */
    MOST_PATCHES = 54,
    LEAST_PATCHES = 18,
    SKEW = APN_MAX_LANES /* keeps the 36 positions from sharing a cache set */
};

/* Multiply-adds that take as long as each transform of one channel, loads and stores included. */
enum { INPUT_COST = 300, OUTPUT_COST = 280, FILTER_COST = 200 };

/* How a layer's work is blocked, and where each part lies in the scratch. */
typedef struct layout {
    int patches;     /* in a block */
    int depth;       /* input channels, in whole vectors */
    int slice_depth; /* input channels that are multiplied at a time */
    ptrdiff_t input_step, output_step, filter_step; /* from one position to the next */
} layout;

static int size_of(const apn_layer *layer)
{
    return layer->window.size[APN_X];
}

static int outputs_of(const apn_layer *layer)
{
    return APN_PATCH + 1 - size_of(layer);
}

/* Cuts a length into the fewest patches, and as many of those as it can one output short. */
static int next_length(int left, int outputs)
{
    bool spare = outputs == 4 && (left == 5 || left == 6 || left == 9);
    return APN_MIN(left, spare ? outputs - 1 : outputs);
}

/* The positions along a length that is cut so. */
static double positions_along(int length, int outputs)
{
    int patches = APN_DIVIDE_UP(length, outputs);
    return (double)(APN_PATCH - 1) * patches + APN_MAX(length - (outputs - 1) * patches, 0);
}

static double patches_of(const apn_layer *layer, const apn_extent *output)
{
    int down = APN_DIVIDE_UP(output->height, outputs_of(layer));
    int across = APN_DIVIDE_UP(output->width, outputs_of(layer));
    return (double)output->images * down * across;
}

static double patch_cost(const apn_layer *layer, const apn_kernels *kernels)
{
    double inputs = apn_whole_vectors(kernels, apn_group_depth(layer));
    double outputs = apn_whole_vectors(kernels, apn_group_channels(layer));
    return layer->groups * (INPUT_COST * inputs + OUTPUT_COST * outputs);
}

/* One pixel's multiply-adds for one tap, or one patch's for one position. */
static double product_cost(const apn_layer *layer, const apn_kernels *kernels)
{
    return (double)layer->input_channels[0] * apn_whole_vectors(kernels, apn_group_channels(layer));
}

bool apn_winograd_suits(const apn_layer *layer, const apn_kernels *kernels)
{
    const apn_window *window = &layer->window;
    int size = size_of(layer);

    if (layer->kind != APN_LAYER_CONV || layer->whole_input || (size != 3 && size != 5) ||
        window->size[APN_Y] != size) {
        return false;
    }
    for (int direction = APN_Y; direction <= APN_X; direction++) {
        if (window->stride[direction] != 1 || window->dilation[direction] != 1) {
            return false;
        }
    }

    int saved = size * size * outputs_of(layer) * outputs_of(layer) - APN_PATCH_AREA;
    return apn_group_depth(layer) > 4 &&
           saved * product_cost(layer, kernels) > patch_cost(layer, kernels);
}

/* Follows the direct method's, whose panels it shares: [panel][position][depth][channel]. */
static apunn_status prepare(apn_cpu_layer *prepared)
{
    const apn_layer *layer = prepared->layer;
    const apn_kernels *kernels = prepared->kernels;
    ptrdiff_t depth = apn_group_depth(layer);
    int channels = apn_group_channels(layer);
    int size = size_of(layer);

    /* Enough for a patch's row of padding, and for a panel's bias. */
    size_t zeros =
        APN_MAX(APN_PATCH * (ptrdiff_t)APN_PIXEL_STRIDE(layer->input_channels[0]), prepared->panel);
    prepared->zeros = apn_cpu_floats(prepared, NULL, zeros, 0);
    if (!prepared->zeros) {
        return APUNN_ERROR_MEMORY;
    }

    double floats = APN_PATCH_AREA * product_cost(layer, kernels);
    if (floats * sizeof(float) > KEPT_BYTES) {
        return APUNN_OK;
    }
    float *transformed = apn_cpu_alloc(prepared, (size_t)floats, sizeof(float));
    if (!transformed) {
        return APUNN_ERROR_MEMORY;
    }

    ptrdiff_t column = 0;
    for (int group = 0; group < layer->groups; group++) {
        for (int first = 0; first < channels; first += prepared->panel) {
            int width = apn_whole_vectors(kernels, APN_MIN(prepared->panel, channels - first));
            kernels->winograd_filter(transformed + column * depth * APN_PATCH_AREA, depth * width,
                                     prepared->weights + column * depth * size * size,
                                     depth * width, depth * width, size);
            column += width;
        }
    }
    prepared->transformed = transformed;
    return APUNN_OK;
}

static ptrdiff_t skewed(ptrdiff_t floats)
{
    return APN_ROUND_UP(floats, SKEW) | SKEW;
}

static layout layout_of(const apn_cpu_layer *prepared, const apn_geometry *geometry)
{
    const apn_layer *layer = prepared->layer;
    layout plan = {.patches = prepared->height,
                   .depth = apn_whole_vectors(prepared->kernels, apn_group_depth(layer)),
                   .slice_depth = apn_group_depth(layer)};

    if (!prepared->transformed) {
        int fitting = APN_CLAMP(BLOCK_FLOATS / plan.depth, LEAST_PATCHES, MOST_PATCHES);
        plan.patches = (int)APN_MIN(patches_of(layer, &geometry->output), fitting);
        plan.slice_depth = APN_MIN(plan.slice_depth, SLICE_FLOATS / prepared->panel & ~3);
        plan.filter_step = skewed(plan.slice_depth * prepared->panel);
    }
    plan.input_step = skewed((ptrdiff_t)plan.patches * plan.depth);
    plan.output_step = skewed(plan.patches * prepared->panel);
    return plan;
}

static void choose(const apn_cpu_layer *prepared, const apn_geometry *geometry, apn_choice *choice)
{
    const apn_layer *layer = prepared->layer;
    const apn_extent *output = &geometry->output;
    layout plan = layout_of(prepared, geometry);
    int outputs = outputs_of(layer);
    double patches = patches_of(layer, output);

    double products = output->images * positions_along(output->height, outputs) *
                      positions_along(output->width, outputs) *
                      apn_tiled_pixels(prepared, patches) / patches;
    if (prepared->transformed) {
        choice->weight_bytes =
            prepared->weight_bytes / (size_of(layer) * size_of(layer)) * APN_PATCH_AREA;
    } else {
        products += FILTER_COST * patches / plan.patches;
    }
    choice->operations = 2 * (products * product_cost(layer, prepared->kernels) +
                              patches * patch_cost(layer, prepared->kernels));

    choice->kernel = outputs == 4 ? "winograd F(4,3)" : "winograd F(2,5)";
    choice->family = APN_FAMILY_DENSE_3X3;
    choice->row_step = outputs;
    choice->call_pixels = APN_MAX(plan.patches, 2 * prepared->height) * outputs * outputs;
    choice->channel_step = apn_channel_step(prepared);
    choice->scratch_bytes =
        APN_PATCH_AREA * (plan.input_step + plan.output_step + plan.filter_step) * sizeof(float) +
        plan.patches * sizeof(apn_patch) +
        (plan.patches + 1) * (sizeof(apn_tile) + sizeof(apn_segment));
}

typedef struct patch_block {
    const apn_cpu_layer *prepared;
    const apn_geometry *geometry;
    const apn_band *band;
    layout plan;
    float *inputs, *outputs, *filters;
    apn_patch *patches;
    apn_tile *tiles;
    apn_segment *segments;
    int count;
    bool has_short; /* some patch lacks its last row or column */
} patch_block;

/* Makes a tile of up to a full height of the patches from `*next` on that are at least so large. */
static bool next_tile(const patch_block *work, int *next, int least_height, int least_width,
                      int width, apn_tile *tile, apn_segment *segment)
{
    int count = 0;
    for (; *next < work->count && count < work->prepared->height; ++*next) {
        if (work->patches[*next].height >= least_height &&
            work->patches[*next].width >= least_width) {
            segment->pixels[count] = work->inputs + *next * work->plan.depth;
            tile->output[count++] = work->outputs + *next * width;
        }
    }
    if (!count) {
        return false;
    }

    segment->tap = 0;
    tile->height = apn_tile_height(work->prepared, count);
    tile->span = 1;
    tile->segment_count = 1;
    tile->segments = segment;
    for (int p = 0; p < tile->height; p++) {
        segment->pixels[p] = segment->pixels[APN_MIN(p, count - 1)];
        tile->output[p] = tile->output[APN_MIN(p, count - 1)];
        tile->residual[p] = tile->output[p];
    }
    return true;
}

/* Multiplies a slice at some positions, adding to the slices before it. A lone tile takes them all
 * in one call; several take turns at each position, while its filters are in the nearest cache. */
static void multiply_positions(const patch_block *work, apn_product *product, int width,
                               apn_span positions)
{
    const apn_kernels *kernels = work->prepared->kernels;
    int outputs = outputs_of(work->prepared->layer);
    int least_height = positions.begin >= APN_LAST_ROW ? outputs : 1;
    int least_width =
        positions.begin == APN_LAST_COLUMN || positions.begin == APN_CORNER ? outputs : 1;
    int count = 0;

    for (int next = 0; next_tile(work, &next, least_height, least_width, width, &work->tiles[count],
                                 &work->segments[count]);) {
        count++;
    }

    apn_product at = *product;
    int repeats = count == 1 ? apn_span_length(positions) : 1;
    for (int position = positions.begin; position < positions.end; position += repeats) {
        at.weights = product->weights + position * product->weight_step;
        at.input_offset = product->input_offset + position * product->input_step;
        at.output_offset = position * product->output_step;
        for (int i = 0; i < count; i++) {
            work->tiles[i].repeats = repeats;
            apn_product_for(kernels, work->tiles[i].height,
                            apn_vectors_for(kernels, width))(&at, &work->tiles[i]);
        }
    }
}

static void multiply_slice(const patch_block *work, apn_product *product, int width)
{
    static const int starts[] = {0, APN_LAST_COLUMN, APN_LAST_ROW, APN_CORNER, APN_PATCH_AREA};

    if (!work->has_short) {
        multiply_positions(work, product, width, (apn_span){0, APN_PATCH_AREA});
        return;
    }
    for (size_t i = 0; i + 1 < APN_COUNT(starts); i++) {
        multiply_positions(work, product, width, (apn_span){starts[i], starts[i + 1]});
    }
}

/* `column` counts the packed channels before the panel. */
static void multiply_panel(const patch_block *work, ptrdiff_t column, int width)
{
    const apn_cpu_layer *prepared = work->prepared;
    const layout *plan = &work->plan;
    ptrdiff_t depth = apn_group_depth(prepared->layer);
    int size = size_of(prepared->layer);
    apn_product product = {.last_lanes = prepared->kernels->lanes,
                           .input_step = plan->input_step,
                           .output_step = plan->output_step,
                           .finish = {.bias = prepared->zeros},
                           .ahead = (const char *)prepared->zeros};

    for (int first = 0; first < depth; first += plan->slice_depth) {
        product.depth = APN_MIN(plan->slice_depth, depth - first);
        product.aligned_depth = product.depth & ~3;
        product.input_offset = first;
        product.residual = first > 0;

        if (prepared->transformed) {
            product.weights = prepared->transformed + column * depth * APN_PATCH_AREA;
            product.weight_step = depth * width;
        } else {
            const float *weights = prepared->weights + column * depth * size * size + first * width;
            prepared->kernels->winograd_filter(work->filters, plan->filter_step, weights,
                                               depth * width, product.depth * width, size);
            product.weights = work->filters;
            product.weight_step = plan->filter_step;
        }
        multiply_slice(work, &product, width);
    }
}

static void run_group(const patch_block *work, int group, apn_span channels)
{
    const apn_cpu_layer *prepared = work->prepared;
    const apn_layer *layer = prepared->layer;
    const apn_kernels *kernels = prepared->kernels;
    int depth = apn_group_depth(layer);
    int skipped = apn_whole_vectors(kernels, apn_group_channels(layer)) - apn_group_channels(layer);
    apn_patches patches = {.patches = work->patches,
                           .count = work->count,
                           .outputs = outputs_of(layer),
                           .stride = APN_PIXEL_STRIDE(layer->input_channels[0]),
                           .channels = {group * depth, (group + 1) * depth},
                           .transformed = work->inputs,
                           .position_step = work->plan.input_step,
                           .patch_step = work->plan.depth};
    kernels->winograd_input(&patches);

    patches.stride = APN_PIXEL_STRIDE(layer->channels);
    patches.transformed = work->outputs;
    patches.position_step = work->plan.output_step;
    for (int first = channels.begin; first < channels.end; first += prepared->panel) {
        patches.channels = (apn_span){first, APN_MIN(first + prepared->panel, channels.end)};
        patches.patch_step = apn_whole_vectors(kernels, apn_span_length(patches.channels));
        multiply_panel(work, first + group * skipped, (int)patches.patch_step);
        kernels->winograd_output(&patches, layer->input_count > 1, &prepared->finish);
    }
}

static void run_block(patch_block *work)
{
    const apn_layer *layer = work->prepared->layer;
    apn_span channels = work->band->channels;
    int each = apn_group_channels(layer);

    if (layer->groups == 1) {
        run_group(work, 0, apn_band_vectors(work->prepared, work->band));
    } else {
        for (int first = channels.begin; first < channels.end; first += each) {
            run_group(work, first / each, (apn_span){first, first + each});
        }
    }
    work->count = 0;
    work->has_short = false;
}

/* Adds the patches whose outputs start in row `top`. Input rows that only feed outputs past the
 * band are not in its window, and count as padding. */
static void add_patches(patch_block *work, int image, int top, int height)
{
    const apn_layer *layer = work->prepared->layer;
    const apn_geometry *geometry = work->geometry;
    const apn_band *band = work->band;
    int outputs = outputs_of(layer);

    ptrdiff_t input_stride = APN_PIXEL_STRIDE(layer->input_channels[0]);
    ptrdiff_t output_stride = APN_PIXEL_STRIDE(layer->channels);
    const apn_rows *residual = layer->input_count > 1 ? &band->input[1] : &band->output;

    const float *rows[APN_PATCH];
    for (int i = 0; i < APN_PATCH; i++) {
        int y = top - geometry->pad_before[APN_Y] + i;
        bool inside = y >= 0 && y < geometry->input[0].height && i < height + size_of(layer) - 1;
        rows[i] = inside ? apn_row(&band->input[0], image, y) : NULL;
    }

    for (int left = 0, width; left < geometry->output.width; left += width) {
        width = next_length(geometry->output.width - left, outputs);
        work->has_short |= width < outputs || height < outputs;

        apn_patch *patch = &work->patches[work->count++];
        int start = left - geometry->pad_before[APN_X];
        int first = APN_CLAMP(start, 0, geometry->input[0].width);

        patch->columns = (apn_span){APN_MAX(0, -start), geometry->input[0].width - start};
        patch->height = height;
        patch->width = width;
        for (int i = 0; i < APN_PATCH; i++) {
            patch->input[i] = rows[i] ? rows[i] + first * input_stride : work->prepared->zeros;
        }
        for (int i = 0; i < height; i++) {
            patch->output[i] = apn_row(&band->output, image, top + i) + left * output_stride;
            patch->residual[i] = apn_row(residual, image, top + i) + left * output_stride;
        }

        if (work->count == work->plan.patches) {
            run_block(work);
        }
    }
}

static void run(const apn_cpu_layer *prepared, const apn_geometry *geometry, const apn_band *band)
{
    patch_block work = {.prepared = prepared,
                        .geometry = geometry,
                        .band = band,
                        .plan = layout_of(prepared, geometry),
                        .inputs = band->scratch};
    work.outputs = work.inputs + APN_PATCH_AREA * work.plan.input_step;
    work.filters = work.outputs + APN_PATCH_AREA * work.plan.output_step;
    work.patches = (apn_patch *)(work.filters + APN_PATCH_AREA * work.plan.filter_step);
    work.tiles = (apn_tile *)(work.patches + work.plan.patches);
    work.segments = (apn_segment *)(work.tiles + work.plan.patches + 1);

    for (int image = 0; image < apn_span_length(band->images); image++) {
        for (int top = band->rows.begin, height; top < band->rows.end; top += height) {
            height = next_length(band->rows.end - top, outputs_of(prepared->layer));
            add_patches(&work, image, top, height);
        }
    }
    if (work.count) {
        run_block(&work);
    }
}

const apn_method apn_method_winograd = {prepare, choose, run};
