/* Functions of one element: the activations and the usual mathematics. */
#include "graph/ops/family.h"

/* Each has a definition in double precision, and the common ones also a kernel for float32. */
#define FUNCTIONS(X)                                                                               \
    X(Relu, APN_MAP_CLAMP, 0, INFINITY, x < 0 ? 0 : x)                                             \
    X(LeakyRelu, APN_MAP_LEAKY_RELU, 0.01f, 0, x < 0 ? alpha * x : x)                              \
    X(ThresholdedRelu, APN_MAP_NONE, 1, 0, x > alpha ? x : 0)                                      \
    X(Sigmoid, APN_MAP_SIGMOID, 0, 0, 1 / (1 + exp(-x)))                                           \
    X(Swish, APN_MAP_SWISH, 1, 0, x / (1 + exp(-alpha * x)))                                       \
    X(HardSigmoid, APN_MAP_HARD_SIGMOID, 0.2f, 0.5f, unit_clamp((alpha * x) + beta))               \
    X(HardSwish, APN_MAP_HARD_SWISH, 1.0f / 6, 0.5f, (x * unit_clamp(x / 6 + 0.5)))                \
    X(Tanh, APN_MAP_TANH, 0, 0, tanh(x))                                                           \
    X(Elu, APN_MAP_ELU, 1, 1, x < 0 ? alpha * expm1(x) : x)                                        \
    X(Selu, APN_MAP_ELU, 1.67326319f, 1.05070102f, (beta * (x < 0 ? alpha * expm1(x) : x)))        \
    X(Celu, APN_MAP_NONE, 1, 0, x < 0 ? alpha * expm1(x / alpha) : x)                              \
    X(Softplus, APN_MAP_NONE, 0, 0, softplus(x))                                                   \
    X(Softsign, APN_MAP_NONE, 0, 0, x / (1 + fabs(x)))                                             \
    X(Mish, APN_MAP_MISH, 0, 0, (x * tanh(softplus(x))))                                           \
    X(Gelu, APN_MAP_GELU, 0, 0, gelu(x, params->approximate))                                      \
    X(Shrink, APN_MAP_NONE, 0.5f, 0, x<-alpha ? x + beta : x> alpha ? x - beta : 0)                \
    X(Erf, APN_MAP_ERF, 0, 0, erf(x))                                                              \
    X(Abs, APN_MAP_ABS, 0, 0, fabs(x))                                                             \
    X(Neg, APN_MAP_AFFINE, -1, -0.0f, -x)                                                          \
    X(Sign, APN_MAP_NONE, 0, 0, x > 0 ? 1 : x < 0 ? -1 : x)                                        \
    X(Floor, APN_MAP_FLOOR, 0, 0, floor(x))                                                        \
    X(Ceil, APN_MAP_NONE, 0, 0, ceil(x))                                                           \
    X(Round, APN_MAP_ROUND, 0, 0, nearbyint(x))                                                    \
    X(Reciprocal, APN_MAP_NONE, 0, 0, 1 / x)                                                       \
    X(Sqrt, APN_MAP_SQRT, 0, 0, sqrt(x))                                                           \
    X(Exp, APN_MAP_EXP, 0, 0, exp(x))                                                              \
    X(Expm1, APN_MAP_NONE, 0, 0, expm1(x))                                                         \
    X(Log, APN_MAP_NONE, 0, 0, log(x))                                                             \
    X(Log1p, APN_MAP_NONE, 0, 0, log1p(x))                                                         \
    X(Sin, APN_MAP_NONE, 0, 0, sin(x))                                                             \
    X(Cos, APN_MAP_NONE, 0, 0, cos(x))                                                             \
    X(Tan, APN_MAP_NONE, 0, 0, tan(x))                                                             \
    X(Asin, APN_MAP_NONE, 0, 0, asin(x))                                                           \
    X(Acos, APN_MAP_NONE, 0, 0, acos(x))                                                           \
    X(Atan, APN_MAP_NONE, 0, 0, atan(x))                                                           \
    X(Sinh, APN_MAP_NONE, 0, 0, sinh(x))                                                           \
    X(Cosh, APN_MAP_NONE, 0, 0, cosh(x))                                                           \
    X(Asinh, APN_MAP_NONE, 0, 0, asinh(x))                                                         \
    X(Acosh, APN_MAP_NONE, 0, 0, acosh(x))                                                         \
    X(Atanh, APN_MAP_NONE, 0, 0, atanh(x))                                                         \
    X(Not, APN_MAP_NONE, 0, 0, x == 0)                                                             \
    X(BitwiseNot, APN_MAP_NONE, 0, 0, -1 - x)                                                      \
    X(IsNaN, APN_MAP_NONE, 0, 0, isnan(x) != 0)                                                    \
    X(IsInf, APN_MAP_NONE, 1, 1, isinf(x) && (x > 0 ? alpha : beta) != 0)

