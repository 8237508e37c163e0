/* MaxPool, AveragePool and LpPool in the plain layout, for what the pooling layer does not take. */
#include "graph/ops/family.h"

enum { MAXIMUM, AVERAGE, NORM };

static apunn_status infer_pool(const apn_call *call)
{
    apn_windowing placed;
    apn_tensor shape;
    APN_TRY(apn_window_place(call, NULL, false, &placed, &shape));
    if (call->node->op->variant != MAXIMUM || apn_width(&shape) != 1) {
        APN_TRY(apn_expect_floats(call));
    }

    apn_set_output(call, 0, shape.type, &shape);
    apn_set_output(call, 1, APUNN_TYPE_INT64, &shape);
    return APUNN_OK;
}

typedef struct pool_job {
    const apn_node *node;
    apn_windowing placed;
    apn_tensor input, output; /* as floats */
    int64_t *indices;         /* or NULL */
} pool_job;

/* One axis of one window. */
typedef struct window_taps {
    int origin, step;
    apn_span inside;
    int padded; /* how many lie in the input or its pads */
} window_taps;

static window_taps taps_at(const apn_windowing *placed, int axis, int position)
{
    const apn_window_fit *fit = &placed->fit[axis];
    int start = position * placed->window.stride[axis];
    int step = placed->window.dilation[axis];
    int size = placed->window.size[axis];
    int input = placed->input[axis];
    return (window_taps){
        start - fit->pad_before, step,
        apn_window_inside(start - fit->pad_before, step, size, input),
        apn_window_inside(start, step, size, input + fit->pad_before + fit->pad_after).end};
}

/* A NaN counts as the largest, as it does for the pooling layer. */
static float window_maximum(const pool_job *job, const float *plane, const window_taps *y,
                            const window_taps *x, int64_t *index)
{
    const apn_window_params *params = job->node->params;
    const int *size = job->placed.input;
    float best = -INFINITY;
    int64_t best_row = -1, best_column = 0;

    for (int i = y->inside.begin; i < y->inside.end; i++) {
        for (int j = x->inside.begin; j < x->inside.end; j++) {
            int64_t row = y->origin + i * y->step;
            int64_t column = x->origin + j * x->step;
            float value = plane[row * size[APN_X] + column];
            bool better = value > best || best_row < 0 || (isnan(value) && !isnan(best));
            best = better ? value : best;
            best_row = better ? row : best_row;
            best_column = better ? column : best_column;
        }
    }

    *index = params->column_major ? best_column * size[APN_Y] + best_row
                                  : best_row * size[APN_X] + best_column;
    return best;
}

static float window_sum(const pool_job *job, const float *plane, const window_taps *y,
                        const window_taps *x)
{
    const apn_window_params *params = job->node->params;
    bool norm = job->node->op->variant == NORM;
    double sum = 0;
    for (int i = y->inside.begin; i < y->inside.end; i++) {
        const float *line = plane + (ptrdiff_t)(y->origin + i * y->step) * job->placed.input[APN_X];
        for (int j = x->inside.begin; j < x->inside.end; j++) {
            float value = line[x->origin + j * x->step];
            sum += norm ? pow(fabsf(value), params->power) : value;
        }
    }

    if (norm) {
        return (float)pow(sum, 1.0 / params->power);
    }
    double count = params->count_padding ? (double)y->padded * x->padded
                                         : (double)(y->inside.end - y->inside.begin) *
                                               (x->inside.end - x->inside.begin);
    return (float)(sum / APN_MAX(count, 1));
}

static void pool_planes(const void *argument, size_t begin, size_t end)
{
    const pool_job *job = argument;
    const apn_window_fit *fit = job->placed.fit;
    size_t area = apn_count_between(&job->input, 2, job->input.rank);
    size_t at = begin * apn_count_between(&job->output, 2, job->output.rank);
    float *output = job->output.data;

    for (size_t number = begin; number < end; number++) {
        const float *plane = (const float *)job->input.data + number * area;
        for (int row = 0; row < fit[APN_Y].output; row++) {
            window_taps y = taps_at(&job->placed, APN_Y, row);
            for (int column = 0; column < fit[APN_X].output; column++, at++) {
                window_taps x = taps_at(&job->placed, APN_X, column);
                int64_t index = 0;
                output[at] = job->node->op->variant == MAXIMUM
                                 ? window_maximum(job, plane, &y, &x, &index)
                                 : window_sum(job, plane, &y, &x);
                if (job->indices) {
                    job->indices[at] = (int64_t)(number * area) + index;
                }
            }
        }
    }
}

static apunn_status run_pool(const apn_call *call)
{
    const apn_tensor *output = apn_output(call, 0);
    bool converted = output->type != APUNN_TYPE_FLOAT32;
    const apn_tensor *indices = apn_output(call, 1);
    pool_job job = {.node = call->node, .indices = indices ? indices->data : NULL};
    APN_TRY(apn_window_place(call, NULL, false, &job.placed, &job.output));
    APN_TRY(apn_as_floats(call, apn_input(call, 0), true, &job.input));
    APN_TRY(apn_as_floats(call, output, false, &job.output));

    size_t area = apn_count_between(&job.input, 2, job.input.rank);
    apn_parallel(call, apn_count_between(output, 0, 2), area * 4, pool_planes, &job);
    if (converted) {
        apn_write_floats(output, 0, apn_tensor_count(output), job.output.data);
    }
    return APUNN_OK;
}

const apn_op apn_pooling_ops[] = {
    {"MaxPool", 1, 1, 2, 0, 0, MAXIMUM, apn_parse_window, infer_pool, run_pool},
    {"AveragePool", 1, 1, 1, 0, 0, AVERAGE, apn_parse_window, infer_pool, run_pool},
    {"LpPool", 1, 1, 1, 0, 0, NORM, apn_parse_window, infer_pool, run_pool},
    {0},
};
