/* The loop that the commands on pictures share: every picture of every input, in order. */
#ifndef CLI_PICTURES_H
#define CLI_PICTURES_H

#include "engine.h"
#include "image.h"
#include "json.h"

#include <stdio.h>

struct task {
    void *user;
    bool (*open)(struct engine *engine, struct task *task); /* may set `reduction` */
    struct reduction reduction;
    bool photos_are_frames; /* of one video */

    /* Set for each frame: */
    double seconds;
    bool starts_video;

    /* For --rotate auto: the degrees clockwise to add. `rotation` comes in as the answer for the
     * video's previous frame, or as 0. */
    bool (*choose_turn)(struct engine *engine, struct task *task, const struct image *image,
                        int *rotation);

    /* Adds a picture's results to its line of JSON. */
    bool (*examine)(struct engine *engine, struct task *task, const struct image *image,
                    cJSON *line);

    /* Without --json: prints that line for people, after "name: ". */
    void (*print)(const cJSON *line);
};

/* Gives the exit status. */
int for_each_picture(const struct options *options, struct task *task);

#endif
