/* Quantised models. Each QuantizeLinear gets a DequantizeLinear straight after it, so that pooling
 * and resizing of integers become those of floats. Lowering makes such a pair an image of bytes
 * between two CONVERT layers, and fusing drops the work that this makes needless. */
#include "graph/passes/passes.h"

#include <math.h>

typedef struct grid {
    float scale;
    apunn_type type; /* APUNN_TYPE_NONE: left to the other node of the pair */
    int zero_point;
} grid;

/* An integer value, and the same as floats. */
typedef struct twin {
    bool exists;
    int value;
    int quantize; /* the node that chose the grid */
} twin;

static bool read_grid(const apn_edit *edit, const apn_node *node, grid *result)
{
    *result = (grid){0};
    if (!apn_edit_scalar(edit, node->inputs[1], &result->scale) || !(result->scale > 0)) {
        return false;
    }
    if (apn_node_input(node, 2) == APN_ABSENT) {
        return true;
    }

    const apn_tensor *zero = apn_edit_constant(edit, node->inputs[2]);
    if (!zero || apn_tensor_count(zero) != 1) {
        return false;
    }
    result->type = zero->type;
    result->zero_point = (int)apn_tensor_integer(zero, 0);
    return true;
}

static bool read_byte_grid(const apn_edit *edit, const apn_node *node, grid *result)
{
    if (!node || !apn_node_is(node, "QuantizeLinear") || !read_grid(edit, node, result)) {
        return false;
    }
    if (result->type == APUNN_TYPE_NONE) {
        result->type = ((const apn_quantize_params *)node->params)->output_type;
    }
    return result->type == APUNN_TYPE_UINT8 || result->type == APUNN_TYPE_INT8;
}

bool apn_quantize_pair(const apn_edit *edit, const apn_node *quantize, const apn_node *dequantize,
                       apn_number_format *format)
{
    grid there;
    grid back;
    if (!apn_node_is(dequantize, "DequantizeLinear") || !read_byte_grid(edit, quantize, &there) ||
        !read_grid(edit, dequantize, &back) || there.scale != back.scale ||
        there.zero_point != back.zero_point) {
        return false;
    }

    int lowest = there.type == APUNN_TYPE_INT8 ? INT8_MIN : 0;
    *format = (apn_number_format){APN_UINT8, there.scale, there.zero_point - lowest};
    return true;
}

/* Whether each element of the output is one of the first input, chosen the same way for floats. */
static bool only_selects(const apn_node *node)
{
    static const char *const names[] = {"MaxPool",   "Reshape", "Transpose", "Flatten", "Squeeze",
                                        "Unsqueeze", "Slice",   "Gather",    NULL};
    if (node->output_count != 1 || node->input_count > APN_LAYER_INPUTS) {
        return false;
    }
    if (apn_node_is(node, "Resize")) {
        const apn_resize_params *params = node->params;
        return params->mode == APN_RESIZE_NEAREST &&
               params->coordinates != APN_COORDINATES_TF_CROP_AND_RESIZE;
    }
    return apn_node_among(node, names);
}

/* Appends a node like `model` that reads `input` first, and returns its output. */
static int add_variant(apn_edit *edit, apn_node model, int input)
{
    int inputs[APN_LAYER_INPUTS] = {input};
    for (int index = 1; index < model.input_count; index++) {
        inputs[index] = model.inputs[index];
    }

    int output = apn_edit_add_value(edit, edit->graph->values[model.outputs[0]].name);
    model.inputs = inputs;
    model.outputs = &output;
    apn_edit_add_node(edit, &model);
    return output;
}

static void visit(apn_edit *edit, twin *twins, int index)
{
    apn_node node = edit->graph->nodes[index];
    grid unused;
    if (read_byte_grid(edit, &node, &unused)) {
        node.op = apn_op_find("DequantizeLinear");
        twins[node.outputs[0]] = (twin){true, add_variant(edit, node, node.outputs[0]), index};
        return;
    }

    int input = apn_node_input(&node, 0);
    if (input == APN_ABSENT || !twins[input].exists) {
        return;
    }

    twin source = twins[input];
    apn_number_format format;
    if (only_selects(&node)) {
        twins[node.outputs[0]] =
            (twin){true, add_variant(edit, node, source.value), source.quantize};
    } else if (apn_quantize_pair(edit, &edit->graph->nodes[source.quantize], &node, &format)) {
        apn_edit_bypass(edit, &edit->graph->nodes[index], source.value);
    }
}

void apn_dequantize_early(apn_edit *edit)
{
    int count = edit->graph->node_count;
    twin *twins = apn_edit_scratch(edit, (size_t)edit->graph->value_count + 1, sizeof *twins);
    for (int index = 0; twins && index < count && edit->status == APUNN_OK; index++) {
        visit(edit, twins, index);
    }
}

/* Quantising saturates, which makes a wider clamp before it needless. */
static void drop_clamp(apn_edit *edit, apn_node *quantize)
{
    apn_node *producer = apn_edit_producer(edit, quantize->inputs[0]);
    apn_activation *clamp = &producer->layer->activation;
    apn_number_format bytes = quantize->layer->format;
    if (edit->uses[quantize->inputs[0]].readers != 1 || clamp->kind != APN_ACTIVATION_CLAMP ||
        !(rintf(clamp->alpha / bytes.scale) <= (float)-bytes.zero_point &&
          rintf(clamp->beta / bytes.scale) >= (float)(UINT8_MAX - bytes.zero_point))) {
        return;
    }

    *clamp = (apn_activation){0};
    if (apn_is_bare_activation(producer->layer)) {
        apn_edit_bypass(edit, producer, producer->inputs[0]);
        apn_edit_follow(edit, quantize);
    }
}

/* Numbers that came out of a format go through it again unchanged. */
static void drop_repetition(apn_edit *edit, apn_node *dequantize)
{
    const apn_node *quantize = apn_edit_layer(edit, dequantize->inputs[0], APN_LAYER_CONVERT);
    const apn_layer *earlier = quantize ? apn_layer_behind(edit, quantize->inputs[0]) : NULL;
    if (earlier && earlier->kind == APN_LAYER_CONVERT &&
        apn_same_format(earlier->input_formats[0], quantize->layer->format)) {
        apn_edit_bypass(edit, dequantize, quantize->inputs[0]);
    }
}

void apn_simplify_conversion(apn_edit *edit, apn_node *conversion)
{
    if (conversion->layer->format.element == APN_UINT8) {
        drop_clamp(edit, conversion);
    } else {
        drop_repetition(edit, conversion);
    }
}
