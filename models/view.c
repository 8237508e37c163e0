/* Works out the upright view of a frame's region. */
#include "view.h"

apunn_status apn_view_open(const apunn_frame *frame, apn_view *view)
{
    APN_TRY(apunn_frame_check(frame));

    apunn_frame ours = {0};
    APN_TRY(apn_struct_read(&ours, sizeof ours, frame, "apunn_frame"));

    apunn_box region = {0, 0, ours.width, ours.height};
    if (ours.region.width > 0) {
        region = (apunn_box){ours.region.x, ours.region.y, ours.region.width, ours.region.height};
    }

    apunn_transform upright = apunn_frame_upright(&ours);
    region = apunn_transform_box(&upright, region);
    upright.m[2] -= region.x;
    upright.m[5] -= region.y;

    *view = (apn_view){.frame = frame,
                       .width = (int)region.width,
                       .height = (int)region.height,
                       .from_stored = upright};
    return apunn_transform_invert(&upright, &view->to_stored);
}
