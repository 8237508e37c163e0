/* Checks the loops of the plain operators, on operands that end at an unreadable page. */
#include "check.h"

#include "kernels/cpu/plain.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static char problem[200];

static float *random_operand(size_t count, float scale)
{
    float *values = case_memory(count * sizeof(float), 0);
    for (size_t i = 0; i < count; i++) {
        values[i] = scale * random_float();
    }
    return values;
}

static bool differs(const char *what, size_t index, double actual, double expected,
                    double tolerance)
{
    if (is_same_number(actual, expected) || fabs(actual - expected) <= tolerance) {
        return false;
    }
    snprintf(problem, sizeof problem, "element %zu of %s is %.9g, not %.9g", index, what, actual,
             expected);
    return true;
}

/* Either way round, and sometimes a part of a larger matrix. */
static apn_matrix_view random_matrix(size_t rows, size_t columns)
{
    size_t spare = random_between(0, 2) ? 0 : (size_t)random_between(1, 4);
    bool turned = random_between(0, 2) == 0;
    size_t row_step = turned ? 1 : columns + spare;
    size_t column_step = turned ? rows + spare : 1;
    float *data = random_operand((rows - 1) * row_step + (columns - 1) * column_step + 1, 1);
    return (apn_matrix_view){data, (ptrdiff_t)row_step, (ptrdiff_t)column_step};
}

static double element(apn_matrix_view matrix, size_t row, size_t column)
{
    return matrix.data[row * matrix.row_step + column * matrix.column_step];
}

/* Some are deeper, and some wider, than a panel. */
static const char *check_product(const apn_plain_kernels *kernels, int number)
{
    apn_matrix_product product = {.rows = (size_t)random_between(1, 14),
                                  .columns = (size_t)random_between(1, number % 4 ? 40 : 140),
                                  .depth = (size_t)random_between(1, number % 3 ? 20 : 270),
                                  .alpha = random_between(0, 1) ? 1 : -0.3f,
                                  .replaces = random_between(0, 1)};
    product.depth = number % 2 ? product.depth : APN_ROUND_UP(product.depth, 4);
    product.left = random_matrix(product.rows, product.depth);
    product.right = random_matrix(product.depth, product.columns);

    size_t step = product.columns + (size_t)random_between(0, 2);
    size_t count = (product.rows - 1) * step + product.columns;
    const float *before = random_operand(count, 1);
    product.output = memcpy(case_memory(count * sizeof(float), 0), before, count * sizeof(float));
    product.output_step = (ptrdiff_t)step;
    kernels->multiply(&product);

    for (size_t i = 0; i < count; i++) {
        bool inside = i % step < product.columns;
        double sum = inside && product.replaces ? 0 : before[i];
        for (size_t k = 0; inside && k < product.depth; k++) {
            sum += product.alpha * element(product.left, i / step, k) *
                   element(product.right, k, i % step);
        }
        if (differs("a product", i, product.output[i], sum, inside ? 2e-5 : 0)) {
            return problem;
        }
    }
    return NULL;
}

static const char *check_transpose(const apn_plain_kernels *kernels, int number)
{
    size_t rows = (size_t)random_between(4, 36);
    size_t columns = (size_t)random_between(4, number % 4 ? 36 : 150);
    const float *source = random_operand(rows * columns, 1);
    float *target = case_memory(rows * columns * sizeof(float), 0);
    kernels->transpose(target, (ptrdiff_t)columns, source, (ptrdiff_t)rows, rows, columns);

    for (size_t i = 0; i < rows * columns; i++) {
        if (differs("a transpose", i, target[i], source[i % columns * rows + i / columns], 0)) {
            return problem;
        }
    }
    return NULL;
}

/* The exponential within 2.5e-7 of its value, from where it is flushed to where it overflows. */
static const char *check_functions(const apn_plain_kernels *kernels, int number)
{
    static const float scales[] = {1e-3f, 1, 10, 90, 1e9f};
    static const float edges[] = {88.72f, 88.73f, -86.5f, 2.5f, -0.5f, INFINITY, -INFINITY, NAN};
    static const struct {
        const char *name;
        apn_map_kind kind;
        double (*function)(double);
        double relative, absolute;
    } maps[] = {{"exp", APN_MAP_EXP, exp, 2.5e-7, 0x1p-125}, {"tanh", APN_MAP_TANH, tanh, 5e-7, 0},
                {"erf", APN_MAP_ERF, erf, 3e-6, 0},          {"abs", APN_MAP_ABS, fabs, 0, 0},
                {"round", APN_MAP_ROUND, rint, 0, 0},        {"floor", APN_MAP_FLOOR, floor, 0, 0},
                {"sqrt", APN_MAP_SQRT, sqrt, 0, 0}};

    size_t count = (size_t)random_between(APN_COUNT(edges), 100);
    float *input = random_operand(count, scales[number % APN_COUNT(scales)]);
    float *output = case_memory(count * sizeof(float), 0);
    memcpy(input, edges, sizeof edges);

    for (size_t m = 0; m < APN_COUNT(maps); m++) {
        kernels->map(maps[m].kind, 0, 0, output, input, count);
        for (size_t i = 0; i < count; i++) {
            float expected = (float)maps[m].function(input[i]);
            double tolerance = isinf(expected) ? 0 : maps[m].relative * fabsf(expected);
            if (differs(maps[m].name, i, output[i], expected, tolerance + maps[m].absolute)) {
                return problem;
            }
        }
    }
    return NULL;
}

/* With one NaN in every other case, which minima and maxima pass on, and which compares false. */
static const char *check_order(const apn_plain_kernels *kernels, int number)
{
    size_t count = (size_t)random_between(1, 70);
    float *a = random_operand(count, 1);
    float *b = random_operand(count, 1);
    b[0] = a[0];
    (number % 4 == 1 ? a : b)[random_between(0, (int)count - 1)] = number % 2 ? NAN : 0;

    float *larger = case_memory(count * sizeof(float), 0);
    uint8_t *truths = case_memory(count, 0);
    apn_comparison wanted = {random_between(0, 1), random_between(0, 1), random_between(0, 1)};
    kernels->combine(APN_COMBINE_MAX, larger, a, 1, b, 1, count);
    kernels->compare(wanted, truths, a, 1, b, 1, count);

    float least = 2;
    for (size_t i = 0; i < count; i++) {
        bool truth = (wanted.less && a[i] < b[i]) || (wanted.equal && a[i] == b[i]) ||
                     (wanted.greater && a[i] > b[i]);
        if (differs("a comparison", i, truths[i], truth, 0) ||
            differs("a maximum", i, larger[i], isunordered(a[i], b[i]) ? NAN : fmaxf(a[i], b[i]),
                    0)) {
            return problem;
        }
        least = isunordered(least, a[i]) ? NAN : fminf(least, a[i]);
    }
    return differs("a minimum", 0, kernels->fold(APN_COMBINE_MIN, 2, a, count), least, 0) ? problem
                                                                                          : NULL;
}

const char *check_plain_loops(apunn_isa isa, int number)
{
    static const char *(*const checks[])(const apn_plain_kernels *, int) = {
        check_product, check_transpose, check_functions, check_order};

    const char *found = NULL;
    for (size_t i = 0; i < APN_COUNT(checks) && !found; i++) {
        release_memory(0);
        found = checks[i](apn_plain_kernels_for(isa), number);
    }
    return found;
}
