/* What the files of the operator table share. Each file is one family, and ends with its entries.
 *
 * A `run` is called only if some output has elements. Its inputs may still be empty. */
#ifndef APN_FAMILY_H
#define APN_FAMILY_H

#include "base/numbers.h"
#include "graph/ops/params.h"
#include "kernels/cpu/plain.h"

#include <inttypes.h>
#include <math.h>

/* Each ends with an entry that has no name. */
extern const apn_op apn_arithmetic_ops[], apn_cast_ops[], apn_convolution_ops[], apn_gather_ops[],
    apn_generate_ops[], apn_matrix_ops[], apn_normalization_ops[], apn_pad_ops[], apn_pooling_ops[],
    apn_quantize_ops[], apn_rearrange_ops[], apn_reduce_ops[], apn_resize_ops[], apn_select_ops[],
    apn_shape_ops[], apn_slice_ops[], apn_softmax_ops[], apn_suppression_ops[], apn_top_ops[],
    apn_unary_ops[];
extern const apn_op apn_attention_ops[], apn_control_ops[], apn_einsum_ops[], apn_grid_sample_ops[],
    apn_recurrent_ops[], apn_roi_align_ops[], apn_sequence_ops[];

/* The most inputs or outputs of an operator that takes any number. */
enum { APN_MANY = 65536 };

/* Bounds a number from the file so that sums with dimensions, which are below 2^40, are safe. */
#define APN_HUGE (INT64_C(1) << 41)

/* Puts the node's name and operator before the message of a failure, and yields `status`. */
apunn_status apn_node_blame(const apn_node *node, apunn_status status);

/* ---- Parsing (attributes.c) ------------------------------------------------------------------ */

/* Makes a copy of `params` the node's. */
apunn_status apn_keep_params(apn_graph *graph, apn_node *node, const void *params, size_t size);

/* The position of a text attribute among the words of `choices`; 0 if it is missing. */
apunn_status apn_attribute_choice(const apn_node *node, const char *name, const char *choices,
                                  int *choice);

/* The ints or floats of an attribute as a list. */
apn_tensor apn_attribute_numbers(const apn_attribute *attribute);

/* Makes an attribute, if the node has it, the constant input `index`. */
apunn_status apn_attribute_to_input(apn_graph *graph, apn_node *node, const char *name, int index);

/* Makes room for input `index` if need be. */
apunn_status apn_set_input(apn_graph *graph, apn_node *node, int index, int value);
apunn_status apn_require_input(const apn_node *node, int index, const char *name);

/* Keeps apn_axis_params, with the entry's variant as the default axis. */
apunn_status apn_parse_axis(apn_graph *graph, apn_node *node);

/* The engine's type for an ONNX one. A refusal names the type. */
apunn_status apn_type_from_onnx(int64_t code, apunn_type *type);

/* ---- Inferring (infer.c) --------------------------------------------------------------------- */

static inline size_t apn_width(const apn_tensor *tensor)
{
    return apunn_type_size(tensor->type);
}

static inline bool apn_is_real(apunn_type type)
{
    return type == APUNN_TYPE_FLOAT32 || type == APUNN_TYPE_FLOAT64 || type == APUNN_TYPE_FLOAT16;
}

/* Gives an output, if the node has it, a type and the shape of `like`. */
void apn_set_output(const apn_call *call, int index, apunn_type type, const apn_tensor *like);

/* The `infer` of an operator whose output looks like its first input. */
apunn_status apn_infer_same(const apn_call *call);

apunn_status apn_check_rank(size_t rank);             /* is within the limit */
apunn_status apn_expect_floats(const apn_call *call); /* all inputs are float32 */
apunn_status apn_expect_same_type(const apn_tensor *a, const apn_tensor *b);
apunn_status apn_expect_rank(const apn_tensor *tensor, int lowest, int highest);
apunn_status apn_expect_indices(const apn_tensor *tensor);

/* Accepts NULL. `role` is for the message. */
apunn_status apn_expect_count(const apn_tensor *tensor, size_t count, const char *role);
apunn_status apn_fail_shapes(const apn_tensor *a, const apn_tensor *b);

/* Widens the shape of `shape` so that `other` broadcasts to it. */
apunn_status apn_broadcast(apn_tensor *shape, const apn_tensor *other);

/* Fails unless `other` broadcasts to `shape` as that is. Accepts NULL. */
apunn_status apn_expect_broadcast(const apn_tensor *shape, const apn_tensor *other);

/* Reads a tensor's elements as the rank and dimensions of `shape`. */
apunn_status apn_read_shape(const apn_tensor *list, apn_tensor *shape);

/* Reads distinct axes as a set of bits. */
apunn_status apn_read_axes(const apn_tensor *list, int rank, unsigned *axes);

/* The axis of a node with apn_axis_params, within the rank of its first input. */
apunn_status apn_node_axis(const apn_call *call, int *axis);

/* How many of first, first + step, ... come before `end`, up to APN_HUGE. The step is not 0. */
int64_t apn_steps_between(int64_t first, int64_t end, int64_t step);

/* The product of dimensions `first` to `end` - 1. */
size_t apn_count_between(const apn_tensor *tensor, int first, int end);

/* A tensor seen as outer x length x inner, around one axis. */
typedef struct apn_around {
    size_t outer, length, inner;
} apn_around;
apn_around apn_around_axis(const apn_tensor *tensor, int axis);

/* ---- Elements (elements.c) ------------------------------------------------------------------- */

/* These convert as Cast does. */
void apn_store_integer(const apn_tensor *tensor, size_t index, int64_t value);
void apn_store_real(const apn_tensor *tensor, size_t index, double value);
void apn_store_converted(const apn_tensor *target, size_t to, const apn_tensor *source,
                         size_t from);

