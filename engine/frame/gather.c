/* Sampling pixel by pixel, where the input's rows do not follow the stored ones: affine warps, and
 * quarter turns at the picture's own size. */
#include "base/numbers.h"
#include "frame/state.h"

#include <math.h>

/* A warp that shrinks by more than this many times may alias. */
enum { MAX_SUBSAMPLES = 32 };

/* Pixels of one stored column: red, green and blue, or Y, U and V. */
typedef struct column {
    const uint8_t *top[3];
    ptrdiff_t stride[3];
    int chroma_shift;
} column;

static inline column column_at(const apn_sampler *sampler, int x)
{
    const apn_format *format = sampler->format;
    column result = {.chroma_shift = format->chroma_shift};

#pragma GCC unroll 3
    for (int i = 0; i < 3; i++) {
        const apn_component *component = &format->component[i];
        int sample = i > 0 && format->yuv ? x / 2 : x;

        result.top[i] =
            sampler->frame.plane[component->plane] + component->offset + sample * component->step;
        result.stride[i] = sampler->frame.stride[component->plane];
    }
    return result;
}

/* Red, green and blue. */
static inline apn_quad column_pixel(const apn_sampler *sampler, const column *source, int y)
{
    int chroma_y = y >> source->chroma_shift;
    float first = source->top[0][y * source->stride[0]];
    float second = source->top[1][chroma_y * source->stride[1]];
    float third = source->top[2][chroma_y * source->stride[2]];

    if (!sampler->format->yuv) {
        return (apn_quad){first, second, third, 0};
    }

    const apn_yuv *yuv = &sampler->yuv;
    return apn_quad_saturate(yuv->y * first + (yuv->u * second + yuv->v * third + yuv->offset));
}

void apn_gather_turned(const apn_sampler *sampler, const apn_patch *patch)
{
    /* Going down a column misses the cache at every pixel, so a short stretch of it is taken for
     * all of the patch's rows while its lines are still there. */
    enum { STRETCH = 32 };
    bool swap = sampler->feed.order == APUNN_ORDER_BGR;
    const int *stored_rows = sampler->columns.first;

    for (int left = patch->left; left < patch->right; left += STRETCH) {
        int right = APN_MIN(left + STRETCH, patch->right);

        for (int y = patch->top; y < patch->bottom; y++) {
            column source = column_at(sampler, sampler->rows.first[y - sampler->rows.begin]);
            float *row = apn_patch_pixel(patch, 0, y);

            for (int x = left; x < right; x++) {
                apn_quad pixel = column_pixel(sampler, &source, stored_rows[x - patch->left]);
                apn_quad_store(row + 4 * x,
                               apn_normalise(pixel, swap, sampler->gain, sampler->bias));
            }
        }
    }
}

/* A stored pixel, normalised, or the fill outside the frame's region. */
static inline apn_quad pixel_or_fill(const apn_sampler *sampler, int x, int y)
{
    const apunn_frame *frame = &sampler->frame;
    if (x < frame->region.x || x >= frame->region.x + frame->region.width || y < frame->region.y ||
        y >= frame->region.y + frame->region.height) {
        return sampler->fill;
    }

    column source = column_at(sampler, x);
    return apn_normalise(column_pixel(sampler, &source, y), sampler->feed.order == APUNN_ORDER_BGR,
                         sampler->gain, sampler->bias);
}

/* Interpolates between the four stored pixels around a point of the input. */
static apn_quad sample_at(const apn_sampler *sampler, double input_x, double input_y)
{
    const double *m = sampler->to_frame.m;

    /* The pixel whose centre follows the point is the one that holds the point plus a half. */
    double x = m[0] * input_x + m[1] * input_y + m[2] + 0.5;
    double y = m[3] * input_x + m[4] * input_y + m[5] + 0.5;
    if (!(x >= 0 && x < sampler->frame.width + 1 && y >= 0 && y < sampler->frame.height + 1)) {
        return sampler->fill;
    }

    int right = (int)x;
    int bottom = (int)y;
    float across = (float)(x - right);
    float down = (float)(y - bottom);

    apn_quad upper = pixel_or_fill(sampler, right - 1, bottom - 1) * (1 - across) +
                     pixel_or_fill(sampler, right, bottom - 1) * across;
    apn_quad lower = pixel_or_fill(sampler, right - 1, bottom) * (1 - across) +
                     pixel_or_fill(sampler, right, bottom) * across;
    return upper * (1 - down) + lower * down;
}

/* Samples to average along one axis of an input pixel: one for each stored pixel that it spans. */
static int subsamples(const apn_sampler *sampler, int axis)
{
    const double *m = sampler->to_frame.m;
    double span = round(hypot(m[axis], m[3 + axis]));
    return sampler->feed.filter == APUNN_FILTER_LINEAR ? 1
                                                       : (int)APN_CLAMP(span, 1, MAX_SUBSAMPLES);
}

static apn_quad average_at(const apn_sampler *sampler, int x, int y, int columns, int rows)
{
    apn_quad sum = apn_quad_all(0);
    for (int row = 0; row < rows; row++) {
        for (int i = 0; i < columns; i++) {
            sum += sample_at(sampler, x + (i + 0.5) / columns, y + (row + 0.5) / rows);
        }
    }
    return sum / (float)(columns * rows);
}

void apn_gather_warped(const apn_sampler *sampler, const apn_patch *patch)
{
    int columns = subsamples(sampler, 0);
    int rows = subsamples(sampler, 1);

    for (int y = patch->top; y < patch->bottom; y++) {
        for (int x = patch->left; x < patch->right; x++) {
            apn_quad_store(apn_patch_pixel(patch, x, y), average_at(sampler, x, y, columns, rows));
        }
    }
}
