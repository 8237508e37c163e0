/* The Reduce family, the global pools and CumSum. */
#include "graph/ops/family.h"

enum { SUM, MEAN, PRODUCT, MINIMUM, MAXIMUM, L1, L2, SUM_SQUARE, LOG_SUM, LOG_SUM_EXP };

static const int operations[] = {
    [SUM] = APN_COMBINE_ADD,          [MEAN] = APN_COMBINE_ADD,
    [PRODUCT] = APN_COMBINE_MULTIPLY, [MINIMUM] = APN_COMBINE_MIN,
    [MAXIMUM] = APN_COMBINE_MAX,      [L1] = APN_ADD_MAGNITUDE,
    [L2] = APN_COMBINE_ADD_SQUARE,    [SUM_SQUARE] = APN_COMBINE_ADD_SQUARE,
    [LOG_SUM] = APN_COMBINE_ADD,      [LOG_SUM_EXP] = APN_COMBINE_MAX,
};

static apunn_status parse_reduce(apn_graph *graph, apn_node *node)
{
    APN_TRY(apn_attribute_to_input(graph, node, "axes", 1));

    apn_reduce_params params = {
        apn_attribute_int(node, "keepdims", 1) != 0,
        apn_attribute_int(node, "noop_with_empty_axes", 0) != 0,
    };
    return apn_keep_params(graph, node, &params, sizeof params);
}

/* A global pool has no params. */
static apunn_status reduced_shape(const apn_call *call, bool keep_dims, apn_tensor *shape)
{
    const apn_reduce_params *params = call->node->params;
    const apn_tensor *input = apn_input(call, 0);
    const apn_tensor *list = apn_input(call, 1);
    *shape = (apn_tensor){.type = input->type};

    unsigned axes = !params ? ~3u : params->skip_without_axes ? 0 : ~0u;
    if (list && apn_tensor_count(list) > 0) {
        APN_TRY(apn_read_axes(list, input->rank, &axes));
    }

    for (int axis = 0; axis < input->rank; axis++) {
        bool reduced = axes >> axis & 1;
        if (!reduced || keep_dims) {
            shape->dims[shape->rank++] = reduced ? 1 : input->dims[axis];
        }
    }
    return APUNN_OK;
}

static apunn_status infer_reduce(const apn_call *call)
{
    const apn_reduce_params *params = call->node->params;
    apn_tensor shape;
    APN_TRY(reduced_shape(call, !params || params->keep_dims, &shape));
    if (call->node->op->variant >= LOG_SUM && !apn_is_real(shape.type)) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED, "%s is not supported",
                        apunn_type_name(shape.type));
    }

    apn_set_output(call, 0, shape.type, &shape);
    return APUNN_OK;
}

static double neutral_value(int kind, apunn_type type)
{
    if (kind == MAXIMUM || kind == LOG_SUM_EXP) {
        return apn_type_lowest(type);
    }
    return kind == MINIMUM ? apn_type_highest(type) : kind == PRODUCT;
}

static void divide_by(const apn_call *call, const apn_tensor *sums, size_t count)
{
    union {
        float real;
        int64_t whole;
    } room;
    apn_tensor divisor = {.type = APUNN_TYPE_INT64, .data = &room};
    if (sums->type == APUNN_TYPE_FLOAT32) {
        divisor.type = APUNN_TYPE_FLOAT32;
    }

    apn_store_integer(&divisor, 0, (int64_t)count);
    apn_combine(call, APN_COMBINE_DIVIDE, sums, sums, sums, &divisor);
}

/* `result` holds the maxima, which are taken out of the exponents so that nothing overflows. */
static apunn_status add_exponentials(const apn_call *call, const apn_tensor *result)
{
    const apn_tensor *input = apn_input(call, 0);
    apn_tensor powers = *input, sums = *result;
    powers.data = apn_region_alloc_raw(call->temporary, apn_tensor_count(input), apn_width(input));
    sums.data = apn_region_alloc(call->temporary, apn_tensor_count(result), apn_width(input));
    if (!powers.data || !sums.data) {
        return APUNN_ERROR_MEMORY;
    }

    apn_combine(call, APN_COMBINE_SUBTRACT, input, &powers, input, result);
    for (size_t i = 0, count = apn_tensor_count(input); i < count; i++) {
        apn_store_real(&powers, i, exp(apn_tensor_real(&powers, i)));
    }

    apn_combine(call, APN_COMBINE_ADD, input, &sums, &sums, &powers);
    for (size_t i = 0, count = apn_tensor_count(result); i < count; i++) {
        double peak = apn_tensor_real(result, i);
        apn_store_real(result, i, isinf(peak) ? peak : peak + log(apn_tensor_real(&sums, i)));
    }
    return APUNN_OK;
}

