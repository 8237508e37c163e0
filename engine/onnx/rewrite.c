/* Operators that are spelled out in standard ones: Dropout, the quantised operators, which are
 * computed in float32, and onnxruntime's fused ones. */
#include "onnx/importer.h"

#include <stdio.h>

/* ---- Building nodes -------------------------------------------------------------------------- */

/* After a failure, every function here does nothing and gives APN_ABSENT. */
typedef struct builder {
    apn_graph *graph;
    const apn_node *source;
    apunn_status status;
    int count; /* of the nodes made so far */
} builder;

#define LIST(...) (const int[]){__VA_ARGS__}, (int)APN_COUNT(((const int[]){__VA_ARGS__}))

static void *allocate(builder *build, size_t count, size_t size)
{
    void *memory = build->status ? NULL : apn_region_alloc(&build->graph->region, count, size);
    build->status = memory || build->status ? build->status : APUNN_ERROR_MEMORY;
    return memory;
}

static int input(const builder *build, int index)
{
    return index < build->source->input_count ? build->source->inputs[index] : APN_ABSENT;
}

static apn_node *latest(const builder *build)
{
    return &build->graph->nodes[build->graph->node_count - 1];
}

static apunn_status add_node(apn_graph *graph, const char *name, const char *op, const int *inputs,
                             int count, int *output)
{
    apn_node *node;
    APN_TRY(apn_graph_add_value(graph, name, output));
    APN_TRY(apn_graph_add_node(graph, apn_op_find(op), name, count, 1, &node));

    node->opset = 21;
    node->outputs[0] = *output;
    memcpy(node->inputs, inputs, (size_t)count * sizeof(int));
    return apn_check_links(node);
}

/* Adds a node in its newest form, and gives its output. */
static int emit(builder *build, const char *op, const int *inputs, int count)
{
    size_t room = strnlen(build->source->name, 200) + 16;
    char *name = allocate(build, room, 1);
    int output = APN_ABSENT;
    if (name) {
        snprintf(name, room, "%.200s/%d", build->source->name, build->count++);
        build->status = add_node(build->graph, name, op, inputs, count, &output);
    }
    return build->status ? APN_ABSENT : output;
}

/* The same for the node that does the work, which gets the source's name and attributes. */
static int emit_main(builder *build, const char *op, const int *inputs, int count)
{
    int output = emit(build, op, inputs, count);
    if (!build->status) {
        latest(build)->name = build->source->name;
        latest(build)->attributes = build->source->attributes;
        latest(build)->attribute_count = build->source->attribute_count;
    }
    return output;
}

/* Gives the latest node an attribute, which hides any other of that name. */
static void add_attribute(builder *build, apn_attribute attribute)
{
    int count = build->status ? 0 : latest(build)->attribute_count;
    apn_attribute *attributes = allocate(build, (size_t)count + 1, sizeof attribute);
    if (attributes) {
        attributes[0] = attribute;
        for (int i = 0; i < count; i++) {
            attributes[i + 1] = latest(build)->attributes[i];
        }
        latest(build)->attributes = attributes;
        latest(build)->attribute_count++;
    }
}

static void add_int(builder *build, const char *name, int64_t number)
{
    int64_t *kept = allocate(build, 1, sizeof number);
    if (kept) {
        *kept = number;
        add_attribute(build, (apn_attribute){name, 1, .ints = kept});
    }
}

static void add_float(builder *build, const char *name, float number)
{
    float *kept = allocate(build, 1, sizeof number);
    if (kept) {
        *kept = number;
        add_attribute(build, (apn_attribute){name, 1, .floats = kept});
    }
}

static int scalar(builder *build, float number)
{
    float *kept = allocate(build, 1, sizeof number);
    int value = APN_ABSENT;
    if (kept && !(build->status = apn_graph_add_value(build->graph, "scalar", &value))) {
        *kept = number;
        apn_tensor tensor = {.type = APUNN_TYPE_FLOAT32, .data = kept};
        build->status = apn_import_constant(build->graph, value, &tensor);
    }
    return value;
}

/* Makes the latest node write an output of the source. */
static void finish(builder *build, int index)
{
    if (!build->status) {
        latest(build)->outputs[0] = build->source->outputs[index];
    }
}

