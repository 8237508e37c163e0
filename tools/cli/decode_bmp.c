/* Decodes BMP. stb_image will not do: it lacks run lengths, misreads OS/2 palettes and GIMP's
 * 56-byte header, and fills a truncated file with black. */
#include "decoders.h"

#include <stdlib.h>

enum { INFO_START = 14, OS2_INFO_SIZE = 12, INFO_SIZE = 40, MASKS_START = 54 };
enum compression { PLAIN, RUNS_8, RUNS_4, MASKED, MASKED_ALPHA = 6 };
enum escape { END_OF_ROW, END_OF_IMAGE, MOVE };

struct bitmap {
    int64_t width, height;
    bool top_down;
    int bits;
    uint32_t compression;
    size_t info_size, pixel_start;
    uint32_t masks[3];
    uint8_t palette[256][3];
};

static bool read_header(const uint8_t *data, size_t size, struct bitmap *bitmap)
{
    bitmap->pixel_start = little_endian(data + 10, 4);
    bitmap->info_size = little_endian(data + INFO_START, 4);
    if (bitmap->info_size != OS2_INFO_SIZE && bitmap->info_size < INFO_SIZE) {
        return fail("a BMP header of %zu bytes is not supported", bitmap->info_size);
    }
    if (size < INFO_START + bitmap->info_size) {
        return fail(TRUNCATED);
    }

    int field = bitmap->info_size == OS2_INFO_SIZE ? 2 : 4;
    int64_t height = (int32_t)little_endian(data + 18 + field, field);
    bitmap->width = (int32_t)little_endian(data + 18, field);
    bitmap->height = llabs(height);
    bitmap->top_down = height < 0;
    bitmap->bits = (int)little_endian(data + 20 + 2 * field, 2);
    bitmap->compression = field == 2 ? PLAIN : little_endian(data + 30, 4);
    return image_check_size(bitmap->width, bitmap->height);
}

bool check_bmp_start(const struct encoded *start)
{
    struct bitmap bitmap;

    return read_header(start->data, start->size, &bitmap);
}

static bool is_supported(const struct bitmap *bitmap)
{
    int bits = bitmap->bits;

    switch (bitmap->compression) {
    case PLAIN:
        return bits == 24 || (bits > 0 && 32 % bits == 0);
    case RUNS_8:
        return bits == 8;
    case RUNS_4:
        return bits == 4;
    case MASKED:
    case MASKED_ALPHA:
        return bits == 16 || bits == 32;
    default:
        return false;
    }
}

static bool read_colours(const struct encoded *file, struct bitmap *bitmap)
{
    size_t entry_size = bitmap->info_size == OS2_INFO_SIZE ? 3 : 4;
    size_t at = INFO_START + bitmap->info_size;
    bool masked = bitmap->compression >= MASKED;

    if (bitmap->pixel_start > file->size) {
        return fail(TRUNCATED);
    }
    if (bitmap->pixel_start < at || (masked && bitmap->pixel_start < MASKS_START + 12)) {
        return fail("this BMP is damaged: its pixels start inside its header");
    }

    for (int channel = 0; channel < 3; channel++) {
        uint32_t usual = bitmap->bits == 16 ? 0x7C00 >> 5 * channel : 0xFF0000 >> 8 * channel;

        bitmap->masks[channel] =
            masked ? little_endian(file->data + MASKS_START + 4 * channel, 4) : usual;
    }

    for (int i = 0; i < 256 && at + entry_size <= bitmap->pixel_start; i++, at += entry_size) {
        for (int channel = 0; channel < 3; channel++) {
            bitmap->palette[i][channel] = file->data[at + 2 - channel];
        }
    }
    return true;
}

/* The bits of `value` under `mask`, stretched to a byte. */
static uint8_t extract(uint32_t value, uint32_t mask)
{
    int shift = mask ? __builtin_ctz(mask) : 0;
    uint64_t level = (value & mask) >> shift;
    uint32_t top = mask >> shift;

    return (uint8_t)(top == 255 || top == 0 ? level : (level * 255 + top / 2) / top);
}

