/* Blocks, growing buffers and regions, all from posix_memalign. */
#include "base/memory.h"

#include "base/numbers.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { SMALLEST_CHUNK = 16 << 10, LARGEST_CHUNK_STEP = 1 << 20 };

/* The head of a region's chunk; the contents start APN_ALIGNMENT bytes after it. */
struct apn_chunk {
    struct apn_chunk *next;
    size_t capacity, used;
};

/* Half the address space is out of reach anyway, and sums of two sizes then cannot overflow. */
static bool multiply(size_t count, size_t size, size_t *bytes)
{
    if (__builtin_mul_overflow(count, size, bytes) || *bytes > SIZE_MAX / 2 - SMALLEST_CHUNK) {
        apn_set_message("out of memory: %zu items of %zu bytes cannot be addressed", count, size);
        return false;
    }
    return true;
}

void *apn_alloc_raw(size_t count, size_t size)
{
    size_t bytes;
    if (!multiply(count, size, &bytes)) {
        return NULL;
    }

    void *memory;
    if (posix_memalign(&memory, APN_ALIGNMENT, bytes + APN_SLACK) != 0) {
        apn_set_message("out of memory: %zu bytes were refused", bytes);
        return NULL;
    }
    return memory;
}

void *apn_alloc(size_t count, size_t size)
{
    void *memory = apn_alloc_raw(count, size);
    return memory ? memset(memory, 0, count * size) : NULL;
}

void apn_free(void *memory)
{
    free(memory);
}

apunn_status apn_buffer_grow(apn_buffer *buffer, size_t count, size_t size)
{
    size_t bytes;
    if (!multiply(count, size, &bytes)) {
        return APUNN_ERROR_MEMORY;
    }
    if (buffer->data && bytes <= buffer->capacity) {
        return APUNN_OK;
    }

    size_t capacity = APN_MAX(bytes, buffer->capacity + buffer->capacity / 2);
    void *data = apn_alloc_raw(capacity, 1);
    if (!data) {
        return APUNN_ERROR_MEMORY;
    }

    if (buffer->data) {
        memcpy(data, buffer->data, buffer->capacity);
        apn_free(buffer->data);
    }
    *buffer = (apn_buffer){data, capacity};
    return APUNN_OK;
}

apunn_status apn_buffer_reserve(apn_buffer *buffer, size_t count, size_t size)
{
    size_t bytes;
    if (!multiply(count, size, &bytes)) {
        return APUNN_ERROR_MEMORY;
    }

    /* Freeing first keeps the old and the new block from being resident together. */
    if (bytes > buffer->capacity) {
        apn_free(buffer->data);
        buffer->data = NULL;
    }

    apunn_status status = apn_buffer_grow(buffer, bytes, 1);
    if (status != APUNN_OK) {
        buffer->capacity = 0;
    }
    return status;
}

void apn_buffer_free(apn_buffer *buffer)
{
    apn_free(buffer->data);
    *buffer = (apn_buffer){0};
}

static void free_chunks(struct apn_chunk **link)
{
    while (*link) {
        struct apn_chunk *next = (*link)->next;
        apn_free(*link);
        *link = next;
    }
}

/* Puts a new chunk at `link`. */
static struct apn_chunk *add_chunk(struct apn_chunk **link, size_t capacity, size_t used)
{
    struct apn_chunk *chunk = apn_alloc_raw(APN_ALIGNMENT + capacity, 1);
    if (chunk) {
        *chunk = (struct apn_chunk){*link, capacity, used};
        *link = chunk;
    }
    return chunk;
}

/* For a region that only grows: first fit, in the order of creation. */
static struct apn_chunk *first_with_room(apn_region *region, size_t bytes)
{
    size_t held = 0;
    struct apn_chunk **link = &region->chunks;
    for (; *link; link = &(*link)->next) {
        if ((*link)->capacity - (*link)->used >= bytes) {
            return *link;
        }
        held += (*link)->capacity;
    }

    size_t usual = APN_MAX(APN_CLAMP(held, SMALLEST_CHUNK, LARGEST_CHUNK_STEP), held / 8);
    return add_chunk(link, APN_MAX(bytes, usual), 0);
}

/* For a region that is reused: the first chunk has room for all that has been handed out, though
 * what came before the chunk leaves its place untouched. So a reset needs no other chunk, and no
 * round of requests that has been served once allocates again. */
static struct apn_chunk *one_for_all(apn_region *region, size_t bytes)
{
    size_t capacity = region->chunks ? region->chunks->capacity : 0;
    size_t needed = region->used + bytes;
    if (region->chunks && needed <= capacity) {
        return region->chunks;
    }

    if (region->used == 0) {
        free_chunks(&region->chunks);
    }
    size_t usual = APN_MAX(capacity + capacity / 2, SMALLEST_CHUNK);
    usual = region->limit ? APN_MIN(usual, region->limit) : usual;
    return add_chunk(&region->chunks, APN_MAX(needed, usual), region->used);
}

void *apn_region_alloc_raw(apn_region *region, size_t count, size_t size)
{
    size_t bytes;
    if (!multiply(count, size, &bytes)) {
        return NULL;
    }

    bytes = APN_ROUND_UP(bytes, APN_ALIGNMENT);
    if (region->limit && region->used + bytes > region->limit) {
        apn_set_message("%zu more bytes would pass the memory budget", bytes);
        return NULL;
    }

    struct apn_chunk *chunk =
        region->is_reused ? one_for_all(region, bytes) : first_with_room(region, bytes);
    if (!chunk) {
        return NULL;
    }

    char *memory = (char *)chunk + APN_ALIGNMENT + chunk->used;
    chunk->used += bytes;
    region->used += bytes;
    return memory;
}

void *apn_region_alloc(apn_region *region, size_t count, size_t size)
{
    void *memory = apn_region_alloc_raw(region, count, size);
    return memory ? memset(memory, 0, count * size) : NULL;
}

char *apn_region_text(apn_region *region, const char *text, size_t length)
{
    char *copy = apn_region_alloc(region, length + 1, 1);
    return copy && length ? memcpy(copy, text, length) : copy;
}

void apn_region_reset(apn_region *region)
{
    if (region->chunks) {
        free_chunks(&region->chunks->next);
        region->chunks->used = 0;
    }
    region->used = 0;
    region->is_reused = true;
}

void apn_region_rewind(apn_region *region, size_t used)
{
    assert(region->is_reused && used <= region->used);
    if (region->chunks) {
        region->chunks->used = used;
    }
    region->used = used;
}

void apn_region_free(apn_region *region)
{
    free_chunks(&region->chunks);
    region->used = 0;
}
