/* Contexts: opening, closing, and what a caller can read from one. */
#include "run/context.h"

#include "base/deadline.h"
#include "run/options.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

bool apn_context_inherited(const apunn_context *context)
{
    return context->process != apn_process();
}

apunn_status apn_context_check(const apunn_context *context)
{
    if (!context) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the context is NULL");
    }
    if (apn_context_inherited(context)) {
        return apn_fail(APUNN_ERROR_SYSTEM, "the context was opened before a fork; open a new one");
    }
    return APUNN_OK;
}

void apn_context_announce(apunn_context *context, apunn_gpu_state state, const char *format, ...)
{
    char reason[sizeof context->reason];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);

    /* The first failure is the cause, and is final. */
    pthread_mutex_lock(&context->lock);
    bool news = context->state != APUNN_GPU_FAILED;
    if (news) {
        memcpy(context->reason, reason, sizeof reason);
        context->state = state;
        context->generation++;
        pthread_cond_broadcast(&context->changed);
    }
    pthread_mutex_unlock(&context->lock);

    if (news) {
        apunn_log_level level = state == APUNN_GPU_FAILED ? APUNN_LOG_WARNING : APUNN_LOG_INFO;
        apn_log(&context->logger, level, "%s", reason);
    }
}

void apn_context_abandon_gpu(apunn_context *context)
{
    apn_context_announce(context, APUNN_GPU_FAILED, "the GPU failed, and the CPU takes over: %s",
                         apunn_last_error());
}

void apn_context_publish(apunn_context *context, const apn_figures *figures)
{
    pthread_mutex_lock(&context->lock);
    if (!context->assumed) {
        context->figures = *figures;
    }
    context->generation++;
    pthread_mutex_unlock(&context->lock);
}

static void forward_log(void *user, apunn_log_level level, const char *message)
{
    apunn_context *context = user;
    context->logging++;
    if (!context->muted) {
        context->options.log(context->options.log_user, level, message);
    }
    context->logging--;
}

void apn_context_mute(apunn_context *context)
{
    context->muted = true;
    while (context->logging > 0) {
        usleep(1000);
    }
}

static apunn_status set_up(apunn_context *context, const apunn_context_options *given)
{
    apunn_context_options *options = &context->options;
    APN_TRY(apn_options_settle(given, &context->texts, options));

    memcpy(context->thread_options.cpu_mask, options->cpu_mask, sizeof options->cpu_mask);
    context->thread_options.niceness = options->niceness;
    context->logger = (apn_logger){options->log ? forward_log : NULL, context, options->log_level};
    context->cache = (apn_cache){options->cache_dir, options->cache_read_only, &context->logger};
    context->gpu_options = (apn_gpu_options){
        .library = options->opencl_library,
        .memory = options->memory,
        .gemm = options->gemm,
        .precision = options->precision,
        .dry_run = apn_dry_run_wanted(),
        .threads = context->thread_options,
        .cache = &context->cache,
        .logger = &context->logger,
        .timeout_ms = options->gpu_timeout_ms,
        .stop = &context->closing,
        .steps = &context->steps,
    };
    context->guess = apn_figures_guess(options->isa, options->threads, apn_core_cache_bytes());
    context->figures = context->guess;
    APN_TRY(apn_pool_open(options->threads, &context->thread_options, &context->pool));

    if (options->backend == APUNN_BACKEND_CPU) {
        apn_context_announce(context, APUNN_GPU_OFF, "the CPU backend was asked for");
    } else if (options->backend == APUNN_BACKEND_AUTO) {
        apn_context_announce(context, APUNN_GPU_WAITING,
                             "too little work so far to repay the GPU's warm-up");
    } else {
        return apn_warm_up_now(context);
    }
    return APUNN_OK;
}

