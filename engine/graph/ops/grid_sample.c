/* GridSample. The taps of a block of points are worked out once, and then serve every channel. */
#include "graph/ops/family.h"

enum { LINEAR, NEAREST, CUBIC };
enum { ZEROS, BORDER, REFLECTION };
enum { TABLE_TAPS = 1024, BLOCK_POINTS = 256, MOST_CUBIC_AXES = 4 };

typedef struct grid_params {
    int mode, padding;
    bool align_corners;
} grid_params;

static apunn_status parse_grid_sample(apn_graph *graph, apn_node *node)
{
    grid_params params = {.align_corners = apn_attribute_int(node, "align_corners", 0) != 0};
    APN_TRY(apn_attribute_choice(node, "padding_mode", "zeros border reflection", &params.padding));
    APN_TRY(apn_attribute_choice(node, "mode", "linear nearest cubic bilinear nearest bicubic",
                                 &params.mode));
    params.mode %= 3;
    return apn_keep_params(graph, node, &params, sizeof params);
}

static apunn_status infer_grid_sample(const apn_call *call)
{
    const grid_params *params = call->node->params;
    const apn_tensor *input = apn_input(call, 0);
    const apn_tensor *grid = apn_input(call, 1);
    int rank = input->rank;
    APN_TRY(apn_expect_floats(call));
    APN_TRY(apn_expect_rank(input, 3, params->mode == CUBIC ? 2 + MOST_CUBIC_AXES : APN_MAX_RANK));
    if (grid->rank != rank || grid->dims[0] != input->dims[0] || grid->dims[rank - 1] != rank - 2 ||
        apn_count_between(input, 2, rank) - 1 >= INT32_MAX) {
        return apn_fail_shapes(input, grid);
    }

    apn_tensor shape = *input;
    memcpy(shape.dims + 2, grid->dims + 1, (size_t)(rank - 2) * sizeof(int64_t));
    apn_set_output(call, 0, input->type, &shape);
    return APUNN_OK;
}

typedef struct grid_tap {
    int32_t offset;
    float weight;
} grid_tap;

/* The pixel that stands in for one outside the input, or -1 for a zero. */
static int64_t pad_index(const grid_params *params, int64_t index, int64_t size)
{
    if (params->padding != REFLECTION) {
        return params->padding == BORDER ? APN_CLAMP(index, 0, size - 1) : -1;
    }

    int64_t period = params->align_corners ? APN_MAX(2 * size - 2, 1) : 2 * size;
    index = (index % period + period) % period;
    return index < size ? index : period - index - !params->align_corners;
}

/* Keys's cubic with a coefficient of -0.75, at a distance of 0 to 2. */
static float cubic_weight(float distance)
{
    return distance <= 1 ? (1.25F * distance - 2.25F) * distance * distance + 1
                         : ((-0.75F * distance + 3.75F) * distance - 6) * distance + 3;
}

static float position_of(const grid_params *params, float coordinate, int64_t size)
{
    return params->align_corners ? (coordinate + 1) / 2 * (float)(size - 1)
                                 : ((coordinate + 1) * (float)size - 1) / 2;
}

/* The usual case: a bilinear sample among four pixels of the picture. False for any other. */
static bool inner_taps(const grid_params *params, const apn_tensor *input, const float *point,
                       grid_tap *taps)
{
    if (params->mode != LINEAR || input->rank != 4) {
        return false;
    }

    int32_t width = (int32_t)input->dims[3];
    float x = position_of(params, point[0], width);
    float y = position_of(params, point[1], input->dims[2]);
    if (!(x >= 0 && x < (float)(width - 1) && y >= 0 && y < (float)(input->dims[2] - 1))) {
        return false;
    }

    int32_t corner = (int32_t)y * width + (int32_t)x;
    x -= (float)(int32_t)x;
    y -= (float)(int32_t)y;
    taps[0] = (grid_tap){corner, (1 - y) * (1 - x)};
    taps[1] = (grid_tap){corner + 1, (1 - y) * x};
    taps[2] = (grid_tap){corner + width, y * (1 - x)};
    taps[3] = (grid_tap){corner + width + 1, y * x};
    return true;
}

