/* Examining the OpenCL devices and adopting the best. All of it runs on the warm-up thread. */
#include "run/marker.h"
#include "run/probe.h"
#include "run/records.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* A GPU with less than this share of the CPU's speed is not worth loading its driver for. */
#define LEAST_STRENGTH 0.1

/* Of two devices, one must be this much quicker for its measurements to decide. */
#define MARGIN 1.1

/* A device that has been opened, with what is known of it. */
typedef struct examined {
    int index;
    apn_gpu *gpu;
    apunn_device device;
    apn_probe_record probe;
} examined;

/* What has come of examining the devices that may be used. */
typedef struct survey {
    examined best;        /* without a `gpu` if none works */
    bool tried, hopeful;  /* any at all; one that is of use, or that failed and may yet be */
    apunn_status failure; /* the first */
    char message[APN_MESSAGE_BYTES];
} survey;

/* ---- Listing ---- */

/* A driver's threads do not survive a fork, so only the process that loaded it may call it. */
static apunn_status claim_drivers(void)
{
    static _Atomic pid_t process_with_drivers;
    pid_t loader = 0;
    if (!atomic_compare_exchange_strong(&process_with_drivers, &loader, apn_process()) &&
        loader != apn_process()) {
        return apn_fail(APUNN_ERROR_DEVICE, "OpenCL was loaded before a fork and cannot be used");
    }
    return APUNN_OK;
}

