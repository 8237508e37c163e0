/* Reading nodes, and finding their operators. */
#include "onnx/importer.h"

#include <stdio.h>

enum { MAX_OPERATOR_NAME = 96 };

/* These two stand for a value, and for the nodes of one of the model's functions. */
static const apn_op constant_op = {.name = "Constant", .max_outputs = 1};
static const apn_op call_op = {.name = "function", .max_inputs = APN_MANY, .max_outputs = APN_MANY};

static apn_node_fields fields_of(apn_wire message)
{
    apn_node_fields node = {.message = message};
    for (apn_field field; apn_wire_next(&message, &field);) {
        if (field.number < APN_NODE_FIELD_LIMIT) {
            node.last[field.number] = field.bytes;
            node.count[field.number]++;
        }
    }
    return node;
}

/* ---- Operators ------------------------------------------------------------------------------- */

static void append_bytes(char name[MAX_OPERATOR_NAME], apn_wire bytes)
{
    size_t length = strlen(name);
    for (; bytes.at != bytes.end && length < MAX_OPERATOR_NAME - 2; bytes.at++) {
        name[length++] = (char)(*bytes.at ? *bytes.at : '?');
    }
    name[length] = '\0';
}

/* `name` receives the operator's, after its domain unless that is the standard one. An operator
 * of the engine's goes before a function of the same name. */
static const apn_op *find_operator(const apn_importer *importer, const apn_node_fields *node,
                                   char name[MAX_OPERATOR_NAME])
{
    apn_wire domain = node->last[APN_NODE_DOMAIN];
    name[0] = '\0';
    if (!apn_is_standard_domain(domain)) {
        append_bytes(name, domain);
        memcpy(name + strlen(name), ".", 2);
    }
    append_bytes(name, node->last[APN_NODE_OPERATOR]);

    const apn_op *op = strcmp(name, constant_op.name) == 0 ? &constant_op : apn_op_find(name);
    op = op ? op : apn_rewrite_find(name);
    return op || !apn_import_find_function(importer, node) ? op : &call_op;
}

/* Each name stands between a space and a comma, and so can be searched for. */
typedef struct lacking_operators {
    char list[APN_MESSAGE_BYTES - 224];
    bool overflows;
} lacking_operators;

static void note_lacking(lacking_operators *lacking, const char *name)
{
    char item[MAX_OPERATOR_NAME + 2];
    size_t length = (size_t)snprintf(item, sizeof item, " %s,", name[0] ? name : "(unnamed)");
    if (strstr(lacking->list, item)) {
        return;
    }
    if (strlen(lacking->list) + length < sizeof lacking->list) {
        memcpy(lacking->list + strlen(lacking->list), item, length + 1);
    } else {
        lacking->overflows = true;
    }
}

static apunn_status count_nodes(apn_importer *importer, apn_wire message, uint32_t number)
{
    size_t count = apn_wire_count(message, number);
    if (count > (size_t)(APN_MAX_NODES - importer->node_count)) {
        return apn_fail(APUNN_ERROR_LIMIT, "the graph has more than %d nodes", APN_MAX_NODES);
    }
    importer->node_count += (int)count;
    return APUNN_OK;
}

/* Each function is looked at once, however often it is called. */
static apunn_status find_lacking(apn_importer *importer, apn_wire message, uint32_t number,
                                 int depth, lacking_operators *lacking)
{
    APN_TRY(apn_import_check_depth(depth));
    APN_TRY(count_nodes(importer, message, number));
    for (apn_field field; apn_wire_next_of(&message, number, &field);) {
        apn_node_fields node = fields_of(field.bytes);
        char name[MAX_OPERATOR_NAME];
        const apn_op *op = find_operator(importer, &node, name);
        apn_function *function = op == &call_op ? apn_import_find_function(importer, &node) : NULL;
        if (!op) {
            note_lacking(lacking, name);
        } else if (function && !function->is_checked) {
            function->is_checked = true;
            APN_TRY(
                find_lacking(importer, function->message, APN_FUNCTION_NODE, depth + 1, lacking));
        }

        apn_field attribute, graph;
        while ((function || (op && op->flags & APN_OP_CONTROL)) &&
               apn_wire_next_of(&node.message, APN_NODE_ATTRIBUTE, &attribute)) {
            while (apn_wire_next_of(&attribute.bytes, APN_ATTRIBUTE_GRAPH, &graph)) {
                APN_TRY(find_lacking(importer, graph.bytes, APN_GRAPH_NODE, depth + 1, lacking));
            }
        }
    }
    return APUNN_OK;
}

apunn_status apn_import_check_nodes(apn_importer *importer, apn_wire graph)
{
    lacking_operators lacking = {0};
    APN_TRY(find_lacking(importer, graph, APN_GRAPH_NODE, 0, &lacking));
    importer->node_count = 0;
    if (lacking.list[0]) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED, "unsupported operators:%.*s%s",
                        (int)strlen(lacking.list) - 1, lacking.list,
                        lacking.overflows ? " and more" : "");
    }
    return APUNN_OK;
}

/* ---- Inputs and outputs ---------------------------------------------------------------------- */

