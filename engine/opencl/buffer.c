/* A queue's buffers, and handing them between CPU and GPU by each memory route. */
#include "opencl/device.h"

#include "base/numbers.h"

#include <assert.h>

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

static bool uses_host_block(apn_route route)
{
    return route == APN_ROUTE_MAPPED_HOST || route == APN_ROUTE_COPY;
}

typedef struct buffer_order {
    apn_gpu_buffer *buffer;
    size_t bytes;
    apn_access access;
} buffer_order;

static apunn_status allocate(apn_gpu_queue *queue, const void *payload, cl_event *event)
{
    (void)event;
    apn_gpu *gpu = queue->gpu;
    apn_gpu_buffer *buffer = ((const buffer_order *)payload)->buffer;
    size_t bytes = ((const buffer_order *)payload)->bytes;
    if (buffer->host) {
        buffer->address = (char *)buffer->host + (-(uintptr_t)buffer->host & (PAGE_BYTES - 1));
    }

    switch (buffer->shared ? gpu->route : APN_ROUTE_COPY) {
    case APN_ROUTE_FINE_SVM:
    case APN_ROUTE_COARSE_SVM:
        return allocate_svm(gpu, buffer, bytes);
    case APN_ROUTE_MAPPED_DRIVER:
        return apn_buffer_create(gpu, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, bytes, NULL,
                                 &buffer->memory);
    case APN_ROUTE_MAPPED_HOST:
        return apn_buffer_create(gpu, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, bytes,
                                 buffer->address, &buffer->memory);
    default:
        return apn_buffer_create(gpu, CL_MEM_READ_WRITE, bytes, NULL, &buffer->memory);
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
    buffer->memory = NULL;
    buffer->address = buffer->svm = buffer->host = NULL;
}

static apunn_status give_back(apn_gpu_queue *queue, const void *payload, cl_event *event)
{
    (void)event;
    deallocate(queue->gpu, ((const buffer_order *)payload)->buffer);
    return APUNN_OK;
}

void apn_buffers_release(apn_gpu_queue *queue)
{
    if (queue->gemm_scratch) {
        queue->gpu->cl.ReleaseMemObject(queue->gemm_scratch);
    }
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

    const buffer_order order = {.buffer = buffer, .bytes = capacity};
    APN_TRY(apn_gpu_hand_over(queue, buffer, 0, APN_ACCESS_DEVICE));
    APN_TRY(apn_gpu_wait(queue, gpu->options.timeout_ms));
    if (buffer->serial) {
        APN_TRY(apn_queue_run(queue, give_back, &order, sizeof order));
    }

    buffer->capacity = 0;
    buffer->shared = shared;
    buffer->serial = ++queue->serials;
    if (shared && uses_host_block(gpu->route)) {
        buffer->host = apn_alloc_raw(capacity + PAGE_BYTES, 1);
        if (!buffer->host) {
            return APUNN_ERROR_MEMORY;
        }
    }

    APN_TRY(apn_queue_run(queue, allocate, &order, sizeof order));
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

static apunn_status fill_with_zeros(apn_gpu_queue *queue, const void *payload, cl_event *event)
{
    static const cl_uint zero = 0;
    const buffer_order *order = payload;
    return apn_cl_check(queue->gpu->cl.EnqueueFillBuffer(queue->commands, order->buffer->memory,
                                                         &zero, sizeof zero, 0, order->bytes, 0,
                                                         NULL, event),
                        "clEnqueueFillBuffer");
}

apunn_status apn_gpu_clear(apn_gpu_queue *queue, apn_gpu_buffer *buffer, size_t bytes)
{
    assert(!buffer->shared && bytes <= buffer->capacity && bytes % sizeof(cl_uint) == 0);
    const buffer_order order = {.buffer = buffer, .bytes = bytes};
    return apn_queue_post(queue, fill_with_zeros, &order, sizeof order, APN_UNTAGGED, false);
}

/* ---- Hand-offs ---- */

static bool cpu_writes(apn_access access)
{
    return access == APN_ACCESS_UPDATE || access == APN_ACCESS_OVERWRITE;
}

static apunn_status unmap(apn_gpu_queue *queue, const void *payload, cl_event *event)
{
    const apn_driver *cl = &queue->gpu->cl;
    const buffer_order *order = payload;
    const apn_gpu_buffer *buffer = order->buffer;

    switch (queue->gpu->route) {
    case APN_ROUTE_COPY:
        return apn_cl_check(cl->EnqueueWriteBuffer(queue->commands, buffer->memory, CL_FALSE, 0,
                                                   order->bytes, buffer->address, 0, NULL, event),
                            "clEnqueueWriteBuffer");
    case APN_ROUTE_COARSE_SVM:
        return apn_cl_check(cl->EnqueueSVMUnmap(queue->commands, buffer->svm, 0, NULL, event),
                            "clEnqueueSVMUnmap");
    default:
        return apn_cl_check(cl->EnqueueUnmapMemObject(queue->commands, buffer->memory,
                                                      buffer->address, 0, NULL, event),
                            "clEnqueueUnmapMemObject");
    }
}

static cl_map_flags map_flags(apn_route route, apn_access access)
{
    /* Rusticl can lose what the CPU writes to SVM that is mapped with this flag. */
    if (access == APN_ACCESS_OVERWRITE && route != APN_ROUTE_COARSE_SVM) {
        return CL_MAP_WRITE_INVALIDATE_REGION;
    }
    return access == APN_ACCESS_READ ? CL_MAP_READ : CL_MAP_READ | CL_MAP_WRITE;
}

static apunn_status map(apn_gpu_queue *queue, const void *payload, cl_event *event)
{
    const apn_driver *cl = &queue->gpu->cl;
    const buffer_order *order = payload;
    apn_gpu_buffer *buffer = order->buffer;
    cl_map_flags flags = map_flags(queue->gpu->route, order->access);
    cl_int code;

    switch (queue->gpu->route) {
    case APN_ROUTE_COPY:
        return apn_cl_check(cl->EnqueueReadBuffer(queue->commands, buffer->memory, CL_FALSE, 0,
                                                  order->bytes, buffer->address, 0, NULL, event),
                            "clEnqueueReadBuffer");
    case APN_ROUTE_COARSE_SVM:
        return apn_cl_check(cl->EnqueueSVMMap(queue->commands, CL_FALSE, flags, buffer->svm,
                                              order->bytes, 0, NULL, event),
                            "clEnqueueSVMMap");
    default:
        buffer->address = cl->EnqueueMapBuffer(queue->commands, buffer->memory, CL_FALSE, flags, 0,
                                               order->bytes, 0, NULL, event, &code);
        return apn_cl_check(code, "clEnqueueMapBuffer");
    }
}

static apunn_status give_to_device(apn_gpu_queue *queue, apn_gpu_buffer *buffer)
{
    if (buffer->access == APN_ACCESS_DEVICE ||
        (queue->gpu->route == APN_ROUTE_COPY && !cpu_writes(buffer->access))) {
        return APUNN_OK;
    }

    const buffer_order order = {.buffer = buffer, .bytes = buffer->handed};
    return apn_queue_post(queue, unmap, &order, sizeof order, APN_UNTAGGED, false);
}

static apunn_status give_to_cpu(apn_gpu_queue *queue, apn_gpu_buffer *buffer, size_t bytes,
                                apn_access access)
{
    /* Where copies are made, the CPU's copy is current as long as the CPU has had any access. */
    bool current = buffer->access != APN_ACCESS_DEVICE && bytes <= buffer->handed;
    if (queue->gpu->route == APN_ROUTE_COPY && (current || access == APN_ACCESS_OVERWRITE)) {
        return APUNN_OK;
    }

    const buffer_order order = {buffer, bytes, access};
    return apn_queue_post(queue, map, &order, sizeof order, APN_UNTAGGED, false);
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
