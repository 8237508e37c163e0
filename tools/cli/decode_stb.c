/* With CODECS=stb: decodes JPEG and PNG with stb_image, and adds what it lacks: the orientation,
 * a webcam's missing tables, and noticing that a file is cut short. */
#include "exif.h"
#include "stb.h"

#include <stb/stb_image_write.h>
#include <stdlib.h>
#include <string.h>

enum { PNG_HEADER_END = 33, PNG_COLOUR = 2, CHUNK_OVERHEAD = 12, TINY_JPEG_SIZE = 1024 };

static void append(void *end, void *data, int size)
{
    *(uint8_t **)end = mempcpy(*(uint8_t **)end, data, (size_t)size);
}

/* Those of the JPEG standard, which stb's writer puts into one segment of every file. */
static uint8_t *append_standard_tables(uint8_t *target)
{
    uint8_t tiny[TINY_JPEG_SIZE];
    uint8_t *end = tiny;

    stbi_write_jpg_to_func(append, &end, 1, 1, 1, "", 1);
    const uint8_t *segment = memmem(tiny, (size_t)(end - tiny), "\xFF\xC4", 2);
    return mempcpy(target, segment, 2 + big_endian(segment + 2, 2));
}

static bool decode_mended(const struct encoded *file, const struct jpeg_outline *outline,
                          struct image *image)
{
    struct encoded mended = *file;

    mended.data = malloc(outline->end + TINY_JPEG_SIZE);
    if (!mended.data) {
        return fail("out of memory");
    }

    uint8_t *end = append_standard_tables(mempcpy(mended.data, file->data, 2));
    end = mempcpy(end, file->data + 2, outline->end - 2);
    end = mempcpy(end, (uint8_t[]){0xFF, 0xD9}, 2);
    mended.size = (size_t)(end - mended.data);

    bool ok = decode_with_stb(&mended, 3, image);
    free(mended.data);
    return ok;
}

/* stb_image does not say whether it ran out of data, so only the end marker shows a whole file. */
bool decode_jpeg(const struct encoded *file, struct image *image)
{
    struct jpeg_outline outline = outline_file(file);
    bool plain = outline.closed && outline.has_tables;
    bool ok = (outline.closed || damaged(file, image, TRUNCATED)) &&
              image_check_size(outline.size.width, outline.size.height) &&
              (plain ? decode_with_stb(file, 3, image) : decode_mended(file, &outline, image));

    image_orient(image, outline.orientation);
    image_shape_pixels(image, outline.pixel_aspect);
    return ok;
}

bool decode_png(const struct encoded *file, struct image *image)
{
    int orientation = 0;
    bool closed = false;

    for (size_t at = 8; !closed && file->size >= at + CHUNK_OVERHEAD;) {
        uint8_t *name = file->data + at + 4;
        const uint8_t *data = name + 4;
        size_t length = big_endian(file->data + at, 4);

        if (length > file->size - at - CHUNK_OVERHEAD) {
            break;
        }

        if (memcmp(name, "eXIf", 4) == 0) {
            orientation = (int)exif_number(data, length, EXIF_ORIENTATION);
        } else if (memcmp(name, "tRNS", 4) == 0) {
            name[1] = 'r'; /* hidden: stb_image refuses it beside alpha, and no colour needs it */
        }
        closed = memcmp(name, "IEND", 4) == 0;
        at += CHUNK_OVERHEAD + length;
    }

    bool ok = ((closed && file->size >= PNG_HEADER_END) || fail(TRUNCATED)) &&
              image_check_size(big_endian(file->data + 16, 4), big_endian(file->data + 20, 4)) &&
              decode_with_stb(file, file->data[25] & PNG_COLOUR ? 3 : 1, image);

    image_orient(image, orientation);
    return ok;
}
