/* Convolution, transposed convolution and dense layers as products, with no im2col buffer.
 *
 * A band's pixels are listed as tiles of pointers into the input. The inside of a row is one tile
 * that repeats; what is left over, borders included, is gathered from any rows and images into
 * further tiles. Each panel of weights then passes over a whole block of tiles. */
#include "cpu/product.h"
#include "cpu/window.h"

enum {
    MOST_TILES = 48,
    USUAL_SEGMENTS = 512,
    CACHED_BYTES = 64 * 1024, /* larger weights are fetched ahead */
    AHEAD_BYTES = 256 * 1024, /* and by so much at most */
    BLOCK_BYTES = 128 * 1024  /* of input and output, which stay cached from panel to panel */
};

/* A gathered pixel: its image, and where its window starts. */
typedef struct corner {
    int image, y, x;
} corner;

typedef struct tile_block {
    const apn_cpu_layer *prepared;
    const apn_band *band;
    apn_subgrid y, x;
    ptrdiff_t input_stride, output_stride;
    bool residual;

    apn_tile *tiles;
    apn_segment *segments;
    int tile_count, segment_count, pixels;
    int pixel_limit;

    corner gathered[APN_TILE_PIXELS];
    float *outputs[APN_TILE_PIXELS];
    const float *residuals[APN_TILE_PIXELS];
    int gathered_count;
    bool gathered_padding;
} tile_block;

/* Packs the weights as [group][panel][tap][depth][channel]. A group's last panel may be narrower.
 */
static apunn_status prepare(apn_cpu_layer *prepared)
{
    const apn_layer *layer = prepared->layer;
    const apn_kernels *kernels = prepared->kernels;
    int channels = apn_group_channels(layer);
    int vectors = apn_vectors_for(kernels, channels);

    /* Panels of equal width, as far as they can be, keep the last from being very narrow. */
    vectors = APN_DIVIDE_UP(vectors, APN_DIVIDE_UP(vectors, kernels->vectors));
    prepared->panel = vectors * kernels->lanes;
    prepared->height = APN_TILE_PIXELS;
    while (!apn_product_for(kernels, prepared->height, vectors)) {
        prepared->height--;
    }

    size_t length = apn_filter_size(layer);
    size_t columns = (size_t)layer->groups * apn_whole_vectors(kernels, channels);
    float *to = apn_cpu_alloc(prepared, columns, length * sizeof(float));
    prepared->weights = to;
    prepared->weight_bytes = columns * length * sizeof(float);
    prepared->zeros = apn_cpu_floats(prepared, NULL, layer->input_channels[0], 0);
    if (!to || !prepared->zeros) {
        return APUNN_ERROR_MEMORY;
    }

    for (int group = 0; group < layer->groups; group++) {
        for (int first = 0; first < channels; first += prepared->panel) {
            int count = APN_MIN(prepared->panel, channels - first);
            int width = apn_whole_vectors(kernels, count);
            const float *from = layer->weights + (group * channels + first) * length;
            kernels->pack(to, from, count, width, apn_group_depth(layer), (int)apn_taps(layer));
            to += width * length;
        }
    }
    return APUNN_OK;
}

/* The most that one tile takes: a segment for each row of the filter, or else for each tap. */
static int tile_segments(const apn_layer *layer)
{
    return layer->whole_input ? layer->window.size[APN_Y] : (int)apn_taps(layer);
}

void apn_name_product(const apn_layer *layer, const apn_geometry *geometry, bool bytes,
                      apn_choice *choice)
{
    const apn_window *window = &layer->window;

    choice->kernel = bytes ? "byte direct" : "direct";
    choice->family = APN_FAMILY_GENERAL;
    if (layer->kind == APN_LAYER_CONV_TRANSPOSE) {
        choice->kernel = bytes ? "byte transposed" : "transposed";
    } else if (geometry->output.height == 1 && geometry->output.width == 1 &&
               geometry->output.images < 4) {
        choice->kernel = bytes ? "byte matrix-vector" : "matrix-vector";
        choice->family = APN_FAMILY_CONNECTED;
    } else if (layer->whole_input) {
        choice->kernel = bytes ? "byte dense" : "dense";
        choice->family = APN_FAMILY_POINTWISE;
    } else if (apn_taps(layer) == 1) {
        choice->kernel = bytes ? "byte pointwise" : "pointwise";
        choice->family = APN_FAMILY_POINTWISE;
    } else if (layer->input_channels[0] <= 4) {
        choice->kernel = bytes ? "byte stem" : "stem";
        choice->family = APN_FAMILY_STEM;
    } else if (window->size[APN_Y] == 3 && window->size[APN_X] == 3) {
        choice->family = APN_FAMILY_DENSE_3X3;
    }
}

