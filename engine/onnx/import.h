/* From the bytes of an ONNX file to a graph. */
#ifndef APN_IMPORT_H
#define APN_IMPORT_H

#include "graph/graph.h"

#define APN_MAX_MODEL_BYTES (UINT64_C(1) << 31)

typedef struct apn_import_options {
    const char *path; /* of the model, which locates external data; NULL for one in memory */
    const char *const *overrides; /* optional inputs that are to follow the others, in this order */
    size_t override_count;
} apn_import_options;

/* Fills a zeroed graph, which the caller frees even after a failure, and which does not point into
 * `bytes`. Every node has been parsed, and Constant nodes have become constants. Float16 is
 * computed as float32, with casts at the graph's borders; the QLinear operators and FusedConv are
 * spelled out in standard ones. Messages give the cause,
 * without the path. If the bytes are the graph's own `file`, large weights stay there, as touching
 * fresh memory is most of what loading costs. */
apunn_status apn_onnx_import(const void *bytes, size_t size, const apn_import_options *options,
                             apn_graph *graph);

#endif
