/* Transposes and products of plain matrices. A product takes the convolutions' kernels, with the
 * left matrix's rows as their pixels, and the right matrix packed a panel at a time as weights. */
#include "kernels/cpu/functions.h"

/* A square of LANES rows. Interleaving its halves log2(LANES) times turns it. */
APN_INLINE void transpose_vectors(float *target, ptrdiff_t target_step, const float *source,
                                  ptrdiff_t source_step)
{
    vec rows[LANES];
    UNROLLED (i, LANES) {
        rows[i] = vec_load(source + i * source_step);
    }

    UNROLLED (round, __builtin_ctz(LANES)) {
        vec next[LANES];
        UNROLLED (i, LANES) {
            vec upper = rows[i / 2];
            vec lower = rows[i / 2 + LANES / 2];
            next[i] = i % 2 ? vec_zip_high(upper, lower) : vec_zip_low(upper, lower);
        }
        UNROLLED (i, LANES) {
            rows[i] = next[i];
        }
    }

    UNROLLED (i, LANES) {
        vec_store(target + i * target_step, rows[i]);
    }
}

APN_INLINE void transpose_quads(float *target, ptrdiff_t target_step, const float *source,
                                ptrdiff_t source_step)
{
    quad rows[4];
    UNROLLED (i, 4) {
        rows[i] = quad_load(source + i * source_step);
    }
    quad_transpose(rows);
    UNROLLED (i, 4) {
        quad_store(target + i * target_step, rows[i]);
    }
}

/* The last square of a row or column overlaps the one before. Strips of the source's rows use up
 * each cache line that they read. */
APN_INLINE void transpose_squares(size_t side, float *target, ptrdiff_t target_step,
                                  const float *source, ptrdiff_t source_step, size_t rows,
                                  size_t columns)
{
    enum { STRIP_ROWS = 128 };

    for (size_t strip = 0; strip < columns; strip += STRIP_ROWS) {
        size_t strip_end = APN_MIN(strip + STRIP_ROWS, columns);
        for (size_t row = 0; row < rows; row += side) {
            ptrdiff_t y = (ptrdiff_t)APN_MIN(row, rows - side);
            for (size_t column = strip; column < strip_end; column += side) {
                ptrdiff_t x = (ptrdiff_t)APN_MIN(column, columns - side);
                float *to = target + y * target_step + x;
                if (side == 4) {
                    transpose_quads(to, target_step, source + x * source_step + y, source_step);
                } else {
                    transpose_vectors(to, target_step, source + x * source_step + y, source_step);
                }
            }
        }
    }
}

void APN_TIER(apn_transpose)(float *target, ptrdiff_t target_step, const float *source,
                             ptrdiff_t source_step, size_t rows, size_t columns)
{
    if (LANES > 4 && rows >= LANES && columns >= LANES) {
        transpose_squares(LANES, target, target_step, source, source_step, rows, columns);
    } else {
        transpose_squares(4, target, target_step, source, source_step, rows, columns);
    }
}

void APN_TIER(apn_accumulate)(float *output, const float *input, float weight, size_t count)
{
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        vec_store(output + i,
                  vec_fma(vec_load(input + i), vec_splat(weight), vec_load(output + i)));
    }
    for (; i < count; i++) {
        output[i] += input[i] * weight;
    }
}

/* A panel stays in the level-1 cache while all of the left matrix passes it. */
enum {
    STRIP = PRODUCT_VECTORS * LANES,
    PANEL_DEPTH = 128,
    PANEL_FLOATS = PANEL_DEPTH * APN_MAX(STRIP, 32)
};

/* A part of the right matrix, times alpha, in strips of STRIP columns; the last is only as many
 * vectors wide as it needs. A shallow product fits many strips, and so writes long runs. */
typedef struct matrix_panel {
    size_t first_depth, depth, first_column, columns;
    _Alignas(64) float data[PANEL_FLOATS];
} matrix_panel;

