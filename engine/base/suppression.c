/* While few boxes have survived, each next best is compared with all of them. After that the rest
 * go into a tree, from which each survivor removes those that it suppresses. */
#include "base/suppression.h"

#include "base/best_first.h"
#include "base/memory.h"

#include <assert.h>

/* Comparing a box with this many costs about as much as its place in the tree. */
enum { FEW_SURVIVORS = 256 };

typedef struct thinning {
    const apn_suppression *job;
    apn_best_first waiting;
    size_t *end; /* of the indices; the survivors stand before it, the best last */
    size_t survivors;
    apn_outline first_survivors[FEW_SURVIVORS];
} thinning;

static bool is_cancelled(const apn_suppression *job)
{
    return job->cancelled && atomic_load_explicit(job->cancelled, memory_order_relaxed);
}

static bool goes_on(const thinning *state)
{
    return state->waiting.count > 0 && state->survivors < state->job->most &&
           !is_cancelled(state->job);
}

static void add_survivor(thinning *state, size_t index)
{
    state->survivors++;
    *(state->end - state->survivors) = index;
}

static bool is_suppressed(const thinning *state, apn_outline box)
{
    const apn_suppression *job = state->job;
    size_t first_count = APN_MIN(state->survivors, FEW_SURVIVORS);

    for (size_t i = 0; i < first_count; i++) {
        if (apn_outlines_meet(box, state->first_survivors[i]) &&
            apn_overlap(box, state->first_survivors[i], job->measure) > job->overlap) {
            return true;
        }
    }
    for (const size_t *index = state->end - state->survivors; index < state->end - first_count;
         index++) {
        if (apn_overlap(box, job->outline(job->boxes, *index), job->measure) > job->overlap) {
            return true;
        }
    }
    return false;
}

static void compare_with_all(thinning *state, size_t most_survivors)
{
    while (goes_on(state) && state->survivors < most_survivors) {
        size_t index = apn_best_first_take(&state->waiting);
        apn_outline box = state->job->outline(state->job->boxes, index);

        if (!is_suppressed(state, box)) {
            if (state->survivors < FEW_SURVIVORS) {
                state->first_survivors[state->survivors] = box;
            }
            add_survivor(state, index);
        }
    }
}

static void finish_in_tree(thinning *state, void *scratch)
{
    const apn_suppression *job = state->job;
    apn_box_tree tree = {
        .overlap = job->overlap, .measure = job->measure, .cancelled = job->cancelled};

    apn_box_tree_open(&tree, scratch, job->capacity);
    for (size_t i = 0; i < state->waiting.count; i++) {
        size_t index = state->waiting.indices[i];
        assert(index < job->capacity);
        apn_box_tree_add(&tree, job->outline(job->boxes, index), index);
    }
    apn_box_tree_arrange(&tree);

    for (size_t i = 0; i < FEW_SURVIVORS; i++) {
        apn_box_tree_remove_overlapping(&tree, state->first_survivors[i]);
    }

    while (goes_on(state)) {
        size_t index = apn_best_first_take(&state->waiting);
        if (!tree.removed[index]) {
            add_survivor(state, index);
            apn_box_tree_remove_overlapping(&tree, job->outline(job->boxes, index));
        }
    }
}

apunn_status apn_suppress(const apn_suppression *job, size_t *indices, size_t *count)
{
    assert(job->overlap >= 0 && *count <= job->capacity);
    if (*count == 0) {
        return APUNN_OK;
    }

    thinning state;
    state.job = job;
    state.waiting = apn_best_first_start(job->scores, indices, *count);
    state.end = indices + *count;
    state.survivors = 0;
    compare_with_all(&state, FEW_SURVIVORS);

    if (goes_on(&state)) {
        void *own = job->scratch ? NULL : apn_alloc_raw(job->capacity, APN_BOX_TREE_BYTES);
        if (job->scratch || own) {
            finish_in_tree(&state, own ? own : job->scratch);
        } else {
            compare_with_all(&state, SIZE_MAX);
        }
        apn_free(own);
    }

    apn_reverse_indices(indices, *count);
    *count = state.survivors;
    return is_cancelled(job) ? apn_fail(APUNN_ERROR_CANCELLED, "the suppression was cancelled")
                             : APUNN_OK;
}
