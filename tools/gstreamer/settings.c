/* Declares each property once, with the member that holds it. */
#include "settings.h"

#include "apunn.h"

#define USUAL (G_PARAM_READWRITE | G_PARAM_CONSTRUCT | G_PARAM_STATIC_STRINGS)
#define AT_START (USUAL | GST_PARAM_MUTABLE_READY)
#define ANY_TIME (USUAL | GST_PARAM_MUTABLE_PLAYING)

static const GEnumValue tasks[] = {{TASK_TRACK, "Follow faces, each with an id", "track"},
                                   {TASK_DETECT, "Find the faces of each frame", "detect"},
                                   {TASK_OBJECTS, "Find the objects of each frame", "objects"},
                                   {0}};

static const GEnumValue backends[] = {
    {APUNN_BACKEND_AUTO, "Each layer where it is measured to be faster", "auto"},
    {APUNN_BACKEND_CPU, "The CPU alone", "cpu"},
    {APUNN_BACKEND_GPU, "The GPU, for each layer that it can run", "gpu"},
    {APUNN_BACKEND_BOTH, "Such layers are split between the two", "both"},
    {0}};

static const GEnumValue rotations[] = {{ROTATE_AS_TAGGED, "As the stream's tags say", "tagged"},
                                       {0, "Not at all", "0"},
                                       {90, "A quarter turn clockwise", "90"},
                                       {180, "A half turn", "180"},
                                       {270, "A quarter turn anticlockwise", "270"},
                                       {0}};

/* A property's number is its member's offset, plus one since none may be 0. */
#define INSTALL(member, specification)                                                             \
    g_object_class_install_property(class, offsetof(struct settings, member) + 1, specification)

static void install_fixed(GObjectClass *class)
{
    INSTALL(model, g_param_spec_string("model", "Model",
                                       "A fetched model's name, or a file or folder. For faces "
                                       "the default is yunet, or mtcnn if only that is there",
                                       NULL, AT_START));
    INSTALL(labels, g_param_spec_string("labels", "Labels",
                                        "A file with the names of the objects' classes, in place "
                                        "of those that the model carries",
                                        NULL, AT_START));
    INSTALL(task,
            g_param_spec_enum("task", "Task", "What to do with each frame",
                              g_enum_register_static("GstApunnTask", tasks), TASK_TRACK, AT_START));
    INSTALL(backend, g_param_spec_enum("backend", "Backend", "Where the model's layers run",
                                       g_enum_register_static("GstApunnBackend", backends),
                                       APUNN_BACKEND_AUTO, AT_START));
    INSTALL(threads, g_param_spec_int("threads", "Threads", "CPU threads; 0 takes the fast cores",
                                      0, G_MAXINT, 0, AT_START));
}

static void install_search(GObjectClass *class)
{
    INSTALL(threshold, g_param_spec_float("threshold", "Threshold",
                                          "Least score; negative takes the model's usual one", -1,
                                          1, -1, ANY_TIME));
    INSTALL(nms, g_param_spec_float("nms", "Overlap",
                                    "Most overlap between two results; negative takes the "
                                    "model's usual one",
                                    -1, 1, -1, ANY_TIME));
    INSTALL(min_face, g_param_spec_float("min-face", "Smallest face",
                                         "In pixels, where larger is faster; 0 takes the model's "
                                         "smallest",
                                         0, G_MAXFLOAT, 0, ANY_TIME));
    INSTALL(max_face, g_param_spec_float("max-face", "Largest face", "In pixels; 0 sets no limit",
                                         0, G_MAXFLOAT, 0, ANY_TIME));
    INSTALL(max_results, g_param_spec_int("max-results", "Most results",
                                          "The number of faces or objects to keep; 0 keeps all "
                                          "faces, or 300 objects",
                                          0, G_MAXINT, 0, ANY_TIME));
    INSTALL(native, g_param_spec_boolean("native", "Native",
                                         "One pass at the frame's own size, and no search for "
                                         "every size of face",
                                         FALSE, ANY_TIME));
    INSTALL(patience, g_param_spec_float("patience", "Patience",
                                         "Seconds out of sight before a tracked face has left", 0,
                                         G_MAXFLOAT, 1, ANY_TIME));
    INSTALL(rotate, g_param_spec_enum("rotate", "Rotation",
                                      "The turn that sets the picture upright for the model. The "
                                      "frames themselves are not turned",
                                      g_enum_register_static("GstApunnRotation", rotations),
                                      ROTATE_AS_TAGGED, ANY_TIME));
}

void settings_install(GObjectClass *class)
{
    install_fixed(class);
    install_search(class);
    INSTALL(draw, g_param_spec_boolean("draw", "Draw", "Mark the results on the frames", FALSE,
                                       ANY_TIME));
    INSTALL(post_messages, g_param_spec_boolean("post-messages", "Post messages",
                                                "Post an element message named apunn for each "
                                                "frame, with the results in its field json",
                                                TRUE, ANY_TIME));
}

void settings_set(struct settings *settings, guint number, const GValue *value)
{
    void *member = (char *)settings + number - 1;

    if (G_VALUE_HOLDS_STRING(value)) {
        g_free(*(gchar **)member);
        *(gchar **)member = g_value_dup_string(value);
    } else if (G_VALUE_HOLDS_FLOAT(value)) {
        *(gfloat *)member = g_value_get_float(value);
    } else if (G_VALUE_HOLDS_ENUM(value)) {
        *(gint *)member = g_value_get_enum(value);
    } else if (G_VALUE_HOLDS_BOOLEAN(value)) {
        *(gboolean *)member = g_value_get_boolean(value);
    } else {
        *(gint *)member = g_value_get_int(value);
    }
}

void settings_get(const struct settings *settings, guint number, GValue *value)
{
    const void *member = (const char *)settings + number - 1;

    if (G_VALUE_HOLDS_STRING(value)) {
        g_value_set_string(value, *(gchar *const *)member);
    } else if (G_VALUE_HOLDS_FLOAT(value)) {
        g_value_set_float(value, *(const gfloat *)member);
    } else if (G_VALUE_HOLDS_ENUM(value)) {
        g_value_set_enum(value, *(const gint *)member);
    } else if (G_VALUE_HOLDS_BOOLEAN(value)) {
        g_value_set_boolean(value, *(const gboolean *)member);
    } else {
        g_value_set_int(value, *(const gint *)member);
    }
}

void settings_free(struct settings *settings)
{
    g_free(settings->model);
    g_free(settings->labels);
}
