/* Corrects figures and splits from real runs. Each constant has its case in test_learn.c. */
#include "run/learn.h"

#include "base/numbers.h"

#include <math.h>
#include <string.h>

/* Timing slows a run, so once placement has settled only one in so many is timed. */
enum { RUNS_BETWEEN_TIMINGS = 64 };

/* An estimate is the mean of its first measurements. From this many on it forgets the oldest. */
enum { MEMORY = 4 };

/* No single run counts as more than this many times slower than expected. */
#define LONGEST_HICCUP 2.0

bool apn_learner_take(apn_learner *learner, const apn_figures *figures)
{
    if (apn_figures_equal(figures, &learner->given)) {
        return false;
    }

    learner->given = *figures;
    learner->figures = *figures;
    memset(learner->cpu_lessons, 0, sizeof learner->cpu_lessons);
    memset(learner->gpu_lessons, 0, sizeof learner->gpu_lessons);
    return true;
}

void apn_learner_new_plan(apn_learner *learner)
{
    learner->plan_has_run = false;
    learner->balancings = 0;
}

bool apn_learner_wants_times(const apn_learner *learner)
{
    if (learner->learning < APN_LEARN_FIGURES) {
        return false;
    }

    bool corrects =
        learner->learning == APN_LEARN_BY_TRIAL && apn_policy_corrects(&learner->policy);
    return corrects || learner->runs_untimed >= RUNS_BETWEEN_TIMINGS - 1;
}

/* The part of the way that an estimate moves towards its next measurement. */
static double step_after(int lessons)
{
    return 1.0 / APN_MIN(lessons + 1, MEMORY);
}

typedef struct evidence {
    apn_rates operations, us;
} evidence;

static void add_evidence(evidence *seen, const apn_choice *choice, apn_tally tally, double slowdown)
{
    seen->operations[choice->element][choice->family] += choice->operations * tally.share;
    seen->us[choice->element][choice->family] += tally.us / slowdown;
}

/* The first lesson replaces a rate, since the probe's specimens are not this model's layers. */
static void correct_rates(apn_rates gflops, apn_lessons lessons, const evidence *seen)
{
    for (int element = 0; element < APN_ELEMENT_COUNT; element++) {
        for (int family = 0; family < APN_FAMILY_COUNT; family++) {
            if (seen->operations[element][family] <= 0 || seen->us[element][family] <= 0) {
                continue;
            }

            double *rate = &gflops[element][family];
            int *count = &lessons[element][family];
            double measured = 1e-3 * seen->operations[element][family] / seen->us[element][family];
            if (*count > 0) {
                measured = fmax(measured, *rate / LONGEST_HICCUP);
            }

            /* Cold memory and other programs only ever slow a run, so a quick one counts twice. */
            double step = step_after(*count) * (measured > *rate ? 2 : 1);
            *rate += fmin(step, 1) * (measured - *rate);
            *count = APN_MIN(*count + 1, MEMORY);
        }
    }
}

/* The GPU's rates are rarely seen without the CPU at work, so its slowdown cannot be told apart
 * from them. Contention is mutual, though, so the CPU's bounds it. */
static void set_slowdown(apn_learner *learner, double cpu_slowdown)
{
    learner->figures.cpu.slowdown = fmax(cpu_slowdown, 1);
    learner->figures.gpu.slowdown =
        fmin(learner->given.gpu.slowdown, learner->figures.cpu.slowdown);
}

/* Compares split steps with the rates that the CPU has just shown alone. */
static void correct_slowdown(apn_learner *learner, const apn_plan *plan, const apn_trace *trace)
{
    double measured_us = 0;
    double alone_us = 0;
    for (int position = 0; position < plan->link_count; position++) {
        const apn_link *link = &plan->links[position];
        if (plan->steps[link->step].backend == APUNN_BACKEND_BOTH) {
            apn_tally tally = apn_trace_cpu_sum(trace, position);
            measured_us += tally.us;
            alone_us += tally.share * apn_link_cpu_us(link, &learner->figures);
        }
    }

    if (alone_us > 0) {
        double known = learner->figures.cpu.slowdown;
        double measured = fmin(measured_us / alone_us, known * LONGEST_HICCUP);
        set_slowdown(learner, known + step_after(MEMORY) * (measured - known));
    }
}

