/* RNN, GRU and LSTM. One product gives the inputs' part of the gates at every step, and each step
 * adds that of the state. */
#include "graph/ops/family.h"

#include <strings.h>

/* An entry's variant is its number of gates. */
enum { RNN = 1, GRU = 3, LSTM = 4 };
enum { SEQUENCE, WEIGHTS, RECURRENCE, BIAS, LENGTHS, FIRST_HIDDEN, FIRST_CELL, PEEPHOLES };
enum { FORWARD, REVERSE, BOTH_WAYS };

/* These continue apn_map_kind. */
enum { THRESHOLDED_RELU = -1, SCALED_TANH = -2, SOFTSIGN = -3, SOFTPLUS = -4 };

typedef struct gate_function {
    int kind;
    float alpha, beta;
} gate_function;

static const struct {
    char name[16];
    int parameters;
    gate_function defaults;
} functions[] = {
    {"Sigmoid", 0, {APN_MAP_SIGMOID, 0, 0}},
    {"Tanh", 0, {APN_MAP_TANH, 0, 0}},
    {"Relu", 0, {APN_MAP_CLAMP, 0, INFINITY}},
    {"Affine", 2, {APN_MAP_AFFINE, 1, 0}},
    {"LeakyRelu", 1, {APN_MAP_LEAKY_RELU, 0.01F, 0}},
    {"ThresholdedRelu", 1, {THRESHOLDED_RELU, 1, 0}},
    {"ScaledTanh", 2, {SCALED_TANH, 1, 1}},
    {"HardSigmoid", 2, {APN_MAP_HARD_SIGMOID, 0.2F, 0.5F}},
    {"Elu", 1, {APN_MAP_ELU, 1, 1}},
    {"Softsign", 0, {SOFTSIGN, 0, 0}},
    {"Softplus", 0, {SOFTPLUS, 0, 0}},
};

typedef struct recurrent_params {
    int direction;
    bool batch_first, couples_gates, resets_late;
    float clip;
    gate_function functions[2][3]; /* by direction */
} recurrent_params;

static void take_parameter(const apn_attribute *list, size_t *taken, float *parameter)
{
    if (list && list->floats && *taken < list->count) {
        *parameter = list->floats[(*taken)++];
    }
}

/* Each function takes the next alpha and the next beta only if it has a use for them. */
static apunn_status read_functions(const apn_node *node, recurrent_params *params)
{
    int each = node->op->variant == RNN ? 1 : node->op->variant - 1;
    const char *names = apn_attribute_text(node, "activations", "");
    bool named = *names != '\0';
    size_t alphas = 0, betas = 0;

    for (int i = 0; i < (params->direction == BOTH_WAYS ? 2 * each : each); i++) {
        size_t length = strcspn(names, " ");
        size_t row = !named && (each == 1 || i % each > 0);
        while (named && (strlen(functions[row].name) != length ||
                         strncasecmp(functions[row].name, names, length) != 0)) {
            if (++row == APN_COUNT(functions)) {
                return apn_fail(APUNN_ERROR_UNSUPPORTED, "activation %d, \"%.*s\", is unknown", i,
                                (int)APN_MIN(length, 100), names);
            }
        }
        names += length + (names[length] == ' ');

        gate_function *function = &params->functions[i / each][i % each];
        *function = functions[row].defaults;
        if (functions[row].parameters > 0) {
            take_parameter(apn_attribute_find(node, "activation_alpha"), &alphas, &function->alpha);
        }
        if (functions[row].parameters > 1) {
            take_parameter(apn_attribute_find(node, "activation_beta"), &betas, &function->beta);
        }
    }
    return APUNN_OK;
}

static apunn_status parse_recurrent(apn_graph *graph, apn_node *node)
{
    recurrent_params params = {
        .batch_first = apn_attribute_int(node, "layout", 0) != 0,
        .couples_gates = apn_attribute_int(node, "input_forget", 0) != 0,
        .resets_late = apn_attribute_int(node, "linear_before_reset", 0) != 0,
        .clip = apn_attribute_float(node, "clip", INFINITY),
    };
    APN_TRY(apn_attribute_choice(node, "direction", "forward reverse bidirectional",
                                 &params.direction));
    APN_TRY(read_functions(node, &params));
    return apn_keep_params(graph, node, &params, sizeof params);
}

