/* Between two runs: following the context, planning anew where needed, and getting the memory. */
#include "base/clock.h"
#include "base/numbers.h"
#include "run/runner.h"

#include <string.h>

void apn_runner_release_gpu(apunn_runner *runner)
{
    if (!runner->queue) {
        return;
    }

    if (!apn_context_inherited(runner->context)) {
        apn_gpu_queue_close(runner->queue);
    }
    runner->queue = NULL;
    runner->device_arena = NULL;
    runner->gpu_busy = false;
    runner->bound = false;
    memset(runner->crossings, 0, (size_t)runner->plan.link_count * sizeof *runner->crossings);
}

static void take_up_gpu(apunn_runner *runner, apn_gpu *gpu)
{
    const apn_weights *weights = runner->weights;
    if (apn_gpu_queue_open(gpu, weights->gpu, weights->count, &runner->queue) != APUNN_OK) {
        runner->queue = NULL;
        runner->counters.fallbacks++;
        apn_context_abandon_gpu(runner->context);
        return;
    }
    runner->policy = (apn_policy){0};
    runner->bound = false;
}

static void follow_context(apunn_runner *runner)
{
    apunn_context *context = runner->context;
    bool news = runner->generation != context->generation;
    if ((news || runner->queue) && apn_context_inherited(context)) {
        apn_runner_release_gpu(runner);
        return;
    }
    if (!news) {
        return;
    }

    pthread_mutex_lock(&context->lock);
    runner->generation = context->generation;
    runner->assumed = context->assumed;
    apn_figures figures = context->figures;
    apn_gpu *gpu =
        context->state == APUNN_GPU_READY && runner->weights->gpu_ready ? context->gpu : NULL;
    runner->shared_writes = gpu && context->route == APUNN_MEMORY_FINE_SVM;
    pthread_mutex_unlock(&context->lock);

    if (!apn_figures_equal(&figures, &runner->given)) {
        runner->given = figures;
        runner->figures = figures;
        runner->placed = false;
        memset(runner->lessons, 0, sizeof runner->lessons);
    }
    if (!gpu) {
        apn_runner_release_gpu(runner);
    } else if (!runner->queue) {
        take_up_gpu(runner, gpu);
    }
}

static apunn_status bind_shapes(apunn_runner *runner, apn_processor gpu)
{
    apn_plan *plan = &runner->plan;
    runner->bound = false;
    runner->placed = false;
    plan->step_count = 0;
    plan->values.limit = (size_t)APN_MIN(runner->context->options.memory_budget, SIZE_MAX);
    plan->temporary.limit = plan->values.limit;

    for (int i = 0; i < plan->graph->input_count; i++) {
        runner->inputs[i].planned_feed_us = runner->inputs[i].feed_us;
    }
    for (apn_link *link = plan->links; link < plan->links + plan->link_count; link++) {
        const apn_feeding *frames = apn_inputs_frames(runner, link);
        link->feed_us = frames ? frames->feed_us : 0;
    }

    apn_processor cpu = {&apn_cpu_backend, (const void *const *)runner->weights->cpu};
    APN_TRY(apn_plan_bind(plan, cpu, gpu));
    runner->work = apn_plan_price(plan, &runner->context->guess);
    return APUNN_OK;
}

apunn_status apn_runner_bind(apunn_runner *runner)
{
    follow_context(runner);
    APN_TRY(apn_inputs_settle(runner));
    runner->planning_us = 0;
    if (runner->bound && !runner->plan.reads_values) {
        return APUNN_OK;
    }

    double start_us = apn_now_us();
    apn_processor gpu = {runner->queue ? &apn_gpu_backend : NULL,
                         (const void *const *)runner->weights->gpu};
    APN_TRY(bind_shapes(runner, gpu));
    runner->bound = true;
    runner->simulated = false;
    runner->planning_us = apn_now_us() - start_us;
    return APUNN_OK;
}

apn_request apn_runner_request(const apunn_runner *runner)
{
    const apunn_context_options *options = &runner->context->options;
    bool on_trial = options->backend == APUNN_BACKEND_AUTO && !runner->assumed;
    bool with_gpu = runner->queue && (!on_trial || apn_policy_allows_gpu(&runner->policy));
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

    runner->late.limit = budget ? (size_t)(limit - bytes) + 1 : 0;
    return APUNN_OK;
}

