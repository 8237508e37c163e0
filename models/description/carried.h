/* Reads the settings that a model's file carries. What is malformed counts as absent. */
#ifndef APN_CARRIED_H
#define APN_CARRIED_H

#include "apunn_vision.h"
#include "base/memory.h"

/* The value of a key of the metadata; "" if there is none. */
const char *apn_carried(const apunn_model *model, const char *key);
bool apn_carries(const apunn_model *model, const char *key, const char *value);

/* Reads "1, 2" or "[1, 2]". Returns how many numbers there are; 0 if they are more than `most`. */
size_t apn_carried_numbers(const apunn_model *model, const char *key, float *numbers, size_t most);

/* Sets the description's labels from "labels", one a line, or from Ultralytics' "names". */
apunn_status apn_read_carried_labels(const apunn_model *model, apn_region *region,
                                     apunn_description *description);

/* Whether the file is one of Ultralytics' exports, by its metadata. */
bool apn_is_from_ultralytics(const apunn_model *model);

/* Whether the file has an operator, in ONNX's spelling or in TFLite's. */
bool apn_has_operator(const apunn_model *model, const char *onnx, const char *tflite);
bool apn_is_from_tflite(const apunn_model *model);

#endif
