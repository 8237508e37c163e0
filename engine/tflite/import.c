/* Reading a model: its first subgraph's tensors, inputs, operators and outputs, in that order. */
#include "tflite/import.h"

#include "tflite/importer.h"

#include <stdio.h>

enum {
    MODEL_VERSION = 0,
    MODEL_CODES = 1,
    MODEL_SUBGRAPHS = 2,

    SUBGRAPH_TENSORS = 0,
    SUBGRAPH_INPUTS = 1,
    SUBGRAPH_OUTPUTS = 2,
    SUBGRAPH_OPERATORS = 3,

    OPERATOR_CODE = 0,
    OPERATOR_INPUTS = 1,
    OPERATOR_OUTPUTS = 2,
    OPERATOR_OPTIONS = 4,
    OPERATOR_CUSTOM_OPTIONS = 5,
    OPERATOR_LATER_OPTIONS = 12,

    COMPOSITE_SUBGRAPH = 1,
    SCHEMA_VERSION = 3
};

enum { MAX_CODES = 4096, MAX_NESTING = 8 };

/* The allowance, and what a visit to an operator or to one of its links takes from it. */
enum { BASE_ALLOWANCE = 64 << 20, ALLOWANCE_PER_BYTE = 64, VISIT_COST = 64 };

typedef struct model_reader {
    apn_tflite_file file;
    apn_operator_code *codes;
    size_t code_count;

    /* Each name stands between a space and a comma, and so can be searched for. */
    char unsupported[APN_MESSAGE_BYTES - 224];
} model_reader;

bool apn_is_tflite(const void *bytes, size_t size)
{
    return size >= 8 && memcmp((const char *)bytes + 4, "TFL3", 4) == 0;
}

/* ---- Operator codes -------------------------------------------------------------------------- */

static apunn_status read_codes(model_reader *reader)
{
    apn_flat_vector tables = apn_flat_list(reader->file.model, MODEL_CODES, 4);
    if (tables.count > MAX_CODES) {
        return apn_fail(APUNN_ERROR_LIMIT, "the model has more than %d operator codes", MAX_CODES);
    }

    void *codes;
    APN_TRY(apn_tflite_scratch(&reader->file, tables.count * sizeof *reader->codes, &codes));
    reader->codes = codes;
    reader->code_count = tables.count;
    for (size_t i = 0; i < tables.count; i++) {
        apn_tflite_read_code(apn_flat_child_at(tables, i), &reader->codes[i]);
    }
    return APUNN_OK;
}

static apunn_status find_subgraph(const model_reader *reader, int index, apn_flat_table *subgraph)
{
    apn_flat_vector subgraphs = apn_flat_list(reader->file.model, MODEL_SUBGRAPHS, 4);
    *subgraph = apn_flat_child_at(subgraphs, (size_t)index);
    return subgraph->at ? APUNN_OK : apn_fail(APUNN_ERROR_FORMAT, "subgraph %d is missing", index);
}

/* A composite operator stands for a subgraph of plainer ones. */
static bool is_composite(const apn_operator_code *code)
{
    return strcmp(code->name, "STABLEHLO_COMPOSITE") == 0;
}

static int decomposition_of(apn_flat_table table)
{
    return apn_flat_int(apn_flat_child(table, OPERATOR_LATER_OPTIONS), COMPOSITE_SUBGRAPH);
}

static void note_unsupported(model_reader *reader, const char *name)
{
    char item[sizeof reader->codes->name + 2];
    size_t length = (size_t)snprintf(item, sizeof item, " %s,", name);
    size_t used = strlen(reader->unsupported);
    if (!strstr(reader->unsupported, item) && used + length < sizeof reader->unsupported) {
        memcpy(reader->unsupported + used, item, length + 1);
    }
}

/* Counts a subgraph's operators, and notes those that have no rule. */
static apunn_status survey(model_reader *reader, int index, int depth, size_t *total)
{
    apn_flat_table subgraph;
    APN_TRY(find_subgraph(reader, index, &subgraph));
    apn_flat_vector operators = apn_flat_list(subgraph, SUBGRAPH_OPERATORS, 4);
    *total += operators.count;
    if (*total > APN_MAX_NODES) {
        return apn_fail(APUNN_ERROR_LIMIT, "the graph has more than %d nodes", APN_MAX_NODES);
    }
    if (depth > MAX_NESTING) {
        return apn_fail(APUNN_ERROR_LIMIT, "subgraphs are nested more than %d deep", MAX_NESTING);
    }

    for (size_t i = 0; i < operators.count; i++) {
        apn_flat_table table = apn_flat_child_at(operators, i);
        size_t place = (size_t)apn_flat_int(table, OPERATOR_CODE);
        if (place >= reader->code_count) {
            return apn_fail(APUNN_ERROR_FORMAT, "the code of operator %zu is missing", i);
        }

        const apn_operator_code *code = &reader->codes[place];
        APN_TRY(apn_graph_count_operator(reader->file.graph, code->name));
        if (is_composite(code)) {
            APN_TRY(survey(reader, decomposition_of(table), depth + 1, total));
        } else if (!code->rule) {
            note_unsupported(reader, code->name);
        }
    }
    return APUNN_OK;
}

