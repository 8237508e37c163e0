/* Einsum. The operands are multiplied in turn, each pair as a stack of matrix products. */
#include "graph/ops/family.h"

#include <assert.h>

/* A letter's code is its place in the alphabet, capitals first. Axes under an ellipsis get the
 * codes from ELLIPSIS on, counted from the last. */
enum { ELLIPSIS = 52, CODES = ELLIPSIS + APN_MAX_RANK, MOST_INDICES = 2 * APN_MAX_RANK };

typedef struct einsum_term {
    int length;
    uint8_t codes[APN_MAX_RANK + 1];
} einsum_term;

/* ---- The equation ---------------------------------------------------------------------------- */

/* Reads up to a comma, an arrow or the end, and counts each code's uses. False if it is malformed.
 */
static bool read_term(const char **text, einsum_term *term, int uses[CODES])
{
    const char *at = *text;
    bool has_ellipsis = false;
    for (; *at && *at != ',' && *at != '-'; at++) {
        int code = *at >= 'A' && *at <= 'Z' ? *at - 'A' : -1;
        code = *at >= 'a' && *at <= 'z' ? *at - 'a' + 26 : code;
        if (!has_ellipsis && strncmp(at, "...", 3) == 0) {
            has_ellipsis = true;
            code = ELLIPSIS;
            at += 2;
        }

        if (code >= 0 && term->length <= APN_MAX_RANK) {
            term->codes[term->length++] = (uint8_t)code;
            uses[code]++;
        } else if (*at != ' ') {
            return false;
        }
    }
    *text = at;
    return true;
}

/* The params are a term for each input, and then the output's. */
static bool read_equation(const char *text, einsum_term *terms, int count)
{
    int uses[CODES] = {0}, output_uses[CODES] = {0};
    for (int i = 0; i < count; i++) {
        if ((i > 0 && *text++ != ',') || !read_term(&text, &terms[i], uses)) {
            return false;
        }
    }

    char implied[3 + ELLIPSIS + 1] = "...";
    if (*text == '\0') {
        for (int code = 0, length = 3; code < ELLIPSIS; code++) {
            if (uses[code] == 1) {
                implied[length++] = (char)(code < 26 ? 'A' + code : 'a' + code - 26);
            }
        }
    } else if (strncmp(text, "->", 2) != 0) {
        return false;
    }

    text = *text ? text + 2 : implied;
    bool valid = read_term(&text, &terms[count], output_uses) && *text == '\0';
    for (int code = 0; code < ELLIPSIS; code++) {
        valid &= output_uses[code] <= APN_MIN(uses[code], 1);
    }
    return valid;
}

static apunn_status parse_einsum(apn_graph *graph, apn_node *node)
{
    const char *equation = apn_attribute_text(node, "equation", "?");
    einsum_term *terms =
        apn_region_alloc(&graph->region, (size_t)node->input_count + 1, sizeof *terms);
    if (!terms) {
        return APUNN_ERROR_MEMORY;
    }

    node->params = terms;
    if (!read_equation(equation, terms, node->input_count)) {
        return apn_fail(APUNN_ERROR_FORMAT,
                        "\"%.100s\" is no equation for %d inputs of up to %d axes", equation,
                        node->input_count, APN_MAX_RANK);
    }
    return APUNN_OK;
}

/* ---- Indices --------------------------------------------------------------------------------- */

/* The codes in use are numbered as indices, so that a set of them is a few bits. */
typedef struct einsum_indices {
    int count, ellipsis_axes;
    int8_t of_code[CODES]; /* plus 1 */
    size_t sizes[MOST_INDICES];
    int last_input[MOST_INDICES];
} einsum_indices;

/* A tensor as a function of the indices. It has a step of 0 for those that it does not vary with.
 */
typedef struct einsum_operand {
    apn_tensor elements; /* only its type and data count */
    unsigned varies;
    ptrdiff_t steps[MOST_INDICES];
} einsum_operand;

/* Gives the code of each axis, and returns the number of axes. */
static int spell_out(const einsum_term *term, int ellipsis_axes, int codes[MOST_INDICES + 1])
{
    int rank = 0;
    for (int i = 0; i < term->length; i++) {
        for (int more = term->codes[i] == ELLIPSIS ? ellipsis_axes : 1; more-- > 0;) {
            codes[rank++] = term->codes[i] + more;
        }
    }
    return rank;
}

