/* Attention, a block of one head's queries at a time, so that the scores stay in the cache. */
#include "graph/ops/family.h"

enum { QUERIES, KEYS, VALUES, MASK, PAST_KEYS, PAST_VALUES, KEY_COUNTS };

/* What the last output shows. */
enum { SHOWS_PRODUCTS, SHOWS_CAPPED, SHOWS_MASKED, SHOWS_WEIGHTS };

enum { BLOCK_QUERIES = 96 };

typedef struct attention_params {
    int64_t heads[2]; /* of the queries and of the keys, for inputs of three axes */
    int64_t reach[2]; /* the keys that a query sees before and after its own position */
    float scale;      /* NaN: it follows from the size of a head */
    float cap;
    int64_t shows;
} attention_params;

static int64_t read_reach(const apn_node *node, const char *name)
{
    int64_t reach = apn_attribute_int(node, name, -1);
    return reach < 0 ? APN_HUGE : APN_MIN(reach, APN_HUGE);
}

static apunn_status parse_attention(apn_graph *graph, apn_node *node)
{
    attention_params params = {
        {apn_attribute_int(node, "q_num_heads", 0), apn_attribute_int(node, "kv_num_heads", 0)},
        {read_reach(node, "left_window_size"),
         apn_attribute_int(node, "is_causal", 0) ? 0 : read_reach(node, "right_window_size")},
        apn_attribute_float(node, "scale", NAN),
        apn_attribute_float(node, "softcap", 0),
        apn_attribute_int(node, "qk_matmul_output_mode", 0),
    };
    if (params.shows < SHOWS_PRODUCTS || params.shows > SHOWS_WEIGHTS) {
        return apn_fail(APUNN_ERROR_FORMAT, "qk_matmul_output_mode is not 0 to 3");
    }
    if (apn_node_input(node, PAST_KEYS) != APN_ABSENT ||
        apn_node_input(node, PAST_VALUES) != APN_ABSENT) {
        APN_TRY(apn_require_input(node, PAST_KEYS, "past_key"));
        APN_TRY(apn_require_input(node, PAST_VALUES, "past_value"));
    }
    return apn_keep_params(graph, node, &params, sizeof params);
}

/* A tensor as batch x heads x positions x size, whichever of the two forms it has. */
typedef struct head_view {
    apn_tensor shape;
    ptrdiff_t steps[APN_MAX_RANK];
} head_view;

static head_view view_heads(const apn_tensor *tensor, int64_t heads)
{
    head_view view = {.shape = *tensor};
    apn_tensor_steps(tensor, view.steps);
    if (tensor->rank == 3) {
        int64_t size = tensor->dims[2] / heads;
        view.shape.rank = 4;
        memcpy(view.shape.dims + 1, (int64_t[]){heads, tensor->dims[1], size}, 3 * sizeof size);
        memcpy(view.steps + 1, (ptrdiff_t[]){(ptrdiff_t)size, view.steps[1], 1},
               3 * sizeof(ptrdiff_t));
    }
    return view;
}

static float *row_of(const head_view *view, size_t member, size_t head, size_t position)
{
    return (float *)view->shape.data + (ptrdiff_t)member * view->steps[0] +
           (ptrdiff_t)head * view->steps[1] + (ptrdiff_t)position * view->steps[2];
}

/* Checks the axes that are bits of `axes`. */
static apunn_status expect_alike(const apn_tensor *a, const apn_tensor *b, unsigned axes)
{
    APN_TRY(apn_expect_rank(b, 4, 4));
    APN_TRY(apn_expect_same_type(a, b));
    for (int axis = 0; axis < 4; axis++) {
        if ((axes >> axis & 1) && a->dims[axis] != b->dims[axis]) {
            return apn_fail_shapes(a, b);
        }
    }
    return APUNN_OK;
}

