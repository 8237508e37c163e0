/* Reading an operator's operands and writing its outcomes, for the rules. */
#include "base/half.h"
#include "tflite/importer.h"

#include <float.h>

bool apn_require(apn_translation *op, bool condition, const char *cause)
{
    if (!condition && !op->build.status) {
        op->build.status = apn_fail(APUNN_ERROR_UNSUPPORTED, "%s", cause);
    }
    return !op->build.status;
}

static apn_file_tensor *listed_tensor(const apn_translation *op, apn_flat_vector list, int index)
{
    int64_t place = (size_t)index < list.count ? apn_flat_integer_at(list, (size_t)index) : -1;
    return &op->tensors[place < 0 ? op->tensor_count : (size_t)place];
}

apn_file_tensor *apn_operand(const apn_translation *op, int index)
{
    return listed_tensor(op, op->inputs, index);
}

apn_file_tensor *apn_outcome(const apn_translation *op, int index)
{
    return listed_tensor(op, op->outputs, index);
}

int64_t apn_fixed_size(const apn_file_tensor *tensor, int axis)
{
    axis += axis < 0 ? tensor->declared.rank : 0;
    bool is_fixed = axis >= 0 && axis < tensor->declared.rank && !(tensor->open_axes >> axis & 1);
    return is_fixed ? tensor->declared.dims[axis] : 0;
}

/* ---- Constants ------------------------------------------------------------------------------- */

/* Gives a tensor room for its elements, which is paid for. False after any failure. */
static bool allocate(apn_translation *op, apn_tensor *tensor)
{
    apn_builder *build = &op->build;
    uint64_t bytes = (uint64_t)apn_tensor_count(tensor) * apn_width(tensor);
    build->status = build->status ? build->status : apn_tflite_spend(op->file, bytes);
    if (!build->status) {
        tensor->data = apn_region_alloc_raw(&build->graph->region, (size_t)bytes + 1, 1);
        build->status = tensor->data ? APUNN_OK : APUNN_ERROR_MEMORY;
    }
    return !build->status;
}

/* Copies elements that lie `step` apart, and widens float16. */
static void gather_elements(uint8_t *target, const uint8_t *source, const apn_tensor *stored,
                            size_t count, size_t step)
{
    size_t width = apn_width(stored);
    if (stored->type == APUNN_TYPE_FLOAT16) {
        for (size_t i = 0; i < count; i++, source += 2 * step) {
            float number = apn_from_half((uint16_t)(source[0] | source[1] << 8));
            memcpy(target + i * sizeof number, &number, sizeof number);
        }
    } else if (step == 1) {
        memcpy(target, source, count * width);
    } else if (width == 1) {
        for (size_t i = 0; i < count; i++) {
            target[i] = source[i * step];
        }
    } else {
        for (size_t i = 0; i < count; i++) {
            apn_copy_element(target + i * width, source + i * step * width, width);
        }
    }
}

int apn_transposed_constant(apn_translation *op, const apn_file_tensor *tensor, apn_tensor shape,
                            size_t blocks, size_t rows)
{
    const apn_tensor *stored = &tensor->declared;
    size_t count = apn_tensor_count(stored);
    shape.type = stored->type == APUNN_TYPE_FLOAT16 ? APUNN_TYPE_FLOAT32 : stored->type;
    if (!allocate(op, &shape)) {
        return APN_ABSENT;
    }

    /* One row is the same as one column. */
    if (rows == 1) {
        blocks = 1;
        rows = count;
    }
    size_t columns = count ? count / blocks / rows : 0;
    for (size_t line = 0; line < blocks * columns; line++) {
        size_t first = line / columns * rows * columns + line % columns;
        gather_elements((uint8_t *)shape.data + line * rows * apn_width(&shape),
                        tensor->contents + first * apn_width(stored), stored, rows, columns);
    }
    return apn_build_constant(&op->build, &shape);
}

int apn_operand_integers(const apn_translation *op, int index, int64_t list[APN_MAX_INTEGERS])
{
    const apn_file_tensor *tensor = apn_operand(op, index);
    apunn_type type = tensor->declared.type;
    size_t count = apn_tensor_count(&tensor->declared);
    if (!tensor->contents || (type != APUNN_TYPE_INT32 && type != APUNN_TYPE_INT64) ||
        count > APN_MAX_INTEGERS) {
        return -1;
    }

    /* They are bounded so that the rules can add them. */
    int64_t aligned[APN_MAX_INTEGERS];
    memcpy(aligned, tensor->contents, count * apunn_type_size(type));
    for (size_t i = 0; i < count; i++) {
        int64_t number = apn_tensor_integer(&(apn_tensor){.type = type, .data = aligned}, i);
        list[i] = APN_CLAMP(number, -APN_HUGE, APN_HUGE);
    }
    return (int)count;
}

