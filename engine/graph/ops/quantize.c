/* QuantizeLinear, DequantizeLinear, DynamicQuantizeLinear, and two operators that passes make. */
#include "graph/ops/family.h"

static apunn_status parse_quantize(apn_graph *graph, apn_node *node)
{
    apn_quantize_params params = {
        apn_attribute_int(node, "axis", 1),
        apn_attribute_int(node, "block_size", 0),
        APUNN_TYPE_UINT8,
    };
    if (params.block_size < 0 || params.block_size > APN_HUGE) {
        return apn_fail(APUNN_ERROR_FORMAT, "block_size is out of range");
    }

    int64_t type = apn_attribute_int(node, "output_dtype", 0);
    if (type != 0) {
        APN_TRY(apn_type_from_onnx(type, &params.output_type));
    }
    return apn_keep_params(graph, node, &params, sizeof params);
}

/* A scale or zero point is one number, one for each place on the axis, or one for each block. */
static apunn_status check_factor(const apn_call *call, const apn_tensor *factor)
{
    const apn_quantize_params *params = call->node->params;
    const apn_tensor *input = apn_input(call, 0);
    if (!factor || apn_tensor_count(factor) == 1) {
        return APUNN_OK;
    }

    int axis;
    APN_TRY(apn_axis_resolve(params->axis, input->rank, &axis));
    bool fits = factor->rank == (params->block_size ? input->rank : 1);
    for (int i = 0; fits && i < factor->rank; i++) {
        int64_t size = input->dims[params->block_size ? i : axis];
        bool blocked = params->block_size && i == axis;
        fits = factor->dims[i] == (blocked ? APN_DIVIDE_UP(size, params->block_size) : size);
    }
    return fits ? APUNN_OK : apn_fail_shapes(input, factor);
}

static apunn_status infer_as(const apn_call *call, apunn_type whole, apunn_type output)
{
    if (apn_is_real(whole) || whole == APUNN_TYPE_BOOL || apunn_type_size(whole) > 4) {
        return apn_fail(APUNN_ERROR_FORMAT, "%s is no quantised type", apunn_type_name(whole));
    }

    APN_TRY(check_factor(call, apn_input(call, 1)));
    APN_TRY(check_factor(call, apn_input(call, 2)));
    apn_set_output(call, 0, output, apn_input(call, 0));
    return APUNN_OK;
}

/* Makes a checked scale or zero point floats that broadcast to the input. */
static apunn_status spread_factor(const apn_call *call, const apn_tensor *factor, apn_tensor *view)
{
    const apn_quantize_params *params = call->node->params;
    const apn_tensor *input = apn_input(call, 0);
    APN_TRY(apn_as_floats(call, factor, true, view));
    if (apn_tensor_count(factor) == 1) {
        view->rank = 0;
        return APUNN_OK;
    }

    int axis;
    APN_TRY(apn_axis_resolve(params->axis, input->rank, &axis));
    if (!params->block_size) {
        while (view->rank < input->rank - axis) {
            view->dims[view->rank++] = 1;
        }
        return APUNN_OK;
    }

    size_t length = (size_t)input->dims[axis];
    size_t *blocks = apn_region_alloc_raw(call->temporary, length, sizeof(size_t));
    float *spread = apn_region_alloc_raw(call->temporary, apn_tensor_count(input), sizeof(float));
    if (!blocks || !spread) {
        return APUNN_ERROR_MEMORY;
    }

    for (size_t i = 0; i < length; i++) {
        blocks[i] = (size_t)((int64_t)i / params->block_size);
    }
    apn_take(spread, view->data, apn_around_axis(view, axis), sizeof(float), blocks, length);
    view->dims[axis] = input->dims[axis];
    view->data = spread;
    return APUNN_OK;
}

/* result = source `operation` factor, unless the factor is absent. */
static apunn_status apply_factor(const apn_call *call, int operation, const apn_tensor *result,
                                 const apn_tensor *source, const apn_tensor *factor)
{
    apn_tensor view;
    if (factor) {
        APN_TRY(spread_factor(call, factor, &view));
        apn_combine(call, operation, result, result, source, &view);
    }
    return APUNN_OK;
}

