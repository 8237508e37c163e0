/* Lowers pools, reductions, resizing, padding and cropping. */
#include "graph/lowering/lowering.h"

/* The first input's view, if it has ONNX's own order: the channels, then the spatial axes. */
static bool find_channels_first(const apn_lowering *lowering, const apn_node *node,
                                apn_image_view *view, apn_axis_form *form)
{
    if (!apn_find_view(lowering, node->inputs[0], view) || view->rank < 3 || view->rank > 4) {
        return false;
    }
    *form = apn_form_standard(view->rank, false);
    return apn_view_fits(view, form);
}

bool apn_lower_pool(apn_lowering *lowering, const apn_node *node, int variant)
{
    const apn_window_params *params = node->params;
    apn_image_view view;
    apn_axis_form form;
    if (!find_channels_first(lowering, node, &view, &form) || view.rank != params->dimensions + 2) {
        return false;
    }

    apn_layer layer = {.kind = APN_LAYER_POOL,
                       .window = params->window,
                       .pool = {(apn_pool_kind)variant, params->count_padding}};
    int image = apn_add_unary_layer(lowering, node, &layer, node->inputs[0], &view);
    return apn_write_image(lowering, node, image, view.channels,
                           apn_view_all_roles(&view) | APN_SPACE, &form);
}

bool apn_lower_global_pool(apn_lowering *lowering, const apn_node *node, int variant)
{
    apn_image_view view;
    apn_axis_form form;
    if (!find_channels_first(lowering, node, &view, &form)) {
        return false;
    }

    apn_layer layer = {.kind = APN_LAYER_GLOBAL_POOL, .pool.kind = (apn_pool_kind)variant};
    int image = apn_add_unary_layer(lowering, node, &layer, node->inputs[0], &view);
    return apn_write_image(lowering, node, image, view.channels,
                           apn_view_all_roles(&view) & ~APN_SPACE, &form);
}

/* Across all of the height and width it is a global pool, and across the channels a convolution. */
static bool describe_reduction(apn_lowering *lowering, const apn_image_view *view, unsigned axes,
                               int variant, apn_layer *layer)
{
    unsigned reduced = apn_view_roles(view, axes);
    unsigned kept = apn_view_roles(view, ~axes);
    if (!(reduced & ~APN_SPACE) && !(kept & APN_SPACE) && variant != APN_REDUCE_SUM) {
        *layer = (apn_layer){.kind = APN_LAYER_GLOBAL_POOL, .pool.kind = (apn_pool_kind)variant};
        return true;
    }
    if (reduced != APN_CHANNELS || (kept & reduced) || variant == APN_REDUCE_MAX) {
        return false;
    }

    float weight = variant == APN_REDUCE_MEAN ? 1 / (float)view->channels : 1;
    *layer = (apn_layer){.kind = APN_LAYER_CONV,
                         .channels = 1,
                         .window = {.size = {1, 1}, .stride = {1, 1}, .dilation = {1, 1}},
                         .groups = 1,
                         .weights = apn_fill_channels(lowering, view->channels, weight)};
    return true;
}

bool apn_lower_reduce(apn_lowering *lowering, const apn_node *node, int variant)
{
    const apn_reduce_params *params = node->params;
    apn_image_view view;
    unsigned axes = 0;
    if (!apn_find_view(lowering, node->inputs[0], &view) ||
        !apn_constant_axes(lowering, apn_node_input(node, 1), view.rank, &axes)) {
        return false;
    }

    apn_image_view result = view;
    for (int axis = 0; axis < view.rank; axis++) {
        if (axes >> axis & 1) {
            apn_view_set_axis(&result, axis, 1);
        }
    }
    apn_view_squeeze(&result, params->keep_dims ? 0 : axes);

    apn_axis_form form;
    apn_layer layer;
    if (!apn_view_form(&result, &form) ||
        !describe_reduction(lowering, &view, axes, variant, &layer)) {
        return false;
    }
    int image = apn_add_unary_layer(lowering, node, &layer, node->inputs[0], &view);
    return apn_write_image(lowering, node, image, layer.channels, apn_view_all_roles(&result),
                           &form);
}

static bool keeps_batch_and_channels(const apn_lowering *lowering, const apn_node *node)
{
    const apn_tensor *input = &lowering->rehearsal[node->inputs[0]];
    const apn_tensor *output = &lowering->rehearsal[node->outputs[0]];
    return input->rank == 4 && output->rank == 4 && input->dims[0] == output->dims[0] &&
           input->dims[1] == output->dims[1] && apn_tensor_count(output) > 0;
}

/* Appends a layer whose size follows at bind from the operands at a node's inputs 1 to 3. */
static bool add_sized_layer(apn_lowering *lowering, const apn_node *node, apn_image_view *view,
                            apn_layer *layer, const void *params, const int operands[3])
{
    for (int index = 0; index < 3; index++) {
        apn_read_plain(lowering, operands[index]);
    }

    int image = apn_add_unary_layer(lowering, node, layer, node->inputs[0], view);
    apn_node *added = apn_edit_producer(lowering->edit, image);
    if (added) {
        added->params = params;
        added->input_count = 4;
        memcpy(added->inputs + 1, operands, 3 * sizeof *operands);
    }

    apn_axis_form form = apn_form_standard(4, false);
    return apn_write_image(lowering, node, image, view->channels,
                           apn_view_all_roles(view) | APN_SPACE, &form);
}

