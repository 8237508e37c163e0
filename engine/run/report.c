/* What a caller can read of a runner's plan: layers with their reasons, the trace, the counters. */
#include "base/numbers.h"
#include "run/runner.h"

#include <stdio.h>

const apunn_span *apunn_runner_span(const apunn_runner *runner, size_t index)
{
    return runner ? apn_trace_span(&runner->trace, index) : NULL;
}

void apunn_runner_profile(apunn_runner *runner, int on)
{
    if (runner) {
        runner->trace.least = on ? APN_TRACE_SPANS : APN_TRACE_OFF;
    }
}

static bool is_simulated(const apunn_runner *runner)
{
    return runner->plan.state == APN_PLAN_SIMULATED;
}

size_t apunn_runner_layer_count(const apunn_runner *runner)
{
    return runner && runner->plan.step_count > 0 ? (size_t)runner->plan.link_count : 0;
}

static const char *why_no_gpu(apunn_runner *runner)
{
    apunn_state state = {.size = sizeof state};
    if (is_simulated(runner)) {
        return "the machine has no GPU";
    }
    if (apunn_context_state(runner->context, &state) != APUNN_OK) {
        return "the GPU cannot be used after a fork";
    }
    if (state.gpu == APUNN_GPU_WARMING || state.gpu == APUNN_GPU_READY) {
        return "the GPU is still warming up";
    }
    snprintf(runner->report.reason, sizeof runner->report.reason, "%s", state.reason);
    return runner->report.reason;
}

static const char *why_on_cpu(const apunn_runner *runner, const apunn_layer *layer,
                              const apn_figures *figures)
{
    if (runner->prepared.request.backend == APUNN_BACKEND_CPU) {
        if (apn_policy_allows_gpu(&runner->learner.policy)) {
            return "the GPU has other runs of the same group to do";
        }
        return runner->learner.policy.stage == APN_DROPPED_GPU
                   ? "a plan with the GPU was tried, and lost to the CPU alone"
                   : "the CPU alone is being timed, to compare with";
    }
    if (layer->cpu_us < figures->gpu.wait_us + figures->gpu.launch_us) {
        return "too small to repay a launch and a hand-off";
    }
    if (layer->gpu_us >= layer->cpu_us) {
        return "faster on the CPU, and sharing it would gain too little";
    }
    return "what the GPU would gain is lost in hand-offs";
}

static const char *reason_for(apunn_runner *runner, const apn_link *link, const apunn_layer *layer,
                              const apn_figures *figures)
{
    if (is_simulated(runner) ? !apn_figures_have_gpu(figures)
                             : !apn_gpu_side_is_open(&runner->gpu)) {
        return why_no_gpu(runner);
    }
    if (layer->gpu_us < 0) {
        bool converts = apn_link_feeds(link) || apn_link_is(link, APN_LAYER_TO_PLAIN);
        return converts ? "converts the layout of memory that only the CPU sees"
                        : "there is no GPU kernel for it";
    }
    if (link->pin != APUNN_BACKEND_AUTO) {
        return "pinned by the caller";
    }
    if (runner->prepared.request.backend >= APUNN_BACKEND_GPU) {
        return runner->context->options.backend == APUNN_BACKEND_AUTO
                   ? "the whole run is the GPU's share of a group"
                   : "this backend was asked for";
    }

    if (layer->backend == APUNN_BACKEND_CPU) {
        return why_on_cpu(runner, layer, figures);
    }
    if (layer->backend == APUNN_BACKEND_GPU) {
        return layer->gpu_us < layer->cpu_us ? "faster on the GPU, hand-offs included"
                                             : "stays beside its neighbours, to save two hand-offs";
    }
    snprintf(runner->report.reason, sizeof runner->report.reason,
             "both together beat either: the GPU takes %.0f%% of the chain's %s",
             100 * layer->gpu_share, link->geometry.output.images > 1 ? "images" : "rows");
    return runner->report.reason;
}

/* A launch's time is put down to its layers in proportion to what each would take alone. */
static double share_of_launch(const apn_plan *plan, int position, const apn_figures *figures)
{
    const apn_link *link = &plan->links[position];
    double alone_us = 0;
    for (int other = link->launch_first; other <= link->launch_last; other++) {
        alone_us += apn_launch_us(plan, other, other, figures);
    }
    return apn_launch_us(plan, position, position, figures) / alone_us;
}

