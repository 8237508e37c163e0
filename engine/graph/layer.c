/* Binding a layer: from the shapes of its inputs to its geometry and the shape of its output. */
#include "graph/layer.h"

#include "base/numbers.h"
#include "graph/ops/params.h"

#include <assert.h>
#include <limits.h>

/* The axes of a tensor that hold the parts of an extent; APN_ABSENT for a part that is 1. */
typedef struct axes {
    int channels, height, width;
} axes;

static axes axes_of(int rank, bool channels_last)
{
    int first = channels_last ? 1 : 2;
    return (axes){
        .channels = channels_last ? rank - 1 : 1,
        .height = rank == 4 ? first : APN_ABSENT,
        .width = rank >= 3 ? first + rank - 3 : APN_ABSENT,
    };
}

static int plain_rank(const apn_layer *layer)
{
    return layer->plain.rank ? layer->plain.rank : 4;
}

static apunn_type plain_type(const apn_layer *layer, apn_number_format format)
{
    if (format.element == APN_FLOAT32) {
        return APUNN_TYPE_FLOAT32;
    }
    return layer->plain.is_signed ? APUNN_TYPE_INT8 : APUNN_TYPE_UINT8;
}

static apunn_status check_extent(int64_t images, int64_t height, int64_t width, int channels)
{
    if (height < 1 || width < 1) {
        return apn_fail(APUNN_ERROR_SHAPE, "a picture of %lldx%lld pixels is empty",
                        (long long)height, (long long)width);
    }

    double floats = (double)height * (double)width * (double)APN_PIXEL_STRIDE((int64_t)channels);
    if (images > INT_MAX || floats > INT_MAX || floats * (double)images > 0x1p38) {
        return apn_fail(APUNN_ERROR_LIMIT, "a tensor of %lldx%dx%lldx%lld is too large",
                        (long long)images, channels, (long long)height, (long long)width);
    }
    return APUNN_OK;
}

static apunn_status read_extent(const apn_layer *layer, const apn_tensor *tensor, int channels,
                                apn_extent *extent)
{
    bool plain = layer->kind == APN_LAYER_FROM_PLAIN;
    assert(plain == (tensor->layout == APN_PLAIN));
    if (plain && tensor->type != plain_type(layer, layer->input_formats[0])) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED, "expected %s, not %s",
                        apunn_type_name(plain_type(layer, layer->input_formats[0])),
                        apunn_type_name(tensor->type));
    }
    if (plain && tensor->rank != plain_rank(layer)) {
        return apn_fail(APUNN_ERROR_SHAPE, "expected %d dimensions, but the shape is %s",
                        plain_rank(layer), apn_shape_text(tensor).text);
    }

    axes at = axes_of(tensor->rank, plain && layer->plain.channels_last);
    if (tensor->dims[at.channels] != channels) {
        return apn_fail(APUNN_ERROR_SHAPE, "expected %d channels on axis %d, but the shape is %s",
                        channels, at.channels, apn_shape_text(tensor).text);
    }

    int64_t height = at.height == APN_ABSENT ? 1 : tensor->dims[at.height];
    int64_t width = at.width == APN_ABSENT ? 1 : tensor->dims[at.width];
    if (plain) {
        APN_TRY(check_extent(tensor->dims[0], height, width, channels));
    }
    *extent = (apn_extent){(int)tensor->dims[0], (int)height, (int)width, channels};
    return APUNN_OK;
}

static void write_extent(const apn_layer *layer, const apn_extent *extent, apn_tensor *tensor)
{
    bool plain = layer->kind == APN_LAYER_TO_PLAIN;
    tensor->type = plain ? plain_type(layer, layer->format) : APUNN_TYPE_FLOAT32;
    tensor->layout = plain ? APN_PLAIN : APN_IMAGE;
    tensor->format = layer->format;
    tensor->rank = plain ? plain_rank(layer) : 4;

    axes at = axes_of(tensor->rank, plain && layer->plain.channels_last);
    tensor->dims[0] = extent->images;
    tensor->dims[at.channels] = extent->channels;
    if (at.height != APN_ABSENT) {
        tensor->dims[at.height] = extent->height;
    }
    if (at.width != APN_ABSENT) {
        tensor->dims[at.width] = extent->width;
    }
}

