/* What the parts of the TFLite importer share. Field numbers are those of schema.fbs. */
#ifndef APN_TFLITE_IMPORTER_H
#define APN_TFLITE_IMPORTER_H

#include "graph/builder.h"
#include "graph/ops/family.h"
#include "tflite/flat.h"

typedef struct apn_tflite_file {
    apn_flat flat;
    apn_flat_table model;
    apn_graph *graph;
    apn_region scratch; /* lasts until the import ends */

    /* Many offsets may lead to one table or buffer, so all that is made of them is paid for. */
    uint64_t allowance;
} apn_tflite_file;

/* A tensor of the file. */
typedef struct apn_file_tensor {
    const char *name;
    apn_tensor declared; /* without data */
    unsigned open_axes;  /* as bits: those whose size the file leaves open */
    apn_flat_table table;

    /* `scales` is empty unless its integers stand for real numbers. */
    apn_flat_vector scales, zero_points;
    int quantized_axis;

    const uint8_t *contents; /* of a constant: dense, and in no alignment */
    bool is_dequantized;     /* the constant comes through a DEQUANTIZE, so all read it as floats */
    int value;               /* of any other tensor, once that has been written */
    const struct apn_translation *source; /* the operator that wrote it, or NULL */
} apn_file_tensor;

/* ---- tensors.c and sparse.c ------------------------------------------------------------------ */

/* Takes so many bytes from the allowance, or fails. */
apunn_status apn_tflite_spend(apn_tflite_file *file, uint64_t bytes);

/* Zeroed scratch that has been paid for. */
apunn_status apn_tflite_scratch(apn_tflite_file *file, uint64_t bytes, void **memory);

/* The bytes of a buffer, whether they lie in its table or later in the file. */
apn_flat_vector apn_tflite_buffer(apn_flat_table model, int index);

apunn_status apn_tflite_read_tensor(apn_tflite_file *file, apn_flat_table table, size_t index,
                                    apn_file_tensor *tensor);

/* Gives a tensor its contents, from the stored elements and a table of SparsityParameters. */
apunn_status apn_tflite_densify(apn_tflite_file *file, apn_flat_table sparsity,
                                apn_flat_vector stored, apn_file_tensor *tensor);

/* ---- Translating one operator (operands.c) --------------------------------------------------- */

/* As with the builder, the first failure sticks, and makes all that follows do nothing. */
typedef struct apn_translation {
    apn_builder build;
    apn_tflite_file *file;
    const struct apn_tflite_rule *rule; /* NULL for a composite */
    apn_flat_table options;
    apn_flat_vector custom_options;

    apn_file_tensor *tensors;        /* of its subgraph, followed by one that is empty */
    size_t tensor_count;             /* without that one */
    apn_flat_vector inputs, outputs; /* checked places among those, or -1 */
    int first_value;                 /* the first that it has added to the graph */
    bool has_dequantized;
} apn_translation;

/* Fails with that cause unless the condition holds. Returns whether nothing has failed so far. */
bool apn_require(apn_translation *op, bool condition, const char *cause);

/* One that is absent has no name, type or contents. */
apn_file_tensor *apn_operand(const apn_translation *op, int index);
apn_file_tensor *apn_outcome(const apn_translation *op, int index);

/* The size of an axis, or 0 if the file leaves it open or does not say. */
int64_t apn_fixed_size(const apn_file_tensor *tensor, int axis);

/* A tensor's value as the file stores it, or what that stands for: floats if it is quantised.
 * Both give APN_ABSENT for one that is absent, and a new copy of a constant. */
int apn_stored_value(apn_translation *op, const apn_file_tensor *tensor);
int apn_stored_operand(apn_translation *op, int index);
int apn_real_operand(apn_translation *op, int index);

/* DequantizeLinear or QuantizeLinear with a tensor's scales, which lie along `axis`. Without any
 * scales the value stays as it is. */
int apn_dequantize_as(apn_translation *op, const apn_file_tensor *tensor, int value, int axis);

/* A new constant with a tensor's contents in another order. They are taken as `blocks` matrices of
 * so many rows, and each matrix is transposed. `shape` gives the result's dimensions. */
int apn_transposed_constant(apn_translation *op, const apn_file_tensor *tensor, apn_tensor shape,
                            size_t blocks, size_t rows);

