/* Tensors that the command owns: their shapes as text, random contents and changes of type. */
#include "array.h"

#include "failure.h"

#include <ctype.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Every integer below this survives a trip through a double. */
#define EXACT (0x1p53 - 1)

#define INTEGER_TYPES(X)                                                                           \
    X(APUNN_TYPE_UINT8, uint8_t, 0, UINT8_MAX)                                                     \
    X(APUNN_TYPE_INT8, int8_t, INT8_MIN, INT8_MAX)                                                 \
    X(APUNN_TYPE_BOOL, uint8_t, 0, 1)                                                              \
    X(APUNN_TYPE_UINT16, uint16_t, 0, UINT16_MAX)                                                  \
    X(APUNN_TYPE_INT16, int16_t, INT16_MIN, INT16_MAX)                                             \
    X(APUNN_TYPE_UINT32, uint32_t, 0, UINT32_MAX)                                                  \
    X(APUNN_TYPE_INT32, int32_t, INT32_MIN, INT32_MAX)                                             \
    X(APUNN_TYPE_UINT64, uint64_t, 0, EXACT)                                                       \
    X(APUNN_TYPE_INT64, int64_t, -EXACT, EXACT)

bool shape_scan(const char **text, struct array_shape *shape)
{
    const char *next = *text;

    for (shape->rank = 0; shape->rank < LARGEST_RANK && isdigit((unsigned char)*next);) {
        char *end;

        shape->sizes[shape->rank++] = strtoll(next, &end, 10);
        if (*end != 'x') {
            *text = end;
            return true;
        }
        next = end + 1;
    }
    return false;
}

struct shape_text shape_text(const int64_t *sizes, int rank)
{
    struct shape_text result = {"scalar"};
    size_t at = 0;

    for (int axis = 0; axis < rank && at < sizeof result.text; axis++) {
        char *end = result.text + at;
        size_t room = sizeof result.text - at;
        const char *before = axis ? "x" : "";

        at += sizes[axis] < 0 ? snprintf(end, room, "%s?", before)
                              : snprintf(end, room, "%s%" PRId64, before, sizes[axis]);
    }
    return result;
}

bool array_measure(struct array *array)
{
    const struct array_shape *shape = &array->shape;
    double count = 1;

    for (int axis = 0; axis < shape->rank; axis++) {
        count = fmin(count * (double)shape->sizes[axis], EXACT);
    }

    if (count * (double)apunn_type_size(array->type) > ldexp(ARRAY_LIMIT_MIB, 20)) {
        return fail("a tensor of %s is larger than the limit of %d MiB",
                    shape_text(shape->sizes, shape->rank).text, ARRAY_LIMIT_MIB);
    }

    array->count = (size_t)count;
    return true;
}

bool array_allocate(struct array *array)
{
    if (!array_measure(array)) {
        return false;
    }

    array->data = malloc(array->count * apunn_type_size(array->type) + 1);
    return array->data || fail("out of memory");
}

static double from_half(uint16_t half)
{
    int exponent = half >> 10 & 31;
    int fraction = half & 1023;
    double magnitude = exponent == 31 ? (fraction ? NAN : INFINITY)
                       : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                      : ldexp(fraction, -24);

    return half >> 15 ? -magnitude : magnitude;
}

/* For a value that is within range, infinite or not a number. */
static uint16_t to_half(double value)
{
    int sign = signbit(value) ? 0x8000 : 0;

    if (!isfinite(value)) {
        return (uint16_t)(sign | (isnan(value) ? 0x7E00 : 0x7C00));
    }

    /* The leading one adds to the exponent field, and so does a carry from rounding. */
    int exponent = ilogb(fmax(fabs(value), 0x1p-14));
    int significand = (int)rint(ldexp(fabs(value), 10 - exponent));
    return (uint16_t)(sign | (((exponent + 14) << 10) + significand));
}

static double element(const struct array *array, size_t index)
{
    switch (array->type) {
#define LOAD(name, type, low, high)                                                                \
    case name:                                                                                     \
        return (double)((const type *)array->data)[index];
        INTEGER_TYPES(LOAD)
    case APUNN_TYPE_FLOAT16:
        return from_half(((const uint16_t *)array->data)[index]);
    case APUNN_TYPE_FLOAT32:
        return ((const float *)array->data)[index];
    default:
        return ((const double *)array->data)[index];
    }
}

static bool set_element(struct array *array, size_t index, double value)
{
    bool fits;

    switch (array->type) {
#define STORE(name, type, low, high)                                                               \
    case name:                                                                                     \
        fits = value >= (low) && value <= (high) && value == floor(value);                         \
        ((type *)array->data)[index] = (type)(fits ? value : 0);                                   \
        return fits;
        INTEGER_TYPES(STORE)
    case APUNN_TYPE_FLOAT16:
        fits = !isfinite(value) || fabs(value) < 65520;
        ((uint16_t *)array->data)[index] = to_half(fits ? value : 0);
        return fits;
    case APUNN_TYPE_FLOAT32:
        fits = !isfinite(value) || fabs(value) <= FLT_MAX;
        ((float *)array->data)[index] = (float)(fits ? value : 0);
        return fits;
    default:
        ((double *)array->data)[index] = value;
        return true;
    }
}

void array_randomize(struct array *array)
{
    apunn_type type = array->type;
    bool is_float =
        type == APUNN_TYPE_FLOAT16 || type == APUNN_TYPE_FLOAT32 || type == APUNN_TYPE_FLOAT64;
    int levels = type == APUNN_TYPE_UINT8 ? 256 : type == APUNN_TYPE_INT8 ? 128 : 2;
    unsigned short seed[3] = {1, 2, 3};

    for (size_t i = 0; i < array->count; i++) {
        double value = erand48(seed);

        set_element(array, i, is_float ? value : floor(value * levels));
    }
}

bool array_convert(struct array *array, apunn_type type)
{
    struct array result = {.type = type, .shape = array->shape};

    if (array->type == type) {
        return true;
    }
    if (!array_allocate(&result)) {
        return false;
    }

    for (size_t i = 0; i < array->count; i++) {
        if (!set_element(&result, i, element(array, i))) {
            free(result.data);
            return fail("the model takes %s, which cannot hold the %s value %g at element %zu",
                        apunn_type_name(type), apunn_type_name(array->type), element(array, i), i);
        }
    }

    free(array->data);
    *array = result;
    return true;
}
