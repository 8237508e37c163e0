/* Reading and writing by index: the Gather and Scatter families. */
#include "graph/ops/family.h"

/* Resolves all indices, in `temporary`. They come in tuples for the `depth` axes from `axis` on,
 * and each tuple becomes one position within those axes. */
static apunn_status read_positions(const apn_call *call, int axis, int depth, size_t count,
                                   size_t **positions)
{
    const apn_tensor data = *apn_input(call, 0);
    const apn_tensor *indices = apn_input(call, 1);
    *positions = apn_region_alloc(call->temporary, count, sizeof(size_t));
    if (!*positions) {
        return APUNN_ERROR_MEMORY;
    }

    for (size_t i = 0; i < count; i++) {
        for (int part = 0; part < depth; part++) {
            int64_t index = apn_tensor_integer(indices, i * (size_t)depth + (size_t)part);
            int64_t size = data.dims[axis + part];
            if (index < -size || index >= size) {
                return apn_fail(APUNN_ERROR_SHAPE,
                                "index %" PRId64 " is out of range for a length of %" PRId64, index,
                                size);
            }
            index += index < 0 ? size : 0;
            (*positions)[i] = (*positions)[i] * (size_t)size + (size_t)index;
        }
    }
    return APUNN_OK;
}

static apunn_status append_dims(apn_tensor *shape, const apn_tensor *source, int first, int end)
{
    APN_TRY(apn_check_rank((size_t)(shape->rank + end - first)));
    for (int axis = first; axis < end; axis++) {
        shape->dims[shape->rank++] = source->dims[axis];
    }
    return APUNN_OK;
}

void apn_take(void *target, const void *source, apn_around view, size_t width,
              const size_t *positions, size_t count)
{
    size_t size = view.inner * width;
    char *to = target;
    for (size_t outer = 0; outer < view.outer; outer++) {
        const char *from = (const char *)source + outer * view.length * size;
        for (size_t i = 0; i < count; i++, to += size) {
            apn_copy_element(to, from + positions[i] * size, size);
        }
    }
}

static apunn_status infer_gather(const apn_call *call)
{
    const apn_tensor *data = apn_input(call, 0);
    const apn_tensor *indices = apn_input(call, 1);
    int axis;
    APN_TRY(apn_node_axis(call, &axis));
    APN_TRY(apn_expect_indices(indices));

    apn_tensor shape = {0};
    APN_TRY(append_dims(&shape, data, 0, axis));
    APN_TRY(append_dims(&shape, indices, 0, indices->rank));
    APN_TRY(append_dims(&shape, data, axis + 1, data->rank));
    apn_set_output(call, 0, data->type, &shape);
    return APUNN_OK;
}

static apunn_status run_gather(const apn_call *call)
{
    const apn_tensor *data = apn_input(call, 0);
    size_t count = apn_tensor_count(apn_input(call, 1));
    size_t *positions;
    int axis;
    APN_TRY(apn_node_axis(call, &axis));
    APN_TRY(read_positions(call, axis, 1, count, &positions));

    apn_take(apn_output(call, 0)->data, data->data, apn_around_axis(data, axis), apn_width(data),
             positions, count);
    return APUNN_OK;
}

/* ---- The other four all pick slices of the data ---------------------------------------------- */

enum { ELEMENTS, TUPLES };
enum { REPLACE = -1 };

typedef struct pick_params {
    apn_axis_params along; /* ELEMENTS */
    int batch_axes;        /* GatherND */
    int reduction;         /* the Scatters: an operation, or REPLACE */
} pick_params;

/* Slice i is the `length` elements from positions[i] * length on. */
typedef struct picks {
    size_t count, length;
    size_t *positions;
} picks;

static apunn_status parse_pick(apn_graph *graph, apn_node *node)
{
    static const int reductions[] = {REPLACE, APN_COMBINE_ADD, APN_COMBINE_MULTIPLY,
                                     APN_COMBINE_MAX, APN_COMBINE_MIN};
    int choice;
    APN_TRY(apn_attribute_choice(node, "reduction", "none add mul max min", &choice));

    int64_t batch_axes = apn_attribute_int(node, "batch_dims", 0);
    if (batch_axes < 0 || batch_axes >= APN_MAX_RANK) {
        return apn_fail(APUNN_ERROR_FORMAT, "batch_dims is out of range");
    }

    pick_params params = {
        {.axis = apn_attribute_int(node, "axis", 0)}, (int)batch_axes, reductions[choice]};
    return apn_keep_params(graph, node, &params, sizeof params);
}

/* The shape of all the slices together. */
static apunn_status picked_shape(const apn_call *call, apn_tensor *shape)
{
    const pick_params *params = call->node->params;
    const apn_tensor *data = apn_input(call, 0);
    const apn_tensor *indices = apn_input(call, 1);
    APN_TRY(apn_expect_indices(indices));
    *shape = *indices;

    if (call->node->op->variant == ELEMENTS) {
        int axis;
        APN_TRY(apn_node_axis(call, &axis));
        bool fits = indices->rank == data->rank;
        for (int other = 0; fits && other < data->rank; other++) {
            fits = other == axis || indices->dims[other] <= data->dims[other];
        }
        return fits ? APUNN_OK : apn_fail_shapes(data, indices);
    }

    int batch = params->batch_axes;
    APN_TRY(apn_expect_rank(indices, batch + 1, APN_MAX_RANK));
    int64_t depth = indices->dims[--shape->rank];
    if (batch + depth > data->rank ||
        memcmp(data->dims, indices->dims, (size_t)batch * sizeof(int64_t)) != 0) {
        return apn_fail_shapes(data, indices);
    }
    return append_dims(shape, data, batch + (int)depth, data->rank);
}

