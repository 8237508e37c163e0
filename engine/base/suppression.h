/* Greedy non-maximum suppression, for the detectors, apunn_nms and ONNX's operator alike. */
#ifndef APN_SUPPRESSION_H
#define APN_SUPPRESSION_H

#include "base/box_tree.h"
#include "base/status.h"

/* Boxes and scores have indices below `capacity`. */
typedef struct apn_suppression {
    const void *boxes;
    apn_outline (*outline)(const void *boxes, size_t index);
    const float *scores;
    size_t capacity;

    float overlap; /* the most that two survivors have; from 0 */
    apn_measure measure;
    size_t most; /* survivors */

    /* APN_BOX_TREE_BYTES for each index, which are touched only if many boxes survive. If this is
     * NULL they are then allocated, and should that fail the work is only slower. */
    void *scratch;
    const atomic_bool *cancelled; /* may be NULL */
} apn_suppression;

/* Of the `*count` indices, leaves those whose boxes overlap no better survivor by too much, in the
 * order of base/best_first.h. It fails only by being cancelled. */
apunn_status apn_suppress(const apn_suppression *job, size_t *indices, size_t *count);

#endif
