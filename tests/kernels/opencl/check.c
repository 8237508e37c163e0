/* Checks the OpenCL kernels against the plain version, on the first device.
 *
 *     check STYLE CHOICE EVERY [FAMILY...]
 *
 * STYLE is "serial", "lockstep" or "clblast", CHOICE picks each family's tile, and one case in
 * EVERY is run. The cases take the device's memory routes in turn. All that a band must not read or
 * write holds NaN, padding lanes included. It prints each program that it ran. */
#include "tests/kernels/cpu/check.h"

#include "opencl/solo.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Each tensor lies between two guards. */
enum { GUARD_BYTES = 256, GUARD_FLOATS = GUARD_BYTES / sizeof(float) };

static size_t floats_of(const apn_extent *extent)
{
    return extent_count(extent) / extent->channels * APN_PIXEL_STRIDE(extent->channels);
}

static size_t bytes_of(const apn_extent *extent)
{
    return (floats_of(extent) + 2 * (size_t)GUARD_FLOATS) * sizeof(float);
}

static bool holds(apn_span span, int index)
{
    return index >= span.begin && index < span.end;
}

static apn_place place_of(const apn_extent *extent, size_t index)
{
    int pixel = (int)index / APN_PIXEL_STRIDE(extent->channels);
    int row = pixel / extent->width;
    return (apn_place){row / extent->height, row % extent->height, pixel % extent->width,
                       (int)index % APN_PIXEL_STRIDE(extent->channels)};
}

/* Hands the device a tensor that has `values` in the given rows. */
static apunn_status fill(apn_gpu_queue *queue, apn_gpu_tensor *tensor, const apn_extent *extent,
                         const float *values, apn_span rows, apn_access access)
{
    tensor->offset = GUARD_BYTES;
    APN_TRY(apn_gpu_reserve(queue, &tensor->buffer, bytes_of(extent), true));
    APN_TRY(apn_gpu_hand_over(queue, tensor->buffer, bytes_of(extent), APN_ACCESS_OVERWRITE));
    APN_TRY(apn_gpu_wait(queue, queue->gpu->options.timeout_ms));

    float *memory = memset(apn_gpu_address(tensor->buffer), GUARD_BYTE, bytes_of(extent));
    for (size_t index = 0; values && index < floats_of(extent); index++) {
        apn_place at = place_of(extent, index);
        if (at.channel < extent->channels && holds(rows, at.y)) {
            memory[GUARD_FLOATS + index] =
                values[index / APN_PIXEL_STRIDE(extent->channels) * extent->channels + at.channel];
        }
    }
    return apn_gpu_hand_over(queue, tensor->buffer, bytes_of(extent), access);
}

/* Where a value is rounded first, quantising may fairly land one step away. */
static bool is_close(const apn_layer *layer, double actual, double expected)
{
    double error = fabs(actual - expected);
    if (layer->activation.kind == APN_ACTIVATION_QUANTIZE &&
        (layer->weights || layer->bias || layer->input_count > 1)) {
        error = fmin(error, fabs(error - layer->activation.alpha));
    }

    bool sums = layer->kind == APN_LAYER_CONV || layer->kind == APN_LAYER_CONV_TRANSPOSE;
    return actual == expected || error <= 1e-5 * fabs(expected) + (sums ? 1e-5 : 5e-7);
}

static apunn_status compare(const test_case *tested, const apn_gpu_band *band)
{
    const apn_extent *extent = &tested->geometry.output;
    apn_reference call = {.layer = &tested->layer, .geometry = &tested->geometry};
    memcpy(call.inputs, tested->inputs, sizeof call.inputs);
    const float *memory = apn_gpu_address(band->output.buffer);

    for (size_t index = 0; index < bytes_of(extent) / sizeof(float); index++) {
        bool in_tensor = index >= GUARD_FLOATS && index - GUARD_FLOATS < floats_of(extent);
        apn_place at = place_of(extent, in_tensor ? index - GUARD_FLOATS : 0);
        uint32_t bits;
        memcpy(&bits, &memory[index], sizeof bits);

        if (!in_tensor || !holds(band->images, at.image) || !holds(band->rows, at.y)) {
            if (bits != UINT32_MAX) {
                return apn_fail(APUNN_ERROR_DEVICE, "float %zu, outside the band, was written",
                                index);
            }
        } else if (at.channel < extent->channels) {
            double expected = apn_reference_output(&call, at);
            if (!is_close(&tested->layer, memory[index], expected)) {
                return apn_fail(APUNN_ERROR_DEVICE,
                                "image %d, row %d, column %d, channel %d is %.9g, not %.9g",
                                at.image, at.y, at.x, at.channel, memory[index], expected);
            }
        }
    }
    return APUNN_OK;
}

static apn_span any_span(int length)
{
    int begin = random_between(0, length - 1);
    return (apn_span){begin, random_between(begin + 1, length)};
}

