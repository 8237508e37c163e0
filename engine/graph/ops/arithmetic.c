/* Operators that broadcast: arithmetic, comparisons, logic, Clip and Where. */
#include "graph/ops/family.h"

/* ---- Any operation over two tensors ---------------------------------------------------------- */

typedef struct combine_job {
    const apn_plain_kernels *floats;
    int operation;
    const apn_tensor *target, *a, *b;
} combine_job;

enum { PIECE = 256 };

/* Gives a run that the kernels can read, collecting a strided one in `room`. */
static const float *contiguous(const float *source, ptrdiff_t step, size_t count, float *room)
{
    if (step <= 1) {
        return source;
    }

    for (size_t i = 0; i < count; i++) {
        room[i] = source[i * step];
    }
    return room;
}

static void combine_strided(const combine_job *job, float *target, const float *a, const float *b,
                            const apn_loop *run)
{
    const ptrdiff_t *step = run->step;
    float room[3][PIECE];
    for (size_t done = 0; done < run->size; done += PIECE) {
        size_t count = APN_MIN(run->size - done, PIECE);
        const float *x = contiguous(a + done * step[1], step[1], count, room[1]);
        const float *y = contiguous(b + done * step[2], step[2], count, room[2]);
        float *result = step[0] == 1 ? target + done : room[0];
        job->floats->combine(job->operation, result, x, step[1] != 0, y, step[2] != 0, count);

        for (size_t i = 0; step[0] != 1 && i < count; i++) {
            target[(done + i) * step[0]] = result[i];
        }
    }
}

static void fold_strided(const combine_job *job, float *target, const float *b, const apn_loop *run)
{
    size_t piece = run->step[2] == 1 ? run->size : PIECE;
    float room[PIECE];
    for (size_t done = 0; done < run->size; done += piece) {
        size_t count = APN_MIN(run->size - done, piece);
        const float *part = contiguous(b + done * run->step[2], run->step[2], count, room);
        *target = job->floats->fold(job->operation, *target, part, count);
    }
}

static void compare_strided(const combine_job *job, uint8_t *target, const float *a, const float *b,
                            const apn_loop *run)
{
    int operation = job->operation;
    apn_comparison wanted = {
        .less = operation == APN_LESS || operation == APN_LESS_OR_EQUAL,
        .equal = operation != APN_LESS && operation != APN_GREATER,
        .greater = operation == APN_GREATER || operation == APN_GREATER_OR_EQUAL,
    };

    const ptrdiff_t *step = run->step;
    float room[2][PIECE];
    uint8_t results[PIECE];
    for (size_t done = 0; done < run->size; done += PIECE) {
        size_t count = APN_MIN(run->size - done, PIECE);
        const float *x = contiguous(a + done * step[1], step[1], count, room[0]);
        const float *y = contiguous(b + done * step[2], step[2], count, room[1]);
        uint8_t *result = step[0] == 1 ? target + done : results;
        job->floats->compare(wanted, result, x, step[1] != 0, y, step[2] != 0, count);

        for (size_t i = 0; step[0] != 1 && i < count; i++) {
            target[(done + i) * step[0]] = result[i];
        }
    }
}

/* Returns false for a run that has no fast form. */
static bool combine_floats(const combine_job *job, const ptrdiff_t at[3], const apn_loop *run)
{
    int operation = job->operation;
    const float *a = (const float *)job->a->data + at[1];
    const float *b = (const float *)job->b->data + at[2];
    if (operation >= APN_EQUAL) {
        compare_strided(job, (uint8_t *)job->target->data + at[0], a, b, run);
        return true;
    }
    if (operation >= APN_COMBINE_KINDS) {
        return false;
    }

    float *target = (float *)job->target->data + at[0];
    if (run->step[0] == 1 && run->step[1] <= 1 && run->step[2] <= 1) {
        job->floats->combine(operation, target, a, run->step[1], b, run->step[2], run->size);
    } else if (run->step[0] != 0) {
        combine_strided(job, target, a, b, run);
    } else if (run->step[2] != 0 && operation != APN_COMBINE_MULTIPLY) {
        fold_strided(job, target, b, run);
    } else {
        return false;
    }
    return true;
}

static void combine_sheet(const void *argument, const apn_sheet *sheet)
{
    const combine_job *job = argument;
    bool floats = job->a->type == APUNN_TYPE_FLOAT32 && job->b->type == APUNN_TYPE_FLOAT32;
    const ptrdiff_t *step = sheet->columns.step;

    for (size_t row = 0; row < sheet->rows.size; row++) {
        ptrdiff_t at[3];
        for (int i = 0; i < 3; i++) {
            at[i] = sheet->offset[i] + (ptrdiff_t)row * sheet->rows.step[i];
        }
        if (floats && combine_floats(job, at, &sheet->columns)) {
            continue;
        }

        for (size_t i = 0; i < sheet->columns.size; i++) {
            apn_operate(job->operation, job->target, at[0] + i * step[0], job->a,
                        at[1] + i * step[1], job->b, at[2] + i * step[2]);
        }
    }
}

