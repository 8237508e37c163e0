/* The embedder that the options ask for, and with --known the people in a folder of photos. */
#ifndef CLI_KNOWN_H
#define CLI_KNOWN_H

#include "engine.h"
#include "json.h"

/* Starts zeroed, and is freed after a failure too. */
struct known {
    apunn_embed_options settings;
    bool must_say_choice; /* of the embedder's preprocessing, once it has been used */

    apunn_gallery gallery;
    float *vectors;
    int *people;
    char **names; /* of each person */
    size_t name_count;
};

bool known_open_embedder(struct engine *engine, const char *model, struct known *known);

/* Reads the folder, if there is one. It takes the engine's detector and embedder. */
bool known_read(struct engine *engine, struct known *known);
void known_free(struct known *known);

/* As apunn_embed. */
bool known_embed(struct engine *engine, struct known *known, const apunn_frame *frame,
                 const apunn_face *face, const float **embedding, size_t *length);

/* Adds "name" and "similarity" to a face's object. `person` may be -1. */
void known_describe(const struct known *known, cJSON *object, int person, float similarity);

#endif
