/* The decoders behind image.h. Each takes a whole file that starts with its signature. */
#ifndef CLI_DECODERS_H
#define CLI_DECODERS_H

#include "files.h"
#include "image.h"

#define TRUNCATED "the file ends before the image does"

struct encoded {
    const uint8_t *data;
    size_t size;
    struct reduction reduction;
};

typedef bool decoder(const struct encoded *file, struct image *image);

decoder decode_jpeg, decode_png, decode_gif, decode_webp, decode_bmp, decode_pnm;

/* Checks the size that the start of a file declares, in the formats that store pixels plainly. */
bool check_bmp_start(const struct bytes *start);
bool check_pnm_start(const struct bytes *start);

/* Gives the image black pixels of one or three channels, or those that it already owns. */
bool image_allocate(struct image *image, int width, int height, int channels);

/* Applies the orientation in an Exif block, with or without its "Exif" prefix. */
void image_apply_exif(struct image *image, const uint8_t *data, size_t size);

#endif
