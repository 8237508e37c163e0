/* Packs a layer's bias, slopes and filter in the order that its kernels read them. */
#include "opencl/recipe.h"

#include "base/numbers.h"

#include <string.h>

static void copy_channels(float *target, const float *source, int channels)
{
    if (source) {
        memcpy(target, source, (size_t)channels * sizeof *source);
    }
}

static void pack_scale(float *target, const float *scale, int channels)
{
    for (int channel = 0; channel < channels; channel++) {
        target[channel] = scale ? scale[channel] : 1.0f;
    }
}

/* As [tile of channels][tap][input channel of the tile][channel in the tile]. */
static void pack_tiles(const apn_layer *layer, size_t width, int depth, float *filter)
{
    size_t taps = (size_t)layer->window.size[APN_Y] * (size_t)layer->window.size[APN_X];
    size_t inputs = (size_t)(layer->input_channels[0] / layer->groups);
    size_t outputs = (size_t)(layer->channels / layer->groups);
    const float *source = layer->weights;

    for (size_t channel = 0; channel < (size_t)layer->channels; channel++) {
        size_t tile_start = channel - channel % width;
        size_t tile_input =
            APN_MIN(tile_start / outputs * inputs, (size_t)(layer->input_channels[0] - depth));
        size_t skipped = channel / outputs * inputs - tile_input;
        float *target = filter + tile_start * taps * (size_t)depth + channel % width;

        for (size_t input = 0; input < inputs; input++) {
            for (size_t tap = 0; tap < taps; tap++) {
                target[(tap * (size_t)depth + skipped + input) * width] = *source++;
            }
        }
    }
}

static void pack_sources(const apn_layer *layer, float *table)
{
    enum { ZERO = 15 };

    for (int channel = 0; channel < APN_PIXEL_STRIDE(layer->channels); channel++) {
        int32_t entry = ZERO;
        if (channel < layer->channels && layer->sources[channel].input != APN_ABSENT) {
            entry = layer->sources[channel].channel * 16 + layer->sources[channel].input;
        }
        memcpy(&table[channel], &entry, sizeof entry);
    }
}

/* As [tap][channel], with the pixel stride. */
static void pack_depthwise(const apn_layer *layer, float *filter)
{
    size_t taps = (size_t)layer->window.size[APN_Y] * (size_t)layer->window.size[APN_X];
    size_t stride = (size_t)APN_PIXEL_STRIDE(layer->channels);

    for (size_t channel = 0; channel < (size_t)layer->channels; channel++) {
        for (size_t tap = 0; tap < taps; tap++) {
            filter[tap * stride + channel] = layer->weights[channel * taps + tap];
        }
    }
}

void apn_recipe_pack(const apn_recipe *recipe, const apn_layer *layer, float *constants)
{
    const apn_arguments *arguments = &recipe->arguments;
    const apn_variant *variant = &recipe->variants[APN_FORM_MAIN];
    float *filter = constants + arguments->filter_at;

    copy_channels(constants, layer->bias, layer->channels);
    if (layer->activation.kind == APN_ACTIVATION_PRELU) {
        copy_channels(constants + arguments->slopes_at, layer->activation.slopes, layer->channels);
    }

    if (recipe->clblast) {
        pack_scale(filter, NULL, layer->channels);
        pack_tiles(layer, (size_t)layer->channels, arguments->depth,
                   filter + APN_PIXEL_STRIDE(layer->channels));
    } else if (variant->source == APN_SOURCE_DEPTHWISE) {
        pack_depthwise(layer, filter);
    } else if (layer->kind == APN_LAYER_CONV || layer->kind == APN_LAYER_CONV_TRANSPOSE) {
        pack_tiles(layer, (size_t)variant->channels, arguments->depth, filter);
    } else if (layer->kind == APN_LAYER_SCALE) {
        pack_scale(filter, layer->weights, layer->channels);
    } else if (layer->kind == APN_LAYER_CHANNELS) {
        pack_sources(layer, filter);
    }
}
