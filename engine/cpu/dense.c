/* Large dense layers on one image, as dot products with the model's own weights. Memory sets the
 * pace, so packing them would gain little, for twice the memory and the time of dozens of runs. */
#include "cpu/product.h"

#include <string.h>

/* Shorter rows spend too much on adding up their lanes. */
enum { LEAST_LENGTH = 512, LEAST_WEIGHTS = 1 << 18 };

bool apn_dense_suits(const apn_layer *layer)
{
    return layer->whole_input && layer->one_image && apn_filter_size(layer) >= LEAST_LENGTH &&
           apn_filter_size(layer) * layer->channels >= LEAST_WEIGHTS;
}

static void choose(const apn_cpu_layer *prepared, const apn_geometry *geometry, apn_choice *choice)
{
    /* Multiply-adds that take as long as fetching one weight. */
    enum { FETCH_COST = 3 };
    size_t length = apn_filter_size(prepared->layer);
    size_t weights = length * prepared->layer->channels;

    choice->kernel = "dot products";
    choice->family = APN_FAMILY_CONNECTED;
    choice->operations = 2.0 * FETCH_COST * (double)weights * geometry->output.images;
    choice->call_pixels = 1;
    choice->channel_step = APN_MAX_LANES;
    choice->weight_bytes = weights * sizeof(float);
    choice->scratch_bytes = length * sizeof(float) + APN_ALIGNMENT;
}

/* Puts an image in the weights' order. */
static void gather(const apn_cpu_layer *prepared, const apn_band *band, int image, float *to)
{
    const apn_layer *layer = prepared->layer;
    int depth = layer->input_channels[0];
    int width = layer->window.size[APN_X];

    if (apn_taps(layer) == 1) {
        memcpy(to, apn_row(&band->input[0], image, 0), depth * sizeof(float));
        return;
    }
    for (int y = 0; y < layer->window.size[APN_Y]; y++) {
        prepared->kernels->to_planes(to + y * width, (ptrdiff_t)apn_taps(layer),
                                     apn_row(&band->input[0], image, y), APN_PIXEL_STRIDE(depth),
                                     width, depth);
    }
}

static void finish(const apn_cpu_layer *prepared, const apn_band *band, int image, float *totals)
{
    static const float zero = 0;
    int first = band->channels.begin;
    apn_combination what = {.kind = APN_BINARY_ADD,
                            .a = {.data = totals},
                            .b = {.data = &zero, .splat = true},
                            .biased = true,
                            .finish = prepared->finish};

    what.finish.bias += first;
    if (what.finish.activation.kind == APN_ACTIVATION_PRELU) {
        what.finish.activation.slopes += first;
    }
    if (prepared->layer->input_count > 1) {
        what.b = (apn_operand){.data = apn_row(&band->input[1], image, 0) + first};
    }
    prepared->kernels->combine(totals, 1, apn_span_length(band->channels), &what);
}

static void run(const apn_cpu_layer *prepared, const apn_geometry *geometry, const apn_band *band)
{
    size_t length = apn_filter_size(prepared->layer);
    const float *weights = prepared->layer->weights + band->channels.begin * length;
    (void)geometry;

    /* As far from a cache line's start as the weights are, so that both align at once. */
    float *input = (float *)((char *)band->scratch + (uintptr_t)weights % APN_ALIGNMENT);

    for (int image = 0; image < apn_span_length(band->images); image++) {
        float *totals = apn_row(&band->output, image, 0) + band->channels.begin;
        gather(prepared, band, image, input);
        prepared->kernels->dot(totals, weights, apn_span_length(band->channels), input,
                               (ptrdiff_t)length);
        finish(prepared, band, image, totals);
    }
}

const apn_method apn_method_dense = {NULL, choose, run};
