/* Queues passes on a finder's scanners, so that the engine can share whole runs out. */
#include "scan.h"

apn_scan apn_scan_begin(const apn_search *search, apn_decode decode)
{
    return (apn_scan){.search = search, .decode = decode, .feed = apn_finder_feed(search->finder)};
}

apunn_status apn_scan_add(apn_scan *scan, const apn_pass *pass)
{
    const apn_picture *picture = &scan->search->picture;
    const apn_finder *finder = scan->search->finder;
    size_t scanner = scan->first + scan->count;
    assert(scanner < finder->family->scanners);

    scan->feed.width = pass->width;
    scan->feed.height = pass->height;
    scan->feed.crop = apunn_transform_box(&picture->to_stored, pass->crop);

    APN_TRY(
        apunn_runner_set_frame(finder->runners[scanner], 0, 0, &picture->frame, &scan->feed, NULL));
    scan->waiting[scan->count++] = *pass;

    return scanner + 1 < finder->family->scanners ? APUNN_OK : apn_scan_finish(scan);
}

static bool answers_for(const apn_pass *pass, apunn_box box)
{
    float x = box.x + box.width / 2;
    float y = box.y + box.height / 2;
    float size = apn_box_size(box);

    return x >= pass->left && x <= pass->right && y >= pass->top && y <= pass->bottom &&
           size >= pass->smallest && size <= pass->largest;
}

static void move_to_picture(apn_candidates *found, size_t first, const apn_pass *pass)
{
    apunn_transform to_picture = {{(double)pass->crop.width / pass->width, 0, pass->crop.x, 0,
                                   (double)pass->crop.height / pass->height, pass->crop.y}};
    size_t kept = first;

    for (size_t i = first; i < found->count; i++) {
        apn_candidate *candidate = apn_candidate_at(found, i);
        apn_candidate_transform(found, candidate, &to_picture);
        candidate->level = pass->level;

        if (answers_for(pass, candidate->box)) {
            apn_candidates_keep(found, i, &kept);
        }
    }
    found->count = kept;
}

apunn_status apn_scan_finish(apn_scan *scan)
{
    if (scan->count == 0) {
        return APUNN_OK;
    }

    apn_finder *finder = scan->search->finder;
    apunn_runner *const *runners = finder->runners + scan->first;
    APN_TRY(apn_finder_run(finder, runners, scan->count));

    for (size_t i = 0; i < scan->count; i++) {
        size_t first = finder->found.count;
        APN_TRY(scan->decode(scan->search, runners[i], &scan->waiting[i]));

        if (!scan->decodes_to_picture) {
            move_to_picture(&finder->found, first, &scan->waiting[i]);
        }
    }

    /* The first passes are the largest. Their runners are left alone for the rest of the frame, so
     * that their plans, and what placement has learnt about them, last from frame to frame. */
    scan->first = finder->family->scanners / 2;
    scan->count = 0;
    return APUNN_OK;
}
