/* Decodes photo files, recognised by their contents, into frames for the library. */
#ifndef CLI_IMAGE_H
#define CLI_IMAGE_H

#include "options.h"
#include "source.h"

#ifdef CODECS_STB
#define PHOTO_FORMATS "JPEG, PNG, BMP, GIF or PNM"
#else
#define PHOTO_FORMATS "JPEG, PNG, WebP, HEIC, AVIF, TIFF, BMP, GIF or PNM"
#endif

/* Starts zeroed, and is freed after a failure too. */
struct image {
    apunn_frame frame; /* carries the file's orientation */
    uint8_t *pixels;
    struct size full;  /* as stored in the file */
    int reduction;     /* each of the frame's pixels is this many of the file's across */
    bool foreign;      /* after a failure: the file is no picture at all, rather than a bad one */
    char warning[200]; /* what a damaged file has lost; empty for a whole one */
};

/* How far a JPEG may be scaled down while it is decoded. All 0: not at all. */
struct reduction {
    int most;
    int shortest_side;
};

struct decoding {
    struct reduction reduction;
    bool allow_damaged;
};

/* A failure gives the cause alone. Decoding may change the data. */
bool image_read(struct source *source, struct decoding decoding, struct image *image);
bool image_decode(uint8_t *data, size_t size, struct decoding decoding, struct image *image);

/* At full size. A failure names the file. */
bool image_load(const char *path, struct image *image);
void image_free(struct image *image);

/* Refuses a size of nothing, or one past the library's limit. */
bool image_check_size(int64_t width, int64_t height);

/* Adds a turn clockwise, and then a flip, to the image's orientation. */
void image_turn(struct image *image, int rotation, bool mirror);

/* The upright picture at full size, and the way to its pixels from the frame's. */
struct size image_upright_size(const struct image *image);
apunn_transform image_upright(const struct image *image);

#endif
