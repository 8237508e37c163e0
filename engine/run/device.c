/* Choosing an OpenCL device, opening it, and getting its figures from the cache or the probe. */
#include "run/context.h"
#include "run/probe.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* A stored probe is taken again after this long, in case it met a busy machine. */
enum { PROBE_LIFETIME_S = 7 * 24 * 3600 };

typedef struct stored_probe {
    int64_t taken;
    apn_figures figures;
} stored_probe;

/* A device that has been opened, with what is known of it. */
typedef struct candidate {
    int index;
    apn_gpu *gpu;
    apunn_device device;
    apn_figures figures;
} candidate;

/* A driver's threads do not survive a fork, so only the process that loaded it may call it. */
static _Atomic pid_t process_with_drivers;

static apunn_status list_devices(apunn_context *context)
{
    pid_t loader = 0;
    if (!atomic_compare_exchange_strong(&process_with_drivers, &loader, apn_process()) &&
        loader != apn_process()) {
        return apn_fail(APUNN_ERROR_DEVICE, "OpenCL was loaded before a fork and cannot be used");
    }
    if (context->device_count > 0) {
        return APUNN_OK;
    }

    int count;
    APN_TRY(apn_gpu_list(&context->gpu_options, context->devices, &count));
    pthread_mutex_lock(&context->lock);
    context->device_count = count;
    pthread_mutex_unlock(&context->lock);
    return APUNN_OK;
}

static bool is_named(const char *name, int index, const apunn_device *device)
{
    char *end;
    long number = strtol(name, &end, 10);
    if (!*end && number >= 0 && number < APN_MAX_DEVICES) {
        return number == index;
    }
    return strcasestr(device->name, name) || strcasestr(device->platform, name);
}

static apunn_status choose_device(const apunn_context *context, int *index)
{
    const char *name = context->options.device;
    int really_cpu = APN_ABSENT;
    for (*index = 0; *index < context->device_count; ++*index) {
        const apunn_device *device = &context->devices[*index];
        if (name ? is_named(name, *index, device) : device->usable && !device->is_cpu) {
            return device->usable
                       ? APUNN_OK
                       : apn_fail(APUNN_ERROR_DEVICE, "%s: %s", device->name, device->verdict);
        }
        if (device->usable && really_cpu == APN_ABSENT) {
            really_cpu = *index;
        }
    }

    *index = really_cpu;
    if (name) {
        return apn_fail(APUNN_ERROR_DEVICE, "no OpenCL device matches \"%s\"", name);
    }
    if (really_cpu == APN_ABSENT) {
        return apn_fail(APUNN_ERROR_DEVICE, "no OpenCL device can be used");
    }
    if (context->options.backend == APUNN_BACKEND_AUTO) {
        return apn_fail(APUNN_ERROR_DEVICE, "the only OpenCL devices are really the CPU");
    }
    return APUNN_OK;
}

static uint64_t probe_key(const apunn_context *context, const apunn_device *device)
{
    const apunn_context_options *options = &context->options;
    const int settings[] = {options->isa, options->threads, options->gemm, device->memory,
                            device->compute_units};
    uint64_t key = apn_hash(APN_HASH_START, settings, sizeof settings);
    key = apn_hash_text(key, device->name);
    key = apn_hash_text(key, device->driver);
    return apn_hash_text(key, device->tiles);
}

static bool recall_probe(const apunn_context *context, candidate *found)
{
    size_t size;
    stored_probe *stored =
        apn_cache_read(&context->cache, "probe", probe_key(context, &found->device), &size);
    if (!stored) {
        return false;
    }

    /* Where a new probe could not be stored, an old one is better than one at every start. */
    bool can_store = !context->cache.read_only && access(context->cache.folder, W_OK) == 0;
    bool usable = size == sizeof *stored && apn_figures_valid(&stored->figures) &&
                  !(can_store && stored->taken < (int64_t)time(NULL) - PROBE_LIFETIME_S);
    if (usable) {
        found->figures = stored->figures;
    }
    apn_free(stored);
    return usable;
}