bool apn_lower_resize(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    const apn_resize_params *params = node->params;
    apn_image_view view;
    apn_axis_form form;
    if (params->mode == APN_RESIZE_CUBIC || params->antialias ||
        params->coordinates == APN_COORDINATES_TF_CROP_AND_RESIZE ||
        !find_channels_first(lowering, node, &view, &form) || view.rank != 4) {
        return false;
    }

    /* Without a rehearsal to say so, only a network's own feature maps are known to stay pictures.
     */
    bool is_rehearsed = lowering->rehearsal[node->outputs[0]].rank >= 0;
    if (is_rehearsed ? !keeps_batch_and_channels(lowering, node) : view.image == APN_ABSENT) {
        return false;
    }

    apn_layer layer = {.kind = APN_LAYER_RESIZE, .linear = params->mode == APN_RESIZE_LINEAR};
    const int operands[] = {APN_ABSENT, apn_node_input(node, 2), apn_node_input(node, 3)};
    return add_sized_layer(lowering, node, &view, &layer, params, operands);
}

/* One pixel expanded to a whole shape, as by PyTorch's expand_as, is resized to it. */
bool apn_lower_expand(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    static const apn_resize_params nearest = {.mode = APN_RESIZE_NEAREST,
                                              .coordinates = APN_COORDINATES_ASYMMETRIC,
                                              .rounding = APN_ROUND_FLOOR};
    const apn_tensor *shape = &lowering->rehearsal[node->inputs[1]];
    apn_image_view view;
    apn_axis_form form;
    if (!find_channels_first(lowering, node, &view, &form) ||
        (apn_view_all_roles(&view) & APN_SPACE) || !keeps_batch_and_channels(lowering, node) ||
        apn_tensor_count(shape) != 4) {
        return false;
    }

    for (int axis = 0; axis < 4; axis++) {
        if (apn_tensor_integer(shape, (size_t)axis) !=
            lowering->rehearsal[node->outputs[0]].dims[axis]) {
            return false;
        }
    }

    apn_layer layer = {.kind = APN_LAYER_RESIZE};
    const int operands[] = {APN_ABSENT, APN_ABSENT, node->inputs[1]};
    return add_sized_layer(lowering, node, &view, &layer, &nearest, operands);
}

/* The pads of each role. False unless they are constant, modest, and leave the batch alone. */
static bool read_pads(const apn_lowering *lowering, const apn_node *node, const apn_axis_form *form,
                      int before[APN_ROLES], int after[APN_ROLES])
{
    const apn_tensor *pads = apn_edit_constant(lowering->edit, apn_node_input(node, 1));
    const apn_tensor *axes = apn_edit_constant(lowering->edit, apn_node_input(node, 3));
    int64_t first[APN_MAX_RANK];
    int64_t last[APN_MAX_RANK];
    if (!pads || (!axes && apn_node_input(node, 3) != APN_ABSENT) ||
        apn_pad_amounts(form->rank, pads, axes, first, last) != APUNN_OK) {
        return false;
    }

    const apn_pad_params *params = node->params;
    int least = params->mode == APN_PAD_CONSTANT ? -APN_MAX_PAD : 0;
    for (int role = 0; role < APN_ROLES; role++) {
        int axis = form->axis[role];
        if (axis == APN_ABSENT) {
            continue;
        }
        if (first[axis] < least || first[axis] > APN_MAX_PAD || last[axis] < least ||
            last[axis] > APN_MAX_PAD) {
            return false;
        }
        before[role] = (int)first[axis];
        after[role] = (int)last[axis];
    }
    return !params->wrap && before[APN_ROLE_BATCH] == 0 && after[APN_ROLE_BATCH] == 0;
}

static bool describe_channel_pad(apn_lowering *lowering, int inputs, int before, int after,
                                 apn_layer *layer)
{
    int channels = before + inputs + after;
    bool is_valid = channels > 0 && channels <= APN_MAX_CHANNELS;
    apn_channel_source *sources =
        is_valid ? apn_edit_alloc(lowering->edit, (size_t)channels, sizeof *sources) : NULL;
    for (int channel = 0; sources && channel < channels; channel++) {
        int source = channel - before;
        bool inside = source >= 0 && source < inputs;
        sources[channel] = (apn_channel_source){inside ? 0 : APN_ABSENT, inside ? source : 0};
    }
    *layer = (apn_layer){.kind = APN_LAYER_CHANNELS, .channels = channels, .sources = sources};
    return sources != NULL;
}