/* Accepts an input that is absent. */
static apunn_status expect_input(const apn_call *call, int index, apn_tensor shape)
{
    const apn_tensor *input = apn_input(call, index);
    if (input && (input->rank != shape.rank ||
                  memcmp(input->dims, shape.dims, (size_t)shape.rank * sizeof(int64_t)) != 0)) {
        return apn_fail(APUNN_ERROR_SHAPE, "input %d has the shape %s, not %s", index,
                        apn_shape_text(input).text, apn_shape_text(&shape).text);
    }
    if (input && index != LENGTHS && input->type != APUNN_TYPE_FLOAT32) {
        return apn_expect_floats(call);
    }
    return APUNN_OK;
}

#define SHAPE(...)                                                                                 \
    ((apn_tensor){.rank = (int)APN_COUNT(((int64_t[]){__VA_ARGS__})), .dims = {__VA_ARGS__}})

static apunn_status infer_recurrent(const apn_call *call)
{
    const recurrent_params *params = call->node->params;
    const apn_tensor *sequence = apn_input(call, SEQUENCE);
    APN_TRY(apn_expect_rank(sequence, 3, 3));
    APN_TRY(apn_expect_rank(apn_input(call, RECURRENCE), 3, 3));

    int64_t steps = sequence->dims[params->batch_first];
    int64_t batch = sequence->dims[!params->batch_first];
    int64_t ways = params->direction == BOTH_WAYS ? 2 : 1;
    int64_t hidden = apn_input(call, RECURRENCE)->dims[2];
    int64_t width = call->node->op->variant * hidden;
    apn_tensor state =
        params->batch_first ? SHAPE(batch, ways, hidden) : SHAPE(ways, batch, hidden);
    APN_TRY(expect_input(call, SEQUENCE, *sequence));
    APN_TRY(expect_input(call, WEIGHTS, SHAPE(ways, width, sequence->dims[2])));
    APN_TRY(expect_input(call, RECURRENCE, SHAPE(ways, width, hidden)));
    APN_TRY(expect_input(call, BIAS, SHAPE(ways, 2 * width)));
    APN_TRY(expect_input(call, LENGTHS, SHAPE(batch)));
    APN_TRY(expect_input(call, FIRST_HIDDEN, state));
    APN_TRY(expect_input(call, FIRST_CELL, state));
    APN_TRY(expect_input(call, PEEPHOLES, SHAPE(ways, 3 * hidden)));

    apn_tensor all =
        params->batch_first ? SHAPE(batch, steps, ways, hidden) : SHAPE(steps, ways, batch, hidden);
    for (int i = 0; i < 3; i++) {
        apn_set_output(call, i, APUNN_TYPE_FLOAT32, i == 0 ? &all : &state);
    }
    return APUNN_OK;
}

/* ---- One step -------------------------------------------------------------------------------- */

/* One direction of a node. A state has a row for each member of the batch. */
typedef struct recurrence {
    const apn_call *call;
    const apn_plain_kernels *floats;
    const recurrent_params *params;
    const gate_function *functions;
    size_t steps, batch, size; /* the last is that of a state's row */
    apn_matrix_view weights;   /* for the state */
    const float *late_bias, *peepholes;
    float *gates;
    size_t gate_step; /* between members of the batch */
    float *hidden, *cell;
    float *spare; /* as large as a state */
    float *copy;  /* room for the weights, or NULL if there are too few steps to repay that */
} recurrence;

static void apply(const recurrence *job, int index, float *x, size_t count)
{
    gate_function function = job->functions[index];
    if (function.kind >= 0) {
        job->floats->map((apn_map_kind)function.kind, function.alpha, function.beta, x, x, count);
        return;
    }

    for (size_t i = 0; i < count; i++) {
        x[i] = function.kind == THRESHOLDED_RELU ? (x[i] > function.alpha ? x[i] : 0)
               : function.kind == SCALED_TANH    ? function.alpha * tanhf(function.beta * x[i])
               : function.kind == SOFTSIGN       ? x[i] / (1 + fabsf(x[i]))
                                                 : APN_MAX(x[i], 0) + log1pf(expf(-fabsf(x[i])));
    }
}

