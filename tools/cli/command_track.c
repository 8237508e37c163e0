/* apunn track: who is in each frame of a video, who arrives, and who leaves. */
#include "faces.h"
#include "known.h"
#include "report.h"

#include <math.h>

/* --rotate auto tries the turns once a second, until one has a face with this score. */
static const float deciding_score = 0.85F;

struct tracking {
    apunn_track_options settings;
    struct known known;
    double turn_due;
};

static bool open_tracker(struct engine *engine, struct task *task)
{
    const struct options *options = engine->options;
    struct tracking *tracking = task->user;
    apunn_track_options *settings = &tracking->settings;

    *settings = options->track;
    settings->threshold = options->detect.threshold;
    settings->nms = options->detect.nms;
    settings->min_face = options->detect.min_face;
    settings->max_face = options->detect.max_face;
    settings->max_faces = options->detect.max_faces;
    settings->native = options->detect.native;

    if (!check(apunn_tracker_open(engine->context, options->model, &engine->tracker))) {
        return false;
    }

    engine->detector = apunn_tracker_detector(engine->tracker);
    return !options->known || (known_open_embedder(engine, options->embedder, &tracking->known) &&
                               known_read(engine, &tracking->known));
}

static bool choose_turn(struct engine *engine, struct task *task, const struct image *image,
                        int *rotation)
{
    struct tracking *tracking = task->user;

    if (!task->starts_video && task->seconds < tracking->turn_due) {
        return true;
    }
    if (!turn_with_best_faces(engine, image, rotation)) {
        return false;
    }

    const apunn_face *best = apunn_detector_face(engine->detector, 0);
    tracking->turn_due = best && best->score >= deciding_score ? INFINITY : task->seconds + 1;
    return true;
}

static bool track_frame(struct engine *engine, struct task *task, const struct image *image,
                        cJSON *line)
{
    const struct tracking *tracking = task->user;
    const struct known *known = &tracking->known;
    apunn_tracker *tracker = engine->tracker;
    size_t count;

    if (task->starts_video) {
        apunn_tracker_reset(tracker);
    }
    if (!check(apunn_track(tracker, &image->frame, task->seconds, &tracking->settings, &count)) ||
        (engine->embedder && !check(apunn_tracker_identify(tracker, &image->frame, engine->embedder,
                                                           &known->settings, &known->gallery)))) {
        return false;
    }

    apunn_transform upright = image_upright(image);
    cJSON *object = report_tracks(line, tracker, &upright)->child;

    for (size_t i = 0; engine->embedder && object; i++, object = object->next) {
        const apunn_tracked_face *tracked = apunn_tracker_face(tracker, i);

        known_describe(known, object, tracked->person, tracked->similarity);
    }
    return true;
}

int command_track(const struct options *options)
{
    struct tracking tracking = {0};
    struct task task = {&tracking,
                        open_tracker,
                        .photos_are_frames = true,
                        .choose_turn = choose_turn,
                        .examine = track_frame,
                        .print = print_faces};
    int status = for_each_picture(options, &task);

    known_free(&tracking.known);
    return status;
}
