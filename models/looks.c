/* A look is a search of a picture that has been cut out and scaled, so families need not know. */
#include "looks.h"

/* Room that is taken at once, so that an arrival allocates nothing; and a bound on the work. */
enum { USUAL_SIGHTINGS = 128, MOST_SIGHTINGS = 2048 };

/* In the network's pixels: */
enum {
    MULTIPLE = 32,        /* single-shot networks pad their input to this */
    RELIABLE_FACE = 32,   /* a full scan shrinks the smallest face that is asked for to this */
    MEASURABLE_FACE = 20, /* the box of a smaller one is rough */
    LARGEST_FACE = 256,   /* that one pass finds */
    TRIED_FACE = 104,     /* looks much the same to a network when it is larger still */
    MARGIN = 24,          /* around a box that is searched */
    RUN_PIXELS = 2500     /* as many cost what a run costs whatever its size */
};

/* Of the full scan's zoom. At half of it, a single-shot network still gives a weak score to faces
 * that the full scan is sure of. A cascade gives none. */
static const float hinting_zoom = 0.5F;

/* Of the scan's threshold: the least score of a hint, and of one that is too small to measure. */
static const float hint_share = 0.6F;
static const float rough_hint_share = 0.2F;

static const float afar_zoom = 0.15F;

/* Enlarging a face further only blurs it. */
static const float most_zoom = 1.5F;

static bool is_cascade(const apn_looks *looks)
{
    return looks->scan.finder->family->networks > 1;
}

apunn_status apn_looks_begin(apn_looks *looks)
{
    const apn_picture *picture = &looks->scan.picture;
    float smallest = fminf(looks->scan.smallest, (float)APN_MIN(picture->width, picture->height));

    looks->finest = RELIABLE_FACE / fmaxf(smallest, RELIABLE_FACE);
    looks->spent = 0;
    looks->look_count = 0;
    looks->count = 0;
    return apn_buffer_reserve(&looks->sightings, USUAL_SIGHTINGS, sizeof(apn_sighting));
}

void apn_looks_free(apn_looks *looks)
{
    apn_buffer_free(&looks->sightings);
}

/* Grows one axis of a look to a size that the network takes, and moves it onto the picture. */
static void fit_axis(float *start, float *length, float zoom, int picture, int fixed)
{
    float pixels = fmaxf(fminf(*length, (float)picture) * zoom - 0.01F, 1);
    pixels = fixed > 0 ? fmaxf(ceilf(pixels), (float)fixed) : MULTIPLE * ceilf(pixels / MULTIPLE);

    float fitted = pixels / zoom;
    *start = fmaxf(fminf(*start + (*length - fitted) / 2, (float)picture - fitted), 0);
    *length = fitted;

    /* Whole pixels are read without being blended. */
    *start = zoom == 1 ? roundf(*start) : *start;
}

static apn_look fitted(const apn_looks *looks, apn_look look)
{
    const apn_finder *finder = looks->scan.finder;
    const apn_picture *picture = &looks->scan.picture;
    apn_declared fixed = finder->fixed_size ? finder->declared : (apn_declared){0};

    fit_axis(&look.box.x, &look.box.width, look.zoom, picture->width, fixed.width);
    fit_axis(&look.box.y, &look.box.height, look.zoom, picture->height, fixed.height);
    return look;
}

apn_look apn_look_at(const apn_looks *looks, apunn_box face, apn_closeness closeness)
{
    static const struct {
        float face, side;
    } pixels[] = {[APN_GLANCE] = {34, 64}, [APN_TIGHT] = {52, 96}, [APN_ROOMY] = {68, 128},
                  [APN_LARGE] = {92, 160}, [APN_WIDE] = {48, 160}, [APN_VERIFYING] = {128, 224}};

    float size = fmaxf(apn_box_size(face), 8);
    float zoom = fminf(pixels[closeness].face / size,
                       closeness == APN_VERIFYING ? looks->finest : most_zoom);
    float side = size * pixels[closeness].side / pixels[closeness].face;
    apunn_box box = {face.x + (face.width - side) / 2, face.y + (face.height - side) / 2, side,
                     side};

    /* Every size in between costs a cascade another level. */
    float range = is_cascade(looks) ? 1.6F : 2.5F;
    apn_look_kind kind = closeness == APN_GLANCE ? APN_LOOK_GLANCE : APN_LOOK_CLOSE;
    return fitted(looks, (apn_look){box, zoom, size / range, size * range, kind});
}

static apn_look look_for_any(const apn_looks *looks, apunn_box box, float zoom)
{
    return fitted(looks,
                  (apn_look){box, zoom, looks->scan.smallest, LARGEST_FACE / zoom, APN_LOOK_OVER});
}

