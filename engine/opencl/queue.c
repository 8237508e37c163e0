/* Opens and closes a runner's queue. */
#include "opencl/device.h"

#include <assert.h>
#include <stdio.h>

/* Queues that a failed device or a blocked thread may still use. They stay for the life of the
 * process. */
static _Atomic(apn_gpu_queue *) abandoned;

static apunn_status create_commands(const apn_gpu *gpu, cl_command_queue_properties properties,
                                    cl_command_queue *commands)
{
    cl_int code;
    *commands = gpu->cl.CreateCommandQueue(gpu->context, gpu->facts.id, properties, &code);
    return apn_cl_check(code, "clCreateCommandQueue");
}

static apunn_status set_up(apn_gpu_queue *queue, const void *prepared, cl_event *event)
{
    (void)event;
    APN_TRY(create_commands(queue->gpu, 0, &queue->untimed_commands));
    if (queue->launcher_count > 0) {
        APN_TRY(create_commands(queue->gpu, CL_QUEUE_PROFILING_ENABLE, &queue->timed_commands));
    }
    return apn_launchers_open(queue, prepared);
}

static void clean_up(apn_gpu_queue *queue)
{
    apn_launchers_close(queue);
    apn_buffers_release(queue);
    if (queue->timed_commands) {
        queue->gpu->cl.ReleaseCommandQueue(queue->timed_commands);
    }
    if (queue->untimed_commands) {
        queue->gpu->cl.ReleaseCommandQueue(queue->untimed_commands);
    }
}

static apunn_status start(apn_gpu_queue *queue, apn_gpu_sequence *const *prepared)
{
    /* Room for several commands for each sequence, so that later frames need no more. */
    size_t room = 16;
    for (int index = 0; index < queue->launcher_count; index++) {
        room += prepared[index] ? 4 : 0;
    }

    APN_TRY(apn_orders_open(queue, room));
    APN_TRY(apn_queue_run(queue, set_up, prepared,
                          (size_t)queue->launcher_count * sizeof(apn_gpu_sequence *)));
    apn_gpu_set_timed(queue, queue->launcher_count > 0);
    return APUNN_OK;
}

apunn_status apn_gpu_queue_open(apn_gpu *gpu, apn_gpu_sequence *const *prepared, int count,
                                apn_gpu_queue **queue)
{
    *queue = NULL;
    APN_TRY(apn_check_alive(gpu));

    *queue = apn_alloc(1, sizeof **queue);
    if (!*queue) {
        return APUNN_ERROR_MEMORY;
    }
    (*queue)->gpu = gpu;
    (*queue)->launcher_count = count;

    apunn_status status = start(*queue, prepared);
    if (status != APUNN_OK) {
        apn_gpu_queue_close(*queue);
        *queue = NULL;
    }
    return status;
}

/* Leaves the caller's message as it is. */
static void drain(apn_gpu_queue *queue)
{
    char message[APN_MESSAGE_BYTES];
    snprintf(message, sizeof message, "%s", apunn_last_error());

    for (apn_gpu_buffer *buffer = queue->buffers; buffer; buffer = buffer->next) {
        apn_gpu_hand_over(queue, buffer, 0, APN_ACCESS_DEVICE);
    }
    apn_gpu_wait(queue, queue->gpu->options.timeout_ms);
    apn_set_message("%s", message);
}

void apn_gpu_queue_close(apn_gpu_queue *queue)
{
    if (!queue) {
        return;
    }

    drain(queue);
    if (apn_orders_close(queue, clean_up)) {
        apn_free(queue);
    } else {
        queue->next_abandoned = atomic_exchange(&abandoned, queue);
    }
}

void apn_gpu_set_timed(apn_gpu_queue *queue, bool timed)
{
    /* A failed queue may have orders left, whose calls read `commands`. */
    if (queue->gpu->hung) {
        return;
    }

    assert(queue->orders.posted == &queue->orders.start);
    queue->timed = timed;
    queue->commands = timed ? queue->timed_commands : queue->untimed_commands;
}
