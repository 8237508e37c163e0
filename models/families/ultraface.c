/* UltraFace: a network of fixed size that scores a list of anchors. Most exports decode the boxes
 * inside the graph, as corners in fractions of the input; some leave offsets from the anchors. */
#include "pyramid.h"

#include <math.h>

enum { SCORES, BOXES };

/* Sizes in the input's pixels. Only the best finds are looked at again, which keeps a low threshold
 * cheap. */
enum { CLOSE_UP_SIZE = 96, SECOND_LOOK_SIZE = 48, MOST_SECOND_LOOKS = 16 };

/* Each cell of each grid has a square anchor of each side, in pixels. */
static const struct {
    int stride;
    size_t count;
    float sides[3];
} grids[] = {{8, 3, {10, 16, 24}}, {16, 2, {32, 48}}, {32, 2, {64, 96}}, {64, 3, {128, 192, 256}}};

static const apn_pyramid pyramid = {
    .reliable = 24, .largest = 128, .multiple = 1, .fixed_size = true, .stretch = true};

static bool is_list_of(const apunn_tensor *output, int64_t values)
{
    return output->rank == 3 && output->shape[2] == values;
}

static bool recognise(apunn_model *const *models, size_t outputs[APN_MAX_OUTPUTS])
{
    apn_declared size = apn_declared_picture(apunn_model_input(models[0], 0), APUNN_AXES_AUTO);
    if (apunn_model_output_count(models[0]) != 2 || size.width < 32 || size.height < 32) {
        return false;
    }

    outputs[SCORES] = is_list_of(apunn_model_output(models[0], 0), 2) ? 0 : 1;
    outputs[BOXES] = 1 - outputs[SCORES];
    return is_list_of(apunn_model_output(models[0], outputs[SCORES]), 2) &&
           is_list_of(apunn_model_output(models[0], outputs[BOXES]), 4);
}

/* Corners are always in order, and thousands of offsets never are. */
static bool are_corners(const float *boxes, size_t anchors)
{
    for (const float *box = boxes; box < boxes + 4 * anchors; box += 4) {
        if (box[2] < box[0] || box[3] < box[1]) {
            return false;
        }
    }
    return true;
}

static apunn_box from_corners(const apn_pass *pass, const float *corners)
{
    return (apunn_box){corners[0] * pass->width, corners[1] * pass->height,
                       (corners[2] - corners[0]) * pass->width,
                       (corners[3] - corners[1]) * pass->height};
}

/* Gives an anchor as its centre and size. Returns false if there is none of that number. */
static bool find_anchor(const apn_pass *pass, size_t index, apunn_box *anchor)
{
    for (size_t grid = 0; grid < APN_COUNT(grids); grid++) {
        size_t columns = APN_DIVIDE_UP(pass->width, grids[grid].stride);
        size_t rows = APN_DIVIDE_UP(pass->height, grids[grid].stride);
        size_t cell = index / grids[grid].count;
        size_t row = cell / columns;

        if (row < rows) {
            float side = grids[grid].sides[index % grids[grid].count];
            *anchor = (apunn_box){(cell % columns + 0.5F) * pass->width / columns,
                                  (row + 0.5F) * pass->height / rows, fminf(side, pass->width),
                                  fminf(side, pass->height)};
            return true;
        }
        index -= columns * rows * grids[grid].count;
    }
    return false;
}

/* The network was trained with the centre's offsets scaled by 10, and the size's by 5. */
static apunn_box from_offsets(const apn_pass *pass, size_t index, const float *offsets)
{
    apunn_box anchor = {0};
    find_anchor(pass, index, &anchor);

    float width = anchor.width * expf(offsets[2] / 5);
    float height = anchor.height * expf(offsets[3] / 5);
    return (apunn_box){anchor.x + anchor.width * offsets[0] / 10 - width / 2,
                       anchor.y + anchor.height * offsets[1] / 10 - height / 2, width, height};
}

