/* Rules for shapes, and for operators that rearrange, join, pad or make tensors. */
#include "tflite/importer.h"

/* ---- Shapes ---------------------------------------------------------------------------------- */

/* Older files have the shape among the options, where a lone 0 means a scalar. */
static void reshape(apn_translation *op)
{
    int value = apn_stored_operand(op, 0);
    int shape = APN_ABSENT;
    if (apn_operand(op, 1)->declared.rank == 1) {
        shape = apn_stored_operand(op, 1);
    } else {
        apn_flat_vector listed = apn_flat_list(op->options, 0, 4);
        apn_tensor declared = apn_outcome(op, 0)->declared;
        if (listed.count > 0 &&
            apn_require(op, listed.count <= APN_MAX_RANK, "it has too many axes")) {
            declared.rank =
                listed.count == 1 && !apn_flat_integer_at(listed, 0) ? 0 : (int)listed.count;
            for (size_t axis = 0; axis < listed.count; axis++) {
                declared.dims[axis] = apn_flat_integer_at(listed, axis);
            }
        }
        shape = apn_build_list(&op->build, declared.dims, declared.rank);
    }

    value = apn_emit_pair(op, "Reshape", value, shape);
    apn_build_int(&op->build, "allowzero", 1);
    apn_write_moved(op, 0, value, 0);
}

static void squeeze(apn_translation *op)
{
    apn_flat_vector listed = apn_flat_list(op->options, 0, 4);
    int64_t axes[APN_MAX_RANK];
    if (!apn_require(op, listed.count <= APN_MAX_RANK, "it has too many axes")) {
        return;
    }
    for (size_t i = 0; i < listed.count; i++) {
        axes[i] = apn_flat_integer_at(listed, i);
    }

    int value = apn_stored_operand(op, 0);
    int list = apn_build_list(&op->build, axes, (int)listed.count);
    apn_write_moved(op, 0, apn_emit_pair(op, "Squeeze", value, list), 0);
}

/* An operator whose second input means the same in the graph. */
static void move(apn_translation *op)
{
    int value = apn_stored_operand(op, 0);
    apn_write_moved(op, 0, apn_emit_pair(op, op->rule->op, value, apn_stored_operand(op, 1)), 0);
}

static void transpose(apn_translation *op)
{
    int64_t order[APN_MAX_INTEGERS];
    int rank = apn_operand_integers(op, 1, order);
    if (!apn_require(op, rank >= 0, "its order of axes is not constant")) {
        return;
    }
    for (int axis = 0; axis < rank; axis++) {
        order[axis] += order[axis] < 0 ? rank : 0;
    }
    apn_write_moved(op, 0, apn_emit_transpose(op, apn_stored_operand(op, 0), order, rank), 0);
}

static void blocks(apn_translation *op)
{
    int value = apn_real_operand(op, 0);
    apn_write_real(op, 0, apn_emit_blocks(op, op->rule->op, value, apn_flat_int(op->options, 0)));
}

static void write_integers(apn_translation *op, int value)
{
    apn_write_stored(op, 0, apn_emit_cast(op, value, apn_outcome(op, 0)->declared.type));
}

/* The variant gives the rank. */
static void shape_of(apn_translation *op)
{
    int shape = apn_emit(op, "Shape", apn_stored_operand(op, 0));
    write_integers(op, op->rule->variant ? apn_emit(op, "Size", shape) : shape);
}

/* Each shape is filled up with ones in front, and a 1 gives way to the other's size. */
static void broadcast_shapes(apn_translation *op)
{
    int64_t rank =
        APN_MAX(apn_fixed_size(apn_operand(op, 0), 0), apn_fixed_size(apn_operand(op, 1), 0));
    int one = apn_number_like(op, 0, 1);
    int shapes[2];
    for (int i = 0; i < 2; i++) {
        const int64_t pads[] = {rank - apn_fixed_size(apn_operand(op, i), 0), 0};
        int shape = apn_stored_operand(op, i);
        shapes[i] = apn_emit_triple(op, "Pad", shape, apn_build_list(&op->build, pads, 2),
                                    apn_number_like(op, 0, 1));
    }
    int gives_way = apn_emit_pair(op, "Equal", shapes[0], one);
    apn_write_stored(op, 0, apn_emit_triple(op, "Where", gives_way, shapes[1], shapes[0]));
}

/* ---- Making tensors -------------------------------------------------------------------------- */

