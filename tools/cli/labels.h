/* Reads the names of a classifier's classes: UTF-8 text, one name a line. */
#ifndef CLI_LABELS_H
#define CLI_LABELS_H

#include "files.h"
#include "options.h"

/* Starts zeroed, and is freed after a failure too. */
struct labels {
    const char *path;
    struct bytes file;
    struct words names; /* point into `file` */
};

bool labels_read(const char *path, struct labels *labels);

/* Checks the names against the model's classes. One line too many or too few, such as a title or a
 * background class, would shift every name. */
bool labels_fit(struct labels *labels, size_t classes);
void labels_free(struct labels *labels);

#endif
