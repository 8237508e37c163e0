/* What the commands that find faces share: the detector's options, and a face's JSON and text. */
#ifndef CLI_FACES_H
#define CLI_FACES_H

#include "pictures.h"

/* The options' sizes are in the file's pixels, and a JPEG may have been reduced. */
apunn_detect_options detect_options_for(const struct engine *engine, const struct image *image);

/* As a task's choose_turn. It leaves the faces of that turn in the detector. */
bool turn_with_best_faces(struct engine *engine, const struct image *image, int *rotation);

/* Adds a face's members to its object. */
void face_describe(cJSON *object, const apunn_face *face, const struct image *image);

/* As a task's print, for a line with "faces". */
void print_faces(const cJSON *line);
void print_classes(const cJSON *classes, const char *indent);

#endif