static apunn_status find_indices(const apn_call *call, einsum_indices *indices)
{
    const einsum_term *terms = call->node->params;
    *indices = (einsum_indices){0};
    for (int i = 0; i < call->node->input_count; i++) {
        const apn_tensor *input = apn_input(call, i);
        int codes[MOST_INDICES + 1];
        int ellipsis_axes = APN_MAX(input->rank - terms[i].length + 1, 0);
        int rank = spell_out(&terms[i], ellipsis_axes, codes);
        APN_TRY(apn_expect_rank(input, rank, rank));
        APN_TRY(apn_expect_same_type(input, apn_input(call, 0)));

        for (int axis = 0; axis < rank; axis++) {
            int8_t *number = &indices->of_code[codes[axis]];
            if (*number == 0 && indices->count == MOST_INDICES) {
                return apn_fail(APUNN_ERROR_LIMIT, "there are more than %d indices", MOST_INDICES);
            }
            if (*number == 0) {
                indices->sizes[indices->count++] = 1;
                *number = (int8_t)indices->count;
            }

            size_t *size = &indices->sizes[*number - 1];
            size_t own = (size_t)input->dims[axis];
            if (own != *size && own != 1 && *size != 1) {
                return apn_fail(APUNN_ERROR_SHAPE, "one index has the sizes %zu and %zu", *size,
                                own);
            }
            *size = own == 1 ? *size : own;
            indices->last_input[*number - 1] = i;
            indices->ellipsis_axes = APN_MAX(indices->ellipsis_axes, codes[axis] - ELLIPSIS + 1);
        }
    }
    return APUNN_OK;
}

static apunn_status infer_einsum(const apn_call *call)
{
    const einsum_term *terms = call->node->params;
    einsum_indices indices;
    int codes[MOST_INDICES + 1];
    APN_TRY(find_indices(call, &indices));

    apn_tensor shape = {
        .rank = spell_out(&terms[call->node->input_count], indices.ellipsis_axes, codes)};
    APN_TRY(apn_check_rank((size_t)shape.rank));
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = (int64_t)indices.sizes[indices.of_code[codes[axis]] - 1];
    }
    apn_set_output(call, 0, apn_input(call, 0)->type, &shape);
    return APUNN_OK;
}

/* An index that a term repeats walks along a diagonal. */
static einsum_operand operand_of(const einsum_indices *indices, const einsum_term *term,
                                 const apn_tensor *tensor)
{
    einsum_operand operand = {.elements = *tensor};
    int codes[MOST_INDICES + 1];
    ptrdiff_t steps[APN_MAX_RANK];
    int rank = spell_out(term, APN_MAX(tensor->rank - term->length + 1, 0), codes);
    apn_tensor_steps(tensor, steps);

    for (int axis = 0; axis < rank; axis++) {
        int index = indices->of_code[codes[axis]] - 1;
        assert(index >= 0);
        if (tensor->dims[axis] != 1) {
            operand.steps[index] += steps[axis];
            operand.varies |= 1U << index;
        }
    }
    return operand;
}

/* The loops over a set of indices. The third operand may be NULL. */
static apn_walk walk_over(const einsum_indices *indices, unsigned set, const einsum_operand *first,
                          const einsum_operand *second, const einsum_operand *third)
{
    apn_walk walk = {0};
    for (int i = 0; i < indices->count; i++) {
        if (set >> i & 1) {
            apn_walk_add(&walk, (apn_loop){indices->sizes[i],
                                           {first->steps[i], second->steps[i],
                                            third ? third->steps[i] : 0}});
        }
    }
    return walk;
}

/* Makes a zeroed operand whose axes are three sets of indices, the outermost first. */
static apunn_status make_operand(const apn_call *call, const einsum_indices *indices,
                                 const unsigned sets[3], einsum_operand *operand)
{
    *operand = (einsum_operand){.elements.type = apn_input(call, 0)->type};
    size_t count = 1;
    for (int part = 2; part >= 0; part--) {
        operand->varies |= sets[part];
        for (int i = indices->count - 1; i >= 0; i--) {
            if (sets[part] >> i & 1) {
                operand->steps[i] = (ptrdiff_t)count;
                count = __builtin_mul_overflow(count, indices->sizes[i], &count) ? SIZE_MAX : count;
            }
        }
    }

    operand->elements.data =
        apn_region_alloc(call->temporary, count, apn_width(&operand->elements));
    return operand->elements.data ? APUNN_OK : APUNN_ERROR_MEMORY;
}

