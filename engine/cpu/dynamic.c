/* The layers of dynamic quantisation. Their constants are spread over a period of whole pixels and
 * whole vectors, so that a row is one run. */
#include "kernels/cpu/dynamic.h"
#include "cpu/method.h"

#include <math.h>

static int period_of(int channels)
{
    int stride = APN_PIXEL_STRIDE(channels);
    int period = stride;
    while (period % APN_MAX_LANES != 0) {
        period += stride;
    }
    return period;
}

/* Each channel gets its value, or else `fill`. Padding lanes get 0. */
static void spread(float *to, const float *values, float fill, int channels)
{
    int stride = APN_PIXEL_STRIDE(channels);
    int period = period_of(channels);
    for (int i = 0; i < period; i++) {
        int channel = i % stride;
        to[i] = channel >= channels ? 0 : values ? values[channel] : fill;
    }
}

/* A RANGE has its mask, and a RESCALE its totals, weights and bias. */
static apunn_status prepare(apn_cpu_layer *prepared)
{
    const apn_layer *layer = prepared->layer;
    int channels = layer->input_channels[0];
    size_t period = (size_t)period_of(channels);
    float *constants = apn_cpu_alloc(prepared, 3 * period, sizeof *constants);
    if (!constants) {
        return APUNN_ERROR_MEMORY;
    }

    if (layer->kind == APN_LAYER_RANGE) {
        spread(constants, NULL, 1, channels);
    } else {
        spread(constants, layer->totals, 0, channels);
        spread(constants + period, layer->weights, 0, channels);
        spread(constants + 2 * period, layer->bias, 0, channels);
    }

    apn_activation_kind kind = layer->activation.kind;
    prepared->weights = constants;
    prepared->activate_after = kind != APN_ACTIVATION_NONE && kind != APN_ACTIVATION_CLAMP;
    return APUNN_OK;
}

static ptrdiff_t row_elements(const apn_geometry *geometry)
{
    return (ptrdiff_t)geometry->input[0].width * APN_PIXEL_STRIDE(geometry->input[0].channels);
}

static void choose(const apn_cpu_layer *prepared, const apn_geometry *geometry, apn_choice *choice)
{
    enum { ELEMENT_COST = 3, DIVIDING_COST = 5, CALL_PIXELS = 64 };
    const apn_extent *input = &geometry->input[0];
    apn_layer_kind kind = prepared->layer->kind;

    choice->kernel = kind == APN_LAYER_RANGE   ? "range"
                     : kind == APN_LAYER_STEPS ? "steps"
                                               : "rescale";
    choice->operations = apn_extent_pixels(input) * APN_PIXEL_STRIDE(input->channels) *
                         (kind == APN_LAYER_STEPS ? DIVIDING_COST : ELEMENT_COST);
    choice->call_pixels = CALL_PIXELS;
    choice->scratch_bytes = 2 * (size_t)period_of(input->channels) * sizeof(float);
}

static void run_range(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                      const apn_band *band)
{
    int period = period_of(geometry->input[0].channels);
    APN_EACH_ROW (band, image, y) {
        prepared->kernels->dynamic->extremes(apn_row(&band->output, image, y),
                                             apn_row(&band->input[0], image, y),
                                             row_elements(geometry), prepared->weights, period);
    }
}

static void run_steps(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                      const apn_band *band)
{
    const float *factors = apn_row(&band->input[1], 0, 0);
    APN_EACH_ROW (band, image, y) {
        void *to = apn_any_row(&band->output, image, y);
        const float *from = apn_row(&band->input[0], image, y);
        if (prepared->layer->format.element == APN_UINT8) {
            apn_number_format format = {APN_UINT8, factors[0], (int)factors[1]};
            prepared->kernels->to_bytes(to, from, row_elements(geometry), format);
        } else {
            prepared->kernels->dynamic->steps(to, from, row_elements(geometry), factors[0],
                                              factors[1]);
        }
    }
}

static void run_rescale(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                        const apn_band *band)
{
    const apn_activation *activation = &prepared->layer->activation;
    const float *factors = apn_row(&band->input[1], 0, 0);
    float scale = factors[0];
    float excess = factors[1] - APN_STEPS_ZERO_POINT;
    ptrdiff_t period = period_of(prepared->layer->channels);
    float *offsets = band->scratch;
    float *products = offsets + period;
    for (ptrdiff_t i = 0; i < period; i++) {
        offsets[i] = excess * prepared->weights[i];
        products[i] = scale * prepared->weights[period + i];
    }

    bool clamps = activation->kind == APN_ACTIVATION_CLAMP;
    const apn_rescaling how = {offsets,
                               products,
                               prepared->weights + 2 * period,
                               period,
                               clamps ? activation->alpha : -INFINITY,
                               clamps ? activation->beta : INFINITY};
    APN_EACH_ROW (band, image, y) {
        prepared->kernels->dynamic->rescale(apn_row(&band->output, image, y),
                                            apn_row(&band->input[0], image, y),
                                            row_elements(geometry), &how);
    }
}

const apn_method apn_method_range = {prepare, choose, run_range};
const apn_method apn_method_steps = {NULL, choose, run_steps};
const apn_method apn_method_rescale = {prepare, choose, run_rescale};
