/* The microkernels' contracts, and the table that each tier fills with them.
 *
 * No kernel allocates, threads or fails. Steps, strides and offsets count floats. Unless it says
 * otherwise, a kernel may read up to one vector past what it needs, and writes only what it is
 * asked for. Lanes that are read past the last channel never reach a result. */
#ifndef APN_KERNELS_H
#define APN_KERNELS_H

#include "apunn.h"
#include "kernels/cpu/tiers.h"
#include "kernels/terms.h"

enum { APN_MAX_LANES = 16, APN_TILE_PIXELS = 10, APN_TILE_VECTORS = 4 };

/* What a kernel applies to its sums before it stores them. Both arrays go by output channel. */
typedef struct apn_finish {
    const float *bias;         /* never NULL */
    apn_activation activation; /* NONE, CLAMP or PRELU */
} apn_finish;

/* One axis of a sliding window. Tap j of output i reads input origin + i stride + j dilation, which
 * is padding outside [0, size). */
typedef struct apn_window_axis {
    int size, count; /* of inputs, and of outputs */
    int taps, origin, stride, dilation;
    apn_span inner; /* the outputs that see no padding */
} apn_window_axis;

/* The taps of output `index` that are not padding. */
static inline apn_span apn_axis_taps(const apn_window_axis *axis, int index)
{
    int start = axis->origin + index * axis->stride;
    int before = start < 0 ? -start : 0;
    int inside = axis->size > start ? axis->size - start : 0;
    if (axis->dilation > 1) {
        before = before ? (before - 1) / axis->dilation + 1 : 0;
        inside = inside ? (inside - 1) / axis->dilation + 1 : 0;
    }

    int end = inside < axis->taps ? inside : axis->taps;
    return (apn_span){before < end ? before : end, end};
}

/* ---- Products: convolution and matrix multiplication ---- */

/* Where each pixel of a tile finds its input for `span` consecutive taps, from `tap` on. */
typedef struct apn_segment {
    ptrdiff_t tap;
    const float *pixels[APN_TILE_PIXELS];
} apn_segment;

/* Output pixels that are summed together in registers. They may come from any rows and images; a
 * tile that is not full names its last pixel again. Taps that no segment lists add nothing. */
typedef struct apn_tile {
    int height; /* of the kernel that takes it */
    int repeats;
    int span;
    int segment_count;
    const apn_segment *segments;
    float *output[APN_TILE_PIXELS];
    const float *residual[APN_TILE_PIXELS];
} apn_tile;

/* A panel of output channels, and what else is the same for many tiles. */
typedef struct apn_product {
    const float *weights; /* [tap][depth][the kernel's vectors] */
    int depth;            /* input channels */
    int aligned_depth;    /* how many of them come in quads that are aligned to 16 bytes */
    int last_lanes;       /* stored from the last vector */
    ptrdiff_t tap_step;   /* from a tap's input to the next one's within a span */
    ptrdiff_t channel;    /* the first, in the finish's arrays */
    ptrdiff_t input_offset, output_offset; /* added to the input pointers, and to the others */
    ptrdiff_t input_step, output_step, weight_step; /* from one repeat to the next */
    bool residual;                                  /* may be the output itself */
    apn_finish finish;

    /* Memory to bring into the cache meanwhile, at any address. The kernel advances it, by 0 or by
     * APN_AHEAD_LINES for each four input channels. */
    const char *ahead;
    ptrdiff_t ahead_step; /* in bytes */
} apn_product;

enum { APN_CACHE_LINE = 64 };
#define APN_AHEAD_LINES(lanes) ((lanes) > 8 ? 2 : 1)

typedef void apn_product_kernel(apn_product *product, const apn_tile *tile);
typedef apn_product_kernel *const apn_product_kernels[APN_TILE_PIXELS][APN_TILE_VECTORS];

/* Reorders [channels][depth][taps] to [taps][depth][width], with zeros past `channels`. It reads
 * nothing past its input. */
typedef void apn_pack_kernel(float *to, const float *from, int channels, int width, int depth,
                             int taps);

/* The products of `input` with `count` rows of weights that are not packed. It writes whole quads,
 * and reads nothing past either operand. */
typedef void apn_dot_kernel(float *to, const float *matrix, int count, const float *input,
                            ptrdiff_t length);

/* ---- Winograd's method on 6x6 patches: F(4, 3) and F(2, 5) ---- */

enum { APN_PATCH = 6, APN_PATCH_AREA = APN_PATCH * APN_PATCH, APN_PATCH_OUTPUTS = 4 };

typedef struct apn_patch {
    const float *input[APN_PATCH]; /* each row at columns.begin; a padding row points at zeros */
    apn_span columns;              /* those that are not padding */
    int height, width;             /* of the outputs that are wanted */
    float *output[APN_PATCH_OUTPUTS];
    const float *residual[APN_PATCH_OUTPUTS];
} apn_patch;

