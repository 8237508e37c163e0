/* The probe's measurements. Each figure is the best of a few tries, since the probe
 * shares the machine with the application's first frames. */
#include "run/probe.h"

#include "base/clock.h"
#include "base/numbers.h"
#include "run/specimen.h"

#include <math.h>
#include <string.h>

/* The GPU has the common families and the fused one, which follows them. */
enum { GPU_FAMILIES = APN_FAMILY_FUSED + 1 };

enum { TRIES = 5, LAUNCHES = 8, COPY_BYTES = 4 << 20 };

/* The time that one try of one specimen may take on the device, and each processor's stint while
 * the other is busy. */
#define TRY_US 4000.0
#define STINT_US 10000.0

typedef struct pair {
    apn_gpu_buffer *input, *output;
} pair;

typedef struct probe {
    apunn_context *context;
    apn_figures *figures;
    apn_region region;
    apn_specimen specimens[GPU_FAMILIES];

    apn_gpu_sequence *prepared[GPU_FAMILIES];
    apn_choice choices[GPU_FAMILIES];
    int parts[GPU_FAMILIES]; /* of each specimen, that the device does in one try */
    apn_gpu_queue *queue;

    /* Most layers work in the device's own buffers, which may be much quicker than shared ones. So
     * rates are measured there, and the shared ones serve for checking answers and for hand-offs.
     */
    pair own, shared;
} probe;

static double since(double start_us)
{
    double now_us = apn_now_us();
    return APN_MAX(now_us - start_us, 0.01);
}

static double cpu_gflops(const apn_specimen *specimen)
{
    double best_us = INFINITY;
    for (int i = 0; i < TRIES; i++) {
        double start_us = apn_now_us();
        apn_specimen_run(specimen);
        best_us = fmin(best_us, since(start_us));
    }
    return 1e-3 * specimen->choice.operations / best_us;
}

/* The GPU's rates for bytes are left to the learner, since they would take programs of their own.
 */
static apunn_status measure_bytes(const probe *p, apn_family family)
{
    apn_region region = {0};
    apn_specimen specimen = {0};
    apunn_status status =
        apn_specimen_make_bytes(&region, p->context->options.isa, family, &specimen);
    if (status == APUNN_OK) {
        p->figures->cpu.gflops[APN_UINT8][family] = cpu_gflops(&specimen);
    }

    apn_cpu_release(specimen.prepared);
    apn_region_free(&region);
    return status;
}

static apunn_status measure_cpu(probe *p)
{
    for (int family = 0; family < APN_COMMON_FAMILIES; family++) {
        apn_specimen *specimen = &p->specimens[family];
        APN_TRY(apn_specimen_make(&p->region, p->context->options.isa, family, specimen));
        p->figures->cpu.gflops[APN_FLOAT32][family] = cpu_gflops(specimen);
        if (family != APN_FAMILY_NORMALIZE) {
            APN_TRY(measure_bytes(p, family));
        }
    }

    char *block = apn_region_alloc(&p->region, 2, COPY_BYTES);
    if (!block) {
        return APUNN_ERROR_MEMORY;
    }
    double best_us = INFINITY;
    for (int i = 0; i < TRIES; i++) {
        double start_us = apn_now_us();
        memcpy(block + COPY_BYTES, block, COPY_BYTES);
        best_us = fmin(best_us, since(start_us));
    }
    p->figures->cpu.bandwidth_gbs = 2e-3 * COPY_BYTES / best_us;
    return APUNN_OK;
}

static apunn_status finish(const probe *p)
{
    APN_TRY(apn_gpu_wait(p->queue, p->context->options.gpu_timeout_ms));
    return apn_check_stop(&p->context->gpu_options);
}

static apunn_status launch(const probe *p, const pair *buffers, apn_family family, int parts,
                           int times)
{
    const apn_specimen *specimen = &p->specimens[family];
    apn_gpu_band band = {.images = specimen->band.images,
                         .rows = specimen->band.rows,
                         .input = {{.buffer = buffers->input}},
                         .output = {.buffer = buffers->output}};
    (band.images.end > 1 ? &band.images : &band.rows)->end = parts;

    const apn_sequence sequence = apn_specimen_sequence(specimen);
    for (int i = 0; i < times; i++) {
        APN_TRY(apn_gpu_launch(p->queue, family, &sequence, &p->choices[family], &band));
    }
    return apn_gpu_flush(p->queue);
}

