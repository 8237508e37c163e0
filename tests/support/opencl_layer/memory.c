/* A strict device's memory, which never aliases the host's. A map copies the data into poisoned
 * host memory, at a new address where the specification allows one, and an unmap copies it back
 * and poisons the host's side again. The copies are queued, so a missing wait shows too. */
#include "layer.h"

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { POISON = 0xff /* four make a NaN */, VIEWS = 3, PAGE = 4096 };

#define HOST_ACCESS (CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_WRITE_ONLY)

typedef struct mapping {
    char *address; /* NULL: a free slot */
    size_t offset, size;
    cl_map_flags flags;
} mapping;

typedef struct region {
    struct region *next;
    struct region *owner; /* itself, or the SVM allocation that this buffer is a window on */
    cl_context context;
    cl_mem buffer, poison;
    cl_mem_flags flags;
    size_t size;
    int references;

    char *host;  /* where maps must appear: the caller's memory or the SVM pointer; or NULL */
    char *svm;   /* the driver's own SVM allocation, which only the device sees */
    char *views; /* host memory of the layer's own */
    mapping maps[VIEWS];
    int turn;
    cl_event last; /* the latest command that touches the host's side */
} region;

static region *regions;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static size_t whole_pages(size_t size)
{
    return (size + PAGE - 1) / PAGE * PAGE;
}

static char *new_poison(size_t size)
{
    return memset(checked(aligned_alloc(PAGE, whole_pages(size))), POISON, size);
}

/* A region is used by one thread at a time, so the lock guards just the list. */
static region *find(const void *handle)
{
    pthread_mutex_lock(&lock);
    region *found = regions;
    while (found && found->buffer != handle &&
           !(found->svm && (uintptr_t)handle - (uintptr_t)found->host < found->size)) {
        found = found->next;
    }
    pthread_mutex_unlock(&lock);
    return found;
}

static void add(region fields)
{
    region *added = checked(malloc(sizeof *added));
    *added = fields;
    added->owner = fields.owner ? fields.owner : added;
    added->references = 1;

    pthread_mutex_lock(&lock);
    added->next = regions;
    regions = added;
    pthread_mutex_unlock(&lock);
}

static void free_views(cl_event event, cl_int state, void *views)
{
    (void)event;
    (void)state;
    free(views);
}

static void discard(region *memory)
{
    pthread_mutex_lock(&lock);
    region **link = &regions;
    while (*link != memory) {
        link = &(*link)->next;
    }
    *link = memory->next;
    pthread_mutex_unlock(&lock);

    if (memory->last) {
        driver->clSetEventCallback(memory->last, CL_COMPLETE, free_views, memory->views);
        driver->clReleaseEvent(memory->last);
    } else {
        free(memory->views);
    }
    if (memory->poison) {
        driver->clReleaseMemObject(memory->poison);
    }
    free(memory);
}

static cl_map_flags mapped_flags(const region *memory)
{
    cl_map_flags flags = 0;
    for (int slot = 0; slot < VIEWS; slot++) {
        flags |= memory->maps[slot].address ? memory->maps[slot].flags : 0;
    }
    return flags;
}

bool memory_find(const void *handle, rig_memory *memory)
{
    const region *found = find(handle);
    if (found) {
        const region *owner = found->owner;
        *memory = (rig_memory){owner->buffer, owner->size, mapped_flags(owner)};
    }
    return found != NULL;
}

void *memory_device_address(const void *pointer)
{
    const region *found = find(pointer);
    return found && found->svm ? found->svm + ((const char *)pointer - found->host) : NULL;
}

/* ---- Creation and release ---- */

static cl_mem poisoned_buffer(cl_context context, cl_mem_flags flags, size_t size, cl_int *status)
{
    char *poison = new_poison(size + 1);
    cl_mem buffer =
        driver->clCreateBuffer(context, flags | CL_MEM_COPY_HOST_PTR, size, poison, status);
    free(poison);
    return buffer;
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                            cl_int *status)
{
    region fields = {.context = context, .flags = flags, .size = size};
    cl_mem_flags access = flags & (CL_MEM_READ_WRITE | CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY);
    void *svm = flags & CL_MEM_USE_HOST_PTR ? memory_device_address(host) : NULL;

    if (svm) {
        fields.owner = find(host);
        fields.buffer = driver->clCreateBuffer(context, flags & ~HOST_ACCESS, size, svm, status);
    } else if (host) {
        fields.host = flags & CL_MEM_USE_HOST_PTR ? host : NULL;
        fields.buffer =
            driver->clCreateBuffer(context, access | CL_MEM_COPY_HOST_PTR, size, host, status);
    } else {
        fields.buffer = poisoned_buffer(context, access, size, status);
    }

    if (fields.buffer) {
        add(fields);
    }
    return fields.buffer;
}

