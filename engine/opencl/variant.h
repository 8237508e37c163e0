/* The closed set of programs, and the style by which a device picks among them. */
#ifndef APN_VARIANT_H
#define APN_VARIANT_H

#include "opencl/gpu.h"

/* Each is a file in kernels/opencl with one kernel of the same name. After its output, the kernel
 * takes so many inputs, and then perhaps an extra buffer that its file describes. */
#define APN_SOURCES(X)                                                                             \
    X(APN_SOURCE_CONVOLVE, convolve, 2, true)                                                      \
    X(APN_SOURCE_POINTWISE, pointwise, 2, false)                                                   \
    X(APN_SOURCE_TRANSPOSED, transposed, 2, true)                                                  \
    X(APN_SOURCE_CONNECTED, connected, 2, false)                                                   \
    X(APN_SOURCE_DEPTHWISE, depthwise, 2, false)                                                   \
    X(APN_SOURCE_POINTWISE_DEPTHWISE, pointwise_depthwise, 1, true)                                \
    X(APN_SOURCE_DEPTHWISE_POINTWISE, depthwise_pointwise, 2, true)                                \
    X(APN_SOURCE_POOL, pool, 1, false)                                                             \
    X(APN_SOURCE_GLOBAL_POOL, global_pool, 1, false)                                               \
    X(APN_SOURCE_ELEMENTWISE, elementwise, 2, false)                                               \
    X(APN_SOURCE_RESIZE, resize, 2, true)                                                          \
    X(APN_SOURCE_PAD, pad, 1, false)                                                               \
    X(APN_SOURCE_CHANNELS, channels, APN_LAYER_INPUTS, false)                                      \
    X(APN_SOURCE_LRN, lrn, 1, false)                                                               \
    X(APN_SOURCE_SOFTMAX, softmax, 1, false)                                                       \
    X(APN_SOURCE_LAYER_NORM, layer_norm, 1, false)

#define APN_SOURCE_VALUE(value, name, inputs, extra) value,
typedef enum apn_source { APN_SOURCES(APN_SOURCE_VALUE) APN_SOURCE_COUNT } apn_source;
#undef APN_SOURCE_VALUE

typedef struct apn_signature {
    const char *name;
    int inputs;
    bool has_extra;
} apn_signature;

/* A program: a source and the defines that kernels/opencl/common.cl lists. It has no padding, so
 * memcmp compares two. */
typedef struct apn_variant {
    int source;
    int local; /* 0: there is no such program */
    int pixels, channels;
    int serial, constant, narrow;
    int stem, slide, pooled; /* each belongs to one source */
} apn_variant;

const apn_signature *apn_variant_signature(const apn_variant *variant);

typedef struct apn_build_options {
    char text[192];
} apn_build_options;
apn_build_options apn_variant_options(const apn_variant *variant);

/* The kinds of layer that have a choice of tiles. */
typedef enum apn_tuned {
    APN_TUNED_DENSE,
    APN_TUNED_POINTWISE,
    APN_TUNED_STEM,
    APN_TUNED_DEPTHWISE,
    APN_TUNED_POOL, /* and the other layers that treat each channel alone */
    APN_TUNED_COUNT
} apn_tuned;

enum { APN_TILE_CHOICES = 4, APN_WAVEFRONT = 64, APN_LARGEST_PATCH = 256 };

/* Intel's compiler falls back to eight lanes when sixteen would run out of registers. */
enum { APN_INTEL_LANES = 16 };

typedef struct apn_gpu_tile {
    const char *name;
    int pixels, channels;
} apn_gpu_tile;

/* All that recipes depend on in a device and its options. */
typedef struct apn_style {
    bool serial; /* work-items run one after another, each on SIMD registers, as on PoCL */
    bool half;   /* a tensor of floats may hold halves instead */
    int local;   /* work-items in a group: a power of two, up to APN_WAVEFRONT */

    /* The same for a group that keeps a patch of pixels in local memory, up to APN_LARGEST_PATCH.
     * Below APN_WAVEFRONT, convolutions are not fused. */
    int patch;

    int least_lanes;       /* a program that runs fewer in lockstep is short of registers */
    size_t constant_bytes; /* that a kernel may have in constant memory */

    int tiles[APN_TUNED_COUNT];
    bool clblast_pointwise, clblast_connected;
} apn_style;

/* The style to start from, for a device with these limits. */
apn_style apn_style_within(bool serial, size_t largest_group, uint64_t local_bytes,
                           uint64_t constant_bytes);

/* That of a GPU such as Kalindi. */
apn_style apn_usual_style(void);

/* NULL past the last choice. The first is the default, and on a GPU no later one has more sums. */
const apn_gpu_tile *apn_tile_choice(const apn_style *style, apn_tuned tuned, int choice);

static inline const apn_gpu_tile *apn_chosen_tile(const apn_style *style, apn_tuned tuned)
{
    return apn_tile_choice(style, tuned, style->tiles[tuned]);
}

#endif
