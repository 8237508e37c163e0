/* --draw -: writes pictures to standard output as Y4M, which ffplay and ffmpeg read. */
#ifndef CLI_Y4M_OUTPUT_H
#define CLI_Y4M_OUTPUT_H

#include "canvas.h"

/* Starts zeroed. The first picture's size, rate and pixel aspect are the stream's. */
struct y4m_output {
    struct size size;
    uint8_t *planes; /* freed by its owner */
};

bool y4m_write(struct y4m_output *output, const struct canvas *canvas, double rate,
               double pixel_aspect);

#endif
