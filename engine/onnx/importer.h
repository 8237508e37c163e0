/* What the parts of the importer share. Field numbers are those of onnx.proto. */
#ifndef APN_IMPORTER_H
#define APN_IMPORTER_H

#include "graph/ops/family.h"
#include "onnx/import.h"
#include "onnx/wire.h"

enum { APN_MAX_VALUES = 10 * APN_MAX_NODES };

typedef struct apn_importer {
    apn_graph *graph;
    const char *path; /* or NULL */
    uint64_t bytes;   /* of the file and of the external data read so far */
    int opset;
    bool damaged;
    bool uses_file;    /* a constant lies in graph->file */
    apn_region halves; /* a float16 tensor before it is widened */

    /* An open hash table of the values that the file names, each as its index plus 1. */
    int *slots;
    size_t slot_count, name_count;
} apn_importer;

static inline bool apn_is_standard_domain(apn_wire domain)
{
    return apn_wire_size(domain) == 0 || apn_wire_equals(domain, "ai.onnx");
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
apunn_status apn_import_declaration(apn_wire message, apn_tensor *tensor);

/* ---- nodes.c --------------------------------------------------------------------------------- */

/* Adds the nodes of a GraphProto, not yet parsed or ordered, and turns Constants into values. */
apunn_status apn_import_nodes(apn_importer *importer, apn_wire graph);

/* Refuses a graph with too many nodes or with unsupported operators, naming all of those. */
apunn_status apn_import_check_nodes(apn_wire graph);

/* Checks the node's inputs and outputs against its entry. */
apunn_status apn_check_links(const apn_node *node);

/* Gives a value its contents, unless it has some already. */
apunn_status apn_import_constant(apn_graph *graph, int value, const apn_tensor *tensor);

/* ---- rewrite.c ------------------------------------------------------------------------------- */

/* Operators that are spelled out in others. Their entries have names and counts only. */
const apn_op *apn_rewrite_find(const char *name);
apunn_status apn_rewrite(apn_graph *graph, const apn_node *node);

/* ---- order.c --------------------------------------------------------------------------------- */

/* Checks that each value that is read has one source, and puts the nodes in an order of execution,
 * which is the file's if that is one. */
apunn_status apn_order_nodes(apn_graph *graph);

#endif