apn_look apn_look_over(const apn_looks *looks, apunn_box box, float allowance)
{
    const apn_picture *picture = &looks->scan.picture;
    float margin = MARGIN / looks->finest;
    float left = fmaxf(box.x - margin, 0);
    float top = fmaxf(box.y - margin, 0);
    box = (apunn_box){left, top, fminf(box.x + box.width + margin, (float)picture->width) - left,
                      fminf(box.y + box.height + margin, (float)picture->height) - top};

    apn_look look = look_for_any(looks, box, looks->finest);
    for (int eighths = 7; !is_cascade(looks) && (float)eighths >= 8 * hinting_zoom; eighths--) {
        apn_look coarser = look_for_any(looks, box, looks->finest * (float)eighths / 8);
        float cost = apn_look_cost(looks, &look);

        if (cost > allowance && apn_look_cost(looks, &coarser) < cost) {
            look = coarser;
        }
    }
    return look;
}

apn_look apn_look_from_afar(const apn_looks *looks)
{
    const apn_picture *picture = &looks->scan.picture;
    float zoom = afar_zoom * looks->finest;

    return fitted(
        looks,
        (apn_look){{0, 0, picture->width, picture->height}, zoom, 0, INFINITY, APN_LOOK_AFAR});
}

/* As the pyramid lays them out. */
static float tiles_along(float pixels, int side, apn_declared size)
{
    float overlap = 0.45F * (float)APN_MIN(size.width, size.height);
    return fmaxf(ceilf((pixels - 0.5F - overlap) / ((float)side - overlap)), 1);
}

/* What the network reads for a picture of this size. */
static float pixels_read(const apn_finder *finder, float width, float height)
{
    apn_declared size = finder->declared;
    if (!finder->fixed_size) {
        return width * height +
               RUN_PIXELS * (float)(finder->family->networks * finder->family->networks);
    }

    float tiles = tiles_along(width, size.width, size) * tiles_along(height, size.height, size);
    return (tiles > 1 ? tiles + 1 : 1) * (float)size.width * (float)size.height;
}

float apn_look_cost(const apn_looks *looks, const apn_look *look)
{
    const apn_search *scan = &looks->scan;
    float zoom = scan->native && scan->finder->fixed_size ? 0 : looks->finest;

    return pixels_read(scan->finder, look->box.width * look->zoom, look->box.height * look->zoom) /
           pixels_read(scan->finder, (float)scan->picture.width * zoom,
                       (float)scan->picture.height * zoom);
}

static float overlap_of(apunn_box a, apunn_box b, apn_measure measure)
{
    return apn_overlap(apn_outline_of(a), apn_outline_of(b), measure);
}

/* A look that shows only part of a face may take that part for a whole one, though a poor one. */
static bool is_outdone_by(const apn_sighting *sighting, const apn_sighting *other)
{
    if (sighting->look == other->look || other->is_hint) {
        return false;
    }

    float lead = other->score - sighting->score;
    if (overlap_of(sighting->box, other->box, APN_OVER_UNION) > 0.4F) {
        return sighting->is_hint || lead > 0.1F ||
               (lead >= -0.1F && sighting->trust <= other->trust);
    }
    return overlap_of(sighting->box, other->box, APN_OVER_SMALLER) > 0.7F && lead > 0.1F;
}

static apunn_status add(apn_looks *looks, const apn_sighting *sighting)
{
    for (size_t i = 0; i < looks->count; i++) {
        if (is_outdone_by(sighting, apn_sighting_at(looks, i))) {
            return APUNN_OK;
        }
    }

    for (size_t i = looks->count; i-- > 0;) {
        if (is_outdone_by(apn_sighting_at(looks, i), sighting)) {
            *apn_sighting_at(looks, i) = *apn_sighting_at(looks, looks->count - 1);
            looks->count--;
        }
    }

    if (looks->count < MOST_SIGHTINGS) {
        APN_TRY(apn_buffer_grow(&looks->sightings, looks->count + 1, sizeof *sighting));
        looks->count++;
        *apn_sighting_at(looks, looks->count - 1) = *sighting;
    }
    return APUNN_OK;
}

/* Whether an edge of the look that is not the picture's comes close to a face. */
static bool is_cut_off(const apn_picture *picture, apunn_box look, apunn_box face)
{
    apn_outline outer = apn_outline_of(look);
    apn_outline inner = apn_outline_of(face);
    float room = 0.04F * apn_box_size(face);

    return (outer.left > 0.5F && inner.left < outer.left + room) ||
           (outer.top > 0.5F && inner.top < outer.top + room) ||
           (outer.right < (float)picture->width - 0.5F && inner.right > outer.right - room) ||
           (outer.bottom < (float)picture->height - 0.5F && inner.bottom > outer.bottom - room);
}

