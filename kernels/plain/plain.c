/* The loops of plain.h, for the tier that PLAIN_TABLE names. */
#include "kernels/plain/plain.h"

#include "base/numbers.h"
#include "kernels/plain/lanes.h"

#ifndef PLAIN_TABLE
#define PLAIN_TABLE apn_plain_baseline
#endif

/* ---- Functions of one element ---------------------------------------------------------------- */

LANES_INLINE lanes square_root(lanes x)
{
#pragma GCC unroll 16
    for (int lane = 0; lane < LANES; lane++) {
        x[lane] = sqrtf(x[lane]);
    }
    return x;
}

LANES_INLINE lanes round_down(lanes x)
{
    lanes whole = nearest(x);
    return choose(whole > x, whole - 1.0f, whole);
}

LANES_INLINE lanes hyperbolic_tangent(lanes x)
{
    lanes t = exp_minus_one(-2.0f * magnitude(x));
    return with_sign(magnitude(t / (t + 2.0f)), x);
}

/* tanh(log(1 + e)) is n / (n + 2), with n = e (e + 2). */
LANES_INLINE lanes mish(lanes x)
{
    lanes e = exponential(x);
    lanes n = e * (e + 2.0f);
    return choose(x > 20.0f, x, x * n / (n + 2.0f));
}

/* The series keeps the relative error small near zero. */
LANES_INLINE lanes error_function(lanes x)
{
    lanes square = x * x;
    lanes series = ((square * (-1.0f / 42) + 0.1f) * square - 1.0f / 3) * square + 1.0f;
    return choose(square < 0.0625f, series * x * 1.12837917f, with_sign(1.0f - erf_tail(x), x));
}

LANES_INLINE lanes gelu(lanes x)
{
    lanes tail = 0.5f * erf_tail(x * 0.70710678f);
    return x * choose(x < 0.0f, tail, 1.0f - tail);
}

#define MAPS(X)                                                                                    \
    X(APN_MAP_NONE, x)                                                                             \
    X(APN_MAP_AFFINE, (x * alpha + beta))                                                          \
    X(APN_MAP_CLAMP, clamp(x, alpha, beta))                                                        \
    X(APN_MAP_ABS, magnitude(x))                                                                   \
    X(APN_MAP_SQRT, square_root(x))                                                                \
    X(APN_MAP_ROUND, nearest(x))                                                                   \
    X(APN_MAP_FLOOR, round_down(x))                                                                \
    X(APN_MAP_LEAKY_RELU, choose(x < 0.0f, (x * alpha), x))                                        \
    X(APN_MAP_HARD_SIGMOID, clamp((x * alpha) + beta, 0, 1))                                       \
    X(APN_MAP_HARD_SWISH, (x * clamp(x * alpha + beta, 0, 1)))                                     \
    X(APN_MAP_EXP, exponential(x))                                                                 \
    X(APN_MAP_EXP_UNLESS_ZERO, choose(x == 0.0f, x, exponential(x)))                               \
    X(APN_MAP_SIGMOID, sigmoid(x))                                                                 \
    X(APN_MAP_SWISH, (x * sigmoid(x * alpha)))                                                     \
    X(APN_MAP_TANH, hyperbolic_tangent(x))                                                         \
    X(APN_MAP_ELU, (beta * choose(x < 0.0f, alpha * exp_minus_one(x), x)))                         \
    X(APN_MAP_MISH, mish(x))                                                                       \
    X(APN_MAP_ERF, error_function(x))                                                              \
    X(APN_MAP_GELU, gelu(x))                                                                       \
    X(APN_MAP_GELU_TANH, (x * sigmoid(x * (x * x * 0.0713548163f + 1.59576912f))))

