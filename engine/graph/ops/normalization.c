/* Batch, instance, group, layer, RMS and Lp normalisation, and LRN. */
#include "graph/ops/family.h"

enum { INSTANCE, GROUP, LAYER, ROOT_MEAN_SQUARE };

static float *floats_of(const apn_tensor *tensor)
{
    return tensor ? tensor->data : NULL;
}

static apunn_status parse_normalization(apn_graph *graph, apn_node *node)
{
    if (apn_attribute_int(node, "training_mode", 0)) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED, "training mode is not supported");
    }

    apn_normalization_params params = {
        apn_attribute_float(node, "epsilon", 1e-5f),
        apn_attribute_int(node, "axis", -1),
        apn_attribute_int(node, "num_groups", 0),
    };
    return apn_keep_params(graph, node, &params, sizeof params);
}

/* ---- With stored statistics ------------------------------------------------------------------ */

/* Before opset 9, spatial=0 gave each element of an image statistics of its own. */
static apunn_status infer_batch(const apn_call *call)
{
    const apn_tensor *input = apn_input(call, 0);
    APN_TRY(apn_expect_floats(call));
    APN_TRY(apn_expect_rank(input, 1, APN_MAX_RANK));

    bool per_element = apn_input(call, 1)->rank > 1 && !apn_attribute_int(call->node, "spatial", 1);
    size_t count = apn_count_between(input, 1, per_element ? input->rank : APN_MIN(input->rank, 2));
    for (int i = 1; i < 5; i++) {
        APN_TRY(apn_expect_count(apn_input(call, i), count, "scale, bias, mean or variance"));
    }
    return apn_infer_same(call);
}

static apunn_status run_batch(const apn_call *call)
{
    const apn_normalization_params *params = call->node->params;
    const apn_tensor *input = apn_input(call, 0);
    const float *scale = floats_of(apn_input(call, 1));
    const float *bias = floats_of(apn_input(call, 2));
    const float *mean = floats_of(apn_input(call, 3));
    const float *variance = floats_of(apn_input(call, 4));
    size_t channels = apn_tensor_count(apn_input(call, 1));
    size_t planes = (size_t)input->dims[0] * channels;
    size_t area = apn_tensor_count(input) / planes;

    for (size_t plane = 0; plane < planes; plane++) {
        size_t channel = plane % channels;
        float factor = scale[channel] / sqrtf(variance[channel] + params->epsilon);
        apn_floats(call)->map(APN_MAP_AFFINE, factor, bias[channel] - mean[channel] * factor,
                              floats_of(apn_output(call, 0)) + plane * area,
                              floats_of(input) + plane * area, area);
    }
    return APUNN_OK;
}

/* ---- With the statistics of each row --------------------------------------------------------- */

typedef struct rows_job {
    const apn_call *call;
    size_t length;
    size_t channels; /* in each row of a group */
} rows_job;

typedef struct statistics {
    float mean, factor; /* the second is 1 over the standard deviation */
} statistics;

/* Writes the row less its mean. The variance is taken from that, so nothing cancels. */
static statistics centre_row(const rows_job *job, size_t row)
{
    const apn_call *call = job->call;
    const apn_normalization_params *params = call->node->params;
    const apn_plain_kernels *floats = apn_floats(call);
    const float *input = floats_of(apn_input(call, 0)) + row * job->length;
    float *output = floats_of(apn_output(call, 0)) + row * job->length;

    float mean = 0;
    if (call->node->op->variant != ROOT_MEAN_SQUARE) {
        mean = floats->fold(APN_COMBINE_ADD, 0, input, job->length) / (float)job->length;
    }
    floats->combine(APN_COMBINE_SUBTRACT, output, input, 1, &mean, 0, job->length);

    float variance =
        floats->fold(APN_COMBINE_ADD_SQUARE, 0, output, job->length) / (float)job->length;
    return (statistics){mean, 1 / sqrtf(variance + params->epsilon)};
}

static int64_t group_count(const apn_call *call)
{
    const apn_normalization_params *params = call->node->params;
    return call->node->op->variant == GROUP ? params->groups : apn_input(call, 0)->dims[1];
}

