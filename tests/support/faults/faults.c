/* The stand-ins that the linker's --wrap puts between the library and libc. */
#include "tests/support/faults/faults.h"

#include "base/memory.h"

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>

fault_plan allocation_faults, region_faults, thread_faults;
atomic_long live_blocks, live_threads;
atomic_size_t largest_request, allocation_limit;
atomic_bool buffers_always_move;

int real_memalign(void **memory, size_t alignment, size_t size) __asm__("__real_posix_memalign");
int own_memalign(void **memory, size_t alignment, size_t size) __asm__("__wrap_posix_memalign");
void real_free(void *memory) __asm__("__real_free");
void own_free(void *memory) __asm__("__wrap_free");
int real_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*entry)(void *),
                void *argument) __asm__("__real_pthread_create");
int own_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*entry)(void *),
               void *argument) __asm__("__wrap_pthread_create");
int real_join(pthread_t thread, void **result) __asm__("__real_pthread_join");
int own_join(pthread_t thread, void **result) __asm__("__wrap_pthread_join");
void *real_zeroed(apn_region *region, size_t count, size_t size) __asm__("__real_apn_region_alloc");
void *own_zeroed(apn_region *region, size_t count, size_t size) __asm__("__wrap_apn_region_alloc");
void *real_raw(apn_region *region, size_t count,
               size_t size) __asm__("__real_apn_region_alloc_raw");
void *own_raw(apn_region *region, size_t count, size_t size) __asm__("__wrap_apn_region_alloc_raw");
char *real_text(apn_region *region, const char *text,
                size_t size) __asm__("__real_apn_region_text");
char *own_text(apn_region *region, const char *text, size_t size) __asm__("__wrap_apn_region_text");
apunn_status real_grow(apn_buffer *buffer, size_t count,
                       size_t size) __asm__("__real_apn_buffer_grow");
apunn_status own_grow(apn_buffer *buffer, size_t count,
                      size_t size) __asm__("__wrap_apn_buffer_grow");

static bool is_due(fault_plan *plan)
{
    long number = ++plan->calls;
    return number >= plan->first && number <= plan->last;
}

int own_memalign(void **memory, size_t alignment, size_t size)
{
    if (size > largest_request) {
        largest_request = size;
    }
    if (is_due(&allocation_faults) || (allocation_limit && size > allocation_limit)) {
        return ENOMEM;
    }

    int error = real_memalign(memory, alignment, size);
    live_blocks += !error;
    return error;
}

void own_free(void *memory)
{
    live_blocks -= memory != NULL;
    real_free(memory);
}

static bool region_has_room(void)
{
    if (is_due(&region_faults)) {
        apn_set_message("out of memory: a region is full");
        return false;
    }
    return true;
}

void *own_zeroed(apn_region *region, size_t count, size_t size)
{
    return region_has_room() ? real_zeroed(region, count, size) : NULL;
}

void *own_raw(apn_region *region, size_t count, size_t size)
{
    return region_has_room() ? real_raw(region, count, size) : NULL;
}

char *own_text(apn_region *region, const char *text, size_t size)
{
    return region_has_room() ? real_text(region, text, size) : NULL;
}

apunn_status own_grow(apn_buffer *buffer, size_t count, size_t size)
{
    if (!region_has_room()) {
        return APUNN_ERROR_MEMORY;
    }

    /* A buffer that is about to grow moves anyway, and one that fails to must stay. */
    if (buffers_always_move && count * size <= buffer->capacity && buffer->data &&
        buffer->capacity < 16 << 10) {
        void *moved = apn_alloc_raw(buffer->capacity, 1);
        if (!moved) {
            return APUNN_ERROR_MEMORY;
        }

        memcpy(moved, buffer->data, buffer->capacity);
        apn_free(buffer->data);
        buffer->data = moved;
    }
    return real_grow(buffer, count, size);
}

int own_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*entry)(void *),
               void *argument)
{
    int error = is_due(&thread_faults) ? EAGAIN : real_create(thread, attributes, entry, argument);
    live_threads += !error;
    return error;
}

int own_join(pthread_t thread, void **result)
{
    live_threads--;
    return real_join(thread, result);
}
