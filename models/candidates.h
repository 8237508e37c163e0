/* A list of possible faces that keeps its memory from frame to frame. */
#ifndef APN_CANDIDATES_H
#define APN_CANDIDATES_H

#include "base/memory.h"
#include "boxes.h"

enum { APN_LANDMARKS = 5 };

typedef struct apn_candidate {
    apunn_box box;
    float score;
    int level;      /* of the pyramid, from 0 for the finest */
    float shift[4]; /* MTCNN's pending correction of the left, top, right and bottom edges */
    apunn_point landmarks[APN_LANDMARKS];
} apn_candidate;

/* All zeros is an empty one. */
typedef struct apn_candidates {
    apn_candidate *items;
    size_t count;
    apn_buffer storage, scratch;
} apn_candidates;

typedef struct apn_suppression {
    float overlap;
    apn_measure measure;
    apunn_box (*outline)(apunn_box box); /* gives the box to compare; NULL: the box itself */
} apn_suppression;

apunn_status apn_candidates_add(apn_candidates *list, const apn_candidate *candidate);

/* Of the candidates from `first` on, leaves those that survive, best first. */
apunn_status apn_candidates_suppress(apn_candidates *list, size_t first, apn_suppression rule);
void apn_candidates_free(apn_candidates *list);

/* A face's size, as min_face and max_face mean it. */
static inline float apn_face_size(apunn_box box)
{
    return box.width > box.height ? box.width : box.height;
}

#endif
