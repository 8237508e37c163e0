/* Turns a row of an image of bytes into what the product multiplies, with its padding. */
#include "cpu/byte_product.h"

#include <string.h>

enum { PIXEL = 4, FOLDED_BYTES = 1024 };

/* Pixels of one or two channels. It writes a byte too many. */
static void fold_window(uint8_t *to, const apn_window_axis *x, const uint8_t *row, int index,
                        int depth, int zero_point)
{
    ptrdiff_t column = x->origin + (ptrdiff_t)index * x->stride;
    for (int tap = 0; tap < x->taps; tap++, to += depth, column += x->dilation) {
        bool inside = column >= 0 && column < x->size;
        to[0] = inside ? row[column * PIXEL] : (uint8_t)zero_point;
        to[1] = inside ? row[column * PIXEL + 1] : (uint8_t)zero_point;
    }
}

/* Four neighbouring windows of three grey pixels. A four's last byte has no weight. */
static void fold_four_windows(uint8_t *to, const uint8_t *from, ptrdiff_t step)
{
    typedef uint32_t four_pixels __attribute__((vector_size(4 * PIXEL)));
    four_pixels left, middle, right;
    memcpy(&left, from, sizeof left);
    memcpy(&middle, from + step, sizeof middle);
    memcpy(&right, from + 2 * step, sizeof right);

    four_pixels folded = (left & UINT8_MAX) | (middle & UINT8_MAX) << 8 | right << 16;
    memcpy(to, &folded, sizeof folded);
}

static void stage_folded(const apn_cpu_layer *prepared, const apn_window_axis *x, uint8_t *to,
                         const uint8_t *row)
{
    const apn_byte_products *products = prepared->byte_filter->tiling.products;
    int zero_point = prepared->layer->input_formats[0].zero_point;
    int depth = prepared->layer->input_channels[0];
    ptrdiff_t width = 4 * (ptrdiff_t)prepared->byte_filter->fours;
    ptrdiff_t step = (ptrdiff_t)PIXEL * x->dilation;
    bool in_fours = depth == 1 && x->taps == 3 && x->stride == 1;
    const apn_window_axis axis = *x; /* which bytes cannot alias */
    uint8_t folded[FOLDED_BYTES + 2 * APN_LONGEST_FOLD + APN_SLACK] = {0};

    for (int i = 0; i < axis.count;) {
        ptrdiff_t bytes = 0;
        for (; i < axis.count && bytes < FOLDED_BYTES; i++, bytes += width) {
            if (depth > 1 || i < axis.inner.begin || i >= axis.inner.end) {
                fold_window(folded + bytes, x, row, i, depth, zero_point);
                continue;
            }

            const uint8_t *from = row + (axis.origin + (ptrdiff_t)i * axis.stride) * PIXEL;
            if (in_fours && i + 4 <= axis.inner.end) {
                fold_four_windows(folded + bytes, from, step);
                i += 3;
                bytes += 3 * width;
                continue;
            }
            for (int tap = 0; tap < axis.taps; tap++) {
                folded[bytes + tap] = from[tap * step];
            }
        }
        products->stage(to, folded, bytes, zero_point);
        to += bytes * apn_operand_bytes(products->operands);
    }
}

void apn_stage_row(const apn_cpu_layer *prepared, const apn_window_axis *x, uint8_t *to,
                   const uint8_t *row)
{
    const apn_byte_filter *filter = prepared->byte_filter;
    apn_stage_kernel *stage = filter->tiling.products->stage;
    int zero_point = prepared->layer->input_formats[0].zero_point;
    if (filter->span > 1) {
        if (row) {
            stage_folded(prepared, x, to, row);
        } else {
            stage(to, NULL, (ptrdiff_t)x->count * 4 * filter->fours, zero_point);
        }
        return;
    }

    ptrdiff_t stride = APN_PIXEL_STRIDE(prepared->layer->input_channels[0]);
    ptrdiff_t pixel_bytes = stride * apn_operand_bytes(filter->tiling.products->operands);
    ptrdiff_t columns =
        (ptrdiff_t)(x->count - 1) * x->stride + (ptrdiff_t)(x->taps - 1) * x->dilation + 1;
    ptrdiff_t begin = row ? APN_CLAMP(-(ptrdiff_t)x->origin, 0, columns) : columns;
    ptrdiff_t end = APN_CLAMP((ptrdiff_t)x->size - x->origin, begin, columns);

    stage(to, NULL, begin * stride, zero_point);
    if (row && begin < end) {
        stage(to + begin * pixel_bytes, row + (x->origin + begin) * stride, (end - begin) * stride,
              zero_point);
    }
    stage(to + end * pixel_bytes, NULL, (columns - end) * stride, zero_point);
}