static apunn_status run_reduce(const apn_call *call)
{
    const apn_tensor *input = apn_input(call, 0);
    int kind = call->node->op->variant;
    apn_tensor result;
    APN_TRY(reduced_shape(call, true, &result));
    result.data = apn_output(call, 0)->data;

    apn_store_real(&result, 0, neutral_value(kind, result.type));
    apn_fill_from_first(&result);
    apn_combine(call, operations[kind], input, &result, &result, input);

    size_t count = apn_tensor_count(&result);
    if (kind == MEAN) {
        divide_by(call, &result, apn_tensor_count(input) / count);
    }
    for (size_t i = 0; (kind == L2 || kind == LOG_SUM) && i < count; i++) {
        double sum = apn_tensor_real(&result, i);
        apn_store_real(&result, i, kind == L2 ? sqrt(sum) : log(sum));
    }
    return kind == LOG_SUM_EXP ? add_exponentials(call, &result) : APUNN_OK;
}

static apunn_status infer_running(const apn_call *call)
{
    APN_TRY(apn_expect_count(apn_input(call, 1), 1, "axis"));
    return apn_infer_same(call);
}

static apunn_status run_running(const apn_call *call)
{
    const apn_tensor *input = apn_input(call, 0);
    const apn_tensor *output = apn_output(call, 0);
    bool exclusive = apn_attribute_int(call->node, "exclusive", 0);
    bool reverse = apn_attribute_int(call->node, "reverse", 0);
    int kind = call->node->op->variant;
    int axis;
    APN_TRY(apn_axis_resolve(apn_tensor_integer(apn_input(call, 1), 0), input->rank, &axis));

    apn_around view = apn_around_axis(input, axis);
    size_t count = apn_tensor_count(input);
    for (size_t i = 0; i < count; i++) {
        size_t at = reverse ? count - 1 - i : i;
        size_t previous = reverse ? at + view.inner : at - view.inner;
        if (i / view.inner % view.length > 0) {
            apn_operate(operations[kind], output, at, output, previous, input,
                        exclusive ? previous : at);
        } else if (exclusive) {
            apn_store_real(output, at, neutral_value(kind, output->type));
        } else {
            apn_store_converted(output, at, input, at);
        }
    }
    return APUNN_OK;
}

/* clang-format off */
#define REDUCE(name, kind) {name, 1, 2, 1, 0, 1 << 1, kind, parse_reduce, infer_reduce, run_reduce}
/* clang-format on */

const apn_op apn_reduce_ops[] = {
    {"GlobalAveragePool", 1, 1, 1, 0, 0, MEAN, NULL, infer_reduce, run_reduce},
    {"GlobalMaxPool", 1, 1, 1, 0, 0, MAXIMUM, NULL, infer_reduce, run_reduce},
    REDUCE("ReduceSum", SUM),
    REDUCE("ReduceMean", MEAN),
    REDUCE("ReduceProd", PRODUCT),
    REDUCE("ReduceMin", MINIMUM),
    REDUCE("ReduceMax", MAXIMUM),
    REDUCE("ReduceL1", L1),
    REDUCE("ReduceL2", L2),
    REDUCE("ReduceSumSquare", SUM_SQUARE),
    REDUCE("ReduceLogSum", LOG_SUM),
    REDUCE("ReduceLogSumExp", LOG_SUM_EXP),
    {"CumSum", 2, 2, 1, 0, 0, SUM, NULL, infer_running, run_running},
    {"CumProd", 2, 2, 1, 0, 0, PRODUCT, NULL, infer_running, run_running},
    {0},
};
