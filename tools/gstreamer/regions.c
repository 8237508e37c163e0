/* Attaches results to a buffer as regions of interest, in its stored pixels. */
#include "regions.h"

#include <gst/video/video.h>
#include <math.h>

static guint pixel_within(float position, int length)
{
    return (guint)lroundf(CLAMP(position, 0, (float)length));
}

/* Gives the region's parameters, which it owns. */
static GstStructure *add_region(GstBuffer *buffer, const apunn_frame *frame, const char *type,
                                apunn_box box, float score, uint64_t id)
{
    guint left = pixel_within(box.x, frame->width);
    guint top = pixel_within(box.y, frame->height);
    guint right = pixel_within(box.x + box.width, frame->width);
    guint bottom = pixel_within(box.y + box.height, frame->height);

    GstVideoRegionOfInterestMeta *region = gst_buffer_add_video_region_of_interest_meta(
        buffer, type, left, top, right - left, bottom - top);
    GstStructure *parameters =
        gst_structure_new("detection", "confidence", G_TYPE_DOUBLE, (double)score, NULL);

    region->id = (gint)(id & G_MAXINT);
    gst_video_region_of_interest_meta_add_param(region, parameters);
    return parameters;
}

/* `structs` have nothing but floats. */
static void set_floats(GstStructure *parameters, const char *name, const void *structs,
                       size_t bytes)
{
    GValue array = G_VALUE_INIT;
    g_value_init(&array, GST_TYPE_ARRAY);

    for (size_t i = 0; i < bytes / sizeof(float); i++) {
        GValue number = G_VALUE_INIT;
        g_value_set_float(g_value_init(&number, G_TYPE_FLOAT), ((const float *)structs)[i]);
        gst_value_array_append_and_take_value(&array, &number);
    }
    gst_structure_take_value(parameters, name, &array);
}

void add_face_region(GstBuffer *buffer, const apunn_frame *frame, const apunn_face *face,
                     uint64_t id)
{
    GstStructure *parameters = add_region(buffer, frame, "face", face->box, face->score, id);
    set_floats(parameters, "landmarks", face->landmarks,
               (size_t)face->landmark_count * sizeof *face->landmarks);
}

void add_object_region(GstBuffer *buffer, const apunn_frame *frame, const apunn_object *object)
{
    const char *type = object->label ? object->label : "object";
    GstStructure *parameters = add_region(buffer, frame, type, object->box, object->score, 0);

    gst_structure_set(parameters, "index", G_TYPE_INT, object->index, NULL);
    set_floats(parameters, "keypoints", object->keypoints,
               (size_t)object->keypoint_count * sizeof *object->keypoints);
}
