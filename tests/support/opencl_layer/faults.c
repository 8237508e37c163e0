/* Faults on demand: calls that fail, block or crash, launches that are slow, late or hung, a lost
 * device.
 */
#include "layer.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LATE_US = 2000 };

/* Countdowns strike on reaching 1, and are off at 0. */
typedef struct fault_plan {
    long until_failure, failures;
    cl_int error;
    long until_hold, until_hang, until_loss;
    bool holding, late, lost, corrupting;
    char failing[64], held[64], corrupted[64];
    cl_event gate; /* what a hung or late launch waits for */
    const char *struck;
} fault_plan;

static fault_plan plan;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t released = PTHREAD_COND_INITIALIZER;
static cl_api_clEnqueueNDRangeKernel next_launch;
static long delay_us;
static const char *crash_manner;

static bool strikes(long *countdown, const char *victim)
{
    if (*countdown == 0 || --*countdown > 0) {
        return false;
    }
    plan.struck = victim;
    return true;
}

static void arm(long *countdown, long number)
{
    pthread_mutex_lock(&lock);
    *countdown = number;
    pthread_mutex_unlock(&lock);
}

void rig_fail_calls(const char *function, long first, long count, int error)
{
    pthread_mutex_lock(&lock);
    snprintf(plan.failing, sizeof plan.failing, "%s", function);
    plan.until_failure = first;
    plan.failures = count;
    plan.error = error;
    pthread_mutex_unlock(&lock);
}

void rig_hold_call(const char *function, long number)
{
    pthread_mutex_lock(&lock);
    snprintf(plan.held, sizeof plan.held, "%s", function);
    plan.until_hold = number;
    pthread_mutex_unlock(&lock);
}

void rig_hang_launch(long number)
{
    arm(&plan.until_hang, number);
}

void rig_start_late(void)
{
    pthread_mutex_lock(&lock);
    plan.late = true;
    pthread_mutex_unlock(&lock);
}

void rig_lose_device(long number)
{
    arm(&plan.until_loss, number);
}

void rig_corrupt(const char *kernel)
{
    pthread_mutex_lock(&lock);
    plan.corrupting = true;
    snprintf(plan.corrupted, sizeof plan.corrupted, "%s", kernel);
    pthread_mutex_unlock(&lock);
}

const char *rig_struck(void)
{
    pthread_mutex_lock(&lock);
    const char *struck = plan.struck;
    pthread_mutex_unlock(&lock);
    return struck;
}

static void open_gate(cl_event gate)
{
    if (gate) {
        driver->clSetUserEventStatus(gate, CL_COMPLETE);
        driver->clReleaseEvent(gate);
    }
}

void rig_reset(void)
{
    pthread_mutex_lock(&lock);
    cl_event gate = plan.gate;
    plan = (fault_plan){0};
    pthread_cond_broadcast(&released);
    pthread_mutex_unlock(&lock);
    open_gate(gate);
    reset_speed();
}

static void *exit_now(void *unused)
{
    (void)unused;
    exit(EXIT_FAILURE);
}

static void crash(const char *how)
{
    pthread_t thread;
    if (strcmp(how, "abort") == 0) {
        abort();
    } else if (strcmp(how, "exit") == 0) {
        exit_now(NULL);
    } else if (strcmp(how, "exit-elsewhere") == 0) {
        pthread_create(&thread, NULL, exit_now, NULL);
    } else {
        puts("hanging");
        fflush(stdout);
    }

    while (true) {
        pause();
    }
}

static bool is_meant(const char *wanted, const char *function)
{
    return !wanted[0] || strcmp(wanted, function) == 0;
}

cl_int fault_for_call(const char *function)
{
    if (crash_manner && strcmp(function, "clBuildProgram") == 0) {
        crash(crash_manner);
    }

    cl_int error = CL_SUCCESS;
    pthread_mutex_lock(&lock);

    if (is_meant(plan.failing, function) && strikes(&plan.until_failure, function)) {
        error = plan.error;
        plan.until_failure = --plan.failures > 0;
    }
    if (is_meant(plan.held, function) && strikes(&plan.until_hold, function)) {
        plan.holding = true;
        while (plan.holding) {
            pthread_cond_wait(&released, &lock);
        }
    }

    pthread_mutex_unlock(&lock);
    return error;
}

