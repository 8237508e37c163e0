/* Packing tensors and workspaces of known lifetime, the tenants, into one piece of memory. */
#ifndef APN_ARENA_H
#define APN_ARENA_H

#include <stdint.h>

typedef struct apn_tenant {
    uint64_t bytes;
    int first, last;  /* the steps during which it is in use */
    uint64_t *offset; /* receives its place */
    struct apn_tenant *next;
} apn_tenant;

/* Places the tenants, which come in the order of `first` and are reordered, so that none overlap
 * while in use. Sizes are rounded up to `alignment`. Returns the arena's size. */
uint64_t apn_arena_pack(apn_tenant *tenants, int count, uint64_t alignment);

#endif
