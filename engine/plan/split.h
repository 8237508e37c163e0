/* Chains that both processors work on: the GPU's launches, its share, and the time. */
#ifndef APN_SPLIT_H
#define APN_SPLIT_H

#include "plan/chain.h"

/* The quickest launches for the last n links of a chain, for each n so far. All is 0 for n = 0. */
typedef struct apn_launching {
    double us[APN_LONGEST_CHAIN + 1]; /* without what it takes to launch */
    int launches[APN_LONGEST_CHAIN + 1];
    int first_length[APN_LONGEST_CHAIN + 1];
} apn_launching;

/* Takes in the chain's first link. To be called for each length of the chain in turn. */
void apn_launching_extend(apn_launching *launching, const apn_plan *plan, const apn_chain *chain,
                          const apn_figures *figures);

/* Records the launches in the chain's links. */
void apn_launching_settle(const apn_launching *launching, apn_plan *plan, const apn_chain *chain);

/* The time of the chain on both processors, and the GPU's share that gives it. */
double apn_split_us(const apn_chain *chain, const apn_launching *launching,
                    const apn_figures *figures, double whole_cpu_us, double *gpu_share);

/* What each processor does of a step. */
typedef struct apn_split {
    apn_part gpu, cpu;
    apn_span gpu_rows[APN_LONGEST_CHAIN]; /* of each layer */
} apn_split;

/* For a step on either processor too: then the other's part is not to be used. */
void apn_split_step(const apn_plan *plan, const apn_step *step, apn_split *parts);

#endif
