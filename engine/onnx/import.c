/* Reading a model: its opset, initializers, inputs and outputs, and the order of the steps. */
#include "onnx/importer.h"

enum {
    MODEL_GRAPH = 7,
    MODEL_OPSET = 8,
    MODEL_METADATA = 14,
    METADATA_KEY = 1,
    METADATA_VALUE = 2,
    OPSET_DOMAIN = 1,
    OPSET_VERSION = 2,

    GRAPH_INITIALIZER = 5,
    GRAPH_SPARSE_INITIALIZER = 15,

    TENSOR_NAME = 8,
    VALUE_NAME = 1
};

void apn_import_opset(apn_importer *importer, apn_wire message, uint32_t number)
{
    for (apn_field entry; apn_wire_next_of(&message, number, &entry);) {
        uint64_t version = apn_wire_find(entry.bytes, OPSET_VERSION).value;
        if (apn_is_standard_domain(apn_wire_find(entry.bytes, OPSET_DOMAIN).bytes)) {
            importer->scope.opset = (int)APN_MIN(version, INT32_MAX);
        }
    }
}

/* An entry that is damaged is left out, and does the model no harm. */
static apunn_status read_metadata(apn_graph *graph, apn_wire model)
{
    for (apn_field entry; apn_wire_next_of(&model, MODEL_METADATA, &entry);) {
        bool damaged = false;
        entry.bytes.damaged = &damaged;
        apn_wire key = apn_wire_find(entry.bytes, METADATA_KEY).bytes;
        apn_wire value = apn_wire_find(entry.bytes, METADATA_VALUE).bytes;
        if (!damaged) {
            APN_TRY(apn_graph_add_metadata(graph, (const char *)key.at, apn_wire_size(key),
                                           (const char *)value.at, apn_wire_size(value)));
        }
    }
    return APUNN_OK;
}

static apunn_status read_named(apn_importer *importer, apn_wire message, uint32_t field,
                               const char *role, int *value)
{
    APN_TRY(apn_import_name(importer, apn_wire_find(message, field).bytes, value));
    return *value == APN_ABSENT ? apn_fail(APUNN_ERROR_FORMAT, "an %s has no name", role)
                                : APUNN_OK;
}

static apunn_status blame_value(const apn_graph *graph, const char *role, int value,
                                apunn_status status)
{
    if (status == APUNN_OK) {
        return status;
    }
    return apn_fail(status, "%s \"%.200s\": %s", role, graph->values[value].name,
                    apunn_last_error());
}

apunn_status apn_import_initializers(apn_importer *importer, apn_wire message)
{
    if (apn_wire_count(message, GRAPH_SPARSE_INITIALIZER) > 0) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED, "sparse initializers are not supported");
    }

    for (apn_field field; apn_wire_next_of(&message, GRAPH_INITIALIZER, &field);) {
        int value;
        apn_tensor tensor;
        APN_TRY(read_named(importer, field.bytes, TENSOR_NAME, "initializer", &value));
        APN_TRY(blame_value(importer->graph, "initializer", value,
                            apn_import_tensor(importer, field.bytes, &tensor)));

        /* Some exporters repeat an initializer; the last one counts. */
        importer->graph->values[value].phase = APN_PHASE_LOAD;
        importer->graph->values[value].tensor = tensor;
    }
    return APUNN_OK;
}

static apunn_status read_input(apn_importer *importer, apn_wire message, int value)
{
    apn_tensor declared;
    APN_TRY(apn_import_declaration(importer, message, &declared));
    if (declared.type == APUNN_TYPE_NONE) {
        return apn_fail(APUNN_ERROR_FORMAT, "it has no type");
    }
    return apn_graph_add_input(importer->graph, value, &declared);
}

/* The initializer says what the input's own declaration does not. */
static apunn_status read_optional_input(apn_importer *importer, apn_wire message, int value)
{
    apn_graph *graph = importer->graph;
    apn_value *optional = &graph->optional_inputs[graph->optional_input_count++];
    *optional = graph->values[value];
    optional->tensor.data = NULL;

    apn_tensor declared;
    apunn_status status = apn_import_declaration(importer, message, &declared);
    if (status == APUNN_OK && declared.type != APUNN_TYPE_NONE) {
        optional->tensor = declared;
    }
    return status == APUNN_ERROR_MEMORY ? status : APUNN_OK;
}

/* `places` has, for each of the first `known` values, its place among the optional inputs plus 1.
 */
static apunn_status override(apn_importer *importer, const char *name, const int *places, int known)
{
    apn_graph *graph = importer->graph;
    int value;
    APN_TRY(apn_import_name(importer, apn_wire_of_text(name), &value));
    if (value == APN_ABSENT || value >= known || places[value] == 0) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the model has no optional input named \"%.200s\"",
                        name);
    }
    if (graph->values[value].phase != APN_PHASE_LOAD) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "\"%.200s\" is overridden twice", name);
    }

    graph->values[value].phase = APN_PHASE_RUN;
    graph->values[value].tensor = (apn_tensor){.rank = -1};
    return apn_graph_add_input(graph, value, &graph->optional_inputs[places[value] - 1].tensor);
}

