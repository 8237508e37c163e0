/* Building a graph: all that an importer needs, whatever its file format.
 *
 * The graph's operators are those of the table in graph/ops, which have ONNX's names and meanings.
 * An importer adds values and nodes in any order, lists the inputs and outputs, and finishes. */
#ifndef APN_BUILDER_H
#define APN_BUILDER_H

#include "base/numbers.h"
#include "graph/op.h"

/* The nodes for one operator of a file. The first failure sticks in `status`, after which every
 * function here does nothing and gives APN_ABSENT or NULL, so a caller checks once, at the end. */
typedef struct apn_builder {
    apn_graph *graph;
    const char *name; /* the operator's, which must last; its nodes are "name/0", "name/1", ... */
    int count;        /* of the nodes made so far */
    apunn_status status;
} apn_builder;

/* The last two arguments of apn_build_node. */
#define APN_INPUTS(...) (const int[]){__VA_ARGS__}, (int)APN_COUNT(((const int[]){__VA_ARGS__}))

/* Zeroed memory that lasts as long as the graph. */
void *apn_build_memory(apn_builder *build, size_t count, size_t size);

/* These add a constant, and give its value. The tensor's data is not copied. Layers change their
 * weights in place, so no two constants may share any. */
int apn_build_constant(apn_builder *build, const apn_tensor *tensor);
int apn_build_scalar(apn_builder *build, float number);
int apn_build_list(apn_builder *build, const int64_t *numbers, int count); /* of a copy */

/* Adds a node of an operator in the table, in its newest form, and gives its one output. */
int apn_build_node(apn_builder *build, const char *op, const int *inputs, int count);

/* The same from an entry, which need not be in the table. */
int apn_build_entry(apn_builder *build, const apn_op *op, const int *inputs, int count);

/* Gives the latest node so many outputs, of which the first is the one that it has. */
const int *apn_build_outputs(apn_builder *build, int count);

/* The node that was added last. It moves when another is. */
apn_node *apn_build_latest(const apn_builder *build);

/* These give the latest node an attribute, which hides any other of that name. Names, lists and
 * tensors are not copied. */
void apn_build_attribute(apn_builder *build, apn_attribute attribute);
void apn_build_int(apn_builder *build, const char *name, int64_t number);
void apn_build_float(apn_builder *build, const char *name, float number);
void apn_build_text(apn_builder *build, const char *name, const char *text);

/* The same with a copy of the list. */
void apn_build_ints(apn_builder *build, const char *name, const int64_t *numbers, int count);

/* Makes the latest node write a value that the importer has added, such as a tensor of its file. */
void apn_build_result(apn_builder *build, int value);

/* ---- The graph as a whole -------------------------------------------------------------------- */

/* Gives a value its contents, unless it has some already. */
apunn_status apn_graph_set_constant(apn_graph *graph, int value, const apn_tensor *tensor);

/* Checks the inputs and outputs of a node from apn_graph_add_node against its operator's entry. */
apunn_status apn_node_check_links(const apn_node *node);

/* Makes room for so many inputs and outputs. */
apunn_status apn_graph_reserve_borders(apn_graph *graph, size_t inputs, size_t outputs);

/* These list a value as the next input or output, with its declared type and shape. Inside the
 * graph float16 is float32. The inputs and the constants come before the outputs, which may be any
 * of those, and need declare no type. */
apunn_status apn_graph_add_input(apn_graph *graph, int value, const apn_tensor *declared);
apunn_status apn_graph_add_output(apn_graph *graph, int value, const apn_tensor *declared);

/* Checks that each value that is read has one source, and puts the nodes in an order of execution,
 * which is the importer's if that is one (order.c). */
apunn_status apn_graph_order(apn_graph *graph);

/* Orders the nodes, and has each operator parse its attributes. The graph can then be optimised. */
apunn_status apn_graph_finish(apn_graph *graph);

/* ---- What the file says about itself (facts.c) ----------------------------------------------- */

/* Entries of either list past this many are left out. */
enum { APN_MAX_FACTS = 256 };

/* Copies both texts, up to any zero byte. A key that is empty or overlong is left out, and of one
 * that is given twice the last value counts. */
apunn_status apn_graph_add_metadata(apn_graph *graph, const char *key, size_t key_length,
                                    const char *value, size_t value_length);

/* Counts one use of an operator. The name is copied. */
apunn_status apn_graph_count_operator(apn_graph *graph, const char *name);

#endif
