/* A frame's region, turned upright and stretched until its pixels are square: the space in which
 * the models look and answer. */
#ifndef APN_PICTURE_H
#define APN_PICTURE_H

#include "base/status.h"

typedef struct apn_picture {
    apunn_frame frame; /* a copy, with every member that this version has, and its region set */
    int width, height;
    apunn_transform to_stored, from_stored;
} apn_picture;

/* Checks the frame. */
apunn_status apn_picture_open(const apunn_frame *frame, apn_picture *picture);

/* The middle, with this fraction of each side. */
apunn_box apn_picture_centre(const apn_picture *picture, float fraction);

/* Makes a box of the picture, enlarged `zoom` times, the whole of it. What lies around the box
 * stays in the frame, and is seen by a crop that overhangs. */
apunn_status apn_picture_zoom(apn_picture *picture, apunn_box box, float zoom);

#endif
