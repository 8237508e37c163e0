/* Overlap, ranking and non-maximum suppression. */
#include "boxes.h"

#include "base/numbers.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

float apn_overlap(apunn_box a, apunn_box b, apn_measure measure)
{
    float height = APN_MIN(a.y + a.height, b.y + b.height) - APN_MAX(a.y, b.y);
    float width = APN_MIN(a.x + a.width, b.x + b.width) - APN_MAX(a.x, b.x);
    if (!(height > 0 && width > 0)) {
        return 0;
    }

    float shared = width * height;
    float area_a = a.width * a.height;
    float area_b = b.width * b.height;
    float whole = measure == APN_OVER_UNION ? area_a + area_b - shared : APN_MIN(area_a, area_b);

    /* Rounding may take equal boxes a little past 1. */
    return whole > 0 ? APN_MIN(shared / whole, 1) : 0;
}

float apunn_box_overlap(apunn_box a, apunn_box b)
{
    return apn_overlap(a, b, APN_OVER_UNION);
}

static bool is_worse(const float *scores, size_t a, size_t b)
{
    return scores[a] < scores[b] || (scores[a] == scores[b] && a > b);
}

/* Moves the item at `parent` down a heap that has its worst item on top. */
static void sift(const float *scores, size_t *heap, size_t parent, size_t count)
{
    size_t item = heap[parent];

    for (size_t child = 2 * parent + 1; child < count; child = 2 * parent + 1) {
        child += child + 1 < count && is_worse(scores, heap[child + 1], heap[child]);
        if (!is_worse(scores, heap[child], item)) {
            break;
        }
        heap[parent] = heap[child];
        parent = child;
    }
    heap[parent] = item;
}

static void sort_best_first(const float *scores, size_t *order, size_t count)
{
    for (size_t parent = count / 2; parent > 0; parent--) {
        sift(scores, order, parent - 1, count);
    }

    for (size_t end = count; end > 1; end--) {
        size_t worst = order[0];
        order[0] = order[end - 1];
        order[end - 1] = worst;
        sift(scores, order, 0, end - 1);
    }
}

size_t apn_rank(const float *scores, size_t count, size_t *order)
{
    size_t ranked = 0;
    for (size_t i = 0; i < count; i++) {
        if (!isnan(scores[i])) {
            order[ranked++] = i;
        }
    }

    sort_best_first(scores, order, ranked);
    return ranked;
}

/* The boxes kept so far, ordered by their left edges so that only near ones need be compared. */
typedef struct survivors {
    const apunn_box *boxes;
    size_t *index;
    size_t count;
    float widest;
} survivors;

static size_t first_from(const survivors *kept, float x)
{
    size_t low = 0;
    size_t high = kept->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (kept->boxes[kept->index[middle]].x < x) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static bool is_suppressed(const survivors *kept, apunn_box box, float overlap, apn_measure measure)
{
    /* A box that is more than 1 / overlap times as wide cannot share enough of the union. */
    float reach = kept->widest;
    if (measure == APN_OVER_UNION && reach * overlap > box.width) {
        reach = box.width / overlap;
    }

    for (size_t i = first_from(kept, box.x - reach); i < kept->count; i++) {
        apunn_box other = kept->boxes[kept->index[i]];
        if (other.x >= box.x + box.width) {
            break;
        }
        if (apn_overlap(box, other, measure) > overlap) {
            return true;
        }
    }
    return false;
}

size_t apn_suppress(const apunn_box *boxes, const float *scores, size_t count, float overlap,
                    apn_measure measure, size_t *kept)
{
    size_t ranked = apn_rank(scores, count, kept);
    survivors so_far = {boxes, kept, 0, 0};

    /* The survivors grow at the front of the array, into places whose ranks have been read. */
    for (size_t rank = 0; rank < ranked; rank++) {
        size_t index = kept[rank];
        apunn_box box = boxes[index];
        if (!isfinite(box.x + box.y + box.width + box.height) ||
            is_suppressed(&so_far, box, overlap, measure)) {
            continue;
        }

        size_t place = first_from(&so_far, box.x);
        memmove(kept + place + 1, kept + place, (so_far.count - place) * sizeof *kept);
        kept[place] = index;
        so_far.count++;
        so_far.widest = APN_MAX(so_far.widest, box.width);
    }

    sort_best_first(scores, kept, so_far.count);
    return so_far.count;
}

size_t apunn_nms(const apunn_box *boxes, const float *scores, size_t count, float overlap,
                 size_t *kept)
{
    return apn_suppress(boxes, scores, count, APN_MAX(overlap, 0), APN_OVER_UNION, kept);
}
