/* Decodes JPEG with libjpeg-turbo, at a reduced scale where that is allowed. */
#include "decoders.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

/* Encoders write about ten scans. Each costs a pass over the image, however short it is. */
enum { MOST_SCANS = 500 };

/* More bytes than libjpeg reads ahead, and more zeros than a picture has outside its flat parts. */
enum { PAST_READ_AHEAD = 12, MANY_ZEROS = 32 };

static const uint8_t zero_bytes[MANY_ZEROS];

#define ZEROED "this JPEG is damaged: zeros have replaced part of its data"

struct jpeg_reader {
    struct jpeg_decompress_struct jpeg; /* first, so that callbacks can find the rest */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    const struct encoded *file;
    struct image *image;
    size_t scanned; /* where the data ends that the scans have used so far */
    bool ran_out;   /* the file ended without its end marker */
    bool has_rows;  /* all of them */
};

static size_t position(const struct jpeg_reader *reader)
{
    return reader->file->size - (reader->ran_out ? 0 : reader->jpeg.src->bytes_in_buffer);
}

static void describe(j_common_ptr jpeg)
{
    char text[JMSG_LENGTH_MAX];

    jpeg->err->format_message(jpeg, text);
    failure_set(((struct jpeg_reader *)jpeg)->ran_out ? TRUNCATED : "cannot decode this JPEG: %s",
                text);
}

enum jpeg_outcome { JPEG_READ, JPEG_REFUSED, JPEG_BROKE_OFF };

static _Noreturn void on_error(j_common_ptr jpeg)
{
    describe(jpeg);
    longjmp(((struct jpeg_reader *)jpeg)->escape, JPEG_BROKE_OFF);
}

static void refuse_or_warn(struct jpeg_reader *reader)
{
    if (!image_tolerate(reader->file, reader->image)) {
        longjmp(reader->escape, JPEG_REFUSED);
    }
}

/* Looks back from `end` to the marker that began the coded data. */
static bool has_many_zeros(const uint8_t *data, size_t end)
{
    int zeros = 0;

    for (size_t at = end; zeros < MANY_ZEROS && at > 1 && (data[at - 2] != 0xFF || !data[at - 1]);
         at--) {
        zeros = data[at - 1] ? 0 : zeros + 1;
    }
    return zeros == MANY_ZEROS;
}

static int count_codes(const JHUFF_TBL *table)
{
    int count = 0;

    for (size_t length = 1; table && length < sizeof table->bits; length++) {
        count += table->bits[length];
    }
    return count;
}

/* Tables that are made for a picture of one colour can code no detail that might be lost: only the
 * end of a block, no step, and each channel's first step. Only a scan says which tables its
 * channels use. */
static bool is_blank(const struct jpeg_decompress_struct *jpeg)
{
    bool blank = true;

    for (int channel = 0; channel < jpeg->comps_in_scan; channel++) {
        const jpeg_component_info *info = jpeg->cur_comp_info[channel];

        blank &= info->ac_tbl_no < NUM_HUFF_TBLS && info->dc_tbl_no < NUM_HUFF_TBLS &&
                 count_codes(jpeg->ac_huff_tbl_ptrs[info->ac_tbl_no]) == 1 &&
                 count_codes(jpeg->dc_huff_tbl_ptrs[info->dc_tbl_no]) <= 3;
    }
    return blank;
}

/* Padding repeats one byte, and starts where the picture ends. Zeros that were already being read
 * as the picture are no padding. */
static bool is_padding(const uint8_t *spare, size_t count)
{
    return memcmp(spare, spare + 1, count - 1) == 0 &&
           memcmp(spare - PAST_READ_AHEAD, zero_bytes, PAST_READ_AHEAD + 1) != 0;
}

/* A failed copy leaves zeros in place of data, and zeros are valid codes. They show in that the
 * picture is complete before its data is. Spare bytes alone prove nothing, since webcams pad, and
 * many encoders leave a few. */
static void check_spare_bytes(struct jpeg_reader *reader, size_t count)
{
    size_t end = position(reader);

    if (reader->jpeg.input_scan_number && count >= MANY_ZEROS && count <= end &&
        has_many_zeros(reader->file->data, end - count) &&
        !is_padding(reader->file->data + end - count, count) && !is_blank(&reader->jpeg)) {
        failure_set(ZEROED);
        refuse_or_warn(reader);
    }
}

/* Zeros may also stand for just as many blocks as they replaced. In a picture of one scan they are
 * its own only if they mean empty blocks: if each channel's shortest code is the end of a block. */
static bool has_zeroed_blocks(struct jpeg_reader *reader, size_t start)
{
    struct jpeg_decompress_struct *jpeg = &reader->jpeg;
    bool may_be_flat = true;

    if (jpeg->arith_code || jpeg_has_multiple_scans(jpeg)) {
        return false;
    }

    for (int channel = 0; channel < jpeg->comps_in_scan; channel++) {
        const JHUFF_TBL *table = jpeg->ac_huff_tbl_ptrs[jpeg->cur_comp_info[channel]->ac_tbl_no];

        may_be_flat &= !table || table->huffval[0] == 0;
    }
    return !may_be_flat &&
           memmem(reader->file->data + start, position(reader) - start, zero_bytes, MANY_ZEROS);
}

