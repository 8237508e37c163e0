/* Moves activations above the reshapes and transposes before them, toward a layer to fuse with. */
#include "graph/passes/passes.h"

enum { MAX_CLIMB = 4 };

bool apn_is_uniform_elementwise(const apn_edit *edit, const apn_node *node)
{
    static const char *const names[] = {
        "Sigmoid",          "Tanh",         "Relu", "Clip",     "LeakyRelu", "HardSigmoid",
        "HardSwish",        "Elu",          "Selu", "Softplus", "Mish",      "Gelu",
        "DequantizeLinear", "FakeQuantize", NULL,
    };
    if (!apn_node_among(node, names)) {
        return false;
    }

    for (int index = 1; index < node->input_count; index++) {
        const apn_tensor *operand = apn_edit_constant(edit, node->inputs[index]);
        if (node->inputs[index] != APN_ABSENT &&
            (!operand || operand->rank > 1 || apn_tensor_count(operand) != 1)) {
            return false;
        }
    }
    return true;
}

/* The node that only rearranges elements into this value, for one reader. */
static apn_node *sole_mover(const apn_edit *edit, int value)
{
    static const char *const names[] = {"Reshape", "Transpose", "Flatten",
                                        "Squeeze", "Unsqueeze", NULL};
    apn_node *node = apn_edit_producer(edit, value);
    return node && edit->uses[value].readers == 1 && apn_node_among(node, names) ? node : NULL;
}

static void hoist(apn_edit *edit, apn_node *node)
{
    int between = node->inputs[0];
    apn_node *last = sole_mover(edit, between);
    if (!last || edit->uses[between].shape_readers > 0) {
        return;
    }

    apn_node *first = last;
    for (int climbed = 1; climbed < MAX_CLIMB && sole_mover(edit, first->inputs[0]); climbed++) {
        first = sole_mover(edit, first->inputs[0]);
    }

    int result = node->outputs[0];
    node->inputs[0] = first->inputs[0];
    node->outputs[0] = between;
    first->inputs[0] = between;
    last->outputs[0] = result;
    edit->uses[between].producer = (int)(node - edit->graph->nodes);
    edit->uses[result].producer = (int)(last - edit->graph->nodes);
}

void apn_hoist_elementwise(apn_edit *edit)
{
    for (int index = 0; index < edit->graph->node_count; index++) {
        apn_node *node = &edit->graph->nodes[index];
        if (apn_is_uniform_elementwise(edit, node)) {
            hoist(edit, node);
        }
    }
}
