/* Tells the values before a convolution or pool which of their axes holds the channels. A shape
 * alone cannot: 1x224x224x3 might be 224 channels, and then no other height would run. */
#include "graph/lowering/lowering.h"

static apn_hint demand_of_window(const apn_edit *edit, const apn_node *node)
{
    const apn_window_params *params = node->params;
    apn_hint hint = {.axis = params->dimensions ? -1 - params->dimensions : 0};
    const apn_tensor *weights = apn_edit_floats(edit, apn_node_input(node, 1));
    weights = weights ? weights : apn_weight_bytes(edit, node);
    if (weights && weights->rank > 2) {
        bool transposed = apn_node_is(node, "ConvTranspose");
        int64_t channels = transposed ? weights->dims[0] : weights->dims[1] * params->groups;
        hint.axis = 1 - weights->rank;
        hint.channels = channels <= APN_MAX_CHANNELS ? (int)channels : 0;
    }
    return hint;
}

static apn_hint through_transpose(const apn_transpose_params *params, apn_hint hint)
{
    if (hint.axis == 0 || params->rank + hint.axis < 0) {
        return (apn_hint){0};
    }
    hint.axis = params->order[params->rank + hint.axis] - params->rank;
    return hint;
}

/* Such as a swap of RGB for BGR. Where it changes their number, the rehearsal contradicts the hint.
 * This counts only before the first convolution: later, such an axis may once have been a side. */
static bool selects_along_one_axis(const apn_edit *edit, const apn_node *node)
{
    const apn_tensor *list = apn_edit_constant(edit, apn_node_input(node, 1));
    return list && list->rank == 1 && (apn_node_is(node, "Gather") || apn_node_is(node, "Slice"));
}

static void suggest(apn_lowering *lowering, int value, apn_hint hint)
{
    if (value != APN_ABSENT && hint.axis != 0 && lowering->facts[value].hint.channels == 0) {
        lowering->facts[value].hint = hint;
    }
}

static void visit(apn_lowering *lowering, const apn_node *node, bool is_early)
{
    static const char *const windows[] = {"Conv", "ConvTranspose", "MaxPool", "AveragePool", NULL};
    static const char *const binary[] = {"Add", "Sub", "Mul", "Div", "Sum", "Min", "Max", NULL};
    static const char *const resizing[] = {"Pad", "Resize", NULL};
    static const char *const unary[] = {
        "Relu",
        "Clip",
        "PRelu",
        "LeakyRelu",
        "Sigmoid",
        "HardSigmoid",
        "HardSwish",
        "Swish",
        "Tanh",
        "Elu",
        "Selu",
        "Softplus",
        "Mish",
        "Gelu",
        "Neg",
        "Pow",
        "Cast",
        "FakeQuantize",
        "DynamicQuantizeLinear",
        "DequantizeLinear",
        "BatchNormalization",
        "InstanceNormalization",
        "LRN",
        "GlobalAveragePool",
        "GlobalMaxPool",
        NULL,
    };
    int output = node->outputs[0];
    apn_hint hint = output == APN_ABSENT ? (apn_hint){0} : lowering->facts[output].hint;

    if (apn_node_among(node, windows)) {
        apn_hint demand = demand_of_window(lowering->edit, node);
        bool passes_on = node->input_count == 1 && hint.axis == demand.axis;
        suggest(lowering, node->inputs[0], passes_on ? hint : demand);
    } else if (hint.axis == 0) {
        return;
    } else if (apn_node_is(node, "Transpose")) {
        suggest(lowering, node->inputs[0], through_transpose(node->params, hint));
    } else if (apn_node_among(node, resizing) ||
               (is_early && selects_along_one_axis(lowering->edit, node))) {
        hint.may_differ = true;
        suggest(lowering, node->inputs[0], hint);
    } else if (apn_node_among(node, unary)) {
        suggest(lowering, node->inputs[0], hint);
    } else if (apn_node_among(node, binary)) {
        for (int index = 0; index < node->input_count; index++) {
            suggest(lowering, node->inputs[index], hint);
        }
    }
}

void apn_spread_hints(apn_lowering *lowering)
{
    const apn_graph *graph = lowering->edit->graph;
    int first_conv = 0;
    while (first_conv < graph->node_count && !apn_node_is(&graph->nodes[first_conv], "Conv")) {
        first_conv++;
    }
    for (int index = graph->node_count - 1; index >= 0; index--) {
        visit(lowering, &graph->nodes[index], index < first_conv);
    }

    /* A lone operator has nothing to go by, and is taken to have ONNX's own order. */
    for (int index = 0; graph->node_count == 1 && index < graph->input_count; index++) {
        int input = graph->inputs[index];
        if (graph->values[input].tensor.rank == 4 && !apn_node_is(graph->nodes, "Transpose")) {
            suggest(lowering, input, (apn_hint){.axis = -3});
        }
    }
}
