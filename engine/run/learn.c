/* Learning from real runs: each kernel family's rate, each split, and whether the GPU pays. */
#include "base/numbers.h"
#include "run/runner.h"

#include <math.h>
#include <string.h>

enum { ON_CPU, ON_GPU };

/* Once placement has settled, one run in so many is timed layer by layer. */
enum { RUNS_BETWEEN_TIMINGS = 64 };

/* A rate moves by at least this part of the way to each measurement, and a split by this part. */
#define RATE_STEP 0.25
#define SPLIT_STEP 0.3

/* No single run counts as more than this many times slower than expected. */
#define LONGEST_HICCUP 2.0

/* How much better than its figures the GPU is taken to be for each trial that it sat out. */
#define BENEFIT_OF_DOUBT 2.0

/* The probe's slowdown is easily spoilt by other programs, and only split steps can correct it.
 * So a trial starts from no more than this. */
#define FIRST_SLOWDOWN 1.1

static bool is_on_trial(const apunn_runner *runner)
{
    return runner->queue && !runner->assumed &&
           runner->context->options.backend == APUNN_BACKEND_AUTO;
}

/* One span for each unit and each launch, unless submissions are bounded; any more are dropped. */
static apunn_status reserve_spans(apunn_runner *runner)
{
    const apn_plan *plan = &runner->plan;
    size_t count = (size_t)plan->link_count;
    for (const apn_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (step->division.group > 0) {
            int images = plan->links[step->last].geometry.output.images;
            count += (size_t)apn_stream_groups(step, images) * (size_t)step->division.bands *
                     (size_t)step->division.slices;
        }
    }
    return apn_buffer_reserve(&runner->spans, 4 * count, sizeof(apunn_span));
}

apunn_status apn_learn_begin(apunn_runner *runner)
{
    bool due = runner->queue && runner->counters.runs % RUNS_BETWEEN_TIMINGS == 1;
    runner->profiled = runner->profiling;
    runner->timed = runner->profiled || !apn_learn_settled(runner) || due;
    runner->span_count = 0;

    if (runner->timed) {
        size_t bytes = (size_t)runner->plan.link_count * sizeof(apn_tally);
        memset(runner->cpu_tallies, 0, bytes * (size_t)runner->context->options.threads);
        memset(runner->gpu_tallies, 0, bytes);
    }
    return runner->profiled ? reserve_spans(runner) : APUNN_OK;
}

apn_tally apn_learn_cpu_tally(const apunn_runner *runner, int position)
{
    apn_tally sum = {0};
    for (int thread = 0; thread < runner->context->options.threads; thread++) {
        const apn_tally *own = &runner->cpu_tallies[thread * runner->plan.link_count + position];
        sum.us += own->us;
        sum.share += own->share;
    }
    return sum;
}

typedef struct evidence {
    double operations[APN_FAMILY_COUNT], us[APN_FAMILY_COUNT];
} evidence;

static void add_evidence(evidence *e, const apn_choice *choice, apn_tally tally, double slowdown)
{
    e->operations[choice->family] += choice->operations * tally.share;
    e->us[choice->family] += tally.us / slowdown;
}

/* The first lessons count most, since the probe's specimens are not this model's layers. */
static void correct_rates(double *gflops, int *lessons, const evidence *e)
{
    for (int family = 0; family < APN_FAMILY_COUNT; family++) {
        if (e->operations[family] <= 0 || e->us[family] <= 0 || gflops[family] <= 0) {
            continue;
        }

        double measured = 1e-3 * e->operations[family] / e->us[family];
        if (lessons[family] > 0) {
            measured = fmax(measured, gflops[family] / LONGEST_HICCUP);
        }
        double step = fmax(1.0 / (lessons[family] + 1), RATE_STEP);

        /* Noise only ever slows a run, so a faster one is believed sooner. */
        step = measured > gflops[family] ? fmin(2 * step, 1) : step;
        gflops[family] += step * (measured - gflops[family]);
        lessons[family] = APN_MIN(lessons[family] + 1, 100);
    }
}

/* The GPU's rates are rarely seen without the CPU at work, so its slowdown cannot be told apart
 * from them. Contention is mutual, though, so the CPU's bounds it. */
static void set_slowdown(apunn_runner *runner, double cpu_slowdown)
{
    runner->figures.cpu.slowdown = fmax(cpu_slowdown, 1);
    runner->figures.gpu.slowdown = fmin(runner->given.gpu.slowdown, runner->figures.cpu.slowdown);
}

