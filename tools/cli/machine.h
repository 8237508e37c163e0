/* Reads a machine's profile: the output of `apunn probe --json`, or an estimate in its form. */
#ifndef CLI_MACHINE_H
#define CLI_MACHINE_H

#include "apunn.h"

#include <cjson/cJSON.h>
#include <stdbool.h>

enum { MACHINE_VERSION = 1 };

struct machine {
    cJSON *document;  /* holds the strings */
    const char *name; /* NULL if it has none */
    bool estimate;
    apunn_figure *figures;
    size_t figure_count;
};

/* Free the machine after a failure too. machine_read names the file in its failure. */
bool machine_parse(const char *text, size_t size, struct machine *machine);
bool machine_read(const char *path, struct machine *machine);
void machine_free(struct machine *machine);

#endif
