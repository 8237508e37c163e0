/* Knowing people: matches a vector with an application's gallery, and keeps tracks named. */
#include "base/float_mode.h"
#include "detector.h"
#include "tracker.h"

/* In seconds from one check of a track to the next. */
static const double named_interval = 1;
static const double stranger_interval = 0.5;

/* A name that a track has needs this much less similarity to stay. */
static const float staying_leeway = 0.1F;

static const apunn_gallery default_gallery = {
    .size = sizeof(apunn_gallery), .threshold = 0.58F, .margin = 0.05F, .min_quality = 0.3F};

void apunn_gallery_defaults(apunn_gallery *gallery, size_t size)
{
    apn_struct_write(gallery, size, &default_gallery, sizeof default_gallery);
}

static apunn_status read_gallery(const apunn_gallery *theirs, apunn_gallery *gallery)
{
    *gallery = default_gallery;
    APN_TRY(apn_struct_check(theirs, "apunn_gallery"));
    APN_TRY(apn_struct_read(gallery, sizeof *gallery, theirs, "apunn_gallery"));

    if (gallery->count > 0 && (!gallery->vectors || !gallery->people)) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the gallery's vectors or people are NULL");
    }
    if (!(fabsf(gallery->threshold) <= 1 && gallery->margin >= 0 && gallery->min_quality <= 1)) {
        return apn_fail(APUNN_ERROR_ARGUMENT,
                        "the gallery's threshold (%g) must be from -1 to 1, its margin (%g) 0 or "
                        "more, and its min_quality (%g) at most 1",
                        gallery->threshold, gallery->margin, gallery->min_quality);
    }
    return APUNN_OK;
}

/* The person with the most similar vector, and the best similarity of anybody else. */
typedef struct ranking {
    int person;
    float similarity, runner_up;
} ranking;

static apunn_status rank_people(const apunn_gallery *gallery, const float *embedding, size_t length,
                                ranking *best)
{
    *best = (ranking){-1, -INFINITY, -INFINITY};
    if (gallery->count > 0 && length != gallery->length) {
        return apn_fail(APUNN_ERROR_SHAPE,
                        "the gallery's vectors have %zu values, and this one %zu", gallery->length,
                        length);
    }

    for (size_t i = 0; i < gallery->count; i++) {
        int person = gallery->people[i];
        if (person < 0) {
            return apn_fail(APUNN_ERROR_ARGUMENT, "vector %zu is of person %d, which is negative",
                            i, person);
        }

        float similarity =
            apunn_cosine_similarity(embedding, gallery->vectors + i * length, length);
        if (similarity > best->similarity) {
            *best = (ranking){person, similarity,
                              person == best->person ? best->runner_up : best->similarity};
        } else if (person != best->person) {
            best->runner_up = fmaxf(best->runner_up, similarity);
        }
    }

    best->similarity = best->person < 0 ? 0 : best->similarity;
    return APUNN_OK;
}

static int decide(const apunn_gallery *gallery, ranking best, float leeway)
{
    bool is_clear = best.similarity >= gallery->threshold - leeway &&
                    best.similarity - best.runner_up >= gallery->margin;
    return is_clear ? best.person : -1;
}

apunn_status apunn_gallery_match(const apunn_gallery *gallery, const float *embedding,
                                 size_t length, float quality, int *person, float *similarity)
{
    APN_GUARD_FLOAT_MODE;
    if (!embedding || !person) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the embedding or the person is NULL");
    }

    apunn_gallery ours;
    ranking best;
    *person = -1;
    APN_TRY(read_gallery(gallery, &ours));
    APN_TRY(rank_people(&ours, embedding, length, &best));

    *person = quality >= ours.min_quality ? decide(&ours, best, 0) : -1;
    if (similarity) {
        *similarity = best.similarity;
    }
    return APUNN_OK;
}

/* The good view whose check is most overdue, or NULL. A doubt or a better view makes one due. */
static apn_shown *choose_face(const apunn_tracker *tracker, float min_quality)
{
    apn_shown *shown = tracker->shown.data;
    apn_shown *chosen = NULL;

    for (size_t i = 0; i < tracker->shown_count; i++) {
        apn_identity *identity = &shown[i].track->identity;
        if (identity->is_doubted || (shown[i].tracked.best_view && identity->person < 0)) {
            identity->due = fmin(identity->due, tracker->time.now);
        }

        if (shown[i].face.quality >= min_quality && identity->due <= tracker->time.now &&
            (!chosen || identity->due < chosen->track->identity.due)) {
            chosen = &shown[i];
        }
    }
    return chosen;
}

static apunn_status check_face(const apunn_tracker *tracker, const apn_shown *shown,
                               const apunn_frame *frame, apunn_embedder *embedder,
                               const apunn_embed_options *options, const apunn_gallery *gallery)
{
    const float *embedding = NULL;
    size_t length = 0;
    ranking best;
    APN_TRY(apunn_embed(embedder, frame, shown->landmarks, options, &embedding, &length));
    APN_TRY(rank_people(gallery, embedding, length, &best));

    apn_identity *identity = &shown->track->identity;
    bool stays = best.person == identity->person && !identity->is_doubted;

    identity->person = decide(gallery, best, stays ? staying_leeway : 0);
    identity->similarity = best.similarity;
    identity->is_doubted = false;
    identity->due = tracker->time.now + (identity->person < 0 ? stranger_interval : named_interval);
    return APUNN_OK;
}

static void show_name(apn_shown *shown, float min_quality)
{
    apn_identity *identity = &shown->track->identity;
    apunn_tracked_face *tracked = &shown->tracked;
    bool is_good = shown->face.quality >= min_quality && !identity->is_doubted;

    tracked->person = is_good ? identity->person : -1;
    tracked->similarity = identity->similarity;
    if (tracked->person >= 0 && tracked->person != identity->announced) {
        tracked->recognized = 1;
        identity->announced = tracked->person;
    }
}

apunn_status apunn_tracker_identify(apunn_tracker *tracker, const apunn_frame *frame,
                                    apunn_embedder *embedder, const apunn_embed_options *options,
                                    const apunn_gallery *gallery)
{
    APN_GUARD_FLOAT_MODE;
    if (!tracker || !embedder) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the tracker or the embedder is NULL");
    }

    const apn_model_family *family = apn_detector_finder(tracker->detector)->family;
    if (family->point_count < APN_LANDMARKS) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED, "%s gives no landmarks to align a face by",
                        family->name);
    }

    apunn_gallery ours;
    APN_TRY(read_gallery(gallery, &ours));

    const apn_shown *chosen = choose_face(tracker, ours.min_quality);
    if (chosen) {
        APN_TRY(check_face(tracker, chosen, frame, embedder, options, &ours));
    }
    for (size_t i = 0; i < tracker->shown_count; i++) {
        show_name((apn_shown *)tracker->shown.data + i, ours.min_quality);
    }
    return APUNN_OK;
}
