/* Tells the range and the order of a model's input from the way that its graph normalises it. */
#include "preprocessing.h"

#include "base/numbers.h"

#include <math.h>
#include <string.h>

const apn_preprocessing apn_plain_pixels = {.scale = {1, 1, 1}};
const apn_preprocessing apn_signed_pixels = {.mean = {127.5F, 127.5F, 127.5F},
                                             .scale = {1.0F / 128, 1.0F / 128, 1.0F / 128}};
const apn_preprocessing apn_centred_pixels = {.mean = {127.5F, 127.5F, 127.5F},
                                              .scale = {1 / 127.5F, 1 / 127.5F, 1 / 127.5F}};
const apn_preprocessing apn_imagenet_pixels = {
    .mean = {0.485F * 255, 0.456F * 255, 0.406F * 255},
    .scale = {1 / (0.229F * 255), 1 / (0.224F * 255), 1 / (0.225F * 255)}};
const apn_preprocessing apn_unit_pixels = {.scale = {1.0F / 255, 1.0F / 255, 1.0F / 255}};
static const apn_preprocessing signed_bytes = {.mean = {128, 128, 128}, .scale = {1, 1, 1}};

/* The mean colours of ImageNet, VGGFace and VGGFace2, as Caffe's models have them: blue first. */
static const float bgr_means[][3] = {
    {103.9F, 116.8F, 123.3F}, {93.6F, 104.8F, 129.2F}, {91.5F, 103.9F, 131.1F}};

static apunn_order order_of(const apunn_normalization *graph, float pixel_scale)
{
    for (size_t i = 0; i < APN_COUNT(bgr_means); i++) {
        bool is_near = true;
        for (int channel = 0; channel < 3; channel++) {
            is_near &= fabsf(graph->mean[channel] / pixel_scale - bgr_means[i][channel]) < 1;
        }
        if (is_near) {
            return APUNN_ORDER_BGR;
        }
    }
    return APUNN_ORDER_RGB;
}

static bool are_between(const float values[3], float low, float high)
{
    return fminf(fminf(values[0], values[1]), values[2]) >= low &&
           fmaxf(fmaxf(values[0], values[1]), values[2]) <= high;
}

/* A graph subtracts about the middle of the range that it expects, or else scales that range to
 * about 1 or to 255. One that does neither may expect values that are centred already. */
static const apn_preprocessing *range_of(const apunn_normalization *graph)
{
    bool starts_at_zero = are_between(graph->mean, -0.25F, 0.25F);

    if (are_between(graph->mean, 32, 224) ||
        (are_between(graph->mean, -1, 224) && are_between(graph->scale, 0, 1.0F / 32))) {
        return &apn_plain_pixels;
    }
    if (are_between(graph->mean, 0.25F, 0.75F) ||
        (starts_at_zero && are_between(graph->scale, 254, 257))) {
        return &apn_unit_pixels;
    }
    return NULL;
}

void apn_choose_preprocessing(const apunn_model *model, size_t input, apn_preprocessing *chosen)
{
    const apunn_normalization *graph = apunn_model_normalization(model, input);
    apunn_type type = apunn_model_input(model, input)->type;

    const apn_preprocessing *range = type == APUNN_TYPE_UINT8  ? &apn_plain_pixels
                                     : type == APUNN_TYPE_INT8 ? &signed_bytes
                                     : graph                   ? range_of(graph)
                                                               : NULL;
    if (range) {
        *chosen = *range;
        chosen->order = graph ? order_of(graph, range->scale[0]) : APUNN_ORDER_RGB;
    }
}

apn_preprocessing apn_preprocessing_from(apunn_order order, const float mean[3],
                                         const float scale[3])
{
    return (apn_preprocessing){order, {mean[0], mean[1], mean[2]}, {scale[0], scale[1], scale[2]}};
}

void apn_preprocessing_write(const apn_preprocessing *from, apunn_order *order, float mean[3],
                             float scale[3])
{
    *order = from->order;
    memcpy(mean, from->mean, sizeof from->mean);
    memcpy(scale, from->scale, sizeof from->scale);
}

bool apn_is_same_preprocessing(const apn_preprocessing *a, const apn_preprocessing *b)
{
    bool is_same = a->order == b->order;
    for (int channel = 0; channel < 3; channel++) {
        is_same &= a->mean[channel] == b->mean[channel] && a->scale[channel] == b->scale[channel];
    }
    return is_same;
}