/* An input that has an initializer is optional, and is a constant unless it is overridden. */
static apunn_status read_inputs(apn_importer *importer, apn_wire message)
{
    apn_graph *graph = importer->graph;
    int initializers = graph->value_count;
    size_t count = APN_MIN(apn_wire_count(message, APN_GRAPH_INPUT), (size_t)initializers);
    int *places = apn_region_alloc(&importer->scratch, (size_t)initializers, sizeof *places);
    graph->optional_inputs = apn_region_alloc_raw(&graph->region, count, sizeof(apn_value));
    if (!places || !graph->optional_inputs) {
        return APUNN_ERROR_MEMORY;
    }

    for (apn_field field; apn_wire_next_of(&message, APN_GRAPH_INPUT, &field);) {
        int value;
        APN_TRY(read_named(importer, field.bytes, VALUE_NAME, "input", &value));
        if (value >= initializers) {
            APN_TRY(blame_value(graph, "input", value, read_input(importer, field.bytes, value)));
        } else if (places[value] == 0) {
            APN_TRY(read_optional_input(importer, field.bytes, value));
            places[value] = graph->optional_input_count;
        }
    }

    for (size_t i = 0; i < importer->options->override_count; i++) {
        APN_TRY(override(importer, importer->options->overrides[i], places, initializers));
    }
    return APUNN_OK;
}

apunn_status apn_import_border(apn_importer *importer, apn_wire message, const char *role,
                               int *value, apn_tensor *declared)
{
    APN_TRY(read_named(importer, message, VALUE_NAME, role, value));
    return blame_value(importer->graph, role, *value,
                       apn_import_declaration(importer, message, declared));
}

static apunn_status read_outputs(apn_importer *importer, apn_wire message)
{
    apn_graph *graph = importer->graph;
    for (apn_field field; apn_wire_next_of(&message, APN_GRAPH_OUTPUT, &field);) {
        int value;
        apn_tensor declared;
        APN_TRY(apn_import_border(importer, field.bytes, "output", &value, &declared));
        APN_TRY(apn_graph_add_output(graph, value, &declared));
    }
    return APUNN_OK;
}

static apunn_status read_model(apn_importer *importer, apn_wire model)
{
    apn_field graph;
    APN_TRY(apn_import_message(importer, model, MODEL_GRAPH, &graph));
    if (!graph.number) {
        return APUNN_ERROR_FORMAT;
    }
    importer->has_graph = true;

    importer->graph->format = "onnx";
    apn_import_opset(importer, model, MODEL_OPSET);
    APN_TRY(read_metadata(importer->graph, model));
    APN_TRY(apn_import_functions(importer, model));
    APN_TRY(apn_import_check_nodes(importer, graph.bytes));
    APN_TRY(apn_graph_reserve_borders(importer->graph, apn_wire_count(graph.bytes, APN_GRAPH_INPUT),
                                      apn_wire_count(graph.bytes, APN_GRAPH_OUTPUT)));
    APN_TRY(apn_import_initializers(importer, graph.bytes));
    APN_TRY(read_inputs(importer, graph.bytes));
    APN_TRY(apn_import_nodes(importer, graph.bytes, APN_GRAPH_NODE));
    APN_TRY(read_outputs(importer, graph.bytes));
    return importer->damaged ? APUNN_ERROR_FORMAT : apn_graph_finish(importer->graph);
}

apunn_status apn_onnx_import(const void *bytes, size_t size, const apn_import_options *options,
                             apn_graph *graph)
{
    if (size == 0) {
        return apn_fail(APUNN_ERROR_FORMAT, "not an ONNX model: it is empty");
    }

    apn_importer importer = {.model = graph,
                             .graph = graph,
                             .options = options,
                             .bytes = size,
                             .file_size = size,
                             .scope.opset = 1};
    const uint8_t *start = bytes;
    apunn_status status = read_model(&importer, (apn_wire){start, start + size, &importer.damaged});

    /* Whatever else went wrong followed from these. */
    if (importer.damaged) {
        status = apn_refuse_other_file(bytes, size, ", or one that is damaged or cut short");
    } else if (!importer.has_graph && status == APUNN_ERROR_FORMAT) {
        status = apn_refuse_other_file(bytes, size, ": it has no graph");
    }

    apn_free(importer.slots);
    apn_buffer_free(&importer.names);
    apn_region_free(&importer.halves);
    apn_region_free(&importer.scratch);
    if (!importer.uses_file) {
        apn_free(graph->file);
        graph->file = NULL;
    }
    return status;
}
