/* A depthwise filter on bytes, cut into the braids and sweeps of kernels/cpu/bytes.h. */
#ifndef APN_CPU_BRAIDS_H
#define APN_CPU_BRAIDS_H

#include "cpu/bytes.h"

enum {
    APN_LARGEST_SIZE = 15, /* of such a filter, along each axis */
    APN_LARGEST_STRIDE = 4,
    APN_MOST_BRAIDS = (APN_LARGEST_SIZE + 1) / 2 * APN_LARGEST_STRIDE,
    APN_MOST_SWEEPS = (APN_LARGEST_SIZE + 1) * APN_LARGEST_SIZE
};

/* Its sources are rows of the filter under each other. A row that is left over alone has
 * neighbouring columns for sources instead, so that fewer lanes are wasted. */
typedef struct apn_braid {
    int row, column; /* in the filter, of the first source at no shift */
    bool across;
    int sources;
    int reach; /* the largest shift */
} apn_braid;

typedef struct apn_braid_sweep {
    uint8_t braid, shift, column;
    uint8_t skipped; /* sources that the sweep before has taken */
    bool remainder;  /* takes what a weight has beyond a byte's range, after its zero point */
} apn_braid_sweep;

typedef struct apn_braid_plan {
    const apn_byte_depthwise_kernel *kernel;
    apn_braid braids[APN_MOST_BRAIDS];
    apn_braid_sweep sweeps[APN_MOST_SWEEPS];
    int braid_count, sweep_count;
    int reach, stretch; /* the most of any braid, and the outputs of one call */
    bool rolls;
    const char *chunks;
    size_t chunk_bytes;
} apn_braid_plan;

/* Sets prepared->braid_plan. */
apunn_status apn_prepare_braid_plan(apn_cpu_layer *prepared);

#endif
