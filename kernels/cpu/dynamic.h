/* Kernels for dynamic quantisation. Each takes a row of `count` floats, a multiple of 4, and may
 * read past it up to a whole vector. */
#ifndef APN_DYNAMIC_H
#define APN_DYNAMIC_H

#include <stddef.h>

/* What a row's elements are combined with. The arrays repeat along it, every `period` elements,
 * which is a multiple of APN_MAX_LANES. */
typedef struct apn_rescaling {
    const float *offsets, *factors, *bias;
    ptrdiff_t period;
    float low, high;
} apn_rescaling;

typedef struct apn_dynamic_kernels {
    /* The least and the greatest of 0 and the elements whose `mask`, which repeats, is not 0. */
    void (*extremes)(float to[2], const float *from, ptrdiff_t count, const float *mask,
                     ptrdiff_t period);

    /* The byte that QuantizeLinear would make, less the zero point. */
    void (*steps)(float *to, const float *from, ptrdiff_t count, float scale, float zero_point);

    /* (from - offset) * factor + bias, with each of the three rounded, and then clamped. */
    void (*rescale)(float *to, const float *from, ptrdiff_t count, const apn_rescaling *how);
} apn_dynamic_kernels;

#endif
