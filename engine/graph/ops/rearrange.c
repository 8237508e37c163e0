/* Operators that reorder or repeat all of a tensor's elements. */
#include "graph/ops/family.h"

/* Writes `target` densely, with its axis i running along axis order[i] of `source`. */
static void permute(const apn_call *call, const apn_tensor *source, const int *order, void *target)
{
    apn_tensor shape = {.rank = source->rank};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = source->dims[order[axis]];
    }

    ptrdiff_t to[APN_MAX_RANK], from[APN_MAX_RANK];
    apn_tensor_steps(&shape, to);
    apn_tensor_steps(source, from);

    apn_walk walk = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        apn_walk_add(&walk, (apn_loop){(size_t)shape.dims[axis], {to[axis], from[order[axis]]}});
    }
    apn_copy(call, &walk, apn_width(source), target, source->data);
}

static apunn_status parse_transpose(apn_graph *graph, apn_node *node)
{
    const apn_attribute *order = apn_attribute_find(node, "perm");
    apn_transpose_params params = {0};

    if (order && order->ints) {
        APN_TRY(apn_check_rank(order->count));
        params.rank = (int)order->count;
        unsigned seen = 0;
        for (int axis = 0; axis < params.rank; axis++) {
            APN_TRY(apn_axis_resolve(order->ints[axis], params.rank, &params.order[axis]));
            seen |= 1u << params.order[axis];
        }
        if (seen != (1u << params.rank) - 1) {
            return apn_fail(APUNN_ERROR_FORMAT, "perm names an axis twice");
        }
    }
    return apn_keep_params(graph, node, &params, sizeof params);
}

static apn_transpose_params transpose_order(const apn_call *call)
{
    apn_transpose_params params = *(const apn_transpose_params *)call->node->params;
    if (params.rank == 0) {
        params.rank = apn_input(call, 0)->rank;
        for (int axis = 0; axis < params.rank; axis++) {
            params.order[axis] = params.rank - 1 - axis;
        }
    }
    return params;
}

static apunn_status infer_transpose(const apn_call *call)
{
    const apn_tensor *input = apn_input(call, 0);
    apn_transpose_params params = transpose_order(call);
    APN_TRY(apn_expect_rank(input, params.rank, params.rank));

    apn_tensor shape = {.rank = params.rank};
    for (int axis = 0; axis < params.rank; axis++) {
        shape.dims[axis] = input->dims[params.order[axis]];
    }
    apn_set_output(call, 0, input->type, &shape);
    return APUNN_OK;
}

static apunn_status run_transpose(const apn_call *call)
{
    apn_transpose_params params = transpose_order(call);
    permute(call, apn_input(call, 0), params.order, apn_output(call, 0)->data);
    return APUNN_OK;
}

enum { TO_SPACE, TO_DEPTH };

static apunn_status parse_blocks(apn_graph *graph, apn_node *node)
{
    int64_t size = apn_attribute_int(node, "blocksize", 0);
    if (size < 1 || size > 1024) {
        return apn_fail(APUNN_ERROR_FORMAT, "blocksize is not between 1 and 1024");
    }

    int mode;
    APN_TRY(apn_attribute_choice(node, "mode", "DCR CRD", &mode));
    apn_block_params params = {(int)size, mode == 1,
                               apn_attribute_int(node, "channels_last", 0) != 0};
    return apn_keep_params(graph, node, &params, sizeof params);
}

static apunn_status infer_blocks(const apn_call *call)
{
    const apn_block_params *params = call->node->params;
    apn_tensor shape = *apn_input(call, 0);
    APN_TRY(apn_expect_rank(&shape, 4, 4));

    for (int axis = 1; axis < 4; axis++) {
        bool is_depth = axis == (params->channels_last ? 3 : 1);
        int64_t factor = is_depth ? params->size * params->size : params->size;
        bool divides = is_depth == (call->node->op->variant == TO_SPACE);
        if (divides && shape.dims[axis] % factor != 0) {
            return apn_fail(APUNN_ERROR_SHAPE, "the shape %s does not divide into blocks of %d",
                            apn_shape_text(apn_input(call, 0)).text, params->size);
        }
        shape.dims[axis] = divides ? shape.dims[axis] / factor : shape.dims[axis] * factor;
    }

    apn_set_output(call, 0, shape.type, &shape);
    return APUNN_OK;
}

