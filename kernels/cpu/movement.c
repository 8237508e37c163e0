/* Kernels that rearrange data: weight packing, transposes, channel moves and resizing. */
#include "kernels/cpu/tier.h"

/* Four weights of four channels, to the four places where those weights belong. */
APN_INLINE void pack_square(float *const *places, int channel, const float *from, ptrdiff_t length)
{
    quad square[4];
    UNROLLED (i, 4) {
        square[i] = quad_load(from + i * length);
    }
    quad_transpose(square);
    UNROLLED (i, 4) {
        quad_store(places[i] + channel, square[i]);
    }
}

/* Takes a cache line of each channel at a time, so that both sides move whole lines. */
void APN_TIER(apn_pack)(float *to, const float *from, int channels, int width, int depth, int taps)
{
    enum { LINE = 16 };
    ptrdiff_t length = (ptrdiff_t)depth * taps;
    ptrdiff_t input = 0;
    ptrdiff_t tap = 0;

    for (ptrdiff_t first = 0; first < length; first += LINE) {
        int count = (int)APN_MIN(LINE, length - first);
        float *places[LINE];
        for (int i = 0; i < count; i++) {
            places[i] = to + (tap * depth + input) * width;
            if (++tap == taps) {
                tap = 0;
                input++;
            }
        }

        int c = 0;
        for (; count == LINE && c + 4 <= channels; c += 4) {
            UNROLLED (i, LINE / 4) {
                pack_square(places + 4 * i, c, from + c * length + first + 4 * i, length);
            }
        }
        for (; c < width; c++) {
            for (int i = 0; i < count; i++) {
                places[i][c] = c < channels ? from[c * length + first + i] : 0.0f;
            }
        }
    }
}

/* The planes of a picture, to pixels of four floats. Returns how many it has done. The next row
 * of each plane is fetched meanwhile, since the hardware loses track between calls. */
APN_INLINE int interleave_picture(float *pixels, const float *planes, ptrdiff_t plane_step,
                                  int count, int channels)
{
    int x = 0;
    for (; x + LANES <= count; x += LANES) {
        vec rows[4];
        UNROLLED (c, 4) {
            const float *from = planes + APN_MIN(c, channels - 1) * plane_step + x;
            rows[c] = vec_load(from);
            if (c < channels && x % APN_MAX_LANES == 0) {
                __builtin_prefetch(from + count, 0, 2);
            }
        }

        vec evens[2] = {vec_zip_low(rows[0], rows[2]), vec_zip_high(rows[0], rows[2])};
        vec odds[2] = {vec_zip_low(rows[1], rows[3]), vec_zip_high(rows[1], rows[3])};
        UNROLLED (half, 2) {
            vec_store(pixels + 4 * x + 2 * half * LANES, vec_zip_low(evens[half], odds[half]));
            vec_store(pixels + 4 * x + (2 * half + 1) * LANES,
                      vec_zip_high(evens[half], odds[half]));
        }
    }
    return x;
}

/* Up to four planes, to four lanes of each pixel. */
APN_INLINE void interleave(float *pixels, ptrdiff_t stride, const float *planes,
                           ptrdiff_t plane_step, int count, int channels)
{
    int x = stride == 4 ? interleave_picture(pixels, planes, plane_step, count, channels) : 0;
    for (; x + 4 <= count; x += 4) {
        quad square[4];
        UNROLLED (c, 4) {
            square[c] = c < channels ? quad_load(planes + c * plane_step + x) : quad_splat(0.0f);
        }
        quad_transpose(square);
        UNROLLED (i, 4) {
            quad_store(pixels + (x + i) * stride, square[i]);
        }
    }

    for (; x < count; x++) {
        UNROLLED (c, 4) {
            pixels[x * stride + c] = c < channels ? planes[c * plane_step + x] : 0.0f;
        }
    }
}

void APN_TIER(apn_from_planes)(float *pixels, const float *planes, ptrdiff_t plane_step, int count,
                               int channels)
{
    if (channels == 3) {
        interleave(pixels, 4, planes, plane_step, count, 3);
        return;
    }
    for (int c = 0; c < channels; c += 4) {
        interleave(pixels + c, APN_PIXEL_STRIDE(channels), planes + c * plane_step, plane_step,
                   count, channels - c);
    }
}

static void separate(float *planes, ptrdiff_t plane_step, const float *pixels, ptrdiff_t stride,
                     int count, int channels)
{
    int x = 0;
    for (; x + 4 <= count; x += 4) {
        quad square[4];
        UNROLLED (i, 4) {
            square[i] = quad_load(pixels + (x + i) * stride);
        }
        quad_transpose(square);
        UNROLLED (c, 4) {
            if (c < channels) {
                quad_store(planes + c * plane_step + x, square[c]);
            }
        }
    }

    for (; x < count; x++) {
        for (int c = 0; c < channels; c++) {
            planes[c * plane_step + x] = pixels[x * stride + c];
        }
    }
}