/* Waits for the launches, and gives the least and the mean of their times on the device. */
static apunn_status collect(const probe *p, double *least_us, double *mean_us)
{
    APN_TRY(finish(p));

    int count;
    const apn_gpu_timing *timings = apn_gpu_timings(p->queue, &count);
    if (count == 0) {
        return apn_fail(APUNN_ERROR_DEVICE, "the device does not report its kernels' times");
    }

    *least_us = INFINITY;
    *mean_us = 0;
    for (int i = 0; i < count; i++) {
        double us = fmax(timings[i].end_us - timings[i].start_us, 0.1);
        *least_us = fmin(*least_us, us);
        *mean_us += us / count;
    }
    return APUNN_OK;
}

static apunn_status fill(const probe *p, apn_gpu_buffer *buffer, const float *data, size_t bytes)
{
    APN_TRY(apn_gpu_hand_over(p->queue, buffer, bytes, APN_ACCESS_OVERWRITE));
    APN_TRY(finish(p));
    if (data) {
        memcpy(apn_gpu_address(buffer), data, bytes);
    } else {
        memset(apn_gpu_address(buffer), 0xff, bytes); /* NaN, which no right answer is */
    }
    return apn_gpu_hand_over(p->queue, buffer, bytes, APN_ACCESS_DEVICE);
}

static apunn_status check_answer(const probe *p, apn_family family)
{
#define FAMILY_NAME(value, name) name,
    static const char *const names[] = {APN_FAMILIES(FAMILY_NAME) "fused"};
#undef FAMILY_NAME

    const apn_specimen *specimen = &p->specimens[family];
    apn_gpu_buffer *output = p->shared.output;
    APN_TRY(fill(p, p->shared.input, specimen->input, specimen->input_bytes));
    APN_TRY(fill(p, output, NULL, specimen->output_bytes));
    APN_TRY(launch(p, &p->shared, family, p->parts[family], 1));
    APN_TRY(apn_gpu_hand_over(p->queue, output, specimen->output_bytes, APN_ACCESS_READ));

    double least_us;
    double mean_us;
    APN_TRY(collect(p, &least_us, &mean_us));
    if (!apn_specimen_agrees(specimen, apn_gpu_address(output), p->parts[family])) {
        return apn_fail(APN_PROBE_REJECTED,
                        "it computes wrongly: its %s kernel differs from the CPU", names[family]);
    }
    return apn_gpu_hand_over(p->queue, output, specimen->output_bytes, APN_ACCESS_DEVICE);
}

/* No launch is to outrun the bandwidth, so it is the most that any has reached. */
static void note_traffic(const probe *p, double bytes, double us)
{
    p->figures->gpu.bandwidth_gbs = fmax(p->figures->gpu.bandwidth_gbs, 1e-3 * bytes / us);
}

/* Starts with two rows, so that a very slow device is given only what it can do in time. */
static apunn_status measure_family(probe *p, apn_family family)
{
    const apn_specimen *specimen = &p->specimens[family];
    int parts = 2;
    double us;
    double mean_us;
    APN_TRY(launch(p, &p->own, family, parts, 2));
    APN_TRY(collect(p, &us, &mean_us));
    if (us < TRY_US / 2) {
        parts = (int)fmin(specimen->parts, parts * TRY_US / us);
        APN_TRY(launch(p, &p->own, family, parts, TRIES));
        APN_TRY(collect(p, &us, &mean_us));
    }

    double whole_us = us * specimen->parts / parts;
    p->parts[family] = parts;
    p->figures->gpu.gflops[APN_FLOAT32][family] = 1e-3 * p->choices[family].operations / whole_us;
    note_traffic(p, (double)(specimen->input_bytes + specimen->output_bytes), whole_us);
    return check_answer(p, family);
}

/* The elementwise specimen again, stretched as far as the buffers and the time allow: a short
 * launch ends before the device is at full speed. */
