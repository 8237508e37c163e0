/* Operators that are spelled out in standard ones: Dropout, the quantised operators, which are
 * computed in float32, and onnxruntime's fused ones. */
#include "onnx/importer.h"

/* Adds the node that does the work, which gets the source's name and attributes. */
static int add_main(apn_builder *build, const apn_node *source, const char *op, const int *inputs,
                    int count)
{
    int output = apn_build_node(build, op, inputs, count);
    apn_node *node = apn_build_latest(build);
    if (node) {
        node->name = source->name;
        node->attributes = source->attributes;
        node->attribute_count = source->attribute_count;
    }
    return output;
}

/* ---- Quantised operators --------------------------------------------------------------------- */

static int dequantize_with(apn_builder *build, int data, int scale, int zero, int64_t axis)
{
    int output = apn_build_node(build, "DequantizeLinear", APN_INPUTS(data, scale, zero));
    apn_build_int(build, "axis", axis);
    return output;
}

/* Input `first` is followed by its scale and zero point. */
static int dequantize(apn_builder *build, const apn_node *source, int first, int64_t axis)
{
    return dequantize_with(build, apn_node_input(source, first), apn_node_input(source, first + 1),
                           apn_node_input(source, first + 2), axis);
}

/* Input `scale` is followed by the zero point; without one, the type is that of input `like`. */
static void quantize(apn_builder *build, const apn_node *source, int value, int scale, int like)
{
    int zero = apn_node_input(source, scale + 1);
    if (zero == APN_ABSENT) {
        zero = apn_build_node(build, "CastLike",
                              APN_INPUTS(apn_build_scalar(build, 0), apn_node_input(source, like)));
    }
    apn_build_node(build, "QuantizeLinear", APN_INPUTS(value, apn_node_input(source, scale), zero));
}

/* A bias is in units of the product of the operands' scales, inputs 1 and 4. */
static int dequantize_bias(apn_builder *build, const apn_node *source, int index)
{
    if (apn_node_input(source, index) == APN_ABSENT) {
        return APN_ABSENT;
    }

    int scale = apn_build_node(build, "Mul",
                               APN_INPUTS(apn_node_input(source, 1), apn_node_input(source, 4)));
    return dequantize_with(build, apn_node_input(source, index), scale, APN_ABSENT, -1);
}

static void quantized_conv(apn_builder *build, const apn_node *source, const char *op)
{
    int data = dequantize(build, source, 0, 1);
    int weights = dequantize(build, source, 3, 0);
    int bias = dequantize_bias(build, source, 8);
    quantize(build, source, add_main(build, source, op, APN_INPUTS(data, weights, bias)), 6, 0);
}

/* For a matrix product, scales are per row on the left and per column on the right. */
static void quantized_binary(apn_builder *build, const apn_node *source, const char *op)
{
    int left = dequantize(build, source, 0, -2);
    int right = dequantize(build, source, 3, -1);
    quantize(build, source, add_main(build, source, op, APN_INPUTS(left, right)), 6, 0);
}

static void quantized_gemm(apn_builder *build, const apn_node *source, const char *op)
{
    int left = dequantize(build, source, 0, 0);
    int right = dequantize(build, source, 3, apn_attribute_int(source, "transB", 0) ? 0 : 1);
    int bias = dequantize_bias(build, source, 6);
    int product = add_main(build, source, op, APN_INPUTS(left, right, bias));
    apn_build_float(build, "beta", apn_attribute_float(source, "alpha", 1));
    if (apn_node_input(source, 7) != APN_ABSENT) {
        quantize(build, source, product, 7, 0);
    }
}

static int transpose_if(apn_builder *build, bool wanted, int value, const int64_t order[4])
{
    if (wanted) {
        value = apn_build_node(build, "Transpose", APN_INPUTS(value));
        apn_build_attribute(build, (apn_attribute){"perm", 4, .ints = order});
    }
    return value;
}

static void quantized_unary(apn_builder *build, const apn_node *source, const char *op)
{
    static const int64_t to_first[] = {0, 3, 1, 2};
    static const int64_t to_last[] = {0, 2, 3, 1};
    bool channels_last = apn_attribute_int(source, "channels_last", 0);

    int data = transpose_if(build, channels_last, dequantize(build, source, 0, 1), to_first);
    int result = add_main(build, source, op, APN_INPUTS(data));
    if (strcmp(op, "Softmax") == 0) {
        apn_build_int(build, "axis", apn_attribute_int(source, "axis", -1));
    }
    if (!build->status && apn_attribute_int(source, "opset", 13) < 13) {
        apn_build_latest(build)->opset = 12;
    }
    quantize(build, source, transpose_if(build, channels_last, result, to_last), 3, 0);
}

