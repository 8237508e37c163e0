/* Resize and Upsample, at any rank, as one pass for each axis that changes. */
#include "graph/ops/family.h"

/* ---- Attributes and shapes ------------------------------------------------------------------- */

static apunn_status read_modes(const apn_node *node, apn_resize_params *params)
{
    int mode, coordinates, rounding, aspect;
    APN_TRY(apn_attribute_choice(node, "mode", "nearest linear cubic bilinear", &mode));
    APN_TRY(apn_attribute_choice(node, "coordinate_transformation_mode",
                                 "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners "
                                 "asymmetric tf_half_pixel_for_nn tf_crop_and_resize",
                                 &coordinates));
    APN_TRY(apn_attribute_choice(node, "nearest_mode",
                                 "round_prefer_floor round_prefer_ceil floor ceil", &rounding));
    APN_TRY(apn_attribute_choice(node, "keep_aspect_ratio_policy", "stretch not_larger not_smaller",
                                 &aspect));

    params->mode = mode > APN_RESIZE_CUBIC ? APN_RESIZE_LINEAR : mode;
    params->coordinates = coordinates;
    params->rounding = rounding;
    params->aspect = aspect;
    return APUNN_OK;
}

/* Up to opset 6, Upsample has one attribute for each of the two scales. */
static apunn_status join_scales(apn_graph *graph, apn_node *node)
{
    float *scales = apn_region_alloc(&graph->region, 4, sizeof(float));
    apn_attribute *joined = apn_region_alloc(&graph->region, 1, sizeof *joined);
    if (!scales || !joined) {
        return APUNN_ERROR_MEMORY;
    }

    scales[0] = scales[1] = 1;
    scales[2] = apn_attribute_float(node, "height_scale", 0);
    scales[3] = apn_attribute_float(node, "width_scale", 0);
    *joined = (apn_attribute){"scales", 4, .floats = scales};
    node->attributes = joined;
    node->attribute_count = 1;
    return APUNN_OK;
}

static apunn_status parse_resize(apn_graph *graph, apn_node *node)
{
    const apn_attribute *axes = apn_attribute_find(node, "axes");
    apn_resize_params params = {
        .antialias = apn_attribute_int(node, "antialias", 0) != 0,
        .exclude_outside = apn_attribute_int(node, "exclude_outside", 0) != 0,
        .by_step = apn_attribute_int(node, "by_step", 0) != 0,
        .cubic_coefficient = apn_attribute_float(node, "cubic_coeff_a", -0.75f),
        .extrapolation = apn_attribute_float(node, "extrapolation_value", 0),
    };
    APN_TRY(read_modes(node, &params));
    if (axes && axes->ints) {
        APN_TRY(apn_check_rank(axes->count));
        params.axis_count = (int)axes->count;
        params.axes = axes->ints;
    }

    if (node->opset < 11 || apn_node_is(node, "Upsample")) {
        params.coordinates = APN_COORDINATES_ASYMMETRIC;
        params.rounding = APN_ROUND_LEGACY;
        node->op = apn_resize_ops;
        APN_TRY(apn_attribute_find(node, "height_scale") ? join_scales(graph, node) : APUNN_OK);
        APN_TRY(apn_attribute_to_input(graph, node, "scales", 1));
        APN_TRY(apn_require_input(node, 1, "scales"));
        APN_TRY(apn_set_input(graph, node, 2, node->inputs[1]));
        node->inputs[1] = APN_ABSENT;
    }
    return apn_keep_params(graph, node, &params, sizeof params);
}

static const apn_tensor *unless_empty(const apn_tensor *tensor)
{
    return tensor && apn_tensor_count(tensor) > 0 ? tensor : NULL;
}

static size_t listed_count(const apn_resize_params *params, int rank)
{
    return (size_t)(params->axis_count ? params->axis_count : rank);
}

static apunn_status listed_axis(const apn_resize_params *params, int rank, size_t index, int *axis)
{
    return apn_axis_resolve(params->axis_count ? params->axes[index] : (int64_t)index, rank, axis);
}

