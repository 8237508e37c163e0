/* Decodes PNG with libpng. */
#include "decoders.h"
#include "exif.h"

#include <png.h>
#include <string.h>

/* libpng asks for pixel data in pieces, and the piece in which a file is cut short is lost. */
enum { SMALL_PIECE = 64, PIXEL_CHUNK = 0x49444154 /* "IDAT" */ };

struct png_reader {
    const struct encoded *file;
    struct image *image;
    size_t at;
    png_structp png;
    png_infop info;
    bool has_rows; /* all of them */
    bool whole;    /* and their checksums were right */
};

static _Noreturn void on_error(png_structp png, const char *message)
{
    failure_set("cannot decode this PNG: %s", message);
    png_longjmp(png, 1);
}

/* A wrong checksum in a critical chunk is only a warning if damage is allowed. The other warnings
 * are about chunks that no pixel depends on. */
static void on_warning(png_structp png, const char *message)
{
    struct png_reader *reader = png_get_error_ptr(png);

    if (strstr(message, "CRC error")) {
        (void)damaged(reader->file, reader->image, "this PNG is damaged: %s", message);
    }
}

static void read_bytes(png_structp png, uint8_t *data, size_t size)
{
    struct png_reader *reader = png_get_io_ptr(png);
    bool past_pixels =
        (png_get_io_state(png) & PNG_IO_CHUNK_HDR) || png_get_io_chunk_type(png) != PIXEL_CHUNK;

    reader->whole |= reader->has_rows && past_pixels;
    if (size > reader->file->size - reader->at) {
        failure_set(TRUNCATED);
        png_longjmp(png, 1);
    }

    memcpy(data, reader->file->data + reader->at, size);
    reader->at += size;
}

static void configure(struct png_reader *reader)
{
    png_structp png = reader->png;
    bool tolerant = reader->file->decoding.allow_damaged;

    png_set_read_fn(png, reader, read_bytes);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_chunk_malloc_max(png, 0);
    png_set_crc_action(png, tolerant ? PNG_CRC_WARN_USE : PNG_CRC_ERROR_QUIT, PNG_CRC_QUIET_USE);
    if (tolerant) {
        png_set_compression_buffer_size(png, SMALL_PIECE);
    }

    /* Text and profiles are not unpacked. eXIf is taken as it is, prefix or none. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_ALWAYS, (png_const_bytep) "eXIf", 1);
}

static bool read_png(struct png_reader *reader)
{
    png_structp png = reader->png;
    struct image *image = reader->image;

    configure(reader);
    png_read_info(png, reader->info);

    uint32_t width = png_get_image_width(png, reader->info);
    uint32_t height = png_get_image_height(png, reader->info);
    if (!image_check_size(width, height)) {
        return false;
    }

    png_set_expand(png);
    png_set_strip_16(png);
    png_set_strip_alpha(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, reader->info);
    if (!image_allocate(image, (int)width, (int)height, png_get_channels(png, reader->info))) {
        return false;
    }

    /* As rows to display: an interlaced file that is cut short gives a coarse picture. */
    for (int pass = 0; pass < passes; pass++) {
        for (size_t y = 0; y < height; y++) {
            png_read_row(png, NULL, image->pixels + y * (size_t)image->frame.stride[0]);
        }
    }

    reader->has_rows = true;
    png_read_end(png, reader->info);
    return true;
}

static bool read_guarded(struct png_reader *reader)
{
    if (setjmp(png_jmpbuf(reader->png))) {
        return reader->whole ||
               (reader->image->pixels && image_tolerate(reader->file, reader->image));
    }
    return read_png(reader);
}

/* The pixels' shape in pHYs is left alone: ffmpeg, which writes most of those that are not square,
 * has its two numbers the other way round from the standard. */
static void apply_orientation(const struct png_reader *reader)
{
    png_unknown_chunkp exif;

    if (png_get_unknown_chunks(reader->png, reader->info, &exif) > 0) {
        image_orient(reader->image, (int)exif_number(exif->data, exif->size, EXIF_ORIENTATION));
    }
}

bool decode_png(const struct encoded *file, struct image *image)
{
    struct png_reader reader = {.file = file, .image = image};

    reader.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &reader, on_error, on_warning);
    reader.info = png_create_info_struct(reader.png);

    bool ok = reader.info ? read_guarded(&reader) : fail("out of memory");
    if (ok) {
        apply_orientation(&reader);
    }

    png_destroy_read_struct(&reader.png, &reader.info, NULL);
    return ok;
}
