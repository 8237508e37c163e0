/* Expands a command's operands into the list of files to read. */
#include "inputs.h"

#include "files.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

/* A folder that is being read. Links may lead back to one of its parents. */
struct open_folder {
    const struct open_folder *parent;
    struct stat status;
    size_t prefix; /* the length of the operand, as it starts each path */
    bool recursive;
};

/* Takes `path`. `status` is NULL where `error` says why. */
static struct input *add_input(struct inputs *inputs, char *path, const struct stat *status,
                               int error)
{
    const char *slash = strrchr(path, '/');

    inputs->items = grow(inputs->items, inputs->count, sizeof *inputs->items);
    struct input *input = &inputs->items[inputs->count++];

    *input = (struct input){.path = path, .name = slash ? slash + 1 : path, .error = error};
    if (status) {
        input->regular = S_ISREG(status->st_mode);
        input->device = status->st_dev;
        input->inode = status->st_ino;
    }
    return input;
}

static bool is_being_read(const struct open_folder *folder, const struct stat *status)
{
    for (; folder; folder = folder->parent) {
        if (folder->status.st_dev == status->st_dev && folder->status.st_ino == status->st_ino) {
            return true;
        }
    }
    return false;
}

static void add_folder(struct inputs *inputs, const char *path, const struct open_folder *folder);

/* Takes `path`. */
static void add_entry(struct inputs *inputs, char *path, const struct open_folder *parent)
{
    struct open_folder folder = {parent, .prefix = parent->prefix, .recursive = true};
    int error = stat(path, &folder.status) == 0 ? 0 : errno;

    if (error || S_ISREG(folder.status.st_mode)) {
        struct input *input = add_input(inputs, path, error ? NULL : &folder.status, error);

        input->name = path + parent->prefix;
        input->in_folder = true;
        return;
    }

    if (!S_ISDIR(folder.status.st_mode)) {
        inputs->skipped_files++;
    } else if (!parent->recursive) {
        inputs->skipped_folders++;
    } else if (!is_being_read(parent, &folder.status)) {
        add_folder(inputs, path, &folder);
    }
    free(path);
}

static void add_folder(struct inputs *inputs, const char *path, const struct open_folder *folder)
{
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, NULL);

    if (count < 0) {
        int error = errno;

        add_input(inputs, format_text("%s", path), NULL, error);
        return;
    }

    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;

        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0) {
            add_entry(inputs, join_path(path, name), folder);
        }
        free(entries[i]);
    }
    free(entries);
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp(((const struct input *)left)->path, ((const struct input *)right)->path);
}

static void add_operand(struct inputs *inputs, const char *path, bool recursive)
{
    struct open_folder folder = {.recursive = recursive};
    bool piped = strcmp(path, "-") == 0;
    int error =
        (piped ? fstat(STDIN_FILENO, &folder.status) : stat(path, &folder.status)) ? errno : 0;
    size_t first = inputs->count;

    if (error || piped || !S_ISDIR(folder.status.st_mode)) {
        add_input(inputs, format_text("%s", path), error ? NULL : &folder.status, error);
        return;
    }

    folder.prefix = strlen(path) + (path[strlen(path) - 1] != '/');
    inputs->has_folder = true;
    add_folder(inputs, path, &folder);
    if (inputs->count > first) {
        qsort(inputs->items + first, inputs->count - first, sizeof *inputs->items, compare_paths);
    }
}

void inputs_list(const struct options *options, struct inputs *inputs)
{
    *inputs = (struct inputs){0};
    for (size_t i = 0; i < options->operands.count; i++) {
        add_operand(inputs, options->operands.items[i], options->recursive);
    }
}

void inputs_free(struct inputs *inputs)
{
    for (size_t i = 0; i < inputs->count; i++) {
        free(inputs->items[i].path);
    }
    free(inputs->items);
}

bool input_open(const struct input *input, struct source *source)
{
    *source = (struct source){.descriptor = -1};
    if (strcmp(input->path, "-") == 0 && isatty(STDIN_FILENO)) {
        return fail("standard input is a terminal: pipe a picture or a video into it");
    }
    return input->error ? fail("%s", strerror(input->error)) : source_open(source, input->path);
}

enum container input_recognise(const struct input *input, struct source *source)
{
    const char *extension = strrchr(input->path, '.');
    enum named_as name = input_named_as_photo(input)                           ? NAMED_AS_PHOTO
                         : extension && strncasecmp(extension, ".mjp", 4) == 0 ? NAMED_AS_VIDEO
                                                                               : NAMED_AS_NEITHER;
    enum container container = video_recognise(source, name);

    return container == CONTAINER_Y4M && input->in_folder ? CONTAINER_NONE : container;
}

bool input_named_as_photo(const struct input *input)
{
    static const char *const extensions[] = {".jpg",  ".jpeg", ".mpo", ".png",  ".webp", ".heic",
                                             ".heif", ".avif", ".tif", ".tiff", ".bmp",  ".gif",
                                             ".pbm",  ".pgm",  ".ppm", ".pnm"};
    const char *slash = strrchr(input->path, '/');
    const char *name = slash ? slash + 1 : input->path;
    const char *extension = strrchr(name, '.');

    /* macOS leaves a hidden ._photo.jpg beside each photo. */
    for (size_t i = 0; extension && name[0] != '.' && i < COUNT(extensions); i++) {
        if (strcasecmp(extension, extensions[i]) == 0) {
            return true;
        }
    }
    return false;
}
