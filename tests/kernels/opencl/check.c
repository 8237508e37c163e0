/* Checks the OpenCL kernels against the plain version, on the first device.
 *
 *     check STYLE CHOICE EVERY [FAMILY...]
 *
 * STYLE is "serial", "lockstep" or "clblast". With "+narrow" added, tensors of floats are at random
 * halves or converted bytes; with "+bytes", the layers are a quantised model's; with "+global", no
 * weights fit constant memory. CHOICE picks each family's tile, and one case in EVERY is run. The
 * cases take the device's memory routes in turn. All that a band must not read or write holds NaN,
 * padding lanes included. It prints each program that it ran. */
#include "sequences.h"

#include "opencl/device.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Each tensor lies between two guards. */
enum { GUARD_BYTES = 256 };

typedef struct checker {
    apn_gpu *gpu;
    apn_style style;
    bool in_bytes;

    sequence_case tested;
    apn_sequence sequence;
    const double *expected;
    apn_gpu_sequence *prepared;
    apn_gpu_queue *queue;
    apn_gpu_band band;

    /* Which stage's input each of the sequence's own is. */
    struct {
        int stage, input;
    } inputs[APN_LAYER_INPUTS];
    int input_count;
} checker;

/* Of all outputs, and of those that could not be judged because of a tie. */
static size_t outputs, tied_outputs;

static size_t elements_of(const apn_extent *extent)
{
    return extent_count(extent) / extent->channels * APN_PIXEL_STRIDE(extent->channels);
}

static size_t bytes_of(const apn_gpu_tensor *tensor, const apn_extent *extent)
{
    return elements_of(extent) * apn_element_bytes(tensor->format.element) +
           2 * (size_t)GUARD_BYTES;
}

static size_t without_padding(const apn_extent *extent, size_t index)
{
    size_t stride = (size_t)APN_PIXEL_STRIDE(extent->channels);
    return index / stride * (size_t)extent->channels + index % stride;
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
    size_t bytes = bytes_of(tensor, extent);
    tensor->offset = GUARD_BYTES;
    APN_TRY(apn_gpu_reserve(queue, &tensor->buffer, bytes, true));
    APN_TRY(apn_gpu_hand_over(queue, tensor->buffer, bytes, APN_ACCESS_OVERWRITE));
    APN_TRY(apn_gpu_wait(queue, queue->gpu->options.timeout_ms));

    char *memory = memset(apn_gpu_address(tensor->buffer), GUARD_BYTE, bytes);
    for (size_t index = 0; values && index < elements_of(extent); index++) {
        apn_place at = place_of(extent, index);
        if (at.channel < extent->channels && holds(rows, at.y)) {
            store_number(memory + GUARD_BYTES, index, tensor->format,
                         values[without_padding(extent, index)]);
        }
    }
    return apn_gpu_hand_over(queue, tensor->buffer, bytes, access);
}

static bool is_close(const checker *c, double actual, double expected)
{
    const apn_recipe *recipe = &c->prepared->recipe;
    const apn_layer *layer = c->sequence.layers[recipe->first];
    const apn_number_format *format = &c->band.output.format;
    bool sums = layer->kind == APN_LAYER_CONV || layer->kind == APN_LAYER_CONV_TRANSPOSE;
    double allowed = 1e-5 * fabs(expected) + (sums ? 1e-5 : 5e-7);

    /* OpenCL's division need not be exact, but by a power of two it is. */
    int exponent;
    if (layer->kind == APN_LAYER_CONVERT && frexpf(format->scale, &exponent) == 0.5F) {
        return actual == nearest_in(*format, (float)expected);
    }

    if (format->element == APN_UINT8 && c->in_bytes) {
        return is_fair_output(c->sequence.layers[recipe->last], actual, expected, allowed);
    }
    if (format->element == APN_UINT8) {
        expected = fmin(fmax(expected / format->scale, -format->zero_point),
                        UINT8_MAX - format->zero_point) *
                   format->scale;
        allowed = fmin(allowed, 1e-3) + format->scale / 2;
    } else if (format->element == APN_FLOAT16 && fabs(expected) > 65504) {
        return actual * copysign(1, expected) >= 65504;
    } else if (format->element == APN_FLOAT16) {
        allowed += fabs(expected) < 0x1p-14 ? 0x1p-14 : 0x1p-11 * fabs(expected);
    }

    return is_same_number(actual, expected) || fabs(actual - expected) <= allowed;
}

