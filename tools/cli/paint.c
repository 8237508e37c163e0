/* Paints boxes, lines and masks on RGB, grey and YUV pixels. */
#include "paint.h"

#include <math.h>
#include <stdbool.h>

/* Where one of a format's components lies. A shift of 1 shares it between two columns or rows. */
struct component {
    uint8_t plane, offset, step, column_shift, row_shift;
};

static const struct component layouts[][3] = {
    [APUNN_FORMAT_RGB] = {{0, 0, 3, 0, 0}, {0, 1, 3, 0, 0}, {0, 2, 3, 0, 0}},
    [APUNN_FORMAT_BGR] = {{0, 2, 3, 0, 0}, {0, 1, 3, 0, 0}, {0, 0, 3, 0, 0}},
    [APUNN_FORMAT_RGBA] = {{0, 0, 4, 0, 0}, {0, 1, 4, 0, 0}, {0, 2, 4, 0, 0}},
    [APUNN_FORMAT_BGRA] = {{0, 2, 4, 0, 0}, {0, 1, 4, 0, 0}, {0, 0, 4, 0, 0}},
    [APUNN_FORMAT_GREY] = {{0, 0, 1, 0, 0}},
    [APUNN_FORMAT_YUYV] = {{0, 0, 2, 0, 0}, {0, 1, 4, 1, 0}, {0, 3, 4, 1, 0}},
    [APUNN_FORMAT_UYVY] = {{0, 1, 2, 0, 0}, {0, 0, 4, 1, 0}, {0, 2, 4, 1, 0}},
    [APUNN_FORMAT_NV12] = {{0, 0, 1, 0, 0}, {1, 0, 2, 1, 1}, {1, 1, 2, 1, 1}},
    [APUNN_FORMAT_NV21] = {{0, 0, 1, 0, 0}, {1, 1, 2, 1, 1}, {1, 0, 2, 1, 1}},
    [APUNN_FORMAT_I420] = {{0, 0, 1, 0, 0}, {1, 0, 1, 1, 1}, {2, 0, 1, 1, 1}},
    [APUNN_FORMAT_I422] = {{0, 0, 1, 0, 0}, {1, 0, 1, 1, 0}, {2, 0, 1, 1, 0}},
};

/* A colour as the frame's components. */
struct ink {
    uint8_t values[3];
};

static struct ink ink_for(const apunn_frame *frame, struct rgb colour)
{
    if (frame->format < APUNN_FORMAT_GREY) {
        return (struct ink){{colour.red, colour.green, colour.blue}};
    }

    bool is_full = frame->range == APUNN_RANGE_FULL || frame->format == APUNN_FORMAT_GREY;
    double red = frame->matrix == APUNN_MATRIX_BT709 ? 0.2126 : 0.299;
    double blue = frame->matrix == APUNN_MATRIX_BT709 ? 0.0722 : 0.114;
    double luma = red * colour.red + (1 - red - blue) * colour.green + blue * colour.blue;
    double chroma = (is_full ? 254 : 224) / 510.0;

    return (struct ink){{(uint8_t)lround(is_full ? luma : 16 + luma * 219 / 255),
                         (uint8_t)lround(128 + chroma * (colour.blue - luma) / (1 - blue)),
                         (uint8_t)lround(128 + chroma * (colour.red - luma) / (1 - red))}};
}

static uint8_t *byte_at(const apunn_frame *frame, struct component part, int x, int y)
{
    return (uint8_t *)frame->plane[part.plane] + (y >> part.row_shift) * frame->stride[part.plane] +
           (ptrdiff_t)(x >> part.column_shift) * part.step + part.offset;
}

static int clamp(double value, int limit)
{
    return (int)fmin(fmax(round(value), 0), limit);
}

void paint_box(const apunn_frame *frame, double x, double y, double width, double height,
               struct rgb colour)
{
    const struct component *parts = layouts[frame->format];
    struct ink ink = ink_for(frame, colour);
    int left = clamp(x, frame->width), right = clamp(x + width, frame->width);
    int top = clamp(y, frame->height), bottom = clamp(y + height, frame->height);

    for (int i = 0; i < 3 && parts[i].step; i++) {
        for (int row = top; row < bottom; row++) {
            for (int column = left; column < right; column++) {
                *byte_at(frame, parts[i], column, row) = ink.values[i];
            }
        }
    }
}

void paint_line(const apunn_frame *frame, apunn_point from, apunn_point to, double thickness,
                struct rgb colour)
{
    double across = to.x - from.x, down = to.y - from.y;
    int steps = 1 + clamp(fmax(fabs(across), fabs(down)), frame->width + frame->height);

    for (int step = 0; step <= steps; step++) {
        paint_box(frame, from.x + across * step / steps - thickness / 2,
                  from.y + down * step / steps - thickness / 2, thickness, thickness, colour);
    }
}

/* A byte that pixels share goes by the first of them. */
static void mix_component(const apunn_frame *frame, int index, const apunn_mask *mask,
                          const struct ink *inks)
{
    struct component part = layouts[frame->format][index];
    int left = clamp(mask->x, frame->width), right = clamp(mask->x + mask->width, frame->width);
    int top = clamp(mask->y, frame->height), bottom = clamp(mask->y + mask->height, frame->height);

    for (int y = top + (top & part.row_shift); y < bottom; y += 1 + part.row_shift) {
        const uint8_t *row = mask->pixels + (size_t)(y - mask->y) * (size_t)mask->width;

        for (int x = left + (left & part.column_shift); x < right; x += 1 + part.column_shift) {
            int value = row[x - mask->x];
            int weight = mask->is_probability ? value : value ? 255 : 0;
            int ink = inks[mask->is_probability ? 255 : value].values[index];
            uint8_t *byte = byte_at(frame, part, x, y);

            *byte = (uint8_t)(*byte + (ink - *byte) * weight / 510);
        }
    }
}

void paint_mask(const apunn_frame *frame, const apunn_mask *mask, const struct rgb *colours)
{
    struct ink inks[256];

    for (int value = 0; value < 256; value++) {
        inks[value] = ink_for(frame, colours[value]);
    }
    for (int i = 0; i < 3 && layouts[frame->format][i].step; i++) {
        mix_component(frame, i, mask, inks);
    }
}
