/* Paints the upright pictures that a command writes: marked, as a mask, or cut out. */
#ifndef CLI_CANVAS_H
#define CLI_CANVAS_H

#include "engine.h"
#include "image.h"
#include "json.h"

/* Rows without padding. Starts zeroed, and may be painted again; its owner frees `pixels`. */
struct canvas {
    struct size size;
    int channels; /* 1 for grey, 3 for RGB, and 4 with alpha */
    uint8_t *pixels;
};

/* A picture that has just been examined. Its masks are still in the engine. */
struct subject {
    struct engine *engine;
    const struct image *image;
    const cJSON *line;
};

typedef bool (*painter)(struct canvas *canvas, const struct subject *picture);

bool canvas_mark(struct canvas *canvas, const struct subject *picture);

/* A segmenter's mask, or the number of each object in its line, from 1. */
bool canvas_mask(struct canvas *canvas, const struct subject *picture);
bool canvas_cut_out(struct canvas *canvas, const struct subject *picture);

#endif
