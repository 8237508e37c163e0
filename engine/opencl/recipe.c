/* Turns one layer into its programs and the arguments that hold at every size. */
#include "opencl/recipe.h"

#include "base/numbers.h"

#include <assert.h>

#define SAME(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), #ours)
SAME(APN_CL_FLOAT16, APN_FLOAT16);
SAME(APN_CL_UINT8, APN_UINT8);
SAME(APN_CL_NONE, APN_ACTIVATION_NONE);
SAME(APN_CL_CLAMP, APN_ACTIVATION_CLAMP);
SAME(APN_CL_PRELU, APN_ACTIVATION_PRELU);
SAME(APN_CL_GELU, APN_ACTIVATION_GELU);
SAME(APN_CL_MAX, APN_BINARY_MAX);
SAME(APN_CL_REFLECT, APN_PAD_REFLECT);

/* For layers whose channels would leave most of a wide tile empty. */
static const apn_gpu_tile slim_convolves[] = {
    {"convolve 1x4", 1, 4}, {"convolve 2x4", 2, 4}, {"convolve 3x4", 3, 4}};
static const apn_gpu_tile slim_depthwise = {"depthwise 2x4", 2, 4};

apn_divider apn_divider_for(int divisor)
{
    assert(divisor > 0);
    unsigned shift = divisor > 1 ? 32 - (unsigned)__builtin_clz((unsigned)divisor - 1) : 0;
    uint64_t power = UINT64_C(1) << (31 + shift);
    return (apn_divider){(unsigned)APN_DIVIDE_UP(power, (uint64_t)divisor), shift, divisor};
}

apn_cl_format apn_cl_format_for(apn_number_format format)
{
    float reciprocal = format.element == APN_UINT8 ? 1 / format.scale : 0;
    return (apn_cl_format){(int)format.element, format.scale, reciprocal, (float)format.zero_point};
}

apn_cl_format apn_rounding_of(const apn_layer *layer, bool inner)
{
    if (layer->table) {
        return apn_cl_format_for(layer->table->format);
    }
    return inner ? apn_cl_format_for(layer->format) : (apn_cl_format){0};
}

bool apn_has_bytes(const apn_layer *layer)
{
    bool has_bytes = layer->format.element == APN_UINT8;
    for (int input = 0; input < layer->input_count; input++) {
        has_bytes |= layer->input_formats[input].element == APN_UINT8;
    }
    return has_bytes;
}

static apn_variant variant_of(const apn_style *style, apn_source source, int pixels, int channels)
{
    /* Where work-items run in turn, sharing a sum among them gains nothing. */
    bool reduces = source == APN_SOURCE_CONNECTED || source == APN_SOURCE_GLOBAL_POOL;
    return (apn_variant){
        .source = source,
        .local = reduces && style->serial ? 1 : style->local,
        .pixels = pixels,
        .channels = channels,
        .serial = style->serial,
    };
}

/* ---- Layers that treat each channel alone ---- */

static void plan_simple(const apn_style *style, const apn_layer *layer, apn_source source,
                        apn_family family, apn_recipe *recipe)
{
    int stride = APN_PIXEL_STRIDE(layer->channels);
    bool whole_pixels = source == APN_SOURCE_SOFTMAX || source == APN_SOURCE_LAYER_NORM;
    int part = whole_pixels ? stride : apn_chosen_tile(style, APN_TUNED_POOL)->channels;

    recipe->variants[APN_FORM_MAIN] = variant_of(style, source, 1, 4);
    recipe->name = apn_variant_signature(&recipe->variants[APN_FORM_MAIN])->name;
    recipe->family = family;
    recipe->tuned = APN_TUNED_POOL;
    recipe->arguments.part_channels = part;
    recipe->arguments.parts = apn_divider_for(APN_DIVIDE_UP(stride, part));
    recipe->packings[0] = apn_packing_for(layer, APN_FILTER_PER_CHANNEL, 0);
}

