/* Gathers one tier's kernels into a table. Each feature overwrites those that it improves. */
#include "kernels/cpu/byte_product.h"
#include "kernels/cpu/tier.h"

#include "kernels/cpu/bytes.h"
#include "kernels/cpu/dynamic.h"

extern const apn_byte_products APN_TIER(apn_byte_products), APN_TIER(apn_byte_products_dot);
extern const apn_byte_products APN_TIER(apn_word_products_dot);
extern const apn_byte_transforms APN_TIER(apn_byte_transforms);
extern const apn_dynamic_kernels APN_TIER(apn_dynamic);
extern const apn_requantizers APN_TIER(apn_requantizers);

#define ENTRY(type, name) .name = APN_TIER(apn_##name),

#define BYTE_ENTRY(type, name) .name = APN_TIER(apn_byte_##name),
static const apn_byte_kernels byte_kernels = {APN_BYTE_KERNELS(BYTE_ENTRY)};

void APN_TIER(apn_fill)(apn_kernels *kernels, unsigned features)
{
    *kernels = (apn_kernels){.lanes = LANES,
                             .byte_lanes = BYTE_LANES,
                             .bytes = &byte_kernels,
                             .byte_depthwise = &APN_TIER(apn_byte_depthwise),
                             .dynamic = &APN_TIER(apn_dynamic),
                             .vectors = PRODUCT_VECTORS,
                             .products = &APN_TIER(apn_products),
                             .byte_products = &APN_TIER(apn_byte_products),
                             .requantizers = &APN_TIER(apn_requantizers),
                             APN_KERNELS(ENTRY)};

#if HAS_WORD_PRODUCTS
    kernels->word_products = kernels->byte_products;
    kernels->byte_transforms = &APN_TIER(apn_byte_transforms);
#endif
#if TIER_FEATURES & APN_FEATURE_F16C
    if (features & APN_FEATURE_F16C) {
        kernels->to_halves = APN_TIER(apn_to_halves_f16c);
        kernels->from_halves = APN_TIER(apn_from_halves_f16c);
    }
#endif
#if TIER_DOT_FEATURE
    if (features & TIER_DOT_FEATURE) {
        kernels->byte_products = &APN_TIER(apn_byte_products_dot);
#if HAS_WORD_PRODUCTS
        kernels->word_products = &APN_TIER(apn_word_products_dot);
#endif
    }
#endif
#if TIER_FEATURES & APN_FEATURE_VBMI
    if (features & APN_FEATURE_VBMI) {
        kernels->look_up = APN_TIER(apn_look_up_vbmi);
    }
#endif
#if TIER_DOT_FEATURE
    if (features & TIER_DOT_FEATURE) {
        kernels->byte_depthwise = &APN_TIER(apn_byte_depthwise_dot);
    }
#endif
    (void)features;
}
