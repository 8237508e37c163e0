/* Reads an output as a map of the network's input, and stretches it over a frame's pixels. */
#ifndef APN_MAPS_H
#define APN_MAPS_H

#include "tensors.h"
#include "viewer.h"

/* Of a declaration, a size that is left open is 0. */
typedef struct apn_map {
    int width, height, channels;
    bool channels_last;
} apn_map;

bool apn_has_proportions(int width, int height, int input_width, int input_height);

/* The sides are the two axes that have the input's proportions. Where that does not decide, the
 * order of the axes is the input's. False for a tensor of no fitting rank. */
bool apn_map_of(const apunn_tensor *output, int input_width, int input_height, bool channels_last,
                apn_map *map);

/* An output of the viewer's latest look. */
apunn_status apn_map_of_output(const apn_viewer *viewer, size_t index, apn_map *map);

/* Whether a map is class indices, or the model may have cast such to floats. */
bool apn_may_be_classes(const apunn_model *model, const apunn_tensor *output, const apn_map *map);

/* Two neighbours in a map, as their part of a pixel's index, and the weight of the second. */
typedef struct apn_neighbours {
    size_t first, second;
    float weight;
} apn_neighbours;

/* Where a mask's columns and rows lie in a map. It keeps its memory; all zeros is an empty one. */
typedef struct apn_enlargement {
    const apn_neighbours *columns, *rows;
    apn_buffer neighbours, pixels;
} apn_enlargement;

/* For the stored pixels of `mask`, which gets the enlargement's `pixels`, not yet filled. */
apunn_status apn_enlargement_open(apn_enlargement *enlargement, const apn_viewer *viewer,
                                  const apn_map *map, apunn_mask *mask);
void apn_enlargement_free(apn_enlargement *enlargement);

/* Bilinear. A pixel's value is at its index times `step`. */
static inline float apn_between(const float *values, size_t step, apn_neighbours column,
                                apn_neighbours row)
{
    float a = values[(row.first + column.first) * step];
    float b = values[(row.first + column.second) * step];
    float c = values[(row.second + column.first) * step];
    float d = values[(row.second + column.second) * step];
    float near = a + (b - a) * column.weight;

    return near + (c + (d - c) * column.weight - near) * row.weight;
}

#endif
