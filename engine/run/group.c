/* Running several runners at once. Whole runs need no synchronisation and recompute nothing, so
 * they go to the GPU and to single threads as long as that keeps everyone busy. */
#include "base/clock.h"
#include "run/runner.h"

#include <stdio.h>

/* Larger groups are taken so many at a time. */
enum { MOST_AT_ONCE = 64 };

/* A processor may be given this much more than its even share. */
#define UNEVENNESS 1.1

typedef struct member {
    apunn_runner *runner;
    apunn_status status;
    bool on_gpu;
} member;

typedef struct group {
    member members[MOST_AT_ONCE]; /* the most work first */
    int count;
    member *singles[MOST_AT_ONCE]; /* those that get one thread each */

    /* The first failure. Its message may arise on any thread. */
    atomic_int status;
    char message[APN_MESSAGE_BYTES];
} group;

static void note_failure(group *g, apunn_status status)
{
    int none = APUNN_OK;
    if (status != APUNN_OK && atomic_compare_exchange_strong(&g->status, &none, (int)status)) {
        snprintf(g->message, sizeof g->message, "%s", apunn_last_error());
    }
}

static void enrol(group *g, apunn_runner *runner)
{
    apunn_status status = apn_run_bind(runner);
    if (status != APUNN_OK) {
        note_failure(g, apn_run_end(runner, status));
        return;
    }

    int place = g->count++;
    for (; place > 0 && g->members[place - 1].runner->prepared.work < runner->prepared.work;
         place--) {
        g->members[place] = g->members[place - 1];
    }
    g->members[place] = (member){.runner = runner};
}

/* A run's time on the CPU's threads, and with the longest launches that the GPU offers. */
static void predict(const apunn_runner *runner, const apn_figures *figures, double *cpu_us,
                    double *gpu_us)
{
    const apn_plan *plan = &runner->plan;
    *cpu_us = 0;
    *gpu_us = 2 * (figures->gpu.wait_us + figures->gpu.hand_off_us);
    for (int first = 0, launched = 0; first < plan->link_count; first++) {
        double on_cpu =
            apn_link_cpu_us(&plan->links[first], figures) / runner->context->options.threads;
        *cpu_us += on_cpu * figures->cpu.slowdown;

        for (int last = first + APN_LONGEST_SEQUENCE - 1; last >= first && first >= launched;
             last--) {
            double on_gpu = apn_launch_us(plan, first, last, figures);
            if (on_gpu >= 0) {
                *gpu_us += on_gpu * figures->gpu.slowdown + figures->gpu.launch_us;
                launched = last + 1;
            }
        }
        *gpu_us += first < launched ? 0 : on_cpu;
    }
}

/* Gives the GPU each run, largest first, that shortens the time until both have finished. */
static void choose_for_gpu(group *g)
{
    double cpu_us[MOST_AT_ONCE];
    double gpu_us[MOST_AT_ONCE];
    double cpu_load_us = 0;
    for (int i = 0; i < g->count; i++) {
        const apunn_runner *runner = g->members[i].runner;
        const apn_figures figures = apn_learner_figures(&runner->learner);
        predict(runner, &figures, &cpu_us[i], &gpu_us[i]);
        cpu_load_us += cpu_us[i];
    }

    double gpu_load_us = 0;
    for (int i = 0; i < g->count; i++) {
        bool fits = gpu_load_us + gpu_us[i] <= UNEVENNESS * (cpu_load_us - cpu_us[i]);
        bool gains = gpu_load_us + gpu_us[i] < cpu_load_us;
        if (apn_gpu_side_is_open(&g->members[i].runner->gpu) && fits && gains) {
            g->members[i].on_gpu = true;
            gpu_load_us += gpu_us[i];
            cpu_load_us -= cpu_us[i];
        }
    }
}

static void finish(group *g, member *m)
{
    if (m->status == APUNN_OK) {
        m->status = apn_run_steps(m->runner, false);
    }
    note_failure(g, apn_run_end(m->runner, m->status));
}

static void run_single(void *argument, int index, int thread)
{
    (void)thread;
    group *g = argument;
    member *m = g->singles[index];
    m->status = apn_run_place(m->runner, (apn_request){APUNN_BACKEND_CPU, 1});
    finish(g, m);
}

