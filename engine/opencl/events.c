/* Keeps a queue's pending commands, waits for them with a deadline, and reads their times. */
#include "opencl/device.h"

#include "base/clock.h"
#include "base/numbers.h"

typedef struct command {
    cl_event event;
    int tag;
    bool joined;
    double queued_us;
} command;

/* A driver may call back late or not at all, so a sleeper also looks for itself this often. */
#define POLL_US 2000.0

/* Drivers may compile at a kernel's first launch, so that wait is given this much longer. */
#define COMPILE_ALLOWANCE_MS 30000.0

/* One bell serves the process, so a callback needs nothing that a closed queue could have freed.
 * Sleepers that it wakes for another queue's sake just look and sleep again. */
static struct {
    pthread_once_t once;
    pthread_mutex_t lock;
    pthread_cond_t rung;
    unsigned rings;
} bell = {.once = PTHREAD_ONCE_INIT, .lock = PTHREAD_MUTEX_INITIALIZER};

static void start_bell(void)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&bell.rung, &attributes);
    pthread_condattr_destroy(&attributes);
}

static void CL_CALLBACK ring_bell(cl_event event, cl_int state, void *user)
{
    (void)event, (void)state, (void)user;
    pthread_mutex_lock(&bell.lock);
    bell.rings++;
    pthread_mutex_unlock(&bell.lock);
    pthread_cond_broadcast(&bell.rung);
}

/* Sleeps until `until_us`, unless the bell has rung since `heard`. Returns its count of rings. */
static unsigned listen_for_bell(unsigned heard, double until_us)
{
    int64_t microseconds = (int64_t)until_us;
    struct timespec until = {(time_t)(microseconds / 1000000),
                             (long)(microseconds % 1000000) * 1000};

    pthread_mutex_lock(&bell.lock);
    if (bell.rings == heard && until_us > 0) {
        pthread_cond_timedwait(&bell.rung, &bell.lock, &until);
    }
    heard = bell.rings;
    pthread_mutex_unlock(&bell.lock);
    return heard;
}

/* CL_COMPLETE, a positive state on the way there, or a negative error. */
static apunn_status read_state(const apn_gpu *gpu, cl_event event, cl_int *state)
{
    return apn_cl_check(
        gpu->cl.GetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof *state, state, NULL),
        "clGetEventInfo");
}

static apunn_status await(apn_gpu *gpu, cl_event event, double timeout_ms)
{
    double deadline = apn_now_us() + timeout_ms * 1000;
    cl_int state;
    APN_TRY(read_state(gpu, event, &state));
    if (state <= CL_COMPLETE) {
        return APUNN_OK;
    }

    pthread_once(&bell.once, start_bell);
    unsigned heard = listen_for_bell(0, 0);
    APN_TRY(apn_cl_check(gpu->cl.SetEventCallback(event, CL_COMPLETE, ring_bell, NULL),
                         "clSetEventCallback"));

    while (state > CL_COMPLETE) {
        double now = apn_now_us();
        heard = listen_for_bell(heard, APN_MIN(now + POLL_US, deadline));
        APN_TRY(read_state(gpu, event, &state));

        if (state > CL_COMPLETE && now >= deadline) {
            gpu->hung = true;
            return apn_fail(APUNN_ERROR_DEVICE, "the GPU did not answer within %.0f ms",
                            timeout_ms);
        }
    }
    return APUNN_OK;
}

apunn_status apn_command_begin(apn_gpu_queue *queue, cl_event **event)
{
    if (queue->failed || queue->gpu->hung) {
        return apn_fail(APUNN_ERROR_DEVICE, "the GPU has failed before");
    }

    /* Room for several commands for each layer at once, so that later frames need no more. */
    size_t room = APN_MAX(queue->pending_count + 1, 4 * (size_t)queue->launcher_count + 16);
    APN_TRY(apn_buffer_grow(&queue->pending, room, sizeof(command)));
    APN_TRY(apn_buffer_grow(&queue->timings,
                            APN_MAX(room, queue->timing_count + queue->pending_count + 1),
                            sizeof(apn_gpu_timing)));

    command *next = (command *)queue->pending.data + queue->pending_count;
    *next = (command){.queued_us = apn_now_us()};
    *event = &next->event;
    return APUNN_OK;
}

apunn_status apn_command_end(apn_gpu_queue *queue, cl_int code, const char *call, int tag,
                             bool joined)
{
    if (code != CL_SUCCESS) {
        queue->failed = true;
        return apn_cl_check(code, call);
    }

    command *last = (command *)queue->pending.data + queue->pending_count++;
    last->tag = tag;
    last->joined = joined;
    return APUNN_OK;
}

/* Some drivers give no times. Mesa 22's rusticl gives 0 to 3 ns, as no running clock would. */
static bool read_time(const apn_gpu *gpu, const command *done, cl_profiling_info what,
                      cl_ulong *time)
{
    return gpu->cl.GetEventProfilingInfo(done->event, what, sizeof *time, time, NULL) ==
               CL_SUCCESS &&
           *time > 3;
}

