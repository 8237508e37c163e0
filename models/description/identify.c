/* Tells a model's task from its family, its metadata or the shape of its outputs. */
#include "carried.h"
#include "detector.h"
#include "maps.h"
#include "objects/family.h"

#include <string.h>

/* Each is defined by a file in families/. The first that recognises a model has it. */
#define FAMILIES(X) X(apn_movenet) X(apn_ssd) X(apn_listed) X(apn_rtdetr) X(apn_yolox) X(apn_yolo)

#define DECLARE(family) extern const apn_object_family family;
#define ADDRESS(family) &(family),
FAMILIES(DECLARE)
static const apn_object_family *const families[] = {FAMILIES(ADDRESS)};

/* A segmenter's map has at least one pixel for so many of its input's, along a side. */
enum { COARSEST_MAP = 8 };

/* The sides of inputs that a model leaves open, and the largest of a usual face embedder. */
enum { CLASSIFIER_SIDE = 224, FACE_SIDE = 112, SEGMENTER_SIDE = 512, LARGEST_FACE_SIDE = 160 };

static const struct {
    const char *name, *command, *model, *refusal;
} tasks[] = {
    [APUNN_TASK_AUTO] = {"unknown", "", "", ""},
    [APUNN_TASK_DETECT] = {"detect", "detect", "a face detector", "not a known face detector"},
    [APUNN_TASK_CLASSIFY] = {"classify", "classify", "a classifier", "not a classifier"},
    [APUNN_TASK_EMBED] = {"embed", "embed", "a face embedder", "not an embedder"},
    [APUNN_TASK_EMBED_WHOLE] = {"embed", "embed --whole", "an embedder", "not an embedder"},
    [APUNN_TASK_OBJECTS] = {"objects", "objects", "an object detector",
                            "not a known object detector"},
    [APUNN_TASK_SEGMENT] = {"segment", "segment", "a segmenter", "not a segmenter"},
};

const char *apunn_task_name(apunn_task task)
{
    return tasks[(unsigned)task < APN_COUNT(tasks) ? task : APUNN_TASK_AUTO].name;
}

static void settle_task(apn_description *description, apunn_task task, apunn_origin origin)
{
    description->shown.task = task;
    description->shown.task_origin = origin;
}

static void fill_open_sides(apunn_description *shown, int side)
{
    shown->width = shown->width ? shown->width : side;
    shown->height = shown->height ? shown->height : side;
}

static bool find_object_family(const apunn_model *model, apn_description *description)
{
    for (size_t i = 0; i < APN_COUNT(families); i++) {
        const apn_object_family *family = families[i];
        apn_description trial = *description;

        trial.object_family = family;
        trial.filter = family->filter;
        trial.shown.family = family->name;
        trial.shown.fit = family->fit;
        trial.shown.fill = family->fill;
        fill_open_sides(&trial.shown, family->side);
        apn_describe_preprocessing(&trial.shown, family->preprocessing, APUNN_ORIGIN_FAMILY);

        if (family->recognise(model, &trial)) {
            *description = trial;
            settle_task(description, APUNN_TASK_OBJECTS, APUNN_ORIGIN_FAMILY);
            return true;
        }
    }
    return false;
}

static bool find_face_family(const apunn_model *model, apn_description *description)
{
    const apn_model_family *family = apn_face_family_of(model);
    if (!family) {
        return false;
    }

    apn_preprocessing preprocessing = {family->order,
                                       {family->mean, family->mean, family->mean},
                                       {family->scale, family->scale, family->scale}};
    apn_describe_preprocessing(&description->shown, &preprocessing, APUNN_ORIGIN_FAMILY);
    description->shown.family = family->name;
    description->shown.keypoint_count = family->point_count;
    settle_task(description, APUNN_TASK_DETECT, APUNN_ORIGIN_FAMILY);
    return true;
}

/* 0 for an output that is not declared as one vector for each picture of a batch. */
static size_t vector_length(const apunn_model *model, size_t index)
{
    const apunn_tensor *output = apunn_model_output(model, index);
    const apunn_tensor *input = apunn_model_input(model, 0);
    int64_t batch = input->rank == 4 ? input->shape[0] : 1;
    int64_t length = 1;

    for (int axis = 0; axis < output->rank; axis++) {
        int64_t size = output->shape[axis];
        if (axis == 0 && output->rank > 1 && (size < 0 || size == batch)) {
            continue;
        }
        if (size <= 0 || (size > 1 && length > 1)) {
            return 0;
        }
        length *= size;
    }
    return output->rank >= 0 ? (size_t)length : 0;
}

