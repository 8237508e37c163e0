/* A heap of indices with the best score on top. */
#include "base/best_first.h"

#include "base/half.h"

#include <assert.h>
#include <stdbool.h>

/* Sorts as the score does. Floats would not tell denormals apart in the library's mode. */
static int32_t key_of(float score)
{
    uint32_t bits = (apn_float_bits){score}.bits;
    int32_t size = (int32_t)(bits & INT32_MAX);
    int32_t key = bits >> 31 ? -size : size;
    return size > 0x7f800000 ? INT32_MAX : key;
}

typedef struct ranked_index {
    int32_t key;
    size_t index;
} ranked_index;

static ranked_index ranked_at(apn_best_first heap, size_t place)
{
    size_t index = heap.indices[place];
    return (ranked_index){key_of(heap.scores[index]), index};
}

static bool is_better(ranked_index a, ranked_index b)
{
    return (a.key > b.key) | ((a.key == b.key) & (a.index < b.index));
}

static void sink(apn_best_first heap, size_t parent)
{
    ranked_index sinking = ranked_at(heap, parent);

    for (size_t child = 2 * parent + 1; child < heap.count; child = 2 * parent + 1) {
        ranked_index best = ranked_at(heap, child);
        ranked_index sibling = ranked_at(heap, child + (child + 1 < heap.count));
        if (is_better(sibling, best)) {
            best = sibling;
            child++;
        }
        if (!is_better(best, sinking)) {
            break;
        }

        heap.indices[parent] = best.index;
        parent = child;
    }
    heap.indices[parent] = sinking.index;
}

apn_best_first apn_best_first_start(const float *scores, size_t *indices, size_t count)
{
    apn_best_first heap = {scores, indices, count};
    for (size_t parent = count / 2; parent > 0; parent--) {
        sink(heap, parent - 1);
    }
    return heap;
}

size_t apn_best_first_take(apn_best_first *heap)
{
    assert(heap->count > 0);

    size_t best = heap->indices[0];
    heap->indices[0] = heap->indices[--heap->count];
    sink(*heap, 0);
    return best;
}

void apn_sort_best_first(const float *scores, size_t *indices, size_t count)
{
    apn_best_first heap = apn_best_first_start(scores, indices, count);
    while (heap.count > 0) {
        size_t best = apn_best_first_take(&heap);
        indices[heap.count] = best;
    }
    apn_reverse_indices(indices, count);
}

void apn_reverse_indices(size_t *indices, size_t count)
{
    for (size_t front = 0; front < count / 2; front++) {
        size_t index = indices[front];
        indices[front] = indices[count - 1 - front];
        indices[count - 1 - front] = index;
    }
}
