/* The part of a plan that holds at every size: the order of execution, and who reads what. */
#include "plan/plan.h"

#include "plan/arena.h"
#include "plan/cut.h"

static void add_link(apn_plan *plan, const apn_node *node)
{
    int position = plan->link_count++;
    apn_link *link = &plan->links[position];
    link->node = node;
    link->layer = node->layer;

    for (int i = 0; i < apn_link_inputs(link); i++) {
        if (node->inputs[i] == APN_ABSENT) {
            continue;
        }
        const apn_home *home = &plan->homes[node->inputs[i]];
        plan->homes[home->root].last_read = position;
        if (link->layer) {
            link->source[i] = home->writer;
        }
    }

    for (int i = 0; i < node->output_count; i++) {
        if (node->outputs[i] == APN_ABSENT) {
            continue;
        }
        apn_home *home = &plan->homes[node->outputs[i]];
        home->writer = position;
        home->last_read = position;
    }
}

static void find_readers(apn_plan *plan)
{
    const apn_graph *graph = plan->graph;
    for (int value = 0; value < graph->value_count; value++) {
        plan->tensors[value] = graph->values[value].tensor;
        plan->homes[value] = (apn_home){
            .root = value, .writer = APN_ABSENT, .last_read = APN_ABSENT, .shared = APN_ABSENT};
    }

    for (const apn_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if ((node->op->flags & APN_OP_ALIAS) && node->outputs[0] != APN_ABSENT) {
            plan->homes[node->outputs[0]].root = plan->homes[node->inputs[0]].root;
        }
        if (node->phase >= APN_PHASE_RUN) {
            add_link(plan, node);
        }
    }

    for (int i = 0; i < graph->output_count; i++) {
        plan->homes[plan->homes[graph->outputs[i]].root].last_read = plan->link_count;
    }
    for (int i = 0; i < graph->input_count; i++) {
        plan->reads_values |= graph->values[graph->inputs[i]].phase == APN_PHASE_BIND;
    }
    for (apn_link *link = plan->links; link < plan->links + plan->link_count; link++) {
        if (link->layer) {
            link->last_read = plan->homes[link->node->outputs[0]].last_read;
        }
    }
}

apunn_status apn_plan_open(apn_plan *plan, const apn_graph *graph)
{
    size_t values = (size_t)graph->value_count;
    size_t links = 0;
    size_t outputs = 0;
    for (int i = 0; i < graph->node_count; i++) {
        links += graph->nodes[i].phase >= APN_PHASE_RUN;
        outputs += (size_t)graph->nodes[i].output_count;
    }

    plan->graph = graph;
    plan->tensors = apn_region_alloc_raw(&plan->memory, values, sizeof *plan->tensors);
    plan->homes = apn_region_alloc_raw(&plan->memory, values, sizeof *plan->homes);
    plan->links = apn_region_alloc(&plan->memory, links, sizeof *plan->links);
    plan->steps = apn_region_alloc_raw(&plan->memory, links, sizeof *plan->steps);
    plan->cuts = apn_region_alloc_raw(&plan->memory, links + 1, sizeof *plan->cuts);
    plan->blocks = apn_region_alloc_raw(&plan->memory, outputs + links, sizeof *plan->blocks);
    if (!plan->tensors || !plan->homes || !plan->links || !plan->steps || !plan->cuts ||
        !plan->blocks) {
        return APUNN_ERROR_MEMORY;
    }

    find_readers(plan);
    return APUNN_OK;
}

void apn_plan_close(apn_plan *plan)
{
    apn_region_free(&plan->memory);
    apn_region_free(&plan->values);
    apn_region_free(&plan->temporary);
}
