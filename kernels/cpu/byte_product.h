/* The contracts of the kernels that convolve bytes. A product leaves 32-bit sums in the first-level
 * cache, as [pixel][its vectors], and requantising turns those into outputs. */
#ifndef APN_BYTE_PRODUCT_H
#define APN_BYTE_PRODUCT_H

#include "kernels/cpu/kernels.h"

/* What a tier's instructions multiply. Input channels come in fours, and the weights of a four are
 * [vector][lane][4] signed bytes unless it says otherwise. */
typedef enum apn_operands {
    APN_OPERANDS_UNSIGNED, /* the input as it is stored */
    APN_OPERANDS_SIGNED,   /* the input less 128 */

    /* The same, but the last two inputs of a four are complemented and their products subtracted.
     * Unlike a sum, a difference of two products always fits in 16 bits. [vector][2][lane][2]. */
    APN_OPERANDS_ALTERNATING,

    APN_OPERANDS_WORDS /* both in 16 bits, less their zero points. [2][vector][lane][2] */
} apn_operands;

static inline int apn_operand_bytes(apn_operands operands)
{
    return operands == APN_OPERANDS_WORDS ? 2 : 1;
}

/* Turns `count` bytes, in fours, into operands; NULL stands for zero points. It may write a vector
 * too many. */
typedef void apn_stage_kernel(uint8_t *to, const uint8_t *from, ptrdiff_t count, int zero_point);

/* Inputs that follow each other, as do their weights. */
typedef struct apn_input_run {
    ptrdiff_t offset; /* from a pixel's pointer, in bytes */
    ptrdiff_t four;   /* the first, among the weights */
} apn_input_run;

typedef struct apn_byte_panel {
    const uint8_t *weights;
    const int32_t *starts; /* what each channel's sums start from */
    const apn_input_run *runs, *runs_end;
    ptrdiff_t run_bytes;    /* of input, not 0 */
    ptrdiff_t input_offset; /* added to every run's */

    /* Memory to bring into the cache meanwhile, at any address. Kernels that do so advance it by
     * `ahead_step` bytes for each four. */
    const uint8_t *ahead;
    ptrdiff_t ahead_step;
} apn_byte_panel;

/* Takes one or more tiles, whose pointers follow each other in `pixels`. */
typedef void apn_byte_product_kernel(apn_byte_panel *panel, const uint8_t *const *pixels, int tiles,
                                     int32_t *sums);

typedef struct apn_byte_products {
    apn_operands operands;
    int vectors; /* in the widest tile */
    float gain;  /* how many times as fast as the tier's float product */
    apn_stage_kernel *stage;
    apn_byte_product_kernel *tiles[APN_TILE_PIXELS][APN_TILE_VECTORS]; /* as apn_kernels.products */
} apn_byte_products;

/* From a sum to an output: sum * scale + offset, plus the residual times its scale, PRelu if there
 * are slopes, clamped. A byte is that rounded, plus the zero point, saturated. The arrays go by
 * output channel, and can be read in whole vectors. */
typedef struct apn_requantization {
    const float *scales, *offsets, *slopes;
    float residual_scale;
    float low, high; /* for bytes, whole numbers that the zero point brings within 0 to 255 */
    int zero_point;
    bool usual;       /* bytes, with no residual or slopes, and no result nears 2^31 */
    bool has_offsets; /* some are not 0 */
    apn_element element, residual_element;
} apn_requantization;

/* The same channels of some pixels, which lie `stride` elements apart in output and residual. */
typedef struct apn_stretch {
    void *output;
    const void *residual; /* or NULL */
    ptrdiff_t stride;
    int pixels;
    int first_channel, channels;
} apn_stretch;

/* It may read four vectors past the sums. Floats may be written over them. */
typedef void apn_requantize_kernel(const apn_stretch *stretch, const int32_t *sums,
                                   const apn_requantization *how);

/* Takes each channel's zero point times the first lane of each pixel's vector in `totals`. */
typedef void apn_subtract_zero_points_kernel(int32_t *sums, int pixels, int vectors,
                                             const int32_t *totals, const int32_t *zero_points);

typedef struct apn_requantizers {
    apn_requantize_kernel *requantize;
    apn_subtract_zero_points_kernel *subtract_zero_points;
} apn_requantizers;

/* ---- Winograd's F(4, 3) in integers ----
 *
 * A transformed input is at most 100 times a byte, and a transformed weight 144 times the largest,
 * so both are words. Sums come back 576 times too large and may have wrapped, which leaves 26 bits
 * of them. The method is exact for a layer within these limits. */
enum { APN_LARGEST_PATCH_WEIGHT = INT16_MAX / 144, APN_PATCH_SUM_LIMIT = 1 << 25 };

typedef struct apn_byte_transforms {
    /* From six rows of six pixels to the operands of 36 positions, in whole vectors. */
    void (*input)(uint8_t *to, ptrdiff_t position_step, const uint8_t *const rows[APN_PATCH],
                  ptrdiff_t stride, int zero_point);

    /* From sums as [position][patch][width] to four rows of [pixel][width], plus biases. */
    void (*output)(int32_t *to, ptrdiff_t row_step, const int32_t *from, ptrdiff_t position_step,
                   int patches, ptrdiff_t width, const int32_t *biases);
} apn_byte_transforms;

#endif