static apunn_status refuse_pair(const apn_extent *first, const apn_extent *second)
{
    return apn_fail(APUNN_ERROR_SHAPE, "the shapes %dx%dx%dx%d and %dx%dx%dx%d do not fit together",
                    first->images, first->channels, first->height, first->width, second->images,
                    second->channels, second->height, second->width);
}

/* The inputs from `first` on have the output's images, height and width. */
static apunn_status match_output(const apn_layer *layer, const apn_geometry *geometry, int first)
{
    const apn_extent *output = &geometry->output;
    for (int index = first; index < layer->input_count; index++) {
        const apn_extent *input = &geometry->input[index];
        if (input->images != output->images || input->height != output->height ||
            input->width != output->width) {
            return refuse_pair(first ? output : &geometry->input[0], input);
        }
    }
    return APUNN_OK;
}

static apunn_status bind_window(const apn_layer *layer, apn_geometry *geometry)
{
    const apn_extent *input = &geometry->input[0];
    const int sizes[2] = {input->height, input->width};
    if (layer->whole_input &&
        (sizes[APN_Y] != layer->window.size[APN_Y] || sizes[APN_X] != layer->window.size[APN_X])) {
        return apn_fail(APUNN_ERROR_SHAPE, "the weights fit a picture of %dx%d pixels, not %dx%d",
                        layer->window.size[APN_Y], layer->window.size[APN_X], sizes[APN_Y],
                        sizes[APN_X]);
    }

    apn_window_fit fits[2];
    for (int axis = APN_Y; axis <= APN_X; axis++) {
        if (layer->kind == APN_LAYER_CONV_TRANSPOSE) {
            APN_TRY(apn_window_spread(&layer->window, axis, sizes[axis],
                                      layer->spread.output_padding[axis],
                                      layer->spread.output_size[axis], &fits[axis]));
        } else {
            APN_TRY(apn_window_slide(&layer->window, axis, sizes[axis], &fits[axis]));
        }
        geometry->pad_before[axis] = fits[axis].pad_before;
        geometry->pad_after[axis] = fits[axis].pad_after;
    }

    geometry->output.height = fits[APN_Y].output;
    geometry->output.width = fits[APN_X].output;
    return match_output(layer, geometry, 1);
}

static apunn_status read_pads(const apn_call *call, apn_geometry *geometry)
{
    int64_t before[APN_MAX_RANK];
    int64_t after[APN_MAX_RANK];
    APN_TRY(apn_pad_amounts(4, apn_input(call, 1), apn_input(call, 3), before, after));

    for (int axis = 0; axis < 4; axis++) {
        int64_t most = axis < 2 ? 0 : APN_MAX_PAD;
        if (APN_MIN(before[axis], after[axis]) < -most ||
            APN_MAX(before[axis], after[axis]) > most) {
            return apn_fail(APUNN_ERROR_SHAPE, "cannot pad axis %d by %lld and %lld", axis,
                            (long long)before[axis], (long long)after[axis]);
        }
    }

    for (int axis = APN_Y; axis <= APN_X; axis++) {
        geometry->pad_before[axis] = (int)before[2 + axis];
        geometry->pad_after[axis] = (int)after[2 + axis];
    }
    return APUNN_OK;
}