/* libjpeg only warns where it goes on to invent pixels. Other warnings do no harm. */
static void on_message(j_common_ptr jpeg, int level)
{
    struct jpeg_reader *reader = (struct jpeg_reader *)jpeg;
    int code = jpeg->err->msg_code;

    if (level >= 0) {
        return;
    }

    reader->ran_out |= code == JWRN_JPEG_EOF;
    if (code == JWRN_EXTRANEOUS_DATA) {
        check_spare_bytes(reader, (size_t)jpeg->err->msg_parm.i[0]);
    } else if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC ||
               code == JWRN_ARITH_BAD_CODE) {
        describe(jpeg);
        refuse_or_warn(reader);
    }
}

static void on_progress(j_common_ptr jpeg)
{
    struct jpeg_reader *reader = (struct jpeg_reader *)jpeg;

    reader->scanned = position(reader) - (reader->jpeg.unread_marker ? 2 : 0);
    if (reader->jpeg.input_scan_number > MOST_SCANS) {
        failure_set("this JPEG is past the limit of %d scans", MOST_SCANS);
        longjmp(reader->escape, JPEG_REFUSED);
    }
}

/* For a file without its end marker. libjpeg warns of a scan that is cut short, but for one in
 * arithmetic coding, and says nothing of scans that never came. */
static bool has_every_scan(const struct jpeg_decompress_struct *jpeg)
{
    bool whole = !jpeg->arith_code;

    for (int channel = 0; channel < jpeg->num_components; channel++) {
        whole &= jpeg->comp_info[channel].quant_table != NULL;
        for (int i = 0; jpeg->progressive_mode && i < DCTSIZE2; i++) {
            whole &= jpeg->coef_bits[channel][i] == 0;
        }
    }
    return whole;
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

static bool read_jpeg(struct jpeg_reader *reader)
{
    struct jpeg_decompress_struct *jpeg = &reader->jpeg;
    struct image *image = reader->image;

    jpeg_create_decompress(jpeg);
    jpeg->progress = &reader->progress;
    jpeg_mem_src(jpeg, reader->file->data, reader->file->size);
    jpeg_read_header(jpeg, TRUE);

    size_t scan_start = position(reader);
    struct size full = {(int)jpeg->image_width, (int)jpeg->image_height};
    if (!image_check_size(full.width, full.height)) {
        return false;
    }
    if (jpeg->out_color_space == JCS_UNKNOWN) {
        return fail("a JPEG of %d channels is not supported", jpeg->num_components);
    }

    int reduction = choose_reduction(full, reader->file->decoding.reduction);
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
    if (reader->ran_out && !has_every_scan(jpeg) && !damaged(reader->file, image, TRUNCATED)) {
        return false;
    }
    if (has_zeroed_blocks(reader, scan_start) && !damaged(reader->file, image, ZEROED)) {
        return false;
    }

    /* Reading on to the end marker shows any spare bytes. An error there costs no pixel. */
    reader->has_rows = true;
    jpeg_finish_decompress(jpeg);
    return true;
}

static enum jpeg_outcome read_guarded(struct jpeg_reader *reader)
{
    switch (setjmp(reader->escape)) {
    case 0:
        return read_jpeg(reader) ? JPEG_READ : JPEG_REFUSED;
    case JPEG_BROKE_OFF:
        return reader->has_rows ? JPEG_READ : JPEG_BROKE_OFF;
    default:
        return JPEG_REFUSED;
    }
}

/* Leaves the file's size at the end of the last scan that was read. */
static enum jpeg_outcome attempt(struct encoded *file, struct image *image)
{
    struct jpeg_reader reader = {
        .progress.progress_monitor = on_progress, .file = file, .image = image};

    reader.jpeg.err = jpeg_std_error(&reader.errors);
    reader.errors.error_exit = on_error;
    reader.errors.emit_message = on_message;

    enum jpeg_outcome outcome = read_guarded(&reader);
    jpeg_destroy_decompress(&reader.jpeg);
    file->size = reader.scanned;
    return outcome;
}

bool decode_jpeg(const struct encoded *file, struct image *image)
{
    struct jpeg_outline outline = outline_file(file);
    struct encoded part = *file;
    enum jpeg_outcome outcome = attempt(&part, image);

    /* Damage between two scans stops libjpeg, though the scans before it make a picture. */
    if (outcome == JPEG_BROKE_OFF && part.size && image_tolerate(file, image)) {
        outcome = attempt(&part, image);
    }

    image_orient(image, outline.orientation);
    image_shape_pixels(image, outline.pixel_aspect);
    return outcome == JPEG_READ;
}
