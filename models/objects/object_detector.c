/* The object detector: one look at the picture, a family's decoding, and masks on demand. */
#include "base/float_mode.h"
#include "maps.h"
#include "objects/family.h"
#include "tensors.h"

#include <math.h>
#include <string.h>

enum { USUAL_OBJECTS = 300 };

struct apunn_object_detector {
    apn_viewer viewer;
    apn_candidates found; /* the published ones come first, in the same order */
    apn_buffer objects, keypoints;
    size_t object_count;

    apn_map prototype_map;
    const float *prototypes; /* NULL until the latest frame's first mask */
    apn_buffer converted, mixed;
    apn_enlargement enlargement;
    apunn_mask mask;
};

static const apunn_object_options default_options = {
    .size = sizeof(apunn_object_options), .threshold = -1, .nms = -1, .max_objects = USUAL_OBJECTS};

void apunn_object_defaults(apunn_object_options *options, size_t size)
{
    apn_struct_write(options, size, &default_options, sizeof default_options);
}

static apunn_status open_detector(apunn_context *context, apunn_model *model,
                                  const apunn_overrides *overrides, void *handle)
{
    APN_GUARD_FLOAT_MODE;
    if (!context || !handle) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the context or the detector is NULL");
    }

    apunn_object_detector *detector = apn_alloc(1, sizeof *detector);
    if (!detector) {
        return APUNN_ERROR_MEMORY;
    }

    apn_viewer *viewer = &detector->viewer;
    apunn_status status = apn_describe(model, APUNN_TASK_OBJECTS, overrides, &viewer->description);
    status = status == APUNN_OK ? apn_viewer_open(viewer, context, model) : status;
    if (status != APUNN_OK) {
        apunn_object_detector_close(detector);
        return status;
    }

    *(apunn_object_detector **)handle = detector;
    return APUNN_OK;
}

apunn_status apunn_object_detector_open_model(apunn_context *context, apunn_model *model,
                                              const apunn_overrides *overrides,
                                              apunn_object_detector **detector)
{
    if (detector) {
        *detector = NULL;
    }
    return open_detector(context, model, overrides, detector);
}

apunn_status apunn_object_detector_open(apunn_context *context, const char *model,
                                        const apunn_overrides *overrides,
                                        apunn_object_detector **detector)
{
    if (detector) {
        *detector = NULL;
    }
    return apn_open_named(context, model, overrides, open_detector, detector);
}

void apunn_object_detector_close(apunn_object_detector *detector)
{
    if (detector) {
        apn_viewer_close(&detector->viewer);
        apn_candidates_free(&detector->found);
        apn_buffer_free(&detector->objects);
        apn_buffer_free(&detector->keypoints);
        apn_buffer_free(&detector->converted);
        apn_buffer_free(&detector->mixed);
        apn_enlargement_free(&detector->enlargement);
        apn_free(detector);
    }
}

static apunn_status find_objects(apunn_object_detector *detector,
                                 const apunn_object_options *options)
{
    const apn_viewer *viewer = &detector->viewer;
    const apn_description *description = viewer->description;
    apn_candidates *found = &detector->found;

    if (description->shown.has_masks) {
        APN_TRY(apn_map_of_output(viewer, description->outputs[APN_PROTOTYPES],
                                  &detector->prototype_map));
    }

    apn_decoding decoding = {description,
                             viewer->runner,
                             (float)viewer->width,
                             (float)viewer->height,
                             options->threshold < 0 ? 0.25F : options->threshold,
                             detector->prototype_map.channels,
                             found};
    found->count = 0;
    found->point_count = description->shown.keypoint_count;
    found->value_count = found->point_count + decoding.prototypes;

    /* No two boxes overlap by more than 1, so that only sorts them. */
    float nms = 1;
    APN_TRY(description->object_family->decode(&decoding, &nms));
    return apn_candidates_suppress(
        found, 0, (apn_likeness){options->nms < 0 ? nms : options->nms, APN_OVER_UNION, NULL});
}