/* A run that is more than one thread's share of what is left is divided as usual. */
static void run_on_cpu(group *g, apunn_context *context, apunn_backend for_large_runs)
{
    double work = 0;
    for (int i = 0; i < g->count; i++) {
        work += g->members[i].on_gpu ? 0 : g->members[i].runner->prepared.work;
    }

    int threads = context->options.threads;
    int singles = 0;
    for (member *m = g->members; m < g->members + g->count; m++) {
        if (m->on_gpu) {
            continue;
        }

        /* With the GPU to help, only a run that it would not speed up is small. */
        double sharers = for_large_runs == APUNN_BACKEND_CPU ? threads : MOST_AT_ONCE;
        if (singles > 0 || m->runner->prepared.work * sharers <= UNEVENNESS * work) {
            g->singles[singles++] = m;
            continue;
        }
        m->status = apn_run_place(m->runner, (apn_request){for_large_runs, threads});
        work -= m->runner->prepared.work;
        finish(g, m);
    }
    apn_pool_run(context->pool, singles, run_single, g);
}

static void run_members(group *g, apunn_context *context, apunn_backend backend)
{
    if (backend == APUNN_BACKEND_AUTO) {
        choose_for_gpu(g);
    }

    bool gpu_taken = false;
    for (member *m = g->members; m < g->members + g->count; m++) {
        m->on_gpu |= backend >= APUNN_BACKEND_GPU;
        if (m->on_gpu) {
            apunn_backend own = backend == APUNN_BACKEND_AUTO ? APUNN_BACKEND_GPU : backend;
            m->status = apn_run_place(m->runner, (apn_request){own, context->options.threads});
            m->status = m->status == APUNN_OK ? apn_run_steps(m->runner, true) : m->status;
            gpu_taken = true;
            if (m->status != APUNN_OK) {
                finish(g, m);
            }
        }
    }

    run_on_cpu(g, context, gpu_taken ? APUNN_BACKEND_CPU : backend);
    for (member *m = g->members; m < g->members + g->count; m++) {
        if (m->on_gpu && m->status == APUNN_OK) {
            finish(g, m);
        }
    }
}

/* Every member's policy judges the group as a whole, so they stay in step. */
static void run_group(group *g, apunn_runner *const *runners, size_t count)
{
    double start_us = apn_now_us();
    g->count = 0;
    for (size_t i = 0; i < count; i++) {
        enrol(g, runners[i]);
    }
    if (g->count == 0) {
        return;
    }

    apunn_context *context = runners[0]->context;
    run_members(g, context, apn_runner_request(g->members[0].runner).backend);
    if (g->status != APUNN_OK) {
        return;
    }

    double work = 0;
    bool used_gpu = false;
    for (size_t i = 0; i < count; i++) {
        work += runners[i]->prepared.work;
        used_gpu |= runners[i]->plan.uses_gpu;
    }

    double us = apn_now_us() - start_us;
    for (size_t i = 0; i < count; i++) {
        apn_run_judge(runners[i], used_gpu, work, us);
    }
    apn_warm_up_after(context, us);
}

static apunn_status check_runners(apunn_runner *const *runners, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        bool fits = runners && runners[i] && runners[i]->context == runners[0]->context;
        for (size_t j = 0; fits && j < i; j++) {
            fits = runners[j] != runners[i];
        }
        if (!fits) {
            return apn_fail(APUNN_ERROR_ARGUMENT,
                            "runner %zu is NULL, repeated, or of another context", i);
        }
    }
    return APUNN_OK;
}

apunn_status apunn_runner_run_all(apunn_runner *const *runners, size_t count)
{
    APN_GUARD_FLOAT_MODE;
    APN_TRY(check_runners(runners, count));

    group g;
    g.status = APUNN_OK;
    for (size_t first = 0; first < count; first += MOST_AT_ONCE) {
        run_group(&g, runners + first, count - first < MOST_AT_ONCE ? count - first : MOST_AT_ONCE);
    }

    apunn_status status = (apunn_status)g.status;
    return status == APUNN_OK ? status : apn_fail(status, "%s", g.message);
}
