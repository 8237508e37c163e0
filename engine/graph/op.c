/* Finding an operator in the table, and taking a node through `infer` and `run`. */
#include "graph/control/control.h"
#include "graph/ops/family.h"

#include <assert.h>

static const apn_op *const families[] = {
    apn_convolution_ops, apn_unary_ops,     apn_arithmetic_ops,  apn_shape_ops,
    apn_rearrange_ops,   apn_slice_ops,     apn_pooling_ops,     apn_normalization_ops,
    apn_gather_ops,      apn_quantize_ops,  apn_matrix_ops,      apn_softmax_ops,
    apn_resize_ops,      apn_pad_ops,       apn_cast_ops,        apn_reduce_ops,
    apn_select_ops,      apn_top_ops,       apn_suppression_ops, apn_generate_ops,
    apn_grid_sample_ops, apn_einsum_ops,    apn_recurrent_ops,   apn_attention_ops,
    apn_control_ops,     apn_roi_align_ops, apn_sequence_ops,
};

const apn_op *apn_op_find(const char *name)
{
    for (size_t family = 0; family < APN_COUNT(families); family++) {
        for (const apn_op *op = families[family]; op->name; op++) {
            if (op->name[0] == name[0] && strcmp(op->name, name) == 0) {
                return op;
            }
        }
    }
    return NULL;
}

apunn_status apn_node_blame(const apn_node *node, apunn_status status)
{
    /* A layer's own messages name it. And nested nodes must leave room for the cause. */
    if (status == APUNN_OK || node->layer || strlen(apunn_last_error()) > APN_MESSAGE_BYTES / 2) {
        return status;
    }
    return apn_fail(status, "node \"%.200s\" (%s): %s", node->name, node->op->name,
                    apunn_last_error());
}

apunn_status apn_check_cancelled(const apn_call *call)
{
    return apn_is_cancelled(call) ? apn_fail(APUNN_ERROR_CANCELLED, "the run was cancelled")
                                  : APUNN_OK;
}

apunn_status apn_node_infer(const apn_call *call)
{
    const apn_node *node = call->node;
    apunn_status status = node->op->infer(call);

    for (int i = 0; status == APUNN_OK && i < node->output_count; i++) {
        size_t bytes;
        const apn_tensor *output = apn_output(call, i);
        status = output ? apn_tensor_bytes(output, &bytes) : APUNN_OK;
    }
    return apn_node_blame(node, status);
}

apunn_status apn_node_run(const apn_call *call)
{
    const apn_node *node = call->node;
    assert(!node->layer);
    if (node->op->flags & APN_OP_ALIAS) {
        apn_output(call, 0)->data = apn_input(call, 0)->data;
        return APUNN_OK;
    }

    for (int i = 0; i < node->output_count; i++) {
        const apn_tensor *output = apn_output(call, i);
        if (output && apn_tensor_count(output) > 0) {
            return apn_node_blame(node, node->op->run(call));
        }
    }
    return APUNN_OK;
}

apunn_status apn_node_evaluate(const apn_call *call, apn_region *results)
{
    const apn_node *node = call->node;
    if (node->op->flags & APN_OP_CONTROL) {
        return apn_node_blame(node, apn_control_evaluate(call, results));
    }
    APN_TRY(apn_node_infer(call));

    for (int i = 0; i < node->output_count && !(node->op->flags & APN_OP_ALIAS); i++) {
        apn_tensor *output = apn_output(call, i);
        if (!output) {
            continue;
        }

        output->data = apn_region_alloc_raw(results, apn_tensor_count(output), apn_width(output));
        if (!output->data) {
            return apn_node_blame(node, APUNN_ERROR_MEMORY);
        }
    }
    return apn_node_run(call);
}
