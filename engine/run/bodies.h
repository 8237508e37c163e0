/* Runs the bodies of If, Loop and Scan that have layers. Each is a small runner on the CPU, with a
 * plan, packed weights and memory of its own. */
#ifndef APN_BODIES_H
#define APN_BODIES_H

#include "graph/control/control.h"
#include "run/cpu_side.h"

typedef struct apn_bodies {
    apn_body_runner runner;
    const apn_cpu_side *outer; /* the model's own, whose budget the bodies share */
    const apn_figures *figures;
    struct apn_body_side **list; /* by a body's number; NULL for one without layers */
    int count;
    uint64_t bytes; /* that their plans take */
} apn_bodies;

/* The list is in the outer plan's memory. Zeroed bodies may be closed too. */
apunn_status apn_bodies_open(apn_bodies *bodies, apn_cpu_side *outer, const apn_figures *figures);
void apn_bodies_close(apn_bodies *bodies);

#endif
