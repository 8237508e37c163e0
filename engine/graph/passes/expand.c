/* Lets arithmetic broadcast an operand that was expanded to the shape of the other, as PyTorch's
 * expand_as does in squeeze-and-excite blocks. */
#include "graph/passes/passes.h"

static const apn_node *producer_named(const apn_edit *edit, int value, const char *name)
{
    const apn_node *node = apn_edit_producer(edit, value);
    return node && apn_node_is(node, name) ? node : NULL;
}

void apn_bypass_expands(apn_edit *edit)
{
    static const char *const names[] = {"Add", "Sub", "Mul", "Div", NULL};
    for (int index = 0; index < edit->graph->node_count; index++) {
        apn_node *node = &edit->graph->nodes[index];
        for (int side = 0; side < 2 && !node->params && apn_node_among(node, names); side++) {
            const apn_node *expand = producer_named(edit, node->inputs[side], "Expand");
            const apn_node *shape =
                expand ? producer_named(edit, expand->inputs[1], "Shape") : NULL;
            if (shape && shape->attribute_count == 0 && shape->inputs[0] == node->inputs[!side]) {
                node->inputs[side] = expand->inputs[0];
            }
        }
    }
}
