/* Gathers one tier's kernels into a table. Each feature overwrites those that it improves. */
#include "kernels/cpu/byte_product.h"
#include "kernels/cpu/tier.h"

extern const apn_byte_products APN_TIER(apn_byte_products), APN_TIER(apn_byte_products_dot);
extern const apn_requantizers APN_TIER(apn_requantizers);

#define ENTRY(type, name) .name = APN_TIER(apn_##name),

void APN_TIER(apn_fill)(apn_kernels *kernels, unsigned features)
{
    *kernels = (apn_kernels){.lanes = LANES,
                             .byte_lanes = BYTE_LANES,
                             .vectors = PRODUCT_VECTORS,
                             .products = &APN_TIER(apn_products),
                             .byte_products = &APN_TIER(apn_byte_products),
                             .requantizers = &APN_TIER(apn_requantizers),
                             APN_KERNELS(ENTRY)};

#if TIER_FEATURES & APN_FEATURE_F16C
    if (features & APN_FEATURE_F16C) {
        kernels->to_halves = APN_TIER(apn_to_halves_f16c);
        kernels->from_halves = APN_TIER(apn_from_halves_f16c);
    }
#endif
#if TIER_DOT_FEATURE
    if (features & TIER_DOT_FEATURE) {
        kernels->byte_products = &APN_TIER(apn_byte_products_dot);
    }
#endif
    (void)features;
}
