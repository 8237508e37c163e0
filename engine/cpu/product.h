/* Choosing among the product kernels, for direct convolution and Winograd's method alike. */
#ifndef APN_CPU_PRODUCT_H
#define APN_CPU_PRODUCT_H

#include "cpu/method.h"

/* The input and output channels of one group. */
static inline int apn_group_depth(const apn_layer *layer)
{
    return layer->groups == 1 ? layer->input_channels[0] : layer->input_channels[0] / layer->groups;
}

static inline int apn_group_channels(const apn_layer *layer)
{
    return layer->groups == 1 ? layer->channels : layer->channels / layer->groups;
}

/* Gives the choice the name and the family of a product for this layer. */
void apn_name_product(const apn_layer *layer, const apn_geometry *geometry, bool bytes,
                      apn_choice *choice);

/* Shifts, since the tiers' lane counts are powers of two and dividing is slow on small cores. */
static inline int apn_vectors_for(const apn_kernels *kernels, int channels)
{
    return (channels + kernels->lanes - 1) >> __builtin_ctz(kernels->lanes);
}

static inline int apn_whole_vectors(const apn_kernels *kernels, int channels)
{
    return (channels + kernels->lanes - 1) & -kernels->lanes;
}

static inline apn_product_kernel *apn_product_for(const apn_kernels *kernels, int height,
                                                  int vectors)
{
    return (*kernels->products)[height - 1][vectors - 1];
}

/* The height of the shortest tile that holds `pixels`, which are no more than a full tile's. */
static inline int apn_tile_height(const apn_cpu_layer *prepared, int pixels)
{
    int vectors = apn_vectors_for(prepared->kernels, prepared->panel);
    while (!apn_product_for(prepared->kernels, pixels, vectors)) {
        pixels++;
    }
    return pixels;
}

/* The pixels that are computed in place of `pixels`. Short tiles wait on their weights, and so
 * count as half a full one at least. */
static inline double apn_tiled_pixels(const apn_cpu_layer *prepared, double pixels)
{
    if (pixels > 16 * prepared->height) {
        return pixels;
    }
    int rest = (int)pixels % prepared->height;
    int last = rest ? APN_MAX(apn_tile_height(prepared, rest), prepared->height / 2) : 0;
    return pixels - rest + last;
}

/* The same as apn_band_lanes, where the packed weights reach that far. */
static inline apn_span apn_band_vectors(const apn_cpu_layer *prepared, const apn_band *band)
{
    return prepared->kernels->lanes >= 4 ? apn_band_lanes(band, prepared->layer->channels)
                                         : band->channels;
}

/* Threads divide the channels at whole panels or groups, and whole cache lines. */
static inline int apn_channel_step(const apn_cpu_layer *prepared)
{
    int unit = prepared->layer->groups == 1 ? prepared->panel : apn_group_channels(prepared->layer);
    return APN_ROUND_UP(APN_MAX_LANES, unit);
}

#endif
