/* What the methods that convolve bytes share: packed weights, and the way from sums to outputs. */
#ifndef APN_CPU_BYTE_PRODUCT_H
#define APN_CPU_BYTE_PRODUCT_H

#include "cpu/product.h"
#include "kernels/cpu/byte_product.h"

/* How a group's output channels and any pixels are cut into a product's tiles. */
typedef struct apn_tiling {
    const apn_byte_products *products;
    int lanes;
    int panel;  /* channels; the last may have fewer */
    int height; /* pixels */
} apn_tiling;

typedef struct apn_byte_filter {
    apn_tiling tiling;

    /* Weights are [group][panel][tap][four], and a panel at `column` starts `column_bytes` times
     * that in. A group has `columns`: its channels in whole vectors, and then, if the weights' zero
     * points are still to be taken off, a panel of one vector that totals a window's inputs. */
    const uint8_t *weights;
    size_t column_bytes;
    int columns;
    /* A grey image would fill a quarter of each four, so staging may fold the `span` taps of a
     * filter's row into one, which has all their input channels. Otherwise the span is 1. */
    int span, taps;
    int fours; /* of a tap, from the four in which the group's first input channel lies */
    const int32_t *zero_points; /* or NULL */

    /* [group][column]: the biases, less the products of the input's zero point. A transposed
     * convolution keeps those apart, in so many more for each tap. */
    const int32_t *starts;

    const int32_t *biases; /* by channel: what of the bias is a whole number of the sums' units */
    apn_requantization requantization;
    bool activates; /* that gives floats, for a costly activation, which are then made bytes */
} apn_byte_filter;

/* A channel's output, in units of `step`, is (sum + bias) * scale + offset. A quantised model's
 * bias is a whole number, which leaves no offset. Rounding that in floats, and only then adding the
 * zero point, gives QLinearConv's bytes bit for bit. */
typedef struct apn_sum_scaling {
    int32_t bias;
    float scale, offset;
    bool small; /* no output nears 2^31 */
} apn_sum_scaling;

apn_sum_scaling apn_sum_scaling_of(const apn_layer *layer, int channel, float step);

/* Sums take at most so many bytes at a time, so that they stay in the first-level cache. */
enum { APN_SUMS_BYTES = 6 * 1024 };

enum { APN_LONGEST_FOLD = 16 };

apn_tiling apn_tiling_for(const apn_byte_products *products, int lanes, int channels);

static inline int apn_tiling_vectors(const apn_tiling *tiling, int channels)
{
    return (channels + tiling->lanes - 1) >> __builtin_ctz(tiling->lanes);
}

/* Sums `count` pixels in full tiles and a shorter one, which may take pointers and write sums for
 * up to a tile more. */
void apn_multiply_pixels(const apn_tiling *tiling, apn_byte_panel *panel, int vectors,
                         const uint8_t *const *pixels, int count, int32_t *sums);

/* The pace at which the next panel's weights come in while `pixels` take this one's. */
ptrdiff_t apn_ahead_step(const apn_tiling *tiling, int vectors, int pixels);

/* For a layer whose float twin apn_winograd_suits. */
bool apn_byte_winograd_suits(const apn_layer *layer, const apn_kernels *kernels);

/* The float multiply-adds that take as long as all that follows the product. */
double apn_finishing_cost(const apn_cpu_layer *prepared, const apn_geometry *geometry);

/* Sets prepared->byte_filter. */
apunn_status apn_prepare_byte_filter(apn_cpu_layer *prepared);

/* Writes the operands of a row's windows: every column from the first window to the last, or if
 * taps are folded, one for each window. A NULL row is padding. It may write a vector too many. */
void apn_stage_row(const apn_cpu_layer *prepared, const apn_window_axis *x, uint8_t *to,
                   const uint8_t *row);

/* Everything after the product but the table. It may overwrite the sums. */
void apn_finish_sums(const apn_cpu_layer *prepared, const apn_stretch *stretch, int32_t *sums);

/* Looks a stretch of outputs up in the layer's table. */
void apn_look_up_stretch(const apn_cpu_layer *prepared, const apn_stretch *stretch);

#endif
