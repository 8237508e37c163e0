/* Opens the handle for the element's task, and turns its results into JSON, regions and marks. */
#include "examiner.h"

#include "contexts.h"
#include "regions.h"
#include "tools/cli/labels.h"
#include "tools/cli/marks.h"
#include "tools/cli/report.h"

/* It has one of the three handles. */
struct examiner {
    apunn_context *context;
    apunn_tracker *tracker;
    apunn_detector *detector;
    apunn_object_detector *objects;
    int64_t frames;
};

static apunn_status post_failure(GstElement *element, apunn_status status, const char *text)
{
    if (status == APUNN_ERROR_FILE) {
        GST_ELEMENT_ERROR(element, RESOURCE, NOT_FOUND, ("%s", text), (NULL));
    } else {
        GST_ELEMENT_ERROR(element, LIBRARY, INIT, ("%s", text), (NULL));
    }
    return status;
}

/* These failures are the command's, with their cause in failure_text(). */
static bool read_labels(const apunn_model *model, const char *path, struct labels *labels)
{
    apunn_description *description = NULL;
    bool ok = labels_read(path, labels) &&
              check(apunn_model_describe(model, APUNN_TASK_OBJECTS, NULL, &description)) &&
              labels_fit(labels, description->class_count);

    apunn_description_close(description);
    return ok;
}

static apunn_status open_objects(struct examiner *examiner, GstElement *element,
                                 const struct settings *settings)
{
    if (!settings->model) {
        return post_failure(element, APUNN_ERROR_FILE, "task=objects needs a model, such as yolox");
    }

    char path[PATH_MAX];
    apunn_model *model = NULL;
    apunn_status status = apunn_model_find(settings->model, path, sizeof path);
    if (status != APUNN_OK || (status = apunn_model_load(path, &model)) != APUNN_OK) {
        return post_failure(element, status, apunn_last_error());
    }

    struct labels labels = {0};
    if (settings->labels && !read_labels(model, settings->labels, &labels)) {
        status = post_failure(element, APUNN_ERROR_FORMAT, failure_text());
    } else {
        apunn_overrides overrides;
        apunn_overrides_defaults(&overrides, sizeof overrides);
        overrides.labels = labels.names.items;
        overrides.label_count = labels.names.count;

        status = apunn_object_detector_open_model(examiner->context, model, &overrides,
                                                  &examiner->objects);
        if (status != APUNN_OK) {
            post_failure(element, status, apunn_last_error());
        }
    }

    labels_free(&labels);
    apunn_model_close(model);
    return status;
}

static apunn_status open_task(struct examiner *examiner, GstElement *element,
                              const struct settings *settings)
{
    apunn_status status = context_acquire(settings->backend, settings->threads, &examiner->context);
    if (status == APUNN_OK && settings->task == TASK_OBJECTS) {
        return open_objects(examiner, element, settings);
    }

    if (status == APUNN_OK) {
        status = settings->task == TASK_DETECT
                     ? apunn_detector_open(examiner->context, settings->model, &examiner->detector)
                     : apunn_tracker_open(examiner->context, settings->model, &examiner->tracker);
    }
    return status == APUNN_OK ? status : post_failure(element, status, apunn_last_error());
}

struct examiner *examiner_open(GstElement *element, const struct settings *settings)
{
    struct examiner *examiner = g_new0(struct examiner, 1);
    if (open_task(examiner, element, settings) != APUNN_OK) {
        examiner_close(examiner);
        return NULL;
    }

    const char *defaults =
        examiner->objects ? apunn_object_detector_description(examiner->objects)->defaults_taken
                          : NULL;
    if (defaults) {
        GST_ELEMENT_WARNING(element, LIBRARY, SETTINGS, ("%s", defaults), (NULL));
    }
    return examiner;
}

void examiner_close(struct examiner *examiner)
{
    if (examiner) {
        apunn_tracker_close(examiner->tracker);
        apunn_detector_close(examiner->detector);
        apunn_object_detector_close(examiner->objects);
        context_release(examiner->context);
        g_free(examiner);
    }
}