static bool find_declared_map(const apunn_model *model, const apn_description *description,
                              size_t index, apn_map *map)
{
    const apn_declared *input = &description->declared;
    return vector_length(model, index) == 0 &&
           apn_map_of(apunn_model_output(model, index), input->width, input->height,
                      input->channels_last, map);
}

static bool looks_like_mask(const apunn_model *model, const apn_description *description,
                            size_t index)
{
    const apunn_tensor *output = apunn_model_output(model, index);
    const apn_declared *input = &description->declared;
    apn_map map;

    if (output->rank < 3 || !find_declared_map(model, description, index, &map)) {
        return false;
    }
    if (map.width == 0 || map.height == 0 || input->width == 0 || input->height == 0) {
        return map.width == 0 && map.height == 0 &&
               (output->rank == 4 || apn_holds_classes(output));
    }
    return map.width <= input->width && map.width >= input->width / COARSEST_MAP &&
           map.height <= input->height && map.height >= input->height / COARSEST_MAP &&
           apn_has_proportions(map.width, map.height, input->width, input->height);
}

/* Embeddings have round lengths, and a classifier's seldom is one. */
static void guess_task(const apunn_model *model, apn_description *description)
{
    size_t length = vector_length(model, 0);
    int side = APN_MAX(description->declared.width, description->declared.height);
    apunn_task embedding =
        side > 0 && side <= LARGEST_FACE_SIDE ? APUNN_TASK_EMBED : APUNN_TASK_EMBED_WHOLE;

    if (apn_carries(model, "task", "depth") || apn_carries(model, "task", "obb")) {
        return;
    }

    if (length == 0) {
        bool is_said =
            apn_carries(model, "task", "segment") || apn_carries(model, "task", "semantic");
        if (is_said || looks_like_mask(model, description, 0)) {
            settle_task(description, APUNN_TASK_SEGMENT,
                        is_said ? APUNN_ORIGIN_CARRIED : APUNN_ORIGIN_GRAPH);
        }
    } else if (apn_carries(model, "task", "embed")) {
        settle_task(description, embedding, APUNN_ORIGIN_CARRIED);
    } else if (apn_carries(model, "task", "classify") || description->carried_classes == length) {
        settle_task(description, APUNN_TASK_CLASSIFY, APUNN_ORIGIN_CARRIED);
    } else if (apunn_model_scores(model, 0) == APUNN_SCORES_PROBABILITIES) {
        settle_task(description, APUNN_TASK_CLASSIFY, APUNN_ORIGIN_GRAPH);
    } else if (apunn_model_output_count(model) == 1) {
        settle_task(description,
                    length >= 128 && length % 64 == 0 ? embedding : APUNN_TASK_CLASSIFY,
                    APUNN_ORIGIN_GRAPH);
    }
}

static bool gives_vector(apunn_task task)
{
    return task == APUNN_TASK_CLASSIFY || task == APUNN_TASK_EMBED ||
           task == APUNN_TASK_EMBED_WHOLE;
}

apunn_status apn_check_task(const apunn_description *description, apunn_task asked)
{
    apunn_task found = description->task;

    if (found == APUNN_TASK_AUTO || found == asked ||
        (gives_vector(asked) && gives_vector(found)) ||
        (asked == APUNN_TASK_SEGMENT && description->has_masks)) {
        return APUNN_OK;
    }

    bool is_map = gives_vector(asked) && found == APUNN_TASK_SEGMENT;
    return apn_fail(APUNN_ERROR_UNSUPPORTED, "%s: it %s %s, for `apunn %s`",
                    is_map ? "the model gives a map, not one vector" : tasks[asked].refusal,
                    description->task_origin == APUNN_ORIGIN_GRAPH ? "looks like" : "is",
                    tasks[found].model, tasks[found].command);
}

static apunn_status check_asked(const apunn_model *model, const apn_description *description)
{
    apunn_task asked = description->asked;

    if (asked == APUNN_TASK_AUTO) {
        return APUNN_OK;
    }
    if (description->shown.task != APUNN_TASK_AUTO) {
        return apn_check_task(&description->shown, asked);
    }

    if (apn_carries(model, "task", "obb")) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED,
                        "the model gives oriented boxes, which are not decoded: use `apunn run`");
    }
    if (asked == APUNN_TASK_DETECT || asked == APUNN_TASK_OBJECTS) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED,
                        "%s: the outputs are not those of %s; `apunn run` gives them as they are",
                        tasks[asked].refusal,
                        asked == APUNN_TASK_DETECT ? "YuNet, SCRFD or UltraFace"
                                                   : "YOLO, YOLOX, SSD, DETR or MoveNet");
    }
    return APUNN_OK;
}

