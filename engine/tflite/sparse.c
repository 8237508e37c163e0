/* Making a sparse constant dense. Its elements are stored as a tree, with one level for each axis
 * and then one for each axis of its blocks. A level has all of its positions, or lists them. */
#include "tflite/importer.h"

enum {
    SPARSITY_ORDER = 0,
    SPARSITY_BLOCK_AXES = 1,
    SPARSITY_LEVELS = 2,

    LEVEL_FORMAT = 0,
    LEVEL_SIZE = 1,
    LEVEL_SEGMENTS = 2,
    LEVEL_POSITIONS = 4
};

typedef struct sparse_level {
    size_t size, step; /* its positions, and the dense elements from one to the next */
    bool is_listed;
    apn_flat_vector segments, positions;
} sparse_level;

typedef struct sparse_tree {
    sparse_level levels[2 * APN_MAX_RANK];
    size_t depth, width;
    apn_flat_vector stored;
    uint8_t *dense;
} sparse_tree;

/* A union of vectors of int32, uint16 and uint8. */
static apn_flat_vector read_indices(apn_flat_table level, int field)
{
    int kind = apn_flat_byte(level, field);
    return apn_flat_list(apn_flat_child(level, field + 1), 0, kind == 2 ? 2 : kind == 3 ? 1 : 4);
}

static bool read_levels(apn_flat_table sparsity, const apn_tensor *shape, sparse_tree *tree)
{
    apn_flat_vector order = apn_flat_list(sparsity, SPARSITY_ORDER, 4);
    apn_flat_vector block_axes = apn_flat_list(sparsity, SPARSITY_BLOCK_AXES, 4);
    apn_flat_vector tables = apn_flat_list(sparsity, SPARSITY_LEVELS, 4);
    size_t rank = (size_t)shape->rank;
    tree->depth = order.count;
    if (block_axes.count > rank || order.count != rank + block_axes.count ||
        tables.count != order.count) {
        return false;
    }

    size_t sizes[APN_MAX_RANK], steps[APN_MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++) {
        sizes[axis] = (size_t)shape->dims[axis];
        steps[axis] = apn_count_between(shape, axis + 1, shape->rank);
    }

    /* From the innermost level out, each takes its share of an axis. */
    for (size_t depth = tree->depth; depth-- > 0;) {
        apn_flat_table table = apn_flat_child_at(tables, depth);
        size_t axis = (size_t)apn_flat_integer_at(order, depth);
        bool is_block = axis >= rank;
        axis = is_block ? (size_t)apn_flat_integer_at(block_axes, axis - rank) : axis;
        if (axis >= rank) {
            return false;
        }

        size_t size = is_block ? (size_t)apn_flat_int(table, LEVEL_SIZE) : sizes[axis];
        if (size == 0 || sizes[axis] % size != 0) {
            return false;
        }
        tree->levels[depth] = (sparse_level){
            size, steps[axis], apn_flat_byte(table, LEVEL_FORMAT) != 0,
            read_indices(table, LEVEL_SEGMENTS), read_indices(table, LEVEL_POSITIONS)};
        sizes[axis] /= size;
        steps[axis] *= size;
    }
    return true;
}

/* `node` counts the nodes of its level. None has more children than a dense one would, so the work
 * is bounded by the dense size. */
static bool scatter(const sparse_tree *tree, size_t depth, size_t node, size_t place)
{
    if (depth == tree->depth) {
        if (node >= tree->stored.count / tree->width) {
            return false;
        }
        memcpy(tree->dense + place * tree->width, tree->stored.items + node * tree->width,
               tree->width);
        return true;
    }

    const sparse_level *level = &tree->levels[depth];
    size_t first = node * level->size;
    size_t end = first + level->size;
    if (level->is_listed) {
        first = (size_t)apn_flat_integer_at(level->segments, node);
        end = (size_t)apn_flat_integer_at(level->segments, node + 1);
        if (node + 1 >= level->segments.count || end > level->positions.count || first > end ||
            end - first > level->size) {
            return false;
        }
    }

    for (size_t child = first; child < end; child++) {
        size_t position =
            level->is_listed ? (size_t)apn_flat_integer_at(level->positions, child) : child - first;
        if (position >= level->size ||
            !scatter(tree, depth + 1, child, place + position * level->step)) {
            return false;
        }
    }
    return true;
}

apunn_status apn_tflite_densify(apn_tflite_file *file, apn_flat_table sparsity,
                                apn_flat_vector stored, apn_file_tensor *tensor)
{
    sparse_tree tree = {.width = apn_width(&tensor->declared), .stored = stored};
    void *dense;
    APN_TRY(apn_tflite_scratch(file, (uint64_t)apn_tensor_count(&tensor->declared) * tree.width,
                               &dense));

    tree.dense = dense;
    tensor->contents = dense;
    if (!read_levels(sparsity, &tensor->declared, &tree) || !scatter(&tree, 0, 0, 0)) {
        return apn_fail(APUNN_ERROR_FORMAT, "its sparse form does not fit its shape");
    }
    return APUNN_OK;
}
