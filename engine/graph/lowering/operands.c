/* Reading the constant operands of nodes, for the rules. */
#include "graph/lowering/lowering.h"

const apn_node *apn_source_of(const apn_lowering *lowering, int value)
{
    int source = value == APN_ABSENT ? APN_ABSENT : lowering->facts[value].source;
    return source == APN_ABSENT ? NULL : &lowering->edit->graph->nodes[source];
}

float *apn_take_floats(apn_lowering *lowering, int value)
{
    apn_edit *edit = lowering->edit;
    const apn_tensor *tensor = apn_edit_constant(edit, value);
    if (edit->uses[value].readers == 1) {
        return tensor->data;
    }

    float *copy = apn_edit_alloc(edit, apn_tensor_count(tensor), sizeof *copy);
    if (copy) {
        memcpy(copy, tensor->data, apn_tensor_count(tensor) * sizeof *copy);
    }
    return copy;
}

float *apn_fill_channels(apn_lowering *lowering, int channels, float value)
{
    float *floats = apn_edit_alloc(lowering->edit, (size_t)channels, sizeof *floats);
    for (int channel = 0; floats && channel < channels; channel++) {
        floats[channel] = value;
    }
    return floats;
}

float *apn_per_channel(apn_lowering *lowering, int value, const apn_axis_form *form, int channels,
                       int first_axis)
{
    const apn_tensor *tensor = apn_edit_floats(lowering->edit, value);
    if (!tensor || tensor->rank > form->rank) {
        return NULL;
    }
    if (apn_tensor_count(tensor) == 1) {
        return apn_fill_channels(lowering, channels, *(const float *)tensor->data);
    }

    int first = first_axis == APN_ABSENT ? form->rank - tensor->rank : first_axis;
    int axis = form->axis[APN_ROLE_CHANNELS] - first;
    if (axis < 0 || axis >= tensor->rank || first + tensor->rank > form->rank ||
        tensor->dims[axis] != channels || apn_tensor_count(tensor) != (size_t)channels) {
        return NULL;
    }

    float *copy = apn_edit_alloc(lowering->edit, (size_t)channels, sizeof *copy);
    if (copy) {
        memcpy(copy, tensor->data, (size_t)channels * sizeof *copy);
    }
    return copy;
}

static bool add_axis(int64_t number, int rank, unsigned *axes, int *axis)
{
    if (apn_axis_resolve(number, rank, axis) != APUNN_OK || (*axes >> *axis & 1)) {
        return false;
    }
    *axes |= 1U << *axis;
    return true;
}

bool apn_constant_axes(const apn_lowering *lowering, int value, int rank, unsigned *axes)
{
    const apn_tensor *list = apn_edit_constant(lowering->edit, value);
    *axes = 0;
    for (size_t index = 0; list && index < apn_tensor_count(list); index++) {
        int axis = 0;
        if (!add_axis(apn_tensor_integer(list, index), rank, axes, &axis)) {
            return false;
        }
    }
    return *axes != 0;
}
