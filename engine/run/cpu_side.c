/* The CPU's memory, and its plain operators. */
#include "run/cpu_side.h"

#include "base/clock.h"

#include <assert.h>

void apn_cpu_side_close(apn_cpu_side *cpu)
{
    apn_buffer_free(&cpu->arena);
    apn_buffer_free(&cpu->results);
    apn_region_free(&cpu->late);
}

apunn_status apn_cpu_side_reserve(apn_cpu_side *cpu)
{
    apn_plan *plan = cpu->plan;
    assert(plan->state == APN_PLAN_PLACED);
    APN_TRY(apn_buffer_reserve(&cpu->arena, (size_t)plan->arena_bytes, 1));
    APN_TRY(apn_buffer_reserve(&cpu->results, (size_t)plan->result_bytes, 1));

    for (const apn_link *link = plan->links; link < plan->links + plan->link_count; link++) {
        for (int i = 0; i < link->node->output_count; i++) {
            int value = link->node->outputs[i];
            const apn_home *home = value != APN_ABSENT ? &plan->homes[value] : NULL;
            if (home && (home->in_arena || home->in_results)) {
                char *memory = home->in_arena ? cpu->arena.data : cpu->results.data;
                plan->tensors[value].data = memory + home->offset;
            }
        }
    }
    return APUNN_OK;
}

apunn_status apn_cpu_side_run_plain(apn_cpu_side *cpu, int position)
{
    apn_plan *plan = cpu->plan;
    const apn_call call = {.node = plan->links[position].node,
                           .tensors = plan->tensors,
                           .temporary = &plan->temporary,
                           .pool = plan->threads > 1 ? cpu->pool : NULL,
                           .isa = cpu->isa,
                           .cancelled = plan->cancelled,
                           .body_runner = cpu->body_runner,
                           .iterations_left = cpu->iterations_left};
    bool timed = cpu->trace->level != APN_TRACE_OFF;
    double start_us = timed ? apn_now_us() : 0;

    apn_region_reset(&plan->temporary);
    APN_TRY(call.node->phase == APN_PHASE_LATE ? apn_node_evaluate(&call, &cpu->late)
                                               : apn_node_run(&call));

    if (timed) {
        double end_us = apn_now_us();
        *apn_trace_cpu(cpu->trace, 0, position) = (apn_tally){end_us - start_us, 1};
        apn_trace_add_span(cpu->trace, position, 0, start_us, end_us);
    }
    return APUNN_OK;
}
