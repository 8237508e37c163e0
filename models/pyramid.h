/* Finds faces of every size with a single-shot network that sees only a range of sizes. */
#ifndef APN_PYRAMID_H
#define APN_PYRAMID_H

#include "scan.h"

/* Sizes are in the pixels of the network's input. */
typedef struct apn_pyramid {
    float reliable; /* the smallest face that it finds nearly always */
    float largest;  /* the largest face that it is trusted with */
    int multiple;   /* of its input's sides */
    bool stretch;   /* at a fixed size, it expects the whole picture stretched rather than padded */
} apn_pyramid;

/* Runs every pass that the search's options call for. */
apunn_status apn_pyramid_scan(const apn_pyramid *pyramid, apn_scan *scan);

/* Adds a candidate that is in the input's pixels, if its pass answers for it. */
apunn_status apn_pyramid_add(const apn_search *search, const apn_pass *pass,
                             apn_candidate *candidate);

/* Leaves one candidate for each face. */
apunn_status apn_pyramid_merge(const apn_search *search, apunn_box (*outline)(apunn_box));

#endif