/* With fewer pixels, listing a call's tiles and its last, short one take too large a share. Weights
 * that do not stay cached must serve more. */
static int call_pixels(const apn_cpu_layer *prepared)
{
    return prepared->weight_bytes > 2 * AHEAD_BYTES ? 192 : 96;
}

static void choose(const apn_cpu_layer *prepared, const apn_geometry *geometry, apn_choice *choice)
{
    /* Multiply-adds that take as long as starting on a tap, and as finishing an output. */
    enum { TAP_COST = 1, STORE_COST = 4 };
    const apn_layer *layer = prepared->layer;
    int channels = apn_group_channels(layer);

    double taps = (double)apn_taps(layer);
    if (layer->kind == APN_LAYER_CONV_TRANSPOSE) {
        taps /= (double)layer->window.stride[APN_Y] * layer->window.stride[APN_X];
    }
    choice->operations = 2 * apn_tiled_pixels(prepared, apn_extent_pixels(&geometry->output)) *
                         layer->groups * apn_whole_vectors(prepared->kernels, channels) *
                         (taps * (apn_group_depth(layer) + TAP_COST) + STORE_COST);

    apn_name_product(layer, geometry, false, choice);
    choice->call_pixels = call_pixels(prepared);
    choice->channel_step = apn_channel_step(prepared);
    choice->scratch_bytes = MOST_TILES * sizeof(apn_tile) +
                            (USUAL_SEGMENTS + (size_t)tile_segments(layer)) * sizeof(apn_segment);
}

/* Weights are fetched into the cache while earlier ones are multiplied: first the layer's own, and
 * then the start of the next layer's. */
typedef struct fetching {
    const char *end; /* of those that the product's `ahead` points into */
    const apn_cpu_layer *next;
    bool own;
} fetching;

/* How far fetching may go while a panel that ends at `used` is at work. */
static const char *fetch_limit(fetching *fetch, apn_product *product, const char *used)
{
    if (fetch->own && product->ahead < used) {
        product->ahead = used;
    }

    const apn_cpu_layer *next = fetch->next;
    if (product->ahead >= fetch->end && next && next->weights) {
        product->ahead = (const char *)(next->transformed ? next->transformed : next->weights);
        *fetch = (fetching){.end = product->ahead + APN_MIN(next->weight_bytes, AHEAD_BYTES)};
    }
    return fetch->own ? used + APN_MIN(fetch->end - used, AHEAD_BYTES) : fetch->end;
}

static void run_panel(const tile_block *work, apn_product *product, int channels, fetching *fetch)
{
    const apn_kernels *kernels = work->prepared->kernels;
    int vectors = apn_vectors_for(kernels, channels);
    size_t floats = apn_filter_size(work->prepared->layer) * (size_t)(vectors * kernels->lanes);
    const char *used = (const char *)(product->weights + floats);

    product->last_lanes = channels - (vectors - 1) * kernels->lanes;
    for (int i = 0; i < work->tile_count; i++) {
        const char *limit = fetch_limit(fetch, product, used);
        product->ahead_step =
            product->ahead < limit ? APN_AHEAD_LINES(kernels->lanes) * APN_CACHE_LINE : 0;
        apn_product_for(kernels, work->tiles[i].height, vectors)(product, &work->tiles[i]);
    }
}

static void run_block(tile_block *work)
{
    const apn_cpu_layer *prepared = work->prepared;
    const apn_layer *layer = prepared->layer;
    int channels = apn_group_channels(layer);
    size_t length = apn_filter_size(layer);
    size_t group_width = apn_whole_vectors(prepared->kernels, channels);
    const char *weights = (const char *)prepared->weights;
    bool large = prepared->weight_bytes > CACHED_BYTES;
    fetching fetch = {weights + (large ? prepared->weight_bytes : 0), work->band->next, large};
    apn_product product = {
        .depth = apn_group_depth(layer),
        .aligned_depth =
            layer->groups == 1 || apn_group_depth(layer) % 4 == 0 ? apn_group_depth(layer) & ~3 : 0,
        .tap_step = work->x.axis.dilation * work->input_stride,
        .input_step = prepared->height * work->input_stride * work->x.axis.stride,
        .output_step = prepared->height * work->output_stride * work->x.step,
        .residual = work->residual,
        .finish = prepared->finish,
        .ahead = weights};

    for (int channel = work->band->channels.begin; channel < work->band->channels.end;) {
        int group = layer->groups == 1 ? 0 : channel / channels;
        int first = channel - group * channels;
        int count = APN_MIN(prepared->panel, channels - first);

        product.weights = prepared->weights + (group * group_width + first) * length;
        product.input_offset = group * product.depth;
        product.channel = channel;
        product.output_offset = channel;
        bool whole_quads = layer->groups == 1 && prepared->kernels->lanes >= 4;
        run_panel(work, &product, whole_quads ? APN_PIXEL_STRIDE(count) : count, &fetch);
        channel += count;
    }

    work->tile_count = 0;
    work->segment_count = 0;
    work->pixels = 0;
}