/* Scale and bias are per channel, or in opset 18 per group. */
static apunn_status infer_groups(const apn_call *call)
{
    const apn_tensor *input = apn_input(call, 0);
    APN_TRY(apn_expect_floats(call));
    APN_TRY(apn_expect_rank(input, 2, APN_MAX_RANK));

    int64_t groups = group_count(call);
    if (groups < 1 || input->dims[1] % groups != 0) {
        return apn_fail(APUNN_ERROR_SHAPE, "the shape %s does not have %" PRId64 " groups",
                        apn_shape_text(input).text, groups);
    }

    bool per_group = (int64_t)apn_tensor_count(apn_input(call, 1)) == groups;
    size_t count = (size_t)(per_group ? groups : input->dims[1]);
    APN_TRY(apn_expect_count(apn_input(call, 1), count, "scale"));
    APN_TRY(apn_expect_count(apn_input(call, 2), count, "bias"));
    return apn_infer_same(call);
}

static void normalize_groups(const void *argument, size_t begin, size_t end)
{
    const rows_job *job = argument;
    const apn_call *call = job->call;
    const float *scale = floats_of(apn_input(call, 1));
    const float *bias = floats_of(apn_input(call, 2));
    size_t count = apn_tensor_count(apn_input(call, 1));
    size_t area = job->length / job->channels;

    for (size_t row = begin; row < end; row++) {
        float factor = centre_row(job, row).factor;
        for (size_t plane = row * job->channels; plane < (row + 1) * job->channels; plane++) {
            float *output = floats_of(apn_output(call, 0)) + plane * area;
            apn_floats(call)->map(APN_MAP_AFFINE, factor * scale[plane % count],
                                  bias[plane % count], output, output, area);
        }
    }
}

static apunn_status run_groups(const apn_call *call)
{
    const apn_tensor *input = apn_input(call, 0);
    size_t groups = (size_t)group_count(call);
    size_t rows = (size_t)input->dims[0] * groups;
    rows_job job = {call, apn_tensor_count(input) / rows,
                    apn_tensor_count(apn_input(call, 1)) / groups};
    apn_parallel(call, rows, 4 * job.length, normalize_groups, &job);
    return APUNN_OK;
}

static apunn_status normalized_axis(const apn_call *call, int *axis)
{
    const apn_normalization_params *params = call->node->params;
    return apn_axis_resolve(params->axis, apn_input(call, 0)->rank, axis);
}

static apunn_status infer_layer(const apn_call *call)
{
    apn_tensor shape = *apn_input(call, 0);
    int axis;
    APN_TRY(apn_expect_floats(call));
    APN_TRY(normalized_axis(call, &axis));
    APN_TRY(apn_expect_broadcast(&shape, apn_input(call, 1)));
    APN_TRY(apn_expect_broadcast(&shape, apn_input(call, 2)));

    for (; axis < shape.rank; axis++) {
        shape.dims[axis] = 1;
    }
    apn_set_output(call, 1, shape.type, &shape);
    apn_set_output(call, 2, shape.type, &shape);
    return apn_infer_same(call);
}

static void normalize_layers(const void *argument, size_t begin, size_t end)
{
    const rows_job *job = argument;
    const apn_call *call = job->call;
    float *means = floats_of(apn_output(call, 1));
    float *factors = floats_of(apn_output(call, 2));

    for (size_t row = begin; row < end; row++) {
        statistics found = centre_row(job, row);
        float *output = floats_of(apn_output(call, 0)) + row * job->length;
        apn_floats(call)->map(APN_MAP_AFFINE, found.factor, 0, output, output, job->length);
        if (means) {
            means[row] = found.mean;
        }
        if (factors) {
            factors[row] = found.factor;
        }
    }
}

static apunn_status run_layer(const apn_call *call)
{
    const apn_tensor *output = apn_output(call, 0);
    int axis;
    APN_TRY(normalized_axis(call, &axis));

    rows_job job = {call, apn_count_between(output, axis, output->rank), 0};
    apn_parallel(call, apn_count_between(output, 0, axis), 6 * job.length, normalize_layers, &job);

    apn_combine(call, APN_COMBINE_MULTIPLY, output, output, output, apn_input(call, 1));
    if (apn_input(call, 2)) {
        apn_combine(call, APN_COMBINE_ADD, output, output, output, apn_input(call, 2));
    }
    return APUNN_OK;
}

/* ---- Along one axis -------------------------------------------------------------------------- */

