/* What the CPU backend's files share: a prepared layer, and the methods that run each kind. */
#ifndef APN_CPU_METHOD_H
#define APN_CPU_METHOD_H

#include "base/memory.h"
#include "base/numbers.h"
#include "cpu/cpu.h"
#include "kernels/cpu/kernels.h"

/* One way to compute a layer. `choose` is given a choice of one row, with no scratch. */
typedef struct apn_method {
    apunn_status (*prepare)(apn_cpu_layer *prepared); /* or NULL */
    void (*choose)(const apn_cpu_layer *prepared, const apn_geometry *geometry, apn_choice *choice);
    void (*run)(const apn_cpu_layer *prepared, const apn_geometry *geometry, const apn_band *band);
} apn_method;

extern const apn_method apn_method_direct, apn_method_dense, apn_method_winograd,
    apn_method_depthwise, apn_method_pool, apn_method_global_pool, apn_method_scale,
    apn_method_binary, apn_method_normalize, apn_method_layer_norm, apn_method_from_plain,
    apn_method_to_plain, apn_method_channels, apn_method_pad, apn_method_resize, apn_method_convert,
    apn_method_sample, apn_method_byte_product, apn_method_byte_winograd, apn_method_widened,
    apn_method_widened_winograd;

extern const apn_method apn_method_byte_depthwise, apn_method_byte_pool, apn_method_table,
    apn_method_byte_scale, apn_method_byte_binary, apn_method_byte_channels, apn_method_byte_plain;

extern const apn_method apn_method_range, apn_method_steps, apn_method_rescale;

enum { APN_MOST_METHODS = 2 };

enum { APN_MOST_ALLOCATIONS = 12 };

struct apn_cpu_layer {
    const apn_layer *layer;
    const apn_kernels *kernels;
    const apn_method *methods[APN_MOST_METHODS]; /* a choice's variant is an index into these */
    void *allocations[APN_MOST_ALLOCATIONS];
    int allocation_count;

    apn_finish finish;
    bool activate_after; /* the activation is too costly for `finish`: floats take another pass */

    const float *weights; /* packed */
    size_t weight_bytes;
    const float *zeros;

    /* Products: the output channels of a panel, and the pixels of a full tile. */
    int panel, height;
    const float *transformed; /* Winograd's filters; NULL if each call transforms them */

    int depth; /* input channels of a group */
    apn_depthwise_kernel *sliding;
    const int32_t *sources, *lanes; /* see apn_depthwise */

    const struct apn_move *moves;
    int move_count;

    const struct apn_byte_filter *byte_filter;
    const uint8_t *word_filters; /* Winograd's, for bytes */

    apn_byte_range range;   /* what the activation lets through, of the bytes that are rounded */
    const uint8_t *entries; /* see apn_tabulate */
    const struct apn_braid_plan *braid_plan;
    apn_cpu_layer *twin; /* the same layer in floats, for the widened methods */
};

apunn_status apn_cpu_prepare_with(const apn_kernels *kernels, const apn_layer *layer,
                                  apn_cpu_layer **prepared);

/* What one of the layer's methods offers, with the cost of a pass for the activation. */
void apn_cpu_choose_method(const apn_cpu_layer *prepared, const apn_geometry *geometry, int variant,
                           apn_choice *choice);

/* Memory that lasts as long as `prepared`, not cleared. NULL means APUNN_ERROR_MEMORY. */
void *apn_cpu_alloc(apn_cpu_layer *prepared, size_t count, size_t size);

/* A copy of `count` values, or else of `fill`, that can be read in whole vectors. */
const float *apn_cpu_floats(apn_cpu_layer *prepared, const float *values, size_t count, float fill);

/* Whether these methods can compute the layer, and are worth preparing. */
bool apn_dense_suits(const apn_layer *layer);
bool apn_depthwise_suits(const apn_layer *layer, const apn_kernels *kernels);
bool apn_winograd_suits(const apn_layer *layer, const apn_kernels *kernels);

/* Sets the methods of a layer that apn_byte_product_suits. `winograd`: that suits its float twin.
 */
void apn_pick_byte_products(apn_cpu_layer *prepared, bool winograd);

/* The same for layers with bytes. */
bool apn_byte_product_suits(const apn_layer *layer);
bool apn_byte_depthwise_suits(const apn_layer *layer);
bool apn_byte_pool_suits(const apn_layer *layer);
bool apn_table_suits(const apn_layer *layer);
bool apn_byte_scale_suits(const apn_layer *layer);
bool apn_byte_binary_suits(const apn_layer *layer);
bool apn_byte_channels_suits(const apn_layer *layer);
bool apn_byte_plain_suits(const apn_layer *layer);
bool apn_byte_pad_suits(const apn_layer *layer);
bool apn_byte_resize_suits(const apn_layer *layer);

/* The kernel that stores floats as another element. */
static inline apn_narrow_kernel *apn_narrowing(const apn_kernels *kernels, apn_element element)
{
    assert(element == APN_UINT8 || element == APN_FLOAT16);
    return element == APN_UINT8 ? kernels->to_bytes : kernels->to_halves;
}

static inline uint8_t *apn_byte_row(const apn_rows *rows, int image, int y)
{
    assert(rows->format.element == APN_UINT8);
    return apn_any_row(rows, image, y);
}

/* The format in which a result is rounded to a byte, before any table is looked up. */
static inline apn_number_format apn_rounding_format(const apn_layer *layer)
{
    return layer->table ? layer->table->format : layer->format;
}

/* The band's channels, with the lanes that pad the last one: whole quads are cheaper to store. */
static inline apn_span apn_band_lanes(const apn_band *band, int channels)
{
    int end = band->channels.end;
    return (apn_span){band->channels.begin, end == channels ? APN_PIXEL_STRIDE(end) : end};
}

static inline int apn_span_length(apn_span span)
{
    return span.end - span.begin;
}

/* The band's lanes in one row, as stretches of consecutive elements. */
typedef struct apn_stretches {
    ptrdiff_t first, length, step;
    int count;
} apn_stretches;

static inline apn_stretches apn_band_stretches(const apn_band *band, int channels, int width)
{
    ptrdiff_t stride = APN_PIXEL_STRIDE(channels);
    ptrdiff_t length = apn_span_length(apn_band_lanes(band, channels));
    return length == stride ? (apn_stretches){0, stride * width, 0, 1}
                            : (apn_stretches){band->channels.begin, length, stride, width};
}

static inline ptrdiff_t apn_row_elements(const apn_extent *extent)
{
    return (ptrdiff_t)extent->width * APN_PIXEL_STRIDE(extent->channels);
}

static inline double apn_extent_pixels(const apn_extent *extent)
{
    return (double)extent->images * extent->height * extent->width;
}

static inline double apn_extent_elements(const apn_extent *extent)
{
    return apn_extent_pixels(extent) * APN_PIXEL_STRIDE(extent->channels);
}

/* The output's elements, counting each lane of a part-filled vector. */
static inline double apn_output_lanes(const apn_cpu_layer *prepared, const apn_geometry *geometry)
{
    int lanes = prepared->kernels->lanes;
    return apn_extent_pixels(&geometry->output) *
           ((geometry->output.channels + lanes - 1) & -lanes);
}

/* Visits the band's rows; `image` counts from its first. */
#define APN_EACH_ROW(band, image, y)                                                               \
    for (int(image) = 0; (image) < apn_span_length((band)->images); (image)++)                     \
        for (int(y) = (band)->rows.begin; (y) < (band)->rows.end; (y)++)

#endif
