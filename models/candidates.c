/* Collects possible faces and thins them out. */
#include "candidates.h"

#include "base/numbers.h"

#include <string.h>

/* Enough that people walking into view do not make a kiosk allocate. */
enum { USUAL_CANDIDATES = 1024 };

apunn_status apn_candidates_add(apn_candidates *list, const apn_candidate *candidate)
{
    size_t room = APN_MAX(list->count + 1, USUAL_CANDIDATES);
    APN_TRY(apn_buffer_grow(&list->storage, room, sizeof *candidate));

    list->items = list->storage.data;
    list->items[list->count++] = *candidate;
    return APUNN_OK;
}

apunn_status apn_candidates_suppress(apn_candidates *list, size_t first, apn_suppression rule)
{
    size_t count = list->count - first;
    if (count == 0) {
        return APUNN_OK;
    }

    size_t bytes_each = sizeof(size_t) + sizeof(apn_candidate) + sizeof(apunn_box) + sizeof(float);
    APN_TRY(apn_buffer_reserve(&list->scratch, APN_MAX(count, USUAL_CANDIDATES), bytes_each));

    size_t *kept = list->scratch.data;
    apn_candidate *copies = (apn_candidate *)(kept + count);
    apunn_box *boxes = (apunn_box *)(copies + count);
    float *scores = (float *)(boxes + count);

    memcpy(copies, list->items + first, count * sizeof *copies);
    for (size_t i = 0; i < count; i++) {
        boxes[i] = rule.outline ? rule.outline(copies[i].box) : copies[i].box;
        scores[i] = copies[i].score;
    }

    size_t survivors = apn_suppress(boxes, scores, count, rule.overlap, rule.measure, kept);
    for (size_t i = 0; i < survivors; i++) {
        list->items[first + i] = copies[kept[i]];
    }
    list->count = first + survivors;
    return APUNN_OK;
}

void apn_candidates_free(apn_candidates *list)
{
    apn_buffer_free(&list->storage);
    apn_buffer_free(&list->scratch);
    *list = (apn_candidates){0};
}