/* A split layer takes as long as its slower part. */
static void add_times(const apunn_runner *runner, int position, const apn_figures *figures,
                      apunn_layer *layer)
{
    const apn_plan *plan = &runner->plan;
    const apn_link *link = &plan->links[position];
    const apn_step *step = &plan->steps[link->step];
    bool together = step->backend == APUNN_BACKEND_BOTH;
    double threads =
        step->backend == APUNN_BACKEND_GPU ? figures->cpu.threads : step->division.threads;

    layer->cpu_us = apn_link_cpu_us(link, figures) / threads;
    layer->gpu_us = apn_launch_us(plan, position, position, figures);
    layer->predicted_us =
        layer->cpu_us * (1 - layer->gpu_share) * (together ? figures->cpu.slowdown : 1);
    layer->measured_us = apn_trace_cpu_sum(&runner->trace, position).us / threads;

    if (layer->backend != APUNN_BACKEND_CPU) {
        double own = share_of_launch(plan, position, figures);
        layer->gpu_us = own * apn_launch_us(plan, link->launch_first, link->launch_last, figures);
        double part_us = layer->gpu_us * layer->gpu_share * (together ? figures->gpu.slowdown : 1);
        layer->predicted_us = APN_MAX(layer->predicted_us, part_us);
        layer->measured_us =
            APN_MAX(layer->measured_us, own * runner->trace.gpu[link->launch_first].us);
    }
    if (runner->trace.level != APN_TRACE_SPANS || runner->outputs.count == 0) {
        layer->measured_us = -1;
    }
}

const apunn_layer *apunn_runner_layer(apunn_runner *runner, size_t index)
{
    APN_GUARD_FLOAT_MODE;
    if (index >= apunn_runner_layer_count(runner)) {
        return NULL;
    }

    const apn_plan *plan = &runner->plan;
    const apn_link *link = &plan->links[index];
    const apn_step *step = &plan->steps[link->step];
    const apn_figures planned = apn_learner_figures(&runner->learner);
    const apn_figures *figures = &runner->learner.figures;
    if (is_simulated(runner) || plan->uses_gpu) {
        figures = is_simulated(runner) ? &runner->prepared.simulation : &planned;
    }
    int value = link->node->output_count > 0 ? link->node->outputs[0] : APN_ABSENT;
    bool with_gpu = step->backend != APUNN_BACKEND_CPU && link->has_gpu;

    apunn_layer *layer = &runner->report.layer;
    *layer = (apunn_layer){
        .name = link->node->name,
        .op = link->layer ? link->layer->op : link->node->op->name,
        .kernel = with_gpu ? apn_link_launch(plan, link)->choice.kernel : link->cpu.kernel,
        .backend = with_gpu ? step->backend : APUNN_BACKEND_CPU,
        .chain = link->step,
        .rank = value == APN_ABSENT ? 0 : APN_MAX(plan->tensors[value].rank, 0),
        .shape = value == APN_ABSENT ? NULL : plan->tensors[value].dims,
        .gpu_share = with_gpu ? step->gpu_share : 0,
    };
    add_times(runner, (int)index, figures, layer);
    layer->reason = reason_for(runner, link, layer, figures);
    return layer;
}

static void add_plan_counters(const apn_plan *plan, apunn_counters *counters)
{
    double whole_us = 0;
    double recomputed_us = 0;
    double busiest_us = 0;
    for (const apn_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        double step_us = 0;
        for (int position = step->first; position <= step->last; position++) {
            step_us += plan->links[position].cpu_us;
        }
        if (step->backend != APUNN_BACKEND_GPU) {
            whole_us += step_us;
            recomputed_us += step->division.recomputed_us;
            busiest_us += step->division.group ? step->division.busiest_us : step_us;
        }
    }

    counters->arena_bytes = plan->arena_bytes + plan->device_bytes + plan->shared_bytes;
    if (whole_us > 0) {
        counters->recomputed = recomputed_us / whole_us;
        counters->imbalance =
            APN_MAX(busiest_us * plan->threads / (whole_us + recomputed_us) - 1, 0);
    }
}

apunn_status apunn_runner_counters(const apunn_runner *runner, apunn_counters *counters)
{
    APN_GUARD_FLOAT_MODE;
    if (!runner) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the runner is NULL");
    }
    APN_TRY(apn_struct_check(counters, "counters"));

    apunn_counters now = runner->counters;
    now.gpu_wait_us = runner->gpu.waited_us;
    add_plan_counters(&runner->plan, &now);
    now.settled = apn_learner_settled(&runner->learner) &&
                  runner->context->state != APUNN_GPU_WARMING &&
                  runner->prepared.generation == runner->context->generation;
    apn_struct_write(counters, counters->size, &now, sizeof now);
    return APUNN_OK;
}
