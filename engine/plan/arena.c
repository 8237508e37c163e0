/* First-fit packing by lifetime, largest tenant first. */
#include "plan/arena.h"

#include "base/numbers.h"

#include <stdbool.h>
#include <stddef.h>

/* Largest-first takes quadratic time. More tenants than this are placed in the order of their use,
 * which lets those that are over be forgotten. */
enum { MOST_TO_SORT = 1024 };

/* So does first-fit, if many are in use at once. Beyond this many, the lowest keeps its place for
 * good, and is forgotten too. */
enum { MOST_TO_REMEMBER = 128 };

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

/* The tenants that later ones must avoid, in the order of their offsets. */
typedef struct occupancy {
    apn_tenant *lowest;
    uint64_t floor; /* nothing more is placed below this */
} occupancy;

static void forget(occupancy *arena, int now)
{
    int count = 0;
    for (apn_tenant **link = &arena->lowest; *link;) {
        if ((*link)->last < now) {
            *link = (*link)->next;
        } else {
            link = &(*link)->next;
            count++;
        }
    }

    if (count > MOST_TO_REMEMBER) {
        arena->floor = APN_MAX(arena->floor, *arena->lowest->offset + arena->lowest->bytes);
        arena->lowest = arena->lowest->next;
    }
}

static uint64_t lowest_gap(const occupancy *arena, const apn_tenant *tenant)
{
    uint64_t offset = arena->floor;
    for (const apn_tenant *other = arena->lowest; other; other = other->next) {
        if (other->first <= tenant->last && tenant->first <= other->last) {
            if (offset + tenant->bytes <= *other->offset) {
                break;
            }
            offset = APN_MAX(offset, *other->offset + other->bytes);
        }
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
    occupancy arena = {0};
    for (apn_tenant *tenant = tenants; tenant < tenants + count; tenant++) {
        if (in_order_of_use) {
            forget(&arena, tenant->first);
        }
        tenant->bytes = APN_ROUND_UP(tenant->bytes, alignment);
        *tenant->offset = lowest_gap(&arena, tenant);
        size = APN_MAX(size, *tenant->offset + tenant->bytes);

        apn_tenant **link = &arena.lowest;
        while (*link && *(*link)->offset < *tenant->offset) {
            link = &(*link)->next;
        }
        tenant->next = *link;
        *link = tenant;
    }
    return size;
}