#define FUNCTION_NAME(name, kernel, alpha, beta, result) name,
enum { FUNCTIONS(FUNCTION_NAME) };

#define FUNCTION_FACTS(name, kernel, alpha, beta, result) {kernel, alpha, beta},
static const struct {
    apn_map_kind kernel;
    float alpha, beta; /* the defaults */
} functions[] = {FUNCTIONS(FUNCTION_FACTS)};

static double unit_clamp(double x)
{
    return x < 0 ? 0 : x > 1 ? 1 : x;
}

static double softplus(double x)
{
    return (x > 0 ? x : 0) + log1p(exp(-fabs(x)));
}

static double gelu(double x, bool approximate)
{
    double odd = approximate ? tanh(M_2_SQRTPI * M_SQRT1_2 * (x + 0.044715 * x * x * x))
                             : erf(x * M_SQRT1_2);
    return 0.5 * x * (1 + odd);
}

static double real_result(int function, const apn_unary_params *params, double x)
{
#define FUNCTION_CASE(name, kernel, alpha, beta, result)                                           \
    case name:                                                                                     \
        return result;

    double alpha = params->alpha;
    double beta = params->beta;
    switch (function) {
        FUNCTIONS(FUNCTION_CASE)
    default:
        return x;
    }
}

/* A double cannot hold every 64-bit integer, so these four do without it. */
static bool integer_result(int function, const apn_tensor *input, size_t index, int64_t *result)
{
    int64_t x = apn_tensor_integer(input, index);
    int64_t negated = (int64_t)(0 - (uint64_t)x);
    bool negative = x < 0 && input->type != APUNN_TYPE_UINT64;

    *result = function == BitwiseNot ? ~x
              : function == Neg      ? negated
              : !negative            ? x
              : function == Abs      ? negated
                                     : 0;
    return function == BitwiseNot || function == Neg || function == Abs || function == Relu;
}

static apunn_status parse_unary(apn_graph *graph, apn_node *node)
{
    int function = node->op->variant;
    apn_unary_params params = {functions[function].alpha, functions[function].beta, false};

    int approximate = 0;
    switch (function) {
    case Gelu:
        APN_TRY(apn_attribute_choice(node, "approximate", "none tanh", &approximate));
        params.approximate = approximate;
        break;
    case IsInf:
        params.alpha = apn_attribute_int(node, "detect_positive", 1) != 0;
        params.beta = apn_attribute_int(node, "detect_negative", 1) != 0;
        break;
    case Shrink:
        params.alpha = apn_attribute_float(node, "lambd", params.alpha);
        params.beta = apn_attribute_float(node, "bias", params.beta);
        break;
    case Selu:
    case HardSigmoid:
        params.beta = apn_attribute_float(node, function == Selu ? "gamma" : "beta", params.beta);
        /* fall through */
    case LeakyRelu:
    case ThresholdedRelu:
    case Swish:
    case Elu:
    case Celu:
        params.alpha = apn_attribute_float(node, "alpha", params.alpha);
        break;
    default:
        break;
    }
    return apn_keep_params(graph, node, &params, sizeof params);
}

static apunn_status infer_unary(const apn_call *call)
{
    int function = call->node->op->variant;
    const apn_tensor *input = apn_input(call, 0);
    bool is_test = function == IsNaN || function == IsInf;
    apn_set_output(call, 0, is_test ? APUNN_TYPE_BOOL : input->type, input);
    return APUNN_OK;
}

static void map_range(const void *job, size_t begin, size_t end)
{
    const apn_call *call = job;
    const apn_unary_params *params = call->node->params;
    const apn_tensor *input = apn_input(call, 0);
    const apn_tensor *output = apn_output(call, 0);
    int function = call->node->op->variant;

    apn_map_kind kernel = params->approximate ? APN_MAP_GELU_TANH : functions[function].kernel;
    if (kernel != APN_MAP_NONE && input->type == APUNN_TYPE_FLOAT32) {
        apn_floats(call)->map(kernel, params->alpha, params->beta, (float *)output->data + begin,
                              (const float *)input->data + begin, end - begin);
        return;
    }

    for (size_t i = begin; i < end; i++) {
        int64_t integer;
        if (!apn_is_real(input->type) && integer_result(function, input, i, &integer)) {
            apn_store_integer(output, i, integer);
        } else {
            apn_store_real(output, i, real_result(function, params, apn_tensor_real(input, i)));
        }
    }
}

static apunn_status run_unary(const apn_call *call)
{
    size_t cost = functions[call->node->op->variant].kernel == APN_MAP_NONE ? 32 : 2;
    apn_parallel(call, apn_tensor_count(apn_input(call, 0)), cost, map_range, call);
    return APUNN_OK;
}

#define FUNCTION_ENTRY(name, kernel, alpha, beta, result)                                          \
    {#name, 1, 1, 1, 0, 0, name, parse_unary, infer_unary, run_unary},

const apn_op apn_unary_ops[] = {FUNCTIONS(FUNCTION_ENTRY){0}};
