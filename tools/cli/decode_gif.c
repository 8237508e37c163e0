/* Decodes GIF with stb_image, after checking what it does not: that the first picture is whole. */
#include "stb.h"

enum { GIF_HEADER_END = 13 };

static size_t palette_size(uint8_t flags)
{
    return flags & 0x80 ? (size_t)6 << (flags & 7) : 0;
}

/* Extensions may come before the first picture. Both end in a series of counted blocks. */
static bool has_whole_picture(const struct encoded *file)
{
    const uint8_t *data = file->data;
    size_t at = GIF_HEADER_END + palette_size(data[10]);
    bool is_picture = false;

    while (!is_picture && at + 10 < file->size) {
        is_picture = data[at] != '!';
        at += is_picture ? 11 + palette_size(data[at + 9]) : 2;

        while (at < file->size && data[at]) {
            at += 1 + data[at];
        }
        at++;
    }
    return is_picture && at <= file->size;
}

bool decode_gif(const struct encoded *file, struct image *image)
{
    if (file->size < GIF_HEADER_END) {
        return fail(TRUNCATED);
    }

    return image_check_size(little_endian(file->data + 6, 2), little_endian(file->data + 8, 2)) &&
           (has_whole_picture(file) || damaged(file, image, TRUNCATED)) &&
           decode_with_stb(file, 3, image);
}
