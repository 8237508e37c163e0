/* Replaces each byte by its entry in a table. */
#include "kernels/cpu/tier.h"

void APN_TIER(apn_look_up)(uint8_t *to, const uint8_t *from, ptrdiff_t count,
                           const uint8_t *entries)
{
    for (ptrdiff_t i = 0; i < count; i++) {
        to[i] = entries[from[i]];
    }
}
