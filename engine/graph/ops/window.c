/* The attributes and the size arithmetic that convolutions and pools share. */
#include "graph/ops/family.h"

enum { LARGEST_NUMBER = 1 << 24 };

static apunn_status check_dimensions(int64_t dimensions)
{
    if (dimensions != 1 && dimensions != 2) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED, "windows are 1-D or 2-D, not %" PRId64 "-D",
                        dimensions);
    }
    return APUNN_OK;
}

static apunn_status read_number(int64_t number, int lowest, const char *name, int *result)
{
    if (number < lowest || number > LARGEST_NUMBER) {
        return apn_fail(APUNN_ERROR_FORMAT, "%" PRId64 " is out of range for %s", number, name);
    }

    *result = (int)number;
    return APUNN_OK;
}

/* Reads one number for each dimension, which must be as many as earlier lists had. */
static apunn_status read_pair(const int64_t *numbers, int64_t count, int lowest, const char *name,
                              int *dimensions, int pair[2])
{
    APN_TRY(check_dimensions(count));
    if (*dimensions && *dimensions != count) {
        return apn_fail(APUNN_ERROR_FORMAT, "%s does not have %d dimensions", name, *dimensions);
    }

    *dimensions = (int)count;
    for (int i = 0; i < count; i++) {
        APN_TRY(read_number(numbers[i], lowest, name, &pair[2 - count + i]));
    }
    return APUNN_OK;
}

static apunn_status read_list(const apn_node *node, const char *name, int lowest, int *dimensions,
                              int pair[2])
{
    const apn_attribute *list = apn_attribute_find(node, name);
    if (!list || !list->ints || list->count == 0) {
        return APUNN_OK;
    }

    /* Some exporters start output_shape with the batch and the channels. */
    size_t skip = list->count > 2 && strcmp(name, "output_shape") == 0 ? 2 : 0;
    return read_pair(list->ints + skip, (int64_t)(list->count - skip), lowest, name, dimensions,
                     pair);
}

