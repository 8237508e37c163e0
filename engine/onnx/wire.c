/* Decoding the protobuf wire format. */
#include "onnx/wire.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "ONNX data is little-endian");

static bool fault(apn_wire *wire)
{
    *wire->damaged = true;
    wire->at = wire->end;
    return false;
}

static bool read_varint(apn_wire *wire, uint64_t *value)
{
    *value = 0;
    for (int shift = 0; shift < 64 && wire->at != wire->end; shift += 7) {
        uint8_t byte = *wire->at++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            return true;
        }
    }
    return fault(wire);
}

static size_t fixed_size(apn_wire_kind kind)
{
    return kind == APN_WIRE_FIXED32 ? 4 : kind == APN_WIRE_FIXED64 ? 8 : 0;
}

static bool read_number(apn_wire *wire, apn_wire_kind kind, uint64_t *value)
{
    if (kind == APN_WIRE_VARINT) {
        return read_varint(wire, value);
    }

    size_t size = fixed_size(kind);
    if (size == 0 || size > apn_wire_size(*wire)) {
        return fault(wire);
    }

    *value = 0;
    memcpy(value, wire->at, size);
    wire->at += size;
    return true;
}

bool apn_wire_next(apn_wire *message, apn_field *field)
{
    uint64_t tag;
    if (message->at == message->end || *message->damaged || !read_varint(message, &tag)) {
        return false;
    }
    if (tag < 8 || tag > UINT32_MAX) {
        return fault(message);
    }

    *field = (apn_field){(uint32_t)(tag >> 3), tag & 7, 0, {NULL, NULL, message->damaged}};
    if (field->kind != APN_WIRE_BYTES) {
        return read_number(message, field->kind, &field->value);
    }

    uint64_t length;
    if (!read_varint(message, &length) || length > apn_wire_size(*message)) {
        return fault(message);
    }

    field->bytes.at = message->at;
    field->bytes.end = message->at += length;
    return true;
}

bool apn_wire_next_of(apn_wire *message, uint32_t number, apn_field *field)
{
    while (apn_wire_next(message, field)) {
        if (field->number == number) {
            return true;
        }
    }
    return false;
}

apn_field apn_wire_find(apn_wire message, uint32_t number)
{
    apn_field found = {.bytes = {.damaged = message.damaged}};
    for (apn_field field; apn_wire_next_of(&message, number, &field);) {
        found = field;
    }
    return found;
}

apunn_status apn_wire_merge(apn_wire message, uint32_t number, apn_region *region,
                            apn_field *merged)
{
    *merged = (apn_field){.bytes = {.damaged = message.damaged}};
    size_t size = 0;
    apn_wire rest = message;
    for (apn_field field; apn_wire_next_of(&rest, number, &field);) {
        *merged = field.kind == APN_WIRE_BYTES ? field : *merged;
        size += apn_wire_size(field.bytes);
    }
    if (size == apn_wire_size(merged->bytes)) {
        return APUNN_OK;
    }

    uint8_t *end = apn_region_alloc_raw(region, size, 1);
    if (!end) {
        return APUNN_ERROR_MEMORY;
    }

    merged->bytes.at = end;
    for (apn_field field; apn_wire_next_of(&message, number, &field);) {
        size_t length = apn_wire_size(field.bytes);
        if (length > 0) {
            memcpy(end, field.bytes.at, length);
            end += length;
        }

        /* Each piece must be whole by itself, which reading it through finds out. */
        apn_wire_count(field.bytes, 0);
    }
    merged->bytes.end = end;
    return APUNN_OK;
}

apn_wire apn_wire_after(apn_wire message, uint32_t rivals)
{
    apn_wire after = message;
    for (apn_field field; apn_wire_next(&message, &field);) {
        if (field.number < 32 && (rivals >> field.number & 1)) {
            after = message;
        }
    }
    return after;
}

size_t apn_wire_count(apn_wire message, uint32_t number)
{
    size_t count = 0;
    for (apn_field field; apn_wire_next_of(&message, number, &field);) {
        count++;
    }
    return count;
}

bool apn_wire_equals(apn_wire bytes, const char *text)
{
    size_t size = apn_wire_size(bytes);
    return size == strlen(text) && (size == 0 || memcmp(bytes.at, text, size) == 0);
}

apn_numbers apn_numbers_of(apn_wire message, uint32_t number, apn_wire_kind kind)
{
    return (apn_numbers){message, number, kind};
}

/* Counts, and stores too if there is a target. Packed floats are taken in one piece. */
static size_t scan_numbers(apn_numbers numbers, char *target, size_t width)
{
    size_t count = 0;
    size_t size = fixed_size(numbers.kind);
    for (apn_field field; apn_wire_next_of(&numbers.message, numbers.number, &field);) {
        size_t packed = apn_wire_size(field.bytes);
        if (size && packed && packed % size == 0 && (!target || width == size)) {
            if (target) {
                memcpy(target + count * width, field.bytes.at, packed);
            }
            count += packed / size;
            continue;
        }

        bool single = field.kind != APN_WIRE_BYTES;
        if (single && field.kind != numbers.kind) {
            fault(&numbers.message);
            break;
        }
        for (; single || (field.bytes.at != field.bytes.end &&
                          read_number(&field.bytes, numbers.kind, &field.value));
             single = false, count++) {
            if (target) {
                memcpy(target + count * width, &field.value, width);
            }
        }
    }
    return count;
}

size_t apn_numbers_count(apn_numbers numbers)
{
    return scan_numbers(numbers, NULL, 0);
}

void apn_numbers_read(apn_numbers numbers, void *target, size_t width)
{
    scan_numbers(numbers, target, width);
}