static apunn_status check_operators(model_reader *reader)
{
    size_t total = 0;
    APN_TRY(read_codes(reader));
    APN_TRY(survey(reader, 0, 0, &total));

    const char *list = reader->unsupported;
    if (strstr(list, " edgetpu-custom-op,")) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED,
                        "it is compiled for the Edge TPU (edgetpu-custom-op): use the file that "
                        "it was compiled from, whose name usually lacks \"_edgetpu\"");
    }
    return list[0] ? apn_fail(APUNN_ERROR_UNSUPPORTED, "unsupported operators:%.*s",
                              (int)strlen(list) - 1, list)
                   : APUNN_OK;
}

/* ---- Subgraphs ------------------------------------------------------------------------------- */

/* Gives an operator the inputs in one field of a table, and the outputs in the next. */
static apunn_status read_links(apn_translation *op, apn_flat_table table, int field)
{
    op->inputs = apn_flat_list(table, field, 4);
    op->outputs = apn_flat_list(table, field + 1, 4);
    if (op->inputs.count > APN_MANY || op->outputs.count > APN_MANY) {
        return apn_fail(APUNN_ERROR_LIMIT, "there are more than %d inputs or outputs", APN_MANY);
    }

    size_t count = op->inputs.count + op->outputs.count;
    APN_TRY(apn_tflite_spend(op->file, (count + 1) * VISIT_COST));
    for (size_t i = 0; i < count; i++) {
        bool is_input = i < op->inputs.count;
        int64_t place = is_input ? apn_flat_integer_at(op->inputs, i)
                                 : apn_flat_integer_at(op->outputs, i - op->inputs.count);
        if (place < (is_input ? -1 : 0) || place >= (int64_t)op->tensor_count) {
            return apn_fail(APUNN_ERROR_FORMAT, "there is no tensor %d", (int)place);
        }
    }
    return APUNN_OK;
}

static apunn_status require_operands(const apn_translation *op, int count)
{
    for (int i = 0; i < count; i++) {
        if (!apn_operand(op, i)->name) {
            return apn_fail(APUNN_ERROR_FORMAT, "input %d is missing", i);
        }
    }
    return op->outputs.count ? APUNN_OK : apn_fail(APUNN_ERROR_FORMAT, "it has no outputs");
}

/* Reads a subgraph's tensors. It then looks like one operator, with the subgraph's borders. */
static apunn_status open_subgraph(apn_tflite_file *file, apn_flat_table subgraph,
                                  apn_translation *whole)
{
    apn_flat_vector tables = apn_flat_list(subgraph, SUBGRAPH_TENSORS, 4);
    void *tensors;
    APN_TRY(
        apn_tflite_scratch(file, (tables.count + UINT64_C(1)) * sizeof(apn_file_tensor), &tensors));
    *whole = (apn_translation){.build = {.graph = file->graph, .name = "border"},
                               .file = file,
                               .tensors = tensors,
                               .tensor_count = tables.count};

    for (size_t i = 0; i < tables.count; i++) {
        APN_TRY(apn_tflite_read_tensor(file, apn_flat_child_at(tables, i), i, &whole->tensors[i]));
    }
    whole->tensors[tables.count].value = APN_ABSENT;
    APN_TRY(read_links(whole, subgraph, SUBGRAPH_INPUTS));
    return require_operands(whole, (int)whole->inputs.count);
}

static apunn_status read_operators(model_reader *reader, apn_flat_table subgraph,
                                   const apn_translation *whole);

static apunn_status expand_composite(model_reader *reader, apn_translation *op, int index)
{
    apn_flat_table subgraph;
    apn_translation inner;
    APN_TRY(find_subgraph(reader, index, &subgraph));
    APN_TRY(open_subgraph(&reader->file, subgraph, &inner));
    APN_TRY(require_operands(op, (int)inner.inputs.count));
    if (inner.outputs.count != op->outputs.count) {
        return apn_fail(APUNN_ERROR_FORMAT, "its subgraph has another number of outputs");
    }

    for (int i = 0; i < (int)inner.inputs.count; i++) {
        *apn_operand(&inner, i) = *apn_operand(op, i);
    }
    APN_TRY(read_operators(reader, subgraph, &inner));
    for (int i = 0; i < (int)inner.outputs.count; i++) {
        int value = apn_stored_value(op, apn_outcome(&inner, i));
        apn_write_stored(op, i, apn_emit(op, "Identity", value));
    }
    return op->build.status;
}

