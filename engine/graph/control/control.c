/* The entries of If, Loop and Scan, which check that a node and its bodies fit. */
#include "graph/control/control.h"

#include "graph/ops/family.h"

apunn_status apn_body_add(apn_graph *model, apn_body **body)
{
    int number = model->next_body ? ((apn_body *)model->next_body)->number + 1 : 0;
    if (number >= APN_MAX_BODIES) {
        return apn_fail(APUNN_ERROR_LIMIT, "the model has more than %d subgraphs", APN_MAX_BODIES);
    }

    *body = apn_region_alloc(&model->region, 1, sizeof **body);
    if (!*body) {
        return APUNN_ERROR_MEMORY;
    }
    (*body)->number = number;
    (*body)->graph.is_body = true;
    (*body)->graph.next_body = model->next_body;
    model->next_body = &(*body)->graph;
    return APUNN_OK;
}

bool apn_node_decides_by(const apn_node *node, int input)
{
    const apn_body *body;
    for (int index = 0; (body = apn_node_body(node, index)); index++) {
        const apn_graph *graph = &body->graph;
        bool is_own = input < body->own_inputs;
        int inner = is_own ? input : input - body->first_capture + body->own_inputs;
        if ((is_own || inner >= body->own_inputs) && inner < graph->input_count &&
            graph->values[graph->inputs[inner]].phase == APN_PHASE_BIND) {
            return true;
        }
    }
    return input < 32 && (node->op->shape_inputs >> input & 1);
}

/* Also finds where the node's own inputs end, which is where the first captures start. */
static apunn_status find_bodies(const apn_node *node, apn_control *control)
{
    static const char names[][12] = {"then_branch", "else_branch", "body"};
    int count = node->op->variant == APN_IF ? 2 : 1;
    control->own_inputs = node->input_count;
    for (int i = 0; i < node->attribute_count; i++) {
        const apn_body *body = node->attributes[i].body;
        control->own_inputs = APN_MIN(control->own_inputs, body ? body->first_capture : INT32_MAX);
    }

    for (int i = 0; i < count; i++) {
        const char *name = names[count == 2 ? i : 2];
        const apn_attribute *attribute = apn_attribute_find(node, name);
        if (!attribute || !attribute->body) {
            return apn_fail(APUNN_ERROR_FORMAT, "the graph \"%s\" is missing", name);
        }
        control->bodies[i] = attribute->body;
    }
    return APUNN_OK;
}

static apunn_status check_body(const apn_body *body, int inputs, int outputs)
{
    if (body->own_inputs != inputs || body->graph.output_count != outputs) {
        return apn_fail(APUNN_ERROR_FORMAT,
                        "its graph has %d inputs and %d outputs, and needs %d and %d",
                        body->own_inputs, body->graph.output_count, inputs, outputs);
    }
    return APUNN_OK;
}

static apunn_status parse_control(apn_graph *graph, apn_node *node)
{
    apn_control_kind kind = (apn_control_kind)node->op->variant;
    if (kind == APN_SCAN && node->opset < 9) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED, "its form before opset 9 is not supported");
    }

    apn_control control = {.first_state = kind == APN_LOOP};
    APN_TRY(find_bodies(node, &control));
    int own = control.own_inputs;
    int64_t stateless = kind == APN_SCAN ? apn_attribute_int(node, "num_scan_inputs", 0) : 1;
    if (stateless < 1 || stateless > own || (kind == APN_IF && own > 1)) {
        return apn_fail(APUNN_ERROR_FORMAT, "it cannot have %d inputs", own);
    }
    for (int i = kind == APN_LOOP ? 2 : 0; i < own; i++) {
        APN_TRY(apn_require_input(node, i, "an input"));
    }

    control.states = own - (int)stateless;
    int outputs = APN_MAX(node->output_count + control.first_state, control.states);
    for (int i = 0; i < 2 && control.bodies[i]; i++) {
        APN_TRY(check_body(control.bodies[i], kind == APN_IF ? 0 : own, outputs));
    }
    return apn_keep_params(graph, node, &control, sizeof control);
}

/* clang-format off */
#define CONTROL(name, shape_inputs, kind) {name, 0, APN_MANY, APN_MANY, APN_OP_CONTROL, \
    shape_inputs, kind, parse_control, apn_control_infer, apn_control_run}
/* clang-format on */

const apn_op apn_sequel_op = CONTROL("Sequel", 0, APN_SEQUEL);

const apn_op apn_control_ops[] = {
    CONTROL("If", 1 << 0, APN_IF),
    CONTROL("Loop", 1 << 0 | 1 << 1, APN_LOOP),
    CONTROL("Scan", 0, APN_SCAN),
    {0},
};