static apunn_status find_figures(apunn_context *context, apn_tuning tuning, candidate *found)
{
    found->figures = context->guess;
    if (tuning != APN_TUNE_AFRESH && !context->gpu_options.dry_run &&
        recall_probe(context, found)) {
        return APUNN_OK;
    }
    if (tuning == APN_TUNE_NEVER) {
        apn_figures_guess_gpu(&found->figures);
        return APUNN_OK;
    }

    APN_TRY(apn_probe(context, found->gpu, &found->figures));
    stored_probe stored = {time(NULL), found->figures};
    apn_cache_write(&context->cache, "probe", probe_key(context, &found->device), &stored,
                    sizeof stored);
    return APUNN_OK;
}

static void write_verdict(const apunn_context *context, candidate *found)
{
    const apn_figures *figures = &found->figures;
    double strength =
        figures->gpu.gflops[APN_FLOAT32][APN_FAMILY_POINTWISE] /
        (figures->cpu.gflops[APN_FLOAT32][APN_FAMILY_POINTWISE] * figures->cpu.threads);
    const char *outlook = "it gets the layers that it speeds up";
    if (found->device.is_cpu && !context->options.device) {
        outlook = "it is really the CPU, so auto passes over it unless it is named";
    } else if (strength < 0.1) {
        outlook = "too slow to help";
    }
    snprintf(found->device.verdict, sizeof found->device.verdict,
             "answers checked; %.2g times as fast as the CPU; %s", strength, outlook);
}

/* Opens the device and records what was learnt of it, good or bad. */
static apunn_status examine(apunn_context *context, apn_tuning tuning, candidate *found)
{
    if (context->gpu_options.dry_run) {
        tuning = APN_TUNE_NEVER;
        apn_log(
            &context->logger, APUNN_LOG_WARNING,
            "APUNN_DRY_RUN is set: the GPU's answers are not checked, and results mean nothing");
    }

    found->device = context->devices[found->index];
    apunn_status status =
        apn_gpu_open(&context->gpu_options, found->index, tuning, &found->device, &found->gpu);
    if (status == APUNN_OK) {
        status = find_figures(context, tuning, found);
        if (status != APUNN_OK) {
            apn_gpu_close(found->gpu);
        }
    }

    if (status != APUNN_OK) {
        found->device.usable = false;
        found->figures = context->guess;
        snprintf(found->device.verdict, sizeof found->device.verdict, "%s", apunn_last_error());
    } else if (tuning != APN_TUNE_NEVER) {
        write_verdict(context, found);
    }
    found->figures.cpu.threads = context->options.threads;
    found->figures.gpu.shared_writes = found->device.memory == APUNN_MEMORY_FINE_SVM;

    pthread_mutex_lock(&context->lock);
    context->devices[found->index] = found->device;
    context->device_figures[found->index] = found->figures;
    pthread_mutex_unlock(&context->lock);
    if (status == APUNN_OK || strstr(apunn_last_error(), found->device.name)) {
        return status;
    }
    return apn_fail_in(status, found->device.name);
}

static void publish_figures(apunn_context *context, const apn_figures *figures)
{
    pthread_mutex_lock(&context->lock);
    if (!context->assumed) {
        context->figures = *figures;
    }
    context->generation++;
    pthread_mutex_unlock(&context->lock);
}

static void adopt(apunn_context *context, const candidate *found)
{
    publish_figures(context, &found->figures);
    pthread_mutex_lock(&context->lock);
    context->gpu = found->gpu;
    context->route = found->device.memory;
    context->device = found->index;
    context->refusal = APUNN_OK;
    pthread_mutex_unlock(&context->lock);
    apn_context_announce(context, APUNN_GPU_READY, "%s is ready", found->device.name);
}