static apunn_status view_inputs(const apn_call *call, head_view views[3])
{
    const attention_params *params = call->node->params;
    for (int i = QUERIES; i <= VALUES; i++) {
        const apn_tensor *input = apn_input(call, i);
        int64_t heads = params->heads[i != QUERIES];
        APN_TRY(apn_expect_rank(input, 3, 4));
        APN_TRY(input->type == APUNN_TYPE_FLOAT32 ? APUNN_OK : apn_expect_floats(call));
        if (input->rank == 3 && (heads < 1 || heads > INT32_MAX || input->dims[2] % heads != 0)) {
            return apn_fail(APUNN_ERROR_SHAPE, "the shape %s cannot have %" PRId64 " heads",
                            apn_shape_text(input).text, heads);
        }
        views[i] = view_heads(input, heads);
    }

    const apn_tensor *keys = &views[KEYS].shape;
    APN_TRY(expect_alike(&views[QUERIES].shape, keys, 1 << 0 | 1 << 3));
    APN_TRY(expect_alike(keys, &views[VALUES].shape, 1 << 0 | 1 << 1 | 1 << 2));
    if (keys->dims[1] == 0 || keys->dims[3] == 0 ||
        views[QUERIES].shape.dims[1] % keys->dims[1] != 0) {
        return apn_fail_shapes(&views[QUERIES].shape, keys);
    }
    return APUNN_OK;
}

/* A mask may be shorter than the keys, and then hides the rest. */
static apunn_status check_mask(const apn_tensor *mask, apn_tensor scores)
{
    APN_TRY(apn_expect_rank(mask, 1, 4));
    scores.dims[3] = APN_MIN(scores.dims[3], mask->dims[mask->rank - 1]);
    return apn_expect_broadcast(&scores, mask);
}

static apunn_status infer_attention(const apn_call *call)
{
    head_view views[3];
    const apn_tensor *past = apn_input(call, PAST_KEYS);
    APN_TRY(view_inputs(call, views));
    if (past) {
        APN_TRY(expect_alike(&views[KEYS].shape, past, ~(1U << 2)));
        APN_TRY(expect_alike(&views[VALUES].shape, apn_input(call, PAST_VALUES), ~(1U << 2)));
        APN_TRY(expect_alike(past, apn_input(call, PAST_VALUES), 1 << 2));
    }

    for (int i = KEYS; i <= VALUES; i++) {
        views[i].shape.dims[2] += past ? past->dims[2] : 0;
        apn_set_output(call, i, APUNN_TYPE_FLOAT32, &views[i].shape);
    }

    apn_tensor shape = views[QUERIES].shape;
    shape.dims[3] = views[KEYS].shape.dims[2];
    APN_TRY(apn_input(call, MASK) ? check_mask(apn_input(call, MASK), shape) : APUNN_OK);
    APN_TRY(
        apn_expect_count(apn_input(call, KEY_COUNTS), (size_t)shape.dims[0], "nonpad_kv_seqlen"));
    apn_set_output(call, 3, APUNN_TYPE_FLOAT32, &shape);

    shape.dims[3] = views[VALUES].shape.dims[3];
    if (apn_input(call, QUERIES)->rank == 3) {
        int64_t width;
        bool overflows = __builtin_mul_overflow(shape.dims[1], shape.dims[3], &width);
        shape = (apn_tensor){.rank = 3,
                             .dims = {shape.dims[0], shape.dims[2], overflows ? APN_HUGE : width}};
    }
    apn_set_output(call, 0, APUNN_TYPE_FLOAT32, &shape);
    return APUNN_OK;
}

/* ---- Running --------------------------------------------------------------------------------- */

/* Puts the new keys or values after the past ones, if there are any or an output wants them. */
static apunn_status join_past(const apn_call *call, int index, head_view *view)
{
    const apn_tensor *past = apn_input(call, PAST_KEYS + index - KEYS);
    const apn_tensor *present = apn_output(call, index);
    if (!past && !present) {
        return APUNN_OK;
    }

    apn_tensor whole = view->shape;
    whole.dims[2] += past ? past->dims[2] : 0;
    whole.data = present ? present->data
                         : apn_region_alloc_raw(call->temporary, apn_tensor_count(&whole), 4);
    if (!whole.data) {
        return APUNN_ERROR_MEMORY;
    }

    head_view joined = view_heads(&whole, 0);
    apn_walk walk = {0};
    for (int axis = 0; axis < 4; axis++) {
        apn_walk_add(&walk, (apn_loop){(size_t)view->shape.dims[axis],
                                       {joined.steps[axis], view->steps[axis]}});
    }
    size_t before = past ? apn_count_between(past, 2, 4) : 0;
    apn_copy(call, &walk, sizeof(float), (float *)whole.data + before, view->shape.data);
    if (past) {
        apn_copy_rows(call, apn_count_between(past, 0, 2), before, sizeof(float), whole.data,
                      (size_t)joined.steps[1], past->data, before);
    }
    *view = joined;
    return APUNN_OK;
}

