/* Works out the upright picture of a frame's region. */
#include "picture.h"

apunn_status apn_picture_open(const apunn_frame *frame, apn_picture *picture)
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

    *picture = (apn_picture){.frame = ours,
                             .width = (int)region.width,
                             .height = (int)region.height,
                             .from_stored = upright};
    return apunn_transform_invert(&upright, &picture->to_stored);
}
