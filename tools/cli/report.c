/* Writes faces, tracks and objects as JSON, in the pixels of the upright picture. */
#include "report.h"

#include <stdio.h>

cJSON *report_begin(const char *image, int64_t frame)
{
    cJSON *line = cJSON_CreateObject();

    json_add_text(line, "image", image);
    if (frame >= 0) {
        json_add_number(line, "frame", (double)frame, 0);
    }
    return line;
}

void report_size(cJSON *line, int width, int height)
{
    json_add_number(line, "width", width, 0);
    json_add_number(line, "height", height, 0);
}

static cJSON *add_point(cJSON *parent, const char *key, apunn_point point)
{
    cJSON *array = json_add(parent, key, cJSON_CreateArray());

    json_add_number(array, NULL, point.x, 2);
    json_add_number(array, NULL, point.y, 2);
    return array;
}

static void add_box(cJSON *object, apunn_box stored, float score, const apunn_transform *upright)
{
    apunn_box box = apunn_transform_box(upright, stored);
    cJSON *array = add_point(object, "box", (apunn_point){box.x, box.y});

    json_add_number(array, NULL, box.width, 2);
    json_add_number(array, NULL, box.height, 2);
    json_add_number(object, "score", score, 4);
}

static void add_face(cJSON *object, const apunn_face *face, const apunn_transform *upright)
{
    add_box(object, face->box, face->score, upright);

    cJSON *landmarks = json_add(object, "landmarks", cJSON_CreateArray());
    for (int i = 0; i < face->landmark_count; i++) {
        add_point(landmarks, NULL, apunn_transform_point(upright, face->landmarks[i]));
    }

    cJSON *pose = json_add(object, "pose", cJSON_CreateObject());
    json_add_number(pose, "yaw", face->pose.yaw, 1);
    json_add_number(pose, "pitch", face->pose.pitch, 1);
    json_add_number(pose, "roll", face->pose.roll, 1);
    json_add_number(object, "quality", face->quality, 3);
}

cJSON *report_faces(cJSON *line, const apunn_detector *detector, const apunn_transform *upright)
{
    cJSON *faces = json_add(line, "faces", cJSON_CreateArray());
    const apunn_face *face;

    for (size_t i = 0; (face = apunn_detector_face(detector, i)); i++) {
        add_face(json_add(faces, NULL, cJSON_CreateObject()), face, upright);
    }
    return faces;
}

cJSON *report_tracks(cJSON *line, const apunn_tracker *tracker, const apunn_transform *upright)
{
    cJSON *arrived = json_add(line, "arrived", cJSON_CreateArray());
    cJSON *left = json_add(line, "left", cJSON_CreateArray());
    cJSON *faces = json_add(line, "faces", cJSON_CreateArray());
    const apunn_tracked_face *tracked;

    for (size_t i = 0; apunn_tracker_left(tracker, i); i++) {
        json_add_number(left, NULL, (double)apunn_tracker_left(tracker, i), 0);
    }

    for (size_t i = 0; (tracked = apunn_tracker_face(tracker, i)); i++) {
        cJSON *object = json_add(faces, NULL, cJSON_CreateObject());

        if (tracked->arrived) {
            json_add_number(arrived, NULL, (double)tracked->id, 0);
        }
        json_add_number(object, "id", (double)tracked->id, 0);
        add_face(object, tracked->face, upright);
        json_add(object, "best_view", cJSON_CreateBool(tracked->best_view));
    }
    return faces;
}

void report_class(cJSON *object, int index, const char *label)
{
    char number[16];

    snprintf(number, sizeof number, "%d", index);
    json_add_number(object, "index", index, 0);
    json_add_text(object, "label", label ? label : number);
}

static void add_keypoints(cJSON *object, const apunn_object *found, const apunn_transform *upright)
{
    cJSON *keypoints = json_add(object, "keypoints", cJSON_CreateArray());

    for (int i = 0; i < found->keypoint_count; i++) {
        apunn_keypoint stored = found->keypoints[i];
        apunn_point point = apunn_transform_point(upright, (apunn_point){stored.x, stored.y});

        json_add_number(add_point(keypoints, NULL, point), NULL, stored.score, 4);
    }
}

static void add_area(cJSON *object, const apunn_mask *mask, const apunn_transform *upright)
{
    apunn_box pixel = apunn_transform_box(upright, (apunn_box){0, 0, 1, 1});
    size_t count = 0;

    for (size_t i = 0; i < (size_t)mask->width * (size_t)mask->height; i++) {
        count += mask->pixels[i] != 0;
    }
    json_add_number(object, "area", (double)count * pixel.width * pixel.height, 0);
}

apunn_status report_objects(cJSON *line, apunn_object_detector *detector,
                            const apunn_transform *upright)
{
    cJSON *objects = json_add(line, "objects", cJSON_CreateArray());
    const apunn_object *found;

    for (size_t i = 0; (found = apunn_object_detector_object(detector, i)); i++) {
        cJSON *object = json_add(objects, NULL, cJSON_CreateObject());

        add_box(object, found->box, found->score, upright);
        report_class(object, found->index, found->label);
        if (found->keypoint_count > 0) {
            add_keypoints(object, found, upright);
        }

        if (apunn_object_detector_description(detector)->has_masks) {
            const apunn_mask *mask;
            apunn_status status = apunn_object_detector_mask(detector, i, &mask);

            if (status != APUNN_OK) {
                return status;
            }
            add_area(object, mask, upright);
        }
    }
    return APUNN_OK;
}
