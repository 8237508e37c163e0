/* A box by its edges, and how much two of them overlap. */
#ifndef APN_OUTLINE_H
#define APN_OUTLINE_H

#include "base/numbers.h"

#include <float.h>
#include <stdbool.h>

/* The area is given apart, since each way of describing a box rounds it in its own way. */
typedef struct apn_outline {
    float left, top, right, bottom, area;
} apn_outline;

typedef enum apn_measure {
    APN_OVER_UNION,  /* the intersection over the union */
    APN_OVER_SMALLER /* the intersection over the smaller box */
} apn_measure;

/* A box that is empty or infinite, or has a NaN, overlaps nothing. */
static inline bool apn_outline_is_solid(apn_outline box)
{
    return box.right > box.left && box.bottom > box.top && box.area > 0 && box.area <= FLT_MAX;
}

static inline bool apn_outlines_meet(apn_outline a, apn_outline b)
{
    return (a.left < b.right) & (b.left < a.right) & (a.top < b.bottom) & (b.top < a.bottom);
}

static inline float apn_shared_width(apn_outline a, apn_outline b)
{
    return APN_MIN(a.right, b.right) - APN_MAX(a.left, b.left);
}

static inline float apn_shared_height(apn_outline a, apn_outline b)
{
    return APN_MIN(a.bottom, b.bottom) - APN_MAX(a.top, b.top);
}

/* Even as rounded, it never falls as `shared` grows, nor rises as an area does. */
static inline float apn_overlap_of_areas(float shared, float a, float b, apn_measure measure)
{
    float whole = measure == APN_OVER_UNION ? a + b - shared : APN_MIN(a, b);

    /* Rounding may make what equal boxes share a little more than the whole. */
    return shared < whole ? shared / whole : 1;
}

/* From 0 to 1. */
static inline float apn_overlap(apn_outline a, apn_outline b, apn_measure measure)
{
    if (!apn_outlines_meet(a, b) || !apn_outline_is_solid(a) || !apn_outline_is_solid(b)) {
        return 0;
    }

    float shared = apn_shared_width(a, b) * apn_shared_height(a, b);
    return apn_overlap_of_areas(shared, a.area, b.area, measure);
}

#endif
