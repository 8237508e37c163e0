/* The inside of a sampler, shared by the files that set it up and those that compute its rows. */
#ifndef APN_SAMPLER_STATE_H
#define APN_SAMPLER_STATE_H

#include "frame/format.h"
#include "frame/quad.h"
#include "frame/sampler.h"
#include "frame/taps.h"

/* Red, green and blue are Y * y + U * u + V * v + offset. */
typedef struct apn_yuv {
    apn_quad y, u, v, offset;
} apn_yuv;

struct apn_sampler {
    apunn_frame frame;
    apunn_feed feed;
    const apn_format *format;
    apunn_transform to_frame;

    apn_yuv yuv;
    apn_quad gain, bias; /* normalise a pixel that is in the feed's order */
    apn_quad fill;       /* the feed's, normalised */
    bool luma;           /* the gains hold the luma's weights, and the lanes are to be summed */

    /* Unless the fit is a warp: */
    bool turned; /* the input's rows run along the stored columns */
    apn_taps columns, rows;
};

/* A rectangle of the input, whose row `top` is rows[0]. */
typedef struct apn_patch {
    float *const *rows;
    int top, bottom, left, right;
} apn_patch;

static inline float *apn_patch_pixel(const apn_patch *patch, int x, int y)
{
    return patch->rows[y - patch->top] + 4 * (size_t)x;
}

/* Swapping exchanges red and blue. */
static inline apn_quad apn_normalise(apn_quad pixel, bool swap, apn_quad gain, apn_quad bias)
{
    if (swap) {
        pixel = (apn_quad){pixel[2], pixel[1], pixel[0], pixel[3]};
    }
    return pixel * gain + bias;
}

/* Filters along the two stored axes in turn. All of the patch is on the picture. */
void apn_resample(const apn_sampler *sampler, const apn_patch *patch, float *scratch);
size_t apn_resample_scratch_floats(const apn_sampler *sampler);

/* The same for a turned picture whose filters have one tap each. */
void apn_gather_turned(const apn_sampler *sampler, const apn_patch *patch);

/* Samples through the feed's warp. */
void apn_gather_warped(const apn_sampler *sampler, const apn_patch *patch);

#endif
