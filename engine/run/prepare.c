/* Between two runs: following the context, planning anew where needed, and getting the memory. */
#include "base/clock.h"
#include "base/numbers.h"
#include "run/runner.h"

void apn_runner_release_gpu(apunn_runner *runner)
{
    if (!apn_gpu_side_is_open(&runner->gpu)) {
        return;
    }

    apn_gpu_side_close(&runner->gpu, apn_context_inherited(runner->context));
    apn_plan_revert(&runner->plan, APN_PLAN_UNBOUND);
    if (runner->learner.learning != APN_LEARN_NOTHING) {
        runner->learner.learning = APN_LEARN_WHEN_PROFILED;
    }
}

static void take_up_gpu(apunn_runner *runner, apn_gpu *gpu, bool shared_writes)
{
    if (apn_gpu_side_open(&runner->gpu, gpu, runner->weights->gpu, shared_writes) != APUNN_OK) {
        runner->counters.fallbacks++;
        apn_context_abandon_gpu(runner->context);
        return;
    }
    runner->learner.policy = (apn_policy){0};
    apn_plan_revert(&runner->plan, APN_PLAN_UNBOUND);
}

static apn_learning learning_for(const apunn_runner *runner, bool assumed)
{
    if (assumed) {
        return APN_LEARN_NOTHING;
    }
    if (!apn_gpu_side_is_open(&runner->gpu)) {
        return APN_LEARN_WHEN_PROFILED;
    }
    return runner->context->options.backend == APUNN_BACKEND_AUTO ? APN_LEARN_BY_TRIAL
                                                                  : APN_LEARN_FIGURES;
}

static void follow_context(apunn_runner *runner)
{
    apunn_context *context = runner->context;
    bool news = runner->prepared.generation != context->generation;
    if ((news || apn_gpu_side_is_open(&runner->gpu)) && apn_context_inherited(context)) {
        apn_runner_release_gpu(runner);
        return;
    }
    if (!news) {
        return;
    }

    pthread_mutex_lock(&context->lock);
    runner->prepared.generation = context->generation;
    bool assumed = context->assumed;
    apn_figures figures = context->figures;
    apn_gpu *gpu =
        context->state == APUNN_GPU_READY && runner->weights->gpu_ready ? context->gpu : NULL;
    bool shared_writes = context->route == APUNN_MEMORY_FINE_SVM;
    pthread_mutex_unlock(&context->lock);

    if (apn_learner_take(&runner->learner, &figures)) {
        apn_plan_revert(&runner->plan, APN_PLAN_BOUND);
    }
    if (!gpu) {
        apn_runner_release_gpu(runner);
    } else if (!apn_gpu_side_is_open(&runner->gpu)) {
        take_up_gpu(runner, gpu, shared_writes);
    }
    runner->learner.learning = learning_for(runner, assumed);
}

/* `gpu` may be NULL, and so may what is prepared for it. */
static apunn_status bind_shapes(apunn_runner *runner, const apn_backend *gpu,
                                apn_gpu_sequence *const *prepared)
{
    apn_plan *plan = &runner->plan;
    const apunn_context_options *options = &runner->context->options;
    plan->values.limit = (size_t)APN_MIN(options->memory_budget, SIZE_MAX);
    plan->temporary.limit = plan->values.limit;

    const apn_processors processors = {.cpu = &apn_cpu_backend,
                                       .cpu_layers = (const void *const *)runner->weights->cpu,
                                       .cpu_sampling = runner->weights->sampling,
                                       .gpu = gpu,
                                       .gpu_sequences = (const void *const *)prepared,
                                       .precision = options->precision};
    APN_TRY(apn_plan_bind(plan, &processors));
    runner->prepared.work = apn_plan_price(plan, &runner->context->guess);
    return APUNN_OK;
}

apunn_status apn_runner_bind(apunn_runner *runner)
{
    follow_context(runner);
    APN_TRY(apn_inputs_settle(&runner->inputs));
    runner->prepared.binding_us = 0;
    if (runner->plan.state >= APN_PLAN_BOUND && !runner->plan.reads_values) {
        return APUNN_OK;
    }

    double start_us = apn_now_us();
    const apn_backend *gpu = apn_gpu_side_is_open(&runner->gpu) ? &apn_gpu_backend : NULL;
    APN_TRY(bind_shapes(runner, gpu, runner->weights->gpu));
    runner->prepared.binding_us = apn_now_us() - start_us;
    return APUNN_OK;
}

apn_request apn_runner_request(const apunn_runner *runner)
{
    const apunn_context_options *options = &runner->context->options;
    bool with_gpu = apn_gpu_side_is_open(&runner->gpu) && apn_learner_allows_gpu(&runner->learner);
    return (apn_request){with_gpu ? options->backend : APUNN_BACKEND_CPU, options->threads};
}

static bool has_gpu_pin(const apn_plan *plan)
{
    for (int position = 0; position < plan->link_count; position++) {
        if (plan->links[position].pin >= APUNN_BACKEND_GPU && plan->links[position].has_gpu) {
            return true;
        }
    }
    return false;
}

