/* The trial that decides between plans with and without the GPU. */
#include "plan/policy.h"

#include "base/numbers.h"

/* A trial has three parts of equal length. The first corrects the figures, and then the plan is
 * made again. The second balances its splits, and the third is compared with the CPU. */
enum { CORRECTING_RUNS = APN_POLICY_SAMPLES, TRIAL_RUNS = 3 * APN_POLICY_SAMPLES };

/* The GPU is kept if it gains this share of the CPU's time, and given up only once it loses as
 * much, so that noise does not make the plan flap. A trial that goes very badly ends early. */
#define MARGIN 0.03
#define HOPELESS_ABOVE 2.0

/* Trials are this much running time apart at first, and twice as far each time up to a bound. */
#define FIRST_INTERVAL_US 10e6
enum { MOST_DOUBLINGS = 6, LEAST_RUNS_BETWEEN_TRIALS = 20 * TRIAL_RUNS };

static void add_score(apn_scores *scores, double work, double us)
{
    for (int i = APN_POLICY_SAMPLES - 1; i > 0; i--) {
        scores->score[i] = scores->score[i - 1];
        scores->work[i] = scores->work[i - 1];
    }
    scores->score[0] = us / work;
    scores->work[0] = work;
    scores->count = APN_MIN(scores->count + 1, APN_POLICY_SAMPLES);
}

/* The median, weighted by work: neither a hiccup nor a tiny input moves it. */
static double typical_score(const apn_scores *scores)
{
    double typical = 0;
    for (int i = 0; i < scores->count; i++) {
        double balance = 0;
        for (int j = 0; j < scores->count; j++) {
            balance += scores->score[j] < scores->score[i] ? -scores->work[j] : scores->work[j];
        }
        if (balance > 0) {
            typical = APN_MAX(typical, scores->score[i]);
        }
    }
    return typical;
}

static bool gpu_is_above(const apn_policy *policy, double ratio)
{
    return typical_score(&policy->mixed) > ratio * typical_score(&policy->cpu);
}

static apn_advice enter(apn_policy *policy, apn_policy_stage stage)
{
    policy->stage = stage;
    policy->runs = 0;
    policy->busy_us = 0;
    return (apn_advice){
        .replan = stage != APN_KEEPING_GPU,
        .dropped = stage == APN_DROPPED_GPU,
        .trial_starts = stage == APN_TRYING_GPU,
    };
}

static apn_advice continue_trial(apn_policy *policy)
{
    if (policy->runs > CORRECTING_RUNS && gpu_is_above(policy, HOPELESS_ABOVE)) {
        return enter(policy, APN_DROPPED_GPU);
    }
    if (policy->runs >= TRIAL_RUNS) {
        return enter(policy, gpu_is_above(policy, 1 - MARGIN) ? APN_DROPPED_GPU : APN_KEEPING_GPU);
    }

    bool correct = policy->runs == CORRECTING_RUNS;
    if (correct) {
        policy->mixed.count = 0;
    }
    return (apn_advice){.replan = correct};
}

static bool trial_is_due(const apn_policy *policy)
{
    double interval_us = FIRST_INTERVAL_US * (1 << APN_MIN(policy->trials, MOST_DOUBLINGS));
    return policy->busy_us >= interval_us && policy->runs >= LEAST_RUNS_BETWEEN_TRIALS;
}

apn_advice apn_policy_observe(apn_policy *policy, bool used_gpu, double work, double us)
{
    policy->runs = APN_MIN(policy->runs + 1, LEAST_RUNS_BETWEEN_TRIALS);
    policy->busy_us += us;
    if (work > 0) {
        add_score(used_gpu ? &policy->mixed : &policy->cpu, work, us);
    }

    if (policy->stage == APN_TIMING_CPU) {
        return policy->runs < APN_POLICY_SAMPLES ? (apn_advice){0} : enter(policy, APN_TRYING_GPU);
    }
    if (policy->stage == APN_TRYING_GPU) {
        return continue_trial(policy);
    }

    /* A GPU that has turned slow may only mean a busy machine, so the CPU is timed again too. */
    bool suspect = policy->stage == APN_KEEPING_GPU && policy->runs >= LEAST_RUNS_BETWEEN_TRIALS &&
                   gpu_is_above(policy, 1 + MARGIN);
    if (suspect || trial_is_due(policy)) {
        bool sat_out = policy->stage == APN_KEEPING_GPU && policy->mixed.count == 0;
        policy->doubts = sat_out ? APN_MIN(policy->doubts + 1, MOST_DOUBLINGS) : 0;
        policy->trials = APN_MIN(policy->trials + 1, MOST_DOUBLINGS);
        policy->mixed.count = 0;
        return enter(policy, APN_TIMING_CPU);
    }
    return (apn_advice){0};
}
