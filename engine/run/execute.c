/* The executor: takes a run through its steps, and through the CPU again if the GPU fails. */
#include "base/clock.h"
#include "run/crossing.h"
#include "run/runner.h"

#include <assert.h>

apunn_status apn_run_bind(apunn_runner *runner)
{
    runner->trace.start_us = apn_now_us();
    runner->cpu.cancelled = false;
    runner->outputs.count = 0;
    return apn_runner_bind(runner);
}

apunn_status apn_run_place(apunn_runner *runner, apn_request request)
{
    APN_TRY(apn_runner_place(runner, request));
    runner->next_step = 0;
    apn_region_reset(&runner->cpu.late);

    /* In a dry run nothing is computed, so the times say nothing. */
    bool trusts_figures =
        runner->learner.learning == APN_LEARN_NOTHING || runner->context->gpu_options.dry_run;
    bool paces = apn_pace_begin(&runner->gpu.pace, &runner->plan, trusts_figures);
    APN_TRY(apn_trace_begin(&runner->trace, paces || apn_learner_wants_times(&runner->learner)));
    if (runner->plan.uses_gpu) {
        apn_gpu_set_timed(runner->gpu.queue, runner->trace.level != APN_TRACE_OFF);
    }
    return APUNN_OK;
}

static void stream(apunn_runner *runner, const apn_step *step, apn_part part)
{
    double start_us = apn_now_us();
    apn_cpu_side_stream(&runner->cpu, step, part);

    double end_us = apn_now_us();
    runner->trace.steps[runner->next_step].cpu_end_us = end_us;
    runner->counters.cpu_us += end_us - start_us;
}

/* The CPU makes the GPU's rows of the input in a shared buffer first, and later its own in a ring.
 */
static apunn_status feed_gpu(apunn_runner *runner, const apn_step *step, const apn_split *parts)
{
    apn_step feeding = *step;
    feeding.last = step->first;
    feeding.division.strips = 1;

    APN_TRY(apn_crossing_to_cpu(&runner->gpu, step->first));
    stream(runner, &feeding, (apn_part){parts->gpu.images, parts->gpu_rows[0]});
    return apn_crossing_to_gpu(&runner->gpu, step->first);
}

/* Hands a step's tensors over, and queues the GPU's part if it has one. */
static apunn_status start_with_gpu(apunn_runner *runner, const apn_step *step,
                                   const apn_split *parts)
{
    APN_TRY(apn_crossings_enter(&runner->gpu, step, parts));
    if (step->backend == APUNN_BACKEND_CPU) {
        return APUNN_OK;
    }

    if (apn_link_feeds(&runner->plan.links[step->first])) {
        APN_TRY(feed_gpu(runner, step, parts));
    }
    runner->trace.steps[runner->next_step].start_us = apn_now_us();
    return apn_gpu_side_launch(&runner->gpu, step, parts);
}

static apunn_status run_chain(apunn_runner *runner, const apn_step *step)
{
    const apn_extent *exit = &runner->plan.links[step->last].geometry.output;
    apn_part part = {{0, exit->images}, {0, exit->height}};
    if (exit->images == 0) {
        return APUNN_OK;
    }

    if (runner->plan.uses_gpu) {
        apn_split parts;
        apn_split_step(&runner->plan, step, &parts);
        APN_TRY(apn_gpu_side_blame(&runner->gpu, start_with_gpu(runner, step, &parts)));
        part = parts.cpu;
    }
    if (step->backend != APUNN_BACKEND_GPU) {
        stream(runner, step, part);
    }
    return APUNN_OK;
}

apunn_status apn_run_steps(apunn_runner *runner, bool until_wait)
{
    const apn_plan *plan = &runner->plan;
    assert(plan->state == APN_PLAN_READY);

    for (; runner->next_step < plan->step_count && !runner->cpu.cancelled; runner->next_step++) {
        const apn_step *step = &plan->steps[runner->next_step];
        if (!plan->links[step->first].layer) {
            APN_TRY(apn_cpu_side_run_plain(&runner->cpu, step->first));
        } else if (until_wait && apn_crossings_pending(&runner->gpu, step)) {
            return apn_gpu_side_blame(&runner->gpu, apn_gpu_flush(runner->gpu.queue));
        } else {
            APN_TRY(run_chain(runner, step));
        }
    }
    return runner->cpu.cancelled ? apn_fail(APUNN_ERROR_CANCELLED, "the run was cancelled")
                                 : APUNN_OK;
}

/* The device's buffers are given up, not reused, since it may still write to them. The inputs are
 * intact, and the device never sees the arena or the outputs. */
static apunn_status redo_on_cpu(apunn_runner *runner)
{
    apn_context_abandon_gpu(runner->context);
    apn_runner_release_gpu(runner);
    runner->counters.fallbacks++;

    APN_TRY(apn_runner_bind(runner));
    APN_TRY(apn_run_place(runner, apn_runner_request(runner)));
    return apn_run_steps(runner, false);
}

apunn_status apn_run_end(apunn_runner *runner, apunn_status status)
{
    if (runner->gpu.activity == APN_GPU_BUSY) {
        apn_gpu_side_blame(&runner->gpu, apn_gpu_side_wait(&runner->gpu));
    }
    if (runner->gpu.activity == APN_GPU_BROKEN) {
        status = redo_on_cpu(runner);
    }
    apn_inputs_expire(&runner->inputs);
    if (status != APUNN_OK) {
        return apn_fail_in(status, runner->model->name);
    }

    apn_outputs_publish(&runner->outputs, &runner->plan);
    apn_inputs_set_aside(&runner->inputs);
    apn_learner_study(&runner->learner, &runner->plan, &runner->trace);
    runner->counters.runs++;
    runner->counters.gpu_runs += runner->plan.uses_gpu;
    runner->counters.total_us += apn_now_us() - runner->trace.start_us;
    return APUNN_OK;
}

void apn_run_judge(apunn_runner *runner, bool used_gpu, double work, double us)
{
    apn_advice advice = apn_learner_judge(&runner->learner, used_gpu, work, us);
    if (advice.replan) {
        apn_plan_revert(&runner->plan, APN_PLAN_BOUND);
    }
    if (advice.dropped) {
        runner->counters.drops++;
        apn_log(&runner->context->logger, APUNN_LOG_INFO,
                "%s: the plan with the GPU lost to the CPU alone, and is dropped for now",
                runner->model->name);
    }
}
