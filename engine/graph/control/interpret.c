/* Takes a control node through its bodies. Inferring takes the very same way as running, but
 * computes only the values that are known at bind, and of the others just the shapes.
 *
 * All memory comes from `temporary`, as from a stack, so a loop needs no more than one iteration
 * does, and its stacked outputs. */
#include "graph/control/control.h"
#include "graph/ops/family.h"

typedef struct interpreter {
    const apn_call *outer;
    const apn_control *control;
    const apn_body *body;
    apn_call inner;
    bool computes;
    apn_region *results; /* for the outputs, unless they have their memory already */
} interpreter;

static apn_tensor *body_input(const interpreter *state, int index)
{
    return &state->inner.tensors[state->body->graph.inputs[index]];
}

static apn_tensor *body_output(const interpreter *state, int index)
{
    return &state->inner.tensors[state->body->graph.outputs[index]];
}

static size_t bytes_of(const apn_tensor *tensor)
{
    return apn_tensor_count(tensor) * apn_width(tensor);
}

static apunn_status expect_same(const apn_tensor *a, const apn_tensor *b)
{
    APN_TRY(apn_expect_same_type(a, b));
    bool same =
        a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof(int64_t)) == 0;
    return same ? APUNN_OK : apn_fail_shapes(a, b);
}

/* Leaves `number` as it is if there is no tensor. */
static apunn_status read_single(const apn_tensor *tensor, const char *role, int64_t *number)
{
    APN_TRY(apn_expect_count(tensor, 1, role));
    *number = tensor ? apn_tensor_integer(tensor, 0) : *number;
    return APUNN_OK;
}

static apunn_status enter_body(interpreter *state, const apn_body *body)
{
    const apn_graph *graph = &body->graph;
    state->body = body;
    state->inner.tensors = apn_region_alloc_raw(state->inner.temporary, (size_t)graph->value_count,
                                                sizeof(apn_tensor));
    if (!state->inner.tensors) {
        return APUNN_ERROR_MEMORY;
    }

    for (int value = 0; value < graph->value_count; value++) {
        state->inner.tensors[value] = graph->values[value].tensor;
    }
    for (int i = 0; i < graph->input_count; i++) {
        const apn_tensor *given = apn_input(state->outer, apn_outer_input(body, i));
        *body_input(state, i) = given ? *given : (apn_tensor){0};
    }
    return APUNN_OK;
}

/* What is known at bind is computed on the baseline tier, as it is then, to give the same bits. */
static apunn_status run_body(const interpreter *state)
{
    const apn_graph *graph = &state->body->graph;
    apn_call call = state->inner;
    APN_TRY(apn_check_cancelled(&call));
    if (state->computes && state->body->has_layers) {
        return call.body_runner->run(call.body_runner, state->body, &call);
    }

    for (int index = 0; index < graph->node_count; index++) {
        call.node = &graph->nodes[index];
        bool is_known = call.node->phase <= APN_PHASE_BIND;
        call.isa = is_known ? APUNN_ISA_AUTO : state->inner.isa;
        call.pool = is_known ? NULL : state->inner.pool;
        APN_TRY(state->computes || is_known ? apn_node_evaluate(&call, call.temporary)
                                            : apn_node_infer(&call));
    }
    return APUNN_OK;
}

/* Gives an output its shape. `data` receives the memory to fill, or NULL if there is none. */
static apunn_status make_output(const interpreter *state, int index, const apn_tensor *shape,
                                char **data)
{
    apn_tensor *output = apn_output(state->outer, index);
    size_t bytes;
    *data = NULL;
    APN_TRY(apn_tensor_bytes(shape, &bytes));
    if (output && state->computes && !state->results) {
        APN_TRY(expect_same(output, shape));
    }

    apn_set_output(state->outer, index, shape->type, shape);
    if (output && state->results) {
        output->data = apn_region_alloc_raw(state->results, bytes, 1);
        APN_TRY(output->data ? APUNN_OK : APUNN_ERROR_MEMORY);
    }
    *data = output && state->computes && bytes > 0 ? output->data : NULL;
    return APUNN_OK;
}