static apunn_status track(apunn_tracker *tracker, const struct settings *settings,
                          const apunn_frame *frame, double seconds, GstBuffer *buffer)
{
    const apunn_track_options options = {
        sizeof options,     settings->threshold,   settings->nms,    settings->min_face,
        settings->max_face, settings->max_results, settings->native, settings->patience};
    size_t count = 0;
    apunn_status status = apunn_track(tracker, frame, seconds, &options, &count);

    for (size_t i = 0; i < count; i++) {
        const apunn_tracked_face *tracked = apunn_tracker_face(tracker, i);
        add_face_region(buffer, frame, tracked->face, tracked->id);
    }
    return status;
}

static apunn_status detect(apunn_detector *detector, const struct settings *settings,
                           const apunn_frame *frame, GstBuffer *buffer)
{
    const apunn_detect_options options = {
        sizeof options,     settings->threshold,   settings->nms,   settings->min_face,
        settings->max_face, settings->max_results, settings->native};
    size_t count = 0;
    apunn_status status = apunn_detect(detector, frame, &options, &count);

    for (size_t i = 0; i < count; i++) {
        add_face_region(buffer, frame, apunn_detector_face(detector, i), 0);
    }
    return status;
}

static apunn_status detect_objects(apunn_object_detector *detector, const struct settings *settings,
                                   const apunn_frame *frame, GstBuffer *buffer)
{
    apunn_object_options options;
    apunn_object_defaults(&options, sizeof options);
    options.threshold = settings->threshold;
    options.nms = settings->nms;
    options.max_objects = settings->max_results ? settings->max_results : options.max_objects;

    size_t count = 0;
    apunn_status status = apunn_detect_objects(detector, frame, &options, &count);
    for (size_t i = 0; i < count; i++) {
        add_object_region(buffer, frame, apunn_object_detector_object(detector, i));
    }
    return status;
}

static apunn_status report(struct examiner *examiner, cJSON *line, const apunn_transform *to_line)
{
    if (examiner->objects) {
        return report_objects(line, examiner->objects, to_line);
    }

    if (examiner->tracker) {
        report_tracks(line, examiner->tracker, to_line);
    } else {
        report_faces(line, examiner->detector, to_line);
    }
    return APUNN_OK;
}

static apunn_status tint_objects(apunn_object_detector *detector, const apunn_frame *frame)
{
    const apunn_object *object;
    const apunn_mask *mask;

    for (size_t i = 0; (object = apunn_object_detector_object(detector, i)); i++) {
        apunn_status status = apunn_object_detector_mask(detector, i, &mask);
        if (status != APUNN_OK) {
            return status;
        }
        marks_tint_object(frame, mask, object->index);
    }
    return APUNN_OK;
}

static apunn_status draw(struct examiner *examiner, const apunn_frame *frame)
{
    static const apunn_transform as_stored = {{1, 0, 0, 0, 1, 0}};
    apunn_object_detector *objects = examiner->objects;
    cJSON *line = cJSON_CreateObject();

    apunn_status status = report(examiner, line, &as_stored);
    if (status == APUNN_OK && objects && apunn_object_detector_description(objects)->has_masks) {
        status = tint_objects(objects, frame);
    }
    marks_draw(frame, line);
    cJSON_Delete(line);
    return status;
}

apunn_status examine(struct examiner *examiner, const struct settings *settings,
                     const apunn_frame *frame, double seconds, GstBuffer *buffer, cJSON **line)
{
    bool is_turned = frame->rotation % 180;
    *line = report_begin("-", examiner->frames++);
    report_size(*line, is_turned ? frame->height : frame->width,
                is_turned ? frame->width : frame->height);

    apunn_status status =
        examiner->tracker    ? track(examiner->tracker, settings, frame, seconds, buffer)
        : examiner->detector ? detect(examiner->detector, settings, frame, buffer)
                             : detect_objects(examiner->objects, settings, frame, buffer);

    if (status == APUNN_OK && settings->post_messages) {
        apunn_transform upright = apunn_frame_upright(frame);
        status = report(examiner, *line, &upright);
    }
    return status == APUNN_OK && settings->draw ? draw(examiner, frame) : status;
}

void examiner_cancel(struct examiner *examiner)
{
    if (examiner->objects) {
        apunn_runner_cancel(apunn_object_detector_runner(examiner->objects));
    } else {
        apunn_detector_cancel(examiner->tracker ? apunn_tracker_detector(examiner->tracker)
                                                : examiner->detector);
    }
}

void examiner_reset(struct examiner *examiner)
{
    if (examiner->tracker) {
        apunn_tracker_reset(examiner->tracker);
    }
}
