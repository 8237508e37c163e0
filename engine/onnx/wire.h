/* A reader of the protobuf wire format that never leaves its bytes, and does not recurse. */
#ifndef APN_WIRE_H
#define APN_WIRE_H

#include "base/memory.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* What is left of a message. All readers of one file share `damaged`: the first fault sets it and
 * ends them all, so a caller may check it once, after its loop. */
typedef struct apn_wire {
    const uint8_t *at, *end;
    bool *damaged;
} apn_wire;

typedef enum apn_wire_kind {
    APN_WIRE_VARINT = 0,
    APN_WIRE_FIXED64 = 1,
    APN_WIRE_BYTES = 2,
    APN_WIRE_FIXED32 = 5
} apn_wire_kind;

typedef struct apn_field {
    uint32_t number;
    apn_wire_kind kind;
    uint64_t value; /* of a number; 0 for bytes */
    apn_wire bytes; /* of a string, a message or a packed list; empty for a number */
} apn_field;

static inline size_t apn_wire_size(apn_wire wire)
{
    return wire.at == wire.end ? 0 : (size_t)(wire.end - wire.at);
}

/* A string as a file would hold it. */
static inline apn_wire apn_wire_of_text(const char *text)
{
    const uint8_t *start = (const uint8_t *)text;
    return (apn_wire){start, start + strlen(text), NULL};
}

/* These return false at the end, or at a fault. */
bool apn_wire_next(apn_wire *message, apn_field *field);
bool apn_wire_next_of(apn_wire *message, uint32_t number, apn_field *field);

/* A number or a string that is not repeated: its last occurrence. Without one, it is all zeros. */
apn_field apn_wire_find(apn_wire message, uint32_t number);

/* A message that is not repeated: all of its occurrences as one, which is how protobuf merges them.
 * Only if there are several are they copied, to `region`. */
apunn_status apn_wire_merge(apn_wire message, uint32_t number, apn_region *region,
                            apn_field *merged);

/* What follows the last field whose number is a bit of `rivals`. A field of a `oneof` cancels all
 * that the others have said before it. */
apn_wire apn_wire_after(apn_wire message, uint32_t rivals);

size_t apn_wire_count(apn_wire message, uint32_t number);
bool apn_wire_equals(apn_wire bytes, const char *text);

/* An order of strings, as for qsort. */
static inline int apn_wire_compare(apn_wire a, apn_wire b)
{
    size_t size = apn_wire_size(a);
    if (size != apn_wire_size(b)) {
        return size < apn_wire_size(b) ? -1 : 1;
    }
    return size ? memcmp(a.at, b.at, size) : 0;
}

/* The numbers of a repeated field, whether they are packed or not. */
typedef struct apn_numbers {
    apn_wire message;
    uint32_t number;
    apn_wire_kind kind;
} apn_numbers;

apn_numbers apn_numbers_of(apn_wire message, uint32_t number, apn_wire_kind kind);
size_t apn_numbers_count(apn_numbers numbers);

/* Stores the low `width` bytes of each number. There must be room for all of them. */
void apn_numbers_read(apn_numbers numbers, void *target, size_t width);

#endif