typedef struct attention_job {
    apn_call call; /* without threads */
    head_view views[3], output;
    apn_tensor mask; /* as floats; without data if there is none */
    size_t queries, keys;
    size_t blocks, parts; /* in all heads, and the shares of them */
    float *scores;        /* a block's, for each share */
} attention_job;

/* Adds the mask to a query's scores, and hides the keys that it may not see. Returns whether any is
 * left. `place` is the query's member, head and position. */
static bool mask_scores(const attention_job *job, const size_t place[3], float *scores)
{
    const attention_params *params = job->call.node->params;
    const apn_plain_kernels *floats = apn_floats(&job->call);
    const apn_tensor *counts = apn_input(&job->call, KEY_COUNTS);
    const apn_tensor *past = apn_input(&job->call, PAST_KEYS);
    int64_t end = counts ? apn_tensor_integer(counts, place[0]) : (int64_t)job->keys;
    end = APN_CLAMP(end, 0, (int64_t)job->keys);
    int64_t own = (int64_t)place[2] + (past     ? past->dims[2]
                                       : counts ? end - (int64_t)job->queries
                                                : 0);
    int64_t first = APN_MAX(own - params->reach[0], 0);
    end = APN_MIN(end, own + params->reach[1] + 1);

    const apn_tensor *mask = &job->mask;
    end = mask->data ? APN_MIN(end, mask->dims[mask->rank - 1]) : end;
    bool sees = first < end;
    if (mask->data && sees) {
        size_t row = 0;
        for (int axis = 0; axis < mask->rank - 1; axis++) {
            size_t size = (size_t)mask->dims[axis];
            row = row * size + place[axis + 4 - mask->rank] % size;
        }
        const float *bias = (float *)mask->data + row * (size_t)mask->dims[mask->rank - 1] + first;
        size_t count = (size_t)(end - first);
        floats->accumulate(scores + first, bias, 1, count);
        sees = floats->fold(APN_COMBINE_MAX, -INFINITY, bias, count) != -INFINITY;
    }

    for (int64_t key = 0; key < APN_MIN(first, (int64_t)job->keys); key++) {
        scores[key] = -INFINITY;
    }
    for (int64_t key = APN_MAX(end, 0); key < (int64_t)job->keys; key++) {
        scores[key] = -INFINITY;
    }
    return sees;
}

static void show(const attention_job *job, int point, const size_t place[3], const float *scores)
{
    const attention_params *params = job->call.node->params;
    const apn_tensor *shown = apn_output(&job->call, 3);
    if (shown && params->shows == point) {
        size_t row = (place[0] * (size_t)shown->dims[1] + place[1]) * job->queries + place[2];
        memcpy((float *)shown->data + row * job->keys, scores, job->keys * sizeof(float));
    }
}

/* Turns a query's products with the keys into the weights of the values. */
static void weigh(const attention_job *job, const size_t place[3], float *scores)
{
    const attention_params *params = job->call.node->params;
    const apn_plain_kernels *floats = apn_floats(&job->call);
    size_t keys = job->keys;
    show(job, SHOWS_PRODUCTS, place, scores);
    if (params->cap > 0) {
        floats->map(APN_MAP_AFFINE, 1 / params->cap, 0, scores, scores, keys);
        floats->map(APN_MAP_TANH, 0, 0, scores, scores, keys);
        floats->map(APN_MAP_AFFINE, params->cap, 0, scores, scores, keys);
    }
    show(job, SHOWS_CAPPED, place, scores);

    bool sees = mask_scores(job, place, scores);
    show(job, SHOWS_MASKED, place, scores);
    float peak = floats->fold(APN_COMBINE_MAX, -INFINITY, scores, keys);
    if (sees && peak != -INFINITY) {
        float sum = floats->exponentials(scores, scores, peak, keys);
        floats->map(APN_MAP_AFFINE, 1 / sum, 0, scores, scores, keys);
    } else {
        memset(scores, 0, keys * sizeof(float));
    }
    show(job, SHOWS_WEIGHTS, place, scores);
}

