/* A viewer shows a whole picture to a network once, as its description says. It is the part that an
 * object detector and a segmenter have in common. */
#ifndef APN_VIEWER_H
#define APN_VIEWER_H

#include "description/description.h"
#include "picture.h"

/* All zeros is one that can be closed. */
typedef struct apn_viewer {
    apn_description *description;
    apunn_runner *runner;
    apunn_model *model; /* the runner keeps it alive */
    apn_buffer pixels;  /* for an input without a batch axis */

    /* Of the latest look: */
    apn_picture picture;
    int width, height;         /* of the input */
    apunn_transform to_stored; /* from its pixels */
} apn_viewer;

/* Opens the runner for `description`, which is set. Close the viewer even if this fails. */
apunn_status apn_viewer_open(apn_viewer *viewer, apunn_context *context, apunn_model *model);
void apn_viewer_close(apn_viewer *viewer);

/* Runs the network. */
apunn_status apn_viewer_look(apn_viewer *viewer, const apunn_frame *frame);

/* Loads the model that apunn_model_find gives, for `open`, and puts its path before a failure. */
typedef apunn_status (*apn_open_task)(apunn_context *context, apunn_model *model,
                                      const apunn_overrides *overrides, void *handle);
apunn_status apn_open_named(apunn_context *context, const char *name,
                            const apunn_overrides *overrides, apn_open_task open, void *handle);

#endif