static void add_timing(apn_gpu_queue *queue, const command *done, double start_us, double end_us)
{
    apn_gpu_timing *timings = queue->timings.data;
    if (!done->joined) {
        timings[queue->timing_count++] = (apn_gpu_timing){done->tag, start_us, end_us};
    }
    timings[queue->timing_count - 1].end_us = end_us;
}

/* The device's clock is tied to ours by the moment at which the first timed command was queued. */
static bool record_device_times(apn_gpu_queue *queue)
{
    const command *commands = queue->pending.data;
    const command *first = NULL;
    cl_ulong origin = 0;

    for (const command *done = commands; done < commands + queue->pending_count; done++) {
        if (done->tag < 0) {
            continue;
        }

        cl_ulong start, end;
        if ((!first && !read_time(queue->gpu, done, CL_PROFILING_COMMAND_QUEUED, &origin)) ||
            !read_time(queue->gpu, done, CL_PROFILING_COMMAND_START, &start) ||
            !read_time(queue->gpu, done, CL_PROFILING_COMMAND_END, &end)) {
            return false;
        }

        first = first ? first : done;
        add_timing(queue, done, first->queued_us + (double)(int64_t)(start - origin) / 1000,
                   first->queued_us + (double)(int64_t)(end - origin) / 1000);
    }
    return true;
}

/* Shares the time since the first command out evenly, which never flatters the device. */
static void record_host_times(apn_gpu_queue *queue)
{
    const command *commands = queue->pending.data;
    int timed = 0;
    for (size_t index = 0; index < queue->pending_count; index++) {
        timed += commands[index].tag >= 0;
    }

    double start_us = commands[0].queued_us;
    double share_us = (apn_now_us() - start_us) / timed;
    for (size_t index = 0; index < queue->pending_count; index++) {
        if (commands[index].tag >= 0) {
            add_timing(queue, &commands[index], start_us, start_us + share_us);
            start_us += share_us;
        }
    }
}

static void record_timings(apn_gpu_queue *queue)
{
    size_t earlier = queue->timing_count;
    if (!record_device_times(queue)) {
        queue->timing_count = earlier;
        record_host_times(queue);
    }
}

static void release_events(apn_gpu_queue *queue)
{
    const command *commands = queue->pending.data;
    for (size_t index = 0; index < queue->pending_count; index++) {
        queue->gpu->cl.ReleaseEvent(commands[index].event);
    }
    queue->pending_count = 0;
}

bool apn_commands_retire(apn_gpu_queue *queue)
{
    const command *commands = queue->pending.data;
    for (size_t index = 0; index < queue->pending_count; index++) {
        cl_int state = CL_RUNNING;
        queue->gpu->cl.GetEventInfo(commands[index].event, CL_EVENT_COMMAND_EXECUTION_STATUS,
                                    sizeof state, &state, NULL);
        if (state > CL_COMPLETE) {
            return false;
        }
    }

    release_events(queue);
    return true;
}

apunn_status apn_gpu_flush(apn_gpu_queue *queue)
{
    if (queue->failed || queue->gpu->hung) {
        return apn_fail(APUNN_ERROR_DEVICE, "the GPU has failed before");
    }

    cl_int code = queue->pending_count ? queue->gpu->cl.Flush(queue->commands) : CL_SUCCESS;
    queue->failed = code != CL_SUCCESS;
    return apn_cl_check(code, "clFlush");
}

static apunn_status finish(apn_gpu_queue *queue, double timeout_ms)
{
    const command *commands = queue->pending.data;
    timeout_ms += queue->may_compile ? COMPILE_ALLOWANCE_MS : 0;
    queue->may_compile = false;
    APN_TRY(await(queue->gpu, commands[queue->pending_count - 1].event, timeout_ms));

    /* A driver need not pass a command's failure on to the next. */
    for (size_t index = 0; index < queue->pending_count; index++) {
        cl_int state;
        APN_TRY(read_state(queue->gpu, commands[index].event, &state));
        APN_TRY(apn_cl_check(APN_MIN(state, CL_SUCCESS), "a command on the GPU"));
    }

    record_timings(queue);
    release_events(queue);
    return APUNN_OK;
}

apunn_status apn_gpu_wait(apn_gpu_queue *queue, double timeout_ms)
{
    APN_TRY(apn_gpu_flush(queue));
    apunn_status status = queue->pending_count ? finish(queue, timeout_ms) : APUNN_OK;
    queue->failed = status != APUNN_OK;
    return status;
}

const apn_gpu_timing *apn_gpu_timings(apn_gpu_queue *queue, int *count)
{
    *count = (int)queue->timing_count;
    queue->timing_count = 0;
    return queue->timings.data;
}
