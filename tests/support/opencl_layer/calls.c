/* The layer's entry points, and the outermost wrappers, which count every call and may fail it. */
#include "layer.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void (*context_callback)(const char *, const void *, size_t, void *);
typedef void (*program_callback)(cl_program, void *);
typedef void (*event_callback)(cl_event, cl_int, void *);

/* clang-format off */

/* Functions that return a status: name, parameters, arguments. */
#define STATUS_CALLS(X)                                                                            \
    X(clGetPlatformIDs, (cl_uint a, cl_platform_id *b, cl_uint *c), (a, b, c))                     \
    X(clGetPlatformInfo, (cl_platform_id a, INFO_PARAMETERS), (a, INFO_ARGUMENTS))                 \
    X(clGetDeviceIDs, (cl_platform_id a, cl_device_type b, cl_uint c, cl_device_id *d, cl_uint *e),\
      (a, b, c, d, e))                                                                             \
    X(clGetDeviceInfo, (cl_device_id a, INFO_PARAMETERS), (a, INFO_ARGUMENTS))                     \
    X(clGetCommandQueueInfo, (cl_command_queue a, INFO_PARAMETERS), (a, INFO_ARGUMENTS))           \
    X(clGetMemObjectInfo, (cl_mem a, INFO_PARAMETERS), (a, INFO_ARGUMENTS))                        \
    X(clGetProgramInfo, (cl_program a, INFO_PARAMETERS), (a, INFO_ARGUMENTS))                      \
    X(clGetProgramBuildInfo, (cl_program a, cl_device_id b, INFO_PARAMETERS),                      \
      (a, b, INFO_ARGUMENTS))                                                                      \
    X(clGetKernelWorkGroupInfo, (cl_kernel a, cl_device_id b, INFO_PARAMETERS),                    \
      (a, b, INFO_ARGUMENTS))                                                                      \
    X(clGetEventInfo, (cl_event a, INFO_PARAMETERS), (a, INFO_ARGUMENTS))                          \
    X(clGetEventProfilingInfo, (cl_event a, INFO_PARAMETERS), (a, INFO_ARGUMENTS))                 \
    X(clRetainEvent, (cl_event a), (a))                                                            \
    X(clReleaseContext, (cl_context a), (a))                                                       \
    X(clReleaseCommandQueue, (cl_command_queue a), (a))                                            \
    X(clReleaseMemObject, (cl_mem a), (a))                                                         \
    X(clReleaseProgram, (cl_program a), (a))                                                       \
    X(clReleaseKernel, (cl_kernel a), (a))                                                         \
    X(clReleaseEvent, (cl_event a), (a))                                                           \
    X(clBuildProgram, (cl_program a, cl_uint b, const cl_device_id *c, const char *d,              \
                       program_callback e, void *f), (a, b, c, d, e, f))                           \
    X(clSetKernelArg, (cl_kernel a, cl_uint b, size_t c, const void *d), (a, b, c, d))             \
    X(clSetKernelArgSVMPointer, (cl_kernel a, cl_uint b, const void *c), (a, b, c))                \
    X(clSetEventCallback, (cl_event a, cl_int b, event_callback c, void *d), (a, b, c, d))         \
    X(clWaitForEvents, (cl_uint a, const cl_event *b), (a, b))                                     \
    X(clFlush, (cl_command_queue a), (a))                                                          \
    X(clFinish, (cl_command_queue a), (a))                                                         \
    X(clEnqueueNDRangeKernel, (LAUNCH_PARAMETERS), (LAUNCH_ARGUMENTS))                             \
    X(clEnqueueMarkerWithWaitList, (cl_command_queue a, WAIT_PARAMETERS), (a, WAIT_ARGUMENTS))     \
    X(clEnqueueBarrierWithWaitList, (cl_command_queue a, WAIT_PARAMETERS), (a, WAIT_ARGUMENTS))    \
    X(clEnqueueReadBuffer, (cl_command_queue a, cl_mem b, cl_bool c, size_t d, size_t e, void *f,  \
                            WAIT_PARAMETERS), (a, b, c, d, e, f, WAIT_ARGUMENTS))                  \
    X(clEnqueueWriteBuffer, (cl_command_queue a, cl_mem b, cl_bool c, size_t d, size_t e,          \
                             const void *f, WAIT_PARAMETERS), (a, b, c, d, e, f, WAIT_ARGUMENTS))  \
    X(clEnqueueCopyBuffer, (cl_command_queue a, cl_mem b, cl_mem c, size_t d, size_t e, size_t f,  \
                            WAIT_PARAMETERS), (a, b, c, d, e, f, WAIT_ARGUMENTS))                  \
    X(clEnqueueFillBuffer, (cl_command_queue a, cl_mem b, const void *c, size_t d, size_t e,       \
                            size_t f, WAIT_PARAMETERS), (a, b, c, d, e, f, WAIT_ARGUMENTS))        \
    X(clEnqueueUnmapMemObject, (cl_command_queue a, cl_mem b, void *c, WAIT_PARAMETERS),           \
      (a, b, c, WAIT_ARGUMENTS))                                                                   \
    X(clEnqueueSVMMap, (cl_command_queue a, cl_bool b, cl_map_flags c, void *d, size_t e,          \
                        WAIT_PARAMETERS), (a, b, c, d, e, WAIT_ARGUMENTS))                         \
    X(clEnqueueSVMUnmap, (cl_command_queue a, void *b, WAIT_PARAMETERS), (a, b, WAIT_ARGUMENTS))   \
    X(clEnqueueSVMMemcpy, (cl_command_queue a, cl_bool b, void *c, const void *d, size_t e,        \
                           WAIT_PARAMETERS), (a, b, c, d, e, WAIT_ARGUMENTS))

