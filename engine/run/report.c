/* What a caller can read of a runner's plan: layers with their reasons, the trace, the counters. */
#include "base/numbers.h"
#include "run/runner.h"

#include <stdio.h>

void apn_report_span(apunn_runner *runner, int position, int lane, double start_us, double end_us)
{
    if (!runner->profiled) {
        return;
    }

    size_t index = runner->span_count++;
    if (index < runner->spans.capacity / sizeof(apunn_span)) {
        ((apunn_span *)runner->spans.data)[index] =
            (apunn_span){runner->plan.links[position].node->name, lane, start_us - runner->start_us,
                         end_us - start_us};
    }
}

const apunn_span *apunn_runner_span(const apunn_runner *runner, size_t index)
{
    bool present =
        runner && index < runner->span_count && index < runner->spans.capacity / sizeof(apunn_span);
    return present ? (const apunn_span *)runner->spans.data + index : NULL;
}

void apunn_runner_profile(apunn_runner *runner, int on)
{
    if (runner) {
        runner->profiling = on;
    }
}

size_t apunn_runner_layer_count(const apunn_runner *runner)
{
    return runner && runner->plan.step_count > 0 ? (size_t)runner->plan.link_count : 0;
}

static const char *why_no_gpu(apunn_runner *runner)
{
    apunn_state state = {.size = sizeof state};
    if (runner->simulated) {
        return "the machine has no GPU";
    }
    if (apunn_context_state(runner->context, &state) != APUNN_OK) {
        return "the GPU cannot be used after a fork";
    }
    if (state.gpu == APUNN_GPU_WARMING || state.gpu == APUNN_GPU_READY) {
        return "the GPU is still warming up";
    }
    snprintf(runner->reason, sizeof runner->reason, "%s", state.reason);
    return runner->reason;
}

static const char *why_on_cpu(const apunn_runner *runner, const apunn_layer *layer,
                              const apn_figures *figures)
{
    if (runner->request.backend == APUNN_BACKEND_CPU) {
        if (apn_policy_allows_gpu(&runner->policy)) {
            return "the GPU has other runs of the same group to do";
        }
        return runner->policy.stage == APN_DROPPED_GPU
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
    if (runner->simulated ? !apn_figures_have_gpu(figures) : !runner->queue) {
        return why_no_gpu(runner);
    }
    if (layer->gpu_us < 0) {
        bool converts =
            apn_link_is(link, APN_LAYER_FROM_PLAIN) || apn_link_is(link, APN_LAYER_TO_PLAIN);
        return converts ? "converts the layout of memory that only the CPU sees"
                        : "there is no GPU kernel for it";
    }
    if (link->pin != APUNN_BACKEND_AUTO) {
        return "pinned by the caller";
    }
    if (runner->request.backend >= APUNN_BACKEND_GPU) {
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
    snprintf(runner->reason, sizeof runner->reason,
             "both together beat either: the GPU takes %.0f%% of the chain's %s",
             100 * layer->gpu_share, link->geometry.output.images > 1 ? "images" : "rows");
    return runner->reason;
}

/* A split layer takes as long as its slower part. */
static void add_times(const apunn_runner *runner, int position, const apn_figures *figures,
                      apunn_layer *layer)
{
    const apn_link *link = &runner->plan.links[position];
    const apn_step *step = &runner->plan.steps[link->step];
    bool on_gpu = step->backend == APUNN_BACKEND_GPU;
    bool together = step->backend == APUNN_BACKEND_BOTH;
    double threads = on_gpu ? figures->cpu.threads : step->division.threads;

    layer->cpu_us = apn_link_cpu_us(link, figures) / threads;
    layer->gpu_us = apn_link_gpu_us(link, figures);
    double cpu_part =
        layer->cpu_us * (1 - step->gpu_share) * (together ? figures->cpu.slowdown : 1);
    double gpu_part = layer->gpu_us * step->gpu_share * (together ? figures->gpu.slowdown : 1);
    layer->predicted_us = APN_MAX(cpu_part, gpu_part);

    layer->measured_us = -1;
    if (runner->profiled && runner->has_outputs) {
        double cpu_us = apn_learn_cpu_tally(runner, position).us / threads;
        layer->measured_us = APN_MAX(cpu_us, runner->gpu_tallies[position].us);
    }
}

const apunn_layer *apunn_runner_layer(apunn_runner *runner, size_t index)
{
    if (index >= apunn_runner_layer_count(runner)) {
        return NULL;
    }

    const apn_plan *plan = &runner->plan;
    const apn_link *link = &plan->links[index];
    const apn_step *step = &plan->steps[link->step];
    const apn_figures planned = apn_learn_figures(runner);
    const apn_figures *figures = &runner->figures;
    if (runner->simulated || plan->uses_gpu) {
        figures = runner->simulated ? &runner->simulation : &planned;
    }
    int value = link->node->output_count > 0 ? link->node->outputs[0] : APN_ABSENT;

    apunn_layer *layer = &runner->layer;
    *layer = (apunn_layer){
        .name = link->node->name,
        .op = link->layer ? link->layer->op : link->node->op->name,
        .kernel = step->backend == APUNN_BACKEND_CPU ? link->cpu.kernel : link->gpu.kernel,
        .backend = step->backend,
        .chain = link->step,
        .rank = value == APN_ABSENT ? 0 : APN_MAX(plan->tensors[value].rank, 0),
        .shape = value == APN_ABSENT ? NULL : plan->tensors[value].dims,
        .gpu_share = step->gpu_share,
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
    if (!runner) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the runner is NULL");
    }
    APN_TRY(apn_struct_check(counters, "counters"));

    apunn_counters now = runner->counters;
    add_plan_counters(&runner->plan, &now);
    now.settled = apn_learn_settled(runner) && runner->context->state != APUNN_GPU_WARMING &&
                  runner->generation == runner->context->generation;
    apn_struct_write(counters, counters->size, &now, sizeof now);
    return APUNN_OK;
}
