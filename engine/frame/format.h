/* Where each pixel format keeps its samples, and the checking of a caller's frame. */
#ifndef APN_FORMAT_H
#define APN_FORMAT_H

#include "base/status.h"

#include <stdbool.h>

enum { APN_MAX_FRAME_PIXELS = 256000000, APN_MAX_FRAME_SIDE = 1 << 20 };

/* Sample n of a row is byte `offset + n * step` of that row of `plane`. */
typedef struct apn_component {
    int plane, offset, step;
} apn_component;

typedef struct apn_pixel_format {
    const char *name;
    int planes;
    bool yuv;                   /* if so, two neighbours in a row share their U and V */
    int chroma_shift;           /* 1 where two rows share them too */
    apn_component component[3]; /* red, green and blue, or Y, U and V */
} apn_pixel_format;

/* NULL for an unknown format. */
const apn_pixel_format *apn_pixel_format_of(apunn_format format);

/* The bytes of a plane's row that hold samples. */
size_t apn_format_row_bytes(const apn_pixel_format *format, int plane, int width);

/* Refuses a size past `multiple` times a frame's limits, naming the limit that it passes. */
apunn_status apn_check_picture_size(const char *what, double width, double height, int multiple);

/* Checks a caller's frame of any version, and copies it with its defaults spelled out. */
apunn_status apn_frame_read(const apunn_frame *theirs, apunn_frame *frame);

#endif
