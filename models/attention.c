/* Plans a frame's looks, and takes a full scan instead where that would cost about as much. Costs
 * are in full scans, and come from sizes and not from a clock, so results are repeatable. */
#include "attention.h"

#include <limits.h>

enum { MOST_CLUSTERS = 32, STRIPES = 6, AFAR_CELLS = 9, MOST_GLANCES = 3 };

/* In seconds. A newcomer arrives within 0.3 s, one frame after a search has found the face. */
static const double longest_wait = 0.27;
static const double longest_coast = 0.045;
static const double longest_rest = 0.5;
static const double dismissal_time = 2;
static const double sweep_period = 10;

/* A face is looked at again when this share of its cells have changed. */
static const float face_moves = 0.25F;

/* A score this much higher than one that was dismissed gets another look. */
static const float more_promising = 0.05F;

/* The rest of a frame is for the looks that its results call for. */
static const float most_planned = 0.75F;
static const float most_spent = 1;

/* For each cluster, beyond which it is searched for hints and not in full detail. */
static const float cluster_allowance = 0.16F;

/* Less than this a frame is not worth spreading, since each part has its margins. */
static const float least_slice = 0.15F;

/* One frame's decisions. */
typedef struct agenda {
    apn_attention *attention;
    apn_looks *looks;
    apn_tracks *tracks;
    const apn_moment *moment;

    apn_look searches[MOST_CLUSTERS + 1];
    size_t search_count;
    float cost; /* of all that must be done */
} agenda;

static apn_cells all_cells(const apn_change *change)
{
    return (apn_cells){0, 0, change->columns, change->rows};
}

static apunn_status scan_everything(const agenda *plan)
{
    apn_attention *attention = plan->attention;
    APN_TRY(apn_looks_scan(plan->looks));

    apn_change_settle(&attention->change, all_cells(&attention->change));
    attention->afar_due = INFINITY;
    attention->swept = plan->moment->now;
    return APUNN_OK;
}

static float change_at(const agenda *plan, const apn_track *track, apunn_box box)
{
    const apn_change *change = &plan->attention->change;
    return apn_change_share(change, apn_change_cells(change, box), track->looked);
}

static bool is_resting(const agenda *plan, const apn_track *track)
{
    return track->id && plan->moment->now - track->looked < longest_rest &&
           change_at(plan, track, track->latest.box) < face_moves;
}

/* Moves the latest sighting on at the track's speed. */
static apn_sighting carried_on(const agenda *plan, const apn_track *track)
{
    apn_sighting sighting = track->latest;
    apunn_point shift = {track->motion.speed.x * plan->moment->step,
                         track->motion.speed.y * plan->moment->step};

    sighting.box.x += shift.x;
    sighting.box.y += shift.y;
    for (int i = 0; i < APN_LANDMARKS; i++) {
        sighting.landmarks[i].x += shift.x;
        sighting.landmarks[i].y += shift.y;
    }
    return sighting;
}

/* An easy face that looks the same where it was expected needs no network for a moment. */
static bool is_coasting(const agenda *plan, const apn_track *track)
{
    if (track->closeness != APN_TIGHT || plan->moment->now - track->looked > longest_coast) {
        return false;
    }

    apn_appearance appearance;
    apn_appearance_of(&plan->looks->scan.picture, carried_on(plan, track).box, &appearance);
    return apn_likeness_of(appearance.thumbnail, track->latest.appearance.thumbnail) > 0.95F;
}

/* Whether something as doubtful in this place has had its look lately. */
static bool was_dismissed(const agenda *plan, const apn_sighting *doubtful)
{
    const apn_dismissal *dismissals = plan->attention->dismissals;

    for (const apn_dismissal *each = dismissals; each < dismissals + APN_DISMISSALS; each++) {
        if (plan->moment->now < each->until && doubtful->score < each->score + more_promising &&
            apn_overlap(apn_outline_of(doubtful->box), apn_outline_of(each->box), APN_OVER_UNION) >
                0.3F) {
            return true;
        }
    }
    return false;
}

static void dismiss(const agenda *plan, const apn_sighting *doubtful)
{
    apn_attention *attention = plan->attention;
    attention->dismissals[attention->next_dismissal++ % APN_DISMISSALS] =
        (apn_dismissal){doubtful->box, doubtful->score, plan->moment->now + dismissal_time};
}

static apn_care care_for(const agenda *plan, const apn_track *track)
{
    if (track->misses > 0 ||
        (track->closeness == APN_VERIFYING && was_dismissed(plan, &track->latest))) {
        return APN_PASS_OVER;
    }
    if (is_resting(plan, track)) {
        return APN_REST;
    }
    return is_coasting(plan, track) ? APN_COAST : APN_FOLLOW;
}

static apn_look look_at_track(const agenda *plan, const apn_track *track)
{
    return apn_look_at(plan->looks, apn_motion_box(&track->motion), track->closeness);
}

