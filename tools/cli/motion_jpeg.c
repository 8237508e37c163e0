/* Splits Motion JPEG into frames, and tells it from a photo that has more behind its picture:
 * previews, depth or gain maps, or a motion photo's video. */
#include "motion_jpeg.h"

#include "files.h"

#include <ctype.h>
#include <string.h>

/* A pipe that stays open and silent for this long after a picture is a camera between two frames.
 * A program that has written one photo, over a network or on a busy machine, has ended by then. */
enum { PATIENCE_MS = 3000, FOR_EVER = -1 };
enum { START_SIZE = 3, BOX_HEADER = 8, LONG_BOX_HEADER = 16, LONGEST_PART_HEADER = 1024 };

enum { MOST_PREVIEWS = 3 };

enum sighting { SEEN_PICTURE, SEEN_END, SEEN_SILENCE };

static const uint8_t picture_start[START_SIZE] = {0xFF, 0xD8, 0xFF};

static bool is_picture(const uint8_t *data)
{
    return memcmp(data, picture_start, START_SIZE) == 0;
}

static bool is_mp4(const uint8_t *data)
{
    return memcmp(data, "\0\0\0", 3) == 0 && data[3] >= BOX_HEADER && !memcmp(data + 4, "ftyp", 4);
}

/* An MP4 is a series of boxes, each a length and four letters. Its data may look like anything. */
static void drop_mp4(struct source *source, size_t at)
{
    while (source_want(source, at + LONG_BOX_HEADER)) {
        const uint8_t *box = source->data + at;
        uint64_t length = big_endian(box, 4);

        if (length == 1) {
            length = (uint64_t)big_endian(box + 8, 4) << 32 | big_endian(box + 12, 4);
        }
        if (is_picture(box) || !islower(box[4]) || !islower(box[5]) || !islower(box[6])) {
            return;
        }
        source_drop(source, at, length < BOX_HEADER ? UINT64_MAX : length);
    }
    source->size = at;
}

/* Drops what lies between `at` and the next picture, such as padding or a multipart header. */
static enum sighting seek_picture(struct source *source, size_t at, int patience_ms)
{
    for (;;) {
        if (source->size < at + BOX_HEADER) {
            if (!source_stirs(source, patience_ms)) {
                return SEEN_SILENCE;
            }
            if (!source_want(source, source->size + 1)) {
                bool cut_short = source->size >= at + START_SIZE && is_picture(source->data + at);

                return cut_short ? SEEN_PICTURE : SEEN_END;
            }
        } else if (is_picture(source->data + at)) {
            return SEEN_PICTURE;
        } else if (is_mp4(source->data + at)) {
            drop_mp4(source, at);
        } else {
            const uint8_t *next = source->data + at + 1;
            const uint8_t *last = source->data + source->size - BOX_HEADER;

            while (next <= last && !is_picture(next) && !is_mp4(next)) {
                next++;
            }
            source_drop(source, at, (size_t)(next - source->data) - at);
        }
    }
}

/* Gives the offset after a picture and its companions. Editors drop those and keep the list of
 * them, so a picture with a list of its own is the next one. */
static size_t pass_companions(struct source *source, const struct jpeg_outline *picture)
{
    size_t end = picture->end;

    for (int i = 0; i < picture->companions && seek_picture(source, end, FOR_EVER) == SEEN_PICTURE;
         i++) {
        struct jpeg_outline next = outline_jpeg(source, end);

        if (next.companions) {
            break;
        }
        end = next.end;
    }
    return end;
}

static bool is_same_size(struct size a, struct size b)
{
    return a.width == b.width && a.height == b.height;
}

/* A photo may end in a few previews that nothing announces. A video repeats a size, or goes on. */
static bool has_frame_behind(struct source *source, const struct jpeg_outline *first, int previews)
{
    size_t at = pass_companions(source, first);
    struct size previous = first->size;

    for (;; previews--) {
        enum sighting seen = seek_picture(source, at, PATIENCE_MS);
        if (seen != SEEN_PICTURE || previews == 0) {
            return seen != SEEN_END;
        }

        struct jpeg_outline next = outline_jpeg(source, at);
        if (is_same_size(next.size, first->size) || is_same_size(next.size, previous)) {
            return true;
        }
        previous = next.size;
        at = next.end;
    }
}

/* Cameras append pictures that nothing announces: of another size, or under a header of their own.
 */
static bool has_twin_behind(struct source *source, const struct jpeg_outline *first)
{
    size_t at = first->end;

    while (!first->companions && source_want(source, at + START_SIZE)) {
        if (is_picture(source->data + at)) {
            return is_same_size(outline_jpeg(source, at).size, first->size);
        }
        if (source->data[at] != 0 && source->data[at] != 0xFF && !isspace(source->data[at])) {
            break;
        }
        at++;
    }
    return false;
}

/* HTTP's multipart form: a boundary line and headers come before each picture. */
static bool is_multipart(struct source *source)
{
    if (memcmp(source->data, "--", 2) != 0 && memcmp(source->data, "\r\n-", 3) != 0) {
        return false;
    }

    for (size_t at = 0; at < LONGEST_PART_HEADER && source_want(source, at + START_SIZE); at++) {
        if (is_picture(source->data + at)) {
            return true;
        }
    }
    return false;
}

bool motion_jpeg_is_next(struct source *source, enum named_as name)
{
    if (!source_want(source, START_SIZE)) {
        return false;
    }
    if (!is_picture(source->data)) {
        return is_multipart(source);
    }

    struct jpeg_outline first = outline_jpeg(source, 0);
    if (name == NAMED_AS_PHOTO
            ? has_twin_behind(source, &first)
            : has_frame_behind(source, &first, name == NAMED_AS_VIDEO ? 0 : MOST_PREVIEWS)) {
        return true;
    }

    source->size = first.end;
    source->ended = true;
    return false;
}

bool motion_jpeg_advance(struct source *source, struct jpeg_outline *frame)
{
    source_drop(source, 0, pass_companions(source, frame));
    if (seek_picture(source, 0, FOR_EVER) != SEEN_PICTURE) {
        return false;
    }

    *frame = outline_jpeg(source, 0);
    return true;
}