/* A mask may follow other results, such as landmarks or a class. */
static size_t first_mask(const apunn_model *model, const apn_description *description)
{
    for (size_t i = 0; i < apunn_model_output_count(model); i++) {
        if (apunn_model_output(model, i)->rank < 0 || looks_like_mask(model, description, i)) {
            return i;
        }
    }
    return 0;
}

static void complete_segmenter(const apunn_model *model, apn_description *description)
{
    apunn_description *shown = &description->shown;

    if (shown->has_masks) {
        shown->class_count += shown->class_count > 0;
        description->background = APN_BACKGROUND_IS_ZERO;
        return;
    }

    size_t index = description->outputs[0] = first_mask(model, description);
    apn_map map;

    if (find_declared_map(model, description, index, &map) &&
        !apn_may_be_classes(model, apunn_model_output(model, index), &map)) {
        shown->class_count = map.channels == 1 ? 2 : (size_t)map.channels;
        description->background = map.channels == 1 ? APN_BACKGROUND_IS_ZERO : APN_AS_LISTED;
    }
    if (apn_is_from_ultralytics(model)) {
        shown->fit = APUNN_FIT_LETTERBOX;
        shown->fill = APN_YOLO_FILL;
    }
    fill_open_sides(shown, SEGMENTER_SIDE);
}

static void complete_classifier(const apunn_model *model, apunn_description *shown)
{
    float carried = 0;
    bool is_carried =
        apn_carried_numbers(model, "crop_fraction", &carried, 1) && carried > 0 && carried <= 1;

    shown->class_count = vector_length(model, 0);
    shown->fit = APUNN_FIT_CENTER_CROP;
    shown->crop_fraction = is_carried ? carried : apn_is_from_ultralytics(model) ? 1 : 0.875F;
    fill_open_sides(shown, CLASSIFIER_SIDE);
}

/* A transformer's pooled vector follows its tokens. */
static size_t first_vector(const apunn_model *model)
{
    for (size_t i = 0; i < apunn_model_output_count(model); i++) {
        if (apunn_model_output(model, i)->rank <= 2 || vector_length(model, i) > 0) {
            return i;
        }
    }
    return 0;
}

/* The most usual preprocessing for a task. TFLite's models come from TensorFlow's and Keras's. */
static const apn_preprocessing *usual_preprocessing(const apunn_model *model,
                                                    const apunn_description *shown)
{
    bool is_face = shown->task == APUNN_TASK_EMBED ||
                   (shown->task == APUNN_TASK_EMBED_WHOLE && shown->width <= LARGEST_FACE_SIDE);

    if (is_face) {
        return &apn_signed_pixels;
    }
    if (shown->task == APUNN_TASK_AUTO) {
        return &apn_unit_pixels;
    }
    return apn_is_from_tflite(model) ? &apn_centred_pixels : &apn_imagenet_pixels;
}

static void complete_task(const apunn_model *model, apn_description *description)
{
    apunn_description *shown = &description->shown;

    if (shown->task == APUNN_TASK_SEGMENT) {
        complete_segmenter(model, description);
    } else if (shown->task == APUNN_TASK_CLASSIFY) {
        complete_classifier(model, shown);
    } else if (shown->task == APUNN_TASK_EMBED) {
        fill_open_sides(shown, shown->width ? shown->width : FACE_SIDE);
    } else if (shown->task == APUNN_TASK_EMBED_WHOLE) {
        description->outputs[0] = first_vector(model);
        fill_open_sides(shown, CLASSIFIER_SIDE);
    }

    if (!shown->family) {
        /* YOLOv5's classifiers, which name no task, take ImageNet's values. */
        bool is_ultralytics = apn_is_from_ultralytics(model) && !apn_carries(model, "task", "");
        apn_describe_preprocessing(
            shown, is_ultralytics ? &apn_unit_pixels : usual_preprocessing(model, shown),
            is_ultralytics ? APUNN_ORIGIN_FAMILY : APUNN_ORIGIN_DEFAULT);
    }
}

apunn_status apn_identify(const apunn_model *model, apn_description *description)
{
    bool has_output = apunn_model_output_count(model) > 0;

    if (has_output && !find_object_family(model, description) &&
        !find_face_family(model, description)) {
        guess_task(model, description);
    }
    APN_TRY(check_asked(model, description));

    if (description->asked != APUNN_TASK_AUTO && description->asked != description->shown.task) {
        if (!has_output) {
            return apn_fail(APUNN_ERROR_UNSUPPORTED, "the model has no output");
        }
        settle_task(description, description->asked, APUNN_ORIGIN_GIVEN);
    }
    complete_task(model, description);
    return APUNN_OK;
}
