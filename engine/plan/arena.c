/* First-fit packing by lifetime, largest tenant first. */
#include "plan/arena.h"

#include "base/numbers.h"

#include <stdbool.h>
#include <stddef.h>

/* Largest-first takes quadratic time. More tenants than this are placed in the order of their use,
 * which lets those that are over be forgotten. */
enum { MOST_TO_SORT = 1024 };

/* Not qsort, which may allocate. */
static void sort_largest_first(apn_tenant *tenants, int count)
{
    for (int sorted = 1; sorted < count; sorted++) {
        apn_tenant tenant = tenants[sorted];
        int place = sorted;
        for (; place > 0 && tenants[place - 1].bytes < tenant.bytes; place--) {
            tenants[place] = tenants[place - 1];
        }
        tenants[place] = tenant;
    }
}

/* `placed` is a list in the order of the offsets. */
static uint64_t lowest_gap(apn_tenant **placed, const apn_tenant *tenant, bool forget_past)
{
    uint64_t offset = 0;
    while (*placed) {
        apn_tenant *other = *placed;
        if (forget_past && other->last < tenant->first) {
            *placed = other->next;
            continue;
        }
        if (other->first <= tenant->last && tenant->first <= other->last) {
            if (offset + tenant->bytes <= *other->offset) {
                break;
            }
            offset = APN_MAX(offset, *other->offset + other->bytes);
        }
        placed = &other->next;
    }
    return offset;
}

uint64_t apn_arena_pack(apn_tenant *tenants, int count, uint64_t alignment)
{
    bool in_order_of_use = count > MOST_TO_SORT;
    if (!in_order_of_use) {
        sort_largest_first(tenants, count);
    }

    uint64_t size = 0;
    apn_tenant *placed = NULL;
    for (apn_tenant *tenant = tenants; tenant < tenants + count; tenant++) {
        tenant->bytes = APN_ROUND_UP(tenant->bytes, alignment);
        *tenant->offset = lowest_gap(&placed, tenant, in_order_of_use);
        size = APN_MAX(size, *tenant->offset + tenant->bytes);

        apn_tenant **link = &placed;
        while (*link && *(*link)->offset < *tenant->offset) {
            link = &(*link)->next;
        }
        tenant->next = *link;
        *link = tenant;
    }
    return size;
}
