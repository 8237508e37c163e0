/* Moving shared buffers between the processors, as the memory route demands. */
#ifndef APN_CROSSING_H
#define APN_CROSSING_H

#include "run/gpu_side.h"

/* Makes a step's inputs readable and its output writable, and waits if the CPU has to. */
apunn_status apn_crossings_enter(apn_gpu_side *gpu, const apn_step *step, const apn_split *parts);

/* Whether the CPU would have to wait for the GPU before this step. */
bool apn_crossings_pending(const apn_gpu_side *gpu, const apn_step *step);

/* Before and after the CPU writes a link's output for the GPU alone, inside a step. */
apunn_status apn_crossing_to_cpu(apn_gpu_side *gpu, int position);
apunn_status apn_crossing_to_gpu(apn_gpu_side *gpu, int position);

/* Follows the launches of a step. */
apunn_status apn_crossing_launched(apn_gpu_side *gpu, const apn_step *step);

#endif
