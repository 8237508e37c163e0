/* What the parts of the importer share. Field numbers are those of onnx.proto. */
#ifndef APN_IMPORTER_H
#define APN_IMPORTER_H

#include "graph/builder.h"
#include "graph/control/control.h"
#include "graph/ops/family.h"
#include "onnx/import.h"
#include "onnx/wire.h"

enum { APN_MAX_VALUES = 10 * APN_MAX_NODES, APN_MAX_ATTRIBUTES = 64 };

enum {
    APN_GRAPH_NODE = 1,
    APN_GRAPH_INPUT = 11,
    APN_GRAPH_OUTPUT = 12,
    APN_FUNCTION_NODE = 7,

    APN_NODE_INPUT = 1,
    APN_NODE_OUTPUT = 2,
    APN_NODE_NAME = 3,
    APN_NODE_OPERATOR = 4,
    APN_NODE_ATTRIBUTE = 5,
    APN_NODE_DOMAIN = 7,
    APN_NODE_OVERLOAD = 8,
    APN_NODE_FIELD_LIMIT,

    APN_ATTRIBUTE_NAME = 1,
    APN_ATTRIBUTE_GRAPH = 6
};

/* The last of each field of a NodeProto, and how many there are. */
typedef struct apn_node_fields {
    apn_wire message;
    apn_wire last[APN_NODE_FIELD_LIMIT];
    size_t count[APN_NODE_FIELD_LIMIT];
} apn_node_fields;

/* The main graph, a subgraph or one call of a function, each of which has names of its own. */
typedef struct apn_scope {
    int number, depth;
    int opset;

    /* Of the innermost call; NULL outside all functions. */
    const char *caller;
    const struct apn_argument *arguments;
    size_t argument_count;
} apn_scope;

typedef struct apn_name {
    apn_wire text;
    int scope, value;
} apn_name;

typedef struct apn_function {
    apn_wire key[3]; /* its name, domain and overload */
    apn_wire message;
    bool is_checked;
} apn_function;

typedef struct apn_importer {
    apn_graph *model;
    apn_graph *graph; /* that is being read: the model's, or a body */
    apn_scope scope;
    int scope_count, node_count;
    const apn_import_options *options;
    uint64_t bytes;    /* of the file and of the external data read so far */
    uint64_t expanded; /* bytes that calls of functions have read */
    bool damaged, has_graph;
    size_t file_size;
    bool uses_file;     /* a constant lies in graph->file */
    apn_region halves;  /* a float16 tensor before it is widened */
    apn_region scratch; /* lasts until the import ends */

    apn_function *functions; /* sorted */
    size_t function_count;

    /* The names so far, and an open hash table that holds the index of each plus 1. */
    apn_buffer names;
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

/* ---- import.c -------------------------------------------------------------------------------- */

/* Takes the scope's opset from the fields of that number. */
void apn_import_opset(apn_importer *importer, apn_wire message, uint32_t number);

apunn_status apn_import_initializers(apn_importer *importer, apn_wire message);

/* Reads the ValueInfoProto of an input or an output, as `role` says. */
apunn_status apn_import_border(apn_importer *importer, apn_wire message, const char *role,
                               int *value, apn_tensor *declared);

/* ---- names.c --------------------------------------------------------------------------------- */

/* A copy in the graph's region. */
apunn_status apn_import_text(apn_importer *importer, apn_wire bytes, const char **text);

/* The value of that name, which is added if it is new. An empty name gives APN_ABSENT. */
apunn_status apn_import_name(apn_importer *importer, apn_wire name, int *value);

/* Gives a value, which may be APN_ABSENT, a name in the scope. */
apunn_status apn_import_alias(apn_importer *importer, apn_wire name, int value);

/* Starts a scope inside the present one, which the caller puts back afterwards. */
apunn_status apn_import_enter_scope(apn_importer *importer);
apunn_status apn_import_check_depth(int depth);

/* ---- tensors.c and external.c ---------------------------------------------------------------- */

/* Reads a TensorProto into the graph's region, widening float16. */
apunn_status apn_import_tensor(apn_importer *importer, apn_wire message, apn_tensor *tensor);

/* Reads the `size` bytes that a TensorProto's external_data names. */
apunn_status apn_import_external(apn_importer *importer, apn_wire message, size_t size,
                                 apn_region *region, void **data);

/* Reads the type and shape that a ValueInfoProto declares. An output need not declare any. */
apunn_status apn_import_declaration(apn_importer *importer, apn_wire message, apn_tensor *tensor);

/* ---- nodes.c --------------------------------------------------------------------------------- */

/* Adds the nodes in the fields of that number, not yet parsed or ordered, and turns Constants into
 * values. */
apunn_status apn_import_nodes(apn_importer *importer, apn_wire message, uint32_t number);

/* Refuses a graph with too many nodes or with unsupported operators, naming all of those, in its
 * subgraphs and the functions that it calls too. */
apunn_status apn_import_check_nodes(apn_importer *importer, apn_wire graph);

/* ---- attributes.c and subgraphs.c ------------------------------------------------------------ */

apunn_status apn_import_attributes(apn_importer *importer, const apn_node_fields *source,
                                   apn_node *node);

/* Reads a GraphProto as a body of the node, and appends its captures to the node's inputs. */
apunn_status apn_import_body(apn_importer *importer, apn_wire message, apn_node *node,
                             apn_body **body);

/* ---- functions.c ----------------------------------------------------------------------------- */

apunn_status apn_import_functions(apn_importer *importer, apn_wire model);

/* NULL if the node calls none. */
apn_function *apn_import_find_function(const apn_importer *importer, const apn_node_fields *node);

/* Adds the nodes of the function that a node calls. `call` has that node's name and links. */
apunn_status apn_import_call(apn_importer *importer, const apn_node_fields *source,
                             const apn_node *call);

/* Replaces an attribute that refers to one of its function's by that. False if it has no value. */
bool apn_import_follow_reference(const apn_importer *importer, apn_wire *attribute);

/* Counts a message that a call is about to read against the limit. */
apunn_status apn_import_expand(apn_importer *importer, apn_wire message);

/* ---- rewrite.c ------------------------------------------------------------------------------- */

/* Operators that are spelled out in others. Their entries have names and counts only. */
const apn_op *apn_rewrite_find(const char *name);
apunn_status apn_rewrite(apn_graph *graph, const apn_node *node);

/* ---- other_files.c --------------------------------------------------------------------------- */

/* Fails for bytes that are no ONNX model, and says what they are if that is known, or else `cause`.
 */
apunn_status apn_refuse_other_file(const void *bytes, size_t size, const char *cause);

#endif