/* Elements `first` to `first` + `count` - 1 of a tensor of any type, from or to floats. */
void apn_read_floats(const apn_tensor *tensor, size_t first, size_t count, float *floats);
void apn_write_floats(const apn_tensor *tensor, size_t first, size_t count, const float *floats);

/* The least and the greatest value of a type. */
double apn_type_lowest(apunn_type type);
double apn_type_highest(apunn_type type);

/* The commonest width is one move, not a call. */
static inline void apn_copy_element(void *target, const void *source, size_t width)
{
    if (width == sizeof(float)) {
        memcpy(target, source, sizeof(float));
    } else {
        memcpy(target, source, width);
    }
}

/* Repeats one element of `width` bytes, which lies outside the target. */
void apn_fill(void *target, size_t count, const void *element, size_t width);

/* Repeats a tensor's first element through the rest of it. */
void apn_fill_from_first(const apn_tensor *tensor);

/* These continue apn_combine_kind: an `operation` is a value of either. */
typedef enum apn_operation {
    APN_POWER = APN_COMBINE_KINDS,
    APN_MODULO,    /* takes the divisor's sign */
    APN_REMAINDER, /* takes the dividend's */
    APN_ADD_MAGNITUDE,
    APN_AND,
    APN_OR,
    APN_XOR,
    APN_SHIFT_LEFT,
    APN_SHIFT_RIGHT,
    APN_EQUAL, /* from here on, comparisons */
    APN_LESS,
    APN_LESS_OR_EQUAL,
    APN_GREATER,
    APN_GREATER_OR_EQUAL
} apn_operation;

/* target[to] = a[i] `operation` b[j], at any type. Integers wrap, and a division by 0 gives 0. */
void apn_operate(int operation, const apn_tensor *target, size_t to, const apn_tensor *a, size_t i,
                 const apn_tensor *b, size_t j);

/* ---- Loops (walk.c) -------------------------------------------------------------------------- */

const apn_plain_kernels *apn_floats(const apn_call *call);

/* Covers [0, count) with ranges, on several threads if that pays. `cost` is the work for one item,
 * in units of a float that is read and written. */
typedef void (*apn_range_task)(const void *job, size_t begin, size_t end);
void apn_parallel(const apn_call *call, size_t count, size_t cost, apn_range_task task,
                  const void *job);

/* A nest of loops over several operands, of which the first is written. Steps count elements. */
enum { APN_OPERANDS = 4 };
typedef struct apn_loop {
    size_t size;
    ptrdiff_t step[APN_OPERANDS];
} apn_loop;

typedef struct apn_walk {
    int depth;
    apn_loop loops[2 * APN_MAX_RANK];
} apn_walk;

/* Adds the next inner loop, merging it with the one before where their steps allow. */
void apn_walk_add(apn_walk *walk, apn_loop loop);

/* Starts a walk over `shape`, to which each operand broadcasts. */
void apn_walk_broadcast(apn_walk *walk, const apn_tensor *shape, const apn_tensor *const *operands,
                        int count);

/* Two loops of a walk, at one position of the others. */
typedef struct apn_sheet {
    ptrdiff_t offset[APN_OPERANDS];
    apn_loop rows, columns;
} apn_sheet;

/* Visits every element once, in any order. Threads never share an element of operand 0. */
typedef void (*apn_sheet_task)(const void *job, const apn_sheet *sheet);
void apn_walk_run(const apn_call *call, const apn_walk *walk, apn_sheet_task task, const void *job);

/* The row-major step of each axis. */
void apn_tensor_steps(const apn_tensor *tensor, ptrdiff_t steps[APN_MAX_RANK]);

/* ---- Whole tensors --------------------------------------------------------------------------- */

/* Copies operand 1 to operand 0, and may reorder the walk (copy.c). */
void apn_copy(const apn_call *call, apn_walk *walk, size_t width, void *target, const void *source);

/* Copies `rows` runs of `count` elements; the steps are between runs. */
void apn_copy_rows(const apn_call *call, size_t rows, size_t count, size_t width, void *target,
                   size_t target_step, const void *source, size_t source_step);

/* Copies the slices at `count` positions along the axis of `view` (gather.c). */
void apn_take(void *target, const void *source, apn_around view, size_t width,
              const size_t *positions, size_t count);

/* target = a `operation` b at each element of `shape`, to which all three broadcast. With a
 * smaller target that is also `a`, this is a reduction (arithmetic.c). */
void apn_combine(const apn_call *call, int operation, const apn_tensor *shape,
                 const apn_tensor *target, const apn_tensor *a, const apn_tensor *b);

/* `floats` is the tensor itself if that is float32, and otherwise has its shape, in `temporary`.
 * With `convert` it holds the tensor's values (cast.c). */
apunn_status apn_as_floats(const apn_call *call, const apn_tensor *tensor, bool convert,
                           apn_tensor *floats);

/* The whole product, on several threads if that pays; nothing at a depth of 0 (matrix.c). */
void apn_multiply(const apn_call *call, const apn_matrix_product *product);

/* ---- Windows (window.c) ---------------------------------------------------------------------- */

apunn_status apn_parse_window(apn_graph *graph, apn_node *node);

/* A window operator at one size, with a 1-D one as a single row. */
typedef struct apn_windowing {
    apn_window window;
    int input[2];
    apn_window_fit fit[2];
} apn_windowing;

/* `weights` is NULL for a pool. `shape` receives the output's, with the input's channels. */
apunn_status apn_window_place(const apn_call *call, const apn_tensor *weights, bool transposed,
                              apn_windowing *placed, apn_tensor *shape);

/* The i in [0, count) for which origin + i * step lies in [0, size). */
apn_span apn_window_inside(int64_t origin, int step, int count, int64_t size);

#endif
