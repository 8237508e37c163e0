/* A strict device's rules for kernels and other commands: the work-group must fit, nothing may use
 * memory that is mapped for writing, and nothing may write memory that is mapped at all. */
#include "layer.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ARGUMENTS = 64, NAME_SIZE = 64 };

/* The memory that each argument of a kernel names, or NULL. */
typedef struct binding {
    struct binding *next;
    cl_kernel kernel;
    const void *handles[MOST_ARGUMENTS];
} binding;

/* A buffer's contents on both sides of a launch. Comparing them tells what the kernel wrote, which
 * OpenCL has no way of asking. */
typedef struct watch {
    char kernel[NAME_SIZE];
    rig_memory memory;
    float *before, *after;
} watch;

static binding *bindings;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static binding *binding_of(cl_kernel kernel)
{
    pthread_mutex_lock(&lock);
    binding *found = bindings;
    while (found && found->kernel != kernel) {
        found = found->next;
    }

    if (!found) {
        found = checked(calloc(1, sizeof *found));
        found->kernel = kernel;
        found->next = bindings;
        bindings = found;
    }
    pthread_mutex_unlock(&lock);
    return found;
}

static void bind(cl_kernel kernel, cl_uint index, const void *handle)
{
    rig_memory memory;
    if (index < MOST_ARGUMENTS) {
        binding_of(kernel)->handles[index] = handle && memory_find(handle, &memory) ? handle : NULL;
    }
}

/* A new kernel may have the address of one that was released. */
static cl_kernel create_kernel(cl_program program, const char *name, cl_int *status)
{
    cl_kernel kernel = driver->clCreateKernel(program, name, status);
    if (kernel) {
        binding *bound = binding_of(kernel);
        memset(bound->handles, 0, sizeof bound->handles);
    }
    return kernel;
}

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    const void *handle = NULL;
    if (value && size == sizeof(cl_mem)) {
        memcpy(&handle, value, size);
    }
    bind(kernel, index, handle);
    return driver->clSetKernelArg(kernel, index, size, value);
}

static cl_int set_svm_argument(cl_kernel kernel, cl_uint index, const void *pointer)
{
    void *address = memory_device_address(pointer);
    if (strictness == STRICT_1_2 || (pointer && !address)) {
        complain("an argument is given as an SVM pointer, and is none");
        return CL_INVALID_ARG_VALUE;
    }
    bind(kernel, index, pointer);
    return driver->clSetKernelArgSVMPointer(kernel, index, address);
}

static watch *start_watch(cl_command_queue queue, const char *kernel, rig_memory memory)
{
    watch *started = checked(malloc(sizeof *started));
    *started = (watch){.memory = memory,
                       .before = checked(malloc(memory.size)),
                       .after = checked(malloc(memory.size))};
    snprintf(started->kernel, sizeof started->kernel, "%s", kernel);

    driver->clEnqueueReadBuffer(queue, memory.buffer, CL_FALSE, 0, memory.size, started->before, 0,
                                NULL, NULL);
    return started;
}

static void judge_watch(cl_event event, cl_int state, void *user)
{
    (void)event;
    watch *ended = user;
    if (state == CL_COMPLETE && ended->memory.mapped &&
        memcmp(ended->before, ended->after, ended->memory.size) != 0) {
        complain("kernel %s writes memory that is mapped for reading", ended->kernel);
    }

    free(ended->before);
    free(ended->after);
    free(ended);
}

/* Puts what the kernel wrote out by one part in a hundred, as a miscompiled kernel might. */
static void spoil(cl_command_queue queue, const watch *ended)
{
    const unsigned char *before = (const unsigned char *)ended->before;
    const unsigned char *after = (const unsigned char *)ended->after;

    for (size_t index = 0; index < ended->memory.size / sizeof(float); index++) {
        size_t offset = index * sizeof(float);
        if (memcmp(before + offset, after + offset, sizeof(float)) != 0) {
            ended->after[index] *= 1.01f;
        }
    }
    driver->clEnqueueWriteBuffer(queue, ended->memory.buffer, CL_TRUE, 0, ended->memory.size,
                                 ended->after, 0, NULL, NULL);
}

