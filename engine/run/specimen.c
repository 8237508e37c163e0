/* Builds the probe's specimen layers and runs them on the CPU. */
#include "run/specimen.h"

#include "base/numbers.h"

#include <assert.h>
#include <math.h>

typedef struct specimen_shape {
    apn_layer_kind kind;
    apn_extent input;
    int channels, size, stride, groups;
} specimen_shape;

/* Each takes about a millisecond on a small core, and fills a GPU of a few compute units. */
static const specimen_shape shapes[APN_FAMILY_FUSED + 1] = {
    [APN_FAMILY_GENERAL] = {APN_LAYER_CONV, {1, 48, 64, 32}, 64, 3, 2, 1},
    [APN_FAMILY_DENSE_3X3] = {APN_LAYER_CONV, {1, 32, 48, 32}, 32, 3, 1, 1},
    [APN_FAMILY_POINTWISE] = {APN_LAYER_CONV, {1, 48, 64, 64}, 64, 1, 1, 1},
    [APN_FAMILY_STEM] = {APN_LAYER_CONV, {1, 192, 256, 3}, 16, 3, 2, 1},
    [APN_FAMILY_DEPTHWISE] = {APN_LAYER_CONV, {1, 48, 64, 32}, 32, 3, 1, 32},
    [APN_FAMILY_CONNECTED] = {APN_LAYER_CONV, {32, 1, 1, 512}, 128, 1, 1, 1},
    [APN_FAMILY_POOL] = {APN_LAYER_POOL, {1, 64, 96, 32}, 32, 3, 2, 1},
    [APN_FAMILY_ELEMENTWISE] = {APN_LAYER_SCALE, {1, 48, 64, 32}, 32, 1, 1, 1},
    [APN_FAMILY_NORMALIZE] = {APN_LAYER_SOFTMAX, {1, 24, 32, 32}, 32, 1, 1, 1},
    [APN_FAMILY_FUSED] = {APN_LAYER_CONV, {1, 42, 56, 64}, 64, 3, 1, 64},
};

/* What comes before the fused family's depthwise layer. */
static const specimen_shape expansion = {APN_LAYER_CONV, {1, 42, 56, 32}, 64, 1, 1, 1};

static float *random_floats(apn_region *region, size_t count)
{
    float *values = apn_region_alloc_raw(region, count, sizeof *values);
    uint32_t state = (uint32_t)count;
    for (size_t i = 0; values && i < count; i++) {
        state = state * 1664525U + 1013904223U;
        values[i] = (float)(state >> 8) * 0x1p-24F - 0.5F;
    }
    return values;
}

static size_t floats_in(const apn_extent *extent)
{
    return (size_t)extent->images * extent->height * extent->width *
           APN_PIXEL_STRIDE(extent->channels);
}

static apunn_status point_at_rows(apn_region *region, void *data, const apn_extent *extent,
                                  apn_number_format format, apn_rows *rows)
{
    size_t count = (size_t)extent->images * extent->height;
    void **table = data ? apn_region_alloc_raw(region, count, sizeof *table) : NULL;
    if (!table) {
        return APUNN_ERROR_MEMORY;
    }

    for (size_t row = 0; row < count; row++) {
        table[row] =
            (char *)data + row * extent->width * apn_pixel_bytes(format.element, extent->channels);
    }
    *rows = (apn_rows){.table = table, .format = format, .count = extent->height};
    return APUNN_OK;
}

static void describe(const specimen_shape *from, apn_specimen *specimen)
{
    int pad = from->size / 2;
    specimen->layer = (apn_layer){
        .kind = from->kind,
        .op = "probe",
        .input_count = 1,
        .input_channels = {from->input.channels},
        .channels = from->channels,
        .window = {.size = {from->size, from->size},
                   .stride = {from->stride, from->stride},
                   .dilation = {1, 1},
                   .pad_before = {pad, pad},
                   .pad_after = {pad, pad}},
        .groups = from->groups,
        .whole_input = from->input.images > 1,
    };
    specimen->geometry = (apn_geometry){
        .input = {from->input},
        .output = {from->input.images, from->input.height / from->stride,
                   from->input.width / from->stride, from->channels},
        .pad_before = {pad, pad},
        .pad_after = {pad, pad},
    };

    const apn_extent *output = &specimen->geometry.output;
    specimen->parts = output->images > 1 ? output->images : output->height;
    specimen->input_bytes = floats_in(&from->input) * sizeof(float);
    specimen->output_bytes = floats_in(output) * sizeof(float);
    specimen->band = (apn_band){.images = {0, output->images},
                                .rows = {0, output->height},
                                .channels = {0, from->channels}};
}

