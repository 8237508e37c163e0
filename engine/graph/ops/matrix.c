/* MatMul and Gemm in the plain layout, where both operands may arrive at run time. */
#include "graph/ops/family.h"

/* Threads get whole multiples of every tier's tile. */
enum { ROW_GRAIN = 24, COLUMN_GRAIN = 32 };

typedef struct product_job {
    const apn_plain_kernels *floats;
    const apn_matrix_product *product;
    bool by_rows;
} product_job;

static void multiply_range(const void *argument, size_t begin, size_t end)
{
    const product_job *job = argument;
    apn_matrix_product part = *job->product;
    if (job->by_rows) {
        size_t first = begin * ROW_GRAIN;
        part.rows = APN_MIN(end * ROW_GRAIN, part.rows) - first;
        part.left.data += first * part.left.row_step;
        part.output += first * part.output_step;
    } else {
        size_t first = begin * COLUMN_GRAIN;
        part.columns = APN_MIN(end * COLUMN_GRAIN, part.columns) - first;
        part.right.data += first * part.right.column_step;
        part.output += first;
    }
    job->floats->multiply(&part);
}

/* The cost, for apn_parallel, of each item of a product's longer side. */
static size_t product_cost(size_t other_side, size_t depth)
{
    return APN_DIVIDE_UP(other_side, 8) * depth;
}

void apn_multiply(const apn_call *call, const apn_matrix_product *product)
{
    product_job job = {apn_floats(call), product, product->rows > 2 * product->columns};
    size_t grain = job.by_rows ? ROW_GRAIN : COLUMN_GRAIN;
    size_t length = job.by_rows ? product->rows : product->columns;
    size_t cost = product_cost(job.by_rows ? product->columns : product->rows, product->depth);
    if (product->depth > 0) {
        apn_parallel(call, APN_DIVIDE_UP(length, grain), cost * grain, multiply_range, &job);
    }
}

/* A stack of matrices. A vector is one row on the left, and one column on the right. */
typedef struct matrices {
    apn_tensor stack;
    size_t rows, columns;
    apn_matrix_view first;
} matrices;

static matrices as_matrices(const apn_tensor *tensor, bool on_right, bool transposed)
{
    int rank = tensor->rank;
    size_t last = (size_t)tensor->dims[rank - 1];
    matrices result = {*tensor,
                       rank > 1 ? (size_t)tensor->dims[rank - 2] : 1,
                       last,
                       {tensor->data, (ptrdiff_t)last, 1}};
    result.stack.rank = APN_MAX(rank - 2, 0);

    if (rank == 1 ? on_right : transposed) {
        result.columns = result.rows;
        result.rows = last;
        result.first = (apn_matrix_view){tensor->data, 1, (ptrdiff_t)last};
    }
    return result;
}

typedef struct stack_job {
    apn_call call;
    matrices left, right;
    apn_tensor stack; /* of the output */
    float alpha;
    bool replaces;
} stack_job;

static apunn_status parse_product(apn_graph *graph, apn_node *node)
{
    apn_gemm_params params = {
        apn_attribute_float(node, "alpha", 1),
        apn_attribute_float(node, "beta", 1),
        apn_attribute_int(node, "transA", 0) != 0,
        apn_attribute_int(node, "transB", 0) != 0,
    };
    return apn_keep_params(graph, node, &params, sizeof params);
}

static apunn_status describe(const apn_call *call, stack_job *job)
{
    static const apn_gemm_params plain = {.alpha = 1};
    const apn_gemm_params *params = call->node->params ? call->node->params : &plain;
    const apn_tensor *a = apn_input(call, 0);
    const apn_tensor *b = apn_input(call, 1);
    APN_TRY(apn_expect_rank(a, 1, APN_MAX_RANK));
    APN_TRY(params == &plain ? apn_expect_rank(b, 1, APN_MAX_RANK) : apn_expect_rank(b, 2, 2));

    job->call = *call;
    job->alpha = params->alpha;
    job->left = as_matrices(a, false, params->transpose_a);
    job->right = as_matrices(b, true, params->transpose_b);
    job->stack = job->left.stack;
    if (job->left.columns != job->right.rows ||
        apn_broadcast(&job->stack, &job->right.stack) != APUNN_OK) {
        return apn_fail_shapes(a, b);
    }
    return APUNN_OK;
}

