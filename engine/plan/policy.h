/* Whether a runner's plans may use the GPU. Predictions only earn it a trial: it stays if real
 * runs with it beat real runs without it, and the trial is repeated now and then. */
#ifndef APN_POLICY_H
#define APN_POLICY_H

#include <stdbool.h>

typedef enum apn_policy_stage {
    APN_TIMING_CPU, /* a few runs on the CPU alone, to compare with */
    APN_TRYING_GPU,
    APN_KEEPING_GPU,
    APN_DROPPED_GPU
} apn_policy_stage;

enum { APN_POLICY_SAMPLES = 5 };

/* The latest runs' times over their amounts of work, which makes sizes comparable. */
typedef struct apn_scores {
    double score[APN_POLICY_SAMPLES], work[APN_POLICY_SAMPLES];
    int count;
} apn_scores;

/* All zeros is the state in which the GPU has just become ready. */
typedef struct apn_policy {
    apn_policy_stage stage;
    int runs;   /* in this stage */
    int trials; /* that are over */
    int doubts; /* trials in a row for which the figures gave the GPU nothing to do */
    apn_scores cpu, mixed;
    double busy_us; /* spent in runs since the last trial */
} apn_policy;

/* What the runner is to do after a run. */
typedef struct apn_advice {
    bool replan;
    bool dropped;
    bool trial_starts;
} apn_advice;

/* `work` is any measure that is proportional to a run's arithmetic. */
apn_advice apn_policy_observe(apn_policy *policy, bool used_gpu, double work, double us);

static inline bool apn_policy_allows_gpu(const apn_policy *policy)
{
    return policy->stage == APN_TRYING_GPU || policy->stage == APN_KEEPING_GPU;
}

static inline bool apn_policy_settled(const apn_policy *policy)
{
    return policy->stage == APN_KEEPING_GPU || policy->stage == APN_DROPPED_GPU;
}

/* Whether the coming run is to correct the figures. */
static inline bool apn_policy_corrects(const apn_policy *policy)
{
    return !apn_policy_settled(policy) && policy->runs < APN_POLICY_SAMPLES;
}

#endif