static void end_watch(cl_command_queue queue, watch *ended, bool corrupt)
{
    cl_event read = NULL;
    driver->clEnqueueReadBuffer(queue, ended->memory.buffer, corrupt, 0, ended->memory.size,
                                ended->after, 0, NULL, &read);
    if (corrupt && !ended->memory.mapped) {
        spoil(queue, ended);
    }
    driver->clSetEventCallback(read, CL_COMPLETE, judge_watch, ended);
    driver->clReleaseEvent(read);
}

static bool group_fits(cl_uint rank, const size_t *global, const size_t *local)
{
    size_t items = 1;
    for (cl_uint axis = 0; axis < rank; axis++) {
        if (global[axis] == 0 || (local && (local[axis] == 0 || global[axis] % local[axis] != 0))) {
            return false;
        }
        items *= local ? local[axis] : 1;
    }
    return items <= STRICT_GROUP_SIZE;
}

static bool is_watched(watch *const *watches, int count, cl_mem buffer)
{
    for (int index = 0; index < count; index++) {
        if (watches[index]->memory.buffer == buffer) {
            return true;
        }
    }
    return false;
}

static cl_int launch(LAUNCH_PARAMETERS)
{
    char name[NAME_SIZE] = "";
    driver->clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    if (!group_fits(rank, global, local)) {
        complain("kernel %s has an empty grid, or work-groups too large or uneven", name);
        return CL_INVALID_WORK_GROUP_SIZE;
    }

    const binding *bound = binding_of(kernel);
    bool corrupt = fault_corrupts(name);
    watch *watches[MOST_ARGUMENTS];
    int count = 0;

    for (int index = 0; index < MOST_ARGUMENTS; index++) {
        rig_memory memory;
        if (!bound->handles[index]) {
            continue;
        }
        if (!memory_find(bound->handles[index], &memory)) {
            complain("kernel %s uses memory that was released (argument %d)", name, index);
        } else if (memory.mapped & ~CL_MAP_READ) {
            complain("kernel %s uses memory that is mapped for writing (argument %d)", name, index);
        } else if ((memory.mapped || corrupt) && !is_watched(watches, count, memory.buffer)) {
            watches[count++] = start_watch(queue, name, memory);
        }
    }

    cl_int status = driver->clEnqueueNDRangeKernel(LAUNCH_ARGUMENTS);
    for (int index = 0; index < count; index++) {
        end_watch(queue, watches[index], corrupt);
    }
    return status;
}

static void check_transfer(cl_mem buffer, cl_map_flags tolerated)
{
    rig_memory memory;
    if (memory_find(buffer, &memory) && (memory.mapped & ~tolerated)) {
        complain("a read, write, copy or fill reaches a buffer that is mapped");
    }
}

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                          size_t size, void *host, WAIT_PARAMETERS)
{
    check_transfer(buffer, CL_MAP_READ);
    return driver->clEnqueueReadBuffer(queue, buffer, blocking, offset, size, host, WAIT_ARGUMENTS);
}

static cl_int write_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                           size_t size, const void *host, WAIT_PARAMETERS)
{
    check_transfer(buffer, 0);
    return driver->clEnqueueWriteBuffer(queue, buffer, blocking, offset, size, host,
                                        WAIT_ARGUMENTS);
}

static cl_int copy_buffer(cl_command_queue queue, cl_mem source, cl_mem target,
                          size_t source_offset, size_t target_offset, size_t size, WAIT_PARAMETERS)
{
    check_transfer(source, CL_MAP_READ);
    check_transfer(target, 0);
    return driver->clEnqueueCopyBuffer(queue, source, target, source_offset, target_offset, size,
                                       WAIT_ARGUMENTS);
}

static cl_int fill_buffer(cl_command_queue queue, cl_mem buffer, const void *pattern,
                          size_t pattern_size, size_t offset, size_t size, WAIT_PARAMETERS)
{
    check_transfer(buffer, 0);
    return driver->clEnqueueFillBuffer(queue, buffer, pattern, pattern_size, offset, size,
                                       WAIT_ARGUMENTS);
}

void install_launch(cl_icd_dispatch *table)
{
    table->clCreateKernel = create_kernel;
    table->clSetKernelArg = set_argument;
    table->clSetKernelArgSVMPointer = set_svm_argument;
    table->clEnqueueNDRangeKernel = launch;
    table->clEnqueueReadBuffer = read_buffer;
    table->clEnqueueWriteBuffer = write_buffer;
    table->clEnqueueCopyBuffer = copy_buffer;
    table->clEnqueueFillBuffer = fill_buffer;
}
