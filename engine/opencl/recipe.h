/* Which programs serve a sequence, how its constants are packed and how a band becomes a launch.
 * Nothing here calls OpenCL, so a plan can be made for a device that is not present. */
#ifndef APN_RECIPE_H
#define APN_RECIPE_H

#include "kernels/opencl/arguments.h"
#include "opencl/variant.h"

/* A recipe's programs, of which the size picks one. This is apn_choice's `variant`. */
typedef enum apn_form {
    APN_FORM_MAIN,
    APN_FORM_THIN,      /* for maps too small to fill the main one's work-groups */
    APN_FORM_CONNECTED, /* for a few images of one pixel */
    APN_FORM_COUNT
} apn_form;

typedef enum apn_filter_layout {
    APN_FILTER_PER_CHANNEL, /* a scale or a source for each channel, if the layer has them */
    APN_FILTER_BY_TILES,    /* [tile of channels][tap][input of the tile][channel in the tile] */
    APN_FILTER_BY_TAPS,     /* depthwise: [tap][channel], with the pixel stride */
    APN_FILTER_MATRIX       /* for CLBlast, after a row of ones as the finishing kernel's scale */
} apn_filter_layout;

/* A layer's constants: its bias, its slopes, zeros that stand for padding, its table, its filter,
 * and for connected.cl the filter again as bytes. The layer, the layout and the width decide the
 * rest, so recipes that agree in those share them. */
typedef struct apn_packing {
    const apn_layer *layer;
    apn_filter_layout layout;
    int width, depth; /* of a tile */
    apn_cl_constants at;
    size_t count; /* of floats */
} apn_packing;

typedef struct apn_recipe {
    apn_variant variants[APN_FORM_COUNT];
    const char *name;
    apn_family family;
    apn_tuned tuned; /* whose tile it has */
    int lanes;       /* work-items that run in lockstep */
    bool clblast;    /* CLBlast multiplies, and the main program finishes in place */

    /* The sequence's layers that compute. Any before or after them convert, which the loads and
     * stores do anyway. */
    int first, last;
    bool swapped; /* the kernel's two inputs are the sequence's in the other order */

    /* For the kernel's constants and, where two convolutions are fused, for the first one's. */
    apn_packing packings[2];
    int packing_count;

    apn_arguments arguments; /* what holds at every size */
} apn_recipe;

/* ---- recipe.c: one layer ---- */

/* False if the layer has no kernel. */
bool apn_layer_recipe(const apn_style *style, const apn_layer *layer, apn_recipe *recipe);

bool apn_is_pointwise(const apn_layer *layer);
bool apn_is_depthwise(const apn_layer *layer);
bool apn_has_bytes(const apn_layer *layer);        /* in any of its tensors */
bool apn_may_be_connected(const apn_layer *layer); /* at some size, connected.cl can compute it */
bool apn_uses_clblast(const apn_style *style, const apn_layer *layer);

apn_divider apn_divider_for(int divisor);
apn_cl_format apn_cl_format_for(apn_number_format format);

/* What a layer's result is rounded to before it is stored or, if it is `inner`, handed on. */
apn_cl_format apn_rounding_of(const apn_layer *layer, bool inner);

/* ---- fuse.c: a sequence ---- */

/* False if no one kernel computes the sequence. */
bool apn_recipe_make(const apn_style *style, const apn_sequence *sequence, apn_recipe *recipe);

/* How pointwise_depthwise.cl divides some rows of one image into work-groups. */
typedef struct apn_blocks {
    apn_cl_pair size, count; /* of the blocks; the count is 0 if not even one pixel fits */
    double operations;       /* of them all, for one channel */
} apn_blocks;

apn_blocks apn_recipe_blocks(const apn_recipe *recipe, apn_form form, const apn_sequence *sequence,
                             int rows);

/* ---- fit.c: what the compiler allows ---- */

/* What a driver reports of a program that it has built. */
typedef struct apn_footprint {
    size_t largest_group;
    size_t lanes;
    uint64_t spilled_bytes; /* of a work-item's data, in memory instead of registers */
} apn_footprint;

typedef struct apn_examiner {
    apunn_status (*examine)(void *user, const apn_variant *variant, apn_footprint *footprint);
    void *user;
    bool main_only; /* spares building the programs for small maps, and leaves them out */
} apn_examiner;

typedef enum apn_fit {
    APN_FIT_NONE,  /* the sequence has no kernel */
    APN_FIT_TIGHT, /* even its smallest tile is short of registers */
    APN_FIT_WELL
} apn_fit;

/* Makes a recipe, shrinking the style's tile and work-groups until the compiler is content. */
apunn_status apn_recipe_fit(const apn_examiner *examiner, const apn_sequence *sequence,
                            apn_style *style, apn_recipe *recipe, apn_fit *fit);

/* Does that for a typical layer of each kind, so that a model's layers start from what fits. */
apunn_status apn_style_fit(const apn_examiner *examiner, apn_style *style);

/* ---- pack.c ---- */

apn_packing apn_packing_for(const apn_layer *layer, apn_filter_layout layout, int width);

/* The input channels that a tile of `width` output channels may meet: those of all its groups. */
int apn_tile_depth(const apn_layer *layer, int width);

/* What a launch reads of them. */
size_t apn_packing_bytes(const apn_packing *packing, apn_form form);

/* Fills packing->count zeroed floats. */
void apn_pack(const apn_packing *packing, float *constants);

/* ---- grid.c ---- */

/* A launch's sizes. No dimension of the grid passes APN_GRID_LIMIT, past which some GPUs refuse a
 * launch and PoCL compiles the kernel again. */
enum { APN_GRID_LIMIT = 65000 };
typedef struct apn_grid {
    size_t global[3], local[3];
} apn_grid;

/* The band's tensor for one of the kernel's inputs. One that is never read gets the output. */
const apn_gpu_tensor *apn_recipe_input(const apn_recipe *recipe, const apn_gpu_band *band,
                                       int input);

void apn_recipe_launch(const apn_recipe *recipe, apn_form form, const apn_sequence *sequence,
                       const apn_gpu_band *band, apn_arguments *arguments, apn_grid *grid);

#endif