/* The product is rounded to float32 first, as exporters expect: 10 x 0.7f is 7. */
static apunn_status scale_axis(int64_t input, double scale, bool to_nearest, apn_resize_axis *axis)
{
    double length = (double)input * scale;
    if (!(scale > 0 && length < (double)APN_HUGE)) {
        return apn_fail(APUNN_ERROR_SHAPE, "the scale %g is out of range", scale);
    }

    length = to_nearest ? length + 0.5 : length < 0x1p24 ? (float)length : length;
    *axis = (apn_resize_axis){(int64_t)length, scale, false};
    return APUNN_OK;
}

static apunn_status size_axis(int64_t input, int64_t size, apn_resize_axis *axis)
{
    if (size < 0 || (input == 0 && size > 0)) {
        return apn_fail(APUNN_ERROR_SHAPE, "%" PRId64 " cannot be resized to %" PRId64, input,
                        size);
    }

    *axis = (apn_resize_axis){size, input ? (double)size / (double)input : 1, true};
    return APUNN_OK;
}

apunn_status apn_resize_shape(const apn_resize_params *params, const apn_tensor *input,
                              const apn_tensor *scales, const apn_tensor *sizes,
                              apn_resize_axis axes[APN_MAX_RANK])
{
    size_t count = listed_count(params, input->rank);
    sizes = unless_empty(sizes);
    if (!sizes && !unless_empty(scales)) {
        return apn_fail(APUNN_ERROR_FORMAT, "there are neither scales nor sizes");
    }
    APN_TRY(apn_expect_count(sizes ? sizes : scales, count, sizes ? "sizes" : "scales"));

    int axis;
    for (axis = 0; axis < input->rank; axis++) {
        axes[axis] = (apn_resize_axis){input->dims[axis], 1, true};
    }

    bool shrink = params->aspect == APN_ASPECT_NOT_LARGER;
    double common = shrink ? INFINITY : 0;
    for (size_t i = 0; i < count; i++) {
        APN_TRY(listed_axis(params, input->rank, i, &axis));
        int64_t size = input->dims[axis];
        APN_TRY(sizes ? size_axis(size, apn_tensor_integer(sizes, i), &axes[axis])
                      : scale_axis(size, apn_tensor_real(scales, i), false, &axes[axis]));
        common = shrink ? APN_MIN(common, axes[axis].scale) : APN_MAX(common, axes[axis].scale);
    }

    for (size_t i = 0; sizes && params->aspect != APN_ASPECT_STRETCH && i < count; i++) {
        APN_TRY(listed_axis(params, input->rank, i, &axis));
        APN_TRY(scale_axis(input->dims[axis], common, true, &axes[axis]));
    }
    return APUNN_OK;
}

static apunn_status infer_resize(const apn_call *call)
{
    const apn_resize_params *params = call->node->params;
    apn_tensor shape = *apn_input(call, 0);
    apn_resize_axis axes[APN_MAX_RANK];
    APN_TRY(apn_resize_shape(params, &shape, apn_input(call, 2), apn_input(call, 3), axes));
    if (params->coordinates == APN_COORDINATES_TF_CROP_AND_RESIZE) {
        APN_TRY(apn_expect_count(unless_empty(apn_input(call, 1)),
                                 2 * listed_count(params, shape.rank), "roi"));
    }

    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = axes[axis].output;
    }
    apn_set_output(call, 0, shape.type, &shape);
    return APUNN_OK;
}

/* ---- One axis -------------------------------------------------------------------------------- */

/* A position this close to halfway between two pixels counts as halfway, as in onnxruntime. */
#define TIE_WIDTH 1e-6

typedef struct resampling {
    const apn_resize_params *params;
    const apn_plain_kernels *floats;
    int64_t input;
    apn_resize_axis axis;
    double start, end; /* of the region of interest */

    size_t taps; /* for each output */
    size_t *positions;
    float *weights;

    apn_around view;
    const apn_tensor *source, *target;
} resampling;

/* Dividing by a given scale is done in float32, as that is all the precision it has. So is all of
 * nearest resizing, where the last bit decides a tie, and onnxruntime's choice is the known one. */
static double unscale(const resampling *job, double x)
{
    bool in_double = job->axis.exact && job->params->mode != APN_RESIZE_NEAREST;
    return in_double ? x * (double)job->input / (double)job->axis.output
                     : (double)((float)x / (float)job->axis.scale);
}

