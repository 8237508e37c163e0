/* Reads video from a stream: Y4M, or raw frames of a stated size and format. */
#include "video.h"

#include "values.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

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

struct header {
    int64_t width, height;
    int format;
    apunn_range range;
};

bool video_is_next(FILE *stream)
{
    return ungetc(getc(stream), stream) == 'Y';
}

static bool open_frames(FILE *stream, const struct header *header, struct video *video)
{
    struct image *image = &video->image;

    *video = (struct video){.stream = stream, .full_chroma = header->format == FULL_CHROMA};
    if (!image_check_size(header->width, header->height)) {
        return false;
    }

    struct size size = {(int)header->width, (int)header->height};
    apunn_format format = video->full_chroma ? APUNN_FORMAT_I422 : (apunn_format)header->format;
    video->frame_bytes =
        apunn_frame_bytes(video->full_chroma ? APUNN_FORMAT_RGB : format, size.width, size.height);

    image->pixels = malloc(video->frame_bytes);
    if (!image->pixels) {
        return fail("out of memory");
    }

    apunn_frame_init(&image->frame, sizeof image->frame, format, size.width, size.height,
                     image->pixels, 0);
    image->frame.range = header->range;
    image->full = size;
    image->reduction = 1;
    return true;
}

bool video_open_raw(FILE *stream, apunn_format format, struct size size, struct video *video)
{
    return open_frames(stream, &(struct header){size.width, size.height, format, 0}, video);
}

static bool fail_short(FILE *stream, const char *what)
{
    return ferror(stream) ? fail("%s", strerror(errno)) : fail("the stream ends inside %s", what);
}

/* Reads a line that starts with `word`, and leaves its parameters in `line`. */
static bool read_line(FILE *stream, const char *word, const char *what, char line[LONGEST_LINE])
{
    size_t word_length = strlen(word);
    size_t length = 0;

    for (int byte; (byte = getc(stream)) != '\n' || length < word_length; length++) {
        if (byte == EOF) {
            return fail_short(stream, what);
        }
        if (length < word_length ? byte != word[length] : length + 1 == LONGEST_LINE) {
            return fail("%s does not start with a %s line", what, word);
        }
        if (length >= word_length) {
            line[length - word_length] = (char)byte;
        }
    }

    line[length - word_length] = 0;
    return true;
}

static bool take_parameter(const char *parameter, struct header *header)
{
    char *end;

    switch (parameter[0]) {
    case 'W':
    case 'H':
        *(parameter[0] == 'W' ? &header->width : &header->height) =
            strtoll(parameter + 1, &end, 10);
        return !*end || fail("the Y4M header's %.16s is not a size", parameter);
    case 'C':
        return find_choice(colour_spaces, parameter + 1, &header->format) ||
               fail("Y4M in %.16s is not supported: give ffmpeg -pix_fmt yuv420p", parameter);
    default:
        header->range = strcmp(parameter, "XCOLORRANGE=FULL") ? header->range : APUNN_RANGE_FULL;
        return true;
    }
}

bool video_open_y4m(FILE *stream, struct video *video)
{
    struct header header = {.format = APUNN_FORMAT_I420};
    char line[LONGEST_LINE];
    char *rest;

    *video = (struct video){0};
    if (!read_line(stream, "YUV4MPEG2", "a Y4M header", line)) {
        return false;
    }

    for (char *word = strtok_r(line, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        if (!take_parameter(word, &header)) {
            return false;
        }
    }

    bool ok = open_frames(stream, &header, video);
    video->framed = true;
    return ok;
}

/* Both planes, in place: the writing never overtakes the reading. */
static void halve_chroma(struct image *image)
{
    size_t width = (size_t)image->full.width;
    size_t height = (size_t)image->full.height;
    uint8_t *target = image->pixels + width * height;
    const uint8_t *row = target;

    for (size_t y = 0; y < 2 * height; y++, row += width) {
        for (size_t x = 0; x < width; x += 2) {
            *target++ = (uint8_t)((row[x] + row[x + (x + 1 < width)] + 1) / 2);
        }
    }
}

enum video_result video_read(struct video *video)
{
    FILE *stream = video->stream;
    char line[LONGEST_LINE];

    if (ungetc(getc(stream), stream) == EOF && !ferror(stream)) {
        return VIDEO_END;
    }
    if (video->framed && !read_line(stream, "FRAME", "a frame", line)) {
        return VIDEO_FAILED;
    }

    size_t size = fread(video->image.pixels, 1, video->frame_bytes, stream);
    if (size < video->frame_bytes) {
        fail_short(stream, "a frame");
        failure_set("%s, after %zu of its %zu bytes", failure_text(), size, video->frame_bytes);
        return VIDEO_FAILED;
    }

    if (video->full_chroma) {
        halve_chroma(&video->image);
    }
    return VIDEO_FRAME;
}
