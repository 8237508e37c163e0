/* --draw: writes each picture upright with its faces marked, and never over an input. */
#include "draw.h"

#include "files.h"
#include "json.h"

#include <inttypes.h>
#include <math.h>
#include <search.h>
#include <stb/stb_image_write.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum encoding { NO_ENCODING, PNG, JPEG, BMP };
enum { JPEG_QUALITY = 92, JPEG_LONGEST_SIDE = 65535 };

struct canvas {
    struct size size;
    uint8_t *pixels;
};

static enum encoding encoding_of(const char *path)
{
    static const struct choice extensions[] = {
        {".png", PNG}, {".jpg", JPEG}, {".jpeg", JPEG}, {".bmp", BMP}};
    const char *extension = strrchr(path, '.');

    for (size_t i = 0; extension && i < COUNT(extensions); i++) {
        if (strcasecmp(extension, extensions[i].name) == 0) {
            return (enum encoding)extensions[i].value;
        }
    }
    return NO_ENCODING;
}

static int compare_files(const void *left, const void *right)
{
    const struct input *a = left, *b = right;

    if (a->device != b->device) {
        return a->device < b->device ? -1 : 1;
    }
    return (a->inode > b->inode) - (a->inode < b->inode);
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp(left, right);
}

static bool check_not_input(const struct drawing *drawing, const char *path)
{
    struct stat status;

    if (stat(path, &status) != 0) {
        return true;
    }

    struct input key = {.device = status.st_dev, .inode = status.st_ino};
    return !tfind(&key, &drawing->protected_files, compare_files) ||
           fail("%s: --draw will not overwrite an input", path);
}

bool drawing_open(struct drawing *drawing, const char *target, const struct inputs *inputs)
{
    const char *slash = strrchr(target, '/');
    bool several = inputs->has_folder || inputs->count > 1;
    bool exists = is_folder(target);
    bool has_extension = strchr(slash ? slash : target, '.');

    *drawing = (struct drawing){target, .to_folder = exists || several || !has_extension};
    for (size_t i = 0; i < inputs->count; i++) {
        if (!tsearch(&inputs->items[i], &drawing->protected_files, compare_files)) {
            return fail("out of memory");
        }
    }

    if (!*target) {
        return fail("--draw needs a name");
    }
    if (!exists && several && encoding_of(target)) {
        return fail("--draw takes a folder for several pictures, not %s", target);
    }
    return check_not_input(drawing, target) &&
           (drawing->to_folder || encoding_of(target) ||
            fail("--draw writes .png, .jpg or .bmp files, not %s", target));
}

static void keep(void *item)
{
    (void)item;
}

void drawing_close(struct drawing *drawing)
{
    tdestroy(drawing->protected_files, keep);
    tdestroy(drawing->written_paths, free);
}

static int clamp(double value, int limit)
{
    return (int)fmin(fmax(round(value), 0), limit);
}

static void fill(const struct canvas *canvas, double x, double y, double width, double height,
                 const uint8_t colour[3])
{
    struct size size = canvas->size;

    for (int row = clamp(y, size.height); row < clamp(y + height, size.height); row++) {
        for (int column = clamp(x, size.width); column < clamp(x + width, size.width); column++) {
            memcpy(canvas->pixels + 3 * ((size_t)row * size.width + column), colour, 3);
        }
    }
}

static void mark_face(const struct canvas *canvas, const cJSON *face)
{
    static const uint8_t green[3] = {0, 255, 0}, red[3] = {255, 0, 0};
    const cJSON *box = cJSON_GetObjectItem(face, "box");
    double x = json_number_at(box, 0), y = json_number_at(box, 1);
    double width = json_number_at(box, 2), height = json_number_at(box, 3);
    double line = fmax(2, round(fmax(canvas->size.width, canvas->size.height) / 600));
    double dot = fmax(2, round(width / 24));
    const cJSON *landmarks = cJSON_GetObjectItem(face, "landmarks");

    fill(canvas, x - line / 2, y - line / 2, width + line, line, green);
    fill(canvas, x - line / 2, y + height - line / 2, width + line, line, green);
    fill(canvas, x - line / 2, y, line, height, green);
    fill(canvas, x + width - line / 2, y, line, height, green);

    for (const cJSON *point = landmarks->child; point; point = point->next) {
        fill(canvas, json_number_at(point, 0) - dot / 2, json_number_at(point, 1) - dot / 2, dot,
             dot, red);
    }
}

