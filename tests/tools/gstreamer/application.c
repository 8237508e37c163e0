/* application PIPELINE RUNS [SEEK_AFTER]: plays a pipeline to its end and stops it, so many times.
 * It prints a line of JSON for each region that reaches the element "sink", for each message, and
 * for the heap. After SEEK_AFTER frames it seeks to the start, once. */
#include <gst/video/video.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

enum { FRAMES_BETWEEN_READINGS = 1000 };

static int entries(const char *path)
{
    GDir *folder = g_dir_open(path, 0, NULL);
    int count = 0;
    while (g_dir_read_name(folder)) {
        count++;
    }
    g_dir_close(folder);
    return count;
}

static void print_heap(const char *key)
{
    struct mallinfo2 heap = mallinfo2();
    printf("{\"%s\": %zu, \"files\": %d}\n", key, heap.uordblks + heap.hblkhd,
           entries("/proc/self/fd"));
}

static GstPadProbeReturn print_regions(GstPad *pad, GstPadProbeInfo *probe, gpointer frames)
{
    GstBuffer *buffer = GST_PAD_PROBE_INFO_BUFFER(probe);
    int frame = (*(int *)frames)++;
    gpointer state = NULL;
    GstMeta *meta;

    (void)pad;
    while ((meta = gst_buffer_iterate_meta_filtered(buffer, &state,
                                                    GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE))) {
        GstVideoRegionOfInterestMeta *region = (GstVideoRegionOfInterestMeta *)meta;
        double score = 0;
        gst_structure_get_double(gst_video_region_of_interest_meta_get_param(region, "detection"),
                                 "confidence", &score);
        printf("{\"region\": \"%s\", \"frame\": %d, \"id\": %d, \"box\": [%u, %u, %u, %u], "
               "\"score\": %f}\n",
               g_quark_to_string(region->roi_type), frame, region->id, region->x, region->y,
               region->w, region->h, score);
    }

    if ((frame + 1) % FRAMES_BETWEEN_READINGS == 0) {
        print_heap("playing");
    }
    return GST_PAD_PROBE_OK;
}

static gboolean play(GstElement *pipeline, long seek_after)
{
    GstBus *bus = gst_element_get_bus(pipeline);
    GstMessageType type = GST_MESSAGE_UNKNOWN;
    guint32 seek_number = 0;
    gst_element_set_state(pipeline, GST_STATE_PLAYING);

    while (type != GST_MESSAGE_EOS && type != GST_MESSAGE_ERROR) {
        GstMessage *message = gst_bus_timed_pop(bus, GST_CLOCK_TIME_NONE);
        type = GST_MESSAGE_TYPE(message);

        if (gst_message_has_name(message, "apunn")) {
            puts(gst_structure_get_string(gst_message_get_structure(message), "json"));
            if (--seek_after == 0) {
                GstEvent *seek = gst_event_new_seek(1, GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH,
                                                    GST_SEEK_TYPE_SET, 0, GST_SEEK_TYPE_NONE, 0);
                seek_number = gst_event_get_seqnum(seek);
                gst_element_send_event(pipeline, seek);
            }
        } else if (type == GST_MESSAGE_EOS && seek_number &&
                   gst_message_get_seqnum(message) != seek_number) {
            type = GST_MESSAGE_UNKNOWN; /* the end that came before the seek */
        } else if (type == GST_MESSAGE_QOS) {
            printf("{\"skipped\": \"%s\"}\n", GST_MESSAGE_SRC_NAME(message));
        }
        gst_message_unref(message);
    }

    gst_element_set_state(pipeline, GST_STATE_NULL);
    gst_object_unref(bus);
    return type == GST_MESSAGE_EOS;
}

int main(int argc, char **argv)
{
    gst_init(&argc, &argv);
    GstElement *pipeline = argc > 2 ? gst_parse_launch(argv[1], NULL) : NULL;
    if (!pipeline) {
        return 2;
    }

    int frames = 0;
    GstElement *sink = gst_bin_get_by_name(GST_BIN(pipeline), "sink");
    GstPad *pad = gst_element_get_static_pad(sink, "sink");
    gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER, print_regions, &frames, NULL);

    gboolean ok = TRUE;
    for (long run = strtol(argv[2], NULL, 10); ok && run > 0; run--) {
        ok = play(pipeline, argc > 3 ? strtol(argv[3], NULL, 10) : 0);
        print_heap("stopped");
    }

    gst_object_unref(pad);
    gst_object_unref(sink);
    gst_object_unref(pipeline);
    gst_deinit();
    return !ok;
}
