/* Convolutions that slide along rows: those whose groups are narrower than a vector, and stems. */
#include "cpu/product.h"
#include "cpu/window.h"

static bool is_one_to_one(const apn_layer *layer)
{
    return layer->groups == layer->channels && layer->groups == layer->input_channels[0];
}

/* The first input channel that an output channel reads. */
static int source_of(const apn_layer *layer, int channel)
{
    return channel / (layer->channels / layer->groups) * (layer->input_channels[0] / layer->groups);
}

static bool is_stem(const apn_layer *layer)
{
    const apn_window *window = &layer->window;
    return layer->kind == APN_LAYER_CONV && layer->groups == 1 && layer->input_channels[0] <= 4 &&
           !layer->whole_input && window->size[APN_Y] <= APN_STEM_SIZE &&
           window->dilation[APN_X] == 1 && window->stride[APN_X] <= 2 && window->size[APN_X] > 1 &&
           window->size[APN_X] <= APN_STEM_SIZE;
}

bool apn_depthwise_suits(const apn_layer *layer, const apn_kernels *kernels)
{
    int lanes = kernels->lanes;
    if (is_one_to_one(layer) || is_stem(layer)) {
        return true;
    }
    if (layer->groups == 1 || layer->channels / layer->groups > lanes / 2) {
        return false;
    }

    for (int first = 0; first < layer->channels; first += lanes) {
        int last = APN_MIN(first + lanes, layer->channels) - 1;
        if (source_of(layer, last) - source_of(layer, first) >= lanes) {
            return false;
        }
    }
    return true;
}

static apunn_status prepare_sources(apn_cpu_layer *prepared, int vectors)
{
    const apn_layer *layer = prepared->layer;
    int lanes = prepared->kernels->lanes;
    int32_t *indices = apn_cpu_alloc(prepared, (size_t)vectors * (lanes + 1), sizeof *indices);
    if (!indices) {
        return APUNN_ERROR_MEMORY;
    }

    int32_t *sources = indices + vectors * lanes;
    for (int c = 0; c < vectors * lanes; c++) {
        sources[c / lanes] = source_of(layer, c - c % lanes);
        indices[c] = c < layer->channels ? source_of(layer, c) - sources[c / lanes] : 0;
    }
    prepared->lanes = indices;
    prepared->sources = sources;
    return APUNN_OK;
}

static apunn_status prepare(apn_cpu_layer *prepared)
{
    const apn_layer *layer = prepared->layer;
    int lanes = prepared->kernels->lanes;
    int vectors = apn_vectors_for(prepared->kernels, layer->channels);
    int depth = layer->input_channels[0] / layer->groups;
    int taps = (int)apn_taps(layer);
    size_t length = (size_t)taps * depth;

    float *weights = apn_cpu_alloc(prepared, (size_t)vectors * lanes, length * sizeof(float));
    if (!weights) {
        return APUNN_ERROR_MEMORY;
    }
    for (int c = 0; c < layer->channels; c += lanes) {
        prepared->kernels->pack(weights + c * length, layer->weights + c * length,
                                APN_MIN(lanes, layer->channels - c), lanes, depth, taps);
    }

    prepared->depth = depth;
    prepared->weights = weights;
    prepared->weight_bytes = length * vectors * lanes * sizeof(float);
    prepared->sliding = is_stem(layer) ? prepared->kernels->stem : prepared->kernels->depthwise;
    return is_one_to_one(layer) || layer->groups == 1 ? APUNN_OK
                                                      : prepare_sources(prepared, vectors);
}

static void choose(const apn_cpu_layer *prepared, const apn_geometry *geometry, apn_choice *choice)
{
    enum { STORE_COST = 4 };
    const apn_layer *layer = prepared->layer;
    const apn_window *window = &layer->window;
    bool stem = prepared->sliding == prepared->kernels->stem;

    /* A stride shares fewer loads between outputs, and gathering doubles the work. */
    double taps = (double)apn_taps(layer) * prepared->depth;
    if (layer->kind == APN_LAYER_CONV_TRANSPOSE) {
        taps /= (double)window->stride[APN_Y] * window->stride[APN_X];
    }
    taps *= prepared->sources ? 2 : window->stride[APN_X] > 1 && !stem ? 1.5 : 1;

    choice->kernel = stem ? "sliding stem" : prepared->sources ? "narrow groups" : "depthwise";
    choice->family = stem ? APN_FAMILY_STEM : APN_FAMILY_DEPTHWISE;
    choice->operations = 2 * apn_output_lanes(prepared, geometry) * (taps + STORE_COST);
    choice->call_pixels = 1;
    choice->channel_step = APN_MAX_LANES;
}

static void run_subgrid(const apn_cpu_layer *prepared, const apn_band *band, const apn_subgrid *y,
                        const apn_subgrid *x)
{
    const apn_layer *layer = prepared->layer;
    int depth = prepared->depth;
    ptrdiff_t tap = (ptrdiff_t)depth * prepared->kernels->lanes;
    ptrdiff_t filter_row = tap * layer->window.size[APN_X];
    ptrdiff_t stride = APN_PIXEL_STRIDE(layer->channels);
    apn_span rows = apn_subgrid_within(y, band->rows);

    apn_window_row row = {.x = x->axis,
                          .input_stride = APN_PIXEL_STRIDE(layer->input_channels[0]),
                          .output_stride = stride * x->step,
                          .channels = apn_band_vectors(prepared, band)};
    apn_depthwise filter = {.vector_step = filter_row * layer->window.size[APN_Y],
                            .row_step = filter_row * y->tap_step,
                            .tap_step = tap * x->tap_step,
                            .sources = prepared->sources,
                            .lanes = prepared->lanes,
                            .depth = depth,
                            .finish = prepared->finish};

    for (int image = 0; image < apn_span_length(band->images); image++) {
        for (int index = rows.begin; index < rows.end; index++) {
            apn_span taps = apn_window_row_at(&row, &band->input[0], image, &y->axis, index);
            int first_row = row.rows ? y->first_tap + taps.begin * y->tap_step : 0;
            int output_y = y->first + index * y->step;

            row.output = apn_row(&band->output, image, output_y) + x->first * stride;
            filter.weights = prepared->weights + first_row * filter_row + x->first_tap * tap;
            if (layer->input_count > 1) {
                filter.residual = apn_row(&band->input[1], image, output_y) + x->first * stride;
            }
            prepared->sliding(&row, &filter);
        }
    }
}

static void run(const apn_cpu_layer *prepared, const apn_geometry *geometry, const apn_band *band)
{
    const apn_layer *layer = prepared->layer;

    for (int i = 0; i < apn_subgrid_count(layer, geometry, APN_Y); i++) {
        apn_subgrid y;
        apn_subgrid_at(&y, layer, geometry, APN_Y, i);
        for (int j = 0; j < apn_subgrid_count(layer, geometry, APN_X); j++) {
            apn_subgrid x;
            apn_subgrid_at(&x, layer, geometry, APN_X, j);
            run_subgrid(prepared, band, &y, &x);
        }
    }
}

const apn_method apn_method_depthwise = {prepare, choose, run};
