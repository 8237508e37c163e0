/* Lays out the levels and tiles that a single-shot detector needs, and merges what they find. */
#include "pyramid.h"

#include <math.h>

/* Each level is this many times smaller than the last, so all the rest cost 1/15 of the first. */
enum { LEVEL_STEP = 4 };

/* A larger level is split into tiles, which bounds the memory that a huge photo takes. */
enum { LARGEST_INPUT = 4096 };

/* Only so many of the best objects are searched for parts, which keeps a low threshold cheap. */
enum { MOST_WHOLES = 256 };

/* Levels share the sizes from this fraction of the finer one's largest, so that no object falls
 * between two levels that measure it a little differently. */
static const float shared_sizes = 0.75F;

/* A close-up's box overhangs the picture: it may be this many times the shorter side. */
static const float frame_filling = 1.3F;

/* How one axis of a level is tiled, in the input's pixels. */
typedef struct tiling {
    int tiles, side, step;
} tiling;

static tiling tile_axis(double length, int fixed_side, int overlap, int multiple)
{
    int needed = (int)fmax(1, ceil(length - 1e-3));
    int most = fixed_side > 0 ? fixed_side : LARGEST_INPUT;
    if (needed <= most) {
        return (tiling){1, fixed_side > 0 ? fixed_side : APN_ROUND_UP(needed, multiple), 0};
    }

    assert(overlap < most);
    int tiles = APN_DIVIDE_UP(needed - overlap, most - overlap);
    if (fixed_side > 0) {
        return (tiling){tiles, fixed_side, APN_DIVIDE_UP(needed - fixed_side, tiles - 1)};
    }

    int step = APN_ROUND_UP(APN_DIVIDE_UP(needed - overlap, tiles), multiple);
    return (tiling){tiles, APN_ROUND_UP(step + overlap, multiple), step};
}

/* A tile answers for centres up to a little past the middle of what it shares with the next. */
static void own_range(tiling axis, int tile, double scale, float *low, float *high)
{
    double margin = (axis.side - axis.step) * 0.45;
    double start = (double)tile * axis.step;

    *low = tile == 0 ? -INFINITY : (float)((start + margin) / scale);
    *high = tile == axis.tiles - 1 ? INFINITY : (float)((start + axis.side - margin) / scale);
}

static apunn_status add_tiles(apn_scan *scan, apn_pass pass, tiling across, tiling down)
{
    pass.width = across.side;
    pass.height = down.side;

    for (int row = 0; row < down.tiles; row++) {
        own_range(down, row, pass.scale, &pass.top, &pass.bottom);

        for (int column = 0; column < across.tiles; column++) {
            own_range(across, column, pass.scale, &pass.left, &pass.right);
            pass.crop = (apunn_box){column * across.step / pass.scale, row * down.step / pass.scale,
                                    across.side / pass.scale, down.side / pass.scale};
            APN_TRY(apn_scan_add(scan, &pass));
        }
    }
    return APUNN_OK;
}

/* The scale at which all of the picture fits a network of fixed size. */
static double whole_scale(const apn_search *search)
{
    apn_declared size = search->finder->declared;
    return fmin((double)size.width / search->picture.width,
                (double)size.height / search->picture.height);
}

/* One pass over all of the picture, which answers for any object that is not too small for it. */
static apunn_status add_whole(const apn_pyramid *pyramid, apn_scan *scan, apn_pass pass)
{
    const apn_picture *picture = &scan->search->picture;
    const apn_finder *finder = scan->search->finder;

    pass.left = pass.top = -INFINITY;
    pass.right = pass.bottom = pass.largest = INFINITY;
    pass.width = APN_ROUND_UP(picture->width, pyramid->multiple);
    pass.height = APN_ROUND_UP(picture->height, pyramid->multiple);
    pass.scale = 1;

    if (finder->fixed_size) {
        pass.width = finder->declared.width;
        pass.height = finder->declared.height;
        pass.scale = fmin(1, whole_scale(scan->search));
    }

    pass.crop = (apunn_box){0, 0, pass.width / pass.scale, pass.height / pass.scale};
    if (pyramid->stretch) {
        pass.crop = (apunn_box){0, 0, picture->width, picture->height};
    }
    return apn_scan_add(scan, &pass);
}