static apunn_status infer_norm(const apn_call *call)
{
    int64_t power = apn_attribute_int(call->node, "p", 2);
    if (power != 1 && power != 2) {
        return apn_fail(APUNN_ERROR_FORMAT, "p is neither 1 nor 2");
    }

    int axis;
    APN_TRY(apn_expect_floats(call));
    APN_TRY(apn_node_axis(call, &axis));
    return apn_infer_same(call);
}

static apunn_status run_norm(const apn_call *call)
{
    const apn_tensor *input = apn_input(call, 0);
    const apn_tensor *output = apn_output(call, 0);
    int axis;
    APN_TRY(apn_node_axis(call, &axis));

    apn_tensor norms = *input;
    norms.dims[axis] = 1;
    size_t count = apn_tensor_count(&norms);
    float *norm = norms.data = apn_region_alloc(call->temporary, count, sizeof(float));
    if (!norm) {
        return APUNN_ERROR_MEMORY;
    }

    bool squares = apn_attribute_int(call->node, "p", 2) == 2;
    apn_combine(call, squares ? APN_COMBINE_ADD_SQUARE : APN_ADD_MAGNITUDE, input, &norms, &norms,
                input);
    for (size_t i = 0; i < count; i++) {
        norm[i] = norm[i] == 0 ? 1 : squares ? sqrtf(norm[i]) : norm[i];
    }
    apn_combine(call, APN_COMBINE_DIVIDE, output, output, input, &norms);
    return APUNN_OK;
}

static apunn_status parse_lrn(apn_graph *graph, apn_node *node)
{
    int64_t size = apn_attribute_int(node, "size", 0);
    if (size < 1 || size > 1 << 24) {
        return apn_fail(APUNN_ERROR_FORMAT, "size is missing or out of range");
    }

    apn_lrn_params params = {
        (int)size,
        apn_attribute_float(node, "alpha", 1e-4f),
        apn_attribute_float(node, "beta", 0.75f),
        apn_attribute_float(node, "bias", 1),
    };
    return apn_keep_params(graph, node, &params, sizeof params);
}

static apunn_status infer_lrn(const apn_call *call)
{
    APN_TRY(apn_expect_floats(call));
    APN_TRY(apn_expect_rank(apn_input(call, 0), 2, APN_MAX_RANK));
    return apn_infer_same(call);
}

static apunn_status run_lrn(const apn_call *call)
{
    const apn_lrn_params *params = call->node->params;
    const float *input = floats_of(apn_input(call, 0));
    apn_around view = apn_around_axis(apn_input(call, 0), 1);
    size_t size = (size_t)params->size;

    for (size_t plane = 0; plane < view.outer * view.length; plane++) {
        size_t channel = plane % view.length;
        size_t first = plane - APN_MIN(channel, (size - 1) / 2);
        size_t last = plane + APN_MIN(view.length - 1 - channel, size / 2);
        float *sums = memset(floats_of(apn_output(call, 0)) + plane * view.inner, 0,
                             view.inner * sizeof(float));
        for (size_t other = first; other <= last; other++) {
            apn_floats(call)->combine(APN_COMBINE_ADD_SQUARE, sums, sums, 1,
                                      input + other * view.inner, 1, view.inner);
        }

        for (size_t i = 0; i < view.inner; i++) {
            float base = params->bias + params->alpha / (float)size * sums[i];
            sums[i] = input[plane * view.inner + i] / powf(base, params->beta);
        }
    }
    return APUNN_OK;
}

const apn_op apn_normalization_ops[] = {
    {"BatchNormalization", 5, 5, 1, 0, 0, 0, parse_normalization, infer_batch, run_batch},
    {"InstanceNormalization", 3, 3, 1, 0, 0, INSTANCE, parse_normalization, infer_groups,
     run_groups},
    {"GroupNormalization", 3, 3, 1, 0, 0, GROUP, parse_normalization, infer_groups, run_groups},
    {"LayerNormalization", 2, 3, 3, 0, 0, LAYER, parse_normalization, infer_layer, run_layer},
    {"RMSNormalization", 2, 2, 1, 0, 0, ROOT_MEAN_SQUARE, parse_normalization, infer_layer,
     run_layer},
    {"LpNormalization", 1, 1, 1, 0, 0, -1, apn_parse_axis, infer_norm, run_norm},
    {"LRN", 1, 1, 1, 0, 0, 0, parse_lrn, infer_lrn, run_lrn},
    {0},
};
