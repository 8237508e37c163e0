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
    int value = apn_emit(op, op->rule->op, apn_real_operand(op, 0));
    apn_build_int(&op->build, "blocksize", apn_flat_int(op->options, 0));
    apn_build_int(&op->build, "channels_last", 1);
    apn_write_real(op, 0, value);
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

    int value = apn_build_node(&op->build, "Concat", parts, count);
    apn_build_int(&op->build, "axis", axis);
    apn_write_real(op, 0, packs ? value : apn_activate(op, value, 1));
}

/* ---- Padding --------------------------------------------------------------------------------- */

/* The file has a pair for each axis, and the graph all that come before, then all after. */
static int read_pads(apn_translation *op)
{
    int pads = apn_emit(op, "Transpose", apn_stored_operand(op, 1));
    return apn_emit_with(op, "Reshape", apn_emit_cast(op, pads, APUNN_TYPE_INT64), -1);
}

static void pad(apn_translation *op)
{
    int value = apn_real_operand(op, 0);
    int pads = read_pads(op);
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
        value = apn_emit_pair(op, "Pad", value, read_pads(op));
        apn_build_text(&op->build, "mode", repeats_edge ? "edge" : "reflect");
        count = 0;
    }
    for (int axis = 0; axis < count / 2; axis++) {
        int64_t before = pads[2 * (size_t)axis];
        int64_t after = pads[2 * (size_t)axis + 1];
        int first = apn_emit_slice(op, value, axis, before - 1, before ? -APN_HUGE : -1, -1);
        int last = apn_emit_slice(op, value, axis, -1, -1 - after, -1);
        value = apn_emit_triple(op, "Concat", first, value, last);
        apn_build_int(&op->build, "axis", axis);
    }
    apn_write_real(op, 0, value);
}

/* ---- Between space and the batch, as around a dilated convolution ---------------------------- */

/* The block, the pads or crops of the height and width, and the input's shape. A tensor of three
 * axes is taken to be one pixel wide. */
typedef struct blocking {
    int64_t block[APN_MAX_INTEGERS], margins[APN_MAX_INTEGERS];
    int64_t height, width, channels;
    bool is_narrow;
} blocking;

static int start_blocking(apn_translation *op, blocking *found)
{
    const apn_file_tensor *input = apn_operand(op, 0);
    bool is_narrow = input->declared.rank == 3;
    *found = (blocking){.block = {1, 1},
                        .height = apn_fixed_size(input, 1),
                        .width = is_narrow ? 1 : apn_fixed_size(input, 2),
                        .channels = apn_fixed_size(input, -1),
                        .is_narrow = is_narrow};
    apn_require_integers(op, 1, found->block, is_narrow ? 1 : 2);
    apn_require_integers(op, 2, found->margins, is_narrow ? 2 : 4);
    apn_require(op, found->height && found->width && found->channels, "its input's size is open");
    apn_require(op,
                APN_MIN(found->block[0], found->block[1]) > 0 &&
                    APN_MAX(found->block[0], found->block[1]) <= APN_MAX_PAD,
                "its block is out of range");

    int value = apn_real_operand(op, 0);
    return is_narrow ? apn_emit_with(op, "Unsqueeze", value, 2) : value;
}

static int pad_space(apn_translation *op, int value, const int64_t *margins, int sign)
{
    const int64_t pads[] = {0, sign * margins[0], sign * margins[2], 0,
                            0, sign * margins[1], sign * margins[3], 0};
    return apn_emit_pair(op, "Pad", value, apn_build_list(&op->build, pads, 8));
}

static void space_to_batch(apn_translation *op)
{
    static const int64_t order[] = {2, 4, 0, 1, 3, 5};
    blocking in;
    int value = start_blocking(op, &in);
    if (op->build.status) {
        return;
    }

    int64_t rows = (in.height + in.margins[0] + in.margins[1]) / in.block[0];
    int64_t columns = (in.width + in.margins[2] + in.margins[3]) / in.block[1];
    const int64_t split[] = {0, rows, in.block[0], columns, in.block[1], in.channels};
    value = apn_emit_reshape(op, pad_space(op, value, in.margins, 1), split, 6);
    value = apn_emit_transpose(op, value, order, 6);
    value = apn_emit_reshape(op, value, (const int64_t[]){-1, rows, columns, in.channels}, 4);
    apn_write_real(op, 0, in.is_narrow ? apn_emit_with(op, "Squeeze", value, 2) : value);
}

static void batch_to_space(apn_translation *op)
{
    static const int64_t order[] = {2, 3, 0, 4, 1, 5};
    blocking in;
    int value = start_blocking(op, &in);
    if (op->build.status) {
        return;
    }

    /* The first reshape refuses any other size. */
    const int64_t declared[] = {0, in.height, in.width, in.channels};
    const int64_t split[] = {in.block[0], in.block[1], -1, in.height, in.width, in.channels};
    const int64_t joined[] = {0, in.height * in.block[0], in.width * in.block[1], in.channels};
    value = apn_emit_reshape(op, apn_emit_reshape(op, value, declared, 4), split, 6);
    value = apn_emit_reshape(op, apn_emit_transpose(op, value, order, 6), joined, 4);
    value = pad_space(op, value, in.margins, -1);
    apn_write_real(op, 0, in.is_narrow ? apn_emit_with(op, "Squeeze", value, 2) : value);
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
