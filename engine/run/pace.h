/* Pacing: how long launches will really take, so that no submission passes the caller's bound.
 * The planner's figures can be out by a multiple, so each launch is judged by its own timings. */
#ifndef APN_PACE_H
#define APN_PACE_H

#include "plan/plan.h"

/* A launch's speed when it was last timed at about its largest size. */
typedef struct apn_speed {
    double operations; /* at that size */
    double us_per_operation;
    bool unconfirmed; /* the latest run found it new or much slower: perhaps only a hiccup */
} apn_speed;

typedef struct apn_pace {
    double bound_us;   /* 0: there is none */
    apn_speed *speeds; /* by sequence number */

    /* Of the run in progress. */
    bool trusts_figures;
    double unsubmitted_us;
} apn_pace;

/* Starts a run. True if it must be timed, as it has launches of unsure speed that may matter. */
bool apn_pace_begin(apn_pace *pace, const apn_plan *plan, bool trusts_figures);

/* The time to allow for the whole launch that starts at a link. */
double apn_pace_expect(const apn_pace *pace, const apn_plan *plan, int first);

/* Whether that is only a pessimistic guess, which the timing of any band would replace. */
bool apn_pace_is_blind(const apn_pace *pace, const apn_plan *plan, int first);

/* Whether a submission that is expected to take so long keeps the bound. */
bool apn_pace_allows(const apn_pace *pace, double us);

/* Takes note that `share` of that launch took `us`. */
void apn_pace_observe(apn_pace *pace, const apn_plan *plan, int first, double share, double us);

#endif
