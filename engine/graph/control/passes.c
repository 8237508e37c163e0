/* The passes' way into bodies: inlining a known branch, and handing constants and phases down. */
#include "graph/passes/passes.h"
#include "base/numbers.h"
#include "graph/control/control.h"

/* Each round costs a sweep of a whole graph. A branch that is left is taken at bind, and a state
 * that is left counts as data. */
enum { MOST_INLININGS = 16, MOST_PHASINGS = 8 };

/* ---- Inlining -------------------------------------------------------------------------------- */

apunn_status apn_copy_node(apn_graph *graph, const apn_node *node, const int *renamed)
{
    apn_node *copy;
    APN_TRY(apn_graph_add_node(graph, node->op, node->name, node->input_count, node->output_count,
                               &copy));
    int *links = copy->inputs;
    *copy = *node;
    copy->inputs = links;
    copy->outputs = links + node->input_count;

    for (int i = 0; i < node->input_count + node->output_count; i++) {
        int value = i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count];
        links[i] = value == APN_ABSENT ? value : renamed[value];
    }
    return APUNN_OK;
}

/* The body's nodes write the If's outputs a second time, which leaves that dead. */
static apunn_status inline_body(apn_edit *edit, apn_node node, const apn_body *body)
{
    const apn_graph *inner = &body->graph;
    apn_graph *graph = edit->graph;
    int *renamed = apn_edit_scratch(edit, (size_t)inner->value_count, sizeof *renamed);
    if (!renamed) {
        return APUNN_ERROR_MEMORY;
    }

    for (int value = 0; value < inner->value_count; value++) {
        APN_TRY(apn_graph_add_value(graph, NULL, &renamed[value]));
        graph->values[renamed[value]] = inner->values[value];
    }
    for (int i = 0; i < inner->input_count; i++) {
        renamed[inner->inputs[i]] = node.inputs[apn_outer_input(body, i)];
    }
    for (int i = 0; i < inner->output_count; i++) {
        if (node.outputs[i] != APN_ABSENT) {
            renamed[inner->outputs[i]] = node.outputs[i];
        }
    }

    for (int index = 0; index < inner->node_count; index++) {
        APN_TRY(apn_copy_node(graph, &inner->nodes[index], renamed));
    }
    return APUNN_OK;
}

/* Replaces known branches and the parts of sequences, and returns whether there were any. A body
 * that has its phases has been through these passes. */
static bool spell_out_known(apn_edit *edit)
{
    apn_graph *graph = edit->graph;
    int count = graph->node_count;
    apn_slice_sequences(edit);
    for (int index = 0; index < count && edit->status == APUNN_OK; index++) {
        const apn_node *node = &graph->nodes[index];
        const apn_body *other = apn_node_body(node, 1);
        const apn_tensor *condition =
            other && other->phasings == 0 ? apn_edit_constant(edit, node->inputs[0]) : NULL;
        if (condition && apn_tensor_count(condition) == 1) {
            const apn_body *body = apn_node_body(node, apn_tensor_integer(condition, 0) == 0);
            apn_edit_try(edit, inline_body(edit, *node, body));
        }
    }
    if (edit->status != APUNN_OK || graph->node_count == count) {
        return false;
    }

    apn_edit_reopen(edit);
    return true;
}

/* ---- Simplifying ----------------------------------------------------------------------------- */

/* Layers change their weights, so a body gets a copy of a constant that others read too. */
static bool hand_constant_down(apn_edit *edit, int outer, apn_value *inner)
{
    const apn_tensor *constant = apn_edit_constant(edit, outer);
    if (!constant) {
        return false;
    }

    apn_tensor own = *constant;
    size_t bytes = apn_tensor_count(constant) * apunn_type_size(constant->type);
    if (edit->uses[outer].readers > 1 && bytes > 0) {
        own.data = bytes <= edit->fold_budget ? apn_edit_alloc(edit, bytes, 1) : NULL;
        if (!own.data) {
            return false;
        }
        memcpy(own.data, constant->data, bytes);
        edit->fold_budget -= bytes;
    }

    edit->uses[outer].readers--;
    inner->tensor = own;
    inner->phase = APN_PHASE_LOAD;
    return true;
}

void apn_hand_constants_down(apn_edit *edit, apn_node *node)
{
    int *inputs = apn_edit_alloc(edit, (size_t)node->input_count + 1, sizeof *inputs);
    if (!inputs) {
        return;
    }

    int count = ((const apn_control *)node->params)->own_inputs;
    memcpy(inputs, node->inputs, (size_t)count * sizeof *inputs);
    apn_body *body;
    for (int index = 0; (body = apn_node_body(node, index)); index++) {
        apn_graph *inner = &body->graph;
        int first = count;
        for (int i = body->own_inputs; i < inner->input_count; i++) {
            int outer = node->inputs[apn_outer_input(body, i)];
            if (!hand_constant_down(edit, outer, &inner->values[inner->inputs[i]])) {
                inner->inputs[body->own_inputs + count - first] = inner->inputs[i];
                inputs[count++] = outer;
            }
        }
        inner->input_count = body->own_inputs + count - first;
        body->first_capture = first;
    }
    node->inputs = inputs;
    node->input_count = count;
}

