/* The backend table: all that the planner knows about a processor. */
#ifndef APN_BACKEND_H
#define APN_BACKEND_H

#include "graph/layer.h"

/* Kernels of one family get through their operations at about the same rate. */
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
typedef enum apn_family { APN_FAMILIES(APN_FAMILY_VALUE) APN_FAMILY_COUNT } apn_family;
#undef APN_FAMILY_VALUE

/* The kernel that a backend takes for a layer at one size. */
typedef struct apn_choice {
    const char *kernel; /* a static name for reports */
    int variant;        /* the backend's own */
    apn_family family;

    /* The whole layer's work, such that time is proportional to it within the family: two for a
     * multiply-add, one for any other operation on an element, counted as the kernel really does
     * them, with the waste in part-filled tiles and an allowance for loading and storing. */
    double operations;

    /* Any band gives the right result; these say which are efficient. For the CPU only. */
    int row_step;         /* bands should be multiples of so many rows, such as a Winograd tile */
    int call_pixels;      /* and hold about so many pixels, over all their rows and images */
    int channel_step;     /* channels divide at multiples of this, and only there; 0: not at all */
    size_t weight_bytes;  /* read by each call that covers all channels */
    size_t scratch_bytes; /* for each call, whatever its band */
} apn_choice;

typedef struct apn_backend {
    /* Pure and constant-time. `prepared` is what the backend made of the layer when the model was
     * opened. For the GPU it may be NULL, to plan for a device that is not here; the answer is
     * false if there is no kernel for this layer at this size. The CPU always has one. */
    bool (*choose)(const void *prepared, const apn_layer *layer, const apn_geometry *geometry,
                   apn_choice *choice);
} apn_backend;

#endif
