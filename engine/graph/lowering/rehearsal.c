/* Infers every shape at one input size, to learn ranks and what the model's reshapes do. */
#include "base/numbers.h"
#include "graph/control/control.h"
#include "graph/lowering/lowering.h"

/* Shape arithmetic is carried out up to this many elements. */
enum { MAX_ELEMENTS = 64 };

/* Bodies are followed for so many iterations in all, each node's within so much memory. */
enum { MAX_ITERATIONS = 10000, MAX_BODY_BYTES = 4 << 20 };

/* Sizes for open dimensions. The first set survives seven halvings, and its primes make it unlikely
 * that two dimensions are equal by chance. The second suits a model that only claims to be open. */
static const int64_t nominal_sizes[][3] = {{17, 11 << 7, 13 << 7}, {1, 224, 224}};

static bool fill_open_dimensions(apn_lowering *lowering, int input, const int64_t nominal[3])
{
    apn_tensor *tensor = &lowering->rehearsal[input];
    apn_hint hint = lowering->facts[input].hint;
    bool was_open = false;
    int sides = 0;
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (tensor->dims[axis] >= 0) {
            continue;
        }

        was_open = true;
        if (axis == tensor->rank + hint.axis && hint.channels > 0) {
            tensor->dims[axis] = hint.channels;
            lowering->made_up_channels |= hint.may_differ;
        } else {
            tensor->dims[axis] = axis == 0 ? nominal[0] : nominal[1 + sides++ % 2];
        }
    }

    size_t bytes = 0;
    if (tensor->rank >= 0 && apn_tensor_bytes(tensor, &bytes) != APUNN_OK) {
        tensor->rank = -1;
    }
    return was_open;
}

/* Returns whether any input is open. */
static bool start(apn_lowering *lowering, const int64_t nominal[3])
{
    const apn_graph *graph = lowering->edit->graph;
    for (int value = 0; value < graph->value_count; value++) {
        const apn_tensor *constant = apn_edit_constant(lowering->edit, value);
        lowering->rehearsal[value] = constant ? *constant : (apn_tensor){.rank = -1};
    }

    bool is_open = false;
    for (int index = 0; index < graph->input_count; index++) {
        int input = graph->inputs[index];
        lowering->rehearsal[input] = graph->values[input].tensor;
        lowering->rehearsal[input].data = NULL;
        if (fill_open_dimensions(lowering, input, nominal)) {
            lowering->facts[input].open_inputs = UINT64_C(1) << index % 64;
            is_open = true;
        }
    }
    return is_open;
}

static bool has_data(const apn_tensor *tensor)
{
    return tensor->data || apn_tensor_count(tensor) == 0;
}

static bool can_infer(const apn_call *call)
{
    for (int index = 0; index < call->node->input_count; index++) {
        const apn_tensor *input = apn_input(call, index);
        bool decides = apn_node_decides_by(call->node, index);
        if (input && (input->rank < 0 || (decides && !has_data(input)))) {
            return false;
        }
    }
    return call->node->phase != APN_PHASE_LATE && !(call->node->op->flags & APN_OP_DATA_SIZED);
}

static bool is_shape_arithmetic(const apn_call *call)
{
    const apn_node *node = call->node;
    bool reads_data = !(node->op->flags & APN_OP_READS_SHAPE);
    for (int index = 0; reads_data && index < node->input_count; index++) {
        if (apn_input(call, index) && !has_data(apn_input(call, index))) {
            return false;
        }
    }
    for (int index = 0; index < node->output_count; index++) {
        if (apn_output(call, index) && apn_tensor_count(apn_output(call, index)) > MAX_ELEMENTS) {
            return false;
        }
    }
    return node->phase == APN_PHASE_BIND;
}

/* Returns whether the node accepts its inputs, as far as that can be told. */
static bool rehearse_node(apn_edit *edit, const apn_call *call)
{
    if (!can_infer(call)) {
        return true;
    }

    edit->scratch.limit = edit->scratch.used + MAX_BODY_BYTES;
    apunn_status status = apn_node_infer(call);
    edit->scratch.limit = 0;
    if (status == APUNN_OK && is_shape_arithmetic(call)) {
        status = apn_node_evaluate(call, &edit->scratch);
        apn_edit_try(edit, status == APUNN_ERROR_MEMORY ? status : APUNN_OK);
    }

    for (int index = 0; status != APUNN_OK && index < call->node->output_count; index++) {
        if (apn_output(call, index)) {
            *apn_output(call, index) = (apn_tensor){.rank = -1};
        }
    }
    return status == APUNN_OK;
}

static void trace_open_inputs(apn_facts *facts, const apn_node *node)
{
    static const char *const fixing[] = {"Conv", "Gemm", "Reshape", NULL};
    uint64_t open_inputs = 0;
    bool open_rank = apn_node_is(node, "If");
    for (int index = 0; index < node->input_count; index++) {
        if (node->inputs[index] != APN_ABSENT) {
            open_inputs |= facts[node->inputs[index]].open_inputs;
            open_rank |= facts[node->inputs[index]].open_rank;
        }
    }
    for (int index = 0; index < node->output_count; index++) {
        if (node->outputs[index] != APN_ABSENT) {
            facts[node->outputs[index]].open_inputs = open_inputs;
            facts[node->outputs[index]].open_rank = open_rank && !apn_node_among(node, fixing);
        }
    }
}

void apn_rehearse(apn_lowering *lowering)
{
    apn_edit *edit = lowering->edit;
    int64_t iterations;
    apn_call call = {.tensors = lowering->rehearsal,
                     .temporary = &edit->scratch,
                     .iterations_left = &iterations};
    for (size_t attempt = 0; attempt < APN_COUNT(nominal_sizes); attempt++) {
        bool is_open = start(lowering, nominal_sizes[attempt]);
        bool fits = true;
        iterations = MAX_ITERATIONS;
        for (int index = 0; index < edit->graph->node_count && edit->status == APUNN_OK; index++) {
            call.node = &edit->graph->nodes[index];
            fits &= rehearse_node(edit, &call);
            trace_open_inputs(lowering->facts, call.node);
        }
        if (fits || !is_open) {
            return;
        }
    }
}