static apn_matrix_view view_from(apn_matrix_view view, size_t row, size_t column)
{
    view.data += (ptrdiff_t)row * view.row_step + (ptrdiff_t)column * view.column_step;
    return view;
}

static void copy_matrix(float *to, ptrdiff_t to_step, apn_matrix_view from, size_t rows,
                        size_t columns)
{
    if (from.row_step == 1 && rows >= 4 && columns >= 4) {
        APN_TIER(apn_transpose)(to, to_step, from.data, from.column_step, rows, columns);
        return;
    }

    for (size_t row = 0; row < rows; row++, to += to_step, from.data += from.row_step) {
        if (from.column_step == 1 && columns == STRIP) {
            UNROLLED (v, PRODUCT_VECTORS) {
                vec_store(to + v * LANES, vec_load(from.data + v * LANES));
            }
        } else if (from.column_step == 1) {
            memcpy(to, from.data, columns * sizeof(float));
        } else {
            for (size_t column = 0; column < columns; column++) {
                to[column] = from.data[(ptrdiff_t)column * from.column_step];
            }
        }
    }
}

static void pack_panel(const apn_matrix_product *whole, matrix_panel *panel)
{
    for (size_t offset = 0; offset < panel->columns; offset += STRIP) {
        size_t columns = APN_MIN(panel->columns - offset, STRIP);
        size_t width = APN_ROUND_UP(columns, LANES);
        float *strip = panel->data + offset * panel->depth;
        if (columns < width) {
            memset(strip, 0, width * panel->depth * sizeof(float));
        }
        copy_matrix(strip, (ptrdiff_t)width,
                    view_from(whole->right, panel->first_depth, panel->first_column + offset),
                    panel->depth, columns);
    }

    size_t floats = APN_ROUND_UP(panel->columns, LANES) * panel->depth;
    for (size_t i = 0; whole->alpha != 1 && i < floats; i += LANES) {
        vec_store(panel->data + i, vec_mul(vec_load(panel->data + i), vec_splat(whole->alpha)));
    }
}

/* Kernels read rows in aligned quads and may read past their end, where a plain matrix has no
 * slack. Rows that do not allow it are copied. */
static bool can_read_in_place(apn_matrix_view left, size_t depth)
{
    return left.column_step == 1 && left.row_step % 4 == 0 && depth % 4 == 0 &&
           (uintptr_t)left.data % sizeof(quad) == 0;
}

/* The columns from `first` on, which are less than a strip. A kernel would read a whole last vector
 * of the output to add to it, so it is given a copy. */
static void multiply_last_strip(apn_product *product, apn_tile *tile, size_t first, int columns)
{
    int vectors = APN_DIVIDE_UP(columns, LANES);
    float copies[APN_TILE_PIXELS][STRIP];

    for (int p = 0; p < tile->height; p++) {
        tile->residual[p] = tile->output[p] += first;
        if (product->residual && columns % LANES) {
            vec_store(copies[p] + (vectors - 1) * LANES, vec_zero());
            tile->residual[p] = memcpy(copies[p], tile->output[p], (size_t)columns * sizeof(float));
        }
    }

    tile->repeats = 1;
    product->weights += first * (size_t)product->depth;
    product->last_lanes = columns - (vectors - 1) * LANES;
    APN_TIER(apn_products)[tile->height - 1][vectors - 1](product, tile);
}

/* The height of the shortest tile that holds `rows`, or else of the tallest. */
static int tile_height(size_t rows)
{
    int height = 0;
#define CONSIDER(pixels, vectors)                                                                  \
    if ((vectors) == PRODUCT_VECTORS && (size_t)height < rows) {                                   \
        height = pixels;                                                                           \
    }
    PRODUCT_TILES(CONSIDER)
    return height;
}

