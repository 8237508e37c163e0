/* Picks each family's tile, and CLBlast where it wins, by timing a typical layer with each
 * tile that the compiler has room for. */
#include "opencl/solo.h"

#include "base/clock.h"
#include "base/numbers.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* A band grows until it takes ENOUGH_US. Tiles can save nothing worth having on a device that needs
 * HOPELESS_US for a single row, so it keeps the defaults. */
#define ENOUGH_US 2000.0
#define HOPELESS_US 20000.0

/* What a challenger must gain, so that noise does not choose. */
#define MARGIN 1.05

enum { ROUNDS = 5, SAMPLE_WEIGHTS = 256 * 1024 };

typedef struct sample {
    apn_layer_kind kind;
    int images, side; /* of the output */
    int inputs, outputs, groups;
    int size, stride;
} sample;

static const sample samples[APN_TUNED_COUNT] = {
    [APN_TUNED_DENSE] = {APN_LAYER_CONV, 1, 48, 64, 64, 1, 3, 1},
    [APN_TUNED_POINTWISE] = {APN_LAYER_CONV, 1, 64, 64, 128, 1, 1, 1},
    [APN_TUNED_STEM] = {APN_LAYER_CONV, 1, 112, 3, 32, 1, 3, 2},
    [APN_TUNED_DEPTHWISE] = {APN_LAYER_CONV, 1, 80, 64, 64, 64, 3, 1},
    [APN_TUNED_POOL] = {APN_LAYER_POOL, 1, 56, 32, 32, 1, 3, 2},
};
static const sample connected_sample = {APN_LAYER_CONV, 16, 1, 1024, 256, 1, 1, 1};

/* Several styles, timed in turn on the same layer. */
typedef struct contest {
    apn_gpu *gpu;
    const float *weights;
    apn_style styles[APN_TILE_CHOICES];
    int count;
    bool hopeless;
} contest;

static void describe(const sample *shape, const float *weights, apn_layer *layer,
                     apn_geometry *geometry)
{
    *layer = (apn_layer){
        .kind = shape->kind,
        .input_count = 1,
        .input_channels = {shape->inputs},
        .channels = shape->outputs,
        .window = {.size = {shape->size, shape->size},
                   .stride = {shape->stride, shape->stride},
                   .dilation = {1, 1}},
        .groups = shape->groups,
        .whole_input = shape->side == 1,
        .weights = weights,
    };

    int side = (shape->side - 1) * shape->stride + shape->size;
    *geometry = (apn_geometry){.input = {{shape->images, side, side, shape->inputs}},
                               .output = {shape->images, shape->side, shape->side, shape->outputs}};
}

/* Zeroed, as stray denormals or NaNs could slow one contestant. */
static apunn_status reserve_zeros(apn_gpu_queue *queue, const apn_extent *extent,
                                  apn_gpu_buffer **buffer)
{
    size_t bytes = sizeof(float) * (size_t)(extent->images * extent->height * extent->width *
                                            APN_PIXEL_STRIDE(extent->channels));
    APN_TRY(apn_gpu_reserve(queue, buffer, bytes, false));
    APN_TRY(apn_gpu_clear(queue, *buffer, bytes));
    return apn_gpu_wait(queue, queue->gpu->options.timeout_ms);
}

static apunn_status enter(const contest *match, int index, apn_solo *solo)
{
    APN_TRY(apn_solo_open(match->gpu, &match->styles[index], solo));
    APN_TRY(reserve_zeros(solo->queue, &solo->geometry.input[0], &solo->band.input[0].buffer));
    return reserve_zeros(solo->queue, &solo->geometry.output, &solo->band.output.buffer);
}

/* By the host's clock, as some drivers keep no times. */
static apunn_status time_rows(apn_solo *solo, int rows, double *fastest_us)
{
    double start = apn_now_us();
    solo->band.rows.end = rows;
    APN_TRY(apn_solo_launch(solo));
    APN_TRY(apn_solo_wait(solo));
    *fastest_us = fmin(*fastest_us, apn_now_us() - start);
    return APUNN_OK;
}

/* A time that would end the growth is taken again, as it may have been interrupted. */
static apunn_status size_band(contest *match, apn_solo *solo, int *rows)
{
    for (*rows = 1;; *rows = APN_MIN(4 * *rows, solo->geometry.output.height)) {
        double time = INFINITY;
        for (int round = 0; round < ROUNDS && time >= ENOUGH_US; round++) {
            APN_TRY(time_rows(solo, *rows, &time));
            if (time * (round + 1) > 2 * HOPELESS_US) {
                break;
            }
        }

        match->hopeless = *rows == 1 && time > HOPELESS_US;
        if (time >= ENOUGH_US || *rows == solo->geometry.output.height) {
            return APUNN_OK;
        }
    }
}

