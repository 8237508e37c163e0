/* Recognises a photo's format, hands it to its decoder, and keeps track of which way is up. */
#include "decoders.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { START_SIZE = 4096, MOST_PIXELS = 256000000, LONGEST_SIDE = 1 << 20 };

/* Television's pixels stay within 2.5. A file that claims far more has its densities wrong. */
enum { WIDEST_PIXEL = 4 };

#ifdef CODECS_STB
#define UNSUPPORTED "is not supported by a command built with CODECS=stb"
#define UNLESS_STB(decoder) NULL
#else
#define UNSUPPORTED "is not supported"
#define UNLESS_STB(decoder) decoder
#endif

struct format {
    const char *name;
    const char *signature; /* '?' matches any byte, and '_' white space */
    size_t length;
    decoder *decode; /* NULL: known only so that the refusal can name it */
    bool (*check_start)(const struct encoded *start);
    bool foreign; /* not a picture */
};

#define FORMAT(title, text) .name = (title), .signature = (text), .length = sizeof(text) - 1
#define BOX(brand) "????ftyp" brand

static const struct format formats[] = {
    {FORMAT("JPEG", "\xFF\xD8"), decode_jpeg},
    {FORMAT("PNG", "?PNG"), decode_png},
    {FORMAT("PNG", "\x89???\r\n\x1A\n"), decode_png},
    {FORMAT("WebP", "RIFF????WEBP"), UNLESS_STB(decode_webp)},
    {FORMAT("GIF", "GIF8?a"), decode_gif},
    {FORMAT("BMP", "BM?????????????\0\0\0"), decode_bmp, check_bmp_start},
    {FORMAT("PNM", "P1_"), decode_pnm, check_pnm_start},
    {FORMAT("PNM", "P2_"), decode_pnm, check_pnm_start},
    {FORMAT("PNM", "P3_"), decode_pnm, check_pnm_start},
    {FORMAT("PNM", "P4_"), decode_pnm, check_pnm_start},
    {FORMAT("PNM", "P5_"), decode_pnm, check_pnm_start},
    {FORMAT("PNM", "P6_"), decode_pnm, check_pnm_start},
    {FORMAT("PAM", "P7\n")},
    {FORMAT("AVIF", BOX("avi")), UNLESS_STB(decode_heif)},
    {FORMAT("AVIF", BOX("mif1????????avif")), UNLESS_STB(decode_heif)},
    {FORMAT("HEIC", BOX("hei")), UNLESS_STB(decode_heif)},
    {FORMAT("HEIC", BOX("hev")), UNLESS_STB(decode_heif)},
    {FORMAT("HEIC (HEIF)", BOX("m?f1")), UNLESS_STB(decode_heif)},
    {FORMAT("Canon raw (CR3)", BOX("crx"))},
    {FORMAT("Canon raw (CR2)", "II*\0????CR\2")},
    {FORMAT("TIFF", "II*\0"), UNLESS_STB(decode_tiff)},
    {FORMAT("TIFF", "MM\0*"), UNLESS_STB(decode_tiff)},
    {FORMAT("TIFF", "II+\0"), UNLESS_STB(decode_tiff)},
    {FORMAT("TIFF", "MM\0+"), UNLESS_STB(decode_tiff)},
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

static bool matches(const struct format *format, const struct encoded *start)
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

static const struct format *recognise(const struct encoded *start, struct image *image)
{
    const struct format *format = formats;

    while (format < formats + COUNT(formats) && !matches(format, start)) {
        format++;
    }

    if (format == formats + COUNT(formats)) {
        image->foreign = true;
        failure_set(start->size ? "not a " PHOTO_FORMATS " image" : "the file is empty");
    } else if (format->foreign) {
        image->foreign = true;
        failure_set("this is %s, not an image%s", format->name,
                    strstr(format->name, "video") ? ": pipe it through ffmpeg as Y4M" : "");
    } else if (!format->decode) {
        failure_set("%s " UNSUPPORTED ": convert it to JPEG or PNG", format->name);
    } else {
        return format;
    }
    return NULL;
}

bool image_decode(uint8_t *data, size_t size, struct decoding decoding, struct image *image)
{
    struct encoded file = {data, size, .decoding = decoding};
    const struct format *format = recognise(&file, image);

    file.format = format ? format->name : NULL;
    return format && format->decode(&file, image);
}

/* What is no photo, or too large a one, is refused before the rest of it is read. */
bool image_read(struct source *source, struct decoding decoding, struct image *image)
{
    source_want(source, START_SIZE);

    struct encoded start = {.data = source->data, .size = source->size};
    const struct format *format = source_check(source) ? recognise(&start, image) : NULL;

    return format && (!format->check_start || format->check_start(&start)) &&
           source_read_rest(source, SOURCE_LIMIT_MIB) &&
           image_decode(source->data, source->size, decoding, image);
}

bool image_load(const char *path, struct image *image)
{
    struct source source;
    bool ok = source_open(&source, path) && image_read(&source, (struct decoding){0}, image);

    source_close(&source);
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

    if (width > MOST_PIXELS / height) {
        return fail("%" PRId64 "x%" PRId64 " is past the limit of 256 megapixels", width, height);
    }
    return (width <= LONGEST_SIDE && height <= LONGEST_SIDE) ||
           fail("%" PRId64 "x%" PRId64 " is past the limit of %d pixels a side", width, height,
                LONGEST_SIDE);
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

bool image_tolerate(const struct encoded *file, struct image *image)
{
    if (file->decoding.allow_damaged && !image->warning[0]) {
        snprintf(image->warning, sizeof image->warning, "%s", failure_text());
    }
    return file->decoding.allow_damaged;
}

void image_orient(struct image *image, int orientation)
{
    static const struct {
        int rotation;
        bool mirror;
    } turns[8] = {{0, false}, {0, true},   {180, false}, {180, true},
                  {90, true}, {90, false}, {270, true},  {270, false}};

    if (orientation >= 1 && orientation <= 8) {
        image_turn(image, turns[orientation - 1].rotation, turns[orientation - 1].mirror);
    }
}

void image_shape_pixels(struct image *image, double aspect)
{
    image->frame.pixel_aspect = aspect * WIDEST_PIXEL >= 1 && aspect <= WIDEST_PIXEL ? aspect : 0;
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
