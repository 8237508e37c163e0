/* Gathers one tier's kernels into its table. */
#include "kernels/cpu/tier.h"

#define ENTRY(type, name) .name = APN_TIER(apn_##name),

const apn_kernels APN_TIER(apn_kernels) = {.lanes = LANES,
                                           .vectors = PRODUCT_VECTORS,
                                           .products = &APN_TIER(apn_products),
                                           APN_KERNELS(ENTRY)};
