/* The inside of a tracker, shared by the files that follow faces and that name them. */
#ifndef APN_TRACKER_H
#define APN_TRACKER_H

#include "attention.h"

/* The tracker's time only goes forward, whatever the application's does. */
typedef struct apn_timeline {
    double now;
    double given;  /* for the latest frame */
    float usual;   /* step from frame to frame */
    bool was_long; /* the latest step that was given */
} apn_timeline;

/* A face as the application sees it, and what it points to. */
typedef struct apn_shown {
    apunn_tracked_face tracked;
    apunn_face face;
    apunn_point landmarks[APN_LANDMARKS];
    apn_track *track;
} apn_shown;

struct apunn_tracker {
    apunn_detector *detector;
    apunn_track_options options; /* of the latest frame */
    apn_timeline time;
    apn_attention attention;
    apn_looks looks;
    apn_tracks tracks;

    apn_buffer shown;
    size_t shown_count;
    size_t announced; /* of the ids that have left, those that the latest frame gave */
};

#endif