static apunn_status read_links(apn_importer *importer, const apn_node_fields *source,
                               apn_node *node)
{
    apn_wire message = source->message;
    int inputs = 0, outputs = 0;
    for (apn_field field; apn_wire_next(&message, &field);) {
        if (field.number == APN_NODE_INPUT) {
            APN_TRY(apn_import_name(importer, field.bytes, &node->inputs[inputs++]));
        } else if (field.number == APN_NODE_OUTPUT) {
            APN_TRY(apn_import_name(importer, field.bytes, &node->outputs[outputs++]));
        }
    }

    while (!(node->op->flags & APN_OP_CONTROL) && node->input_count > 0 &&
           node->inputs[node->input_count - 1] == APN_ABSENT) {
        node->input_count--;
    }
    while (node->op->max_outputs < APN_MANY && node->output_count > 1 &&
           node->outputs[node->output_count - 1] == APN_ABSENT) {
        node->output_count--;
    }

    /* The first output is always computed, wanted or not. */
    if (node->output_count > 0 && node->outputs[0] == APN_ABSENT) {
        APN_TRY(apn_graph_add_value(importer->graph, node->name, &node->outputs[0]));
    }
    return APUNN_OK;
}

/* ---- Nodes ----------------------------------------------------------------------------------- */

static apunn_status fold_constant(apn_graph *graph, const apn_node *node)
{
    const apn_attribute *value = node->attribute_count == 1 ? node->attributes : NULL;
    if (!value || !(value->tensor || value->ints || value->floats)) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED, "only a dense numeric value is supported");
    }

    apn_tensor numbers = apn_attribute_numbers(value);
    numbers.rank = strcmp(value->name, "value_int") != 0 && strcmp(value->name, "value_float") != 0;
    return apn_graph_set_constant(graph, node->outputs[0],
                                  value->tensor ? value->tensor : &numbers);
}

/* A node without a name gets that of an output, or else of its operator. In a function, the
 * name comes after its caller's. */
static apunn_status read_name(apn_importer *importer, const apn_node_fields *source,
                              const char **name)
{
    apn_wire text = source->last[APN_NODE_NAME];
    text = apn_wire_size(text) ? text : source->last[APN_NODE_OUTPUT];
    APN_TRY(apn_import_text(importer, apn_wire_size(text) ? text : source->last[APN_NODE_OPERATOR],
                            name));
    const char *caller = importer->scope.caller;
    if (!caller) {
        return APUNN_OK;
    }

    size_t room = strnlen(caller, 200) + strlen(*name) + 2;
    char *joined = apn_region_alloc_raw(&importer->graph->region, room, 1);
    if (joined) {
        snprintf(joined, room, "%.200s/%s", caller, *name);
        *name = joined;
    }
    return joined ? APUNN_OK : APUNN_ERROR_MEMORY;
}

static apunn_status fill_node(apn_importer *importer, const apn_node_fields *source, apn_node *node)
{
    node->opset = importer->scope.opset;
    APN_TRY(read_links(importer, source, node));
    APN_TRY(apn_node_check_links(node));
    APN_TRY(node->op == &call_op ? APUNN_OK : apn_import_attributes(importer, source, node));
    if (node->op->infer) {
        return APUNN_OK;
    }

    /* Any other entry stands for a value, or for other nodes, and gives up its place. */
    apn_node replaced = *node;
    importer->graph->node_count--;
    if (replaced.op == &call_op) {
        return apn_import_call(importer, source, &replaced);
    }
    return replaced.op == &constant_op ? fold_constant(importer->graph, &replaced)
                                       : apn_rewrite(importer->graph, &replaced);
}

static apunn_status read_node(apn_importer *importer, const apn_node_fields *source)
{
    char spelled[MAX_OPERATOR_NAME];
    apn_node label = {.op = find_operator(importer, source, spelled)};
    if (importer->damaged || !label.op) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED, "unsupported operators: %s", spelled);
    }

    APN_TRY(label.op == &call_op ? APUNN_OK : apn_graph_count_operator(importer->model, spelled));
    APN_TRY(read_name(importer, source, &label.name));
    if (source->count[APN_NODE_INPUT] > APN_MANY || source->count[APN_NODE_OUTPUT] > APN_MANY) {
        return apn_node_blame(
            &label,
            apn_fail(APUNN_ERROR_LIMIT, "there are more than %d inputs or outputs", APN_MANY));
    }

    apn_node *node;
    APN_TRY(apn_graph_add_node(importer->graph, label.op, label.name,
                               (int)source->count[APN_NODE_INPUT],
                               (int)source->count[APN_NODE_OUTPUT], &node));
    return apn_node_blame(&label, fill_node(importer, source, node));
}

/* Constants go first, wherever they stand, since rewriting other nodes looks at them. */
apunn_status apn_import_nodes(apn_importer *importer, apn_wire message, uint32_t number)
{
    APN_TRY(count_nodes(importer, message, number));
    for (int pass = 0; pass < 2; pass++) {
        apn_wire rest = message;
        for (apn_field field; apn_wire_next_of(&rest, number, &field);) {
            apn_node_fields node = fields_of(field.bytes);
            if (apn_wire_equals(node.last[APN_NODE_OPERATOR], constant_op.name) == (pass == 0)) {
                APN_TRY(read_node(importer, &node));
            }
        }
    }
    return APUNN_OK;
}
