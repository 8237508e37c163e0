/* Reading FlatBuffers and FlexBuffers. Positions have 64 bits, so that no offset can wrap one. */
#include "tflite/flat.h"

#include <string.h>

static bool holds(apn_flat *file, uint64_t at, uint64_t length)
{
    bool inside = at <= file->size && length <= file->size - at;
    file->damaged |= !inside;
    return inside;
}

uint64_t apn_flat_read(apn_flat *file, uint64_t at, size_t width)
{
    uint64_t number = 0;
    if (holds(file, at, width)) {
        while (width-- > 0) {
            number = number << 8 | file->bytes[at + width];
        }
    }
    return number;
}

static int64_t read_signed(apn_flat *file, uint64_t at, size_t width)
{
    size_t unused = 64 - 8 * width;
    return (int64_t)(apn_flat_read(file, at, width) << unused) >> unused;
}

static float float_of(int64_t bits)
{
    uint32_t narrow = (uint32_t)bits;
    float number;
    memcpy(&number, &narrow, sizeof number);
    return number;
}

/* Where the offset that is stored at `at` leads, or 0. */
static size_t follow(apn_flat *file, uint64_t at)
{
    uint64_t target = at + apn_flat_read(file, at, 4);
    return holds(file, target, 4) ? (size_t)target : 0;
}

apn_flat_table apn_flat_root(apn_flat *file)
{
    return (apn_flat_table){file, follow(file, 0)};
}

/* The position of a field, or 0. */
static uint64_t find(apn_flat_table table, int field)
{
    if (table.at == 0) {
        return 0;
    }

    uint64_t index = (uint64_t)((int64_t)table.at - read_signed(table.file, table.at, 4));
    uint64_t entry = 4 + 2 * (uint64_t)field;
    if (entry + 2 > apn_flat_read(table.file, index, 2)) {
        return 0;
    }
    uint64_t offset = apn_flat_read(table.file, index + entry, 2);
    return offset ? table.at + offset : 0;
}

int64_t apn_flat_integer(apn_flat_table table, int field, size_t width, int64_t fallback)
{
    uint64_t at = find(table, field);
    return at ? read_signed(table.file, at, width) : fallback;
}

int apn_flat_byte(apn_flat_table table, int field)
{
    return (uint8_t)apn_flat_integer(table, field, 1, 0);
}

int apn_flat_int(apn_flat_table table, int field)
{
    return (int)apn_flat_integer(table, field, 4, 0);
}

float apn_flat_float(apn_flat_table table, int field)
{
    return float_of(apn_flat_int(table, field));
}

apn_flat_table apn_flat_child(apn_flat_table table, int field)
{
    uint64_t at = find(table, field);
    return (apn_flat_table){table.file, at ? follow(table.file, at) : 0};
}

apn_flat_vector apn_flat_list(apn_flat_table table, int field, size_t width)
{
    apn_flat *file = table.file;
    size_t at = apn_flat_child(table, field).at;
    uint64_t count = at ? apn_flat_read(file, at, 4) : 0;
    if (count == 0 || !holds(file, at + 4, count * width)) {
        return (apn_flat_vector){file, file->bytes, 0, width};
    }
    return (apn_flat_vector){file, file->bytes + at + 4, (size_t)count, width};
}

static size_t position_of(apn_flat_vector vector, size_t index)
{
    return (size_t)(vector.items - vector.file->bytes) + index * vector.width;
}

int64_t apn_flat_integer_at(apn_flat_vector vector, size_t index)
{
    if (index >= vector.count) {
        return 0;
    }
    size_t at = position_of(vector, index);
    return vector.width > 2 ? read_signed(vector.file, at, vector.width)
                            : (int64_t)apn_flat_read(vector.file, at, vector.width);
}

float apn_flat_float_at(apn_flat_vector vector, size_t index)
{
    return float_of(apn_flat_integer_at(vector, index));
}

apn_flat_table apn_flat_child_at(apn_flat_vector vector, size_t index)
{
    size_t at = index < vector.count ? follow(vector.file, position_of(vector, index)) : 0;
    return (apn_flat_table){vector.file, at};
}

bool apn_flat_equals(apn_flat_vector string, const char *text)
{
    return string.count == strlen(text) && memcmp(string.items, text, string.count) == 0;
}

/* ---- FlexBuffers ----------------------------------------------------------------------------- */

/* A type is stored above two bits that give the width of what an offset leads to. */
enum { FLEX_INT = 1, FLEX_UINT, FLEX_FLOAT, FLEX_INDIRECT_INT = 6, FLEX_MAP = 9, FLEX_BOOL = 26 };
enum { MAX_KEYS = 256 };

/* These offsets lead backwards. */
static uint64_t follow_back(apn_flat *file, uint64_t at, size_t width)
{
    return at - apn_flat_read(file, at, width);
}

static double flex_number(apn_flat *file, uint64_t at, size_t width, unsigned packed_type,
                          double fallback)
{
    unsigned type = packed_type >> 2;
    if (type >= FLEX_INDIRECT_INT && type < FLEX_MAP) {
        at = follow_back(file, at, width);
        width = (size_t)1 << (packed_type & 3);
        type -= FLEX_INDIRECT_INT - FLEX_INT;
    }

    uint64_t bits = apn_flat_read(file, at, width);
    double wide;
    memcpy(&wide, &bits, sizeof wide);
    return type == FLEX_INT                         ? (double)read_signed(file, at, width)
           : type == FLEX_UINT || type == FLEX_BOOL ? (double)bits
           : type != FLEX_FLOAT                     ? fallback
           : width == sizeof wide                   ? wide
                                                    : float_of((int64_t)bits);
}

static bool is_width(uint64_t width)
{
    return width >= 1 && width <= 8;
}

double apn_flex_number(apn_flat_vector buffer, const char *key, double fallback)
{
    apn_flat file = {buffer.items, buffer.count, false};
    uint64_t end = buffer.count;
    size_t root_width = (size_t)apn_flat_read(&file, end - 1, 1);
    uint64_t root_type = apn_flat_read(&file, end - 2, 1);
    if (!is_width(root_width) || root_type >> 2 != FLEX_MAP) {
        return fallback;
    }

    /* Before a map's values come the offset of its keys, their width, and their number. */
    size_t width = (size_t)1 << (root_type & 3);
    uint64_t values = follow_back(&file, end - 2 - root_width, root_width);
    uint64_t keys = follow_back(&file, values - 3 * width, width);
    uint64_t key_width = apn_flat_read(&file, values - 2 * width, width);
    uint64_t count = apn_flat_read(&file, values - width, width);

    size_t length = strlen(key) + 1;
    for (uint64_t i = 0; i < count && i < MAX_KEYS && is_width(key_width); i++) {
        uint64_t name = follow_back(&file, keys + i * key_width, (size_t)key_width);
        if (name < end && length <= end - name && memcmp(file.bytes + name, key, length) == 0) {
            unsigned type = (unsigned)apn_flat_read(&file, values + count * width + i, 1);
            double number = flex_number(&file, values + i * width, width, type, fallback);
            return file.damaged ? fallback : number;
        }
    }
    return fallback;
}
