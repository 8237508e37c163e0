/* Blends stored rows into one line. They are blended as plain bytes, whatever their format, so that
 * colour conversion sees only the one line. */
#include "base/numbers.h"
#include "frame/state.h"

/* Blending writes whole groups of sixteen floats, and a quad of zeros after the last sample. */
enum { GROUP = 16, PLANE_SLACK = 2 * GROUP };

/* The bytes of one plane that are blended in whole groups. Its rows are the frame's >> `shift`. */
typedef struct strip {
    const uint8_t *bytes;
    ptrdiff_t stride;
    int shift;
    size_t length;
} strip;

static inline word_group load_group(strip source, int row, size_t offset)
{
    return words_load(source.bytes + (row >> source.shift) * source.stride + offset);
}

static inline quad_group weighted(word_group words, float weight)
{
    quad_group group = words_widen(words);
    return (quad_group){group.a * weight, group.b * weight, group.c * weight, group.d * weight};
}

static inline void store_group(float *floats, quad_group group)
{
    quad_store(floats, group.a);
    quad_store(floats + 4, group.b);
    quad_store(floats + 8, group.c);
    quad_store(floats + 12, group.d);
}

static void copy_groups(strip source, int row, float *blended)
{
    for (size_t i = 0; i < source.length; i += GROUP) {
        store_group(blended + i, words_widen(load_group(source, row, i)));
    }
}

/* Rows of equal weight are added as integers, for a quarter of the work. */
static void average_groups(strip source, apn_blend blend, float *blended)
{
    float weight = blend.weights[0];

    for (size_t i = 0; i < source.length; i += GROUP) {
        word_group sum = load_group(source, blend.first, i);
        for (int tap = 1; tap < blend.count; tap++) {
            word_group next = load_group(source, blend.first + tap, i);
            sum = (word_group){sum.low + next.low, sum.high + next.high};
        }
        store_group(blended + i, weighted(sum, weight));
    }
}

static void weigh_groups(strip source, apn_blend blend, float *blended)
{
    for (size_t i = 0; i < source.length; i += GROUP) {
        quad_group sum = weighted(load_group(source, blend.first, i), blend.weights[0]);
        for (int tap = 1; tap < blend.count; tap++) {
            quad_group next =
                weighted(load_group(source, blend.first + tap, i), blend.weights[tap]);
            sum = (quad_group){sum.a + next.a, sum.b + next.b, sum.c + next.c, sum.d + next.d};
        }
        store_group(blended + i, sum);
    }
}

/* Blends the wanted bytes of one plane, and returns the end of what it wrote. */
static float *blend_plane(const apn_sampler *sampler, int plane, const apn_blend *blend,
                          float *blended)
{
    const apn_pixel_format *format = sampler->format;
    size_t start = apn_format_row_bytes(format, plane, blend->begin);
    size_t length = apn_format_row_bytes(format, plane, blend->end) - start;
    size_t readable = apn_format_row_bytes(format, plane, sampler->frame.width) - start;
    size_t grouped = APN_MIN(APN_ROUND_UP(length, GROUP), readable / GROUP * GROUP);

    const uint8_t *bytes = sampler->frame.plane[plane] + start;
    ptrdiff_t stride = sampler->frame.stride[plane];
    int shift = plane > 0 ? format->chroma_shift : 0;
    strip source = {bytes, stride, shift, grouped};

    if (blend->count == 1) {
        copy_groups(source, blend->first, blended);
    } else if (sampler->feed.filter == APUNN_FILTER_AREA && blend->count <= MOST_SUMMED_BYTES) {
        average_groups(source, *blend, blended);
    } else {
        weigh_groups(source, *blend, blended);
    }

    for (size_t i = grouped; i < length; i++) {
        float sum = 0;
        for (int tap = 0; tap < blend->count; tap++) {
            sum += (bytes + i)[((blend->first + tap) >> shift) * stride] * blend->weights[tap];
        }
        blended[i] = sum;
    }

    quad_store(blended + length, quad_splat(0));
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
        quad chroma = yuv.u * *u + yuv.v * *v + yuv.offset;
        quad left = quad_saturate(yuv.y * y[0] + chroma);
        quad right = quad_saturate(yuv.y * y[luma_step] + chroma);

        quad_store(pixels, left);
        quad_store(pixels + 4, right);
        pixels += 8;
        y += 2 * luma_step;
        u += chroma_step;
        v += chroma_step;
    }
}

apn_line apn_blend_rows(const apn_sampler *sampler, const apn_blend *blend, float *scratch)
{
    const apn_pixel_format *format = sampler->format;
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
            quad_store(scratch + 4 * x, quad_splat(planes[0][x]));
        }
    } else {
        return (apn_line){planes[0], first->step, first->offset == 2};
    }
    return (apn_line){scratch, 4, false};
}

size_t apn_blend_floats(const apn_sampler *sampler, int pixels)
{
    const apn_pixel_format *format = sampler->format;
    if (sampler->turned) {
        return 4 * (size_t)pixels;
    }

    size_t floats = format->component[0].step < 3 ? 4 * (size_t)(pixels + 1) : 0;
    for (int plane = 0; plane < format->planes; plane++) {
        floats += apn_format_row_bytes(format, plane, pixels) + PLANE_SLACK;
    }
    return floats;
}