/* Compares split steps with the rates that the CPU has just shown alone. */
static void correct_slowdown(apunn_runner *runner)
{
    const apn_plan *plan = &runner->plan;
    double measured_us = 0;
    double alone_us = 0;
    for (int position = 0; position < plan->link_count; position++) {
        const apn_link *link = &plan->links[position];
        if (plan->steps[link->step].backend == APUNN_BACKEND_BOTH) {
            apn_tally tally = apn_learn_cpu_tally(runner, position);
            measured_us += tally.us;
            alone_us += tally.share * apn_link_cpu_us(link, &runner->figures);
        }
    }

    if (alone_us > 0) {
        double known = runner->figures.cpu.slowdown;
        double measured = fmin(measured_us / alone_us, known * LONGEST_HICCUP);
        set_slowdown(runner, known + RATE_STEP * (measured - known));
    }
}

static void correct_figures(apunn_runner *runner)
{
    const apn_plan *plan = &runner->plan;
    apn_figures *figures = &runner->figures;
    evidence cpu = {0};
    evidence gpu = {0};

    for (int position = 0; position < plan->link_count; position++) {
        const apn_link *link = &plan->links[position];
        apunn_backend backend = plan->steps[link->step].backend;
        bool together = backend == APUNN_BACKEND_BOTH;
        if (link->layer && backend != APUNN_BACKEND_GPU && link->feed_us == 0) {
            add_evidence(&cpu, &link->cpu, apn_learn_cpu_tally(runner, position),
                         together ? figures->cpu.slowdown : 1);
        }
        if (backend != APUNN_BACKEND_CPU) {
            add_evidence(&gpu, &link->gpu, runner->gpu_tallies[position],
                         together ? figures->gpu.slowdown : 1);
        }
    }

    correct_rates(figures->cpu.gflops, runner->lessons[ON_CPU], &cpu);
    correct_rates(figures->gpu.gflops, runner->lessons[ON_GPU], &gpu);
}

/* Moves each split towards where both processors would have finished together. */
static void balance_splits(apunn_runner *runner)
{
    for (int index = 0; index < runner->plan.step_count; index++) {
        apn_step *step = &runner->plan.steps[index];
        const apn_step_time *time = &runner->step_times[index];
        double cpu_us = time->cpu_end_us - time->start_us;
        double gpu_us = time->gpu_end_us - time->start_us;
        if (step->backend != APUNN_BACKEND_BOTH || cpu_us <= 0 || gpu_us <= 0) {
            continue;
        }

        double lag = APN_CLAMP(gpu_us / cpu_us, 1 / LONGEST_HICCUP, LONGEST_HICCUP);
        double even = step->gpu_share / (step->gpu_share + (1 - step->gpu_share) * lag);
        step->gpu_share += SPLIT_STEP * (even - step->gpu_share);
        step->gpu_share = APN_CLAMP(step->gpu_share, 0.01, 0.99);
    }
}

void apn_learn_from_run(apunn_runner *runner)
{
    if (runner->assumed) {
        return;
    }
    if (runner->timed && !apn_learn_settled(runner)) {
        correct_slowdown(runner);
    }
    if (runner->timed) {
        correct_figures(runner);
    }
    if (runner->plan.uses_gpu) {
        balance_splits(runner);
    }
}

/* A rate is doubted only until a run has measured it. If the doubt was unfounded, the trial shows.
 */
apn_figures apn_learn_figures(const apunn_runner *runner)
{
    apn_figures figures = runner->figures;
    if (!is_on_trial(runner) || runner->policy.doubts == 0) {
        return figures;
    }

    double benefit = pow(BENEFIT_OF_DOUBT, runner->policy.doubts);
    for (int family = 0; family < APN_FAMILY_COUNT; family++) {
        figures.gpu.gflops[family] *= runner->lessons[ON_GPU][family] ? 1 : benefit;
    }
    figures.gpu.wait_us /= benefit;
    figures.gpu.launch_us /= benefit;
    return figures;
}

void apn_learn_judge(apunn_runner *runner, bool used_gpu, double work, double us)
{
    if (!is_on_trial(runner)) {
        return;
    }

    apn_advice advice = apn_policy_observe(&runner->policy, used_gpu, work, us);
    runner->placed &= !advice.replan;
    if (advice.trial_starts) {
        memset(runner->lessons[ON_GPU], 0, sizeof runner->lessons[ON_GPU]);
        set_slowdown(runner, fmin(runner->given.cpu.slowdown, FIRST_SLOWDOWN));
    }
    if (advice.dropped) {
        runner->counters.drops++;
        apn_log(&runner->context->logger, APUNN_LOG_INFO,
                "%s: the plan with the GPU lost to the CPU alone, and is dropped for now",
                runner->model->name);
    }
}

bool apn_learn_settled(const apunn_runner *runner)
{
    return !is_on_trial(runner) || apn_policy_settled(&runner->policy);
}
