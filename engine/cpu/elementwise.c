/* Layers that work on each pixel alone: scaling, arithmetic, normalisation and conversion. */
#include "cpu/method.h"

/* A layer with neither factors nor bias is only its activation, which then needs no second pass. */
static apunn_status prepare_scale(apn_cpu_layer *prepared)
{
    const apn_layer *layer = prepared->layer;

    if (!layer->weights && !layer->bias && layer->activation.kind != APN_ACTIVATION_PRELU) {
        prepared->activate_after = false;
        return APUNN_OK;
    }
    prepared->weights = apn_cpu_floats(prepared, layer->weights, layer->channels, 1);
    return prepared->weights ? APUNN_OK : APUNN_ERROR_MEMORY;
}

static void choose_scale(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                         apn_choice *choice)
{
    bool costly = !prepared->weights && prepared->layer->activation.kind >= APN_ACTIVATION_SIGMOID;

    choice->kernel = prepared->weights ? "scale" : "activation";
    choice->operations = apn_output_lanes(prepared, geometry) * (costly ? 10 : 3);
}

static void run_scale(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                      const apn_band *band)
{
    const apn_layer *layer = prepared->layer;
    int width = geometry->output.width;
    ptrdiff_t stride = APN_PIXEL_STRIDE(layer->channels);
    apn_combination what = {.kind = APN_BINARY_MULTIPLY,
                            .a = {.stride = stride},
                            .b = {.data = prepared->weights},
                            .biased = layer->bias != NULL,
                            .finish = prepared->finish};

    APN_EACH_ROW (band, image, y) {
        float *to = apn_row(&band->output, image, y);
        what.a.data = apn_row(&band->input[0], image, y);
        if (prepared->weights) {
            prepared->kernels->combine(to, width, layer->channels, &what);
        } else {
            prepared->kernels->activate(to, what.a.data, width * stride, &layer->activation);
        }
    }
}

const apn_method apn_method_scale = {prepare_scale, choose_scale, run_scale};

static void choose_binary(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                          apn_choice *choice)
{
    choice->kernel = "binary";
    choice->operations = apn_output_lanes(prepared, geometry) * 4;
}

static apn_operand operand_of(const apn_extent *input, const apn_extent *output)
{
    return (apn_operand){.stride =
                             input->width == output->width ? APN_PIXEL_STRIDE(input->channels) : 0,
                         .splat = input->channels != output->channels};
}

/* Where channels do not matter, a row is recut into pixels that fill their vectors. */
static void combine_flat(const apn_kernels *kernels, float *to, int floats, apn_combination what)
{
    int rest = floats % APN_MAX_LANES;

    what.a.stride = APN_MAX_LANES;
    what.b.stride = APN_MAX_LANES;
    kernels->combine(to, floats / APN_MAX_LANES, APN_MAX_LANES, &what);
    if (rest) {
        what.a.data += floats - rest;
        what.b.data += floats - rest;
        kernels->combine(to + floats - rest, 1, rest, &what);
    }
}

static void run_binary(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                       const apn_band *band)
{
    const apn_layer *layer = prepared->layer;
    const apn_extent *output = &geometry->output;
    apn_combination what = {.kind = layer->binary,
                            .a = operand_of(&geometry->input[0], output),
                            .b = operand_of(&geometry->input[1], output),
                            .finish = prepared->finish};
    bool flat = what.a.stride && what.b.stride && !what.a.splat && !what.b.splat &&
                layer->activation.kind != APN_ACTIVATION_PRELU;

    APN_EACH_ROW (band, image, y) {
        float *to = apn_row(&band->output, image, y);
        what.a.data = apn_row(&band->input[0], image, geometry->input[0].height == 1 ? 0 : y);
        what.b.data = apn_row(&band->input[1], image, geometry->input[1].height == 1 ? 0 : y);
        if (flat) {
            combine_flat(prepared->kernels, to, output->width * (int)what.a.stride, what);
        } else {
            prepared->kernels->combine(to, output->width, layer->channels, &what);
        }
    }
}

const apn_method apn_method_binary = {NULL, choose_binary, run_binary};

