/* Reading nodes and their attributes. */
#include "onnx/importer.h"

#include <stdio.h>

enum {
    GRAPH_NODE = 1,

    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_NAME = 3,
    NODE_OPERATOR = 4,
    NODE_ATTRIBUTE = 5,
    NODE_DOMAIN = 7,
    NODE_FIELDS,

    ATTRIBUTE_NAME = 1,
    ATTRIBUTE_FLOAT = 2,
    ATTRIBUTE_INT = 3,
    ATTRIBUTE_TEXT = 4,
    ATTRIBUTE_TENSOR = 5,
    ATTRIBUTE_FLOATS = 7,
    ATTRIBUTE_INTS = 8,
    ATTRIBUTE_TEXTS = 9,
    ATTRIBUTE_KIND = 20
};

enum { MAX_ATTRIBUTES = 64, MAX_OPERATOR_NAME = 96 };

static const apn_op constant_op = {.name = "Constant", .max_outputs = 1};

/* The last of each field of a NodeProto, and how many there are. */
typedef struct outline {
    apn_wire message;
    apn_wire last[NODE_FIELDS];
    size_t count[NODE_FIELDS];
} outline;

static outline outline_of(apn_wire message)
{
    outline node = {.message = message};
    for (apn_field field; apn_wire_next(&message, &field);) {
        if (field.number < NODE_FIELDS) {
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

/* `name` receives the operator's, after its domain unless that is the standard one. */
static const apn_op *find_operator(const outline *node, char name[MAX_OPERATOR_NAME])
{
    apn_wire domain = node->last[NODE_DOMAIN];
    name[0] = '\0';
    if (!apn_is_standard_domain(domain)) {
        append_bytes(name, domain);
        memcpy(name + strlen(name), ".", 2);
    }
    append_bytes(name, node->last[NODE_OPERATOR]);

    const apn_op *op = strcmp(name, constant_op.name) == 0 ? &constant_op : apn_op_find(name);
    return op ? op : apn_rewrite_find(name);
}

apunn_status apn_import_check_nodes(apn_wire graph)
{
    if (apn_wire_count(graph, GRAPH_NODE) > APN_MAX_NODES) {
        return apn_fail(APUNN_ERROR_LIMIT, "the graph has more than %d nodes", APN_MAX_NODES);
    }

    /* Each name stands between a space and a comma, and so can be searched for. */
    char list[APN_MESSAGE_BYTES - 224] = "";
    bool complete = true;
    for (apn_field field; apn_wire_next_of(&graph, GRAPH_NODE, &field);) {
        outline node = outline_of(field.bytes);
        char name[MAX_OPERATOR_NAME], item[MAX_OPERATOR_NAME + 2];
        if (find_operator(&node, name)) {
            continue;
        }

        size_t length = (size_t)snprintf(item, sizeof item, " %s,", name[0] ? name : "(unnamed)");
        if (strstr(list, item)) {
            continue;
        }
        if (strlen(list) + length < sizeof list) {
            memcpy(list + strlen(list), item, length + 1);
        } else {
            complete = false;
        }
    }

    if (list[0]) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED, "unsupported operators:%.*s%s",
                        (int)strlen(list) - 1, list, complete ? "" : " and more");
    }
    return APUNN_OK;
}

/* ---- Attributes ------------------------------------------------------------------------------ */

/* Of a single number the last counts. One that is left out is 0, as writers of proto3 omit that. */
static apunn_status read_numbers(apn_region *region, apn_wire message, uint32_t field,
                                 apn_attribute *attribute)
{
    bool floats = field == ATTRIBUTE_FLOAT || field == ATTRIBUTE_FLOATS;
    size_t width = floats ? sizeof(float) : sizeof(int64_t);
    apn_numbers numbers =
        apn_numbers_of(message, field, floats ? APN_WIRE_FIXED32 : APN_WIRE_VARINT);
    size_t count = apn_numbers_count(numbers);
    bool single = field <= ATTRIBUTE_INT;
    attribute->count = single ? 1 : count;

    char *data = apn_region_alloc(region, APN_MAX(count, 1), width);
    if (!data) {
        return APUNN_ERROR_MEMORY;
    }

    apn_numbers_read(numbers, data, width);
    const void *first = single && count > 1 ? data + (count - 1) * width : data;
    attribute->floats = floats ? first : NULL;
    attribute->ints = floats ? NULL : first;
    return APUNN_OK;
}

/* A field's tag leaves room for the space after its text. */
static apunn_status read_texts(apn_region *region, apn_wire message, const char **text)
{
    char *end = apn_region_alloc(region, apn_wire_size(message) + 1, 1);
    *text = end;
    for (apn_field field; end && apn_wire_next_of(&message, ATTRIBUTE_TEXTS, &field);
         *end++ = ' ') {
        while (field.bytes.at != field.bytes.end) {
            *end++ = (char)*field.bytes.at++;
        }
    }
    return end ? APUNN_OK : APUNN_ERROR_MEMORY;
}

/* An attribute of any other kind, such as a graph, keeps only its name. */
static apunn_status read_attribute(apn_importer *importer, apn_wire message,
                                   apn_attribute *attribute)
{
    apn_region *region = &importer->graph->region;
    apn_wire name = {0};
    uint64_t content = 0;
    uint64_t kind = 0;
    apn_wire rest = message;
    for (apn_field field; apn_wire_next(&rest, &field);) {
        name = field.number == ATTRIBUTE_NAME ? field.bytes : name;
        kind = field.number == ATTRIBUTE_KIND ? field.value : kind;
        bool is_content = field.number >= ATTRIBUTE_FLOAT && field.number <= ATTRIBUTE_TEXTS;
        content = is_content ? field.number : content;
    }
    APN_TRY(apn_import_text(importer, name, &attribute->name));

    /* Up to lists of texts, a kind is one less than its field. The oldest files give no kind. */
    content = kind ? kind + 1 : content;
    if (content == ATTRIBUTE_TEXT) {
        return apn_import_text(importer, apn_wire_find(message, ATTRIBUTE_TEXT).bytes,
                               &attribute->text);
    }
    if (content == ATTRIBUTE_TEXTS) {
        return read_texts(region, message, &attribute->text);
    }
    if (content == ATTRIBUTE_TENSOR) {
        apn_field stored;
        APN_TRY(apn_import_message(importer, message, ATTRIBUTE_TENSOR, &stored));
        apn_tensor *tensor = apn_region_alloc(region, 1, sizeof(apn_tensor));
        attribute->tensor = tensor;
        return tensor ? apn_import_tensor(importer, stored.bytes, tensor) : APUNN_ERROR_MEMORY;
    }

    bool numeric = content == ATTRIBUTE_FLOAT || content == ATTRIBUTE_INT ||
                   content == ATTRIBUTE_FLOATS || content == ATTRIBUTE_INTS;
    return numeric ? read_numbers(region, message, (uint32_t)content, attribute) : APUNN_OK;
}

static apunn_status read_attributes(apn_importer *importer, const outline *source, apn_node *node)
{
    size_t count = source->count[NODE_ATTRIBUTE];
    if (count > MAX_ATTRIBUTES) {
        return apn_fail(APUNN_ERROR_LIMIT, "there are more than %d attributes", MAX_ATTRIBUTES);
    }

    apn_attribute *attributes =
        apn_region_alloc(&importer->graph->region, count, sizeof *attributes);
    if (!attributes) {
        return APUNN_ERROR_MEMORY;
    }

    node->attributes = attributes;
    apn_wire message = source->message;
    for (apn_field field; apn_wire_next_of(&message, NODE_ATTRIBUTE, &field);) {
        APN_TRY(read_attribute(importer, field.bytes, &attributes[node->attribute_count++]));
    }
    return APUNN_OK;
}

/* ---- Inputs and outputs ---------------------------------------------------------------------- */

static apunn_status read_links(apn_importer *importer, const outline *source, apn_node *node)
{
    apn_wire message = source->message;
    int inputs = 0, outputs = 0;
    for (apn_field field; apn_wire_next(&message, &field);) {
        if (field.number == NODE_INPUT) {
            APN_TRY(apn_import_name(importer, field.bytes, &node->inputs[inputs++]));
        } else if (field.number == NODE_OUTPUT) {
            APN_TRY(apn_import_name(importer, field.bytes, &node->outputs[outputs++]));
        }
    }

    while (node->input_count > 0 && node->inputs[node->input_count - 1] == APN_ABSENT) {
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

/* A node without a name gets that of an output, or else of its operator. */
static apunn_status read_name(apn_importer *importer, const outline *source, const char **name)
{
    apn_wire text = source->last[NODE_NAME];
    text = apn_wire_size(text) ? text : source->last[NODE_OUTPUT];
    return apn_import_text(importer, apn_wire_size(text) ? text : source->last[NODE_OPERATOR],
                           name);
}

static apunn_status fill_node(apn_importer *importer, const outline *source, apn_node *node)
{
    node->opset = importer->opset;
    APN_TRY(read_links(importer, source, node));
    APN_TRY(apn_node_check_links(node));
    APN_TRY(read_attributes(importer, source, node));
    if (node->op->infer) {
        return APUNN_OK;
    }

    /* Any other entry stands for a value, or for other nodes, and gives up its place. */
    apn_node replaced = *node;
    importer->graph->node_count--;
    return replaced.op == &constant_op ? fold_constant(importer->graph, &replaced)
                                       : apn_rewrite(importer->graph, &replaced);
}

static apunn_status read_node(apn_importer *importer, const outline *source)
{
    char spelled[MAX_OPERATOR_NAME];
    apn_node label = {.op = find_operator(source, spelled)};
    if (importer->damaged || !label.op) {
        return APUNN_ERROR_FORMAT;
    }

    APN_TRY(apn_graph_count_operator(importer->graph, spelled));
    APN_TRY(read_name(importer, source, &label.name));
    if (source->count[NODE_INPUT] > APN_MANY || source->count[NODE_OUTPUT] > APN_MANY) {
        return apn_node_blame(
            &label,
            apn_fail(APUNN_ERROR_LIMIT, "there are more than %d inputs or outputs", APN_MANY));
    }

    apn_node *node;
    APN_TRY(apn_graph_add_node(importer->graph, label.op, label.name,
                               (int)source->count[NODE_INPUT], (int)source->count[NODE_OUTPUT],
                               &node));
    return apn_node_blame(&label, fill_node(importer, source, node));
}

/* Constants go first, wherever they stand, since rewriting other nodes looks at them. */
apunn_status apn_import_nodes(apn_importer *importer, apn_wire graph)
{
    for (int pass = 0; pass < 2; pass++) {
        apn_wire rest = graph;
        for (apn_field field; apn_wire_next_of(&rest, GRAPH_NODE, &field);) {
            outline node = outline_of(field.bytes);
            if (apn_wire_equals(node.last[NODE_OPERATOR], constant_op.name) == (pass == 0)) {
                APN_TRY(read_node(importer, &node));
            }
        }
    }
    return APUNN_OK;
}
