/* Lowers dynamic quantisation: a DynamicQuantizeLinear, a ConvInteger or MatMulInteger as rewrite.c
 * spells them, and the Mul that scales their sums. Every rounding stays where the model has it. */
#include "base/numbers.h"
#include "graph/lowering/lowering.h"

/* The model's own node that writes a value, if it is of this operator. */
static const apn_node *written_by(const apn_lowering *lowering, int value, const char *name)
{
    int source = value == APN_ABSENT ? APN_ABSENT : lowering->facts[value].source;
    const apn_node *node = source == APN_ABSENT ? NULL : &lowering->edit->graph->nodes[source];
    return node && apn_node_is(node, name) ? node : NULL;
}

/* The DynamicQuantizeLinear, if a node takes the zero point off its bytes and does no more. */
static const apn_node *find_quantizer(const apn_lowering *lowering, const apn_node *steps)
{
    const apn_node *node =
        steps ? written_by(lowering, steps->inputs[0], "DynamicQuantizeLinear") : NULL;
    float unit = 0;
    bool fits = node && node->output_count == 3 && node->outputs[0] == steps->inputs[0] &&
                node->outputs[2] != APN_ABSENT && apn_node_input(steps, 2) == node->outputs[2] &&
                apn_edit_scalar(lowering->edit, steps->inputs[1], &unit) && unit == 1;
    return fits ? node : NULL;
}

/* An image's scale and zero point, as an image of one pixel. */
static int add_factors(apn_edit *edit, const char *name, int image, int channels)
{
    apn_layer layer = {.kind = APN_LAYER_RANGE,
                       .op = "Range",
                       .input_count = 1,
                       .input_channels = {channels},
                       .channels = 2};
    int extremes = apn_edit_add_layer(edit, name, &layer, &image, APN_ABSENT);

    layer.kind = APN_LAYER_TO_PLAIN;
    layer.op = "ToPlain";
    layer.input_channels[0] = 2;
    extremes = apn_edit_add_layer(edit, name, &layer, &extremes, APN_ABSENT);

    int factors = apn_edit_add_value(edit, name);
    apn_edit_add_node(edit, &(apn_node){.name = name,
                                        .op = &apn_dynamic_factors_op,
                                        .input_count = 1,
                                        .output_count = 1,
                                        .inputs = &extremes,
                                        .outputs = &factors});

    layer.kind = APN_LAYER_FROM_PLAIN;
    layer.op = "FromPlain";
    layer.plain.rank = 2;
    return apn_edit_add_layer(edit, name, &layer, &factors, APN_ABSENT);
}

static apn_layer with_factors(apn_layer_kind kind, const char *op, int channels)
{
    return (apn_layer){.kind = kind,
                       .op = op,
                       .input_count = 2,
                       .input_channels = {channels, 2},
                       .channels = channels};
}

bool apn_lower_dynamic_steps(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    const apn_node *found = find_quantizer(lowering, node);
    apn_image_view view;
    apn_axis_form form;
    if (!found || !apn_find_form(lowering, found->inputs[0], &view, &form)) {
        return false;
    }

    /* Several products may read the same bytes, and then share the first one's image. */
    const apn_node quantizer = *found;
    int *steps = &lowering->facts[quantizer.outputs[0]].steps;
    if (*steps == 0) {
        int image = apn_read_image(lowering, quantizer.inputs[0], &view);
        const int inputs[] = {image,
                              add_factors(lowering->edit, quantizer.name, image, view.channels)};
        apn_layer layer = with_factors(APN_LAYER_STEPS, quantizer.op->name, view.channels);
        *steps = apn_edit_add_layer(lowering->edit, quantizer.name, &layer, inputs, APN_ABSENT);
    }
    return apn_write_image(lowering, node, *steps, view.channels, apn_view_all_roles(&view), &form);
}

/* Each channel's sum of its weights; NULL after a failure. */
static const float *total_weights(apn_edit *edit, const apn_layer *layer)
{
    const apn_byte_weights *weights = &layer->byte_weights;
    size_t length = apn_filter_size(layer);
    float *totals = apn_edit_alloc(edit, (size_t)layer->channels, sizeof *totals);
    for (size_t channel = 0; totals && channel < (size_t)layer->channels; channel++) {
        int64_t total = weights->zero_points ? -(int64_t)length * weights->zero_points[channel] : 0;
        for (size_t index = 0; index < length; index++) {
            total += weights->values[channel * length + index];
        }
        totals[channel] = (float)total * weights->scales[channel];
    }
    return totals;
}

