/* Rules for operators that take parts of a tensor. */
#include "tflite/importer.h"

/* ---- Slices ---------------------------------------------------------------------------------- */

/* An operand that lists one bound for each of a slice's axes. */
typedef struct bounds {
    int64_t numbers[APN_MAX_INTEGERS];
    unsigned known; /* as bits: those that `numbers` has; the others are computed */
    int operand;
} bounds;

static bounds read_bounds(const apn_translation *op, int operand, int count)
{
    bounds read = {.operand = operand};
    read.known = apn_operand_integers(op, operand, read.numbers) == count ? ~0U : 0;
    return read;
}

static void fix_bound(bounds *list, int index, int64_t number)
{
    list->numbers[index] = number;
    list->known |= 1U << index;
}

/* `computed` has the bounds that are not known, or is APN_ABSENT for the operand as it is. */
static int emit_bounds(apn_translation *op, const bounds *list, int count, int computed)
{
    int known = apn_build_list(&op->build, list->numbers, count);
    if ((~list->known & ((1U << count) - 1)) == 0) {
        return known;
    }

    int64_t bits[APN_MAX_INTEGERS];
    for (int i = 0; i < count; i++) {
        bits[i] = list->known >> i & 1;
    }
    int is_known = apn_emit_cast(op, apn_build_list(&op->build, bits, count), APUNN_TYPE_BOOL);
    computed = computed == APN_ABSENT ? apn_stored_operand(op, list->operand) : computed;
    return apn_emit_triple(op, "Where", is_known, known,
                           apn_emit_cast(op, computed, APUNN_TYPE_INT64));
}

/* Converters spell "to the end" as the axis's size. Only an open end lets a picture stay an image,
 * and lets the model run at other sizes. */
static int64_t open_end(const apn_translation *op, int axis, int64_t end)
{
    int64_t size = apn_fixed_size(apn_operand(op, 0), axis);
    return size > 0 && end >= size ? APN_HUGE : end;
}

static int list_length(apn_translation *op, int index)
{
    size_t count = apn_tensor_count(&apn_operand(op, index)->declared);
    return apn_require(op, count <= APN_MAX_RANK, "it has too many axes") ? (int)count : 0;
}

/* Its operands are the starts and the sizes, where -1 means all the rest. */
static void slice(apn_translation *op)
{
    int count = list_length(op, 1);
    bounds starts = read_bounds(op, 1, count);
    bounds ends = read_bounds(op, 2, count);
    int computed = APN_ABSENT;
    ends.known &= starts.known;
    for (int axis = 0; ends.known && axis < count; axis++) {
        int64_t size = ends.numbers[axis];
        ends.numbers[axis] = size < 0 ? APN_HUGE : open_end(op, axis, starts.numbers[axis] + size);
    }
    if (!ends.known) {
        int sizes = apn_stored_operand(op, 2);
        int is_rest = apn_emit_pair(op, "Less", sizes, apn_number_like(op, 2, 0));
        int sum = apn_emit_pair(op, "Add", sizes, apn_stored_operand(op, 1));
        computed = apn_emit_triple(op, "Where", is_rest, apn_number_like(op, 2, INT32_MAX), sum);
    }

    int value = apn_stored_operand(op, 0);
    int first = emit_bounds(op, &starts, count, APN_ABSENT);
    int end = emit_bounds(op, &ends, count, computed);
    apn_write_moved(op, 0, apn_emit_triple(op, "Slice", value, first, end), 0);
}

/* A strided slice is Python's subscript: each entry is a range, an index, a new axis or "...". */
typedef struct subscript {
    int count;
    bounds starts, ends;
    int64_t steps[APN_MAX_INTEGERS];
    int64_t
        axes[APN_MAX_RANK]; /* once the new ones are there; past "..." they count from the end */
    unsigned ellipsis, added, dropped;
} subscript;

enum { BEGIN_MASK, END_MASK, ELLIPSIS_MASK, NEW_AXIS_MASK, SHRINK_MASK, ENDS_ARE_OFFSETS };

static bool has_bit(const apn_translation *op, int field, int index)
{
    return (unsigned)apn_flat_int(op->options, field) >> index & 1;
}

static void read_entry(apn_translation *op, subscript *entries, int i)
{
    bool is_whole = (entries->ellipsis | entries->added) >> i & 1;
    bool is_index = entries->dropped >> i & 1;
    int64_t step = is_whole || is_index ? 1 : entries->steps[i];
    int64_t far = step > 0 ? APN_HUGE : -APN_HUGE;
    entries->steps[i] = step;
    if (is_whole || has_bit(op, BEGIN_MASK, i)) {
        fix_bound(&entries->starts, i, step > 0 ? 0 : APN_HUGE);
    }

    int64_t start = entries->starts.numbers[i];
    int64_t *end = &entries->ends.numbers[i];
    if (is_index && entries->starts.known >> i & 1) {
        fix_bound(&entries->ends, i, start == -1 ? far : start + 1);
    } else if (is_whole || (!is_index && has_bit(op, END_MASK, i))) {
        fix_bound(&entries->ends, i, far);
    } else if (step > 0 && !entries->added) {
        *end = open_end(op, (int)entries->axes[i], *end);
    }
}

