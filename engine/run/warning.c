/* Tells the user of convolutions that have no tuned kernel, which make a model several times
 * slower.
 */
#include "graph/control/control.h"
#include "graph/ops/params.h"
#include "run/context.h"

typedef struct plain_convolutions {
    int count;
    const char *name, *reason; /* of the first */
} plain_convolutions;

static bool varies(const apn_graph *graph, const apn_node *node, int index)
{
    int input = apn_node_input(node, index);
    return input != APN_ABSENT && graph->values[input].phase != APN_PHASE_LOAD;
}

static const char *reason_for(const apn_graph *graph, const apn_node *node)
{
    if (varies(graph, node, 1) || varies(graph, node, 2)) {
        return varies(graph, node, 1) ? "its weights are not constant" : "its bias is not constant";
    }
    if (node->phase != APN_PHASE_RUN) {
        return node->phase == APN_PHASE_LATE ? "the size of its input depends on data"
                                             : "its input is worked out with the shapes";
    }
    return "the tuned kernels do not take its shapes or types";
}

static void find_plain_convolutions(const apn_graph *graph, plain_convolutions *found)
{
    for (int index = 0; index < graph->node_count; index++) {
        const apn_node *node = &graph->nodes[index];
        if (apn_node_convolves(node) && found->count++ == 0) {
            found->name = node->name;
            found->reason = reason_for(graph, node);
        }
        for (int i = 0; apn_node_body(node, i); i++) {
            find_plain_convolutions(&apn_node_body(node, i)->graph, found);
        }
    }
}

void apn_warn_of_plain_convolutions(const apunn_context *context, apunn_model *model)
{
    plain_convolutions found = {0};
    if (!atomic_exchange(&model->has_warned, true)) {
        find_plain_convolutions(&model->graph, &found);
    }

    if (found.count > 0) {
        apn_log(&context->logger, APUNN_LOG_WARNING,
                "%s: the convolution \"%.200s\" runs slowly, in the plain layout, since %s (%d in "
                "all)",
                model->name, found.name, found.reason, found.count);
    }
}
