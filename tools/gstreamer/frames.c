/* Describes GStreamer's video frames to the library. */
#include "frames.h"

static apunn_format format_of(GstVideoFormat format)
{
    switch (format) {
    case GST_VIDEO_FORMAT_RGB:
        return APUNN_FORMAT_RGB;
    case GST_VIDEO_FORMAT_BGR:
        return APUNN_FORMAT_BGR;
    case GST_VIDEO_FORMAT_RGBA:
    case GST_VIDEO_FORMAT_RGBx:
        return APUNN_FORMAT_RGBA;
    case GST_VIDEO_FORMAT_BGRA:
    case GST_VIDEO_FORMAT_BGRx:
        return APUNN_FORMAT_BGRA;
    case GST_VIDEO_FORMAT_GRAY8:
        return APUNN_FORMAT_GREY;
    case GST_VIDEO_FORMAT_YUY2:
        return APUNN_FORMAT_YUYV;
    case GST_VIDEO_FORMAT_UYVY:
        return APUNN_FORMAT_UYVY;
    case GST_VIDEO_FORMAT_NV12:
        return APUNN_FORMAT_NV12;
    case GST_VIDEO_FORMAT_NV21:
        return APUNN_FORMAT_NV21;
    case GST_VIDEO_FORMAT_Y42B:
        return APUNN_FORMAT_I422;
    default:
        return APUNN_FORMAT_I420;
    }
}

/* The library has two matrices, and each of the others is close to one of them. */
static apunn_matrix matrix_of(GstVideoColorMatrix matrix)
{
    return matrix == GST_VIDEO_COLOR_MATRIX_BT709 || matrix == GST_VIDEO_COLOR_MATRIX_SMPTE240M ||
                   matrix == GST_VIDEO_COLOR_MATRIX_BT2020
               ? APUNN_MATRIX_BT709
               : APUNN_MATRIX_BT601;
}

apunn_frame frame_from_video(const GstVideoFrame *video, struct orientation orientation)
{
    const GstVideoInfo *info = &video->info;
    apunn_frame frame = {
        .size = sizeof frame,
        .format = format_of(GST_VIDEO_INFO_FORMAT(info)),
        .width = GST_VIDEO_INFO_WIDTH(info),
        .height = GST_VIDEO_INFO_HEIGHT(info),
        .range = info->colorimetry.range == GST_VIDEO_COLOR_RANGE_0_255 ? APUNN_RANGE_FULL
                                                                        : APUNN_RANGE_LIMITED,
        .matrix = matrix_of(info->colorimetry.matrix),
        .rotation = orientation.rotation,
        .mirror = orientation.mirror,
        .pixel_aspect = (double)GST_VIDEO_INFO_PAR_N(info) / GST_VIDEO_INFO_PAR_D(info)};

    /* Three planes are taken by component, since YV12 has V before U. */
    guint planes = GST_VIDEO_INFO_N_PLANES(info);
    for (guint index = 0; index < planes; index++) {
        guint plane = planes == 3 ? GST_VIDEO_INFO_COMP_PLANE(info, index) : index;
        frame.plane[index] = GST_VIDEO_FRAME_PLANE_DATA(video, plane);
        frame.stride[index] = GST_VIDEO_FRAME_PLANE_STRIDE(video, plane);
    }

    const GstVideoCropMeta *crop = gst_buffer_get_video_crop_meta(video->buffer);
    if (crop) {
        frame.region.x = (int)crop->x;
        frame.region.y = (int)crop->y;
        frame.region.width = (int)crop->width;
        frame.region.height = (int)crop->height;
    }
    return frame;
}

void orientation_from_tags(const GstTagList *tags, struct orientation *orientation)
{
    static const char *const names[] = {"rotate-0",        "rotate-90",      "rotate-180",
                                        "rotate-270",      "flip-rotate-0",  "flip-rotate-90",
                                        "flip-rotate-180", "flip-rotate-270"};
    const gchar *name = NULL;
    gst_tag_list_peek_string_index(tags, GST_TAG_IMAGE_ORIENTATION, 0, &name);

    for (int index = 0; index < (int)G_N_ELEMENTS(names); index++) {
        if (g_strcmp0(name, names[index]) == 0) {
            *orientation = (struct orientation){90 * (index % 4), index / 4};
        }
    }
}
