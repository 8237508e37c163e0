/* From the bytes of a TFLite file to a graph. */
#ifndef APN_TFLITE_IMPORT_H
#define APN_TFLITE_IMPORT_H

#include "graph/graph.h"

/* Whether the bytes start as a TFLite file's do. */
bool apn_is_tflite(const void *bytes, size_t size);

/* Fills a zeroed graph, which the caller frees even after a failure, and which does not point into
 * `bytes`. Inputs and outputs keep the file's layouts, types, names and order. Messages give the
 * cause, without the path. */
apunn_status apn_tflite_import(const void *bytes, size_t size, apn_graph *graph);

#endif