static apunn_status bind_pad(const apn_call *call, apn_geometry *geometry)
{
    const apn_layer *layer = call->node->layer;
    if (layer->pad.at_bind) {
        APN_TRY(read_pads(call, geometry));
    } else {
        memcpy(geometry->pad_before, layer->window.pad_before, sizeof geometry->pad_before);
        memcpy(geometry->pad_after, layer->window.pad_after, sizeof geometry->pad_after);
    }

    int *sizes[2] = {&geometry->output.height, &geometry->output.width};
    for (int axis = APN_Y; axis <= APN_X; axis++) {
        int widest = APN_MAX(geometry->pad_before[axis], geometry->pad_after[axis]);
        if (layer->pad.mode == APN_PAD_REFLECT && widest >= *sizes[axis]) {
            return apn_fail(APUNN_ERROR_SHAPE, "cannot reflect %d pixels of %d", widest,
                            *sizes[axis]);
        }
        *sizes[axis] += geometry->pad_before[axis] + geometry->pad_after[axis];
    }
    return APUNN_OK;
}

static bool broadcast(int other, int *size)
{
    if (*size == 1) {
        *size = other;
    }
    return other == *size || other == 1;
}

static apunn_status bind_binary(apn_geometry *geometry)
{
    const apn_extent *second = &geometry->input[1];
    apn_extent *output = &geometry->output;
    bool fits = broadcast(second->images, &output->images) &&
                broadcast(second->height, &output->height) &&
                broadcast(second->width, &output->width);
    return fits ? APUNN_OK : refuse_pair(&geometry->input[0], second);
}

/* Starts from an output that has the first input's images, height and width. */
static apunn_status bind_output(const apn_call *call, apn_region *tables, apn_geometry *geometry)
{
    const apn_layer *layer = call->node->layer;
    switch (layer->kind) {
    case APN_LAYER_CONV:
    case APN_LAYER_CONV_TRANSPOSE:
    case APN_LAYER_POOL:
        return bind_window(layer, geometry);
    case APN_LAYER_GLOBAL_POOL:
        geometry->output.height = 1;
        geometry->output.width = 1;
        return APUNN_OK;
    case APN_LAYER_RANGE:
        geometry->output.width = 1;
        return APUNN_OK;
    case APN_LAYER_BINARY:
        return bind_binary(geometry);
    case APN_LAYER_RESIZE:
        return apn_layer_bind_resize(call, tables, geometry);
    case APN_LAYER_CHANNELS:
        return match_output(layer, geometry, 0);
    case APN_LAYER_PAD:
        return bind_pad(call, geometry);
    default:
        return APUNN_OK;
    }
}

static apunn_status bind_layer(const apn_call *call, apn_region *tables, apn_geometry *geometry)
{
    const apn_node *node = call->node;
    const apn_layer *layer = node->layer;
    for (int index = 0; index < layer->input_count; index++) {
        const apn_tensor *input = &call->tensors[node->inputs[index]];
        assert(input->layout == APN_PLAIN ||
               apn_same_format(input->format, layer->input_formats[index]));
        APN_TRY(read_extent(layer, input, layer->input_channels[index], &geometry->input[index]));
    }

    apn_extent *output = &geometry->output;
    *output = geometry->input[0];
    output->channels = layer->channels;
    for (int axis = APN_Y; axis <= APN_X; axis++) {
        geometry->pad_before[axis] = 0;
        geometry->pad_after[axis] = 0;
        geometry->sampling[axis] = (apn_sampling){.step = 1, .divisor = 1};
    }
    APN_TRY(bind_output(call, tables, geometry));
    APN_TRY(check_extent(output->images, output->height, output->width, output->channels));

    write_extent(layer, output, &call->tensors[node->outputs[0]]);
    return APUNN_OK;
}

apunn_status apn_layer_bind(const apn_call *call, apn_region *tables, apn_geometry *geometry)
{
    apunn_status status = bind_layer(call, tables, geometry);
    if (status == APUNN_OK) {
        return APUNN_OK;
    }
    return apn_fail(status, "%s (%s): %s", call->node->name, call->node->layer->op,
                    apunn_last_error());
}

static apunn_status infer_layer(const apn_call *call)
{
    apn_geometry geometry = {0};
    return bind_layer(call, NULL, &geometry);
}

const apn_op apn_layer_op = {
    .name = "Layer",
    .min_inputs = 1,
    .max_inputs = APN_LAYER_INPUTS,
    .max_outputs = 1,
    .infer = infer_layer,
};