static apunn_status measure_bandwidth(probe *p)
{
    const apn_family family = APN_FAMILY_ELEMENTWISE;
    apn_specimen *specimen = &p->specimens[family];
    const apn_geometry usual = specimen->geometry;
    double row_bytes = (double)specimen->output_bytes / specimen->parts;
    double bytes = fmin(COPY_BYTES, 1e3 * p->figures->gpu.bandwidth_gbs * TRY_US / 2);
    int rows = (int)fmax(bytes / row_bytes, 1);

    specimen->geometry.input[0].height = specimen->geometry.output.height = rows;
    apunn_status status = launch(p, &p->own, family, rows, TRIES);
    specimen->geometry = usual;
    APN_TRY(status);

    double least_us;
    double mean_us;
    APN_TRY(collect(p, &least_us, &mean_us));
    note_traffic(p, 2 * rows * row_bytes, least_us);
    return APUNN_OK;
}

/* The least time of some of the smallest launches, with the output's first `bytes` handed to the
 * CPU and back unless that is 0, and a wait. */
static apunn_status time_round_trip(const probe *p, int launches, size_t bytes, double *us)
{
    *us = INFINITY;
    double first_us = apn_now_us();
    for (int i = 0; i < 3 * TRIES && (i < 2 || since(first_us) < STINT_US); i++) {
        double start_us = apn_now_us();
        APN_TRY(launch(p, &p->shared, APN_FAMILY_ELEMENTWISE, 1, launches));
        if (bytes) {
            APN_TRY(apn_gpu_hand_over(p->queue, p->shared.output, bytes, APN_ACCESS_UPDATE));
        }
        APN_TRY(finish(p));
        if (bytes) {
            APN_TRY(apn_gpu_hand_over(p->queue, p->shared.output, bytes, APN_ACCESS_DEVICE));
        }
        *us = fmin(*us, since(start_us));
    }
    return APUNN_OK;
}

static apunn_status measure_latencies(const probe *p)
{
    double one_us;
    double many_us;
    double small_us;
    double large_us;

    /* As in most frames, since timing a launch may cost more than the launch. */
    APN_TRY(finish(p));
    apn_gpu_set_timed(p->queue, false);
    APN_TRY(time_round_trip(p, 1, 0, &one_us));
    APN_TRY(time_round_trip(p, 1 + LAUNCHES, 0, &many_us));
    APN_TRY(time_round_trip(p, 1, APN_ALIGNMENT, &small_us));
    APN_TRY(time_round_trip(p, 1, COPY_BYTES, &large_us));

    p->figures->gpu.wait_us = one_us;
    p->figures->gpu.launch_us = fmax(many_us - one_us, 0) / LAUNCHES;
    p->figures->gpu.hand_off_us = fmax(small_us - one_us, 0) / 2;
    p->figures->gpu.hand_off_us_per_mb = fmax(large_us - small_us, 0) / 2 / (1e-6 * COPY_BYTES);
    return APUNN_OK;
}

typedef struct stint {
    apn_specimen *copies; /* one for each thread */
    int repeats;
} stint;

static void keep_busy(void *argument, int index, int thread)
{
    (void)thread;
    const stint *job = argument;
    for (int i = 0; i < job->repeats; i++) {
        apn_specimen_run(&job->copies[index]);
    }
}