/* What changes within a face that is being followed needs no search. */
static void plan_following(agenda *plan)
{
    apn_change *change = &plan->attention->change;

    for (size_t i = 0; i < plan->tracks->count; i++) {
        apn_track *track = apn_track_at(plan->tracks, i);
        track->care = care_for(plan, track);
        if (track->care != APN_FOLLOW) {
            continue;
        }

        apn_look look = look_at_track(plan, track);
        plan->cost += apn_look_cost(plan->looks, &look);

        apn_cells face = apn_change_cells(change, track->latest.box);
        if (track->id) {
            apn_change_settle(
                change, (apn_cells){face.left + 1, face.top + 1, face.right - 1, face.bottom - 1});
        }
    }
}

static float plan_search(agenda *plan, apn_look look)
{
    assert(plan->search_count < APN_COUNT(plan->searches));
    float cost = apn_look_cost(plan->looks, &look);

    plan->searches[plan->search_count++] = look;
    plan->cost += cost;
    return cost;
}

static apn_look look_over(const agenda *plan, apn_cells cells, float allowance)
{
    return apn_look_over(plan->looks, apn_change_box(&plan->attention->change, cells), allowance);
}

/* The frames after this one that a change could still wait. */
static float frames_left(const apn_moment *moment, double waiting)
{
    return (float)fmax(floor((waiting + longest_wait - moment->now) / moment->step) - 1, 0);
}

static void ask_for_afar(const agenda *plan, apn_cells cells)
{
    apn_attention *attention = plan->attention;

    if ((cells.right - cells.left) * (cells.bottom - cells.top) >= AFAR_CELLS &&
        apn_change_share(&attention->change, cells, attention->afar_looked) > 0) {
        attention->afar_due = fmin(attention->afar_due, plan->moment->now);
    }
}

/* A share of a cluster's rows, from the first that has waited longest, and all that are due. */
static apn_cells cut_stripe(const agenda *plan, apn_cluster cluster, float share)
{
    const apn_moment *moment = plan->moment;
    double due = fmax(moment->now + 2 * moment->step - longest_wait, cluster.waiting);
    apn_cells stripe = apn_change_trim(&plan->attention->change, cluster.cells, due);
    int rows = (int)ceilf(share * (float)(cluster.cells.bottom - cluster.cells.top));

    if (frames_left(moment, cluster.waiting) == 0) {
        rows = APN_MAX(rows, stripe.bottom - stripe.top);
    }
    stripe.bottom = APN_MIN(stripe.top + rows, cluster.cells.bottom);
    return stripe;
}

/* A change waits as long as it may, since what goes on changing is then searched least often. Only
 * what is too much for one frame is begun early. */
static void plan_searching(agenda *plan)
{
    apn_change *change = &plan->attention->change;
    apn_cluster clusters[MOST_CLUSTERS];
    float costs[MOST_CLUSTERS];
    size_t count = apn_change_clusters(change, clusters, MOST_CLUSTERS);
    float slice = 0;

    for (size_t i = 0; i < count; i++) {
        apn_look look = look_over(plan, clusters[i].cells, cluster_allowance);
        costs[i] = apn_look_cost(plan->looks, &look);

        apn_cells cells = clusters[i].cells;
        apn_cells oldest = apn_change_trim(change, cells, clusters[i].waiting + plan->moment->step);
        float share = (float)(oldest.bottom - oldest.top) / (float)(cells.bottom - cells.top);
        slice += share * costs[i] / (frames_left(plan->moment, clusters[i].waiting) + 1);
        ask_for_afar(plan, clusters[i].cells);
    }

    for (size_t i = 0; i < count; i++) {
        if (slice < least_slice && frames_left(plan->moment, clusters[i].waiting) > 0) {
            continue;
        }

        float share =
            costs[i] > 2 * least_slice ? fminf(fmaxf(slice, least_slice) / costs[i], 1) : 1;
        apn_cells cells = share < 1 ? cut_stripe(plan, clusters[i], share) : clusters[i].cells;
        slice -= plan_search(plan, look_over(plan, cells, share * cluster_allowance));
        apn_change_settle(change, cells);
    }

    if (frames_left(plan->moment, plan->attention->afar_due) == 0) {
        plan_search(plan, apn_look_from_afar(plan->looks));
        plan->attention->afar_due = INFINITY;
        plan->attention->afar_looked = plan->moment->now;
    }
}

static bool can_afford(const apn_looks *looks, const apn_look *look)
{
    return looks->spent + apn_look_cost(looks, look) <= most_spent;
}

static apunn_status follow(const agenda *plan, const apn_track *track)
{
    apn_looks *looks = plan->looks;

    if (track->care == APN_REST || track->care == APN_COAST) {
        apn_sighting sighting = track->care == APN_REST ? track->latest : carried_on(plan, track);
        return apn_looks_repeat(looks, &sighting);
    }

    /* A network of fixed size sees so much that one look often serves several faces. */
    if (track->care == APN_PASS_OVER ||
        (looks->scan.finder->fixed_size && track->id &&
         apn_looks_overlap(looks, apn_motion_box(&track->motion)) > 0.6F)) {
        return APUNN_OK;
    }
    if (track->closeness == APN_VERIFYING) {
        dismiss(plan, &track->latest);
    }

    apn_look look = look_at_track(plan, track);
    return apn_looks_take(looks, &look);
}

