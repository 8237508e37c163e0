/* Reading a node's attributes. */
#include "onnx/importer.h"

enum {
    ATTRIBUTE_FLOAT = 2,
    ATTRIBUTE_INT = 3,
    ATTRIBUTE_TEXT = 4,
    ATTRIBUTE_TENSOR = 5,
    ATTRIBUTE_FLOATS = 7,
    ATTRIBUTE_INTS = 8,
    ATTRIBUTE_TEXTS = 9,
    ATTRIBUTE_KIND = 20
};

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

/* An attribute of any other kind is left empty. */
static apunn_status read_attribute(apn_importer *importer, apn_wire message, apn_node *node,
                                   apn_attribute *attribute)
{
    apn_region *region = &importer->graph->region;
    uint64_t content = 0;
    uint64_t kind = 0;
    apn_wire rest = message;
    for (apn_field field; apn_wire_next(&rest, &field);) {
        kind = field.number == ATTRIBUTE_KIND ? field.value : kind;
        bool is_content = field.number >= ATTRIBUTE_FLOAT && field.number <= ATTRIBUTE_TEXTS;
        content = is_content ? field.number : content;
    }

    /* Up to lists of texts, a kind is one less than its field. The oldest files give no kind. */
    content = kind ? kind + 1 : content;
    if (content == ATTRIBUTE_TEXT) {
        return apn_import_text(importer, apn_wire_find(message, ATTRIBUTE_TEXT).bytes,
                               &attribute->text);
    }
    if (content == ATTRIBUTE_TEXTS) {
        return read_texts(region, message, &attribute->text);
    }
    if (content == APN_ATTRIBUTE_GRAPH && (node->op->flags & APN_OP_CONTROL)) {
        apn_field stored;
        APN_TRY(apn_import_message(importer, message, APN_ATTRIBUTE_GRAPH, &stored));
        return apn_import_body(importer, stored.bytes, node, &attribute->body);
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

apunn_status apn_import_attributes(apn_importer *importer, const apn_node_fields *source,
                                   apn_node *node)
{
    size_t count = source->count[APN_NODE_ATTRIBUTE];
    if (count > APN_MAX_ATTRIBUTES) {
        return apn_fail(APUNN_ERROR_LIMIT, "there are more than %d attributes", APN_MAX_ATTRIBUTES);
    }

    apn_attribute *attributes =
        apn_region_alloc(&importer->graph->region, count, sizeof *attributes);
    if (!attributes) {
        return APUNN_ERROR_MEMORY;
    }

    node->attributes = attributes;
    apn_wire message = source->message;
    for (apn_field field; apn_wire_next_of(&message, APN_NODE_ATTRIBUTE, &field);) {
        apn_wire content = field.bytes;
        if (apn_import_follow_reference(importer, &content)) {
            apn_attribute *attribute = &attributes[node->attribute_count++];
            APN_TRY(content.at == field.bytes.at ? APUNN_OK : apn_import_expand(importer, content));
            APN_TRY(apn_import_text(importer, apn_wire_find(field.bytes, APN_ATTRIBUTE_NAME).bytes,
                                    &attribute->name));
            APN_TRY(read_attribute(importer, content, node, attribute));
        }
    }
    return APUNN_OK;
}
