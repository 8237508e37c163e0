/* A queue's two threads. The submitter makes the calls that enqueue and flush. The waiter follows
 * it and waits for the device, so that a wait is mostly over before the user asks for it, and never
 * holds the next submission up. */
#include "opencl/device.h"

#include "base/clock.h"
#include "base/deadline.h"
#include "base/numbers.h"

#include <assert.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

enum { SUBMITTER, WAITER };
enum { USUAL_PAYLOAD_BYTES = 768 };

/* A flush waits this long at most for the driver to take the commands. */
#define FLUSH_MS 1.0

/* Call with the lock held. The message is this thread's. */
static void note(apn_orders *orders, apunn_status status)
{
    if (status != APUNN_OK && orders->status == APUNN_OK) {
        snprintf(orders->failure, sizeof orders->failure, "%s", apunn_last_error());
        orders->status = status;
    }
}

static apunn_status check(const apn_gpu_queue *queue)
{
    if (queue->orders.status != APUNN_OK) {
        return apn_fail(queue->orders.status, "%s", queue->orders.failure);
    }
    return apn_check_alive(queue->gpu);
}

/* ---- The threads ---- */

static void enter_thread(const apn_gpu_queue *queue, const char *name)
{
    apn_thread_enter(name, &queue->gpu->options.threads);
    apn_float_mode_enter();
}

/* Call with the lock held; it is released. */
static void *end_thread(apn_orders *orders)
{
    orders->threads_ended++;
    pthread_cond_signal(&orders->to_user);
    pthread_mutex_unlock(&orders->lock);
    return NULL;
}

/* Issues the submission that follows *order, and leaves that at its last order. */
static apunn_status issue(apn_gpu_queue *queue, apn_order **order)
{
    apunn_status status = check(queue);
    bool enqueued = false;
    do {
        apn_order *next = *order = (*order)->next;
        if (status == APUNN_OK && !queue->gpu->hung) {
            next->queued_us = apn_now_us();
            status = next->call(queue, next->payload, &next->event);
            next->event = status == APUNN_OK ? next->event : NULL;
            enqueued |= next->event != NULL;
        }
    } while (!(*order)->ends_submission);

    cl_int code = enqueued && !queue->gpu->hung ? queue->gpu->cl.Flush(queue->commands) : 0;
    return status == APUNN_OK ? apn_cl_check(code, "clFlush") : status;
}

static void *submitter_main(void *argument)
{
    apn_gpu_queue *queue = argument;
    apn_orders *orders = &queue->orders;
    enter_thread(queue, "apunn-submit");

    pthread_mutex_lock(&orders->lock);
    sched_getaffinity(0, sizeof orders->cpus, &orders->cpus);
    while (!orders->closing) {
        if (orders->issued == orders->flushed) {
            orders->submitter = APN_SUBMITTER_ASLEEP;
            pthread_cond_wait(&orders->to_submitter, &orders->lock);

            /* A thread that the driver starts would inherit the one core. */
            if (orders->submitter == APN_SUBMITTER_CALLED) {
                sched_setaffinity(0, sizeof orders->cpus, &orders->cpus);
            }
            orders->submitter = APN_SUBMITTER_AWAKE;
            continue;
        }

        apn_order *order = orders->issued;
        pthread_mutex_unlock(&orders->lock);
        apunn_status status = issue(queue, &order);

        pthread_mutex_lock(&orders->lock);
        note(orders, status);
        orders->issued = order;
        pthread_cond_signal(&orders->to_waiter);
        if (orders->user_is_flushing) {
            pthread_cond_signal(&orders->to_user);
        }
    }

    void (*clean_up)(apn_gpu_queue *) = orders->clean_up;
    pthread_mutex_unlock(&orders->lock);
    if (clean_up) {
        clean_up(queue);
    }

    pthread_mutex_lock(&orders->lock);
    return end_thread(orders);
}

static void *waiter_main(void *argument)
{
    apn_gpu_queue *queue = argument;
    apn_orders *orders = &queue->orders;
    double idle_since_us = 0;
    enter_thread(queue, "apunn-wait");

    pthread_mutex_lock(&orders->lock);
    while (!orders->closing) {
        if (orders->retired == orders->issued) {
            pthread_cond_wait(&orders->to_waiter, &orders->lock);
            continue;
        }

        apn_order *first = orders->retired->next;
        apn_order *last = first;
        while (!last->ends_submission) {
            last = last->next;
        }
        pthread_mutex_unlock(&orders->lock);
        bool in_doubt = false;
        apunn_status status = apn_events_retire(queue, first, last, idle_since_us, &in_doubt);
        idle_since_us = apn_now_us();

        pthread_mutex_lock(&orders->lock);
        note(orders, status);
        orders->in_doubt |= in_doubt;
        orders->retired = last;
        if (last == orders->flushed) {
            /* A user that woke to find the lock held would have to sleep again. */
            pthread_mutex_unlock(&orders->lock);
            pthread_cond_signal(&orders->to_user);
            pthread_mutex_lock(&orders->lock);
        }
    }
    return end_thread(orders);
}

