/* Lays out and packs a layer's bias, slopes, table and filter as its kernels read them. */
#include "opencl/recipe.h"

#include "base/numbers.h"

#include <limits.h>
#include <string.h>

/* Kernels read whole vectors of up to so many floats, whatever the layer's channels. */
enum { WIDEST = 16 };

int apn_tile_depth(const apn_layer *layer, int width)
{
    int outputs = layer->channels / layer->groups;
    int groups = APN_DIVIDE_UP(width, outputs);
    if (width % outputs != 0 && outputs % width != 0) {
        groups++;
    }
    return APN_MIN(groups, layer->groups) * (layer->input_channels[0] / layer->groups);
}

apn_packing apn_packing_for(const apn_layer *layer, apn_filter_layout layout, int width)
{
    apn_packing packing = {.layer = layer, .layout = layout, .width = width};
    size_t stride = (size_t)APN_PIXEL_STRIDE(layer->channels);
    size_t filter = stride;
    int zeros = 0;

    if (layout == APN_FILTER_BY_TAPS) {
        filter = apn_taps(layer) * stride + WIDEST;
        zeros = layer->channels;
    } else if (layout != APN_FILTER_PER_CHANNEL) {
        packing.depth = apn_tile_depth(layer, width);
        filter =
            (size_t)APN_ROUND_UP(layer->channels, width) * apn_taps(layer) * (size_t)packing.depth;
        filter += layout == APN_FILTER_MATRIX ? stride : 0;
        zeros = layer->input_channels[0];
    }

    packing.at.slopes_at = APN_ROUND_UP(layer->channels, WIDEST);
    packing.at.zeros_at = 2 * packing.at.slopes_at;
    packing.at.filter_at = packing.at.zeros_at + APN_ROUND_UP(zeros, WIDEST);
    if (layer->table) {
        packing.at.table_at = packing.at.filter_at;
        packing.at.filter_at += APN_COUNT(layer->table->entries);
    }
    packing.count = (size_t)packing.at.filter_at + filter;

    /* Only connected.cl reads bytes. The other kernels keep their weights in scalar registers,
     * which cannot convert them, and use each for many pixels. */
    if (layer->byte_weights.values && layout == APN_FILTER_BY_TILES &&
        apn_may_be_connected(layer)) {
        size_t bytes_at = APN_ROUND_UP(packing.count, WIDEST);
        packing.at.bytes_at = (int)APN_MIN(bytes_at, INT_MAX);
        packing.count = bytes_at + 2 * (size_t)packing.at.slopes_at + filter / sizeof(float);
    }
    return packing;
}

size_t apn_packing_bytes(const apn_packing *packing, apn_form form)
{
    size_t count = packing->count;
    if (packing->at.bytes_at) {
        size_t bytes_at = (size_t)packing->at.bytes_at;
        count = form == APN_FORM_CONNECTED ? count - bytes_at + (size_t)packing->at.filter_at
                                           : bytes_at;
    }
    return count * sizeof(float);
}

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

/* `bytes`, unless it is NULL, gets the layer's byte weights in the same order, as unsigned ones. */
static void pack_tiles(const apn_layer *layer, size_t width, int depth, float *filter,
                       uint8_t *bytes)
{
    size_t taps = apn_taps(layer);
    size_t inputs = (size_t)(layer->input_channels[0] / layer->groups);
    size_t outputs = (size_t)(layer->channels / layer->groups);

    for (size_t channel = 0; channel < (size_t)layer->channels; channel++) {
        size_t tile_start = channel - channel % width;
        size_t tile_input =
            APN_MIN(tile_start / outputs * inputs, (size_t)(layer->input_channels[0] - depth));
        size_t skipped = channel / outputs * inputs - tile_input;
        size_t first = tile_start * taps * (size_t)depth + channel % width;

        for (size_t input = 0; input < inputs; input++) {
            for (size_t tap = 0; tap < taps; tap++) {
                size_t source = input * taps + tap;
                size_t target = first + (tap * (size_t)depth + skipped + input) * width;
                filter[target] = apn_weight(layer, (int)channel, source);
                if (bytes) {
                    int8_t value = layer->byte_weights.values[channel * inputs * taps + source];
                    bytes[target] = (uint8_t)(value - INT8_MIN);
                }
            }
        }
    }
}

/* Packs the scales and zero points of byte weights, and gives the place for the bytes, if any. */
static uint8_t *start_byte_weights(const apn_packing *packing, float *constants)
{
    if (!packing->at.bytes_at) {
        return NULL;
    }

    const apn_byte_weights *weights = &packing->layer->byte_weights;
    float *scales = constants + packing->at.bytes_at;
    float *zero_points = scales + packing->at.slopes_at;
    copy_channels(scales, weights->scales, packing->layer->channels);
    for (int channel = 0; channel < packing->layer->channels; channel++) {
        zero_points[channel] =
            (float)(weights->zero_points ? weights->zero_points[channel] : 0) - INT8_MIN;
    }
    return (uint8_t *)(zero_points + packing->at.slopes_at);
}

static void pack_table(const apn_layer *layer, float *numbers)
{
    for (size_t byte = 0; byte < APN_COUNT(layer->table->entries); byte++) {
        numbers[byte] =
            (float)(layer->table->entries[byte] - layer->format.zero_point) * layer->format.scale;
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

static void pack_depthwise(const apn_layer *layer, float *filter)
{
    size_t taps = apn_taps(layer);
    size_t stride = (size_t)APN_PIXEL_STRIDE(layer->channels);

    for (size_t channel = 0; channel < (size_t)layer->channels; channel++) {
        for (size_t tap = 0; tap < taps; tap++) {
            filter[tap * stride + channel] = apn_weight(layer, (int)channel, tap);
        }
    }
}

void apn_pack(const apn_packing *packing, float *constants)
{
    const apn_layer *layer = packing->layer;
    float *filter = constants + packing->at.filter_at;

    copy_channels(constants, layer->bias, layer->channels);
    if (layer->activation.kind == APN_ACTIVATION_PRELU) {
        copy_channels(constants + packing->at.slopes_at, layer->activation.slopes, layer->channels);
    }
    if (layer->table) {
        pack_table(layer, constants + packing->at.table_at);
    }

    if (packing->layout == APN_FILTER_MATRIX) {
        pack_scale(filter, NULL, layer->channels);
        filter += APN_PIXEL_STRIDE(layer->channels);
    }

    if (packing->layout == APN_FILTER_BY_TAPS) {
        pack_depthwise(layer, filter);
    } else if (packing->layout != APN_FILTER_PER_CHANNEL) {
        pack_tiles(layer, (size_t)packing->width, packing->depth, filter,
                   start_byte_weights(packing, constants));
    } else if (layer->kind == APN_LAYER_SCALE) {
        pack_scale(filter, layer->weights, layer->channels);
    } else if (layer->kind == APN_LAYER_CHANNELS) {
        pack_sources(layer, filter);
    }
}
