/* Checking where each value comes from, and sorting the nodes without recursion. */
#include "graph/builder.h"
#include "graph/ops/family.h"

enum { UNDEFINED = -2 };
enum { UNSEEN, OPEN, PLACED };

typedef struct visit {
    int state;
    int next_input;
    int parent; /* the node that waits for this one */
} visit;

typedef struct sorter {
    apn_graph *graph;
    int *sources; /* of each value: a node, APN_ABSENT for an input or constant, or UNDEFINED */
    visit *visits;
    apn_node *sorted;
    int sorted_count;
} sorter;

static apunn_status define(sorter *sort, int value, int source)
{
    if (sort->sources[value] != UNDEFINED) {
        return apn_fail(APUNN_ERROR_FORMAT, "\"%.200s\" is defined twice",
                        sort->graph->values[value].name);
    }

    sort->sources[value] = source;
    return APUNN_OK;
}

static apunn_status check_defined(const sorter *sort, int value)
{
    if (sort->sources[value] == UNDEFINED) {
        return apn_fail(APUNN_ERROR_FORMAT, "\"%.200s\" is never defined",
                        sort->graph->values[value].name);
    }
    return APUNN_OK;
}

static apunn_status find_sources(sorter *sort)
{
    const apn_graph *graph = sort->graph;
    for (int value = 0; value < graph->value_count; value++) {
        sort->sources[value] =
            graph->values[value].phase == APN_PHASE_LOAD ? APN_ABSENT : UNDEFINED;
    }
    for (int i = 0; i < graph->input_count; i++) {
        APN_TRY(define(sort, graph->inputs[i], APN_ABSENT));
    }

    for (int index = 0; index < graph->node_count; index++) {
        const apn_node *node = &graph->nodes[index];
        for (int i = 0; i < node->output_count; i++) {
            APN_TRY(node->outputs[i] == APN_ABSENT ? APUNN_OK
                                                   : define(sort, node->outputs[i], index));
        }
    }
    return APUNN_OK;
}

/* Places a node after all that it depends on. */
static apunn_status place(sorter *sort, int index)
{
    sort->visits[index] = (visit){OPEN, 0, APN_ABSENT};
    while (index != APN_ABSENT) {
        const apn_node *node = &sort->graph->nodes[index];
        visit *current = &sort->visits[index];
        if (current->next_input == node->input_count) {
            sort->sorted[sort->sorted_count++] = *node;
            current->state = PLACED;
            index = current->parent;
            continue;
        }

        int value = node->inputs[current->next_input++];
        APN_TRY(value == APN_ABSENT ? APUNN_OK : apn_node_blame(node, check_defined(sort, value)));
        int source = value == APN_ABSENT ? APN_ABSENT : sort->sources[value];
        int state = source == APN_ABSENT ? PLACED : sort->visits[source].state;
        if (state == OPEN) {
            return apn_node_blame(node, apn_fail(APUNN_ERROR_FORMAT, "it is part of a cycle"));
        }
        if (state == UNSEEN) {
            sort->visits[source] = (visit){OPEN, 0, index};
            index = source;
        }
    }
    return APUNN_OK;
}

static apunn_status sort_nodes(sorter *sort)
{
    apn_graph *graph = sort->graph;
    APN_TRY(find_sources(sort));
    for (int i = 0; i < graph->output_count; i++) {
        APN_TRY(check_defined(sort, graph->outputs[i]));
    }

    for (int index = 0; index < graph->node_count; index++) {
        APN_TRY(sort->visits[index].state == UNSEEN ? place(sort, index) : APUNN_OK);
    }
    for (int index = 0; index < graph->node_count; index++) {
        graph->nodes[index] = sort->sorted[index];
    }
    return APUNN_OK;
}

apunn_status apn_graph_order(apn_graph *graph)
{
    sorter sort = {
        .graph = graph,
        .sources = apn_alloc((size_t)graph->value_count, sizeof(int)),
        .visits = apn_alloc((size_t)graph->node_count, sizeof(visit)),
        .sorted = apn_alloc_raw((size_t)graph->node_count, sizeof(apn_node)),
    };
    bool allocated = sort.sources && sort.visits && sort.sorted;
    apunn_status status = allocated ? sort_nodes(&sort) : APUNN_ERROR_MEMORY;

    apn_free(sort.sources);
    apn_free(sort.visits);
    apn_free(sort.sorted);
    return status;
}