static int pool_mode(const apn_layer *layer)
{
    if (layer->pool.kind == APN_POOL_MAX) {
        return APN_CL_POOL_MAX;
    }
    return layer->pool.count_padding ? APN_CL_POOL_AVERAGE_PADDED : APN_CL_POOL_AVERAGE;
}

/* ---- Convolutions ---- */

bool apn_is_pointwise(const apn_layer *layer)
{
    const apn_window *window = &layer->window;
    return layer->kind == APN_LAYER_CONV && apn_taps(layer) == 1 && window->stride[APN_Y] == 1 &&
           window->stride[APN_X] == 1 &&
           !(window->pad_before[APN_Y] | window->pad_before[APN_X] | window->pad_after[APN_Y] |
             window->pad_after[APN_X]);
}

bool apn_is_depthwise(const apn_layer *layer)
{
    return layer->kind == APN_LAYER_CONV && layer->groups > 1 && layer->groups == layer->channels &&
           layer->groups == layer->input_channels[0];
}

bool apn_may_be_connected(const apn_layer *layer)
{
    return layer->groups == 1 && (apn_is_pointwise(layer) || layer->whole_input);
}

/* CLBlast takes only floats. */
bool apn_uses_clblast(const apn_style *style, const apn_layer *layer)
{
    return apn_may_be_connected(layer) && !apn_has_bytes(layer) &&
           (layer->whole_input ? style->clblast_connected : style->clblast_pointwise);
}

static void plan_depthwise(const apn_style *style, const apn_layer *layer, apn_recipe *recipe)
{
    const apn_window *window = &layer->window;
    int stride = APN_PIXEL_STRIDE(layer->channels);
    const apn_gpu_tile *tile = apn_chosen_tile(style, APN_TUNED_DEPTHWISE);
    if (stride < tile->channels) {
        tile = &slim_depthwise;
    }

    apn_variant *variant = &recipe->variants[APN_FORM_MAIN];
    *variant = variant_of(style, APN_SOURCE_DEPTHWISE, tile->pixels, tile->channels);
    if (tile != &slim_depthwise && window->size[APN_X] == 3 && window->dilation[APN_X] == 1 &&
        window->stride[APN_X] <= 2) {
        variant->slide = window->stride[APN_X];
    }

    recipe->name = tile->name;
    recipe->family = APN_FAMILY_DEPTHWISE;
    recipe->tuned = APN_TUNED_DEPTHWISE;
    recipe->arguments.part_channels = tile->channels;
    recipe->arguments.parts = apn_divider_for(APN_DIVIDE_UP(stride, tile->channels));
    recipe->packings[0] = apn_packing_for(layer, APN_FILTER_BY_TAPS, 0);
}

static double work_for(const apn_layer *layer, int width)
{
    int channels = APN_ROUND_UP(layer->channels, width);
    return (double)channels * apn_tile_depth(layer, width);
}

static apn_family family_of(const apn_layer *layer)
{
    const apn_window *window = &layer->window;
    if (layer->kind == APN_LAYER_CONV_TRANSPOSE) {
        return APN_FAMILY_GENERAL;
    }
    if (apn_is_pointwise(layer)) {
        return APN_FAMILY_POINTWISE;
    }
    if (layer->input_channels[0] <= 4 && layer->groups == 1) {
        return APN_FAMILY_STEM;
    }

    bool plain = window->stride[APN_Y] == 1 && window->stride[APN_X] == 1 && layer->groups == 1;
    return plain && window->size[APN_Y] == 3 && window->size[APN_X] == 3 ? APN_FAMILY_DENSE_3X3
                                                                         : APN_FAMILY_GENERAL;
}

/* On a GPU it needs about as many registers as the chosen tile of 8, 16 or 32 sums. */
static const apn_gpu_tile *slim_tile_beside(const apn_style *style, const apn_gpu_tile *chosen)
{
    return &slim_convolves[style->serial ? 2 : chosen->pixels * chosen->channels / 16];
}

