/* What the device says of itself: its type and, when strict, its version and its limits. */
#include "layer.h"

#include <stdlib.h>
#include <string.h>

static bool as_gpu;
static const char *compiler_flaw; /* NULL: none */
static const char *embedded_lack; /* NULL: the full profile */

static cl_int answer(const void *data, size_t length, size_t size, void *value, size_t *needed)
{
    if (value && size < length) {
        return CL_INVALID_VALUE;
    }

    if (value) {
        memcpy(value, data, length);
    }
    if (needed) {
        *needed = length;
    }
    return CL_SUCCESS;
}

static cl_int answer_text(const char *text, size_t size, void *value, size_t *needed)
{
    return answer(text, strlen(text) + 1, size, value, needed);
}

static const char *version(void)
{
    return strictness == STRICT_1_2 ? "OpenCL 1.2 strict" : "OpenCL 2.0 strict";
}

static cl_int platform_info(cl_platform_id platform, INFO_PARAMETERS)
{
    if (name == CL_PLATFORM_VERSION) {
        return answer_text(version(), size, value, needed);
    }
    return driver->clGetPlatformInfo(platform, INFO_ARGUMENTS);
}

static cl_int strict_device_info(cl_device_id device, INFO_PARAMETERS)
{
    const size_t group[3] = {STRICT_GROUP_SIZE, STRICT_GROUP_SIZE, STRICT_GROUP_SIZE};
    const cl_ulong local_bytes = STRICT_LOCAL_BYTES;
    const cl_device_svm_capabilities svm = CL_DEVICE_SVM_COARSE_GRAIN_BUFFER;

    switch (name) {
    case CL_DEVICE_VERSION:
        return answer_text(version(), size, value, needed);
    case CL_DEVICE_OPENCL_C_VERSION:
        return answer_text("OpenCL C 1.2 strict", size, value, needed);
    case CL_DEVICE_MAX_WORK_GROUP_SIZE:
        return answer(group, sizeof group[0], size, value, needed);
    case CL_DEVICE_MAX_WORK_ITEM_SIZES:
        return answer(group, sizeof group, size, value, needed);
    case CL_DEVICE_LOCAL_MEM_SIZE:
        return answer(&local_bytes, sizeof local_bytes, size, value, needed);
    case CL_DEVICE_SVM_CAPABILITIES:
        if (strictness == STRICT_1_2) {
            return CL_INVALID_VALUE;
        }
        return answer(&svm, sizeof svm, size, value, needed);
    default:
        return driver->clGetDeviceInfo(device, INFO_ARGUMENTS);
    }
}

static bool lacks(const char *what)
{
    return strcmp(embedded_lack, what) == 0;
}

static cl_int embedded_device_info(cl_device_id device, INFO_PARAMETERS)
{
    const size_t argument_bytes = lacks("arguments") ? 256 : 1024;
    const cl_device_fp_config floats =
        CL_FP_ROUND_TO_NEAREST | (lacks("infinity") ? 0 : CL_FP_INF_NAN);

    switch (name) {
    case CL_DEVICE_PROFILE:
        return answer_text("EMBEDDED_PROFILE", size, value, needed);
    case CL_DEVICE_EXTENSIONS:
        return answer_text(lacks("int64") ? "" : "cles_khr_int64", size, value, needed);
    case CL_DEVICE_MAX_PARAMETER_SIZE:
        return answer(&argument_bytes, sizeof argument_bytes, size, value, needed);
    case CL_DEVICE_SINGLE_FP_CONFIG:
        return answer(&floats, sizeof floats, size, value, needed);
    default:
        return driver->clGetDeviceInfo(device, INFO_ARGUMENTS);
    }
}

static cl_int device_info(cl_device_id device, INFO_PARAMETERS)
{
    if (as_gpu && name == CL_DEVICE_TYPE) {
        const cl_device_type type = CL_DEVICE_TYPE_GPU;
        return answer(&type, sizeof type, size, value, needed);
    }
    if (embedded_lack) {
        return embedded_device_info(device, INFO_ARGUMENTS);
    }
    if (strictness != STRICT_OFF) {
        return strict_device_info(device, INFO_ARGUMENTS);
    }
    return driver->clGetDeviceInfo(device, INFO_ARGUMENTS);
}

static cl_int device_ids(cl_platform_id platform, cl_device_type type, cl_uint capacity,
                         cl_device_id *devices, cl_uint *count)
{
    if (!(type & (CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_DEFAULT))) {
        return CL_DEVICE_NOT_FOUND;
    }
    return driver->clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, capacity, devices, count);
}

/* The pixels times the channels that a kernel was built for. */
static long sums_of(cl_kernel kernel, cl_device_id device)
{
    cl_program program = NULL;
    char options[512] = "";
    driver->clGetKernelInfo(kernel, CL_KERNEL_PROGRAM, sizeof(cl_program), &program, NULL);
    driver->clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_OPTIONS, sizeof options,
                                  options, NULL);

    const char *pixels = strstr(options, "PIXELS=");
    const char *channels = strstr(options, "CHANNELS=");
    if (!pixels || !channels) {
        return 0;
    }
    return strtol(strchr(pixels, '=') + 1, NULL, 10) * strtol(strchr(channels, '=') + 1, NULL, 10);
}

static bool has_flaw(const char *flaw)
{
    return compiler_flaw && strcmp(compiler_flaw, flaw) == 0;
}

static cl_int work_group_info(cl_kernel kernel, cl_device_id device, INFO_PARAMETERS)
{
    cl_int status = driver->clGetKernelWorkGroupInfo(kernel, device, INFO_ARGUMENTS);
    if (status != CL_SUCCESS || !value) {
        return status;
    }

    if (name == CL_KERNEL_WORK_GROUP_SIZE) {
        size_t most = has_flaw("small-groups") ? 32 : STRICT_GROUP_SIZE;
        size_t *limit = value;
        *limit = *limit < most ? *limit : most;
    }
    if (name == CL_KERNEL_PRIVATE_MEM_SIZE && has_flaw("spills") && sums_of(kernel, device) > 16) {
        *(cl_ulong *)value += 64;
    }
    return status;
}

static cl_int build_program(cl_program program, cl_uint count, const cl_device_id *devices,
                            const char *options, void (*callback)(cl_program, void *), void *user)
{
    if (options && (strstr(options, "-cl-std=CL2") || strstr(options, "-cl-std=CL3"))) {
        complain("a program asks for more than OpenCL C 1.2: %s", options);
        return CL_INVALID_BUILD_OPTIONS;
    }
    return driver->clBuildProgram(program, count, devices, options, callback, user);
}

static cl_command_queue queue_with_properties(cl_context context, cl_device_id device,
                                              const cl_queue_properties *properties, cl_int *status)
{
    if (strictness == STRICT_1_2) {
        complain("clCreateCommandQueueWithProperties is not in OpenCL 1.2");
    }
    return driver->clCreateCommandQueueWithProperties(context, device, properties, status);
}

void install_device(cl_icd_dispatch *table)
{
    as_gpu = getenv("RIG_AS_GPU") != NULL;
    compiler_flaw = getenv("RIG_COMPILER");
    embedded_lack = getenv("RIG_EMBEDDED");

    table->clGetDeviceInfo = device_info;
    if (as_gpu) {
        table->clGetDeviceIDs = device_ids;
    }
    if (strictness != STRICT_OFF) {
        table->clGetPlatformInfo = platform_info;
        table->clGetKernelWorkGroupInfo = work_group_info;
        table->clBuildProgram = build_program;
        table->clCreateCommandQueueWithProperties = queue_with_properties;
    }
}