static bool read_subscript(apn_translation *op, subscript *entries)
{
    int count = list_length(op, 1);
    unsigned ellipsis = (unsigned)apn_flat_int(op->options, ELLIPSIS_MASK) & ((1U << count) - 1);
    unsigned added = (unsigned)apn_flat_int(op->options, NEW_AXIS_MASK) & ~ellipsis;
    unsigned dropped = (unsigned)apn_flat_int(op->options, SHRINK_MASK) & ~ellipsis & ~added;
    *entries = (subscript){.count = count,
                           .starts = read_bounds(op, 1, count),
                           .ends = read_bounds(op, 2, count),
                           .ellipsis = ellipsis,
                           .added = added,
                           .dropped = dropped};
    apn_require(op, (ellipsis & (ellipsis - 1)) == 0, "it has several ellipses");
    apn_require(op, !apn_flat_byte(op->options, ENDS_ARE_OFFSETS), "its ends are offsets");
    if (!apn_require_integers(op, 3, entries->steps, count)) {
        return false;
    }

    for (int i = 0; i < count; i++) {
        entries->axes[i] = ellipsis & ((1U << i) - 1) ? i - count : i;
        read_entry(op, entries, i);
    }
    return true;
}

/* A constant of those numbers whose bits are set, or APN_ABSENT for none. */
static int list_some(apn_translation *op, const int64_t *numbers, int count, unsigned bits)
{
    int64_t list[APN_MAX_RANK];
    int kept = 0;
    for (int i = 0; i < count; i++) {
        list[kept] = numbers[i];
        kept += (int)(bits >> i & 1);
    }
    return kept ? apn_build_list(&op->build, list, kept) : APN_ABSENT;
}

