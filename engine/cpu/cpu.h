/* The CPU backend: picks microkernels, packs weights and runs bands. */
#ifndef APN_CPU_H
#define APN_CPU_H

#include "plan/backend.h"

#include <assert.h>

/* A window on an image tensor, as a table of row pointers. A kernel cannot tell a whole tensor from
 * a ring or from two segments: rows are never assumed to follow each other in memory. Pixels in a
 * row are APN_PIXEL_STRIDE(channels) elements apart. A row may be read, but not written, for
 * APN_SLACK bytes past its end. Padding rows are not in the table. */
typedef struct apn_rows {
    void *const *table;
    apn_number_format format;
    int first; /* the first row in the window */
    int count; /* rows for each image */
} apn_rows;

/* The table from a row on. `image` counts from the band's first. An input that is broadcast over
 * images is repeated. */
static inline void *const *apn_any_rows(const apn_rows *rows, int image, int y)
{
    assert(image >= 0 && y >= rows->first && y < rows->first + rows->count);
    return rows->table + image * rows->count + (y - rows->first);
}

static inline void *apn_any_row(const apn_rows *rows, int image, int y)
{
    return *apn_any_rows(rows, image, y);
}

static inline float *apn_row(const apn_rows *rows, int image, int y)
{
    assert(rows->format.element == APN_FLOAT32);
    return apn_any_row(rows, image, y);
}

/* For a kernel that takes several rows of floats. */
static inline float *const *apn_float_rows(const apn_rows *rows, int image, int y)
{
    assert(rows->format.element == APN_FLOAT32);
    return (float *const *)apn_any_rows(rows, image, y);
}

/* A layer's packed weights and kernels. Immutable, so threads and runners share it. */
typedef struct apn_cpu_layer apn_cpu_layer;

/* A unit of work: the same output rows and channels of some images. Each input's window holds what
 * apn_layer_rows gives for those rows, and no more. The output overlaps no input. */
typedef struct apn_band {
    apn_span images, rows, channels;
    apn_rows input[APN_LAYER_INPUTS];
    apn_rows output;
    void *plain; /* the whole plain tensor that FROM_PLAIN reads or TO_PLAIN writes: no slack */
    int plain_column; /* FROM_PLAIN and SAMPLE: where a narrowed output starts in a whole row */
    void *scratch;    /* choice.scratch_bytes, aligned to APN_ALIGNMENT, with any contents */
    const apn_cpu_layer *next; /* a hint: the layer whose weights are needed soon; or NULL */
} apn_band;

extern const apn_backend apn_cpu_backend;

/* Replaces APUNN_ISA_AUTO by the best tier, and refuses one that this CPU or build lacks. */
apunn_status apn_cpu_resolve(apunn_isa *isa);

/* `layer` outlives the result. */
apunn_status apn_cpu_prepare(apunn_isa isa, const apn_layer *layer, apn_cpu_layer **prepared);
void apn_cpu_release(apn_cpu_layer *prepared);

/* Never allocates, threads or fails. */
void apn_cpu_run(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                 const apn_choice *choice, const apn_band *band);

#endif
