/* Decodes JPEG with libjpeg-turbo, at a reduced scale where that is allowed. */
#include "decoders.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

/* Encoders write about ten scans. Each costs a pass over the image, however short it is. */
enum { MOST_SCANS = 500, EXIF_MARKER = JPEG_APP0 + 1 };

struct reader {
    struct jpeg_decompress_struct jpeg; /* first, so that callbacks can find the rest */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    bool ran_out;     /* the file ended without its end marker */
    bool single_scan; /* and Huffman-coded: libjpeg then tells whether any pixels are missing */
};

static _Noreturn void on_error(j_common_ptr jpeg)
{
    struct reader *reader = (struct reader *)jpeg;
    char text[JMSG_LENGTH_MAX];

    jpeg->err->format_message(jpeg, text);
    failure_set(reader->ran_out ? TRUNCATED : "cannot decode this JPEG: %s", text);
    longjmp(reader->escape, 1);
}

/* libjpeg only warns where it goes on to invent pixels. Other warnings, such as stray bytes
 * between a webcam's markers, do no harm. */
static void on_message(j_common_ptr jpeg, int level)
{
    struct reader *reader = (struct reader *)jpeg;
    int code = jpeg->err->msg_code;

    if (level >= 0) {
        return;
    }

    reader->ran_out |= code == JWRN_JPEG_EOF;
    if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC ||
        (reader->ran_out && !reader->single_scan)) {
        on_error(jpeg);
    }
}

static void on_progress(j_common_ptr jpeg)
{
    struct reader *reader = (struct reader *)jpeg;

    if (reader->jpeg.input_scan_number > MOST_SCANS) {
        failure_set("this JPEG is past the limit of %d scans", MOST_SCANS);
        longjmp(reader->escape, 1);
    }
}

static int choose_reduction(struct size full, struct reduction allowed)
{
    int side = full.width < full.height ? full.width : full.height;
    int reduction = 8;

    while (reduction > 1 &&
           (reduction > allowed.most || side / reduction < allowed.shortest_side)) {
        reduction /= 2;
    }
    return reduction;
}

/* Inks are stored inverted, as Photoshop began and everything else has followed. */
static void inks_to_rgb(const uint8_t *inks, size_t count, uint8_t *pixels)
{
    for (size_t x = 0; x < count; x++, inks += 4) {
        for (int channel = 0; channel < 3; channel++) {
            *pixels++ = (uint8_t)((inks[channel] * inks[3] + 127) / 255);
        }
    }
}

static void read_rows(struct jpeg_decompress_struct *jpeg, struct image *image)
{
    JSAMPARRAY inks = NULL;

    if (jpeg->out_color_space == JCS_CMYK) {
        inks = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, 4 * jpeg->output_width, 1);
    }

    while (jpeg->output_scanline < jpeg->output_height) {
        uint8_t *row = image->pixels + jpeg->output_scanline * (size_t)image->frame.stride[0];

        jpeg_read_scanlines(jpeg, inks ? inks : &row, 1);
        if (inks) {
            inks_to_rgb(inks[0], jpeg->output_width, row);
        }
    }
}

static void apply_orientation(const struct jpeg_decompress_struct *jpeg, struct image *image)
{
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next) {
        if (marker->data_length >= 4 && memcmp(marker->data, "Exif", 4) == 0) {
            image_apply_exif(image, marker->data, marker->data_length);
            return;
        }
    }
}

static bool read_jpeg(struct reader *reader, const struct encoded *file, struct image *image)
{
    struct jpeg_decompress_struct *jpeg = &reader->jpeg;

    jpeg_create_decompress(jpeg);
    jpeg->progress = &reader->progress;
    jpeg_mem_src(jpeg, file->data, file->size);
    jpeg_save_markers(jpeg, EXIF_MARKER, 0xFFFF);
    jpeg_read_header(jpeg, TRUE);

    struct size full = {(int)jpeg->image_width, (int)jpeg->image_height};
    if (!image_check_size(full.width, full.height)) {
        return false;
    }
    if (jpeg->out_color_space == JCS_UNKNOWN) {
        return fail("a JPEG of %d channels is not supported", jpeg->num_components);
    }

    int reduction = choose_reduction(full, file->reduction);
    reader->single_scan = !jpeg_has_multiple_scans(jpeg) && !jpeg->arith_code;
    jpeg->scale_num = 1;
    jpeg->scale_denom = (unsigned)reduction;
    jpeg_start_decompress(jpeg);

    if (!image_allocate(image, (int)jpeg->output_width, (int)jpeg->output_height,
                        jpeg->output_components == 1 ? 1 : 3)) {
        return false;
    }

    image->full = full;
    image->reduction = reduction;
    read_rows(jpeg, image);
    apply_orientation(jpeg, image);
    return true;
}

static bool read_guarded(struct reader *reader, const struct encoded *file, struct image *image)
{
    if (setjmp(reader->escape)) {
        return false;
    }
    return read_jpeg(reader, file, image);
}

bool decode_jpeg(const struct encoded *file, struct image *image)
{
    struct reader reader = {.progress.progress_monitor = on_progress};

    reader.jpeg.err = jpeg_std_error(&reader.errors);
    reader.errors.error_exit = on_error;
    reader.errors.emit_message = on_message;

    bool ok = read_guarded(&reader, file, image);
    jpeg_destroy_decompress(&reader.jpeg);
    return ok;
}
