/* Makes a sequel of the convolutions whose input's size depends on data, and of all that follows
 * from them. That is a body, which is planned once its inputs' shapes are known, and so can have
 * layers. */
#include "graph/control/control.h"
#include "graph/passes/passes.h"

static bool is_late_convolution(const apn_edit *edit, const apn_node *node)
{
    return node->phase == APN_PHASE_LATE && apn_node_convolves(node) &&
           apn_edit_constant(edit, node->inputs[1]);
}

/* A sequel that is being made. The lists have room for every value of the outer graph. */
typedef struct sequel_draft {
    apn_body *body;
    int *renamed;  /* by outer value: the body's, or APN_ABSENT */
    bool *written; /* by outer value: the body writes it */
    apn_node node;
} sequel_draft;

static apunn_status move_to_sequel(const apn_edit *edit, const apn_node *node, sequel_draft *sequel)
{
    apn_graph *inner = &sequel->body->graph;
    for (int i = 0; i < node->input_count + node->output_count; i++) {
        bool is_input = i < node->input_count;
        int value = is_input ? node->inputs[i] : node->outputs[i - node->input_count];
        if (value == APN_ABSENT || sequel->renamed[value] != APN_ABSENT) {
            continue;
        }

        APN_TRY(
            apn_graph_add_value(inner, edit->graph->values[value].name, &sequel->renamed[value]));
        sequel->written[value] = !is_input;
        if (is_input) {
            inner->inputs[inner->input_count++] = sequel->renamed[value];
            sequel->node.inputs[sequel->node.input_count++] = value;
        } else if (edit->uses[value].is_output) {
            inner->outputs[inner->output_count++] = sequel->renamed[value];
            sequel->node.outputs[sequel->node.output_count++] = value;
        }
    }
    return apn_copy_node(inner, node, sequel->renamed);
}

static apunn_status add_sequel(apn_edit *edit, const char *name)
{
    apn_graph *graph = edit->graph;
    size_t values = (size_t)graph->value_count;
    size_t outputs = (size_t)graph->output_count;
    sequel_draft sequel = {.node = {.name = name, .op = &apn_sequel_op}};
    APN_TRY(apn_body_add(edit->model, &sequel.body));

    apn_control *control = apn_edit_alloc(edit, 1, sizeof *control);
    sequel.body->graph.inputs = apn_edit_alloc(edit, values, sizeof(int));
    sequel.body->graph.outputs = apn_edit_alloc(edit, outputs, sizeof(int));
    sequel.node.inputs = apn_edit_scratch(edit, values, sizeof(int));
    sequel.node.outputs = apn_edit_scratch(edit, outputs, sizeof(int));
    sequel.written = apn_edit_scratch(edit, values, sizeof(bool));
    sequel.renamed = apn_edit_scratch(edit, values, sizeof(int));
    APN_TRY(edit->status);
    control->bodies[0] = sequel.body;
    sequel.node.params = control;
    for (size_t value = 0; value < values; value++) {
        sequel.renamed[value] = APN_ABSENT;
    }

    for (const apn_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        bool moves = is_late_convolution(edit, node);
        for (int i = 0; i < node->input_count; i++) {
            moves |= node->inputs[i] != APN_ABSENT && sequel.written[node->inputs[i]];
        }
        APN_TRY(moves ? move_to_sequel(edit, node, &sequel) : APUNN_OK);
    }

    int result = sequel.node.outputs[0];
    apn_edit_add_node(edit, &sequel.node);
    apn_edit_tidy(edit);
    APN_TRY(edit->status);
    apn_hand_constants_down(edit, apn_edit_producer(edit, result));
    return APUNN_OK;
}

void apn_make_sequel(apn_edit *edit)
{
    const apn_graph *graph = edit->graph;
    for (int index = 0; index < graph->node_count && edit->depth < APN_MAX_NESTING; index++) {
        if (is_late_convolution(edit, &graph->nodes[index])) {
            if (apn_edit_try(edit, add_sequel(edit, graph->nodes[index].name))) {
                apn_assign_phases(edit);
            }
            return;
        }
    }
}
