/* Every allocation of the library: single blocks, growing buffers and regions. */
#ifndef APN_MEMORY_H
#define APN_MEMORY_H

#include "base/status.h"

#include <stdbool.h>

/* All memory is aligned to APN_ALIGNMENT and may be read for APN_SLACK bytes past its end. */
enum { APN_ALIGNMENT = 64, APN_SLACK = 64 };

/* On overflow or exhaustion these set the message and return NULL: return APUNN_ERROR_MEMORY. */
void *apn_alloc(size_t count, size_t size); /* zeroed */
void *apn_alloc_raw(size_t count, size_t size);
void apn_free(void *memory);

/* A block that grows geometrically and never shrinks. All zeros is an empty one. */
typedef struct apn_buffer {
    void *data;
    size_t capacity;
} apn_buffer;

/* Makes room for `count` items. Growing keeps the contents; reserving may lose them. */
apunn_status apn_buffer_grow(apn_buffer *buffer, size_t count, size_t size);
apunn_status apn_buffer_reserve(apn_buffer *buffer, size_t count, size_t size);
void apn_buffer_free(apn_buffer *buffer);

/* Many allocations that are freed together. All zeros is an empty one. */
typedef struct apn_region {
    struct apn_chunk *chunks;
    size_t used;    /* bytes handed out since the last reset */
    size_t limit;   /* on `used`; 0: none */
    bool is_reused; /* it has been reset */
} apn_region;

void *apn_region_alloc(apn_region *region, size_t count, size_t size); /* zeroed */
void *apn_region_alloc_raw(apn_region *region, size_t count, size_t size);
char *apn_region_text(apn_region *region, const char *text, size_t length);

/* Forgets the contents, and keeps one block. A region that is reset before its first use too
 * allocates only when it hands out more than ever before. */
void apn_region_reset(apn_region *region);

/* Forgets what a region that has been reset has handed out since `used` had this value. */
void apn_region_rewind(apn_region *region, size_t used);
void apn_region_free(apn_region *region);

#endif
