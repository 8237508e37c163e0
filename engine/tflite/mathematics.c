/* Rules for conversions, functions of elements, arithmetic and reductions. */
#include "tflite/importer.h"

/* ---- Conversions ----------------------------------------------------------------------------- */

static void quantize(apn_translation *op)
{
    apn_write_real(op, 0, apn_real_operand(op, 0));
}

/* A constant stays one, so that its readers find their weights. Sparse ones are dense already. */
static void unpack_constant(apn_translation *op)
{
    const apn_file_tensor *source = apn_operand(op, 0);
    apn_file_tensor *target = apn_outcome(op, 0);
    if (!source->contents || target->value != APN_ABSENT) {
        quantize(op);
        return;
    }

    const char *name = target->name;
    *target = *source;
    target->name = name;
    target->is_dequantized |= op->rule->variant != 0;
}

static void cast(apn_translation *op)
{
    apunn_type type = apn_outcome(op, 0)->declared.type;
    apn_write_stored(op, 0, apn_emit_cast(op, apn_stored_operand(op, 0), type));
}

/* ---- Functions of one element ---------------------------------------------------------------- */

static void unary(apn_translation *op)
{
    apn_write_real(op, 0, apn_emit(op, op->rule->op, apn_real_operand(op, 0)));
}

/* The variant is the upper bound, or minus that if the lower one is too. */
static void clamp(apn_translation *op)
{
    int bound = op->rule->variant;
    int value = apn_real_operand(op, 0);
    int low = apn_number_like(op, 0, APN_MIN(bound, 0));
    int high = apn_number_like(op, 0, bound < 0 ? -bound : bound);
    apn_write_real(op, 0, apn_emit_triple(op, "Clip", value, low, high));
}

static void leaky(apn_translation *op)
{
    int value = apn_emit(op, "LeakyRelu", apn_real_operand(op, 0));
    apn_build_float(&op->build, "alpha", apn_flat_float(op->options, 0));
    apn_write_real(op, 0, value);
}

static void gelu(apn_translation *op)
{
    int value = apn_emit(op, "Gelu", apn_real_operand(op, 0));
    apn_build_text(&op->build, "approximate", apn_flat_byte(op->options, 0) ? "tanh" : "none");
    apn_write_real(op, 0, value);
}

static void reciprocal_root(apn_translation *op)
{
    int root = apn_emit(op, "Sqrt", apn_real_operand(op, 0));
    apn_write_real(op, 0, apn_emit(op, "Reciprocal", root));
}

/* Of one operand, or of the difference of two. */
static void square(apn_translation *op)
{
    int value = apn_real_operand(op, 0);
    if (op->rule->operands == 2) {
        value = apn_emit_pair(op, "Sub", value, apn_real_operand(op, 1));
    }
    apn_write_real(op, 0, apn_emit_pair(op, "Mul", value, value));
}

/* ---- Arithmetic ------------------------------------------------------------------------------ */

enum { PLAINLY, ACTIVATED, NEGATED };

static void binary(apn_translation *op)
{
    int first = apn_real_operand(op, 0);
    int value = apn_emit_pair(op, op->rule->op, first, apn_real_operand(op, 1));
    value = op->rule->variant == NEGATED ? apn_emit(op, "Not", value) : value;
    apn_write_real(op, 0, op->rule->variant == ACTIVATED ? apn_activate(op, value, 0) : value);
}

static void add_all(apn_translation *op)
{
    int value = apn_real_operand(op, 0);
    for (int i = 1; i < (int)op->inputs.count; i++) {
        value = apn_emit_pair(op, "Add", value, apn_real_operand(op, i));
    }
    apn_write_real(op, 0, value);
}