static void fill(apn_translation *op)
{
    int number = apn_real_operand(op, 1);
    apn_write_real(op, 0, apn_emit_pair(op, "Expand", number, apn_stored_operand(op, 0)));
}

static void zeros(apn_translation *op)
{
    int shape = apn_emit(op, "Shape", apn_stored_operand(op, 0));
    apn_write_real(op, 0, apn_emit_pair(op, "Expand", apn_number_like(op, 0, 0), shape));
}

static void range(apn_translation *op)
{
    int inputs[3];
    for (int i = 0; i < 3; i++) {
        inputs[i] = apn_stored_operand(op, i);
    }
    apn_write_stored(op, 0, apn_build_node(&op->build, "Range", inputs, 3));
}

/* ---- Joining --------------------------------------------------------------------------------- */

/* The variant packs: it joins along a new axis. */
static void join(apn_translation *op)
{
    bool packs = op->rule->variant;
    int count = (int)op->inputs.count;
    int axis = apn_flat_int(op->options, packs);
    int *parts = apn_build_memory(&op->build, (size_t)count, sizeof *parts);
    for (int i = 0; parts && i < count; i++) {
        parts[i] = apn_real_operand(op, i);
        parts[i] = packs ? apn_emit_with(op, "Unsqueeze", parts[i], axis) : parts[i];
    }

    int value = apn_emit_concat(op, parts, count, axis);
    apn_write_real(op, 0, packs ? value : apn_activate(op, value, 1));
}

/* ---- Padding --------------------------------------------------------------------------------- */

/* The file has a pair for each axis, and the graph all that come before, then all after. */
static int pads_of(apn_translation *op, int pairs)
{
    int pads = apn_emit(op, "Transpose", pairs);
    return apn_emit_with(op, "Reshape", apn_emit_cast(op, pads, APUNN_TYPE_INT64), -1);
}

static void pad(apn_translation *op)
{
    int value = apn_real_operand(op, 0);
    int pads = pads_of(op, apn_stored_operand(op, 1));
    apn_write_real(op, 0, apn_emit_triple(op, "Pad", value, pads, apn_real_operand(op, 2)));
}

/* A mirror that repeats the edge is a pad of the edge if it is one wide, and otherwise is joined
 * from reversed slices. */
static void mirror(apn_translation *op)
{
    bool repeats_edge = apn_flat_byte(op->options, 0);
    int64_t pads[APN_MAX_INTEGERS];
    int count = apn_operand_integers(op, 1, pads);
    bool is_wide = false;
    for (int i = 0; i < count; i++) {
        is_wide |= pads[i] > 1;
    }
    apn_require(op, count >= 0 || !repeats_edge, "its pads are not constant");

    int value = apn_real_operand(op, 0);
    if (!repeats_edge || !is_wide) {
        value = apn_emit_pair(op, "Pad", value, pads_of(op, apn_stored_operand(op, 1)));
        apn_build_text(&op->build, "mode", repeats_edge ? "edge" : "reflect");
        count = 0;
    }
    for (int axis = 0; axis < count / 2; axis++) {
        int64_t before = pads[2 * (size_t)axis];
        int64_t after = pads[2 * (size_t)axis + 1];
        int first = apn_emit_slice(op, value, axis, before - 1, before ? -APN_HUGE : -1, -1);
        int last = apn_emit_slice(op, value, axis, -1, -1 - after, -1);
        value = apn_emit_concat(op, APN_INPUTS(first, value, last), axis);
    }
    apn_write_real(op, 0, value);
}

/* ---- Between space and the batch ------------------------------------------------------------- */

enum { MAX_BLOCK = 256 };

static const int64_t spatial_axes[] = {1, 2};

/* Returns how many axes the block has, or 0 after a failure. */
static int read_block(apn_translation *op, int64_t block[APN_MAX_INTEGERS])
{
    int count = apn_operand_integers(op, 1, block);
    bool is_valid = count == 1 || count == 2;
    for (int i = 0; is_valid && i < count; i++) {
        is_valid = block[i] >= 1 && block[i] <= MAX_BLOCK;
    }
    return apn_require(op, is_valid, "its block is not constant, or out of range") ? count : 0;
}

/* `pairs` is for the axes after the batch. */
static int pad_space(apn_translation *op, int value, int pairs, int count)
{
    int pads = pads_of(op, pairs);
    int axes = apn_build_list(&op->build, spatial_axes, count);
    return apn_build_node(&op->build, "Pad", APN_INPUTS(value, pads, APN_ABSENT, axes));
}

