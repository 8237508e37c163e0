/* Reading a node's attributes, and the steps that many `parse` functions share. */
#include "graph/ops/family.h"

const apn_attribute *apn_attribute_find(const apn_node *node, const char *name)
{
    for (int i = 0; i < node->attribute_count; i++) {
        if (strcmp(node->attributes[i].name, name) == 0) {
            return &node->attributes[i];
        }
    }
    return NULL;
}

int64_t apn_attribute_int(const apn_node *node, const char *name, int64_t fallback)
{
    const apn_attribute *attribute = apn_attribute_find(node, name);
    return attribute && attribute->ints && attribute->count ? attribute->ints[0] : fallback;
}

float apn_attribute_float(const apn_node *node, const char *name, float fallback)
{
    const apn_attribute *attribute = apn_attribute_find(node, name);
    return attribute && attribute->floats && attribute->count ? attribute->floats[0] : fallback;
}

const char *apn_attribute_text(const apn_node *node, const char *name, const char *fallback)
{
    const apn_attribute *attribute = apn_attribute_find(node, name);
    return attribute && attribute->text ? attribute->text : fallback;
}

apunn_status apn_attribute_choice(const apn_node *node, const char *name, const char *choices,
                                  int *choice)
{
    const char *text = apn_attribute_text(node, name, "");
    size_t length = strlen(text);

    *choice = 0;
    for (const char *word = choices; length > 0; ++*choice) {
        size_t word_length = strcspn(word, " ");
        if (word_length == length && memcmp(word, text, length) == 0) {
            break;
        }
        if (word[word_length] == '\0') {
            return apn_fail(APUNN_ERROR_UNSUPPORTED, "%s \"%.100s\" is none of: %s", name, text,
                            choices);
        }
        word += word_length + 1;
    }
    return APUNN_OK;
}

apunn_status apn_keep_params(apn_graph *graph, apn_node *node, const void *params, size_t size)
{
    void *copy = apn_region_alloc_raw(&graph->region, 1, size);
    if (!copy) {
        return APUNN_ERROR_MEMORY;
    }

    node->params = memcpy(copy, params, size);
    return APUNN_OK;
}

apunn_status apn_set_input(apn_graph *graph, apn_node *node, int index, int value)
{
    if (index >= node->input_count) {
        int *inputs = apn_region_alloc_raw(&graph->region, (size_t)index + 1, sizeof(int));
        if (!inputs) {
            return APUNN_ERROR_MEMORY;
        }

        for (int i = 0; i < index; i++) {
            inputs[i] = i < node->input_count ? node->inputs[i] : APN_ABSENT;
        }
        node->inputs = inputs;
        node->input_count = index + 1;
    }

    node->inputs[index] = value;
    return APUNN_OK;
}

apn_tensor apn_attribute_numbers(const apn_attribute *attribute)
{
    return (apn_tensor){
        .type = attribute->ints ? APUNN_TYPE_INT64 : APUNN_TYPE_FLOAT32,
        .rank = 1,
        .dims = {(int64_t)attribute->count},
        .data = attribute->ints ? (void *)attribute->ints : (void *)attribute->floats,
    };
}

apunn_status apn_attribute_to_input(apn_graph *graph, apn_node *node, const char *name, int index)
{
    const apn_attribute *attribute = apn_attribute_find(node, name);
    if (!attribute) {
        return APUNN_OK;
    }
    if (!attribute->ints && !attribute->floats) {
        return apn_fail(APUNN_ERROR_FORMAT, "the attribute %s holds no numbers", name);
    }

    int value;
    APN_TRY(apn_graph_add_value(graph, attribute->name, &value));
    graph->values[value].phase = APN_PHASE_LOAD;
    graph->values[value].tensor = apn_attribute_numbers(attribute);
    return apn_set_input(graph, node, index, value);
}

apunn_status apn_require_input(const apn_node *node, int index, const char *name)
{
    if (index >= node->input_count || node->inputs[index] == APN_ABSENT) {
        return apn_fail(APUNN_ERROR_FORMAT, "\"%s\" is missing", name);
    }
    return APUNN_OK;
}

apunn_status apn_parse_axis(apn_graph *graph, apn_node *node)
{
    apn_axis_params params = {.axis = apn_attribute_int(node, "axis", node->op->variant)};
    return apn_keep_params(graph, node, &params, sizeof params);
}

apunn_status apn_type_from_onnx(int64_t code, apunn_type *type)
{
    static const char lacking[][16] = {
        [0] = "undefined",       [8] = "string",      [14] = "complex64",
        [15] = "complex128",     [16] = "bfloat16",   [17] = "float8e4m3fn",
        [18] = "float8e4m3fnuz", [19] = "float8e5m2", [20] = "float8e5m2fnuz",
        [21] = "uint4",          [22] = "int4",       [23] = "float4e2m1",
        [24] = "float8e8m0",     [25] = "uint2",      [26] = "int2",
        [27] = "float6e2m3",     [28] = "float6e3m2",
    };

    if (code < 0 || code >= (int64_t)APN_COUNT(lacking)) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED, "element type %" PRId64 " is not supported", code);
    }
    if (lacking[code][0]) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED, "element type %s is not supported", lacking[code]);
    }

    *type = (apunn_type)code;
    return APUNN_OK;
}
