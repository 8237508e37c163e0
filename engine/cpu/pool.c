/* Pooling, over windows and over whole images. */
#include "cpu/window.h"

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