/* A patch's last row and column of positions feed only its last row and column of outputs, so a
 * patch that lacks those skips them. Positions come in this order: the 25 that every patch has,
 * the last column's 5, the last row's 5, and the corner. */
enum { APN_LAST_COLUMN = 25, APN_LAST_ROW = 30, APN_CORNER = 35 };

/* Patches, and their transforms as [position][patch][channel]. */
typedef struct apn_patches {
    const apn_patch *patches;
    int count;
    int outputs;      /* across a full patch */
    ptrdiff_t stride; /* of the image's pixels */
    apn_span channels;
    float *transformed; /* starts at channels.begin, and has room for whole vectors */
    ptrdiff_t position_step, patch_step;
} apn_patches;

typedef void apn_winograd_input_kernel(const apn_patches *patches);
typedef void apn_winograd_output_kernel(const apn_patches *patches, bool residual,
                                        const apn_finish *finish);

/* Turns [size * size][count] to [position][count], where `count` is whole vectors. */
typedef void apn_winograd_filter_kernel(float *to, ptrdiff_t position_step, const float *from,
                                        ptrdiff_t tap_step, ptrdiff_t count, int size);

/* ---- Windows that keep channels in their lanes: depthwise convolution and pooling ---- */

/* One output row, and the rows under its window that are not padding. */
typedef struct apn_window_row {
    float *const *input;
    int rows, row_step; /* row j is input[j * row_step] */
    apn_window_axis x;
    ptrdiff_t input_stride, output_stride;
    apn_span channels;
    float *output;
} apn_window_row;

typedef struct apn_depthwise {
    /* [channel / LANES][tap][depth][LANES], at the first tap of the first row that is given. */
    const float *weights;
    ptrdiff_t vector_step, row_step, tap_step;

    /* NULL where each channel reads its own. Otherwise channel c reads `depth` consecutive ones
     * from sources[c / LANES] + lanes[c], all within one vector's length of that source. */
    const int32_t *sources, *lanes;
    int depth;

    const float *residual; /* or NULL */
    apn_finish finish;
} apn_depthwise;

/* The stem kernel has the same form. There, every output reads all `depth` channels, up to four.
 * The filter is at most APN_STEM_SIZE high and wide; across, it is undilated, with stride 1 or 2.
 */
enum { APN_STEM_SIZE = 7 };

typedef void apn_depthwise_kernel(const apn_window_row *row, const apn_depthwise *filter);

/* A maximum is NaN if any element is. An average divides by `rows` times the taps of `columns` that
 * are inside it. */
typedef struct apn_pooling {
    apn_pool_kind kind;
    int rows;
    apn_window_axis columns;
} apn_pooling;

typedef void apn_pool_kernel(const apn_window_row *row, const apn_pooling *pooling);

/* Reduces all x.size pixels of each row to one pixel. */
typedef void apn_global_pool_kernel(const apn_window_row *row, apn_pool_kind kind);

/* ---- Pixel by pixel ---- */

typedef struct apn_operand {
    const float *data;
    ptrdiff_t stride; /* 0 repeats one pixel */
    bool splat;       /* repeats the first channel */
} apn_operand;

/* finish(a `kind` b), written as whole pixels. MIN and MAX are NaN if either operand is. */
typedef struct apn_combination {
    apn_binary_kind kind;
    apn_operand a, b;
    bool biased;
    apn_finish finish;
} apn_combination;

typedef void apn_combine_kernel(float *to, int pixels, int channels, const apn_combination *what);

/* Any activation but PRELU, in place or not. It reads nothing past its input. */
typedef void apn_activate_kernel(float *to, const float *from, ptrdiff_t count,
                                 const apn_activation *activation);

/* Both may write the lanes that pad a pixel, and take apn_normalize_floats of scratch. `lrn` is
 * NULL for a softmax. */
typedef void apn_normalize_kernel(float *to, const float *from, int pixels, int channels,
                                  const apn_lrn *lrn, float *scratch);

/* Gives each pixel's channels a mean of 0 and a variance of 1. It may write the padding lanes. */
typedef void apn_layer_norm_kernel(float *to, const float *from, int pixels, int channels,
                                   float epsilon);

enum { APN_LRN_PIXELS = 8, APN_SOFTMAX_PIXELS = 64, APN_SOFTMAX_PLANES = 32 };

static inline size_t apn_normalize_floats(int channels, const apn_lrn *lrn)
{
    if (lrn) {
        return (APN_LRN_PIXELS + 1) * (2 * (size_t)channels + APN_MAX_LANES);
    }
    return (size_t)APN_SOFTMAX_PIXELS * APN_SOFTMAX_PLANES;
}

/* ---- Number formats ---- */

