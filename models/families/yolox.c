/* YOLOX: a row for each cell of its grids, with a box, a score for any object, and one for each
 * class. Most exports leave the box as an offset from the cell and the logarithm of a size. */
#include "description/carried.h"
#include "objects/family.h"

#include <math.h>

enum { TABLE };
enum { OBJECTNESS = 4, FIRST_CLASS = 5, COCO_CLASSES = 80 };

/* Other YOLOs have such a table too. Where no metadata tells them apart, their operators do: v5
 * squares its sizes, v6 enlarges by a transposed convolution, and v8 has a softmax. */
static bool recognise(const apunn_model *model, apn_description *description)
{
    const apunn_tensor *table = apunn_model_output(model, 0);
    const apn_declared *input = &description->declared;
    int64_t rows = apn_size_from_end(table, 1);
    int64_t classes = apn_size_from_end(table, 0) - FIRST_CLASS;
    bool is_plain_v8 = description->carried_classes > 0
                           ? classes + 1 == (int64_t)description->carried_classes
                           : classes + 1 == COCO_CLASSES;

    if (apunn_model_output_count(model) != 1 || table->rank != 3 || classes < 1 || is_plain_v8 ||
        apn_is_from_ultralytics(model) || apn_has_operator(model, "Pow", "POW") ||
        apn_has_operator(model, "ConvTranspose", "TRANSPOSE_CONV") ||
        apn_has_operator(model, "Softmax", "SOFTMAX")) {
        return false;
    }

    description->shown.is_top_left = 1;
    description->shown.order = APUNN_ORDER_BGR;
    description->shown.class_count = (size_t)classes;
    if (rows < 0) {
        return classes == COCO_CLASSES;
    }
    return apn_finest_stride(rows, input->width, input->height) > 0;
}

static apunn_box box_of_cell(const apn_decoding *decoding, int stride, size_t cell,
                             const float values[4])
{
    for (;; stride *= 2) {
        size_t columns = (size_t)APN_DIVIDE_UP((int)decoding->width, stride);
        size_t rows = (size_t)APN_DIVIDE_UP((int)decoding->height, stride);
        size_t row = cell / columns;

        if (row < rows) {
            float unit = (float)stride;
            return apn_box_around(((float)(cell % columns) + values[0]) * unit,
                                  ((float)row + values[1]) * unit, expf(values[2]) * unit,
                                  expf(values[3]) * unit);
        }
        cell -= columns * rows;
    }
}

static apunn_status decode(const apn_decoding *decoding, float *nms)
{
    size_t classes = decoding->description->shown.class_count;
    apn_table table;
    APN_TRY(
        apn_table_of(apn_decoded_output(decoding, TABLE), FIRST_CLASS + classes, false, &table));

    int stride =
        apn_finest_stride((int64_t)table.rows, (int)decoding->width, (int)decoding->height);
    if (stride == 0) {
        return apn_fail(APUNN_ERROR_SHAPE, "the model's %zu rows are not YOLOX's", table.rows);
    }

    /* An offset is a few cells, and the last cell's centre is most of the width. */
    bool is_decoded = apn_table_largest(&table, 0) > decoding->width / 4;
    apn_sieve sieve = {&table, OBJECTNESS, 1, decoding->threshold, 0, {0}};

    for (size_t row; apn_sieve_next(&sieve, &row);) {
        float values[FIRST_CLASS];
        int best;
        apn_table_read(&table, row, 0, FIRST_CLASS, values);

        float score = values[OBJECTNESS] * apn_table_best(&table, row, FIRST_CLASS, classes, &best);
        apunn_box box = is_decoded ? apn_box_around(values[0], values[1], values[2], values[3])
                                   : box_of_cell(decoding, stride, row, values);
        APN_TRY(apn_add_object(decoding, box, score, (float)best, NULL));
    }

    *nms = 0.45F;
    return APUNN_OK;
}

const apn_object_family apn_yolox = {.name = "yolox",
                                     .preprocessing = &apn_plain_pixels,
                                     .fit = APUNN_FIT_LETTERBOX,
                                     .filter = APUNN_FILTER_LINEAR,
                                     .fill = APN_YOLO_FILL,
                                     .side = 640,
                                     .recognise = recognise,
                                     .decode = decode};
