/* What a graph shows of how to feed it and how to read it. Both questions are asked of the graph as
 * it was imported, since the passes fold the answers into layers. They fail only for want of
 * memory.
 */
#ifndef APN_DESCRIBE_H
#define APN_DESCRIBE_H

#include "graph/op.h"

#include <string.h>

/* `declared` is that of graph->inputs[index]. `*found` lies in the graph's region, or is NULL. */
apunn_status apn_describe_input(apn_graph *graph, int index, const apunn_tensor *declared,
                                const apunn_normalization **found);

/* Fills `scores` for each output, and the scales and zero points of the inputs and outputs. */
apunn_status apn_describe_outputs(const apn_graph *graph, apunn_tensor *inputs,
                                  apunn_tensor *declared, apunn_scores *scores);

/* Each of the `names` has a space on either side. */
static inline bool apn_is_operator_among(const apn_node *node, const char *names)
{
    size_t length = strlen(node->op->name);
    for (const char *at = names; (at = strstr(at, node->op->name)); at += length) {
        if (at[-1] == ' ' && at[length] == ' ') {
            return true;
        }
    }
    return false;
}

#endif