/* Lists the pixels along one axis that a coordinate reads, and returns how many there are. */
static int axis_taps(const grid_params *params, float coordinate, int64_t size, grid_tap taps[4])
{
    float position = position_of(params, coordinate, size);
    position = position > -0x1p40F ? APN_MIN(position, 0x1p40F) : -0x1p40F;
    position = params->mode == NEAREST ? rintf(position) : position;

    int64_t first = (int64_t)position;
    first -= (float)first > position;
    first -= params->mode == CUBIC;
    int width = params->mode == LINEAR ? 2 : params->mode == CUBIC ? 4 : 1;
    float fraction = position - (float)(first + (params->mode == CUBIC));

    int count = 0;
    for (int i = 0; i < width; i++) {
        int64_t index = first + i;
        index = index >= 0 && index < size ? index : pad_index(params, index, size);
        float weight = params->mode == CUBIC ? cubic_weight(fabsf(fraction + 1 - (float)i))
                       : i                   ? fraction
                                             : 1 - fraction;
        taps[count] = (grid_tap){(int32_t)index, weight};
        count += index >= 0;
    }
    return count;
}

/* A point's coordinates start with the innermost axis. */
static int point_taps(const grid_params *params, const apn_tensor *input, const float *point,
                      grid_tap *taps)
{
    if (inner_taps(params, input, point, taps)) {
        return 4;
    }

    int count = 1;
    taps[0] = (grid_tap){0, 1};
    for (int axis = 2; axis < input->rank; axis++) {
        grid_tap along[4];
        int32_t size = (int32_t)input->dims[axis];
        int width = axis_taps(params, point[input->rank - 1 - axis], size, along);

        for (int old = count - 1; old >= 0; old--) {
            grid_tap outer = taps[old];
            for (int i = 0; i < width; i++) {
                taps[old * width + i] = (grid_tap){outer.offset * size + along[i].offset,
                                                   outer.weight * along[i].weight};
            }
        }
        count *= width;
    }
    return count;
}

static void sample_plane(float *output, const float *plane, const grid_tap *tap, const int *counts,
                         size_t points)
{
    for (size_t point = 0; point < points; tap += counts[point++]) {
        if (counts[point] == 4) {
            output[point] =
                (plane[tap[0].offset] * tap[0].weight + plane[tap[1].offset] * tap[1].weight) +
                (plane[tap[2].offset] * tap[2].weight + plane[tap[3].offset] * tap[3].weight);
            continue;
        }

        float sum = 0;
        for (int i = 0; i < counts[point]; i++) {
            sum += plane[tap[i].offset] * tap[i].weight;
        }
        output[point] = sum;
    }
}

/* The points are counted through all images. */
static void sample_points(const void *job, size_t begin, size_t end)
{
    const apn_call *call = job;
    const apn_tensor *input = apn_input(call, 0);
    const apn_tensor *output = apn_output(call, 0);
    const float *grid = apn_input(call, 1)->data;
    size_t channels = (size_t)input->dims[1];
    size_t pixels = apn_count_between(input, 2, input->rank);
    size_t points = apn_count_between(output, 2, output->rank);

    while (begin < end) {
        grid_tap taps[TABLE_TAPS + (1 << 2 * MOST_CUBIC_AXES)];
        int counts[BLOCK_POINTS];
        size_t image = begin / points;
        size_t first = begin % points;
        size_t most = APN_MIN(APN_MIN(end - begin, points - first), BLOCK_POINTS);

        size_t taken = 0;
        for (int used = 0; taken < most && used < TABLE_TAPS; used += counts[taken++]) {
            const float *point = grid + (begin + taken) * (size_t)(input->rank - 2);
            counts[taken] = point_taps(call->node->params, input, point, taps + used);
        }

        for (size_t plane = image * channels; plane < (image + 1) * channels; plane++) {
            sample_plane((float *)output->data + plane * points + first,
                         (const float *)input->data + plane * pixels, taps, counts, taken);
        }
        begin += taken;
    }
}

static apunn_status run_grid_sample(const apn_call *call)
{
    const apn_tensor *output = apn_output(call, 0);
    size_t channels = (size_t)output->dims[1];
    apn_parallel(call, apn_tensor_count(output) / channels, 100 + 10 * channels, sample_points,
                 call);
    return APUNN_OK;
}

const apn_op apn_grid_sample_ops[] = {
    {"GridSample", 2, 2, 1, 0, 0, 0, parse_grid_sample, infer_grid_sample, run_grid_sample},
    {0},
};