static apunn_status give_output(const interpreter *state, int index, const apn_tensor *tensor)
{
    char *data;
    APN_TRY(make_output(state, index, tensor, &data));
    if (data) {
        memcpy(data, tensor->data, bytes_of(tensor));
    }
    return APUNN_OK;
}

static apunn_status take_branch(interpreter *state)
{
    int64_t condition = 1;
    APN_TRY(read_single(state->control->bodies[1] ? apn_input(state->outer, 0) : NULL, "cond",
                        &condition));
    APN_TRY(enter_body(state, state->control->bodies[condition == 0]));
    APN_TRY(run_body(state));
    for (int i = 0; i < state->body->graph.output_count; i++) {
        APN_TRY(give_output(state, i, body_output(state, i)));
    }
    return APUNN_OK;
}

/* ---- Loops ----------------------------------------------------------------------------------- */

/* What one iteration adds to the stacked outputs follows this, end to end. */
typedef struct loop_record {
    const struct loop_record *earlier;
} loop_record;

typedef struct loop_progress {
    int64_t count; /* of the iterations so far */
    size_t kept;   /* bytes of `temporary` that outlast an iteration */
    const loop_record *latest;
    apn_tensor *results; /* by output of the body */
} loop_progress;

/* Along which axis a Scan reads an input or stacks an output, and whether from the end. */
static apunn_status find_scan_axis(const interpreter *state, bool is_input, int index, int rank,
                                   int *axis, bool *backwards)
{
    static const char names[][24] = {"scan_output_axes", "scan_output_directions",
                                     "scan_input_axes", "scan_input_directions"};
    int64_t numbers[2] = {0};
    for (int i = 0; i < 2; i++) {
        const apn_attribute *list = apn_attribute_find(state->outer->node, names[2 * is_input + i]);
        numbers[i] = list && list->ints && (size_t)index < list->count ? list->ints[index] : 0;
    }
    *backwards = numbers[1] != 0;
    return apn_axis_resolve(numbers[0], rank, axis);
}

/* Finds the length of a Scan's inputs, and gives the body their slices of one iteration. */
static apunn_status slice_inputs(const interpreter *state, int64_t iteration, int64_t *length)
{
    const apn_graph *graph = &state->body->graph;
    int first = state->control->states;
    for (int i = first; i < state->body->own_inputs; i++) {
        const apn_tensor *whole = apn_input(state->outer, i);
        int axis;
        bool backwards;
        APN_TRY(find_scan_axis(state, true, i - first, whole->rank, &axis, &backwards));
        if (i > first && whole->dims[axis] != *length) {
            return apn_fail_shapes(apn_input(state->outer, first), whole);
        }
        *length = whole->dims[axis];

        apn_tensor *slice = body_input(state, i);
        *slice = *whole;
        slice->rank--;
        memcpy(slice->dims + axis, whole->dims + axis + 1,
               (size_t)(slice->rank - axis) * sizeof(int64_t));
        if (iteration < *length &&
            (state->computes || graph->values[graph->inputs[i]].phase == APN_PHASE_BIND)) {
            size_t position = (size_t)(backwards ? *length - 1 - iteration : iteration);
            slice->data = apn_region_alloc_raw(state->inner.temporary, bytes_of(slice), 1);
            APN_TRY(slice->data ? APUNN_OK : APUNN_ERROR_MEMORY);
            apn_take(slice->data, whole->data, apn_around_axis(whole, axis), apn_width(whole),
                     &position, 1);
        }
    }
    return APUNN_OK;
}

/* Lays an iteration's results out in a block, and copies them there unless it is NULL: first a
 * record, and then the states. Returns its size, and gives that of the record. */