/* One pass over a tensor that has one scale and one zero point. */
typedef struct uniform_job {
    const apn_plain_kernels *floats;
    const apn_tensor *input, *output;
    float scale, zero_point;
} uniform_job;

enum { PIECE = 1024, ELEMENT_COST = 2 };

static uniform_job uniform(const apn_call *call, const apn_tensor *scale, const apn_tensor *zero)
{
    return (uniform_job){apn_floats(call), apn_input(call, 0), apn_output(call, 0),
                         (float)apn_tensor_real(scale, 0),
                         zero ? (float)apn_tensor_real(zero, 0) : 0};
}

static bool is_uniform(const apn_tensor *scale, const apn_tensor *zero)
{
    return apn_tensor_count(scale) == 1 && (!zero || apn_tensor_count(zero) == 1);
}

static void dequantize_range(const void *argument, size_t begin, size_t end)
{
    const uniform_job *job = argument;
    for (size_t first = begin; first < end; first += PIECE) {
        size_t count = APN_MIN(end - first, PIECE);
        float *piece = (float *)job->output->data + first;
        apn_read_floats(job->input, first, count, piece);
        job->floats->map(APN_MAP_FROM_STEPS, job->scale, job->zero_point, piece, piece, count);
    }
}

static void quantize_range(const void *argument, size_t begin, size_t end)
{
    const uniform_job *job = argument;
    float lowest = (float)apn_type_lowest(job->output->type);
    float piece[PIECE];
    for (size_t first = begin; first < end; first += PIECE) {
        size_t count = APN_MIN(end - first, PIECE);
        job->floats->map(APN_MAP_TO_STEPS, job->scale, job->zero_point - lowest, piece,
                         (const float *)job->input->data + first, count);
        if (lowest != 0) {
            job->floats->map(APN_MAP_AFFINE, 1, lowest, piece, piece, count);
        }
        apn_write_floats(job->output, first, count, piece);
    }
}

static void fake_quantize_range(const void *argument, size_t begin, size_t end)
{
    const uniform_job *job = argument;
    job->floats->map(APN_MAP_THROUGH_STEPS, job->scale, job->zero_point,
                     (float *)job->output->data + begin, (const float *)job->input->data + begin,
                     end - begin);
}

static apunn_status run_uniform(const apn_call *call, apn_range_task task, uniform_job job)
{
    apn_parallel(call, apn_tensor_count(job.input), ELEMENT_COST, task, &job);
    return APUNN_OK;
}

static apunn_status infer_dequantize(const apn_call *call)
{
    return infer_as(call, apn_input(call, 0)->type, APUNN_TYPE_FLOAT32);
}

static apunn_status run_dequantize(const apn_call *call)
{
    if (is_uniform(apn_input(call, 1), apn_input(call, 2))) {
        return run_uniform(call, dequantize_range,
                           uniform(call, apn_input(call, 1), apn_input(call, 2)));
    }

    const apn_tensor *output = apn_output(call, 0);
    apn_read_floats(apn_input(call, 0), 0, apn_tensor_count(output), output->data);
    APN_TRY(apply_factor(call, APN_COMBINE_SUBTRACT, output, output, apn_input(call, 2)));
    return apply_factor(call, APN_COMBINE_MULTIPLY, output, output, apn_input(call, 1));
}

static apunn_status quantize(const apn_call *call, const apn_tensor *scale, const apn_tensor *zero)
{
    const apn_tensor *output = apn_output(call, 0);
    if (is_uniform(scale, zero) && apn_width(output) == 1 &&
        apn_input(call, 0)->type == APUNN_TYPE_FLOAT32) {
        return run_uniform(call, quantize_range, uniform(call, scale, zero));
    }

    size_t count = apn_tensor_count(output);
    apn_tensor work;
    APN_TRY(apn_as_floats(call, output, false, &work));

    APN_TRY(apply_factor(call, APN_COMBINE_DIVIDE, &work, apn_input(call, 0), scale));
    apn_floats(call)->map(APN_MAP_ROUND, 0, 0, work.data, work.data, count);
    APN_TRY(apply_factor(call, APN_COMBINE_ADD, &work, &work, zero));

    /* The bound is the last float below 2^31. */
    float highest = (float)APN_MIN(apn_type_highest(output->type), 0x1.fffffep30);
    apn_floats(call)->map(APN_MAP_CLAMP, (float)apn_type_lowest(output->type), highest, work.data,
                          work.data, count);
    apn_write_floats(output, 0, count, work.data);
    return APUNN_OK;
}

