/* Removes Identity, and Dropout where it does nothing. */
#include "graph/passes/passes.h"

static bool is_idle_dropout(const apn_edit *edit, const apn_node *node)
{
    if (!apn_node_is(node, "Dropout")) {
        return false;
    }

    int mask = node->output_count > 1 ? node->outputs[1] : APN_ABSENT;
    if (mask != APN_ABSENT && edit->uses[mask].readers + edit->uses[mask].shape_readers > 0) {
        return false;
    }

    int training = apn_node_input(node, 2);
    const apn_tensor *flag = apn_edit_constant(edit, training);
    return training == APN_ABSENT ||
           (flag && apn_tensor_count(flag) == 1 && apn_tensor_integer(flag, 0) == 0);
}

void apn_bypass_identities(apn_edit *edit)
{
    for (int index = 0; index < edit->graph->node_count; index++) {
        apn_node *node = &edit->graph->nodes[index];
        apn_edit_follow(edit, node);
        if (apn_node_is(node, "Identity") || is_idle_dropout(edit, node)) {
            apn_edit_bypass(edit, node, node->inputs[0]);
        }
    }
}
