/* Picks the tier and a layer's methods, and applies what every method has in common. */
#include "cpu/method.h"

#include <string.h>

static apunn_status find_tier(apunn_isa *isa, const apn_kernels **kernels)
{
    static const char *const names[] = {"auto", "scalar", "sse2", "avx", "avx2", "avx512", "neon"};

    if ((size_t)*isa >= APN_COUNT(names)) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "there is no instruction set %d", (int)*isa);
    }
    *kernels = apn_kernels_for(isa);
    if (*kernels) {
        return APUNN_OK;
    }
    if (*isa == APUNN_ISA_AUTO) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED,
                        "this CPU has none of the instruction sets that apunn was built for: %s",
                        apn_built_tiers());
    }
    return apn_fail(APUNN_ERROR_UNSUPPORTED,
                    "this CPU or this build lacks the %s instruction set; apunn was built for: %s",
                    names[*isa], apn_built_tiers());
}

apunn_status apn_cpu_resolve(apunn_isa *isa)
{
    const apn_kernels *kernels;
    return find_tier(isa, &kernels);
}

void *apn_cpu_alloc(apn_cpu_layer *prepared, size_t count, size_t size)
{
    assert(prepared->allocation_count < APN_MOST_ALLOCATIONS);
    void *memory = apn_alloc_raw(count, size);
    prepared->allocations[prepared->allocation_count++] = memory;
    return memory;
}

const float *apn_cpu_floats(apn_cpu_layer *prepared, const float *values, size_t count, float fill)
{
    float *copy = apn_cpu_alloc(prepared, count + APN_MAX_LANES, sizeof(float));
    for (size_t i = 0; copy && i < count + APN_MAX_LANES; i++) {
        copy[i] = values && i < count ? values[i] : fill;
    }
    return copy;
}

static void pick_float_methods(apn_cpu_layer *prepared)
{
    static const apn_method *const methods[] = {
        [APN_LAYER_FROM_PLAIN] = &apn_method_from_plain,
        [APN_LAYER_TO_PLAIN] = &apn_method_to_plain,
        [APN_LAYER_CONV] = &apn_method_direct,
        [APN_LAYER_CONV_TRANSPOSE] = &apn_method_direct,
        [APN_LAYER_POOL] = &apn_method_pool,
        [APN_LAYER_GLOBAL_POOL] = &apn_method_global_pool,
        [APN_LAYER_SCALE] = &apn_method_scale,
        [APN_LAYER_BINARY] = &apn_method_binary,
        [APN_LAYER_RESIZE] = &apn_method_resize,
        [APN_LAYER_CHANNELS] = &apn_method_channels,
        [APN_LAYER_PAD] = &apn_method_pad,
        [APN_LAYER_LRN] = &apn_method_normalize,
        [APN_LAYER_SOFTMAX] = &apn_method_normalize,
        [APN_LAYER_NORM] = &apn_method_layer_norm,
        [APN_LAYER_CONVERT] = &apn_method_convert,
        [APN_LAYER_RANGE] = &apn_method_range,
        [APN_LAYER_STEPS] = &apn_method_steps,
        [APN_LAYER_RESCALE] = &apn_method_rescale,
        [APN_LAYER_SAMPLE] = &apn_method_sample,
    };

    assert(prepared->layer->kind < APN_COUNT(methods) && methods[prepared->layer->kind]);
    prepared->methods[0] = methods[prepared->layer->kind];
    if (prepared->methods[0] != &apn_method_direct) {
        return;
    }

    if (apn_dense_suits(prepared->layer)) {
        prepared->methods[0] = &apn_method_dense;
    } else if (apn_depthwise_suits(prepared->layer, prepared->kernels)) {
        prepared->methods[0] = &apn_method_depthwise;
    } else if (apn_winograd_suits(prepared->layer, prepared->kernels)) {
        prepared->methods[1] = &apn_method_winograd;
    }
}

static bool computes_on_bytes(const apn_layer *layer)
{
    bool any = layer->format.element == APN_UINT8;
    for (int i = 0; i < layer->input_count; i++) {
        any |= layer->input_formats[i].element == APN_UINT8;
    }
    return any && layer->kind != APN_LAYER_CONVERT && layer->kind != APN_LAYER_SAMPLE &&
           layer->kind != APN_LAYER_STEPS;
}

/* A method on bytes takes the place of the widened one. Where there are two, they are chosen by
 * their operations, which therefore count as the float kernels' do, at the same rate. */
