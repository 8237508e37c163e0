/* DetectionPostProcess, the end of an SSD: it decodes boxes and suppresses those that overlap.
 *
 * ONNX has no such operator, so it is not in the table, and an importer sets its params. Its inputs
 * are the encoded boxes [1, n, 4 or more], the scores [1, n, classes, after any background] and the
 * anchors [n, 4]. Both kinds of box are centre y, centre x, height and width. */
#ifndef APN_DETECTION_H
#define APN_DETECTION_H

#include "graph/op.h"

/* All are float32. A box is top, left, bottom and right. Rows that are not used hold zeros. */
enum {
    APN_DETECTED_BOXES,
    APN_DETECTED_CLASSES,
    APN_DETECTED_SCORES,
    APN_DETECTED_COUNT,
    APN_DETECTION_OUTPUTS
};

enum { APN_MAX_DETECTIONS = 1 << 20 };

/* The counts are from 1 to APN_MAX_DETECTIONS. */
typedef struct apn_detection_params {
    int classes, most;
    int most_per_class;  /* 0: all classes are suppressed together, each box by its best score */
    int classes_per_box; /* rows for each box that survives that */
    float least_score, overlap;
    float scales[4]; /* that the encoded boxes are divided by */
} apn_detection_params;

extern const apn_op apn_detection_op;

apn_tensor apn_detection_shape(const apn_detection_params *params, int output);

#endif
