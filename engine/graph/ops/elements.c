/* Single elements of any type. They are computed as int64 or double, so that no operator needs a
 * variant for each type. */
#include "base/half.h"
#include "graph/ops/family.h"

#define INTEGER_TYPES(X)                                                                           \
    X(APUNN_TYPE_INT64, int64_t)                                                                   \
    X(APUNN_TYPE_INT32, int32_t)                                                                   \
    X(APUNN_TYPE_INT16, int16_t)                                                                   \
    X(APUNN_TYPE_INT8, int8_t)                                                                     \
    X(APUNN_TYPE_UINT64, uint64_t)                                                                 \
    X(APUNN_TYPE_UINT32, uint32_t)                                                                 \
    X(APUNN_TYPE_UINT16, uint16_t)                                                                 \
    X(APUNN_TYPE_UINT8, uint8_t)

/* ---- Conversions ----------------------------------------------------------------------------- */

/* C leaves a conversion that is out of range undefined. */
static int64_t truncate_real(double value)
{
    if (fabs(value) < 0x1p63) {
        return (int64_t)value;
    }
    return isnan(value) ? 0 : value > 0 ? INT64_MAX : INT64_MIN;
}

int64_t apn_tensor_integer(const apn_tensor *tensor, size_t index)
{
#define LOAD_CASE(name, type)                                                                      \
    case name:                                                                                     \
        return (int64_t)((const type *)tensor->data)[index];

    switch (tensor->type) {
        INTEGER_TYPES(LOAD_CASE)
    case APUNN_TYPE_BOOL:
        return ((const uint8_t *)tensor->data)[index] != 0;
    default:
        return truncate_real(apn_tensor_real(tensor, index));
    }
}

double apn_tensor_real(const apn_tensor *tensor, size_t index)
{
    switch (tensor->type) {
    case APUNN_TYPE_FLOAT32:
        return ((const float *)tensor->data)[index];
    case APUNN_TYPE_FLOAT64:
        return ((const double *)tensor->data)[index];
    case APUNN_TYPE_FLOAT16:
        return apn_from_half(((const uint16_t *)tensor->data)[index]);
    case APUNN_TYPE_UINT64:
        return (double)((const uint64_t *)tensor->data)[index];
    default:
        return (double)apn_tensor_integer(tensor, index);
    }
}

void apn_store_integer(const apn_tensor *tensor, size_t index, int64_t value)
{
#define STORE_CASE(name, type)                                                                     \
    case name:                                                                                     \
        ((type *)tensor->data)[index] = (type)value;                                               \
        break;

    switch (tensor->type) {
        INTEGER_TYPES(STORE_CASE)
    case APUNN_TYPE_BOOL:
        ((uint8_t *)tensor->data)[index] = value != 0;
        break;
    default:
        apn_store_real(tensor, index, (double)value);
    }
}

void apn_store_real(const apn_tensor *tensor, size_t index, double value)
{
    if (tensor->type == APUNN_TYPE_FLOAT32) {
        ((float *)tensor->data)[index] = (float)value;
    } else if (tensor->type == APUNN_TYPE_FLOAT64) {
        ((double *)tensor->data)[index] = value;
    } else if (tensor->type == APUNN_TYPE_FLOAT16) {
        ((uint16_t *)tensor->data)[index] = apn_to_half((float)value);
    } else if (tensor->type == APUNN_TYPE_BOOL) {
        ((uint8_t *)tensor->data)[index] = value != 0;
    } else if (tensor->type == APUNN_TYPE_UINT64 && value >= 0x1p63) {
        ((uint64_t *)tensor->data)[index] = value < 0x1p64 ? (uint64_t)value : UINT64_MAX;
    } else {
        apn_store_integer(tensor, index, truncate_real(value));
    }
}

void apn_store_converted(const apn_tensor *target, size_t to, const apn_tensor *source, size_t from)
{
    if (apn_is_real(source->type) || apn_is_real(target->type)) {
        apn_store_real(target, to, apn_tensor_real(source, from));
    } else {
        apn_store_integer(target, to, apn_tensor_integer(source, from));
    }
}

/* Compilers vectorise a loop of fixed length at -O2, but not one of any length. */
enum { GROUP = 16 };