/* Where the filter's taps run forwards, one segment takes a whole row of them. */
static apn_tile *begin_tile(tile_block *work, int height, int repeats, bool sees_padding)
{
    apn_tile *tile = &work->tiles[work->tile_count++];
    tile->height = height;
    tile->repeats = repeats;
    tile->span = sees_padding || work->x.tap_step != 1 ? 1 : work->x.axis.taps;
    tile->segments = work->segments + work->segment_count;
    return tile;
}

static apn_segment *add_segment(tile_block *work, int row_tap, int column_tap)
{
    apn_segment *segment = &work->segments[work->segment_count++];
    int row = work->y.first_tap + row_tap * work->y.tap_step;
    int column = work->x.first_tap + column_tap * work->x.tap_step;
    segment->tap = row * work->prepared->layer->window.size[APN_X] + column;
    return segment;
}

static void end_tile(tile_block *work, apn_tile *tile)
{
    tile->segment_count = (int)(work->segments + work->segment_count - tile->segments);
    work->pixels += tile->height * tile->repeats;
    if (work->tile_count == MOST_TILES || work->segment_count > USUAL_SEGMENTS ||
        work->pixels >= work->pixel_limit) {
        run_block(work);
    }
}

/* Where the window of a gathered pixel is padding, it reads zeros. A tap that is padding for all of
 * them is left out. */
static void add_gathered_row(tile_block *work, const apn_tile *tile, int row_tap)
{
    const apn_window_axis *x = &work->x.axis;
    const float *rows[APN_TILE_PIXELS];
    bool any = false;

    for (int p = 0; p < tile->height; p++) {
        int y = work->gathered[p].y + row_tap * work->y.axis.dilation;
        bool inside = y >= 0 && y < work->y.axis.size;
        rows[p] = inside ? apn_row(&work->band->input[0], work->gathered[p].image, y) : NULL;
        any |= inside;
    }

    for (int tap = 0; any && tap < x->taps; tap += tile->span) {
        apn_segment *segment = add_segment(work, row_tap, tap);
        bool used = false;
        for (int p = 0; p < tile->height; p++) {
            int column = work->gathered[p].x + tap * x->dilation;
            bool inside = rows[p] && column >= 0 && column < x->size;
            segment->pixels[p] =
                inside ? rows[p] + column * work->input_stride : work->prepared->zeros;
            used |= inside;
        }
        work->segment_count -= !used;
    }
}

static void add_gathered(tile_block *work)
{
    int count = work->gathered_count;
    apn_tile *tile =
        begin_tile(work, apn_tile_height(work->prepared, count), 1, work->gathered_padding);

    for (int p = 0; p < tile->height; p++) {
        int pixel = APN_MIN(p, count - 1);
        work->gathered[p] = work->gathered[pixel];
        tile->output[p] = work->outputs[pixel];
        tile->residual[p] = work->residuals[pixel];
    }
    for (int row_tap = 0; row_tap < work->y.axis.taps; row_tap++) {
        add_gathered_row(work, tile, row_tap);
    }

    work->gathered_count = 0;
    work->gathered_padding = false;
    end_tile(work, tile);
}

/* One row of a subgrid's outputs. Without a residual, the output stands in for it. */
typedef struct output_row {
    int image, index;
    float *output;
    const float *residual;
} output_row;

static bool is_within(apn_span span, int index)
{
    return index >= span.begin && index < span.end;
}