static apunn_status decode(const apn_search *search, const apunn_runner *runner,
                           const apn_pass *pass)
{
    apn_finder *finder = search->finder;
    size_t anchors = apunn_runner_output(runner, finder->outputs[SCORES])->count / 2;

    const float *scores;
    const float *boxes;
    APN_TRY(apn_finder_output(finder, runner, SCORES, 2 * anchors, &scores));
    APN_TRY(apn_finder_output(finder, runner, BOXES, 4 * anchors, &boxes));

    apunn_box unused;
    bool corners = are_corners(boxes, anchors);
    if (!corners &&
        (!find_anchor(pass, anchors - 1, &unused) || find_anchor(pass, anchors, &unused))) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED, "the model's %zu anchors are not UltraFace's",
                        anchors);
    }

    for (size_t i = 0; i < anchors; i++) {
        float score = scores[2 * i + 1];

        if (score >= search->threshold) {
            const float *box = boxes + 4 * i;
            apn_candidate *face;
            APN_TRY(apn_candidates_add(&finder->found, &face));
            face->box = corners ? from_corners(pass, box) : from_offsets(pass, i, box);
            face->score = score;
        }
    }
    return APUNN_OK;
}

/* Runs the network again with the candidate in the middle, at a size that it knows well. */
static apunn_status look_again(apn_scan scan, apunn_box box, bool *is_face)
{
    apn_search lenient = *scan.search;
    lenient.threshold /= 2;
    scan.search = &lenient;

    apn_declared size = lenient.finder->declared;
    float scale = SECOND_LOOK_SIZE / apn_box_size(box);
    apn_pass pass = {.crop = {box.x + (box.width - size.width / scale) / 2,
                              box.y + (box.height - size.height / scale) / 2, size.width / scale,
                              size.height / scale},
                     .width = size.width,
                     .height = size.height,
                     .left = box.x,
                     .top = box.y,
                     .right = box.x + box.width,
                     .bottom = box.y + box.height,
                     .smallest = apn_box_size(box) / 2,
                     .largest = apn_box_size(box) * 2};

    apn_candidates *found = &lenient.finder->found;
    size_t count = found->count;
    APN_TRY(apn_scan_add(&scan, &pass));
    APN_TRY(apn_scan_finish(&scan));
    *is_face = found->count > count;
    found->count = count;
    return APUNN_OK;
}

/* The largest anchors take many things for a face, such as a cat, which the small ones do not. */
static apunn_status confirm_close_ups(const apn_scan *scan)
{
    const apn_picture *picture = &scan->search->picture;
    apn_declared size = scan->search->finder->declared;
    apn_candidates *found = &scan->search->finder->found;
    size_t kept = 0;

    for (size_t i = 0; i < found->count; i++) {
        apunn_box box = apn_candidate_at(found, i)->box;
        float seen = fmaxf(box.width * size.width / picture->width,
                           box.height * size.height / picture->height);

        bool is_face = true;
        if (seen > CLOSE_UP_SIZE && i < MOST_SECOND_LOOKS) {
            APN_TRY(look_again(*scan, box, &is_face));
        }
        if (is_face) {
            apn_candidates_keep(found, i, &kept);
        }
    }

    found->count = kept;
    return APUNN_OK;
}

static apunn_status find(const apn_search *search)
{
    apn_scan scan = apn_scan_begin(search, decode);

    /* Its authors shrink with OpenCV's two by two filter, which the native pass reproduces. */
    scan.feed.filter = search->native ? APUNN_FILTER_LINEAR : APUNN_FILTER_AUTO;

    APN_TRY(apn_pyramid_find(&pyramid, scan));
    return search->native ? APUNN_OK : confirm_close_ups(&scan);
}

const apn_model_family apn_ultraface = {.name = "ultraface",
                                        .networks = 1,
                                        .scanners = 1,
                                        .threshold = 0.7F,
                                        .nms = 0.3F,
                                        .mean = 127,
                                        .scale = 1.0F / 128,
                                        .recognise = recognise,
                                        .find = find};
