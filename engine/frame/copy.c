/* Copies a frame's own bytes, for a quantised model that wants just those. */
#include "base/numbers.h"
#include "frame/state.h"

#include <assert.h>
#include <math.h>
#include <string.h>

enum { PIXEL_BYTES = 4 };

bool apn_sampler_has_bytes(const apn_sampler *sampler, apn_number_format format)
{
    /* Such a difference moves no byte by as much as a tenth of a step. */
    const float tolerance = 0.1F / UINT8_MAX;
    apn_number_format exact = apn_sampler_exact_format(sampler);
    return format.element == APN_UINT8 && exact.element == APN_UINT8 && !sampler->turned &&
           sampler->columns.direction != 0 && exact.zero_point == format.zero_point &&
           fabsf(exact.scale - format.scale) <= tolerance * format.scale;
}

static void fill_pixels(const apn_sampler *sampler, uint8_t *to, int count)
{
    const float *fill = sampler->feed.fill;
    const uint8_t pixel[PIXEL_BYTES] = {(uint8_t)fill[0], (uint8_t)fill[1], (uint8_t)fill[2]};
    for (int x = 0; x < count; x++) {
        memcpy(to + x * PIXEL_BYTES, pixel, PIXEL_BYTES);
    }
}

/* Each pixel is read as four bytes, in which a swap exchanges the first and the third. */
static void copy_packed(uint8_t *to, const uint8_t *from, ptrdiff_t step, int count, bool swap)
{
    if (!swap) {
#pragma GCC unroll 4
        for (ptrdiff_t x = 0; x < count; x++) {
            memcpy(to + x * PIXEL_BYTES, from + x * step, PIXEL_BYTES);
        }
        return;
    }

#pragma GCC unroll 4
    for (ptrdiff_t x = 0; x < count; x++) {
        uint32_t pixel;
        memcpy(&pixel, from + x * step, PIXEL_BYTES);
        pixel = __builtin_bswap32(pixel << 8);
        memcpy(to + x * PIXEL_BYTES, &pixel, PIXEL_BYTES);
    }
}

static void copy_pixels(const apn_sampler *sampler, uint8_t *to, int column, int row, int count)
{
    const apunn_frame *frame = &sampler->frame;
    const apn_component *colours = sampler->format->component;
    bool blue_first = sampler->feed.order == APUNN_ORDER_BGR;
    int direction = sampler->columns.direction;

    /* Reading four bytes of a row's last pixel could pass its end. */
    int done = colours->step >= 3 && direction > 0 ? count - 1 : 0;
    copy_packed(to, frame->plane[0] + row * frame->stride[0] + (ptrdiff_t)column * colours->step,
                colours->step, done, blue_first != (colours->offset == 2));

    for (int channel = 0; channel < 3; channel++) {
        const apn_component *colour = &colours[blue_first ? 2 - channel : channel];
        const uint8_t *from =
            frame->plane[colour->plane] + row * frame->stride[colour->plane] + colour->offset;
        for (ptrdiff_t x = done; x < count; x++) {
            to[x * PIXEL_BYTES + channel] = from[(column + x * direction) * colour->step];
        }
    }
}

void apn_sampler_copy_row(const apn_sampler *sampler, int y, int left, int right, uint8_t *row)
{
    const apn_tap_table *rows = &sampler->rows;
    const apn_tap_table *columns = &sampler->columns;
    assert(rows->width == 1 && columns->width == 1);

    int begin = APN_CLAMP(columns->begin, left, right);
    int end = y < rows->begin || y >= rows->end ? begin : APN_CLAMP(columns->end, begin, right);
    fill_pixels(sampler, row, begin - left);
    if (begin < end) {
        copy_pixels(sampler, row + (ptrdiff_t)(begin - left) * PIXEL_BYTES,
                    columns->first[begin - columns->begin], rows->first[y - rows->begin],
                    end - begin);
    }
    fill_pixels(sampler, row + (ptrdiff_t)(end - left) * PIXEL_BYTES, right - end);
}
