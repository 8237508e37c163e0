/* The tracker's API: takes a frame and its time, and shows the tracks that are in view. */
#include "tracker.h"

#include "base/float_mode.h"
#include "detector.h"

#include <string.h>

enum { USUAL_SHOWN = 64 };

/* A detector's default threshold is for one picture. Video gives a false face many chances, so an
 * arrival takes more; and a face that is known to be there takes less. */
static const float arrival_above_default = 0.1F;
static const float staying_share = 0.625F;
static const float size_leeway = 1.25F;

/* A view is the best so far only if it is clearly better, which bounds how often that happens. */
static const float clearly_better = 0.05F;

/* In seconds: */
static const float first_step = 1.0F / 30;
static const float least_step = 0.0005F;
static const float longest_steady_step = 0.25F;
static const float most_step = 1;

static const apunn_track_options default_options = {
    .size = sizeof(apunn_track_options), .threshold = -1, .nms = -1, .patience = 1};

void apunn_track_defaults(apunn_track_options *options, size_t size)
{
    apn_struct_write(options, size, &default_options, sizeof default_options);
}

/* Takes the detector, whose opening gave `status`. */
static apunn_status adopt(apunn_status status, apunn_detector *detector, apunn_tracker **tracker)
{
    if (!tracker) {
        apunn_detector_close(detector);
        return apn_fail(APUNN_ERROR_ARGUMENT, "the tracker is NULL");
    }

    *tracker = NULL;
    APN_TRY(status);
    if (!(*tracker = apn_alloc(1, sizeof **tracker))) {
        apunn_detector_close(detector);
        return APUNN_ERROR_MEMORY;
    }

    (*tracker)->detector = detector;
    (*tracker)->time = (apn_timeline){.given = NAN, .usual = first_step};
    return APUNN_OK;
}

apunn_status apunn_tracker_open(apunn_context *context, const char *model, apunn_tracker **tracker)
{
    apunn_detector *detector = NULL;
    apunn_status status = apunn_detector_open(context, model, &detector);
    return adopt(status, detector, tracker);
}

apunn_status apunn_tracker_open_models(apunn_context *context, apunn_model *const *models,
                                       size_t count, apunn_tracker **tracker)
{
    apunn_detector *detector = NULL;
    apunn_status status = apunn_detector_open_models(context, models, count, &detector);
    return adopt(status, detector, tracker);
}

void apunn_tracker_close(apunn_tracker *tracker)
{
    if (tracker) {
        apunn_detector_close(tracker->detector);
        apn_change_free(&tracker->attention.change);
        apn_looks_free(&tracker->looks);
        apn_tracks_free(&tracker->tracks);
        apn_buffer_free(&tracker->shown);
        apn_free(tracker);
    }
}

apunn_detector *apunn_tracker_detector(apunn_tracker *tracker)
{
    return tracker ? tracker->detector : NULL;
}

/* Drops the latest frame's results. Departures that it did not give stay for the next. */
static void forget_frame(apunn_tracker *tracker)
{
    apn_tracks *tracks = &tracker->tracks;
    uint64_t *left = tracks->left.data;

    if (tracker->announced > 0) {
        tracks->left_count -= tracker->announced;
        memmove(left, left + tracker->announced, tracks->left_count * sizeof *left);
    }
    tracker->announced = tracker->shown_count = 0;
}

void apunn_tracker_reset(apunn_tracker *tracker)
{
    if (tracker) {
        forget_frame(tracker);
        apn_tracks_end(&tracker->tracks);
        tracker->attention.has_started = false;
    }
}

/* A time that stands, goes back or leaps counts as one usual step. Only a second long step in a row
 * is believed: the camera is then slow. Returns whether much may have happened unseen. */
static bool tick(apn_timeline *time, double given, apn_moment *moment)
{
    double step = given - time->given;
    bool is_forward = step >= least_step;
    bool is_long = is_forward && step > fmaxf(4 * time->usual, longest_steady_step);
    bool is_believed = is_forward && (!is_long || time->was_long);

    moment->step = is_believed ? (float)fmin(step, most_step) : time->usual;
    time->usual += (moment->step - time->usual) / 4;
    time->was_long = is_long;
    time->given = given;
    moment->now = time->now += moment->step;
    return is_long;
}

static bool has_same_geometry(const apn_picture *a, const apn_picture *b)
{
    apn_luma first = apn_luma_of(a);
    apn_luma second = apn_luma_of(b);
    bool is_same = first.width == second.width && first.height == second.height;

    for (size_t i = 0; i < APN_COUNT(a->to_stored.m); i++) {
        is_same &= a->to_stored.m[i] == b->to_stored.m[i];
    }
    return is_same;
}

static bool asks_for_more(const apunn_track_options *now, const apunn_track_options *before)
{
    return now->threshold != before->threshold || now->min_face != before->min_face ||
           now->max_face != before->max_face || now->max_faces != before->max_faces;
}