static const apn_lrn *lrn_of(const apn_layer *layer)
{
    return layer->kind == APN_LAYER_LRN ? &layer->lrn : NULL;
}

static void choose_normalize(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                             apn_choice *choice)
{
    enum { ELEMENT_COST = 24 };
    const apn_layer *layer = prepared->layer;

    choice->family = APN_FAMILY_NORMALIZE;
    choice->scratch_bytes = apn_normalize_floats(layer->channels, lrn_of(layer)) * sizeof(float);
    if (layer->kind == APN_LAYER_LRN) {
        choice->kernel = "lrn";
        choice->operations = apn_output_lanes(prepared, geometry) *
                             (ELEMENT_COST + APN_MIN(layer->lrn.size, layer->channels));
    } else {
        choice->kernel = "softmax";
        choice->operations =
            apn_extent_pixels(&geometry->output) * ELEMENT_COST * APN_PIXEL_STRIDE(layer->channels);
    }
}

static void run_normalize(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                          const apn_band *band)
{
    const apn_layer *layer = prepared->layer;
    apn_normalize_kernel *kernel =
        layer->kind == APN_LAYER_LRN ? prepared->kernels->lrn : prepared->kernels->softmax;

    APN_EACH_ROW (band, image, y) {
        kernel(apn_row(&band->output, image, y), apn_row(&band->input[0], image, y),
               geometry->output.width, layer->channels, lrn_of(layer), band->scratch);
    }
}

const apn_method apn_method_normalize = {NULL, choose_normalize, run_normalize};

static void choose_layer_norm(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                              apn_choice *choice)
{
    enum { LANE_COST = 6, PIXEL_COST = 200 };

    choice->kernel = "layer norm";
    choice->operations = apn_output_lanes(prepared, geometry) * LANE_COST +
                         apn_extent_pixels(&geometry->output) * PIXEL_COST;
}

static void run_layer_norm(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                           const apn_band *band)
{
    const apn_layer *layer = prepared->layer;

    APN_EACH_ROW (band, image, y) {
        prepared->kernels->layer_norm(apn_row(&band->output, image, y),
                                      apn_row(&band->input[0], image, y), geometry->output.width,
                                      layer->channels, layer->epsilon);
    }
}

const apn_method apn_method_layer_norm = {NULL, choose_layer_norm, run_layer_norm};

/* The side of a conversion that is not float32. */
static apn_number_format narrow_format(const apn_layer *layer)
{
    assert((layer->format.element == APN_FLOAT32) !=
           (layer->input_formats[0].element == APN_FLOAT32));
    return layer->format.element == APN_FLOAT32 ? layer->input_formats[0] : layer->format;
}

enum { ELEMENT_COST = 3, DIVIDING_COST = 5 };

static void choose_convert(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                           apn_choice *choice)
{
    const apn_layer *layer = prepared->layer;
    bool widens = layer->format.element == APN_FLOAT32;

    choice->element = narrow_format(layer).element;
    if (choice->element == APN_UINT8) {
        choice->kernel = widens ? "from bytes" : "to bytes";
    } else {
        choice->kernel = widens ? "from halves" : "to halves";
    }
    choice->operations = apn_extent_pixels(&geometry->output) * APN_PIXEL_STRIDE(layer->channels) *
                         (layer->format.element == APN_UINT8 ? DIVIDING_COST : ELEMENT_COST);
}

static void run_convert(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                        const apn_band *band)
{
    const apn_layer *layer = prepared->layer;
    const apn_kernels *kernels = prepared->kernels;
    apn_number_format format = narrow_format(layer);
    apn_widen_kernel *widen =
        format.element == APN_UINT8 ? kernels->from_bytes : kernels->from_halves;
    ptrdiff_t count = (ptrdiff_t)geometry->output.width * APN_PIXEL_STRIDE(layer->channels);

    APN_EACH_ROW (band, image, y) {
        void *to = apn_any_row(&band->output, image, y);
        const void *from = apn_any_row(&band->input[0], image, y);
        if (layer->format.element == APN_FLOAT32) {
            widen(to, from, count, format);
        } else {
            apn_narrowing(kernels, format.element)(to, from, count, format);
        }
    }
}

const apn_method apn_method_convert = {NULL, choose_convert, run_convert};