/* `count` is a multiple of LANES. */
__attribute__((noinline)) static void map_whole(apn_map_kind kind, float alpha, float beta,
                                                float *output, const float *input, size_t count)
{
#define MAP_CASE(name, result)                                                                     \
    case name:                                                                                     \
        for (size_t i = 0; i < count; i += LANES) {                                                \
            lanes x = load(input + i);                                                             \
            store(output + i, result);                                                             \
        }                                                                                          \
        break;

    switch (kind) {
        MAPS(MAP_CASE)
    }
}

static void map(apn_map_kind kind, float alpha, float beta, float *output, const float *input,
                size_t count)
{
    size_t rest = count % LANES;
    size_t whole = count - rest;
    map_whole(kind, alpha, beta, output, input, whole);

    if (rest) {
        float tail[LANES] = {0};
        memcpy(tail, input + whole, rest * sizeof(float));
        map_whole(kind, alpha, beta, tail, tail, LANES);
        memcpy(output + whole, tail, rest * sizeof(float));
    }
}

/* ---- Functions of two ------------------------------------------------------------------------ */

LANES_INLINE lanes pair(apn_combine_kind kind, lanes a, lanes b)
{
    switch (kind) {
    case APN_COMBINE_ADD:
        return a + b;
    case APN_COMBINE_SUBTRACT:
        return a - b;
    case APN_COMBINE_MULTIPLY:
        return a * b;
    case APN_COMBINE_DIVIDE:
        return a / b;
    case APN_COMBINE_MIN:
        return choose(is_nan(b), b, smaller(b, a));
    case APN_COMBINE_MAX:
        return choose(is_nan(b), b, larger(b, a));
    case APN_COMBINE_PRELU:
        return choose(a < 0.0f, a * b, a);
    default:
        return a + b * b;
    }
}

LANES_INLINE void combine_as(apn_combine_kind kind, float *output, const float *a, ptrdiff_t a_step,
                             const float *b, ptrdiff_t b_step, size_t count)
{
    lanes first_a = splat(*a);
    lanes first_b = splat(*b);

    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        lanes x = a_step ? load(a + i) : first_a;
        lanes y = b_step ? load(b + i) : first_b;
        store(output + i, pair(kind, x, y));
    }
    for (; i < count; i++) {
        output[i] = pair(kind, splat(a[i * a_step]), splat(b[i * b_step]))[0];
    }
}

static void combine(apn_combine_kind kind, float *output, const float *a, ptrdiff_t a_step,
                    const float *b, ptrdiff_t b_step, size_t count)
{
#define COMBINE_CASE(name)                                                                         \
    case name:                                                                                     \
        combine_as(name, output, a, a_step, b, b_step, count);                                     \
        break

    switch (count ? kind : APN_COMBINE_KINDS) {
        COMBINE_CASE(APN_COMBINE_ADD);
        COMBINE_CASE(APN_COMBINE_SUBTRACT);
        COMBINE_CASE(APN_COMBINE_MULTIPLY);
        COMBINE_CASE(APN_COMBINE_DIVIDE);
        COMBINE_CASE(APN_COMBINE_MIN);
        COMBINE_CASE(APN_COMBINE_MAX);
        COMBINE_CASE(APN_COMBINE_PRELU);
        COMBINE_CASE(APN_COMBINE_ADD_SQUARE);
    default:
        break;
    }
}

static void compare(apn_comparison wanted, uint8_t *output, const float *a, ptrdiff_t a_step,
                    const float *b, ptrdiff_t b_step, size_t count)
{
    int32_t less = wanted.less, equal = wanted.equal, greater = wanted.greater;
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        lanes x = a_step ? load(a + i) : splat(*a);
        lanes y = b_step ? load(b + i) : splat(*b);
        lane_mask result = ((x < y) & less) | ((x == y) & equal) | ((x > y) & greater);
        lane_bytes bytes = __builtin_convertvector(result, lane_bytes);
        memcpy(output + i, &bytes, sizeof bytes);
    }

    for (; i < count; i++) {
        float x = a[i * a_step];
        float y = b[i * b_step];
        output[i] = x < y ? wanted.less : x > y ? wanted.greater : x == y && wanted.equal;
    }
}

