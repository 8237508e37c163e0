/* --draw: writes each picture upright with its faces marked, and never over an input. */
#ifndef CLI_DRAW_H
#define CLI_DRAW_H

#include "image.h"
#include "inputs.h"

#include <cjson/cJSON.h>

struct drawing {
    const char *target;
    bool to_folder;
    void *protected_files; /* a search tree of the inputs, by device and inode */
    void *written_paths;   /* and one of what has been drawn, so that no name is used twice */
};

/* A failure is one of usage. `inputs` must outlast the drawing. */
bool drawing_open(struct drawing *drawing, const char *target, const struct inputs *inputs);
void drawing_close(struct drawing *drawing);

/* `faces` is the array that --json prints. `frame` is negative for a photo. */
bool drawing_write(struct drawing *drawing, const struct input *input, int64_t frame,
                   const struct image *image, const cJSON *faces);

#endif