/* Spreads what the output's rounded size loses or gains over both ends. */
static double symmetric_position(const resampling *job, double x)
{
    float scale = (float)job->axis.scale;
    float input = (float)job->input;
    float offset = input / 2 * (1 - (float)job->axis.output / (scale * input));
    return (float)(offset + (x + 0.5) / scale - 0.5);
}

static inline double source_position(const resampling *job, size_t index)
{
    double x = (double)index;
    double input = (double)job->input;
    double output = (double)job->axis.output;

    switch (job->params->coordinates) {
    case APN_COORDINATES_HALF_PIXEL_SYMMETRIC:
        return symmetric_position(job, x);
    case APN_COORDINATES_PYTORCH_HALF_PIXEL:
        return output > 1 ? unscale(job, x + 0.5) - 0.5 : 0;
    case APN_COORDINATES_ALIGN_CORNERS:
        if (output > 1 && job->params->mode == APN_RESIZE_NEAREST) {
            return (float)x * (float)(input - 1) / (float)(output - 1);
        }
        return output > 1 ? x * (input - 1) / (output - 1) : 0;
    case APN_COORDINATES_ASYMMETRIC:
        return unscale(job, x);
    case APN_COORDINATES_TF_HALF_PIXEL_FOR_NN:
        return unscale(job, x + 0.5);
    case APN_COORDINATES_TF_CROP_AND_RESIZE:
        x = output > 1 ? x * (input - 1) / (output - 1) : (input - 1) / 2;
        return (float)(job->start * (input - 1) + x * (job->end - job->start));
    default:
        return unscale(job, x + 0.5) - 0.5;
    }
}

/* Clamps to the input; a NaN becomes 0. */
static size_t within(const resampling *job, double position)
{
    return (size_t)(position > 0 ? APN_MIN(position, (double)(job->input - 1)) : 0);
}

/* TensorFlow's arithmetic, whose last bit falls on other sides than onnxruntime's. */
static size_t nearest_by_step(const resampling *job, size_t index)
{
    apn_coordinates coordinates = job->params->coordinates;
    int aligns = coordinates == APN_COORDINATES_ALIGN_CORNERS;
    float step = (float)(job->input - aligns) / (float)APN_MAX(job->axis.output - aligns, 1);
    float centre = coordinates == APN_COORDINATES_TF_HALF_PIXEL_FOR_NN ? 0.5F : 0;
    float position = ((float)index + centre) * step;
    return within(job, aligns ? roundf(position) : position);
}

static inline size_t nearest_pixel(const resampling *job, size_t index)
{
    if (job->params->by_step) {
        return nearest_by_step(job, index);
    }

    apn_rounding rounding = job->params->rounding;
    double position = source_position(job, index);
    if (rounding == APN_ROUND_PREFER_CEIL || rounding == APN_ROUND_PREFER_FLOOR) {
        position += rounding == APN_ROUND_PREFER_CEIL ? 0.5 + TIE_WIDTH : -0.5 - TIE_WIDTH;
    }

    bool rounds_up = rounding == APN_ROUND_CEIL || rounding == APN_ROUND_PREFER_FLOOR ||
                     (rounding == APN_ROUND_LEGACY && job->axis.scale < 1);
    int64_t below = (int64_t)within(job, position);
    return (size_t)(below + (rounds_up && (double)below < position && below < job->input - 1));
}

void apn_resize_tabulate(const apn_resize_params *params, int input, const apn_resize_axis *axis,
                         int32_t *pixels)
{
    const resampling job = {.params = params, .input = input, .axis = *axis, .end = 1};
    for (int32_t index = 0; index < axis->output; index++) {
        pixels[index] = axis->scale == 1 ? index : (int32_t)nearest_pixel(&job, (size_t)index);
    }
}

static double filter(const apn_resize_params *params, double x)
{
    double a = params->cubic_coefficient;
    if (params->mode == APN_RESIZE_LINEAR) {
        return x < 1 ? 1 - x : 0;
    }
    return x <= 1  ? ((a + 2) * x - (a + 3)) * x * x + 1
           : x < 2 ? (((x - 5) * x + 8) * x - 4) * a
                   : 0;
}

