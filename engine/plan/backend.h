/* The backend table: all that the planner knows about a processor. */
#ifndef APN_BACKEND_H
#define APN_BACKEND_H

#include "graph/layer.h"

enum { APN_LONGEST_SEQUENCE = 3 };

/* Neighbouring layers, each but the last read only by the next and only once: a piece of a chain
 * that a backend may compute in one go, without storing what lies between. Its own inputs are the
 * first layer's and then each later layer's others, at most APN_LAYER_INPUTS in all. */
typedef struct apn_sequence {
    int count;
    const apn_layer *layers[APN_LONGEST_SEQUENCE];
    int carried[APN_LONGEST_SEQUENCE]; /* which of its inputs a later layer gets from the last */
    const apn_geometry *geometries[APN_LONGEST_SEQUENCE]; /* not needed for preparing */
} apn_sequence;

static inline apn_sequence apn_lone_layer(const apn_layer *layer, const apn_geometry *geometry)
{
    return (apn_sequence){.count = 1, .layers = {layer}, .geometries = {geometry}};
}

/* Kernels of one family get through their operations at about the same rate. These are the
 * families that both processors have. */
#define APN_FAMILIES(X)                                                                            \
    X(APN_FAMILY_GENERAL, "general")                                                               \
    X(APN_FAMILY_DENSE_3X3, "dense3x3")                                                            \
    X(APN_FAMILY_POINTWISE, "pointwise")                                                           \
    X(APN_FAMILY_STEM, "stem")                                                                     \
    X(APN_FAMILY_DEPTHWISE, "depthwise")                                                           \
    X(APN_FAMILY_CONNECTED, "connected")                                                           \
    X(APN_FAMILY_POOL, "pool")                                                                     \
    X(APN_FAMILY_ELEMENTWISE, "elementwise")                                                       \
    X(APN_FAMILY_NORMALIZE, "normalize")

#define APN_FAMILY_VALUE(value, name) value,
typedef enum apn_family {
    APN_FAMILIES(APN_FAMILY_VALUE)
        APN_FAMILY_FUSED, /* the GPU's: convolutions joined through local memory */
    APN_FAMILY_SAMPLE,    /* the CPU's */
    APN_FAMILY_COUNT,
    APN_COMMON_FAMILIES = APN_FAMILY_FUSED
} apn_family;
#undef APN_FAMILY_VALUE

/* The kernel that a backend takes for a sequence at one size. */
typedef struct apn_choice {
    const char *kernel; /* a static name for reports */
    int variant;        /* the backend's own */
    apn_family family;
    apn_element element; /* the narrowest that it stores or loads, which has its own rate */

    /* The whole sequence's work, such that time is proportional to it within the family: two for a
     * multiply-add, one for any other operation on an element, counted as the kernel really does
     * them, with the waste in part-filled tiles and an allowance for loading and storing. */
    double operations;

    size_t weight_bytes; /* read by each call that covers all channels */

    /* For the GPU only: the first input may be in any number format, as a frame's can be. */
    bool reads_any_format;

    /* Any band gives the right result; these say which are efficient. For the CPU only. */
    int row_step;         /* bands should be multiples of so many rows, such as a Winograd tile */
    int call_pixels;      /* and hold about so many pixels, over all their rows and images */
    int channel_step;     /* channels divide at multiples of this, and only there; 0: not at all */
    size_t scratch_bytes; /* for each call, whatever its band */
} apn_choice;

typedef struct apn_backend {
    /* Pure and constant-time. `prepared` is what the backend made of the sequence when the model
     * was opened. For the GPU it may be NULL, to plan for a device that is not here. The answer is
     * false if no one kernel computes this sequence at this size. The CPU has one for every lone
     * layer, and is offered no others: rings already keep its chains in the cache. */
    bool (*choose)(const void *prepared, const apn_sequence *sequence, apn_choice *choice);
} apn_backend;

#endif
