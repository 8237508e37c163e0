/* Reads video from a source: Y4M, Motion JPEG, or raw frames of a stated size and format. */
#ifndef CLI_VIDEO_H
#define CLI_VIDEO_H

#include "image.h"
#include "jpeg_outline.h"
#include "motion_jpeg.h"

enum container { CONTAINER_NONE, CONTAINER_RAW, CONTAINER_Y4M, CONTAINER_MOTION_JPEG };

/* What each frame of a raw or Y4M video is like. */
struct raw_layout {
    apunn_format format;
    struct size size;
    int stride; /* 0: rows have no padding */
    apunn_range range;
    double pixel_aspect;
    bool full_chroma; /* 4:4:4, which is halved across to the format's 4:2:2 */
    size_t bytes;
};

/* `image` holds the latest frame. Free it with image_free, after a failure too. */
struct video {
    struct source *source;
    enum container container;
    double rate; /* frames a second; 0 if it does not say */
    struct image image;
    struct raw_layout layout;
    struct decoding decoding;
    struct jpeg_outline jpeg;
};

/* CONTAINER_NONE leaves the source ready for image_read. */
enum container video_recognise(struct source *source, enum named_as name);

bool video_open_raw(struct source *source, struct raw_layout layout, struct video *video);
bool video_open_y4m(struct source *source, struct video *video);
bool video_open_motion_jpeg(struct source *source, struct decoding decoding, struct video *video);

enum video_result {
    VIDEO_FRAME,
    VIDEO_BAD_FRAME, /* a failure that the next frame may not share */
    VIDEO_FAILED,
    VIDEO_END
};
enum video_result video_read(struct video *video);

#endif
