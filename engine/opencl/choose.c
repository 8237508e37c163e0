/* The GPU's entry in the backend table: which of a recipe's programs suits a size, and its work. */
#include "opencl/recipe.h"

#include "base/numbers.h"

#include <math.h>

/* Allowances in operations, for what is not arithmetic. */
enum {
    STORE_COST = 24, /* for each output element of a convolution, with its addressing */
    TAP_COST = 4,    /* for each output element and tap, on finding the source pixel */

    /* GCN takes two instructions to widen a byte, four to make one, and ten for a table's entry. */
    WIDENING_COST = 4,
    ROUNDING_COST = 8,
    TABLE_COST = 20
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

static bool is_layer_addressable(const apn_layer *layer, const apn_geometry *geometry)
{
    for (int input = 0; input < layer->input_count; input++) {
        if (!is_addressable(&geometry->input[input])) {
            return false;
        }
    }
    return is_addressable(&geometry->output) && is_overhang_addressable(layer, geometry);
}

static bool is_same_extent(const apn_extent *a, const apn_extent *b)
{
    return a->images == b->images && a->height == b->height && a->width == b->width;
}

static bool is_padded(const apn_geometry *geometry)
{
    return geometry->pad_before[APN_Y] || geometry->pad_before[APN_X] ||
           geometry->pad_after[APN_Y] || geometry->pad_after[APN_X];
}

static bool fits_size(const apn_recipe *recipe, const apn_sequence *sequence)
{
    for (int index = 0; index < sequence->count; index++) {
        if (!is_layer_addressable(sequence->layers[index], sequence->geometries[index])) {
            return false;
        }
    }

    const apn_variant *variant = &recipe->variants[APN_FORM_MAIN];
    const apn_cl_pair *stride = &recipe->arguments.window.stride;
    const apn_geometry *last = sequence->geometries[recipe->last];
    int tiles = APN_DIVIDE_UP(last->output.channels, variant->channels);

    switch (variant->source) {
    case APN_SOURCE_TRANSPOSED:
        return (double)stride->y * stride->x * tiles <= APN_GRID_LIMIT;
    case APN_SOURCE_RESIZE:
        return recipe->first == recipe->last || is_same_extent(&last->input[0], &last->input[1]);
    case APN_SOURCE_POINTWISE_DEPTHWISE:
        return recipe->arguments.mode != APN_CL_POOL_AVERAGE_PADDED || !is_padded(last);
    default:
        return true;
    }
}

static double rounded_up(double count, int step)
{
    return ceil(count / step) * step;
}

static apn_form form_for(const apn_recipe *recipe, const apn_sequence *sequence)
{
    const apn_extent *output = &sequence->geometries[recipe->first]->output;
    int filled = recipe->variants[APN_FORM_MAIN].pixels * recipe->lanes;
    int pixels = (int)pixels_of(output);

    if (recipe->family == APN_FAMILY_FUSED) {
        bool small = output->height * output->width <= recipe->variants[APN_FORM_THIN].local;
        return small ? APN_FORM_THIN : APN_FORM_MAIN;
    }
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

static double convolution_work(const apn_recipe *recipe, apn_form form,
                               const apn_geometry *geometry)
{
    const apn_arguments *arguments = &recipe->arguments;
    const apn_variant *variant = &recipe->variants[form];
    const apn_extent *output = &geometry->output;
    double taps = (double)arguments->window.size.y * arguments->window.size.x;
    double channels = rounded_up(output->channels, variant->channels);
    double pixels = pixels_of(output);

    if (variant->source == APN_SOURCE_DEPTHWISE) {
        pixels =
            (double)output->images * output->height * rounded_up(output->width, variant->pixels);
        return pixels * channels * (taps * (variant->slide ? 2 : TAP_COST) + STORE_COST / 2.0);
    }

    if (variant->source == APN_SOURCE_TRANSPOSED) {
        taps /= (double)arguments->window.stride.y * arguments->window.stride.x;
    }
    if (form != APN_FORM_CONNECTED && !recipe->clblast) {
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
    case APN_LAYER_NORM:
        return 12;
    default:
        return 2 + layer->input_count + (layer->activation.kind >= APN_ACTIVATION_SIGMOID ? 8 : 0);
    }
}

static double layer_work(const apn_recipe *recipe, apn_form form, const apn_layer *layer,
                         const apn_geometry *geometry)
{
    if (layer->kind == APN_LAYER_CONV || layer->kind == APN_LAYER_CONV_TRANSPOSE) {
        return convolution_work(recipe, form, geometry);
    }

    double pixels = pixels_of(&geometry->output);
    if (layer->kind == APN_LAYER_SOFTMAX || layer->kind == APN_LAYER_NORM) {
        pixels = rounded_up(pixels, recipe->lanes);
    }
    return pixels * APN_PIXEL_STRIDE(layer->channels) * element_work(layer, geometry);
}

/* The depthwise layer is computed anew for each two tiles of output channels. */
static double depthwise_pointwise_work(const apn_recipe *recipe, const apn_extent *output)
{
    const apn_arguments *arguments = &recipe->arguments;
    int width = recipe->variants[APN_FORM_MAIN].channels;
    double taps = (double)arguments->window.size.y * arguments->window.size.x;
    double pixels = (double)output->images * output->height * rounded_up(output->width, width / 4);

    double depthwise = rounded_up(arguments->depth, width) * (taps * TAP_COST + 8);
    double pointwise = 2.0 * arguments->depth + STORE_COST;
    return rounded_up(pixels, recipe->lanes) * (ceil(output->channels / (2.0 * width)) * depthwise +
                                                rounded_up(output->channels, width) * pointwise);
}

/* Infinite if the sequence's windows are too large for local memory. */
static double work_of(const apn_recipe *recipe, apn_form form, const apn_sequence *sequence)
{
    const apn_variant *variant = &recipe->variants[form];
    const apn_extent *output = &sequence->geometries[recipe->last]->output;
    if (variant->source == APN_SOURCE_DEPTHWISE_POINTWISE) {
        return depthwise_pointwise_work(recipe, output);
    }
    if (variant->source == APN_SOURCE_POINTWISE_DEPTHWISE) {
        return apn_recipe_blocks(recipe, form, sequence, output->height).operations *
               output->images * rounded_up(output->channels, variant->channels);
    }

    /* Adding to a resized value is one operation more. */
    int first = recipe->first;
    double work = layer_work(recipe, form, sequence->layers[first], sequence->geometries[first]);
    return work + (recipe->last - first) * pixels_of(output) * output->channels;
}

/* What a quantised convolution does beyond its twin in floats. Other layers' rates are set by their
 * addressing and their traffic, which bytes do not raise. */
static double byte_work(const apn_recipe *recipe, apn_form form, const apn_sequence *sequence,
                        int index)
{
    const apn_layer *layer = sequence->layers[index];
    if (layer->kind != APN_LAYER_CONV) {
        return 0;
    }

    double each =
        (layer->format.element == APN_UINT8 ? ROUNDING_COST : 0) + (layer->table ? TABLE_COST : 0);
    if (index == recipe->first && layer->input_formats[0].element == APN_UINT8) {
        /* A load serves a tile's channels, or in a depthwise layer at most its pixels. */
        const apn_variant *variant = &recipe->variants[form];
        double served = !apn_is_depthwise(layer) ? variant->channels : variant->slide ? 1.5 : 1;
        each += WIDENING_COST * (double)apn_filter_size(layer) / served;
    }
    return each * pixels_of(&sequence->geometries[index]->output) * layer->channels;
}

static bool choose(const void *prepared, const apn_sequence *sequence, apn_choice *choice)
{
    /* A prepared sequence starts with its recipe. */
    const apn_recipe *recipe = prepared;
    apn_recipe assumed;
    if (!recipe) {
        const apn_style style = apn_usual_style();
        if (!apn_recipe_make(&style, sequence, &assumed)) {
            return false;
        }
        recipe = &assumed;
    }
    if (!fits_size(recipe, sequence)) {
        return false;
    }

    apn_form form = form_for(recipe, sequence);
    const apn_variant *variant = &recipe->variants[form];
    *choice = (apn_choice){
        .kernel = recipe->name,
        .variant = (int)form,
        .family = recipe->family,
        .operations = work_of(recipe, form, sequence),
        .reads_any_format =
            (variant->stem || variant->narrow) && sequence->layers[0]->kind != APN_LAYER_CONVERT,
        .row_step = 1,
    };
    for (int index = recipe->first; index <= recipe->last; index++) {
        choice->operations += byte_work(recipe, form, sequence, index);
    }
    for (int index = 0; index < recipe->packing_count; index++) {
        choice->weight_bytes += apn_packing_bytes(&recipe->packings[index], form);
    }

    if (form == APN_FORM_CONNECTED) {
        choice->kernel = apn_variant_signature(variant)->name;
        choice->family = APN_FAMILY_CONNECTED;
    } else if (form == APN_FORM_THIN && recipe->family != APN_FAMILY_FUSED) {
        choice->kernel =
            recipe->family == APN_FAMILY_POINTWISE ? "pointwise thin" : "convolve thin";
    }
    return choice->operations < INFINITY;
}

const apn_backend apn_gpu_backend = {choose};
