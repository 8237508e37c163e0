/* Builds a picture's line of JSON from the library's results. The GStreamer element compiles this
 * too, so it stands on json.c and utf8.c alone. */
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include "apunn_vision.h"
#include "json.h"

/* `frame` is negative for a photo. The caller deletes the line. */
cJSON *report_begin(const char *image, int64_t frame);
void report_size(cJSON *line, int width, int height);

/* Each adds what its handle has found in the latest frame, and returns the array that it has added.
 * `upright` maps the frame's stored pixels to the line's. */
cJSON *report_faces(cJSON *line, const apunn_detector *detector, const apunn_transform *upright);
cJSON *report_tracks(cJSON *line, const apunn_tracker *tracker, const apunn_transform *upright);

/* It may have to work out the objects' masks. */
apunn_status report_objects(cJSON *line, apunn_object_detector *detector,
                            const apunn_transform *upright);

/* Adds "index" and "label". A class without a name goes by its index. */
void report_class(cJSON *object, int index, const char *label);

#endif
