/* Conv and ConvTranspose in the plain layout, for weights that arrive at run time. Both are a
 * matrix product with patches of the image, a few rows at a time. */
#include "graph/ops/family.h"

enum { FORWARD, TRANSPOSED };
enum { PATCH_FLOATS = 64 << 10 };

static apunn_status infer_convolution(const apn_call *call)
{
    const apn_window_params *params = call->node->params;
    const apn_tensor *input = apn_input(call, 0);
    const apn_tensor *weights = apn_input(call, 1);
    bool transposed = call->node->op->variant == TRANSPOSED;
    apn_windowing placed;
    apn_tensor shape;
    APN_TRY(apn_expect_floats(call));
    APN_TRY(apn_window_place(call, weights, transposed, &placed, &shape));

    int64_t grouped = weights->dims[1] * params->groups;
    if (weights->dims[0] % params->groups != 0 ||
        input->dims[1] != (transposed ? weights->dims[0] : grouped)) {
        return apn_fail_shapes(input, weights);
    }

    shape.dims[1] = transposed ? grouped : weights->dims[0];
    APN_TRY(apn_expect_count(apn_input(call, 2), (size_t)shape.dims[1], "bias"));
    apn_set_output(call, 0, shape.type, &shape);
    return APUNN_OK;
}

/* One group of one image. Windows are placed on the points of a grid and cover an image: the input
 * of a Conv, or the output of a ConvTranspose. */
typedef struct convolution {
    apn_windowing placed;
    bool transposed;
    int grid[2], image[2];
    size_t grid_channels;
    size_t taps; /* of one grid channel, over all image channels */
    int rows_at_once;
    float *patches; /* taps x points */
} convolution;

/* Copies what one tap sees along a row of the grid into `patch`, or adds `patch` back. */
static void move_row(const convolution *job, float *plane, int row, int tap_y, int tap_x,
                     float *patch)
{
    const apn_window *window = &job->placed.window;
    const apn_window_fit *fit = job->placed.fit;
    int y = row * window->stride[APN_Y] + tap_y * window->dilation[APN_Y] - fit[APN_Y].pad_before;
    int x = tap_x * window->dilation[APN_X] - fit[APN_X].pad_before;
    if (y < 0 || y >= job->image[APN_Y]) {
        return;
    }

    float *line = plane + (size_t)y * (size_t)job->image[APN_X];
    int step = window->stride[APN_X];
    apn_span inside = apn_window_inside(x, step, job->grid[APN_X], job->image[APN_X]);
    for (int i = inside.begin; i < inside.end; i++) {
        if (job->transposed) {
            line[x + i * step] += patch[i];
        } else {
            patch[i] = line[x + i * step];
        }
    }
}

static void move_patches(const convolution *job, float *image, apn_span rows)
{
    const int *size = job->placed.window.size;
    size_t area = (size_t)size[APN_Y] * (size_t)size[APN_X];
    float *patch = job->patches;

    for (size_t tap = 0; tap < job->taps; tap++) {
        float *plane = image + tap / area * (size_t)job->image[APN_Y] * (size_t)job->image[APN_X];
        int tap_y = (int)(tap % area / (size_t)size[APN_X]);
        int tap_x = (int)(tap % (size_t)size[APN_X]);
        for (int row = rows.begin; row < rows.end; row++, patch += job->grid[APN_X]) {
            move_row(job, plane, row, tap_y, tap_x, patch);
        }
    }
}

