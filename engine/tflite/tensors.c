/* Reading a tensor's name, type, shape, quantisation and contents. */
#include "tflite/importer.h"

#include <stdio.h>

enum {
    MODEL_BUFFERS = 4,
    BUFFER_DATA = 0,
    BUFFER_OFFSET = 1,
    BUFFER_SIZE = 2,

    TENSOR_SHAPE = 0,
    TENSOR_TYPE = 1,
    TENSOR_BUFFER = 2,
    TENSOR_NAME = 3,
    TENSOR_QUANTIZATION = 4,
    TENSOR_SPARSITY = 6,
    TENSOR_SIGNATURE = 7,
    TENSOR_EXTERNAL_BUFFER = 10,

    QUANTIZATION_SCALES = 2,
    QUANTIZATION_ZERO_POINTS = 3,
    QUANTIZATION_DETAILS = 4,
    QUANTIZATION_AXIS = 6,

    TYPE_INT4 = 17
};

apunn_status apn_tflite_spend(apn_tflite_file *file, uint64_t bytes)
{
    if (bytes > file->allowance) {
        return apn_fail(APUNN_ERROR_LIMIT, "the model unpacks to far more than its size");
    }
    file->allowance -= bytes;
    return APUNN_OK;
}

apunn_status apn_tflite_scratch(apn_tflite_file *file, uint64_t bytes, void **memory)
{
    APN_TRY(apn_tflite_spend(file, bytes));
    *memory = apn_region_alloc(&file->scratch, (size_t)bytes + 1, 1);
    return *memory ? APUNN_OK : APUNN_ERROR_MEMORY;
}

apn_flat_vector apn_tflite_buffer(apn_flat_table model, int index)
{
    apn_flat *flat = model.file;
    apn_flat_vector buffers = apn_flat_list(model, MODEL_BUFFERS, 4);
    apn_flat_table buffer = apn_flat_child_at(buffers, (size_t)index);
    flat->damaged |= index != 0 && (size_t)index >= buffers.count;

    /* An offset of 1 is the converter's placeholder. */
    apn_flat_vector bytes = apn_flat_list(buffer, BUFFER_DATA, 1);
    uint64_t offset = (uint64_t)apn_flat_integer(buffer, BUFFER_OFFSET, 8, 0);
    uint64_t size = (uint64_t)apn_flat_integer(buffer, BUFFER_SIZE, 8, 0);
    if (bytes.count > 0 || offset <= 1) {
        return bytes;
    }
    if (offset > flat->size || size > flat->size - offset) {
        flat->damaged = true;
        return bytes;
    }
    return (apn_flat_vector){flat, flat->bytes + offset, (size_t)size, 1};
}

static apunn_status read_name(apn_tflite_file *file, size_t index, apn_file_tensor *tensor)
{
    apn_flat_vector name = apn_flat_list(tensor->table, TENSOR_NAME, 1);
    char made_up[32];
    if (name.count == 0 || name.items[0] == '\0') {
        name.count = (size_t)snprintf(made_up, sizeof made_up, "tensor_%zu", index);
        name.items = (const uint8_t *)made_up;
    }

    APN_TRY(apn_tflite_spend(file, name.count));
    tensor->name = apn_region_text(&file->graph->region, (const char *)name.items, name.count);
    return tensor->name ? APUNN_OK : APUNN_ERROR_MEMORY;
}

static apunn_status read_type(apn_file_tensor *tensor)
{
    static const uint8_t types[] = {
        APUNN_TYPE_FLOAT32, APUNN_TYPE_FLOAT16, APUNN_TYPE_INT32,   APUNN_TYPE_UINT8,
        APUNN_TYPE_INT64,   APUNN_TYPE_NONE,    APUNN_TYPE_BOOL,    APUNN_TYPE_INT16,
        APUNN_TYPE_NONE,    APUNN_TYPE_INT8,    APUNN_TYPE_FLOAT64, APUNN_TYPE_NONE,
        APUNN_TYPE_UINT64,  APUNN_TYPE_NONE,    APUNN_TYPE_NONE,    APUNN_TYPE_UINT32,
        APUNN_TYPE_UINT16,  APUNN_TYPE_INT8,
    };
    static const char others[][10] = {
        [5] = "STRING",    [8] = "COMPLEX", [11] = "COMPLEX", [13] = "RESOURCE", [14] = "VARIANT",
        [18] = "BFLOAT16", [19] = "INT2",   [20] = "UINT4",   [21] = "FLOAT8",   [22] = "FLOAT8",
    };

    size_t code = (size_t)apn_flat_byte(tensor->table, TENSOR_TYPE);
    tensor->declared.type = code < APN_COUNT(types) ? types[code] : APUNN_TYPE_NONE;
    if (tensor->declared.type == APUNN_TYPE_NONE) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED, "its type, %s, is not supported",
                        code < APN_COUNT(others) ? others[code] : "a new one");
    }
    return APUNN_OK;
}

