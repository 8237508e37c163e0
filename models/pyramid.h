/* Finds objects of every size with a single-shot network that sees only a range of sizes. */
#ifndef APN_PYRAMID_H
#define APN_PYRAMID_H

#include "scan.h"

/* Sizes are in the pixels of the network's input. */
typedef struct apn_pyramid {
    float reliable;  /* the smallest object that it finds nearly always */
    float largest;   /* the largest object that it is trusted with */
    int multiple;    /* of its input's sides */
    bool fixed_size; /* it must be run at its declared size, even if another would run */
    bool stretch;    /* at a fixed size, it expects the whole picture stretched and not padded */
    apunn_box (*compared)(apunn_box box); /* as in apn_likeness */
} apn_pyramid;

/* Runs every pass that the search calls for, and leaves one candidate for each object. */
apunn_status apn_pyramid_find(const apn_pyramid *pyramid, apn_scan scan);

#endif