static size_t pack_results(const interpreter *state, const loop_progress *loop, char *block,
                           size_t *record_bytes)
{
    const apn_graph *graph = &state->body->graph;
    int states = state->control->states;
    size_t size = state->computes && graph->output_count > states ? sizeof(loop_record) : 0;
    *record_bytes = APN_ROUND_UP(size, APN_ALIGNMENT);

    for (int i = graph->output_count - 1; i >= 0; i--) {
        const apn_tensor *result = &loop->results[i];
        bool is_known =
            i < states &&
            graph->values[graph->inputs[state->control->first_state + i]].phase == APN_PHASE_BIND;
        size_t bytes = state->computes || is_known ? bytes_of(result) : 0;
        size = i < states ? APN_ROUND_UP(size, APN_ALIGNMENT) : size;
        if (block && bytes > 0) {
            memcpy(block + size, result->data, bytes);
        }
        if (block && i < states) {
            body_input(state, state->control->first_state + i)->data = block + size;
        }

        size += bytes;
        *record_bytes = i < states ? *record_bytes : APN_ROUND_UP(size, APN_ALIGNMENT);
    }
    return size;
}

/* The results may lie anywhere in the iteration's memory, so they are gathered above it, and then
 * take its place. */
static apunn_status end_iteration(const interpreter *state, loop_progress *loop)
{
    const apn_control *control = state->control;
    apn_region *stack = state->inner.temporary;
    for (int i = 0; i < state->body->graph.output_count; i++) {
        if (i >= control->states && loop->count > 0) {
            APN_TRY(expect_same(&loop->results[i], body_output(state, i)));
        }
        loop->results[i] = *body_output(state, i);
    }
    for (int i = 0; i < control->states; i++) {
        *body_input(state, control->first_state + i) = loop->results[i];
    }

    size_t record_bytes;
    size_t size = APN_MAX(pack_results(state, loop, NULL, &record_bytes), 1);
    char *gathered = apn_region_alloc_raw(stack, size, 1);
    if (!gathered) {
        return APUNN_ERROR_MEMORY;
    }
    pack_results(state, loop, gathered, &record_bytes);

    apn_region_rewind(stack, loop->kept);
    char *block = apn_region_alloc_raw(stack, size, 1);
    if (!block) {
        return APUNN_ERROR_MEMORY;
    }
    memmove(block, gathered, size);
    for (int i = 0; i < control->states; i++) {
        apn_tensor *next = body_input(state, control->first_state + i);
        next->data = block + ((char *)next->data - gathered);
    }
    if (record_bytes > 0) {
        ((loop_record *)block)->earlier = loop->latest;
        loop->latest = (loop_record *)block;
    }
    loop->kept += record_bytes;
    loop->count++;
    return APUNN_OK;
}

/* `offset` is that of the output's part in each record. */
static apunn_status stack_output(const interpreter *state, const loop_progress *loop, int index,
                                 size_t offset)
{
    const apn_tensor *part = &loop->results[index];
    apn_tensor whole = *part;
    int axis;
    bool backwards;
    APN_TRY(apn_check_rank((size_t)++whole.rank));
    APN_TRY(find_scan_axis(state, false, index - state->control->states, whole.rank, &axis,
                           &backwards));
    whole.dims[axis] = loop->count;
    memcpy(whole.dims + axis + 1, part->dims + axis, (size_t)(part->rank - axis) * sizeof(int64_t));

    char *data;
    APN_TRY(make_output(state, index - state->control->first_state, &whole, &data));
    apn_around view = apn_around_axis(&whole, axis);
    size_t run = view.inner * apn_width(part);
    size_t left = view.length;
    for (const loop_record *record = loop->latest; data && record; record = record->earlier) {
        size_t position = backwards ? view.length - left : left - 1;
        apn_copy_rows(state->outer, view.outer, run, 1, data + position * run, view.length * run,
                      (const char *)(record + 1) + offset, run);
        left--;
    }
    return APUNN_OK;
}

