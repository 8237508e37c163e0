/* Reads the names of a model's classes, from text, JSON or YAML. */
#ifndef CLI_LABELS_H
#define CLI_LABELS_H

#include "files.h"
#include "options.h"

#include <cjson/cJSON.h>

struct numbered_name {
    long number;
    const char *name;
};

/* Starts zeroed, and is freed after a failure too. */
struct labels {
    const char *path;
    struct words names; /* not empty once read; after labels_fit, one for each class */

    /* Until labels_fit: what the file numbers, in the order of the numbers. */
    struct numbered_name *numbered;
    size_t numbered_count;

    /* What the names point into. */
    struct bytes file;
    cJSON *document;
    char (*numerals)[24];
};

bool labels_read(const char *path, struct labels *labels);

/* The part of labels_read that follows the reading of `file`. */
bool labels_parse(struct labels *labels);

/* Checks the names against the model's classes. One line too many or too few, such as a title or a
 * background class, would shift every name. `classes` is 0 where the model does not show them. */
bool labels_fit(struct labels *labels, size_t classes);
void labels_free(struct labels *labels);

#endif
