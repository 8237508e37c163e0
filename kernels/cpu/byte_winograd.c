/* The transforms of Winograd's F(4, 3) in integers, which makes it exact. The points are 0, +-1,
 * +-2 and infinity; byte_product.h has the ranges. Only x86 multiplies words fast enough to gain.
 */
#include "kernels/cpu/integers.h"

#include "kernels/cpu/byte_product.h"

#if HAS_WORD_PRODUCTS

APN_INLINE void transform_inputs(word_vec to[APN_PATCH], const word_vec d[APN_PATCH])
{
    word_vec near_even = d[4] - (d[2] << 2);
    word_vec near_odd = d[3] - (d[1] << 2);
    word_vec far_even = d[4] - d[2];
    word_vec far_odd = d[3] - d[1];

    to[0] = ((d[0] - d[2]) << 2) + far_even;
    to[1] = near_even + near_odd;
    to[2] = near_even - near_odd;
    to[3] = far_even + (far_odd + far_odd);
    to[4] = far_even - (far_odd + far_odd);
    to[5] = d[5] - d[3] - (far_odd << 2);
}

static void input(uint8_t *to, ptrdiff_t position_step, const uint8_t *const rows[APN_PATCH],
                  ptrdiff_t stride, int zero_point)
{
    /* A constant patch comes out at one position only, 36 times as large. */
    word_vec excess = (word_vec){0} + (int16_t)(APN_PATCH_AREA * zero_point);

    for (ptrdiff_t channel = 0; channel < stride; channel += VECTOR_BYTES / 2) {
        word_vec columns[APN_PATCH][APN_PATCH];
        ptrdiff_t offset = channel;
        for (int x = 0; x < APN_PATCH; x++, offset += stride) {
            word_vec column[APN_PATCH];
            UNROLLED (y, APN_PATCH) {
                column[y] = (word_vec)ivec_load_words(rows[y] + offset);
            }
            transform_inputs(columns[x], column);
        }

        uint8_t *position = to + 2 * channel;
        for (int y = 0; y < APN_PATCH; y++) {
            word_vec row[APN_PATCH];
            word_vec transformed[APN_PATCH];
            UNROLLED (x, APN_PATCH) {
                row[x] = columns[x][y];
            }
            transform_inputs(transformed, row);
            if (y == 1) {
                transformed[1] -= excess;
            }
            UNROLLED (x, APN_PATCH) {
                ivec_store(position, (ivec)transformed[x]);
                position += position_step;
            }
        }
    }
}

APN_INLINE void transform_sums(wrapping_vec to[APN_PATCH_OUTPUTS], const wrapping_vec m[APN_PATCH])
{
    wrapping_vec near_even = m[1] + m[2];
    wrapping_vec near_odd = m[1] - m[2];
    wrapping_vec far_even = m[3] + m[4];
    wrapping_vec far_odd = (m[3] - m[4]) << 1;

    to[0] = m[0] + near_even + far_even;
    to[1] = near_odd + far_odd;
    to[2] = near_even + (far_even << 2);
    to[3] = near_odd + ((far_odd + m[5]) << 2);
}

/* Divides a multiple of 576 that has wrapped: by 9 through its inverse, and then by 64. */
APN_INLINE ivec unscaled(wrapping_vec sum)
{
    wrapping_vec inverse = (wrapping_vec)ivec_splat(0x38e38e39);
    __asm__("" : "+v"(inverse)); /* or GCC makes a long chain of shifts */
    return (ivec)(sum * inverse) >> 6;
}

static void output(int32_t *to, ptrdiff_t row_step, const int32_t *from, ptrdiff_t position_step,
                   int patches, ptrdiff_t width, const int32_t *biases)
{
    for (; patches > 0; patches--, to += (APN_PATCH_OUTPUTS - 1) * width) {
        for (ptrdiff_t c = 0; c < width; c += LANES, from += LANES, to += LANES) {
            wrapping_vec rows[APN_PATCH][APN_PATCH_OUTPUTS];
            const int32_t *position = from;
            UNROLLED (y, APN_PATCH) {
                wrapping_vec row[APN_PATCH];
                UNROLLED (x, APN_PATCH) {
                    row[x] = (wrapping_vec)ivec_load(position);
                    position += position_step;
                    APN_OPAQUE(position);
                }
                transform_sums(rows[y], row);
            }

            ivec bias = ivec_load(biases + c);
            UNROLLED (x, APN_PATCH_OUTPUTS) {
                wrapping_vec column[APN_PATCH];
                wrapping_vec sums[APN_PATCH_OUTPUTS];
                UNROLLED (y, APN_PATCH) {
                    column[y] = rows[y][x];
                }
                transform_sums(sums, column);
                UNROLLED (y, APN_PATCH_OUTPUTS) {
                    ivec_store(to + y * row_step + x * width, unscaled(sums[y]) + bias);
                }
            }
        }
    }
}

const apn_byte_transforms APN_TIER(apn_byte_transforms) = {input, output};

#endif