static apunn_status check_band(const test_case *tested, apn_solo *solo, apn_form step)
{
    const apn_geometry *geometry = &tested->geometry;
    apn_gpu_band *band = &solo->band;

    for (int input = 0; input < tested->layer.input_count; input++) {
        APN_TRY(fill(solo->queue, &band->input[input], &geometry->input[input],
                     tested->inputs[input],
                     apn_layer_rows(&tested->layer, geometry, input, band->rows),
                     input % 2 ? APN_ACCESS_READ : APN_ACCESS_DEVICE));
    }
    APN_TRY(
        fill(solo->queue, &band->output, &geometry->output, NULL, band->rows, APN_ACCESS_DEVICE));

    apn_choice choice = {.variant = (int)step};
    const apn_sequence sequence = apn_lone_layer(&tested->layer, geometry);
    APN_TRY(apn_gpu_launch(solo->queue, 0, &sequence, &choice, band));
    APN_TRY(apn_gpu_hand_over(solo->queue, band->output.buffer, bytes_of(&geometry->output),
                              APN_ACCESS_READ));
    APN_TRY(apn_solo_wait(solo));
    return compare(tested, band);
}

/* Every program that can compute this size, whether or not the backend would choose it. */
static apunn_status check_steps(const test_case *tested, apn_solo *solo)
{
    const apn_extent *output = &tested->geometry.output;

    for (apn_form step = 0; step < APN_FORM_COUNT; step++) {
        const apn_variant *variant = &solo->prepared->recipe.variants[step];
        if (!variant->local || (step == APN_FORM_CONNECTED && output->height * output->width > 1)) {
            continue;
        }
        printf("%s %s\n",
               solo->prepared->recipe.clblast ? "clblast"
                                              : apn_source_name((apn_source)variant->source),
               apn_variant_options(variant).text);

        solo->band.images = (apn_span){0, output->images};
        solo->band.rows = (apn_span){0, output->height};
        APN_TRY(check_band(tested, solo, step));

        solo->band.images = any_span(output->images);
        solo->band.rows = any_span(output->height);
        APN_TRY(check_band(tested, solo, step));
    }
    return APUNN_OK;
}

static void take_next_route(apn_gpu *gpu)
{
    do {
        gpu->route = (gpu->route + 1) % APN_ROUTE_COUNT;
    } while (!apn_route_offered(gpu, gpu->route));
}

static bool check_case(apn_gpu *gpu, const apn_style *style, const case_family *family, int number)
{
    test_case tested = {0};
    seed_random((uint32_t)number);
    release_memory(0);
    family->make(&tested, number);
    take_next_route(gpu);

    apn_solo solo = {.layer = &tested.layer, .geometry = tested.geometry};
    apunn_status status = apn_solo_open(gpu, style, &solo);
    if (status == APUNN_OK) {
        status = check_steps(&tested, &solo);
    }
    if (status != APUNN_OK) {
        fprintf(stderr, "case %d of %s, by route %d: %s\n", number, family->name, gpu->route,
                apunn_last_error());
    }
    apn_solo_close(&solo);
    return status == APUNN_OK;
}

static bool is_wanted(const char *family, char **names, int count)
{
    for (int index = 0; index < count; index++) {
        if (strcmp(names[index], family) == 0) {
            return true;
        }
    }
    return count == 0 && strcmp(family, "plain") != 0 && strcmp(family, "nan") != 0 &&
           strcmp(family, "conversion") != 0;
}

static apn_style style_for(const apn_gpu *gpu, const char *name, int choice)
{
    apn_style style = {.serial = strcmp(name, "lockstep") != 0, .local = gpu->style.local};
    style.clblast_pointwise = style.clblast_connected = strcmp(name, "clblast") == 0;

    for (apn_tuned tuned = 0; tuned < APN_TUNED_COUNT; tuned++) {
        style.tiles[tuned] = apn_tile_choice(&style, tuned, choice) ? choice : 0;
    }
    return style;
}

static void print_message(void *user, apunn_log_level level, const char *message)
{
    (void)user, (void)level;
    fprintf(stderr, "%s\n", message);
}

int main(int count, char **arguments)
{
    if (count < 4) {
        fprintf(stderr, "usage: check serial|lockstep|clblast CHOICE EVERY [FAMILY...]\n");
        return 2;
    }

    apn_logger logger = {print_message, NULL, APUNN_LOG_WARNING};
    apn_cache cache = {.logger = &logger};
    apn_gpu_options options = {.cache = &cache, .logger = &logger, .timeout_ms = 120000};
    apunn_device device;
    apn_gpu *gpu;
    if (apn_gpu_open(&options, 0, APN_TUNE_NEVER, &device, &gpu) != APUNN_OK) {
        fprintf(stderr, "%s\n", apunn_last_error());
        return 1;
    }

    apn_style style = style_for(gpu, arguments[1], (int)strtol(arguments[2], NULL, 10));
    int every = (int)strtol(arguments[3], NULL, 10);
    int failures = 0;

    for (const case_family *family = case_families; family < case_families + case_family_count;
         family++) {
        bool going = is_wanted(family->name, arguments + 4, count - 4);
        for (int number = 0; going && number < family->swept + family->random; number += every) {
            going = check_case(gpu, &style, family, number);
            failures += !going;
        }
    }

    apn_gpu_close(gpu);
    return failures ? 1 : 0;
}
