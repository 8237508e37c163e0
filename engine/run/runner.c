/* Runners: opening, closing and the plain run. */
#include "run/runner.h"

#include "base/clock.h"

#include <string.h>

static apunn_status allocate(apunn_runner *runner)
{
    apn_region *memory = &runner->plan.memory;
    const apn_graph *graph = &runner->model->graph;
    size_t links = (size_t)runner->plan.link_count;
    size_t threads = (size_t)runner->context->options.threads;

    runner->inputs = apn_region_alloc(memory, (size_t)graph->input_count, sizeof *runner->inputs);
    runner->outputs =
        apn_region_alloc(memory, (size_t)graph->output_count, sizeof *runner->outputs);
    runner->output_copies =
        apn_region_alloc(memory, (size_t)graph->output_count, sizeof *runner->output_copies);
    runner->crossings = apn_region_alloc(memory, links, sizeof *runner->crossings);
    runner->step_times = apn_region_alloc(memory, links, sizeof *runner->step_times);
    runner->cpu_tallies = apn_region_alloc(memory, links * threads, sizeof *runner->cpu_tallies);
    runner->gpu_tallies = apn_region_alloc(memory, links, sizeof *runner->gpu_tallies);
    if (!runner->inputs || !runner->outputs || !runner->output_copies || !runner->crossings ||
        !runner->step_times || !runner->cpu_tallies || !runner->gpu_tallies) {
        return APUNN_ERROR_MEMORY;
    }

    for (int i = 0; i < graph->input_count; i++) {
        runner->inputs[i].value = graph->inputs[i];
    }
    return APUNN_OK;
}

static apunn_status set_up(apunn_runner *runner)
{
    apunn_context *context = runner->context;
    APN_TRY(apn_plan_open(&runner->plan, &runner->model->graph));
    APN_TRY(allocate(runner));
    APN_TRY(apn_weights_acquire(context, runner->model, &runner->plan, &runner->weights));

    runner->generation = -1;
    runner->given = context->guess;
    runner->figures = context->guess;

    /* A failure here is the GPU's, which has been logged; the runner goes on without it. */
    if (context->options.backend != APUNN_BACKEND_AUTO) {
        apn_device_prepare(context, runner->weights);
    }
    return APUNN_OK;
}

apunn_status apunn_runner_open(apunn_context *context, apunn_model *model, apunn_runner **runner)
{
    if (!model || !runner) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "opening a runner takes a model and a place for it");
    }
    *runner = NULL;
    APN_TRY(apn_context_check(context));

    apunn_runner *opened = apn_alloc(1, sizeof *opened);
    if (!opened) {
        return apn_fail_in(APUNN_ERROR_MEMORY, model->name);
    }
    context->references++;
    model->references++;
    opened->context = context;
    opened->model = model;

    uint64_t float_mode = apn_float_mode_enter();
    apunn_status status = set_up(opened);
    apn_float_mode_restore(float_mode);

    if (status != APUNN_OK) {
        apunn_runner_close(opened);
        return apn_fail_in(status, model->name);
    }
    *runner = opened;
    return APUNN_OK;
}

void apunn_runner_close(apunn_runner *runner)
{
    if (!runner) {
        return;
    }

    apn_runner_release_gpu(runner);
    for (int i = 0; runner->inputs && i < runner->model->graph.input_count; i++) {
        apn_buffer_free(&runner->inputs[i].memory);
        apn_buffer_free(&runner->inputs[i].shown);
        apn_region_free(&runner->inputs[i].region);
    }
    apn_buffer_free(&runner->arena);
    apn_buffer_free(&runner->results);
    apn_buffer_free(&runner->sampler_scratch);
    apn_buffer_free(&runner->spans);
    apn_region_free(&runner->late);
    apn_plan_close(&runner->plan);

    if (runner->weights) {
        apn_weights_release(runner->context, runner->weights);
    }
    apunn_model_close(runner->model);
    apunn_context_close(runner->context);
    apn_free(runner);
}

apunn_status apn_runner_run_as(apunn_runner *runner, apn_request request)
{
    APN_TRY(apn_runner_place(runner, request));
    return apn_run_steps(runner, false);
}

apunn_status apunn_runner_run(apunn_runner *runner)
{
    if (!runner) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the runner is NULL");
    }

    uint64_t float_mode = apn_float_mode_enter();
    apunn_status status = apn_run_begin(runner);
    if (status == APUNN_OK) {
        status = apn_runner_run_as(runner, apn_runner_request(runner));
    }
    status = apn_run_end(runner, status);

    if (status == APUNN_OK) {
        double us = apn_now_us() - runner->start_us;
        apn_learn_judge(runner, runner->plan.uses_gpu, runner->work, us);
        apn_warm_up_after(runner->context, us);
    }
    apn_float_mode_restore(float_mode);
    return status;
}

void apunn_runner_cancel(apunn_runner *runner)
{
    if (runner) {
        runner->cancelled = true;
    }
}

const apunn_tensor *apunn_runner_output(const apunn_runner *runner, size_t index)
{
    bool present = runner && runner->has_outputs && index < apunn_model_output_count(runner->model);
    return present ? &runner->outputs[index] : NULL;
}

apunn_status apunn_runner_pin(apunn_runner *runner, const char *layer, apunn_backend backend)
{
    if (!runner || !layer || (unsigned)backend > APUNN_BACKEND_BOTH) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "a pin takes a runner, a layer's name and a backend");
    }

    apn_plan *plan = &runner->plan;
    bool found = false;
    for (apn_link *link = plan->links; link < plan->links + plan->link_count; link++) {
        if (strcmp(link->node->name, layer) == 0) {
            link->pin = backend;
            found = true;
        }
    }
    if (!found) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "%s: the plan has no layer named \"%s\"",
                        runner->model->name, layer);
    }

    runner->bound = false;
    return APUNN_OK;
}