/* Run lengths may stray outside the picture; such pixels are dropped. */
static void put_pixel(const struct bitmap *bitmap, int64_t x, int64_t y, uint32_t value,
                      uint8_t *pixels)
{
    if (x >= bitmap->width || y >= bitmap->height) {
        return;
    }

    pixels += 3 * ((bitmap->top_down ? y : bitmap->height - 1 - y) * bitmap->width + x);
    for (int channel = 0; channel < 3; channel++) {
        pixels[channel] = bitmap->bits <= 8 ? bitmap->palette[value][channel]
                                            : extract(value, bitmap->masks[channel]);
    }
}

static uint32_t packed_value(const uint8_t *row, int64_t index, int bits)
{
    const uint8_t *first = row + index * bits / 8;

    return bits >= 8 ? little_endian(first, bits / 8)
                     : *first >> (8 - bits - index * bits % 8) & ((1U << bits) - 1);
}

static bool read_plain(const struct encoded *file, const struct bitmap *bitmap, struct image *image)
{
    int64_t stride = (bitmap->width * bitmap->bits + 31) / 32 * 4;
    int64_t padding = stride - (bitmap->width * bitmap->bits + 7) / 8;
    int64_t rows = ((int64_t)(file->size - bitmap->pixel_start) + padding) / stride;

    if (rows < bitmap->height && !damaged(file, image, TRUNCATED)) {
        return false;
    }
    if (!image_allocate(image, (int)bitmap->width, (int)bitmap->height, 3)) {
        return false;
    }

    for (int64_t y = 0; y < bitmap->height && y < rows; y++) {
        const uint8_t *row = file->data + bitmap->pixel_start + y * stride;

        for (int64_t x = 0; x < bitmap->width; x++) {
            put_pixel(bitmap, x, y, packed_value(row, x, bitmap->bits), image->pixels);
        }
    }
    return true;
}

/* Pairs of a count and a byte to repeat. A count of 0 makes that byte an escape, or the length of
 * a literal stretch, which is padded to two bytes. */
static bool read_runs(const struct encoded *file, const struct bitmap *bitmap, struct image *image)
{
    const uint8_t *next = file->data + bitmap->pixel_start;
    const uint8_t *end = file->data + file->size;
    int bits = bitmap->bits;
    int64_t x = 0, y = 0;

    while (end - next >= 2) {
        int count = next[0];
        int code = next[1];
        int extra = count || code < MOVE ? 0 : code == MOVE ? 2 : (code * bits + 15) / 16 * 2;

        if (end - next < 2 + extra) {
            break;
        }

        if (count || code > MOVE) {
            for (int i = 0; i < (count ? count : code); i++) {
                uint32_t value = count ? packed_value(next + 1, i % (8 / bits), bits)
                                       : packed_value(next + 2, i, bits);
                put_pixel(bitmap, x++, y, value, image->pixels);
            }
        } else if (code == END_OF_IMAGE) {
            return true;
        } else {
            x = code == MOVE ? x + next[2] : 0;
            y += code == MOVE ? next[3] : 1;
        }
        next += 2 + extra;
    }
    return y >= bitmap->height || damaged(file, image, TRUNCATED);
}

bool decode_bmp(const struct encoded *file, struct image *image)
{
    struct bitmap bitmap = {0};

    if (!read_header(file->data, file->size, &bitmap)) {
        return false;
    }
    if (!is_supported(&bitmap)) {
        return fail("a BMP of %d bits a pixel with compression %u is not supported", bitmap.bits,
                    (unsigned)bitmap.compression);
    }
    if (!read_colours(file, &bitmap)) {
        return false;
    }

    if (bitmap.compression != RUNS_8 && bitmap.compression != RUNS_4) {
        return read_plain(file, &bitmap, image);
    }
    return image_allocate(image, (int)bitmap.width, (int)bitmap.height, 3) &&
           read_runs(file, &bitmap, image);
}
