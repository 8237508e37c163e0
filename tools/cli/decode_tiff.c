/* Decodes TIFF with libtiff: the first page. */
#include "decoders.h"
#include "late_library.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <tiffio.h>

#define FUNCTIONS(X)                                                                               \
    X(TIFFSetErrorHandler)                                                                         \
    X(TIFFSetWarningHandler)                                                                       \
    X(TIFFClientOpen)                                                                              \
    X(TIFFClose)                                                                                   \
    X(TIFFReadDirectory)                                                                           \
    X(TIFFGetField)                                                                                \
    X(TIFFSetField)                                                                                \
    X(TIFFRGBAImageOK)                                                                             \
    X(TIFFRGBAImageBegin)                                                                          \
    X(TIFFRGBAImageGet)                                                                            \
    X(TIFFRGBAImageEnd)

/* The soname changed with version 4.5.0. */
LATE_LIBRARY(libtiff, TIFFLIB_VERSION >= 20221213 ? "libtiff.so.6" : "libtiff.so.5", FUNCTIONS)

enum { MESSAGE_SIZE = 1024 /* what libtiff's functions may write */ };

struct tiff_reader {
    const struct encoded *file;
    uint64_t at;
    TIFF *tiff;
    char trouble[160]; /* the first since it was cleared */
};

/* libtiff's handlers serve the whole process. */
static _Thread_local struct tiff_reader *current;

static void on_error(const char *module, const char *format, va_list arguments)
{
    (void)module;
    if (!current->trouble[0]) {
        vsnprintf(current->trouble, sizeof current->trouble, format, arguments);
    }
}

/* The JPEG and fax codecs only warn where their data runs out. */
static void on_warning(const char *module, const char *format, va_list arguments)
{
    char text[sizeof current->trouble];

    (void)module;
    vsnprintf(text, sizeof text, format, arguments);
    if (!current->trouble[0] && strcasestr(text, "premature")) {
        memcpy(current->trouble, text, sizeof text);
    }
}

static void set_handlers(void)
{
    libtiff.TIFFSetErrorHandler(on_error);
    libtiff.TIFFSetWarningHandler(on_warning);
}

static tmsize_t read_bytes(thandle_t handle, void *data, tmsize_t size)
{
    struct tiff_reader *reader = handle;
    size_t start = (size_t)MIN(reader->at, reader->file->size);
    size_t count = MIN((size_t)size, reader->file->size - start);

    memcpy(data, reader->file->data + start, count);
    reader->at += count;
    return (tmsize_t)count;
}

static toff_t measure(thandle_t handle)
{
    return ((struct tiff_reader *)handle)->file->size;
}

static toff_t seek(thandle_t handle, toff_t offset, int origin)
{
    struct tiff_reader *reader = handle;

    offset += origin == SEEK_CUR ? reader->at : origin == SEEK_END ? measure(handle) : 0;
    reader->at = offset;
    return offset;
}

static int map(thandle_t handle, void **data, toff_t *size)
{
    *data = ((struct tiff_reader *)handle)->file->data;
    *size = measure(handle);
    return 1;
}

static int leave_open(thandle_t handle)
{
    (void)handle;
    return 0;
}

static bool fail_damaged(const struct tiff_reader *reader)
{
    return fail("this TIFF is damaged or cut short: %s", reader->trouble);
}

/* A camera's raw file is a TIFF whose first page is a thumbnail, in which most faces are lost. */
static bool pass_thumbnails(TIFF *tiff)
{
    uint32_t kind;

    while (libtiff.TIFFGetField(tiff, TIFFTAG_SUBFILETYPE, &kind) &&
           (kind & FILETYPE_REDUCEDIMAGE)) {
        if (!libtiff.TIFFReadDirectory(tiff)) {
            return fail("this TIFF shows only a thumbnail, as a camera's raw file does: convert it "
                        "to JPEG or PNG");
        }
    }
    return true;
}

static bool check_tiles(TIFF *tiff)
{
    uint32_t width, height;

    return !libtiff.TIFFGetField(tiff, TIFFTAG_TILEWIDTH, &width) ||
           !libtiff.TIFFGetField(tiff, TIFFTAG_TILELENGTH, &height) ||
           image_check_size(width, height) || fail("this TIFF's tiles: %s", failure_text());
}

/* libtiff multiplies colours by alpha, unless they are said to be multiplied already. */
static void ignore_alpha(TIFF *tiff)
{
    uint16_t count, *kinds, multiplied = EXTRASAMPLE_ASSOCALPHA;

    if (libtiff.TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &count, &kinds) && count == 1) {
        libtiff.TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, 1, &multiplied);
    }
}

/* libtiff gives four bytes a pixel, which shrink to three in place. */
static bool read_pixels(struct tiff_reader *reader, TIFFRGBAImage *page, struct image *image)
{
    size_t count = (size_t)page->width * page->height;
    uint32_t *packed = calloc(count, sizeof *packed);

    if (!packed) {
        return fail("out of memory");
    }

    image->pixels = (uint8_t *)packed;
    reader->trouble[0] = 0;
    page->req_orientation = page->orientation;
    if (!libtiff.TIFFRGBAImageGet(page, packed, page->width, page->height) || reader->trouble[0]) {
        fail_damaged(reader);
        if (!image_tolerate(reader->file, image)) {
            return false;
        }
    }

    for (size_t i = 0; i < count; i++) {
        uint8_t colour[3] = {TIFFGetR(packed[i]), TIFFGetG(packed[i]), TIFFGetB(packed[i])};

        memcpy(image->pixels + 3 * i, colour, sizeof colour);
    }

    uint8_t *smaller = realloc(packed, 3 * count);
    image->pixels = smaller ? smaller : (uint8_t *)packed;
    return image_allocate(image, (int)page->width, (int)page->height, 3);
}

static bool read_page(struct tiff_reader *reader, struct image *image)
{
    TIFF *tiff = reader->tiff;
    TIFFRGBAImage page;
    char message[MESSAGE_SIZE];
    float across, down;

    ignore_alpha(tiff);
    if (!libtiff.TIFFRGBAImageOK(tiff, message) ||
        !libtiff.TIFFRGBAImageBegin(&page, tiff, !reader->file->decoding.allow_damaged, message)) {
        return fail("this form of TIFF is not supported: %s", message);
    }

    bool ok = image_check_size(page.width, page.height) && read_pixels(reader, &page, image);
    image_orient(image, page.orientation);
    if (libtiff.TIFFGetField(tiff, TIFFTAG_XRESOLUTION, &across) && across > 0 &&
        libtiff.TIFFGetField(tiff, TIFFTAG_YRESOLUTION, &down)) {
        image_shape_pixels(image, down / across);
    }

    libtiff.TIFFRGBAImageEnd(&page);
    return ok;
}

bool decode_tiff(const struct encoded *file, struct image *image)
{
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    struct tiff_reader reader = {.file = file};

    if (!load_libtiff(file->format)) {
        return false;
    }
    pthread_once(&started, set_handlers);

    /* libtiff wants a function to write with, and never calls it in this mode. */
    current = &reader;
    reader.tiff = libtiff.TIFFClientOpen("TIFF", "r", &reader, read_bytes, read_bytes, seek,
                                         leave_open, measure, map, NULL);

    bool ok = (reader.tiff || fail_damaged(&reader)) && pass_thumbnails(reader.tiff) &&
              check_tiles(reader.tiff) && read_page(&reader, image);
    if (reader.tiff) {
        libtiff.TIFFClose(reader.tiff);
    }

    current = NULL;
    return ok;
}
