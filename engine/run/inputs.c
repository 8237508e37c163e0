/* A runner's inputs: lent tensors and the runner's own memory. */
#include "run/inputs.h"

#include "base/numbers.h"

#include <string.h>

/* A plan stands until sampling takes this many times more or less than it allowed for. */
#define FEED_DRIFT 4.0
#define NEGLIGIBLE_FEED_US 100.0

apunn_status apn_input_check(const apunn_runner *runner, size_t index)
{
    if (!runner) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the runner is NULL");
    }
    if (index >= apunn_model_input_count(runner->model)) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "%s: there is no input %zu", runner->model->name,
                        index);
    }
    return APUNN_OK;
}

apunn_status apn_input_fail(const apunn_runner *runner, size_t index, apunn_status status)
{
    return apn_fail(status, "%s: input %s: %s", runner->model->name,
                    runner->model->inputs[index].name, apunn_last_error());
}

apunn_status apn_input_reshape(apunn_runner *runner, size_t index, const int64_t *shape, int rank,
                               size_t *bytes)
{
    const apunn_tensor *declared = &runner->model->inputs[index];
    apn_feeding *input = &runner->inputs[index];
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

    apn_tensor *tensor = &runner->plan.tensors[input->value];
    if (tensor->rank != rank || memcmp(tensor->dims, wanted.dims, sizeof wanted.dims) != 0) {
        *tensor = wanted;
        runner->bound = false;
    }
    return APUNN_OK;
}

apunn_status apn_input_own_memory(apunn_runner *runner, apn_feeding *input, size_t bytes)
{
    uint64_t budget = runner->context->options.memory_budget;
    if (budget && bytes > budget) {
        return apn_fail(APUNN_ERROR_LIMIT, "it takes %zu bytes, and the memory budget is %llu",
                        bytes, (unsigned long long)budget);
    }

    APN_TRY(apn_buffer_reserve(&input->memory, bytes, 1));
    runner->plan.tensors[input->value].data = input->memory.data;
    return APUNN_OK;
}

static bool is_last_output(const apunn_runner *runner, const void *data)
{
    for (size_t i = 0; runner->has_outputs && i < apunn_model_output_count(runner->model); i++) {
        const apunn_tensor *output = &runner->outputs[i];
        if ((uintptr_t)data - (uintptr_t)output->data <
            output->count * apunn_type_size(output->type)) {
            return true;
        }
    }
    return false;
}

static apunn_status lend(apunn_runner *runner, size_t index, const int64_t *shape, int rank,
                         const void *data)
{
    apn_feeding *input = &runner->inputs[index];
    size_t bytes;
    APN_TRY(apn_input_reshape(runner, index, shape, rank, &bytes));
    if (bytes && !data) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "its data is NULL");
    }

    /* A copy is needed where an output is this very memory, and so outlives the loan, and where
     * the data is an output of the last run, which the next one overwrites. */
    const apn_plan *plan = &runner->plan;
    bool misaligned = (uintptr_t)data % apunn_type_size(plan->tensors[input->value].type) != 0;
    if (plan->homes[input->value].last_read == plan->link_count || is_last_output(runner, data) ||
        misaligned || !data) {
        APN_TRY(apn_input_own_memory(runner, input, bytes));
        memmove(input->memory.data, data ? data : "", bytes);
    } else {
        plan->tensors[input->value].data = (void *)data;
    }
    input->given = true;
    return APUNN_OK;
}

apunn_status apunn_runner_set_input(apunn_runner *runner, size_t index, const int64_t *shape,
                                    int rank, const void *data)
{
    APN_TRY(apn_input_check(runner, index));
    apunn_status status = lend(runner, index, shape, rank, data);
    return status == APUNN_OK ? status : apn_input_fail(runner, index, status);
}

apunn_status apunn_runner_input_memory(apunn_runner *runner, size_t index, const int64_t *shape,
                                       int rank, void **data)
{
    APN_TRY(apn_input_check(runner, index));
    if (!data) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "there is no place for the input's address");
    }

    apn_feeding *input = &runner->inputs[index];
    size_t bytes;
    apunn_status status = apn_input_reshape(runner, index, shape, rank, &bytes);
    if (status == APUNN_OK) {
        status = apn_input_own_memory(runner, input, bytes);
    }

    input->given = status == APUNN_OK;
    *data = input->given ? input->memory.data : NULL;
    return input->given ? status : apn_input_fail(runner, index, status);
}

/* An input keeps its shape whatever its frames' size, but their size decides how to divide it. */
static void follow_feed(apunn_runner *runner, const apn_feeding *input)
{
    double less_us = APN_MIN(input->feed_us, input->planned_feed_us);
    double more_us = APN_MAX(input->feed_us, input->planned_feed_us);
    if (more_us > FEED_DRIFT * less_us + NEGLIGIBLE_FEED_US) {
        runner->bound = false;
    }
}

apunn_status apn_inputs_settle(apunn_runner *runner)
{
    runner->sampler_bytes = 0;
    for (int i = 0; i < runner->model->graph.input_count; i++) {
        apn_feeding *input = &runner->inputs[i];
        const char *name = runner->model->inputs[i].name;
        if (!input->given) {
            return apn_fail(APUNN_ERROR_ARGUMENT, "input %s has not been set for this run", name);
        }

        input->on_demand = false;
        input->feed_us = 0;
        apunn_status status = input->slots > 0 ? apn_input_settle_frames(runner, input) : APUNN_OK;
        if (status != APUNN_OK) {
            return apn_fail(status, "input %s: %s", name, apunn_last_error());
        }
        follow_feed(runner, input);
    }
    return APUNN_OK;
}

void apn_inputs_expire(apunn_runner *runner)
{
    for (int i = 0; i < runner->model->graph.input_count; i++) {
        runner->inputs[i].given = false;
        runner->inputs[i].slots = 0;
    }
}

void apn_inputs_set_aside(apunn_runner *runner)
{
    for (int i = 0; i < runner->model->graph.input_count; i++) {
        apn_feeding *input = &runner->inputs[i];
        if (runner->plan.homes[input->value].last_read == runner->plan.link_count) {
            apn_buffer spare = input->shown;
            input->shown = input->memory;
            input->memory = spare;
        }
    }
}

const apn_feeding *apn_inputs_frames(const apunn_runner *runner, const apn_link *link)
{
    for (int i = 0; link->layer && i < runner->model->graph.input_count; i++) {
        if (runner->inputs[i].on_demand && runner->inputs[i].value == link->node->inputs[0]) {
            return &runner->inputs[i];
        }
    }
    return NULL;
}
