/* Reading and writing the model's values as images, with conversions at the borders. */
#include "graph/lowering/lowering.h"

static bool is_full_of_floats(const apn_tensor *rehearsal)
{
    return rehearsal->rank >= 0 && rehearsal->type == APUNN_TYPE_FLOAT32 &&
           apn_tensor_count(rehearsal) > 0;
}

/* Whether the rehearsal's count holds at every size, as weights or a declaration fix it. */
static bool has_certain_channels(const apn_lowering *lowering, int value, int axis)
{
    const apn_facts *facts = &lowering->facts[value];
    const apn_value *declared = &lowering->edit->graph->values[value];
    int64_t channels = lowering->rehearsal[value].dims[axis];
    bool is_declared = facts->source == APN_ABSENT && declared->tensor.dims[axis] == channels;
    bool is_made_up = facts->hint.may_differ && lowering->made_up_channels;
    return (channels == facts->hint.channels && !is_made_up) ||
           (is_declared && channels <= APN_MAX_CHANNELS);
}

bool apn_find_view(const apn_lowering *lowering, int value, apn_image_view *view)
{
    const apn_facts *facts = &lowering->facts[value];
    const apn_tensor *rehearsal = &lowering->rehearsal[value];
    if (facts->view.rank > 0) {
        *view = facts->view;
        return true;
    }

    int axis = rehearsal->rank + facts->hint.axis;
    if (facts->hint.axis == 0 || facts->open_rank || apn_edit_constant(lowering->edit, value) ||
        !is_full_of_floats(rehearsal) || rehearsal->rank < 3 || rehearsal->rank > 4 ||
        (axis != 1 && axis != rehearsal->rank - 1) ||
        !has_certain_channels(lowering, value, axis)) {
        return false;
    }

    apn_axis_form form = apn_form_standard(rehearsal->rank, axis != 1);
    return apn_demand_view(lowering, value, &form, (int)rehearsal->dims[axis], view);
}

bool apn_find_form(const apn_lowering *lowering, int value, apn_image_view *view,
                   apn_axis_form *form)
{
    return apn_find_view(lowering, value, view) && apn_view_form(view, form);
}

bool apn_demand_view(const apn_lowering *lowering, int value, const apn_axis_form *form,
                     int channels, apn_image_view *view)
{
    *view = lowering->facts[value].view;
    if (view->rank > 0 && view->channels == channels && apn_view_fits(view, form)) {
        return true;
    }

    bool channels_last = false;
    const apn_tensor *rehearsal = &lowering->rehearsal[value];
    if (!apn_form_is_standard(form, &channels_last) ||
        (rehearsal->rank >= 0 && !is_full_of_floats(rehearsal))) {
        return false;
    }

    *view = apn_view_make(APN_ABSENT, channels, ~0U, form, rehearsal);
    view->channels_last = channels_last;
    return true;
}

int apn_rehearsal_channels(const apn_lowering *lowering, int value, const apn_axis_form *form)
{
    const apn_tensor *rehearsal = &lowering->rehearsal[value];
    int axis = form->axis[APN_ROLE_CHANNELS];
    const apn_facts *facts = &lowering->facts[value];
    bool varies = (apn_view_roles(&facts->view, 1U << axis) & ~APN_CHANNELS) ||
                  (facts->open_rank && facts->view.rank == 0);
    bool usable =
        !varies && rehearsal->rank == form->rank && rehearsal->dims[axis] <= APN_MAX_CHANNELS;
    return usable ? (int)rehearsal->dims[axis] : 0;
}

void apn_make_image(apn_lowering *lowering, int value, apn_image_view *view)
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
    if (lowering->exact_formats[value].element == APN_UINT8) {
        view->image = apn_add_bytes(lowering->edit, name, lowering->exact_formats[value],
                                    view->channels, view->image);
    }
    if (lowering->facts[value].view.rank == 0 && !apn_edit_constant(lowering->edit, value)) {
        lowering->facts[value].view = *view;
    }
}

int apn_read_image(apn_lowering *lowering, int value, apn_image_view *view)
{
    apn_make_image(lowering, value, view);
    apn_check_assumptions(lowering, view);
    return view->image;
}

/* For an order of four axes that no conversion gives. */
static void add_transpose(apn_edit *edit, const char *name, const apn_axis_form *form, int input,
                          int output)
{
    apn_transpose_params *params = apn_edit_alloc(edit, 1, sizeof *params);
    if (!params) {
        return;
    }

    params->rank = APN_ROLES;
    for (int role = 0; role < APN_ROLES; role++) {
        params->order[form->axis[role]] = role;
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
    const apn_node *producer = apn_edit_producer(lowering->edit, value);
    if (producer && apn_gives_byte_weights(lowering->edit, producer)) {
        apn_fold_node(lowering->edit, producer, NULL);
    }
    if (value == APN_ABSENT || !lowering->facts[value].needs_convert) {
        return;
    }
    lowering->facts[value].needs_convert = false;

    apn_edit *edit = lowering->edit;
    const apn_image_view *view = &lowering->facts[value].view;
    const char *name = edit->graph->values[value].name;
    apn_layer layer = {.kind = APN_LAYER_TO_PLAIN,
                       .op = "ToPlain",
                       .input_count = 1,
                       .input_channels = {view->channels},
                       .channels = view->channels,
                       .plain.rank = view->rank};
    apn_axis_form form;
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
                     unsigned roles, const apn_axis_form *form)
{
    int output = node->outputs[0];
    apn_facts *facts = &lowering->facts[output];
    facts->view = apn_view_make(image, channels, roles, form, &lowering->rehearsal[output]);
    facts->needs_convert = true;
    return true;
}

bool apn_write_view(apn_lowering *lowering, const apn_node *node, int output,
                    const apn_image_view *view)
{
    apn_axis_form form;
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
                        apn_image_view *view)
{
    int image = apn_read_image(lowering, input, view);
    layer->op = layer->op ? layer->op : node->op->name;
    layer->input_count = 1;
    layer->input_channels[0] = view->channels;
    layer->channels = layer->channels ? layer->channels : view->channels;
    return apn_edit_add_layer(lowering->edit, node->name, layer, &image, APN_ABSENT);
}

bool apn_lower_pointwise(apn_lowering *lowering, const apn_node *node, apn_layer *layer, int input,
                         apn_image_view *view, const apn_axis_form *form)
{
    int image = apn_add_unary_layer(lowering, node, layer, input, view);
    return apn_write_image(lowering, node, image, layer->channels, apn_view_all_roles(view), form);
}