void APN_TIER(apn_to_planes)(float *planes, ptrdiff_t plane_step, const float *pixels,
                             ptrdiff_t stride, int count, int channels)
{
    enum { PLANES_AHEAD = 8, SHORT_RUN = 256 };

    for (int c = 0; c < channels; c += 4) {
        /* Short runs in many planes end before the hardware has begun to fetch them. */
        int end = count <= SHORT_RUN ? APN_MIN(c + PLANES_AHEAD + 4, channels) : 0;
        for (int plane = c + PLANES_AHEAD; plane < end; plane++) {
            for (int x = 0; x < count; x += APN_CACHE_LINE / sizeof(float)) {
                __builtin_prefetch(planes + plane * plane_step + x);
            }
        }
        separate(planes + c * plane_step, plane_step, pixels + c, stride, count,
                 APN_MIN(4, channels - c));
    }
}

APN_INLINE void copy_channels(float *to, const float *from, int channels)
{
    int c = 0;
    if (channels >= LANES) {
        for (; c + LANES < channels; c += LANES) {
            vec_store(to + c, vec_load(from + c));
        }
        vec_store(to + channels - LANES, vec_load(from + channels - LANES));
    } else if (channels >= 4) {
        for (; c + 4 < channels; c += 4) {
            quad_store(to + c, quad_load(from + c));
        }
        quad_store(to + channels - 4, quad_load(from + channels - 4));
    } else if (channels == 2) {
        memcpy(to, from, 2 * sizeof(float));
    } else {
        to[0] = from[0];
        to[channels / 2] = from[channels / 2];
        to[channels - 1] = from[channels - 1];
    }
}

APN_INLINE void take_every_other(float *to, const float *from, int channels)
{
    for (int c = 0; c < channels; c += LANES) {
        vec first = vec_load(from + 2 * c);
        vec second = 2 * (channels - c) > LANES + 1 ? vec_load(from + 2 * c + LANES) : first;
        vec_store_up_to(to + c, vec_evens(first, second), channels - c);
    }
}

APN_INLINE void zip_channels(float *to, const float *a, const float *b, int channels)
{
    for (int c = 0; c < channels; c += 2 * LANES) {
        vec first = vec_load(a + c / 2);
        vec second = vec_load(b + c / 2);
        vec_store_up_to(to + c, vec_zip_low(first, second), channels - c);
        if (c + LANES < channels) {
            vec_store_up_to(to + c + LANES, vec_zip_high(first, second), channels - c - LANES);
        }
    }
}

APN_INLINE void move_pixels(apn_move_kind kind, float *to, ptrdiff_t stride, int count,
                            int channels, apn_operand a, apn_operand b)
{
    for (ptrdiff_t x = 0; x < count; x++) {
        if (kind == APN_MOVE_COPY) {
            copy_channels(to + x * stride, a.data + x * a.stride, channels);
        } else if (kind == APN_MOVE_EVERY_OTHER) {
            take_every_other(to + x * stride, a.data + x * a.stride, channels);
        } else if (kind == APN_MOVE_ZIP) {
            zip_channels(to + x * stride, a.data + x * a.stride, b.data + x * b.stride, channels);
        } else {
            memset(to + x * stride, 0, (size_t)channels * sizeof(float));
        }
    }
}

void APN_TIER(apn_move)(float *to, ptrdiff_t stride, int count, int channels, apn_move_kind kind,
                        const apn_operand from[2])
{
    if (kind != APN_MOVE_COPY) {
        move_pixels(kind, to, stride, count, channels, from[0], from[1]);
    } else if (channels == 2) {
        move_pixels(APN_MOVE_COPY, to, stride, count, 2, from[0], from[1]);
    } else if (channels == 4) {
        move_pixels(APN_MOVE_COPY, to, stride, count, 4, from[0], from[1]);
    } else {
        move_pixels(APN_MOVE_COPY, to, stride, count, channels, from[0], from[1]);
    }
}

APN_INLINE vec blend(vec first, vec second, vec share)
{
    return vec_fma(vec_sub(second, first), share, first);
}

void APN_TIER(apn_resize)(float *to, const float *first, const float *second, float share,
                          const apn_resize_column *columns, int count, int stride)
{
    if (!second) {
        for (int x = 0; x < count; x++, to += stride) {
            copy_channels(to, first + columns[x].first, stride);
        }
        return;
    }

    if (first == second) {
        for (int x = 0; x < count; x++, to += stride) {
            const float *left = first + columns[x].first;
            const float *right = first + columns[x].second;
            vec across = vec_splat(columns[x].share);
            for (int c = 0; c < stride; c += LANES) {
                vec_store_up_to(to + c, blend(vec_load(left + c), vec_load(right + c), across),
                                stride - c);
            }
        }
        return;
    }

    for (int x = 0; x < count; x++, to += stride) {
        apn_resize_column column = columns[x];
        vec across = vec_splat(column.share);
        for (int c = 0; c < stride; c += LANES) {
            vec top = blend(vec_load(first + column.first + c), vec_load(first + column.second + c),
                            across);
            vec bottom = blend(vec_load(second + column.first + c),
                               vec_load(second + column.second + c), across);
            vec_store_up_to(to + c, blend(top, bottom, vec_splat(share)), stride - c);
        }
    }
}
