/* Checking a model's input, reading its outputs as floats, and running one that gives a vector. */
#ifndef APN_TENSORS_H
#define APN_TENSORS_H

#include "base/declared.h"
#include "base/memory.h"

/* Refuses a model that has not exactly one input, of four dimensions. */
apunn_status apn_check_takes_picture(const apunn_model *model);

/* The index of the output of that name, or SIZE_MAX. */
size_t apn_output_named(const apunn_model *model, const char *name);

/* An output of the latest run, which must have `count` elements. One that is not float32 is
 * converted into `converted`, where bytes without a scale stand for the range from 0 to 1. */
apunn_status apn_output_floats(const apunn_runner *runner, size_t index, size_t count,
                               apn_buffer *converted, const float **values);

/* A network from a picture to one vector: the first member of a classifier and of an embedder. */
typedef struct apn_encoder {
    apunn_runner *runner;
    apunn_model *model; /* the runner keeps it alive */
    apn_buffer vector;
} apn_encoder;

/* Allocates a zeroed handle of `size` bytes, and opens the encoder at its start. */
apunn_status apn_encoder_open(apunn_context *context, apunn_model *model, size_t size,
                              apn_encoder **encoder);

/* Frees the whole handle. */
void apn_encoder_close(apn_encoder *encoder);

/* Runs on the frame that has been set, and copies the first output into `vector` as floats. */
apunn_status apn_encoder_run(apn_encoder *encoder, size_t *length);

#endif