/* Appends the product again, reading bytes. Its padding must be their zero point, which is known
 * too late for its weights, so the floats are padded instead. */
static int add_byte_product(apn_edit *edit, apn_node conv)
{
    const apn_node steps = *apn_edit_producer(edit, conv.inputs[0]);
    apn_layer product = *conv.layer;
    int channels = product.input_channels[0];
    int inputs[] = {steps.inputs[0], steps.inputs[1]};

    apn_layer pad = {.kind = APN_LAYER_PAD,
                     .op = "Pad",
                     .input_count = 1,
                     .input_channels = {channels},
                     .channels = channels,
                     .window = product.window};
    bool pads = false;
    for (int axis = APN_Y; axis <= APN_X; axis++) {
        pads |= product.window.pad_before[axis] || product.window.pad_after[axis];
        product.window.pad_before[axis] = 0;
        product.window.pad_after[axis] = 0;
    }
    if (pads) {
        inputs[0] = apn_edit_add_layer(edit, conv.name, &pad, inputs, APN_ABSENT);
    }

    apn_layer bytes = *steps.layer;
    bytes.format = (apn_number_format){APN_UINT8, 1, APN_STEPS_ZERO_POINT};
    product.input_formats[0] = bytes.format;
    int image = apn_edit_add_layer(edit, steps.name, &bytes, inputs, APN_ABSENT);
    return apn_edit_add_layer(edit, conv.name, &product, &image, APN_ABSENT);
}

/* Floats hold a depthwise convolution's sums exactly, and are as quick. */
static bool gains_from_bytes(const apn_layer *conv)
{
    return conv->byte_weights.values && conv->groups == 1 &&
           conv->window.padding == APN_PAD_EXPLICIT;
}

/* The product whose integer sums a value has as floats, if nothing else reads them. */
static const apn_node *find_product(const apn_lowering *lowering, int value)
{
    static const apunn_type types[] = {APUNN_TYPE_FLOAT32, APUNN_TYPE_INT32};
    const apn_value_use *uses = lowering->edit->uses;
    for (size_t step = 0; step < APN_COUNT(types); step++) {
        const apn_node *cast = written_by(lowering, value, "Cast");
        if (!cast || ((const apn_cast_params *)cast->params)->type != types[step] ||
            uses[value].readers != 1) {
            return NULL;
        }
        value = cast->inputs[0];
    }

    const apn_node *product = written_by(lowering, value, "Conv");
    product = product ? product : written_by(lowering, value, "MatMul");
    return uses[value].readers == 1 ? product : NULL;
}

static bool lower_rescale(apn_lowering *lowering, const apn_node *node, int side)
{
    apn_edit *edit = lowering->edit;
    const apn_node *product = find_product(lowering, node->inputs[side]);
    const apn_node *scales = written_by(lowering, node->inputs[!side], "Mul");
    const apn_node *quantizer =
        product
            ? find_quantizer(lowering, written_by(lowering, product->inputs[0], "DequantizeLinear"))
            : NULL;
    if (!quantizer || !scales || scales->params || node->params) {
        return false;
    }

    int own = scales->inputs[1] == quantizer->outputs[1];
    apn_image_view view = lowering->facts[product->outputs[0]].view;
    apn_axis_form form;
    const apn_node *conv = view.rank > 0 ? apn_edit_layer(edit, view.image, APN_LAYER_CONV) : NULL;
    const apn_node *steps = conv ? apn_edit_layer(edit, conv->inputs[0], APN_LAYER_STEPS) : NULL;
    if (!steps || scales->inputs[own] != quantizer->outputs[1] || !apn_view_form(&view, &form)) {
        return false;
    }

    apn_layer layer = with_factors(APN_LAYER_RESCALE, node->op->name, view.channels);
    layer.weights =
        apn_per_channel(lowering, scales->inputs[!own], &form, view.channels, APN_ABSENT);
    if (!layer.weights) {
        return false;
    }

    int inputs[] = {view.image, steps->inputs[1]};
    if (gains_from_bytes(conv->layer)) {
        layer.totals = total_weights(edit, conv->layer);
        inputs[0] = add_byte_product(edit, *conv);
    }
    int image = apn_edit_add_layer(edit, node->name, &layer, inputs, APN_ABSENT);
    return apn_write_image(lowering, node, image, view.channels, apn_view_all_roles(&view), &form);
}

bool apn_lower_dynamic_rescale(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    return lower_rescale(lowering, node, 0) || lower_rescale(lowering, node, 1);
}
