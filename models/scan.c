/* Queues passes on a detector's scanners, so that the engine can share whole runs out. */
#include "scan.h"

apunn_status apn_scan_add(apn_scan *scan, const apn_pass *pass)
{
    const apn_view *view = &scan->search->view;
    apunn_detector *detector = scan->search->detector;

    scan->feed.width = pass->width;
    scan->feed.height = pass->height;
    scan->feed.crop = apunn_transform_box(&view->to_stored, pass->crop);

    apunn_runner *runner = detector->runners[scan->first + scan->count];
    APN_TRY(apunn_runner_set_frame(runner, 0, 0, view->frame, &scan->feed, NULL));
    scan->waiting[scan->count++] = *pass;

    return scan->first + scan->count < detector->family->scanners ? APUNN_OK
                                                                  : apn_scan_finish(scan);
}

apunn_status apn_scan_finish(apn_scan *scan)
{
    if (scan->count == 0) {
        return APUNN_OK;
    }

    apunn_detector *detector = scan->search->detector;
    apunn_runner *const *runners = detector->runners + scan->first;
    APN_TRY(apn_detector_run(detector, runners, scan->count));

    for (size_t i = 0; i < scan->count; i++) {
        APN_TRY(scan->decode(scan->search, runners[i], &scan->waiting[i]));
    }

    /* The first passes are the largest. Their runners are left alone for the rest of the frame, so
     * that their plans, and what placement has learnt about them, last from frame to frame. */
    scan->first = detector->family->scanners / 2;
    scan->count = 0;
    return APUNN_OK;
}
