/* Shows parts of a picture to a finder's first network, a few at a time on the same runners. */
#ifndef APN_SCAN_H
#define APN_SCAN_H

#include "finder.h"

/* One run of the network. Boxes and sizes are in the picture's pixels. */
typedef struct apn_pass {
    apunn_box crop;
    int width, height; /* of the network's input */
    int level;
    double scale; /* of the level, before any rounding of sizes */

    /* The objects that it answers for: */
    float left, top, right, bottom; /* of their centres */
    float smallest, largest;
} apn_pass;

/* Adds the candidates of a pass that has run, in the pixels of the network's input. */
typedef apunn_status (*apn_decode)(const apn_search *search, const apunn_runner *runner,
                                   const apn_pass *pass);

/* It moves what `decode` adds to the picture's pixels, and drops what the pass does not answer for.
 * Until the first pass is added, a family may change the first four members. */
typedef struct apn_scan {
    const apn_search *search;
    apn_decode decode;
    apunn_feed feed;
    bool decodes_to_picture; /* the candidates are to be left as they are */

    apn_pass waiting[APN_MAX_SCANNERS];
    size_t first, count; /* the scanners that the waiting passes are on */
} apn_scan;

apn_scan apn_scan_begin(const apn_search *search, apn_decode decode);

/* Queues a pass, and runs the queue when it is full. */
apunn_status apn_scan_add(apn_scan *scan, const apn_pass *pass);

/* Runs what is left in the queue. */
apunn_status apn_scan_finish(apn_scan *scan);

#endif
