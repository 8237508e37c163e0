/* Works out the windows of convolutions and pooling along one axis. */
#include "cpu/window.h"

static int length_of(const apn_extent *extent, int direction)
{
    return direction == APN_Y ? extent->height : extent->width;
}

static int common_divisor(int a, int b)
{
    while (b) {
        int rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Takes the taps from last to first, so that the inputs they read ascend. */
static apn_subgrid transposed_subgrid(const apn_window_axis *forward, int index)
{
    int stride = forward->stride;
    int shared = common_divisor(stride, forward->dilation);
    int period = stride / shared;
    apn_subgrid subgrid = {.axis = {.size = forward->size,
                                    .count = apn_steps_below(forward->count - index, stride),
                                    .stride = 1,
                                    .dilation = forward->dilation / shared},
                           .first = index,
                           .step = stride,
                           .tap_step = -period};

    for (int tap = forward->taps - 1; tap >= APN_MAX(0, forward->taps - period); tap--) {
        int64_t reach = (int64_t)index - forward->origin - (int64_t)tap * forward->dilation;
        if (reach % stride == 0) {
            subgrid.first_tap = tap;
            subgrid.axis.taps = tap / period + 1;
            subgrid.axis.origin = (int)(reach / stride);
        }
    }
    return subgrid;
}

void apn_subgrid_at(apn_subgrid *subgrid, const apn_layer *layer, const apn_geometry *geometry,
                    int direction, int index)
{
    apn_window_axis *axis = &subgrid->axis;
    axis->size = length_of(&geometry->input[0], direction);
    axis->count = length_of(&geometry->output, direction);
    axis->taps = layer->window.size[direction];
    axis->origin = -geometry->pad_before[direction];
    axis->stride = layer->window.stride[direction];
    axis->dilation = layer->window.dilation[direction];

    subgrid->first = 0;
    subgrid->step = 1;
    subgrid->first_tap = 0;
    subgrid->tap_step = 1;
    if (layer->kind == APN_LAYER_CONV_TRANSPOSE) {
        *subgrid = transposed_subgrid(axis, index);
    }

    int64_t last_tap = axis->origin + (int64_t)(axis->taps - 1) * axis->dilation;
    int begin = apn_steps_below(-axis->origin, axis->stride);
    int end = apn_steps_below(axis->size - last_tap, axis->stride);
    axis->inner.end = APN_MIN(end, axis->count);
    axis->inner.begin = APN_MIN(begin, axis->inner.end);
}

apn_span apn_subgrid_within(const apn_subgrid *subgrid, apn_span outputs)
{
    return (apn_span){apn_steps_below(outputs.begin - subgrid->first, subgrid->step),
                      apn_steps_below(outputs.end - subgrid->first, subgrid->step)};
}

apn_span apn_window_row_at(apn_window_row *row, const apn_rows *input, int image,
                           const apn_window_axis *y, int index)
{
    apn_span taps = apn_axis_taps(y, index);

    row->rows = apn_span_length(taps);
    row->row_step = y->dilation;
    if (row->rows) {
        int first = y->origin + index * y->stride + taps.begin * y->dilation;
        row->input = apn_float_rows(input, image, first);
    }
    return taps;
}