bool fault_corrupts(const char *kernel)
{
    pthread_mutex_lock(&lock);
    bool corrupts = plan.corrupting && strstr(kernel, plan.corrupted);
    if (corrupts) {
        plan.struck = "results";
    }
    pthread_mutex_unlock(&lock);
    return corrupts;
}

static bool is_lost(void)
{
    pthread_mutex_lock(&lock);
    bool lost = plan.lost;
    pthread_mutex_unlock(&lock);
    return lost;
}

/* Call with the lock held. */
static void close_gate(cl_command_queue queue)
{
    cl_context context = NULL;
    driver->clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, NULL);
    plan.gate = plan.gate ? plan.gate : driver->clCreateUserEvent(context, NULL);
    driver->clEnqueueBarrierWithWaitList(queue, 1, &plan.gate, NULL);
}

static void start_late_launches(void)
{
    pthread_mutex_lock(&lock);
    cl_event gate = plan.late ? plan.gate : NULL;
    plan.gate = plan.late ? NULL : plan.gate;
    pthread_mutex_unlock(&lock);

    /* The engine asks from a thread of its own as soon as it has submitted. */
    if (gate) {
        usleep(LATE_US);
    }
    open_gate(gate);
}

static cl_int launch(LAUNCH_PARAMETERS)
{
    if (delay_us > 0) {
        usleep(delay_us);
    }

    pthread_mutex_lock(&lock);
    if (strikes(&plan.until_hang, "launch") || plan.late) {
        close_gate(queue);
    }
    plan.lost |= strikes(&plan.until_loss, "launch");
    pthread_mutex_unlock(&lock);

    if (is_lost()) {
        return driver->clEnqueueMarkerWithWaitList(queue, WAIT_ARGUMENTS);
    }
    return next_launch(LAUNCH_ARGUMENTS);
}

/* A lost device is known only by its events. These are the three ways of asking one. */

static cl_int event_info(cl_event event, INFO_PARAMETERS)
{
    start_late_launches();
    cl_int status = driver->clGetEventInfo(event, INFO_ARGUMENTS);
    if (status == CL_SUCCESS && name == CL_EVENT_COMMAND_EXECUTION_STATUS && value && is_lost()) {
        cl_int *state = value;
        *state = *state == CL_COMPLETE ? CL_OUT_OF_RESOURCES : *state;
    }
    return status;
}

static cl_int wait_for_events(cl_uint count, const cl_event *events)
{
    start_late_launches();
    cl_int status = driver->clWaitForEvents(count, events);
    return is_lost() ? CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST : status;
}

typedef struct listener {
    void (*callback)(cl_event, cl_int, void *);
    void *_Atomic user; /* atomic, since a sanitizer cannot see the driver hand it over */
} listener;

static void tell_listener(cl_event event, cl_int state, void *user)
{
    listener *waiting = user;
    void *own = waiting->user;
    waiting->callback(event, is_lost() ? CL_OUT_OF_RESOURCES : state, own);
    free(waiting);
}

static cl_int set_event_callback(cl_event event, cl_int state,
                                 void (*callback)(cl_event, cl_int, void *), void *user)
{
    start_late_launches();
    listener *waiting = malloc(sizeof *waiting);
    if (!waiting) {
        return CL_OUT_OF_HOST_MEMORY;
    }
    waiting->callback = callback;
    waiting->user = user;

    cl_int status = driver->clSetEventCallback(event, state, tell_listener, waiting);
    if (status != CL_SUCCESS) {
        free(waiting);
    }
    return status;
}

void install_faults(cl_icd_dispatch *table)
{
    const char *delay = getenv("RIG_LAUNCH_DELAY_US");
    delay_us = delay ? strtol(delay, NULL, 10) : 0;

    crash_manner = getenv("RIG_CRASH");
    next_launch = table->clEnqueueNDRangeKernel;
    table->clEnqueueNDRangeKernel = launch;
    table->clGetEventInfo = event_info;
    table->clWaitForEvents = wait_for_events;
    table->clSetEventCallback = set_event_callback;
}
