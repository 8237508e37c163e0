/* TensorFlow's SSD and EfficientDet with their post-processing: lists of boxes, classes and scores,
 * and their length. A box is its top, left, bottom and right, as shares of the input. */
#include "description/carried.h"
#include "objects/family.h"

#include <math.h>
#include <stdlib.h>

enum { BOXES, CLASSES, SCORES };

/* The description's variant is the index of the output that gives the length, and one; or 0. */

/* The longest side that TensorFlow's detectors resize a picture to, inside their graph. */
enum { LONGEST_SIDE = 1536 };

static bool find_by_names(const apunn_model *model, apn_description *description)
{
    size_t *outputs = description->outputs;

    outputs[BOXES] = apn_output_called(model, "detection_boxes");
    outputs[CLASSES] = apn_output_called(model, "detection_classes");
    outputs[SCORES] = apn_output_called(model, "detection_scores");
    description->variant = (unsigned)(apn_output_called(model, "num_detections") + 1);
    return outputs[BOXES] != SIZE_MAX && outputs[CLASSES] != SIZE_MAX &&
           outputs[SCORES] != SIZE_MAX;
}

/* TensorFlow 1 gives boxes, classes, scores and length, and 2 scores, boxes, length and classes.
 * Any states follow them. */
static bool find_by_shapes(const apunn_model *model, apn_description *description)
{
    size_t *outputs = description->outputs;
    size_t lists[2], list_count = 0;

    outputs[BOXES] = SIZE_MAX;
    description->variant = 0;
    for (size_t i = 0; i < apunn_model_output_count(model); i++) {
        const apunn_tensor *output = apunn_model_output(model, i);

        if (output->rank == 3 && output->shape[2] == 4) {
            outputs[BOXES] = i;
        } else if (output->rank == 1 || output->rank == 0) {
            description->variant = (unsigned)i + 1;
        } else if (output->rank == 2 && list_count < 2) {
            lists[list_count++] = i;
        }
    }
    if (outputs[BOXES] == SIZE_MAX || list_count != 2 || !description->variant) {
        return false;
    }

    outputs[CLASSES] = lists[outputs[BOXES] != 0];
    outputs[SCORES] = lists[outputs[BOXES] == 0];
    return true;
}

static bool recognise(const apunn_model *model, apn_description *description)
{
    static const char post_process[] = "TFLite_Detection_PostProcess";
    apunn_description *shown = &description->shown;
    bool is_lite = apn_has_operator(model, post_process, post_process) ||
                   apn_output_called(model, post_process) != SIZE_MAX;

    description->longest_side = LONGEST_SIDE;
    if (!is_lite && find_by_names(model, description)) {
        apn_describe_preprocessing(shown, &apn_plain_pixels, APUNN_ORIGIN_FAMILY);
        description->background = APN_BACKGROUND_IS_ZERO;
        return true;
    }

    /* Its quantised inputs take the pixels as they are. */
    if (description->input_scale != 0) {
        shown->normalization_origin = APUNN_ORIGIN_DEFAULT;
    }
    description->background = APN_BACKGROUND_IS_NO_CLASS;
    description->scored_classes = strtoul(apn_carried(model, "num_classes"), NULL, 10);

    /* Other detectors have such outputs too, but their channels first. */
    return (is_lite || description->declared.channels_last) && find_by_shapes(model, description);
}

static bool has_fractions(const apn_table *list, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        float value = apn_table_at(list, i, 0);
        if (value != floorf(value)) {
            return true;
        }
    }
    return false;
}

static apunn_status decode(const apn_decoding *decoding, float *nms)
{
    apn_table boxes, classes, scores, length;
    (void)nms;
    APN_TRY(apn_table_of(apn_decoded_output(decoding, BOXES), 4, false, &boxes));
    APN_TRY(apn_table_of(apn_decoded_output(decoding, CLASSES), 1, false, &classes));
    APN_TRY(apn_table_of(apn_decoded_output(decoding, SCORES), 1, false, &scores));

    size_t count = APN_MIN(boxes.rows, APN_MIN(classes.rows, scores.rows));
    if (decoding->description->variant) {
        const apunn_tensor *output =
            apunn_runner_output(decoding->runner, decoding->description->variant - 1);
        APN_TRY(apn_table_of(output, 1, false, &length));
        count = (size_t)fminf((float)count, fmaxf(apn_table_largest(&length, 0), 0));
    }

    /* Converters shuffle the outputs, and only their values are sure to tell these two apart. */
    bool is_swapped = has_fractions(&classes, count) && !has_fractions(&scores, count);

    for (size_t i = 0; i < count; i++) {
        float sides[4];
        apn_table_read(&boxes, i, 0, 4, sides);

        apunn_box box = apn_box_between(sides[1] * decoding->width, sides[0] * decoding->height,
                                        sides[3] * decoding->width, sides[2] * decoding->height);
        APN_TRY(apn_add_object(decoding, box, apn_table_at(is_swapped ? &classes : &scores, i, 0),
                               apn_table_at(is_swapped ? &scores : &classes, i, 0), NULL));
    }
    return APUNN_OK;
}

const apn_object_family apn_ssd = {
    .name = "ssd", .preprocessing = &apn_centred_pixels, .recognise = recognise, .decode = decode};
