/* Moving shared buffers between the processors, as the memory route demands. */
#ifndef APN_CROSSING_H
#define APN_CROSSING_H

#include "plan/chain.h"
#include "run/runner.h"

/* What each processor does of a step. */
typedef struct apn_split {
    apn_part gpu, cpu;
    apn_span gpu_rows[APN_LONGEST_CHAIN]; /* of each layer */
} apn_split;

/* Makes a step's inputs readable and its output writable, and waits if the CPU has to. */
apunn_status apn_crossings_enter(apunn_runner *runner, const apn_step *step,
                                 const apn_split *parts);

/* Whether the CPU would have to wait for the GPU before this step. */
bool apn_crossings_pending(const apunn_runner *runner, const apn_step *step);

/* Follows the launches of a step. */
apunn_status apn_crossing_launched(apunn_runner *runner, const apn_step *step);

/* Where the GPU finds a link's output. */
apn_gpu_tensor apn_crossing_on_device(const apunn_runner *runner, int position);

/* Waits for all that the GPU has been given. */
apunn_status apn_crossings_wait(apunn_runner *runner);

#endif
