/* Overlap and non-maximum suppression for an application's own boxes. */
#include "boxes.h"

#include "apunn_vision.h"
#include "base/float_mode.h"
#include "base/suppression.h"

float apunn_box_overlap(apunn_box a, apunn_box b)
{
    APN_GUARD_FLOAT_MODE;
    volatile float overlap = apn_overlap(apn_outline_of(a), apn_outline_of(b), APN_OVER_UNION);
    return overlap;
}

static apn_outline outline_at(const void *boxes, size_t index)
{
    return apn_outline_of(((const apunn_box *)boxes)[index]);
}

size_t apunn_nms(const apunn_box *boxes, const float *scores, size_t count, float overlap,
                 size_t *kept)
{
    APN_GUARD_FLOAT_MODE;
    size_t survivors = 0;
    for (size_t i = 0; i < count; i++) {
        if (apn_can_be_ranked(boxes[i], scores[i])) {
            kept[survivors++] = i;
        }
    }

    apn_suppression job = {.boxes = boxes,
                           .outline = outline_at,
                           .scores = scores,
                           .capacity = count,
                           .overlap = APN_MAX(overlap, 0),
                           .measure = APN_OVER_UNION,
                           .most = count};
    return apn_suppress(&job, kept, &survivors) == APUNN_OK ? survivors : 0;
}
