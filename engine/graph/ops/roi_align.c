/* RoiAlign: pools bilinear samples of a feature map within each box. */
#include "graph/ops/family.h"

enum { AVERAGE, MAXIMUM };

/* Along one side of a box. */
enum { MOST_SAMPLES = 4096 };

typedef struct roi_params {
    int mode, on_corners;     /* the latter: coordinates are not shifted by half a pixel */
    int64_t size[2], samples; /* the latter along one side of a bin; 0: about one for each pixel */
    float scale;
} roi_params;

static apunn_status parse_roi_align(apn_graph *graph, apn_node *node)
{
    roi_params params = {
        .size = {apn_attribute_int(node, "output_height", 1),
                 apn_attribute_int(node, "output_width", 1)},
        .samples = apn_attribute_int(node, "sampling_ratio", 0),
        .scale = apn_attribute_float(node, "spatial_scale", 1),
    };
    APN_TRY(apn_attribute_choice(node, "mode", "avg max", &params.mode));
    APN_TRY(apn_attribute_choice(node, "coordinate_transformation_mode",
                                 "half_pixel output_half_pixel", &params.on_corners));
    params.on_corners |= node->opset < 16;
    return apn_keep_params(graph, node, &params, sizeof params);
}

static apunn_status infer_roi_align(const apn_call *call)
{
    const roi_params *params = call->node->params;
    const apn_tensor *input = apn_input(call, 0);
    const apn_tensor *boxes = apn_input(call, 1);
    APN_TRY(input->type == APUNN_TYPE_FLOAT32 ? APUNN_OK : apn_expect_floats(call));
    APN_TRY(apn_expect_rank(input, 4, 4));
    APN_TRY(apn_expect_rank(boxes, 2, 2));
    if (boxes->dims[1] != 4 || apn_count_between(input, 2, 4) - 1 >= INT32_MAX) {
        return apn_fail_shapes(input, boxes);
    }
    APN_TRY(apn_expect_count(apn_input(call, 2), (size_t)boxes->dims[0], "batch_indices"));

    apn_tensor shape = {.rank = 4,
                        .dims = {boxes->dims[0], input->dims[1], params->size[0], params->size[1]}};
    apn_set_output(call, 0, input->type, &shape);
    return APUNN_OK;
}

/* Two neighbours along an axis. Outside the feature map their weights are 0. */
typedef struct roi_sample {
    int offsets[2];
    float weights[2];
} roi_sample;

typedef struct roi_job {
    const roi_params *params;
    const float *input;
    float *output;
    size_t pixels;
    roi_sample *samples[2];
    int64_t counts[2]; /* in each bin */
} roi_job;

static apunn_status place_samples(const apn_call *call, size_t box, int axis, roi_job *job)
{
    const roi_params *params = job->params;
    const apn_tensor *input = apn_input(call, 0);
    size_t corner = 4 * box + (axis == APN_Y);
    float shift = params->on_corners ? 0 : 0.5F;
    float start = (float)apn_tensor_real(apn_input(call, 1), corner) * params->scale - shift;
    float end = (float)apn_tensor_real(apn_input(call, 1), corner + 2) * params->scale - shift;
    float bin = fmaxf(end - start, params->on_corners ? 1 : -INFINITY) / (float)params->size[axis];
    float count = params->samples > 0 ? (float)params->samples : fmaxf(ceilf(bin), 0);
    if (count * (float)params->size[axis] > MOST_SAMPLES) {
        return apn_fail(APUNN_ERROR_LIMIT, "box %zu takes more than %d samples along a side", box,
                        MOST_SAMPLES);
    }

    int size = (int)input->dims[2 + axis];
    int step = axis == APN_Y ? (int)input->dims[3] : 1;
    job->counts[axis] = (int64_t)count;
    for (int64_t i = 0; i < job->counts[axis] * params->size[axis]; i++) {
        int64_t whole_bins = i / job->counts[axis];
        float position =
            start + (float)whole_bins * bin + ((float)(i % job->counts[axis]) + 0.5F) * bin / count;
        roi_sample sample = {0};
        if (position >= -1 && position <= (float)size) {
            int low = (int)APN_CLAMP((int64_t)position, 0, size - 1);
            float fraction = low < size - 1 ? fmaxf(position, 0) - (float)low : 0;
            sample = (roi_sample){{low * step, APN_MIN(low + 1, size - 1) * step},
                                  {1 - fraction, fraction}};
        }
        job->samples[axis][i] = sample;
    }
    return APUNN_OK;
}