static apunn_status begin(apunn_tracker *tracker, const apunn_frame *frame,
                          const apunn_track_options *theirs)
{
    apunn_track_options options = default_options;
    APN_TRY(apn_struct_read(&options, sizeof options, theirs, "apunn_track_options"));

    apunn_detect_options detect = {sizeof detect,    options.threshold, options.nms,
                                   options.min_face, options.max_face,  options.max_faces,
                                   options.native};
    APN_TRY(apn_check_detect_options(&detect));
    if (!(options.patience >= 0)) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "patience is %g, and must be 0 or more",
                        options.patience);
    }

    apn_search scan = apn_search_for_faces(apn_detector_finder(tracker->detector), &detect);
    APN_TRY(apn_picture_open(frame, &scan.picture));
    atomic_store(&scan.finder->cancelled, false);

    apn_looks *looks = &tracker->looks;
    if (tracker->attention.has_started && !has_same_geometry(&scan.picture, &looks->scan.picture)) {
        apunn_tracker_reset(tracker);
    }
    tracker->attention.must_scan |= asks_for_more(&options, &tracker->options);
    tracker->options = options;

    looks->scan = scan;
    looks->sure = scan.threshold + (options.threshold < 0 ? arrival_above_default : 0);
    looks->scan.threshold = looks->sure * staying_share;
    looks->leeway = size_leeway;
    return apn_looks_begin(looks);
}

static void show(const apn_looks *looks, apn_track *track, apn_shown *shown)
{
    const apn_picture *picture = &looks->scan.picture;
    apunn_face *face = &shown->face;
    int landmark_count = looks->scan.finder->family->point_count;

    *face = (apunn_face){.box = apn_motion_box(&track->motion),
                         .score = track->latest.score,
                         .landmark_count = landmark_count,
                         .landmarks = track->motion.landmarks};
    apn_face_judge(picture, track->latest.appearance.sharpness, face);

    face->box = apunn_transform_box(&picture->to_stored, face->box);
    face->landmarks = landmark_count > 0 ? shown->landmarks : NULL;
    for (int i = 0; i < landmark_count; i++) {
        shown->landmarks[i] =
            apunn_transform_point(&picture->to_stored, track->motion.landmarks[i]);
    }

    bool is_best = face->quality >= track->best_quality + clearly_better;
    track->best_quality = is_best ? face->quality : track->best_quality;
    shown->track = track;
    shown->tracked = (apunn_tracked_face){.id = track->id,
                                          .face = face,
                                          .arrived = track->has_arrived,
                                          .best_view = is_best,
                                          .person = -1};
}

static void publish(apunn_tracker *tracker)
{
    apn_shown *shown = tracker->shown.data;

    for (size_t i = 0; i < tracker->tracks.count; i++) {
        apn_track *track = apn_track_at(&tracker->tracks, i);
        if (track->id && track->misses == 0) {
            show(&tracker->looks, track, &shown[tracker->shown_count++]);
        }
    }
    tracker->announced = tracker->tracks.left_count;
}

static apunn_status follow_faces(apunn_tracker *tracker, double seconds)
{
    apn_tracks *tracks = &tracker->tracks;
    int max_faces = tracker->options.max_faces;
    apn_moment moment = {.patience = tracker->options.patience,
                         .most_tracks = max_faces > 0 ? (size_t)max_faces : SIZE_MAX};

    APN_TRY(apn_buffer_reserve(&tracker->shown, APN_MAX(tracks->count, USUAL_SHOWN),
                               sizeof(apn_shown)));
    tracker->attention.must_scan |= tick(&tracker->time, seconds, &moment);
    apn_tracks_advance(tracks, &moment);
    APN_TRY(apn_attention_look(&tracker->attention, &tracker->looks, tracks, &moment));
    APN_TRY(apn_tracks_update(tracks, &tracker->looks, &moment));

    /* Someone may have been waiting for the place, without moving. */
    tracker->attention.must_scan |= max_faces > 0 && tracks->left_count > 0;
    return APUNN_OK;
}

apunn_status apunn_track(apunn_tracker *tracker, const apunn_frame *frame, double seconds,
                         const apunn_track_options *options, size_t *count)
{
    APN_GUARD_FLOAT_MODE;
    if (!tracker || !count) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the tracker or the count is NULL");
    }

    *count = 0;
    forget_frame(tracker);
    APN_TRY(begin(tracker, frame, options));

    apunn_status status = follow_faces(tracker, seconds);
    if (status != APUNN_OK) {
        tracker->attention.must_scan = true;
        return status;
    }

    publish(tracker);
    *count = tracker->shown_count;
    return APUNN_OK;
}

const apunn_tracked_face *apunn_tracker_face(const apunn_tracker *tracker, size_t index)
{
    if (!tracker || index >= tracker->shown_count) {
        return NULL;
    }
    return &((const apn_shown *)tracker->shown.data)[index].tracked;
}

uint64_t apunn_tracker_left(const apunn_tracker *tracker, size_t index)
{
    if (!tracker || index >= tracker->announced) {
        return 0;
    }
    return ((const uint64_t *)tracker->tracks.left.data)[index];
}
