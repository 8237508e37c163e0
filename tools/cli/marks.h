/* Paints a picture upright with its faces marked and labelled. */
#ifndef CLI_MARKS_H
#define CLI_MARKS_H

#include "image.h"

#include <cjson/cJSON.h>

/* RGB rows without padding. Starts zeroed, and may be painted again; its owner frees `pixels`. */
struct canvas {
    struct size size;
    uint8_t *pixels;
};

/* `faces` is the array that --json prints. */
bool canvas_paint(struct canvas *canvas, const struct image *image, const cJSON *faces);

#endif