apunn_status apunn_context_open(const apunn_context_options *options, apunn_context **context)
{
    APN_GUARD_FLOAT_MODE;
    if (!context) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "opening a context takes a place for it");
    }

    apunn_context *opened = apn_alloc(1, sizeof *opened);
    *context = NULL;
    if (!opened) {
        return APUNN_ERROR_MEMORY;
    }
    opened->references = 1;
    opened->process = apn_process();
    opened->device = APN_ABSENT;
    pthread_mutex_init(&opened->lock, NULL);
    apn_condition_init(&opened->changed);

    apunn_status status = set_up(opened, options);
    if (status != APUNN_OK) {
        apunn_context_close(opened);
        return status;
    }
    *context = opened;
    return APUNN_OK;
}

void apn_context_free(apunn_context *context)
{
    if (!apn_context_inherited(context)) {
        pthread_cond_destroy(&context->changed);
        pthread_mutex_destroy(&context->lock);
    }
    apn_pool_close(context->pool);
    apn_region_free(&context->texts);
    apn_free(context);
}

void apunn_context_close(apunn_context *context)
{
    APN_GUARD_FLOAT_MODE;
    if (context && --context->references == 0 &&
        (apn_context_inherited(context) || apn_warm_up_stop(context))) {
        apn_context_free(context);
    }
}

apunn_status apunn_context_state(apunn_context *context, apunn_state *state)
{
    APN_TRY(apn_context_check(context));
    APN_TRY(apn_struct_check(state, "state"));

    apunn_state now = {.isa = context->options.isa, .threads = context->options.threads};
    pthread_mutex_lock(&context->lock);
    now.gpu = (apunn_gpu_state)context->state;
    now.device = context->device;
    memcpy(now.reason, context->reason, sizeof now.reason);
    for (const apn_weights *weights = context->weights; weights; weights = weights->next) {
        if (now.gpu == APUNN_GPU_READY && !weights->gpu_tried) {
            now.gpu = APUNN_GPU_WARMING;
        }
    }
    pthread_mutex_unlock(&context->lock);

    apn_struct_write(state, state->size, &now, sizeof now);
    return APUNN_OK;
}

size_t apunn_context_device_count(apunn_context *context)
{
    if (apn_context_check(context) != APUNN_OK) {
        return 0;
    }

    pthread_mutex_lock(&context->lock);
    int count = context->listing.count;
    pthread_mutex_unlock(&context->lock);
    return (size_t)count;
}

apunn_status apunn_context_device(apunn_context *context, size_t index, apunn_device *device)
{
    APN_GUARD_FLOAT_MODE;
    APN_TRY(apn_context_check(context));
    APN_TRY(apn_struct_check(device, "device"));
    if (index >= apunn_context_device_count(context)) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "there is no OpenCL device %zu", index);
    }

    pthread_mutex_lock(&context->lock);
    apn_struct_write(device, device->size, &context->listing.devices[index], sizeof *device);
    pthread_mutex_unlock(&context->lock);
    return APUNN_OK;
}

size_t apunn_context_figures(apunn_context *context, int device, apunn_figure *figures,
                             size_t capacity)
{
    APN_GUARD_FLOAT_MODE;
    if (apn_context_check(context) != APUNN_OK) {
        return 0;
    }

    pthread_mutex_lock(&context->lock);
    apn_figures shown = context->figures;
    if (device >= 0) {
        shown.gpu = device < context->listing.count ? context->device_figures[device].gpu
                                                    : context->guess.gpu;
    }
    pthread_mutex_unlock(&context->lock);
    return apn_figures_list(&shown, figures, figures ? capacity : 0);
}

apunn_status apunn_context_assume(apunn_context *context, const apunn_figure *figures, size_t count)
{
    APN_GUARD_FLOAT_MODE;
    APN_TRY(apn_context_check(context));

    pthread_mutex_lock(&context->lock);
    apunn_status status = apn_figures_assign(&context->figures, figures, count);
    if (status == APUNN_OK) {
        context->assumed = true;
        context->generation++;
    }
    pthread_mutex_unlock(&context->lock);
    return status;
}