static void plan_dense(const apn_style *style, const apn_layer *layer, apn_recipe *recipe)
{
    recipe->family = family_of(layer);
    bool pointwise = recipe->family == APN_FAMILY_POINTWISE;
    bool stem = recipe->family == APN_FAMILY_STEM;
    recipe->tuned = pointwise ? APN_TUNED_POINTWISE : stem ? APN_TUNED_STEM : APN_TUNED_DENSE;
    const apn_gpu_tile *chosen = apn_chosen_tile(style, recipe->tuned);

    /* A slim tile loads more for each multiply-add, and leaves most of a SIMD register idle. */
    double penalty = style->serial ? chosen->channels / 4.0 : 1.5;
    bool slim = work_for(layer, 4) * penalty < work_for(layer, chosen->channels);
    const apn_gpu_tile *tile = slim ? slim_tile_beside(style, chosen) : chosen;

    apn_source source = pointwise && !slim ? APN_SOURCE_POINTWISE : APN_SOURCE_CONVOLVE;
    apn_variant *variants = recipe->variants;
    variants[APN_FORM_MAIN] = variant_of(style, source, tile->pixels, tile->channels);
    variants[APN_FORM_MAIN].stem = stem && !(slim && style->serial);
    recipe->name = tile->name;

    if (layer->kind == APN_LAYER_CONV_TRANSPOSE) {
        /* Its addressing takes more registers, which leaves a GPU room for a smaller tile only. */
        variants[APN_FORM_MAIN] =
            variant_of(style, APN_SOURCE_TRANSPOSED, style->serial ? 4 : chosen->pixels,
                       APN_MIN(tile->channels, style->serial ? 16 : 8));
        recipe->name = "transposed";
    } else if (!slim) {
        if (!style->serial && !stem && tile->pixels > 1) {
            variants[APN_FORM_THIN] = variant_of(style, source, 1, tile->channels);
        }
        if (apn_may_be_connected(layer)) {
            variants[APN_FORM_CONNECTED] =
                variant_of(style, APN_SOURCE_CONNECTED, 1, tile->channels);
        }
    }

    apn_packing *packing = &recipe->packings[0];
    *packing = apn_packing_for(layer, APN_FILTER_BY_TILES, variants[APN_FORM_MAIN].channels);
    for (apn_form form = APN_FORM_MAIN; form <= APN_FORM_THIN; form++) {
        variants[form].constant = packing->count <= style->constant_bytes / sizeof(float);
    }

    recipe->arguments.depth = packing->depth;
    recipe->arguments.group_inputs = layer->input_channels[0] / layer->groups;
    recipe->arguments.group_outputs = apn_divider_for(layer->channels / layer->groups);
}

static void plan_clblast(const apn_style *style, const apn_layer *layer, apn_recipe *recipe)
{
    plan_simple(style, layer, APN_SOURCE_ELEMENTWISE,
                layer->whole_input ? APN_FAMILY_CONNECTED : APN_FAMILY_POINTWISE, recipe);
    recipe->name = "clblast";
    recipe->clblast = true;
    recipe->packings[0] = apn_packing_for(layer, APN_FILTER_MATRIX, layer->channels);
    recipe->arguments.scaled = 1;
    recipe->arguments.mode = APN_CL_ADD;
    recipe->arguments.depth = layer->input_channels[0];
}

static void plan_convolution(const apn_style *style, const apn_layer *layer, apn_recipe *recipe)
{
    if (apn_uses_clblast(style, layer)) {
        plan_clblast(style, layer, recipe);
    } else if (apn_is_depthwise(layer)) {
        plan_depthwise(style, layer, recipe);
    } else {
        plan_dense(style, layer, recipe);
    }
}

/* ---- All layers ---- */

static apn_cl_pair pair_of(const int *values)
{
    return (apn_cl_pair){values[APN_Y], values[APN_X]};
}

