/* A k-d tree over the places and sizes of boxes, which finds and removes those that overlap a given
 * box by more than a limit. It does so exactly as comparing with each of them would. */
#ifndef APN_BOX_TREE_H
#define APN_BOX_TREE_H

#include "base/outline.h"

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

/* Set the first three members, and call apn_box_tree_open. */
typedef struct apn_box_tree {
    float overlap; /* the limit, from 0 */
    apn_measure measure;
    const atomic_bool *cancelled; /* may be NULL; once it is set, the tree may miss boxes */

    struct apn_tree_box *boxes;
    struct apn_tree_node *nodes;
    bool *removed; /* by a box's index */
    size_t count;
    uint64_t random;
} apn_box_tree;

/* The memory for each box that a tree may be given. */
enum { APN_BOX_TREE_BYTES = 48 };

/* Indices are below `capacity`, and `memory` has APN_BOX_TREE_BYTES for each. */
void apn_box_tree_open(apn_box_tree *tree, void *memory, size_t capacity);
void apn_box_tree_add(apn_box_tree *tree, apn_outline box, size_t index);

/* Comes after the last addition and before the first removal. */
void apn_box_tree_arrange(apn_box_tree *tree);
void apn_box_tree_remove_overlapping(apn_box_tree *tree, apn_outline box);

#endif
