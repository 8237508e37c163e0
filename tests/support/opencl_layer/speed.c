/* The device's speed: launches that are slow for their memory or their device, waits that spin, and
 * the length of submissions. */
#include "layer.h"

#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { REMEMBERED = 4096, MOST_DEVICES = 16 };

/* What is known of a buffer, a kernel or a launch's event. A driver gives a handle out again, so
 * the latest note counts. */
typedef struct note {
    const void *handle;
    uint64_t slow; /* a buffer's flags; a kernel's arguments, as bits, that are slow */
    long submission, added_us;
    bool counted;
} note;

typedef struct notebook {
    note notes[REMEMBERED];
    size_t count;
} notebook;

static struct {
    cl_mem_flags flags;
    long memory_us, device_us, spin_us, spins;
    int device;
    double busy_until_us;
    long measured_submission;
    double submission_ms, longest_ms;
} plan;

static notebook buffers, kernels, launches;
static long submissions = 1;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static cl_icd_dispatch next;

#define LOCKED(statement)                                                                          \
    do {                                                                                           \
        pthread_mutex_lock(&lock);                                                                 \
        statement;                                                                                 \
        pthread_mutex_unlock(&lock);                                                               \
    } while (0)

static note *add_note(notebook *book, const void *handle)
{
    note *added = &book->notes[book->count++ % REMEMBERED];
    *added = (note){.handle = handle};
    return added;
}

static note *note_on(notebook *book, const void *handle)
{
    for (size_t age = 1; age <= book->count && age <= REMEMBERED; age++) {
        note *found = &book->notes[(book->count - age) % REMEMBERED];
        if (found->handle == handle) {
            return found;
        }
    }
    return add_note(book, handle);
}

static double now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e6 * (double)now.tv_sec + 1e-3 * (double)now.tv_nsec;
}

void reset_speed(void)
{
    LOCKED(memset(&plan, 0, sizeof plan));
}

void rig_spin_in_waits(long microseconds)
{
    LOCKED(plan.spin_us = microseconds);
}

long rig_spins(void)
{
    long spins;
    LOCKED(spins = plan.spins);
    return spins;
}

void rig_slow_memory(unsigned long flags, long microseconds)
{
    LOCKED(plan.flags = flags; plan.memory_us = microseconds);
}

void rig_slow_device(int index, long microseconds)
{
    LOCKED(plan.device = index; plan.device_us = microseconds);
}

double rig_longest_submission_ms(void)
{
    double longest_ms;
    LOCKED(longest_ms = plan.longest_ms);
    return longest_ms;
}

/* ---- Which launches are slow ---- */

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                            cl_int *status)
{
    cl_mem buffer = next.clCreateBuffer(context, flags, size, host, status);
    LOCKED(add_note(&buffers, buffer)->slow = flags);
    return buffer;
}

static cl_kernel create_kernel(cl_program program, const char *name, cl_int *status)
{
    cl_kernel kernel = next.clCreateKernel(program, name, status);
    LOCKED(add_note(&kernels, kernel));
    return kernel;
}

static void note_argument(cl_kernel kernel, cl_uint index, cl_mem_flags flags)
{
    uint64_t bit = UINT64_C(1) << index % 64;
    note *arguments = note_on(&kernels, kernel);
    arguments->slow = flags & plan.flags ? arguments->slow | bit : arguments->slow & ~bit;
}

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    if (value && size == sizeof(cl_mem)) {
        LOCKED(note_argument(kernel, index, note_on(&buffers, *(const cl_mem *)value)->slow));
    }
    return next.clSetKernelArg(kernel, index, size, value);
}

static cl_int set_svm_argument(cl_kernel kernel, cl_uint index, const void *pointer)
{
    LOCKED(note_argument(kernel, index, CL_MEM_SVM_FINE_GRAIN_BUFFER));
    return next.clSetKernelArgSVMPointer(kernel, index, pointer);
}

