/* --draw, --mask and --cut-out: write a picture for each one examined, and never over an input. */
#ifndef CLI_DRAW_H
#define CLI_DRAW_H

#include "inputs.h"
#include "y4m_output.h"

/* Set the first four members, and the rest to zero. */
struct drawing {
    const char *option; /* for messages */
    const char *target; /* NULL: the option was not given, and nothing is written */
    painter paint;
    bool is_png; /* no other format will do */

    bool to_folder;
    bool to_output; /* as Y4M */
    double rate;    /* frames a second, for that */
    struct y4m_output y4m;
    struct canvas canvas;
    void *protected_files; /* a search tree of the inputs, by device and inode */
    void *written_paths;   /* and one of what has been drawn, so that no name is used twice */
};

/* A failure is one of usage. `inputs` must outlast the drawing. */
bool drawing_open(struct drawing *drawing, const struct inputs *inputs);
void drawing_close(struct drawing *drawing);

/* `frame` is negative for a photo. */
bool drawing_write(struct drawing *drawing, const struct input *input, int64_t frame,
                   const struct subject *picture);

#endif