static void quantized_concat(apn_builder *build, const apn_node *source, const char *op)
{
    int count = source->input_count / 3;
    int *parts = apn_build_memory(build, (size_t)count, sizeof(int));
    for (int i = 0; parts && i < count; i++) {
        parts[i] = dequantize(build, source, 2 + 3 * i, 1);
    }
    quantize(build, source, add_main(build, source, op, parts, count), 0, 2);
}

static void quantized_where(apn_builder *build, const apn_node *source, const char *op)
{
    int yes = dequantize(build, source, 1, 1);
    int no = dequantize(build, source, 4, 1);
    quantize(build, source,
             add_main(build, source, op, APN_INPUTS(apn_node_input(source, 0), yes, no)), 7, 1);
}

static void integer_product(apn_builder *build, const apn_node *source, const char *op)
{
    bool is_conv = strcmp(op, "Conv") == 0;
    int one = apn_build_scalar(build, 1);
    int left =
        dequantize_with(build, apn_node_input(source, 0), one, apn_node_input(source, 2), -2);
    int right = dequantize_with(build, apn_node_input(source, 1), one, apn_node_input(source, 3),
                                is_conv ? 0 : -1);
    int product = add_main(build, source, op, APN_INPUTS(left, right));
    apn_build_node(build, "Cast", APN_INPUTS(product));
    apn_build_int(build, "to", APUNN_TYPE_INT32);
}

/* ---- The others ------------------------------------------------------------------------------ */

static void renamed(apn_builder *build, const apn_node *source, const char *op)
{
    add_main(build, source, op, source->inputs, source->input_count);
}

static void quick_gelu(apn_builder *build, const apn_node *source, const char *op)
{
    renamed(build, source, op);
    apn_build_float(build, "alpha", apn_attribute_float(source, "alpha", 1.702f));
}

/* `numbers` are the bounds of a Clip, or else alpha and beta. */
static void activate(apn_builder *build, const apn_node *source, int value, const float *numbers,
                     size_t count)
{
    static const char known[] =
        "Identity Relu Tanh Sigmoid LeakyRelu HardSigmoid Clip HardSwish Elu "
        "Selu Softplus Softsign ThresholdedRelu";
    const char *name = apn_attribute_text(source, "activation", "");
    int choice;
    if (build->status ||
        (build->status = apn_attribute_choice(source, "activation", known, &choice)) ||
        choice == 0) {
        return;
    }

    bool is_clip = strcmp(name, "Clip") == 0;
    apn_build_node(build, name, APN_INPUTS(value));
    for (size_t i = 0; i < APN_MIN(count, 2); i++) {
        apn_build_float(build, is_clip ? (i ? "max" : "min") : (i ? "beta" : "alpha"), numbers[i]);
    }
}

static void fused_conv(apn_builder *build, const apn_node *source, const char *op)
{
    const apn_attribute *numbers = apn_attribute_find(source, "activation_params");
    int value = add_main(build, source, op,
                         APN_INPUTS(apn_node_input(source, 0), apn_node_input(source, 1),
                                    apn_node_input(source, 2)));
    if (apn_node_input(source, 3) != APN_ABSENT) {
        value = apn_build_node(build, "Add", APN_INPUTS(value, apn_node_input(source, 3)));
    }

    bool listed = numbers && numbers->floats;
    activate(build, source, value, listed ? numbers->floats : NULL, listed ? numbers->count : 0);
}

static void fused_gemm(apn_builder *build, const apn_node *source, const char *op)
{
    float numbers[] = {apn_attribute_float(source, "activation_alpha", NAN),
                       apn_attribute_float(source, "activation_beta", NAN)};
    int value = add_main(build, source, op, source->inputs, source->input_count);
    activate(build, source, value, numbers, isnan(numbers[0]) ? 0 : isnan(numbers[1]) ? 1 : 2);
}

static bool is_constant_zero(const apn_builder *build, const apn_node *source, int index)
{
    const apn_value *value = &build->graph->values[apn_node_input(source, index)];
    return value->phase == APN_PHASE_LOAD && apn_tensor_count(&value->tensor) == 1 &&
           apn_tensor_real(&value->tensor, 0) == 0;
}