/* Without the GPU the chains are cut by the context's guess, so that such a plan is the very one
 * that the CPU backend makes, and no noisy measurement can spoil it. */
static apunn_status make_plan(apunn_runner *runner, apn_request request)
{
    apn_plan *plan = &runner->plan;
    apn_figures figures = apn_learn_figures(runner);
    figures.cpu.threads = request.threads;
    figures.gpu.shared_writes = runner->shared_writes;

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
    if (runner->assumed) {
        figures.cpu.cache_kb = runner->given.cpu.cache_kb;
    }
    apn_plan_place(plan, &figures, APUNN_BACKEND_CPU);
    return apn_plan_lay_out(plan, &figures);
}

static apunn_status reserve_on_device(apunn_runner *runner)
{
    const apn_plan *plan = &runner->plan;
    if (plan->device_bytes) {
        APN_TRY(apn_gpu_reserve(runner->queue, &runner->device_arena, (size_t)plan->device_bytes,
                                false));
    }

    for (const apn_link *link = plan->links; link < plan->links + plan->link_count; link++) {
        const apn_home *home = link->layer ? &plan->homes[link->node->outputs[0]] : NULL;
        if (home && home->shared != APN_ABSENT) {
            apn_crossing *crossing = &runner->crossings[home->shared];
            APN_TRY(apn_gpu_reserve(runner->queue, &crossing->buffer, home->bytes, true));
        }
    }
    return APUNN_OK;
}

static apunn_status reserve_memory(apunn_runner *runner)
{
    apn_plan *plan = &runner->plan;
    APN_TRY(check_budget(runner));
    APN_TRY(apn_buffer_reserve(&runner->arena, (size_t)plan->arena_bytes, 1));
    APN_TRY(apn_buffer_reserve(&runner->results, (size_t)plan->result_bytes, 1));

    for (const apn_link *link = plan->links; link < plan->links + plan->link_count; link++) {
        for (int i = 0; i < link->node->output_count; i++) {
            int value = link->node->outputs[i];
            const apn_home *home = value != APN_ABSENT ? &plan->homes[value] : NULL;
            if (home && (home->in_arena || home->in_results)) {
                char *memory = home->in_arena ? runner->arena.data : runner->results.data;
                plan->tensors[value].data = memory + home->offset;
            }
        }
    }
    return plan->uses_gpu ? apn_blame_gpu(runner, reserve_on_device(runner)) : APUNN_OK;
}

apunn_status apn_runner_place(apunn_runner *runner, apn_request request)
{
    if (!runner->placed || request.backend != runner->request.backend ||
        request.threads != runner->request.threads) {
        double start_us = apn_now_us();
        runner->placed = false;
        runner->request = request;
        APN_TRY(make_plan(runner, request));

        runner->counters.plan_us = runner->planning_us + apn_now_us() - start_us;
        runner->counters.bind_us += runner->counters.plan_us;
        runner->counters.binds++;
        APN_TRY(reserve_memory(runner));
        runner->placed = true;
    }

    runner->next_step = 0;
    apn_region_reset(&runner->late);
    return apn_learn_begin(runner);
}

static apunn_status simulate(apunn_runner *runner, const apunn_figure *figures, size_t count)
{
    runner->simulation = runner->context->guess;
    APN_TRY(apn_figures_assign(&runner->simulation, figures, count));
    APN_TRY(apn_inputs_settle(runner));

    double start_us = apn_now_us();
    runner->simulated = true;
    runner->has_outputs = false;
    runner->profiled = false;
    runner->request = (apn_request){APUNN_BACKEND_AUTO, 0};
    APN_TRY(bind_shapes(runner, (apn_processor){&apn_gpu_backend, NULL}));
    apn_plan_place(&runner->plan, &runner->simulation, APUNN_BACKEND_AUTO);
    APN_TRY(apn_plan_lay_out(&runner->plan, &runner->simulation));
    runner->counters.plan_us = apn_now_us() - start_us;
    return APUNN_OK;
}

apunn_status apunn_runner_simulate(apunn_runner *runner, const apunn_figure *figures, size_t count)
{
    if (!runner) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the runner is NULL");
    }

    uint64_t float_mode = apn_float_mode_enter();
    apunn_status status = simulate(runner, figures, count);
    apn_float_mode_restore(float_mode);
    apn_inputs_expire(runner);
    return status == APUNN_OK ? status : apn_fail_in(status, runner->model->name);
}