/* ONNX's maximum is that of the weighted neighbours, not of their sums. */
static float pool_bin(const roi_job *job, const float *plane, const roi_sample *rows,
                      const roi_sample *columns)
{
    bool averages = job->params->mode == AVERAGE;
    int64_t count = job->counts[APN_Y] * job->counts[APN_X];
    float result = averages || count == 0 ? 0 : -INFINITY;
    for (int64_t y = 0; y < 2 * job->counts[APN_Y]; y++) {
        const float *row = plane + rows[y / 2].offsets[y % 2];
        float weight = rows[y / 2].weights[y % 2];
        for (const roi_sample *x = columns; x < columns + job->counts[APN_X]; x++) {
            float left = weight * x->weights[0] * row[x->offsets[0]];
            float right = weight * x->weights[1] * row[x->offsets[1]];
            result = averages ? result + (left + right) : APN_MAX(result, APN_MAX(left, right));
        }
    }
    return averages && count > 0 ? result / (float)count : result;
}

static void pool_channels(const void *argument, size_t begin, size_t end)
{
    const roi_job *job = argument;
    const int64_t *size = job->params->size;
    float *output = job->output + begin * (size_t)(size[APN_Y] * size[APN_X]);
    for (size_t channel = begin; channel < end; channel++) {
        for (int64_t y = 0; y < size[APN_Y]; y++) {
            for (int64_t x = 0; x < size[APN_X]; x++) {
                *output++ = pool_bin(job, job->input + channel * job->pixels,
                                     job->samples[APN_Y] + y * job->counts[APN_Y],
                                     job->samples[APN_X] + x * job->counts[APN_X]);
            }
        }
    }
}

static apunn_status run_roi_align(const apn_call *call)
{
    const apn_tensor *input = apn_input(call, 0);
    const apn_tensor *output = apn_output(call, 0);
    size_t channels = (size_t)input->dims[1];
    size_t bins = apn_count_between(output, 2, 4);
    roi_sample *samples = apn_region_alloc_raw(call->temporary, MOST_SAMPLES, 2 * sizeof *samples);
    if (!samples) {
        return APUNN_ERROR_MEMORY;
    }

    roi_job job = {.params = call->node->params,
                   .pixels = apn_count_between(input, 2, 4),
                   .samples = {samples, samples + MOST_SAMPLES}};
    for (size_t box = 0; box < (size_t)output->dims[0]; box++) {
        int64_t image = apn_tensor_integer(apn_input(call, 2), box);
        if (image < 0 || image >= input->dims[0]) {
            return apn_fail(APUNN_ERROR_SHAPE, "there is no image %" PRId64, image);
        }

        APN_TRY(apn_check_cancelled(call));
        APN_TRY(place_samples(call, box, APN_Y, &job));
        APN_TRY(place_samples(call, box, APN_X, &job));
        job.input = (const float *)input->data + (size_t)image * channels * job.pixels;
        job.output = (float *)output->data + box * channels * bins;
        apn_parallel(call, channels, 16 * bins * (size_t)(job.counts[0] * job.counts[1]),
                     pool_channels, &job);
    }
    return APUNN_OK;
}

const apn_op apn_roi_align_ops[] = {
    {"RoiAlign", 3, 3, 1, 0, 0, 0, parse_roi_align, infer_roi_align, run_roi_align},
    {0},
};
