/* Reads the names of a classifier's classes: UTF-8 text, one name a line. */
#ifndef CLI_LABELS_H
#define CLI_LABELS_H

#include "files.h"
#include "options.h"

/* Starts zeroed, and is freed after a failure too. */
struct labels {
    struct bytes file;
    struct words names; /* point into `file` */
};

bool labels_read(const char *path, struct labels *labels);
void labels_free(struct labels *labels);

#endif
