/* Quantised models, before lowering. Whichever way a file spells them, all operators come to work
 * on floats, with a FakeQuantize wherever the file has bytes. */
#include "graph/passes/passes.h"

#include <math.h>

/* `type` holds where the node has no zero point. */
static bool read_operands(const apn_edit *edit, const apn_node *node, apunn_type type,
                          apn_plain_bytes *stored)
{
    float scale = 0;
    int zero_value = apn_node_input(node, 2);
    const apn_tensor *zero = apn_edit_constant(edit, zero_value);
    if (!apn_edit_scalar(edit, node->inputs[1], &scale) || !(scale > 0) || !isnormal(scale) ||
        (zero_value != APN_ABSENT && (!zero || apn_tensor_count(zero) != 1))) {
        return false;
    }

    type = zero ? zero->type : type;
    if (type != APUNN_TYPE_UINT8 && type != APUNN_TYPE_INT8) {
        return false;
    }

    int zero_point = zero ? (int)apn_tensor_integer(zero, 0) : 0;
    bool is_signed = type == APUNN_TYPE_INT8;
    *stored =
        (apn_plain_bytes){{APN_UINT8, scale, is_signed ? zero_point - INT8_MIN : zero_point}, type};
    return true;
}

bool apn_quantizes_to(const apn_edit *edit, const apn_node *node, apn_plain_bytes *stored)
{
    return node && apn_node_is(node, "QuantizeLinear") &&
           read_operands(edit, node, ((const apn_quantize_params *)node->params)->output_type,
                         stored);
}

bool apn_dequantizes_from(const apn_edit *edit, const apn_node *node, apn_plain_bytes *stored)
{
    if (!node || !apn_node_is(node, "DequantizeLinear")) {
        return false;
    }

    int input = node->inputs[0];
    bool is_declared = !apn_edit_producer(edit, input);
    apunn_type type = is_declared ? edit->graph->values[input].tensor.type : APUNN_TYPE_NONE;
    return read_operands(edit, node, type, stored) && (!is_declared || stored->type == type);
}

/* How many of its first inputs a node chooses its outputs' elements from, the same way for integers
 * and floats. A Pad also needs to fill with `zero`. */
static int selected_inputs(const apn_edit *edit, const apn_node *node, double zero)
{
    static const char *const names[] = {
        "Reshape",      "Transpose",    "Flatten", "Squeeze", "Unsqueeze",
        "Identity",     "Slice",        "Split",   "Gather",  "GlobalMaxPool",
        "DepthToSpace", "SpaceToDepth", "Expand",  NULL};
    if (apn_node_is(node, "Concat")) {
        return node->input_count;
    }
    if (apn_node_is(node, "MaxPool")) {
        return node->output_count == 1;
    }
    if (apn_node_is(node, "Resize")) {
        const apn_resize_params *params = node->params;
        return params->mode == APN_RESIZE_NEAREST &&
               params->coordinates != APN_COORDINATES_TF_CROP_AND_RESIZE;
    }
    if (apn_node_is(node, "Pad")) {
        const apn_pad_params *params = node->params;
        const apn_tensor *fill = apn_edit_constant(edit, apn_node_input(node, 2));
        if (params->wrap || params->mode != APN_PAD_CONSTANT) {
            return 1;
        }
        return fill ? apn_tensor_count(fill) == 1 && apn_tensor_real(fill, 0) == zero
                    : apn_node_input(node, 2) == APN_ABSENT && zero == 0;
    }
    return apn_node_among(node, names);
}

/* ---- From integers to floats ----------------------------------------------------------------- */

/* Of a value that holds bytes: the same as floats. */
typedef struct twin {
    apn_plain_bytes stored; /* its type is APUNN_TYPE_NONE if there is no twin */
    int value;
    int quantize; /* the node that made the bytes */
} twin;

static bool same_bytes(const apn_plain_bytes *one, const apn_plain_bytes *other)
{
    return one->type == other->type && apn_same_format(one->format, other->format);
}

/* Appends a node like `model`, whose outputs are the twins of the model's. Its first `count`
 * inputs are replaced by their own twins. */
static void add_twin(apn_edit *edit, twin *twins, apn_node model, int count, twin like)
{
    int *links =
        apn_edit_scratch(edit, (size_t)model.input_count + (size_t)model.output_count, sizeof(int));
    if (!links) {
        return;
    }

    for (int index = 0; index < model.input_count; index++) {
        links[index] = index < count ? twins[model.inputs[index]].value : model.inputs[index];
    }
    if (apn_node_is(&model, "Pad") && model.input_count > 2) {
        links[2] = APN_ABSENT;
    }
    for (int index = 0; index < model.output_count; index++) {
        int output = model.outputs[index];
        like.value = apn_edit_add_value(edit, edit->graph->values[output].name);
        links[model.input_count + index] = like.value;
        twins[output] = like;
    }

    model.inputs = links;
    model.outputs = links + model.input_count;
    apn_edit_add_node(edit, &model);
}

/* Makes the twin of `bytes` by rounding the floats that `like` has. */
static void add_fake_quantize(apn_edit *edit, twin *twins, int bytes, twin like)
{
    apn_number_format *format = apn_edit_alloc(edit, 1, sizeof *format);
    if (format) {
        *format = like.stored.format;
        const apn_node node = {.name = apn_edit_producer(edit, bytes)->name,
                               .op = &apn_fake_quantize_op,
                               .input_count = 1,
                               .output_count = 1,
                               .inputs = &like.value,
                               .outputs = &bytes,
                               .params = format};
        add_twin(edit, twins, node, 0, like);
    }
}

static bool has_every_output(const apn_node *node)
{
    for (int index = 0; index < node->output_count; index++) {
        if (node->outputs[index] == APN_ABSENT) {
            return false;
        }
    }
    return true;
}

