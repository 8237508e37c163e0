/* Ordering a tensor's elements by value, and then by position. */
#ifndef APN_RANKING_H
#define APN_RANKING_H

#include "graph/ops/family.h"

typedef struct apn_ranked {
    uint64_t key;
    size_t index;
} apn_ranked;

/* A number that sorts as the element does, with NaN above all. */
static inline uint64_t apn_sort_key(const apn_tensor *tensor, size_t index)
{
    const uint64_t sign = UINT64_C(1) << 63;
    if (!apn_is_real(tensor->type)) {
        uint64_t bits = (uint64_t)apn_tensor_integer(tensor, index);
        return tensor->type == APUNN_TYPE_UINT64 ? bits : bits ^ sign;
    }

    union {
        double real;
        uint64_t bits;
    } value = {tensor->type == APUNN_TYPE_FLOAT32 ? ((const float *)tensor->data)[index]
                                                  : apn_tensor_real(tensor, index)};

    /* Without a branch on the sign, which would be mispredicted half the time. */
    uint64_t negative = -(value.bits >> 63);
    return isnan(value.real) ? UINT64_MAX : (value.bits ^ (negative | sign)) - negative;
}

static inline bool apn_ranks_before(apn_ranked a, apn_ranked b)
{
    return (a.key > b.key) | ((a.key == b.key) & (a.index < b.index));
}

static inline void apn_heap_sift(apn_ranked *heap, size_t count, size_t at)
{
    apn_ranked moving = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && apn_ranks_before(heap[child + 1], heap[child]);
        if (!apn_ranks_before(heap[child], moving)) {
            break;
        }
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

static inline void apn_heap_build(apn_ranked *heap, size_t count)
{
    for (size_t at = count / 2; at-- > 0;) {
        apn_heap_sift(heap, count, at);
    }
}

/* The index of the best entry, which leaves the heap. */
static inline size_t apn_heap_take(apn_ranked *heap, size_t *count)
{
    size_t best = heap[0].index;
    heap[0] = heap[--*count];
    apn_heap_sift(heap, *count, 0);
    return best;
}

#endif