/* Clips, and activates so many neighbouring gates. */
static void activate(const recurrence *job, int index, float *x, size_t gates)
{
    float clip = job->params->clip;
    if (clip < INFINITY) {
        job->floats->map(APN_MAP_CLAMP, -clip, clip, x, x, gates * job->size);
    }
    apply(job, index, x, gates * job->size);
}

static void combine_row(const recurrence *job, apn_combine_kind kind, float *output, const float *a,
                        const float *b)
{
    job->floats->combine(kind, output, a, 1, b, 1, job->size);
}

/* Adds a state's product with the weights of so many gates, from `first` on. */
static void add_product(const recurrence *job, const float *state, size_t first, size_t gates,
                        float *output, size_t output_step)
{
    ptrdiff_t size = (ptrdiff_t)job->size;
    apn_matrix_view weights = job->weights;
    weights.data += (ptrdiff_t)first * size * weights.column_step;
    apn_multiply(job->call, &(apn_matrix_product){job->batch,
                                                  gates * job->size,
                                                  job->size,
                                                  {state, size, 1},
                                                  weights,
                                                  1,
                                                  output,
                                                  (ptrdiff_t)output_step,
                                                  false});
}

static void peep(const recurrence *job, float *gates, size_t gate, const float *cell)
{
    for (size_t i = 0; job->peepholes && i < job->size; i++) {
        gates[gate * job->size + i] += job->peepholes[gate * job->size + i] * cell[i];
    }
}

/* The gates are input, output, forget and cell. */
static void finish_lstm(const recurrence *job, float *gates, float *hidden, float *cell)
{
    float *output = gates + job->size;
    float *forget = output + job->size;
    float *news = forget + job->size;
    peep(job, gates, 0, cell);
    peep(job, gates, 2, cell);
    activate(job, 0, gates, 1);
    activate(job, 1, news, 1);
    if (job->params->couples_gates) {
        job->floats->map(APN_MAP_AFFINE, -1, 1, forget, gates, job->size);
    } else {
        activate(job, 0, forget, 1);
    }

    combine_row(job, APN_COMBINE_MULTIPLY, cell, cell, forget);
    combine_row(job, APN_COMBINE_MULTIPLY, news, news, gates);
    combine_row(job, APN_COMBINE_ADD, cell, cell, news);
    peep(job, gates, 1, cell);
    activate(job, 0, output, 1);
    apply(job, 2, memcpy(hidden, cell, job->size * sizeof(float)), job->size);
    combine_row(job, APN_COMBINE_MULTIPLY, hidden, hidden, output);
}

/* The gates are update, reset and hidden. This leaves only the last to be activated. */
static void start_gru(const recurrence *job, float *gates)
{
    size_t size = job->size;
    bool late = job->params->resets_late;
    add_product(job, job->hidden, 0, 2, gates, job->gate_step);
    if (late) {
        apn_copy_rows(job->call, job->batch, size, sizeof(float), job->spare, size, job->late_bias,
                      0);
        add_product(job, job->hidden, 2, 1, job->spare, size);
    }

    for (size_t member = 0; member < job->batch; member++) {
        float *own = gates + member * job->gate_step;
        float *reset = job->spare + member * size;
        activate(job, 0, own, 2);
        combine_row(job, APN_COMBINE_MULTIPLY, reset, late ? reset : job->hidden + member * size,
                    own + size);
        if (late) {
            combine_row(job, APN_COMBINE_ADD, own + 2 * size, own + 2 * size, reset);
        }
    }
    if (!late) {
        add_product(job, job->spare, 2, 1, gates + 2 * size, job->gate_step);
    }
}