static void weigh_taps(const resampling *job, size_t index, double narrowing)
{
    double centre = source_position(job, index);
    double first = floor(centre) + 1 - (double)job->taps / 2;
    float *weights = job->weights + index * job->taps;

    double total = 0;
    for (size_t tap = 0; tap < job->taps; tap++) {
        double position = first + (double)tap;
        size_t inside = within(job, position);
        bool dropped = job->params->exclude_outside && (double)inside != position;
        job->positions[index * job->taps + tap] = inside;
        weights[tap] =
            dropped ? 0 : (float)filter(job->params, fabs(position - centre) * narrowing);
        total += weights[tap];
    }

    for (size_t tap = 0; total != 0 && tap < job->taps; tap++) {
        weights[tap] = (float)(weights[tap] / total);
    }
}

static apunn_status make_taps(const apn_call *call, resampling *job)
{
    apn_resize_mode mode = job->params->mode;
    double narrowing = job->params->antialias ? APN_MIN(job->axis.scale, 1) : 1;
    double radius = mode == APN_RESIZE_CUBIC ? 2 : 1;
    job->taps = mode == APN_RESIZE_NEAREST ? 1 : 2 * (size_t)ceil(radius / narrowing);

    size_t count = (size_t)job->axis.output;
    job->positions = apn_region_alloc_raw(call->temporary, count * job->taps, sizeof(size_t));
    job->weights = apn_region_alloc_raw(call->temporary, count * job->taps, sizeof(float));
    if (!job->positions || !job->weights) {
        return APUNN_ERROR_MEMORY;
    }

    for (size_t i = 0; i < count; i++) {
        if (mode == APN_RESIZE_NEAREST) {
            job->positions[i] = nearest_pixel(job, i);
        } else {
            weigh_taps(job, i, narrowing);
        }
    }
    return APUNN_OK;
}

static void blend_elements(const resampling *job, float *target, const float *source)
{
    const size_t *positions = job->positions;
    const float *weights = job->weights;
    for (size_t i = 0; i < (size_t)job->axis.output; i++) {
        float sum = 0;
        for (size_t tap = 0; tap < job->taps; tap += 2, positions += 2, weights += 2) {
            sum += source[positions[0]] * weights[0] + source[positions[1]] * weights[1];
        }
        target[i] = sum;
    }
}

static void blend_rows(const resampling *job, float *target, const float *source)
{
    size_t inner = job->view.inner;
    for (size_t i = 0, at = 0; i < (size_t)job->axis.output; i++, target += inner) {
        job->floats->map(APN_MAP_AFFINE, job->weights[at], 0, target,
                         source + job->positions[at] * inner, inner);
        for (at++; at < (i + 1) * job->taps; at++) {
            job->floats->accumulate(target, source + job->positions[at] * inner, job->weights[at],
                                    inner);
        }
    }
}

static void resample_range(const void *argument, size_t begin, size_t end)
{
    const resampling *job = argument;
    size_t width = apn_width(job->source);
    size_t count = (size_t)job->axis.output;
    apn_around one = {1, job->view.length, job->view.inner};

    for (size_t outer = begin; outer < end; outer++) {
        void *target = (char *)job->target->data + outer * count * one.inner * width;
        const void *source = (char *)job->source->data + outer * one.length * one.inner * width;
        if (job->params->mode == APN_RESIZE_NEAREST) {
            apn_take(target, source, one, width, job->positions, count);
        } else if (one.inner == 1) {
            blend_elements(job, target, source);
        } else {
            blend_rows(job, target, source);
        }
    }
}

/* ---- The whole tensor ------------------------------------------------------------------------ */

static apunn_status describe_axes(const apn_call *call, resampling jobs[APN_MAX_RANK])
{
    const apn_resize_params *params = call->node->params;
    const apn_tensor *input = apn_input(call, 0);
    apn_resize_axis axes[APN_MAX_RANK];
    APN_TRY(apn_resize_shape(params, input, apn_input(call, 2), apn_input(call, 3), axes));
    for (int axis = 0; axis < input->rank; axis++) {
        jobs[axis] =
            (resampling){params, apn_floats(call), input->dims[axis], axes[axis], .end = 1};
    }

    const apn_tensor *region = unless_empty(apn_input(call, 1));
    bool crops = region && params->coordinates == APN_COORDINATES_TF_CROP_AND_RESIZE;
    size_t count = crops ? listed_count(params, input->rank) : 0;
    for (size_t i = 0; i < count; i++) {
        int axis;
        APN_TRY(listed_axis(params, input->rank, i, &axis));
        jobs[axis].start = apn_tensor_real(region, i);
        jobs[axis].end = apn_tensor_real(region, count + i);
    }
    return APUNN_OK;
}

