/* Which programs serve a layer, how its constants are packed and how a band becomes a launch.
 * Nothing here calls OpenCL, so a plan can be made for a device that is not present. */
#ifndef APN_RECIPE_H
#define APN_RECIPE_H

#include "kernels/opencl/arguments.h"
#include "opencl/gpu.h"

/* Each is a file in kernels/opencl with one kernel of the same name, and its number of inputs. */
#define APN_SOURCES(X)                                                                             \
    X(APN_SOURCE_CONVOLVE, convolve, 2)                                                            \
    X(APN_SOURCE_POINTWISE, pointwise, 2)                                                          \
    X(APN_SOURCE_TRANSPOSED, transposed, 2)                                                        \
    X(APN_SOURCE_CONNECTED, connected, 2)                                                          \
    X(APN_SOURCE_DEPTHWISE, depthwise, 2)                                                          \
    X(APN_SOURCE_POOL, pool, 1)                                                                    \
    X(APN_SOURCE_GLOBAL_POOL, global_pool, 1)                                                      \
    X(APN_SOURCE_ELEMENTWISE, elementwise, 2)                                                      \
    X(APN_SOURCE_RESIZE, resize, 1)                                                                \
    X(APN_SOURCE_PAD, pad, 1)                                                                      \
    X(APN_SOURCE_CHANNELS, channels, APN_LAYER_INPUTS)                                             \
    X(APN_SOURCE_LRN, lrn, 1)                                                                      \
    X(APN_SOURCE_SOFTMAX, softmax, 1)

#define APN_SOURCE_VALUE(value, name, inputs) value,
typedef enum apn_source { APN_SOURCES(APN_SOURCE_VALUE) APN_SOURCE_COUNT } apn_source;
#undef APN_SOURCE_VALUE

const char *apn_source_name(apn_source source);
int apn_source_inputs(apn_source source);

/* A program: a source and its defines. It has no padding, so memcmp compares two. */
typedef struct apn_variant {
    int source;
    int local; /* 0: there is no such program */
    int pixels, channels;
    int serial, stem, slide;
} apn_variant;

typedef struct apn_build_options {
    char text[128];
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

enum { APN_TILE_CHOICES = 3, APN_WAVEFRONT = 64 };

typedef struct apn_gpu_tile {
    const char *name;
    int pixels, channels;
} apn_gpu_tile;

/* All that recipes depend on in a device. */
typedef struct apn_style {
    int serial; /* work-items run one after another, each on SIMD registers, as on PoCL */
    int local;  /* a power of two, up to APN_WAVEFRONT */
    int tiles[APN_TUNED_COUNT];
    int clblast_pointwise, clblast_connected;
} apn_style;

/* NULL past the last choice. The first is the default. */
const apn_gpu_tile *apn_tile_choice(const apn_style *style, apn_tuned tuned, int choice);

/* A layer's programs, of which its size picks one. This is apn_choice's `variant`. */
typedef enum apn_form {
    APN_FORM_MAIN,
    APN_FORM_THIN,      /* one pixel to a tile, for maps too small to fill a wavefront otherwise */
    APN_FORM_CONNECTED, /* for a few images of one pixel */
    APN_FORM_COUNT
} apn_form;

typedef struct apn_recipe {
    apn_variant variants[APN_FORM_COUNT];
    const char *name;
    apn_family family;
    int lanes;    /* work-items that run in lockstep */
    bool clblast; /* CLBlast multiplies, and the main program finishes in place */

    /* What holds at every size. */
    apn_arguments arguments;
    size_t constant_count;
} apn_recipe;

/* False if the layer has no kernel. */
bool apn_recipe_make(const apn_style *style, const apn_layer *layer, apn_recipe *recipe);

/* Fills recipe->constant_count zeroed floats. */
void apn_recipe_pack(const apn_recipe *recipe, const apn_layer *layer, float *constants);

apn_divider apn_divider_for(int divisor);

/* A launch's sizes. No dimension of the grid passes APN_GRID_LIMIT, past which some GPUs refuse a
 * launch and PoCL compiles the kernel again. */
enum { APN_GRID_LIMIT = 65000 };
typedef struct apn_grid {
    size_t global[3], local[3];
} apn_grid;

void apn_recipe_launch(const apn_recipe *recipe, apn_form step, const apn_geometry *geometry,
                       const apn_gpu_band *band, apn_arguments *arguments, apn_grid *grid);

#endif
