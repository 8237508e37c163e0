/* Takes a model file through to a run, in two ways. First every node is computed in the plain
 * layout, each tensor in a block of its exact size, where the sanitizers see any stray access. Then
 * the model goes through the public API, whose outputs must have the same types and shapes. */
#include "tests/fuzz/models.h"

#include "apunn_vision.h"
#include "base/cache.h"
#include "base/numbers.h"
#include "graph/ops/family.h"
#include "tests/support/faults/faults.h"

#include <stdio.h>
#include <stdlib.h>

/* Larger tensors and longer sums would only make each try slow. */
enum { MOST_BYTES = 256 << 10, MOST_WORK = 8 << 20, MOST_VALUES = 2000, MEMORY_BUDGET = 8 << 20 };
enum { MOST_ITERATIONS = 100 };

typedef struct fuzz_run {
    apn_graph graph;
    apn_tensor *tensors;
    apunn_isa isa;
    uint64_t seed; /* all choices follow from the file */
    bool costly;
    const char *override; /* an optional input that is given, or NULL */
} fuzz_run;

static unsigned draw(fuzz_run *attempt, unsigned count)
{
    attempt->seed = attempt->seed * UINT64_C(6364136223846793005) + 1;
    return (unsigned)(attempt->seed >> 33) % count;
}

/* Reads the metadata and the declared shapes as every task would. The model may be NULL. */
static void describe(const apunn_model *model)
{
    for (int task = APUNN_TASK_AUTO; task <= APUNN_TASK_SEGMENT; task++) {
        apunn_description *description;
        apunn_model_describe(model, (apunn_task)task, NULL, &description);
        apunn_description_close(description);
    }
}

static bool allocate(fuzz_run *attempt, apn_tensor *tensor)
{
    size_t bytes;
    tensor->data = NULL;
    if (apn_tensor_bytes(tensor, &bytes) != APUNN_OK) {
        return false;
    }

    attempt->costly |= bytes > MOST_BYTES;
    tensor->data = attempt->costly ? NULL : calloc(APN_MAX(bytes, 1), 1);
    return tensor->data != NULL;
}

static bool make_input(fuzz_run *attempt, apn_tensor *input)
{
    static const double odd[] = {NAN, INFINITY, -INFINITY, 1e30, -1e30, 0x1p62};
    if (input->rank < 0) {
        *input = (apn_tensor){.type = input->type, .rank = 4, .dims = {1, 3, 9, 8}};
    }
    for (int axis = 0; axis < input->rank; axis++) {
        bool redrawn = input->dims[axis] < 0 || input->dims[axis] > 999 || draw(attempt, 40) == 0;
        input->dims[axis] = redrawn ? draw(attempt, 12) : input->dims[axis];
    }
    if (!allocate(attempt, input)) {
        return false;
    }

    bool tame = draw(attempt, 8);
    for (size_t i = 0; i < apn_tensor_count(input); i++) {
        double value = 0.75 * draw(attempt, 4) - 0.5;
        apn_store_real(input, i, tame || draw(attempt, 9) ? value : odd[draw(attempt, 6)]);
    }
    return true;
}

static bool make_sources(fuzz_run *attempt)
{
    const apn_graph *graph = &attempt->graph;
    for (int value = 0; value < graph->value_count; value++) {
        const apn_tensor *constant = &graph->values[value].tensor;
        apn_tensor *copy = &attempt->tensors[value];
        if (graph->values[value].phase != APN_PHASE_LOAD) {
            continue;
        }

        *copy = *constant;
        if (!allocate(attempt, copy)) {
            return false;
        }
        memcpy(copy->data, constant->data, apn_tensor_count(copy) * apn_width(copy));
    }

    for (int i = 0; i < graph->input_count; i++) {
        attempt->tensors[graph->inputs[i]] = graph->values[graph->inputs[i]].tensor;
        if (!make_input(attempt, &attempt->tensors[graph->inputs[i]])) {
            return false;
        }
    }
    return true;
}

/* A window's or a product's work, roughly. */
static double work_of(const apn_call *call)
{
    double outputs = (double)apn_tensor_count(apn_output(call, 0));
    if (call->node->op->parse != apn_parse_window) {
        return outputs;
    }

    const apn_window *window = &((const apn_window_params *)call->node->params)->window;
    return outputs * window->size[APN_Y] * window->size[APN_X];
}

/* Only running a body that has no phases shows its shapes. */
static bool evaluate_bodies(fuzz_run *attempt, apn_call call)
{
    int64_t iterations = MOST_ITERATIONS;
    call.iterations_left = &iterations;
    bool done = apn_node_evaluate(&call, call.temporary) == APUNN_OK;

    for (int i = 0; i < call.node->output_count; i++) {
        apn_tensor *output = apn_output(&call, i);
        if (output) {
            const void *result = output->data;
            output->data = NULL;
            done = done && allocate(attempt, output) &&
                   memcpy(output->data, result, apn_tensor_count(output) * apn_width(output));
        }
    }

    /* Binding follows a loop past the bad data that may have ended it here. */
    attempt->costly |= !done && iterations < MOST_ITERATIONS;
    return done;
}

static bool evaluate(fuzz_run *attempt, const apn_call *call)
{
    if (call->node->op->flags & APN_OP_CONTROL) {
        return evaluate_bodies(attempt, *call);
    }
    if (apn_node_infer(call) != APUNN_OK) {
        return false;
    }

    attempt->costly |= work_of(call) > MOST_WORK;
    for (int i = 0; i < call->node->output_count; i++) {
        if (apn_output(call, i) && !allocate(attempt, apn_output(call, i))) {
            return false;
        }
    }

    apn_tensor *output = apn_output(call, 0);
    if (call->node->op->flags & APN_OP_ALIAS) {
        memcpy(output->data, apn_input(call, 0)->data,
               apn_tensor_count(output) * apn_width(output));
        return true;
    }
    return apn_node_run(call) == APUNN_OK;
}