static apunn_status translate(model_reader *reader, apn_flat_table table,
                              const apn_operator_code *code, apn_translation *op)
{
    const apn_graph *graph = reader->file.graph;
    APN_TRY(read_links(op, table, OPERATOR_INPUTS));
    APN_TRY(require_operands(op, code->rule ? code->rule->operands : 0));
    if (graph->node_count > APN_MAX_NODES) {
        return apn_fail(APUNN_ERROR_LIMIT, "the graph has more than %d nodes", APN_MAX_NODES);
    }

    op->build = (apn_builder){.graph = reader->file.graph, .name = apn_outcome(op, 0)->name};
    op->first_value = graph->value_count;
    op->has_dequantized = false;
    if (!code->rule) {
        return expand_composite(reader, op, decomposition_of(table));
    }

    op->rule = code->rule;
    op->options = apn_flat_child(table, OPERATOR_OPTIONS);
    op->custom_options = apn_flat_list(table, OPERATOR_CUSTOM_OPTIONS, 1);
    op->rule->translate(op);
    return op->build.status;
}

static apunn_status read_operators(model_reader *reader, apn_flat_table subgraph,
                                   const apn_translation *whole)
{
    apn_flat_vector operators = apn_flat_list(subgraph, SUBGRAPH_OPERATORS, 4);
    void *memory;
    APN_TRY(apn_tflite_scratch(&reader->file, operators.count * sizeof *whole, &memory));

    apn_translation *op = memory;
    for (size_t i = 0; i < operators.count; i++, op++) {
        apn_flat_table table = apn_flat_child_at(operators, i);
        const apn_operator_code *code = &reader->codes[apn_flat_int(table, OPERATOR_CODE)];
        *op = *whole;
        apunn_status status = translate(reader, table, code, op);
        if (status != APUNN_OK) {
            return apn_fail(status, "operator %zu (%s): %s", i, code->name, apunn_last_error());
        }
    }
    return APUNN_OK;
}

/* ---- The model ------------------------------------------------------------------------------- */

static apn_tensor declaration_of(const apn_file_tensor *tensor)
{
    apn_tensor declared = tensor->declared;
    for (int axis = 0; axis < declared.rank; axis++) {
        declared.dims[axis] = tensor->open_axes >> axis & 1 ? -1 : declared.dims[axis];
    }
    return declared;
}

/* The graph shows that an input is quantised by dequantising it, if only in vain. */
static apunn_status read_inputs(apn_translation *whole)
{
    apn_graph *graph = whole->build.graph;
    for (int i = 0; i < (int)whole->inputs.count; i++) {
        apn_file_tensor *tensor = apn_operand(whole, i);
        apn_tensor declared = declaration_of(tensor);
        if (tensor->value != APN_ABSENT) {
            return apn_fail(APUNN_ERROR_FORMAT, "\"%.200s\" is defined twice", tensor->name);
        }

        tensor->contents = NULL;
        APN_TRY(apn_graph_add_value(graph, tensor->name, &tensor->value));
        APN_TRY(apn_graph_add_input(graph, tensor->value, &declared));
        apn_real_operand(whole, i);
    }
    return whole->build.status;
}

/* A scalar and a shape that the file does not give look alike. */
static apunn_status read_outputs(apn_translation *whole)
{
    apn_graph *graph = whole->build.graph;
    for (int i = 0; i < (int)whole->outputs.count; i++) {
        const apn_file_tensor *tensor = apn_outcome(whole, i);
        apn_tensor declared = declaration_of(tensor);
        declared.rank = declared.rank ? declared.rank : -1;
        declared.type = tensor->is_dequantized ? APUNN_TYPE_FLOAT32 : declared.type;

        int value = apn_stored_value(whole, tensor);
        APN_TRY(whole->build.status);
        graph->values[value].name = tensor->name;
        APN_TRY(apn_graph_add_output(graph, value, &declared));
    }
    return APUNN_OK;
}

static apunn_status read_model(model_reader *reader)
{
    apn_tflite_file *file = &reader->file;
    file->model = apn_flat_root(&file->flat);
    int version = apn_flat_int(file->model, MODEL_VERSION);
    if (version != SCHEMA_VERSION) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED, "version %d of TFLite's schema is not supported",
                        version);
    }

    apn_flat_table subgraph;
    apn_translation whole;
    APN_TRY(check_operators(reader));
    APN_TRY(find_subgraph(reader, 0, &subgraph));
    APN_TRY(open_subgraph(file, subgraph, &whole));
    APN_TRY(apn_graph_reserve_borders(file->graph, whole.inputs.count, whole.outputs.count));
    APN_TRY(read_inputs(&whole));
    APN_TRY(read_operators(reader, subgraph, &whole));
    APN_TRY(read_outputs(&whole));
    APN_TRY(apn_tflite_read_metadata(file));
    return apn_graph_finish(file->graph);
}

apunn_status apn_tflite_import(const void *bytes, size_t size, apn_graph *graph)
{
    uint64_t allowance = BASE_ALLOWANCE + (uint64_t)size * ALLOWANCE_PER_BYTE;
    model_reader reader = {.file = {.flat = {bytes, size, false},
                                    .graph = graph,
                                    .allowance = APN_MIN(allowance, SIZE_MAX / 2)}};
    graph->format = "tflite";
    apunn_status status = read_model(&reader);
    apn_region_free(&reader.file.scratch);

    /* Whatever else went wrong followed from this. */
    return reader.file.flat.damaged
               ? apn_fail(APUNN_ERROR_FORMAT, "a TFLite model that is damaged or cut short")
               : status;
}
