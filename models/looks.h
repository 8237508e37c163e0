/* Has a detector of any family look at parts of a picture, each at a scale of its own, and gathers
 * the faces that it sees in one frame. Boxes and sizes are in the picture's pixels. */
#ifndef APN_LOOKS_H
#define APN_LOOKS_H

#include "face.h"
#include "finder.h"
#include "quality.h"

typedef enum apn_look_kind {
    APN_LOOK_CLOSE,
    APN_LOOK_GLANCE,
    APN_LOOK_OVER,
    APN_LOOK_AFAR
} apn_look_kind;

typedef struct apn_look {
    apunn_box box;
    float zoom;              /* the network's pixels for each of the picture's */
    float smallest, largest; /* face that it is for */
    apn_look_kind kind;
} apn_look;

typedef struct apn_sighting {
    apunn_box box;
    float score;
    apunn_point landmarks[APN_LANDMARKS];
    float trust;   /* of two sightings of one face, the more trusted stays */
    int look;      /* the frame's looks count from 1; 0: it is repeated from an earlier frame */
    bool is_hint;  /* too small, weak or cut off to be believed without a close look */
    bool is_tried; /* at the scale of the full scan */
    bool is_taken; /* by a track */
    apn_appearance appearance;
} apn_sighting;

/* Set the first three members for each frame, and then call apn_looks_begin. */
typedef struct apn_looks {
    apn_search scan; /* the full scan, whose threshold is the least that keeps a track going */
    float sure;      /* the score of a face that needs no close look */
    float leeway;    /* the factor by which a face that is being followed may pass a size limit */

    float finest; /* the zoom of the full scan */
    float spent;  /* on this frame, in full scans */
    int look_count;
    apn_buffer sightings;
    size_t count;
} apn_looks;

static inline apn_sighting *apn_sighting_at(const apn_looks *looks, size_t index)
{
    assert(index < looks->count);
    return (apn_sighting *)looks->sightings.data + index;
}

apunn_status apn_looks_begin(apn_looks *looks);
void apn_looks_free(apn_looks *looks);

typedef enum apn_closeness {
    APN_GLANCE, /* gives a better hint */
    APN_TIGHT,  /* enough for an easy face that is where it was expected */
    APN_ROOMY,
    APN_LARGE,    /* for a hard one, such as a tilted head */
    APN_WIDE,     /* for a face that is not there */
    APN_VERIFYING /* shows a doubtful face as the full scan would */
} apn_closeness;

/* A look at one face. */
apn_look apn_look_at(const apn_looks *looks, apunn_box face, apn_closeness closeness);

/* A look for small and middling faces whose centres are in a box. It is as fine as the full scan
 * if that costs no more than `allowance`, and otherwise as fine as it takes to get hints. */
apn_look apn_look_over(const apn_looks *looks, apunn_box box, float allowance);

/* A look at the whole picture, for the faces that are too large for those. */
apn_look apn_look_from_afar(const apn_looks *looks);

/* In full scans. */
float apn_look_cost(const apn_looks *looks, const apn_look *look);

/* These add sightings, each of which may take the place of an earlier one of the same face. */
apunn_status apn_looks_take(apn_looks *looks, const apn_look *look);
apunn_status apn_looks_scan(apn_looks *looks);
apunn_status apn_looks_repeat(apn_looks *looks, const apn_sighting *sighting);

/* The most that a sighting other than a hint overlaps a box. */
float apn_looks_overlap(const apn_looks *looks, apunn_box box);

#endif
