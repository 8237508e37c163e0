/* The element's task, from start to stop: it looks at frames and reports as the command does. */
#ifndef GSTAPUNN_EXAMINER_H
#define GSTAPUNN_EXAMINER_H

#include "apunn.h"
#include "settings.h"

#include <cjson/cJSON.h>

struct examiner;

/* A failure is posted as the element's error, and gives NULL. Closing accepts NULL. */
struct examiner *examiner_open(GstElement *element, const struct settings *settings);
void examiner_close(struct examiner *examiner);

/* Adds regions to the frame's buffer, and draws on the frame if the settings say so. The caller
 * deletes `line`, after a failure too. */
apunn_status examine(struct examiner *examiner, const struct settings *settings,
                     const apunn_frame *frame, double seconds, GstBuffer *buffer, cJSON **line);

/* From any thread: ends the examination in progress soon. */
void examiner_cancel(struct examiner *examiner);

/* The next frame does not follow the last. */
void examiner_reset(struct examiner *examiner);

#endif