static void copy_operand(const apn_call *call, const einsum_indices *indices,
                         const einsum_operand *target, const einsum_operand *source)
{
    apn_walk walk = walk_over(indices, target->varies, target, source, NULL);
    apn_copy(call, &walk, apn_width(&target->elements), target->elements.data,
             source->elements.data);
}

/* ---- Sums and products ----------------------------------------------------------------------- */

/* The job is three tensors, and this adds the products of the last two to the first. */
static void add_products(const void *job, const apn_sheet *sheet)
{
    const apn_tensor *tensors = job;
    const ptrdiff_t *steps = sheet->columns.step;
    for (ptrdiff_t row = 0; row < (ptrdiff_t)sheet->rows.size; row++) {
        ptrdiff_t at[3];
        for (int i = 0; i < 3; i++) {
            at[i] = sheet->offset[i] + row * sheet->rows.step[i];
        }

        for (size_t column = 0; column < sheet->columns.size; column++) {
            if (tensors->type == APUNN_TYPE_FLOAT32) {
                ((float *)tensors[0].data)[at[0]] +=
                    ((float *)tensors[1].data)[at[1]] * ((float *)tensors[2].data)[at[2]];
            } else {
                int64_t room;
                apn_tensor product = {.type = tensors->type, .data = &room};
                apn_operate(APN_COMBINE_MULTIPLY, &product, 0, &tensors[1], (size_t)at[1],
                            &tensors[2], (size_t)at[2]);
                apn_operate(APN_COMBINE_ADD, tensors, (size_t)at[0], tensors, (size_t)at[0],
                            &product, 0);
            }
            at[0] += steps[0];
            at[1] += steps[1];
            at[2] += steps[2];
        }
    }
}

/* Replaces `left` by its product with `right`, summed over all indices but the kept ones. */
static apunn_status multiply_slowly(const apn_call *call, const einsum_indices *indices,
                                    unsigned kept, einsum_operand *left,
                                    const einsum_operand *right)
{
    unsigned all = left->varies | right->varies;
    einsum_operand sum;
    APN_TRY(make_operand(call, indices, (unsigned[3]){all & kept}, &sum));

    apn_walk walk = walk_over(indices, all, &sum, left, right);
    apn_walk_run(call, &walk, add_products,
                 (apn_tensor[]){sum.elements, left->elements, right->elements});
    *left = sum;
    return APUNN_OK;
}

static apunn_status sum_up(const apn_call *call, const einsum_indices *indices, unsigned kept,
                           einsum_operand *operand)
{
    if ((operand->varies & ~kept) == 0) {
        return APUNN_OK;
    }

    int64_t room;
    einsum_operand one = {.elements = {.type = operand->elements.type, .data = &room}};
    apn_store_integer(&one.elements, 0, 1);
    return multiply_slowly(call, indices, kept, operand, &one);
}

/* The one loop that covers a set of indices, with a size of 0 if that takes several. */
static apn_loop merged(const einsum_indices *indices, unsigned set, const einsum_operand *operand)
{
    apn_walk walk = walk_over(indices, set, operand, operand, NULL);
    return walk.depth == 1 ? walk.loops[0] : (apn_loop){.size = walk.depth == 0, .step = {1}};
}

/* Sees an operand as a stack of matrices, after copying it if its steps do not allow that. */
static apunn_status as_stack(const apn_call *call, const einsum_indices *indices,
                             const unsigned sets[3], einsum_operand *operand, apn_matrix_view *view)
{
    if (!merged(indices, sets[1], operand).size || !merged(indices, sets[2], operand).size) {
        einsum_operand source = *operand;
        APN_TRY(make_operand(call, indices, sets, operand));
        copy_operand(call, indices, operand, &source);
    }

    *view = (apn_matrix_view){operand->elements.data, merged(indices, sets[1], operand).step[0],
                              merged(indices, sets[2], operand).step[0]};
    return APUNN_OK;
}

