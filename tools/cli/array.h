/* Tensors that the command owns: their shapes as text, random contents and changes of type. */
#ifndef CLI_ARRAY_H
#define CLI_ARRAY_H

#include "apunn.h"

#include <stdbool.h>

enum { LARGEST_RANK = 32, ARRAY_LIMIT_MIB = 2047 };

struct array_shape {
    int rank;
    int64_t sizes[LARGEST_RANK];
};

/* Row-major, in this machine's byte order. The owner frees `data`. */
struct array {
    apunn_type type;
    struct array_shape shape;
    size_t count;
    void *data;
};

struct shape_text {
    char text[160];
};

/* Reads "1x3x480x640" and moves past it. */
bool shape_scan(const char **text, struct array_shape *shape);

/* The reverse, with '?' for a size that is left open. */
struct shape_text shape_text(const int64_t *sizes, int rank);

/* Sets `count` from the shape, or fails if the array would pass the limit. */
bool array_measure(struct array *array);

/* The same, and gives it memory. */
bool array_allocate(struct array *array);

/* Seeded values: floats from 0 to 1, any bytes, and 0 or 1 for wider integers, which may index. */
void array_randomize(struct array *array);

/* Floats round to the nearest. A value that the new type cannot hold is a failure. */
bool array_convert(struct array *array, apunn_type type);

#endif
