/* Pairs sightings with tracks by place, size and appearance, likeliest pair first. */
#include "tracks.h"

#include "base/best_first.h"

#include <string.h>

/* Room that is taken at once, so that an arrival allocates nothing; and a bound on the work. */
enum { USUAL_TRACKS = 64, USUAL_PAIRS = 1024, MOST_TRACKS = 1024 };

/* A track that has not arrived after so many sightings is given up. */
enum { FIRST_SIGHTINGS = 3 };

/* A face that stays behind another is waited for this many times as long as one that has gone. */
enum { COVERED_PATIENCE = 4 };

/* A face that has not scored well for this many seconds may be a mark on the wall. */
static const double longest_doubt = 3;

/* Added to a cost, so that tracks that have arrived choose first. */
static const float behind_the_arrived = 10;

/* Scores, from that of a sure face: */
static const float plausible = -0.12F;
static const float beyond_doubt = 0.07F;
static const float easy = 0.08F;

typedef struct pairing {
    apn_track *track;
    apn_sighting *sighting;
} pairing;

/* Whether the box of another track that is in view covers a part of this one's. */
static bool is_covered(const apn_tracks *tracks, const apn_track *track, float share)
{
    apn_outline outline = apn_outline_of(apn_motion_box(&track->motion));

    for (size_t i = 0; i < tracks->count; i++) {
        const apn_track *other = apn_track_at(tracks, i);
        if (other != track && other->id && other->misses == 0 &&
            apn_overlap(outline, apn_outline_of(apn_motion_box(&other->motion)), APN_OVER_SMALLER) >
                share) {
            return true;
        }
    }
    return false;
}

void apn_tracks_advance(apn_tracks *tracks, const apn_moment *moment)
{
    for (size_t i = 0; i < tracks->count; i++) {
        apn_track *track = apn_track_at(tracks, i);
        track->has_arrived = track->is_taken = false;
        track->motion.growth = track->misses > 0 ? 0 : track->motion.growth;
        apn_motion_advance(&track->motion, moment->step);
    }
}

/* A face that is out of sight may have gone on as it was going, or stopped anywhere on the way. */
static float distance_from_path(const apn_track *track, apunn_point point)
{
    apunn_point start = apn_box_centre(track->latest.box);
    apunn_point path = {track->motion.centre.x - start.x, track->motion.centre.y - start.y};
    point = (apunn_point){point.x - start.x, point.y - start.y};

    float along = (point.x * path.x + point.y * path.y) / (path.x * path.x + path.y * path.y + 1);
    along = APN_CLAMP(along, 0, 1);
    return hypotf(point.x - along * path.x, point.y - along * path.y);
}

/* A face that comes out from behind something is half hidden, and looks like nobody. */
static bool may_be_emerging(const apn_track *track, apunn_point point, float size)
{
    apunn_point start = apn_box_centre(track->latest.box);
    apunn_point way = {point.x - start.x, point.y - start.y};
    float speed = (way.x * track->motion.speed.x + way.y * track->motion.speed.y) /
                  (hypotf(way.x, way.y) + 1);

    return track->covered >= track->seen || (track->misses > 0 && speed > size / 4);
}

/* Infinite if the sighting cannot be this track's. */
static float cost_of(const apn_track *track, const apn_sighting *sighting, double now)
{
    float own_size = fmaxf(track->motion.width, track->motion.height);
    float size = fmaxf(own_size, apn_box_size(sighting->box));
    float unseen = (float)(now - track->seen);
    apunn_point centre = apn_box_centre(sighting->box);

    /* In face sizes. The speed of a new track is not known yet. */
    float distance = distance_from_path(track, centre) / size;
    float reach = fminf(0.6F + unseen * (track->sightings < FIRST_SIGHTINGS ? 12.0F : 6.0F), 2.5F);
    if (!(distance <= reach)) {
        return INFINITY;
    }

    float resizing = fabsf(logf(apn_box_size(sighting->box) / own_size));
    float likeness = apn_likeness_of(track->thumbnail, sighting->appearance.thumbnail);
    float least_likeness = track->misses > 1 && distance > 1 ? 0.7F : 0.3F;
    bool is_another =
        distance > 0.6F && likeness < least_likeness && !may_be_emerging(track, centre, size);
    if (is_another || resizing > fminf(0.6F + unseen, 0.9F)) {
        return INFINITY;
    }

    float surprise = hypotf(centre.x - track->motion.centre.x, centre.y - track->motion.centre.y);
    return distance + 0.3F * fminf(surprise / size, 2) + resizing + 2 * (1 - likeness) +
           (track->misses > 0 ? 0.15F : 0) + (track->id ? 0 : behind_the_arrived);
}

