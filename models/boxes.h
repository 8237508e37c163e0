/* Ranking by score and non-maximum suppression, in the caller's memory alone. */
#ifndef APN_BOXES_H
#define APN_BOXES_H

#include "apunn_vision.h"

typedef enum apn_measure {
    APN_OVER_UNION,  /* the intersection over the union */
    APN_OVER_SMALLER /* the intersection over the smaller box */
} apn_measure;

float apn_overlap(apunn_box a, apunn_box b, apn_measure measure);

/* Writes the indices of the scores that are numbers, best first and ties in their own order, and
 * returns how many. It stands in for qsort, which allocates. */
size_t apn_rank(const float *scores, size_t count, size_t *order);

/* As apunn_nms, with a choice of measure. */
size_t apn_suppress(const apunn_box *boxes, const float *scores, size_t count, float overlap,
                    apn_measure measure, size_t *kept);

#endif
