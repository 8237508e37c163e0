/* The element's properties. */
#ifndef GSTAPUNN_SETTINGS_H
#define GSTAPUNN_SETTINGS_H

#include <gst/gst.h>

enum element_task { TASK_TRACK, TASK_DETECT, TASK_OBJECTS };
enum { ROTATE_AS_TAGGED = -1 };

/* A member for each property, in the type of its GValue. */
struct settings {
    gchar *model, *labels;
    gint task, backend, threads;

    gboolean draw, post_messages, native;
    gfloat threshold, nms, min_face, max_face, patience;
    gint max_results, rotate;
};

void settings_install(GObjectClass *class);

/* `number` is that of an installed property. */
void settings_set(struct settings *settings, guint number, const GValue *value);
void settings_get(const struct settings *settings, guint number, GValue *value);
void settings_free(struct settings *settings);

#endif