static cl_mem create_sub_buffer(cl_mem parent, cl_mem_flags flags, cl_buffer_create_type type,
                                const void *part, cl_int *status)
{
    const region *whole = find(parent);
    cl_mem buffer = driver->clCreateSubBuffer(parent, flags, type, part, status);
    if (buffer && whole) {
        add((region){.owner = whole->owner, .buffer = buffer});
    }
    return buffer;
}

static cl_int retain_buffer(cl_mem buffer)
{
    region *memory = find(buffer);
    if (memory) {
        memory->references++;
    }
    return driver->clRetainMemObject(buffer);
}

static cl_int release_buffer(cl_mem buffer)
{
    region *memory = find(buffer);
    if (!memory) {
        complain("a buffer is released that does not exist");
        return CL_INVALID_MEM_OBJECT;
    }

    if (--memory->references == 0) {
        discard(memory);
    }
    return driver->clReleaseMemObject(buffer);
}

static void *svm_allocate(cl_context context, cl_svm_mem_flags flags, size_t size,
                          cl_uint alignment)
{
    if (strictness == STRICT_1_2 || (flags & CL_MEM_SVM_FINE_GRAIN_BUFFER)) {
        complain("clSVMAlloc asks for a kind of SVM that this device lacks");
        return NULL;
    }

    char *svm = driver->clSVMAlloc(context, flags, size, alignment);
    if (!svm) {
        return NULL;
    }
    memset(svm, POISON, size); /* the drivers that this runs on keep SVM in host memory */

    char *host = new_poison(size);
    cl_mem buffer = checked(driver->clCreateBuffer(context, CL_MEM_USE_HOST_PTR, size, svm, NULL));
    add((region){.context = context,
                 .buffer = buffer,
                 .size = size,
                 .host = host,
                 .views = host,
                 .svm = svm});
    return host;
}

static void svm_free(cl_context context, void *pointer)
{
    region *memory = find(pointer);
    if (memory) {
        driver->clReleaseMemObject(memory->buffer);
        driver->clSVMFree(context, memory->svm);
        discard(memory);
    } else if (pointer) {
        complain("an SVM allocation is freed that does not exist");
    }
}

/* ---- Maps ---- */

/* Ends a map or an unmap with the event that stands for all of its copies. */
static cl_int conclude(cl_command_queue queue, region *memory, cl_bool blocking, cl_event *event)
{
    cl_event done = NULL;
    cl_int status = driver->clEnqueueMarkerWithWaitList(queue, 0, NULL, &done);
    if (status != CL_SUCCESS) {
        return status;
    }

    if (memory->last) {
        driver->clReleaseEvent(memory->last);
    }
    memory->last = done;
    if (event) {
        driver->clRetainEvent(done);
        *event = done;
    }
    return blocking ? driver->clWaitForEvents(1, &done) : CL_SUCCESS;
}

static const char *map_objection(const region *memory, const mapping *wanted)
{
    if (!memory || memory->owner != memory) {
        return "of something that is no buffer or allocation in its own right";
    }
    if (wanted->size == 0 || wanted->offset + wanted->size > memory->size) {
        return "is empty or passes the end of its buffer";
    }
    if (memory->flags & CL_MEM_HOST_NO_ACCESS) {
        return "of a buffer that the host may not reach";
    }
    if ((wanted->flags & CL_MAP_WRITE_INVALIDATE_REGION) &&
        wanted->flags != CL_MAP_WRITE_INVALIDATE_REGION) {
        return "both keeps and discards the contents";
    }

    int taken = 0;
    for (int slot = 0; slot < VIEWS; slot++) {
        const mapping *other = &memory->maps[slot];
        taken += other->address != NULL;
        if (other->address && (other->flags | wanted->flags) != CL_MAP_READ &&
            other->offset < wanted->offset + wanted->size &&
            wanted->offset < other->offset + other->size) {
            return "overlaps another, and one of them writes";
        }
    }
    return taken == VIEWS ? "of a buffer whose earlier maps are never unmapped" : NULL;
}

