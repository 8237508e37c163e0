/* Sampling pixel by pixel, where the input's rows do not follow the stored ones: quarter turns and
 * affine warps. */
#include "base/numbers.h"
#include "frame/state.h"

#include <math.h>

/* A warp that shrinks by more than this many times may alias. */
enum { MAX_SUBSAMPLES = 12 };

/* One stored column's red, green and blue, or Y, U and V. */
typedef struct column {
    const uint8_t *top[3];
    ptrdiff_t luma_stride, u_stride, v_stride;
    int chroma_shift;
} column;

static inline const uint8_t *top_of(const apn_sampler *sampler, int index, int sample)
{
    const apn_component *component = &sampler->format->component[index];
    return sampler->frame.plane[component->plane] + component->offset + sample * component->step;
}

static inline column column_at(const apn_sampler *sampler, int x)
{
    const apn_pixel_format *format = sampler->format;
    const ptrdiff_t *stride = sampler->frame.stride;
    int chroma_x = format->yuv ? x >> 1 : x;

    return (column){
        {top_of(sampler, 0, x), top_of(sampler, 1, chroma_x), top_of(sampler, 2, chroma_x)},
        stride[0],
        stride[format->component[1].plane],
        stride[format->component[2].plane],
        format->chroma_shift};
}

static inline quad components_at(const column *source, int y)
{
    int chroma_y = y >> source->chroma_shift;
    return quad_from_bytes(source->top[0][y * source->luma_stride] |
                           source->top[1][chroma_y * source->u_stride] << 8 |
                           source->top[2][chroma_y * source->v_stride] << 16);
}

static inline quad yuv_to_rgb(const apn_yuv *yuv, quad pixel)
{
    return quad_saturate(yuv->y * pixel[0] + (yuv->u * pixel[1] + yuv->v * pixel[2] + yuv->offset));
}

static inline quad four_bytes_at(const uint8_t *bytes)
{
    return quad_from_bytes(bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24);
}

/* For pixels of three or four bytes, each read as four. */
APN_INLINE void blend_packed(const apn_sampler *sampler, const apn_blend *blend, int count,
                             float *pixels)
{
    ptrdiff_t step = sampler->format->component[0].step;
    ptrdiff_t stride = sampler->frame.stride[0];
    const uint8_t *top = sampler->frame.plane[0] + blend->first * step;
    const float *weights = blend->weights;
    int end = blend->end;

    for (int y = blend->begin; y < end; y++) {
        const uint8_t *bytes = top + y * stride;
        quad sum = four_bytes_at(bytes);
        if (count > 1) {
            sum *= weights[0];
        }

        for (int tap = 1; tap < count; tap++) {
            sum += four_bytes_at(bytes + tap * step) * weights[tap];
        }
        quad_store(pixels, sum);
        pixels += 4;
    }
}

static void blend_components(const apn_sampler *sampler, const apn_blend *blend, float *pixels)
{
    int begin = blend->begin;
    int count = blend->end - begin;
    memset(pixels, 0, (size_t)count * sizeof(quad));

    for (int tap = 0; tap < blend->count; tap++) {
        column source = column_at(sampler, blend->first + tap);
        float weight = blend->weights[tap];

        for (int i = 0; i < count; i++) {
            quad sum = quad_load(pixels + 4 * i);
            quad_store(pixels + 4 * i, sum + components_at(&source, begin + i) * weight);
        }
    }

    if (sampler->format->yuv) {
        apn_yuv yuv = sampler->yuv;
        for (int i = 0; i < count; i++) {
            quad_store(pixels + 4 * i, yuv_to_rgb(&yuv, quad_load(pixels + 4 * i)));
        }
    }
}

apn_line apn_blend_columns(const apn_sampler *sampler, const apn_blend *blend, float *scratch)
{
    const apn_component *red = &sampler->format->component[0];
    bool ends_row = blend->first + blend->count == sampler->frame.width;

    if (red->step < 3 || (red->step == 3 && ends_row)) {
        blend_components(sampler, blend, scratch);
        return (apn_line){scratch, 4, false};
    }

    if (blend->count == 1) {
        blend_packed(sampler, blend, 1, scratch);
    } else {
        blend_packed(sampler, blend, blend->count, scratch);
    }
    return (apn_line){scratch, 4, red->offset == 2};
}

/* A stored pixel, normalised, or the fill outside the frame's region. */
static inline quad pixel_or_fill(const apn_sampler *sampler, int x, int y)
{
    const apunn_frame *frame = &sampler->frame;
    if ((unsigned)(x - frame->region.x) >= (unsigned)frame->region.width ||
        (unsigned)(y - frame->region.y) >= (unsigned)frame->region.height) {
        return sampler->fill;
    }

    column source = column_at(sampler, x);
    quad pixel = components_at(&source, y);
    return apn_normalise(sampler->format->yuv ? yuv_to_rgb(&sampler->yuv, pixel) : pixel,
                         sampler->feed.order == APUNN_ORDER_BGR, sampler->gain, sampler->bias);
}

static quad nearest_to(const apn_sampler *sampler, double x, double y)
{
    bool on_frame = x >= 0 && x < sampler->frame.width && y >= 0 && y < sampler->frame.height;
    return on_frame ? pixel_or_fill(sampler, (int)x, (int)y) : sampler->fill;
}

static quad interpolated_at(const apn_sampler *sampler, double x, double y)
{
    /* The pixel whose centre follows a point is the one that holds the point plus a half. */
    x += 0.5;
    y += 0.5;
    if (!(x >= 0 && x < sampler->frame.width + 1 && y >= 0 && y < sampler->frame.height + 1)) {
        return sampler->fill;
    }

    int right = (int)x;
    int bottom = (int)y;
    float across = (float)(x - right);
    float down = (float)(y - bottom);

    quad upper = pixel_or_fill(sampler, right - 1, bottom - 1) * (1 - across) +
                 pixel_or_fill(sampler, right, bottom - 1) * across;
    quad lower = pixel_or_fill(sampler, right - 1, bottom) * (1 - across) +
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

void apn_warp_row(const apn_sampler *sampler, int y, int left, int right, float *row)
{
    const double *m = sampler->to_frame.m;
    int columns = subsamples(sampler, 0);
    int rows = subsamples(sampler, 1);
    double spacing = 1.0 / columns;

    /* The mean of this many samples is smooth enough without interpolating each. */
    bool dense = columns >= 3 && rows >= 3;

    for (int x = left; x < right; x++) {
        quad sum = quad_splat(0);

        for (int j = 0; j < rows; j++) {
            double input_y = y + (j + 0.5) / rows;

            for (int i = 0; i < columns; i++) {
                double input_x = x + (i + 0.5) * spacing;
                double stored_x = m[0] * input_x + (m[1] * input_y + m[2]);
                double stored_y = m[3] * input_x + (m[4] * input_y + m[5]);
                sum += dense ? nearest_to(sampler, stored_x, stored_y)
                             : interpolated_at(sampler, stored_x, stored_y);
            }
        }
        quad_store(row + 4 * (x - left), sum / (float)(columns * rows));
    }
}
