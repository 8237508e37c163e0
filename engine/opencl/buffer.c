/* A queue's buffers, and handing them between CPU and GPU by each memory route. */
#include "opencl/device.h"

#include "base/numbers.h"

/* Intel's drivers share host memory only in whole, aligned pages. */
enum { PAGE_BYTES = 4096 };

/* Kernels address a buffer by a 32-bit count of floats. */
#define ADDRESSABLE_BYTES (UINT64_C(1) << 33)

apunn_status apn_buffer_create(apn_gpu *gpu, cl_mem_flags flags, size_t bytes, void *host,
                               cl_mem *memory)
{
    cl_int code;
    *memory = gpu->cl.CreateBuffer(gpu->context, flags, bytes, host, &code);
    return apn_cl_check(code, "clCreateBuffer");
}

static apunn_status allocate_svm(apn_gpu *gpu, apn_gpu_buffer *buffer, size_t bytes)
{
    cl_svm_mem_flags grain = gpu->route == APN_ROUTE_FINE_SVM ? CL_MEM_SVM_FINE_GRAIN_BUFFER : 0;

    /* The default alignment suits every type, and PoCL refuses a larger one. */
    buffer->svm = gpu->cl.SVMAlloc(gpu->context, CL_MEM_READ_WRITE | grain, bytes, 0);
    if (!buffer->svm) {
        return apn_fail(APUNN_ERROR_DEVICE, "clSVMAlloc cannot give %zu bytes", bytes);
    }
    buffer->address = buffer->svm;
    return APUNN_OK;
}

static apunn_status allocate_host(apn_gpu *gpu, apn_gpu_buffer *buffer, size_t bytes)
{
    buffer->host = apn_alloc_raw(bytes + PAGE_BYTES, 1);
    if (!buffer->host) {
        return APUNN_ERROR_MEMORY;
    }
    buffer->address =
        (float *)((char *)buffer->host + (-(uintptr_t)buffer->host & (PAGE_BYTES - 1)));

    if (gpu->route == APN_ROUTE_COPY) {
        return apn_buffer_create(gpu, CL_MEM_READ_WRITE, bytes, NULL, &buffer->memory);
    }
    return apn_buffer_create(gpu, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, bytes, buffer->address,
                             &buffer->memory);
}

static apunn_status allocate(apn_gpu *gpu, apn_gpu_buffer *buffer, size_t bytes)
{
    if (!buffer->shared) {
        return apn_buffer_create(gpu, CL_MEM_READ_WRITE, bytes, NULL, &buffer->memory);
    }

    switch (gpu->route) {
    case APN_ROUTE_FINE_SVM:
    case APN_ROUTE_COARSE_SVM:
        return allocate_svm(gpu, buffer, bytes);
    case APN_ROUTE_MAPPED_DRIVER:
        return apn_buffer_create(gpu, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, bytes, NULL,
                                 &buffer->memory);
    default:
        return allocate_host(gpu, buffer, bytes);
    }
}

static void deallocate(apn_gpu *gpu, apn_gpu_buffer *buffer)
{
    if (buffer->memory) {
        gpu->cl.ReleaseMemObject(buffer->memory);
    }
    if (buffer->svm) {
        gpu->cl.SVMFree(gpu->context, buffer->svm);
    }
    apn_free(buffer->host);
    *buffer = (apn_gpu_buffer){.next = buffer->next};
}

void apn_buffers_release(apn_gpu_queue *queue)
{
    while (queue->buffers) {
        apn_gpu_buffer *buffer = queue->buffers;
        queue->buffers = buffer->next;
        deallocate(queue->gpu, buffer);
        apn_free(buffer);
    }
}

static apunn_status reallocate(apn_gpu_queue *queue, apn_gpu_buffer *buffer, size_t bytes,
                               bool shared)
{
    apn_gpu *gpu = queue->gpu;
    uint64_t limit = APN_MIN(APN_MIN(gpu->facts.largest_buffer, ADDRESSABLE_BYTES), SIZE_MAX / 2) /
                     PAGE_BYTES * PAGE_BYTES;
    if (bytes > limit || bytes + APN_SLACK > limit) {
        return apn_fail(APUNN_ERROR_DEVICE, "the GPU cannot hold a buffer of %zu bytes", bytes);
    }

    size_t needed = bytes + APN_SLACK;
    size_t wanted = needed <= buffer->capacity
                        ? buffer->capacity
                        : APN_MAX(needed, buffer->capacity + buffer->capacity / 2);
    size_t capacity = (size_t)APN_MIN(APN_ROUND_UP(wanted, PAGE_BYTES), limit);

    APN_TRY(apn_gpu_hand_over(queue, buffer, 0, APN_ACCESS_DEVICE));
    APN_TRY(apn_gpu_wait(queue, gpu->options.timeout_ms));
    deallocate(gpu, buffer);

    buffer->shared = shared;
    buffer->serial = ++queue->serials;
    APN_TRY(allocate(gpu, buffer, capacity));
    buffer->capacity = capacity;
    return APUNN_OK;
}

