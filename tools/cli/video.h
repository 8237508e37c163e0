/* Reads video from a stream: Y4M, or raw frames of a stated size and format. */
#ifndef CLI_VIDEO_H
#define CLI_VIDEO_H

#include "image.h"

/* `image` holds the latest frame. Free it with image_free, after a failure too. */
struct video {
    FILE *stream;
    struct image image;
    size_t frame_bytes; /* in the stream */
    bool framed;        /* a line comes before each frame */
    bool full_chroma;   /* 4:4:4, which is halved across to 4:2:2 */
};

/* Peeks at one byte, which tells Y4M from every photo format. */
bool video_is_next(FILE *stream);

bool video_open_y4m(FILE *stream, struct video *video);
bool video_open_raw(FILE *stream, apunn_format format, struct size size, struct video *video);

enum video_result { VIDEO_FRAME, VIDEO_END, VIDEO_FAILED };
enum video_result video_read(struct video *video);

#endif