/* Combines the lanes with each other, in halves. */
LANES_INLINE float across(apn_combine_kind kind, lanes x)
{
#pragma GCC unroll 4
    for (int round = 0; round < __builtin_ctz(LANES); round++) {
        x = pair(kind, SHUFFLE(x, x, ZIP(0)), SHUFFLE(x, x, ZIP(LANES / 2)));
    }
    return x[0];
}

/* Two running results hide each other's latency; `merge` joins them. */
LANES_INLINE float fold_as(apn_combine_kind kind, apn_combine_kind merge, float start,
                           const float *input, size_t count)
{
    lanes even = splat(merge == APN_COMBINE_ADD ? 0 : start);
    lanes odd = even;

    size_t i = 0;
    for (; i + 2 * LANES <= count; i += 2 * LANES) {
        even = pair(kind, even, load(input + i));
        odd = pair(kind, odd, load(input + i + LANES));
    }
    if (i + LANES <= count) {
        even = pair(kind, even, load(input + i));
        i += LANES;
    }

    lanes result =
        splat(across(merge, pair(merge, even, odd)) + (merge == APN_COMBINE_ADD ? start : -0.0f));
    for (; i < count; i++) {
        result = pair(kind, result, splat(input[i]));
    }
    return result[0];
}

/* Summing a longer row by halves keeps the rounding error from growing with its length. */
enum { LONGEST_SUM = 4096 };

static float fold(apn_combine_kind kind, float start, const float *input, size_t count)
{
    if (count > LONGEST_SUM && kind != APN_COMBINE_MIN && kind != APN_COMBINE_MAX) {
        size_t half = count / 2 / LANES * LANES;
        return fold(kind, start, input, half) + fold(kind, 0, input + half, count - half);
    }

    switch (kind) {
    case APN_COMBINE_MIN:
        return fold_as(APN_COMBINE_MIN, APN_COMBINE_MIN, start, input, count);
    case APN_COMBINE_MAX:
        return fold_as(APN_COMBINE_MAX, APN_COMBINE_MAX, start, input, count);
    case APN_COMBINE_ADD_SQUARE:
        return fold_as(APN_COMBINE_ADD_SQUARE, APN_COMBINE_ADD, start, input, count);
    default:
        return fold_as(APN_COMBINE_ADD, APN_COMBINE_ADD, start, input, count);
    }
}

static float exponentials(float *output, const float *input, float peak, size_t count)
{
    if (count > LONGEST_SUM) {
        size_t half = count / 2 / LANES * LANES;
        return exponentials(output, input, peak, half) +
               exponentials(output + half, input + half, peak, count - half);
    }

    lanes sums = splat(0);
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        lanes power = exponential(load(input + i) - peak);
        store(output + i, power);
        sums += power;
    }

    if (i < count) {
        float tail[LANES];
        store(tail, splat(-INFINITY));
        memcpy(tail, input + i, (count - i) * sizeof(float));
        lanes power = exponential(load(tail) - peak);
        memcpy(output + i, &power, (count - i) * sizeof(float));
        sums += power;
    }
    return across(APN_COMBINE_ADD, sums);
}

static void accumulate(float *output, const float *input, float weight, size_t count)
{
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        store(output + i, load(output + i) + load(input + i) * weight);
    }
    for (; i < count; i++) {
        output[i] += input[i] * weight;
    }
}

/* The last square of a row or column overlaps the one before. Strips of the source's rows use up
 * each cache line that they read. */