static void pick_byte_methods(apn_cpu_layer *prepared)
{
    static const struct {
        bool (*suits)(const apn_layer *layer);
        const apn_method *method;
    } candidates[] = {
        {apn_byte_depthwise_suits, &apn_method_byte_depthwise},
        {apn_byte_pool_suits, &apn_method_byte_pool},
        {apn_table_suits, &apn_method_table},
        {apn_byte_scale_suits, &apn_method_byte_scale},
        {apn_byte_binary_suits, &apn_method_byte_binary},
        {apn_byte_channels_suits, &apn_method_byte_channels},
        {apn_byte_plain_suits, &apn_method_byte_plain},
        {apn_byte_pad_suits, &apn_method_pad},
        {apn_byte_resize_suits, &apn_method_resize},
    };
    for (size_t i = 0; i < APN_COUNT(candidates); i++) {
        if (candidates[i].suits(prepared->layer)) {
            prepared->methods[0] = candidates[i].method;
            return;
        }
    }

    bool winograd = prepared->methods[1] == &apn_method_winograd;
    bool narrow = prepared->methods[0] == &apn_method_depthwise && prepared->layer->groups > 1;

    if (!narrow && apn_byte_product_suits(prepared->layer)) {
        apn_pick_byte_products(prepared, winograd);
        return;
    }

    prepared->methods[0] = &apn_method_widened;
    prepared->methods[1] = winograd ? &apn_method_widened_winograd : NULL;
}

/* Rounding keeps the order of numbers, so a clamp may as well come after it. */
static apn_byte_range range_of(const apn_cpu_layer *prepared)
{
    const apn_layer *layer = prepared->layer;
    uint8_t ends[4] = {0, UINT8_MAX};
    if (layer->activation.kind == APN_ACTIVATION_CLAMP && layer->format.element == APN_UINT8) {
        const float limits[4] = {layer->activation.alpha, layer->activation.beta};
        prepared->kernels->to_bytes(ends, limits, 4, apn_rounding_format(layer));
    }
    return (apn_byte_range){ends[0], ends[1]};
}

static apunn_status prepare_finish(apn_cpu_layer *prepared)
{
    const apn_layer *layer = prepared->layer;
    apn_activation_kind kind = layer->activation.kind;
    apn_finish *finish = &prepared->finish;

    if (layer->kind != APN_LAYER_CONV && layer->kind != APN_LAYER_CONV_TRANSPOSE &&
        layer->kind != APN_LAYER_SCALE && layer->kind != APN_LAYER_BINARY) {
        return APUNN_OK;
    }

    finish->bias = apn_cpu_floats(prepared, layer->bias, layer->channels, 0);
    if (!finish->bias) {
        return APUNN_ERROR_MEMORY;
    }

    if (kind == APN_ACTIVATION_PRELU) {
        finish->activation.kind = kind;
        finish->activation.slopes =
            apn_cpu_floats(prepared, layer->activation.slopes, layer->channels, 0);
        return finish->activation.slopes ? APUNN_OK : APUNN_ERROR_MEMORY;
    }
    if (kind == APN_ACTIVATION_CLAMP) {
        finish->activation = layer->activation;
    } else {
        prepared->activate_after =
            kind != APN_ACTIVATION_NONE && layer->format.element == APN_FLOAT32;
    }
    return APUNN_OK;
}

static apunn_status prepare_methods(apn_cpu_layer *prepared)
{
    pick_float_methods(prepared);
    if (computes_on_bytes(prepared->layer)) {
        pick_byte_methods(prepared);
        prepared->range = range_of(prepared);
    }
    APN_TRY(prepare_finish(prepared));

    for (int i = 0; i < APN_MOST_METHODS && prepared->methods[i]; i++) {
        if (prepared->methods[i]->prepare) {
            APN_TRY(prepared->methods[i]->prepare(prepared));
        }
    }
    return APUNN_OK;
}

apunn_status apn_cpu_prepare_with(const apn_kernels *kernels, const apn_layer *layer,
                                  apn_cpu_layer **prepared)
{
    apn_cpu_layer *made = apn_alloc(1, sizeof *made);
    if (!made) {
        return APUNN_ERROR_MEMORY;
    }
    made->layer = layer;
    made->kernels = kernels;

    apunn_status status = prepare_methods(made);
    if (status != APUNN_OK) {
        apn_cpu_release(made);
        return status;
    }
    *prepared = made;
    return APUNN_OK;
}