static apunn_point inside(const apunn_frame *frame, apunn_point point)
{
    float left = (float)frame->region.x, top = (float)frame->region.y;

    return (apunn_point){fminf(fmaxf(point.x, left), left + (float)frame->region.width),
                         fminf(fmaxf(point.y, top), top + (float)frame->region.height)};
}

static apunn_box clip(const apunn_frame *frame, apunn_box box)
{
    apunn_point first = inside(frame, (apunn_point){box.x, box.y});
    apunn_point last = inside(frame, (apunn_point){box.x + box.width, box.y + box.height});
    return apn_box_between(first.x, first.y, last.x, last.y);
}

static apunn_status publish_objects(apunn_object_detector *detector, int max_objects)
{
    const apn_viewer *viewer = &detector->viewer;
    const apn_candidates *found = &detector->found;
    size_t count = max_objects > 0 ? APN_MIN(found->count, (size_t)max_objects) : found->count;
    size_t points = (size_t)found->point_count;
    size_t room = APN_MAX(count, USUAL_OBJECTS);

    APN_TRY(apn_buffer_reserve(&detector->objects, room, sizeof(apunn_object)));
    APN_TRY(apn_buffer_reserve(&detector->keypoints, room * points + 1, sizeof(apunn_keypoint)));

    for (size_t i = 0; i < count; i++) {
        apn_candidate *object = apn_candidate_at(found, i);
        apunn_keypoint *keypoints = (apunn_keypoint *)detector->keypoints.data + i * points;
        apn_candidate_transform(found, object, &viewer->to_stored);

        for (size_t point = 0; point < points; point++) {
            apunn_point place = inside(&viewer->picture.frame, object->points[point]);
            keypoints[point] =
                (apunn_keypoint){place.x, place.y, apn_candidate_values(found, object)[point]};
        }

        ((apunn_object *)detector->objects.data)[i] =
            (apunn_object){.box = clip(&viewer->picture.frame, object->box),
                           .score = object->score,
                           .index = object->class_index,
                           .label = apn_label_of(&viewer->description->shown, object->class_index),
                           .keypoint_count = found->point_count,
                           .keypoints = points > 0 ? keypoints : NULL};
    }
    detector->object_count = count;
    return APUNN_OK;
}

apunn_status apunn_detect_objects(apunn_object_detector *detector, const apunn_frame *frame,
                                  const apunn_object_options *options, size_t *count)
{
    APN_GUARD_FLOAT_MODE;
    if (!detector || !count) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the detector or the count is NULL");
    }

    *count = detector->object_count = 0;
    detector->prototypes = NULL;

    apunn_object_options ours = default_options;
    APN_TRY(apn_struct_read(&ours, sizeof ours, options, "apunn_object_options"));
    if (!(ours.threshold <= 1 && ours.nms <= 1) || ours.max_objects < 0) {
        return apn_fail(APUNN_ERROR_ARGUMENT,
                        "the threshold (%g) and nms (%g) must be at most 1, and max_objects (%d) 0 "
                        "or more",
                        ours.threshold, ours.nms, ours.max_objects);
    }

    APN_TRY(apn_viewer_look(&detector->viewer, frame));
    APN_TRY(find_objects(detector, &ours));
    APN_TRY(publish_objects(detector, ours.max_objects));
    *count = detector->object_count;
    return APUNN_OK;
}

const apunn_object *apunn_object_detector_object(const apunn_object_detector *detector,
                                                 size_t index)
{
    if (!detector || index >= detector->object_count) {
        return NULL;
    }
    return (const apunn_object *)detector->objects.data + index;
}

/* As in Ultralytics' code, a pixel is in a box if its top left corner in the upright picture is. */
static apunn_status find_pixels_in(const apunn_frame *frame, apunn_box box, apunn_mask *mask)
{
    apunn_transform upright = apunn_frame_upright(frame), stored;
    APN_TRY(apunn_transform_invert(&upright, &stored));

    box = apunn_transform_box(&upright, box);
    box = apn_box_between(ceilf(box.x), ceilf(box.y), ceilf(box.x + box.width),
                          ceilf(box.y + box.height));
    box = clip(frame, apunn_transform_box(&stored, box));
    *mask = (apunn_mask){(int)box.x, (int)box.y, (int)box.width, (int)box.height, NULL, 0};
    return APUNN_OK;
}