static void transpose(float *target, ptrdiff_t target_step, const float *source,
                      ptrdiff_t source_step, size_t rows, size_t columns)
{
    enum { STRIP = 128 };
    if (LANES > 4 && (rows < LANES || columns < LANES)) {
        apn_plain_baseline.transpose(target, target_step, source, source_step, rows, columns);
        return;
    }

    for (size_t strip = 0; strip < columns; strip += STRIP) {
        size_t strip_end = APN_MIN(strip + STRIP, columns);
        for (size_t row = 0; row < rows; row += LANES) {
            ptrdiff_t y = (ptrdiff_t)APN_MIN(row, rows - LANES);
            for (size_t column = strip; column < strip_end; column += LANES) {
                ptrdiff_t x = (ptrdiff_t)APN_MIN(column, columns - LANES);
                transpose_square(target + y * target_step + x, target_step,
                                 source + x * source_step + y, source_step);
            }
        }
    }
}

/* ---- Matrix products ------------------------------------------------------------------------- */

/* A tile's sums stay in registers: 8 of SSE2's 16, which has no fused multiply-add, 12 of AVX2's
 * 16, and 16 of AVX-512's 32. A panel of the right matrix stays in the level-1 cache. */
enum {
    TILE_ROWS = LANES == 16  ? 8
                : LANES == 8 ? 6
                             : 4,
    TILE_COLUMNS = 2 * LANES,
    PANEL_DEPTH = 128,
    PANEL_FLOATS = PANEL_DEPTH * 32
};

/* Strips of TILE_COLUMNS columns. A shallow product fits many, and so writes long runs. */
typedef struct panel {
    size_t first_depth, depth, first_column, columns;
    _Alignas(64) float data[PANEL_FLOATS];
} panel;

static void pack_strip(const apn_matrix_view *right, panel *part, size_t offset)
{
    size_t columns = APN_MIN(part->columns - offset, TILE_COLUMNS);
    float *target = part->data + offset * part->depth;
    const float *source = right->data + part->first_depth * right->row_step +
                          (part->first_column + offset) * right->column_step;
    if (right->row_step == 1 && columns == TILE_COLUMNS && part->depth >= 4) {
        transpose(target, TILE_COLUMNS, source, right->column_step, part->depth, TILE_COLUMNS);
        return;
    }

    for (size_t k = 0; k < part->depth; k++, target += TILE_COLUMNS) {
        const float *row = source + k * right->row_step;
        if (right->column_step == 1 && columns == TILE_COLUMNS) {
            memcpy(target, row, TILE_COLUMNS * sizeof(float));
            continue;
        }

        memset(target, 0, TILE_COLUMNS * sizeof(float));
        for (size_t column = 0; column < columns; column++) {
            target[column] = row[column * right->column_step];
        }
    }
}

/* Rows past the matrix's end repeat its last one. */
LANES_INLINE void sum_tile(const apn_product *product, const panel *part, size_t first_row,
                           size_t offset, lanes sums[TILE_ROWS][2])
{
    const apn_matrix_view *left = &product->left;
    const float *strip = part->data + offset * part->depth;
    const float *rows[TILE_ROWS];
#pragma GCC unroll 8
    for (size_t r = 0; r < TILE_ROWS; r++) {
        size_t row = APN_MIN(first_row + r, product->rows - 1);
        rows[r] = left->data + row * left->row_step + part->first_depth * left->column_step;
        sums[r][0] = sums[r][1] = splat(0);
    }

    for (size_t k = 0; k < part->depth; k++) {
        lanes low = load(strip + k * TILE_COLUMNS);
        lanes high = load(strip + k * TILE_COLUMNS + LANES);
#pragma GCC unroll 8
        for (size_t r = 0; r < TILE_ROWS; r++) {
            float factor = rows[r][k * left->column_step];
            sums[r][0] += low * factor;
            sums[r][1] += high * factor;
        }
    }
}

