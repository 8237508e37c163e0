/* Paints in place on a frame of any format, whose pixels must be writable. Places are in its stored
 * pixels, and what lies outside it is left out. The GStreamer element compiles this too. */
#ifndef CLI_PAINT_H
#define CLI_PAINT_H

#include "apunn_vision.h"

struct rgb {
    uint8_t red, green, blue;
};

void paint_box(const apunn_frame *frame, double x, double y, double width, double height,
               struct rgb colour);
void paint_line(const apunn_frame *frame, apunn_point from, apunn_point to, double thickness,
                struct rgb colour);

/* Mixes a colour half and half into each pixel of the mask whose byte is not 0. That byte picks one
 * of 256 colours; of a probability, it weakens the last one. */
void paint_mask(const apunn_frame *frame, const apunn_mask *mask, const struct rgb *colours);

#endif
