/* Reading a subgraph as a body. A name that it reads and does not define becomes a capture. */
#include "onnx/importer.h"

/* Inside a graph float16 is float32. */
static apunn_status read_border(apn_importer *importer, apn_wire message, const char *role,
                                int *value, apn_tensor *declared)
{
    APN_TRY(apn_import_border(importer, message, role, value, declared));
    declared->type = declared->type == APUNN_TYPE_FLOAT16 ? APUNN_TYPE_FLOAT32 : declared->type;
    return APUNN_OK;
}

/* Old files list their initializers among the inputs. Each output gets a node of its own, since it
 * may be a constant, an input, a capture or another output. */
static apunn_status read_contents(apn_importer *importer, apn_wire message, apn_body *body)
{
    apn_graph *graph = &body->graph;
    size_t inputs = apn_wire_count(message, APN_GRAPH_INPUT);
    size_t outputs = apn_wire_count(message, APN_GRAPH_OUTPUT);
    APN_TRY(apn_graph_reserve_borders(graph, inputs, outputs));
    body->declared_inputs = apn_region_alloc(&graph->region, inputs + outputs, sizeof(apn_tensor));
    if (!body->declared_inputs) {
        return APUNN_ERROR_MEMORY;
    }
    body->declared_outputs = body->declared_inputs + inputs;

    APN_TRY(apn_import_initializers(importer, message));
    apn_field field;
    for (apn_wire rest = message; apn_wire_next_of(&rest, APN_GRAPH_INPUT, &field);) {
        int *value = &graph->inputs[graph->input_count];
        APN_TRY(read_border(importer, field.bytes, "input", value,
                            &body->declared_inputs[graph->input_count]));
        graph->input_count += graph->values[*value].phase != APN_PHASE_LOAD;
    }
    body->own_inputs = graph->input_count;
    APN_TRY(apn_import_nodes(importer, message, APN_GRAPH_NODE));

    while (apn_wire_next_of(&message, APN_GRAPH_OUTPUT, &field)) {
        int value;
        APN_TRY(read_border(importer, field.bytes, "output", &value,
                            &body->declared_outputs[graph->output_count]));
        apn_builder build = {.graph = graph, .name = graph->values[value].name};
        graph->outputs[graph->output_count++] =
            apn_build_node(&build, "Identity", APN_INPUTS(value));
        APN_TRY(build.status);
    }
    return APUNN_OK;
}

/* Whether each value is a constant, an input or a node's output. */
static bool *find_defined(apn_importer *importer, const apn_graph *graph)
{
    bool *defined = apn_region_alloc(&importer->scratch, (size_t)graph->value_count, sizeof(bool));
    for (int value = 0; defined && value < graph->value_count; value++) {
        defined[value] = graph->values[value].phase == APN_PHASE_LOAD;
    }
    for (int i = 0; defined && i < graph->input_count; i++) {
        defined[graph->inputs[i]] = true;
    }
    for (int index = 0; defined && index < graph->node_count; index++) {
        const apn_node *node = &graph->nodes[index];
        for (int i = 0; i < node->output_count; i++) {
            if (node->outputs[i] != APN_ABSENT) {
                defined[node->outputs[i]] = true;
            }
        }
    }
    return defined;
}

/* Looks the body's undefined names up in the present scope, which is the one around it. They are
 * among the names from `first` on. */
static apunn_status capture(apn_importer *importer, int scope, size_t first, apn_body *body,
                            apn_node *node)
{
    apn_graph *graph = &body->graph;
    size_t end = importer->name_count;
    size_t most = (size_t)graph->value_count;
    const bool *defined = find_defined(importer, graph);
    int *inner =
        apn_region_alloc_raw(&graph->region, (size_t)graph->input_count + most, sizeof(int));
    int *outer =
        apn_region_alloc_raw(&graph->region, (size_t)node->input_count + most, sizeof(int));
    if (!defined || !inner || !outer) {
        return APUNN_ERROR_MEMORY;
    }

    graph->inputs = memcpy(inner, graph->inputs, (size_t)graph->input_count * sizeof(int));
    node->inputs = memcpy(outer, node->inputs, (size_t)node->input_count * sizeof(int));
    body->first_capture = node->input_count;
    for (size_t i = first; i < end; i++) {
        apn_name name = ((apn_name *)importer->names.data)[i];
        if (name.scope == scope && !defined[name.value]) {
            APN_TRY(apn_import_name(importer, name.text, &outer[node->input_count]));
            inner[graph->input_count] = name.value;

            /* An input that a function's caller has left out stays undefined. */
            bool exists = outer[node->input_count] != APN_ABSENT;
            node->input_count += exists;
            graph->input_count += exists;
        }
    }
    return APUNN_OK;
}

apunn_status apn_import_body(apn_importer *importer, apn_wire message, apn_node *node,
                             apn_body **body)
{
    APN_TRY(apn_body_add(importer->model, body));
    apn_graph *around = importer->graph;
    apn_scope outer = importer->scope;
    size_t first = importer->name_count;

    importer->graph = &(*body)->graph;
    apunn_status status = apn_import_enter_scope(importer);
    int scope = importer->scope.number;
    status = status == APUNN_OK ? read_contents(importer, message, *body) : status;
    importer->graph = around;
    importer->scope = outer;

    APN_TRY(status);
    APN_TRY(capture(importer, scope, first, *body, node));
    return importer->damaged ? APUNN_ERROR_FORMAT : apn_graph_finish(&(*body)->graph);
}