static bool run_plainly(fuzz_run *attempt)
{
    apn_region temporary = {.limit = MEMORY_BUDGET};
    bool done = true;
    for (int i = 0; done && i < attempt->graph.node_count; i++) {
        apn_region_reset(&temporary);
        const apn_call call = {.node = &attempt->graph.nodes[i],
                               .tensors = attempt->tensors,
                               .temporary = &temporary,
                               .isa = attempt->isa};
        done = evaluate(attempt, &call);
    }

    apn_region_free(&temporary);
    return done;
}

static bool depends_on_data(const apn_graph *graph)
{
    for (int i = 0; i < graph->node_count; i++) {
        if (graph->nodes[i].op->flags & (APN_OP_DATA_SIZED | APN_OP_CONTROL)) {
            return true;
        }
    }
    return false;
}

/* Hashing reads every byte. Rounding may change how many elements a data-sized operator finds. */
static void check_outputs(const fuzz_run *attempt, const apunn_runner *runner, bool comparable)
{
    for (int i = 0; i < attempt->graph.output_count; i++) {
        const apunn_tensor *output = apunn_runner_output(runner, (size_t)i);
        const apn_tensor *plain = &attempt->tensors[attempt->graph.outputs[i]];
        apn_hash(0, output->data,
                 APN_MIN(output->count * apunn_type_size(output->type), MOST_BYTES));

        if (comparable && !depends_on_data(&attempt->graph) &&
            (output->type != plain->type || output->rank != plain->rank ||
             memcmp(output->shape, plain->dims, (size_t)plain->rank * sizeof(int64_t)) != 0)) {
            fprintf(stderr, "output %d is not %s %s\n", i, apunn_type_name(plain->type),
                    apn_shape_text(plain).text);
            abort();
        }
    }
}

static apunn_context *context_for(apunn_isa isa)
{
    static apunn_context *contexts[APUNN_ISA_NEON + 1];
    apunn_context_options options;
    apunn_context_defaults(&options, sizeof options);
    options.backend = APUNN_BACKEND_CPU;
    options.isa = isa;
    options.threads = isa == APUNN_ISA_AUTO ? 3 : 1;
    options.cache_dir = "";
    options.memory_budget = MEMORY_BUDGET;

    if (!contexts[isa]) {
        apunn_context_open(&options, &contexts[isa]);
    }
    return contexts[isa];
}

static void run_publicly(fuzz_run *attempt, apunn_model *model, bool comparable)
{
    apunn_runner *runner;
    if (apunn_runner_open(context_for(attempt->isa), model, &runner) != APUNN_OK) {
        return;
    }

    for (int i = 0; i < attempt->graph.input_count; i++) {
        const apn_tensor *input = &attempt->tensors[attempt->graph.inputs[i]];
        apunn_runner_set_input(runner, (size_t)i, input->dims, input->rank, input->data);
    }
    if (apunn_runner_run(runner) == APUNN_OK) {
        check_outputs(attempt, runner, comparable);
    }
    apunn_runner_close(runner);
}

static void try_graph(fuzz_run *attempt, const uint8_t *data, size_t size)
{
    attempt->tensors = calloc((size_t)attempt->graph.value_count, sizeof(apn_tensor));
    bool has_inputs = make_sources(attempt);
    bool comparable = has_inputs && run_plainly(attempt);

    /* Some tries also meet an allocation that fails. */
    long failing = draw(attempt, 8) ? 0 : 1 + draw(attempt, 300);
    plan_faults(&region_faults, failing, failing);

    const apunn_model_options options = {sizeof options, data, size, &attempt->override,
                                         attempt->override != NULL};
    apunn_model *model;
    if (apunn_model_load_with(NULL, &options, &model) == APUNN_OK && has_inputs &&
        !attempt->costly) {
        run_publicly(attempt, model, comparable);
    }
    describe(model);
    apunn_model_close(model);
    plan_faults(&region_faults, 0, 0);

    for (int value = 0; value < attempt->graph.value_count; value++) {
        free(attempt->tensors[value].data);
    }
    free(attempt->tensors);
}

void try_model(const uint8_t *data, size_t size, model_importer *import)
{
    fuzz_run attempt = {.seed = apn_hash(APN_HASH_START, data, size)};
    allocation_limit = 4 * MEMORY_BUDGET;
    buffers_always_move = true;
    do {
        attempt.isa = draw(&attempt, APUNN_ISA_NEON + 1);
    } while (!context_for(attempt.isa));

    apn_graph first = {0};
    apn_import_options options = {0};
    apunn_status status = import(data, size, &options, &first);
    if (status == APUNN_OK && first.optional_input_count > 0 && draw(&attempt, 2)) {
        attempt.override = first.optional_inputs[draw(&attempt, first.optional_input_count)].name;
        options = (apn_import_options){.overrides = &attempt.override, .override_count = 1};
    }

    if (status == APUNN_OK && import(data, size, &options, &attempt.graph) == APUNN_OK &&
        attempt.graph.value_count <= MOST_VALUES) {
        try_graph(&attempt, data, size);
    }
    apn_graph_free(&attempt.graph);
    apn_graph_free(&first);
}
