/* Walks a JPEG's markers. Segments are passed by their lengths, so a thumbnail in one is unseen. */
#include "jpeg_outline.h"

#include "exif.h"
#include "files.h"

#include <string.h>
#include <sys/param.h>

enum {
    FIRST_FRAME = 0xC0,
    HUFFMAN_TABLES = 0xC4,
    CONDITIONING = 0xCC,
    LAST_FRAME = 0xCF,
    LAST_RESTART = 0xD7,
    START_OF_IMAGE = 0xD8,
    END_OF_IMAGE = 0xD9,
    JFIF = 0xE0,
    EXIF_OR_XMP = 0xE1,
    MULTI_PICTURE = 0xE2,
    COMMENT = 0xFE,
    MARKER = 0xFF
};

/* Noise at the best quality takes 2 bytes a sample. A picture that goes on for longer has lost its
 * end, and must not fill the memory. */
enum { MOST_BYTES_A_PIXEL = 16, SPARE_BYTES = 1 << 20, MOST_PICTURES = 64 };

static bool starts_with(const uint8_t *data, size_t size, const char *text)
{
    return size >= strlen(text) && memcmp(data, text, strlen(text)) == 0;
}

/* Android's cameras list the file's parts in XMP, with the type as an attribute or an element. */
static uint32_t count_listed_jpegs(const uint8_t *text, size_t size)
{
    static const char key[] = "Item:Mime";
    const uint8_t *end = text + size;
    uint32_t count = 0;

    while ((text = memmem(text, (size_t)(end - text), key, sizeof key - 1))) {
        text += sizeof key - 1;
        count += memmem(text, MIN((size_t)(end - text), 12), "image/jpeg", 10) != NULL;
    }
    return count;
}

static void note_pictures(struct jpeg_outline *outline, uint32_t count)
{
    outline->companions = MAX(outline->companions, (int)MIN(count, MOST_PICTURES) - 1);
}

static void note_segment(struct jpeg_outline *outline, int code, const uint8_t *data, size_t size)
{
    if (code == HUFFMAN_TABLES) {
        outline->has_tables = true;
    } else if (code <= LAST_FRAME && code != CONDITIONING && size >= 5) {
        outline->size = (struct size){(int)big_endian(data + 3, 2), (int)big_endian(data + 1, 2)};
    } else if (code == JFIF && size >= 12 && starts_with(data, size, "JFIF") && data[7] == 0) {
        outline->densities =
            (struct size){(int)big_endian(data + 8, 2), (int)big_endian(data + 10, 2)};
    } else if (code == COMMENT && starts_with(data, size, "Lavc") && outline->densities.height) {
        /* ffmpeg states a video's pixel aspect as JFIF's densities, the other way round from the
         * standard. Without its signature there is no telling which way is meant. */
        outline->pixel_aspect = (double)outline->densities.width / outline->densities.height;
    } else if (code == EXIF_OR_XMP && !starts_with(data, size, "Exif")) {
        note_pictures(outline, count_listed_jpegs(data, size));
    } else if (code == EXIF_OR_XMP && !outline->orientation) {
        outline->orientation = (int)exif_number(data, size, EXIF_ORIENTATION);
    } else if (code == MULTI_PICTURE && size >= 4 && starts_with(data, size, "MPF")) {
        note_pictures(outline, exif_number(data + 4, size - 4, MPF_PICTURE_COUNT));
    }
}

/* Gives the offset after the segment at `at`. */
static size_t pass_segment(struct source *source, size_t at, struct jpeg_outline *outline)
{
    size_t length = source_want(source, at + 4) ? big_endian(source->data + at + 2, 2) : 0;

    length = MAX(length, 2);
    if (source_want(source, at + 2 + length)) {
        note_segment(outline, source->data[at + 1], source->data + at + 4, length - 2);
    }
    return at + 2 + length;
}

/* The bytes before the next possible marker, of which two must be held. 0 at a real marker. */
static size_t count_coded_bytes(const uint8_t *data, size_t size)
{
    if (data[0] == MARKER) {
        bool restart = data[1] > LAST_FRAME && data[1] <= LAST_RESTART;

        return data[1] < FIRST_FRAME || data[1] == MARKER || restart;
    }

    const uint8_t *next = memchr(data, MARKER, size);
    return next ? (size_t)(next - data) : size;
}

struct jpeg_outline outline_jpeg(struct source *source, size_t start)
{
    struct jpeg_outline outline = {.end = start + 2};
    int64_t coded = 0;

    while (source_want(source, outline.end + 2)) {
        const uint8_t *next = source->data + outline.end;
        size_t count = count_coded_bytes(next, source->size - outline.end);
        int64_t pixels = (int64_t)outline.size.width * outline.size.height;

        if (coded > SPARE_BYTES + MOST_BYTES_A_PIXEL * pixels ||
            (!count && next[1] == START_OF_IMAGE)) {
            return outline;
        }
        if (!count && next[1] == END_OF_IMAGE) {
            outline.end += 2;
            outline.closed = true;
            return outline;
        }

        coded += (int64_t)count;
        outline.end = count ? outline.end + count : pass_segment(source, outline.end, &outline);
    }

    outline.end = source->size;
    return outline;
}
