/* Collects candidates and thins them out. */
#include "candidates.h"

#include "base/best_first.h"
#include "base/suppression.h"

#include <string.h>

/* Enough that people walking into view do not make a kiosk allocate. */
enum { USUAL_CANDIDATES = 1024 };

apunn_status apn_candidates_add(apn_candidates *list, apn_candidate **added)
{
    size_t room = APN_MAX(list->count + 1, USUAL_CANDIDATES);
    APN_TRY(apn_buffer_grow(&list->storage, room, apn_candidate_bytes(list)));

    list->count++;
    *added = apn_candidate_at(list, list->count - 1);
    memset(*added, 0, apn_candidate_bytes(list));
    return APUNN_OK;
}

void apn_candidate_transform(const apn_candidates *list, apn_candidate *candidate,
                             const apunn_transform *transform)
{
    candidate->box = apunn_transform_box(transform, candidate->box);
    for (int i = 0; i < list->point_count; i++) {
        candidate->points[i] = apunn_transform_point(transform, candidate->points[i]);
    }
}

apunn_status apn_candidates_copy(apn_candidates *target, const apn_candidates *source)
{
    size_t bytes = apn_candidate_bytes(source);
    APN_TRY(apn_buffer_reserve(&target->storage, APN_MAX(source->count, USUAL_CANDIDATES), bytes));

    target->point_count = source->point_count;
    target->value_count = source->value_count;
    target->count = source->count;
    if (source->count > 0) {
        memcpy(target->storage.data, source->storage.data, source->count * bytes);
    }
    return APUNN_OK;
}

void apn_candidates_keep(apn_candidates *list, size_t index, size_t *kept)
{
    assert(*kept <= index);

    memmove(apn_candidate_at(list, *kept), apn_candidate_at(list, index),
            apn_candidate_bytes(list));
    ++*kept;
}

/* The candidates of one suppression, which it numbers from 0. */
typedef struct rivals {
    apn_candidates *list;
    size_t first;
    apn_likeness likeness;
} rivals;

static apn_candidate *rival(const rivals *all, size_t index)
{
    return apn_candidate_at(all->list, all->first + index);
}

static apn_outline outline_of_rival(const void *boxes, size_t index)
{
    const rivals *all = boxes;
    apunn_box box = rival(all, index)->box;
    return apn_outline_of(all->likeness.compared ? all->likeness.compared(box) : box);
}

/* Writes the indices of those that can be ranked, class by class, and returns their number. */
static size_t group_by_class(const rivals *all, float *keys, size_t *indices)
{
    size_t count = 0;
    bool is_one_class = true;

    for (size_t i = 0; i < all->list->count - all->first; i++) {
        const apn_candidate *candidate = rival(all, i);
        keys[i] = (float)candidate->class_index;
        is_one_class &= keys[i] == keys[0];

        if (apn_can_be_ranked(candidate->box, candidate->score)) {
            indices[count++] = i;
        }
    }

    if (!is_one_class) {
        apn_sort_best_first(keys, indices, count);
    }
    return count;
}

static apunn_status suppress_each_class(const apn_suppression *job, size_t *indices, size_t *count)
{
    const rivals *all = job->boxes;
    size_t survivors = 0;
    size_t classes = 0;

    for (size_t start = 0, end = 0; start < *count; start = end, classes++) {
        int class_index = rival(all, indices[start])->class_index;
        while (end < *count && rival(all, indices[end])->class_index == class_index) {
            end++;
        }

        size_t in_class = end - start;
        APN_TRY(apn_suppress(job, indices + start, &in_class));
        memmove(indices + survivors, indices + start, in_class * sizeof *indices);
        survivors += in_class;
    }

    if (classes > 1) {
        apn_sort_best_first(job->scores, indices, survivors);
    }
    *count = survivors;
    return APUNN_OK;
}

apunn_status apn_candidates_suppress(apn_candidates *list, size_t first, apn_likeness likeness)
{
    assert(first <= list->count);

    /* The tree's memory then holds the survivors while they change places. */
    size_t capacity = APN_ROUND_UP(APN_MAX(list->count - first, USUAL_CANDIDATES), 2);
    size_t bytes = apn_candidate_bytes(list);
    APN_TRY(
        apn_buffer_reserve(&list->scratch, capacity,
                           sizeof(size_t) + sizeof(float) + APN_MAX(bytes, APN_BOX_TREE_BYTES)));
    size_t *indices = list->scratch.data;
    float *scores = (float *)(indices + capacity);
    char *spare = (char *)(scores + capacity);

    rivals all = {list, first, likeness};
    size_t count = group_by_class(&all, scores, indices);
    for (size_t i = 0; i < count; i++) {
        scores[indices[i]] = rival(&all, indices[i])->score;
    }

    apn_suppression job = {.boxes = &all,
                           .outline = outline_of_rival,
                           .scores = scores,
                           .capacity = list->count - first,
                           .overlap = likeness.overlap,
                           .measure = likeness.measure,
                           .most = count,
                           .scratch = spare,
                           .cancelled = list->cancelled};
    APN_TRY(suppress_each_class(&job, indices, &count));

    for (size_t i = 0; i < count; i++) {
        memcpy(spare + i * bytes, rival(&all, indices[i]), bytes);
    }
    if (count > 0) {
        memcpy(rival(&all, 0), spare, count * bytes);
    }
    list->count = first + count;
    return APUNN_OK;
}

void apn_candidates_free(apn_candidates *list)
{
    apn_buffer_free(&list->storage);
    apn_buffer_free(&list->scratch);
    list->count = 0;
}