apunn_status apn_gpu_reserve(apn_gpu_queue *queue, apn_gpu_buffer **buffer, size_t bytes,
                             bool shared)
{
    if (!*buffer) {
        *buffer = apn_alloc(1, sizeof **buffer);
        if (!*buffer) {
            return APUNN_ERROR_MEMORY;
        }
        (*buffer)->next = queue->buffers;
        queue->buffers = *buffer;
    }

    size_t capacity = (*buffer)->capacity;
    if (capacity > 0 && bytes <= capacity - APN_SLACK && (*buffer)->shared == shared) {
        return APUNN_OK;
    }
    return reallocate(queue, *buffer, bytes, shared);
}

void *apn_gpu_address(const apn_gpu_buffer *buffer)
{
    return buffer->address;
}

/* ---- Hand-offs ---- */

static bool cpu_writes(apn_access access)
{
    return access == APN_ACCESS_UPDATE || access == APN_ACCESS_OVERWRITE;
}

static apunn_status give_to_device(apn_gpu_queue *queue, apn_gpu_buffer *buffer)
{
    const apn_driver *cl = &queue->gpu->cl;
    apn_route route = queue->gpu->route;
    if (buffer->access == APN_ACCESS_DEVICE ||
        (route == APN_ROUTE_COPY && !cpu_writes(buffer->access))) {
        return APUNN_OK;
    }

    cl_event *event;
    cl_int code;
    const char *call;
    APN_TRY(apn_command_begin(queue, &event));

    if (route == APN_ROUTE_COPY) {
        call = "clEnqueueWriteBuffer";
        code = cl->EnqueueWriteBuffer(queue->commands, buffer->memory, CL_FALSE, 0, buffer->handed,
                                      buffer->address, 0, NULL, event);
    } else if (route == APN_ROUTE_COARSE_SVM) {
        call = "clEnqueueSVMUnmap";
        code = cl->EnqueueSVMUnmap(queue->commands, buffer->svm, 0, NULL, event);
    } else {
        call = "clEnqueueUnmapMemObject";
        code = cl->EnqueueUnmapMemObject(queue->commands, buffer->memory, buffer->address, 0, NULL,
                                         event);
    }
    return apn_command_end(queue, code, call, APN_UNTAGGED, false);
}

static cl_map_flags map_flags(apn_access access)
{
    if (access == APN_ACCESS_OVERWRITE) {
        return CL_MAP_WRITE_INVALIDATE_REGION;
    }
    return access == APN_ACCESS_READ ? CL_MAP_READ : CL_MAP_READ | CL_MAP_WRITE;
}

static apunn_status give_to_cpu(apn_gpu_queue *queue, apn_gpu_buffer *buffer, size_t bytes,
                                apn_access access)
{
    const apn_driver *cl = &queue->gpu->cl;
    apn_route route = queue->gpu->route;

    /* Where copies are made, the CPU's copy is current as long as the CPU has had any access. */
    bool current = buffer->access != APN_ACCESS_DEVICE && bytes <= buffer->handed;
    if (route == APN_ROUTE_COPY && (current || access == APN_ACCESS_OVERWRITE)) {
        return APUNN_OK;
    }

    cl_event *event;
    cl_int code;
    const char *call;
    APN_TRY(apn_command_begin(queue, &event));

    if (route == APN_ROUTE_COPY) {
        call = "clEnqueueReadBuffer";
        code = cl->EnqueueReadBuffer(queue->commands, buffer->memory, CL_FALSE, 0, bytes,
                                     buffer->address, 0, NULL, event);
    } else if (route == APN_ROUTE_COARSE_SVM) {
        call = "clEnqueueSVMMap";
        code = cl->EnqueueSVMMap(queue->commands, CL_FALSE, map_flags(access), buffer->svm, bytes,
                                 0, NULL, event);
    } else {
        call = "clEnqueueMapBuffer";
        buffer->address = cl->EnqueueMapBuffer(queue->commands, buffer->memory, CL_FALSE,
                                               map_flags(access), 0, bytes, 0, NULL, event, &code);
    }
    return apn_command_end(queue, code, call, APN_UNTAGGED, false);
}

apunn_status apn_gpu_hand_over(apn_gpu_queue *queue, apn_gpu_buffer *buffer, size_t bytes,
                               apn_access access)
{
    if (!buffer->shared || queue->gpu->route == APN_ROUTE_FINE_SVM) {
        return APUNN_OK;
    }

    /* CPU kernels may read a little past a row. */
    bytes = APN_MIN(bytes + APN_SLACK, buffer->capacity);
    bool same = access == buffer->access || (cpu_writes(access) && cpu_writes(buffer->access));
    if (same && (access == APN_ACCESS_DEVICE || bytes <= buffer->handed)) {
        return APUNN_OK;
    }

    APN_TRY(give_to_device(queue, buffer));
    apunn_status status =
        access == APN_ACCESS_DEVICE ? APUNN_OK : give_to_cpu(queue, buffer, bytes, access);
    buffer->access = status == APUNN_OK ? access : APN_ACCESS_DEVICE;
    buffer->handed = bytes;
    return status;
}