static bool interpolates(const apn_resize_params *params)
{
    return params->mode == APN_RESIZE_LINEAR &&
           params->coordinates != APN_COORDINATES_TF_CROP_AND_RESIZE;
}

static void follow_bytes(apn_edit *edit, twin *twins, apn_node *node, twin source)
{
    apn_plain_bytes stored;
    if (apn_node_is(node, "DequantizeLinear")) {
        if (read_operands(edit, node, source.stored.type, &stored) &&
            same_bytes(&stored, &source.stored)) {
            apn_edit_bypass(edit, node, source.value);
        }
        return;
    }
    if (node->op->flags & APN_OP_READS_SHAPE) {
        node->inputs[0] = source.value;
        return;
    }
    if (apn_node_is(node, "Cast")) {
        bool is_idle = ((const apn_cast_params *)node->params)->type == source.stored.type;
        twins[node->outputs[0]] = is_idle ? source : (twin){0};
        return;
    }

    if (apn_node_is(node, "Resize") && interpolates(node->params)) {
        int output = node->outputs[0];
        add_twin(edit, twins, *node, 1, source);
        add_fake_quantize(edit, twins, output, twins[output]);
        return;
    }

    int lowest = source.stored.type == APUNN_TYPE_INT8 ? INT8_MIN : 0;
    int count = selected_inputs(edit, node, source.stored.format.zero_point + lowest);
    for (int index = 1; index < count; index++) {
        int input = node->inputs[index];
        if (input == APN_ABSENT || !same_bytes(&twins[input].stored, &source.stored)) {
            return;
        }
    }
    if (count > 0) {
        add_twin(edit, twins, *node, count, source);
    }
}

/* Bytes that are still read as such are made from their twin, at the last moment. */
static void quantize_output(apn_edit *edit, int output, twin source)
{
    apn_node node = edit->graph->nodes[source.quantize];
    int inputs[] = {source.value, node.inputs[1], apn_node_input(&node, 2)};
    node.inputs = inputs;
    node.outputs = &output;

    /* Its old writer may live on for other readers, and must then write elsewhere. */
    int unread = apn_edit_add_value(edit, node.name);
    apn_node *writer = apn_edit_producer(edit, output);
    for (int index = 0; unread != APN_ABSENT && index < writer->output_count; index++) {
        writer->outputs[index] = writer->outputs[index] == output ? unread : writer->outputs[index];
    }
    apn_edit_add_node(edit, &node);
}

void apn_dequantize_early(apn_edit *edit)
{
    apn_graph *graph = edit->graph;
    int count = graph->node_count;
    int values = graph->value_count;
    twin *twins = apn_edit_scratch(edit, (size_t)values + 1, sizeof *twins);
    for (int index = 0; index < count && edit->status == APUNN_OK; index++) {
        apn_node *node = &graph->nodes[index];
        int input = apn_node_input(node, 0);
        apn_plain_bytes stored;
        if (input == APN_ABSENT || !has_every_output(node)) {
            continue;
        }

        if (apn_quantizes_to(edit, node, &stored)) {
            add_fake_quantize(edit, twins, node->outputs[0], (twin){stored, input, index});
        } else if (twins[input].stored.type != APUNN_TYPE_NONE) {
            follow_bytes(edit, twins, node, twins[input]);
        }
    }

    for (int output = 0; output < values && edit->status == APUNN_OK; output++) {
        if (twins[output].stored.type != APUNN_TYPE_NONE) {
            quantize_output(edit, output, twins[output]);
        }
    }
}

/* ---- Floats that bytes hold exactly ---------------------------------------------------------- */

void apn_note_exact_formats(const apn_edit *edit, const apn_node *node, apn_number_format *formats)
{
    apn_plain_bytes stored = {0};
    int input = apn_node_input(node, 0);
    if (node->op == &apn_fake_quantize_op) {
        stored.format = *(const apn_number_format *)node->params;
    } else if (input != APN_ABSENT && formats[input].element == APN_UINT8) {
        int count = selected_inputs(edit, node, 0);
        bool agree = count > 0;
        for (int index = 1; agree && index < count; index++) {
            int other = node->inputs[index];
            agree = other != APN_ABSENT && apn_same_format(formats[other], formats[input]);
        }
        stored.format = agree ? formats[input] : stored.format;
    } else if (!apn_dequantizes_from(edit, node, &stored)) {
        return;
    }

    for (int index = 0; index < node->output_count; index++) {
        if (node->outputs[index] != APN_ABSENT) {
            formats[node->outputs[index]] = stored.format;
        }
    }
}

void apn_drop_requantization(apn_edit *edit)
{
    apn_graph *graph = edit->graph;
    size_t room = (size_t)graph->value_count + 1;
    apn_number_format *formats = apn_edit_scratch(edit, room, sizeof *formats);
    const apn_node **latest = apn_edit_scratch(edit, room, sizeof(const apn_node *));
    for (int index = 0; formats && latest && index < graph->node_count; index++) {
        apn_node *node = &graph->nodes[index];
        apn_edit_follow(edit, node);
        apn_note_exact_formats(edit, node, formats);
        if (node->op != &apn_fake_quantize_op) {
            continue;
        }

        /* Some exporters give each reader of a tensor its own copy of the quantisation. */
        int input = node->inputs[0];
        int earlier = latest[input] ? latest[input]->outputs[0] : input;
        if (apn_same_format(formats[input], formats[node->outputs[0]])) {
            apn_edit_bypass(edit, node, input);
        } else if (apn_same_format(formats[earlier], formats[node->outputs[0]])) {
            apn_edit_bypass(edit, node, earlier);
        } else {
            latest[input] = node;
        }
    }
}
