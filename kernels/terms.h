/* The terms in which layers are described to kernels. The engine includes the kernels' headers,
 * and of the engine they include only engine/base. */
#ifndef APN_TERMS_H
#define APN_TERMS_H

#include "base/number_format.h"

typedef enum apn_activation_kind {
    APN_ACTIVATION_NONE,
    APN_ACTIVATION_CLAMP,        /* to [alpha, beta], which may be infinite: Relu and Clip */
    APN_ACTIVATION_PRELU,        /* x < 0 ? x * slopes[channel] : x; LeakyRelu too */
    APN_ACTIVATION_HARD_SIGMOID, /* clamp(alpha x + beta, 0, 1) */
    APN_ACTIVATION_HARD_SWISH,   /* x clamp(alpha x + beta, 0, 1) */
    APN_ACTIVATION_SIGMOID,
    APN_ACTIVATION_SILU,
    APN_ACTIVATION_TANH,
    APN_ACTIVATION_ELU, /* beta (x < 0 ? alpha (exp(x) - 1) : x); Selu too */
    APN_ACTIVATION_SOFTPLUS,
    APN_ACTIVATION_MISH,
    APN_ACTIVATION_GELU /* the exact form, with erf */
} apn_activation_kind;

typedef struct apn_activation {
    apn_activation_kind kind;
    float alpha, beta;
    const float *slopes;
} apn_activation;

typedef enum apn_pool_kind { APN_POOL_MAX, APN_POOL_AVERAGE } apn_pool_kind;

typedef enum apn_binary_kind {
    APN_BINARY_ADD,
    APN_BINARY_SUBTRACT,
    APN_BINARY_MULTIPLY,
    APN_BINARY_DIVIDE,
    APN_BINARY_MIN,
    APN_BINARY_MAX
} apn_binary_kind;

/* As in ONNX: alpha is still to be divided by size. */
typedef struct apn_lrn {
    int size;
    float alpha, beta, bias;
} apn_lrn;

typedef struct apn_span {
    int begin, end;
} apn_span;

#endif
