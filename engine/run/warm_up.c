/* The warm-up thread makes all of a context's driver calls but those of its queues: it brings the
 * device up, prepares each model for it, and releases both. Callers wait for it with a deadline. */
#include "run/probe.h"

#include "base/deadline.h"

#include <assert.h>

/* ---- The thread. All of this is called with the lock held ---- */

static apn_weights *next_unprepared(const apunn_context *context)
{
    apn_weights *weights = context->state == APUNN_GPU_READY ? context->weights : NULL;
    while (weights && weights->gpu_tried) {
        weights = weights->next;
    }
    return weights;
}

static void begin_job(apunn_context *context)
{
    context->warm_up.busy = true;
    pthread_mutex_unlock(&context->lock);
}

static void end_job(apunn_context *context)
{
    context->steps++;
    pthread_mutex_lock(&context->lock);
    context->warm_up.busy = context->warm_up.stuck = false;
    pthread_cond_broadcast(&context->changed);
}

static void release_retired(apunn_context *context)
{
    while (context->retired) {
        apn_weights *weights = context->retired;
        context->retired = weights->next;
        begin_job(context);
        apn_weights_free(weights);
        end_job(context);
    }
}

static void do_next_job(apunn_context *context)
{
    apn_weights *weights = next_unprepared(context);
    int probes = context->warm_up.probes_wanted;

    if (context->retired) {
        release_retired(context);
    } else if (context->warm_up.probes_done != probes) {
        begin_job(context);
        apn_device_probe(context);
        end_job(context);
        context->warm_up.probes_done = probes;
    } else if (context->state == APUNN_GPU_WARMING) {
        begin_job(context);
        apn_device_bring_up(context);
        end_job(context);
    } else if (weights) {
        weights->references++;
        begin_job(context);
        apn_device_prepare(context, weights);
        apn_weights_release(context, weights);
        end_job(context);
    } else {
        pthread_cond_wait(&context->changed, &context->lock);
    }
}

static void *warm_up_main(void *argument)
{
    apunn_context *context = argument;
    apn_thread_enter("apunn-warm-up", &context->thread_options);
    apn_float_mode_enter();

    pthread_mutex_lock(&context->lock);
    while (!context->closing) {
        do_next_job(context);
    }
    release_retired(context);
    begin_job(context);
    apn_gpu_close(context->gpu);
    end_job(context);

    context->warm_up.ended = true;
    bool abandoned = context->warm_up.abandoned;
    pthread_mutex_unlock(&context->lock);
    if (abandoned) {
        apn_context_free(context);
    }
    return NULL;
}

/* ---- Starting and stopping ---- */

static apunn_status start(apunn_context *context, bool to_probe)
{
    apunn_status status = APUNN_OK;
    pthread_mutex_lock(&context->lock);
    if (!context->warm_up.started) {
        status = apn_thread_start(&context->warm_up.thread, warm_up_main, context);
        context->warm_up.started = status == APUNN_OK;
        if (status == APUNN_OK) {
            context->state = APUNN_GPU_WARMING;
        }
    }
    if (status == APUNN_OK && to_probe) {
        context->warm_up.probes_wanted++;
        pthread_cond_broadcast(&context->changed);
    }
    pthread_mutex_unlock(&context->lock);

    if (status != APUNN_OK) {
        apn_context_announce(context, APUNN_GPU_OFF, "no warm-up: %s", apunn_last_error());
    }
    return status;
}

void apn_warm_up_after(apunn_context *context, double run_us)
{
    if (context->warm_up.started || context->state == APUNN_GPU_OFF) {
        return;
    }

    long long added_us = (long long)run_us + 1;
    double worked_ms = 1e-3 * (double)(atomic_fetch_add(&context->worked_us, added_us) + added_us);
    if (worked_ms >= context->options.warm_up_after_ms && !apn_context_inherited(context)) {
        start(context, false);
    }
}