/* ---- Quantised operators --------------------------------------------------------------------- */

static int dequantize_with(builder *build, int data, int scale, int zero, int64_t axis)
{
    int output = emit(build, "DequantizeLinear", LIST(data, scale, zero));
    add_int(build, "axis", axis);
    return output;
}

/* Input `first` is followed by its scale and zero point. */
static int dequantize(builder *build, int first, int64_t axis)
{
    return dequantize_with(build, input(build, first), input(build, first + 1),
                           input(build, first + 2), axis);
}

/* Input `scale` is followed by the zero point; without one, the type is that of input `like`. */
static void quantize(builder *build, int value, int scale, int like)
{
    int zero = input(build, scale + 1);
    if (zero == APN_ABSENT) {
        zero = emit(build, "CastLike", LIST(scalar(build, 0), input(build, like)));
    }
    emit(build, "QuantizeLinear", LIST(value, input(build, scale), zero));
}

/* A bias is in units of the product of the operands' scales, inputs 1 and 4. */
static int dequantize_bias(builder *build, int index)
{
    if (input(build, index) == APN_ABSENT) {
        return APN_ABSENT;
    }

    int scale = emit(build, "Mul", LIST(input(build, 1), input(build, 4)));
    return dequantize_with(build, input(build, index), scale, APN_ABSENT, -1);
}

static void quantized_conv(builder *build, const char *op)
{
    int data = dequantize(build, 0, 1);
    int weights = dequantize(build, 3, 0);
    int bias = dequantize_bias(build, 8);
    quantize(build, emit_main(build, op, LIST(data, weights, bias)), 6, 0);
}

/* For a matrix product, scales are per row on the left and per column on the right. */
static void quantized_binary(builder *build, const char *op)
{
    int left = dequantize(build, 0, -2);
    int right = dequantize(build, 3, -1);
    quantize(build, emit_main(build, op, LIST(left, right)), 6, 0);
}

static void quantized_gemm(builder *build, const char *op)
{
    int left = dequantize(build, 0, 0);
    int right = dequantize(build, 3, apn_attribute_int(build->source, "transB", 0) ? 0 : 1);
    int bias = dequantize_bias(build, 6);
    int product = emit_main(build, op, LIST(left, right, bias));
    add_float(build, "beta", apn_attribute_float(build->source, "alpha", 1));
    if (input(build, 7) != APN_ABSENT) {
        quantize(build, product, 7, 0);
    }
}

static int transpose_if(builder *build, bool wanted, int value, const int64_t order[4])
{
    if (wanted) {
        value = emit(build, "Transpose", LIST(value));
        add_attribute(build, (apn_attribute){"perm", 4, .ints = order});
    }
    return value;
}

static void quantized_unary(builder *build, const char *op)
{
    static const int64_t to_first[] = {0, 3, 1, 2};
    static const int64_t to_last[] = {0, 2, 3, 1};
    bool channels_last = apn_attribute_int(build->source, "channels_last", 0);

    int data = transpose_if(build, channels_last, dequantize(build, 0, 1), to_first);
    int result = emit_main(build, op, LIST(data));
    if (strcmp(op, "Softmax") == 0) {
        add_int(build, "axis", apn_attribute_int(build->source, "axis", -1));
    }
    if (!build->status && apn_attribute_int(build->source, "opset", 13) < 13) {
        latest(build)->opset = 12;
    }
    quantize(build, transpose_if(build, channels_last, result, to_last), 3, 0);
}

static void quantized_concat(builder *build, const char *op)
{
    int count = build->source->input_count / 3;
    int *parts = allocate(build, (size_t)count, sizeof(int));
    for (int i = 0; parts && i < count; i++) {
        parts[i] = dequantize(build, 2 + 3 * i, 1);
    }
    quantize(build, emit_main(build, op, parts, count), 0, 2);
}

static void quantized_where(builder *build, const char *op)
{
    int yes = dequantize(build, 1, 1);
    int no = dequantize(build, 4, 1);
    quantize(build, emit_main(build, op, LIST(input(build, 0), yes, no)), 7, 1);
}