static void multiply_panel(const apn_matrix_product *whole, const matrix_panel *panel)
{
    static const float no_bias[STRIP];
    int depth = (int)panel->depth;
    size_t in_strips = panel->columns / STRIP * STRIP;
    apn_product product = {.depth = depth,
                           .aligned_depth = depth & ~3,
                           .output_step = STRIP,
                           .weight_step = STRIP * (ptrdiff_t)depth,
                           .residual = !whole->replaces || panel->first_depth > 0,
                           .finish = {.bias = no_bias},
                           .ahead = (const char *)panel->data};
    _Alignas(64) float copy[APN_TILE_PIXELS * PANEL_DEPTH];

    /* Field by field: clearing them would take as long as a small product's arithmetic. */
    apn_segment segment;
    apn_tile tile;
    segment.tap = 0;
    tile.span = tile.segment_count = 1;
    tile.segments = &segment;

    for (size_t row = 0; row < whole->rows; row += (size_t)tile.height) {
        tile.height = tile_height(whole->rows - row);
        int rows = (int)APN_MIN(whole->rows - row, (size_t)tile.height);
        apn_matrix_view left = view_from(whole->left, row, panel->first_depth);
        if (!can_read_in_place(left, panel->depth)) {
            copy_matrix(copy, PANEL_DEPTH, left, (size_t)rows, panel->depth);
            left = (apn_matrix_view){copy, PANEL_DEPTH, 1};
        }

        float *output = whole->output + (ptrdiff_t)row * whole->output_step + panel->first_column;
        for (int p = 0; p < tile.height; p++) {
            ptrdiff_t own = APN_MIN(p, rows - 1);
            segment.pixels[p] = left.data + own * left.row_step;
            tile.residual[p] = tile.output[p] = output + own * whole->output_step;
        }

        product.weights = panel->data;
        product.last_lanes = LANES;
        tile.repeats = (int)(in_strips / STRIP);
        if (tile.repeats > 0) {
            APN_TIER(apn_products)[tile.height - 1][PRODUCT_VECTORS - 1](&product, &tile);
        }
        if (in_strips < panel->columns) {
            multiply_last_strip(&product, &tile, in_strips, (int)(panel->columns - in_strips));
        }
    }
}

static void multiply_by_tiles(const apn_matrix_product *whole)
{
    matrix_panel panel;
    for (size_t k = 0; k < whole->depth; k += PANEL_DEPTH) {
        panel.first_depth = k;
        panel.depth = APN_MIN(whole->depth - k, PANEL_DEPTH);
        size_t width = PANEL_FLOATS / panel.depth / STRIP * STRIP;

        for (size_t column = 0; column < whole->columns; column += width) {
            panel.first_column = column;
            panel.columns = APN_MIN(whole->columns - column, width);
            pack_panel(whole, &panel);
            multiply_panel(whole, &panel);
        }
    }
}

/* Unlike apn_dot, this sums in the same order at any address, so a caller's input gives the same
 * bits wherever it lies. */
static float dot(const float *a, const float *b, size_t count)
{
    vec even = vec_zero();
    vec odd = even;

    size_t i = 0;
    for (; i + 2 * LANES <= count; i += 2 * LANES) {
        even = vec_fma(vec_load(a + i), vec_load(b + i), even);
        odd = vec_fma(vec_load(a + i + LANES), vec_load(b + i + LANES), odd);
    }

    float sum = vec_across(APN_BINARY_ADD, vec_add(even, odd));
    for (; i < count; i++) {
        sum += a[i] * b[i];
    }
    return sum;
}

/* A thin product does not repay packing, and is done along whichever axis is contiguous. */
void APN_TIER(apn_multiply)(const apn_matrix_product *product)
{
    const apn_matrix_view *left = &product->left;
    const apn_matrix_view *right = &product->right;
    bool by_dots = (product->rows <= 2 || product->columns <= 2) && left->column_step == 1 &&
                   right->row_step == 1;
    if (!by_dots && (product->rows > 2 || right->column_step != 1)) {
        multiply_by_tiles(product);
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
            float factor = product->alpha * factors[k * left->column_step];
            const float *other = right->data + k * right->row_step;
            APN_TIER(apn_accumulate)(output, other, factor, product->columns);
        }
    }
}
