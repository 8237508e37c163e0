/* Describes GStreamer's video frames to the library, which reads them in place. */
#ifndef GSTAPUNN_FRAMES_H
#define GSTAPUNN_FRAMES_H

#include "apunn.h"

#include <gst/video/video.h>

#define APUNN_CAPS                                                                                 \
    GST_VIDEO_CAPS_MAKE("{ I420, YV12, NV12, NV21, YUY2, UYVY, Y42B, RGB, BGR, RGBA, BGRA, RGBx, " \
                        "BGRx, GRAY8 }")

/* As in apunn_frame. */
struct orientation {
    int rotation, mirror;
};

/* The frame has one of those formats, and stays mapped while the result is in use. */
apunn_frame frame_from_video(const GstVideoFrame *video, struct orientation orientation);

/* Changes `orientation` only if the tags have one. */
void orientation_from_tags(const GstTagList *tags, struct orientation *orientation);

#endif
