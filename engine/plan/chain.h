/* Chains: which rows their layers need, what they cost on the CPU, and how threads share them. */
#ifndef APN_CHAIN_H
#define APN_CHAIN_H

#include "plan/reach.h"

typedef struct apn_chain_sums {
    double cpu_us;
    double cpu_overlap_us, gpu_overlap_us; /* work done twice at each border between bands */
    double strip_overlap_us;               /* and between strips */
    double column_halo;                    /* of all its layers, even those side by side */
    double weight_bytes;
    double weight_traffic; /* weight bytes times the calls that read them, for one image */
    double ring_bytes;
    double inner_bytes; /* of the tensors that stay inside, whole, for one image */
    int wanted_group;   /* the images that it takes to fill every layer's calls */
    int most_strips;
} apn_chain_sums;

/* A chain that grows backwards from its exit, with running sums from which its cost follows. */
typedef struct apn_chain {
    const apn_link *links;
    int first, last;
    apn_reach reach[APN_LONGEST_CHAIN]; /* of link last - n, from the exit */
    apn_chain_sums sum;
} apn_chain;

/* The fewest rows that make a call of this layer efficient. */
int apn_chain_call_rows(const apn_link *link);

/* Each link's call_rows is to be set to that first, and its strips surveyed. */
void apn_chain_start(apn_chain *chain, const apn_plan *plan, int last);

/* Takes in the layer before the first, unless that cannot be part of the chain. */
bool apn_chain_extend(apn_chain *chain);

/* The quickest way for the CPU's threads to run the whole chain. */
apn_division apn_chain_divide(const apn_chain *chain, const apn_figures *figures);

/* Settles a step's division, the rows in each of its calls, and its workspace. */
void apn_chain_arrange(apn_plan *plan, const apn_chain *chain, const apn_figures *figures,
                       apn_step *step);

/* apn_layer_rows or apn_layer_columns. */
typedef apn_span apn_needs(const apn_layer *layer, const apn_geometry *geometry, int input,
                           apn_span output);

/* Sets spans[n] to what link step->first + n must compute for the exit's `wanted` span. */
void apn_chain_spans(const apn_plan *plan, const apn_step *step, apn_needs *needs, apn_span wanted,
                     apn_span *spans);

#endif