static apunn_status list_pairs(apn_tracks *tracks, const apn_looks *looks, double now,
                               size_t *count)
{
    *count = 0;
    APN_TRY(apn_buffer_reserve(&tracks->pairs, USUAL_PAIRS, sizeof(pairing)));
    APN_TRY(apn_buffer_reserve(&tracks->costs, USUAL_PAIRS, sizeof(float)));

    for (size_t i = 0; i < looks->count; i++) {
        apn_sighting *sighting = apn_sighting_at(looks, i);

        for (size_t j = 0; j < tracks->count && !sighting->is_hint; j++) {
            apn_track *track = apn_track_at(tracks, j);
            float cost = cost_of(track, sighting, now);
            bool is_doubtful =
                sighting->score < looks->sure + plausible &&
                (!track->id || track->misses > 1 || now - track->convincing > longest_doubt);

            if (cost < INFINITY && !is_doubtful) {
                APN_TRY(apn_buffer_grow(&tracks->pairs, *count + 1, sizeof(pairing)));
                APN_TRY(apn_buffer_grow(&tracks->costs, *count + 1, sizeof(float)));
                ((pairing *)tracks->pairs.data)[*count] = (pairing){track, sighting};
                ((float *)tracks->costs.data)[(*count)++] = -cost;
            }
        }
    }
    return apn_buffer_reserve(&tracks->order, APN_MAX(*count, USUAL_PAIRS), sizeof(size_t));
}

static void blend_thumbnail(float *thumbnail, const float *latest, float share)
{
    for (int i = 0; i < APN_THUMBNAIL_VALUES; i++) {
        thumbnail[i] += share * (latest[i] - thumbnail[i]);
    }

    float length = sqrtf(apn_likeness_of(thumbnail, thumbnail));
    for (int i = 0; length > 0 && i < APN_THUMBNAIL_VALUES; i++) {
        thumbnail[i] /= length;
    }
}

/* Each kind of look measures a box a little differently, so the kind must not flicker. */
static apn_closeness closeness_for(const apn_track *track, float above_sure)
{
    if (!track->id) {
        return above_sure >= easy ? APN_ROOMY : APN_VERIFYING;
    }
    if (above_sure >= easy + (track->closeness > APN_TIGHT ? 0.02F : 0)) {
        return APN_TIGHT;
    }
    return above_sure >= (track->closeness > APN_ROOMY ? easy : 0.02F) ? APN_ROOMY : APN_LARGE;
}

static void note(apn_track *track, const apn_sighting *sighting, float sure, double now)
{
    track->closeness = closeness_for(track, sighting->score - sure);
    track->latest = *sighting;
    track->sightings = APN_MIN(track->sightings + 1, FIRST_SIGHTINGS);
    track->misses = 0;
    track->seen = now;
    track->is_taken = true;

    if (sighting->look > 0) {
        track->looked = now;
    }
    if (sighting->score >= sure + plausible) {
        track->convincing = now;
    }
}

/* Where two faces touch, each one's box and looks are partly the other's. */
static void continue_track(const apn_tracks *tracks, pairing pair, float sure, double now)
{
    apn_track *track = pair.track;
    const apn_sighting *sighting = pair.sighting;
    const float *thumbnail = sighting->appearance.thumbnail;
    bool is_touched = is_covered(tracks, track, 0.05F);

    if (track->misses > 0 ||
        apn_likeness_of(track->latest.appearance.thumbnail, thumbnail) < 0.8F) {
        track->identity.is_doubted = true;
    }
    if (!is_touched) {
        blend_thumbnail(track->thumbnail, thumbnail, sighting->score >= sure + easy ? 0.3F : 0.1F);
    }

    apn_motion_correct(&track->motion, sighting->box, sighting->landmarks,
                       (float)(now - track->seen), is_touched && track->id ? 0.5F : 1);
    note(track, sighting, sure, now);
}

static size_t count_arrived(const apn_tracks *tracks)
{
    size_t count = 0;
    for (size_t i = 0; i < tracks->count; i++) {
        count += apn_track_at(tracks, i)->id != 0;
    }
    return count;
}

/* Among looks at many scales, one will make a face of a pattern on a shirt. So a middling score
 * counts only at the scale of the full scan. */
static bool may_arrive(const apn_looks *looks, const apn_sighting *sighting, float mean_score)
{
    float size = apn_box_size(sighting->box);
    bool is_face = mean_score >= looks->sure + beyond_doubt ||
                   (sighting->is_tried && sighting->score >= looks->sure &&
                    mean_score >= looks->sure + plausible / 2);

    return is_face && size >= looks->scan.smallest && size <= looks->scan.largest;
}

