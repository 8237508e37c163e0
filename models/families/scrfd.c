/* SCRFD: anchors at the corners of the cells of three or five grids, from a stride of 8 pixels.
 * Each has a score, the distances to a box's sides, and in most models the offsets of the
 * landmarks. Names and order vary by export, so a head is told by its last axis, and a grid by its
 * length. */
#include "face.h"
#include "pyramid.h"

enum { MOST_GRIDS = 5, FINEST_STRIDE = 8 };
enum { SCORE, BOX, POINTS, HEADS };

static const size_t head_values[HEADS] = {1, 4, 2 * (size_t)APN_LANDMARKS};

/* Notes each head's outputs in the file's order, from outputs[head * MOST_GRIDS] on. */
static bool has_heads(const apunn_model *model, size_t heads, size_t outputs[APN_MAX_OUTPUTS])
{
    size_t total = apunn_model_output_count(model);
    size_t grids = total / heads;
    size_t counts[HEADS] = {0};

    if (total % heads != 0 || (grids != 3 && grids != MOST_GRIDS)) {
        return false;
    }

    for (size_t i = 0; i < total; i++) {
        const apunn_tensor *output = apunn_model_output(model, i);
        int64_t values =
            output->rank == 2 || output->rank == 3 ? output->shape[output->rank - 1] : 0;
        size_t head = 0;

        while (head < heads && (int64_t)head_values[head] != values) {
            head++;
        }
        if (head == heads || counts[head] == grids) {
            return false;
        }
        outputs[head * MOST_GRIDS + counts[head]++] = i;
    }

    outputs[MOST_GRIDS - 1] = grids == MOST_GRIDS ? outputs[MOST_GRIDS - 1] : SIZE_MAX;
    return true;
}

static bool recognise_with_points(apunn_model *const *models, size_t outputs[APN_MAX_OUTPUTS])
{
    return has_heads(models[0], HEADS, outputs);
}

static bool recognise_without_points(apunn_model *const *models, size_t outputs[APN_MAX_OUTPUTS])
{
    return has_heads(models[0], POINTS, outputs);
}

static int grid_count(const apn_finder *finder)
{
    return finder->outputs[MOST_GRIDS - 1] == SIZE_MAX ? 3 : MOST_GRIDS;
}

static apunn_status find_head(apn_finder *finder, const apunn_runner *runner, int head,
                              size_t anchors, const float **values)
{
    size_t count = anchors * head_values[head];
    int role = head * MOST_GRIDS;
    int last = role + grid_count(finder) - 1;

    while (role < last && apunn_runner_output(runner, finder->outputs[role])->count != count) {
        role++;
    }
    return apn_finder_output(finder, runner, role, count, values);
}

static apunn_status decode_grid(const apn_search *search, const apunn_runner *runner,
                                const apn_pass *pass, int stride)
{
    apn_finder *finder = search->finder;
    size_t each = grid_count(finder) == MOST_GRIDS ? 1 : 2;
    size_t columns = (size_t)APN_DIVIDE_UP(pass->width, stride);
    size_t anchors = each * columns * (size_t)APN_DIVIDE_UP(pass->height, stride);
    int point_count = finder->found.point_count;
    float unit = (float)stride;

    const float *values[HEADS] = {NULL};
    for (int head = 0; head < (point_count > 0 ? HEADS : POINTS); head++) {
        APN_TRY(find_head(finder, runner, head, anchors, &values[head]));
    }

    for (size_t i = 0; i < anchors; i++) {
        if (!(values[SCORE][i] >= search->threshold)) {
            continue;
        }

        size_t row = i / each / columns;
        apunn_point corner = {(float)(i / each % columns), (float)row};
        const float *sides = values[BOX] + head_values[BOX] * i;
        apn_candidate *face;

        APN_TRY(apn_candidates_add(&finder->found, &face));
        face->score = values[SCORE][i];
        face->box = (apunn_box){(corner.x - sides[0]) * unit, (corner.y - sides[1]) * unit,
                                (sides[0] + sides[2]) * unit, (sides[1] + sides[3]) * unit};

        for (int point = 0; point < point_count; point++) {
            const float *offset = values[POINTS] + head_values[POINTS] * i + 2 * (size_t)point;
            face->points[point] =
                (apunn_point){(corner.x + offset[0]) * unit, (corner.y + offset[1]) * unit};
        }
    }
    return APUNN_OK;
}

static apunn_status decode(const apn_search *search, const apunn_runner *runner,
                           const apn_pass *pass)
{
    for (int grid = 0; grid < grid_count(search->finder); grid++) {
        APN_TRY(decode_grid(search, runner, pass, FINEST_STRIDE << grid));
    }
    return APUNN_OK;
}

static apunn_status find(const apn_search *search)
{
    int coarsest = FINEST_STRIDE << (grid_count(search->finder) - 1);
    apn_pyramid pyramid = {.reliable = 32, .largest = 256, .multiple = coarsest};

    return apn_pyramid_find(&pyramid, apn_scan_begin(search, decode));
}

#define SCRFD(points, recogniser)                                                                  \
    {                                                                                              \
        .name = "scrfd", .networks = 1, .scanners = 2, .point_count = (points), .threshold = 0.5F, \
        .nms = 0.4F, .filter = APUNN_FILTER_AREA, .mean = 127.5F, .scale = 1.0F / 128,             \
        .recognise = (recogniser), .find = find                                                    \
    }

const apn_model_family apn_scrfd = SCRFD(APN_LANDMARKS, recognise_with_points);
const apn_model_family apn_scrfd_boxes = SCRFD(0, recognise_without_points);
