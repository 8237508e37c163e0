/* Decodes PNG and GIF with stb_image, after checking what it does not: that the file is whole. */
#include "decoders.h"

#include <stb/stb_image.h>
#include <string.h>

enum { PNG_HEADER_END = 33, CHUNK_OVERHEAD = 12, PNG_COLOUR = 2, GIF_HEADER_END = 13 };

static bool decode(const struct encoded *file, const char *format, int channels,
                   struct image *image)
{
    int width, height, stored;

    image->pixels =
        stbi_load_from_memory(file->data, (int)file->size, &width, &height, &stored, channels);
    if (!image->pixels) {
        const char *reason = stbi_failure_reason();

        return fail("cannot decode this %s: %s", format, reason ? reason : "it is damaged");
    }
    return image_allocate(image, width, height, channels);
}

static uint32_t big_endian(const uint8_t *data)
{
    return __builtin_bswap32(little_endian(data, 4));
}

static void fill_checksum_table(uint32_t table[256])
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        table[byte] = byte;
        for (int bit = 0; bit < 8; bit++) {
            table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? 0xEDB88320 : 0);
        }
    }
}

static uint32_t checksum(const uint32_t table[256], const uint8_t *data, size_t size)
{
    uint32_t sum = UINT32_MAX;

    for (size_t i = 0; i < size; i++) {
        sum = table[(sum ^ data[i]) & 255] ^ sum >> 8;
    }
    return ~sum;
}

/* A chunk is a length, a name, data and a checksum. As in libpng, only damage to a critical chunk,
 * whose name starts with a capital, counts. */
static bool check_chunks(const struct encoded *file, const uint8_t **exif)
{
    uint32_t table[256];
    bool has_pixels = false;

    fill_checksum_table(table);
    for (size_t at = 8; file->size - at >= CHUNK_OVERHEAD;) {
        const uint8_t *name = file->data + at + 4;
        size_t length = big_endian(file->data + at);

        if (length > file->size - at - CHUNK_OVERHEAD) {
            break;
        }
        if (name[0] < 'a' && checksum(table, name, 4 + length) != big_endian(name + 4 + length)) {
            return fail("this PNG is damaged: its %.4s chunk has a wrong checksum", name);
        }
        if (memcmp(name, "IEND", 4) == 0) {
            return has_pixels || fail("this PNG has no pixel data (IDAT)");
        }

        has_pixels |= memcmp(name, "IDAT", 4) == 0;
        *exif = memcmp(name, "eXIf", 4) == 0 ? file->data + at : *exif;
        at += CHUNK_OVERHEAD + length;
    }
    return fail(TRUNCATED);
}

static bool check_png_header(const struct encoded *file)
{
    /* For each colour type, the bit depths that it allows, added up. */
    static const uint8_t depths[] = {31, 0, 24, 15, 24, 0, 24};

    if (file->size < PNG_HEADER_END) {
        return fail(TRUNCATED);
    }
    if (memcmp(file->data, "\x89PNG\r\n\x1A\n", 8) != 0) {
        return fail("this PNG's signature is damaged, as by a transfer in text mode");
    }
    if (memcmp(file->data + 12, "IHDR", 4) != 0) {
        return fail("this PNG does not start with its header (IHDR)");
    }

    unsigned depth = file->data[24];
    unsigned colour = file->data[25];
    if (colour >= COUNT(depths) || !(depths[colour] & depth) || (depth & (depth - 1))) {
        return fail("PNG has no colour type %u with a bit depth of %u", colour, depth);
    }
    return image_check_size(big_endian(file->data + 16), big_endian(file->data + 20));
}

bool decode_png(const struct encoded *file, struct image *image)
{
    const uint8_t *exif = NULL;

    if (!check_png_header(file) || !check_chunks(file, &exif) ||
        !decode(file, "PNG", file->data[25] & PNG_COLOUR ? 3 : 1, image)) {
        return false;
    }

    if (exif) {
        image_apply_exif(image, exif + 8, big_endian(exif));
    }
    return true;
}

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
           (has_whole_picture(file) || fail(TRUNCATED)) && decode(file, "GIF", 3, image);
}
