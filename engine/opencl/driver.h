/* The OpenCL library, loaded at run time, and the devices that it offers. */
#ifndef APN_DRIVER_H
#define APN_DRIVER_H

#include "opencl/gpu.h"

#define CL_TARGET_OPENCL_VERSION 200
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

#define APN_CL_FUNCTIONS(X)                                                                        \
    X(BuildProgram)                                                                                \
    X(CreateBuffer)                                                                                \
    X(CreateCommandQueue)                                                                          \
    X(CreateContext)                                                                               \
    X(CreateKernel)                                                                                \
    X(CreateProgramWithBinary)                                                                     \
    X(CreateProgramWithSource)                                                                     \
    X(EnqueueFillBuffer)                                                                           \
    X(EnqueueMapBuffer)                                                                            \
    X(EnqueueMarkerWithWaitList)                                                                   \
    X(EnqueueNDRangeKernel)                                                                        \
    X(EnqueueReadBuffer)                                                                           \
    X(EnqueueUnmapMemObject)                                                                       \
    X(EnqueueWriteBuffer)                                                                          \
    X(Flush)                                                                                       \
    X(GetDeviceIDs)                                                                                \
    X(GetDeviceInfo)                                                                               \
    X(GetEventInfo)                                                                                \
    X(GetEventProfilingInfo)                                                                       \
    X(GetKernelWorkGroupInfo)                                                                      \
    X(GetPlatformIDs)                                                                              \
    X(GetPlatformInfo)                                                                             \
    X(GetProgramBuildInfo)                                                                         \
    X(GetProgramInfo)                                                                              \
    X(ReleaseCommandQueue)                                                                         \
    X(ReleaseContext)                                                                              \
    X(ReleaseEvent)                                                                                \
    X(ReleaseKernel)                                                                               \
    X(ReleaseMemObject)                                                                            \
    X(ReleaseProgram)                                                                              \
    X(SetKernelArg)                                                                                \
    X(WaitForEvents)

/* An OpenCL 1.2 library lacks these. */
#define APN_CL_SVM_FUNCTIONS(X)                                                                    \
    X(EnqueueSVMMap) X(EnqueueSVMUnmap) X(SVMAlloc) X(SVMFree) X(SetKernelArgSVMPointer)

#define APN_CL_MEMBER(name) __typeof__(cl##name) *(name);
typedef struct apn_driver {
    APN_CL_FUNCTIONS(APN_CL_MEMBER)
    APN_CL_SVM_FUNCTIONS(APN_CL_MEMBER)
} apn_driver;
#undef APN_CL_MEMBER

/* What a device says of itself. */
typedef struct apn_device_facts {
    apunn_device report;
    cl_platform_id platform;
    cl_device_id id;
    uint64_t identity; /* the same on an identical unit with the same driver */
    cl_ulong largest_buffer;
    cl_ulong largest_constants; /* bytes of one `constant` argument */
    cl_ulong local_bytes;
    size_t largest_group;
    bool local_is_dedicated; /* and not a part of global memory */
    bool intel_gpu;
    cl_uint megahertz;
    bool fine_svm, coarse_svm;
    bool serial;
    bool is_settled; /* whether it is usable will not change by itself */
} apn_device_facts;

/* Loads the library for good and describes the device that apn_gpu_list gives at `index`. */
apunn_status apn_driver_find(const apn_gpu_options *options, int index, apn_driver *driver,
                             apn_device_facts *facts);

/* APUNN_OK for CL_SUCCESS; otherwise a failure that names the call and the code. */
apunn_status apn_cl_check(cl_int code, const char *call);

#endif