void apn_combine(const apn_call *call, int operation, const apn_tensor *shape,
                 const apn_tensor *target, const apn_tensor *a, const apn_tensor *b)
{
    apn_walk walk;
    apn_walk_broadcast(&walk, shape, (const apn_tensor *[]){target, a, b}, 3);

    combine_job job = {apn_floats(call), operation, target, a, b};
    apn_walk_run(call, &walk, combine_sheet, &job);
}

/* ---- The operators --------------------------------------------------------------------------- */

/* A variant of Add, beside those of apn_operation. */
enum { MEAN = -1 };

static apunn_status parse_binary(apn_graph *graph, apn_node *node)
{
    bool per_channel = node->op->variant == APN_COMBINE_PRELU;
    bool placed = apn_attribute_int(node, "broadcast", 0) && apn_attribute_find(node, "axis");
    if (node->opset >= 7 || !(per_channel || placed)) {
        return APUNN_OK;
    }

    int64_t axis = apn_attribute_int(node, "axis", 1);
    if (axis < 0 || axis >= APN_MAX_RANK) {
        return apn_fail(APUNN_ERROR_FORMAT, "broadcast axis %" PRId64 " is out of range", axis);
    }

    apn_broadcast_params params = {(int)axis};
    return apn_keep_params(graph, node, &params, sizeof params);
}

static int operation_of(const apn_node *node)
{
    switch (node->op->variant) {
    case MEAN:
        return APN_COMBINE_ADD;
    case APN_MODULO:
        return apn_attribute_int(node, "fmod", 0) ? APN_REMAINDER : APN_MODULO;
    case APN_SHIFT_LEFT:
        return strcmp(apn_attribute_text(node, "direction", ""), "LEFT") == 0 ? APN_SHIFT_LEFT
                                                                              : APN_SHIFT_RIGHT;
    default:
        return node->op->variant;
    }
}

/* An input after the first, with the trailing axes of 1 that an old broadcast axis implies. */
static apn_tensor aligned_input(const apn_call *call, int index)
{
    const apn_broadcast_params *params = call->node->params;
    apn_tensor input = *apn_input(call, index);
    while (params && params->axis + input.rank < apn_input(call, 0)->rank) {
        input.dims[input.rank++] = 1;
    }
    return input;
}

static apunn_status infer_binary(const apn_call *call)
{
    int operation = call->node->op->variant;
    apn_tensor shape = *apn_input(call, 0);
    if (operation >= APN_AND && operation <= APN_SHIFT_RIGHT && apn_is_real(shape.type)) {
        return apn_fail(APUNN_ERROR_FORMAT, "%s has no bits to work on",
                        apunn_type_name(shape.type));
    }

    for (int i = 1; i < call->node->input_count; i++) {
        apn_tensor other = aligned_input(call, i);
        if (operation != APN_POWER) {
            APN_TRY(apn_expect_same_type(&shape, &other));
        }
        APN_TRY(apn_broadcast(&shape, &other));
    }

    apn_set_output(call, 0, operation >= APN_EQUAL ? APUNN_TYPE_BOOL : shape.type, &shape);
    return APUNN_OK;
}

/* Squares and cubes are common, in variances and GELU, and pow() is a hundred times slower. */
static bool raise_by_multiplying(const apn_call *call, const apn_tensor *exponent)
{
    const apn_tensor *base = apn_input(call, 0);
    const apn_tensor *output = apn_output(call, 0);
    double power = apn_tensor_count(exponent) == 1 ? apn_tensor_real(exponent, 0) : 0;
    if (power != 2 && power != 3) {
        return false;
    }

    apn_combine(call, APN_COMBINE_MULTIPLY, output, output, base, base);
    if (power == 3) {
        apn_combine(call, APN_COMBINE_MULTIPLY, output, output, output, base);
    }
    return true;
}

static apunn_status run_binary(const apn_call *call)
{
    const apn_node *node = call->node;
    const apn_tensor *output = apn_output(call, 0);
    const apn_tensor *first = apn_input(call, 0);
    int operation = operation_of(node);
    if (node->input_count == 1) {
        memcpy(output->data, first->data, apn_tensor_count(output) * apn_width(output));
    }

    for (int i = 1; i < node->input_count; i++) {
        apn_tensor other = aligned_input(call, i);
        if (operation != APN_POWER || !raise_by_multiplying(call, &other)) {
            apn_combine(call, operation, output, output, i == 1 ? first : output, &other);
        }
    }

    if (node->op->variant == MEAN) {
        float count = (float)node->input_count;
        apn_tensor divisor = {.type = APUNN_TYPE_FLOAT32, .data = &count};
        apn_combine(call, APN_COMBINE_DIVIDE, output, output, output, &divisor);
    }
    return APUNN_OK;
}

static apunn_status parse_clip(apn_graph *graph, apn_node *node)
{
    APN_TRY(apn_attribute_to_input(graph, node, "min", 1));
    return apn_attribute_to_input(graph, node, "max", 2);
}