static apunn_status list_devices(apunn_context *context)
{
    APN_TRY(claim_drivers());
    if (context->listing.count > 0) {
        return APUNN_OK;
    }

    apn_gpu_listing listing;
    apn_marker_place(&context->cache, context->installation);
    apunn_status status = apn_gpu_list(&context->gpu_options, &listing);
    apn_marker_lift();

    pthread_mutex_lock(&context->lock);
    context->listing = listing;
    pthread_mutex_unlock(&context->lock);
    return status;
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

static bool may_use(const apunn_context *context, int index)
{
    const apunn_device *device = &context->listing.devices[index];
    const char *name = context->options.device;
    return device->usable &&
           (name ? is_named(name, index, device)
                 : !device->is_cpu || context->options.backend != APUNN_BACKEND_AUTO);
}

static apunn_status explain_why_none(const apunn_context *context)
{
    const char *name = context->options.device;
    for (int index = 0; index < context->listing.count; index++) {
        const apunn_device *device = &context->listing.devices[index];
        if (!device->usable && (name ? is_named(name, index, device) : !device->is_cpu)) {
            return apn_fail(APUNN_ERROR_DEVICE, "%s: %s", device->name, device->verdict);
        }
    }

    if (name) {
        return apn_fail(APUNN_ERROR_DEVICE, "no OpenCL device matches \"%s\"", name);
    }
    return apn_fail(APUNN_ERROR_DEVICE, context->listing.devices[0].usable
                                            ? "the only OpenCL devices are really the CPU"
                                            : "no OpenCL device can be used");
}

/* ---- One device ---- */

static apunn_status find_figures(apunn_context *context, apn_tuning tuning, examined *found)
{
    if (tuning != APN_TUNE_AFRESH && !context->gpu_options.dry_run &&
        apn_probe_recall(context, &found->device, &found->probe)) {
        return APUNN_OK;
    }
    if (tuning == APN_TUNE_NEVER) {
        apn_figures_guess_gpu(&found->probe.figures);
        return APUNN_OK;
    }

    APN_TRY(apn_probe(context, found->gpu, &found->probe.figures));
    apn_probe_store(context, &found->device, &found->probe);
    return APUNN_OK;
}

static double strength_of(const examined *found)
{
    const apn_figures *figures = &found->probe.figures;
    return figures->gpu.gflops[APN_FLOAT32][APN_FAMILY_POINTWISE] /
           (figures->cpu.gflops[APN_FLOAT32][APN_FAMILY_POINTWISE] * figures->cpu.threads);
}

static void write_verdict(const apunn_context *context, examined *found)
{
    const char *outlook = "it gets the layers that it speeds up";
    if (found->device.is_cpu && !context->options.device) {
        outlook = "it is really the CPU, so auto passes over it unless it is named";
    } else if (strength_of(found) < LEAST_STRENGTH) {
        outlook = "too slow to help";
    }
    snprintf(found->device.verdict, sizeof found->device.verdict,
             "answers checked; %.2g times as fast as the CPU; %s", strength_of(found), outlook);
}

/* Opens the device and records what was learnt of it, good or bad. */
static apunn_status examine(apunn_context *context, apn_tuning tuning, examined *found)
{
    apn_figures *figures = &found->probe.figures;
    found->device = context->listing.devices[found->index];
    found->probe = (apn_probe_record){time(NULL), context->guess};

    apunn_status status =
        apn_gpu_open(&context->gpu_options, found->index, tuning, &found->device, &found->gpu);
    if (status == APUNN_OK) {
        status = find_figures(context, tuning, found);
    }
    figures->cpu.threads = context->options.threads;
    figures->gpu.shared_writes = found->device.memory == APUNN_MEMORY_FINE_SVM;

    if (status != APUNN_OK) {
        apn_gpu_close(found->gpu);
        found->gpu = NULL;
        found->device.usable = false;
        snprintf(found->device.verdict, sizeof found->device.verdict, "%s", apunn_last_error());
    } else if (context->gpu_options.dry_run) {
        snprintf(found->device.verdict, sizeof found->device.verdict,
                 "dry run: its answers are not checked, and its figures are guesses");
    } else if (tuning != APN_TUNE_NEVER) {
        write_verdict(context, found);
    }

    pthread_mutex_lock(&context->lock);
    context->listing.devices[found->index] = found->device;
    context->device_figures[found->index] = *figures;
    pthread_mutex_unlock(&context->lock);
    if (status == APUNN_OK || strstr(apunn_last_error(), found->device.name)) {
        return status;
    }
    return apn_fail_in(status, found->device.name);
}

/* ---- Choosing ---- */

/* The time of a frame like a small detector's. */
static double typical_frame_us(const examined *found)
{
    const double operations = 3e8, launches = 30, waits = 3, shared_mb = 3;
    const apn_figures *figures = &found->probe.figures;
    const double *gflops = figures->gpu.gflops[APN_FLOAT32];

    double us = launches * figures->gpu.launch_us + waits * figures->gpu.wait_us +
                shared_mb * figures->gpu.hand_off_us_per_mb;
    return us + 1e-3 * operations *
                    (1 / gflops[APN_FAMILY_POINTWISE] + 1 / gflops[APN_FAMILY_DENSE_3X3] +
                     1 / gflops[APN_FAMILY_DEPTHWISE] / 4);
}

/* A real GPU comes first, then the measurably quicker, then the one that claims more. */
static bool is_better(const apunn_context *context, const examined *found, const examined *best)
{
    if (found->device.is_cpu != best->device.is_cpu) {
        return best->device.is_cpu;
    }

    double gain = typical_frame_us(best) / typical_frame_us(found);
    if (gain > MARGIN || gain < 1 / MARGIN) {
        return gain > 1;
    }
    return context->listing.claims[found->index] > context->listing.claims[best->index];
}

static void consider(apunn_context *context, apn_tuning tuning, int index, survey *so_far)
{
    examined found = {.index = index};
    apunn_status status = examine(context, tuning, &found);
    so_far->tried = true;
    so_far->hopeful |=
        status == APUNN_OK ? strength_of(&found) >= LEAST_STRENGTH : status != APN_PROBE_REJECTED;

    if (status != APUNN_OK && so_far->failure == APUNN_OK) {
        so_far->failure = status;
        snprintf(so_far->message, sizeof so_far->message, "%s", apunn_last_error());
    }
    if (status == APUNN_OK && (!so_far->best.gpu || is_better(context, &found, &so_far->best))) {
        apn_gpu_close(so_far->best.gpu);
        so_far->best = found;
    } else {
        apn_gpu_close(found.gpu);
    }
}

/* A probe also measures the devices that would not be used, unless some are named. */
static apunn_status survey_devices(apunn_context *context, apn_tuning tuning, survey *result)
{
    bool probing = tuning == APN_TUNE_AFRESH;
    if (context->gpu_options.dry_run) {
        tuning = APN_TUNE_NEVER;
    }

    apn_marker_place(&context->cache, context->installation);
    for (int index = 0; index < context->listing.count; index++) {
        const apunn_device *device = &context->listing.devices[index];
        bool outranked = device->is_cpu && result->best.gpu && !result->best.device.is_cpu;
        if (may_use(context, index) && !outranked) {
            consider(context, tuning, index, result);
        } else if (probing && device->usable && !context->options.device) {
            examined found = {.index = index};
            examine(context, tuning, &found);
            apn_gpu_close(found.gpu);
        }
    }
    apn_marker_lift();

    if (!result->best.gpu) {
        return result->tried ? apn_fail(result->failure, "%s", result->message)
                             : explain_why_none(context);
    }
    if (result->failure != APUNN_OK && !context->closing) {
        apn_log(&context->logger, APUNN_LOG_WARNING, "a device is passed over: %s",
                result->message);
    }
    return APUNN_OK;
}

/* ---- The outcome ---- */

/* Only `auto` with a free choice of device can come to a verdict, or is bound by one. */
static bool judges(const apunn_context *context)
{
    return context->options.backend == APUNN_BACKEND_AUTO && !context->options.device &&
           !context->gpu_options.dry_run;
}

static void pass_verdict(const apunn_context *context, const survey *result)
{
    if (!judges(context) || !context->listing.is_conclusive || result->hopeful) {
        return;
    }

    /* Storing may change this thread's message. */
    char cause[APN_MESSAGE_BYTES];
    snprintf(cause, sizeof cause, "%s", apunn_last_error());
    if (result->best.gpu) {
        apn_set_message("%s is too slow to help", result->best.device.name);
        apn_verdict_store(context, result->best.probe.taken, apunn_last_error());
    } else {
        apn_verdict_store(context, result->tried ? time(NULL) : APN_UNMEASURED, cause);
    }
    apn_set_message("%s", cause);
}

static void adopt(apunn_context *context, const examined *found)
{
    if (context->gpu_options.dry_run) {
        apn_log(
            &context->logger, APUNN_LOG_WARNING,
            "APUNN_DRY_RUN is set: the GPU's answers are not checked, and results mean nothing");
    }

    apn_context_publish(context, &found->probe.figures);
    pthread_mutex_lock(&context->lock);
    context->gpu = found->gpu;
    context->route = found->device.memory;
    context->device = found->index;
    context->absence = context->refusal = APUNN_OK;
    pthread_mutex_unlock(&context->lock);
    apn_context_announce(context, APUNN_GPU_READY, "%s is ready", found->device.name);
}

/* Having no GPU is an error only if the caller named a device, or a route for the one found. */
static void go_without(apunn_context *context, apunn_status status, bool found_one)
{
    const apunn_context_options *options = &context->options;
    bool named = options->device || (found_one && options->memory != APUNN_MEMORY_AUTO);
    bool reported = options->backend != APUNN_BACKEND_AUTO || status == APUNN_ERROR_CANCELLED;
    if (found_one && !reported) {
        apn_log(&context->logger, APUNN_LOG_WARNING, "the GPU is not used: %s", apunn_last_error());
    }

    pthread_mutex_lock(&context->lock);
    context->absence = status == APN_PROBE_REJECTED ? APUNN_ERROR_DEVICE : status;
    context->refusal = named && status != APN_PROBE_REJECTED ? status : APUNN_OK;
    pthread_mutex_unlock(&context->lock);
    apn_context_announce(context, APUNN_GPU_OFF, "%s", apunn_last_error());
}

static void look_for_gpu(apunn_context *context, apn_tuning tuning)
{
    survey result = {0};
    apunn_status status = list_devices(context);
    if (status == APUNN_OK) {
        status = survey_devices(context, tuning, &result);
    }
    pass_verdict(context, &result);

    /* What a device's failure has made of the listing must not lead to a verdict later. */
    pthread_mutex_lock(&context->lock);
    context->listing.is_conclusive &= result.failure == APUNN_OK;
    pthread_mutex_unlock(&context->lock);

    if (context->gpu) {
        apn_gpu_close(result.best.gpu);
        if (context->listing.devices[context->device].usable) {
            apn_context_publish(context, &context->device_figures[context->device]);
        }
    } else if (status == APUNN_OK) {
        adopt(context, &result.best);
    } else {
        go_without(context, status, result.tried);
    }
}

void apn_device_bring_up(apunn_context *context)
{
    assert(!context->gpu);
    apn_context_announce(context, APUNN_GPU_WARMING, "OpenCL is being loaded and measured");
    context->installation = apn_gpu_installation(context->options.opencl_library);

    /* This is no error under any backend: the application must get to start. */
    if (apn_marker_check(&context->cache, context->installation) != APUNN_OK) {
        apn_log(&context->logger, APUNN_LOG_WARNING, "the GPU is not used: %s", apunn_last_error());
        apn_context_announce(context, APUNN_GPU_OFF, "%s", apunn_last_error());
    } else if (judges(context) && apn_verdict_check(context) != APUNN_OK) {
        go_without(context, APUNN_ERROR_DEVICE, false);
    } else {
        bool needs_figures = context->options.backend == APUNN_BACKEND_AUTO;
        look_for_gpu(context, needs_figures ? APN_TUNE_IF_NEEDED : APN_TUNE_NEVER);
    }
}

void apn_device_probe(apunn_context *context)
{
    context->installation = apn_gpu_installation(context->options.opencl_library);
    apn_marker_forget(&context->cache, context->installation);
    apn_verdict_forget(context);
    look_for_gpu(context, APN_TUNE_AFRESH);
}

void apn_device_prepare(apunn_context *context, apn_weights *weights)
{
    apn_marker_place(&context->cache, context->installation);
    apunn_status status =
        apn_gpu_prepare(context->gpu, weights->sequences, weights->sequence_count, weights->gpu);
    apn_marker_lift();
    if (status != APUNN_OK && status != APUNN_ERROR_CANCELLED) {
        apn_context_abandon_gpu(context);
    }

    pthread_mutex_lock(&context->lock);
    weights->gpu_tried = true;
    weights->gpu_ready = status == APUNN_OK;
    context->generation++;
    pthread_mutex_unlock(&context->lock);
}
