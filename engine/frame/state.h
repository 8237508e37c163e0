/* The inside of a sampler, shared by the files that set it up and those that compute its rows. */
#ifndef APN_SAMPLER_STATE_H
#define APN_SAMPLER_STATE_H

#include "frame/format.h"
#include "frame/sampler.h"
#include "frame/taps.h"
#include "kernels/cpu/simd.h"

/* Red, green and blue are Y * y + U * u + V * v + offset. */
typedef struct apn_yuv {
    quad y, u, v, offset;
} apn_yuv;

struct apn_sampler {
    apunn_frame frame;
    apunn_feed feed;
    const apn_pixel_format *format;
    apunn_transform to_frame;

    apn_yuv yuv;
    quad gain, bias; /* normalise a pixel that is in the feed's order */
    quad fill;       /* the feed's, normalised */
    bool luma;       /* the gains hold the luma's weights, and the lanes are to be summed */

    /* Unless the fit is a warp: */
    bool turned; /* the input's rows run along the stored columns */
    apn_tap_table columns, rows;
};

/* Neighbouring stored rows, or columns, and their weights in one line of the picture. */
typedef struct apn_blend {
    const float *weights;
    int first, count;
    int begin, end; /* the pixels along the line that are wanted; `begin` is even */
} apn_blend;

/* Pixels `step` floats apart. Each may be read as four floats. */
typedef struct apn_line {
    const float *pixels;
    int step;
    bool blue_first;
} apn_line;

/* Swapping exchanges red and blue. */
static inline quad apn_normalise(quad pixel, bool swap, quad gain, quad bias)
{
    if (swap) {
        pixel = (quad){pixel[2], pixel[1], pixel[0], pixel[3]};
    }
    return pixel * gain + bias;
}

/* Both give a line in `scratch`, which holds as many floats as apn_blend_floats says. */
apn_line apn_blend_rows(const apn_sampler *sampler, const apn_blend *blend, float *scratch);
apn_line apn_blend_columns(const apn_sampler *sampler, const apn_blend *blend, float *scratch);
size_t apn_blend_floats(const apn_sampler *sampler, int pixels);

/* Each writes columns [left, right) of row `y` of the input. */
void apn_resample_row(const apn_sampler *sampler, int y, int left, int right, float *row,
                      float *scratch);
void apn_warp_row(const apn_sampler *sampler, int y, int left, int right, float *row);

size_t apn_resample_floats(const apn_sampler *sampler);

#endif