/* The graph's integer division rounds toward 0, so what floor would drop is taken off first. */
static void floor_divide(apn_translation *op)
{
    int dividend = apn_real_operand(op, 0);
    int divisor = apn_real_operand(op, 1);
    bool is_real = apn_is_real(apn_operand(op, 0)->declared.type);
    if (!is_real) {
        dividend = apn_emit_pair(op, "Sub", dividend, apn_emit_pair(op, "Mod", dividend, divisor));
    }
    int value = apn_emit_pair(op, "Div", dividend, divisor);
    apn_write_real(op, 0, is_real ? apn_emit(op, "Floor", value) : value);
}

/* In the first version, a list of conditions chooses whole rows. */
static void choose(apn_translation *op)
{
    int condition = apn_stored_operand(op, 0);
    int rank = apn_operand(op, 1)->declared.rank;
    if (op->rule->variant && apn_operand(op, 0)->declared.rank == 1 && rank > 1) {
        static const int64_t column[APN_MAX_RANK] = {-1, 1, 1, 1, 1, 1, 1, 1};
        condition = apn_emit_reshape(op, condition, column, rank);
    }
    int chosen = apn_real_operand(op, 1);
    apn_write_real(op, 0, apn_emit_triple(op, "Where", condition, chosen, apn_real_operand(op, 2)));
}

/* ---- Along axes ------------------------------------------------------------------------------ */

static void softmax(apn_translation *op)
{
    int value = apn_real_operand(op, 0);
    float beta = op->rule->variant ? apn_flat_float(op->options, 0) : 1;
    value = beta == 1 ? value : apn_emit_pair(op, "Mul", value, apn_number_like(op, 0, beta));
    value = apn_emit(op, op->rule->op, value);
    apn_build_int(&op->build, "axis", -1);
    apn_write_real(op, 0, value);
}

static void normalize(apn_translation *op)
{
    int value = apn_real_operand(op, 0);
    int norm = apn_emit_with(op, "ReduceL2", value, -1);
    norm = apn_emit_pair(op, "Max", norm, apn_number_like(op, 0, 1e-6));
    apn_write_real(op, 0, apn_activate(op, apn_emit_pair(op, "Div", value, norm), 0));
}

/* An axis may be listed twice, and from either end. */
static int read_axes(apn_translation *op)
{
    int64_t axes[APN_MAX_INTEGERS];
    int count = apn_operand_integers(op, 1, axes);
    int rank = apn_operand(op, 0)->declared.rank;
    if (count < 0) {
        return apn_stored_operand(op, 1);
    }

    int kept = 0;
    for (int i = 0; i < count; i++) {
        bool is_new = true;
        for (int earlier = 0; earlier < kept; earlier++) {
            int64_t apart = axes[i] - axes[earlier];
            is_new &= apart != 0 && apart != rank && apart != -rank;
        }
        axes[kept] = axes[i];
        kept += is_new;
    }
    return apn_build_list(&op->build, axes, kept);
}

static void reduce(apn_translation *op)
{
    int value = apn_real_operand(op, 0);
    value = apn_emit_pair(op, op->rule->op, value, read_axes(op));
    apn_build_int(&op->build, "keepdims", apn_flat_byte(op->options, 0));
    apn_build_int(&op->build, "noop_with_empty_axes", 1);
    apn_write_real(op, 0, value);
}

static void running_sum(apn_translation *op)
{
    int value = apn_real_operand(op, 0);
    value = apn_emit_pair(op, "CumSum", value, apn_stored_operand(op, 1));
    apn_build_int(&op->build, "exclusive", apn_flat_byte(op->options, 0));
    apn_build_int(&op->build, "reverse", apn_flat_byte(op->options, 1));
    apn_write_real(op, 0, value);
}