/* The elements of a constant of up to 2 * APN_MAX_RANK integers. Returns their number, or -1 if the
 * operand is no such constant. The second fails then, or if there are not `count` of them. */
enum { APN_MAX_INTEGERS = 2 * APN_MAX_RANK };
int apn_operand_integers(const apn_translation *op, int index, int64_t list[APN_MAX_INTEGERS]);
bool apn_require_integers(apn_translation *op, int index, int64_t list[APN_MAX_INTEGERS],
                          int count);

/* A scalar constant in the type that an operand's real value has. */
int apn_number_like(apn_translation *op, int index, double number);

/* Nodes of one, two and three inputs, and some that are often needed. apn_emit_with gives the node
 * a list of one integer as its second input. */
int apn_emit(apn_translation *op, const char *name, int input);
int apn_emit_pair(apn_translation *op, const char *name, int first, int second);
int apn_emit_triple(apn_translation *op, const char *name, int first, int second, int third);
int apn_emit_cast(apn_translation *op, int value, apunn_type type);
int apn_emit_reshape(apn_translation *op, int value, const int64_t *shape, int rank);
int apn_emit_transpose(apn_translation *op, int value, const int64_t *order, int rank);
int apn_emit_with(apn_translation *op, const char *name, int value, int64_t listed);
int apn_emit_slice(apn_translation *op, int value, int axis, int64_t start, int64_t end, int step);
int apn_emit_concat(apn_translation *op, const int *parts, int count, int axis);
int apn_emit_blocks(apn_translation *op, const char *name, int value, int side);

/* Applies the fused activation that this field of the options names. */
int apn_activate(apn_translation *op, int value, int field);

/* These give an outcome its value: from the file's own elements; from what those stand for; or
 * from elements of the operand `source` that were only moved. */
void apn_write_stored(apn_translation *op, int index, int value);
void apn_write_real(apn_translation *op, int index, int value);
void apn_write_moved(apn_translation *op, int index, int value, int source);

/* ---- Rules (rules.c) ------------------------------------------------------------------------- */

typedef struct apn_tflite_rule {
    const char *name;
    void (*translate)(apn_translation *op);
    const char *op; /* the graph's operator, for a function that serves several */
    int operands;   /* that must be present */
    int variant;
} apn_tflite_rule;

/* Each ends with a rule that has no name, and is in the file of its own. */
extern const apn_tflite_rule apn_tflite_windows[], apn_tflite_mathematics[], apn_tflite_movement[],
    apn_tflite_slices[], apn_tflite_selection[];

/* Whether it is a CONV_2D or DEPTHWISE_CONV_2D without pads, strides or dilations (windows.c). */
bool apn_is_plain_convolution(const apn_translation *op);

/* Such an operator's real result, for this real input and these dilations. */
int apn_emit_convolution(apn_translation *op, int value, const int64_t dilations[2]);

typedef struct apn_operator_code {
    char name[64];
    const apn_tflite_rule *rule; /* NULL: unsupported */
} apn_operator_code;

void apn_tflite_read_code(apn_flat_table table, apn_operator_code *code);

/* ---- Metadata (metadata.c, dictionary.c and archive.c) --------------------------------------- */

/* These leave out whatever is damaged, and fail only for want of memory. */
apunn_status apn_tflite_read_metadata(apn_tflite_file *file);

/* Adds the entries of a JSON object or a Python dict. `found` says whether the text starts as one.
 */
apunn_status apn_read_dictionary(apn_graph *graph, const char *text, size_t length, bool *found);

/* A file of a zip archive. */
typedef struct apn_archived {
    apn_flat_vector name;
    const char *text;
    size_t length;
} apn_archived;

/* Unpacks the first files of the archive that ends the bytes, if there is one. */
enum { APN_MAX_ARCHIVED = 64 };
apunn_status apn_unpack_archive(apn_flat bytes, apn_region *region,
                                apn_archived files[APN_MAX_ARCHIVED], int *count);

/* ---- inflate.c ------------------------------------------------------------------------------- */

/* Whether a DEFLATE stream gives exactly `length` bytes. */
bool apn_inflate(const uint8_t *stream, size_t stream_length, uint8_t *target, size_t length);

#endif
