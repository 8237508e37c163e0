/* First-fit packing by lifetime, largest block first. */
#include "plan/arena.h"

#include "base/numbers.h"

#include <stdbool.h>
#include <stddef.h>

/* Largest-first takes quadratic time. More blocks than this are placed in the order of their use,
 * which lets those that are over be forgotten. */
enum { MOST_TO_SORT = 1024 };

/* Not qsort, which may allocate. */
static void sort_largest_first(apn_block *blocks, int count)
{
    for (int sorted = 1; sorted < count; sorted++) {
        apn_block block = blocks[sorted];
        int place = sorted;
        for (; place > 0 && blocks[place - 1].bytes < block.bytes; place--) {
            blocks[place] = blocks[place - 1];
        }
        blocks[place] = block;
    }
}

/* `placed` is a list in the order of the offsets. */
static uint64_t lowest_gap(apn_block **placed, const apn_block *block, bool forget_past)
{
    uint64_t offset = 0;
    while (*placed) {
        apn_block *other = *placed;
        if (forget_past && other->last < block->first) {
            *placed = other->next;
            continue;
        }
        if (other->first <= block->last && block->first <= other->last) {
            if (offset + block->bytes <= *other->offset) {
                break;
            }
            offset = APN_MAX(offset, *other->offset + other->bytes);
        }
        placed = &other->next;
    }
    return offset;
}

uint64_t apn_arena_pack(apn_block *blocks, int count, uint64_t alignment)
{
    bool in_order_of_use = count > MOST_TO_SORT;
    if (!in_order_of_use) {
        sort_largest_first(blocks, count);
    }

    uint64_t size = 0;
    apn_block *placed = NULL;
    for (apn_block *block = blocks; block < blocks + count; block++) {
        block->bytes = APN_ROUND_UP(block->bytes, alignment);
        *block->offset = lowest_gap(&placed, block, in_order_of_use);
        size = APN_MAX(size, *block->offset + block->bytes);

        apn_block **link = &placed;
        while (*link && *(*link)->offset < *block->offset) {
            link = &(*link)->next;
        }
        block->next = *link;
        *link = block;
    }
    return size;
}
