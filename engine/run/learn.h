/* Learning from real runs: each kernel family's rate, each split, and whether the GPU pays. */
#ifndef APN_LEARN_H
#define APN_LEARN_H

#include "plan/policy.h"
#include "run/trace.h"

typedef enum apn_learning {
    APN_LEARN_WHEN_PROFILED, /* there is no GPU, so no plan would change */
    APN_LEARN_NOTHING,       /* the caller has given the figures */
    APN_LEARN_FIGURES,       /* the caller has chosen the GPU */
    APN_LEARN_BY_TRIAL       /* the GPU must earn its place */
} apn_learning;

/* The timed runs that each rate has learnt from. */
typedef int apn_lessons[APN_ELEMENT_COUNT][APN_FAMILY_COUNT];

typedef struct apn_learner {
    apn_learning learning;
    apn_figures given;   /* the context's */
    apn_figures figures; /* the same, corrected by timings */
    apn_lessons cpu_lessons, gpu_lessons;
    apn_policy policy;
    int runs_untimed;
    bool plan_has_run;
    int balancings; /* of this plan's splits */
} apn_learner;

/* Starts afresh from these figures, unless they are the ones it has. True if they are new. */
bool apn_learner_take(apn_learner *learner, const apn_figures *figures);

void apn_learner_new_plan(apn_learner *learner);

/* Whether the coming run is to be timed layer by layer. */
bool apn_learner_wants_times(const apn_learner *learner);

/* After each run. Corrects the plan's splits, and the figures if it was timed. */
void apn_learner_study(apn_learner *learner, apn_plan *plan, const apn_trace *trace);

/* Has the policy judge a run, or several that were made together. */
apn_advice apn_learner_judge(apn_learner *learner, bool used_gpu, double work, double us);

/* The figures to plan with: the corrected ones, and any benefit of the doubt that the GPU gets. */
apn_figures apn_learner_figures(const apn_learner *learner);

static inline bool apn_learner_allows_gpu(const apn_learner *learner)
{
    return learner->learning != APN_LEARN_BY_TRIAL || apn_policy_allows_gpu(&learner->policy);
}

static inline bool apn_learner_settled(const apn_learner *learner)
{
    return learner->learning != APN_LEARN_BY_TRIAL || apn_policy_settled(&learner->policy);
}

#endif