static size_t read_bytes(const uint8_t *restrict bytes, int sign, size_t count,
                         float *restrict floats)
{
    size_t done = 0;
    for (; done + GROUP <= count; done += GROUP) {
        for (size_t i = 0; i < GROUP; i++) {
            floats[done + i] = (float)((bytes[done + i] ^ sign) - sign);
        }
    }
    return done;
}

static size_t write_bytes(uint8_t *restrict bytes, size_t count, const float *restrict floats)
{
    size_t done = 0;
    for (; done + GROUP <= count; done += GROUP) {
        for (size_t i = 0; i < GROUP; i++) {
            apn_float_bits value = {floats[done + i]};
            value.bits &= -(uint32_t)((value.bits & INT32_MAX) < 0x4f000000u); /* below 2^31 */
            bytes[done + i] = (uint8_t)(int32_t)value.real;
        }
    }
    return done;
}

void apn_read_floats(const apn_tensor *tensor, size_t first, size_t count, float *floats)
{
    size_t i = 0;
    if (tensor->type == APUNN_TYPE_UINT8 || tensor->type == APUNN_TYPE_INT8) {
        int sign = tensor->type == APUNN_TYPE_INT8 ? 0x80 : 0;
        i = read_bytes((const uint8_t *)tensor->data + first, sign, count, floats);
    }
    for (; i < count && tensor->type == APUNN_TYPE_FLOAT16; i++) {
        floats[i] = apn_from_half(((const uint16_t *)tensor->data)[first + i]);
    }
    for (; i < count && tensor->type == APUNN_TYPE_INT32; i++) {
        floats[i] = (float)((const int32_t *)tensor->data)[first + i];
    }
    for (; i < count; i++) {
        floats[i] = (float)apn_tensor_real(tensor, first + i);
    }
}

void apn_write_floats(const apn_tensor *tensor, size_t first, size_t count, const float *floats)
{
    size_t i = 0;
    if (tensor->type == APUNN_TYPE_UINT8 || tensor->type == APUNN_TYPE_INT8) {
        i = write_bytes((uint8_t *)tensor->data + first, count, floats);
    }
    for (; i < count && tensor->type == APUNN_TYPE_INT32; i++) {
        ((int32_t *)tensor->data)[first + i] = (int32_t)truncate_real(floats[i]);
    }
    for (; i < count; i++) {
        apn_store_real(tensor, first + i, floats[i]);
    }
}

void apn_fill(void *target, size_t count, const void *element, size_t width)
{
    static const char zero[sizeof(int64_t)];
    size_t size = count * width;
    if (size == 0 || memcmp(element, zero, width) == 0) {
        memset(target, 0, size);
        return;
    }

    memcpy(target, element, width);
    for (size_t done = width; done < size;) {
        size_t more = APN_MIN(APN_MIN(done, size - done), 4096);
        memcpy((char *)target + done, target, more);
        done += more;
    }
}

void apn_fill_from_first(const apn_tensor *tensor)
{
    size_t width = apn_width(tensor);
    apn_fill((char *)tensor->data + width, apn_tensor_count(tensor) - 1, tensor->data, width);
}

double apn_type_lowest(apunn_type type)
{
    bool is_signed = type == APUNN_TYPE_INT8 || type == APUNN_TYPE_INT16 ||
                     type == APUNN_TYPE_INT32 || type == APUNN_TYPE_INT64;
    if (apn_is_real(type)) {
        return -INFINITY;
    }
    return is_signed ? -ldexp(1, 8 * (int)apunn_type_size(type) - 1) : 0;
}

double apn_type_highest(apunn_type type)
{
    if (apn_is_real(type)) {
        return INFINITY;
    }
    return apn_type_lowest(type) + ldexp(1, 8 * (int)apunn_type_size(type)) - 1;
}

/* ---- Arithmetic ------------------------------------------------------------------------------ */

