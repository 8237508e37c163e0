/* Motion JPEG: one JPEG after another, as a webcam or an IP camera sends them. */
#ifndef CLI_MOTION_JPEG_H
#define CLI_MOTION_JPEG_H

#include "jpeg_outline.h"

/* What an input's name claims it to be. */
enum named_as { NAMED_AS_NEITHER, NAMED_AS_PHOTO, NAMED_AS_VIDEO };

/* Looks past a first picture to see whether another frame follows. If none does, the source is
 * left holding that picture alone. The name decides how much evidence that takes. */
bool motion_jpeg_is_next(struct source *source, enum named_as name);

/* Drops `frame`, which starts zeroed, and puts the next one at the start of the source. False if
 * there is none. */
bool motion_jpeg_advance(struct source *source, struct jpeg_outline *frame);

#endif
