/* A libFuzzer mutator that changes one protobuf field and mends the lengths around it. Changing
 * bytes blindly would nearly always end in the wire reader. */
#include "base/numbers.h"
#include "onnx/wire.h"

#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

enum { CAPACITY = 32 << 10, MOST_FIELDS = 512, DEEPEST = 10 };

typedef struct output {
    size_t size;
    uint8_t bytes[CAPACITY];
} output;

static unsigned state;

static size_t draw(size_t count)
{
    return (size_t)rand_r(&state) % count;
}

static uint64_t odd_number(uint64_t old)
{
    switch (draw(6)) {
    case 0:
        return old + draw(5) - 2;
    case 1:
        return (UINT64_C(1) << draw(64)) - draw(2);
    case 2:
        return 0 - (UINT64_C(1) << draw(64));
    default:
        return draw(12) - 3;
    }
}

static void put(output *out, const void *bytes, size_t size)
{
    if (size > 0 && size <= CAPACITY - out->size) {
        memcpy(out->bytes + out->size, bytes, size);
        out->size += size;
    }
}

static void put_varint(output *out, uint64_t value)
{
    do {
        uint8_t byte = (uint8_t)(value < 0x80 ? value : value | 0x80);
        put(out, &byte, 1);
    } while (value >>= 7);
}

static void put_field(output *out, const apn_field *field)
{
    put_varint(out, (uint64_t)field->number << 3 | field->kind);
    if (field->kind == APN_WIRE_BYTES) {
        put_varint(out, apn_wire_size(field->bytes));
        put(out, field->bytes.at, apn_wire_size(field->bytes));
    } else if (field->kind == APN_WIRE_VARINT) {
        put_varint(out, field->value);
    } else {
        put(out, &field->value, field->kind == APN_WIRE_FIXED32 ? 4 : 8);
    }
}

/* 0 unless the bytes are a message. */
static size_t split(apn_wire message, apn_field fields[MOST_FIELDS])
{
    size_t count = 0;
    *message.damaged = false;
    while (count < MOST_FIELDS && apn_wire_next(&message, &fields[count])) {
        count++;
    }
    return *message.damaged || count == MOST_FIELDS ? 0 : count;
}

/* Bytes that may be int64 data get an odd number; others are left to libFuzzer. */
static void mutate_leaf(apn_wire leaf, output *out)
{
    put(out, leaf.at, apn_wire_size(leaf));
    if (out->size == 0 || out->size % 8 != 0 || draw(4) == 0) {
        out->size = LLVMFuzzerMutate(out->bytes, out->size,
                                     draw(2) ? APN_MAX(out->size, 1) : 64 + out->size);
        return;
    }

    uint64_t number;
    uint8_t *place = out->bytes + draw(out->size / 8) * 8;
    memcpy(&number, place, sizeof number);
    number = odd_number(number);
    memcpy(place, &number, sizeof number);
}

/* Takes the contents of a field of the same number from a sibling message, such as another node's
 * operator or one of its inputs. */
static void borrow(apn_field *field, apn_wire sibling)
{
    *sibling.damaged = false;
    for (apn_field other; apn_wire_next_of(&sibling, field->number, &other);) {
        *field = other;
        if (draw(2)) {
            break;
        }
    }
}

static void mutate(apn_wire message, apn_wire sibling, int depth, output *out)
{
    static apn_field all_fields[DEEPEST + 1][MOST_FIELDS];
    static output inner[DEEPEST + 1];
    apn_field *fields = all_fields[depth];
    size_t count = depth < DEEPEST ? split(message, fields) : 0;
    if (count == 0) {
        mutate_leaf(message, out);
        return;
    }

    /* At the top, the graph is nearly always the one to change. */
    size_t chosen = draw(count);
    for (size_t i = 0; depth == 0 && i < count; i++) {
        chosen = fields[i].number == 7 && draw(20) ? i : chosen;
    }

    apn_field *field = &fields[chosen];
    size_t action = depth == 0 ? 9 : draw(depth == 1 ? 30 : 10);
    if (action == 2 || action == 3) {
        borrow(field, sibling);
    } else if (action > 3 && field->kind == APN_WIRE_BYTES) {
        inner[depth].size = 0;
        mutate(field->bytes, fields[draw(count)].bytes, depth + 1, &inner[depth]);
        field->bytes.at = inner[depth].bytes;
        field->bytes.end = inner[depth].bytes + inner[depth].size;
    } else if (action > 3) {
        field->value = field->kind == APN_WIRE_VARINT ? odd_number(field->value)
                                                      : field->value ^ draw(512) << 23;
    }

    /* Action 0 drops the field, and action 1 repeats it. */
    for (size_t i = 0; i < count; i++) {
        for (size_t copies = i == chosen && action < 2 ? 2 * action : 1; copies > 0; copies--) {
            put_field(out, &fields[i]);
        }
    }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    static output result;
    bool damaged = false;
    apn_wire file = {data, data + size, &damaged};
    state = seed;
    result.size = 0;
    if (draw(8) > 0 && size <= CAPACITY / 2) {
        mutate(file, file, 0, &result);
    }

    if (result.size == 0 || result.size > capacity) {
        return LLVMFuzzerMutate(data, size, capacity);
    }
    memcpy(data, result.bytes, result.size);
    return result.size;
}