static apunn_status infer_product(const apn_call *call)
{
    stack_job job;
    APN_TRY(apn_expect_floats(call));
    APN_TRY(describe(call, &job));

    apn_tensor shape = job.stack;
    if (apn_input(call, 0)->rank > 1) {
        shape.dims[shape.rank++] = (int64_t)job.left.rows;
    }
    if (apn_input(call, 1)->rank > 1) {
        shape.dims[shape.rank++] = (int64_t)job.right.columns;
    }

    APN_TRY(apn_expect_broadcast(&shape, apn_input(call, 2)));
    apn_set_output(call, 0, APUNN_TYPE_FLOAT32, &shape);
    return APUNN_OK;
}

/* The matrix that broadcasts to number `index` of the output's stack. */
static apn_matrix_view matrix_at(const matrices *operand, const apn_tensor *stack, size_t index)
{
    apn_matrix_view view = operand->first;
    size_t step = operand->rows * operand->columns;
    for (int back = 1; back <= operand->stack.rank; back++) {
        size_t size = (size_t)stack->dims[stack->rank - back];
        size_t own = (size_t)operand->stack.dims[operand->stack.rank - back];
        view.data += index % size % own * step;
        index /= size;
        step *= own;
    }
    return view;
}

static void multiply_stack(const void *argument, size_t begin, size_t end)
{
    const stack_job *job = argument;
    size_t rows = job->left.rows;
    size_t columns = job->right.columns;
    float *output = apn_output(&job->call, 0)->data;

    for (size_t i = begin; i < end; i++) {
        apn_multiply(&job->call, &(apn_matrix_product){rows, columns, job->left.columns,
                                                       matrix_at(&job->left, &job->stack, i),
                                                       matrix_at(&job->right, &job->stack, i),
                                                       job->alpha, output + i * rows * columns,
                                                       (ptrdiff_t)columns, job->replaces});
    }
}

static apunn_status run_product(const apn_call *call)
{
    const apn_gemm_params *params = call->node->params;
    const apn_tensor *output = apn_output(call, 0);
    float *results = output->data;
    const apn_tensor *addend = apn_input(call, 2);
    stack_job job;
    APN_TRY(describe(call, &job));
    size_t count = apn_tensor_count(&job.stack);

    job.replaces = !addend || params->beta == 0;
    if (!job.replaces) {
        float beta = params->beta;
        apn_tensor factor = {.type = APUNN_TYPE_FLOAT32, .data = &beta};
        apn_combine(call, APN_COMBINE_MULTIPLY, output, output, addend, &factor);
    } else if (job.left.columns == 0) {
        memset(results, 0, apn_tensor_count(output) * sizeof(float));
    }

    /* With one matrix on the right, a stack on the left is just more rows. */
    if (apn_tensor_count(&job.right.stack) == 1 && job.left.first.column_step == 1 &&
        job.left.first.row_step == (ptrdiff_t)job.left.columns) {
        job.left.rows *= count;
        count = 1;
    }

    /* The threads share out either the matrices or each product. */
    size_t cost = count > 3 ? product_cost(job.left.rows, job.left.columns) * job.right.columns : 0;
    job.call.pool = count > 3 ? NULL : call->pool;
    apn_parallel(call, count, cost, multiply_stack, &job);
    return APUNN_OK;
}

const apn_op apn_matrix_ops[] = {
    {"Gemm", 2, 3, 1, 0, 0, 0, parse_product, infer_product, run_product},
    {"MatMul", 2, 2, 1, 0, 0, 0, NULL, infer_product, run_product},
    {0},
};