bool apn_require_integers(apn_translation *op, int index, int64_t list[APN_MAX_INTEGERS], int count)
{
    if (apn_operand_integers(op, index, list) != count && !op->build.status) {
        op->build.status = apn_fail(APUNN_ERROR_UNSUPPORTED,
                                    "input %d is not a constant of %d integers", index, count);
    }
    return !op->build.status;
}

int apn_number_like(apn_translation *op, int index, double number)
{
    const apn_file_tensor *like = apn_operand(op, index);
    bool is_float = like->scales.count > 0 || like->declared.type == APUNN_TYPE_FLOAT16;
    apn_tensor scalar = {.type = is_float ? APUNN_TYPE_FLOAT32 : like->declared.type};
    if (allocate(op, &scalar)) {
        apn_store_real(&scalar, 0, number);
    }
    return apn_build_constant(&op->build, &scalar);
}

/* ---- Quantisation ---------------------------------------------------------------------------- */

static int64_t zero_point_of(const apn_file_tensor *tensor, size_t index)
{
    return apn_flat_integer_at(tensor->zero_points, tensor->zero_points.count > 1 ? index : 0);
}

static int convert_as(apn_translation *op, const char *name, const apn_file_tensor *tensor,
                      int value, int axis)
{
    size_t count = tensor->scales.count;
    apn_tensor scales = {.type = APUNN_TYPE_FLOAT32, .rank = count > 1, .dims = {(int64_t)count}};
    apn_tensor zero_points = scales;
    zero_points.type = tensor->declared.type;
    if (count == 0 || !allocate(op, &scales) || !allocate(op, &zero_points)) {
        return value;
    }

    bool is_valid = true;
    for (size_t i = 0; i < count; i++) {
        float scale = apn_flat_float_at(tensor->scales, i);
        ((float *)scales.data)[i] = scale;
        apn_store_integer(&zero_points, i, zero_point_of(tensor, i));
        is_valid &= isfinite(scale) && (tensor->contents || scale >= FLT_MIN) &&
                    apn_tensor_integer(&zero_points, i) == zero_point_of(tensor, i);
    }
    apn_require(op, is_valid, "a scale or zero point is out of range");

    int scale = apn_build_constant(&op->build, &scales);
    value = apn_emit_triple(op, name, value, scale, apn_build_constant(&op->build, &zero_points));
    apn_build_int(&op->build, "axis", axis);
    return value;
}

int apn_dequantize_as(apn_translation *op, const apn_file_tensor *tensor, int value, int axis)
{
    op->has_dequantized |= tensor->scales.count > 0;
    return convert_as(op, "DequantizeLinear", tensor, value, axis);
}

/* ---- Operands and outcomes ------------------------------------------------------------------- */

int apn_stored_value(apn_translation *op, const apn_file_tensor *tensor)
{
    if (tensor->contents) {
        int value = apn_transposed_constant(op, tensor, tensor->declared, 1, 1);
        return tensor->is_dequantized ? apn_dequantize_as(op, tensor, value, tensor->quantized_axis)
                                      : value;
    }

    if (tensor->name && tensor->value == APN_ABSENT && !op->build.status) {
        op->build.status =
            apn_fail(APUNN_ERROR_FORMAT, "\"%.200s\" is read before it is written", tensor->name);
    }
    return tensor->value;
}

int apn_stored_operand(apn_translation *op, int index)
{
    return apn_stored_value(op, apn_operand(op, index));
}

int apn_real_operand(apn_translation *op, int index)
{
    const apn_file_tensor *tensor = apn_operand(op, index);
    int value = apn_stored_value(op, tensor);
    return tensor->is_dequantized ? value
                                  : apn_dequantize_as(op, tensor, value, tensor->quantized_axis);
}

void apn_write_stored(apn_translation *op, int index, int value)
{
    apn_file_tensor *tensor = apn_outcome(op, index);
    if (!tensor->name || op->build.status) {
        return;
    }
    if (tensor->value != APN_ABSENT) {
        op->build.status =
            apn_fail(APUNN_ERROR_FORMAT, "\"%.200s\" is defined twice", tensor->name);
        return;
    }

    /* The value takes the tensor's name, so it must be no other tensor's. */
    value = value < op->first_value ? apn_emit(op, "Identity", value) : value;
    if (!op->build.status) {
        op->build.graph->values[value].name = tensor->name;
        tensor->value = value;
        tensor->source = op;
        tensor->contents = NULL;
        tensor->is_dequantized = false;
    }
}

