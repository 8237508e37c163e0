/* Computes at load the nodes whose inputs are all constants. */
#include "graph/passes/passes.h"

/* Dequantizing makes weights four times as large, and costs none of the budget. */
enum { FREE_GROWTH = 4 };

static bool has_constant_inputs(const apn_edit *edit, const apn_node *node, int first)
{
    for (int index = first; index < node->input_count; index++) {
        if (node->inputs[index] != APN_ABSENT && !apn_edit_constant(edit, node->inputs[index])) {
            return false;
        }
    }
    return true;
}

static uint64_t bytes_of(const apn_tensor *tensor)
{
    return tensor ? (uint64_t)apn_tensor_count(tensor) * apunn_type_size(tensor->type) : 0;
}

/* A constant that others read too stays in memory, so it pays for nothing. */
static bool charge(apn_edit *edit, const apn_node *node, const apn_call *call)
{
    uint64_t allowed = 0;
    for (int index = 0; index < node->input_count; index++) {
        int input = node->inputs[index];
        if (input != APN_ABSENT && edit->uses[input].readers == 1 &&
            edit->uses[input].producer == APN_ABSENT) {
            allowed += FREE_GROWTH * bytes_of(apn_input(call, index));
        }
    }

    uint64_t needed = 0;
    for (int index = 0; index < node->output_count; index++) {
        needed += bytes_of(apn_output(call, index));
    }

    /* Weights pass through a few nodes on their way to a layer, each as large as the last. */
    if (needed <= allowed) {
        edit->fold_budget += FREE_GROWTH * needed;
        return true;
    }
    if (needed > edit->fold_budget) {
        return false;
    }
    edit->fold_budget -= needed;
    return true;
}

/* Layers take their weights over and change them, so no two constants may share their data. */
static bool separate_alias(apn_edit *edit, const apn_node *node, apn_tensor *output)
{
    if (!(node->op->flags & APN_OP_ALIAS) || edit->uses[node->inputs[0]].readers == 1) {
        return true;
    }

    size_t bytes = (size_t)bytes_of(output);
    void *copy = apn_edit_alloc(edit, bytes + 1, 1);
    if (copy && bytes > 0) {
        memcpy(copy, output->data, bytes);
    }
    output->data = copy;
    return copy != NULL;
}

/* A copy of the node that numbers its values from 0, and tensors to match. */
static apn_tensor *isolate(apn_edit *edit, const apn_node *node, apn_node *copy)
{
    int count = node->input_count + node->output_count;
    apn_tensor *tensors = apn_edit_scratch(edit, (size_t)count, sizeof *tensors);
    int *numbers = apn_edit_scratch(edit, (size_t)count, sizeof *numbers);
    if (!tensors || !numbers) {
        return NULL;
    }

    for (int index = 0; index < count; index++) {
        bool is_input = index < node->input_count;
        int value = is_input ? node->inputs[index] : node->outputs[index - node->input_count];
        numbers[index] = value == APN_ABSENT ? APN_ABSENT : index;
        if (is_input && value != APN_ABSENT) {
            tensors[index] = edit->graph->values[value].tensor;
        }
    }
    *copy = *node;
    copy->inputs = numbers;
    copy->outputs = numbers + node->input_count;
    return tensors;
}

/* A body may never run, so a node that is at fault there is left to fail if it does. */
static bool succeeds(apn_edit *edit, apunn_status status)
{
    bool is_deferred = edit->graph->is_body && status != APUNN_ERROR_MEMORY;
    return apn_edit_try(edit, is_deferred ? APUNN_OK : status) && status == APUNN_OK;
}

bool apn_fold_node(apn_edit *edit, const apn_node *node, const apn_tensor *stand_in)
{
    if (!has_constant_inputs(edit, node, stand_in ? 1 : 0) || (node->op->flags & APN_OP_CONTROL) ||
        apn_is_of_sequences(node)) {
        return false;
    }

    apn_node copy;
    apn_region temporary = {0};
    apn_call call = {.node = &copy, .tensors = isolate(edit, node, &copy), .temporary = &temporary};
    if (call.tensors && stand_in) {
        call.tensors[0] = *stand_in;
    }
    if (!call.tensors || !succeeds(edit, apn_node_infer(&call)) || !charge(edit, node, &call)) {
        return false;
    }

    bool is_computed = succeeds(edit, apn_node_evaluate(&call, &edit->graph->region));
    apn_region_free(&temporary);
    if (!is_computed || !separate_alias(edit, node, apn_output(&call, 0))) {
        return false;
    }

    for (int index = 0; index < node->output_count; index++) {
        if (node->outputs[index] != APN_ABSENT) {
            apn_edit_fix(edit, node->outputs[index], apn_output(&call, index));
        }
    }
    return true;
}

void apn_fold_constants(apn_edit *edit)
{
    for (int index = 0; index < edit->graph->node_count && edit->status == APUNN_OK; index++) {
        if (!apn_gives_byte_weights(edit, &edit->graph->nodes[index])) {
            apn_fold_node(edit, &edit->graph->nodes[index], NULL);
        }
    }
}