const apn_tflite_rule apn_tflite_mathematics[] = {
    {"QUANTIZE", quantize, NULL, 1, 0},
    {"DEQUANTIZE", unpack_constant, NULL, 1, true},
    {"DENSIFY", unpack_constant, NULL, 1, false},
    {"CAST", cast, NULL, 1, 0},

    {"RELU", unary, "Relu", 1, 0},
    {"RELU6", clamp, NULL, 1, 6},
    {"RELU_0_TO_1", clamp, NULL, 1, 1},
    {"RELU_N1_TO_1", clamp, NULL, 1, -1},
    {"LEAKY_RELU", leaky, NULL, 1, 0},
    {"PRELU", binary, "PRelu", 2, PLAINLY},
    {"LOGISTIC", unary, "Sigmoid", 1, 0},
    {"TANH", unary, "Tanh", 1, 0},
    {"HARD_SWISH", unary, "HardSwish", 1, 0},
    {"ELU", unary, "Elu", 1, 0},
    {"GELU", gelu, NULL, 1, 0},

    {"ABS", unary, "Abs", 1, 0},
    {"NEG", unary, "Neg", 1, 0},
    {"SIGN", unary, "Sign", 1, 0},
    {"FLOOR", unary, "Floor", 1, 0},
    {"CEIL", unary, "Ceil", 1, 0},
    {"ROUND", unary, "Round", 1, 0},
    {"EXP", unary, "Exp", 1, 0},
    {"LOG", unary, "Log", 1, 0},
    {"SIN", unary, "Sin", 1, 0},
    {"COS", unary, "Cos", 1, 0},
    {"SQRT", unary, "Sqrt", 1, 0},
    {"RSQRT", reciprocal_root, NULL, 1, 0},
    {"SQUARE", square, NULL, 1, 0},

    {"ADD", binary, "Add", 2, ACTIVATED},
    {"SUB", binary, "Sub", 2, ACTIVATED},
    {"MUL", binary, "Mul", 2, ACTIVATED},
    {"DIV", binary, "Div", 2, ACTIVATED},
    {"POW", binary, "Pow", 2, PLAINLY},
    {"MAXIMUM", binary, "Max", 2, PLAINLY},
    {"MINIMUM", binary, "Min", 2, PLAINLY},
    {"FLOOR_MOD", binary, "Mod", 2, PLAINLY},
    {"FLOOR_DIV", floor_divide, NULL, 2, 0},
    {"SQUARED_DIFFERENCE", square, NULL, 2, 0},
    {"ADD_N", add_all, NULL, 1, 0},

    {"EQUAL", binary, "Equal", 2, PLAINLY},
    {"NOT_EQUAL", binary, "Equal", 2, NEGATED},
    {"LESS", binary, "Less", 2, PLAINLY},
    {"LESS_EQUAL", binary, "LessOrEqual", 2, PLAINLY},
    {"GREATER", binary, "Greater", 2, PLAINLY},
    {"GREATER_EQUAL", binary, "GreaterOrEqual", 2, PLAINLY},
    {"LOGICAL_AND", binary, "And", 2, PLAINLY},
    {"LOGICAL_OR", binary, "Or", 2, PLAINLY},
    {"LOGICAL_NOT", unary, "Not", 1, 0},
    {"SELECT", choose, NULL, 3, true},
    {"SELECT_V2", choose, NULL, 3, false},

    {"SOFTMAX", softmax, "Softmax", 1, true},
    {"LOG_SOFTMAX", softmax, "LogSoftmax", 1, false},
    {"L2_NORMALIZATION", normalize, NULL, 1, 0},
    {"MEAN", reduce, "ReduceMean", 2, 0},
    {"SUM", reduce, "ReduceSum", 2, 0},
    {"REDUCE_PROD", reduce, "ReduceProd", 2, 0},
    {"REDUCE_MAX", reduce, "ReduceMax", 2, 0},
    {"REDUCE_MIN", reduce, "ReduceMin", 2, 0},
    {"REDUCE_ANY", reduce, "ReduceMax", 2, 0},
    {"REDUCE_ALL", reduce, "ReduceMin", 2, 0},
    {"CUMSUM", running_sum, NULL, 2, 0},
    {0},
};