static void multiply_tile(const apn_product *product, const panel *part, size_t first_row,
                          size_t offset)
{
    lanes sums[TILE_ROWS][2];
    sum_tile(product, part, first_row, offset, sums);

    size_t rows = APN_MIN(product->rows - first_row, TILE_ROWS);
    size_t columns = APN_MIN(part->columns - offset, TILE_COLUMNS);
    bool whole = rows == TILE_ROWS && columns == TILE_COLUMNS;
    bool replaces = product->replaces && part->first_depth == 0;
    float *corner =
        product->output + first_row * product->output_step + part->first_column + offset;

    /* A tile that overhangs the output goes through memory. */
    float edge[TILE_ROWS][TILE_COLUMNS];
    float *target = whole ? corner : edge[0];
    ptrdiff_t step = whole ? product->output_step : TILE_COLUMNS;
    float alpha = product->alpha;
#pragma GCC unroll 8
    for (size_t r = 0; r < TILE_ROWS; r++, target += step) {
        bool adds = whole && !replaces;
        store(target, sums[r][0] * alpha + (adds ? load(target) : splat(0)));
        store(target + LANES, sums[r][1] * alpha + (adds ? load(target + LANES) : splat(0)));
    }

    for (size_t r = 0; !whole && r < rows; r++, corner += product->output_step) {
        if (replaces) {
            memcpy(corner, edge[r], columns * sizeof(float));
        } else {
            accumulate(corner, edge[r], 1, columns);
        }
    }
}

static void multiply_panel(const apn_product *product, panel *part)
{
    for (size_t offset = 0; offset < part->columns; offset += TILE_COLUMNS) {
        pack_strip(&product->right, part, offset);
    }
    for (size_t row = 0; row < product->rows; row += TILE_ROWS) {
        for (size_t offset = 0; offset < part->columns; offset += TILE_COLUMNS) {
            multiply_tile(product, part, row, offset);
        }
    }
}

static void multiply_tiles(const apn_product *product)
{
    panel part;
    for (size_t k = 0; k < product->depth; k += PANEL_DEPTH) {
        part.first_depth = k;
        part.depth = APN_MIN(product->depth - k, PANEL_DEPTH);
        size_t width = PANEL_FLOATS / part.depth / TILE_COLUMNS * TILE_COLUMNS;

        for (size_t column = 0; column < product->columns; column += width) {
            part.first_column = column;
            part.columns = APN_MIN(product->columns - column, width);
            multiply_panel(product, &part);
        }
    }
}

static float dot(const float *a, const float *b, size_t count)
{
    lanes even = splat(0);
    lanes odd = even;

    size_t i = 0;
    for (; i + 2 * LANES <= count; i += 2 * LANES) {
        even += load(a + i) * load(b + i);
        odd += load(a + i + LANES) * load(b + i + LANES);
    }

    float sum = across(APN_COMBINE_ADD, even + odd);
    for (; i < count; i++) {
        sum += a[i] * b[i];
    }
    return sum;
}

/* A thin product does not repay packing, and is done along whichever axis is contiguous. */
static void multiply(const apn_product *product)
{
    const apn_matrix_view *left = &product->left;
    const apn_matrix_view *right = &product->right;
    bool by_dots = (product->rows <= 2 || product->columns <= 2) && left->column_step == 1 &&
                   right->row_step == 1;
    if (!by_dots && (product->rows > 2 || right->column_step != 1)) {
        multiply_tiles(product);
        return;
    }

    for (size_t row = 0; row < product->rows; row++) {
        const float *factors = left->data + row * left->row_step;
        float *output = product->output + row * product->output_step;
        if (product->replaces) {
            memset(output, 0, product->columns * sizeof(float));
        }
        for (size_t column = 0; by_dots && column < product->columns; column++) {
            const float *other = right->data + column * right->column_step;
            output[column] += product->alpha * dot(factors, other, product->depth);
        }
        for (size_t k = 0; !by_dots && k < product->depth; k++) {
            accumulate(output, right->data + k * right->row_step,
                       product->alpha * factors[k * left->column_step], product->columns);
        }
    }
}

const apn_plain_kernels PLAIN_TABLE = {map,          combine,    compare,  fold,
                                       exponentials, accumulate, multiply, transpose};