static apunn_status add_levels(const apn_pyramid *pyramid, apn_scan *scan)
{
    const apn_search *search = scan->search;
    const apn_picture *picture = &search->picture;
    bool fixed = search->finder->fixed_size;
    apn_declared size = fixed ? search->finder->declared : (apn_declared){0};

    /* Neighbouring tiles share enough to hold the largest object whole. */
    float largest = pyramid->largest;
    if (fixed) {
        largest = fminf(largest, 0.4F * (float)APN_MIN(size.width, size.height));
    }
    int overlap = (int)(largest * 1.125F);

    float filling = frame_filling * (float)APN_MIN(picture->width, picture->height);
    float most_size = fminf(search->largest, filling);
    float least_size = fminf(search->smallest, filling);
    apn_pass pass = {.scale = pyramid->reliable / fmaxf(least_size, pyramid->reliable)};

    while (!fixed || pass.scale > whole_scale(search)) {
        bool last = most_size * pass.scale <= largest;
        pass.largest = last ? INFINITY : (float)(largest / pass.scale);

        APN_TRY(add_tiles(
            scan, pass,
            tile_axis(picture->width * pass.scale, size.width, overlap, pyramid->multiple),
            tile_axis(picture->height * pass.scale, size.height, overlap, pyramid->multiple)));
        if (last) {
            return APUNN_OK;
        }

        pass.level++;
        pass.scale /= LEVEL_STEP;
        pass.smallest = pass.largest * shared_sizes;
    }
    return add_whole(pyramid, scan, pass);
}

static apunn_status scan_picture(const apn_pyramid *pyramid, apn_scan scan)
{
    scan.search->finder->found.count = 0;

    APN_TRY(scan.search->native ? add_whole(pyramid, &scan, (apn_pass){0})
                                : add_levels(pyramid, &scan));
    return apn_scan_finish(&scan);
}

/* A part that is far larger than the network knows can pass for a whole, as an eye for a face,
 * though never for a good one. A real face beside a close-up's cheek scores well, and stays. */
static bool is_part_of(const apn_candidate *part, const apn_candidate *whole)
{
    return part->level < whole->level && part->class_index == whole->class_index &&
           part->score < whole->score - 0.1F &&
           apn_overlap(apn_outline_of(part->box), apn_outline_of(whole->box), APN_OVER_SMALLER) >
               0.7F;
}

static apunn_status drop_parts(apn_finder *finder)
{
    apn_candidates *found = &finder->found;
    size_t kept = 0;

    for (size_t i = 0; i < found->count; i++) {
        APN_TRY(apn_finder_go_on(finder));

        bool is_part = false;
        for (size_t better = 0; better < APN_MIN(kept, MOST_WHOLES) && !is_part; better++) {
            is_part = is_part_of(apn_candidate_at(found, i), apn_candidate_at(found, better));
        }
        if (!is_part) {
            apn_candidates_keep(found, i, &kept);
        }
    }

    found->count = kept;
    return APUNN_OK;
}

apunn_status apn_pyramid_find(const apn_pyramid *pyramid, apn_scan scan)
{
    assert(pyramid->multiple >= 1 && pyramid->reliable > 0 && pyramid->largest > pyramid->reliable);

    apn_finder *finder = scan.search->finder;
    finder->fixed_size |= pyramid->fixed_size;
    apunn_status status = scan_picture(pyramid, scan);

    /* Some exporters write the declared size into the graph, and only a run shows it. */
    if (status == APUNN_ERROR_SHAPE && !finder->fixed_size &&
        APN_MIN(finder->declared.width, finder->declared.height) >= pyramid->multiple) {
        finder->fixed_size = true;
        status = scan_picture(pyramid, scan);
    }
    APN_TRY(status);

    apn_likeness likeness = {scan.search->nms, APN_OVER_UNION, pyramid->compared};
    APN_TRY(apn_candidates_suppress(&finder->found, 0, likeness));
    return drop_parts(finder);
}