static apunn_status check_budget(apunn_runner *runner)
{
    const apn_plan *plan = &runner->plan;
    uint64_t bytes =
        plan->arena_bytes + plan->result_bytes + plan->device_bytes + plan->shared_bytes;
    uint64_t budget = runner->context->options.memory_budget;
    uint64_t limit = budget ? APN_MIN(budget, SIZE_MAX / 2) : SIZE_MAX / 2;
    if (bytes > limit) {
        return apn_fail(APUNN_ERROR_LIMIT, "this size takes %llu bytes, and the %s is %llu",
                        (unsigned long long)bytes, budget ? "memory budget" : "address space",
                        (unsigned long long)limit);
    }

    runner->cpu.late.limit = budget ? (size_t)(limit - bytes) + 1 : 0;
    return APUNN_OK;
}

/* Without the GPU the chains are cut by the context's guess, so that such a plan is the very one
 * that the CPU backend makes, and no noisy measurement can spoil it. */
static apunn_status make_plan(apunn_runner *runner, apn_request request)
{
    apn_plan *plan = &runner->plan;

    /* On the GPU alone the figures only choose among launches. Timings correct just the kinds that
     * were chosen, so on a slow device the others would always look better. */
    bool gpu_alone = runner->context->options.backend == APUNN_BACKEND_GPU;
    apn_figures figures = gpu_alone ? runner->learner.given : apn_learner_figures(&runner->learner);
    figures.cpu.threads = request.threads;
    figures.gpu.shared_writes = runner->gpu.shared_writes;

    plan->uses_gpu = false;
    if (request.backend != APUNN_BACKEND_CPU || has_gpu_pin(plan)) {
        apn_plan_place(plan, &figures, request.backend);
    }

    /* The GPU holds its tensors whole, so a budget may leave room only for the CPU's rings. */
    if (plan->uses_gpu) {
        APN_TRY(apn_plan_lay_out(plan, &figures));
        if (runner->context->options.backend != APUNN_BACKEND_AUTO ||
            check_budget(runner) == APUNN_OK) {
            return APUNN_OK;
        }
    }

    figures = runner->context->guess;
    figures.cpu.threads = request.threads;
    if (runner->learner.learning == APN_LEARN_NOTHING) {
        figures.cpu.cache_kb = runner->learner.given.cpu.cache_kb;
    }
    apn_plan_place(plan, &figures, APUNN_BACKEND_CPU);
    return apn_plan_lay_out(plan, &figures);
}

static apunn_status reserve_memory(apunn_runner *runner)
{
    APN_TRY(check_budget(runner));
    APN_TRY(apn_cpu_side_reserve(&runner->cpu));
    if (runner->plan.uses_gpu) {
        APN_TRY(apn_gpu_side_blame(&runner->gpu, apn_gpu_side_reserve(&runner->gpu)));
    }
    runner->plan.state = APN_PLAN_READY;
    return APUNN_OK;
}

apunn_status apn_runner_place(apunn_runner *runner, apn_request request)
{
    apn_preparation *prepared = &runner->prepared;
    if (runner->plan.state == APN_PLAN_READY && request.backend == prepared->request.backend &&
        request.threads == prepared->request.threads) {
        return APUNN_OK;
    }

    double start_us = apn_now_us();
    prepared->request = request;
    APN_TRY(make_plan(runner, request));
    apn_learner_new_plan(&runner->learner);

    runner->counters.plan_us = prepared->binding_us + apn_now_us() - start_us;
    runner->counters.bind_us += runner->counters.plan_us;
    runner->counters.binds++;
    return reserve_memory(runner);
}

static apunn_status simulate(apunn_runner *runner, const apunn_figure *figures, size_t count)
{
    apn_figures machine = runner->context->guess;
    APN_TRY(apn_figures_assign(&machine, figures, count));
    APN_TRY(apn_inputs_settle(&runner->inputs));

    double start_us = apn_now_us();
    runner->cpu.cancelled = false;
    runner->outputs.count = 0;
    runner->prepared.simulation = machine;
    runner->prepared.request = (apn_request){APUNN_BACKEND_AUTO, 0};
    APN_TRY(bind_shapes(runner, &apn_gpu_backend, NULL));

    apn_plan_place(&runner->plan, &machine, APUNN_BACKEND_AUTO);
    apunn_status status = apn_plan_lay_out(&runner->plan, &machine);
    apn_plan_revert(&runner->plan, APN_PLAN_SIMULATED);
    runner->counters.plan_us = apn_now_us() - start_us;
    return status;
}

apunn_status apunn_runner_simulate(apunn_runner *runner, const apunn_figure *figures, size_t count)
{
    APN_GUARD_FLOAT_MODE;
    if (!runner) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the runner is NULL");
    }

    apunn_status status = simulate(runner, figures, count);
    apn_inputs_expire(&runner->inputs);
    return status == APUNN_OK ? status : apn_fail_in(status, runner->model->name);
}