static void integer_product(builder *build, const char *op)
{
    bool is_conv = strcmp(op, "Conv") == 0;
    int one = scalar(build, 1);
    int left = dequantize_with(build, input(build, 0), one, input(build, 2), -2);
    int right = dequantize_with(build, input(build, 1), one, input(build, 3), is_conv ? 0 : -1);
    int product = emit_main(build, op, LIST(left, right));
    emit(build, "Cast", LIST(product));
    add_int(build, "to", APUNN_TYPE_INT32);
}

/* ---- The others ------------------------------------------------------------------------------ */

static void renamed(builder *build, const char *op)
{
    emit_main(build, op, build->source->inputs, build->source->input_count);
}

static void quick_gelu(builder *build, const char *op)
{
    renamed(build, op);
    add_float(build, "alpha", apn_attribute_float(build->source, "alpha", 1.702f));
}

/* `numbers` are the bounds of a Clip, or else alpha and beta. */
static void activate(builder *build, int value, const float *numbers, size_t count)
{
    static const char known[] =
        "Identity Relu Tanh Sigmoid LeakyRelu HardSigmoid Clip HardSwish Elu "
        "Selu Softplus Softsign ThresholdedRelu";
    const char *name = apn_attribute_text(build->source, "activation", "");
    int choice;
    if (build->status ||
        (build->status = apn_attribute_choice(build->source, "activation", known, &choice)) ||
        choice == 0) {
        return;
    }

    bool is_clip = strcmp(name, "Clip") == 0;
    emit(build, name, LIST(value));
    for (size_t i = 0; i < APN_MIN(count, 2); i++) {
        add_float(build, is_clip ? (i ? "max" : "min") : (i ? "beta" : "alpha"), numbers[i]);
    }
}

static void fused_conv(builder *build, const char *op)
{
    const apn_attribute *numbers = apn_attribute_find(build->source, "activation_params");
    int value = emit_main(build, op, LIST(input(build, 0), input(build, 1), input(build, 2)));
    if (input(build, 3) != APN_ABSENT) {
        value = emit(build, "Add", LIST(value, input(build, 3)));
    }

    bool listed = numbers && numbers->floats;
    activate(build, value, listed ? numbers->floats : NULL, listed ? numbers->count : 0);
}

static void fused_gemm(builder *build, const char *op)
{
    float numbers[] = {apn_attribute_float(build->source, "activation_alpha", NAN),
                       apn_attribute_float(build->source, "activation_beta", NAN)};
    int value = emit_main(build, op, build->source->inputs, build->source->input_count);
    activate(build, value, numbers, isnan(numbers[0]) ? 0 : isnan(numbers[1]) ? 1 : 2);
}

static bool is_constant_zero(const builder *build, int index)
{
    const apn_value *value = &build->graph->values[input(build, index)];
    return value->phase == APN_PHASE_LOAD && apn_tensor_count(&value->tensor) == 1 &&
           apn_tensor_real(&value->tensor, 0) == 0;
}

/* The mask is all ones, and boolean from opset 10 on. */
static void dropout(builder *build, const char *op)
{
    static const uint8_t yes = 1;
    static const float one = 1;
    static const apn_tensor ones[] = {{.type = APUNN_TYPE_FLOAT32, .data = (void *)&one},
                                      {.type = APUNN_TYPE_BOOL, .data = (void *)&yes}};

    if (input(build, 2) != APN_ABSENT && !is_constant_zero(build, 2)) {
        build->status = apn_fail(APUNN_ERROR_UNSUPPORTED, "training mode is not supported");
    }
    if (build->source->output_count > 1) {
        int shape = emit(build, "Shape", LIST(input(build, 0)));
        emit(build, "ConstantOfShape", LIST(shape));
        add_attribute(build, (apn_attribute){"value", .tensor = &ones[build->source->opset >= 10]});
        finish(build, 1);
    }
    emit_main(build, op, LIST(input(build, 0)));
}

/* ---- The table ------------------------------------------------------------------------------- */

typedef struct rule {
    apn_op entry;
    void (*build)(builder *build, const char *op); /* its last node gives the first output */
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
    builder build = {.graph = graph, .source = node};
    found->build(&build, found->op);
    finish(&build, 0);
    return build.status;
}