static void attend_block(const attention_job *job, size_t block, float *scores)
{
    const attention_params *params = job->call.node->params;
    const head_view *queries = &job->views[QUERIES];
    const head_view *keys = &job->views[KEYS];
    const head_view *values = &job->views[VALUES];
    size_t blocks = APN_DIVIDE_UP(job->queries, BLOCK_QUERIES);
    size_t heads = (size_t)queries->shape.dims[1];
    size_t member = block / blocks / heads;
    size_t head = block / blocks % heads;
    size_t shared = head / (heads / (size_t)keys->shape.dims[1]);
    size_t first = block % blocks * BLOCK_QUERIES;
    size_t rows = APN_MIN(job->queries - first, BLOCK_QUERIES);
    size_t size = (size_t)queries->shape.dims[3];

    apn_multiply(&job->call, &(apn_matrix_product){
                                 rows,
                                 job->keys,
                                 size,
                                 {row_of(queries, member, head, first), queries->steps[2], 1},
                                 {row_of(keys, member, shared, 0), 1, keys->steps[2]},
                                 isnan(params->scale) ? 1 / sqrtf((float)size) : params->scale,
                                 scores,
                                 (ptrdiff_t)job->keys,
                                 true});
    for (size_t row = 0; row < rows; row++) {
        weigh(job, (size_t[]){member, head, first + row}, scores + row * job->keys);
    }
    apn_multiply(&job->call,
                 &(apn_matrix_product){rows,
                                       (size_t)values->shape.dims[3],
                                       job->keys,
                                       {scores, (ptrdiff_t)job->keys, 1},
                                       {row_of(values, member, shared, 0), values->steps[2], 1},
                                       1,
                                       row_of(&job->output, member, head, first),
                                       job->output.steps[2],
                                       true});
}

static void attend(const void *argument, size_t begin, size_t end)
{
    const attention_job *job = argument;
    float *scores = job->scores + begin * BLOCK_QUERIES * job->keys;
    for (size_t block = job->blocks * begin / job->parts;
         block < job->blocks * end / job->parts && !apn_is_cancelled(&job->call); block++) {
        attend_block(job, block, scores);
    }
}

static apunn_status run_attention(const apn_call *call)
{
    attention_job job = {.call = *call};
    const apn_tensor *output = apn_output(call, 0);
    const apn_tensor *mask = apn_input(call, MASK);
    APN_TRY(view_inputs(call, job.views));
    APN_TRY(join_past(call, KEYS, &job.views[KEYS]));
    APN_TRY(join_past(call, VALUES, &job.views[VALUES]));
    APN_TRY(mask ? apn_as_floats(call, mask, true, &job.mask) : APUNN_OK);
    for (size_t i = 0; mask && mask->type == APUNN_TYPE_BOOL && i < apn_tensor_count(mask); i++) {
        float *bias = (float *)job.mask.data + i;
        *bias = *bias != 0 ? 0 : -INFINITY;
    }

    const apn_tensor *queries = &job.views[QUERIES].shape;
    job.call.pool = NULL;
    job.output = view_heads(output, queries->dims[1]);
    job.queries = (size_t)queries->dims[2];
    job.keys = (size_t)job.views[KEYS].shape.dims[2];
    job.blocks = apn_count_between(queries, 0, 2) * APN_DIVIDE_UP(job.queries, BLOCK_QUERIES);
    job.parts = call->pool ? (size_t)apn_pool_threads(call->pool) : 1;
    if (job.keys == 0) {
        memset(output->data, 0, apn_tensor_count(output) * sizeof(float));
        return APUNN_OK;
    }

    job.scores =
        apn_region_alloc_raw(call->temporary, job.keys, job.parts * BLOCK_QUERIES * sizeof(float));
    if (!job.scores) {
        return APUNN_ERROR_MEMORY;
    }
    apn_parallel(call, job.parts, apn_tensor_count(queries) * job.keys / (4 * job.parts), attend,
                 &job);
    return apn_check_cancelled(call);
}

const apn_op apn_attention_ops[] = {
    {"Attention", 3, 7, 4, 0, 0, 0, parse_attention, infer_attention, run_attention},
    {0},
};