static apunn_status read_shape(apn_file_tensor *tensor)
{
    apn_flat_vector shape = apn_flat_list(tensor->table, TENSOR_SHAPE, 4);
    apn_flat_vector signature = apn_flat_list(tensor->table, TENSOR_SIGNATURE, 4);
    APN_TRY(apn_check_rank(shape.count));

    tensor->declared.rank = (int)shape.count;
    for (size_t axis = 0; axis < shape.count; axis++) {
        int64_t size = apn_flat_integer_at(shape, axis);
        tensor->declared.dims[axis] = size < 0 ? 1 : size;
        tensor->open_axes |= (unsigned)(size < 0 || apn_flat_integer_at(signature, axis) < 0)
                             << axis;
    }
    return APUNN_OK;
}

/* Only integers of 8 and 16 bits are quantised. A bias takes its scales from its operator. */
static apunn_status read_quantization(apn_file_tensor *tensor)
{
    apn_flat_table table = apn_flat_child(tensor->table, TENSOR_QUANTIZATION);
    apn_flat_vector scales = apn_flat_list(table, QUANTIZATION_SCALES, 4);
    const apn_tensor *declared = &tensor->declared;
    if (apn_flat_byte(table, QUANTIZATION_DETAILS) != 0) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED,
                        "blockwise and custom quantisation are not supported");
    }
    if (apn_is_real(declared->type) || declared->type == APUNN_TYPE_BOOL ||
        apn_width(declared) > 2 || (scales.count <= 1 && apn_flat_integer_at(scales, 0) == 0)) {
        return APUNN_OK;
    }

    int axis = declared->rank == 1 ? 0 : apn_flat_int(table, QUANTIZATION_AXIS);
    if (scales.count > 1 &&
        (axis < 0 || axis >= declared->rank || (uint64_t)declared->dims[axis] != scales.count)) {
        return apn_fail(APUNN_ERROR_FORMAT, "its scales do not fit its shape");
    }
    tensor->scales = scales;
    tensor->zero_points = apn_flat_list(table, QUANTIZATION_ZERO_POINTS, 8);
    tensor->quantized_axis = scales.count > 1 ? axis : 0;
    return APUNN_OK;
}

/* Two signed numbers share a byte, of which the first has the low half. */
static apunn_status unpack_halves(apn_tflite_file *file, size_t count, apn_flat_vector *stored)
{
    void *memory;
    APN_TRY(apn_tflite_scratch(file, 2 * (uint64_t)stored->count, &memory));

    int8_t *numbers = memory;
    for (size_t i = 0; i < 2 * stored->count; i++) {
        numbers[i] = (int8_t)(((stored->items[i / 2] >> i % 2 * 4 & 15) ^ 8) - 8);
    }
    stored->items = memory;
    stored->count = 2 * stored->count == count + 1 ? count : 2 * stored->count;
    return APUNN_OK;
}

/* A tensor of no elements counts as a constant, unless it turns out to be written. */
static apunn_status read_contents(apn_tflite_file *file, apn_file_tensor *tensor)
{
    if (apn_flat_int(tensor->table, TENSOR_EXTERNAL_BUFFER) != 0) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED, "weights in another file are not supported");
    }

    size_t size;
    APN_TRY(apn_tensor_bytes(&tensor->declared, &size));
    apn_flat_vector stored =
        apn_tflite_buffer(file->model, apn_flat_int(tensor->table, TENSOR_BUFFER));
    apn_flat_table sparsity = apn_flat_child(tensor->table, TENSOR_SPARSITY);
    if (stored.count == 0 && size > 0 && !sparsity.at) {
        return APUNN_OK;
    }

    if (apn_flat_byte(tensor->table, TENSOR_TYPE) == TYPE_INT4) {
        APN_TRY(unpack_halves(file, size, &stored));
    }
    if (sparsity.at) {
        return apn_tflite_densify(file, sparsity, stored, tensor);
    }
    if (stored.count < size) {
        return apn_fail(APUNN_ERROR_FORMAT, "%zu bytes do not fill the shape %s of %s",
                        stored.count, apn_shape_text(&tensor->declared).text,
                        apunn_type_name(tensor->declared.type));
    }
    tensor->contents = stored.items;
    return APUNN_OK;
}

static apunn_status read_parts(apn_tflite_file *file, apn_file_tensor *tensor)
{
    APN_TRY(read_type(tensor));
    APN_TRY(read_shape(tensor));
    APN_TRY(read_quantization(tensor));
    return read_contents(file, tensor);
}

apunn_status apn_tflite_read_tensor(apn_tflite_file *file, apn_flat_table table, size_t index,
                                    apn_file_tensor *tensor)
{
    *tensor = (apn_file_tensor){.table = table, .value = APN_ABSENT};
    APN_TRY(read_name(file, index, tensor));

    apunn_status status = read_parts(file, tensor);
    return status ? apn_fail(status, "tensor \"%.200s\": %s", tensor->name, apunn_last_error())
                  : APUNN_OK;
}
