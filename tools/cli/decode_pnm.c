/* Decodes PBM, PGM and PPM, as text or binary and at any depth. stb_image knows only the binary
 * forms, and ignores their stated maximum. */
#include "decoders.h"

#include <ctype.h>
#include <limits.h>

struct portable {
    const uint8_t *next, *end;
    bool text, one_bit;
    int channels;
    int64_t width, height, maximum;
};

static bool read_number(struct portable *file, int most_digits, int64_t *value)
{
    bool in_comment = false;

    for (; file->next < file->end; file->next++) {
        uint8_t byte = *file->next;

        in_comment = byte == '#' || (in_comment && byte != '\n' && byte != '\r');
        if (!in_comment && !isspace(byte)) {
            break;
        }
    }

    if (file->next == file->end) {
        return fail(TRUNCATED);
    }
    if (!isdigit(*file->next)) {
        return fail("this PNM is damaged: a number is missing");
    }

    for (*value = 0; most_digits-- && file->next < file->end && isdigit(*file->next);) {
        *value = (*value > INT_MAX ? *value : *value * 10) + (*file->next++ - '0');
    }
    return true;
}

static bool read_header(const uint8_t *data, size_t size, struct portable *file)
{
    int kind = data[1] - '1';

    *file = (struct portable){.next = data + 2, .end = data + size, .maximum = 1};
    file->text = kind < 3;
    file->one_bit = kind % 3 == 0;
    file->channels = kind % 3 == 2 ? 3 : 1;

    return read_number(file, INT_MAX, &file->width) && read_number(file, INT_MAX, &file->height) &&
           (file->one_bit || read_number(file, INT_MAX, &file->maximum));
}

/* Comments may push the size past the start, which is no failure yet. */
bool check_pnm_start(const struct encoded *start)
{
    struct portable file;

    return !read_header(start->data, start->size, &file) || file.next == file.end ||
           image_check_size(file.width, file.height);
}

/* In a PBM, 1 is black. */
static uint8_t level(const struct portable *file, int64_t value)
{
    if (file->one_bit) {
        return value ? 0 : 255;
    }
    if (file->maximum == 255 && value <= 255) {
        return (uint8_t)value;
    }
    return value > file->maximum ? 255 : (value * 255 + file->maximum / 2) / file->maximum;
}

static bool read_text(struct portable *file, uint8_t *pixels)
{
    for (int64_t i = 0; i < file->width * file->height * file->channels; i++) {
        int64_t value;

        if (!read_number(file, file->one_bit ? 1 : INT_MAX, &value)) {
            return false;
        }
        pixels[i] = level(file, value);
    }
    return true;
}

static void read_binary(const struct portable *file, int64_t stride, uint8_t *pixels)
{
    const uint8_t *row = file->next + 1; /* one space ends the header */

    for (int64_t y = 0; y < file->height && file->end - row >= stride; y++, row += stride) {
        for (int64_t i = 0; i < file->width * file->channels; i++) {
            int value = file->one_bit         ? row[i / 8] >> (7 - i % 8) & 1
                        : file->maximum > 255 ? row[2 * i] << 8 | row[2 * i + 1]
                                              : row[i];
            *pixels++ = level(file, value);
        }
    }
}

bool decode_pnm(const struct encoded *file, struct image *image)
{
    struct portable portable;

    if (!read_header(file->data, file->size, &portable) ||
        !image_check_size(portable.width, portable.height)) {
        return false;
    }
    if (portable.maximum < 1 || portable.maximum > UINT16_MAX) {
        return fail("this PNM is damaged: its maximum is not from 1 to 65535");
    }

    /* Text takes at least as much room. */
    int64_t stride = portable.one_bit
                         ? (portable.width + 7) / 8
                         : portable.width * portable.channels << (portable.maximum > 255);
    int64_t room = portable.end - portable.next;
    if (room < stride * portable.height + !portable.text && !damaged(file, image, TRUNCATED)) {
        return false;
    }
    if (!image_allocate(image, (int)portable.width, (int)portable.height, portable.channels)) {
        return false;
    }

    if (portable.text) {
        return read_text(&portable, image->pixels) || image_tolerate(file, image);
    }

    /* A header written as Windows text ends in two bytes, not one. */
    portable.next += room == stride * portable.height + 2 && portable.next[0] == '\r' &&
                     portable.next[1] == '\n';
    read_binary(&portable, stride, image->pixels);
    return true;
}
