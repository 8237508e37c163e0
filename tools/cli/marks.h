/* Marks and labels a line's results on a frame, in place. The GStreamer element compiles this too,
 * so it stands on paint.c, json.c and utf8.c alone. */
#ifndef CLI_MARKS_H
#define CLI_MARKS_H

#include "json.h"
#include "paint.h"

/* `line` is what --json prints, with places in this frame's stored pixels. */
void marks_draw(const apunn_frame *frame, const cJSON *line);

/* Tints an object's mask in the colour of its class's marks. Do it before those. */
void marks_tint_object(const apunn_frame *frame, const apunn_mask *mask, int index);

/* The same for a mask of classes, in which class 0 is the byte `first`. A byte of 0 is left alone.
 */
void marks_tint_classes(const apunn_frame *frame, const apunn_mask *mask, int first);

#endif
