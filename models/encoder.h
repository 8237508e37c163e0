/* A network from a picture to one vector: the first member of a classifier and of an embedder. */
#ifndef APN_ENCODER_H
#define APN_ENCODER_H

#include "description/description.h"

typedef struct apn_encoder {
    apunn_runner *runner;
    apunn_model *model; /* the runner keeps it alive */
    apn_description *description;
    apn_buffer vector;
} apn_encoder;

/* Allocates a zeroed handle of `size` bytes, and opens the encoder at its start. */
apunn_status apn_encoder_open(apunn_context *context, apunn_model *model, apunn_task task,
                              size_t size, apn_encoder **encoder);

/* Frees the whole handle. */
void apn_encoder_close(apn_encoder *encoder);

/* Runs on a frame, and copies an output into `vector` as floats. The feed's mean and scale are
 * those before any quantisation. */
apunn_status apn_encoder_run(apn_encoder *encoder, const apunn_frame *frame, apunn_feed feed,
                             size_t output, size_t *length);

#endif
