/* Waits for commands without spinning a core, checks them, and reads their times. */
#include "opencl/device.h"

#include "base/clock.h"
#include "base/numbers.h"

#include <unistd.h>

/* A wait has spun if it took this much of the CPU, and half of its own length. One such wait may be
 * an accident. */
#define SPIN_US 500.0
enum { SPINS_TO_BE_SURE = 2 };

/* A nap is this share of the wait so far, which bounds what it can add to it. */
#define NAP_SHARE (1.0 / 32)
#define SHORTEST_NAP_US 25.0
#define LONGEST_NAP_US 1000.0

/* The order after `order` among those up to `last`, whose own successor is not the waiter's yet. */
static apn_order *after(const apn_order *order, const apn_order *last)
{
    return order == last ? NULL : order->next;
}

/* ---- Waiting ---- */

/* CL_COMPLETE, a positive state on the way there, or a negative error. */
static apunn_status read_state(const apn_gpu *gpu, cl_event event, cl_int *state)
{
    return apn_cl_check(
        gpu->cl.GetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof *state, state, NULL),
        "clGetEventInfo");
}

static apunn_status nap_until_complete(const apn_gpu *gpu, cl_event event)
{
    double start_us = apn_now_us();
    while (true) {
        cl_int state;
        APN_TRY(apn_check_alive(gpu));
        APN_TRY(read_state(gpu, event, &state));
        if (state <= CL_COMPLETE) {
            return APUNN_OK;
        }

        double nap_us = NAP_SHARE * (apn_now_us() - start_us);
        usleep((useconds_t)APN_CLAMP(nap_us, SHORTEST_NAP_US, LONGEST_NAP_US));
    }
}

/* Only clWaitForEvents makes a command's results visible to the CPU, so every wait ends in it. But
 * Intel's driver and others spin in it, or in the thread that serves an event's callback. They are
 * asked only once the event is complete. */
static apunn_status await(apn_gpu *gpu, cl_event event, cl_int *code)
{
    if (gpu->facts.intel_gpu || gpu->spins >= SPINS_TO_BE_SURE) {
        APN_TRY(nap_until_complete(gpu, event));
    }
    APN_TRY(apn_check_alive(gpu));

    double start_us = apn_now_us();
    double worked_us = apn_thread_time_us();
    *code = gpu->cl.WaitForEvents(1, &event);

    double waited_us = apn_now_us() - start_us;
    if (waited_us > SPIN_US && apn_thread_time_us() - worked_us > APN_MAX(SPIN_US, waited_us / 2)) {
        gpu->spins++;
    }

    return apn_check_alive(gpu);
}

/* A driver need not pass a command's failure on to the next, nor stop the others because of it. */
static apunn_status check_commands(const apn_gpu *gpu, const apn_order *first,
                                   const apn_order *last, bool *all_ended)
{
    cl_int error = CL_SUCCESS;
    bool running = false;
    for (const apn_order *order = first; order; order = after(order, last)) {
        cl_int state = CL_COMPLETE;
        if (order->event) {
            APN_TRY(read_state(gpu, order->event, &state));
        }
        running |= state > CL_COMPLETE;
        error = error ? error : APN_MIN(state, CL_SUCCESS);
    }

    *all_ended = !error || !running;
    return apn_cl_check(error, "a command on the GPU");
}

/* ---- Times ---- */

/* Some drivers give no times. Mesa 22's rusticl gives 0 to 3 ns, as no running clock would. */
static bool read_time(const apn_gpu *gpu, const apn_order *order, cl_profiling_info what,
                      cl_ulong *time)
{
    return gpu->cl.GetEventProfilingInfo(order->event, what, sizeof *time, time, NULL) ==
               CL_SUCCESS &&
           *time > 3;
}

/* The device's clock is tied to ours by the moment at which the first timed command was queued. */
static bool record_device_times(const apn_gpu *gpu, apn_order *first, const apn_order *last)
{
    const apn_order *anchor = NULL;
    cl_ulong origin = 0;

    for (apn_order *order = first; order; order = after(order, last)) {
        if (order->tag < 0 || !order->event) {
            continue;
        }

        cl_ulong start, end;
        if ((!anchor && !read_time(gpu, order, CL_PROFILING_COMMAND_QUEUED, &origin)) ||
            !read_time(gpu, order, CL_PROFILING_COMMAND_START, &start) ||
            !read_time(gpu, order, CL_PROFILING_COMMAND_END, &end)) {
            return false;
        }

        anchor = anchor ? anchor : order;
        order->start_us = anchor->queued_us + (double)(int64_t)(start - origin) / 1000;
        order->end_us = anchor->queued_us + (double)(int64_t)(end - origin) / 1000;
    }
    return true;
}

/* Shares the time since the device could start out evenly, which never flatters it. */
static void record_host_times(apn_order *first, const apn_order *last, double idle_since_us)
{
    int timed = 0;
    for (const apn_order *order = first; order; order = after(order, last)) {
        timed += order->tag >= 0;
    }

    double start_us = APN_MAX(first->queued_us, idle_since_us);
    double share_us = (apn_now_us() - start_us) / timed;
    for (apn_order *order = first; order; order = after(order, last)) {
        if (order->tag >= 0) {
            order->start_us = start_us;
            order->end_us = start_us += share_us;
        }
    }
}

apunn_status apn_events_retire(const apn_gpu_queue *queue, apn_order *first, const apn_order *last,
                               double idle_since_us, bool *in_doubt)
{
    apn_gpu *gpu = queue->gpu;
    cl_event final = NULL;
    for (const apn_order *order = first; order; order = after(order, last)) {
        final = order->event ? order->event : final;
    }
    if (!final) {
        return APUNN_OK;
    }

    bool all_ended = false;
    cl_int code = CL_SUCCESS;
    apunn_status status = await(gpu, final, &code);
    if (status == APUNN_OK &&
        (code == CL_SUCCESS || code == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)) {
        status = check_commands(gpu, first, last, &all_ended);
    }
    if (status == APUNN_OK) {
        status = apn_cl_check(code, "clWaitForEvents");
    }
    if (status == APUNN_OK && !(queue->timed && record_device_times(gpu, first, last))) {
        record_host_times(first, last, idle_since_us);
    }

    *in_doubt = !all_ended;
    for (const apn_order *order = first; order && !gpu->hung; order = after(order, last)) {
        if (order->event) {
            gpu->cl.ReleaseEvent(order->event);
        }
    }
    return status;
}
