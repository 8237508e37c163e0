/* The float32 loops behind the plain-layout operators, compiled once for each tier.
 *
 * They never allocate, thread or fail, touch nothing outside the stated elements, and need no
 * alignment. An output may be one of the inputs, but may not overlap one in any other way. */
#ifndef APN_PLAIN_H
#define APN_PLAIN_H

#include "apunn.h"
#include "kernels/cpu/tiers.h"
#include "kernels/terms.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum apn_map_kind {
    APN_MAP_NONE,
    APN_MAP_AFFINE, /* alpha x + beta */
    APN_MAP_CLAMP,  /* to [alpha, beta] */
    APN_MAP_ABS,
    APN_MAP_SQRT,
    APN_MAP_ROUND,
    APN_MAP_FLOOR,
    APN_MAP_LEAKY_RELU,
    APN_MAP_HARD_SIGMOID,
    APN_MAP_HARD_SWISH,
    APN_MAP_EXP,
    APN_MAP_EXP_UNLESS_ZERO, /* 0 at 0 */
    APN_MAP_SIGMOID,
    APN_MAP_SWISH,
    APN_MAP_TANH,
    APN_MAP_ELU, /* beta (x < 0 ? alpha (exp(x) - 1) : x) */
    APN_MAP_MISH,
    APN_MAP_ERF,
    APN_MAP_GELU,
    APN_MAP_GELU_TANH,

    /* Quantising to unsigned bytes, held in floats; alpha is the scale and beta the zero point. */
    APN_MAP_TO_STEPS,
    APN_MAP_FROM_STEPS,
    APN_MAP_THROUGH_STEPS
} apn_map_kind;

/* MIN and MAX pass a NaN on. */
typedef enum apn_combine_kind {
    APN_COMBINE_ADD = APN_BINARY_ADD,
    APN_COMBINE_SUBTRACT = APN_BINARY_SUBTRACT,
    APN_COMBINE_MULTIPLY = APN_BINARY_MULTIPLY,
    APN_COMBINE_DIVIDE = APN_BINARY_DIVIDE,
    APN_COMBINE_MIN = APN_BINARY_MIN,
    APN_COMBINE_MAX = APN_BINARY_MAX,
    APN_COMBINE_PRELU,
    APN_COMBINE_ADD_SQUARE, /* a + b b */
    APN_COMBINE_KINDS
} apn_combine_kind;

/* The outcomes for which a comparison is true. */
typedef struct apn_comparison {
    bool less, equal, greater;
} apn_comparison;

/* Element (row, column) is data[row * row_step + column * column_step]. */
typedef struct apn_matrix_view {
    const float *data;
    ptrdiff_t row_step, column_step;
} apn_matrix_view;

/* output += alpha left right, where left is rows by depth and right is depth by columns. */
typedef struct apn_matrix_product {
    size_t rows, columns, depth;
    apn_matrix_view left, right;
    float alpha;
    float *output;
    ptrdiff_t output_step; /* between rows */
    bool replaces;         /* the output is taken to be zero, and is not read */
} apn_matrix_product;

typedef void apn_multiply_kernel(const apn_matrix_product *product);

/* output += weight input */
typedef void apn_accumulate_kernel(float *output, const float *input, float weight, size_t count);

/* target[row * target_step + column] = source[column * source_step + row], bit for bit. There are
 * at least 4 rows and 4 columns. */
typedef void apn_transpose_kernel(float *target, ptrdiff_t target_step, const float *source,
                                  ptrdiff_t source_step, size_t rows, size_t columns);

typedef struct apn_plain_kernels {
    void (*map)(apn_map_kind kind, float alpha, float beta, float *output, const float *input,
                size_t count);

    /* A step is 1, or 0 to repeat one element. */
    void (*combine)(apn_combine_kind kind, float *output, const float *a, ptrdiff_t a_step,
                    const float *b, ptrdiff_t b_step, size_t count);

    /* Writes 1 or 0. The steps are as for `combine`. */
    void (*compare)(apn_comparison wanted, uint8_t *output, const float *a, ptrdiff_t a_step,
                    const float *b, ptrdiff_t b_step, size_t count);

    /* Combines `start` with each element in turn, by ADD, MIN, MAX or ADD_SQUARE. */
    float (*fold)(apn_combine_kind kind, float start, const float *input, size_t count);

    /* Writes exp(input - peak), and returns the sum. */
    float (*exponentials)(float *output, const float *input, float peak, size_t count);

    apn_accumulate_kernel *accumulate;
    apn_multiply_kernel *multiply;
    apn_transpose_kernel *transpose;
} apn_plain_kernels;

#define APN_PLAIN_TABLE(suffix, isa) extern const apn_plain_kernels apn_plain_##suffix;
APN_TIERS(APN_PLAIN_TABLE)
#undef APN_PLAIN_TABLE

/* `isa` is a tier that this processor has. APUNN_ISA_AUTO gives the baseline, so that what is
 * computed when a model loads is the same on every processor of one architecture. */
const apn_plain_kernels *apn_plain_kernels_for(apunn_isa isa);

#endif
