/* Turns a layer into its programs and the arguments that hold at every size. */
#include "opencl/recipe.h"

#include "base/numbers.h"

#include <stdio.h>

#define SAME(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), #ours)
SAME(APN_CL_NONE, APN_ACTIVATION_NONE);
SAME(APN_CL_CLAMP, APN_ACTIVATION_CLAMP);
SAME(APN_CL_PRELU, APN_ACTIVATION_PRELU);
SAME(APN_CL_QUANTIZE, APN_ACTIVATION_QUANTIZE);
SAME(APN_CL_MAX, APN_BINARY_MAX);
SAME(APN_CL_REFLECT, APN_PAD_REFLECT);

#define SOURCE_ENTRY(value, name, inputs) {#name, inputs},
static const struct {
    const char *name;
    int inputs;
} sources[] = {APN_SOURCES(SOURCE_ENTRY)};

#define TILE(name, pixels, channels)                                                               \
    {                                                                                              \
        name " " #pixels "x" #channels, pixels, channels                                           \
    }

/* Four waves fit a Kalindi SIMD at 64 registers each, which bounds a tile to about 32 sums. Wide
 * tiles come first, as each channel-last load of a wavefront touches 64 cache lines. */
static const apn_gpu_tile lockstep_tiles[APN_TUNED_COUNT][APN_TILE_CHOICES] = {
    {TILE("convolve", 2, 16), TILE("convolve", 3, 8), TILE("convolve", 2, 8)},
    {TILE("pointwise", 2, 16), TILE("pointwise", 4, 8), TILE("pointwise", 2, 8)},
    {TILE("stem", 2, 16), TILE("stem", 3, 8)},
    {TILE("depthwise", 2, 4), TILE("depthwise", 1, 4)},
    {TILE("pool", 1, 4), TILE("pool", 1, 8)},
};

/* For 32, 16 and 16 SIMD registers of 16, 8 and 4 floats. */
static const apn_gpu_tile serial_tiles[APN_TUNED_COUNT][APN_TILE_CHOICES] = {
    {TILE("convolve", 6, 16), TILE("convolve", 4, 16), TILE("convolve", 4, 8)},
    {TILE("pointwise", 6, 16), TILE("pointwise", 4, 16), TILE("pointwise", 4, 8)},
    {TILE("stem", 4, 16), TILE("stem", 4, 8)},
    {TILE("depthwise", 4, 16), TILE("depthwise", 4, 8)},
    {TILE("pool", 1, 256), TILE("pool", 1, 16)},
};

/* For layers whose channels would leave most of a wide tile empty. */
static const apn_gpu_tile narrow_convolve = TILE("convolve", 3, 4);
static const apn_gpu_tile narrow_depthwise = TILE("depthwise", 2, 4);

const char *apn_source_name(apn_source source)
{
    return sources[source].name;
}

int apn_source_inputs(apn_source source)
{
    return sources[source].inputs;
}

apn_build_options apn_variant_options(const apn_variant *variant)
{
    apn_build_options options;
    snprintf(
        options.text, sizeof options.text,
        "-w -cl-std=CL1.2 -cl-denorms-are-zero -DSERIAL=%d -DLOCAL=%d -DPIXELS=%d -DCHANNELS=%d "
        "-DSTEM=%d -DSLIDE=%d",
        variant->serial, variant->local, variant->pixels, variant->channels, variant->stem,
        variant->slide);
    return options;
}

const apn_gpu_tile *apn_tile_choice(const apn_style *style, apn_tuned tuned, int choice)
{
    if (choice < 0 || choice >= APN_TILE_CHOICES) {
        return NULL;
    }

    const apn_gpu_tile *tile = &(style->serial ? serial_tiles : lockstep_tiles)[tuned][choice];
    return tile->name ? tile : NULL;
}

static const apn_gpu_tile *chosen_tile(const apn_style *style, apn_tuned tuned)
{
    return apn_tile_choice(style, tuned, style->tiles[tuned]);
}

