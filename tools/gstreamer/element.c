/* The GStreamer element: its states, caps and events, around an examiner. */
#include "contexts.h"
#include "examiner.h"
#include "frames.h"

#include <gst/base/gstbasetransform.h>
#include <math.h>

GST_DEBUG_CATEGORY(apunn_debug);

G_DECLARE_FINAL_TYPE(GstApunn, gst_apunn, GST, APUNN, GstBaseTransform)

struct _GstApunn { /* NOLINT(bugprone-reserved-identifier): GObject's macros choose the name */
    GstBaseTransform parent;

    /* Under the object's lock, since any thread may set a property or flush. */
    struct settings settings;
    struct examiner *examiner;

    /* The streaming thread's. */
    GstVideoInfo info;
    struct orientation tagged;
};

G_DEFINE_TYPE(GstApunn, gst_apunn, GST_TYPE_BASE_TRANSFORM)

static void set_property(GObject *object, guint number, const GValue *value, GParamSpec *property)
{
    (void)property;
    GST_OBJECT_LOCK(object);
    settings_set(&GST_APUNN(object)->settings, number, value);
    GST_OBJECT_UNLOCK(object);
}

static void get_property(GObject *object, guint number, GValue *value, GParamSpec *property)
{
    (void)property;
    GST_OBJECT_LOCK(object);
    settings_get(&GST_APUNN(object)->settings, number, value);
    GST_OBJECT_UNLOCK(object);
}

static void finalize(GObject *object)
{
    settings_free(&GST_APUNN(object)->settings);
    G_OBJECT_CLASS(gst_apunn_parent_class)->finalize(object);
}

static void replace_examiner(GstApunn *self, struct examiner *examiner)
{
    GST_OBJECT_LOCK(self);
    struct examiner *old = self->examiner;
    self->examiner = examiner;
    GST_OBJECT_UNLOCK(self);
    examiner_close(old);
}

static gboolean start(GstBaseTransform *transform)
{
    GstApunn *self = GST_APUNN(transform);

    GST_OBJECT_LOCK(self);
    struct settings settings = self->settings;
    settings.model = g_strdup(settings.model);
    settings.labels = g_strdup(settings.labels);
    GST_OBJECT_UNLOCK(self);

    struct examiner *examiner = examiner_open(GST_ELEMENT(self), &settings);
    settings_free(&settings);
    replace_examiner(self, examiner);
    self->tagged = (struct orientation){0};
    return examiner != NULL;
}

static gboolean stop(GstBaseTransform *transform)
{
    replace_examiner(GST_APUNN(transform), NULL);
    return TRUE;
}

static gboolean set_caps(GstBaseTransform *transform, GstCaps *in, GstCaps *out)
{
    (void)out;
    return gst_video_info_from_caps(&GST_APUNN(transform)->info, in);
}

static gboolean sink_event(GstBaseTransform *transform, GstEvent *event)
{
    GstApunn *self = GST_APUNN(transform);
    GstEventType type = GST_EVENT_TYPE(event);

    GST_OBJECT_LOCK(self);
    if (self->examiner && type == GST_EVENT_FLUSH_START) {
        examiner_cancel(self->examiner);
    } else if (self->examiner && (type == GST_EVENT_FLUSH_STOP || type == GST_EVENT_STREAM_START)) {
        examiner_reset(self->examiner);
    }
    GST_OBJECT_UNLOCK(self);

    if (type == GST_EVENT_STREAM_START) {
        self->tagged = (struct orientation){0};
    } else if (type == GST_EVENT_TAG) {
        GstTagList *tags;
        gst_event_parse_tag(event, &tags);
        orientation_from_tags(tags, &self->tagged);
    }
    return GST_BASE_TRANSFORM_CLASS(gst_apunn_parent_class)->sink_event(transform, event);
}

static GstClockTime running_time(const GstBaseTransform *transform, GstBuffer *buffer)
{
    return transform->segment.format == GST_FORMAT_TIME
               ? gst_segment_to_running_time(&transform->segment, GST_FORMAT_TIME,
                                             GST_BUFFER_PTS(buffer))
               : GST_CLOCK_TIME_NONE;
}

