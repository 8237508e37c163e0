/* Separable resampling. Stored rows are blended first, as plain bytes whatever their format, so
 * that colour conversion and the filter along the row see only one line for each line of the
 * result. */
#include "base/numbers.h"
#include "frame/state.h"

/* Blending writes whole groups of sixteen floats, and a pixel is always read as four. */
enum { GROUP = 16, LINE_SLACK = 2 * GROUP };

/* The stored rows that make one line, and the columns of them that are needed. */
typedef struct window {
    const float *weights;
    int top, count;
    int left, right; /* `left` is even, as pairs of pixels may share their chroma */
} window;

/* Pixels `step` floats apart, the first of which is stored column `left`. */
typedef struct line {
    const float *pixels;
    int left, step;
    bool blue_first;
} line;

/* Inlined into callers that fix `count` and `shift`, so that the common loops are unrolled. */
#define SPECIALISED static inline __attribute__((always_inline))

SPECIALISED void blend_groups(const uint8_t *bytes, ptrdiff_t stride, const window *source,
                              int count, int shift, size_t length, float *blended)
{
    const float *weights = source->weights;
    int top = source->top;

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

/* Blends the window's bytes in one plane, and returns the end of what it wrote. */
static float *blend_plane(const apn_sampler *sampler, int plane, const window *source,
                          float *blended)
{
    const apn_format *format = sampler->format;
    size_t start = apn_format_row_bytes(format, plane, source->left);
    size_t length = apn_format_row_bytes(format, plane, source->right) - start;
    size_t readable = apn_format_row_bytes(format, plane, sampler->frame.width) - start;
    size_t grouped = APN_MIN(APN_ROUND_UP(length, GROUP), readable / GROUP * GROUP);

    const uint8_t *bytes = sampler->frame.plane[plane] + start;
    ptrdiff_t stride = sampler->frame.stride[plane];
    int shift = plane > 0 ? format->chroma_shift : 0;

    if (source->count == 1) {
        blend_groups(bytes, stride, source, 1, shift, grouped, blended);
    } else if (shift == 0) {
        blend_groups(bytes, stride, source, source->count, 0, grouped, blended);
    } else {
        blend_groups(bytes, stride, source, source->count, 1, grouped, blended);
    }

    for (size_t i = grouped; i < length; i++) {
        float sum = 0;
        for (int tap = 0; tap < source->count; tap++) {
            sum += (bytes + i)[((source->top + tap) >> shift) * stride] * source->weights[tap];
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

static line blend_line(const apn_sampler *sampler, const window *source, float *scratch)
{
    const apn_format *format = sampler->format;
    const apn_component *first = &format->component[0];
    int count = source->right - source->left;

    float *planes[3] = {scratch, scratch, scratch};
    for (int plane = 0; plane < format->planes; plane++) {
        planes[plane] = scratch;
        scratch = blend_plane(sampler, plane, source, scratch);
    }

    if (format->yuv) {
        convert_yuv(sampler, planes, count, scratch);
    } else if (first->step == 1) {
        for (int x = 0; x < count; x++) {
            apn_quad_store(scratch + 4 * x, apn_quad_all(planes[0][x]));
        }
    } else {
        return (line){planes[0], source->left, first->step, first->offset == 2};
    }
    return (line){scratch, source->left, 4, false};
}

SPECIALISED void filter_taps(const apn_sampler *sampler, line source, const apn_taps *taps,
                             int width, bool swap, float *pixels)
{
    const int *first = taps->first;
    const float *weights = taps->weights;
    int samples = taps->end - taps->begin;
    apn_quad gain = sampler->gain;
    apn_quad bias = sampler->bias;

    for (int i = 0; i < samples; i++) {
        const float *pixel = source.pixels + (first[i] - source.left) * source.step;
        apn_quad sum = apn_quad_load(pixel);

        if (width > 1) {
            sum *= weights[0];
        }
#pragma GCC unroll 4
        for (int tap = 1; tap < width; tap++) {
            sum += apn_quad_load(pixel + tap * source.step) * weights[tap];
        }

        apn_quad_store(pixels, apn_normalise(sum, swap, gain, bias));
        pixels += 4;
        weights += width;
    }
}

SPECIALISED void filter_ordered(const apn_sampler *sampler, line source, const apn_taps *taps,
                                bool swap, float *pixels)
{
    switch (taps->width) {
    case 1:
        filter_taps(sampler, source, taps, 1, swap, pixels);
        break;
    case 2:
        filter_taps(sampler, source, taps, 2, swap, pixels);
        break;
    case 3:
        filter_taps(sampler, source, taps, 3, swap, pixels);
        break;
    case 4:
        filter_taps(sampler, source, taps, 4, swap, pixels);
        break;
    default:
        filter_taps(sampler, source, taps, taps->width, swap, pixels);
    }
}

static void filter_line(const apn_sampler *sampler, line source, const apn_taps *taps,
                        float *pixels)
{
    if (source.blue_first != (sampler->feed.order == APUNN_ORDER_BGR)) {
        filter_ordered(sampler, source, taps, true, pixels);
    } else {
        filter_ordered(sampler, source, taps, false, pixels);
    }
}

static apn_taps part_of(const apn_taps *taps, int begin, int end)
{
    size_t skipped = (size_t)(begin - taps->begin);
    return (apn_taps){begin, end, taps->width, taps->first + skipped,
                      taps->weights + skipped * taps->width};
}

static window columns_of(const apn_taps *across)
{
    int first = across->first[0];
    int last = across->first[across->end - across->begin - 1];
    return (window){.left = APN_MIN(first, last) & ~1,
                    .right = APN_MAX(first, last) + across->width};
}

static void select_rows(window *source, const apn_taps *down, int sample)
{
    apn_taps taps = part_of(down, sample, sample + 1);
    source->weights = taps.weights;
    source->top = taps.first[0];
    source->count = taps.width;

    while (source->weights[0] == 0) {
        source->weights++;
        source->top++;
        source->count--;
    }
    while (source->weights[source->count - 1] == 0) {
        source->count--;
    }
}

/* Each line of a turned picture is a column of the patch, and is scattered from the scratch. */
static void resample_turned(const apn_sampler *sampler, const apn_patch *patch, float *scratch)
{
    apn_taps across = part_of(&sampler->rows, patch->top, patch->bottom);
    window source = columns_of(&across);
    int height = patch->bottom - patch->top;

    for (int x = patch->left; x < patch->right; x++) {
        select_rows(&source, &sampler->columns, x);
        filter_line(sampler, blend_line(sampler, &source, scratch + 4 * height), &across, scratch);

        for (int y = 0; y < height; y++) {
            apn_quad_store(patch->rows[y] + 4 * x, apn_quad_load(scratch + 4 * y));
        }
    }
}

void apn_resample(const apn_sampler *sampler, const apn_patch *patch, float *scratch)
{
    if (sampler->turned) {
        resample_turned(sampler, patch, scratch);
        return;
    }

    window source = columns_of(&sampler->columns);
    for (int y = patch->top; y < patch->bottom; y++) {
        select_rows(&source, &sampler->rows, y);
        filter_line(sampler, blend_line(sampler, &source, scratch), &sampler->columns,
                    apn_patch_pixel(patch, patch->left, y));
    }
}

size_t apn_resample_scratch_floats(const apn_sampler *sampler)
{
    const apn_taps *across = sampler->turned ? &sampler->rows : &sampler->columns;
    if (across->begin >= across->end) {
        return 0;
    }

    const apn_format *format = sampler->format;
    window source = columns_of(across);
    int count = source.right - source.left;
    size_t floats = sampler->turned ? 4 * (size_t)(across->end - across->begin) : 0;

    for (int plane = 0; plane < format->planes; plane++) {
        floats += apn_format_row_bytes(format, plane, count) + LINE_SLACK;
    }
    return floats + (format->component[0].step < 3 ? 4 * (size_t)(count + 1) : 0);
}
