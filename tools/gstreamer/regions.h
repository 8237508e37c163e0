/* Attaches results to a buffer as regions of interest. */
#ifndef GSTAPUNN_REGIONS_H
#define GSTAPUNN_REGIONS_H

#include "apunn_vision.h"

#include <gst/gst.h>

/* The buffer is writable, and holds the frame. `id` is 0 for a face that is not tracked. */
void add_face_region(GstBuffer *buffer, const apunn_frame *frame, const apunn_face *face,
                     uint64_t id);
void add_object_region(GstBuffer *buffer, const apunn_frame *frame, const apunn_object *object);

#endif
