/* Shows parts of a picture to a detector's first network, a few at a time on the same runners. */
#ifndef APN_SCAN_H
#define APN_SCAN_H

#include "detector.h"

/* One run of the network. Boxes and sizes are in the view's pixels. */
typedef struct apn_pass {
    apunn_box crop;
    int width, height; /* of the network's input */
    int level;
    double scale; /* of the level, before any rounding of sizes */

    /* The faces that it answers for: */
    float left, top, right, bottom; /* of their centres */
    float smallest, largest;
} apn_pass;

/* Adds the candidates of a pass that has run. */
typedef apunn_status (*apn_decode)(const apn_search *search, const apunn_runner *runner,
                                   const apn_pass *pass);

/* Set the first three members, and the rest to zero. */
typedef struct apn_scan {
    const apn_search *search;
    apn_decode decode;
    apunn_feed feed;

    apn_pass waiting[APN_MAX_SCANNERS];
    size_t first, count; /* the scanners that the waiting passes are on */
} apn_scan;

/* Queues a pass, and runs the queue when it is full. */
apunn_status apn_scan_add(apn_scan *scan, const apn_pass *pass);

/* Runs what is left in the queue. */
apunn_status apn_scan_finish(apn_scan *scan);

#endif
