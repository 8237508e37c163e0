/* Lowers transposes and reshapes to new views of the same image. */
#include "graph/lowering/lowering.h"

/* Only a value that already is an image: converting one just to reshape it would gain nothing. */
static bool own_view(const apn_lowering *lowering, const apn_node *node, apn_image_view *view)
{
    *view = lowering->facts[node->inputs[0]].view;
    return view->rank > 0;
}

bool apn_lower_identity(apn_lowering *lowering, const apn_node *node, int is_cast)
{
    const apn_cast_params *params = node->params;
    apn_image_view view;
    return (!is_cast || params->type == APUNN_TYPE_FLOAT32) && own_view(lowering, node, &view) &&
           apn_write_view(lowering, node, node->outputs[0], &view);
}

static int add_shuffle(apn_lowering *lowering, const apn_node *node, const apn_image_view *old,
                       const int *targets)
{
    apn_channel_source *sources =
        apn_edit_alloc(lowering->edit, (size_t)old->channels, sizeof *sources);
    for (int channel = 0; sources && channel < old->channels; channel++) {
        sources[channel].channel = apn_view_old_channel(old, targets, channel);
    }
    return apn_add_selection(lowering, node, old, old->channels, sources);
}

bool apn_lower_transpose(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    const apn_transpose_params *params = node->params;
    apn_image_view old;
    if (!apn_find_view(lowering, node->inputs[0], &old) ||
        (params->rank != 0 && params->rank != old.rank)) {
        return false;
    }
    apn_make_image(lowering, node->inputs[0], &old);

    int targets[APN_MAX_RANK] = {0};
    for (int axis = 0; axis < old.rank; axis++) {
        targets[params->rank ? params->order[axis] : old.rank - 1 - axis] = axis;
    }

    apn_image_view view = old;
    if (apn_view_move(&view, old.rank, targets)) {
        view.image = add_shuffle(lowering, node, &old, targets);
    }
    return apn_write_view(lowering, node, node->outputs[0], &view);
}

bool apn_lower_reshape(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    apn_image_view old;
    if (!own_view(lowering, node, &old)) {
        return false;
    }

    apn_image_view view = old;
    if (!apn_view_reshape(&view, &lowering->rehearsal[node->outputs[0]])) {
        return false;
    }
    apn_assume_reshape(lowering, node, &old, &view);
    return apn_write_view(lowering, node, node->outputs[0], &view);
}

bool apn_lower_flatten(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    const apn_axis_params *params = node->params;
    apn_image_view view;
    if (!own_view(lowering, node, &view) || params->axis < -view.rank || params->axis > view.rank) {
        return false;
    }

    int targets[APN_MAX_RANK] = {0};
    for (int axis = 0; axis < view.rank; axis++) {
        targets[axis] = axis >= (params->axis < 0 ? params->axis + view.rank : params->axis);
    }
    apn_view_move(&view, 2, targets);
    return apn_write_view(lowering, node, node->outputs[0], &view);
}

/* Only axes that are 1 at every size. */
bool apn_lower_squeeze(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    apn_image_view view;
    unsigned axes = 0;
    if (!own_view(lowering, node, &view) ||
        !apn_constant_axes(lowering, apn_node_input(node, 1), view.rank, &axes) ||
        apn_view_roles(&view, axes) != 0) {
        return false;
    }

    apn_view_squeeze(&view, axes);
    return view.rank > 0 && apn_write_view(lowering, node, node->outputs[0], &view);
}

bool apn_lower_unsqueeze(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    const apn_tensor *list = apn_edit_constant(lowering->edit, apn_node_input(node, 1));
    apn_image_view view;
    if (!list || !own_view(lowering, node, &view) ||
        apn_tensor_count(list) > (size_t)(APN_MAX_RANK - view.rank)) {
        return false;
    }

    int rank = view.rank + (int)apn_tensor_count(list);
    unsigned axes = 0;
    if (!apn_constant_axes(lowering, node->inputs[1], rank, &axes)) {
        return false;
    }

    int targets[APN_MAX_RANK] = {0};
    for (int axis = 0, source = 0; axis < rank; axis++) {
        if (!(axes >> axis & 1)) {
            targets[source++] = axis;
        }
    }
    apn_view_move(&view, rank, targets);
    return apn_write_view(lowering, node, node->outputs[0], &view);
}