static void finish_step(const recurrence *job, float *gates, size_t member)
{
    float *hidden = job->hidden + member * job->size;
    int variant = job->call->node->op->variant;
    if (variant == LSTM) {
        finish_lstm(job, gates, hidden, job->cell + member * job->size);
    } else if (variant == RNN) {
        activate(job, 0, memcpy(hidden, gates, job->size * sizeof(float)), 1);
    } else {
        float *news = gates + 2 * job->size;
        activate(job, 1, news, 1);
        combine_row(job, APN_COMBINE_SUBTRACT, hidden, hidden, news);
        combine_row(job, APN_COMBINE_MULTIPLY, hidden, hidden, gates);
        combine_row(job, APN_COMBINE_ADD, hidden, hidden, news);
    }
}

/* ---- The whole sequence ---------------------------------------------------------------------- */

/* One direction's part of an input whose first axis is the direction. NULL if it is absent. */
static const float *part_of(const apn_call *call, int index, size_t way)
{
    const apn_tensor *input = apn_input(call, index);
    return input ? (const float *)input->data + way * apn_count_between(input, 1, input->rank)
                 : NULL;
}

/* Starts the gates of every step from the biases and the inputs. The bias that a GRU's reset gate
 * multiplies is left for later. */
static void start_gates(recurrence *job, size_t way)
{
    const apn_call *call = job->call;
    const apn_tensor *sequence = apn_input(call, SEQUENCE);
    const float *bias = part_of(call, BIAS, way);
    size_t width = (size_t)call->node->op->variant * job->size;
    size_t rows = job->steps * job->batch;
    ptrdiff_t depth = (ptrdiff_t)sequence->dims[2];

    bool resets_late = call->node->op->variant == GRU && job->params->resets_late;
    size_t early = resets_late ? 2 * job->size : width;
    for (size_t i = 0; i < width; i++) {
        job->gates[i] = bias ? bias[i] + (i < early ? bias[width + i] : 0) : 0;
    }
    apn_copy_rows(call, rows - 1, width, sizeof(float), job->gates + width, width, job->gates, 0);
    job->late_bias = bias ? bias + width + early : job->cell; /* which in a GRU stays zero */

    apn_multiply(call, &(apn_matrix_product){rows,
                                             width,
                                             (size_t)depth,
                                             {sequence->data, depth, 1},
                                             {part_of(call, WEIGHTS, way), 1, depth},
                                             1,
                                             job->gates,
                                             (ptrdiff_t)width,
                                             false});
}

static size_t length_of(const recurrence *job, size_t member)
{
    const apn_tensor *lengths = apn_input(job->call, LENGTHS);
    return lengths ? (size_t)apn_tensor_integer(lengths, member) : job->steps;
}

/* Copies a state from a node's input, or to its output. An empty sequence has a state of zeros. */
static void exchange_state(const recurrence *job, size_t way, float *state,
                           const apn_tensor *tensor, bool inward)
{
    size_t bytes = job->size * sizeof(float);
    for (size_t member = 0; member < job->batch; member++, state += job->size) {
        if (inward && (!tensor || length_of(job, member) == 0)) {
            memset(state, 0, bytes);
        } else if (tensor) {
            size_t row = job->params->batch_first ? member * (size_t)tensor->dims[1] + way
                                                  : way * job->batch + member;
            float *theirs = (float *)tensor->data + row * job->size;
            memcpy(inward ? state : theirs, inward ? theirs : state, bytes);
        }
    }
}

static void take_step(const recurrence *job, size_t way, size_t ways, size_t step)
{
    bool batch_first = job->params->batch_first;
    size_t gate_count = (size_t)job->call->node->op->variant;
    float *gates = job->gates + step * (batch_first ? 1 : job->batch) * gate_count * job->size;
    if (gate_count == GRU) {
        start_gru(job, gates);
    } else {
        add_product(job, job->hidden, 0, gate_count, gates, job->gate_step);
    }

    for (size_t member = 0; member < job->batch; member++) {
        size_t row = batch_first ? (member * job->steps + step) * ways + way
                                 : (step * ways + way) * job->batch + member;
        float *output = (float *)apn_output(job->call, 0)->data + row * job->size;
        if (step < length_of(job, member)) {
            finish_step(job, gates + member * job->gate_step, member);
            memcpy(output, job->hidden + member * job->size, job->size * sizeof(float));
        } else {
            memset(output, 0, job->size * sizeof(float));
        }
    }
}