/* The mask is all ones, and boolean from opset 10 on. */
static void dropout(apn_builder *build, const apn_node *source, const char *op)
{
    static const uint8_t yes = 1;
    static const float one = 1;
    static const apn_tensor ones[] = {{.type = APUNN_TYPE_FLOAT32, .data = (void *)&one},
                                      {.type = APUNN_TYPE_BOOL, .data = (void *)&yes}};

    if (apn_node_input(source, 2) != APN_ABSENT && !is_constant_zero(build, source, 2)) {
        build->status = apn_fail(APUNN_ERROR_UNSUPPORTED, "training mode is not supported");
    }
    if (source->output_count > 1) {
        int shape = apn_build_node(build, "Shape", APN_INPUTS(apn_node_input(source, 0)));
        apn_build_node(build, "ConstantOfShape", APN_INPUTS(shape));
        apn_build_attribute(build, (apn_attribute){"value", .tensor = &ones[source->opset >= 10]});
        apn_build_result(build, source->outputs[1]);
    }
    add_main(build, source, op, APN_INPUTS(apn_node_input(source, 0)));
}

/* ---- The table ------------------------------------------------------------------------------- */

/* The last node that `build` adds gives the first output. */
typedef struct rule {
    apn_op entry;
    void (*build)(apn_builder *build, const apn_node *source, const char *op);
    const char *op;
} rule;

/* clang-format off */
#define RULE(title, fewest, most, build, op) \
    {{.name = (title), .min_inputs = (fewest), .max_inputs = (most), .max_outputs = 1}, build, op}
/* clang-format on */

static const rule rules[] = {
    {{.name = "Dropout", .min_inputs = 1, .max_inputs = 3, .max_outputs = 2}, dropout, "Identity"},
    RULE("QLinearConv", 8, 9, quantized_conv, "Conv"),
    RULE("QLinearMatMul", 8, 8, quantized_binary, "MatMul"),
    RULE("ConvInteger", 2, 4, integer_product, "Conv"),
    RULE("MatMulInteger", 2, 4, integer_product, "MatMul"),
    RULE("com.microsoft.QLinearAdd", 2, 8, quantized_binary, "Add"),
    RULE("com.microsoft.QLinearMul", 2, 8, quantized_binary, "Mul"),
    RULE("com.microsoft.QLinearSigmoid", 2, 5, quantized_unary, "Sigmoid"),
    RULE("com.microsoft.QLinearLeakyRelu", 2, 5, quantized_unary, "LeakyRelu"),
    RULE("com.microsoft.QLinearSoftmax", 2, 5, quantized_unary, "Softmax"),
    RULE("com.microsoft.QLinearAveragePool", 2, 5, quantized_unary, "AveragePool"),
    RULE("com.microsoft.QLinearGlobalAveragePool", 2, 5, quantized_unary, "GlobalAveragePool"),
    RULE("com.microsoft.QLinearReduceMean", 2, 5, quantized_unary, "ReduceMean"),
    RULE("com.microsoft.QLinearConcat", 4, APN_MANY, quantized_concat, "Concat"),
    RULE("com.microsoft.QLinearWhere", 9, 9, quantized_where, "Where"),
    RULE("com.microsoft.QGemm", 6, 9, quantized_gemm, "Gemm"),
    RULE("com.microsoft.QuantizeLinear", 2, 3, renamed, "QuantizeLinear"),
    RULE("com.microsoft.DequantizeLinear", 2, 3, renamed, "DequantizeLinear"),
    RULE("com.microsoft.Gelu", 1, 1, renamed, "Gelu"),
    RULE("com.microsoft.QuickGelu", 1, 1, quick_gelu, "Swish"),
    RULE("com.microsoft.FusedConv", 2, 4, fused_conv, "Conv"),
    RULE("com.microsoft.FusedGemm", 2, 3, fused_gemm, "Gemm"),
};

const apn_op *apn_rewrite_find(const char *name)
{
    for (size_t i = 0; i < APN_COUNT(rules); i++) {
        if (strcmp(rules[i].entry.name, name) == 0) {
            return &rules[i].entry;
        }
    }
    return NULL;
}

apunn_status apn_rewrite(apn_graph *graph, const apn_node *node)
{
    const rule *found = (const rule *)node->op;
    apn_builder build = {.graph = graph, .name = node->name};
    found->build(&build, node, found->op);
    apn_build_result(&build, node->outputs[0]);
    return build.status;
}
