/* Lowers Concat, Split, Slice and Gather along the channels to CHANNELS layers. */
#include "base/numbers.h"
#include "graph/lowering/lowering.h"

/* Longer lists take several layers, each of which copies all that came before. */
enum { MAX_CONCAT = 64 };

int apn_add_selection(apn_lowering *lowering, const apn_node *node, const apn_image_view *view,
                      int channels, const apn_channel_source *sources)
{
    apn_layer layer = {.kind = APN_LAYER_CHANNELS,
                       .op = node->op->name,
                       .input_count = 1,
                       .input_channels = {view->channels},
                       .channels = channels,
                       .sources = sources};
    return apn_edit_add_layer(lowering->edit, node->name, &layer, &view->image, APN_ABSENT);
}

/* The length of an axis that holds nothing but channels, or else 0. */
static int channel_axis_size(const apn_image_view *view, int axis)
{
    bool only_channels = !(apn_view_roles(view, 1U << axis) & ~APN_CHANNELS);
    return only_channels ? apn_view_channels_between(view, axis, axis + 1) : 0;
}

/* The first input's image and the node's axis, whose size it returns if it holds only channels. */
static int find_channel_axis(const apn_lowering *lowering, const apn_node *node,
                             apn_image_view *view, int *axis)
{
    const apn_axis_params *params = node->params;
    bool found = apn_find_view(lowering, node->inputs[0], view) &&
                 apn_axis_resolve(params->axis, view->rank, axis) == APUNN_OK;
    return found ? channel_axis_size(view, *axis) : 0;
}

/* Keeps some positions of an axis of channels: those of `indices`, or if that is NULL, of `range`.
 */
static bool pick(apn_lowering *lowering, const apn_node *node, apn_image_view *view, int axis,
                 apn_slice_range range, const apn_tensor *indices)
{
    apn_make_image(lowering, node->inputs[0], view);
    const apn_image_view old = *view;
    int size = channel_axis_size(&old, axis);
    int inner = apn_view_channels_between(&old, axis + 1, old.rank);
    int others = apn_view_channels_between(&old, 0, axis) * inner;
    if (range.count < 1 || range.count > APN_MAX_CHANNELS / others ||
        !apn_view_set_axis(view, axis, (int)range.count)) {
        return false;
    }

    apn_channel_source *sources =
        apn_edit_alloc(lowering->edit, (size_t)view->channels, sizeof *sources);
    for (int channel = 0; sources && channel < view->channels; channel++) {
        int index = channel / inner % (int)range.count;
        int outer = channel / inner / (int)range.count;
        int64_t position =
            indices ? apn_tensor_integer(indices, (size_t)index) : range.first + index * range.step;
        if (position < -size || position >= size) {
            return false;
        }
        position += position < 0 ? size : 0;
        sources[channel].channel = (outer * size + (int)position) * inner + channel % inner;
    }
    view->image = apn_add_selection(lowering, node, &old, view->channels, sources);
    return true;
}

bool apn_lower_gather(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    const apn_tensor *indices = apn_edit_constant(lowering->edit, node->inputs[1]);
    apn_image_view view;
    int axis = 0;
    if (!indices || indices->rank > 1 || find_channel_axis(lowering, node, &view, &axis) == 0) {
        return false;
    }

    /* Picking adds a value, which may move `indices`. */
    bool is_scalar = indices->rank == 0;
    apn_slice_range range = {.count = (int64_t)apn_tensor_count(indices)};
    if (!pick(lowering, node, &view, axis, range, indices)) {
        return false;
    }
    apn_view_squeeze(&view, is_scalar ? 1U << axis : 0);
    return view.rank > 0 && apn_write_view(lowering, node, node->outputs[0], &view);
}

bool apn_lower_slice(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    apn_image_view view;
    if (!apn_find_view(lowering, node->inputs[0], &view)) {
        return false;
    }
    apn_make_image(lowering, node->inputs[0], &view);

    apn_slice_entry entries[APN_MAX_RANK];
    int count = apn_slice_entries(lowering->edit, node, view.rank, entries);
    for (const apn_slice_entry *entry = entries; entry < entries + count; entry++) {
        if (entry->start == 0 && entry->end >= INT32_MAX && entry->step == 1) {
            continue;
        }

        int size = channel_axis_size(&view, entry->axis);
        if (size == 0 ||
            !pick(lowering, node, &view, entry->axis,
                  apn_slice_clamp(size, entry->start, entry->end, entry->step), NULL)) {
            return false;
        }
    }
    return count > 0 && apn_write_view(lowering, node, node->outputs[0], &view);
}