static apunn_status end_loop(const interpreter *state, const loop_progress *loop)
{
    const apn_control *control = state->control;
    size_t offset = 0;
    for (int i = state->body->graph.output_count - 1; i >= control->states; i--) {
        APN_TRY(stack_output(state, loop, i, offset));
        offset += bytes_of(&loop->results[i]);
    }
    for (int i = control->first_state; i < control->states; i++) {
        APN_TRY(give_output(state, i - control->first_state,
                            body_input(state, control->first_state + i)));
    }
    return APUNN_OK;
}

/* Without an iteration, only its declaration tells what a stacked output is like. */
static apunn_status start_loop(interpreter *state, loop_progress *loop)
{
    APN_TRY(enter_body(state, state->control->bodies[0]));
    int count = state->body->graph.output_count;
    loop->results = apn_region_alloc_raw(state->inner.temporary, (size_t)count, sizeof(apn_tensor));
    if (!loop->results) {
        return APUNN_ERROR_MEMORY;
    }

    for (int i = 0; i < count; i++) {
        apn_tensor *result = &loop->results[i];
        *result = state->body->declared_outputs[i];
        result->type = result->type ? result->type : APUNN_TYPE_FLOAT32;
        result->rank = APN_MAX(result->rank, 0);
        for (int axis = 0; axis < result->rank; axis++) {
            result->dims[axis] = APN_MAX(result->dims[axis], 0);
        }
    }
    loop->kept = state->inner.temporary->used;
    return APUNN_OK;
}

/* A Loop's counter and condition are scalars, unless its body declares a list of one. */
static void set_single(const interpreter *state, int input, apunn_type type, void *data)
{
    int rank = state->body->declared_inputs[input].rank == 1;
    *body_input(state, input) = (apn_tensor){.type = type, .rank = rank, .dims = {1}, .data = data};
}

static apunn_status iterate(interpreter *state)
{
    bool scans = state->outer->node->op->variant == APN_SCAN;
    loop_progress loop = {0};
    int64_t most = INT64_MAX, goes_on = 1;
    uint8_t first_condition = 1;
    APN_TRY(start_loop(state, &loop));
    if (!scans) {
        APN_TRY(read_single(apn_input(state->outer, 0), "M", &most));
        APN_TRY(read_single(apn_input(state->outer, 1), "cond", &goes_on));
        set_single(state, 0, APUNN_TYPE_INT64, &loop.count);
        set_single(state, 1, APUNN_TYPE_BOOL, &first_condition);
    }

    while (goes_on) {
        APN_TRY(scans ? slice_inputs(state, loop.count, &most) : APUNN_OK);
        if (loop.count >= most) {
            break;
        }
        if (--*state->inner.iterations_left < 0) {
            return apn_fail(APUNN_ERROR_LIMIT, "it takes more than %d iterations",
                            APN_MAX_ITERATIONS);
        }

        APN_TRY(run_body(state));
        APN_TRY(end_iteration(state, &loop));
        APN_TRY(read_single(scans ? NULL : body_input(state, 1), "cond", &goes_on));
    }
    return end_loop(state, &loop);
}

/* ---- The entries ----------------------------------------------------------------------------- */

static apunn_status interpret(const apn_call *call, bool computes, apn_region *results)
{
    int64_t iterations = APN_MAX_ITERATIONS;
    interpreter state = {.outer = call,
                         .control = call->node->params,
                         .inner = *call,
                         .computes = computes,
                         .results = results};
    state.inner.iterations_left = call->iterations_left ? call->iterations_left : &iterations;

    size_t used = call->temporary->used;
    bool loops = call->node->op->variant == APN_LOOP || call->node->op->variant == APN_SCAN;
    apunn_status status = loops ? iterate(&state) : take_branch(&state);
    if (results != call->temporary) {
        apn_region_rewind(call->temporary, used);
    }
    return status;
}

apunn_status apn_control_infer(const apn_call *call)
{
    return interpret(call, false, NULL);
}

apunn_status apn_control_run(const apn_call *call)
{
    return interpret(call, true, NULL);
}

apunn_status apn_control_evaluate(const apn_call *call, apn_region *results)
{
    return interpret(call, true, results);
}