static void convolve_group(const apn_call *call, const convolution *job, const float *weights,
                           float *grid, float *image)
{
    ptrdiff_t width = job->grid[APN_X];
    ptrdiff_t plane = job->grid[APN_Y] * width;
    ptrdiff_t taps = (ptrdiff_t)job->taps;

    for (apn_span rows = {0, 0}; rows.end < job->grid[APN_Y]; rows.begin = rows.end) {
        rows.end += APN_MIN(job->rows_at_once, job->grid[APN_Y] - rows.begin);
        ptrdiff_t points = (rows.end - rows.begin) * width;
        float *first = grid + rows.begin * width;
        memset(job->patches, 0, (size_t)(taps * points) * sizeof(float));

        if (job->transposed) {
            apn_multiply(call, &(apn_matrix_product){job->taps,
                                                     (size_t)points,
                                                     job->grid_channels,
                                                     {weights, 1, taps},
                                                     {first, plane, 1},
                                                     1,
                                                     job->patches,
                                                     points,
                                                     false});
            move_patches(job, image, rows);
        } else {
            move_patches(job, image, rows);
            apn_multiply(call, &(apn_matrix_product){job->grid_channels,
                                                     (size_t)points,
                                                     job->taps,
                                                     {weights, taps, 1},
                                                     {job->patches, points, 1},
                                                     1,
                                                     first,
                                                     plane,
                                                     false});
        }
    }
}

static void start_with_bias(const apn_tensor *output, const apn_tensor *bias)
{
    apn_around view = apn_around_axis(output, 1);
    for (size_t plane = 0; plane < view.outer * view.length; plane++) {
        float value = bias ? ((const float *)bias->data)[plane % view.length] : 0;
        apn_fill((float *)output->data + plane * view.inner, view.inner, &value, sizeof value);
    }
}

static apunn_status prepare(const apn_call *call, convolution *job)
{
    const apn_window_params *params = call->node->params;
    const apn_tensor *weights = apn_input(call, 1);
    apn_tensor shape;
    job->transposed = call->node->op->variant == TRANSPOSED;
    APN_TRY(apn_window_place(call, weights, job->transposed, &job->placed, &shape));

    for (int axis = 0; axis < 2; axis++) {
        (job->transposed ? job->grid : job->image)[axis] = job->placed.input[axis];
        (job->transposed ? job->image : job->grid)[axis] = job->placed.fit[axis].output;
    }
    job->grid_channels = (size_t)(weights->dims[0] / params->groups);
    job->taps = apn_count_between(weights, 1, weights->rank);

    size_t width = (size_t)job->grid[APN_X];
    size_t rows =
        APN_CLAMP(APN_MAX(PATCH_FLOATS / job->taps, 256) / width, 1, (size_t)job->grid[APN_Y]);
    job->rows_at_once = (int)rows;
    job->patches = apn_region_alloc_raw(call->temporary, rows * width, job->taps * sizeof(float));
    return job->patches ? APUNN_OK : APUNN_ERROR_MEMORY;
}

static apunn_status run_convolution(const apn_call *call)
{
    const apn_window_params *params = call->node->params;
    const apn_tensor *input = apn_input(call, 0);
    const apn_tensor *weights = apn_input(call, 1);
    const apn_tensor *output = apn_output(call, 0);
    start_with_bias(output, apn_input(call, 2));
    if (apn_tensor_count(weights) == 0) {
        return APUNN_OK;
    }

    convolution job = {0};
    APN_TRY(prepare(call, &job));

    size_t groups = (size_t)params->groups;
    size_t parts = (size_t)input->dims[0] * groups;
    for (size_t part = 0; part < parts; part++) {
        float *from = (float *)input->data + apn_tensor_count(input) / parts * part;
        float *to = (float *)output->data + apn_tensor_count(output) / parts * part;
        const float *own = (float *)weights->data + part % groups * job.grid_channels * job.taps;
        convolve_group(call, &job, own, job.transposed ? from : to, job.transposed ? to : from);
    }
    return APUNN_OK;
}

const apn_op apn_convolution_ops[] = {
    {"Conv", 2, 3, 1, 0, 0, FORWARD, apn_parse_window, infer_convolution, run_convolution},
    {"ConvTranspose", 2, 3, 1, 0, 0, TRANSPOSED, apn_parse_window, infer_convolution,
     run_convolution},
    {0},
};
