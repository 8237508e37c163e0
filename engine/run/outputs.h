/* A runner's outputs, as its caller sees them. */
#ifndef APN_OUTPUTS_H
#define APN_OUTPUTS_H

#include "plan/plan.h"

typedef struct apn_outputs {
    size_t count; /* 0 unless the latest run has succeeded */
    apunn_tensor *list;
    apn_tensor *copies; /* hold the shapes, as setting an input changes the plan's */
} apn_outputs;

/* The arrays are in the plan's memory. */
apunn_status apn_outputs_open(apn_outputs *outputs, apn_plan *plan, const apunn_tensor *declared);

/* Shows what the plan has just computed. */
void apn_outputs_publish(apn_outputs *outputs, const apn_plan *plan);

/* Whether an address lies in one of them, which the next run will overwrite. */
bool apn_outputs_hold(const apn_outputs *outputs, const void *address);

#endif
