/* Reads and writes NumPy's .npy files: a magic word, a version, a Python dictionary, the data. */
#include "npy.h"

#include "failure.h"
#include "files.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "\x93NUMPY"
#define NATIVE_ORDER (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? '>' : '<')

enum { MAGIC_SIZE = 6, ALIGNMENT = 64, LONGEST_HEADER = 1 << 16 };

static const struct {
    char code[3];
    apunn_type type;
} types[] = {
    {"f2", APUNN_TYPE_FLOAT16}, {"f4", APUNN_TYPE_FLOAT32}, {"f8", APUNN_TYPE_FLOAT64},
    {"i1", APUNN_TYPE_INT8},    {"i2", APUNN_TYPE_INT16},   {"i4", APUNN_TYPE_INT32},
    {"i8", APUNN_TYPE_INT64},   {"u1", APUNN_TYPE_UINT8},   {"u2", APUNN_TYPE_UINT16},
    {"u4", APUNN_TYPE_UINT32},  {"u8", APUNN_TYPE_UINT64},  {"b1", APUNN_TYPE_BOOL},
};

struct storage {
    bool swapped, fortran;
};

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

/* The text of a key's value, which is empty if the key is missing. */
static const char *find_value(const char *header, const char *key)
{
    const char *found = strstr(header, key);

    if (!found) {
        return "";
    }

    found += strlen(key);
    return found + strspn(found, "'\": \t");
}

static bool parse_type(const char *text, struct array *array, struct storage *storage)
{
    int length = (int)strcspn(text, "'\"");
    int marks = length && strchr("<>|=", text[0]);

    if (text[0] == '[') {
        return fail("a structured array is not a tensor");
    }

    storage->swapped = text[0] == (NATIVE_ORDER == '<' ? '>' : '<');
    for (size_t i = 0; i < COUNT(types); i++) {
        if (length == marks + 2 && memcmp(text + marks, types[i].code, 2) == 0) {
            array->type = types[i].type;
            return true;
        }
    }
    return fail("the element type '%.*s' is not a real number, an integer or a bool",
                length < 16 ? length : 16, text);
}

static bool parse_shape(const char *text, struct array_shape *shape)
{
    if (*text != '(') {
        return fail("the .npy header has no shape");
    }

    text = skip_spaces(text + 1);
    for (shape->rank = 0; shape->rank < LARGEST_RANK && isdigit((unsigned char)*text);) {
        char *end;

        shape->sizes[shape->rank++] = strtoll(text, &end, 10);
        text = skip_spaces(end + (*end == 'L')); /* Python 2 marked its long integers */
        if (*text != ',') {
            break;
        }
        text = skip_spaces(text + 1);
    }
    return *text == ')' || fail("the .npy header's shape is malformed");
}

static bool parse_header(const char *header, struct array *array, struct storage *storage)
{
    const char *order = find_value(header, "fortran_order");

    storage->fortran = strncmp(order, "True", 4) == 0;
    if (!storage->fortran && strncmp(order, "False", 5) != 0) {
        return fail("the .npy header is malformed");
    }

    return parse_type(find_value(header, "descr"), array, storage) &&
           parse_shape(find_value(header, "shape"), &array->shape);
}

/* Where a row-major index lies when the first axis is the fastest. */
static size_t fortran_index(const struct array_shape *shape, size_t index)
{
    size_t result = 0;

    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        size_t size = (size_t)shape->sizes[axis];

        result = result * size + index % size;
        index /= size;
    }
    return result;
}

static void copy_elements(const uint8_t *source, struct storage storage, struct array *array)
{
    size_t size = apunn_type_size(array->type);
    uint8_t *target = array->data;

    if (!storage.swapped && !storage.fortran) {
        memcpy(target, source, array->count * size);
        return;
    }

    for (size_t i = 0; i < array->count; i++) {
        const uint8_t *from =
            source + size * (storage.fortran ? fortran_index(&array->shape, i) : i);

        for (size_t byte = 0; byte < size; byte++) {
            *target++ = from[storage.swapped ? size - 1 - byte : byte];
        }
    }
}

static bool find_header(const uint8_t *data, size_t size, size_t *start, size_t *length)
{
    if (size == 0) {
        return fail("the file is empty");
    }
    if (size >= 2 && memcmp(data, "PK", 2) == 0) {
        return fail("this is an .npz archive: save each tensor with numpy.save");
    }
    if (memcmp(data, MAGIC, size < MAGIC_SIZE ? size : MAGIC_SIZE) != 0) {
        return fail("not a .npy file");
    }
    if (size < MAGIC_SIZE + 6) {
        return fail("the file ends before its header does");
    }

    int version = data[MAGIC_SIZE];
    if (version < 1 || version > 3) {
        return fail(".npy version %d is not supported", version);
    }

    int field = version == 1 ? 2 : 4;
    *start = MAGIC_SIZE + 2 + field;
    *length = little_endian(data + MAGIC_SIZE + 2, field);
    if (*length > LONGEST_HEADER) {
        return fail("the .npy header is malformed");
    }
    return *length <= size - *start || fail("the file ends before its header does");
}

bool npy_parse(const uint8_t *data, size_t size, struct array *array)
{
    size_t start, length;
    struct storage storage;

    *array = (struct array){0};
    if (!find_header(data, size, &start, &length)) {
        return false;
    }

    char *header = memcpy(allocate(length + 1, 1), data + start, length);
    bool ok = parse_header(header, array, &storage) && array_measure(array);
    free(header);
    if (!ok) {
        return false;
    }

    start += length;
    if (array->count * apunn_type_size(array->type) > size - start) {
        return fail("the file ends before its tensor does");
    }
    if (!array_allocate(array)) {
        return false;
    }

    copy_elements(data + start, storage, array);
    return true;
}

bool npy_read(const char *path, struct array *array)
{
    struct bytes file = {0};
    bool ok = read_file(path, ARRAY_LIMIT_MIB, &file) && npy_parse(file.data, file.size, array);

    free(file.data);
    return ok || fail_about(path);
}

static void write_header(FILE *stream, const apunn_tensor *tensor)
{
    char header[96 + 24 * LARGEST_RANK];
    const char *code = "";

    for (size_t i = 0; i < COUNT(types); i++) {
        code = types[i].type == tensor->type ? types[i].code : code;
    }

    int length = sprintf(header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                         apunn_type_size(tensor->type) == 1 ? '|' : NATIVE_ORDER, code);
    for (int axis = 0; axis < tensor->rank && axis < LARGEST_RANK; axis++) {
        length += sprintf(header + length, "%" PRId64 ", ", tensor->shape[axis]);
    }
    length += sprintf(header + length, "), }");

    int before = MAGIC_SIZE + 4;
    int padded = (before + length + ALIGNMENT) / ALIGNMENT * ALIGNMENT - before;
    fprintf(stream, MAGIC "%c%c%c%c%-*s\n", 1, 0, padded & 255, padded >> 8, padded - 1, header);
}

bool npy_write(const char *path, const apunn_tensor *tensor)
{
    struct output output;

    if (!output_begin(&output, path)) {
        return fail_about(path);
    }

    write_header(output.stream, tensor);
    if (tensor->count) {
        fwrite(tensor->data, apunn_type_size(tensor->type), tensor->count, output.stream);
    }
    return output_finish(&output, true) || fail_about(path);
}
