/* Reads video frame by frame. Raw and Y4M frames are used where they lie in the source. */
#include "video.h"

#include "motion_jpeg.h"
#include "values.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { LONGEST_LINE = 1024, FULL_CHROMA = -1 };

static const struct choice colour_spaces[] = {
    {"420", APUNN_FORMAT_I420},
    {"422", APUNN_FORMAT_I422},
    {"444", FULL_CHROMA},
    {"mono", APUNN_FORMAT_GREY},
    {"420jpeg", APUNN_FORMAT_I420},
    {"420mpeg2", APUNN_FORMAT_I420},
    {"420paldv", APUNN_FORMAT_I420},
    {0},
};

struct y4m_header {
    int64_t width, height;
    int format;
    apunn_range range;
    double pixel_aspect, rate;
};

enum container video_recognise(struct source *source, enum named_as name)
{
    if (source_want(source, 4) && memcmp(source->data, "YUV4", 4) == 0) {
        return CONTAINER_Y4M;
    }
    return motion_jpeg_is_next(source, name) ? CONTAINER_MOTION_JPEG : CONTAINER_NONE;
}

/* As apunn_frame_init places the planes: chroma rows are padded in proportion to the luma's. */
static bool measure_padded(struct raw_layout *layout)
{
    apunn_format format = layout->format;
    bool paired = format == APUNN_FORMAT_NV12 || format == APUNN_FORMAT_NV21;
    bool planar = paired || format == APUNN_FORMAT_I420 || format == APUNN_FORMAT_I422;
    int64_t width = layout->size.width, height = layout->size.height, stride = layout->stride;
    int64_t row = planar ? width : (int64_t)apunn_frame_bytes(format, (int)width, 1);

    if (stride < row) {
        return fail("--stride is %d, but a row takes %d bytes", layout->stride, (int)row);
    }

    int64_t chroma_row = paired ? MAX(stride, width + width % 2) : stride + stride % 2;
    int64_t chroma_rows = !planar ? 0 : format == APUNN_FORMAT_I422 ? height : (height + 1) / 2;
    int64_t bytes = stride * height + chroma_row * chroma_rows;

    layout->bytes = (size_t)bytes;
    return bytes >> 20 < SOURCE_LIMIT_MIB ||
           fail("with this --stride a frame is past the limit of %d MiB", SOURCE_LIMIT_MIB);
}

bool video_open_raw(struct source *source, struct raw_layout layout, struct video *video)
{
    layout.bytes = apunn_frame_bytes(layout.full_chroma ? APUNN_FORMAT_RGB : layout.format,
                                     layout.size.width, layout.size.height);
    *video = (struct video){source, CONTAINER_RAW, .layout = layout};

    return image_check_size(layout.size.width, layout.size.height) &&
           (!layout.stride || measure_padded(&video->layout));
}

bool video_open_motion_jpeg(struct source *source, struct decoding decoding, struct video *video)
{
    *video = (struct video){source, CONTAINER_MOTION_JPEG, .decoding = decoding};
    return true;
}

static bool fail_short(const struct source *source, const char *what)
{
    return source_check(source) && fail("the stream ends inside %s", what);
}

/* Takes a line that starts with `word`, and leaves its parameters in `line`. */
static bool take_line(struct source *source, const char *word, const char *what,
                      char line[LONGEST_LINE])
{
    size_t word_length = strlen(word);

    for (size_t at = 0; source_want(source, at + 1); at++) {
        char byte = (char)source->data[at];

        if (at < word_length ? byte != word[at] : at + 1 == LONGEST_LINE) {
            return fail("%s does not start with a %s line", what, word);
        }
        if (byte == '\n') {
            memcpy(line, source->data + word_length, at - word_length);
            line[at - word_length] = 0;
            source_drop(source, 0, at + 1);
            return true;
        }
    }
    return fail_short(source, what);
}

/* "0:0" says that it is unknown. */
static double read_ratio(const char *text)
{
    char *end;
    long across = strtol(text, &end, 10);
    long down = *end == ':' ? strtol(end + 1, &end, 10) : 0;

    return across > 0 && down > 0 ? (double)across / (double)down : 0;
}