static apunn_status infer_quantize(const apn_call *call)
{
    const apn_quantize_params *params = call->node->params;
    apunn_type type = apn_input(call, 2) ? apn_input(call, 2)->type : params->output_type;
    return infer_as(call, type, type);
}

static apunn_status run_quantize(const apn_call *call)
{
    return quantize(call, apn_input(call, 1), apn_input(call, 2));
}

static apunn_status infer_dynamic(const apn_call *call)
{
    APN_TRY(apn_expect_floats(call));
    apn_set_output(call, 0, APUNN_TYPE_UINT8, apn_input(call, 0));
    apn_set_output(call, 1, APUNN_TYPE_FLOAT32, &(apn_tensor){0});
    apn_set_output(call, 2, APUNN_TYPE_UINT8, &(apn_tensor){0});
    return APUNN_OK;
}

static void find_factors(const apn_call *call, float factors[2])
{
    const apn_tensor *input = apn_input(call, 0);
    size_t count = apn_tensor_count(input);
    float low = apn_floats(call)->fold(APN_COMBINE_MIN, 0, input->data, count);
    float high = apn_floats(call)->fold(APN_COMBINE_MAX, 0, input->data, count);
    factors[0] = high > low ? (high - low) / 255 : 1;
    factors[1] = nearbyintf(fminf(-low / factors[0], 255));
}

static apunn_status run_dynamic(const apn_call *call)
{
    float factors[2];
    find_factors(call, factors);
    for (int i = 0; i < 2; i++) {
        if (apn_output(call, 1 + i)) {
            apn_store_real(apn_output(call, 1 + i), 0, factors[i]);
        }
    }
    return quantize(call, &(apn_tensor){.type = APUNN_TYPE_FLOAT32, .data = &factors[0]},
                    &(apn_tensor){.type = APUNN_TYPE_FLOAT32, .data = &factors[1]});
}

static apunn_status infer_factors(const apn_call *call)
{
    apn_set_output(call, 0, APUNN_TYPE_FLOAT32, &(apn_tensor){.rank = 2, .dims = {1, 2}});
    return APUNN_OK;
}

static apunn_status run_factors(const apn_call *call)
{
    find_factors(call, apn_output(call, 0)->data);
    return APUNN_OK;
}

const apn_op apn_dynamic_factors_op = {
    .name = "Factors",
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 1,
    .infer = infer_factors,
    .run = run_factors,
};

static apunn_status infer_fake_quantize(const apn_call *call)
{
    apn_set_output(call, 0, APUNN_TYPE_FLOAT32, apn_input(call, 0));
    return APUNN_OK;
}

static apunn_status run_fake_quantize(const apn_call *call)
{
    const apn_number_format *format = call->node->params;
    apn_tensor input;
    APN_TRY(apn_as_floats(call, apn_input(call, 0), true, &input));
    return run_uniform(call, fake_quantize_range,
                       (uniform_job){apn_floats(call), &input, apn_output(call, 0), format->scale,
                                     (float)format->zero_point});
}

const apn_op apn_fake_quantize_op = {
    .name = "FakeQuantize",
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 1,
    .infer = infer_fake_quantize,
    .run = run_fake_quantize,
};

const apn_op apn_quantize_ops[] = {
    {"QuantizeLinear", 2, 3, 1, 0, 0, 0, parse_quantize, infer_quantize, run_quantize},
    {"DequantizeLinear", 2, 3, 1, 0, 0, 0, parse_quantize, infer_dequantize, run_dequantize},
    {"DynamicQuantizeLinear", 1, 1, 3, 0, 0, 0, parse_quantize, infer_dynamic, run_dynamic},
    {0},
};