static apunn_status race(contest *match, apn_solo *solos)
{
    int rows;
    APN_TRY(enter(match, 0, &solos[0]));
    APN_TRY(size_band(match, &solos[0], &rows));
    if (match->hopeless) {
        return APUNN_OK;
    }

    double times[APN_TILE_CHOICES] = {INFINITY};
    for (int index = 1; index < match->count; index++) {
        times[index] = INFINITY;
        APN_TRY(enter(match, index, &solos[index]));
    }

    double end = apn_now_us() + ROUNDS * APN_TILE_CHOICES * 2 * ENOUGH_US;
    for (int round = 0; round < ROUNDS && (round < 2 || apn_now_us() < end); round++) {
        for (int index = 0; index < match->count; index++) {
            APN_TRY(time_rows(&solos[index], rows, &times[index]));
        }
    }

    int winner = 0;
    for (int index = 0; index < match->count; index++) {
        apn_log(match->gpu->options.logger, APUNN_LOG_DEBUG, "%s: %.0f us for %d rows",
                solos[index].prepared->recipe.name, times[index], rows);
        winner = times[index] * MARGIN < times[winner] ? index : winner;
    }
    match->gpu->style = match->styles[winner];
    return APUNN_OK;
}

/* Makes the fastest style the device's. */
static apunn_status decide(contest *match, const sample *shape)
{
    apn_layer layer;
    apn_solo solos[APN_TILE_CHOICES] = {{0}};
    for (int index = 0; index < match->count; index++) {
        describe(shape, match->weights, &layer, &solos[index].geometry);
        solos[index].layer = &layer;
        solos[index].main_only = !layer.whole_input;
    }

    apunn_status status = race(match, solos);

    for (int index = 0; index < match->count; index++) {
        apn_solo_close(&solos[index]);
    }
    return status;
}

/* Adds the style to the contest unless its tile is short of registers. */
static apunn_status admit(contest *match, const apn_style *style, apn_tuned tuned)
{
    apn_layer layer;
    apn_geometry geometry;
    describe(&samples[tuned], match->weights, &layer, &geometry);

    const apn_examiner examiner = apn_examiner_of(match->gpu, true);
    const apn_sequence sequence = apn_lone_layer(&layer, &geometry);
    apn_style fitted = *style;
    apn_recipe recipe;
    apn_fit fit;
    APN_TRY(apn_recipe_fit(&examiner, &sequence, &fitted, &recipe, &fit));

    if (fit == APN_FIT_WELL && fitted.tiles[tuned] == style->tiles[tuned]) {
        match->styles[match->count++] = *style;
    }
    return APUNN_OK;
}

static apunn_status tune_tiles(contest *match)
{
    for (apn_tuned tuned = 0; tuned < APN_TUNED_COUNT && !match->hopeless; tuned++) {
        apn_style style = match->gpu->style;
        match->count = 0;
        for (; apn_chosen_tile(&style, tuned); style.tiles[tuned]++) {
            APN_TRY(admit(match, &style, tuned));
        }
        if (match->count > 1) {
            APN_TRY(decide(match, &samples[tuned]));
        }
    }
    return APUNN_OK;
}

/* False, with a note in the log, if CLBlast is missing or does not work here. */
static bool has_clblast(apn_gpu *gpu)
{
    if (apn_clblast_open(gpu) == APUNN_OK) {
        return true;
    }
    apn_log(gpu->options.logger, APUNN_LOG_INFO, "going without CLBlast: %s", apunn_last_error());
    return false;
}

static apunn_status tune_clblast(contest *match)
{
    match->count = 2;
    match->styles[0] = match->styles[1] = match->gpu->style;
    match->styles[1].clblast_pointwise = true;
    APN_TRY(decide(match, &samples[APN_TUNED_POINTWISE]));

    match->styles[0] = match->styles[1] = match->gpu->style;
    match->styles[1].clblast_connected = true;
    return decide(match, &connected_sample);
}

/* As in the cache. */
typedef struct stored_choice {
    int tiles[APN_TUNED_COUNT];
    int clblast_pointwise, clblast_connected;
} stored_choice;

/* Half precision has programs of its own. */
static const char *kind_of_choice(const apn_gpu *gpu)
{
    return gpu->style.half ? "half-tiles" : "tiles";
}

