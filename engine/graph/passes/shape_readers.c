/* Lets nodes that need only an image's size read the earliest image of that size, so that they keep
 * no layer alive whose pixels have been fused into others. */
#include "graph/passes/passes.h"

static bool keeps_size(const apn_node *node)
{
    static const char *const plain[] = {"DequantizeLinear", "FakeQuantize", NULL};
    const apn_layer *layer = node->layer;
    if (!layer) {
        return apn_node_among(node, plain) && node->outputs[0] != APN_ABSENT;
    }
    return layer->kind == APN_LAYER_SCALE || layer->kind == APN_LAYER_CHANNELS ||
           layer->kind == APN_LAYER_CONVERT;
}

void apn_redirect_shape_readers(apn_edit *edit)
{
    apn_graph *graph = edit->graph;
    int *origin = apn_edit_scratch(edit, (size_t)graph->value_count + 1, sizeof *origin);
    if (!origin) {
        return;
    }
    for (int value = 0; value < graph->value_count; value++) {
        origin[value] = value;
    }

    for (int index = 0; index < graph->node_count; index++) {
        apn_node *node = &graph->nodes[index];
        if (keeps_size(node)) {
            origin[node->outputs[0]] = origin[node->inputs[0]];
        } else if (node->op->flags & APN_OP_READS_SHAPE) {
            node->inputs[0] = origin[node->inputs[0]];
        }
    }
}
