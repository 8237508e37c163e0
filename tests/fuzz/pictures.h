/* What the fuzzers of the command's photo and video readers share. */
#ifndef FUZZ_PICTURES_H
#define FUZZ_PICTURES_H

#include "tools/cli/image.h"

#include <stdlib.h>

/* Reads a frame through the library, so that planes or strides that are wrong show. */
static inline void look_at(const struct image *image)
{
    enum { SIDE = 4 };
    uint8_t pixels[SIDE * SIDE * 3];
    apunn_feed feed;

    apunn_feed_defaults(&feed, sizeof feed);
    feed.width = feed.height = SIDE;
    feed.filter = APUNN_FILTER_LINEAR;
    if (apunn_frame_render(&image->frame, &feed, pixels, 3 * SIDE, NULL) != APUNN_OK) {
        abort();
    }
}

#endif