static bool render(const struct image *image, const cJSON *faces, struct canvas *canvas)
{
    apunn_feed feed;

    apunn_feed_defaults(&feed, sizeof feed);
    canvas->size = image_upright_size(image);
    feed.width = canvas->size.width;
    feed.height = canvas->size.height;

    canvas->pixels = malloc(3 * (size_t)feed.width * (size_t)feed.height);
    if (!canvas->pixels) {
        return fail("out of memory");
    }
    if (!check(apunn_frame_render(&image->frame, &feed, canvas->pixels, 3 * feed.width, NULL))) {
        return false;
    }

    for (const cJSON *face = faces->child; face; face = face->next) {
        mark_face(canvas, face);
    }
    return true;
}

static void write_bytes(void *stream, void *data, int size)
{
    fwrite(data, 1, (size_t)size, stream);
}

static bool save(const struct canvas *canvas, const char *path)
{
    enum encoding encoding = encoding_of(path);
    int width = canvas->size.width, height = canvas->size.height;
    int encoded;

    if (encoding == JPEG && (width > JPEG_LONGEST_SIDE || height > JPEG_LONGEST_SIDE)) {
        return fail("the picture is too large for JPEG");
    }

    struct output output;
    if (!output_begin(&output, path)) {
        return false;
    }

    FILE *stream = output.stream;
    if (encoding == JPEG) {
        encoded = stbi_write_jpg_to_func(write_bytes, stream, width, height, 3, canvas->pixels,
                                         JPEG_QUALITY);
    } else if (encoding == BMP) {
        encoded = stbi_write_bmp_to_func(write_bytes, stream, width, height, 3, canvas->pixels);
    } else {
        encoded = stbi_write_png_to_func(write_bytes, stream, width, height, 3, canvas->pixels, 0);
    }
    return output_finish(&output, encoded || fail("out of memory"));
}

/* A photo keeps its name, with ".png" added unless we write its format. A name that has been used
 * gets a number. */
static char *photo_path(struct drawing *drawing, const struct input *input)
{
    const char *name = strcmp(input->path, "-") == 0 ? "stdin" : input->name;
    char *first = format_text("%s/%s%s", drawing->target, name, encoding_of(name) ? "" : ".png");
    const char *extension = strrchr(first, '.');
    char *path = format_text("%s", first);

    for (int copy = 2; tfind(path, &drawing->written_paths, compare_paths); copy++) {
        free(path);
        path = format_text("%.*s-%d%s", (int)(extension - first), first, copy, extension);
    }

    free(first);
    tsearch(format_text("%s", path), &drawing->written_paths, compare_paths);
    return path;
}

static char *choose_path(struct drawing *drawing, const struct input *input, int64_t frame)
{
    const char *name = strcmp(input->path, "-") == 0 ? "frame" : input->name;

    if (!drawing->to_folder) {
        return format_text("%s", drawing->target);
    }
    return frame < 0 ? photo_path(drawing, input)
                     : format_text("%s/%s-%06" PRId64 ".jpg", drawing->target, name, frame);
}

static bool make_parent(char *path)
{
    char *slash = strrchr(path, '/');
    bool ok = true;

    if (slash && slash > path) {
        *slash = 0;
        ok = make_folders(path);
        *slash = '/';
    }
    return ok;
}

bool drawing_write(struct drawing *drawing, const struct input *input, int64_t frame,
                   const struct image *image, const cJSON *faces)
{
    if (frame > 0 && !drawing->to_folder) {
        return fail("%s: --draw takes a folder for a video", drawing->target);
    }

    /* The folders come first: a path through one that is missing could still reach an input. */
    struct canvas canvas = {0};
    char *path = choose_path(drawing, input, frame);
    bool ok = (make_parent(path) && check_not_input(drawing, path) &&
               render(image, faces, &canvas) && save(&canvas, path)) ||
              fail_about(path);

    free(canvas.pixels);
    free(path);
    return ok;
}
