/* Runners: opening, closing, giving inputs, and a run of one by itself. */
#include "run/runner.h"

#include "base/clock.h"

#include <string.h>

static apunn_status open_parts(apunn_runner *runner)
{
    const apunn_context *context = runner->context;
    const apunn_context_options *options = &context->options;
    apn_plan *plan = &runner->plan;
    APN_TRY(apn_plan_open(plan, &runner->model->graph));
    APN_TRY(apn_inputs_open(&runner->inputs, plan, runner->model->inputs, options->memory_budget));
    APN_TRY(apn_outputs_open(&runner->outputs, plan, runner->model->outputs));
    APN_TRY(apn_trace_open(&runner->trace, plan, options->threads));
    apn_learner_take(&runner->learner, &context->guess);

    runner->gpu = (apn_gpu_side){.trace = &runner->trace,
                                 .figures = &runner->learner.figures,
                                 .timeout_ms = options->gpu_timeout_ms,
                                 .pace.bound_us = 1e3 * options->max_submission_ms};
    APN_TRY(apn_gpu_side_allocate(&runner->gpu, plan));
    runner->cpu = (apn_cpu_side){.plan = plan,
                                 .trace = &runner->trace,
                                 .pool = context->pool,
                                 .isa = options->isa,
                                 .shared = runner->gpu.shared};
    plan->cancelled = &runner->cpu.cancelled;
    return apn_bodies_open(&runner->bodies, &runner->cpu, &context->guess);
}

static apunn_status set_up(apunn_runner *runner)
{
    apunn_context *context = runner->context;
    runner->prepared.generation = -1;
    APN_TRY(open_parts(runner));
    APN_TRY(apn_weights_acquire(context, runner->model, &runner->plan, &runner->weights));
    apn_warn_of_plain_convolutions(context, runner->model);

    /* A failure here is the GPU's, which has been logged; the runner goes on without it. */
    if (context->options.backend != APUNN_BACKEND_AUTO) {
        apn_warm_up_await(context, runner->weights);
    }
    return APUNN_OK;
}

apunn_status apunn_runner_open(apunn_context *context, apunn_model *model, apunn_runner **runner)
{
    APN_GUARD_FLOAT_MODE;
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

    apunn_status status = set_up(opened);

    if (status != APUNN_OK) {
        apunn_runner_close(opened);
        return apn_fail_in(status, model->name);
    }
    *runner = opened;
    return APUNN_OK;
}

void apunn_runner_close(apunn_runner *runner)
{
    APN_GUARD_FLOAT_MODE;
    if (!runner) {
        return;
    }

    apn_runner_release_gpu(runner);
    apn_inputs_close(&runner->inputs);
    apn_bodies_close(&runner->bodies);
    apn_cpu_side_close(&runner->cpu);
    apn_trace_close(&runner->trace);
    apn_plan_close(&runner->plan);

    if (runner->weights) {
        apn_weights_release(runner->context, runner->weights);
    }
    apunn_model_close(runner->model);
    apunn_context_close(runner->context);
    apn_free(runner);
}

static apunn_status check_input(const apunn_runner *runner, size_t index)
{
    if (!runner) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the runner is NULL");
    }
    if (index >= apunn_model_input_count(runner->model)) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "%s: there is no input %zu", runner->model->name,
                        index);
    }
    return APUNN_OK;
}

/* Puts the model's and the input's names before a failure's message. */
static apunn_status about_input(const apunn_runner *runner, size_t index, apunn_status status)
{
    if (status == APUNN_OK) {
        return status;
    }
    return apn_fail(status, "%s: input %s: %s", runner->model->name,
                    runner->model->inputs[index].name, apunn_last_error());
}

apunn_status apunn_runner_set_input(apunn_runner *runner, size_t index, const int64_t *shape,
                                    int rank, const void *data)
{
    APN_TRY(check_input(runner, index));
    apunn_status status = apn_input_lend(&runner->inputs, &runner->inputs.list[index], shape, rank,
                                         data, apn_outputs_hold(&runner->outputs, data));
    return about_input(runner, index, status);
}

apunn_status apunn_runner_input_memory(apunn_runner *runner, size_t index, const int64_t *shape,
                                       int rank, void **data)
{
    APN_TRY(check_input(runner, index));
    if (!data) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "there is no place for the input's address");
    }

    apunn_status status =
        apn_input_provide(&runner->inputs, &runner->inputs.list[index], shape, rank, data);
    return about_input(runner, index, status);
}

apunn_status apunn_runner_set_frame(apunn_runner *runner, size_t index, int slot,
                                    const apunn_frame *frame, const apunn_feed *feed,
                                    apunn_transform *to_frame)
{
    APN_GUARD_FLOAT_MODE;
    APN_TRY(check_input(runner, index));

    apunn_status status = apn_input_lend_frame(&runner->inputs, &runner->inputs.list[index], slot,
                                               frame, feed, to_frame);
    return about_input(runner, index, status);
}

static apunn_status run_alone(apunn_runner *runner)
{
    APN_TRY(apn_run_bind(runner));
    APN_TRY(apn_run_place(runner, apn_runner_request(runner)));
    return apn_run_steps(runner, false);
}

apunn_status apunn_runner_run(apunn_runner *runner)
{
    APN_GUARD_FLOAT_MODE;
    if (!runner) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the runner is NULL");
    }

    apunn_status status = apn_run_end(runner, run_alone(runner));
    if (status == APUNN_OK) {
        double us = apn_now_us() - runner->trace.start_us;
        apn_run_judge(runner, runner->plan.uses_gpu, runner->prepared.work, us);
        apn_warm_up_after(runner->context, us);
    }
    return status;
}

void apunn_runner_cancel(apunn_runner *runner)
{
    if (runner) {
        runner->cpu.cancelled = true;
    }
}

const apunn_tensor *apunn_runner_output(const apunn_runner *runner, size_t index)
{
    return runner && index < runner->outputs.count ? &runner->outputs.list[index] : NULL;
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

    apn_plan_revert(plan, APN_PLAN_UNBOUND);
    return APUNN_OK;
}
