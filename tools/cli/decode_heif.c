/* Decodes HEIC and AVIF with libheif: the file's primary picture. libheif crops, turns and flips
 * it as the file says. An Exif orientation only repeats that, and must not be applied again. */
#include "decoders.h"
#include "late_library.h"

#include <libheif/heif.h>
#include <pthread.h>
#include <string.h>

#if LIBHEIF_HAVE_VERSION(1, 15, 0)
#define NEWER_FUNCTIONS(X) X(heif_init) X(heif_image_get_pixel_aspect_ratio)
#else
#define NEWER_FUNCTIONS(X)
#endif

#define FUNCTIONS(X)                                                                               \
    X(heif_context_alloc)                                                                          \
    X(heif_context_free)                                                                           \
    X(heif_context_read_from_memory_without_copy)                                                  \
    X(heif_context_get_primary_image_handle)                                                       \
    X(heif_image_handle_release)                                                                   \
    X(heif_image_handle_get_width)                                                                 \
    X(heif_image_handle_get_height)                                                                \
    X(heif_image_handle_get_ispe_width)                                                            \
    X(heif_image_handle_get_ispe_height)                                                           \
    X(heif_decoding_options_alloc)                                                                 \
    X(heif_decoding_options_free)                                                                  \
    X(heif_decode_image)                                                                           \
    X(heif_image_get_width)                                                                        \
    X(heif_image_get_height)                                                                       \
    X(heif_image_get_plane_readonly)                                                               \
    X(heif_image_release)                                                                          \
    NEWER_FUNCTIONS(X)

LATE_LIBRARY(libheif, "libheif.so.1", FUNCTIONS)

/* A box is a length and a name, and then for some a version and flags. */
enum { BOX_HEADER = 8, VERSIONED_HEADER = 12 };

/* Finds the first box of this name, and narrows `boxes` to those inside it. */
static void enter_box(struct bytes *boxes, const char *name, size_t header)
{
    while (boxes->size >= header) {
        size_t length = big_endian(boxes->data, 4);

        if (length < BOX_HEADER || length > boxes->size) {
            break;
        }
        if (length >= header && memcmp(boxes->data + 4, name, 4) == 0) {
            *boxes = (struct bytes){boxes->data + header, length - header};
            return;
        }
        *boxes = (struct bytes){boxes->data + length, boxes->size - length};
    }
    boxes->size = 0;
}

/* Renames the references that tie alpha, depth, gain maps and metadata to the picture. None of them
 * is used, and before 1.18 libheif refuses those of an iPhone's photos since iOS 18. */
static void detach_extras(const struct encoded *file)
{
    struct bytes references = {file->data, file->size};

    enter_box(&references, "meta", VERSIONED_HEADER);
    enter_box(&references, "iref", VERSIONED_HEADER);

    for (size_t at = 0, length; references.size - at >= BOX_HEADER; at += length) {
        uint8_t *name = references.data + at + 4;

        length = big_endian(references.data + at, 4);
        if (length < BOX_HEADER || length > references.size - at) {
            return;
        }
        if (memcmp(name, "auxl", 4) == 0 || memcmp(name, "cdsc", 4) == 0) {
            name[0] = '_';
        }
    }
}

/* Loads the codecs' plug-ins. */
static void start_libheif(void)
{
#if LIBHEIF_HAVE_VERSION(1, 15, 0)
    libheif.heif_init(NULL);
#endif
}

static double pixel_aspect(const struct heif_image_handle *handle, const struct heif_image *decoded)
{
    uint32_t across = 1, down = 1;

#if LIBHEIF_HAVE_VERSION(1, 15, 0)
    libheif.heif_image_get_pixel_aspect_ratio(decoded, &across, &down);
#else
    (void)decoded;
#endif

    /* The file states it of the pixels before they are turned. */
    bool stored_wide = libheif.heif_image_handle_get_ispe_width(handle) >
                       libheif.heif_image_handle_get_ispe_height(handle);
    bool shown_wide =
        libheif.heif_image_handle_get_width(handle) > libheif.heif_image_handle_get_height(handle);

    if (!across || !down) {
        return 0;
    }
    return stored_wide == shown_wide ? (double)across / down : (double)down / across;
}

static bool succeeded(const struct encoded *file, struct heif_error error)
{
    if (error.code == heif_error_Ok) {
        return true;
    }
    if (error.subcode == heif_suberror_End_of_data) {
        return fail("cannot decode this %s: " TRUNCATED, file->format);
    }
    if (error.subcode == heif_suberror_Unsupported_codec ||
        error.code == heif_error_Plugin_loading_error) {
        return fail("to read this %s, install libheif's plug-in for its codec (%s)", file->format,
                    error.message);
    }

    /* Some of libheif's messages end in a new line. */
    return fail("cannot decode this %s: %.*s", file->format, (int)strcspn(error.message, "\n"),
                error.message);
}

static bool copy_pixels(const struct heif_image *decoded, struct image *image)
{
    int stride;
    const uint8_t *row =
        libheif.heif_image_get_plane_readonly(decoded, heif_channel_interleaved, &stride);
    int width = libheif.heif_image_get_width(decoded, heif_channel_interleaved);
    int height = libheif.heif_image_get_height(decoded, heif_channel_interleaved);

    if (!image_check_size(width, height) || !image_allocate(image, width, height, 3)) {
        return false;
    }

    for (size_t y = 0; y < (size_t)height; y++, row += stride) {
        memcpy(image->pixels + 3 * y * (size_t)width, row, 3 * (size_t)width);
    }
    return true;
}

static bool decode_picture(const struct encoded *file, const struct heif_image_handle *handle,
                           struct image *image)
{
    struct heif_decoding_options *options = libheif.heif_decoding_options_alloc();
    struct heif_image *decoded = NULL;

    options->convert_hdr_to_8bit = true;
    struct heif_error error = libheif.heif_decode_image(handle, &decoded, heif_colorspace_RGB,
                                                        heif_chroma_interleaved_RGB, options);
    libheif.heif_decoding_options_free(options);

    bool ok = succeeded(file, error) && copy_pixels(decoded, image);
    if (ok) {
        image_shape_pixels(image, pixel_aspect(handle, decoded));
    }

    libheif.heif_image_release(decoded);
    return ok;
}

bool decode_heif(const struct encoded *file, struct image *image)
{
    static pthread_once_t started = PTHREAD_ONCE_INIT;

    if (!load_libheif(file->format)) {
        return false;
    }
    pthread_once(&started, start_libheif);
    detach_extras(file);

    struct heif_context *context = libheif.heif_context_alloc();
    struct heif_image_handle *handle = NULL;
    bool ok = succeeded(file, libheif.heif_context_read_from_memory_without_copy(
                                  context, file->data, file->size, NULL)) &&
              succeeded(file, libheif.heif_context_get_primary_image_handle(context, &handle)) &&
              image_check_size(libheif.heif_image_handle_get_ispe_width(handle),
                               libheif.heif_image_handle_get_ispe_height(handle)) &&
              decode_picture(file, handle, image);

    libheif.heif_image_handle_release(handle);
    libheif.heif_context_free(context);
    return ok;
}
