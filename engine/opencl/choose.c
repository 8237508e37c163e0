/* The GPU's entry in the backend table: which of a layer's programs suits a size, and its work. */
#include "opencl/recipe.h"

#include "base/numbers.h"

#include <math.h>

/* What a plan assumes of a device that is not present. */
static const apn_style absent_style = {.local = APN_WAVEFRONT};

/* Allowances in operations, for what is not arithmetic. */
enum {
    STORE_COST = 24, /* for each output element of a convolution, with its addressing */
    TAP_COST = 4     /* for each output element and tap, on finding the source pixel */
};

static double pixels_of(const apn_extent *extent)
{
    return (double)extent->images * extent->height * extent->width;
}

/* Kernels address a tensor with an int, which must also hold a window's overhang. */
static bool is_addressable(const apn_extent *extent)
{
    return pixels_of(extent) * APN_PIXEL_STRIDE(extent->channels) < 1 << 29;
}

/* How far from the input, along one axis, a kernel may compute an address that it does not use. */
static double overhang(const apn_layer *layer, const apn_geometry *geometry, int axis)
{
    const apn_window *window = &layer->window;
    return fabs((double)geometry->pad_before[axis]) + fabs((double)geometry->pad_after[axis]) +
           (double)window->size[axis] * window->dilation[axis] + 4.0 * window->stride[axis];
}

static bool is_overhang_addressable(const apn_layer *layer, const apn_geometry *geometry)
{
    const apn_extent *input = &geometry->input[0];
    double pixels =
        overhang(layer, geometry, APN_Y) * input->width + overhang(layer, geometry, APN_X);
    return pixels * APN_PIXEL_STRIDE(input->channels) < 1 << 30;
}

static bool fits_device(const apn_recipe *recipe, const apn_layer *layer,
                        const apn_geometry *geometry)
{
    for (int input = 0; input < layer->input_count; input++) {
        if (!is_addressable(&geometry->input[input])) {
            return false;
        }
    }

    if (layer->kind == APN_LAYER_CONV_TRANSPOSE) {
        const apn_pair *stride = &recipe->arguments.stride;
        int tiles = APN_DIVIDE_UP(layer->channels, recipe->variants[APN_FORM_MAIN].channels);
        if ((double)stride->y * stride->x * tiles > APN_GRID_LIMIT) {
            return false;
        }
    }
    return is_addressable(&geometry->output) && is_overhang_addressable(layer, geometry);
}

static double rounded_up(double count, int step)
{
    return ceil(count / step) * step;
}

static apn_form step_for(const apn_recipe *recipe, const apn_geometry *geometry)
{
    const apn_extent *output = &geometry->output;
    int filled = recipe->variants[APN_FORM_MAIN].pixels * recipe->lanes;
    int pixels = (int)pixels_of(output);

    if (recipe->variants[APN_FORM_CONNECTED].local && pixels == output->images &&
        pixels <= APN_MAX(filled / 8, 2)) {
        return APN_FORM_CONNECTED;
    }
    if (recipe->variants[APN_FORM_THIN].local &&
        APN_ROUND_UP(pixels, recipe->lanes) * 3 <= APN_ROUND_UP(pixels, filled) * 2) {
        return APN_FORM_THIN;
    }
    return APN_FORM_MAIN;
}

static double convolution_work(const apn_recipe *recipe, apn_form step,
                               const apn_geometry *geometry)
{
    const apn_arguments *arguments = &recipe->arguments;
    const apn_variant *variant = &recipe->variants[step];
    const apn_extent *output = &geometry->output;
    double taps = (double)arguments->size.y * arguments->size.x;
    double channels = rounded_up(output->channels, variant->channels);
    double pixels = pixels_of(output);

    if (variant->source == APN_SOURCE_DEPTHWISE) {
        pixels =
            (double)output->images * output->height * rounded_up(output->width, variant->pixels);
        return pixels * channels * (taps * (variant->slide ? 2 : TAP_COST) + STORE_COST / 2.0);
    }

    if (variant->source == APN_SOURCE_TRANSPOSED) {
        taps /= (double)arguments->stride.y * arguments->stride.x;
    }
    if (step != APN_FORM_CONNECTED && !recipe->clblast) {
        pixels = rounded_up(pixels, variant->pixels * recipe->lanes);
    }
    return pixels * channels * (taps * (2.0 * arguments->depth + TAP_COST) + STORE_COST);
}

/* Operations for each element of the output. */
static double element_work(const apn_layer *layer, const apn_geometry *geometry)
{
    switch (layer->kind) {
    case APN_LAYER_POOL:
        return (double)apn_taps(layer) + 4;
    case APN_LAYER_GLOBAL_POOL:
        return (double)geometry->input[0].height * geometry->input[0].width + 4;
    case APN_LAYER_RESIZE:
        return layer->linear ? 5 : 3;
    case APN_LAYER_CHANNELS:
        return 3 + layer->input_count;
    case APN_LAYER_LRN:
        return 2.0 * layer->lrn.size + 12;
    case APN_LAYER_SOFTMAX:
        return 30;
    default:
        return 2 + layer->input_count + (layer->activation.kind >= APN_ACTIVATION_SIGMOID ? 8 : 0);
    }
}

static double work_of(const apn_recipe *recipe, apn_form step, const apn_layer *layer,
                      const apn_geometry *geometry)
{
    if (layer->kind == APN_LAYER_CONV || layer->kind == APN_LAYER_CONV_TRANSPOSE) {
        return convolution_work(recipe, step, geometry);
    }

    double pixels = pixels_of(&geometry->output);
    if (layer->kind == APN_LAYER_SOFTMAX) {
        pixels = rounded_up(pixels, recipe->lanes);
    }
    return pixels * APN_PIXEL_STRIDE(layer->channels) * element_work(layer, geometry);
}

static bool choose(const void *prepared, const apn_sequence *sequence, apn_choice *choice)
{
    const apn_layer *layer = sequence->layers[0];
    const apn_geometry *geometry = sequence->geometries[0];
    if (sequence->count > 1) {
        return false;
    }

    /* A prepared layer starts with its recipe. */
    const apn_recipe *recipe = prepared;
    apn_recipe assumed;
    if (!recipe) {
        if (!apn_recipe_make(&absent_style, layer, &assumed)) {
            return false;
        }
        recipe = &assumed;
    }
    if (!fits_device(recipe, layer, geometry)) {
        return false;
    }

    apn_form step = step_for(recipe, geometry);
    *choice = (apn_choice){
        .kernel = recipe->name,
        .variant = (int)step,
        .family = recipe->family,
        .operations = work_of(recipe, step, layer, geometry),
        .row_step = 1,
    };

    if (step == APN_FORM_CONNECTED) {
        choice->kernel = apn_source_name(APN_SOURCE_CONNECTED);
        choice->family = APN_FAMILY_CONNECTED;
    } else if (step == APN_FORM_THIN) {
        choice->kernel =
            recipe->family == APN_FAMILY_POINTWISE ? "pointwise thin" : "convolve thin";
    }
    return true;
}

const apn_backend apn_gpu_backend = {choose};
