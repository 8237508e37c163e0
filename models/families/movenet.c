/* MoveNet: 17 keypoints as y, x and a score, in shares of the input. The model for one person gives
 * those alone. The one for several adds a box and a score to each of its six rows. */
#include "objects/family.h"

#include <math.h>

enum { TABLE };
enum { KEYPOINTS = 17, POINT_VALUES = 3 * KEYPOINTS, WITH_BOX = POINT_VALUES + 5, PEOPLE = 6 };

/* A lone person's box holds the keypoints that score at least this, as in its authors' cropping. */
static const float seen_score = 0.2F;

static bool recognise(const apunn_model *model, apn_description *description)
{
    static const char *const labels[] = {"person"};
    const apunn_tensor *table = apunn_model_output(model, 0);
    apunn_description *shown = &description->shown;
    int64_t rows = apn_size_from_end(table, 1);
    int64_t columns = apn_size_from_end(table, 0);

    description->variant = columns == WITH_BOX ? WITH_BOX : POINT_VALUES;
    shown->class_count = 1;
    shown->keypoint_count = KEYPOINTS;
    shown->labels = labels;
    shown->label_count = 1;
    shown->labels_origin = APUNN_ORIGIN_FAMILY;

    return apunn_model_output_count(model) == 1 &&
           ((table->rank == 4 && rows == KEYPOINTS && columns == 3 && table->shape[1] <= 1) ||
            (table->rank == 3 && rows == PEOPLE && columns == WITH_BOX));
}

/* Adds what the model for several people has: top, left, bottom, right and a score. */
static void add_box(float values[WITH_BOX])
{
    float *box = values + POINT_VALUES;
    float least = 0;

    for (const float *point = values; point < box; point += 3) {
        least = fmaxf(least, fminf(point[2], seen_score));
    }

    box[0] = box[1] = INFINITY;
    box[2] = box[3] = -INFINITY;
    box[4] = 0;
    for (const float *point = values; point < box; point += 3) {
        for (int axis = 0; axis < 2 && point[2] >= least; axis++) {
            box[axis] = fminf(box[axis], point[axis]);
            box[axis + 2] = fmaxf(box[axis + 2], point[axis]);
        }
        box[4] += point[2] / KEYPOINTS;
    }
}

static apunn_status decode(const apn_decoding *decoding, float *nms)
{
    float width = decoding->width, height = decoding->height;
    apn_table table;

    (void)nms;
    APN_TRY(apn_table_of(apn_decoded_output(decoding, TABLE), decoding->description->variant, false,
                         &table));

    for (size_t row = 0; row < table.rows; row++) {
        float values[WITH_BOX];
        const float *box = values + POINT_VALUES;
        apn_candidate *person;

        apn_table_read(&table, row, 0, table.columns, values);
        if (table.columns < WITH_BOX) {
            add_box(values);
        }

        APN_TRY(apn_add_object(
            decoding,
            apn_box_between(box[1] * width, box[0] * height, box[3] * width, box[2] * height),
            box[4], 0, &person));
        for (int i = 0; person && i < KEYPOINTS; i++) {
            person->points[i] = (apunn_point){values[3 * i + 1] * width, values[3 * i] * height};
            apn_candidate_values(decoding->found, person)[i] = values[3 * i + 2];
        }
    }
    return APUNN_OK;
}

const apn_object_family apn_movenet = {.name = "movenet",
                                       .preprocessing = &apn_plain_pixels,
                                       .fit = APUNN_FIT_LETTERBOX,
                                       .side = 256,
                                       .recognise = recognise,
                                       .decode = decode};
