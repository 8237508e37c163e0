/* Keeping a file's metadata, and the list of its operators. */
#include "graph/builder.h"

#include <string.h>

enum { MAX_KEY_LENGTH = 255 };

apunn_status apn_graph_add_metadata(apn_graph *graph, const char *key, size_t key_length,
                                    const char *value, size_t value_length)
{
    if (key_length == 0 || key_length > MAX_KEY_LENGTH || key[0] == '\0') {
        return APUNN_OK;
    }

    apunn_metadata entry = {apn_region_text(&graph->region, key, key_length),
                            apn_region_text(&graph->region, value, value_length)};
    if (!entry.key || !entry.value) {
        return APUNN_ERROR_MEMORY;
    }

    int place = 0;
    while (place < graph->metadata_count && strcmp(graph->metadata[place].key, entry.key) != 0) {
        place++;
    }
    if (place < APN_MAX_FACTS) {
        APN_TRY(apn_buffer_grow(&graph->metadata_storage, (size_t)place + 1, sizeof entry));
        graph->metadata = graph->metadata_storage.data;
        graph->metadata[place] = entry;
        graph->metadata_count = APN_MAX(graph->metadata_count, place + 1);
    }
    return APUNN_OK;
}

apunn_status apn_graph_count_operator(apn_graph *graph, const char *name)
{
    int count = graph->operator_count;
    for (int i = 0; i < count; i++) {
        if (strcmp(graph->operators[i].name, name) == 0) {
            graph->operators[i].count++;
            return APUNN_OK;
        }
    }
    if (count == APN_MAX_FACTS) {
        return APUNN_OK;
    }

    apunn_operator entry = {apn_region_text(&graph->region, name, strlen(name)), 1};
    if (!entry.name) {
        return APUNN_ERROR_MEMORY;
    }
    APN_TRY(apn_buffer_grow(&graph->operator_storage, (size_t)count + 1, sizeof entry));
    graph->operators = graph->operator_storage.data;
    graph->operators[graph->operator_count++] = entry;
    return APUNN_OK;
}
