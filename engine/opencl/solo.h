/* One layer set up by itself on a device, to be measured. */
#ifndef APN_SOLO_H
#define APN_SOLO_H

#include "opencl/device.h"

typedef struct apn_solo {
    const apn_layer *layer;
    apn_geometry geometry;
    bool main_only; /* spares building the programs for small maps */

    apn_gpu_sequence *prepared;
    apn_gpu_queue *queue;
    apn_gpu_band band;
} apn_solo;

/* Completes a solo whose first three members are set and the rest zero. Its band is the whole
 * output, and its buffers are yet to be reserved. It must be closed even after a failure. */
apunn_status apn_solo_open(apn_gpu *gpu, const apn_style *style, apn_solo *solo);
void apn_solo_close(apn_solo *solo);

apunn_status apn_solo_launch(apn_solo *solo);
apunn_status apn_solo_wait(apn_solo *solo);

#endif
