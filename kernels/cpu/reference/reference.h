/* The plain version of every kernel: one output element at a time, in double precision. It says
 * what the fast kernels mean, and the tests compare them with it. The library does not link it. */
#ifndef APN_REFERENCE_H
#define APN_REFERENCE_H

#include "graph/layer.h"

/* Inputs are dense [image][y][x][channel], whatever layout the fast kernel reads. */
typedef struct apn_reference {
    const apn_layer *layer;
    const apn_geometry *geometry;
    const float *inputs[APN_LAYER_INPUTS];
} apn_reference;

typedef struct apn_place {
    int image, y, x, channel;
} apn_place;

double apn_reference_output(const apn_reference *call, apn_place place);

#endif
