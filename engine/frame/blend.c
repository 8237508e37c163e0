/* Blends stored rows into one line. They are blended as plain bytes, whatever their format, so that
 * colour conversion sees only the one line. */
#include "base/numbers.h"
#include "frame/state.h"

/* Blending writes whole groups of sixteen floats, and a quad of zeros after the last sample. */
enum { GROUP = 16, PLANE_SLACK = 2 * GROUP };

APN_SPECIALISED void blend_groups(const uint8_t *bytes, ptrdiff_t stride, const apn_blend *blend,
                                  int count, int shift, size_t length, float *blended)
{
    const float *weights = blend->weights;
    int top = blend->first;

    for (size_t i = 0; i < length; i += GROUP) {
        apn_sixteen sum = apn_sixteen_load(bytes + (top >> shift) * stride + i);

        if (count > 1) {
            float weight = weights[0];
            sum = (apn_sixteen){sum.a * weight, sum.b * weight, sum.c * weight, sum.d * weight};
        }
        for (int tap = 1; tap < count; tap++) {
            apn_sixteen next = apn_sixteen_load(bytes + ((top + tap) >> shift) * stride + i);
            sum.a += next.a * weights[tap];
            sum.b += next.b * weights[tap];
            sum.c += next.c * weights[tap];
            sum.d += next.d * weights[tap];
        }

        apn_quad_store(blended + i, sum.a);
        apn_quad_store(blended + i + 4, sum.b);
        apn_quad_store(blended + i + 8, sum.c);
        apn_quad_store(blended + i + 12, sum.d);
    }
}

/* Blends the wanted bytes of one plane, and returns the end of what it wrote. */
static float *blend_plane(const apn_sampler *sampler, int plane, const apn_blend *blend,
                          float *blended)
{
    const apn_format *format = sampler->format;
    size_t start = apn_format_row_bytes(format, plane, blend->begin);
    size_t length = apn_format_row_bytes(format, plane, blend->end) - start;
    size_t readable = apn_format_row_bytes(format, plane, sampler->frame.width) - start;
    size_t grouped = APN_MIN(APN_ROUND_UP(length, GROUP), readable / GROUP * GROUP);

    const uint8_t *bytes = sampler->frame.plane[plane] + start;
    ptrdiff_t stride = sampler->frame.stride[plane];
    int shift = plane > 0 ? format->chroma_shift : 0;

    if (blend->count == 1) {
        blend_groups(bytes, stride, blend, 1, shift, grouped, blended);
    } else if (shift == 0) {
        blend_groups(bytes, stride, blend, blend->count, 0, grouped, blended);
    } else {
        blend_groups(bytes, stride, blend, blend->count, 1, grouped, blended);
    }

    for (size_t i = grouped; i < length; i++) {
        float sum = 0;
        for (int tap = 0; tap < blend->count; tap++) {
            sum += (bytes + i)[((blend->first + tap) >> shift) * stride] * blend->weights[tap];
        }
        blended[i] = sum;
    }

    apn_quad_store(blended + length, apn_quad_all(0));
    return blended + APN_ROUND_UP(length + 4, GROUP);
}

/* An odd count writes one pixel more, from the zeros that follow the blended samples. */
static void convert_yuv(const apn_sampler *sampler, float *const *planes, int count, float *pixels)
{
    const apn_component *component = sampler->format->component;
    const float *y = planes[0] + component[0].offset;
    const float *u = planes[component[1].plane] + component[1].offset;
    const float *v = planes[component[2].plane] + component[2].offset;
    int luma_step = component[0].step;
    int chroma_step = component[1].step;
    apn_yuv yuv = sampler->yuv;

    for (int x = 0; x < count; x += 2) {
        apn_quad chroma = yuv.u * *u + yuv.v * *v + yuv.offset;
        apn_quad left = apn_quad_saturate(yuv.y * y[0] + chroma);
        apn_quad right = apn_quad_saturate(yuv.y * y[luma_step] + chroma);

        apn_quad_store(pixels, left);
        apn_quad_store(pixels + 4, right);
        pixels += 8;
        y += 2 * luma_step;
        u += chroma_step;
        v += chroma_step;
    }
}

apn_line apn_blend_rows(const apn_sampler *sampler, const apn_blend *blend, float *scratch)
{
    const apn_format *format = sampler->format;
    const apn_component *first = &format->component[0];
    int count = blend->end - blend->begin;

    float *planes[3] = {scratch, scratch, scratch};
    for (int plane = 0; plane < format->planes; plane++) {
        planes[plane] = scratch;
        scratch = blend_plane(sampler, plane, blend, scratch);
    }

    if (format->yuv) {
        convert_yuv(sampler, planes, count, scratch);
    } else if (first->step == 1) {
        for (int x = 0; x < count; x++) {
            apn_quad_store(scratch + 4 * x, apn_quad_all(planes[0][x]));
        }
    } else {
        return (apn_line){planes[0], first->step, first->offset == 2};
    }
    return (apn_line){scratch, 4, false};
}

size_t apn_blend_floats(const apn_sampler *sampler, int pixels)
{
    const apn_format *format = sampler->format;
    if (sampler->turned) {
        return 4 * (size_t)pixels;
    }

    size_t floats = format->component[0].step < 3 ? 4 * (size_t)(pixels + 1) : 0;
    for (int plane = 0; plane < format->planes; plane++) {
        floats += apn_format_row_bytes(format, plane, pixels) + PLANE_SLACK;
    }
    return floats;
}
