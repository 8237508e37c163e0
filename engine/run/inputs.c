/* Inputs that are given as tensors, and what all inputs have in common. */
#include "run/inputs.h"

#include <string.h>

apunn_status apn_inputs_open(apn_inputs *inputs, apn_plan *plan, const apunn_tensor *declared,
                             uint64_t budget)
{
    const apn_graph *graph = plan->graph;
    *inputs = (apn_inputs){
        plan, budget,
        apn_region_alloc(&plan->memory, (size_t)graph->input_count, sizeof(apn_feeding))};
    for (int i = 0; inputs->list && i < graph->input_count; i++) {
        inputs->list[i].declared = &declared[i];
        inputs->list[i].value = graph->inputs[i];
    }
    return inputs->list ? APUNN_OK : APUNN_ERROR_MEMORY;
}

void apn_inputs_close(apn_inputs *inputs)
{
    for (int i = 0; inputs->list && i < inputs->plan->graph->input_count; i++) {
        apn_buffer_free(&inputs->list[i].memory);
        apn_buffer_free(&inputs->list[i].shown);
        apn_region_free(&inputs->list[i].region);
    }
}

apunn_status apn_input_reshape(apn_inputs *inputs, apn_feeding *input, const int64_t *shape,
                               int rank, size_t *bytes)
{
    const apunn_tensor *declared = input->declared;
    input->given = false;
    input->slots = 0;
    if (rank < 0 || rank > APN_MAX_RANK) {
        return apn_fail(APUNN_ERROR_SHAPE, "a shape has 0 to %d dimensions, not %d", APN_MAX_RANK,
                        rank);
    }
    if (rank > 0 && !shape) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "its shape is NULL");
    }

    apn_tensor wanted = {.type = declared->type, .rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        wanted.dims[axis] = shape[axis];
    }
    if (declared->rank >= 0 && rank != declared->rank) {
        return apn_fail(APUNN_ERROR_SHAPE, "the shape %s has %d dimensions, and the model takes %d",
                        apn_shape_text(&wanted).text, rank, declared->rank);
    }
    APN_TRY(apn_tensor_bytes(&wanted, bytes));

    apn_tensor *tensor = &inputs->plan->tensors[input->value];
    if (tensor->rank != rank || memcmp(tensor->dims, wanted.dims, sizeof wanted.dims) != 0) {
        *tensor = wanted;
        apn_plan_revert(inputs->plan, APN_PLAN_UNBOUND);
    }
    return APUNN_OK;
}

apunn_status apn_input_own_memory(apn_inputs *inputs, apn_feeding *input, size_t bytes)
{
    uint64_t budget = inputs->budget;
    if (budget && bytes > budget) {
        return apn_fail(APUNN_ERROR_LIMIT, "it takes %zu bytes, and the memory budget is %llu",
                        bytes, (unsigned long long)budget);
    }

    APN_TRY(apn_buffer_reserve(&input->memory, bytes, 1));
    inputs->plan->tensors[input->value].data = input->memory.data;
    return APUNN_OK;
}

static bool is_an_output(const apn_plan *plan, const apn_feeding *input)
{
    return plan->homes[input->value].last_read == plan->link_count;
}

apunn_status apn_input_lend(apn_inputs *inputs, apn_feeding *input, const int64_t *shape, int rank,
                            const void *data, bool copy)
{
    size_t bytes;
    APN_TRY(apn_input_reshape(inputs, input, shape, rank, &bytes));
    if (bytes && !data) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "its data is NULL");
    }

    /* An output that is this very memory outlives the loan. */
    apn_tensor *tensor = &inputs->plan->tensors[input->value];
    bool misaligned = (uintptr_t)data % apunn_type_size(tensor->type) != 0;
    if (copy || is_an_output(inputs->plan, input) || misaligned || !data) {
        APN_TRY(apn_input_own_memory(inputs, input, bytes));
        memmove(input->memory.data, data ? data : "", bytes);
    } else {
        tensor->data = (void *)data;
    }
    input->given = true;
    return APUNN_OK;
}

apunn_status apn_input_provide(apn_inputs *inputs, apn_feeding *input, const int64_t *shape,
                               int rank, void **data)
{
    size_t bytes;
    *data = NULL;
    APN_TRY(apn_input_reshape(inputs, input, shape, rank, &bytes));
    APN_TRY(apn_input_own_memory(inputs, input, bytes));

    input->given = true;
    *data = input->memory.data;
    return APUNN_OK;
}

apunn_status apn_inputs_settle(apn_inputs *inputs)
{
    apn_plan *plan = inputs->plan;
    for (apn_feeding *input = inputs->list; input < inputs->list + plan->graph->input_count;
         input++) {
        const char *name = input->declared->name;
        if (!input->given) {
            return apn_fail(APUNN_ERROR_ARGUMENT, "input %s has not been set for this run", name);
        }

        const apn_frames *frames = NULL;
        apunn_status status =
            input->slots > 0 ? apn_input_settle_frames(inputs, input, &frames) : APUNN_OK;
        if (status != APUNN_OK) {
            return apn_fail(status, "input %s: %s", name, apunn_last_error());
        }
        if (frames != plan->homes[input->value].frames) {
            plan->homes[input->value].frames = frames;
            apn_plan_revert(plan, APN_PLAN_UNBOUND);
        }
    }
    return APUNN_OK;
}

void apn_inputs_expire(apn_inputs *inputs)
{
    for (int i = 0; i < inputs->plan->graph->input_count; i++) {
        inputs->list[i].given = false;
        inputs->list[i].slots = 0;
    }
}

void apn_inputs_set_aside(apn_inputs *inputs)
{
    for (int i = 0; i < inputs->plan->graph->input_count; i++) {
        apn_feeding *input = &inputs->list[i];
        if (is_an_output(inputs->plan, input)) {
            apn_buffer spare = input->shown;
            input->shown = input->memory;
            input->memory = spare;
        }
    }
}