/* ---- Opening and closing ---- */

/* Call with the lock held, once every order is retired. */
static void start_afresh(apn_orders *orders)
{
    orders->posted = orders->flushed = orders->issued = orders->retired = &orders->start;
    orders->tagged = 0;
    apn_region_reset(&orders->memory);
}

apunn_status apn_orders_open(apn_gpu_queue *queue, size_t room)
{
    apn_orders *orders = &queue->orders;
    pthread_mutex_init(&orders->lock, NULL);
    pthread_cond_init(&orders->to_submitter, NULL);
    pthread_cond_init(&orders->to_waiter, NULL);
    apn_condition_init(&orders->to_user);
    orders->users_core = -1;

    bool has_room = apn_region_alloc_raw(&orders->memory, room, USUAL_PAYLOAD_BYTES);
    start_afresh(orders);
    if (!has_room) {
        return APUNN_ERROR_MEMORY;
    }
    APN_TRY(apn_buffer_grow(&orders->timings, room, sizeof(apn_gpu_timing)));

    void *(*const entries[])(void *) = {[SUBMITTER] = submitter_main, [WAITER] = waiter_main};
    for (size_t index = 0; index < APN_COUNT(entries); index++) {
        APN_TRY(apn_thread_start(&orders->threads[index], entries[index], queue));
        orders->thread_count++;
    }
    return APUNN_OK;
}

bool apn_orders_close(apn_gpu_queue *queue, void (*clean_up)(apn_gpu_queue *queue))
{
    apn_orders *orders = &queue->orders;
    apn_gpu *gpu = queue->gpu;
    apn_deadline deadline = apn_deadline_in(gpu->options.timeout_ms);

    pthread_mutex_lock(&orders->lock);
    assert(gpu->hung || orders->retired == orders->flushed);
    bool is_unused = !gpu->hung && !orders->in_doubt;
    orders->clean_up = is_unused ? clean_up : NULL;
    orders->closing = true;
    pthread_cond_signal(&orders->to_submitter);
    pthread_cond_signal(&orders->to_waiter);

    while (orders->threads_ended < orders->thread_count && !gpu->hung) {
        if (!apn_deadline_wait(&deadline, &orders->to_user, &orders->lock)) {
            gpu->hung = true;
        }
    }
    bool ended = orders->threads_ended == orders->thread_count;
    pthread_mutex_unlock(&orders->lock);

    for (int index = 0; index < orders->thread_count; index++) {
        if (ended) {
            pthread_join(orders->threads[index], NULL);
        } else {
            pthread_detach(orders->threads[index]);
        }
    }
    if (!ended || !is_unused) {
        return false;
    }

    pthread_cond_destroy(&orders->to_submitter);
    pthread_cond_destroy(&orders->to_waiter);
    pthread_cond_destroy(&orders->to_user);
    pthread_mutex_destroy(&orders->lock);
    apn_region_free(&orders->memory);
    apn_buffer_free(&orders->timings);
    return true;
}

/* ---- The user's side ---- */

apunn_status apn_queue_post(apn_gpu_queue *queue, apn_order_call *call, const void *payload,
                            size_t size, int tag, bool joined)
{
    apn_orders *orders = &queue->orders;
    APN_TRY(check(queue));

    if (tag >= 0) {
        APN_TRY(apn_buffer_grow(&orders->timings, orders->timing_count + ++orders->tagged,
                                sizeof(apn_gpu_timing)));
    }

    apn_order *order = apn_region_alloc_raw(&orders->memory, 1, sizeof *order);
    void *copy = order ? apn_region_alloc_raw(&orders->memory, size, 1) : NULL;
    if (!copy) {
        return APUNN_ERROR_MEMORY;
    }

    *order = (apn_order){.call = call, .tag = tag, .joined = joined};
    order->payload = size ? memcpy(copy, payload, size) : NULL;
    orders->posted = orders->posted->next = order;
    return APUNN_OK;
}