static apunn_status infer_clip(const apn_call *call)
{
    APN_TRY(apn_expect_count(apn_input(call, 1), 1, "min"));
    APN_TRY(apn_expect_count(apn_input(call, 2), 1, "max"));
    return apn_infer_same(call);
}

static apunn_status run_clip(const apn_call *call)
{
    const apn_tensor *input = apn_input(call, 0);
    const apn_tensor *output = apn_output(call, 0);
    const apn_tensor *low = apn_input(call, 1);
    const apn_tensor *high = apn_input(call, 2);
    size_t count = apn_tensor_count(output);

    if (input->type == APUNN_TYPE_FLOAT32) {
        apn_floats(call)->map(APN_MAP_CLAMP, low ? (float)apn_tensor_real(low, 0) : -INFINITY,
                              high ? (float)apn_tensor_real(high, 0) : INFINITY, output->data,
                              input->data, count);
        return APUNN_OK;
    }

    for (size_t i = 0; i < count; i++) {
        apn_operate(APN_COMBINE_MAX, output, i, input, i, low ? low : input, low ? 0 : i);
        apn_operate(APN_COMBINE_MIN, output, i, output, i, high ? high : output, high ? 0 : i);
    }
    return APUNN_OK;
}

static apunn_status infer_where(const apn_call *call)
{
    apn_tensor shape = *apn_input(call, 0);
    APN_TRY(apn_expect_same_type(&shape, &(apn_tensor){.type = APUNN_TYPE_BOOL}));
    APN_TRY(apn_expect_same_type(apn_input(call, 1), apn_input(call, 2)));
    APN_TRY(apn_broadcast(&shape, apn_input(call, 1)));
    APN_TRY(apn_broadcast(&shape, apn_input(call, 2)));

    apn_set_output(call, 0, apn_input(call, 1)->type, &shape);
    return APUNN_OK;
}

/* The job is the output, the condition and the two choices. */
static void where_sheet(const void *job, const apn_sheet *sheet)
{
    const apn_tensor *const *operands = job;
    size_t width = apn_width(operands[0]);
    const ptrdiff_t *step = sheet->columns.step;

    for (size_t row = 0; row < sheet->rows.size; row++) {
        char *at[APN_OPERANDS];
        for (int i = 0; i < APN_OPERANDS; i++) {
            size_t index = sheet->offset[i] + row * sheet->rows.step[i];
            at[i] = (char *)operands[i]->data + index * (i == 1 ? 1 : width);
        }

        for (size_t i = 0; i < sheet->columns.size; i++) {
            int choice = 2 + !at[1][i * step[1]];
            apn_copy_element(at[0] + i * step[0] * width, at[choice] + i * step[choice] * width,
                             width);
        }
    }
}

static apunn_status run_where(const apn_call *call)
{
    const apn_tensor *operands[] = {apn_output(call, 0), apn_input(call, 0), apn_input(call, 1),
                                    apn_input(call, 2)};
    apn_walk walk;
    apn_walk_broadcast(&walk, operands[0], operands, APN_OPERANDS);
    apn_walk_run(call, &walk, where_sheet, operands);
    return APUNN_OK;
}

/* clang-format off */
#define BINARY(name, operation) {name, 2, 2, 1, 0, 0, operation, parse_binary, infer_binary, run_binary}
#define VARIADIC(name, operation) {name, 1, APN_MANY, 1, 0, 0, operation, NULL, infer_binary, run_binary}
/* clang-format on */

const apn_op apn_arithmetic_ops[] = {
    BINARY("Add", APN_COMBINE_ADD),
    BINARY("Sub", APN_COMBINE_SUBTRACT),
    BINARY("Mul", APN_COMBINE_MULTIPLY),
    BINARY("Div", APN_COMBINE_DIVIDE),
    BINARY("PRelu", APN_COMBINE_PRELU),
    BINARY("Pow", APN_POWER),
    BINARY("Mod", APN_MODULO),
    BINARY("And", APN_AND),
    BINARY("Or", APN_OR),
    BINARY("Xor", APN_XOR),
    BINARY("BitwiseAnd", APN_AND),
    BINARY("BitwiseOr", APN_OR),
    BINARY("BitwiseXor", APN_XOR),
    BINARY("BitShift", APN_SHIFT_LEFT),
    BINARY("Equal", APN_EQUAL),
    BINARY("Less", APN_LESS),
    BINARY("LessOrEqual", APN_LESS_OR_EQUAL),
    BINARY("Greater", APN_GREATER),
    BINARY("GreaterOrEqual", APN_GREATER_OR_EQUAL),
    VARIADIC("Sum", APN_COMBINE_ADD),
    VARIADIC("Mean", MEAN),
    VARIADIC("Min", APN_COMBINE_MIN),
    VARIADIC("Max", APN_COMBINE_MAX),
    {"Clip", 1, 3, 1, 0, 0, 0, parse_clip, infer_clip, run_clip},
    {"Where", 3, 3, 1, 0, 0, 0, NULL, infer_where, run_where},
    {0},
};