static apunn_status read_pads(const apn_node *node, apn_window_params *params)
{
    apn_window *window = &params->window;
    int padding;
    APN_TRY(apn_attribute_choice(node, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID", &padding));
    window->padding = padding > APN_PAD_SAME_LOWER ? APN_PAD_EXPLICIT : padding;

    const apn_attribute *pads = apn_attribute_find(node, "pads");
    if (padding != APN_PAD_EXPLICIT || !pads || !pads->ints || pads->count == 0) {
        return APUNN_OK;
    }

    int64_t half = (int64_t)pads->count / 2;
    APN_TRY(read_pair(pads->ints, half, 0, "pads", &params->dimensions, window->pad_before));
    return read_pair(pads->ints + half, (int64_t)pads->count - half, 0, "pads", &params->dimensions,
                     window->pad_after);
}

static apunn_status read_weights(const apn_tensor *weights, apn_window_params *params)
{
    int size[2] = {1, 1};
    APN_TRY(read_pair(weights->dims + 2, weights->rank - 2, 1, "the weights' window",
                      &params->dimensions, size));
    if (params->window.size[APN_X] && memcmp(size, params->window.size, sizeof size) != 0) {
        return apn_fail(APUNN_ERROR_SHAPE, "kernel_shape differs from the weights' shape %s",
                        apn_shape_text(weights).text);
    }

    memcpy(params->window.size, size, sizeof size);
    return APUNN_OK;
}

apunn_status apn_parse_window(apn_graph *graph, apn_node *node)
{
    apn_window_params params = {
        .window = {.stride = {1, 1},
                   .dilation = {1, 1},
                   .ceil_mode = apn_attribute_int(node, "ceil_mode", 0) != 0},
        .count_padding = apn_attribute_int(node, "count_include_pad", 0) != 0,
        .column_major = apn_attribute_int(node, "storage_order", 0) != 0,
    };
    apn_window *window = &params.window;
    APN_TRY(read_list(node, "kernel_shape", 1, &params.dimensions, window->size));
    if (params.dimensions == 1) {
        window->size[APN_Y] = 1;
    }

    if (node->input_count == 1 && params.dimensions == 0) {
        return apn_fail(APUNN_ERROR_FORMAT, "kernel_shape is missing");
    }
    if (node->input_count > 1 && graph->values[node->inputs[1]].phase == APN_PHASE_LOAD) {
        APN_TRY(read_weights(&graph->values[node->inputs[1]].tensor, &params));
    }

    APN_TRY(read_list(node, "strides", 1, &params.dimensions, window->stride));
    APN_TRY(read_list(node, "dilations", 1, &params.dimensions, window->dilation));
    APN_TRY(read_list(node, "output_padding", 0, &params.dimensions, params.output_padding));
    APN_TRY(read_list(node, "output_shape", 1, &params.dimensions, params.output_size));
    APN_TRY(read_pads(node, &params));
    APN_TRY(read_number(apn_attribute_int(node, "group", 1), 1, "group", &params.groups));
    APN_TRY(read_number(apn_attribute_int(node, "p", 2), 1, "p", &params.power));
    return apn_keep_params(graph, node, &params, sizeof params);
}

/* `span` bounds every position that a kernel computes, so that those fit an int too. */
static apunn_status finish_fit(int64_t input, int64_t output, int64_t before, int64_t after,
                               int64_t span, apn_window_fit *fit)
{
    if (input < 1 || output < 1) {
        return apn_fail(APUNN_ERROR_SHAPE, "a height or width of %" PRId64 " is too small", input);
    }
    if (output > INT32_MAX || span > INT32_MAX) {
        return apn_fail(APUNN_ERROR_LIMIT, "the padded height or width is too large");
    }

    *fit = (apn_window_fit){(int)output, (int)before, (int)after};
    return APUNN_OK;
}

apunn_status apn_window_slide(const apn_window *window, int axis, int64_t input,
                              apn_window_fit *fit)
{
    int64_t stride = window->stride[axis];
    int64_t before = window->pad_before[axis];
    int64_t after = window->pad_after[axis];
    int64_t output;

    if (window->even && (input + before + after) % 2) {
        return apn_fail(APUNN_ERROR_SHAPE, "the slices before it need an even height and width");
    }
    if (window->padding != APN_PAD_EXPLICIT) {
        output = APN_DIVIDE_UP(input, stride);
        int64_t total = APN_MAX((output - 1) * stride + apn_window_length(window, axis) - input, 0);
        before = window->padding == APN_PAD_SAME_UPPER ? total / 2 : total - total / 2;
        after = total - before;
    } else {
        int64_t room = input + before + after - apn_window_length(window, axis);
        room += window->ceil_mode ? stride - 1 : 0;
        output = room < 0 ? 0 : room / stride + 1;

        /* Rounding up never adds a window that starts past the input. */
        output -= window->ceil_mode && (output - 1) * stride >= input + before;
    }
    return finish_fit(input, output, before, after, input + before + after + stride, fit);
}

apunn_status apn_window_spread(const apn_window *window, int axis, int64_t input,
                               int output_padding, int output_size, apn_window_fit *fit)
{
    int64_t stride = window->stride[axis];
    int64_t before = window->pad_before[axis];
    int64_t bounded = APN_MIN(input, INT64_C(1) << 32);
    int64_t whole = (bounded - 1) * stride + apn_window_length(window, axis) + output_padding;
    int64_t output = whole - before - window->pad_after[axis];

    if (output_size || window->padding != APN_PAD_EXPLICIT) {
        output = output_size ? output_size : bounded * stride;
        int64_t total = APN_MAX(whole - output, 0);
        before = window->padding == APN_PAD_SAME_UPPER ? total / 2 : total - total / 2;
    }
    return finish_fit(input, output, before, whole - output - before, whole, fit);
}

apunn_status apn_window_place(const apn_call *call, const apn_tensor *weights, bool transposed,
                              apn_windowing *placed, apn_tensor *shape)
{
    apn_window_params params = *(const apn_window_params *)call->node->params;
    if (weights) {
        APN_TRY(read_weights(weights, &params));
    }

    *shape = *apn_input(call, 0);
    APN_TRY(apn_expect_rank(shape, 2 + params.dimensions, 2 + params.dimensions));
    *placed = (apn_windowing){params.window, {1, 1}, {{.output = 1}, {.output = 1}}};

    for (int axis = 2 - params.dimensions; axis < 2; axis++) {
        int64_t *size = &shape->dims[params.dimensions + axis];
        apn_window_fit *fit = &placed->fit[axis];
        APN_TRY(transposed
                    ? apn_window_spread(&params.window, axis, *size, params.output_padding[axis],
                                        params.output_size[axis], fit)
                    : apn_window_slide(&params.window, axis, *size, fit));
        placed->input[axis] = (int)*size;
        *size = fit->output;
    }
    return APUNN_OK;
}

apn_span apn_window_inside(int64_t origin, int step, int count, int64_t size)
{
    if (origin >= 0 && origin + (int64_t)(count - 1) * step < size) {
        return (apn_span){0, count};
    }

    int64_t end = APN_MIN(apn_steps_between(origin, size, step), count);
    int64_t begin = APN_MIN(apn_steps_between(origin, 0, step), end);
    return (apn_span){(int)begin, (int)end};
}
