/* Pooling, over windows and over whole images. */
#include "cpu/bytes.h"

static void choose_pool(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                        apn_choice *choice)
{
    enum { STORE_COST = 3 };
    const apn_layer *layer = prepared->layer;
    double taps = (double)apn_taps(layer);

    choice->kernel = layer->pool.kind == APN_POOL_MAX ? "max pool" : "average pool";
    choice->family = APN_FAMILY_POOL;
    choice->operations = apn_output_lanes(prepared, geometry) * (taps + STORE_COST);
    choice->call_pixels = 1;
    choice->channel_step = APN_MAX_LANES;
}

/* The axis whose taps an average counts: the input's, or that with its pads. */
static apn_window_axis counted_axis(const apn_layer *layer, const apn_geometry *geometry,
                                    int direction, apn_window_axis axis)
{
    if (layer->pool.count_padding) {
        axis.origin = 0;
        axis.size += geometry->pad_before[direction] + geometry->pad_after[direction];
    }
    return axis;
}

static apn_window_row window_row(const apn_layer *layer, const apn_band *band)
{
    return (apn_window_row){.input_stride = APN_PIXEL_STRIDE(layer->channels),
                            .output_stride = APN_PIXEL_STRIDE(layer->channels),
                            .channels = apn_band_lanes(band, layer->channels)};
}

static void run_pool(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                     const apn_band *band)
{
    const apn_layer *layer = prepared->layer;
    apn_subgrid down;
    apn_subgrid across;
    apn_subgrid_at(&down, layer, geometry, APN_Y, 0);
    apn_subgrid_at(&across, layer, geometry, APN_X, 0);

    apn_window_row row = window_row(layer, band);
    row.x = across.axis;
    apn_window_axis counted = counted_axis(layer, geometry, APN_Y, down.axis);
    apn_pooling pooling = {.kind = layer->pool.kind,
                           .columns = counted_axis(layer, geometry, APN_X, row.x)};

    APN_EACH_ROW (band, image, y) {
        apn_window_row_at(&row, &band->input[0], image, &down.axis, y);
        row.output = apn_row(&band->output, image, y);
        pooling.rows = apn_span_length(apn_axis_taps(&counted, y));
        prepared->kernels->pool(&row, &pooling);
    }
}

const apn_method apn_method_pool = {NULL, choose_pool, run_pool};

static void choose_global(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                          apn_choice *choice)
{
    enum { ROW_COST = 4 };
    const apn_extent *input = &geometry->input[0];

    choice->kernel = "global pool";
    choice->family = APN_FAMILY_POOL;
    choice->operations =
        apn_output_lanes(prepared, geometry) * input->height * (input->width + ROW_COST);
    choice->call_pixels = 1;
    choice->channel_step = APN_MAX_LANES;
}

static void run_global(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                       const apn_band *band)
{
    apn_window_row row = window_row(prepared->layer, band);
    row.rows = geometry->input[0].height;
    row.x.size = geometry->input[0].width;

    APN_EACH_ROW (band, image, y) {
        row.input = apn_float_rows(&band->input[0], image, 0);
        row.output = apn_row(&band->output, image, y);
        prepared->kernels->global_pool(&row, prepared->layer->pool.kind);
    }
}

const apn_method apn_method_global_pool = {NULL, choose_global, run_global};

bool apn_byte_pool_suits(const apn_layer *layer)
{
    return (layer->kind == APN_LAYER_POOL || layer->kind == APN_LAYER_GLOBAL_POOL) &&
           apn_stays_in_bytes(layer);
}

static void choose_bytes(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                         apn_choice *choice)
{
    if (prepared->layer->kind == APN_LAYER_POOL) {
        choose_pool(prepared, geometry, choice);
    } else {
        choose_global(prepared, geometry, choice);
    }
    choice->kernel = "byte pool";
    choice->operations /= 2;
    choice->channel_step = APN_MOST_BYTES;
}

static apn_window_axis pooled_axis(const apn_layer *layer, const apn_geometry *geometry,
                                   int direction, apn_window_axis *counted)
{
    if (layer->kind == APN_LAYER_GLOBAL_POOL) {
        int size = direction == APN_Y ? geometry->input[0].height : geometry->input[0].width;
        *counted = (apn_window_axis){size, 1, size, 0, 1, 1, {0, 1}};
        return *counted;
    }

    apn_subgrid subgrid;
    apn_subgrid_at(&subgrid, layer, geometry, direction, 0);
    *counted = counted_axis(layer, geometry, direction, subgrid.axis);
    return subgrid.axis;
}

static void run_bytes(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                      const apn_band *band)
{
    const apn_layer *layer = prepared->layer;
    apn_window_axis counted;
    apn_window_axis down = pooled_axis(layer, geometry, APN_Y, &counted);
    apn_byte_pooling row = {.row_step = down.dilation,
                            .stride = APN_PIXEL_STRIDE(layer->channels),
                            .channels = apn_band_lanes(band, layer->channels),
                            .pooling.kind = layer->pool.kind,
                            .from = layer->input_formats[0],
                            .to = layer->format};
    row.x = pooled_axis(layer, geometry, APN_X, &row.pooling.columns);

    APN_EACH_ROW (band, image, y) {
        apn_span taps = apn_axis_taps(&down, y);
        row.rows = apn_span_length(taps);
        if (row.rows) {
            int first = down.origin + y * down.stride + taps.begin * down.dilation;
            row.input = (uint8_t *const *)apn_any_rows(&band->input[0], image, first);
        }
        row.output = apn_byte_row(&band->output, image, y);
        row.pooling.rows = apn_span_length(apn_axis_taps(&counted, y));
        prepared->kernels->bytes->pool(&row);
    }
}

const apn_method apn_method_byte_pool = {NULL, choose_bytes, run_bytes};