/* Having no GPU is an error only if the caller named a device, or a route for the one found. */
static apunn_status go_without(apunn_context *context, apunn_status status, bool found_one)
{
    const apunn_context_options *options = &context->options;
    bool named = options->device || (found_one && options->memory != APUNN_MEMORY_AUTO);
    bool reported = options->backend != APUNN_BACKEND_AUTO || status == APUNN_ERROR_CANCELLED;
    if (found_one && !reported) {
        apn_log(&context->logger, APUNN_LOG_WARNING, "the GPU is not used: %s", apunn_last_error());
    }

    pthread_mutex_lock(&context->lock);
    context->refusal = named && status != APN_PROBE_REJECTED ? status : APUNN_OK;
    pthread_mutex_unlock(&context->lock);
    apn_context_announce(context, APUNN_GPU_OFF, "%s", apunn_last_error());
    return status == APN_PROBE_REJECTED ? APUNN_ERROR_DEVICE : status;
}

static apunn_status bring_up(apunn_context *context)
{
    candidate found = {0};
    apunn_status status = list_devices(context);
    if (status == APUNN_OK) {
        status = choose_device(context, &found.index);
    }
    if (status != APUNN_OK) {
        return go_without(context, status, false);
    }

    bool needs_figures = context->options.backend == APUNN_BACKEND_AUTO;
    status = examine(context, needs_figures ? APN_TUNE_IF_NEEDED : APN_TUNE_NEVER, &found);
    if (status != APUNN_OK) {
        return go_without(context, status, true);
    }
    adopt(context, &found);
    return APUNN_OK;
}

apunn_status apn_device_bring_up(apunn_context *context)
{
    pthread_mutex_lock(&context->device_lock);
    apunn_status status = APUNN_OK;
    if (!context->gpu) {
        apn_context_announce(context, APUNN_GPU_WARMING, "OpenCL is being loaded and measured");
        status = bring_up(context);
    }
    pthread_mutex_unlock(&context->device_lock);
    return status;
}

apunn_status apn_device_prepare(apunn_context *context, apn_weights *weights)
{
    apunn_status status = APUNN_OK;
    pthread_mutex_lock(&context->device_lock);
    if (!weights->gpu_tried && context->state == APUNN_GPU_READY) {
        status = apn_gpu_prepare(context->gpu, weights->sequences, weights->sequence_count,
                                 weights->gpu);
        if (status != APUNN_OK && status != APUNN_ERROR_CANCELLED) {
            apn_context_abandon_gpu(context);
        }

        pthread_mutex_lock(&context->lock);
        weights->gpu_tried = true;
        weights->gpu_ready = status == APUNN_OK;
        context->generation++;
        pthread_cond_broadcast(&context->changed);
        pthread_mutex_unlock(&context->lock);
    }
    pthread_mutex_unlock(&context->device_lock);
    return status;
}

/* With a device named, the others are listed but not measured. */
static apunn_status probe_devices(apunn_context *context)
{
    int chosen = APN_ABSENT;
    apunn_status status = list_devices(context);
    if (status == APUNN_OK) {
        status = choose_device(context, &chosen);
    }
    if (status != APUNN_OK) {
        go_without(context, status, false);
        chosen = APN_ABSENT;
    }

    for (int index = 0; index < context->device_count; index++) {
        if (!context->devices[index].usable || (context->options.device && index != chosen)) {
            continue;
        }

        candidate found = {.index = index};
        status = examine(context, APN_TUNE_AFRESH, &found);
        if (status == APUNN_OK && index == chosen && !context->gpu) {
            adopt(context, &found);
        } else if (status == APUNN_OK) {
            apn_gpu_close(found.gpu);
            if (index == chosen) {
                publish_figures(context, &found.figures);
            }
        } else if (index == chosen && !context->gpu) {
            go_without(context, status, true);
        }
    }
    return context->refusal == APUNN_OK ? APUNN_OK
                                        : apn_fail(context->refusal, "%s", context->reason);
}

apunn_status apunn_context_probe(apunn_context *context)
{
    APN_GUARD_FLOAT_MODE;
    APN_TRY(apn_context_check(context));
    pthread_mutex_lock(&context->device_lock);

    apunn_status status = APUNN_OK;
    if (context->options.backend != APUNN_BACKEND_CPU) {
        status = probe_devices(context);
    }
    if (status == APUNN_OK && !context->gpu) {
        apn_figures figures = context->guess;
        status = apn_probe(context, NULL, &figures);
        publish_figures(context, &figures);
    }

    pthread_mutex_unlock(&context->device_lock);
    return status;
}
