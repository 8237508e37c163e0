/* Motion JPEG: one JPEG after another, as a webcam or an IP camera sends them. */
#ifndef CLI_MOTION_JPEG_H
#define CLI_MOTION_JPEG_H

#include "jpeg_outline.h"

/* Looks past a first picture to see whether another frame follows. If none does, the source is
 * left holding that picture alone. A file that is `named_as_photo` needs more evidence. */
bool motion_jpeg_is_next(struct source *source, bool named_as_photo);

/* Drops `frame`, which starts zeroed, and puts the next one at the start of the source. False if
 * there is none. */
bool motion_jpeg_advance(struct source *source, struct jpeg_outline *frame);

#endif
