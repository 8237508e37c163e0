/* The resampling filter along one axis, as a table of weights. */
#ifndef APN_TAPS_H
#define APN_TAPS_H

#include "base/memory.h"

/* Samples [offset, offset + extent) of the input show the stored coordinates from `start` to
 * `start + length`. The length is negative where the picture is flipped. */
typedef struct apn_frame_axis {
    double start, length;
    int offset, extent;
    int low, high; /* the stored pixels that may be read: [low, high) */
} apn_frame_axis;

/* The stored coordinate of a position in the input. Dividing last keeps whole results exact. */
static inline double apn_axis_at(const apn_frame_axis *axis, double position)
{
    return axis->start + (position - axis->offset) * axis->length / axis->extent;
}

/* Sample `begin + i` is the sum of `width` stored pixels from `first[i]` on, all of which may be
 * read, times the weights from `weights[i * width]` on. `first` never changes direction. */
typedef struct apn_tap_table {
    int begin, end; /* the samples whose centre is on the picture; the others show the fill */
    int width;
    int direction; /* 1 or -1 if the samples are just consecutive pixels; otherwise 0 */
    int *first;
    float *weights;
} apn_tap_table;

apunn_status apn_taps_build(apn_region *region, const apn_frame_axis *axis, apunn_filter filter,
                            apn_tap_table *taps);

#endif