/* In space the axes are n c y i x j, and in depth n i j c y x, or n c i j y x for CRD. With the
 * channels last they are n y i x j c, and n y x i j c. */
static apunn_status run_blocks(const apn_call *call)
{
    static const int depth_axes[3][6] = {
        {0, 3, 4, 1, 5, 2}, {0, 1, 4, 2, 5, 3}, {0, 1, 3, 2, 4, 5}};
    const apn_block_params *params = call->node->params;
    const int *depth_axis = depth_axes[params->channels_last ? 2 : params->channel_first];
    bool to_space = call->node->op->variant == TO_SPACE;
    const apn_tensor spatial = to_space ? *apn_output(call, 0) : *apn_input(call, 0);
    const int64_t *dims = spatial.dims;
    int64_t size = params->size;
    const int64_t spaces[2][6] = {{dims[0], dims[1], dims[2] / size, size, dims[3] / size, size},
                                  {dims[0], dims[1] / size, size, dims[2] / size, size, dims[3]}};
    const int64_t *space = spaces[params->channels_last];

    apn_tensor source = *apn_input(call, 0);
    source.rank = 6;
    int order[6];
    for (int axis = 0; axis < 6; axis++) {
        int from = to_space ? depth_axis[axis] : axis;
        source.dims[from] = space[axis];
        order[to_space ? axis : depth_axis[axis]] = from;
    }

    permute(call, &source, order, apn_output(call, 0)->data);
    return APUNN_OK;
}

static apunn_status infer_expand(const apn_call *call)
{
    apn_tensor shape;
    APN_TRY(apn_read_shape(apn_input(call, 1), &shape));
    APN_TRY(apn_broadcast(&shape, apn_input(call, 0)));

    apn_set_output(call, 0, apn_input(call, 0)->type, &shape);
    return APUNN_OK;
}

static apunn_status run_expand(const apn_call *call)
{
    const apn_tensor *input = apn_input(call, 0);
    const apn_tensor *output = apn_output(call, 0);
    apn_walk walk;
    apn_walk_broadcast(&walk, output, (const apn_tensor *[]){output, input}, 2);
    apn_copy(call, &walk, apn_width(input), output->data, input->data);
    return APUNN_OK;
}

static apunn_status infer_tile(const apn_call *call)
{
    apn_tensor shape = *apn_input(call, 0);
    const apn_tensor *repeats = apn_input(call, 1);
    APN_TRY(apn_expect_count(repeats, (size_t)shape.rank, "repeats"));

    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t count = apn_tensor_integer(repeats, (size_t)axis);
        if (count < 0 || __builtin_mul_overflow(shape.dims[axis], count, &shape.dims[axis])) {
            return apn_fail(APUNN_ERROR_SHAPE, "axis %d cannot be repeated %" PRId64 " times", axis,
                            count);
        }
    }

    apn_set_output(call, 0, shape.type, &shape);
    return APUNN_OK;
}

static apunn_status run_tile(const apn_call *call)
{
    const apn_tensor *input = apn_input(call, 0);
    const apn_tensor *output = apn_output(call, 0);
    ptrdiff_t to[APN_MAX_RANK], from[APN_MAX_RANK];
    apn_tensor_steps(output, to);
    apn_tensor_steps(input, from);

    apn_walk walk = {0};
    for (int axis = 0; axis < input->rank; axis++) {
        size_t size = (size_t)input->dims[axis];
        size_t repeats = (size_t)output->dims[axis] / size;
        apn_walk_add(&walk, (apn_loop){repeats, {to[axis] * (ptrdiff_t)size, 0}});
        apn_walk_add(&walk, (apn_loop){size, {to[axis], from[axis]}});
    }
    apn_copy(call, &walk, apn_width(input), output->data, input->data);
    return APUNN_OK;
}

const apn_op apn_rearrange_ops[] = {
    {"Transpose", 1, 1, 1, 0, 0, 0, parse_transpose, infer_transpose, run_transpose},
    {"DepthToSpace", 1, 1, 1, 0, 0, TO_SPACE, parse_blocks, infer_blocks, run_blocks},
    {"SpaceToDepth", 1, 1, 1, 0, 0, TO_DEPTH, parse_blocks, infer_blocks, run_blocks},
    {"Expand", 2, 2, 1, 0, 1 << 1, 0, NULL, infer_expand, run_expand},
    {"Tile", 2, 2, 1, 0, 1 << 1, 0, NULL, infer_tile, run_tile},
    {0},
};
