/* Binding: every shape, every kernel and every layer's predicted time, from the inputs' shapes. */
#include "plan/plan.h"

#include "base/numbers.h"

/* What a plain operator costs is only needed for totals, since it always runs on the CPU. */
#define PLAIN_OPERATIONS_PER_ELEMENT 4.0
#define CALL_US 0.1

static void choose_kernels(apn_link *link, int position, apn_processor cpu, apn_processor gpu)
{
    const apn_extent *output = &link->geometry.output;
    link->row_bytes = (size_t)output->width * apn_link_pixel_bytes(link);
    link->has_gpu = false;
    if (output->images == 0) {
        link->cpu = (apn_choice){.kernel = "none", .row_step = 1};
        return;
    }

    cpu.backend->choose(cpu.prepared[position], link->layer, &link->geometry, &link->cpu);
    link->cpu.row_step = APN_MAX(link->cpu.row_step, 1);

    /* While the GPU takes no part, the warm-up may be writing what is prepared for it. */
    const void *prepared = gpu.backend && gpu.prepared ? gpu.prepared[position] : NULL;
    if (gpu.backend && (prepared || !gpu.prepared)) {
        link->has_gpu = gpu.backend->choose(prepared, link->layer, &link->geometry, &link->gpu);
    }
}

static apunn_status bind_plain(const apn_call *call, apn_link *link)
{
    link->cpu = (apn_choice){.kernel = "plain", .family = APN_FAMILY_ELEMENTWISE};
    if (link->node->phase == APN_PHASE_LATE) {
        return APUNN_OK;
    }

    APN_TRY(apn_node_infer(call));
    const apn_tensor *output = apn_output(call, 0);
    if (link->node->op->flags & APN_OP_ALIAS) {
        link->cpu.kernel = "alias";
    } else if (output) {
        link->cpu.operations = PLAIN_OPERATIONS_PER_ELEMENT * (double)apn_tensor_count(output);
    }
    return APUNN_OK;
}

apunn_status apn_plan_bind(apn_plan *plan, apn_processor cpu, apn_processor gpu)
{
    const apn_graph *graph = plan->graph;
    apn_call call = {.tensors = plan->tensors, .temporary = &plan->temporary};
    apn_region_reset(&plan->values);

    int position = 0;
    for (int i = 0; i < graph->node_count; i++) {
        call.node = &graph->nodes[i];
        if (call.node->phase < APN_PHASE_RUN) {
            apn_region_reset(&plan->temporary);
            APN_TRY(apn_node_evaluate(&call, &plan->values));
            continue;
        }

        apn_link *link = &plan->links[position];
        if (link->layer) {
            APN_TRY(apn_layer_bind(&call, &link->geometry));
            choose_kernels(link, position, cpu, gpu);
        } else {
            APN_TRY(bind_plain(&call, link));
        }
        position++;
    }
    return APUNN_OK;
}

double apn_link_cpu_us(const apn_link *link, const apn_figures *figures)
{
    double gflops = figures->cpu.gflops[link->cpu.family];
    return CALL_US + link->feed_us + 1e-3 * link->cpu.operations / gflops;
}

double apn_link_gpu_us(const apn_link *link, const apn_figures *figures)
{
    double gflops = link->has_gpu ? figures->gpu.gflops[link->gpu.family] : 0;
    return gflops > 0 ? 1e-3 * link->gpu.operations / gflops : -1;
}

double apn_plan_price(apn_plan *plan, const apn_figures *figures)
{
    double total_us = 0;
    for (apn_link *link = plan->links; link < plan->links + plan->link_count; link++) {
        link->cpu_us = apn_link_cpu_us(link, figures);
        link->gpu_us = apn_link_gpu_us(link, figures);
        total_us += link->cpu_us;
    }
    return total_us;
}