/* A process that exits while a thread is in a driver may crash, so it is worth waiting for. */
bool apn_warm_up_stop(apunn_context *context)
{
    apn_warm_up *warm_up = &context->warm_up;
    apn_deadline deadline = apn_deadline_in(context->options.gpu_timeout_ms);
    if (!warm_up->started) {
        return true;
    }

    pthread_mutex_lock(&context->lock);
    context->closing = true;
    pthread_cond_broadcast(&context->changed);
    while (!warm_up->ended && !warm_up->stuck &&
           apn_deadline_wait(&deadline, &context->changed, &context->lock)) {
    }
    bool ended = warm_up->ended;
    pthread_mutex_unlock(&context->lock);

    if (!ended) {
        apn_log(&context->logger, APUNN_LOG_WARNING,
                "the context closes while a call of the OpenCL driver has not returned");
        apn_context_mute(context);
    }

    pthread_mutex_lock(&context->lock);
    pthread_t thread = warm_up->thread;
    ended = warm_up->ended;
    warm_up->abandoned = !ended;
    pthread_mutex_unlock(&context->lock);

    if (ended) {
        pthread_join(thread, NULL);
    } else {
        pthread_detach(thread);
    }
    return ended;
}

/* ---- Waiting ---- */

static bool has_no_job(const apunn_context *context)
{
    const apn_warm_up *warm_up = &context->warm_up;
    return !warm_up->busy && warm_up->probes_done == warm_up->probes_wanted &&
           context->state != APUNN_GPU_WARMING && !next_unprepared(context);
}

/* Waits until the thread has nothing to do, or has seen to `weights` if they are given. The
 * deadline starts anew at each of its steps. If it passes, the GPU is given up. */
static apunn_status await(apunn_context *context, const apn_weights *weights)
{
    double timeout_ms = context->options.gpu_timeout_ms + APN_COMPILE_ALLOWANCE_MS;
    apn_deadline deadline = apn_deadline_in(timeout_ms);
    unsigned steps = context->steps;
    bool stuck = false;

    pthread_mutex_lock(&context->lock);
    while (!stuck && !has_no_job(context) && !(weights && weights->gpu_tried)) {
        if (steps != context->steps) {
            steps = context->steps;
            deadline = apn_deadline_in(timeout_ms);
        }
        stuck = context->warm_up.stuck ||
                !apn_deadline_wait(&deadline, &context->changed, &context->lock);
    }
    context->warm_up.stuck |= stuck;
    pthread_mutex_unlock(&context->lock);

    if (stuck) {
        apn_set_message("the OpenCL driver did not answer within %.0f ms", timeout_ms);
        apn_context_abandon_gpu(context);
    }
    return stuck ? APUNN_ERROR_DEVICE : APUNN_OK;
}

/* `status` is the context's, and the context's reason its cause. */
static apunn_status read_outcome(apunn_context *context, const apunn_status *status)
{
    pthread_mutex_lock(&context->lock);
    apunn_status outcome = *status;
    if (outcome != APUNN_OK) {
        apn_set_message("%s", context->reason);
    }
    pthread_mutex_unlock(&context->lock);
    return outcome;
}

apunn_status apn_warm_up_now(apunn_context *context)
{
    APN_TRY(start(context, false));
    APN_TRY(await(context, NULL));
    return read_outcome(context, &context->absence);
}

void apn_warm_up_await(apunn_context *context, const apn_weights *weights)
{
    if (context->state == APUNN_GPU_READY) {
        assert(context->warm_up.started);
        await(context, weights);
    }
}

apunn_status apunn_context_wait(apunn_context *context)
{
    APN_GUARD_FLOAT_MODE;
    APN_TRY(apn_context_check(context));
    if (context->options.backend == APUNN_BACKEND_CPU) {
        return APUNN_OK;
    }

    /* A driver that blocks leaves a useless GPU, which is no error. */
    APN_TRY(start(context, false));
    if (context->state != APUNN_GPU_FAILED) {
        await(context, NULL);
    }
    return read_outcome(context, &context->refusal);
}

apunn_status apunn_context_probe(apunn_context *context)
{
    APN_GUARD_FLOAT_MODE;
    APN_TRY(apn_context_check(context));
    if (context->options.backend != APUNN_BACKEND_CPU) {
        APN_TRY(start(context, true));
        APN_TRY(await(context, NULL));
        APN_TRY(read_outcome(context, &context->refusal));
    }

    pthread_mutex_lock(&context->lock);
    bool measured = context->gpu;
    pthread_mutex_unlock(&context->lock);
    if (measured) {
        return APUNN_OK;
    }

    apn_figures figures = context->guess;
    APN_TRY(apn_probe(context, NULL, &figures));
    apn_context_publish(context, &figures);
    return APUNN_OK;
}
