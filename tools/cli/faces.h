/* What the commands that find faces share: the detector's options, and a face's text. */
#ifndef CLI_FACES_H
#define CLI_FACES_H

#include "pictures.h"

/* The options' sizes are in the file's pixels, and a JPEG may have been reduced. */
apunn_detect_options detect_options_for(const struct engine *engine, const struct image *image);

/* As a task's choose_turn. It leaves the faces of that turn in the detector. */
bool turn_with_best_faces(struct engine *engine, const struct image *image, int *rotation);

/* As a task's print, for a line with "faces". */
void print_faces(const cJSON *line);
void print_classes(const cJSON *classes, const char *indent);
void print_embedding(const cJSON *embedding, const char *indent);

#endif
