/* The probe: measures both processors on one specimen layer of each kernel family. */
#ifndef APN_PROBE_H
#define APN_PROBE_H

#include "run/context.h"

/* The status of a device that runs but computes wrongly. It never reaches a caller. */
#define APN_PROBE_REJECTED APUNN_ERROR_FORMAT

/* Replaces the guesses in `figures` by measurements: the CPU's, and the GPU's unless it is NULL. */
apunn_status apn_probe(apunn_context *context, apn_gpu *gpu, apn_figures *figures);

#endif
