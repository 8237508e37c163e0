/* Reading tensors, and the declarations of a graph's inputs and outputs. */
#include "onnx/importer.h"

enum {
    TENSOR_DIMS = 1,
    TENSOR_TYPE = 2,
    TENSOR_FLOATS = 4,
    TENSOR_INT32S = 5,
    TENSOR_INT64S = 7,
    TENSOR_RAW = 9,
    TENSOR_DOUBLES = 10,
    TENSOR_UINT64S = 11,
    TENSOR_LOCATION = 14,
    LOCATION_EXTERNAL = 1,

    VALUE_TYPE = 2,
    TYPE_TENSOR = 1,
    TENSOR_TYPE_ELEMENT = 1,
    TENSOR_TYPE_SHAPE = 2,
    SHAPE_DIMENSION = 1,
    DIMENSION_VALUE = 1,
    DIMENSION_NAME = 2,

    /* As bits: sequence, map, opaque, sparse tensor and optional. */
    OTHER_TYPES = 1 << 4 | 1 << 5 | 1 << 7 | 1 << 8 | 1 << 9
};

/* Types narrower than 32 bits, float16 included, are stored as int32. */
static apn_numbers typed_numbers(apn_wire message, apunn_type type)
{
    switch (type) {
    case APUNN_TYPE_FLOAT32:
        return apn_numbers_of(message, TENSOR_FLOATS, APN_WIRE_FIXED32);
    case APUNN_TYPE_FLOAT64:
        return apn_numbers_of(message, TENSOR_DOUBLES, APN_WIRE_FIXED64);
    case APUNN_TYPE_INT64:
        return apn_numbers_of(message, TENSOR_INT64S, APN_WIRE_VARINT);
    case APUNN_TYPE_UINT32:
    case APUNN_TYPE_UINT64:
        return apn_numbers_of(message, TENSOR_UINT64S, APN_WIRE_VARINT);
    default:
        return apn_numbers_of(message, TENSOR_INT32S, APN_WIRE_VARINT);
    }
}

/* Floats are aligned by moving them down over their field's tag and length, which at this size take
 * four bytes. That spoils the tensor's message, so nothing may read it afterwards. */
enum { LEAST_BYTES_IN_PLACE = 1 << 14 };

/* A message that came in pieces has been copied, and one in a function may be read again. */
static bool lies_in_file(const apn_importer *importer, apn_wire raw)
{
    const void *file = importer->graph->file;
    return file && !importer->scope.caller &&
           (uintptr_t)raw.at - (uintptr_t)file < importer->file_size;
}

static void *keep_in_place(apn_importer *importer, apn_wire raw)
{
    uint8_t *file = importer->graph->file;
    size_t offset = (size_t)(raw.at - file);
    uint8_t *aligned = file + offset / sizeof(float) * sizeof(float);
    importer->uses_file = true;
    return aligned == raw.at ? aligned : memmove(aligned, raw.at, apn_wire_size(raw));
}

/* The file must hold the data before any room is made for it. */
static apunn_status read_data(apn_importer *importer, apn_wire message, apn_region *region,
                              apn_tensor *tensor)
{
    size_t size;
    APN_TRY(apn_tensor_bytes(tensor, &size));
    if (apn_wire_find(message, TENSOR_LOCATION).value == LOCATION_EXTERNAL) {
        return apn_import_external(importer, message, size, region, &tensor->data);
    }

    size_t width = apn_width(tensor);
    apn_wire raw = apn_wire_find(message, TENSOR_RAW).bytes;
    apn_numbers numbers = typed_numbers(message, tensor->type);
    uint64_t stored =
        apn_wire_size(raw) ? apn_wire_size(raw) : (uint64_t)apn_numbers_count(numbers) * width;
    if (stored != size) {
        return apn_fail(APUNN_ERROR_FORMAT, "%" PRIu64 " bytes do not fill the shape %s of %s",
                        stored, apn_shape_text(tensor).text, apunn_type_name(tensor->type));
    }

    if (lies_in_file(importer, raw) && tensor->type == APUNN_TYPE_FLOAT32 &&
        apn_wire_size(raw) >= LEAST_BYTES_IN_PLACE) {
        tensor->data = keep_in_place(importer, raw);
        return APUNN_OK;
    }

    tensor->data = apn_region_alloc_raw(region, size, 1);
    if (!tensor->data) {
        return APUNN_ERROR_MEMORY;
    }

    if (apn_wire_size(raw)) {
        memcpy(tensor->data, raw.at, size);
    } else {
        apn_numbers_read(numbers, tensor->data, width);
    }
    return importer->damaged ? APUNN_ERROR_FORMAT : APUNN_OK;
}

static apunn_status widen(apn_region *region, apn_tensor *tensor)
{
    size_t count = apn_tensor_count(tensor);
    float *floats = apn_region_alloc_raw(region, count, sizeof(float));
    if (!floats) {
        return APUNN_ERROR_MEMORY;
    }

    apn_read_floats(tensor, 0, count, floats);
    tensor->type = APUNN_TYPE_FLOAT32;
    tensor->data = floats;
    return APUNN_OK;
}

apunn_status apn_import_tensor(apn_importer *importer, apn_wire message, apn_tensor *tensor)
{
    apn_numbers dims = apn_numbers_of(message, TENSOR_DIMS, APN_WIRE_VARINT);
    size_t rank = apn_numbers_count(dims);
    APN_TRY(apn_check_rank(rank));

    *tensor = (apn_tensor){.rank = (int)rank};
    apn_numbers_read(dims, tensor->dims, sizeof(int64_t));
    APN_TRY(apn_type_from_onnx((int64_t)apn_wire_find(message, TENSOR_TYPE).value, &tensor->type));

    apn_region *region = &importer->graph->region;
    if (tensor->type != APUNN_TYPE_FLOAT16) {
        return read_data(importer, message, region, tensor);
    }

    apn_region_reset(&importer->halves);
    APN_TRY(read_data(importer, message, &importer->halves, tensor));
    return widen(region, tensor);
}

apunn_status apn_import_declaration(apn_importer *importer, apn_wire message, apn_tensor *tensor)
{
    *tensor = (apn_tensor){.rank = -1};
    apn_field type, described, shape;
    APN_TRY(apn_import_message(importer, message, VALUE_TYPE, &type));
    apn_wire latest = apn_wire_after(type.bytes, OTHER_TYPES);
    APN_TRY(apn_import_message(importer, latest, TYPE_TENSOR, &described));
    if (!described.number && latest.at != type.bytes.at) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED,
                        "sequences, maps, optionals and sparse tensors are not supported");
    }

    int64_t element = (int64_t)apn_wire_find(described.bytes, TENSOR_TYPE_ELEMENT).value;
    if (element != 0) {
        APN_TRY(apn_type_from_onnx(element, &tensor->type));
    }

    APN_TRY(apn_import_message(importer, described.bytes, TENSOR_TYPE_SHAPE, &shape));
    APN_TRY(apn_check_rank(apn_wire_count(shape.bytes, SHAPE_DIMENSION)));
    tensor->rank = shape.number ? 0 : -1;
    for (apn_field dimension; apn_wire_next_of(&shape.bytes, SHAPE_DIMENSION, &dimension);) {
        apn_field size =
            apn_wire_find(apn_wire_after(dimension.bytes, 1 << DIMENSION_NAME), DIMENSION_VALUE);
        tensor->dims[tensor->rank++] = size.number ? APN_MAX((int64_t)size.value, -1) : -1;
    }
    return APUNN_OK;
}