static void store_choice(const apn_gpu *gpu)
{
    stored_choice stored = {.clblast_pointwise = gpu->style.clblast_pointwise,
                            .clblast_connected = gpu->style.clblast_connected};
    memcpy(stored.tiles, gpu->style.tiles, sizeof stored.tiles);
    apn_settings_write(gpu, kind_of_choice(gpu), &stored, sizeof stored);
}

static apunn_status tune(apn_gpu *gpu, bool with_clblast)
{
    float *weights = apn_alloc(SAMPLE_WEIGHTS, sizeof *weights);
    if (!weights) {
        return APUNN_ERROR_MEMORY;
    }

    contest match = {.gpu = gpu, .weights = weights};
    apunn_status status = tune_tiles(&match);
    if (status == APUNN_OK && with_clblast && !match.hopeless && has_clblast(gpu)) {
        status = tune_clblast(&match);
    }
    apn_free(weights);

    APN_TRY(status);
    APN_TRY(apn_check_stop(&gpu->options));

    /* A device may have seemed hopeless only because the machine was busy. */
    if (!match.hopeless) {
        store_choice(gpu);
    }
    return APUNN_OK;
}

static bool read_stored(apn_gpu *gpu)
{
    stored_choice stored;
    if (!apn_settings_read(gpu, kind_of_choice(gpu), &stored, sizeof stored)) {
        return false;
    }

    for (apn_tuned tuned = 0; tuned < APN_TUNED_COUNT; tuned++) {
        if (!apn_tile_choice(&gpu->style, tuned, stored.tiles[tuned])) {
            return false;
        }
    }

    memcpy(gpu->style.tiles, stored.tiles, sizeof stored.tiles);
    gpu->style.clblast_pointwise = stored.clblast_pointwise;
    gpu->style.clblast_connected = stored.clblast_connected;
    return true;
}

static apunn_status settle_clblast(apn_gpu *gpu)
{
    apn_style *style = &gpu->style;
    if (gpu->options.gemm == APUNN_GEMM_CLBLAST && style->half) {
        apn_log(gpu->options.logger, APUNN_LOG_WARNING,
                "going without CLBlast: it cannot sum tensors of halves in float32");
    } else if (gpu->options.gemm == APUNN_GEMM_CLBLAST) {
        style->clblast_pointwise = style->clblast_connected = true;
        return apn_clblast_open(gpu);
    }

    bool wins = style->clblast_pointwise || style->clblast_connected;
    if (gpu->options.gemm == APUNN_GEMM_OWN || (wins && !has_clblast(gpu))) {
        style->clblast_pointwise = style->clblast_connected = false;
    }
    return apn_check_stop(&gpu->options);
}

static void report(const apn_style *style, apunn_device *device)
{
    const char *names[APN_TUNED_COUNT];
    for (apn_tuned tuned = 0; tuned < APN_TUNED_COUNT; tuned++) {
        names[tuned] = apn_chosen_tile(style, tuned)->name;
    }

    snprintf(device->tiles, sizeof device->tiles, "%s, %s, %s, %s, %s%s", names[APN_TUNED_DENSE],
             style->clblast_pointwise ? "pointwise clblast" : names[APN_TUNED_POINTWISE],
             names[APN_TUNED_STEM], names[APN_TUNED_DEPTHWISE], names[APN_TUNED_POOL],
             style->clblast_connected ? ", connected clblast" : "");
}

apn_style apn_device_style(const apn_gpu *gpu)
{
    const apn_device_facts *facts = &gpu->facts;
    apn_style style = apn_style_within(facts->serial, facts->largest_group, facts->local_bytes,
                                       facts->largest_constants);
    style.half = gpu->options.precision == APUNN_PRECISION_HALF;
    style.least_lanes = facts->intel_gpu ? APN_INTEL_LANES : 0;
    return style;
}

apunn_status apn_tiles_settle(apn_gpu *gpu, apn_tuning tuning, apunn_device *device)
{
    bool afresh = tuning == APN_TUNE_AFRESH;
    bool stored = !afresh && read_stored(gpu);
    const apn_examiner examiner = apn_examiner_of(gpu, true);
    APN_TRY(apn_style_fit(&examiner, &gpu->style));

    if (afresh || (!stored && tuning == APN_TUNE_IF_NEEDED)) {
        APN_TRY(tune(gpu, afresh && gpu->options.gemm != APUNN_GEMM_OWN && !gpu->style.half));
    }

    APN_TRY(settle_clblast(gpu));
    report(&gpu->style, device);
    return APUNN_OK;
}