void apn_write_real(apn_translation *op, int index, int value)
{
    const apn_file_tensor *tensor = apn_outcome(op, index);
    apunn_type type = tensor->declared.type;
    bool holds_reals = !tensor->name || tensor->scales.count > 0 || apn_is_real(type);
    apn_require(op, holds_reals || type == APUNN_TYPE_BOOL || !op->has_dequantized,
                "its input is quantised, but its output has no scale");
    apn_write_stored(op, index,
                     convert_as(op, "QuantizeLinear", tensor, value, tensor->quantized_axis));
}

/* LiteRT moves the integers even where the two scales differ, and so changes their meaning. */
void apn_write_moved(apn_translation *op, int index, int value, int source)
{
    const apn_file_tensor *from = apn_operand(op, source);
    const apn_file_tensor *to = apn_outcome(op, index);
    if (to->scales.count == 1 &&
        (from->contents || apn_flat_float_at(from->scales, 0) != apn_flat_float_at(to->scales, 0) ||
         zero_point_of(from, 0) != zero_point_of(to, 0))) {
        apn_write_real(op, index, apn_dequantize_as(op, to, value, 0));
    } else {
        apn_write_stored(op, index, value);
    }
}

/* ---- Nodes ----------------------------------------------------------------------------------- */

int apn_emit(apn_translation *op, const char *name, int input)
{
    return apn_build_node(&op->build, name, &input, 1);
}

int apn_emit_pair(apn_translation *op, const char *name, int first, int second)
{
    return apn_build_node(&op->build, name, APN_INPUTS(first, second));
}

int apn_emit_triple(apn_translation *op, const char *name, int first, int second, int third)
{
    return apn_build_node(&op->build, name, APN_INPUTS(first, second, third));
}

int apn_emit_with(apn_translation *op, const char *name, int value, int64_t listed)
{
    return apn_emit_pair(op, name, value, apn_build_list(&op->build, &listed, 1));
}

int apn_emit_cast(apn_translation *op, int value, apunn_type type)
{
    value = apn_emit(op, "Cast", value);
    apn_build_int(&op->build, "to", type);
    return value;
}

int apn_emit_reshape(apn_translation *op, int value, const int64_t *shape, int rank)
{
    return apn_emit_pair(op, "Reshape", value, apn_build_list(&op->build, shape, rank));
}

int apn_emit_transpose(apn_translation *op, int value, const int64_t *order, int rank)
{
    value = apn_emit(op, "Transpose", value);
    apn_build_ints(&op->build, "perm", order, rank);
    return value;
}

int apn_emit_slice(apn_translation *op, int value, int axis, int64_t start, int64_t end, int step)
{
    const int64_t numbers[] = {start, end, axis, step};
    int inputs[5] = {value};
    for (int i = 0; i < 4; i++) {
        inputs[1 + i] = apn_build_list(&op->build, &numbers[i], 1);
    }
    return apn_build_node(&op->build, "Slice", inputs, 5);
}

int apn_emit_concat(apn_translation *op, const int *parts, int count, int axis)
{
    int value = apn_build_node(&op->build, "Concat", parts, count);
    apn_build_int(&op->build, "axis", axis);
    return value;
}

int apn_emit_blocks(apn_translation *op, const char *name, int value, int side)
{
    value = apn_emit(op, name, value);
    apn_build_int(&op->build, "blocksize", side);
    apn_build_int(&op->build, "channels_last", 1);
    return value;
}

int apn_activate(apn_translation *op, int value, int field)
{
    enum { NONE, RELU, RELU_N1_TO_1, RELU6, TANH };
    int kind = apn_flat_byte(op->options, field);
    apn_require(op, kind <= TANH, "its fused activation is not supported");
    if (kind == RELU_N1_TO_1 || kind == RELU6) {
        int low = apn_number_like(op, 0, kind == RELU6 ? 0 : -1);
        return apn_emit_triple(op, "Clip", value, low,
                               apn_number_like(op, 0, kind == RELU6 ? 6 : 1));
    }
    return kind == NONE ? value : apn_emit(op, kind == RELU ? "Relu" : "Tanh", value);
}
