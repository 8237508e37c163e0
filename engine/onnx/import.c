/* Reading a model: its opset, initializers, inputs and outputs, and the order of the steps. */
#include "base/file.h"
#include "onnx/importer.h"

enum {
    MODEL_GRAPH = 7,
    MODEL_OPSET = 8,
    OPSET_DOMAIN = 1,
    OPSET_VERSION = 2,

    GRAPH_INITIALIZER = 5,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
    GRAPH_SPARSE_INITIALIZER = 15,

    TENSOR_NAME = 8,
    VALUE_NAME = 1
};

static void read_opset(apn_importer *importer, apn_wire model)
{
    for (apn_field entry; apn_wire_next_of(&model, MODEL_OPSET, &entry);) {
        uint64_t version = apn_wire_find(entry.bytes, OPSET_VERSION).value;
        if (apn_is_standard_domain(apn_wire_find(entry.bytes, OPSET_DOMAIN).bytes)) {
            importer->opset = (int)APN_MIN(version, INT32_MAX);
        }
    }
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

static apunn_status read_initializers(apn_importer *importer, apn_wire message)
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

static apunn_status make_list(apn_graph *graph, apn_wire message, uint32_t field, int **list)
{
    size_t count = apn_wire_count(message, field);
    if (count > APN_MAX_NODES) {
        return apn_fail(APUNN_ERROR_LIMIT, "the graph has more than %d inputs or outputs",
                        APN_MAX_NODES);
    }

    *list = apn_region_alloc(&graph->region, count, sizeof(int));
    return *list ? APUNN_OK : APUNN_ERROR_MEMORY;
}

/* Joins a value inside the graph to a new one of the same name on its border: by a Cast to `type`,
 * or without one by an Identity. */
static apunn_status add_border(apn_graph *graph, int inner, bool is_input, apunn_type type,
                               int *border)
{
    const char *name = graph->values[inner].name;
    apn_node *node;
    APN_TRY(apn_graph_add_value(graph, name, border));
    APN_TRY(apn_graph_add_node(graph, apn_op_find(type ? "Cast" : "Identity"), name, 1, 1, &node));

    node->inputs[0] = is_input ? *border : inner;
    node->outputs[0] = is_input ? inner : *border;
    apn_cast_params params = {type};
    return type ? apn_keep_params(graph, node, &params, sizeof params) : APUNN_OK;
}

static apunn_status read_inputs(apn_importer *importer, apn_wire message)
{
    apn_graph *graph = importer->graph;
    APN_TRY(make_list(graph, message, GRAPH_INPUT, &graph->inputs));

    for (apn_field field; apn_wire_next_of(&message, GRAPH_INPUT, &field);) {
        int value;
        APN_TRY(read_named(importer, field.bytes, VALUE_NAME, "input", &value));
        if (graph->values[value].phase == APN_PHASE_LOAD) {
            continue;
        }

        apn_tensor declared;
        APN_TRY(blame_value(graph, "input", value, apn_import_declaration(field.bytes, &declared)));
        if (declared.type == APUNN_TYPE_NONE) {
            return blame_value(graph, "input", value,
                               apn_fail(APUNN_ERROR_FORMAT, "it has no type"));
        }

        if (declared.type == APUNN_TYPE_FLOAT16) {
            APN_TRY(add_border(graph, value, true, APUNN_TYPE_FLOAT32, &value));
        }
        graph->values[value].tensor = declared;
        graph->inputs[graph->input_count++] = value;
    }
    return APUNN_OK;
}

/* Each output is written by a node, and is no other output. A value that has a type already is a
 * constant, an input or an earlier output. */
static apunn_status read_outputs(apn_importer *importer, apn_wire message)
{
    apn_graph *graph = importer->graph;
    APN_TRY(make_list(graph, message, GRAPH_OUTPUT, &graph->outputs));

    for (apn_field field; apn_wire_next_of(&message, GRAPH_OUTPUT, &field);) {
        int value;
        apn_tensor declared;
        APN_TRY(read_named(importer, field.bytes, VALUE_NAME, "output", &value));
        APN_TRY(
            blame_value(graph, "output", value, apn_import_declaration(field.bytes, &declared)));

        bool narrowed = declared.type == APUNN_TYPE_FLOAT16;
        if (narrowed || graph->values[value].tensor.type != APUNN_TYPE_NONE) {
            APN_TRY(add_border(graph, value, false, narrowed ? declared.type : APUNN_TYPE_NONE,
                               &value));
        }

        declared.type = declared.type ? declared.type : APUNN_TYPE_FLOAT32;
        graph->values[value].tensor = declared;
        graph->outputs[graph->output_count++] = value;
    }
    return graph->output_count ? APUNN_OK
                               : apn_fail(APUNN_ERROR_FORMAT, "the graph has no outputs");
}

static apunn_status parse_nodes(apn_graph *graph)
{
    for (int index = 0; index < graph->node_count; index++) {
        apn_node *node = &graph->nodes[index];
        if (node->op->parse && !node->params) {
            APN_TRY(apn_node_blame(node, node->op->parse(graph, node)));
        }
    }
    return APUNN_OK;
}

static apunn_status read_model(apn_importer *importer, apn_wire model)
{
    apn_field graph = apn_wire_find(model, MODEL_GRAPH);
    if (graph.kind != APN_WIRE_BYTES) {
        return apn_fail(APUNN_ERROR_FORMAT, "not an ONNX model: it has no graph");
    }

    read_opset(importer, model);
    APN_TRY(apn_import_check_nodes(graph.bytes));
    APN_TRY(read_initializers(importer, graph.bytes));
    APN_TRY(read_inputs(importer, graph.bytes));
    APN_TRY(apn_import_nodes(importer, graph.bytes));
    APN_TRY(read_outputs(importer, graph.bytes));
    if (importer->damaged) {
        return APUNN_ERROR_FORMAT;
    }

    APN_TRY(apn_order_nodes(importer->graph));
    return parse_nodes(importer->graph);
}

apunn_status apn_onnx_import(const void *bytes, size_t size, const char *path, apn_graph *graph)
{
    static const char pointer[] = "version https://git-lfs";
    if (size == 0) {
        return apn_fail(APUNN_ERROR_FORMAT, "not an ONNX model: it is empty");
    }
    if (size > APN_MAX_MODEL_BYTES) {
        return apn_fail(APUNN_ERROR_LIMIT, "the model is larger than 2 GiB");
    }
    if (size >= sizeof pointer && memcmp(bytes, pointer, sizeof pointer - 1) == 0) {
        return apn_fail(APUNN_ERROR_FORMAT, "not an ONNX model, but a Git LFS pointer to one");
    }

    apn_importer importer = {.graph = graph, .path = path, .bytes = size, .opset = 1};
    const uint8_t *start = bytes;
    apunn_status status = read_model(&importer, (apn_wire){start, start + size, &importer.damaged});
    apn_free(importer.slots);
    apn_region_free(&importer.halves);
    if (!importer.uses_file) {
        apn_free(graph->file);
        graph->file = NULL;
    }

    /* Whatever else went wrong followed from this. */
    if (importer.damaged) {
        return apn_fail(APUNN_ERROR_FORMAT,
                        "not an ONNX model, or one that is damaged or cut short");
    }
    return status;
}

apunn_status apn_onnx_import_file(const char *path, apn_graph *graph)
{
    size_t size;
    APN_TRY(apn_file_read(path, APN_MAX_MODEL_BYTES - 1, &graph->file, &size));
    return apn_onnx_import(graph->file, size, path, graph);
}