static double real_modulo(double a, double b)
{
    double rest = fmod(a, b);
    return rest == 0 ? copysign(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

static double real_result(int operation, double a, double b)
{
    switch (operation) {
    case APN_COMBINE_ADD:
        return a + b;
    case APN_COMBINE_SUBTRACT:
        return a - b;
    case APN_COMBINE_MULTIPLY:
        return a * b;
    case APN_COMBINE_DIVIDE:
        return a / b;
    case APN_COMBINE_MIN:
        return b < a || isnan(b) ? b : a;
    case APN_COMBINE_MAX:
        return b > a || isnan(b) ? b : a;
    case APN_COMBINE_PRELU:
        return a < 0 ? a * b : a;
    case APN_COMBINE_ADD_SQUARE:
        return a + b * b;
    case APN_POWER:
        return pow(a, b);
    case APN_MODULO:
        return real_modulo(a, b);
    case APN_REMAINDER:
        return fmod(a, b);
    case APN_ADD_MAGNITUDE:
        return a + fabs(b);
    case APN_EQUAL:
        return a == b;
    case APN_LESS:
        return a < b;
    case APN_LESS_OR_EQUAL:
        return a <= b;
    case APN_GREATER:
        return a > b;
    default:
        return a >= b;
    }
}

/* An integer of any type: `bits` is its two's complement. */
typedef struct integer {
    uint64_t bits;
    bool negative;
} integer;

static integer load_integer(const apn_tensor *tensor, size_t index)
{
    int64_t value = apn_tensor_integer(tensor, index);
    return (integer){(uint64_t)value, value < 0 && tensor->type != APUNN_TYPE_UINT64};
}

static uint64_t negate_if(bool condition, uint64_t bits)
{
    return condition ? -bits : bits;
}

static uint64_t divide(int operation, integer a, integer b)
{
    uint64_t dividend = negate_if(a.negative, a.bits);
    uint64_t divisor = negate_if(b.negative, b.bits);
    if (divisor == 0) {
        return 0;
    }
    if (operation == APN_COMBINE_DIVIDE) {
        return negate_if(a.negative != b.negative, dividend / divisor);
    }

    uint64_t rest = negate_if(a.negative, dividend % divisor);
    return operation == APN_MODULO && rest && a.negative != b.negative ? rest + b.bits : rest;
}

static uint64_t power(integer base, integer exponent)
{
    if (exponent.negative && negate_if(base.negative, base.bits) != 1) {
        return 0;
    }

    uint64_t result = 1;
    for (; exponent.bits; exponent.bits >>= 1) {
        result *= exponent.bits & 1 ? base.bits : 1;
        base.bits *= base.bits;
    }
    return result;
}

static uint64_t integer_result(int operation, integer a, integer b)
{
    bool less = a.negative != b.negative ? a.negative : a.bits < b.bits;
    uint64_t sign = -(uint64_t)a.negative;

    switch (operation) {
    case APN_COMBINE_ADD:
        return a.bits + b.bits;
    case APN_COMBINE_SUBTRACT:
        return a.bits - b.bits;
    case APN_COMBINE_MULTIPLY:
        return a.bits * b.bits;
    case APN_COMBINE_DIVIDE:
    case APN_MODULO:
    case APN_REMAINDER:
        return divide(operation, a, b);
    case APN_COMBINE_MIN:
        return less ? a.bits : b.bits;
    case APN_COMBINE_MAX:
        return less ? b.bits : a.bits;
    case APN_COMBINE_PRELU:
        return a.negative ? a.bits * b.bits : a.bits;
    case APN_COMBINE_ADD_SQUARE:
        return a.bits + b.bits * b.bits;
    case APN_POWER:
        return power(a, b);
    case APN_ADD_MAGNITUDE:
        return a.bits + negate_if(b.negative, b.bits);
    case APN_AND:
        return a.bits & b.bits;
    case APN_OR:
        return a.bits | b.bits;
    case APN_XOR:
        return a.bits ^ b.bits;
    case APN_SHIFT_LEFT:
        return b.bits < 64 ? a.bits << b.bits : 0;
    case APN_SHIFT_RIGHT:
        return sign ^ (b.bits < 64 ? (a.bits ^ sign) >> b.bits : 0);
    case APN_EQUAL:
        return a.bits == b.bits;
    case APN_LESS:
        return less;
    case APN_LESS_OR_EQUAL:
        return less || a.bits == b.bits;
    case APN_GREATER:
        return !less && a.bits != b.bits;
    default:
        return !less;
    }
}

void apn_operate(int operation, const apn_tensor *target, size_t to, const apn_tensor *a, size_t i,
                 const apn_tensor *b, size_t j)
{
    if (apn_is_real(a->type) || apn_is_real(b->type)) {
        double result = real_result(operation, apn_tensor_real(a, i), apn_tensor_real(b, j));
        apn_store_real(target, to, result);
    } else {
        uint64_t result = integer_result(operation, load_integer(a, i), load_integer(b, j));
        apn_store_integer(target, to, (int64_t)result);
    }
}
