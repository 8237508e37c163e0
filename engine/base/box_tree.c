/* Each node holds a range of the boxes, and its two children hold the halves of that range.
 *
 * Two boxes overlap much only if they are alike in place, width and height. So a range is halved by
 * whichever of those varies most in it, with places measured in the boxes' own sizes. Then a box is
 * compared with few others, whether they lie in a row, cross each other or lie inside each other.
 */
#include "base/box_tree.h"

#include <assert.h>
#include <math.h>

/* A leaf has at most this many boxes, and at least half as many unless it is the root. */
enum { LEAF_BOXES = 16 };

enum { LEFT, TOP, WIDTH, HEIGHT, KEYS };

typedef struct apn_tree_box {
    apn_outline outline;
    size_t index;
} apn_tree_box;

/* Bounds on the boxes that are left in a range. */
typedef struct apn_tree_node {
    apn_outline hull; /* with the least of their areas */
    float widest, tallest;
    uint32_t left_in_leaf; /* they stand at the start of its range */
} apn_tree_node;

_Static_assert(sizeof(apn_tree_box) + sizeof(apn_tree_node) / (LEAF_BOXES / 4) + sizeof(bool) <=
                   APN_BOX_TREE_BYTES,
               "a tree needs more memory than its callers give");

/* Node n has the children 2n + 1 and 2n + 2. */
typedef struct subtree {
    size_t node, first, count;
} subtree;

static const apn_tree_node empty_node = {
    .hull = {INFINITY, INFINITY, -INFINITY, -INFINITY, INFINITY}};

static subtree lower_half(subtree whole)
{
    return (subtree){2 * whole.node + 1, whole.first, whole.count / 2};
}

static subtree upper_half(subtree whole)
{
    return (subtree){2 * whole.node + 2, whole.first + whole.count / 2,
                     whole.count - whole.count / 2};
}

void apn_box_tree_open(apn_box_tree *tree, void *memory, size_t capacity)
{
    assert(tree->overlap >= 0 && capacity >= LEAF_BOXES);

    tree->boxes = memory;
    tree->nodes = (apn_tree_node *)(tree->boxes + capacity);
    tree->removed = (bool *)(tree->nodes + capacity / (LEAF_BOXES / 4));
    tree->count = 0;

    /* Pivots that cannot be foreseen leave no order of boxes that makes halving slow. */
    tree->random = (uintptr_t)memory;
}

void apn_box_tree_add(apn_box_tree *tree, apn_outline box, size_t index)
{
    tree->removed[index] = false;
    if (apn_outline_is_solid(box)) {
        tree->boxes[tree->count++] = (apn_tree_box){box, index};
    }
}

static float key_of(const apn_tree_box *box, int key)
{
    const apn_outline *edges = &box->outline;
    float start = key == LEFT || key == WIDTH ? edges->left : edges->top;
    float end = key == LEFT || key == WIDTH ? edges->right : edges->bottom;
    return key == LEFT || key == TOP ? start : end - start;
}

static int most_varied_key(const apn_tree_box *boxes, size_t count)
{
    float low[KEYS] = {INFINITY, INFINITY, INFINITY, INFINITY};
    float high[KEYS] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY};

    for (size_t i = 0; i < count; i++) {
        apn_outline box = boxes[i].outline;
        float values[KEYS] = {box.left, box.top, box.right - box.left, box.bottom - box.top};

        for (int key = 0; key < KEYS; key++) {
            low[key] = APN_MIN(low[key], values[key]);
            high[key] = APN_MAX(high[key], values[key]);
        }
    }

    int chosen = LEFT;
    double most = 0;
    for (int key = 0; key < KEYS; key++) {
        double size = high[key == LEFT || key == WIDTH ? WIDTH : HEIGHT];
        double variety = ((double)high[key] - low[key]) / size;
        if (variety > most) {
            most = variety;
            chosen = key;
        }
    }
    return chosen;
}

/* Hoare's selection: leaves no key in the lower half that is above one in the upper. */
static void halve(apn_box_tree *tree, apn_tree_box *boxes, size_t count, int key)
{
    ptrdiff_t middle = (ptrdiff_t)(count / 2);
    ptrdiff_t first = 0;
    ptrdiff_t last = (ptrdiff_t)count - 1;

    while (first < last) {
        tree->random = tree->random * 6364136223846793005U + 1442695040888963407U;
        uint32_t draw = (uint32_t)(tree->random >> 32);
        float pivot = key_of(&boxes[first + draw % (size_t)(last - first + 1)], key);
        ptrdiff_t up = first;
        ptrdiff_t down = last;

        while (up <= down) {
            while (key_of(&boxes[up], key) < pivot) {
                up++;
            }
            while (key_of(&boxes[down], key) > pivot) {
                down--;
            }
            if (up <= down) {
                apn_tree_box swapped = boxes[up];
                boxes[up++] = boxes[down];
                boxes[down--] = swapped;
            }
        }

        first = down < middle ? up : first;
        last = up > middle ? down : last;
    }
}