/* Applies a pass to a body, within the outer edit's budget. */
static void edit_body(apn_edit *outer, apn_body *body, void (*pass)(apn_edit *))
{
    if (outer->status != APUNN_OK) {
        return;
    }

    apn_edit edit = {
        .fold_budget = outer->fold_budget, .model = outer->model, .depth = outer->depth + 1};
    apn_edit_open(&edit, &body->graph);
    if (edit.status == APUNN_OK) {
        pass(&edit);
        apn_edit_tidy(&edit);
    }
    outer->fold_budget = edit.fold_budget;
    apn_edit_try(outer, apn_edit_close(&edit));
}

void apn_simplify(apn_edit *edit)
{
    static void (*const passes[])(apn_edit *) = {apn_bypass_identities, apn_resolve_types,
                                                 apn_fold_constants};
    int rounds = 0;
    do {
        for (size_t i = 0; i < APN_COUNT(passes) && edit->status == APUNN_OK; i++) {
            passes[i](edit);
            apn_edit_tidy(edit);
        }
    } while (rounds++ < MOST_INLININGS && edit->status == APUNN_OK && spell_out_known(edit));

    for (int index = 0; index < edit->graph->node_count && edit->status == APUNN_OK; index++) {
        apn_node *node = &edit->graph->nodes[index];
        if (apn_is_of_sequences(node)) {
            apn_edit_try(edit, apn_node_infer(&(apn_call){.node = node})); /* which refuses it */
        }

        apn_body *body = apn_node_body(node, 0);
        if (body && body->phasings == 0) {
            apn_hand_constants_down(edit, node);
            for (int i = 0; (body = apn_node_body(node, i)); i++) {
                edit_body(edit, body, apn_simplify);
            }
        }
    }
}

/* ---- Phases ---------------------------------------------------------------------------------- */

/* Inside a body, each input either is known at bind or has a known shape: whatever is late outside
 * has been computed by the time that the body starts. An input's phase only ever gets later. */
static void phase_inputs(const apn_graph *graph, const apn_node *node, apn_body *body)
{
    apn_graph *inner = &body->graph;
    for (int i = 0; i < inner->input_count; i++) {
        bool is_counter = i == 0 && node->op->variant == APN_LOOP;
        int outer = is_counter ? APN_ABSENT : node->inputs[apn_outer_input(body, i)];
        apn_value *input = &inner->values[inner->inputs[i]];
        if (outer != APN_ABSENT && graph->values[outer].phase > APN_PHASE_BIND) {
            input->phase = APN_PHASE_RUN;
        } else if (body->phasings == 0) {
            input->phase = APN_PHASE_BIND;
        }
    }
    body->phasings = APN_MAX(body->phasings, 1);
}

/* A state is known at bind only if its next value is too. Returns whether that changes any. */
static bool phase_states(const apn_control *control, apn_body *body)
{
    apn_graph *inner = &body->graph;
    bool changes = false;
    for (int i = 0; i < control->states; i++) {
        apn_value *state = &inner->values[inner->inputs[control->first_state + i]];
        if (state->phase == APN_PHASE_BIND &&
            (inner->values[inner->outputs[i]].phase > APN_PHASE_BIND ||
             body->phasings > MOST_PHASINGS)) {
            state->phase = APN_PHASE_RUN;
            changes = true;
        }
    }
    body->phasings += changes;
    return changes;
}

apn_phase apn_phase_control(const apn_graph *graph, const apn_node *node)
{
    apn_phase phase = APN_PHASE_BIND;
    apn_body *body;
    for (int index = 0; (body = apn_node_body(node, index)); index++) {
        apn_graph *inner = &body->graph;
        phase_inputs(graph, node, body);
        do {
            apn_phase_nodes(inner);
        } while (phase_states(node->params, body));

        for (int i = 0; i < inner->node_count; i++) {
            phase = APN_MAX(phase, inner->nodes[i].phase);
        }
        for (int i = 0; i < body->own_inputs; i++) {
            bool ends_loop = i == 1 && node->op->variant == APN_LOOP;
            if (inner->values[inner->inputs[i]].phase == APN_PHASE_RUN) {
                phase = APN_MAX(phase, ends_loop ? APN_PHASE_LATE : APN_PHASE_RUN);
            }
        }
    }

    for (int i = 0; i < node->input_count; i++) {
        int input = node->inputs[i];
        apn_phase earliest_late = apn_node_decides_by(node, i) ? APN_PHASE_RUN : APN_PHASE_LATE;
        if (input != APN_ABSENT && graph->values[input].phase >= earliest_late) {
            phase = APN_PHASE_LATE;
        }
    }
    return phase;
}

/* ---- Lowering -------------------------------------------------------------------------------- */

/* Only a convolution repays a plan of the body's own. */
static bool has_convolution(const apn_graph *graph)
{
    for (int index = 0; index < graph->node_count; index++) {
        if (apn_node_convolves(&graph->nodes[index])) {
            return true;
        }
    }
    return false;
}

void apn_lower_bodies(apn_edit *edit)
{
    for (int index = 0; index < edit->graph->node_count; index++) {
        apn_body *body;
        for (int i = 0; (body = apn_node_body(&edit->graph->nodes[index], i)); i++) {
            edit_body(edit, body,
                      has_convolution(&body->graph) ? apn_run_passes : apn_lower_bodies);
            for (int inner = 0; inner < body->graph.node_count; inner++) {
                body->has_layers |= body->graph.nodes[inner].layer != NULL;
            }
        }
    }
}
