/* Adding values and nodes to a graph, and freeing it. */
#include "graph/graph.h"

apunn_status apn_graph_add_value(apn_graph *graph, const char *name, int *value)
{
    size_t count = (size_t)graph->value_count + 1;
    APN_TRY(apn_buffer_grow(&graph->value_storage, count, sizeof(apn_value)));

    graph->values = graph->value_storage.data;
    *value = graph->value_count++;
    graph->values[*value] = (apn_value){
        .name = name,
        .tensor = {.rank = -1},
        .phase = APN_PHASE_RUN,
        .producer = APN_ABSENT,
        .last_reader = APN_ABSENT,
    };
    return APUNN_OK;
}

apunn_status apn_graph_add_node(apn_graph *graph, const struct apn_op *op, const char *name,
                                int input_count, int output_count, apn_node **node)
{
    size_t link_count = (size_t)input_count + (size_t)output_count;
    int *links = apn_region_alloc_raw(&graph->region, link_count, sizeof(int));
    if (!links) {
        return APUNN_ERROR_MEMORY;
    }
    for (size_t i = 0; i < link_count; i++) {
        links[i] = APN_ABSENT;
    }

    APN_TRY(apn_buffer_grow(&graph->node_storage, (size_t)graph->node_count + 1, sizeof(apn_node)));
    graph->nodes = graph->node_storage.data;
    *node = &graph->nodes[graph->node_count++];
    **node = (apn_node){
        .name = name,
        .op = op,
        .input_count = input_count,
        .output_count = output_count,
        .inputs = links,
        .outputs = links + input_count,
        .phase = APN_PHASE_RUN,
    };
    return APUNN_OK;
}

void apn_graph_free(apn_graph *graph)
{
    /* The bodies themselves lie in the model's region. */
    for (apn_graph *body = graph->is_body ? NULL : graph->next_body, *next; body; body = next) {
        next = body->next_body;
        apn_graph_free(body);
    }

    apn_region_free(&graph->region);
    apn_free(graph->file);
    apn_buffer_free(&graph->value_storage);
    apn_buffer_free(&graph->node_storage);
    apn_buffer_free(&graph->metadata_storage);
    apn_buffer_free(&graph->operator_storage);
    *graph = (apn_graph){0};
}
