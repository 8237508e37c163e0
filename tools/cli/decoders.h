/* The decoders behind image.h. Each takes a whole file that starts with its signature. */
#ifndef CLI_DECODERS_H
#define CLI_DECODERS_H

#include "files.h"
#include "image.h"
#include "jpeg_outline.h"

#define TRUNCATED "the file ends before the image does"

struct encoded {
    uint8_t *data; /* the decoder's to change */
    size_t size;
    const char *format;
    struct decoding decoding;
};

typedef bool decoder(const struct encoded *file, struct image *image);

decoder decode_jpeg, decode_png, decode_gif, decode_bmp, decode_pnm;
decoder decode_webp, decode_heif, decode_tiff;

/* Checks the size that the start of a file declares, in the formats that store pixels plainly. */
bool check_bmp_start(const struct encoded *start);
bool check_pnm_start(const struct encoded *start);

/* Gives the image black pixels of one or three channels, or those that it already owns. */
bool image_allocate(struct image *image, int width, int height, int channels);

/* After a failure that says what was lost: whether to go on with what is left. If so, the first
 * such failure becomes the image's warning. */
bool image_tolerate(const struct encoded *file, struct image *image);
#define damaged(file, image, ...) (failure_set(__VA_ARGS__), image_tolerate(file, image))

/* Applies an orientation from 1 to 8, as Exif and TIFF number them. Others change nothing. */
void image_orient(struct image *image, int orientation);

/* Takes a pixel's width over its height from a file, unless no picture would have it. */
void image_shape_pixels(struct image *image, double aspect);

static inline struct jpeg_outline outline_file(const struct encoded *file)
{
    return outline_jpeg(&(struct source){.data = file->data, .size = file->size, .ended = true}, 0);
}

#endif
