/* Names and encodes the pictures that a command writes. */
#include "draw.h"

#include "files.h"

#include <inttypes.h>
#include <search.h>
#include <stb/stb_image_write.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum encoding { NO_ENCODING, PNG, JPEG, BMP };
enum { JPEG_QUALITY = 92, JPEG_LONGEST_SIDE = 65535 };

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
           fail("%s: %s will not overwrite an input", path, drawing->option);
}

static bool can_write(const struct drawing *drawing, const char *path)
{
    return drawing->is_png ? encoding_of(path) == PNG : encoding_of(path) != NO_ENCODING;
}

static bool open_output(struct drawing *drawing)
{
    drawing->to_output = true;
    if (drawing->is_png) {
        return fail("%s writes .png files, and not to standard output", drawing->option);
    }
    return !isatty(STDOUT_FILENO) ||
           fail("standard output is a terminal: pipe --draw - into ffplay or ffmpeg");
}

bool drawing_open(struct drawing *drawing, const struct inputs *inputs)
{
    const char *target = drawing->target, *option = drawing->option;

    if (!target || strcmp(target, "-") == 0) {
        return !target || open_output(drawing);
    }

    const char *slash = strrchr(target, '/');
    bool several = inputs->has_folder || inputs->count > 1;
    bool exists = is_folder(target);

    drawing->to_folder = exists || several || !strchr(slash ? slash : target, '.');
    for (size_t i = 0; i < inputs->count; i++) {
        if (!tsearch(&inputs->items[i], &drawing->protected_files, compare_files)) {
            return fail("out of memory");
        }
    }

    if (!*target) {
        return fail("%s needs a name", option);
    }
    if (!exists && several && encoding_of(target)) {
        return fail("%s takes a folder for several pictures, not %s", option, target);
    }
    return check_not_input(drawing, target) &&
           (drawing->to_folder || can_write(drawing, target) ||
            fail("%s writes %s files, not %s", option,
                 drawing->is_png ? ".png" : ".png, .jpg or .bmp", target));
}

static void keep(void *item)
{
    (void)item;
}

void drawing_close(struct drawing *drawing)
{
    tdestroy(drawing->protected_files, keep);
    tdestroy(drawing->written_paths, free);
    free(drawing->y4m.planes);
    free(drawing->canvas.pixels);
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
        encoded = stbi_write_png_to_func(write_bytes, stream, width, height, canvas->channels,
                                         canvas->pixels, 0);
    }
    return output_finish(&output, encoded || fail("out of memory"));
}

/* A photo keeps its name, with ".png" added unless we write its format. A name that has been used
 * gets a number. */
static char *photo_path(struct drawing *drawing, const struct input *input)
{
    const char *name = strcmp(input->path, "-") == 0 ? "stdin" : input->name;
    char *first =
        format_text("%s/%s%s", drawing->target, name, can_write(drawing, name) ? "" : ".png");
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
                     : format_text("%s/%s-%06" PRId64 ".%s", drawing->target, name, frame,
                                   drawing->is_png ? "png" : "jpg");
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
                   const struct subject *picture)
{
    const struct image *image = picture->image;
    struct canvas *canvas = &drawing->canvas;

    if (!drawing->target) {
        return true;
    }
    if (drawing->to_output) {
        double aspect = image->frame.pixel_aspect > 0 ? image->frame.pixel_aspect : 1;

        return drawing->paint(canvas, picture) &&
               y4m_write(&drawing->y4m, canvas, drawing->rate,
                         image->frame.rotation % 180 ? 1 / aspect : aspect);
    }
    if (frame > 0 && !drawing->to_folder) {
        return fail("%s: %s takes a folder for a video", drawing->target, drawing->option);
    }

    /* The folders come first: a path through one that is missing could still reach an input. */
    char *path = choose_path(drawing, input, frame);
    bool ok = (make_parent(path) && check_not_input(drawing, path) &&
               drawing->paint(canvas, picture) && save(canvas, path)) ||
              fail_about(path);

    free(path);
    return ok;
}
