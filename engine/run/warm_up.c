/* The warm-up thread: brings the device up and prepares each model for it while the CPU answers. */
#include "run/context.h"

/* Call with the lock held. */
static apn_weights *next_unprepared(const apunn_context *context)
{
    apn_weights *weights = context->state == APUNN_GPU_READY ? context->weights : NULL;
    while (weights && weights->gpu_tried) {
        weights = weights->next;
    }
    return weights;
}

static void *warm_up_main(void *argument)
{
    apunn_context *context = argument;
    apn_thread_enter("apunn-warm-up", &context->thread_options);
    apn_float_mode_enter();

    /* The starter holds the lock until it has set the state. In any other state, a probe has
     * already settled what becomes of the device. */
    pthread_mutex_lock(&context->lock);
    bool warming = context->state == APUNN_GPU_WARMING;
    pthread_mutex_unlock(&context->lock);
    if (warming) {
        apn_device_bring_up(context);
    }

    pthread_mutex_lock(&context->lock);
    while (!context->closing) {
        apn_weights *weights = next_unprepared(context);
        if (!weights) {
            pthread_cond_wait(&context->changed, &context->lock);
            continue;
        }

        weights->references++;
        pthread_mutex_unlock(&context->lock);
        apn_device_prepare(context, weights);
        apn_weights_release(context, weights);
        pthread_mutex_lock(&context->lock);
    }
    pthread_mutex_unlock(&context->lock);
    return NULL;
}

static apunn_status start(apunn_context *context)
{
    apunn_status status = APUNN_OK;
    pthread_mutex_lock(&context->lock);
    if (!context->has_thread && context->options.backend == APUNN_BACKEND_AUTO) {
        status = apn_thread_start(&context->warm_up_thread, warm_up_main, context);
        context->has_thread = status == APUNN_OK;
        if (context->has_thread && context->state == APUNN_GPU_WAITING) {
            context->state = APUNN_GPU_WARMING;
        }
    }
    pthread_mutex_unlock(&context->lock);

    if (status != APUNN_OK) {
        apn_context_announce(context, APUNN_GPU_OFF, "no warm-up: %s", apunn_last_error());
    }
    return status;
}

void apn_warm_up_after(apunn_context *context, double run_us)
{
    if (context->has_thread || context->options.backend != APUNN_BACKEND_AUTO ||
        context->state == APUNN_GPU_OFF) {
        return;
    }

    long long added_us = (long long)run_us + 1;
    double worked_ms = 1e-3 * (double)(atomic_fetch_add(&context->worked_us, added_us) + added_us);
    if (worked_ms >= context->options.warm_up_after_ms && !apn_context_inherited(context)) {
        start(context);
    }
}

void apn_warm_up_stop(apunn_context *context)
{
    pthread_mutex_lock(&context->lock);
    context->closing = true;
    pthread_cond_broadcast(&context->changed);
    pthread_mutex_unlock(&context->lock);

    if (context->has_thread) {
        pthread_join(context->warm_up_thread, NULL);
    }
}

apunn_status apunn_context_wait(apunn_context *context)
{
    APN_GUARD_FLOAT_MODE;
    APN_TRY(apn_context_check(context));
    APN_TRY(start(context));

    pthread_mutex_lock(&context->lock);
    while (context->state == APUNN_GPU_WARMING || next_unprepared(context)) {
        pthread_cond_wait(&context->changed, &context->lock);
    }
    apunn_status status = context->refusal;
    if (status != APUNN_OK) {
        apn_set_message("%s", context->reason);
    }
    pthread_mutex_unlock(&context->lock);
    return status;
}
