/* The plain version of every kernel: one output element at a time, in double precision. It says
 * what the fast kernels mean, and the tests compare them with it. */
#ifndef APN_REFERENCE_H
#define APN_REFERENCE_H

#include "graph/layer.h"

#include <math.h>

/* One element of any format, from and to the number that it stands for. */
void store_number(void *elements, size_t index, apn_number_format format, float value);
float load_number(const void *elements, size_t index, apn_number_format format);

static inline bool is_same_number(double a, double b)
{
    return a == b || (isnan(a) && isnan(b));
}

/* Inputs are dense floats, [image][y][x][channel], whatever the layout and the format that the fast
 * kernel reads. */
typedef struct apn_reference {
    const apn_layer *layer;
    const apn_geometry *geometry;
    const float *inputs[APN_LAYER_INPUTS];
} apn_reference;

typedef struct apn_place {
    int image, y, x, channel;
} apn_place;

/* After the activation. Only CONVERT's is rounded to the layer's format. */
double apn_reference_output(const apn_reference *call, apn_place place);

/* Whether `actual`, which the layer's format holds, may be stored for that output by a kernel whose
 * arithmetic is good to `tolerance`. A byte must be the right one, or its neighbour near a tie,
 * after the layer's table if it has one. */
bool is_fair_output(const apn_layer *layer, double actual, double expected, double tolerance);

#endif