/* The range of a map's pixels that some neighbours reach, in their part of a pixel's index. */
typedef struct reach {
    size_t first, last, step;
} reach;

static reach reach_of(const apn_neighbours *neighbours, int count, size_t step)
{
    apn_neighbours one = neighbours[0], other = neighbours[count - 1];
    return (reach){APN_MIN(one.first, other.first), APN_MAX(one.second, other.second), step};
}

/* Only as much of the map as the mask is stretched from. */
static void mix_prototypes(const apunn_object_detector *detector, const float *weights)
{
    const apn_map *map = &detector->prototype_map;
    size_t width = (size_t)map->width, channels = (size_t)map->channels;
    size_t pixel_step = map->channels_last ? channels : 1;
    size_t channel_step = map->channels_last ? 1 : width * (size_t)map->height;
    bool is_turned = detector->viewer.to_stored.m[0] == 0;
    reach across =
        reach_of(detector->enlargement.columns, detector->mask.width, is_turned ? width : 1);
    reach down = reach_of(detector->enlargement.rows, detector->mask.height, is_turned ? 1 : width);

    for (size_t row = down.first; row <= down.last; row += down.step) {
        for (size_t column = across.first; column <= across.last; column += across.step) {
            const float *values = detector->prototypes + (row + column) * pixel_step;
            float sum = 0;

            for (size_t i = 0; i < channels; i++) {
                sum += weights[i] * values[i * channel_step];
            }
            ((float *)detector->mixed.data)[row + column] = sum;
        }
    }
}

static apunn_status make_mask(apunn_object_detector *detector, size_t index)
{
    const apn_viewer *viewer = &detector->viewer;
    const apn_map *map = &detector->prototype_map;
    size_t area = (size_t)map->width * (size_t)map->height;
    apunn_mask *mask = &detector->mask;

    if (!detector->prototypes) {
        APN_TRY(apn_output_floats(viewer->runner, viewer->description->outputs[APN_PROTOTYPES],
                                  area * (size_t)map->channels, &detector->converted,
                                  &detector->prototypes));
    }

    APN_TRY(find_pixels_in(&viewer->picture.frame,
                           apunn_object_detector_object(detector, index)->box, mask));
    APN_TRY(apn_buffer_reserve(&detector->mixed, area, sizeof(float)));
    APN_TRY(apn_enlargement_open(&detector->enlargement, viewer, map, mask));
    if (mask->width == 0 || mask->height == 0) {
        return APUNN_OK;
    }

    const apn_candidates *found = &detector->found;
    mix_prototypes(detector, apn_candidate_values(found, apn_candidate_at(found, index)) +
                                 found->point_count);

    const apn_enlargement *enlargement = &detector->enlargement;
    uint8_t *pixel = enlargement->pixels.data;
    for (int y = 0; y < mask->height; y++) {
        for (int x = 0; x < mask->width; x++) {
            float logit =
                apn_between(detector->mixed.data, 1, enlargement->columns[x], enlargement->rows[y]);
            *pixel++ = logit > 0 ? 255 : 0;
        }
    }
    return APUNN_OK;
}

apunn_status apunn_object_detector_mask(apunn_object_detector *detector, size_t index,
                                        const apunn_mask **mask)
{
    APN_GUARD_FLOAT_MODE;
    if (mask) {
        *mask = NULL;
    }
    if (!mask || !apunn_object_detector_object(detector, index)) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the mask is NULL, or there is no object %zu", index);
    }
    if (!detector->viewer.description->shown.has_masks) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED, "the model gives no masks");
    }

    APN_TRY(make_mask(detector, index));
    *mask = &detector->mask;
    return APUNN_OK;
}

const apunn_description *apunn_object_detector_description(const apunn_object_detector *detector)
{
    return detector ? &detector->viewer.description->shown : NULL;
}

apunn_runner *apunn_object_detector_runner(apunn_object_detector *detector)
{
    return detector ? detector->viewer.runner : NULL;
}
