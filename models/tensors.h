/* Checking a model's input, and reading its outputs as floats. */
#ifndef APN_TENSORS_H
#define APN_TENSORS_H

#include "base/declared.h"
#include "base/memory.h"

/* Refuses a model that has not exactly one input, of four dimensions. */
apunn_status apn_check_takes_picture(const apunn_model *model);

/* The index of the output of that name, or SIZE_MAX. */
size_t apn_output_named(const apunn_model *model, const char *name);

/* Reads `count` elements of any type, `step` apart, as the numbers that they stand for. */
void apn_read_numbers(const apunn_tensor *tensor, size_t first, size_t step, size_t count,
                      float *values);

/* Whether an output is plain integers, as class indices are. */
bool apn_holds_classes(const apunn_tensor *output);

/* An output of the latest run, which must have `count` elements. One that is not float32 is
 * converted into `converted`, where bytes without a scale stand for the range from 0 to 1. */
apunn_status apn_output_floats(const apunn_runner *runner, size_t index, size_t count,
                               apn_buffer *converted, const float **values);

/* The same, always into `converted`. */
apunn_status apn_convert_output(const apunn_tensor *output, apn_buffer *converted);

#endif
