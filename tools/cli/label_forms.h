/* The forms of a labels file. Each fills either the names or the numbered names. */
#ifndef CLI_LABEL_FORMS_H
#define CLI_LABEL_FORMS_H

#include "labels.h"

bool labels_from_lines(struct labels *labels, char *text);
bool labels_from_document(struct labels *labels);

void labels_add_numbered(struct labels *labels, long number, const char *name);

/* Reads a class's number, which is digits alone, and gives how many there are; 0 for none. */
size_t scan_class_number(const char *text, long *number);

#endif
