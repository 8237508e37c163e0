/* Measures of a box. */
#ifndef APN_BOXES_H
#define APN_BOXES_H

#include "apunn.h"
#include "base/outline.h"

#include <math.h>

static inline apn_outline apn_outline_of(apunn_box box)
{
    return (apn_outline){box.x, box.y, box.x + box.width, box.y + box.height,
                         box.width * box.height};
}

/* The longer side, which is what every limit on an object's size means. */
static inline float apn_box_size(apunn_box box)
{
    return APN_MAX(box.width, box.height);
}

static inline apunn_point apn_box_centre(apunn_box box)
{
    return (apunn_point){box.x + box.width / 2, box.y + box.height / 2};
}

/* Suppression leaves out a box that is not finite, or whose score is not a number. */
static inline bool apn_can_be_ranked(apunn_box box, float score)
{
    return isfinite(box.x + box.y + box.width + box.height) && !isnan(score);
}

#endif