static void gather(tile_block *work, const output_row *row, int begin, int end)
{
    const apn_window_axis *x = &work->x.axis;
    const apn_window_axis *y = &work->y.axis;

    for (int i = begin; i < end; i++) {
        int p = work->gathered_count++;
        ptrdiff_t offset = i * work->output_stride * work->x.step;
        work->gathered[p] =
            (corner){row->image, y->origin + row->index * y->stride, x->origin + i * x->stride};
        work->outputs[p] = row->output + offset;
        work->residuals[p] = row->residual + offset;
        work->gathered_padding |= !is_within(x->inner, i) || !is_within(y->inner, row->index);
        if (work->gathered_count == work->prepared->height) {
            add_gathered(work);
        }
    }
}

static void add_repeating(tile_block *work, const output_row *row, int first, int repeats)
{
    const apn_window_axis *x = &work->x.axis;
    const apn_window_axis *y = &work->y.axis;
    int height = work->prepared->height;
    ptrdiff_t input_step = x->stride * work->input_stride;
    ptrdiff_t output_step = work->x.step * work->output_stride;
    apn_tile *tile = begin_tile(work, height, repeats, false);

    for (int p = 0; p < height; p++) {
        tile->output[p] = row->output + (first + p) * output_step;
        tile->residual[p] = row->residual + (first + p) * output_step;
    }

    apn_span row_taps = apn_axis_taps(y, row->index);
    for (int row_tap = row_taps.begin; row_tap < row_taps.end; row_tap++) {
        const float *input = apn_row(&work->band->input[0], row->image,
                                     y->origin + row->index * y->stride + row_tap * y->dilation);
        for (int tap = 0; tap < x->taps; tap += tile->span) {
            apn_segment *segment = add_segment(work, row_tap, tap);
            const float *from =
                input + (x->origin + first * x->stride + tap * x->dilation) * work->input_stride;
            for (int p = 0; p < height; p++) {
                segment->pixels[p] = from + p * input_step;
            }
        }
    }
    end_tile(work, tile);
}

static void add_row(tile_block *work, int image, int index)
{
    const apn_band *band = work->band;
    apn_span inner = work->x.axis.inner;
    int height = work->prepared->height;
    int y = work->y.first + index * work->y.step;
    ptrdiff_t offset = work->x.first * work->output_stride;
    output_row row = {image, index, apn_row(&band->output, image, y) + offset,
                      apn_row(work->residual ? &band->input[1] : &band->output, image, y) + offset};

    gather(work, &row, 0, inner.begin);
    int x = inner.begin;
    while (inner.end - x >= height) {
        int room = work->pixel_limit - work->pixels + height - 1;
        int repeats = APN_MIN(inner.end - x, room) / height;
        add_repeating(work, &row, x, repeats);
        x += repeats * height;
    }
    gather(work, &row, x, work->x.axis.count);
}

static void run_subgrid(tile_block *work)
{
    apn_span rows = apn_subgrid_within(&work->y, work->band->rows);

    for (int image = 0; image < apn_span_length(work->band->images); image++) {
        for (int index = rows.begin; index < rows.end; index++) {
            add_row(work, image, index);
        }
    }
    if (work->gathered_count) {
        add_gathered(work);
    }
    if (work->tile_count) {
        run_block(work);
    }
}

static void run(const apn_cpu_layer *prepared, const apn_geometry *geometry, const apn_band *band)
{
    const apn_layer *layer = prepared->layer;

    /* Field by field: clearing the whole of it would take as long as a small call's arithmetic. */
    tile_block work;
    work.prepared = prepared;
    work.band = band;
    work.input_stride = APN_PIXEL_STRIDE(layer->input_channels[0]);
    work.output_stride = APN_PIXEL_STRIDE(layer->channels);
    work.residual = layer->input_count > 1;
    work.tiles = band->scratch;
    work.segments = (apn_segment *)(work.tiles + MOST_TILES);
    work.tile_count = work.segment_count = work.pixels = work.gathered_count = 0;
    work.gathered_padding = false;

    int fitting = (int)(BLOCK_BYTES / sizeof(float) / (work.input_stride + work.output_stride));
    work.pixel_limit = APN_MAX(fitting, call_pixels(prepared) + 24);

    for (int y = 0; y < apn_subgrid_count(layer, geometry, APN_Y); y++) {
        apn_subgrid_at(&work.y, layer, geometry, APN_Y, y);
        for (int x = 0; x < apn_subgrid_count(layer, geometry, APN_X); x++) {
            apn_subgrid_at(&work.x, layer, geometry, APN_X, x);
            run_subgrid(&work);
        }
    }
}

const apn_method apn_method_direct = {prepare, choose, run};