/* How much each processor slows the other, through memory, power or, if it is no GPU, cores. */
static apunn_status measure_slowdown(probe *p)
{
    const apn_family family = APN_FAMILY_POINTWISE;
    const apn_specimen *specimen = &p->specimens[family];
    int threads = p->context->options.threads;
    double cpu_us =
        1e-3 * specimen->choice.operations / p->figures->cpu.gflops[APN_FLOAT32][family];
    stint job = {apn_region_alloc(&p->region, (size_t)threads, sizeof *specimen),
                 (int)ceil(STINT_US / cpu_us)};
    for (int i = 0; i < threads; i++) {
        if (!job.copies) {
            return APUNN_ERROR_MEMORY;
        }
        job.copies[i] = *specimen;
        APN_TRY(apn_specimen_fork(&p->region, &job.copies[i]));
    }

    double gpu_us = 1e-3 * p->choices[family].operations * p->parts[family] / specimen->parts /
                    p->figures->gpu.gflops[APN_FLOAT32][family];
    int launches = (int)fmin(ceil(STINT_US / gpu_us), 100);

    double alone_us = INFINITY;
    double together_us = INFINITY;
    double gpu_together_us = INFINITY;
    for (int i = 0; i < 3; i++) {
        double start_us = apn_now_us();
        apn_pool_run(p->context->pool, threads, keep_busy, &job);
        alone_us = fmin(alone_us, since(start_us));

        APN_TRY(launch(p, &p->own, family, p->parts[family], launches));
        start_us = apn_now_us();
        apn_pool_run(p->context->pool, threads, keep_busy, &job);
        together_us = fmin(together_us, since(start_us));

        double least_us;
        double mean_us;
        APN_TRY(collect(p, &least_us, &mean_us));
        gpu_together_us = fmin(gpu_together_us, mean_us);
    }

    p->figures->cpu.slowdown = fmax(together_us / alone_us, 1);
    p->figures->gpu.slowdown = fmax(gpu_together_us / gpu_us, 1);
    return APUNN_OK;
}

static apunn_status measure_gpu(probe *p, apn_gpu *gpu, double *building_us)
{
    apn_specimen *fused = &p->specimens[APN_FAMILY_FUSED];
    APN_TRY(apn_specimen_make(&p->region, p->context->options.isa, APN_FAMILY_FUSED, fused));
    apn_specimen_run(fused);

    apn_sequence sequences[GPU_FAMILIES];
    for (int family = 0; family < GPU_FAMILIES; family++) {
        sequences[family] = apn_specimen_sequence(&p->specimens[family]);
    }

    double start_us = apn_now_us();
    APN_TRY(apn_gpu_prepare(gpu, sequences, GPU_FAMILIES, p->prepared));
    *building_us = since(start_us);
    APN_TRY(apn_gpu_queue_open(gpu, p->prepared, GPU_FAMILIES, &p->queue));
    APN_TRY(apn_gpu_reserve(p->queue, &p->shared.input, COPY_BYTES, true));
    APN_TRY(apn_gpu_reserve(p->queue, &p->shared.output, COPY_BYTES, true));
    APN_TRY(apn_gpu_reserve(p->queue, &p->own.input, COPY_BYTES, false));
    APN_TRY(apn_gpu_reserve(p->queue, &p->own.output, COPY_BYTES, false));
    APN_TRY(apn_gpu_clear(p->queue, p->own.input, COPY_BYTES));
    APN_TRY(finish(p));

    for (int family = 0; family < GPU_FAMILIES; family++) {
        if (p->prepared[family] &&
            apn_gpu_backend.choose(p->prepared[family], &sequences[family], &p->choices[family])) {
            APN_TRY(measure_family(p, family));
        } else if (family != APN_FAMILY_FUSED) {
            return apn_fail(APUNN_ERROR_DEVICE, "the device cannot run the probe's layers");
        }
    }
    APN_TRY(measure_bandwidth(p));
    APN_TRY(measure_slowdown(p));
    return measure_latencies(p);
}

apunn_status apn_probe(apunn_context *context, apn_gpu *gpu, apn_figures *figures)
{
    apn_figures measured = *figures;
    probe p = {.context = context, .figures = &measured};
    double start_us = apn_now_us();
    double building_us = 0;

    apunn_status status = measure_cpu(&p);
    if (status == APUNN_OK && gpu) {
        status = measure_gpu(&p, gpu, &building_us);
    }
    if (status == APUNN_OK) {
        *figures = measured;
        apn_log(&context->logger, APUNN_LOG_INFO, "the probe measured for %.0f ms, builds aside",
                1e-3 * (since(start_us) - building_us));
    }

    if (p.queue) {
        apn_gpu_queue_close(p.queue);
    }
    for (int family = 0; family < GPU_FAMILIES; family++) {
        if (p.prepared[family]) {
            apn_gpu_release(p.prepared[family]);
        }
        if (p.specimens[family].prepared) {
            apn_cpu_release(p.specimens[family].prepared);
        }
    }
    apn_region_free(&p.region);
    return status;
}
