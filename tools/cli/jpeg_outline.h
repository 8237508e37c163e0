/* What a JPEG's markers say about it, without decoding it. */
#ifndef CLI_JPEG_OUTLINE_H
#define CLI_JPEG_OUTLINE_H

#include "options.h"
#include "source.h"

struct jpeg_outline {
    size_t end;  /* after the end marker; without one, at the next picture or the source's end */
    bool closed; /* by an end marker */
    bool has_tables; /* Huffman's, which webcams leave out */
    struct size size;
    int orientation;       /* Exif's, or 0 */
    struct size densities; /* JFIF's, if they have no unit */
    double pixel_aspect;   /* or 0 */
    int companions;        /* pictures that belong to it and follow it, such as a gain map */
};

/* Of the picture whose start marker is at `start`. Waits for no byte past its end. */
struct jpeg_outline outline_jpeg(struct source *source, size_t start);

#endif