static void space_to_batch(apn_translation *op)
{
    int64_t block[APN_MAX_INTEGERS];
    int count = read_block(op, block);
    int value = apn_real_operand(op, 0);
    value = pad_space(op, value, apn_stored_operand(op, 2), count);

    for (int axis = count; axis >= 1; axis--) {
        int parts[MAX_BLOCK];
        int size = (int)block[axis - 1];
        for (int i = 0; i < size; i++) {
            parts[i] = apn_emit_slice(op, value, axis, i, APN_HUGE, size);
        }
        value = apn_emit_concat(op, parts, size, 0);
    }
    apn_write_real(op, 0, value);
}

/* Converters often leave a dilated convolution as a plain one between these two operators. That
 * is rebuilt, with what remains of the pads after the crops, and the first spelling is then dead.
 */
static bool rebuild_dilated(apn_translation *op, const int64_t block[2])
{
    const apn_translation *convolution = apn_operand(op, 0)->source;
    const apn_translation *start = convolution ? apn_operand(convolution, 0)->source : NULL;
    int64_t first_block[APN_MAX_INTEGERS];
    if (!start || !start->rule || start->rule->translate != space_to_batch ||
        apn_operand_integers(start, 1, first_block) != 2 || first_block[0] != block[0] ||
        first_block[1] != block[1] || !apn_is_plain_convolution(convolution)) {
        return false;
    }

    apn_translation redone = *start;
    redone.build = op->build;
    int pads = apn_stored_operand(&redone, 2);
    int value = apn_real_operand(&redone, 0);
    op->build = redone.build;
    pads = apn_emit_pair(op, "Sub", pads, apn_stored_operand(op, 2));
    value = pad_space(op, value, pads, 2);

    redone = *convolution;
    redone.build = op->build;
    value = apn_emit_convolution(&redone, value, block);
    op->build = redone.build;
    apn_write_real(op, 0, value);
    return true;
}

/* Parts that are joined along one axis are interleaved along the axis before it. */
static void batch_to_space(apn_translation *op)
{
    int64_t block[APN_MAX_INTEGERS];
    int count = read_block(op, block);
    if (count == 2 && rebuild_dilated(op, block)) {
        return;
    }

    int value = apn_real_operand(op, 0);
    for (int axis = 1; axis <= count; axis++) {
        int64_t factors[] = {1, 1, 1, 1};
        factors[axis] = block[axis - 1];
        int first = apn_emit(op, "Split", value);
        const int *parts = apn_build_outputs(&op->build, (int)factors[axis]);
        int shape = apn_emit(op, "Shape", first);
        shape = apn_emit_pair(op, "Mul", shape, apn_build_list(&op->build, factors, count + 2));
        value = apn_emit_concat(op, parts, (int)factors[axis], axis + 1);
        value = apn_emit_pair(op, "Reshape", value, shape);
    }
    int crops = apn_emit(op, "Neg", apn_stored_operand(op, 2));
    apn_write_real(op, 0, pad_space(op, value, crops, count));
}

const apn_tflite_rule apn_tflite_movement[] = {
    {"RESHAPE", reshape, NULL, 1, 0},
    {"SQUEEZE", squeeze, NULL, 1, 0},
    {"EXPAND_DIMS", move, "Unsqueeze", 2, 0},
    {"TILE", move, "Tile", 2, 0},
    {"BROADCAST_TO", move, "Expand", 2, 0},
    {"TRANSPOSE", transpose, NULL, 2, 0},
    {"SHAPE", shape_of, NULL, 1, false},
    {"RANK", shape_of, NULL, 1, true},
    {"BROADCAST_ARGS", broadcast_shapes, NULL, 2, 0},
    {"FILL", fill, NULL, 2, 0},
    {"ZEROS_LIKE", zeros, NULL, 1, 0},
    {"RANGE", range, NULL, 3, 0},
    {"CONCATENATION", join, NULL, 1, false},
    {"PACK", join, NULL, 1, true},
    {"PAD", pad, NULL, 2, 0},
    {"PADV2", pad, NULL, 2, 0},
    {"MIRROR_PAD", mirror, NULL, 2, 0},
    {"DEPTH_TO_SPACE", blocks, "DepthToSpace", 1, 0},
    {"SPACE_TO_DEPTH", blocks, "SpaceToDepth", 1, 0},
    {"SPACE_TO_BATCH_ND", space_to_batch, NULL, 3, 0},
    {"BATCH_TO_SPACE_ND", batch_to_space, NULL, 3, 0},
    {0},
};
