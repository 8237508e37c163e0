/* Kernels that rearrange bytes: channel moves, nearest resizing and planes. */
#include "kernels/cpu/byte_tile.h"

/* Pixels that are evenly spaced, or else named by `columns`. */
typedef struct pixel_copy {
    uint8_t *to;
    ptrdiff_t stride;
    apn_byte_source from;
    const apn_resize_column *columns;
    int count, channels;
} pixel_copy;

/* In pieces of a constant size, the last of which overlaps the one before. */
APN_INLINE void copy_in_pieces(pixel_copy copy, int size)
{
    ptrdiff_t last = copy.channels - size;
    for (int x = 0; x < copy.count; x++, copy.to += copy.stride) {
        const uint8_t *from =
            copy.from.data + (copy.columns ? copy.columns[x].first : x * copy.from.stride);
        for (ptrdiff_t c = 0; c < last; c += size) {
            memcpy(copy.to + c, from + c, size);
            APN_OPAQUE(c); /* or the loop becomes a call */
        }
        memcpy(copy.to + last, from + last, size);
    }
}

__attribute__((noinline)) static void copy_pixels(const pixel_copy *pixels)
{
    pixel_copy copy = *pixels;
    if (VECTOR_BYTES > 16 && copy.channels >= VECTOR_BYTES) {
        copy_in_pieces(copy, VECTOR_BYTES);
    } else if (copy.channels >= 16) {
        copy_in_pieces(copy, 16);
    } else if (copy.channels == 4) { /* NOLINT(bugprone-branch-clone): this one has no loop */
        copy_in_pieces(copy, 4);
    } else if (copy.channels >= 4) {
        copy_in_pieces(copy, 4);
    } else {
        copy_in_pieces(copy, 1);
    }
}

APN_INLINE void take_every_other(uint8_t *to, const uint8_t *from, int channels)
{
    for (int c = 0; c < channels; c += LANES) {
        ivec_store_bytes(to + c, ivec_load_words(from + 2 * c) & UINT8_MAX,
                         APN_MIN(channels - c, LANES));
    }
}

APN_INLINE void zip_channels(uint8_t *to, const uint8_t *a, const uint8_t *b, int channels)
{
    for (int c = 0; c < channels; c += VECTOR_BYTES) {
        ivec seconds = (ivec)((wrapping_vec)ivec_load_words(b + c / 2) << 8);
        store_bytes_up_to(to + c, ivec_load_words(a + c / 2) | seconds, channels - c);
    }
}

void APN_TIER(apn_byte_move)(uint8_t *to, ptrdiff_t stride, int count, int channels,
                             apn_move_kind kind, const apn_byte_source from[2])
{
    apn_byte_source a = from[0];
    apn_byte_source b = from[1];
    if (kind == APN_MOVE_COPY) {
        copy_pixels(&(pixel_copy){to, stride, a, NULL, count, channels});
        return;
    }

    for (ptrdiff_t x = 0; x < count; x++) {
        if (kind == APN_MOVE_ZIP) {
            zip_channels(to + x * stride, a.data + x * a.stride, b.data + x * b.stride, channels);
        } else {
            take_every_other(to + x * stride, a.data + x * a.stride, channels);
        }
    }
}

void APN_TIER(apn_byte_pick)(uint8_t *to, const uint8_t *from, const apn_resize_column *columns,
                             int count, int stride)
{
    copy_pixels(&(pixel_copy){to, stride, {from, 0}, columns, count, stride});
}

void APN_TIER(apn_byte_from_planes)(uint8_t *pixels, const uint8_t *planes, ptrdiff_t plane_step,
                                    int count, int channels)
{
    ptrdiff_t stride = APN_PIXEL_STRIDE(channels);

    for (int c = 0; c < channels; c += 4) {
        for (int x = 0; x < count; x += LANES) {
            wrapping_vec quads = {0};
            UNROLLED (i, 4) {
                const uint8_t *plane = planes + APN_MIN(c + i, channels - 1) * plane_step;
                quads |= (wrapping_vec)ivec_load_bytes(plane + x) << 8 * i;
            }

            if (stride == 4) {
                store_bytes_up_to(pixels + 4 * x, (ivec)quads, 4 * (count - x));
                continue;
            }
            uint32_t each[LANES];
            ivec_store(each, (ivec)quads);
            for (int i = 0; i < APN_MIN(count - x, LANES); i++) {
                memcpy(pixels + (x + i) * stride + c, &each[i], sizeof each[i]);
            }
        }
    }
}
