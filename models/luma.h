/* Reads a frame's brightness in place, for measures that need no network. Green stands for the
 * brightness of an RGB frame. */
#ifndef APN_LUMA_H
#define APN_LUMA_H

#include "picture.h"

enum { APN_BLOCK_SIDE = 8, APN_SAMPLED_SIDE = 32 };

/* The frame's region, as stored. */
typedef struct apn_luma {
    const uint8_t *first; /* byte of the region's first pixel */
    ptrdiff_t stride;
    int step, offset; /* the bytes of a pixel, and which of them is the brightness */
    int x, y, width, height;
} apn_luma;

apn_luma apn_luma_of(const apn_picture *picture);

/* The mean of each whole block, row by row. */
void apn_luma_blocks(const apn_luma *luma, float *means);

/* A box of the picture as a square of APN_SAMPLED_SIDE. Edge pixels fill what overhangs. */
void apn_luma_sample(const apn_picture *picture, apunn_box box, float *values);

#endif
