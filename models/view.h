/* A frame's region, turned upright: the space in which the models look and answer. */
#ifndef APN_VIEW_H
#define APN_VIEW_H

#include "base/status.h"

typedef struct apn_view {
    const apunn_frame *frame;
    int width, height;
    apunn_transform to_stored, from_stored;
} apn_view;

/* Checks the frame, which must outlive the view. */
apunn_status apn_view_open(const apunn_frame *frame, apn_view *view);

#endif
