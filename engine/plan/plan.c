/* The part of a plan that holds at every size: the order of execution, and who reads what. */
#include "plan/plan.h"

#include "plan/arena.h"
#include "plan/cut.h"

#include <assert.h>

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
            link->last_read = apn_link_home(plan, link)->last_read;
        }
    }
}

/* Sets the next link's `carried`, and says whether that is the only use of this link's output. */
static bool carries_to_next(apn_plan *plan, int position)
{
    const apn_link *link = &plan->links[position];
    apn_link *next = &plan->links[position + 1];
    if (link->last_read != position + 1 || position + 1 == plan->link_count || !next->layer) {
        return false;
    }

    int uses = 0;
    for (int input = 0; input < next->layer->input_count; input++) {
        if (next->source[input] == position) {
            next->carried = input;
            uses++;
        }
    }
    return uses == 1;
}

static void find_sequences(apn_plan *plan)
{
    for (int first = 0; first < plan->link_count; first++) {
        apn_link *link = &plan->links[first];
        int inputs = link->layer ? link->layer->input_count : 0;
        link->longest_sequence = link->layer != NULL;

        for (int last = first; link->layer && link->longest_sequence < APN_LONGEST_SEQUENCE &&
                               carries_to_next(plan, last);
             last++) {
            inputs += plan->links[last + 1].layer->input_count - 1;
            if (inputs > APN_LAYER_INPUTS) {
                break;
            }
            link->longest_sequence++;
        }
    }
}

static apunn_status add_sampling_layers(apn_plan *plan)
{
    for (apn_link *link = plan->links; link < plan->links + plan->link_count; link++) {
        if (!apn_link_is(link, APN_LAYER_FROM_PLAIN) || link->source[0] != APN_ABSENT) {
            continue;
        }

        apn_layer *sampling = apn_region_alloc_raw(&plan->memory, 1, sizeof *sampling);
        if (!sampling) {
            return APUNN_ERROR_MEMORY;
        }

        /* A model's own bytes are sampled as they are, so they must keep their format. */
        assert(link->layer->input_formats[0].element == APN_FLOAT32 ||
               apn_same_format(link->layer->input_formats[0], link->layer->format));
        *sampling = *link->layer;
        sampling->kind = APN_LAYER_SAMPLE;
        sampling->op = "Sample";
        link->sampling = sampling;
    }
    return APUNN_OK;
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

    plan->state = APN_PLAN_UNBOUND;
    plan->graph = graph;
    plan->tensors = apn_region_alloc_raw(&plan->memory, values, sizeof *plan->tensors);
    plan->homes = apn_region_alloc_raw(&plan->memory, values, sizeof *plan->homes);
    plan->links = apn_region_alloc(&plan->memory, links, sizeof *plan->links);
    plan->launches =
        apn_region_alloc_raw(&plan->memory, links * APN_LONGEST_SEQUENCE, sizeof *plan->launches);
    plan->steps = apn_region_alloc_raw(&plan->memory, links, sizeof *plan->steps);
    plan->cuts = apn_region_alloc_raw(&plan->memory, links + 1, sizeof *plan->cuts);
    plan->tenants = apn_region_alloc_raw(&plan->memory, outputs + links, sizeof *plan->tenants);
    if (!plan->tensors || !plan->homes || !plan->links || !plan->launches || !plan->steps ||
        !plan->cuts || !plan->tenants) {
        return APUNN_ERROR_MEMORY;
    }

    find_readers(plan);
    find_sequences(plan);
    return add_sampling_layers(plan);
}

void apn_plan_close(apn_plan *plan)
{
    apn_region_free(&plan->memory);
    apn_region_free(&plan->values);
    apn_region_free(&plan->temporary);
}

apn_sequence apn_plan_sequence(const apn_plan *plan, int first, int last)
{
    apn_sequence sequence = {.count = last - first + 1};
    assert(sequence.count >= 1 && sequence.count <= plan->links[first].longest_sequence);

    for (int n = 0; n < sequence.count; n++) {
        const apn_link *link = &plan->links[first + n];
        sequence.layers[n] = link->layer;
        sequence.carried[n] = link->carried;
        sequence.geometries[n] = &link->geometry;
    }
    return sequence;
}

int apn_sequence_sources(const apn_plan *plan, int first, int last, int *sources)
{
    int count = 0;
    for (const apn_link *link = &plan->links[first]; link <= &plan->links[last]; link++) {
        for (int input = 0; input < link->layer->input_count; input++) {
            if (link->source[input] < first) {
                assert(count < APN_LAYER_INPUTS);
                sources[count++] = link->source[input];
            }
        }
    }
    return count;
}