bool apn_lower_pad(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    const apn_pad_params *params = node->params;
    apn_layer pad = {.kind = APN_LAYER_PAD, .pad.mode = params->mode};
    apn_image_view view;
    apn_axis_form form;
    int before[APN_ROLES] = {0};
    int after[APN_ROLES] = {0};
    int value = apn_node_input(node, 2);
    if (!apn_find_form(lowering, node->inputs[0], &view, &form) ||
        !read_pads(lowering, node, &form, before, after) ||
        (value != APN_ABSENT && !apn_edit_scalar(lowering->edit, value, &pad.pad.value))) {
        return false;
    }

    unsigned padded = 0;
    for (int axis = APN_Y; axis <= APN_X; axis++) {
        int role = APN_ROLE_HEIGHT + axis;
        pad.window.pad_before[axis] = before[role];
        pad.window.pad_after[axis] = after[role];
        padded |= (unsigned)(before[role] || after[role]) << role;
    }

    unsigned roles = apn_view_all_roles(&view) | padded;
    if (before[APN_ROLE_CHANNELS] || after[APN_ROLE_CHANNELS]) {
        apn_layer widen;
        if (params->mode != APN_PAD_CONSTANT || pad.pad.value != 0 ||
            !describe_channel_pad(lowering, view.channels, before[APN_ROLE_CHANNELS],
                                  after[APN_ROLE_CHANNELS], &widen)) {
            return false;
        }
        view.image = apn_add_unary_layer(lowering, node, &widen, node->inputs[0], &view);
        view.channels = widen.channels;
    }

    int image = padded ? apn_add_unary_layer(lowering, node, &pad, node->inputs[0], &view)
                       : apn_read_image(lowering, node->inputs[0], &view);
    return apn_write_image(lowering, node, image, view.channels, roles, &form);
}

/* Pads computed from shapes, as for TensorFlow's "same" padding in PyTorch. */
bool apn_lower_computed_pad(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    const apn_pad_params *params = node->params;
    apn_layer layer = {.kind = APN_LAYER_PAD, .pad = {.mode = params->mode, .at_bind = true}};
    apn_image_view view;
    apn_axis_form form;
    int value = apn_node_input(node, 2);
    if (params->mode != APN_PAD_CONSTANT || params->wrap ||
        apn_edit_constant(lowering->edit, node->inputs[1]) ||
        !find_channels_first(lowering, node, &view, &form) ||
        !keeps_batch_and_channels(lowering, node) ||
        (value != APN_ABSENT && !apn_edit_scalar(lowering->edit, value, &layer.pad.value))) {
        return false;
    }

    const int operands[] = {node->inputs[1], APN_ABSENT, apn_node_input(node, 3)};
    return add_sized_layer(lowering, node, &view, &layer, NULL, operands);
}

/* Only bounds that count from their own end mean the same at every size. */
static bool describe_crop(const apn_slice_entry *entry, int axis, apn_layer *crop, apn_layer *skip)
{
    if (entry->start < 0 || entry->start > APN_MAX_PAD || entry->step < 1 ||
        entry->step > APN_MAX_PAD || entry->end < -APN_MAX_PAD ||
        (entry->end >= 0 && entry->end < INT32_MAX)) {
        return false;
    }
    crop->window.pad_before[axis] = (int)-entry->start;
    crop->window.pad_after[axis] = entry->end < 0 ? (int)entry->end : 0;
    skip->window.stride[axis] = (int)entry->step;
    return true;
}

/* A Slice of the height and width is a negative pad, and its steps are a pool of one pixel. */
bool apn_lower_crop(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    apn_image_view view;
    apn_axis_form form;
    if (!apn_find_form(lowering, node->inputs[0], &view, &form)) {
        return false;
    }

    apn_layer crop = {.kind = APN_LAYER_PAD};
    apn_layer skip = {.kind = APN_LAYER_POOL,
                      .window = {.size = {1, 1}, .stride = {1, 1}, .dilation = {1, 1}}};
    apn_slice_entry entries[APN_MAX_RANK];
    int count = apn_slice_entries(lowering->edit, node, view.rank, entries);
    bool crops = false;
    bool skips = false;
    for (const apn_slice_entry *entry = entries; entry < entries + count; entry++) {
        bool is_height = entry->axis == form.axis[APN_ROLE_HEIGHT];
        bool is_spatial = is_height || entry->axis == form.axis[APN_ROLE_WIDTH];
        bool is_cropped = entry->start != 0 || entry->end < INT32_MAX;
        if ((is_cropped || entry->step != 1) &&
            (!is_spatial || !describe_crop(entry, is_height ? APN_Y : APN_X, &crop, &skip))) {
            return false;
        }
        crops |= is_cropped;
        skips |= entry->step != 1;
    }

    const apn_tensor *rehearsal = &lowering->rehearsal[node->outputs[0]];
    if (count == 0 || rehearsal->rank < 0 || apn_tensor_count(rehearsal) == 0) {
        return false;
    }
    apn_read_image(lowering, node->inputs[0], &view);
    if (crops) {
        view.image = apn_add_unary_layer(lowering, node, &crop, node->inputs[0], &view);
    }
    if (skips) {
        view.image = apn_add_unary_layer(lowering, node, &skip, node->inputs[0], &view);
    }
    return apn_write_image(lowering, node, view.image, view.channels, apn_view_all_roles(&view),
                           &form);
}
