/* Recognises a photo's format, hands it to its decoder, and keeps track of which way is up. */
#include "decoders.h"

#include <errno.h>
#include <inttypes.h>
#include <libexif/exif-data.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { START_SIZE = 4096, FILE_LIMIT_MIB = 2047, LONGEST_EXIF = 65535 };

struct format {
    const char *name;
    const char *signature; /* '?' matches any byte, and '_' white space */
    size_t length;
    decoder *decode; /* NULL: known only so that the refusal can name it */
    bool (*check_start)(const struct bytes *start);
    bool foreign; /* not a picture */
};

#define FORMAT(title, text) .name = (title), .signature = (text), .length = sizeof(text) - 1
#define BOX(brand) "????ftyp" brand

static const struct format formats[] = {
    {FORMAT("JPEG", "\xFF\xD8"), decode_jpeg},
    {FORMAT("PNG", "?PNG"), decode_png},
    {FORMAT("PNG", "\x89???\r\n\x1A\n"), decode_png},
    {FORMAT("WebP", "RIFF????WEBP"), decode_webp},
    {FORMAT("GIF", "GIF8?a"), decode_gif},
    {FORMAT("BMP", "BM?????????????\0\0\0"), decode_bmp, check_bmp_start},
    {FORMAT("PNM", "P1_"), decode_pnm, check_pnm_start},
    {FORMAT("PNM", "P2_"), decode_pnm, check_pnm_start},
    {FORMAT("PNM", "P3_"), decode_pnm, check_pnm_start},
    {FORMAT("PNM", "P4_"), decode_pnm, check_pnm_start},
    {FORMAT("PNM", "P5_"), decode_pnm, check_pnm_start},
    {FORMAT("PNM", "P6_"), decode_pnm, check_pnm_start},
    {FORMAT("PAM", "P7\n")},
    {FORMAT("AVIF", BOX("avi"))},
    {FORMAT("AVIF", BOX("mif1????????avif"))},
    {FORMAT("HEIC", BOX("hei"))},
    {FORMAT("HEIC", BOX("hev"))},
    {FORMAT("HEIC (HEIF)", BOX("m?f1"))},
    {FORMAT("Canon raw (CR3)", BOX("crx"))},
    {FORMAT("TIFF, or a camera's raw format built on it,", "II*\0")},
    {FORMAT("TIFF, or a camera's raw format built on it,", "MM\0*")},
    {FORMAT("BigTIFF", "II+\0")},
    {FORMAT("Fujifilm raw (RAF)", "FUJIFILMCCD")},
    {FORMAT("JPEG XL", "\xFF\x0A")},
    {FORMAT("JPEG XL", "\0\0\0\x0CJXL ")},
    {FORMAT("JPEG 2000", "\0\0\0\x0CjP  ")},
    {FORMAT("JPEG 2000", "\xFF\x4F\xFF\x51")},
    {FORMAT("Photoshop (PSD)", "8BPS")},
    {FORMAT("OpenEXR", "v/1\x01")},
    {FORMAT("QOI", "qoif")},
    {FORMAT("an MP4 or QuickTime video", BOX("")), .foreign = true},
    {FORMAT("a Matroska or WebM video", "\x1A\x45\xDF\xA3"), .foreign = true},
    {FORMAT("an AVI video", "RIFF????AVI "), .foreign = true},
    {FORMAT("a Y4M video", "YUV4MPEG2"), .foreign = true},
    {FORMAT("a PDF document", "%PDF"), .foreign = true},
    {FORMAT("an SVG drawing", "<svg"), .foreign = true},
};

static bool matches(const struct format *format, const struct bytes *start)
{
    bool same = start->size >= format->length;

    for (size_t i = 0; same && i < format->length; i++) {
        uint8_t wanted = (uint8_t)format->signature[i];
        uint8_t found = start->data[i];

        same =
            wanted == '_' ? found && strchr(" \t\r\n#", found) : wanted == '?' || wanted == found;
    }
    return same;
}

static const struct format *recognise(const struct bytes *start, struct image *image)
{
    const struct format *format = formats;

    while (format < formats + COUNT(formats) && !matches(format, start)) {
        format++;
    }

    if (format == formats + COUNT(formats)) {
        image->foreign = true;
        failure_set(start->size ? "not a JPEG, PNG, WebP, BMP, GIF or PNM image"
                                : "the file is empty");
    } else if (format->foreign) {
        image->foreign = true;
        failure_set("this is %s, not an image%s", format->name,
                    strstr(format->name, "video") ? ": pipe it through ffmpeg as Y4M" : "");
    } else if (!format->decode) {
        failure_set("%s is not supported: convert it to JPEG or PNG", format->name);
    } else {
        return format;
    }
    return NULL;
}