apn_divider apn_divider_for(int divisor)
{
    unsigned shift = divisor > 1 ? 32 - (unsigned)__builtin_clz((unsigned)divisor - 1) : 0;
    uint64_t power = UINT64_C(1) << (31 + shift);
    return (apn_divider){(unsigned)APN_DIVIDE_UP(power, (uint64_t)divisor), shift, divisor};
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

/* The constants are the bias, the slopes, `zeros` floats that stand for padding, and the filter. */
static void lay_out_constants(apn_recipe *recipe, int channels, int zeros, size_t filter)
{
    apn_arguments *arguments = &recipe->arguments;
    arguments->slopes_at = APN_ROUND_UP(channels, 16);
    arguments->zeros_at = 2 * arguments->slopes_at;
    arguments->filter_at = arguments->zeros_at + APN_ROUND_UP(zeros, 16);
    recipe->constant_count = (size_t)arguments->filter_at + filter;
}

/* ---- Layers that treat each channel alone ---- */

static void plan_simple(const apn_style *style, const apn_layer *layer, apn_source source,
                        apn_family family, apn_recipe *recipe)
{
    int stride = APN_PIXEL_STRIDE(layer->channels);
    int part = source == APN_SOURCE_SOFTMAX ? stride : chosen_tile(style, APN_TUNED_POOL)->channels;

    recipe->variants[APN_FORM_MAIN] = variant_of(style, source, 1, 4);
    recipe->name = apn_source_name(source);
    recipe->family = family;
    recipe->arguments.part_channels = part;
    recipe->arguments.parts = apn_divider_for(APN_DIVIDE_UP(stride, part));
    lay_out_constants(recipe, layer->channels, 0, (size_t)stride);
}

static int pool_mode(const apn_layer *layer)
{
    if (layer->pool.kind == APN_POOL_MAX) {
        return APN_CL_POOL_MAX;
    }
    return layer->pool.count_padding ? APN_CL_POOL_AVERAGE_PADDED : APN_CL_POOL_AVERAGE;
}

/* ---- Convolutions ---- */

static size_t taps_of(const apn_layer *layer)
{
    return (size_t)layer->window.size[APN_Y] * (size_t)layer->window.size[APN_X];
}

static bool is_unpadded(const apn_window *window)
{
    return !(window->pad_before[APN_Y] | window->pad_before[APN_X] | window->pad_after[APN_Y] |
             window->pad_after[APN_X]);
}

static bool is_pointwise(const apn_layer *layer)
{
    const apn_window *window = &layer->window;
    return layer->kind == APN_LAYER_CONV && taps_of(layer) == 1 && window->stride[APN_Y] == 1 &&
           window->stride[APN_X] == 1 && is_unpadded(window);
}

static void plan_depthwise(const apn_style *style, const apn_layer *layer, apn_recipe *recipe)
{
    const apn_window *window = &layer->window;
    int stride = APN_PIXEL_STRIDE(layer->channels);
    const apn_gpu_tile *tile = chosen_tile(style, APN_TUNED_DEPTHWISE);
    if (stride < tile->channels) {
        tile = &narrow_depthwise;
    }

    apn_variant *variant = &recipe->variants[APN_FORM_MAIN];
    *variant = variant_of(style, APN_SOURCE_DEPTHWISE, tile->pixels, tile->channels);
    if (tile != &narrow_depthwise && window->size[APN_X] == 3 && window->dilation[APN_X] == 1 &&
        window->stride[APN_X] <= 2) {
        variant->slide = window->stride[APN_X];
    }

    recipe->name = tile->name;
    recipe->family = APN_FAMILY_DEPTHWISE;
    recipe->arguments.part_channels = tile->channels;
    recipe->arguments.parts = apn_divider_for(APN_DIVIDE_UP(stride, tile->channels));
    lay_out_constants(recipe, layer->channels, tile->channels, taps_of(layer) * (size_t)stride);
}

/* The input channels that a tile of `width` output channels may meet: those of all its groups. */
static int depth_for(const apn_layer *layer, int width)
{
    int outputs = layer->channels / layer->groups;
    int groups = APN_DIVIDE_UP(width, outputs);
    if (width % outputs != 0 && outputs % width != 0) {
        groups++;
    }
    return APN_MIN(groups, layer->groups) * (layer->input_channels[0] / layer->groups);
}

static double work_for(const apn_layer *layer, int width)
{
    int channels = APN_ROUND_UP(layer->channels, width);
    return (double)channels * depth_for(layer, width);
}

static apn_family family_of(const apn_layer *layer)
{
    const apn_window *window = &layer->window;
    if (layer->kind == APN_LAYER_CONV_TRANSPOSE) {
        return APN_FAMILY_GENERAL;
    }
    if (is_pointwise(layer)) {
        return APN_FAMILY_POINTWISE;
    }
    if (layer->input_channels[0] <= 4 && layer->groups == 1) {
        return APN_FAMILY_STEM;
    }

    bool plain = window->stride[APN_Y] == 1 && window->stride[APN_X] == 1 && layer->groups == 1;
    return plain && window->size[APN_Y] == 3 && window->size[APN_X] == 3 ? APN_FAMILY_DENSE_3X3
                                                                         : APN_FAMILY_GENERAL;
}

static void plan_dense(const apn_style *style, const apn_layer *layer, apn_recipe *recipe)
{
    recipe->family = family_of(layer);
    bool pointwise = recipe->family == APN_FAMILY_POINTWISE;
    bool stem = recipe->family == APN_FAMILY_STEM;
    const apn_gpu_tile *tile = chosen_tile(style, pointwise ? APN_TUNED_POINTWISE
                                                  : stem    ? APN_TUNED_STEM
                                                            : APN_TUNED_DENSE);

    /* A narrow tile loads more for each multiply-add, and leaves most of a SIMD register idle. */
    double penalty = style->serial ? tile->channels / 4.0 : 1.5;
    bool narrow =
        work_for(layer, narrow_convolve.channels) * penalty < work_for(layer, tile->channels);
    tile = narrow ? &narrow_convolve : tile;

    apn_source source = pointwise && !narrow ? APN_SOURCE_POINTWISE : APN_SOURCE_CONVOLVE;
    apn_variant *variants = recipe->variants;
    variants[APN_FORM_MAIN] = variant_of(style, source, tile->pixels, tile->channels);
    variants[APN_FORM_MAIN].stem = stem && !narrow;
    recipe->name = tile->name;

    if (layer->kind == APN_LAYER_CONV_TRANSPOSE) {
        /* Its addressing takes more registers, which leaves a GPU room for a smaller tile only. */
        variants[APN_FORM_MAIN] = variant_of(style, APN_SOURCE_TRANSPOSED, style->serial ? 4 : 2,
                                             APN_MIN(tile->channels, style->serial ? 16 : 8));
        recipe->name = apn_source_name(APN_SOURCE_TRANSPOSED);
    } else if (!narrow) {
        if (!style->serial && !stem) {
            variants[APN_FORM_THIN] = variant_of(style, source, 1, tile->channels);
        }
        if (layer->groups == 1 && (pointwise || layer->whole_input)) {
            variants[APN_FORM_CONNECTED] =
                variant_of(style, APN_SOURCE_CONNECTED, 1, tile->channels);
        }
    }

    int width = variants[APN_FORM_MAIN].channels;
    apn_arguments *arguments = &recipe->arguments;
    arguments->depth = depth_for(layer, width);
    arguments->group_inputs = layer->input_channels[0] / layer->groups;
    arguments->group_outputs = apn_divider_for(layer->channels / layer->groups);
    lay_out_constants(recipe, layer->channels, arguments->depth,
                      (size_t)APN_ROUND_UP(layer->channels, width) * taps_of(layer) *
                          (size_t)arguments->depth);
}

/* The filter is a plain matrix, with a row of ones before it as the finishing kernel's scale. */
static void plan_clblast(const apn_style *style, const apn_layer *layer, apn_recipe *recipe)
{
    plan_simple(style, layer, APN_SOURCE_ELEMENTWISE,
                layer->whole_input ? APN_FAMILY_CONNECTED : APN_FAMILY_POINTWISE, recipe);
    recipe->name = "clblast";
    recipe->clblast = true;
    recipe->arguments.scaled = 1;
    recipe->arguments.mode = APN_CL_ADD;
    recipe->arguments.depth = layer->input_channels[0];
    recipe->constant_count +=
        (size_t)layer->channels * taps_of(layer) * (size_t)layer->input_channels[0];
}

static void plan_convolution(const apn_style *style, const apn_layer *layer, apn_recipe *recipe)
{
    bool forward = layer->kind == APN_LAYER_CONV;
    bool clblast = layer->whole_input ? style->clblast_connected
                                      : is_pointwise(layer) && style->clblast_pointwise;

    if (forward && layer->groups == 1 && clblast) {
        plan_clblast(style, layer, recipe);
    } else if (forward && layer->groups > 1 && layer->groups == layer->channels &&
               layer->groups == layer->input_channels[0]) {
        plan_depthwise(style, layer, recipe);
    } else {
        plan_dense(style, layer, recipe);
    }
}

/* ---- All layers ---- */

static apn_pair pair_of(const int *values)
{
    return (apn_pair){values[APN_Y], values[APN_X]};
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
    case APN_LAYER_RESIZE:
        plan_simple(style, layer, APN_SOURCE_RESIZE, APN_FAMILY_ELEMENTWISE, recipe);
        arguments->mode = layer->linear ? APN_CL_LINEAR : APN_CL_NEAREST;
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
    case APN_LAYER_SOFTMAX:
        plan_simple(style, layer, APN_SOURCE_SOFTMAX, APN_FAMILY_NORMALIZE, recipe);
        return true;
    default:
        return false;
    }
}

bool apn_recipe_make(const apn_style *style, const apn_layer *layer, apn_recipe *recipe)
{
    *recipe = (apn_recipe){.lanes = style->serial ? 1 : style->local};

    apn_arguments *arguments = &recipe->arguments;
    arguments->input_count = layer->input_count;
    arguments->size = pair_of(layer->window.size);
    arguments->stride = pair_of(layer->window.stride);
    arguments->dilation = pair_of(layer->window.dilation);
    arguments->activation = (int)layer->activation.kind;
    arguments->alpha = layer->activation.alpha;
    arguments->beta = layer->activation.beta;

    /* Each tile of channels is a step along the grid's second dimension, and kernels index the
     * constants with an int. */
    return layer->channels <= 4 * APN_GRID_LIMIT && plan_kind(style, layer, recipe) &&
           recipe->constant_count < (size_t)1 << 29;
}
