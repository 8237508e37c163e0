/* Ordering indices by their scores, in the caller's memory alone: qsort allocates.
 * NaN is the best score of all, and of two equal scores the one with the lower index is better. */
#ifndef APN_BEST_FIRST_H
#define APN_BEST_FIRST_H

#include <stddef.h>

/* A heap of `count` indices into `scores`, for a caller who may want only the best few. */
typedef struct apn_best_first {
    const float *scores;
    size_t *indices;
    size_t count;
} apn_best_first;

apn_best_first apn_best_first_start(const float *scores, size_t *indices, size_t count);

/* Takes the best index out of the heap, which leaves indices[count] free. */
size_t apn_best_first_take(apn_best_first *heap);

void apn_sort_best_first(const float *scores, size_t *indices, size_t count);

/* Turns an array of indices back to front. */
void apn_reverse_indices(size_t *indices, size_t count);

#endif