static bool is_rough(const apn_looks *looks, const apn_look *look, apunn_box face)
{
    return look->kind != APN_LOOK_CLOSE && look->zoom < looks->finest &&
           apn_box_size(face) * look->zoom < MEASURABLE_FACE;
}

static float least_score(const apn_looks *looks, const apn_look *look, bool is_small)
{
    if (look->kind == APN_LOOK_CLOSE || look->kind == APN_LOOK_GLANCE || is_cascade(looks)) {
        return looks->scan.threshold;
    }
    return looks->scan.threshold *
           (look->kind == APN_LOOK_OVER && is_small ? rough_hint_share : hint_share);
}

static void weigh(const apn_looks *looks, const apn_look *look, apn_sighting *sighting)
{
    apunn_box box = sighting->box;
    float off_centre = hypotf(box.x - look->box.x + (box.width - look->box.width) / 2,
                              box.y - look->box.y + (box.height - look->box.height) / 2) /
                       apn_box_size(look->box);

    sighting->is_tried = is_cascade(looks) || look->zoom == looks->finest ||
                         apn_box_size(box) * look->zoom > TRIED_FACE;
    sighting->trust = look->kind == APN_LOOK_CLOSE ? 2 - off_centre : sighting->score;
    sighting->is_hint = look->kind == APN_LOOK_GLANCE ||
                        is_cut_off(&looks->scan.picture, look->box, box) ||
                        (look->kind != APN_LOOK_CLOSE &&
                         (is_rough(looks, look, box) || sighting->score < looks->sure));
}

/* `look` is NULL for the full scan. */
static apunn_status gather(apn_looks *looks, const apn_search *search, const apn_look *look)
{
    APN_TRY(apn_finder_search(search));
    looks->look_count++;

    apn_candidates *found = &search->finder->found;
    for (size_t i = 0; i < APN_MIN(found->count, MOST_SIGHTINGS); i++) {
        apn_candidate *face = apn_candidate_at(found, i);
        apn_candidate_transform(found, face, &looks->scan.picture.from_stored);

        apn_sighting sighting = {
            .box = face->box, .score = face->score, .look = looks->look_count, .is_tried = true};
        for (int point = 0; point < found->point_count; point++) {
            sighting.landmarks[point] = face->points[point];
        }
        if (look && face->score < least_score(looks, look, is_rough(looks, look, face->box))) {
            continue;
        }
        if (look) {
            weigh(looks, look, &sighting);
        }

        float size = apn_box_size(face->box);
        if (face->box.width >= 1 && face->box.height >= 1 &&
            size * looks->leeway >= looks->scan.smallest &&
            size <= looks->scan.largest * looks->leeway) {
            APN_TRY(add(looks, &sighting));
        }
    }
    return APUNN_OK;
}

apunn_status apn_looks_take(apn_looks *looks, const apn_look *look)
{
    apn_search search = looks->scan;
    APN_TRY(apn_picture_zoom(&search.picture, look->box, look->zoom));

    /* A single-shot network would answer a least size by shrinking the picture again. */
    search.smallest = is_cascade(looks) ? look->smallest * look->zoom : 0;
    search.largest = look->largest * look->zoom;
    search.native = false;
    search.threshold = least_score(looks, look, look->zoom < looks->finest);

    /* A cascade's default is in the pixels of the look, and this one has no need to be so coarse.
     */
    if (is_cascade(looks) && look->kind == APN_LOOK_AFAR) {
        search.smallest = 1;
    }

    looks->spent += apn_look_cost(looks, look);
    return gather(looks, &search, look);
}

apunn_status apn_looks_scan(apn_looks *looks)
{
    apn_search search = looks->scan;
    search.leeway = looks->leeway - 1;

    looks->spent += 1;
    return gather(looks, &search, NULL);
}

apunn_status apn_looks_repeat(apn_looks *looks, const apn_sighting *sighting)
{
    apn_sighting repeated = *sighting;
    repeated.trust = 2;
    repeated.look = 0;
    repeated.is_taken = false;
    return add(looks, &repeated);
}

float apn_looks_overlap(const apn_looks *looks, apunn_box box)
{
    float most = 0;
    for (size_t i = 0; i < looks->count; i++) {
        const apn_sighting *sighting = apn_sighting_at(looks, i);
        most =
            sighting->is_hint ? most : fmaxf(most, overlap_of(sighting->box, box, APN_OVER_UNION));
    }
    return most;
}
