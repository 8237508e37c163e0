/* What the families of face detectors share, and what each must provide. */
#ifndef APN_DETECTOR_H
#define APN_DETECTOR_H

#include "candidates.h"
#include "tensors.h"
#include "view.h"

#include <stdatomic.h>
#include <stdbool.h>

enum { APN_MAX_NETWORKS = 3, APN_MAX_SCANNERS = 4, APN_MAX_OUTPUTS = 12 };

/* One call of apunn_detect, with the family's defaults filled in. */
typedef struct apn_search {
    apunn_detector *detector;
    apn_view view;
    apunn_detect_options options;
} apn_search;

typedef struct apn_family {
    const char *name;
    size_t networks;
    size_t scanners; /* runners of the first network; every other network has one */
    int landmark_count;
    float threshold, nms;

    /* Says whether the models are of this family, and if so notes where their outputs are. */
    bool (*recognise)(apunn_model *const *models, size_t outputs[APN_MAX_OUTPUTS]);

    /* Leaves the faces in the detector's `found`, best first, in the view's pixels. */
    apunn_status (*find)(const apn_search *search);
} apn_family;

extern const apn_family apn_yunet, apn_ultraface, apn_mtcnn;

struct apunn_detector {
    const apn_family *family;
    size_t outputs[APN_MAX_OUTPUTS];
    apn_declared declared; /* of the first network */
    bool fixed_size;       /* it has turned out to run at no other size */

    apunn_runner *runners[APN_MAX_SCANNERS + APN_MAX_NETWORKS - 1]; /* the scanners come first */
    size_t runner_count;
    atomic_bool cancelled;

    apn_buffer converted[APN_MAX_OUTPUTS];
    apn_candidates found;
    apn_buffer faces;
    size_t face_count;
};

/* Runs some of the detector's runners, and fails if the detection has been cancelled. */
apunn_status apn_detector_run(apunn_detector *detector, apunn_runner *const *runners, size_t count);

/* The values of what `recognise` noted as outputs[role], which must number `count`. */
static inline apunn_status apn_detector_output(apunn_detector *detector, const apunn_runner *runner,
                                               int role, size_t count, const float **values)
{
    return apn_output_floats(runner, detector->outputs[role], count, &detector->converted[role],
                             values);
}

#endif
