/* Windows along one axis, with a transposed convolution as several ordinary ones. */
#ifndef APN_CPU_WINDOW_H
#define APN_CPU_WINDOW_H

#include "cpu/method.h"

/* How many of 0, step, 2 step, ... are below `limit`. The usual steps need no division. */
static inline int apn_steps_below(int64_t limit, int step)
{
    if (limit <= 0) {
        return 0;
    }
    int last = (int)APN_MIN(limit, INT32_MAX) - 1;
    return (step <= 2 ? last >> (step - 1) : last / step) + 1;
}

/* Outputs that use the same taps of the filter. Only a transposed convolution has more than one
 * subgrid: one for each remainder of its stride. */
typedef struct apn_subgrid {
    apn_window_axis axis;
    int first, step;         /* the axis's output i is the layer's first + i step */
    int first_tap, tap_step; /* and its tap j is the filter's first_tap + j tap_step */
} apn_subgrid;

/* `direction` is APN_Y or APN_X. */
static inline int apn_subgrid_count(const apn_layer *layer, const apn_geometry *geometry,
                                    int direction)
{
    int outputs = direction == APN_Y ? geometry->output.height : geometry->output.width;
    return layer->kind == APN_LAYER_CONV_TRANSPOSE
               ? APN_MIN(layer->window.stride[direction], outputs)
               : 1;
}

void apn_subgrid_at(apn_subgrid *subgrid, const apn_layer *layer, const apn_geometry *geometry,
                    int direction, int index);

/* The subgrid's outputs that lie among the layer's `outputs`. */
apn_span apn_subgrid_within(const apn_subgrid *subgrid, apn_span outputs);

/* Points `row` at the input rows under output `index` of `y`, and returns their taps. */
apn_span apn_window_row_at(apn_window_row *row, const apn_rows *input, int image,
                           const apn_window_axis *y, int index);

#endif
