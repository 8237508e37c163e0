/* The sweep that offers each node to the rules for its operator. */
#include "base/numbers.h"
#include "graph/lowering/lowering.h"

/* An operator may have several rules, which are tried in order. */
static const struct {
    const char *name;
    apn_rule *apply;
    int variant;
} rules[] = {
    {"Conv", apn_lower_conv, APN_LAYER_CONV},
    {"ConvTranspose", apn_lower_conv, APN_LAYER_CONV_TRANSPOSE},
    {"Gemm", apn_lower_gemm, 0},
    {"MatMul", apn_lower_matmul, 0},

    {"Relu", apn_lower_clip, 0},
    {"Clip", apn_lower_clip, 0},
    {"PRelu", apn_lower_prelu, false},
    {"LeakyRelu", apn_lower_prelu, true},
    {"Sigmoid", apn_lower_activation, APN_ACTIVATION_SIGMOID},
    {"HardSigmoid", apn_lower_activation, APN_ACTIVATION_HARD_SIGMOID},
    {"HardSwish", apn_lower_activation, APN_ACTIVATION_HARD_SWISH},
    {"Swish", apn_lower_activation, APN_ACTIVATION_SILU},
    {"Tanh", apn_lower_activation, APN_ACTIVATION_TANH},
    {"Elu", apn_lower_activation, APN_ACTIVATION_ELU},
    {"Selu", apn_lower_activation, APN_ACTIVATION_ELU},
    {"Softplus", apn_lower_activation, APN_ACTIVATION_SOFTPLUS},
    {"Mish", apn_lower_activation, APN_ACTIVATION_MISH},
    {"Gelu", apn_lower_activation, APN_ACTIVATION_GELU},
    {"DequantizeLinear", apn_lower_dynamic_steps, 0},
    {"Mul", apn_lower_dynamic_rescale, 0},
    {"FakeQuantize", apn_lower_fake_quantize, 0},
    {"Softmax", apn_lower_softmax, 0},
    {"LRN", apn_lower_lrn, 0},
    {"LayerNormalization", apn_lower_layer_norm, 0},
    {"InstanceNormalization", apn_lower_instance_norm, 0},

    {"BatchNormalization", apn_lower_batch_norm, 0},
    {"Add", apn_lower_binary, APN_BINARY_ADD},
    {"Sum", apn_lower_binary, APN_BINARY_ADD},
    {"Sub", apn_lower_binary, APN_BINARY_SUBTRACT},
    {"Mul", apn_lower_gate, 0},
    {"Mul", apn_lower_binary, APN_BINARY_MULTIPLY},
    {"Div", apn_lower_spelled_norm, 0},
    {"Div", apn_lower_binary, APN_BINARY_DIVIDE},
    {"Min", apn_lower_binary, APN_BINARY_MIN},
    {"Max", apn_lower_binary, APN_BINARY_MAX},
    {"Neg", apn_lower_negate, 0},
    {"Pow", apn_lower_power, 0},

    {"MaxPool", apn_lower_pool, APN_POOL_MAX},
    {"AveragePool", apn_lower_pool, APN_POOL_AVERAGE},
    {"GlobalMaxPool", apn_lower_global_pool, APN_POOL_MAX},
    {"GlobalAveragePool", apn_lower_global_pool, APN_POOL_AVERAGE},
    {"ReduceMax", apn_lower_reduce, APN_REDUCE_MAX},
    {"ReduceMean", apn_lower_reduce, APN_REDUCE_MEAN},
    {"ReduceSum", apn_lower_reduce, APN_REDUCE_SUM},
    {"Resize", apn_lower_resize, 0},
    {"Expand", apn_lower_expand, 0},
    {"Pad", apn_lower_pad, 0},
    {"Pad", apn_lower_computed_pad, 0},

    {"Identity", apn_lower_identity, false},
    {"Cast", apn_lower_identity, true},
    {"Transpose", apn_lower_transpose, 0},
    {"Reshape", apn_lower_reshape, 0},
    {"Flatten", apn_lower_flatten, 0},
    {"Squeeze", apn_lower_squeeze, 0},
    {"Unsqueeze", apn_lower_unsqueeze, 0},
    {"Concat", apn_lower_concat, 0},
    {"Split", apn_lower_split, 0},
    {"Slice", apn_lower_slice, 0},
    {"Slice", apn_lower_crop, 0},
    {"Gather", apn_lower_gather, 0},
};

/* Layers write one tensor, so a node whose second output is read stays, unless it is a Split. */
static bool has_one_result(const apn_edit *edit, const apn_node *node)
{
    for (int index = 1; index < node->output_count; index++) {
        int output = node->outputs[index];
        if (output != APN_ABSENT &&
            edit->uses[output].readers + edit->uses[output].shape_readers > 0) {
            return false;
        }
    }
    return node->outputs[0] != APN_ABSENT;
}

static bool lower_node(apn_lowering *lowering, const apn_node *node)
{
    if (apn_gives_byte_weights(lowering->edit, node)) {
        return false;
    }
    if (node->phase == APN_PHASE_BIND) {
        return (apn_node_is(node, "Shape") && apn_lower_shape(lowering, node)) ||
               apn_fold_fixed_elements(lowering, node) || apn_fold_node(lowering->edit, node, NULL);
    }
    if (node->phase != APN_PHASE_RUN ||
        !(has_one_result(lowering->edit, node) || apn_node_is(node, "Split"))) {
        return false;
    }

    for (size_t index = 0; index < APN_COUNT(rules); index++) {
        if (rules[index].name[0] == node->op->name[0] && apn_node_is(node, rules[index].name) &&
            rules[index].apply(lowering, node, rules[index].variant)) {
            return true;
        }
    }
    return false;
}

void apn_lower(apn_edit *edit)
{
    apn_graph *graph = edit->graph;
    size_t room = (size_t)graph->value_count + 1;
    apn_lowering lowering = {.edit = edit};
    lowering.facts = apn_edit_scratch(edit, room, sizeof *lowering.facts);
    lowering.rehearsal = apn_edit_scratch(edit, room, sizeof *lowering.rehearsal);
    lowering.exact_formats = apn_edit_scratch(edit, room, sizeof *lowering.exact_formats);
    if (!lowering.facts || !lowering.rehearsal || !lowering.exact_formats) {
        return;
    }

    for (int value = 0; value < graph->value_count; value++) {
        lowering.facts[value].source = edit->uses[value].producer;
    }
    apn_spread_hints(&lowering);
    apn_rehearse(&lowering);

    int count = graph->node_count;
    for (int index = 0; index < count && edit->status == APUNN_OK; index++) {
        const apn_node node = graph->nodes[index];
        apn_note_exact_formats(edit, &node, lowering.exact_formats);
        apn_trace_function(&lowering, &node);
        if (!lower_node(&lowering, &node)) {
            apn_keep_plain(&lowering, &node);
        }
    }
    for (int index = 0; index < graph->output_count; index++) {
        apn_read_plain(&lowering, graph->outputs[index]);
    }
}
