/* What the parts of the importer share. Field numbers are those of onnx.proto. */
#ifndef APN_IMPORTER_H
#define APN_IMPORTER_H

#include "graph/builder.h"
#include "graph/ops/family.h"
#include "onnx/import.h"
#include "onnx/wire.h"

enum { APN_MAX_VALUES = 10 * APN_MAX_NODES };

typedef struct apn_importer {
    apn_graph *graph;
    const apn_import_options *options;
    uint64_t bytes; /* of the file and of the external data read so far */
    int opset;
    bool damaged, has_graph;
    size_t file_size;
    bool uses_file;     /* a constant lies in graph->file */
    apn_region halves;  /* a float16 tensor before it is widened */
    apn_region scratch; /* lasts until the import ends */

    /* An open hash table of the values that the file names, each as its index plus 1. */
    int *slots;
    size_t slot_count, name_count;
} apn_importer;

static inline bool apn_is_standard_domain(apn_wire domain)
{
    return apn_wire_size(domain) == 0 || apn_wire_equals(domain, "ai.onnx");
}

/* The message in a field that is not repeated, as apn_wire_merge gives it. */
static inline apunn_status apn_import_message(apn_importer *importer, apn_wire parent,
                                              uint32_t number, apn_field *field)
{
    return apn_wire_merge(parent, number, &importer->scratch, field);
}

/* ---- names.c --------------------------------------------------------------------------------- */

/* A copy in the graph's region. */
apunn_status apn_import_text(apn_importer *importer, apn_wire bytes, const char **text);

/* The value of that name, which is added if it is new. An empty name gives APN_ABSENT. */
apunn_status apn_import_name(apn_importer *importer, apn_wire name, int *value);

/* ---- tensors.c and external.c ---------------------------------------------------------------- */

/* Reads a TensorProto into the graph's region, widening float16. */
apunn_status apn_import_tensor(apn_importer *importer, apn_wire message, apn_tensor *tensor);

/* Reads the `size` bytes that a TensorProto's external_data names. */
apunn_status apn_import_external(apn_importer *importer, apn_wire message, size_t size,
                                 apn_region *region, void **data);

/* Reads the type and shape that a ValueInfoProto declares. An output need not declare any. */
apunn_status apn_import_declaration(apn_importer *importer, apn_wire message, apn_tensor *tensor);

/* ---- nodes.c --------------------------------------------------------------------------------- */

/* Adds the nodes of a GraphProto, not yet parsed or ordered, and turns Constants into values. */
apunn_status apn_import_nodes(apn_importer *importer, apn_wire graph);

/* Refuses a graph with too many nodes or with unsupported operators, naming all of those. */
apunn_status apn_import_check_nodes(apn_wire graph);

/* ---- rewrite.c ------------------------------------------------------------------------------- */

/* Operators that are spelled out in others. Their entries have names and counts only. */
const apn_op *apn_rewrite_find(const char *name);
apunn_status apn_rewrite(apn_graph *graph, const apn_node *node);

/* ---- other_files.c --------------------------------------------------------------------------- */

/* Fails for bytes that are no ONNX model, and says what they are if that is known, or else `cause`.
 */
apunn_status apn_refuse_other_file(const void *bytes, size_t size, const char *cause);

#endif