static bool take_parameter(const char *parameter, struct y4m_header *header)
{
    char *end;

    switch (parameter[0]) {
    case 'W':
    case 'H':
        *(parameter[0] == 'W' ? &header->width : &header->height) =
            strtoll(parameter + 1, &end, 10);
        return !*end || fail("the Y4M header's %.16s is not a size", parameter);
    case 'F':
        header->rate = read_ratio(parameter + 1);
        return true;
    case 'A':
        header->pixel_aspect = read_ratio(parameter + 1);
        return true;
    case 'C':
        return find_choice(colour_spaces, parameter + 1, &header->format) ||
               fail("Y4M in %.16s is not supported: give ffmpeg -pix_fmt yuv420p", parameter);
    default:
        header->range = strcmp(parameter, "XCOLORRANGE=FULL") ? header->range : APUNN_RANGE_FULL;
        return true;
    }
}

bool video_open_y4m(struct source *source, struct video *video)
{
    struct y4m_header header = {.format = APUNN_FORMAT_I420};
    char line[LONGEST_LINE];
    char *rest;

    *video = (struct video){0};
    if (!take_line(source, "YUV4MPEG2", "a Y4M header", line)) {
        return false;
    }

    for (char *word = strtok_r(line, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        if (!take_parameter(word, &header)) {
            return false;
        }
    }

    struct raw_layout layout = {
        .format = header.format == FULL_CHROMA ? APUNN_FORMAT_I422 : (apunn_format)header.format,
        .size = {(int)header.width, (int)header.height},
        .range = header.range,
        .pixel_aspect = header.pixel_aspect,
        .full_chroma = header.format == FULL_CHROMA};
    bool ok =
        image_check_size(header.width, header.height) && video_open_raw(source, layout, video);

    video->container = CONTAINER_Y4M;
    video->rate = header.rate;
    return ok;
}

/* Both planes, in place: the writing never overtakes the reading. */
static void halve_chroma(uint8_t *pixels, struct size size)
{
    size_t width = (size_t)size.width;
    size_t height = (size_t)size.height;
    uint8_t *target = pixels + width * height;
    const uint8_t *row = target;

    for (size_t y = 0; y < 2 * height; y++, row += width) {
        for (size_t x = 0; x < width; x += 2) {
            *target++ = (uint8_t)((row[x] + row[x + (x + 1 < width)] + 1) / 2);
        }
    }
}

static enum video_result end_of(const struct source *source)
{
    return source_check(source) ? VIDEO_END : VIDEO_FAILED;
}

static enum video_result read_raw(struct video *video)
{
    struct source *source = video->source;
    const struct raw_layout *layout = &video->layout;
    struct image *image = &video->image;
    char line[LONGEST_LINE];

    source_drop(source, 0, image->frame.plane[0] ? layout->bytes : 0);
    if (!source_want(source, 1)) {
        return end_of(source);
    }
    if (video->container == CONTAINER_Y4M && !take_line(source, "FRAME", "a frame", line)) {
        return VIDEO_FAILED;
    }
    if (!source_want(source, layout->bytes)) {
        fail_short(source, "a frame");
        failure_set("%s, after %zu of its %zu bytes", failure_text(), source->size, layout->bytes);
        return VIDEO_FAILED;
    }

    if (layout->full_chroma) {
        halve_chroma(source->data, layout->size);
    }

    *image = (struct image){.full = layout->size, .reduction = 1};
    apunn_frame_init(&image->frame, sizeof image->frame, layout->format, layout->size.width,
                     layout->size.height, source->data, layout->stride);
    image->frame.range = layout->range;
    image->frame.pixel_aspect = layout->pixel_aspect;
    return check(apunn_frame_check(&image->frame)) ? VIDEO_FRAME : VIDEO_FAILED;
}

static enum video_result read_jpeg(struct video *video)
{
    image_free(&video->image);
    if (!motion_jpeg_advance(video->source, &video->jpeg) || video->source->error) {
        return end_of(video->source);
    }

    bool ok = image_decode(video->source->data, video->jpeg.end, video->decoding, &video->image);
    return ok ? VIDEO_FRAME : VIDEO_BAD_FRAME;
}

enum video_result video_read(struct video *video)
{
    return video->container == CONTAINER_MOTION_JPEG ? read_jpeg(video) : read_raw(video);
}