static void post_line(GstBaseTransform *transform, GstBuffer *buffer, const cJSON *line)
{
    char *json = cJSON_PrintUnformatted(line);
    GstStructure *fields = gst_structure_new("apunn", "json", G_TYPE_STRING, json, "timestamp",
                                             G_TYPE_UINT64, GST_BUFFER_PTS(buffer), "running-time",
                                             G_TYPE_UINT64, running_time(transform, buffer), NULL);

    cJSON_free(json);
    gst_element_post_message(GST_ELEMENT(transform),
                             gst_message_new_element(GST_OBJECT(transform), fields));
}

static GstFlowReturn transform_in_place(GstBaseTransform *transform, GstBuffer *buffer)
{
    GstApunn *self = GST_APUNN(transform);
    GST_OBJECT_LOCK(self);
    struct settings settings = self->settings; /* whose strings are not used here */
    GST_OBJECT_UNLOCK(self);

    /* Mapping to write would copy memory that is shared, as it is after a tee. With no reference
     * of the map's own, the buffer stays writable for the regions. */
    GstVideoFrame video;
    GstMapFlags access = settings.draw ? GST_MAP_READWRITE : GST_MAP_READ;
    if (!gst_video_frame_map(&video, &self->info, buffer,
                             access | (GstMapFlags)GST_VIDEO_FRAME_MAP_FLAG_NO_REF)) {
        GST_ELEMENT_ERROR(self, STREAM, FORMAT, ("A frame does not fit its caps."), (NULL));
        return GST_FLOW_ERROR;
    }

    struct orientation given = {settings.rotate, 0};
    apunn_frame frame =
        frame_from_video(&video, settings.rotate == ROTATE_AS_TAGGED ? self->tagged : given);
    GstClockTime time = running_time(transform, buffer);
    double seconds = GST_CLOCK_TIME_IS_VALID(time) ? (double)time / GST_SECOND : NAN;

    cJSON *line;
    apunn_status status = examine(self->examiner, &settings, &frame, seconds, buffer, &line);
    if (status != APUNN_OK && status != APUNN_ERROR_CANCELLED) {
        GST_ELEMENT_ERROR(self, LIBRARY, FAILED, ("%s", apunn_last_error()), (NULL));
    }
    gst_video_frame_unmap(&video);

    if (status == APUNN_OK && settings.post_messages) {
        post_line(transform, buffer, line);
    }
    cJSON_Delete(line);
    return status == APUNN_OK                ? GST_FLOW_OK
           : status == APUNN_ERROR_CANCELLED ? GST_FLOW_FLUSHING
                                             : GST_FLOW_ERROR;
}

static void gst_apunn_init(GstApunn *self)
{
    gst_base_transform_set_qos_enabled(GST_BASE_TRANSFORM(self), TRUE);
}

static void gst_apunn_class_init(GstApunnClass *class)
{
    static GstStaticPadTemplate sink =
        GST_STATIC_PAD_TEMPLATE("sink", GST_PAD_SINK, GST_PAD_ALWAYS, GST_STATIC_CAPS(APUNN_CAPS));
    static GstStaticPadTemplate source =
        GST_STATIC_PAD_TEMPLATE("src", GST_PAD_SRC, GST_PAD_ALWAYS, GST_STATIC_CAPS(APUNN_CAPS));

    GObjectClass *object = G_OBJECT_CLASS(class);
    object->set_property = set_property;
    object->get_property = get_property;
    object->finalize = finalize;
    settings_install(object);

    GstElementClass *element = GST_ELEMENT_CLASS(class);
    gst_element_class_add_static_pad_template(element, &sink);
    gst_element_class_add_static_pad_template(element, &source);
    gst_element_class_set_static_metadata(
        element, "apunn", "Filter/Analyzer/Video",
        "Tracks faces, or finds faces or objects, with a convolutional network",
        "The apunn project");

    GstBaseTransformClass *transform = GST_BASE_TRANSFORM_CLASS(class);
    transform->start = start;
    transform->stop = stop;
    transform->set_caps = set_caps;
    transform->sink_event = sink_event;
    transform->transform_ip = transform_in_place;
}

static gboolean register_element(GstPlugin *plugin)
{
    GST_DEBUG_CATEGORY_INIT(apunn_debug, "apunn", 0, "The apunn element and its library");
    return gst_element_register(plugin, "apunn", GST_RANK_NONE, gst_apunn_get_type());
}

#define PACKAGE "apunn"
GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, apunn, "Faces and objects in video",
                  register_element, APUNN_VERSION, GST_LICENSE_UNKNOWN, PACKAGE, PACKAGE)