static void correct_figures(apn_learner *learner, const apn_plan *plan, const apn_trace *trace)
{
    apn_figures *figures = &learner->figures;
    evidence cpu = {0};
    evidence gpu = {0};

    for (int position = 0; position < plan->link_count; position++) {
        const apn_link *link = &plan->links[position];
        apunn_backend backend = plan->steps[link->step].backend;
        bool together = backend == APUNN_BACKEND_BOTH;
        if (link->layer && backend != APUNN_BACKEND_GPU) {
            add_evidence(&cpu, &link->cpu, apn_trace_cpu_sum(trace, position),
                         together ? figures->cpu.slowdown : 1);
        }
        if (!apn_link_starts_launch(plan, position) || trace->gpu[position].us <= 0) {
            continue;
        }

        const apn_launch *launch = apn_link_launch(plan, link);
        apn_tally tally = trace->gpu[position];
        add_evidence(&gpu, &launch->choice, tally, together ? figures->gpu.slowdown : 1);
        if (figures->gpu.bandwidth_gbs > 0) {
            double seen_gbs = 1e-3 * launch->bytes * tally.share / tally.us;
            figures->gpu.bandwidth_gbs = fmax(figures->gpu.bandwidth_gbs, seen_gbs);
        }
    }

    correct_rates(figures->cpu.gflops, learner->cpu_lessons, &cpu);
    correct_rates(figures->gpu.gflops, learner->gpu_lessons, &gpu);
}

/* Moves each split towards where both processors would have finished together. */
static void balance_splits(apn_learner *learner, apn_plan *plan, const apn_trace *trace)
{
    for (int index = 0; index < plan->step_count; index++) {
        apn_step *step = &plan->steps[index];
        const apn_step_time *time = &trace->steps[index];
        double cpu_us = time->cpu_end_us - time->start_us;
        double gpu_us = time->gpu_end_us - time->start_us;
        if (step->backend != APUNN_BACKEND_BOTH || cpu_us <= 0 || gpu_us <= 0) {
            continue;
        }

        double lag = APN_CLAMP(gpu_us / cpu_us, 1 / LONGEST_HICCUP, LONGEST_HICCUP);
        double even = step->gpu_share / (step->gpu_share + (1 - step->gpu_share) * lag);
        double one_part = 1.0 / apn_link_parts(&plan->links[step->last]);
        step->gpu_share += step_after(learner->balancings) * (even - step->gpu_share);
        step->gpu_share = APN_CLAMP(step->gpu_share, one_part, 1 - one_part);
    }
    learner->balancings = APN_MIN(learner->balancings + 1, MEMORY);
}

void apn_learner_study(apn_learner *learner, apn_plan *plan, const apn_trace *trace)
{
    bool timed = trace->level != APN_TRACE_OFF;
    bool is_warm = learner->plan_has_run;
    learner->plan_has_run = true;
    learner->runs_untimed = timed ? 0 : APN_MIN(learner->runs_untimed + 1, RUNS_BETWEEN_TIMINGS);
    if (learner->learning == APN_LEARN_NOTHING) {
        return;
    }

    if (timed && !apn_learner_settled(learner)) {
        correct_slowdown(learner, plan, trace);
    }
    if (timed) {
        correct_figures(learner, plan, trace);
    }

    /* A plan's first run also pays for its new memory. */
    if (is_warm && plan->uses_gpu) {
        balance_splits(learner, plan, trace);
    }
}

apn_advice apn_learner_judge(apn_learner *learner, bool used_gpu, double work, double us)
{
    if (learner->learning != APN_LEARN_BY_TRIAL) {
        return (apn_advice){0};
    }

    /* Other programs easily spoil the probe's slowdown, and only split steps can correct it. So a
     * trial starts from none. */
    apn_advice advice = apn_policy_observe(&learner->policy, used_gpu, work, us);
    if (advice.trial_starts) {
        memset(learner->gpu_lessons, 0, sizeof learner->gpu_lessons);
        set_slowdown(learner, 1);
    }
    return advice;
}

/* The GPU is taken to be twice as good for each trial that it sat out, but a rate is doubted only
 * until a run has measured it. If the doubt was unfounded, the trial shows. */
apn_figures apn_learner_figures(const apn_learner *learner)
{
    apn_figures figures = learner->figures;
    if (learner->learning != APN_LEARN_BY_TRIAL || learner->policy.doubts == 0) {
        return figures;
    }

    double benefit = 1 << learner->policy.doubts;
    for (int element = 0; element < APN_ELEMENT_COUNT; element++) {
        for (int family = 0; family < APN_FAMILY_COUNT; family++) {
            figures.gpu.gflops[element][family] *=
                learner->gpu_lessons[element][family] ? 1 : benefit;
        }
    }
    figures.gpu.bandwidth_gbs *= benefit;
    figures.gpu.wait_us /= benefit;
    figures.gpu.launch_us /= benefit;
    return figures;
}
