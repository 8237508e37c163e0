/* Checking a model's input, and reading its outputs as floats. */
#ifndef APN_TENSORS_H
#define APN_TENSORS_H

#include "base/memory.h"
#include "frame/declared.h"

/* Refuses a model that has not exactly one input, of four dimensions. */
apunn_status apn_check_takes_picture(const apunn_model *model);

/* The index of the output of that name, or SIZE_MAX. */
size_t apn_output_named(const apunn_model *model, const char *name);

/* An output of the latest run, which must have `count` elements. One that is not float32 is
 * converted into `converted`, where bytes stand for the range from 0 to 1. */
apunn_status apn_output_floats(const apunn_runner *runner, size_t index, size_t count,
                               apn_buffer *converted, const float **values);

/* A copy in `copy` of the first output, whose length is not known beforehand. */
apunn_status apn_output_vector(const apunn_runner *runner, apn_buffer *copy, size_t *length);

#endif