/* Random floats serve as random bytes too. */
static void quantize(apn_layer *layer)
{
    layer->format = (apn_number_format){APN_UINT8, 1, 128};
    layer->input_formats[0] = layer->format;
    if (layer->kind == APN_LAYER_CONV) {
        layer->byte_weights = (apn_byte_weights){(const int8_t *)layer->weights, layer->bias, NULL};
        layer->weights = NULL;
    }
}

/* Without an input, it gets a random one. */
static apunn_status make(apn_region *region, apunn_isa isa, const specimen_shape *from,
                         apn_element element, float *input, apn_specimen *specimen)
{
    describe(from, specimen);

    apn_layer *layer = &specimen->layer;
    if (from->kind == APN_LAYER_CONV || from->kind == APN_LAYER_SCALE) {
        size_t taps = (size_t)from->size * from->size * from->input.channels / from->groups;
        layer->weights = random_floats(region, taps * from->channels);
        layer->bias = random_floats(region, (size_t)from->channels);
        layer->activation = (apn_activation){.kind = APN_ACTIVATION_CLAMP, .beta = INFINITY};
        if (!layer->weights || !layer->bias) {
            return APUNN_ERROR_MEMORY;
        }
    }

    if (element == APN_UINT8) {
        quantize(layer);
    }

    specimen->input = input ? input : random_floats(region, floats_in(&from->input));
    APN_TRY(point_at_rows(region, specimen->input, &from->input, layer->input_formats[0],
                          &specimen->band.input[0]));
    APN_TRY(apn_cpu_prepare(isa, layer, &specimen->prepared));
    const apn_sequence sequence = apn_lone_layer(layer, &specimen->geometry);
    apn_cpu_backend.choose(specimen->prepared, &sequence, &specimen->choice);
    return apn_specimen_fork(region, specimen);
}

apunn_status apn_specimen_make(apn_region *region, apunn_isa isa, apn_family family,
                               apn_specimen *specimen)
{
    assert(family < APN_COUNT(shapes));
    specimen->fused = family == APN_FAMILY_FUSED;
    if (!specimen->fused) {
        return make(region, isa, &shapes[family], APN_FLOAT32, NULL, specimen);
    }

    apn_specimen earlier = {0};
    apunn_status status = make(region, isa, &expansion, APN_FLOAT32, NULL, &earlier);
    if (status == APUNN_OK) {
        apn_specimen_run(&earlier);
        status = make(region, isa, &shapes[family], APN_FLOAT32, earlier.output, specimen);
    }
    if (earlier.prepared) {
        apn_cpu_release(earlier.prepared);
    }

    specimen->earlier = earlier.layer;
    specimen->earlier_geometry = earlier.geometry;
    specimen->input = earlier.input;
    specimen->input_bytes = earlier.input_bytes;
    return status;
}

apunn_status apn_specimen_make_bytes(apn_region *region, apunn_isa isa, apn_family family,
                                     apn_specimen *specimen)
{
    assert(family < APN_COMMON_FAMILIES && family != APN_FAMILY_NORMALIZE);
    return make(region, isa, &shapes[family], APN_UINT8, NULL, specimen);
}

apn_sequence apn_specimen_sequence(const apn_specimen *specimen)
{
    if (!specimen->fused) {
        return apn_lone_layer(&specimen->layer, &specimen->geometry);
    }
    return (apn_sequence){.count = 2,
                          .layers = {&specimen->earlier, &specimen->layer},
                          .geometries = {&specimen->earlier_geometry, &specimen->geometry}};
}

apunn_status apn_specimen_fork(apn_region *region, apn_specimen *copy)
{
    copy->output = apn_region_alloc(region, copy->output_bytes, 1);
    APN_TRY(point_at_rows(region, copy->output, &copy->geometry.output, copy->layer.format,
                          &copy->band.output));
    copy->band.scratch = apn_region_alloc_raw(region, copy->choice.scratch_bytes, 1);
    return copy->band.scratch ? APUNN_OK : APUNN_ERROR_MEMORY;
}

void apn_specimen_run(const apn_specimen *specimen)
{
    apn_cpu_run(specimen->prepared, &specimen->geometry, &specimen->choice, &specimen->band);
}

/* The outputs' channels are multiples of four, so there are no padding lanes to pass over. */
bool apn_specimen_agrees(const apn_specimen *specimen, const float *output, int parts)
{
    size_t count = specimen->output_bytes / sizeof(float) / (size_t)specimen->parts * (size_t)parts;
    float largest = 0;
    for (size_t i = 0; i < count; i++) {
        largest = APN_MAX(largest, fabsf(specimen->output[i]));
    }

    for (size_t i = 0; i < count; i++) {
        if (!(fabsf(output[i] - specimen->output[i]) <= 1e-4F * largest + 1e-6F)) {
            return false;
        }
    }
    return true;
}