static cl_int map(cl_command_queue queue, region *memory, cl_bool blocking, mapping *wanted,
                  WAIT_PARAMETERS)
{
    const char *objection = map_objection(memory, wanted);
    if (objection) {
        complain("a map %s", objection);
        return CL_INVALID_OPERATION;
    }

    size_t pitch = whole_pages(memory->size);
    if (!memory->host && !memory->views) {
        memory->views = new_poison(VIEWS * pitch);
    }
    do {
        memory->turn = (memory->turn + 1) % VIEWS;
    } while (memory->maps[memory->turn].address);

    char *base = memory->host ? memory->host : memory->views + memory->turn * pitch;
    wanted->address = base + wanted->offset;
    memory->maps[memory->turn] = *wanted;

    cl_int status = driver->clEnqueueBarrierWithWaitList(queue, wait_count, wait_list, NULL);
    if (status == CL_SUCCESS && wanted->flags != CL_MAP_WRITE_INVALIDATE_REGION) {
        status = driver->clEnqueueReadBuffer(queue, memory->buffer, CL_FALSE, wanted->offset,
                                             wanted->size, wanted->address, 0, NULL, NULL);
    }
    return status ? status : conclude(queue, memory, blocking, event);
}

static bool take_mapping(region *memory, const void *address, mapping *taken)
{
    for (int slot = 0; memory && address && slot < VIEWS; slot++) {
        if (memory->maps[slot].address == address) {
            *taken = memory->maps[slot];
            memory->maps[slot].address = NULL;
            return true;
        }
    }
    return false;
}

static cl_int unmap(cl_command_queue queue, region *memory, void *address, WAIT_PARAMETERS)
{
    mapping ended;
    if (!take_mapping(memory, address, &ended)) {
        complain("an address is unmapped that is not mapped");
        return CL_INVALID_VALUE;
    }
    if (!memory->poison) {
        memory->poison = checked(poisoned_buffer(memory->context, 0, memory->size, NULL));
    }

    cl_int status = driver->clEnqueueBarrierWithWaitList(queue, wait_count, wait_list, NULL);
    if (status == CL_SUCCESS && ended.flags != CL_MAP_READ) {
        status = driver->clEnqueueWriteBuffer(queue, memory->buffer, CL_FALSE, ended.offset,
                                              ended.size, address, 0, NULL, NULL);
    }

    bool still_seen = memory->host && mapped_flags(memory);
    if (status == CL_SUCCESS && !still_seen) {
        status = driver->clEnqueueReadBuffer(queue, memory->poison, CL_FALSE, 0, ended.size,
                                             address, 0, NULL, NULL);
    }
    return status ? status : conclude(queue, memory, CL_FALSE, event);
}

static void *map_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, cl_map_flags flags,
                        size_t offset, size_t size, WAIT_PARAMETERS, cl_int *status)
{
    mapping wanted = {.offset = offset, .size = size, .flags = flags};
    cl_int result = map(queue, find(buffer), blocking, &wanted, WAIT_ARGUMENTS);
    if (status) {
        *status = result;
    }
    return result == CL_SUCCESS ? wanted.address : NULL;
}

static cl_int unmap_buffer(cl_command_queue queue, cl_mem buffer, void *address, WAIT_PARAMETERS)
{
    return unmap(queue, find(buffer), address, WAIT_ARGUMENTS);
}

static cl_int svm_map(cl_command_queue queue, cl_bool blocking, cl_map_flags flags, void *pointer,
                      size_t size, WAIT_PARAMETERS)
{
    region *memory = find(pointer);
    mapping wanted = {
        .offset = memory ? (char *)pointer - memory->host : 0, .size = size, .flags = flags};
    return map(queue, memory, blocking, &wanted, WAIT_ARGUMENTS);
}

static cl_int svm_unmap(cl_command_queue queue, void *pointer, WAIT_PARAMETERS)
{
    return unmap(queue, find(pointer), pointer, WAIT_ARGUMENTS);
}

void install_memory(cl_icd_dispatch *table)
{
    table->clCreateBuffer = create_buffer;
    table->clCreateSubBuffer = create_sub_buffer;
    table->clRetainMemObject = retain_buffer;
    table->clReleaseMemObject = release_buffer;
    table->clEnqueueMapBuffer = map_buffer;
    table->clEnqueueUnmapMemObject = unmap_buffer;
    table->clSVMAlloc = svm_allocate;
    table->clSVMFree = svm_free;
    table->clEnqueueSVMMap = svm_map;
    table->clEnqueueSVMUnmap = svm_unmap;
}
