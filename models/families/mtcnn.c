/* MTCNN: P-Net proposes faces over a pyramid, R-Net rejects most, and O-Net refines the rest.
 *
 * The networks were trained with pixels counted from 1 and boxes that include their last pixel.
 * The stray ones below, and the rounding of crops, keep to that as facenet-pytorch does. */
#include "face.h"
#include "scan.h"

#include <math.h>
#include <string.h>

/* Where each network's outputs are noted. */
enum { PROBABILITY, SHIFT, POINTS, ROLES };
enum { PNET, RNET, ONET };

/* P-Net looks at windows of 12 pixels, 2 apart. */
enum { WINDOW = 12, WINDOW_STEP = 2, DEFAULT_MIN_FACE = 20 };

/* A candidate's values are the pending shifts of its left, top, right and bottom edges. */
enum { EDGES = 4 };

static const size_t role_values[ROLES] = {2, EDGES, 2 * (size_t)APN_LANDMARKS};
static const double level_factor = 0.709;
static const float proposal_threshold = 0.6F;
static const float rejection_threshold = 0.7F;
static const apn_likeness within_level = {0.5F, APN_OVER_UNION, NULL};
static const apn_likeness between_stages = {0.7F, APN_OVER_UNION, NULL};

/* A network that looks at crops. A full batch keeps both processors busy, and bounds the memory. */
typedef struct stage {
    int network, side;
    size_t batch;
} stage;

static const stage rejection = {RNET, 24, 128};
static const stage refinement = {ONET, 48, 16};

static size_t output_with_channels(const apunn_model *model, int rank, size_t channels)
{
    for (size_t i = 0; i < apunn_model_output_count(model); i++) {
        const apunn_tensor *output = apunn_model_output(model, i);
        if (output->rank == rank && output->shape[1] == (int64_t)channels) {
            return i;
        }
    }
    return SIZE_MAX;
}

static int roles_of(int network)
{
    return network == ONET ? ROLES : POINTS;
}

static bool recognise(apunn_model *const *models, size_t outputs[APN_MAX_OUTPUTS])
{
    for (int network = PNET; network <= ONET; network++) {
        for (int role = 0; role < roles_of(network); role++) {
            size_t index =
                output_with_channels(models[network], network == PNET ? 4 : 2, role_values[role]);
            if (index == SIZE_MAX) {
                return false;
            }
            outputs[network * ROLES + role] = index;
        }
    }
    return true;
}

static apunn_status read_outputs(apn_finder *finder, const apunn_runner *runner, int network,
                                 size_t items, const float *values[ROLES])
{
    for (int role = 0; role < roles_of(network); role++) {
        APN_TRY(apn_finder_output(finder, runner, network * ROLES + role, items * role_values[role],
                                  &values[role]));
    }
    return APUNN_OK;
}

static apunn_box window_at(size_t column, size_t row, float scale)
{
    float left = floorf((float)(WINDOW_STEP * column + 1) / scale);
    float top = floorf((float)(WINDOW_STEP * row + 1) / scale);
    float right = floorf((float)(WINDOW_STEP * column + WINDOW) / scale);
    float bottom = floorf((float)(WINDOW_STEP * row + WINDOW) / scale);
    return (apunn_box){left, top, right - left, bottom - top};
}

static apunn_status decode_level(const apn_search *search, const apunn_runner *runner,
                                 const apn_pass *pass)
{
    apn_finder *finder = search->finder;
    const apunn_tensor *map = apunn_runner_output(runner, finder->outputs[PROBABILITY]);
    if (map->rank != 4) {
        return apn_fail(APUNN_ERROR_SHAPE, "P-Net's output has %d dimensions, not 4", map->rank);
    }

    size_t columns = (size_t)map->shape[3];
    size_t cells = columns * (size_t)map->shape[2];
    const float *values[ROLES];
    APN_TRY(read_outputs(finder, runner, PNET, cells, values));

    size_t first = finder->found.count;
    const float *scores = values[PROBABILITY] + cells;

    for (size_t cell = 0; cell < cells; cell++) {
        if (scores[cell] >= proposal_threshold) {
            apn_candidate *face;
            APN_TRY(apn_candidates_add(&finder->found, &face));
            face->box = window_at(cell % columns, cell / columns, pass->scale);
            face->score = scores[cell];

            for (size_t edge = 0; edge < EDGES; edge++) {
                apn_candidate_values(&finder->found, face)[edge] =
                    values[SHIFT][edge * cells + cell];
            }
        }
    }
    return apn_candidates_suppress(&finder->found, first, within_level);
}

static apunn_status propose(const apn_search *search)
{
    const apn_picture *picture = &search->picture;
    float min_face = search->smallest > 0 ? search->smallest : DEFAULT_MIN_FACE;
    double shorter = APN_MIN(picture->width, picture->height);

    apn_scan scan = apn_scan_begin(search, decode_level);
    scan.decodes_to_picture = true;

    apn_pass pass = {.crop = {0, 0, picture->width, picture->height},
                     .scale = WINDOW / fmax(min_face, WINDOW)};

    /* The last level is the first whose window is larger than the largest face. */
    double widest_window = fmin(shorter, fmax(search->largest, WINDOW) / level_factor);

    while (widest_window * pass.scale >= WINDOW) {
        pass.width = (int)(picture->width * pass.scale + 1);
        pass.height = (int)(picture->height * pass.scale + 1);
        APN_TRY(apn_scan_add(&scan, &pass));
        pass.scale *= level_factor;
    }
    return apn_scan_finish(&scan);
}