apunn_status apn_cpu_prepare(apunn_isa isa, const apn_layer *layer, apn_cpu_layer **prepared)
{
    const apn_kernels *kernels;
    *prepared = NULL;
    APN_TRY(find_tier(&isa, &kernels));
    return apn_cpu_prepare_with(kernels, layer, prepared);
}

void apn_cpu_release(apn_cpu_layer *prepared)
{
    if (!prepared) {
        return;
    }
    apn_cpu_release(prepared->twin);
    for (int i = 0; i < prepared->allocation_count; i++) {
        apn_free(prepared->allocations[i]);
    }
    apn_free(prepared);
}

void apn_cpu_choose_method(const apn_cpu_layer *prepared, const apn_geometry *geometry, int variant,
                           apn_choice *choice)
{
    enum { CALL_PIXELS = 32, ACTIVATION_OPERATIONS = 32 };
    *choice = (apn_choice){.variant = variant,
                           .family = APN_FAMILY_ELEMENTWISE,
                           .row_step = 1,
                           .call_pixels = CALL_PIXELS,
                           .weight_bytes = prepared->weight_bytes};
    prepared->methods[variant]->choose(prepared, geometry, choice);

    if (prepared->activate_after) {
        double each = ACTIVATION_OPERATIONS;
        each /= choice->family == APN_FAMILY_ELEMENTWISE ? 4 : 1;
        choice->operations += each * apn_output_lanes(prepared, geometry);
    }
}

static bool choose(const void *opaque, const apn_sequence *sequence, apn_choice *choice)
{
    const apn_cpu_layer *prepared = opaque;
    const apn_geometry *geometry = sequence->geometries[0];
    assert(sequence->count == 1);

    for (int i = 0; i < APN_MOST_METHODS && prepared->methods[i]; i++) {
        apn_choice candidate;
        apn_cpu_choose_method(prepared, geometry, i, &candidate);
        if (i == 0 || candidate.operations < choice->operations) {
            *choice = candidate;
        }
    }
    return true;
}

const apn_backend apn_cpu_backend = {choose};

static void activate_band(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                          const apn_band *band)
{
    const apn_layer *layer = prepared->layer;
    apn_stretches parts = apn_band_stretches(band, layer->channels, geometry->output.width);

    APN_EACH_ROW (band, image, y) {
        float *part = apn_row(&band->output, image, y) + parts.first;
        for (int i = 0; i < parts.count; i++, part += parts.step) {
            prepared->kernels->activate(part, part, parts.length, &layer->activation);
        }
    }
}

#ifndef NDEBUG

static bool is_part_of(apn_span span, int length)
{
    return span.begin >= 0 && span.begin <= span.end && span.end <= length;
}

static bool window_holds(const apn_rows *window, apn_span rows)
{
    return rows.begin >= rows.end ||
           (rows.begin >= window->first && rows.end <= window->first + window->count);
}

/* What cpu.h asks of a band. */
static void assert_band(const apn_layer *layer, const apn_geometry *geometry,
                        const apn_choice *choice, const apn_band *band)
{
    assert(is_part_of(band->images, geometry->output.images));
    assert(is_part_of(band->rows, geometry->output.height));
    assert(is_part_of(band->channels, geometry->output.channels));

    int step = choice->channel_step ? choice->channel_step : geometry->output.channels;
    assert(band->channels.begin % step == 0);
    assert(band->channels.end % step == 0 || band->channels.end == geometry->output.channels);
    assert(!choice->scratch_bytes ||
           (band->scratch && (uintptr_t)band->scratch % APN_ALIGNMENT == 0));

    for (int input = 0; apn_reads_images(layer) && input < layer->input_count; input++) {
        assert(
            window_holds(&band->input[input], apn_layer_rows(layer, geometry, input, band->rows)));
        assert(apn_same_format(band->input[input].format, layer->input_formats[input]));
    }
    if (layer->kind != APN_LAYER_TO_PLAIN) {
        assert(window_holds(&band->output, band->rows));
        assert(layer->kind == APN_LAYER_SAMPLE ||
               apn_same_format(band->output.format, layer->format));
    }
}

#else
#define assert_band(...) (void)0
#endif

void apn_cpu_run(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                 const apn_choice *choice, const apn_band *band)
{
    const apn_method *method = prepared->methods[choice->variant];
    assert(method);
    assert_band(prepared->layer, geometry, choice, band);

    method->run(prepared, geometry, band);
    if (prepared->activate_after) {
        activate_band(prepared, geometry, band);
    }
}