/* Functions that return an object and put their status in `status`: the same, and the type. */
#define OBJECT_CALLS(X)                                                                            \
    X(clCreateContext, (const cl_context_properties *a, cl_uint b, const cl_device_id *c,          \
                        context_callback d, void *e, cl_int *status),                              \
      (a, b, c, d, e, status), cl_context)                                                         \
    X(clCreateCommandQueue, (cl_context a, cl_device_id b, cl_command_queue_properties c,          \
                             cl_int *status), (a, b, c, status), cl_command_queue)                 \
    X(clCreateBuffer, (cl_context a, cl_mem_flags b, size_t c, void *d, cl_int *status),           \
      (a, b, c, d, status), cl_mem)                                                                \
    X(clCreateSubBuffer, (cl_mem a, cl_mem_flags b, cl_buffer_create_type c, const void *d,        \
                          cl_int *status), (a, b, c, d, status), cl_mem)                           \
    X(clCreateProgramWithSource, (cl_context a, cl_uint b, const char **c, const size_t *d,        \
                                  cl_int *status), (a, b, c, d, status), cl_program)               \
    X(clCreateProgramWithBinary, (cl_context a, cl_uint b, const cl_device_id *c, const size_t *d, \
                                  const unsigned char **e, cl_int *f, cl_int *status),             \
      (a, b, c, d, e, f, status), cl_program)                                                      \
    X(clCreateKernel, (cl_program a, const char *b, cl_int *status), (a, b, status), cl_kernel)    \
    X(clEnqueueMapBuffer, (cl_command_queue a, cl_mem b, cl_bool c, cl_map_flags d, size_t e,      \
                           size_t f, WAIT_PARAMETERS, cl_int *status),                             \
      (a, b, c, d, e, f, WAIT_ARGUMENTS, status), void *)

#define ALL_CALLS(X) STATUS_CALLS(X) OBJECT_CALLS(X) X(clSVMAlloc, ) X(clSVMFree, )

#define CALL_NUMBER(function, ...) CALL_##function,
#define CALL_NAME(function, ...) #function,
enum { ALL_CALLS(CALL_NUMBER) CALL_COUNT };
static const char *const names[CALL_COUNT] = {ALL_CALLS(CALL_NAME)};

/* clang-format on */

const cl_icd_dispatch *driver;
rig_strictness strictness;

static cl_icd_dispatch outer, inner;
static atomic_long counts[CALL_COUNT], complaints;

static cl_int enter(int call)
{
    counts[call]++;
    return fault_for_call(names[call]);
}

#define WRAP_STATUS(function, parameters, arguments)                                               \
    static cl_int counted_##function parameters                                                    \
    {                                                                                              \
        cl_int fault = enter(CALL_##function);                                                     \
        return fault ? fault : inner.function arguments;                                           \
    }
STATUS_CALLS(WRAP_STATUS)

#define WRAP_OBJECT(function, parameters, arguments, type)                                         \
    static type counted_##function parameters                                                      \
    {                                                                                              \
        cl_int fault = enter(CALL_##function);                                                     \
        if (fault && status) {                                                                     \
            *status = fault;                                                                       \
        }                                                                                          \
        return fault ? NULL : inner.function arguments;                                            \
    }
OBJECT_CALLS(WRAP_OBJECT)

static void *counted_clSVMAlloc(cl_context context, cl_svm_mem_flags flags, size_t size,
                                cl_uint alignment)
{
    return enter(CALL_clSVMAlloc) ? NULL : inner.clSVMAlloc(context, flags, size, alignment);
}

/* It has no way to fail, and so is only counted. */
static void counted_clSVMFree(cl_context context, void *pointer)
{
    counts[CALL_clSVMFree]++;
    inner.clSVMFree(context, pointer);
}

long rig_count(const char *function)
{
    long total = 0;
    for (int call = 0; call < CALL_COUNT; call++) {
        if (function && strcmp(function, names[call]) == 0) {
            return counts[call];
        }
        total += counts[call];
    }
    return function ? -1 : total;
}

const char *rig_function(int index)
{
    return index >= 0 && index < CALL_COUNT ? names[index] : NULL;
}

long rig_complaints(void)
{
    return complaints;
}

void complain(const char *format, ...)
{
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    fprintf(stderr, "strict device: %s\n", message);
    complaints++;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
RIG_API cl_int clGetLayerInfo(INFO_PARAMETERS)
{
    const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    if (name != CL_LAYER_API_VERSION || (value && size < sizeof version)) {
        return CL_INVALID_VALUE;
    }

    if (value) {
        memcpy(value, &version, sizeof version);
    }
    if (needed) {
        *needed = sizeof version;
    }
    return CL_SUCCESS;
}

RIG_API cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
                           cl_uint *num_entries_ret, const cl_icd_dispatch **layer_dispatch_ret)
{
    const cl_uint entries = sizeof outer / sizeof outer.clFlush;
    if (num_entries < entries) {
        return CL_INVALID_VALUE;
    }

    const char *strict = getenv("RIG_STRICT");
    if (strict) {
        strictness = strcmp(strict, "coarse-svm") == 0 ? STRICT_COARSE_SVM : STRICT_1_2;
    }

    driver = target_dispatch;
    inner = *driver;
    install_device(&inner);
    if (strictness != STRICT_OFF) {
        install_memory(&inner);
        install_launch(&inner);
    }
    install_faults(&inner);
    install_speed(&inner);

    outer = inner;
#define INSTALL(function, ...) outer.function = counted_##function;
    ALL_CALLS(INSTALL)

    *num_entries_ret = entries;
    *layer_dispatch_ret = &outer;
    return CL_SUCCESS;
}
