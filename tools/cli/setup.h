/* Sets a model up for a task, with the options in place of what its file carries. */
#ifndef CLI_SETUP_H
#define CLI_SETUP_H

#include "engine.h"
#include "image.h"
#include "labels.h"

/* Starts zeroed, and is freed after a failure too. It must not be moved. */
struct setup {
    apunn_overrides overrides;
    float scale[3];
    struct labels labels;
    apunn_description *description; /* with the overrides */
};

/* For the engine's model, which is loaded. The labels are read, but left out of the overrides. */
bool setup_open(struct setup *setup, const struct engine *engine, apunn_task task);
void setup_free(struct setup *setup);

/* Checks the labels against the model's classes, and adds them to the overrides. */
bool setup_take_labels(struct setup *setup);

apunn_embed_options setup_embed_options(const struct setup *setup);

/* Names the defaults that were taken, if any. */
void setup_say_defaults(const struct setup *setup, const struct engine *engine);

/* A JPEG keeps two pixels for each of the input's, so the library's filter still decides what the
 * model sees. */
struct reduction setup_reduction(const struct setup *setup, float crop_fraction);

#endif