/* A face that has just been missed gets a wider look. One that stays hidden is watched for. */
static apunn_status look_for_missed(const agenda *plan)
{
    for (size_t i = 0; i < plan->tracks->count; i++) {
        apn_track *track = apn_track_at(plan->tracks, i);
        apunn_box box = apn_motion_box(&track->motion);

        bool is_found = apn_looks_overlap(plan->looks, box) > 0.25F ||
                        apn_looks_overlap(plan->looks, track->latest.box) > 0.9F;
        if (is_found || track->closeness == APN_VERIFYING ||
            (track->misses > 1 && change_at(plan, track, box) < face_moves)) {
            continue;
        }

        apn_look look = apn_look_at(plan->looks, box, track->misses > 1 ? APN_ROOMY : APN_WIDE);
        if (can_afford(plan->looks, &look)) {
            APN_TRY(apn_looks_take(plan->looks, &look));
            track->looked = plan->moment->now;
        }
    }
    return APUNN_OK;
}

/* One stripe of the picture at a time, in full detail, for whatever came too quietly. */
static apunn_status sweep(const agenda *plan)
{
    apn_attention *attention = plan->attention;
    const apn_picture *picture = &plan->looks->scan.picture;
    if (plan->moment->now < attention->swept + sweep_period / STRIPES) {
        return APUNN_OK;
    }

    float height = (float)picture->height / STRIPES;
    apunn_box stripe = {0, height * (float)attention->stripe, picture->width, height};
    apn_look look = apn_look_over(plan->looks, stripe, INFINITY);
    if (!can_afford(plan->looks, &look)) {
        attention->must_scan = plan->moment->now > attention->swept + sweep_period;
        return APUNN_OK;
    }

    attention->swept = plan->moment->now;
    attention->stripe = (attention->stripe + 1) % STRIPES;
    if (attention->stripe == 0) {
        attention->afar_due = fmin(attention->afar_due, plan->moment->now);
    }
    return apn_looks_take(plan->looks, &look);
}

/* The best hint under a score that is not at a face already seen, from the looks up to one. */
static apn_sighting *take_hint(const apn_looks *looks, float under, int last_look)
{
    apn_sighting *best = NULL;

    for (size_t i = 0; i < looks->count; i++) {
        apn_sighting *hint = apn_sighting_at(looks, i);
        if (hint->is_hint && !hint->is_taken && hint->look <= last_look && hint->score < under &&
            (!best || hint->score > best->score) && apn_looks_overlap(looks, hint->box) <= 0.25F) {
            best = hint;
        }
    }

    if (best) {
        best->is_taken = true;
    }
    return best;
}

/* Faint hints are many and seldom faces, so only the best few new ones get a glance. */
static apunn_status glance_at_faint_hints(const agenda *plan)
{
    apn_looks *looks = plan->looks;
    apn_sighting *hint;

    for (int glances = 0;
         glances < MOST_GLANCES && (hint = take_hint(looks, looks->scan.threshold, INT_MAX));) {
        apn_look look = apn_look_at(looks, hint->box, APN_GLANCE);

        if (!was_dismissed(plan, hint) && can_afford(looks, &look)) {
            dismiss(plan, hint);
            APN_TRY(apn_looks_take(looks, &look));
            glances++;
        }
    }
    return APUNN_OK;
}

static apunn_status check_hints(const agenda *plan)
{
    apn_looks *looks = plan->looks;
    int last_look = looks->look_count;

    for (apn_sighting *hint;
         (hint = take_hint(looks, INFINITY, last_look)) && hint->score >= looks->scan.threshold;) {
        apn_look look = apn_look_at(looks, hint->box, APN_ROOMY);
        if (!can_afford(looks, &look)) {
            plan->attention->must_scan = true;
            break;
        }
        APN_TRY(apn_looks_take(looks, &look));
    }
    return APUNN_OK;
}

apunn_status apn_attention_look(apn_attention *attention, apn_looks *looks, apn_tracks *tracks,
                                const apn_moment *moment)
{
    agenda plan = {attention, looks, tracks, moment, .cost = 0};
    bool must_scan = attention->must_scan || !attention->has_started;
    attention->must_scan = false;

    if (attention->has_started) {
        must_scan |= apn_change_update(&attention->change, &looks->scan.picture, moment->now);
    } else {
        APN_TRY(apn_change_start(&attention->change, &looks->scan.picture));
        attention->has_started = true;
    }

    if (!must_scan) {
        plan_following(&plan);
        plan_searching(&plan);
    }
    if (must_scan || plan.cost > most_planned) {
        return scan_everything(&plan);
    }

    for (size_t i = 0; i < tracks->count; i++) {
        APN_TRY(follow(&plan, apn_track_at(tracks, i)));
    }
    for (size_t i = 0; i < plan.search_count; i++) {
        APN_TRY(apn_looks_take(looks, &plan.searches[i]));
    }
    APN_TRY(look_for_missed(&plan));
    APN_TRY(sweep(&plan));
    APN_TRY(glance_at_faint_hints(&plan));
    return check_hints(&plan);
}
