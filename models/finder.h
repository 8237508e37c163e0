/* A finder runs the networks of one family of models, and lists the objects that they see. It is
 * the part of a detector that is the same for every task. */
#ifndef APN_FINDER_H
#define APN_FINDER_H

#include "candidates.h"
#include "picture.h"
#include "tensors.h"

enum { APN_MAX_NETWORKS = 3, APN_MAX_SCANNERS = 4, APN_MAX_OUTPUTS = 15 };

/* One look at a picture. Sizes are in its pixels. */
typedef struct apn_search {
    struct apn_finder *finder;
    apn_picture picture;
    float threshold, nms;
    float smallest; /* 0: as small as the family finds by default */
    float largest;  /* may be infinite */
    float leeway;   /* the share by which an object that is found may pass those two */
    bool native;    /* one pass, as the model's authors run it */
} apn_search;

/* The models that share a preprocessing and a way to decode their outputs. */
typedef struct apn_model_family {
    const char *name;
    size_t networks;
    size_t scanners;              /* runners of the first network; every other network has one */
    int point_count, value_count; /* of each candidate */
    float threshold, nms;         /* defaults */

    /* As in apunn_feed, and the same for every channel: */
    apunn_order order;
    apunn_filter filter;
    float mean, scale, fill;

    /* Says whether the models are of this family, and if so notes where their outputs are. */
    bool (*recognise)(apunn_model *const *models, size_t outputs[APN_MAX_OUTPUTS]);

    /* Leaves the objects in the finder's `found`, best first, in the picture's pixels. */
    apunn_status (*find)(const apn_search *search);
} apn_model_family;

/* All zeros is one that can be closed. An open one must not be moved. */
typedef struct apn_finder {
    const apn_model_family *family;
    size_t outputs[APN_MAX_OUTPUTS];
    apn_declared declared; /* of the first network */
    bool fixed_size;       /* it is known to run at no other size */

    apunn_runner *runners[APN_MAX_SCANNERS + APN_MAX_NETWORKS - 1]; /* the scanners come first */
    size_t runner_count;
    atomic_bool cancelled; /* the task clears it as each of its calls begins */

    apn_buffer converted[APN_MAX_OUTPUTS];
    apn_candidates found;
} apn_finder;

/* The first of `families`, which end with NULL, that has these models; or NULL. */
const apn_model_family *apn_recognise(apunn_model *const *models, size_t count,
                                      const apn_model_family *const *families,
                                      size_t outputs[APN_MAX_OUTPUTS]);

/* Tries the task's `families` in turn. `refusal` is the message for models of
 * none of them. Close the finder even if this fails. */
apunn_status apn_finder_open(apn_finder *finder, apunn_context *context, apunn_model *const *models,
                             size_t count, const apn_model_family *const *families,
                             const char *refusal);
void apn_finder_close(apn_finder *finder);

/* Leaves the objects of the sizes asked for in `found`, best first, in the frame's stored pixels.
 */
apunn_status apn_finder_search(const apn_search *search);

/* From any thread. */
void apn_finder_cancel(apn_finder *finder);

/* ---- For families ---------------------------------------------------------------------------- */

/* The family's preprocessing, with no size or crop yet. */
apunn_feed apn_finder_feed(const apn_finder *finder);

/* Fails if the search has been cancelled. */
apunn_status apn_finder_go_on(const apn_finder *finder);

/* Runs some of the finder's runners. */
apunn_status apn_finder_run(const apn_finder *finder, apunn_runner *const *runners, size_t count);

/* The values of what `recognise` noted as outputs[role], which must number `count`. */
apunn_status apn_finder_output(apn_finder *finder, const apunn_runner *runner, int role,
                               size_t count, const float **values);

#endif
