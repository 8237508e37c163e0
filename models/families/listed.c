/* Detectors from PyTorch that end in lists of boxes, labels and scores, with corners in the input's
 * pixels: torchvision's, and the exports of RT-DETR, D-FINE and DEIM. */
#include "objects/family.h"
#include "tensors.h"

enum { BOXES, LABELS, SCORES };

/* The longest side that torchvision's detectors resize a picture to, inside their graph. */
enum { LONGEST_SIDE = 1333, USUAL_SIDE = 640 };

static bool is_complete(const size_t outputs[APN_MOST_ROLES])
{
    return outputs[BOXES] != SIZE_MAX && outputs[LABELS] != SIZE_MAX && outputs[SCORES] != SIZE_MAX;
}

/* Unless it is told names, PyTorch numbers its outputs. Masks or keypoints may follow the three. */
static void find_by_shapes(const apunn_model *model, size_t outputs[APN_MOST_ROLES])
{
    outputs[BOXES] = outputs[LABELS] = outputs[SCORES] = SIZE_MAX;

    for (size_t i = 0; i < APN_MIN(apunn_model_output_count(model), APN_MOST_ROLES); i++) {
        const apunn_tensor *output = apunn_model_output(model, i);
        bool is_boxes = output->rank >= 2 && output->rank <= 3 && apn_size_from_end(output, 0) == 4;

        if (is_boxes || output->rank == 1 || output->rank == 2) {
            outputs[apn_holds_classes(output) ? LABELS : is_boxes ? BOXES : SCORES] = i;
        }
    }
}

static bool recognise(const apunn_model *model, apn_description *description)
{
    apunn_description *shown = &description->shown;
    size_t *outputs = description->outputs;

    outputs[BOXES] = apn_output_called(model, "boxes bboxes");
    outputs[LABELS] = apn_output_called(model, "labels classes");
    outputs[SCORES] = apn_output_called(model, "scores");
    if (!is_complete(outputs)) {
        find_by_shapes(model, outputs);
    }
    if (!is_complete(outputs)) {
        return false;
    }

    if (apunn_model_input_count(model) > 1) {
        shown->family = "detr";
        shown->width = shown->width ? shown->width : USUAL_SIDE;
        shown->height = shown->height ? shown->height : USUAL_SIDE;
    } else if (apunn_model_output(model, outputs[BOXES])->rank == 2) {
        shown->family = "torchvision";
        description->background = APN_BACKGROUND_IS_ZERO;
    } else {
        shown->normalization_origin = APUNN_ORIGIN_DEFAULT;
    }
    description->longest_side = LONGEST_SIDE;
    return true;
}

static apunn_status decode(const apn_decoding *decoding, float *nms)
{
    apn_table boxes, labels, scores;
    (void)nms;
    APN_TRY(apn_table_of(apn_decoded_output(decoding, BOXES), 4, false, &boxes));
    APN_TRY(apn_table_of(apn_decoded_output(decoding, LABELS), 1, false, &labels));
    APN_TRY(apn_table_of(apn_decoded_output(decoding, SCORES), 1, false, &scores));

    if (labels.rows != boxes.rows || scores.rows != boxes.rows) {
        return apn_fail(APUNN_ERROR_SHAPE, "the model gives %zu boxes, %zu labels and %zu scores",
                        boxes.rows, labels.rows, scores.rows);
    }

    bool has_shares = apn_table_has_shares(&boxes, 2);
    float across = has_shares ? decoding->width : 1;
    float down = has_shares ? decoding->height : 1;

    for (size_t i = 0; i < boxes.rows; i++) {
        float sides[4];
        apn_table_read(&boxes, i, 0, 4, sides);

        apunn_box box =
            apn_box_between(sides[0] * across, sides[1] * down, sides[2] * across, sides[3] * down);
        APN_TRY(apn_add_object(decoding, box, apn_table_at(&scores, i, 0),
                               apn_table_at(&labels, i, 0), NULL));
    }
    return APUNN_OK;
}

const apn_object_family apn_listed = {
    .name = "listed", .preprocessing = &apn_unit_pixels, .recognise = recognise, .decode = decode};
