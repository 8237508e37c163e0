/* Softmax, LogSoftmax and Hardmax. */
#include "graph/ops/family.h"

enum { SOFT, LOGARITHMIC, HARD };

/* Rows shorter than SHORT_ROW are turned, PIECE of them at a time, to fill the vectors. */
enum { PIECE = 128, SHORT_ROW = 24 };

static apunn_status parse_softmax(apn_graph *graph, apn_node *node)
{
    bool flatten = node->opset < 13;
    apn_axis_params params = {apn_attribute_int(node, "axis", flatten ? 1 : -1), flatten};
    return apn_keep_params(graph, node, &params, sizeof params);
}

static apunn_status infer_softmax(const apn_call *call)
{
    int axis;
    APN_TRY(apn_expect_floats(call));
    APN_TRY(apn_node_axis(call, &axis));
    return apn_infer_same(call);
}

typedef struct softmax_job {
    const apn_plain_kernels *floats;
    int kind;
    apn_around view;
    const float *input;
    float *output;
} softmax_job;

/* `rest` is the sum without the peak's 1, beside which small terms are lost. It is no use where
 * several elements share the peak. */
static float log_of_sum(float sum, float rest)
{
    return sum < 2 ? log1pf(rest) : logf(sum);
}

/* Works down `count` neighbouring columns, at most PIECE, whose elements are `step` apart. */
static void soften_columns(const softmax_job *job, float *output, const float *input, size_t step,
                           size_t count)
{
    const apn_plain_kernels *floats = job->floats;
    size_t end = job->view.length * step;
    float peaks[PIECE], sums[PIECE] = {0}, rests[PIECE] = {0}, room[PIECE];

    memcpy(peaks, input, count * sizeof(float));
    for (size_t at = step; at < end; at += step) {
        floats->combine(APN_COMBINE_MAX, peaks, peaks, 1, input + at, 1, count);
    }

    for (size_t at = 0; at < end; at += step) {
        float *powers = job->kind == SOFT ? output + at : room;
        floats->combine(APN_COMBINE_SUBTRACT, output + at, input + at, 1, peaks, 1, count);
        floats->map(APN_MAP_EXP, 0, 0, powers, output + at, count);
        floats->accumulate(sums, powers, 1, count);
        if (job->kind == LOGARITHMIC) {
            floats->map(APN_MAP_EXP_UNLESS_ZERO, 0, 0, room, output + at, count);
            floats->accumulate(rests, room, 1, count);
        }
    }

    for (size_t i = 0; job->kind == LOGARITHMIC && i < count; i++) {
        sums[i] = log_of_sum(sums[i], rests[i]);
    }
    for (size_t at = 0; at < end; at += step) {
        floats->combine(job->kind == SOFT ? APN_COMBINE_DIVIDE : APN_COMBINE_SUBTRACT, output + at,
                        output + at, 1, sums, 1, count);
    }
}

static void soften_pieces(const void *argument, size_t begin, size_t end)
{
    const softmax_job *job = argument;
    size_t inner = job->view.inner;
    size_t pieces = APN_DIVIDE_UP(inner, PIECE);
    for (size_t i = begin; i < end; i++) {
        size_t column = i % pieces * PIECE;
        size_t at = i / pieces * job->view.length * inner + column;
        soften_columns(job, job->output + at, job->input + at, inner,
                       APN_MIN(inner - column, PIECE));
    }
}

static void soften_short_rows(const void *argument, size_t begin, size_t end)
{
    const softmax_job *job = argument;
    size_t length = job->view.length;
    float turned[SHORT_ROW * PIECE];

    for (size_t row = begin; row < end; row += PIECE) {
        size_t count = APN_MIN(end - row, PIECE);
        apn_call alone = {0};
        apn_walk there = {2, {{length, {PIECE, 1}}, {count, {1, (ptrdiff_t)length}}}};
        apn_walk back = {2, {{length, {1, PIECE}}, {count, {(ptrdiff_t)length, 1}}}};

        apn_copy(&alone, &there, sizeof(float), turned, job->input + row * length);
        soften_columns(job, turned, turned, PIECE, count);
        apn_copy(&alone, &back, sizeof(float), job->output + row * length, turned);
    }
}

static void soften_long_rows(const void *argument, size_t begin, size_t end)
{
    const softmax_job *job = argument;
    const apn_plain_kernels *floats = job->floats;
    size_t length = job->view.length;

    for (size_t row = begin; row < end; row++) {
        const float *input = job->input + row * length;
        float *output = job->output + row * length;
        float peak = floats->fold(APN_COMBINE_MAX, -INFINITY, input, length);
        float sum = floats->exponentials(output, input, peak, length);
        if (job->kind == SOFT) {
            floats->map(APN_MAP_AFFINE, 1 / sum, 0, output, output, length);
            continue;
        }

        floats->combine(APN_COMBINE_SUBTRACT, output, input, 1, &peak, 0, length);
        floats->map(APN_MAP_EXP_UNLESS_ZERO, 0, 0, output, output, length);
        float logarithm = log_of_sum(sum, floats->fold(APN_COMBINE_ADD, 0, output, length));
        floats->combine(APN_COMBINE_SUBTRACT, output, input, 1, &peak, 0, length);
        floats->map(APN_MAP_AFFINE, 1, -logarithm, output, output, length);
    }
}

static void harden(const softmax_job *job)
{
    apn_around view = job->view;
    memset(job->output, 0, view.outer * view.length * view.inner * sizeof(float));

    for (size_t line = 0; line < view.outer * view.inner; line++) {
        size_t first = line / view.inner * view.length * view.inner + line % view.inner;
        size_t best = first;
        for (size_t i = 1; i < view.length; i++) {
            size_t at = first + i * view.inner;
            best = job->input[at] > job->input[best] ? at : best;
        }
        job->output[best] = 1;
    }
}

static apunn_status run_softmax(const apn_call *call)
{
    const apn_axis_params *params = call->node->params;
    const apn_tensor *input = apn_input(call, 0);
    int axis;
    APN_TRY(apn_node_axis(call, &axis));

    apn_around view = apn_around_axis(input, axis);
    if (params->flatten) {
        view = (apn_around){view.outer, view.length * view.inner, 1};
    }

    softmax_job job = {apn_floats(call), call->node->op->variant, view, input->data,
                       apn_output(call, 0)->data};
    if (job.kind == HARD) {
        harden(&job);
    } else if (view.inner > 1) {
        apn_parallel(call, view.outer * APN_DIVIDE_UP(view.inner, PIECE),
                     4 * view.length * APN_MIN(view.inner, PIECE), soften_pieces, &job);
    } else {
        apn_parallel(call, view.outer, 4 * view.length,
                     view.length < SHORT_ROW ? soften_short_rows : soften_long_rows, &job);
    }
    return APUNN_OK;
}

const apn_op apn_softmax_ops[] = {
    {"Softmax", 1, 1, 1, 0, 0, SOFT, parse_softmax, infer_softmax, run_softmax},
    {"LogSoftmax", 1, 1, 1, 0, 0, LOGARITHMIC, parse_softmax, infer_softmax, run_softmax},
    {"Hardmax", 1, 1, 1, 0, 0, HARD, parse_softmax, infer_softmax, run_softmax},
    {0},
};
