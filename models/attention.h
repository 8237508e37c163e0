/* Decides where to look in each frame: at the known faces, where the picture has changed, and
 * slowly everywhere else. */
#ifndef APN_ATTENTION_H
#define APN_ATTENTION_H

#include "change.h"
#include "tracks.h"

enum { APN_DISMISSALS = 32 };

/* Something doubtful that has had its look. */
typedef struct apn_dismissal {
    apunn_box box;
    float score;
    double until;
} apn_dismissal;

/* All zeros is one that starts afresh. */
typedef struct apn_attention {
    apn_change change;
    bool has_started; /* clear it when the picture's geometry changes */
    bool must_scan;   /* all of the next frame */
    double afar_due;  /* infinite while no change waits for a look from afar */
    double afar_looked;
    double swept; /* when the latest stripe was */
    int stripe;   /* to be swept next */

    apn_dismissal dismissals[APN_DISMISSALS];
    unsigned next_dismissal;
} apn_attention;

/* Leaves the frame's sightings in `looks`. The tracks must have been advanced. */
apunn_status apn_attention_look(apn_attention *attention, apn_looks *looks, apn_tracks *tracks,
                                const apn_moment *moment);

#endif