/* Between floats and `format`, for a `count` that is a multiple of four. Both round to nearest,
 * ties to even. A byte is x / scale rounded, plus the zero point, saturated; NaN becomes 0.
 * Bytes may come in any count, and making them reads nothing past the floats. */
typedef void apn_narrow_kernel(void *to, const float *from, ptrdiff_t count,
                               apn_number_format format);
typedef void apn_widen_kernel(float *to, const void *from, ptrdiff_t count,
                              apn_number_format format);

/* The bytes that a clamp lets through. */
typedef struct apn_byte_range {
    uint8_t low, high;
} apn_byte_range;

/* Replaces each of `count` bytes by one of 256 entries, in place or not. */
typedef void apn_look_up_kernel(uint8_t *to, const uint8_t *from, ptrdiff_t count,
                                const uint8_t *entries);

/* ---- Moving data ---- */

/* Planes of `count` floats, `plane_step` apart, which have no slack, and as many pixels. */
typedef void apn_from_planes_kernel(float *pixels, const float *planes, ptrdiff_t plane_step,
                                    int count, int channels);
typedef void apn_to_planes_kernel(float *planes, ptrdiff_t plane_step, const float *pixels,
                                  ptrdiff_t stride, int count, int channels);

typedef enum apn_move_kind {
    APN_MOVE_ZERO,
    APN_MOVE_COPY, /* reads nothing past its input */
    APN_MOVE_EVERY_OTHER,
    APN_MOVE_ZIP /* from each source in turn */
} apn_move_kind;

/* The same channels of each of `count` pixels. */
typedef void apn_move_kernel(float *to, ptrdiff_t stride, int count, int channels,
                             apn_move_kind kind, const apn_operand from[2]);

/* An output column: the offsets of its two neighbours in a row, and the share of the second. */
typedef struct apn_resize_column {
    int32_t first, second;
    float share;
} apn_resize_column;

/* Blends two rows, or picks the first neighbours if `second` is NULL. It writes whole pixels.
 * One row given twice takes a third of the work. */
typedef void apn_resize_kernel(float *to, const float *first, const float *second, float share,
                               const apn_resize_column *columns, int count, int stride);

/* ---- The table, as X(type, name) beside the products ---- */

/* clang-format off */
#define APN_KERNELS(X) \
    X(pack, pack) \
    X(dot, dot) \
    X(winograd_input, winograd_input) \
    X(winograd_output, winograd_output) \
    X(winograd_filter, winograd_filter) \
    X(depthwise, depthwise) \
    X(depthwise, stem) \
    X(pool, pool) \
    X(global_pool, global_pool) \
    X(combine, combine) \
    X(activate, activate) \
    X(normalize, lrn) \
    X(normalize, softmax) \
    X(layer_norm, layer_norm) \
    X(narrow, to_bytes) \
    X(narrow, to_halves) \
    X(widen, from_bytes) \
    X(widen, from_halves) \
    X(look_up, look_up) \
    X(from_planes, from_planes) \
    X(to_planes, to_planes) \
    X(move, move) \
    X(resize, resize)
/* clang-format on */

#define APN_KERNEL_FIELD(type, name) apn_##type##_kernel *(name);
typedef struct apn_kernels {
    int lanes;
    int byte_lanes;                /* the same in the kernels for bytes */
    int vectors;                   /* in the widest product */
    apn_product_kernels *products; /* by height - 1 and vectors - 1; NULL where there is none */
    const struct apn_byte_products *byte_products; /* these are in byte_product.h */
    const struct apn_requantizers *requantizers;
    const struct apn_byte_products *word_products; /* NULL, or for the next one's operands */
    const struct apn_byte_transforms *byte_transforms;
    APN_KERNELS(APN_KERNEL_FIELD)
    const struct apn_byte_kernels *bytes; /* see bytes.h */
    const struct apn_byte_depthwise_kernel *byte_depthwise;
    const struct apn_dynamic_kernels *dynamic; /* see dynamic.h */
} apn_kernels;
#undef APN_KERNEL_FIELD

/* `features` has APN_FEATURE_ bits. */
typedef void apn_table_filler(apn_kernels *kernels, unsigned features);

#define APN_TABLE_FILLER(suffix, isa) apn_table_filler apn_fill_##suffix;
APN_TIERS(APN_TABLE_FILLER)
#undef APN_TABLE_FILLER

/* NULL if this processor or build lacks the tier. APUNN_ISA_AUTO is replaced by the best. */
const apn_kernels *apn_kernels_for(apunn_isa *isa);

/* The names of this build's tiers, with spaces between. */
const char *apn_built_tiers(void);

/* For tests, while no kernel runs: has the tables use only those of the processor's features that
 * are in `mask`, and returns them. */
unsigned apn_mask_features(unsigned mask);

#endif