static apn_tree_node joined(apn_tree_node a, apn_tree_node b)
{
    return (apn_tree_node){
        .hull = {APN_MIN(a.hull.left, b.hull.left), APN_MIN(a.hull.top, b.hull.top),
                 APN_MAX(a.hull.right, b.hull.right), APN_MAX(a.hull.bottom, b.hull.bottom),
                 APN_MIN(a.hull.area, b.hull.area)},
        .widest = APN_MAX(a.widest, b.widest),
        .tallest = APN_MAX(a.tallest, b.tallest)};
}

static void bound_leaf(apn_box_tree *tree, subtree leaf, size_t left)
{
    apn_tree_node node = empty_node;

    for (size_t i = 0; i < left; i++) {
        apn_outline box = tree->boxes[leaf.first + i].outline;
        node = joined(node, (apn_tree_node){box, box.right - box.left, box.bottom - box.top, 0});
    }
    node.left_in_leaf = (uint32_t)left;
    tree->nodes[leaf.node] = node;
}

static void bound_halves(apn_box_tree *tree, subtree whole)
{
    tree->nodes[whole.node] =
        joined(tree->nodes[lower_half(whole).node], tree->nodes[upper_half(whole).node]);
}

static void arrange(apn_box_tree *tree, subtree whole)
{
    assert((void *)(tree->nodes + whole.node) < (void *)tree->removed);

    if (whole.count <= LEAF_BOXES) {
        bound_leaf(tree, whole, whole.count);
    } else if (tree->cancelled && atomic_load_explicit(tree->cancelled, memory_order_relaxed)) {
        tree->nodes[whole.node] = empty_node;
    } else {
        apn_tree_box *boxes = tree->boxes + whole.first;
        halve(tree, boxes, whole.count, most_varied_key(boxes, whole.count));
        arrange(tree, lower_half(whole));
        arrange(tree, upper_half(whole));
        bound_halves(tree, whole);
    }
}

void apn_box_tree_arrange(apn_box_tree *tree)
{
    arrange(tree, (subtree){0, 0, tree->count});
}

/* The arithmetic is apn_overlap's with each number at its bound, so rounding hides no box. */
static bool may_overlap(const apn_box_tree *tree, const apn_tree_node *node, apn_outline box)
{
    if (!apn_outlines_meet(box, node->hull)) {
        return false;
    }

    float width = apn_shared_width(box, node->hull);
    float height = apn_shared_height(box, node->hull);
    float shared = APN_MIN(width, node->widest) * APN_MIN(height, node->tallest);
    return apn_overlap_of_areas(shared, box.area, node->hull.area, tree->measure) > tree->overlap;
}

static bool remove_from_leaf(apn_box_tree *tree, subtree leaf, apn_outline box)
{
    apn_tree_box *boxes = tree->boxes + leaf.first;
    size_t before = tree->nodes[leaf.node].left_in_leaf;
    size_t left = before;

    for (size_t i = before; i-- > 0;) {
        if (apn_overlap(box, boxes[i].outline, tree->measure) > tree->overlap) {
            tree->removed[boxes[i].index] = true;
            boxes[i] = boxes[--left];
        }
    }

    if (left < before) {
        bound_leaf(tree, leaf, left);
    }
    return left < before;
}

/* Says whether it removed any. */
static bool remove_from(apn_box_tree *tree, subtree whole, apn_outline box)
{
    if (!may_overlap(tree, &tree->nodes[whole.node], box)) {
        return false;
    }
    if (whole.count <= LEAF_BOXES) {
        return remove_from_leaf(tree, whole, box);
    }

    bool from_lower = remove_from(tree, lower_half(whole), box);
    bool from_upper = remove_from(tree, upper_half(whole), box);
    if (from_lower || from_upper) {
        bound_halves(tree, whole);
    }
    return from_lower || from_upper;
}

void apn_box_tree_remove_overlapping(apn_box_tree *tree, apn_outline box)
{
    if (apn_outline_is_solid(box)) {
        remove_from(tree, (subtree){0, 0, tree->count}, box);
    }
}
