/* What the fuzzers of the command's photo and video readers share. */
#ifndef FUZZ_PICTURES_H
#define FUZZ_PICTURES_H

#include "tools/cli/video.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* A few bytes can lawfully ask for a huge picture. Refusing the memory keeps the fuzzer fast, and
 * takes each decoder down that path too. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
__attribute__((visibility("default"))) const char *__asan_default_options(void);

const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1:max_allocation_size_mb=32";
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* Its buffer starts small, so that it moves often and has little room past the data. */
static inline struct source source_of(const uint8_t *data, size_t size)
{
    struct source source = {.descriptor = memfd_create("input", 0), .capacity = 1 + size % 61};

    source.data = malloc(source.capacity);
    if (!source.data || pwrite(source.descriptor, data, size, 0) != (ssize_t)size) {
        abort();
    }
    return source;
}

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

static inline void look_at_frames(struct video *video)
{
    for (enum video_result result = VIDEO_FRAME; result != VIDEO_END && result != VIDEO_FAILED;) {
        result = video_read(video);
        if (result == VIDEO_FRAME) {
            look_at(&video->image);
        }
    }
}

/* The size picks the settings, so that each is tried. */
static inline struct decoding decoding_for(size_t size)
{
    return (struct decoding){.reduction.most = (int)(size % 9), .allow_damaged = size % 2};
}

#endif
