/* The executor: takes a run through its steps, and through the CPU again if the GPU fails. */
#include "base/clock.h"
#include "run/crossing.h"

apunn_status apn_run_begin(apunn_runner *runner)
{
    runner->start_us = apn_now_us();
    runner->cancelled = false;
    runner->gpu_failed = false;
    runner->has_outputs = false;
    return apn_runner_bind(runner);
}

static apunn_status run_plain(apunn_runner *runner, int position)
{
    apn_plan *plan = &runner->plan;
    const apn_call call = {plan->links[position].node,
                           plan->tensors,
                           &plan->temporary,
                           runner->request.threads > 1 ? runner->context->pool : NULL,
                           runner->context->options.isa,
                           &runner->cancelled};
    double start_us = runner->timed ? apn_now_us() : 0;

    apn_region_reset(&plan->temporary);
    APN_TRY(call.node->phase == APN_PHASE_LATE ? apn_node_evaluate(&call, &runner->late)
                                               : apn_node_run(&call));

    if (runner->timed) {
        double end_us = apn_now_us();
        runner->cpu_tallies[position] = (apn_tally){end_us - start_us, 1};
        runner->step_times[plan->links[position].step] =
            (apn_step_time){start_us, start_us, end_us, 0};
        apn_report_span(runner, position, 0, start_us, end_us);
    }
    return APUNN_OK;
}

apunn_status apn_run_steps(apunn_runner *runner, bool until_wait)
{
    const apn_plan *plan = &runner->plan;
    for (; runner->next_step < plan->step_count && !runner->cancelled; runner->next_step++) {
        const apn_step *step = &plan->steps[runner->next_step];
        if (!plan->links[step->first].layer) {
            APN_TRY(run_plain(runner, step->first));
        } else if (until_wait && apn_crossings_pending(runner, step)) {
            return apn_blame_gpu(runner, apn_gpu_flush(runner->queue));
        } else {
            APN_TRY(apn_blame_gpu(runner, apn_share_step(runner, step)));
        }
    }
    return runner->cancelled ? apn_fail(APUNN_ERROR_CANCELLED, "the run was cancelled") : APUNN_OK;
}

/* The device's buffers are given up, not reused, since it may still write to them. The inputs are
 * intact, and the device never sees the arena or the outputs. */
static apunn_status redo_on_cpu(apunn_runner *runner)
{
    apn_context_abandon_gpu(runner->context);
    apn_runner_release_gpu(runner);
    runner->counters.fallbacks++;
    runner->gpu_failed = false;

    APN_TRY(apn_runner_bind(runner));
    return apn_runner_run_as(runner, apn_runner_request(runner));
}

static void publish_outputs(apunn_runner *runner)
{
    const apn_graph *graph = &runner->model->graph;
    for (int i = 0; i < graph->output_count; i++) {
        apn_tensor *tensor = &runner->output_copies[i];
        *tensor = runner->plan.tensors[graph->outputs[i]];
        runner->outputs[i] = (apunn_tensor){.name = runner->model->outputs[i].name,
                                            .type = tensor->type,
                                            .rank = tensor->rank,
                                            .shape = tensor->dims,
                                            .data = tensor->data,
                                            .count = apn_tensor_count(tensor),
                                            .scale = runner->model->outputs[i].scale,
                                            .zero_point = runner->model->outputs[i].zero_point};
    }
    apn_inputs_set_aside(runner);
    runner->has_outputs = true;
}

apunn_status apn_run_end(apunn_runner *runner, apunn_status status)
{
    if (runner->gpu_busy && !runner->gpu_failed) {
        apn_blame_gpu(runner, apn_crossings_wait(runner));
    }
    if (runner->gpu_failed) {
        status = redo_on_cpu(runner);
    }
    apn_inputs_expire(runner);
    if (status != APUNN_OK) {
        return apn_fail_in(status, runner->model->name);
    }

    publish_outputs(runner);
    apn_learn_from_run(runner);
    runner->counters.runs++;
    runner->counters.gpu_runs += runner->plan.uses_gpu;
    runner->counters.total_us += apn_now_us() - runner->start_us;
    return APUNN_OK;
}