/* Also lets tracks arrive, best first, by the mean of their last two scores. */
static void pair_up(apn_tracks *tracks, const apn_looks *looks, const apn_moment *moment,
                    size_t count)
{
    const pairing *pairs = tracks->pairs.data;
    float *merits = tracks->costs.data;
    size_t *order = tracks->order.data;
    size_t ready = 0;

    for (size_t i = 0; i < count; i++) {
        order[i] = i;
    }
    apn_sort_best_first(merits, order, count);

    for (size_t i = 0; i < count; i++) {
        pairing pair = pairs[order[i]];
        if (pair.track->is_taken || pair.sighting->is_taken) {
            continue;
        }

        float score = (pair.track->latest.score + pair.sighting->score) / 2;
        pair.sighting->is_taken = true;
        continue_track(tracks, pair, looks->sure, moment->now);

        if (!pair.track->id && may_arrive(looks, pair.sighting, score)) {
            merits[order[i]] = score;
            order[ready++] = order[i];
        }
    }

    apn_sort_best_first(merits, order, ready);
    for (size_t i = 0, there = count_arrived(tracks); i < ready && there < moment->most_tracks;
         i++, there++) {
        apn_track *track = pairs[order[i]].track;
        track->id = ++tracks->last_id;
        track->has_arrived = true;
        track->closeness = APN_ROOMY;
    }
}

static bool is_over(const apn_track *track, const apn_moment *moment)
{
    if (!track->id) {
        return track->misses > 0 || track->sightings >= FIRST_SIGHTINGS;
    }

    double unseen = moment->now - track->seen;
    double in_the_open = moment->now - fmax(track->seen, track->covered);
    return track->misses > 1 &&
           (in_the_open > moment->patience || unseen > COVERED_PATIENCE * moment->patience);
}

static void announce_end(apn_tracks *tracks, const apn_track *track)
{
    if (track->id) {
        assert((tracks->left_count + 1) * sizeof(uint64_t) <= tracks->left.capacity);
        ((uint64_t *)tracks->left.data)[tracks->left_count++] = track->id;
    }
}

static void end_missed(apn_tracks *tracks, const apn_moment *moment)
{
    for (size_t i = 0; i < tracks->count; i++) {
        apn_track *track = apn_track_at(tracks, i);
        track->misses = track->is_taken ? 0 : APN_MIN(track->misses, INT16_MAX) + 1;
    }
    for (size_t i = 0; i < tracks->count; i++) {
        apn_track *track = apn_track_at(tracks, i);
        if (track->misses > 0 && is_covered(tracks, track, 0.3F)) {
            track->covered = moment->now;
        }
    }

    size_t kept = 0;
    for (size_t i = 0; i < tracks->count; i++) {
        const apn_track *track = apn_track_at(tracks, i);
        if (is_over(track, moment)) {
            announce_end(tracks, track);
        } else {
            memmove(apn_track_at(tracks, kept++), track, sizeof *track);
        }
    }
    tracks->count = kept;
}

static void start_new(apn_tracks *tracks, const apn_looks *looks, double now)
{
    for (size_t i = 0; i < looks->count && tracks->count < MOST_TRACKS; i++) {
        const apn_sighting *sighting = apn_sighting_at(looks, i);
        if (sighting->is_hint || sighting->is_taken || sighting->look == 0 ||
            sighting->score < looks->sure + plausible) {
            continue;
        }

        tracks->count++;
        apn_track *track = apn_track_at(tracks, tracks->count - 1);
        *track = (apn_track){.motion = apn_motion_start(sighting->box, sighting->landmarks),
                             .covered = -INFINITY,
                             .best_quality = -1,
                             .identity = {.person = -1, .announced = -1}};
        memcpy(track->thumbnail, sighting->appearance.thumbnail, sizeof track->thumbnail);
        note(track, sighting, looks->sure, now);
    }
}

apunn_status apn_tracks_update(apn_tracks *tracks, apn_looks *looks, const apn_moment *moment)
{
    /* Nothing fails once a track has been changed, so no arrival or departure is lost. */
    size_t room = APN_MAX(tracks->count + looks->count, USUAL_TRACKS);
    APN_TRY(apn_buffer_grow(&tracks->list, room, sizeof(apn_track)));
    APN_TRY(apn_buffer_grow(&tracks->left, tracks->left_count + room, sizeof(uint64_t)));

    for (size_t i = 0; i < looks->count; i++) {
        apn_sighting *sighting = apn_sighting_at(looks, i);
        if (!sighting->is_hint && sighting->look > 0) {
            apn_appearance_of(&looks->scan.picture, sighting->box, &sighting->appearance);
        }
    }

    size_t pairs = 0;
    APN_TRY(list_pairs(tracks, looks, moment->now, &pairs));
    pair_up(tracks, looks, moment, pairs);
    end_missed(tracks, moment);
    start_new(tracks, looks, moment->now);
    return APUNN_OK;
}

void apn_tracks_end(apn_tracks *tracks)
{
    for (size_t i = 0; i < tracks->count; i++) {
        announce_end(tracks, apn_track_at(tracks, i));
    }
    tracks->count = 0;
}

void apn_tracks_free(apn_tracks *tracks)
{
    apn_buffer_free(&tracks->list);
    apn_buffer_free(&tracks->left);
    apn_buffer_free(&tracks->pairs);
    apn_buffer_free(&tracks->costs);
    apn_buffer_free(&tracks->order);
}