apunn_status apn_queue_run(apn_gpu_queue *queue, apn_order_call *call, const void *payload,
                           size_t size)
{
    APN_TRY(apn_queue_post(queue, call, payload, size, APN_UNTAGGED, false));
    return apn_gpu_wait(queue, queue->gpu->options.timeout_ms);
}

/* Left alone, the system wakes each thread on an idle core. The submitter would take the place of
 * the driver's own thread, which would then settle beside the user's work; and the waiter would
 * take the user's core, and so push the user to a cold one. So the submitter is called to this
 * core, which the user is about to leave to it, and the waiter is kept off it. Call with the lock
 * held. */
static void place_threads(apn_orders *orders)
{
    int core = sched_getcpu();
    if (orders->submitter != APN_SUBMITTER_ASLEEP || core < 0 || !CPU_ISSET(core, &orders->cpus) ||
        CPU_COUNT(&orders->cpus) == 1) {
        return;
    }

    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(core, &cpus);
    pthread_setaffinity_np(orders->threads[SUBMITTER], sizeof cpus, &cpus);
    orders->submitter = APN_SUBMITTER_CALLED;

    if (core != orders->users_core) {
        CPU_XOR(&cpus, &cpus, &orders->cpus);
        pthread_setaffinity_np(orders->threads[WAITER], sizeof cpus, &cpus);
        orders->users_core = core;
    }
}

/* False if nothing has been posted since the last time. Only the user writes `flushed`. */
static bool hand_to_submitter(apn_orders *orders)
{
    if (orders->posted == orders->flushed) {
        return false;
    }

    orders->posted->ends_submission = true;
    pthread_mutex_lock(&orders->lock);
    orders->flushed = orders->posted;
    place_threads(orders);
    pthread_mutex_unlock(&orders->lock);
    pthread_cond_signal(&orders->to_submitter);
    return true;
}

apunn_status apn_gpu_flush(apn_gpu_queue *queue)
{
    apn_orders *orders = &queue->orders;
    APN_TRY(check(queue));
    if (!hand_to_submitter(orders)) {
        return APUNN_OK;
    }

    /* The caller is about to occupy every core, and the submitter would wait milliseconds for one.
     */
    apn_deadline deadline = apn_deadline_in(FLUSH_MS);
    pthread_mutex_lock(&orders->lock);
    orders->user_is_flushing = true;
    while (orders->issued != orders->flushed &&
           apn_deadline_wait(&deadline, &orders->to_user, &orders->lock)) {
    }
    orders->user_is_flushing = false;
    pthread_mutex_unlock(&orders->lock);
    return APUNN_OK;
}

static void gather_timings(apn_orders *orders)
{
    apn_gpu_timing *timings = orders->timings.data;
    for (const apn_order *order = &orders->start; order != orders->posted;) {
        order = order->next;
        if (order->tag >= 0 && !order->joined) {
            timings[orders->timing_count++] = (apn_gpu_timing){order->tag, order->start_us, 0};
        }
        if (order->tag >= 0) {
            assert(orders->timing_count > 0);
            timings[orders->timing_count - 1].end_us = order->end_us;
        }
    }
}

apunn_status apn_gpu_wait(apn_gpu_queue *queue, double timeout_ms)
{
    apn_orders *orders = &queue->orders;
    if (orders->posted == &orders->start || queue->gpu->hung) {
        return check(queue);
    }

    timeout_ms += queue->may_compile ? APN_COMPILE_ALLOWANCE_MS : 0;
    queue->may_compile = false;
    apn_deadline deadline = apn_deadline_in(timeout_ms);
    hand_to_submitter(orders);

    pthread_mutex_lock(&orders->lock);
    while (orders->retired != orders->flushed && !queue->gpu->hung) {
        if (!apn_deadline_wait(&deadline, &orders->to_user, &orders->lock)) {
            note(orders,
                 apn_fail(APUNN_ERROR_DEVICE, "the GPU did not answer within %.0f ms", timeout_ms));
            queue->gpu->hung = true;
        }
    }

    apunn_status status = check(queue);
    if (status == APUNN_OK) {
        gather_timings(orders);
    }
    if (orders->retired == orders->flushed) {
        start_afresh(orders);
    }
    pthread_mutex_unlock(&orders->lock);
    return status;
}

const apn_gpu_timing *apn_gpu_timings(apn_gpu_queue *queue, int *count)
{
    *count = (int)queue->orders.timing_count;
    queue->orders.timing_count = 0;
    return queue->orders.timings.data;
}
