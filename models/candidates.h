/* A list of the objects that a network may have seen, which keeps its memory from frame to frame.
 */
#ifndef APN_CANDIDATES_H
#define APN_CANDIDATES_H

#include "base/memory.h"
#include "boxes.h"

#include <assert.h>
#include <stdatomic.h>

typedef struct apn_candidate {
    apunn_box box;
    float score;
    int class_index;      /* from 0 */
    int level;            /* of the pyramid, from 0 for the finest */
    apunn_point points[]; /* they move with the box; the family's own values follow them */
} apn_candidate;

/* Set the first three members before the first addition, and the rest to zero. */
typedef struct apn_candidates {
    int point_count, value_count; /* of each candidate */
    const atomic_bool *cancelled; /* stops a suppression; may be NULL */

    size_t count; /* lower it to drop the last ones */
    apn_buffer storage, scratch;
} apn_candidates;

/* Which two candidates of one class are too alike for both to stay. */
typedef struct apn_likeness {
    float overlap;
    apn_measure measure;
    apunn_box (*compared)(apunn_box box); /* gives the box to compare; NULL: the box itself */
} apn_likeness;

static inline size_t apn_candidate_bytes(const apn_candidates *list)
{
    return sizeof(apn_candidate) + (size_t)list->point_count * sizeof(apunn_point) +
           (size_t)list->value_count * sizeof(float);
}

/* Valid until the next addition. */
static inline apn_candidate *apn_candidate_at(const apn_candidates *list, size_t index)
{
    assert(index < list->count);
    return (apn_candidate *)((char *)list->storage.data + index * apn_candidate_bytes(list));
}

/* Numbers that only the family understands, such as its points' scores or a mask's weights. */
static inline float *apn_candidate_values(const apn_candidates *list, apn_candidate *candidate)
{
    return (float *)(candidate->points + list->point_count);
}

/* Appends a candidate that is all zeros. */
apunn_status apn_candidates_add(apn_candidates *list, apn_candidate **added);

/* Maps the box and the points. */
void apn_candidate_transform(const apn_candidates *list, apn_candidate *candidate,
                             const apunn_transform *transform);

apunn_status apn_candidates_copy(apn_candidates *target, const apn_candidates *source);

/* For a loop that thins the list: moves a candidate to place `*kept`, and counts it. */
void apn_candidates_keep(apn_candidates *list, size_t index, size_t *kept);

/* Of the candidates from `first` on, leaves those that are like no better one, best first. */
apunn_status apn_candidates_suppress(apn_candidates *list, size_t first, apn_likeness likeness);
void apn_candidates_free(apn_candidates *list);

#endif
