/* Which rows and columns of its inputs a part of a layer's output needs. */
#include "graph/layer.h"

#include "base/numbers.h"

#include <assert.h>

static apn_span within(int64_t begin, int64_t end, int height)
{
    int first = (int)APN_CLAMP(begin, 0, height);
    return (apn_span){first, (int)APN_CLAMP(end, first, height)};
}

static apn_span under_window(const apn_window *window, int axis, int pad, int size,
                             apn_span outputs)
{
    int64_t stride = window->stride[axis];
    return within(outputs.begin * stride - pad,
                  (outputs.end - 1) * stride - pad + apn_window_length(window, axis), size);
}

static apn_span spread_rows(const apn_window *window, int pad, int height, apn_span rows)
{
    int64_t stride = window->stride[APN_Y];
    int64_t lowest = APN_MAX((int64_t)rows.begin + pad - apn_window_length(window, APN_Y) + 1, 0);
    int64_t end = APN_MAX((int64_t)rows.end + pad, 0);
    return within(APN_DIVIDE_UP(lowest, stride), APN_DIVIDE_UP(end, stride), height);
}

static int64_t row_above(const apn_sampling *sampling, int row, int height)
{
    int64_t position = APN_MAX(row * sampling->step + sampling->start, 0) / sampling->divisor;
    return APN_MIN(position, height - 1);
}

static apn_span resize_rows(const apn_sampling *sampling, bool linear, int height, apn_span rows)
{
    if (!linear) {
        return (apn_span){sampling->pixels[rows.begin], sampling->pixels[rows.end - 1] + 1};
    }
    return within(row_above(sampling, rows.begin, height),
                  row_above(sampling, rows.end - 1, height) + 2, height);
}

/* A mirror runs backwards, so to keep both ends growing every band holds all the rows that the
 * mirrors before and after it show. */
static apn_span pad_rows(apn_pad_mode mode, const apn_geometry *geometry, int height, apn_span rows)
{
    int before = geometry->pad_before[APN_Y];
    int begin = rows.begin - before;
    int end = rows.end - before;
    if (mode == APN_PAD_CONSTANT) {
        return within(begin, end, height);
    }

    bool mirrors = mode == APN_PAD_REFLECT;
    int latest_begin = height - 1 - (mirrors ? APN_MAX(geometry->pad_after[APN_Y], 0) : 0);
    int earliest_end = 1 + (mirrors ? APN_MAX(before, 0) : 0);
    return within(APN_MIN(begin, latest_begin), APN_MAX(end, earliest_end), height);
}

apn_span apn_layer_rows(const apn_layer *layer, const apn_geometry *geometry, int input,
                        apn_span rows)
{
    int height = geometry->input[input].height;
    int pad = geometry->pad_before[APN_Y];

    switch (layer->kind) {
    case APN_LAYER_CONV:
    case APN_LAYER_POOL:
        return input == 0 ? under_window(&layer->window, APN_Y, pad, height, rows) : rows;
    case APN_LAYER_CONV_TRANSPOSE:
        return spread_rows(&layer->window, pad, height, rows);
    case APN_LAYER_GLOBAL_POOL:
        return (apn_span){0, height};
    case APN_LAYER_BINARY:
    case APN_LAYER_STEPS:
    case APN_LAYER_RESCALE:
        return height == 1 ? (apn_span){0, 1} : rows;
    case APN_LAYER_RESIZE:
        assert(0 <= rows.begin && rows.begin < rows.end && rows.end <= geometry->output.height);
        return resize_rows(&geometry->sampling[APN_Y], layer->linear, height, rows);
    case APN_LAYER_PAD:
        return pad_rows(layer->pad.mode, geometry, height, rows);
    default:
        return rows;
    }
}

apn_span apn_layer_columns(const apn_layer *layer, const apn_geometry *geometry, int input,
                           apn_span columns)
{
    int width = geometry->input[input].width;
    if (apn_has_window(layer, input)) {
        return under_window(&layer->window, APN_X, geometry->pad_before[APN_X], width, columns);
    }
    return width == 1 ? (apn_span){0, 1} : columns;
}
