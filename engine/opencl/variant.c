/* The programs' names, build options and tiles. */
#include "opencl/variant.h"

#include "base/numbers.h"

#include <assert.h>
#include <stdio.h>

#define SIGNATURE(value, name, inputs, extra) {#name, inputs, extra},
static const apn_signature signatures[] = {APN_SOURCES(SIGNATURE)};

#define TILE(name, pixels, channels)                                                               \
    {                                                                                              \
        name " " #pixels "x" #channels, pixels, channels                                           \
    }

/* Four waves fit a Kalindi SIMD at 64 registers each, which bounds a tile to about 32 sums. Wide
 * tiles come first, as each channel-last load of a wavefront touches 64 cache lines. Intel and
 * Mali have room for 16 sums, and V3D for 8. */
static const apn_gpu_tile lockstep_tiles[APN_TUNED_COUNT][APN_TILE_CHOICES] = {
    {TILE("convolve", 2, 16), TILE("convolve", 1, 16), TILE("convolve", 2, 8),
     TILE("convolve", 1, 8)},
    {TILE("pointwise", 2, 16), TILE("pointwise", 1, 16), TILE("pointwise", 2, 8),
     TILE("pointwise", 1, 8)},
    {TILE("stem", 2, 16), TILE("stem", 1, 16), TILE("stem", 2, 8), TILE("stem", 1, 8)},
    {TILE("depthwise", 2, 4), TILE("depthwise", 1, 4)},
    {TILE("pool", 1, 4), TILE("pool", 1, 8)},
};

/* For 32, 16 and 16 SIMD registers of 16, 8 and 4 floats. */
static const apn_gpu_tile serial_tiles[APN_TUNED_COUNT][APN_TILE_CHOICES] = {
    {TILE("convolve", 6, 16), TILE("convolve", 4, 16), TILE("convolve", 4, 8)},
    {TILE("pointwise", 6, 16), TILE("pointwise", 4, 16), TILE("pointwise", 4, 8)},
    {TILE("stem", 4, 16), TILE("stem", 4, 8)},
    {TILE("depthwise", 4, 16), TILE("depthwise", 4, 8)},
    {TILE("pool", 1, 256), TILE("pool", 1, 16)},
};

const apn_signature *apn_variant_signature(const apn_variant *variant)
{
    assert(variant->source >= 0 && variant->source < APN_SOURCE_COUNT);
    return &signatures[variant->source];
}

/* Without -w, PoCL prints a count of warnings about wide vectors on the program's own output. */
apn_build_options apn_variant_options(const apn_variant *variant)
{
    apn_build_options options;
    snprintf(options.text, sizeof options.text,
             "-w -cl-std=CL1.2 -cl-denorms-are-zero -DSERIAL=%d -DLOCAL=%d -DPIXELS=%d "
             "-DCHANNELS=%d -DCONSTANT=%d -DNARROW=%d -DSTEM=%d -DSLIDE=%d -DPOOLED=%d",
             variant->serial, variant->local, variant->pixels, variant->channels, variant->constant,
             variant->narrow, variant->stem, variant->slide, variant->pooled);
    return options;
}

apn_style apn_style_within(bool serial, size_t largest_group, uint64_t local_bytes,
                           uint64_t constant_bytes)
{
    enum { WIDEST_PIXEL_BYTES = 16 * sizeof(float) };
    assert(largest_group > 0);

    /* A serial device gains nothing from constant memory, and its cache does what fusing would.
     * The embedded profile may have too little constant memory to be worth more programs. */
    bool uses_constants = !serial && constant_bytes >= 64 << 10;
    apn_style style = {
        .serial = serial,
        .local = APN_WAVEFRONT,
        .patch = serial ? 0 : APN_LARGEST_PATCH,
        .constant_bytes = uses_constants ? (size_t)APN_MIN(constant_bytes, SIZE_MAX) : 0,
    };

    uint64_t largest = APN_MIN(largest_group, APN_MAX(local_bytes / WIDEST_PIXEL_BYTES, 1));
    while ((uint64_t)style.local > largest) {
        style.local /= 2;
    }
    while ((uint64_t)style.patch > largest) {
        style.patch /= 2;
    }
    return style;
}

apn_style apn_usual_style(void)
{
    return apn_style_within(false, 256, 32 << 10, 64 << 20);
}

const apn_gpu_tile *apn_tile_choice(const apn_style *style, apn_tuned tuned, int choice)
{
    if (choice < 0 || choice >= APN_TILE_CHOICES) {
        return NULL;
    }

    const apn_gpu_tile *tile = &(style->serial ? serial_tiles : lockstep_tiles)[tuned][choice];
    return tile->name ? tile : NULL;
}
