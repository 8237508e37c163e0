/* Lays out the levels and tiles that a single-shot detector needs, and merges what they find. */
#include "pyramid.h"

#include "base/numbers.h"

#include <math.h>

/* Each level is this many times smaller than the last, so all the rest cost 1/15 of the first. */
enum { LEVEL_STEP = 4 };

/* A larger level is cut into tiles, which bounds the memory that a huge photo takes. */
enum { LARGEST_INPUT = 4096 };

/* Only so many of the best faces are searched for parts, which keeps a low threshold cheap. */
enum { MOST_WHOLES = 256 };

/* Levels share the sizes from this fraction of the finer one's largest, so that no face falls
 * between two levels that measure it a little differently. */
static const float shared_sizes = 0.75F;

/* A close-up's box overhangs the picture: it may be this many times the shorter side. */
static const float frame_filling = 1.3F;

/* How one axis of a level is cut, in the input's pixels. */
typedef struct cut {
    int tiles, side, step;
} cut;

static cut cut_axis(double length, int fixed_side, int overlap, int multiple)
{
    int needed = (int)fmax(1, ceil(length - 1e-3));
    int most = fixed_side > 0 ? fixed_side : LARGEST_INPUT;
    if (needed <= most) {
        return (cut){1, fixed_side > 0 ? fixed_side : APN_ROUND_UP(needed, multiple), 0};
    }

    int tiles = APN_DIVIDE_UP(needed - overlap, most - overlap);
    if (fixed_side > 0) {
        return (cut){tiles, fixed_side, APN_DIVIDE_UP(needed - fixed_side, tiles - 1)};
    }

    int step = APN_ROUND_UP(APN_DIVIDE_UP(needed - overlap, tiles), multiple);
    return (cut){tiles, APN_ROUND_UP(step + overlap, multiple), step};
}

/* A tile answers for centres up to a little past the middle of what it shares with the next. */
static void own_range(cut axis, int tile, double scale, float *low, float *high)
{
    double margin = (axis.side - axis.step) * 0.45;
    double start = (double)tile * axis.step;

    *low = tile == 0 ? -INFINITY : (float)((start + margin) / scale);
    *high = tile == axis.tiles - 1 ? INFINITY : (float)((start + axis.side - margin) / scale);
}

static apunn_status add_tiles(apn_scan *scan, apn_pass pass, cut across, cut down)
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
    apn_declared size = search->detector->declared;
    return fmin((double)size.width / search->view.width, (double)size.height / search->view.height);
}

/* One pass over all of the picture, which answers for any face that is not too small for it. */
static apunn_status add_whole(const apn_pyramid *pyramid, apn_scan *scan, apn_pass pass)
{
    const apn_view *view = &scan->search->view;
    const apunn_detector *detector = scan->search->detector;

    pass.left = pass.top = -INFINITY;
    pass.right = pass.bottom = pass.largest = INFINITY;
    pass.width = APN_ROUND_UP(view->width, pyramid->multiple);
    pass.height = APN_ROUND_UP(view->height, pyramid->multiple);
    pass.scale = 1;

    if (detector->fixed_size) {
        pass.width = detector->declared.width;
        pass.height = detector->declared.height;
        pass.scale = fmin(1, whole_scale(scan->search));
    }

    pass.crop = (apunn_box){0, 0, pass.width / pass.scale, pass.height / pass.scale};
    if (pyramid->stretch) {
        pass.crop = (apunn_box){0, 0, view->width, view->height};
    }
    return apn_scan_add(scan, &pass);
}

static apunn_status add_levels(const apn_pyramid *pyramid, apn_scan *scan)
{
    const apn_search *search = scan->search;
    const apn_view *view = &search->view;
    bool fixed = search->detector->fixed_size;
    apn_declared size = fixed ? search->detector->declared : (apn_declared){0};

    /* Neighbouring tiles share enough to hold the largest face whole. */
    float largest = pyramid->largest;
    if (fixed) {
        largest = fminf(largest, 0.4F * (float)APN_MIN(size.width, size.height));
    }
    int overlap = (int)(largest * 1.125F);

    float filling = frame_filling * (float)APN_MIN(view->width, view->height);
    float max_face = fminf(search->options.max_face, filling);
    float min_face = fminf(search->options.min_face, filling);
    apn_pass pass = {.scale = pyramid->reliable / fmaxf(min_face, pyramid->reliable)};

    while (!fixed || pass.scale > whole_scale(search)) {
        bool last = max_face * pass.scale <= largest;
        pass.largest = last ? INFINITY : (float)(largest / pass.scale);

        APN_TRY(add_tiles(
            scan, pass, cut_axis(view->width * pass.scale, size.width, overlap, pyramid->multiple),
            cut_axis(view->height * pass.scale, size.height, overlap, pyramid->multiple)));
        if (last) {
            return APUNN_OK;
        }

        pass.level++;
        pass.scale /= LEVEL_STEP;
        pass.smallest = pass.largest * shared_sizes;
    }
    return add_whole(pyramid, scan, pass);
}

apunn_status apn_pyramid_scan(const apn_pyramid *pyramid, apn_scan *scan)
{
    if (scan->search->options.native) {
        APN_TRY(add_whole(pyramid, scan, (apn_pass){0}));
    } else {
        APN_TRY(add_levels(pyramid, scan));
    }
    return apn_scan_finish(scan);
}

apunn_status apn_pyramid_add(const apn_search *search, const apn_pass *pass,
                             apn_candidate *candidate)
{
    apunn_transform to_view = {{(double)pass->crop.width / pass->width, 0, pass->crop.x, 0,
                                (double)pass->crop.height / pass->height, pass->crop.y}};
    apunn_box box = apunn_transform_box(&to_view, candidate->box);

    float x = box.x + box.width / 2;
    float y = box.y + box.height / 2;
    float size = apn_face_size(box);
    if (x < pass->left || x > pass->right || y < pass->top || y > pass->bottom ||
        size < pass->smallest || size > pass->largest) {
        return APUNN_OK;
    }

    candidate->box = box;
    candidate->level = pass->level;
    for (int i = 0; i < APN_LANDMARKS; i++) {
        candidate->landmarks[i] = apunn_transform_point(&to_view, candidate->landmarks[i]);
    }
    return apn_candidates_add(&search->detector->found, candidate);
}

/* An eye or a mouth that is far larger than the network knows can pass for a face, though never for
 * a good one. A real face that is seen beside a close-up's cheek scores well, and stays. */
static bool is_part_of(const apn_candidate *part, const apn_candidate *whole)
{
    return part->level < whole->level && part->score < whole->score - 0.1F &&
           apn_overlap(part->box, whole->box, APN_OVER_SMALLER) > 0.7F;
}

static void drop_parts(apn_candidates *list)
{
    size_t kept = 0;

    for (size_t i = 0; i < list->count; i++) {
        bool is_part = false;
        for (size_t better = 0; better < APN_MIN(kept, MOST_WHOLES) && !is_part; better++) {
            is_part = is_part_of(&list->items[i], &list->items[better]);
        }

        if (!is_part) {
            list->items[kept++] = list->items[i];
        }
    }
    list->count = kept;
}

apunn_status apn_pyramid_merge(const apn_search *search, apunn_box (*outline)(apunn_box))
{
    apn_suppression rule = {search->options.nms, APN_OVER_UNION, outline};
    APN_TRY(apn_candidates_suppress(&search->detector->found, 0, rule));

    drop_parts(&search->detector->found);
    return APUNN_OK;
}