typedef struct einsum_job {
    apn_call call;
    apn_walk stack;
    apn_matrix_product first;
} einsum_job;

static void multiply_matrices(const void *argument, size_t begin, size_t end)
{
    const einsum_job *job = argument;
    for (size_t number = begin; number < end; number++) {
        apn_matrix_product product = job->first;
        size_t rest = number;
        for (int depth = job->stack.depth - 1; depth >= 0; depth--) {
            const apn_loop *loop = &job->stack.loops[depth];
            ptrdiff_t position = (ptrdiff_t)(rest % loop->size);
            rest /= loop->size;
            product.output += position * loop->step[0];
            product.left.data += position * loop->step[1];
            product.right.data += position * loop->step[2];
        }
        apn_multiply(&job->call, &product);
    }
}

/* The same as multiply_slowly, by matrix products where there are any. */
static apunn_status multiply_pair(const apn_call *call, const einsum_indices *indices,
                                  unsigned kept, einsum_operand *left, einsum_operand right)
{
    APN_TRY(sum_up(call, indices, kept | right.varies, left));
    APN_TRY(sum_up(call, indices, kept | left->varies, &right));
    unsigned stack = left->varies & right.varies & kept;
    unsigned depth = left->varies & ~kept;
    unsigned rows = left->varies & ~right.varies;
    unsigned columns = right.varies & ~left->varies;
    if (left->elements.type != APUNN_TYPE_FLOAT32 || !depth || !(rows | columns)) {
        return multiply_slowly(call, indices, kept, left, &right);
    }

    einsum_operand sum;
    einsum_job job = {.call = *call, .first = {.alpha = 1, .replaces = true}};
    APN_TRY(as_stack(call, indices, (unsigned[]){stack, rows, depth}, left, &job.first.left));
    APN_TRY(as_stack(call, indices, (unsigned[]){stack, depth, columns}, &right, &job.first.right));
    APN_TRY(make_operand(call, indices, (unsigned[]){stack, rows, columns}, &sum));
    job.first.rows = merged(indices, rows, left).size;
    job.first.depth = merged(indices, depth, left).size;
    job.first.columns = merged(indices, columns, &right).size;
    job.first.output = sum.elements.data;
    job.first.output_step = (ptrdiff_t)job.first.columns;
    job.stack = walk_over(indices, stack, &sum, left, &right);

    /* The threads share out either the matrices or each product. */
    size_t count = merged(indices, stack, &sum).size;
    size_t cost = job.first.rows * job.first.columns * job.first.depth / 8;
    job.call.pool = count > 3 ? NULL : call->pool;
    apn_parallel(call, count, count > 3 ? cost : 0, multiply_matrices, &job);
    *left = sum;
    return APUNN_OK;
}

static apunn_status run_einsum(const apn_call *call)
{
    const einsum_term *terms = call->node->params;
    const apn_tensor *output = apn_output(call, 0);
    einsum_indices indices;
    APN_TRY(find_indices(call, &indices));
    for (int i = 0; i < indices.count; i++) {
        if (indices.sizes[i] == 0) {
            memset(output->data, 0, apn_tensor_count(output) * apn_width(output));
            return APUNN_OK;
        }
    }

    einsum_operand target = operand_of(&indices, &terms[call->node->input_count], output);
    einsum_operand result = operand_of(&indices, terms, apn_input(call, 0));
    for (int input = 1; input < call->node->input_count; input++) {
        unsigned kept = target.varies;
        for (int i = 0; i < indices.count; i++) {
            kept |= (unsigned)(indices.last_input[i] > input) << i;
        }
        APN_TRY(multiply_pair(call, &indices, kept, &result,
                              operand_of(&indices, &terms[input], apn_input(call, input))));
    }

    APN_TRY(sum_up(call, &indices, target.varies, &result));
    copy_operand(call, &indices, &target, &result);
    return APUNN_OK;
}

const apn_op apn_einsum_ops[] = {
    {"Einsum", 1, APN_MANY, 1, 0, 0, 0, parse_einsum, infer_einsum, run_einsum},
    {0},
};
