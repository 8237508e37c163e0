/* Gives every value and node the earliest phase that can compute it. */
#include "base/numbers.h"
#include "graph/control/control.h"
#include "graph/passes/passes.h"

enum flags {
    HEAVY = 1,  /* computed from an input that carries data, such as a picture */
    DECIDES = 2 /* its elements decide a shape */
};

static bool decides_shape(const apn_node *node, int index)
{
    if (node->layer) {
        return index >= node->layer->input_count;
    }
    return apn_node_decides_by(node, index);
}

/* Were a picture taken to decide a shape, all that follows from it would be computed at bind. */
static bool carries_data(const apn_tensor *declared)
{
    bool index_type = declared->type == APUNN_TYPE_INT64 || declared->type == APUNN_TYPE_INT32;
    return declared->rank > 1 && !index_type;
}

static void spread_heavy(const apn_graph *graph, uint8_t *flags)
{
    for (int index = 0; index < graph->input_count; index++) {
        int input = graph->inputs[index];
        flags[input] = carries_data(&graph->values[input].tensor) ? HEAVY : 0;
    }

    for (const apn_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        int heavy = 0;
        for (int index = 0; index < node->input_count; index++) {
            heavy |= node->inputs[index] == APN_ABSENT ? 0 : flags[node->inputs[index]];
        }
        for (int index = 0; index < node->output_count; index++) {
            if (node->outputs[index] != APN_ABSENT && !(node->op->flags & APN_OP_READS_SHAPE)) {
                flags[node->outputs[index]] = (uint8_t)heavy;
            }
        }
    }
}

static void mark_deciding_inputs(const apn_node *node, uint8_t *flags)
{
    bool outputs_decide = false;
    for (int index = 0; index < node->output_count; index++) {
        int output = node->outputs[index];
        outputs_decide |= output != APN_ABSENT && (flags[output] & DECIDES);
    }
    outputs_decide &= !(node->op->flags & APN_OP_READS_SHAPE);

    for (int index = 0; index < node->input_count; index++) {
        int input = node->inputs[index];
        if (input != APN_ABSENT && !(flags[input] & HEAVY) &&
            (outputs_decide || decides_shape(node, index))) {
            flags[input] |= DECIDES;
        }
    }
}

static apn_phase phase_of(const apn_graph *graph, const apn_node *node)
{
    if (node->layer) {
        return APN_PHASE_RUN;
    }
    if (node->op->flags & APN_OP_CONTROL) {
        return apn_phase_control(graph, node);
    }

    apn_phase phase = APN_PHASE_BIND;
    for (int index = 0; index < node->input_count; index++) {
        if (node->inputs[index] == APN_ABSENT) {
            continue;
        }

        apn_phase input = graph->values[node->inputs[index]].phase;
        if (input == APN_PHASE_RUN && decides_shape(node, index)) {
            input = APN_PHASE_LATE;
        } else if (input == APN_PHASE_RUN && (node->op->flags & APN_OP_READS_SHAPE)) {
            input = APN_PHASE_BIND;
        }
        phase = APN_MAX(phase, input);
    }

    bool data_sized = phase == APN_PHASE_RUN && (node->op->flags & APN_OP_DATA_SIZED);
    return data_sized ? APN_PHASE_LATE : phase;
}

static void phase_inputs(apn_edit *edit)
{
    apn_graph *graph = edit->graph;
    uint8_t *flags = apn_edit_scratch(edit, (size_t)graph->value_count + 1, 1);
    if (!flags) {
        return;
    }

    spread_heavy(graph, flags);
    for (int index = graph->node_count - 1; index >= 0; index--) {
        mark_deciding_inputs(&graph->nodes[index], flags);
    }
    for (int index = 0; index < graph->input_count; index++) {
        int input = graph->inputs[index];
        graph->values[input].phase = flags[input] & DECIDES ? APN_PHASE_BIND : APN_PHASE_RUN;
    }
}

void apn_phase_nodes(apn_graph *graph)
{
    for (int index = 0; index < graph->node_count; index++) {
        apn_node *node = &graph->nodes[index];
        node->phase = phase_of(graph, node);
        for (int output = 0; output < node->output_count; output++) {
            if (node->outputs[output] != APN_ABSENT) {
                graph->values[node->outputs[output]].phase = node->phase;
            }
        }
    }
}

/* A body's inputs have their phases from the node that runs it. */
void apn_assign_phases(apn_edit *edit)
{
    if (!edit->graph->is_body) {
        phase_inputs(edit);
    }
    apn_phase_nodes(edit->graph);
}