bool image_read(FILE *stream, struct reduction reduction, struct image *image)
{
    struct bytes file = {0};
    const struct format *format =
        read_up_to(stream, START_SIZE, &file) ? recognise(&file, image) : NULL;
    bool ok = format && (!format->check_start || format->check_start(&file)) &&
              read_rest(stream, FILE_LIMIT_MIB, &file) &&
              format->decode(&(struct encoded){file.data, file.size, reduction}, image);

    free(file.data);
    return ok;
}

bool image_load(const char *path, struct image *image)
{
    FILE *stream = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");

    if (!stream) {
        return fail("%s: %s", path, strerror(errno));
    }

    bool ok = image_read(stream, (struct reduction){0}, image);
    fclose(stream);
    return ok || fail_about(path);
}

void image_free(struct image *image)
{
    free(image->pixels);
    *image = (struct image){0};
}

bool image_check_size(int64_t width, int64_t height)
{
    if (width <= 0 || height <= 0) {
        return fail("the image has no pixels: its size is %" PRId64 "x%" PRId64, width, height);
    }

    return (width <= INT_MAX && height <= INT_MAX &&
            apunn_frame_bytes(APUNN_FORMAT_GREY, (int)width, (int)height)) ||
           fail("%" PRId64 "x%" PRId64 " is past the limit of 256 megapixels", width, height);
}

bool image_allocate(struct image *image, int width, int height, int channels)
{
    if (!image->pixels) {
        image->pixels = calloc((size_t)width * (size_t)height, (size_t)channels);
    }
    if (!image->pixels) {
        return fail("out of memory");
    }

    apunn_format format = channels == 1 ? APUNN_FORMAT_GREY : APUNN_FORMAT_RGB;
    apunn_frame_init(&image->frame, sizeof image->frame, format, width, height, image->pixels, 0);
    image->full = (struct size){width, height};
    image->reduction = 1;
    return true;
}

void image_turn(struct image *image, int rotation, bool mirror)
{
    apunn_frame *frame = &image->frame;

    /* Seen from before a flip, a turn after it goes the other way. */
    frame->rotation = (frame->rotation + (frame->mirror ? 360 - rotation : rotation)) % 360;
    frame->mirror ^= mirror;
}

static int read_orientation(const uint8_t *block, size_t size)
{
    ExifData *exif = exif_data_new();
    int orientation = 1;

    if (exif) {
        exif_data_load_data(exif, block, (unsigned)size);
        const ExifEntry *entry =
            exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
        ExifByteOrder order = exif_data_get_byte_order(exif);

        if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2) {
            orientation = exif_get_short(entry->data, order);
        } else if (entry && entry->format == EXIF_FORMAT_LONG && entry->size >= 4) {
            orientation = (int)exif_get_long(entry->data, order);
        }
        exif_data_unref(exif);
    }
    return orientation;
}

void image_apply_exif(struct image *image, const uint8_t *data, size_t size)
{
    static const uint8_t prefix[6] = "Exif\0";
    static const struct {
        int rotation;
        bool mirror;
    } turns[8] = {{0, false}, {0, true},   {180, false}, {180, true},
                  {90, true}, {90, false}, {270, true},  {270, false}};

    size_t skipped = size >= sizeof prefix && !memcmp(data, prefix, 4) ? sizeof prefix : 0;
    size_t length = size - skipped < LONGEST_EXIF ? size - skipped : LONGEST_EXIF;
    uint8_t *block = allocate(sizeof prefix + length, 1);

    memcpy(mempcpy(block, prefix, sizeof prefix), data + skipped, length);
    int orientation = read_orientation(block, sizeof prefix + length);
    free(block);

    if (orientation >= 1 && orientation <= 8) {
        image_turn(image, turns[orientation - 1].rotation, turns[orientation - 1].mirror);
    }
}

struct size image_upright_size(const struct image *image)
{
    struct size full = image->full;

    return image->frame.rotation % 180 ? (struct size){full.height, full.width} : full;
}

apunn_transform image_upright(const struct image *image)
{
    apunn_frame full = image->frame;

    full.width = image->full.width;
    full.height = image->full.height;
    apunn_transform transform = apunn_frame_upright(&full);

    for (int row = 0; row < 2; row++) {
        transform.m[3 * row] *= image->reduction;
        transform.m[3 * row + 1] *= image->reduction;
    }
    return transform;
}