static apunn_status pick_tuples(const apn_call *call, picks *picked)
{
    const pick_params *params = call->node->params;
    const apn_tensor *data = apn_input(call, 0);
    const apn_tensor *indices = apn_input(call, 1);
    int batch = params->batch_axes;
    int depth = (int)indices->dims[indices->rank - 1];
    picked->count = apn_count_between(indices, 0, indices->rank - 1);
    picked->length = apn_count_between(data, batch + depth, data->rank);
    APN_TRY(read_positions(call, batch, depth, picked->count, &picked->positions));

    size_t per_batch = apn_count_between(indices, batch, indices->rank - 1);
    size_t batch_step = apn_count_between(data, batch, batch + depth);
    for (size_t i = 0; batch > 0 && i < picked->count; i++) {
        picked->positions[i] += i / per_batch * batch_step;
    }
    return APUNN_OK;
}

static apunn_status pick_elements(const apn_call *call, picks *picked)
{
    const apn_tensor *indices = apn_input(call, 1);
    int axis;
    APN_TRY(apn_node_axis(call, &axis));
    picked->count = apn_tensor_count(indices);
    picked->length = 1;
    APN_TRY(read_positions(call, axis, 1, picked->count, &picked->positions));

    ptrdiff_t steps[APN_MAX_RANK];
    apn_tensor_steps(apn_input(call, 0), steps);
    size_t axis_step = (size_t)steps[axis];
    steps[axis] = 0;

    int64_t place[APN_MAX_RANK] = {0};
    ptrdiff_t base = 0;
    for (size_t i = 0; i < picked->count; i++) {
        picked->positions[i] = picked->positions[i] * axis_step + (size_t)base;
        for (int digit = indices->rank - 1; digit >= 0; digit--) {
            base += steps[digit];
            if (++place[digit] < indices->dims[digit]) {
                break;
            }
            base -= steps[digit] * (ptrdiff_t)place[digit];
            place[digit] = 0;
        }
    }
    return APUNN_OK;
}

static apunn_status pick(const apn_call *call, picks *picked)
{
    return call->node->op->variant == TUPLES ? pick_tuples(call, picked)
                                             : pick_elements(call, picked);
}

static apunn_status infer_pick(const apn_call *call)
{
    apn_tensor shape;
    APN_TRY(picked_shape(call, &shape));

    apn_set_output(call, 0, apn_input(call, 0)->type, &shape);
    return APUNN_OK;
}

static apunn_status run_pick(const apn_call *call)
{
    const apn_tensor *data = apn_input(call, 0);
    picks picked;
    APN_TRY(pick(call, &picked));

    apn_take(apn_output(call, 0)->data, data->data, (apn_around){1, 0, picked.length},
             apn_width(data), picked.positions, picked.count);
    return APUNN_OK;
}

static apunn_status infer_scatter(const apn_call *call)
{
    const apn_tensor *updates = apn_input(call, 2);
    apn_tensor shape;
    APN_TRY(picked_shape(call, &shape));
    APN_TRY(apn_expect_same_type(apn_input(call, 0), updates));

    if (shape.rank != updates->rank ||
        memcmp(shape.dims, updates->dims, (size_t)shape.rank * sizeof(int64_t)) != 0) {
        return apn_fail_shapes(&shape, updates);
    }
    return apn_infer_same(call);
}

static apunn_status run_scatter(const apn_call *call)
{
    const pick_params *params = call->node->params;
    const apn_tensor *updates = apn_input(call, 2);
    const apn_tensor *output = apn_output(call, 0);
    size_t width = apn_width(output);
    picks picked;
    APN_TRY(pick(call, &picked));
    memcpy(output->data, apn_input(call, 0)->data, apn_tensor_count(output) * width);

    for (size_t i = 0; i < picked.count; i++) {
        size_t to = picked.positions[i] * picked.length;
        size_t from = i * picked.length;
        if (params->reduction == REPLACE) {
            apn_copy_element((char *)output->data + to * width,
                             (const char *)updates->data + from * width, picked.length * width);
            continue;
        }

        for (size_t j = 0; j < picked.length; j++) {
            apn_operate(params->reduction, output, to + j, output, to + j, updates, from + j);
        }
    }
    return APUNN_OK;
}

const apn_op apn_gather_ops[] = {
    {"Gather", 2, 2, 1, 0, 0, 0, apn_parse_axis, infer_gather, run_gather},
    {"GatherElements", 2, 2, 1, 0, 0, ELEMENTS, parse_pick, infer_pick, run_pick},
    {"GatherND", 2, 2, 1, 0, 0, TUPLES, parse_pick, infer_pick, run_pick},
    {"Scatter", 3, 3, 1, 0, 0, ELEMENTS, parse_pick, infer_scatter, run_scatter},
    {"ScatterElements", 3, 3, 1, 0, 0, ELEMENTS, parse_pick, infer_scatter, run_scatter},
    {"ScatterND", 3, 3, 1, 0, 0, TUPLES, parse_pick, infer_scatter, run_scatter},
    {0},
};