/* A file's weights need not lie on cache lines. Few rows are multiplied as dot products, and more
 * are packed at each step, which is quickest from the transpose. */
static void arrange_weights(recurrence *job, const float *weights)
{
    size_t width = (size_t)job->call->node->op->variant * job->size;
    job->weights = (apn_matrix_view){weights, 1, (ptrdiff_t)job->size};
    if (job->copy) {
        job->weights = job->batch > 2 ? (apn_matrix_view){job->copy, (ptrdiff_t)width, 1}
                                      : (apn_matrix_view){job->copy, 1, (ptrdiff_t)job->size};
        apn_walk walk = {0};
        apn_walk_add(&walk, (apn_loop){width, {job->weights.column_step, (ptrdiff_t)job->size}});
        apn_walk_add(&walk, (apn_loop){job->size, {job->weights.row_step, 1}});
        apn_copy(job->call, &walk, sizeof(float), job->copy, weights);
    }
}

static apunn_status run_direction(recurrence *job, size_t way, size_t ways)
{
    const apn_call *call = job->call;
    job->functions = job->params->functions[way];
    arrange_weights(job, part_of(call, RECURRENCE, way));
    job->peepholes = part_of(call, PEEPHOLES, way);
    exchange_state(job, way, job->hidden, apn_input(call, FIRST_HIDDEN), true);
    exchange_state(job, way, job->cell, apn_input(call, FIRST_CELL), true);
    if (job->steps > 0) {
        start_gates(job, way);
    }

    bool backwards = way == 1 || job->params->direction == REVERSE;
    for (size_t step = 0; step < job->steps; step++) {
        APN_TRY(apn_check_cancelled(call));
        take_step(job, way, ways, backwards ? job->steps - 1 - step : step);
    }

    exchange_state(job, way, job->hidden, apn_output(call, 1), false);
    exchange_state(job, way, job->cell, apn_output(call, 2), false);
    return APUNN_OK;
}

static apunn_status run_recurrent(const apn_call *call)
{
    const recurrent_params *params = call->node->params;
    const apn_tensor *sequence = apn_input(call, SEQUENCE);
    recurrence job = {.call = call,
                      .floats = apn_floats(call),
                      .params = params,
                      .steps = (size_t)sequence->dims[params->batch_first],
                      .batch = (size_t)sequence->dims[!params->batch_first],
                      .size = (size_t)apn_input(call, RECURRENCE)->dims[2]};
    for (size_t member = 0; member < job.batch; member++) {
        if (length_of(&job, member) > job.steps) {
            return apn_fail(APUNN_ERROR_SHAPE, "the length of sequence %zu is not 0 to %zu", member,
                            job.steps);
        }
    }

    size_t width = (size_t)call->node->op->variant * job.size;
    size_t state = job.batch * job.size;
    job.gate_step = params->batch_first ? job.steps * width : width;
    job.gates = apn_region_alloc_raw(call->temporary, job.steps * job.batch, width * sizeof(float));
    job.hidden = apn_region_alloc_raw(call->temporary, state, 3 * sizeof(float));
    bool copies = job.steps >= 4;
    job.copy =
        copies ? apn_region_alloc_raw(call->temporary, width, job.size * sizeof(float)) : NULL;
    if (!job.gates || !job.hidden || (copies && !job.copy)) {
        return APUNN_ERROR_MEMORY;
    }
    job.cell = job.hidden + state;
    job.spare = job.cell + state;

    size_t ways = params->direction == BOTH_WAYS ? 2 : 1;
    for (size_t way = 0; way < ways; way++) {
        APN_TRY(run_direction(&job, way, ways));
    }
    return APUNN_OK;
}

const apn_op apn_recurrent_ops[] = {
    {"RNN", 3, 6, 2, 0, 0, RNN, parse_recurrent, infer_recurrent, run_recurrent},
    {"GRU", 3, 6, 2, 0, 0, GRU, parse_recurrent, infer_recurrent, run_recurrent},
    {"LSTM", 3, 8, 3, 0, 0, LSTM, parse_recurrent, infer_recurrent, run_recurrent},
    {0},
};