static bool plan_kind(const apn_style *style, const apn_layer *layer, apn_recipe *recipe)
{
    apn_arguments *arguments = &recipe->arguments;

    switch (layer->kind) {
    case APN_LAYER_CONV:
    case APN_LAYER_CONV_TRANSPOSE:
        plan_convolution(style, layer, recipe);
        return true;
    case APN_LAYER_POOL:
        plan_simple(style, layer, APN_SOURCE_POOL, APN_FAMILY_POOL, recipe);
        arguments->mode = pool_mode(layer);
        return true;
    case APN_LAYER_GLOBAL_POOL:
        plan_simple(style, layer, APN_SOURCE_GLOBAL_POOL, APN_FAMILY_POOL, recipe);
        arguments->mode = pool_mode(layer);
        return true;
    case APN_LAYER_SCALE:
        plan_simple(style, layer, APN_SOURCE_ELEMENTWISE, APN_FAMILY_ELEMENTWISE, recipe);
        arguments->scaled = layer->weights || layer->bias;
        return true;
    case APN_LAYER_BINARY:
        plan_simple(style, layer, APN_SOURCE_ELEMENTWISE, APN_FAMILY_ELEMENTWISE, recipe);
        arguments->mode = (int)layer->binary;
        return true;
    case APN_LAYER_CONVERT:
        plan_simple(style, layer, APN_SOURCE_ELEMENTWISE, APN_FAMILY_ELEMENTWISE, recipe);
        recipe->name = "convert";
        arguments->exact = 1;
        return true;
    case APN_LAYER_RESIZE:
        plan_simple(style, layer, APN_SOURCE_RESIZE, APN_FAMILY_ELEMENTWISE, recipe);
        return true;
    case APN_LAYER_CHANNELS:
        plan_simple(style, layer, APN_SOURCE_CHANNELS, APN_FAMILY_ELEMENTWISE, recipe);
        return true;
    case APN_LAYER_PAD:
        plan_simple(style, layer, APN_SOURCE_PAD, APN_FAMILY_ELEMENTWISE, recipe);
        arguments->mode = (int)layer->pad.mode;
        arguments->pad_value = layer->pad.value;
        return true;
    case APN_LAYER_LRN:
        plan_simple(style, layer, APN_SOURCE_LRN, APN_FAMILY_NORMALIZE, recipe);
        arguments->depth = layer->lrn.size;
        arguments->lrn_scale = layer->lrn.alpha / (float)layer->lrn.size;
        arguments->lrn_bias = layer->lrn.bias;
        arguments->lrn_power = layer->lrn.beta;
        return true;
    case APN_LAYER_NORM:
        plan_simple(style, layer, APN_SOURCE_LAYER_NORM, APN_FAMILY_NORMALIZE, recipe);
        arguments->lrn_bias = layer->epsilon;
        return true;
    case APN_LAYER_SOFTMAX:
        plan_simple(style, layer, APN_SOURCE_SOFTMAX, APN_FAMILY_NORMALIZE, recipe);
        return true;
    default:
        return false;
    }
}

bool apn_layer_recipe(const apn_style *style, const apn_layer *layer, apn_recipe *recipe)
{
    *recipe = (apn_recipe){.lanes = style->serial ? 1 : style->local, .packing_count = 1};

    /* Each tile of channels is a step along the grid's second dimension, and kernels index the
     * constants with an int. */
    if (layer->channels > 4 * APN_GRID_LIMIT || !plan_kind(style, layer, recipe) ||
        recipe->packings[0].count >= (size_t)1 << 29) {
        return false;
    }

    const apn_activation *activation = &layer->activation;
    apn_arguments *arguments = &recipe->arguments;
    arguments->input_count = layer->input_count;
    arguments->window.size = pair_of(layer->window.size);
    arguments->window.stride = pair_of(layer->window.stride);
    arguments->window.dilation = pair_of(layer->window.dilation);
    arguments->constants = recipe->packings[0].at;
    arguments->activation =
        (apn_cl_activation){(int)activation->kind, activation->alpha, activation->beta};
    arguments->rounding = apn_rounding_of(layer, false);
    return true;
}