static int device_index(cl_command_queue queue)
{
    cl_device_id device = NULL, all[MOST_DEVICES];
    cl_platform_id platform = NULL;
    cl_uint count = 0;
    driver->clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), &device, NULL);
    driver->clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL);
    driver->clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MOST_DEVICES, all, &count);

    int index = 0;
    while (index < (int)count && index < MOST_DEVICES && all[index] != device) {
        index++;
    }
    return index;
}

static cl_int launch(LAUNCH_PARAMETERS)
{
    double thousands = 1e-3;
    for (cl_uint axis = 0; axis < rank; axis++) {
        thousands *= (double)global[axis];
    }

    pthread_mutex_lock(&lock);
    long each_us = plan.memory_us && note_on(&kernels, kernel)->slow ? plan.memory_us : 0;
    each_us += plan.device_us && device_index(queue) == plan.device ? plan.device_us : 0;
    pthread_mutex_unlock(&lock);

    long added_us = (long)(thousands * (double)each_us);
    if (added_us > 0) {
        usleep(added_us);
    }
    cl_int status = next.clEnqueueNDRangeKernel(LAUNCH_ARGUMENTS);

    pthread_mutex_lock(&lock);
    if (status == CL_SUCCESS && event) {
        *add_note(&launches, NULL) = (note){*event, 0, submissions, added_us, false};
    }
    plan.busy_until_us = plan.spin_us ? now_us() + (double)plan.spin_us : 0;
    pthread_mutex_unlock(&lock);
    return status;
}

/* ---- What the host sees of it ---- */

static cl_int flush(cl_command_queue queue)
{
    LOCKED(submissions++);
    return next.clFlush(queue);
}

static void count_launch(note *launched, double milliseconds)
{
    if (launched->submission != plan.measured_submission) {
        plan.measured_submission = launched->submission;
        plan.submission_ms = 0;
    }

    plan.submission_ms += launched->counted ? 0 : milliseconds;
    plan.longest_ms = plan.submission_ms > plan.longest_ms ? plan.submission_ms : plan.longest_ms;
    launched->counted = true;
}

static cl_int profiling_info(cl_event event, INFO_PARAMETERS)
{
    cl_int status = next.clGetEventProfilingInfo(event, INFO_ARGUMENTS);
    cl_ulong start = 0, *end = value;
    if (status != CL_SUCCESS || name != CL_PROFILING_COMMAND_END || !end) {
        return status;
    }

    next.clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL);
    pthread_mutex_lock(&lock);
    note *launched = note_on(&launches, event);
    *end += 1000 * (cl_ulong)launched->added_us;
    count_launch(launched, 1e-6 * (double)(*end - start));
    pthread_mutex_unlock(&lock);
    return status;
}

static bool seems_busy(void)
{
    double until_us;
    LOCKED(until_us = plan.busy_until_us);
    return now_us() < until_us;
}

static cl_int event_info(cl_event event, INFO_PARAMETERS)
{
    cl_int status = next.clGetEventInfo(event, INFO_ARGUMENTS);
    if (status == CL_SUCCESS && name == CL_EVENT_COMMAND_EXECUTION_STATUS && value &&
        seems_busy()) {
        *(cl_int *)value = CL_RUNNING;
    }
    return status;
}

static cl_int wait_for_events(cl_uint count, const cl_event *events)
{
    if (seems_busy()) {
        LOCKED(plan.spins++);
    }
    while (seems_busy()) {
    }
    return next.clWaitForEvents(count, events);
}

void install_speed(cl_icd_dispatch *table)
{
    next = *table;
    table->clCreateBuffer = create_buffer;
    table->clCreateKernel = create_kernel;
    table->clSetKernelArg = set_argument;
    table->clSetKernelArgSVMPointer = set_svm_argument;
    table->clEnqueueNDRangeKernel = launch;
    table->clFlush = flush;
    table->clGetEventProfilingInfo = profiling_info;
    table->clGetEventInfo = event_info;
    table->clWaitForEvents = wait_for_events;
}
