/* The people that a tracker knows to be there: which sighting is whose, and who arrives or leaves.
 * Boxes are in the picture's pixels, and times are the tracker's own. */
#ifndef APN_TRACKS_H
#define APN_TRACKS_H

#include "looks.h"
#include "motion.h"

/* Who a track is, as far as apunn_tracker_identify has found out. */
typedef struct apn_identity {
    int person, announced; /* -1: nobody */
    float similarity;
    double due;      /* the next check */
    bool is_doubted; /* it may have passed to another face since the last check */
} apn_identity;

/* What is done about a track in this frame. */
typedef enum apn_care {
    APN_PASS_OVER, /* it is out of sight, or has lately failed to be verified */
    APN_REST,      /* nothing has changed there */
    APN_COAST,     /* it has moved as expected */
    APN_FOLLOW
} apn_care;

typedef struct apn_track {
    uint64_t id; /* 0 until it has arrived */
    apn_motion motion;
    apn_sighting latest;
    float thumbnail[APN_THUMBNAIL_VALUES]; /* of its recent views */
    int sightings;                         /* so far, counted up to a few */
    int misses;                            /* frames since the latest */

    double seen;       /* the latest sighting */
    double convincing; /* the latest that scored well */
    double looked;     /* at its place, with or without success */
    double covered;    /* when it was last behind another */

    apn_closeness closeness; /* of the look that it takes */
    apn_care care;
    bool has_arrived; /* in this frame */
    bool is_taken;    /* by a sighting of this frame */
    float best_quality;
    apn_identity identity;
} apn_track;

/* All zeros is an empty one. Tracks stay in the order in which they began. */
typedef struct apn_tracks {
    apn_buffer list;
    size_t count;
    uint64_t last_id;
    apn_buffer left; /* the ids that have ended and are to be announced */
    size_t left_count;
    apn_buffer pairs, costs, order;
} apn_tracks;

static inline apn_track *apn_track_at(const apn_tracks *tracks, size_t index)
{
    assert(index < tracks->count);
    return (apn_track *)tracks->list.data + index;
}

/* A frame, as tracks need to know it. */
typedef struct apn_moment {
    double now;
    float step; /* since the frame before */
    float patience;
    size_t most_tracks;
} apn_moment;

/* Moves each track to where it is expected. */
void apn_tracks_advance(apn_tracks *tracks, const apn_moment *moment);

/* Gives each sighting to a track or starts one, and ends those that have been missed too long. */
apunn_status apn_tracks_update(apn_tracks *tracks, apn_looks *looks, const apn_moment *moment);

/* Everybody leaves. */
void apn_tracks_end(apn_tracks *tracks);
void apn_tracks_free(apn_tracks *tracks);

#endif
