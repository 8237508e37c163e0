/* Works out the values' types, which are the same at every size, and makes each CastLike a Cast.
 * That no longer waits for its second input, so it folds if the first is a constant. */
#include "base/numbers.h"
#include "graph/control/control.h"
#include "graph/passes/passes.h"

/* `types` is by value, with NONE for one that is not known. */
static apunn_type input_type(const uint8_t *types, const apn_node *node, int index)
{
    int input = apn_node_input(node, index);
    return input == APN_ABSENT ? APUNN_TYPE_NONE : (apunn_type)types[input];
}

static apunn_type output_type(const uint8_t *types, const apn_node *node, int index)
{
    static const char *const truths[] = {"Equal",          "Less",  "LessOrEqual", "Greater",
                                         "GreaterOrEqual", "IsNaN", "IsInf",       NULL};
    static const char *const indices[] = {
        "Shape", "Size", "ArgMax", "ArgMin", "NonMaxSuppression", "NonZero", NULL};
    static const char *const several[] = {"Split", "LSTM", "GRU", "RNN", "Attention", NULL};
    static const char *const unknown[] = {"DynamicQuantizeLinear", "Dropout", NULL};

    const apn_body *body = apn_node_body(node, 0);
    if (body) {
        return body->declared_outputs[((const apn_control *)node->params)->first_state + index]
            .type;
    }
    if ((index > 0 && !apn_node_among(node, several)) || apn_node_among(node, unknown)) {
        return APUNN_TYPE_NONE;
    }
    if (apn_node_among(node, truths)) {
        return APUNN_TYPE_BOOL;
    }
    if (apn_node_among(node, indices)) {
        return APUNN_TYPE_INT64;
    }
    if (apn_node_is(node, "Cast")) {
        return ((const apn_cast_params *)node->params)->type;
    }
    if (apn_node_is(node, "ConstantOfShape")) {
        const apn_attribute *value = apn_attribute_find(node, "value");
        return value && value->tensor ? value->tensor->type : APUNN_TYPE_FLOAT32;
    }
    if (apn_node_is(node, "DequantizeLinear")) {
        return APUNN_TYPE_FLOAT32;
    }

    bool like_third = apn_node_is(node, "OneHot") || apn_node_is(node, "QuantizeLinear");
    bool like_second = apn_node_is(node, "Where") || apn_node_is(node, "CastLike");
    return input_type(types, node, like_third ? 2 : like_second);
}

/* A Loop's body has a counter and a condition of its own. */
static void hand_types_down(const uint8_t *types, const apn_node *node, apn_body *body)
{
    apn_graph *inner = &body->graph;
    for (int i = 0; i < inner->input_count; i++) {
        apunn_type type = input_type(types, node, apn_outer_input(body, i));
        if (node->op->variant == APN_LOOP && i < 2) {
            type = i == 0 ? APUNN_TYPE_INT64 : APUNN_TYPE_BOOL;
        }
        inner->values[inner->inputs[i]].tensor.type = type;
    }
}

static void make_cast(apn_edit *edit, apn_node *node, apunn_type type)
{
    apn_cast_params *params = apn_edit_alloc(edit, 1, sizeof *params);
    if (params) {
        params->type = type;
        node->op = apn_op_find("Cast");
        node->params = params;
        node->input_count = 1;
    }
}

void apn_resolve_types(apn_edit *edit)
{
    apn_graph *graph = edit->graph;
    uint8_t *types = apn_edit_scratch(edit, (size_t)graph->value_count + 1, 1);
    for (int value = 0; types && value < graph->value_count; value++) {
        types[value] = (uint8_t)graph->values[value].tensor.type;
    }

    for (int index = 0; types && index < graph->node_count; index++) {
        apn_node *node = &graph->nodes[index];
        if (apn_node_is(node, "CastLike") && input_type(types, node, 1) != APUNN_TYPE_NONE) {
            make_cast(edit, node, input_type(types, node, 1));
        }
        for (int i = 0; apn_node_body(node, i); i++) {
            hand_types_down(types, node, apn_node_body(node, i));
        }
        for (int i = 0; i < node->output_count; i++) {
            if (node->outputs[i] != APN_ABSENT) {
                types[node->outputs[i]] = (uint8_t)output_type(types, node, i);
            }
        }
    }
}
