/* Reading and writing the model's values as images, with conversions at the borders. */
#include "graph/lowering/lowering.h"

static bool is_full_of_floats(const apn_tensor *trial)
{
    return trial->rank >= 0 && trial->type == APUNN_TYPE_FLOAT32 && apn_tensor_count(trial) > 0;
}

/* Whether the trial's count holds at every size, as weights or a declaration fix it. */
static bool has_certain_channels(const apn_lowering *lowering, int value, int axis)
{
    const apn_facts *facts = &lowering->facts[value];
    const apn_value *declared = &lowering->edit->graph->values[value];
    int64_t channels = lowering->trial[value].dims[axis];
    bool is_declared = facts->source == APN_ABSENT && declared->tensor.dims[axis] == channels;
    return channels == facts->hint.channels || (is_declared && channels <= APN_MAX_CHANNELS);
}

bool apn_find_view(const apn_lowering *lowering, int value, apn_view *view)
{
    const apn_facts *facts = &lowering->facts[value];
    const apn_tensor *trial = &lowering->trial[value];
    if (facts->view.rank > 0) {
        *view = facts->view;
        return true;
    }

    int axis = trial->rank + facts->hint.axis;
    if (facts->hint.axis == 0 || apn_edit_constant(lowering->edit, value) ||
        !is_full_of_floats(trial) || trial->rank < 3 || trial->rank > 4 ||
        (axis != 1 && axis != trial->rank - 1) || !has_certain_channels(lowering, value, axis)) {
        return false;
    }

    apn_form form = apn_form_standard(trial->rank, axis != 1);
    return apn_demand_view(lowering, value, &form, (int)trial->dims[axis], view);
}

bool apn_find_form(const apn_lowering *lowering, int value, apn_view *view, apn_form *form)
{
    return apn_find_view(lowering, value, view) && apn_view_form(view, form);
}

bool apn_demand_view(const apn_lowering *lowering, int value, const apn_form *form, int channels,
                     apn_view *view)
{
    *view = lowering->facts[value].view;
    if (view->rank > 0 && view->channels == channels && apn_view_fits(view, form)) {
        return true;
    }

    bool channels_last = false;
    const apn_tensor *trial = &lowering->trial[value];
    if (!apn_form_is_standard(form, &channels_last) ||
        (trial->rank >= 0 && !is_full_of_floats(trial))) {
        return false;
    }

    *view = apn_view_make(APN_ABSENT, channels, ~0U, form, trial);
    view->channels_last = channels_last;
    return true;
}

int apn_trial_channels(const apn_lowering *lowering, int value, const apn_form *form)
{
    const apn_tensor *trial = &lowering->trial[value];
    int axis = form->axis[APN_PART_CHANNELS];
    bool varies = apn_view_parts(&lowering->facts[value].view, 1U << axis) & ~APN_CHANNELS;
    bool usable = !varies && trial->rank == form->rank && trial->dims[axis] <= APN_MAX_CHANNELS;
    return usable ? (int)trial->dims[axis] : 0;
}

void apn_make_image(apn_lowering *lowering, int value, apn_view *view)
{
    if (view->image != APN_ABSENT) {
        return;
    }

    apn_layer layer = {.kind = APN_LAYER_FROM_PLAIN,
                       .op = "FromPlain",
                       .input_count = 1,
                       .input_channels = {view->channels},
                       .channels = view->channels,
                       .plain = {.channels_last = view->channels_last, .rank = view->rank}};
    apn_read_plain(lowering, value);
    const char *name = lowering->edit->graph->values[value].name;
    view->image = apn_edit_add_layer(lowering->edit, name, &layer, &value, APN_ABSENT);
    if (lowering->facts[value].view.rank == 0 && !apn_edit_constant(lowering->edit, value)) {
        lowering->facts[value].view = *view;
    }
}

int apn_read_image(apn_lowering *lowering, int value, apn_view *view)
{
    apn_make_image(lowering, value, view);
    apn_check_assumptions(lowering, view);
    return view->image;
}

/* For an order of four axes that no conversion gives. */
static void add_transpose(apn_edit *edit, const char *name, const apn_form *form, int input,
                          int output)
{
    apn_transpose_params *params = apn_edit_alloc(edit, 1, sizeof *params);
    if (!params) {
        return;
    }

    params->rank = APN_PARTS;
    for (int part = 0; part < APN_PARTS; part++) {
        params->order[form->axis[part]] = part;
    }
    apn_edit_add_node(edit, &(apn_node){.name = name,
                                        .op = apn_op_find("Transpose"),
                                        .input_count = 1,
                                        .output_count = 1,
                                        .inputs = &input,
                                        .outputs = &output,
                                        .params = params});
}

void apn_read_plain(apn_lowering *lowering, int value)
{
    if (value == APN_ABSENT || !lowering->facts[value].needs_convert) {
        return;
    }
    lowering->facts[value].needs_convert = false;

    apn_edit *edit = lowering->edit;
    const apn_view *view = &lowering->facts[value].view;
    const char *name = edit->graph->values[value].name;
    apn_layer layer = {.kind = APN_LAYER_TO_PLAIN,
                       .op = "ToPlain",
                       .input_count = 1,
                       .input_channels = {view->channels},
                       .channels = view->channels,
                       .plain.rank = view->rank};
    apn_form form;
    apn_view_form(view, &form);
    if (apn_form_is_standard(&form, &layer.plain.channels_last)) {
        apn_edit_add_layer(edit, name, &layer, &view->image, value);
    } else {
        layer.plain.channels_last = false;
        int converted = apn_edit_add_layer(edit, name, &layer, &view->image, APN_ABSENT);
        add_transpose(edit, name, &form, converted, value);
    }
}

void apn_keep_plain(apn_lowering *lowering, const apn_node *node)
{
    for (int index = 0; index < node->input_count; index++) {
        apn_read_plain(lowering, node->inputs[index]);
    }
}

bool apn_write_image(apn_lowering *lowering, const apn_node *node, int image, int channels,
                     unsigned parts, const apn_form *form)
{
    int output = node->outputs[0];
    apn_facts *facts = &lowering->facts[output];
    facts->view = apn_view_make(image, channels, parts, form, &lowering->trial[output]);
    facts->needs_convert = true;
    return true;
}

bool apn_write_view(apn_lowering *lowering, const apn_node *node, int output, const apn_view *view)
{
    apn_form form;
    bool channels_last = false;
    apn_facts *facts = &lowering->facts[output];
    facts->view = *view;
    facts->needs_convert = !view->assumption && apn_view_form(view, &form) &&
                           apn_form_is_standard(&form, &channels_last);
    if (!facts->needs_convert) {
        apn_keep_plain(lowering, node);
    }
    return true;
}

int apn_add_unary_layer(apn_lowering *lowering, const apn_node *node, apn_layer *layer, int input,
                        apn_view *view)
{
    int image = apn_read_image(lowering, input, view);
    layer->op = layer->op ? layer->op : node->op->name;
    layer->input_count = 1;
    layer->input_channels[0] = view->channels;
    layer->channels = layer->channels ? layer->channels : view->channels;
    return apn_edit_add_layer(lowering->edit, node->name, layer, &image, APN_ABSENT);
}

bool apn_lower_pointwise(apn_lowering *lowering, const apn_node *node, apn_layer *layer, int input,
                         apn_view *view, const apn_form *form)
{
    int image = apn_add_unary_layer(lowering, node, layer, input, view);
    return apn_write_image(lowering, node, image, layer->channels, apn_view_all_parts(view), form);
}