/* Shrinking comes first and growing last, from the innermost axis out. So no tensor on the way is
 * larger than both ends, and the slow pass along the innermost axis sees the fewest elements. */
static int order_passes(const resampling *jobs, int rank, int order[APN_MAX_RANK])
{
    int count = 0;
    for (int turn = 0; turn < 2 * rank; turn++) {
        int axis = turn < rank ? turn : 2 * rank - 1 - turn;
        const resampling *job = &jobs[axis];
        bool changes = job->axis.scale != 1 || job->start != 0 || job->end != 1;
        if (changes && (job->axis.output < job->input) == (turn < rank)) {
            order[count++] = axis;
        }
    }
    return count;
}

static apunn_status resample(const apn_call *call, resampling *jobs, apn_tensor source,
                             void *result)
{
    int order[APN_MAX_RANK];
    int count = order_passes(jobs, source.rank, order);
    if (count == 0) {
        memcpy(result, source.data, apn_tensor_count(&source) * apn_width(&source));
    }

    for (int pass = 0; pass < count; pass++) {
        resampling job = jobs[order[pass]];
        apn_tensor target = source;
        target.dims[order[pass]] = job.axis.output;
        size_t elements = apn_tensor_count(&target);
        target.data = pass == count - 1
                          ? result
                          : apn_region_alloc_raw(call->temporary, elements, apn_width(&target));
        APN_TRY(target.data ? make_taps(call, &job) : APUNN_ERROR_MEMORY);

        job.view = apn_around_axis(&source, order[pass]);
        job.source = &source;
        job.target = &target;
        apn_parallel(call, job.view.outer, elements / job.view.outer * job.taps, resample_range,
                     &job);
        source = target;
    }
    return APUNN_OK;
}

static void extrapolate(const resampling *job, const apn_tensor *output, int axis)
{
    apn_around view = apn_around_axis(output, axis);
    for (size_t row = 0; row < view.outer * view.length; row++) {
        double position = source_position(job, row % view.length);
        bool outside = position < 0 || position > (double)(job->input - 1);
        for (size_t i = 0; outside && i < view.inner; i++) {
            apn_store_real(output, row * view.inner + i, job->params->extrapolation);
        }
    }
}

static apunn_status run_resize(const apn_call *call)
{
    const apn_resize_params *params = call->node->params;
    const apn_tensor *output = apn_output(call, 0);
    resampling jobs[APN_MAX_RANK] = {0};
    APN_TRY(describe_axes(call, jobs));

    apn_tensor source = *apn_input(call, 0);
    apn_tensor result = *output;
    if (params->mode != APN_RESIZE_NEAREST) {
        APN_TRY(apn_as_floats(call, apn_input(call, 0), true, &source));
        APN_TRY(apn_as_floats(call, output, false, &result));
    }
    APN_TRY(resample(call, jobs, source, result.data));

    size_t count = apn_tensor_count(output);
    if (!apn_is_real(output->type) && result.type != output->type) {
        apn_floats(call)->map(APN_MAP_ROUND, 0, 0, result.data, result.data, count);
        apn_floats(call)->map(APN_MAP_CLAMP, (float)apn_type_lowest(output->type),
                              (float)apn_type_highest(output->type), result.data, result.data,
                              count);
    }
    if (result.type != output->type) {
        apn_write_floats(output, 0, count, result.data);
    }

    for (int axis = 0; axis < output->rank; axis++) {
        if (jobs[axis].start != 0 || jobs[axis].end != 1) {
            extrapolate(&jobs[axis], output, axis);
        }
    }
    return APUNN_OK;
}

const apn_op apn_resize_ops[] = {
    {"Resize", 1, 4, 1, 0, 3 << 2, 0, parse_resize, infer_resize, run_resize},
    {"Upsample", 1, 2, 1, 0, 3 << 2, 0, parse_resize, infer_resize, run_resize},
    {0},
};