bool apn_lower_split(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    const apn_tensor *lengths = apn_edit_constant(lowering->edit, apn_node_input(node, 1));
    int count = node->output_count;
    apn_image_view whole;
    int axis = 0;
    int size = find_channel_axis(lowering, node, &whole, &axis);
    if (size == 0 || count > size ||
        (lengths ? apn_tensor_count(lengths) != (size_t)count
                 : apn_node_input(node, 1) != APN_ABSENT)) {
        return false;
    }

    apn_make_image(lowering, node->inputs[0], &whole);
    apn_image_view *views = apn_edit_scratch(lowering->edit, (size_t)count, sizeof *views);
    apn_slice_range range = {.step = 1};
    for (int index = 0; views && index < count; index++) {
        range.count = lengths ? apn_tensor_integer(lengths, (size_t)index)
                              : apn_split_length(size, count, index);
        views[index] = whole;
        if (node->outputs[index] == APN_ABSENT ||
            !pick(lowering, node, &views[index], axis, range, NULL)) {
            return false;
        }
        range.first += range.count;
    }
    if (!views || range.first != size) {
        return false;
    }

    /* The node writes all of its outputs or none, so none is converted unless all can be. */
    bool converts = true;
    for (int index = 0; index < count; index++) {
        apn_write_view(lowering, node, node->outputs[index], &views[index]);
        converts &= lowering->facts[node->outputs[index]].needs_convert;
    }
    for (int index = 0; index < count; index++) {
        lowering->facts[node->outputs[index]].needs_convert = converts;
    }
    return true;
}

/* The form of the first input that is an image with its channels on the Concat's axis. */
static bool find_concat_form(const apn_lowering *lowering, const apn_node *node,
                             apn_axis_form *form)
{
    const apn_axis_params *params = node->params;
    for (int index = 0; index < node->input_count; index++) {
        const apn_image_view *view = &lowering->facts[node->inputs[index]].view;
        int axis = 0;
        if (apn_view_form(view, form) &&
            apn_axis_resolve(params->axis, view->rank, &axis) == APUNN_OK &&
            form->axis[APN_ROLE_CHANNELS] == axis) {
            return true;
        }
    }
    return false;
}

/* Returns the channels of all inputs, or 0. The rehearsal's count for a plain input is believed
 * only if the weights of a later convolution fix the sum. */
static int find_concat_views(const apn_lowering *lowering, const apn_node *node,
                             const apn_axis_form *form, apn_image_view *views)
{
    int total = 0;
    bool is_guessed = false;
    for (int index = 0; index < node->input_count; index++) {
        int value = node->inputs[index];
        if (!apn_find_view(lowering, value, &views[index]) || !apn_view_fits(&views[index], form)) {
            int own = apn_rehearsal_channels(lowering, value, form);
            if (own == 0 || !apn_demand_view(lowering, value, form, own, &views[index])) {
                return 0;
            }
            is_guessed = true;
        }

        total += views[index].channels;
        if (total > APN_MAX_CHANNELS) {
            return 0;
        }
    }
    return is_guessed && lowering->facts[node->outputs[0]].hint.channels != total ? 0 : total;
}

/* Joins up to APN_LAYER_INPUTS images, and leaves the result in the last view. */
static void join(apn_lowering *lowering, const apn_node *node, apn_image_view *views, int count)
{
    apn_layer layer = {.kind = APN_LAYER_CHANNELS, .op = node->op->name, .input_count = count};
    int images[APN_LAYER_INPUTS];
    for (int index = 0; index < count; index++) {
        images[index] = views[index].image;
        layer.input_channels[index] = views[index].channels;
        layer.channels += views[index].channels;
    }

    apn_channel_source *sources =
        apn_edit_alloc(lowering->edit, (size_t)layer.channels, sizeof *sources);
    layer.sources = sources;
    for (int index = 0; sources && index < count; index++) {
        for (int channel = 0; channel < views[index].channels; channel++) {
            *sources++ = (apn_channel_source){index, channel};
        }
    }
    views[count - 1].image =
        apn_edit_add_layer(lowering->edit, node->name, &layer, images, APN_ABSENT);
    views[count - 1].channels = layer.channels;
}

bool apn_lower_concat(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    int count = node->input_count;
    for (int index = 0; index < count; index++) {
        if (node->inputs[index] == APN_ABSENT) {
            return false;
        }
    }

    apn_image_view views[MAX_CONCAT];
    apn_axis_form form;
    if (count < 1 || count > MAX_CONCAT || !find_concat_form(lowering, node, &form)) {
        return false;
    }
    int channels = find_concat_views(lowering, node, &form, views);
    if (channels == 0) {
        return false;
    }

    unsigned roles = 0;
    for (int index = 0; index < count; index++) {
        apn_read_image(lowering, node->inputs[index], &views[index]);
        roles |= apn_view_all_roles(&views[index]);
    }
    for (int first = 0; first < count - 1; first += APN_LAYER_INPUTS - 1) {
        join(lowering, node, &views[first], APN_MIN(count - first, APN_LAYER_INPUTS));
    }
    return apn_write_image(lowering, node, views[count - 1].image, channels, roles, &form);
}