static void strided_slice(apn_translation *op)
{
    static const int64_t places[APN_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    subscript entries;
    if (!read_subscript(op, &entries)) {
        return;
    }

    int count = entries.count;
    int value = apn_stored_operand(op, 0);
    int added = list_some(op, entries.axes, count, entries.added);
    value = added == APN_ABSENT ? value : apn_emit_pair(op, "Unsqueeze", value, added);

    int kept = list_some(op, places, count, ~entries.ellipsis);
    if (kept != APN_ABSENT) {
        int inputs[5] = {value};
        inputs[1] = emit_bounds(op, &entries.starts, count, APN_ABSENT);
        inputs[2] = emit_bounds(op, &entries.ends, count, APN_ABSENT);
        inputs[3] = apn_build_list(&op->build, entries.axes, count);
        inputs[4] = apn_build_list(&op->build, entries.steps, count);
        for (int i = 1; entries.ellipsis && i < 5; i++) {
            inputs[i] = apn_emit_pair(op, "Gather", inputs[i], kept);
        }
        value = apn_build_node(&op->build, "Slice", inputs, 5);
    }

    int dropped = list_some(op, entries.axes, count, entries.dropped);
    value = dropped == APN_ABSENT ? value : apn_emit_pair(op, "Squeeze", value, dropped);
    apn_write_moved(op, 0, value, 0);
}

static void reverse(apn_translation *op)
{
    int64_t axes[APN_MAX_INTEGERS];
    int count = apn_operand_integers(op, 1, axes);
    int value = apn_stored_operand(op, 0);
    apn_require(op, count >= 0, "its axes are not constant");
    for (int i = 0; i < count; i++) {
        value = apn_emit_slice(op, value, (int)axes[i], -1, -APN_HUGE, -1);
    }
    apn_write_moved(op, 0, value, 0);
}

/* ---- Splitting ------------------------------------------------------------------------------- */

/* One size may be -1, for what the others leave. */
static int read_sizes(apn_translation *op, int value, int64_t axis)
{
    int sizes = apn_emit_cast(op, apn_stored_operand(op, 1), APUNN_TYPE_INT64);
    int64_t known[APN_MAX_INTEGERS];
    int count = apn_operand_integers(op, 1, known);
    bool has_rest = count < 0;
    for (int i = 0; i < count; i++) {
        has_rest |= known[i] < 0;
    }
    if (!has_rest) {
        return sizes;
    }

    int64_t length = apn_fixed_size(apn_operand(op, 0), (int)axis);
    int whole = length ? apn_build_list(&op->build, &length, 1)
                       : apn_emit_with(op, "Gather", apn_emit(op, "Shape", value), axis);
    int rest = apn_emit_pair(op, "Sub", whole, apn_emit(op, "ReduceSum", sizes));
    int is_rest = apn_emit_with(op, "Less", sizes, 0);
    return apn_emit_triple(op, "Where", is_rest, apn_emit_with(op, "Sub", rest, 1), sizes);
}

/* SPLIT takes the axis and the data, and SPLIT_V the data, the sizes and the axis. */
static void split(apn_translation *op)
{
    bool has_sizes = op->rule->operands == 3;
    int64_t axis[APN_MAX_INTEGERS];
    if (!apn_require_integers(op, has_sizes ? 2 : 0, axis, 1)) {
        return;
    }

    int value = apn_real_operand(op, has_sizes ? 0 : 1);
    apn_emit_pair(op, "Split", value, has_sizes ? read_sizes(op, value, axis[0]) : APN_ABSENT);
    apn_build_int(&op->build, "axis", axis[0]);
    const int *parts = apn_build_outputs(&op->build, (int)op->outputs.count);
    for (int i = 0; parts && i < (int)op->outputs.count; i++) {
        apn_write_real(op, i, parts[i]);
    }
}

static int emit_gather(apn_translation *op, int value, int indices, int axis)
{
    value = apn_emit_pair(op, "Gather", value, indices);
    apn_build_int(&op->build, "axis", axis);
    return value;
}

static void unpack(apn_translation *op)
{
    int value = apn_stored_operand(op, 0);
    int64_t *indices = apn_build_memory(&op->build, op->outputs.count, sizeof *indices);
    for (int i = 0; indices && i < (int)op->outputs.count; i++) {
        indices[i] = i;
        apn_tensor scalar = {.type = APUNN_TYPE_INT64, .data = &indices[i]};
        int index = apn_build_constant(&op->build, &scalar);
        apn_write_moved(op, i, emit_gather(op, value, index, apn_flat_int(op->options, 1)), 0);
    }
}

/* ---- Indexing -------------------------------------------------------------------------------- */

static void gather(apn_translation *op)
{
    int axis = apn_flat_int(op->options, 0);
    int batch_axes = apn_flat_int(op->options, 1);
    int value = apn_stored_operand(op, 0);
    int indices = apn_stored_operand(op, 1);
    if (batch_axes == 0) {
        apn_write_moved(op, 0, emit_gather(op, value, indices, axis), 0);
        return;
    }

    axis += axis < 0 ? apn_operand(op, 0)->declared.rank : 0;
    batch_axes += batch_axes < 0 ? apn_operand(op, 1)->declared.rank : 0;
    apn_require(op, axis == batch_axes, "its axis does not follow its batch axes");
    value = apn_emit_pair(op, "GatherND", value, apn_emit_with(op, "Unsqueeze", indices, -1));
    apn_build_int(&op->build, "batch_dims", batch_axes);
    apn_write_moved(op, 0, value, 0);
}

static void gather_tuples(apn_translation *op)
{
    int value = apn_stored_operand(op, 0);
    apn_write_moved(op, 0, apn_emit_pair(op, "GatherND", value, apn_stored_operand(op, 1)), 0);
}

static void look_up(apn_translation *op)
{
    int table = apn_real_operand(op, 1);
    apn_write_real(op, 0, emit_gather(op, table, apn_stored_operand(op, 0), 0));
}

/* Adds the updates to zeros. Its operands are the indices, the updates and the shape. */
static void scatter(apn_translation *op)
{
    int zero = apn_number_like(op, 1, 0);
    int zeros = apn_emit_pair(op, "Expand", zero, apn_stored_operand(op, 2));
    int indices = apn_stored_operand(op, 0);
    int value = apn_emit_triple(op, "ScatterND", zeros, indices, apn_real_operand(op, 1));
    apn_build_text(&op->build, "reduction", "add");
    apn_write_real(op, 0, value);
}

const apn_tflite_rule apn_tflite_slices[] = {
    {"SLICE", slice, NULL, 3, 0},
    {"STRIDED_SLICE", strided_slice, NULL, 4, 0},
    {"REVERSE_V2", reverse, NULL, 2, 0},
    {"SPLIT", split, NULL, 2, 0},
    {"SPLIT_V", split, NULL, 3, 0},
    {"UNPACK", unpack, NULL, 1, 0},
    {"GATHER", gather, NULL, 2, 0},
    {"GATHER_ND", gather_tuples, NULL, 2, 0},
    {"EMBEDDING_LOOKUP", look_up, NULL, 2, 0},
    {"SCATTER_ND", scatter, NULL, 3, 0},
    {0},
};