/* The shifts are fractions of the box's sides, which count `extra` pixels more. */
static void apply_shifts(apn_candidates *list, float extra)
{
    for (size_t i = 0; i < list->count; i++) {
        apn_candidate *face = apn_candidate_at(list, i);
        apunn_box *box = &face->box;
        const float *shift = apn_candidate_values(list, face);
        float width = box->width + extra;
        float height = box->height + extra;

        *box = (apunn_box){box->x + shift[0] * width, box->y + shift[1] * height,
                           box->width + (shift[2] - shift[0]) * width,
                           box->height + (shift[3] - shift[1]) * height};
    }
}

/* The whole pixels of a box that are on the picture: a crop is squeezed, never padded. */
static apunn_box crop_of(const apn_picture *picture, apunn_box box)
{
    float left = fmaxf(truncf(box.x), 1) - 1;
    float top = fmaxf(truncf(box.y), 1) - 1;
    float right = fminf(truncf(box.x + box.width), (float)picture->width);
    float bottom = fminf(truncf(box.y + box.height), (float)picture->height);
    return (apunn_box){left, top, right - left, bottom - top};
}

/* Makes every box square, and drops those that have left the picture. */
static void square_boxes(const apn_picture *picture, apn_candidates *list)
{
    size_t kept = 0;

    for (size_t i = 0; i < list->count; i++) {
        apunn_box *box = &apn_candidate_at(list, i)->box;
        float side = apn_box_size(*box);
        *box = (apunn_box){box->x + (box->width - side) / 2, box->y + (box->height - side) / 2,
                           side, side};

        apunn_box crop = crop_of(picture, *box);
        if (crop.width > 0 && crop.height > 0) {
            apn_candidates_keep(list, i, &kept);
        }
    }
    list->count = kept;
}

static apunn_status run_batch(const apn_search *search, const stage *step, size_t first,
                              size_t count, const float *values[ROLES])
{
    apn_finder *finder = search->finder;
    apunn_runner *runner = finder->runners[finder->family->scanners + step->network - RNET];

    apunn_feed feed = apn_finder_feed(finder);
    feed.width = step->side;
    feed.height = step->side;
    feed.batch = (int)count;

    for (size_t slot = 0; slot < count; slot++) {
        apunn_box crop =
            crop_of(&search->picture, apn_candidate_at(&finder->found, first + slot)->box);
        feed.crop = apunn_transform_box(&search->picture.to_stored, crop);
        APN_TRY(apunn_runner_set_frame(runner, 0, (int)slot, &search->picture.frame, &feed, NULL));
    }

    APN_TRY(apn_finder_run(finder, &runner, 1));
    return read_outputs(finder, runner, step->network, count, values);
}

static void judge(const apn_candidates *list, apn_candidate *face, const float *const values[ROLES],
                  size_t slot)
{
    face->score = values[PROBABILITY][role_values[PROBABILITY] * slot + 1];
    memcpy(apn_candidate_values(list, face), values[SHIFT] + EDGES * slot, EDGES * sizeof(float));

    /* All five x come before the five y, as fractions of the box. */
    for (int i = 0; values[POINTS] && i < APN_LANDMARKS; i++) {
        const float *points = values[POINTS] + role_values[POINTS] * slot;
        face->points[i].x = face->box.x - 1 + (face->box.width + 1) * points[i];
        face->points[i].y = face->box.y - 1 + (face->box.height + 1) * points[APN_LANDMARKS + i];
    }
}

/* Scores every candidate again, and keeps those that reach the threshold. */
static apunn_status examine(const apn_search *search, const stage *step, float threshold)
{
    apn_candidates *list = &search->finder->found;
    square_boxes(&search->picture, list);

    size_t kept = 0;
    for (size_t first = 0; first < list->count; first += step->batch) {
        size_t count = APN_MIN(step->batch, list->count - first);
        const float *values[ROLES] = {NULL};
        APN_TRY(run_batch(search, step, first, count, values));

        for (size_t slot = 0; slot < count; slot++) {
            apn_candidate *face = apn_candidate_at(list, first + slot);
            judge(list, face, values, slot);
            if (face->score >= threshold) {
                apn_candidates_keep(list, first + slot, &kept);
            }
        }
    }

    list->count = kept;
    return APUNN_OK;
}

static apunn_box with_last_pixel(apunn_box box)
{
    return (apunn_box){box.x, box.y, box.width + 1, box.height + 1};
}

static apunn_status find(const apn_search *search)
{
    apn_candidates *found = &search->finder->found;

    APN_TRY(propose(search));
    APN_TRY(apn_candidates_suppress(found, 0, between_stages));
    apply_shifts(found, 0);

    APN_TRY(examine(search, &rejection, rejection_threshold));
    APN_TRY(apn_candidates_suppress(found, 0, between_stages));
    apply_shifts(found, 1);

    APN_TRY(examine(search, &refinement, search->threshold));
    apply_shifts(found, 1);

    apn_likeness last = {search->nms, APN_OVER_SMALLER, with_last_pixel};
    return apn_candidates_suppress(found, 0, last);
}

const apn_model_family apn_mtcnn = {.name = "mtcnn",
                                    .networks = 3,
                                    .scanners = APN_MAX_SCANNERS,
                                    .point_count = APN_LANDMARKS,
                                    .value_count = EDGES,
                                    .threshold = 0.7F,
                                    .nms = 0.7F,
                                    .filter = APUNN_FILTER_AREA,
                                    .mean = 127.5F,
                                    .scale = 1.0F / 128,
                                    .recognise = recognise,
                                    .find = find};
