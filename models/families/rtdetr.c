/* Ultralytics' RT-DETR: a row for each query, with a centre and a size as shares of the input. Then
 * older exports give a score for each class, and newer ones a score and a class. */
#include "description/carried.h"
#include "objects/family.h"

#include <string.h>

enum { TABLE };
enum { BOX_VALUES = 4 };

/* The description's variant: the metadata names the head, as only the newer exports' does. */
enum { NAMES_HEAD = 1 };

static bool recognise(const apunn_model *model, apn_description *description)
{
    const char *text = apn_carried(model, "description");

    description->variant = apn_carries(model, "head", "RTDETRDecoder") ? NAMES_HEAD : 0;
    description->shown.class_count = description->carried_classes;
    return apn_is_from_ultralytics(model) &&
           (description->variant || strcasestr(text, "rtdetr") || strcasestr(text, "rt-detr"));
}

static apunn_status decode(const apn_decoding *decoding, float *nms)
{
    const apn_description *description = decoding->description;
    const apunn_tensor *output = apn_decoded_output(decoding, TABLE);
    int64_t scores = apn_size_from_end(output, 0) - BOX_VALUES;
    bool is_listed = scores == 2 && (description->variant || description->carried_classes != 2);
    apn_table table;

    (void)nms;
    APN_TRY(apn_table_of(output, scores < 1 ? 0 : (size_t)scores + BOX_VALUES, false, &table));

    for (size_t row = 0; row < table.rows; row++) {
        float box[BOX_VALUES];
        int best;
        float score =
            apn_table_best(&table, row, BOX_VALUES, is_listed ? 1 : (size_t)scores, &best);

        apn_table_read(&table, row, 0, BOX_VALUES, box);
        APN_TRY(apn_add_object(
            decoding,
            apn_box_around(box[0] * decoding->width, box[1] * decoding->height,
                           box[2] * decoding->width, box[3] * decoding->height),
            score, is_listed ? apn_table_at(&table, row, BOX_VALUES + 1) : (float)best, NULL));
    }
    return APUNN_OK;
}

const apn_object_family apn_rtdetr = {.name = "rtdetr",
                                      .preprocessing = &apn_unit_pixels,
                                      .side = 640,
                                      .recognise = recognise,
                                      .decode = decode};
