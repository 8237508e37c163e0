/* Plans a body whenever its inputs' shapes change, and takes it through its steps. */
#include "run/bodies.h"

#include "base/numbers.h"
#include "cpu/cpu.h"

#include <string.h>

typedef struct apn_body_side {
    apn_plan plan;
    apn_trace trace; /* which stays off: a body's time counts as its node's */
    apn_cpu_side cpu;
    apn_cpu_layer **layers; /* by link */
    uint64_t bytes;
} apn_body_side;

/* Returns whether the plan still holds. */
static bool take_inputs(apn_plan *plan, const apn_call *call, int threads)
{
    bool holds = plan->state == APN_PLAN_READY && !plan->reads_values && plan->threads == threads;
    for (int i = 0; i < plan->graph->input_count; i++) {
        const apn_tensor *given = &call->tensors[plan->graph->inputs[i]];
        apn_tensor *own = &plan->tensors[plan->graph->inputs[i]];
        holds &= own->type == given->type && own->rank == given->rank &&
                 memcmp(own->dims, given->dims, (size_t)given->rank * sizeof(int64_t)) == 0;
        *own = *given;
    }
    return holds;
}

static apunn_status make_plan(apn_bodies *bodies, apn_body_side *side, int threads)
{
    apn_plan *plan = &side->plan;
    apn_figures figures = *bodies->figures;
    figures.cpu.threads = threads;
    const apn_processors processors = {.cpu = &apn_cpu_backend,
                                       .cpu_layers = (const void *const *)side->layers};
    APN_TRY(apn_plan_bind(plan, &processors));
    apn_plan_place(plan, &figures, APUNN_BACKEND_CPU);
    APN_TRY(apn_plan_lay_out(plan, &figures));

    uint64_t bytes = plan->arena_bytes + plan->result_bytes;
    uint64_t total = bodies->bytes - side->bytes + bytes;
    size_t limit = bodies->outer->late.limit;
    if (total >= (limit ? limit : SIZE_MAX / 2)) {
        return apn_fail(APUNN_ERROR_MEMORY, "%llu more bytes would pass the memory budget",
                        (unsigned long long)bytes);
    }
    bodies->bytes = total;
    side->bytes = bytes;

    APN_TRY(apn_cpu_side_reserve(&side->cpu));
    plan->state = APN_PLAN_READY;
    return APUNN_OK;
}

static apunn_status run_body(apn_body_runner *runner, const apn_body *body, const apn_call *call)
{
    apn_bodies *bodies = (apn_bodies *)runner;
    apn_body_side *side = bodies->list[body->number];
    apn_plan *plan = &side->plan;
    int threads = bodies->outer->plan->threads;
    size_t limit = bodies->outer->late.limit;
    plan->values.limit = plan->temporary.limit = side->cpu.late.limit = limit;
    side->cpu.iterations_left = call->iterations_left;
    APN_TRY(take_inputs(plan, call, threads) ? APUNN_OK : make_plan(bodies, side, threads));

    apn_region_reset(&side->cpu.late);
    for (const apn_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        const apn_extent *exit = &plan->links[step->last].geometry.output;
        APN_TRY(apn_check_cancelled(call));
        if (!plan->links[step->first].layer) {
            APN_TRY(apn_cpu_side_run_plain(&side->cpu, step->first));
        } else if (exit->images > 0) {
            apn_cpu_side_stream(&side->cpu, step, (apn_part){{0, exit->images}, {0, exit->height}});
        }
    }

    for (int i = 0; i < plan->graph->output_count; i++) {
        call->tensors[plan->graph->outputs[i]] = plan->tensors[plan->graph->outputs[i]];
    }
    return APUNN_OK;
}

static apunn_status open_side(apn_bodies *bodies, const apn_body *body)
{
    const apn_cpu_side *outer = bodies->outer;
    apn_body_side *side = apn_region_alloc(&outer->plan->memory, 1, sizeof *side);
    if (!side) {
        return APUNN_ERROR_MEMORY;
    }

    apn_plan *plan = &side->plan;
    bodies->list[body->number] = side;
    side->cpu = (apn_cpu_side){.plan = plan,
                               .trace = &side->trace,
                               .pool = outer->pool,
                               .isa = outer->isa,
                               .body_runner = &bodies->runner};
    APN_TRY(apn_plan_open(plan, &body->graph));
    APN_TRY(apn_trace_open(&side->trace, plan, outer->trace->threads));
    plan->cancelled = outer->plan->cancelled;

    side->layers = apn_region_alloc(&plan->memory, (size_t)plan->link_count, sizeof(void *));
    for (int position = 0; side->layers && position < plan->link_count; position++) {
        const apn_layer *layer = plan->links[position].layer;
        apn_cpu_layer *prepared = NULL;
        APN_TRY(layer ? apn_cpu_prepare(outer->isa, layer, &prepared) : APUNN_OK);
        side->layers[position] = prepared;
    }
    return side->layers ? APUNN_OK : APUNN_ERROR_MEMORY;
}

apunn_status apn_bodies_open(apn_bodies *bodies, apn_cpu_side *outer, const apn_figures *figures)
{
    const apn_body *body = (const apn_body *)outer->plan->graph->next_body;
    int count = body ? body->number + 1 : 0;
    *bodies = (apn_bodies){.runner = {run_body}, .outer = outer, .figures = figures};
    bodies->list = apn_region_alloc(&outer->plan->memory, (size_t)count, sizeof(void *));
    if (!bodies->list) {
        return APUNN_ERROR_MEMORY;
    }

    bodies->count = count;
    outer->body_runner = &bodies->runner;
    for (; body; body = (const apn_body *)body->graph.next_body) {
        APN_TRY(body->has_layers ? open_side(bodies, body) : APUNN_OK);
    }
    return APUNN_OK;
}

void apn_bodies_close(apn_bodies *bodies)
{
    for (int number = 0; number < bodies->count; number++) {
        apn_body_side *side = bodies->list[number];
        if (!side) {
            continue;
        }

        for (int position = 0; side->layers && position < side->plan.link_count; position++) {
            apn_cpu_release(side->layers[position]);
        }
        apn_cpu_side_close(&side->cpu);
        apn_plan_close(&side->plan);
    }
}
