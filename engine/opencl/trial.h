/* One layer set up by itself on a device, to be measured. */
#ifndef APN_TRIAL_H
#define APN_TRIAL_H

#include "opencl/device.h"

typedef struct apn_trial {
    const apn_layer *layer;
    apn_geometry geometry;
    bool main_only; /* spares building the programs for small maps */

    apn_gpu_layer *prepared;
    apn_gpu_queue *queue;
    apn_gpu_band band;
} apn_trial;

/* Completes a trial whose first three members are set and the rest zero. Its band is the whole
 * output, and its buffers are yet to be reserved. It must be closed even after a failure. */
apunn_status apn_trial_open(apn_gpu *gpu, const apn_style *style, apn_trial *trial);
void apn_trial_close(apn_trial *trial);

apunn_status apn_trial_launch(apn_trial *trial);
apunn_status apn_trial_wait(apn_trial *trial);

#endif
