/* YuNet: one face for each cell of three grids, with strides of 8, 16 and 32 pixels. */
#include "face.h"
#include "pyramid.h"

#include <math.h>
#include <stdio.h>

enum { GRIDS = 3, FINEST_STRIDE = 8 };
enum { CLASS, OBJECT, BOX, POINTS, HEADS };

static const struct {
    const char *name;
    size_t values;
} heads[HEADS] = {{"cls", 1}, {"obj", 1}, {"bbox", 4}, {"kps", 2 * (size_t)APN_LANDMARKS}};

static bool recognise(apunn_model *const *models, size_t outputs[APN_MAX_OUTPUTS])
{
    for (int role = 0; role < GRIDS * HEADS; role++) {
        char name[16];
        snprintf(name, sizeof name, "%s_%d", heads[role % HEADS].name,
                 FINEST_STRIDE << (role / HEADS));

        outputs[role] = apn_output_named(models[0], name);
        if (outputs[role] == SIZE_MAX) {
            return false;
        }
    }
    return true;
}

/* The heads count in strides from the cell's corner, and give the logarithm of the size. */
static void decode_cell(const float *const values[HEADS], size_t cell, size_t columns, float stride,
                        apn_candidate *face)
{
    const float *box = values[BOX] + heads[BOX].values * cell;
    const float *points = values[POINTS] + heads[POINTS].values * cell;
    size_t row = cell / columns;
    apunn_point corner = {(float)(cell % columns), (float)row};

    float width = expf(box[2]) * stride;
    float height = expf(box[3]) * stride;
    face->box = (apunn_box){(corner.x + box[0]) * stride - width / 2,
                            (corner.y + box[1]) * stride - height / 2, width, height};

    for (int i = 0; i < APN_LANDMARKS; i++) {
        face->points[i] = (apunn_point){(corner.x + points[2 * i]) * stride,
                                        (corner.y + points[2 * i + 1]) * stride};
    }
}

static apunn_status decode_grid(const apn_search *search, const apunn_runner *runner,
                                const apn_pass *pass, int grid)
{
    int stride = FINEST_STRIDE << grid;
    size_t columns = (size_t)(pass->width / stride);
    size_t cells = columns * (size_t)(pass->height / stride);

    const float *values[HEADS];
    for (int head = 0; head < HEADS; head++) {
        APN_TRY(apn_finder_output(search->finder, runner, grid * HEADS + head,
                                  cells * heads[head].values, &values[head]));
    }

    /* A score is the root of a product, and nearly every cell fails on the product alone. */
    float threshold = search->threshold;
    float hopeless = threshold * threshold * 0.99F;

    for (size_t cell = 0; cell < cells; cell++) {
        float is_class = values[CLASS][cell];
        float is_object = values[OBJECT][cell];
        if (is_class * is_object < hopeless) {
            continue;
        }

        float score = sqrtf(APN_CLAMP(is_class, 0, 1) * APN_CLAMP(is_object, 0, 1));
        if (score >= threshold) {
            apn_candidate *face;
            APN_TRY(apn_candidates_add(&search->finder->found, &face));
            face->score = score;
            decode_cell(values, cell, columns, (float)stride, face);
        }
    }
    return APUNN_OK;
}

static apunn_status decode(const apn_search *search, const apunn_runner *runner,
                           const apn_pass *pass)
{
    for (int grid = 0; grid < GRIDS; grid++) {
        APN_TRY(decode_grid(search, runner, pass, grid));
    }
    return APUNN_OK;
}

/* OpenCV compares boxes in whole pixels, which decides some close calls between small faces. */
static apunn_box whole_pixels(apunn_box box)
{
    return (apunn_box){truncf(box.x), truncf(box.y), truncf(box.width), truncf(box.height)};
}

static apunn_status find(const apn_search *search)
{
    /* It was trained on faces of about 10 to 300 pixels, but misses many under 30. */
    static const apn_pyramid pyramid = {
        .reliable = 32, .largest = 256, .multiple = 32, .compared = whole_pixels};

    return apn_pyramid_find(&pyramid, apn_scan_begin(search, decode));
}

const apn_model_family apn_yunet = {.name = "yunet",
                                    .networks = 1,
                                    .scanners = 2,
                                    .point_count = APN_LANDMARKS,
                                    .threshold = 0.7F,
                                    .nms = 0.3F,
                                    .order = APUNN_ORDER_BGR,
                                    .filter = APUNN_FILTER_AREA,
                                    .scale = 1,
                                    .recognise = recognise,
                                    .find = find};