static apunn_status compare(const checker *c, const apn_extent *extent)
{
    const apn_gpu_band *band = &c->band;
    const unsigned char *memory = apn_gpu_address(band->output.buffer);
    size_t size = apn_element_bytes(band->output.format.element);

    for (size_t byte = 0; byte < bytes_of(&band->output, extent); byte++) {
        size_t index = (byte - GUARD_BYTES) / size;
        bool in_tensor = byte >= GUARD_BYTES && index < elements_of(extent);
        apn_place at = place_of(extent, in_tensor ? index : 0);

        if (!in_tensor || !holds(band->images, at.image) || !holds(band->rows, at.y)) {
            if (memory[byte] != GUARD_BYTE) {
                return apn_fail(APUNN_ERROR_DEVICE, "byte %zu, outside the band, was written",
                                byte);
            }
        } else if (byte % size == 0 && at.channel < extent->channels) {
            double actual = load_number(memory + GUARD_BYTES, index, band->output.format);
            double expected = c->expected[without_padding(extent, index)];
            bool tied = c->tested.has_ties && isnan(expected);
            outputs++;
            tied_outputs += tied;
            if (!tied && !is_close(c, actual, expected)) {
                return apn_fail(APUNN_ERROR_DEVICE,
                                "image %d, row %d, column %d, channel %d is %.9g, not %.9g",
                                at.image, at.y, at.x, at.channel, actual, expected);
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

/* The rows of a stage's input that the band needs, through all the later stages. */
static apn_span rows_needed(const checker *c, int stage, int input)
{
    apn_span rows = c->band.rows;
    for (int index = c->sequence.count - 1; index >= stage && rows.begin < rows.end; index--) {
        rows = apn_layer_rows(c->sequence.layers[index], c->sequence.geometries[index],
                              index > stage ? c->sequence.carried[index] : input, rows);
    }
    return rows;
}

static apunn_status check_band(checker *c, const apn_extent *output, apn_form form)
{
    apn_gpu_band *band = &c->band;
    for (int index = 0; index < c->input_count; index++) {
        const test_case *stage = &c->tested.stages[c->inputs[index].stage];
        int input = c->inputs[index].input;
        APN_TRY(fill(c->queue, &band->input[index], &stage->geometry.input[input],
                     stage->inputs[input], rows_needed(c, c->inputs[index].stage, input),
                     index % 2 ? APN_ACCESS_READ : APN_ACCESS_DEVICE));
    }
    APN_TRY(fill(c->queue, &band->output, output, NULL, band->rows, APN_ACCESS_DEVICE));

    apn_choice choice = {.variant = (int)form};
    APN_TRY(apn_gpu_launch(c->queue, 0, &c->sequence, &choice, band));
    APN_TRY(apn_gpu_hand_over(c->queue, band->output.buffer, bytes_of(&band->output, output),
                              APN_ACCESS_READ));
    APN_TRY(apn_gpu_wait(c->queue, c->gpu->options.timeout_ms));
    return compare(c, output);
}

static bool suits(const checker *c, apn_form form)
{
    const apn_recipe *recipe = &c->prepared->recipe;
    const apn_variant *variant = &recipe->variants[form];
    const apn_extent *output = &c->sequence.geometries[recipe->last]->output;
    if (variant->source == APN_SOURCE_POINTWISE_DEPTHWISE) {
        return apn_recipe_blocks(recipe, form, &c->sequence, output->height).count.y > 0;
    }

    bool reads_format = variant->narrow || c->band.input[0].format.element == APN_FLOAT32;
    return form != APN_FORM_CONNECTED || (output->height * output->width == 1 && reads_format);
}

/* Every program that can compute this size, whether or not the backend would choose it. */
static apunn_status check_forms(checker *c)
{
    const apn_recipe *recipe = &c->prepared->recipe;
    const apn_extent *output = &c->sequence.geometries[c->sequence.count - 1]->output;

    for (apn_form form = 0; form < APN_FORM_COUNT; form++) {
        const apn_variant *variant = &recipe->variants[form];
        if (!variant->local || !suits(c, form)) {
            continue;
        }
        printf("%s %s\n", recipe->clblast ? "clblast" : apn_variant_signature(variant)->name,
               apn_variant_options(variant).text);

        c->band.images = (apn_span){0, output->images};
        c->band.rows = (apn_span){0, output->height};
        APN_TRY(check_band(c, output, form));

        c->band.images = any_span(output->images);
        c->band.rows = any_span(output->height);
        APN_TRY(check_band(c, output, form));
    }
    return APUNN_OK;
}

/* ---- Number formats ---- */

static void add_conversions(sequence_case *tested)
{
    const apn_layer *layer = &tested->stages[0].layer;
    if (layer->kind == APN_LAYER_CONVERT) {
        return;
    }

    if (tested->count < APN_LONGEST_SEQUENCE && layer->kind != APN_LAYER_CHANNELS &&
        random_between(0, 2) == 0) {
        convert_input(tested, random_between(0, layer->input_count - 1));
    }
    if (tested->count < APN_LONGEST_SEQUENCE && random_between(0, 2) == 0) {
        convert_output(tested);
    }
}

/* Any format that a plan may give a tensor whose layer names `own`. */
static apn_number_format any_format(const checker *c, apn_number_format own, bool free_choice)
{
    int most = free_choice ? APN_UINT8 : c->style.half ? APN_FLOAT16 : APN_FLOAT32;
    apn_element element = random_between(APN_FLOAT32, most);
    if (own.element != APN_FLOAT32) {
        return own;
    }
    return element == APN_UINT8 ? any_bytes() : (apn_number_format){.element = element};
}

static void choose_formats(checker *c, const apn_choice *choice)
{
    for (int stage = 0; stage < c->tested.count; stage++) {
        test_case *reader = &c->tested.stages[stage];
        for (int input = 0; input < reader->layer.input_count; input++) {
            if (!reader->inputs[input]) {
                continue;
            }

            int index = c->input_count++;
            apn_number_format *format = &c->band.input[index].format;
            *format = any_format(c, reader->layer.input_formats[input],
                                 index == 0 && choice->reads_any_format);
            round_input(reader, input, *format);
            c->inputs[index].stage = stage;
            c->inputs[index].input = input;
        }
    }
    c->band.output.format = any_format(c, c->sequence.layers[c->tested.count - 1]->format, false);
}

/* ---- Cases ---- */

/* Fused convolutions are not offered in every style, nor for every window. */
static apunn_status check_sequence(checker *c)
{
    bool may_be_refused = c->tested.count > 1 && c->tested.stages[0].layer.kind == APN_LAYER_CONV;
    if (c->in_bytes) {
        put_sequence_in_bytes(&c->tested);
    } else if (c->style.half) {
        add_conversions(&c->tested);
    }
    c->sequence = sequence_of(&c->tested);

    apn_choice choice;
    const apn_examiner examiner = apn_examiner_of(c->gpu, false);
    APN_TRY(apn_sequences_prepare(&examiner, &c->style, &c->sequence, 1, &c->prepared));
    if (!c->prepared || !apn_gpu_backend.choose(c->prepared, &c->sequence, &choice)) {
        return may_be_refused ? APUNN_OK : apn_fail(APUNN_ERROR_UNSUPPORTED, "it has no kernel");
    }

    choose_formats(c, &choice);
    c->expected = work_out(&c->tested);
    APN_TRY(apn_gpu_queue_open(c->gpu, &c->prepared, 1, &c->queue));
    return check_forms(c);
}

static void take_next_route(apn_gpu *gpu)
{
    do {
        gpu->route = (gpu->route + 1) % APN_ROUTE_COUNT;
    } while (!apn_route_offered(gpu, gpu->route));
}

/* A family has a maker of sequences, or else one of lone layers. */
static bool check_family(const checker *blank, const sequence_family *family,
                         const case_family *lone, int every)
{
    apunn_status status = APUNN_OK;
    outputs = tied_outputs = 0;
    for (int number = 0; number < family->count && status == APUNN_OK; number += every) {
        checker c = *blank;
        seed_random((uint32_t)number);
        release_memory(0);
        take_next_route(c.gpu);
        if (lone) {
            int random = c.in_bytes ? lone->swept + lone->random : 0;
            lone->make(&c.tested.stages[c.tested.count++], random + number);
        } else {
            family->make(&c.tested, number);
        }

        status = check_sequence(&c);
        if (status != APUNN_OK) {
            fprintf(stderr, "case %d of %s, by route %d: %s\n", number, family->name, c.gpu->route,
                    apunn_last_error());
        }
        apn_gpu_queue_close(c.queue);
        apn_gpu_release(c.prepared);
    }

    if (tied_outputs > outputs / 3) {
        fprintf(stderr, "%s: ties hide %zu of %zu outputs\n", family->name, tied_outputs, outputs);
        return false;
    }
    return status == APUNN_OK;
}

static bool is_wanted(const char *family, char **names, int count)
{
    for (int index = 0; index < count; index++) {
        if (strcmp(names[index], family) == 0) {
            return true;
        }
    }
    return count == 0 && strcmp(family, "plain") != 0;
}

static apn_style style_for(const apn_gpu *gpu, const char *name, int choice)
{
    bool serial = strstr(name, "lockstep") == NULL;
    apn_style style = apn_style_within(serial, gpu->facts.largest_group, gpu->facts.local_bytes,
                                       strstr(name, "+global") ? 0 : gpu->facts.largest_constants);
    style.half = strstr(name, "+narrow") != NULL;
    style.clblast_pointwise = style.clblast_connected = strstr(name, "clblast") != NULL;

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
        fprintf(stderr, "usage: check STYLE CHOICE EVERY [FAMILY...]\n");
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

    const checker blank = {.gpu = gpu,
                           .style =
                               style_for(gpu, arguments[1], (int)strtol(arguments[2], NULL, 10)),
                           .in_bytes = strstr(arguments[1], "+bytes") != NULL,
                           .band.tag = APN_UNTAGGED};
    int every = (int)strtol(arguments[3], NULL, 10);
    int failures = 0;

    for (int index = 0; index < case_family_count + fused_family_count; index++) {
        const case_family *lone = index < case_family_count ? &case_families[index] : NULL;
        const sequence_family family =
            lone ? (sequence_family){lone->name, NULL,
                                     blank.in_bytes ? lone->in_bytes : lone->swept + lone->random}
                 : fused_families[index - case_family_count];
        if (is_wanted(family.name, arguments + 4, count - 4)) {
            failures += !check_family(&blank, &family, lone, every);
        }
    }

    apn_gpu_close(gpu);
    return failures ? 1 : 0;
}
