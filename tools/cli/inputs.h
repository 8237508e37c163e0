/* Expands a command's operands into the list of files to read. */
#ifndef CLI_INPUTS_H
#define CLI_INPUTS_H

#include "video.h"

#include <sys/stat.h>

struct input {
    char *path;       /* "-" for standard input */
    const char *name; /* the end of `path`: what lies below the operand, or the file's own name */
    bool in_folder;   /* found, rather than named */
    int error;        /* an errno, if it cannot be read */
    bool regular;
    dev_t device;
    ino_t inode;
};

struct inputs {
    struct input *items;
    size_t count;
    bool has_folder;
    size_t skipped_files, skipped_folders;
};

/* The operands keep their order, and each folder's files are in the byte order of their paths. */
void inputs_list(const struct options *options, struct inputs *inputs);
void inputs_free(struct inputs *inputs);

/* Close the source after a failure too. */
bool input_open(const struct input *input, struct source *source);

/* A folder's Y4M is left to be skipped, like its other videos. */
enum container input_recognise(const struct input *input, struct source *source);

/* Whether the name alone claims a photo. Such a file is reported, not skipped, if it is none. */
bool input_named_as_photo(const struct input *input);

#endif
