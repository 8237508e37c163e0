/* Choosing elements by their values: ArgMax, ArgMin, TopK, NonMaxSuppression, NonZero, Compress. */
#include "graph/ops/family.h"

/* ---- Ranking --------------------------------------------------------------------------------- */

typedef struct entry {
    uint64_t key;
    size_t index;
} entry;

/* A number that sorts as the element does, with NaN above all. */
static inline uint64_t sort_key(const apn_tensor *tensor, size_t index)
{
    const uint64_t sign = UINT64_C(1) << 63;
    if (!apn_is_real(tensor->type)) {
        uint64_t bits = (uint64_t)apn_tensor_integer(tensor, index);
        return tensor->type == APUNN_TYPE_UINT64 ? bits : bits ^ sign;
    }

    union {
        double real;
        uint64_t bits;
    } value = {tensor->type == APUNN_TYPE_FLOAT32 ? ((const float *)tensor->data)[index]
                                                  : apn_tensor_real(tensor, index)};

    /* Without a branch on the sign, which would be mispredicted half the time. */
    uint64_t negative = -(value.bits >> 63);
    return isnan(value.real) ? UINT64_MAX : (value.bits ^ (negative | sign)) - negative;
}

static bool ranks_before(entry a, entry b)
{
    return (a.key > b.key) | ((a.key == b.key) & (a.index < b.index));
}

static void sift_down(entry *heap, size_t count, size_t at)
{
    entry moving = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && ranks_before(heap[child + 1], heap[child]);
        if (!ranks_before(heap[child], moving)) {
            break;
        }
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

static void build_heap(entry *heap, size_t count)
{
    for (size_t at = count / 2; at-- > 0;) {
        sift_down(heap, count, at);
    }
}

/* The index of the best entry, which leaves the heap. */
static size_t take_best(entry *heap, size_t *count)
{
    size_t best = heap[0].index;
    heap[0] = heap[--*count];
    sift_down(heap, *count, 0);
    return best;
}

/* ---- ArgMax, ArgMin and TopK ----------------------------------------------------------------- */

enum { LARGEST, SMALLEST };
enum { ARG_LINES = 32 };

static apunn_status parse_arg(apn_graph *graph, apn_node *node)
{
    apn_axis_params params = {.axis = apn_attribute_int(node, "axis", 0)};
    return apn_keep_params(graph, node, &params, sizeof params);
}

static apunn_status infer_arg(const apn_call *call)
{
    apn_tensor shape = *apn_input(call, 0);
    int axis;
    APN_TRY(apn_node_axis(call, &axis));
    if (shape.dims[axis] == 0) {
        return apn_fail(APUNN_ERROR_SHAPE, "axis %d is empty", axis);
    }

    shape.dims[axis] = 1;
    if (!apn_attribute_int(call->node, "keepdims", 1)) {
        for (shape.rank--; axis < shape.rank; axis++) {
            shape.dims[axis] = shape.dims[axis + 1];
        }
    }
    apn_set_output(call, 0, APUNN_TYPE_INT64, &shape);
    return APUNN_OK;
}

typedef struct arg_job {
    apn_tensor input;
    apn_around view;
    bool smallest, last;
    int64_t *output;
} arg_job;

/* Floats are compared as they are, several times faster than by key. */
static size_t best_float(const arg_job *job, size_t first)
{
    const float *line = (const float *)job->input.data + first;
    float sign = job->smallest ? -1 : 1;
    float best = -INFINITY;
    size_t found = 0;

    for (size_t i = 0; i < job->view.length; i++) {
        size_t at = job->last ? job->view.length - 1 - i : i;
        float value = line[at * job->view.inner] * sign;
        found = value > best ? i : found;
        best = value > best ? value : best;
    }
    return job->last ? job->view.length - 1 - found : found;
}

/* The same for ARG_LINES neighbouring lines, in loops that a compiler turns into vectors. */
static void best_floats(const arg_job *job, size_t first, int64_t *output)
{
    const float *lines = (const float *)job->input.data + first;
    int32_t length = (int32_t)job->view.length;
    float sign = job->smallest ? -1 : 1;
    float best[ARG_LINES];
    int32_t found[ARG_LINES];
    for (int line = 0; line < ARG_LINES; line++) {
        best[line] = -INFINITY;
        found[line] = job->last ? length - 1 : 0;
    }

    for (int32_t i = 0; i < length; i++) {
        int32_t at = job->last ? length - 1 - i : i;
        const float *values = lines + (size_t)at * job->view.inner;
        for (int line = 0; line < ARG_LINES; line++) {
            float value = values[line] * sign;
            int32_t better = -(value > best[line]);
            found[line] = (at & better) | (found[line] & ~better);
            best[line] = value > best[line] ? value : best[line];
        }
    }

    for (int line = 0; line < ARG_LINES; line++) {
        output[line] = found[line];
    }
}

static size_t best_by_key(const arg_job *job, size_t first)
{
    entry best = {0};
    for (size_t i = 0; i < job->view.length; i++) {
        uint64_t key = sort_key(&job->input, first + i * job->view.inner);
        key = job->smallest ? ~key : key;
        if (key > best.key || (job->last && key == best.key)) {
            best = (entry){key, i};
        }
    }
    return best.index;
}

static size_t line_start(apn_around view, size_t line)
{
    return line / view.inner * view.length * view.inner + line % view.inner;
}

static void find_best(const void *argument, size_t begin, size_t end)
{
    const arg_job *job = argument;
    bool floats = job->input.type == APUNN_TYPE_FLOAT32;
    for (size_t line = begin; line < end;) {
        size_t first = line_start(job->view, line);
        size_t neighbours = APN_MIN(job->view.inner - line % job->view.inner, end - line);
        if (floats && neighbours >= ARG_LINES && job->view.length <= INT32_MAX) {
            best_floats(job, first, job->output + line);
            line += ARG_LINES;
        } else {
            job->output[line++] =
                (int64_t)(floats ? best_float(job, first) : best_by_key(job, first));
        }
    }
}

static apunn_status run_arg(const apn_call *call)
{
    const apn_tensor *input = apn_input(call, 0);
    int axis;
    APN_TRY(apn_node_axis(call, &axis));

    arg_job job = {*input, apn_around_axis(input, axis), call->node->op->variant == SMALLEST,
                   apn_attribute_int(call->node, "select_last_index", 0) != 0,
                   apn_output(call, 0)->data};
    apn_parallel(call, job.view.outer * job.view.inner, 4 * job.view.length, find_best, &job);
    return APUNN_OK;
}

static apunn_status parse_top(apn_graph *graph, apn_node *node)
{
    APN_TRY(apn_attribute_to_input(graph, node, "k", 1));
    APN_TRY(apn_require_input(node, 1, "k"));
    return apn_parse_axis(graph, node);
}

static apunn_status infer_top(const apn_call *call)
{
    apn_tensor shape = *apn_input(call, 0);
    int axis;
    APN_TRY(apn_node_axis(call, &axis));
    APN_TRY(apn_expect_count(apn_input(call, 1), 1, "k"));

    int64_t count = apn_tensor_integer(apn_input(call, 1), 0);
    if (count < 0 || count > shape.dims[axis]) {
        return apn_fail(APUNN_ERROR_SHAPE, "the shape %s has no top %" PRId64 " along axis %d",
                        apn_shape_text(&shape).text, count, axis);
    }

    shape.dims[axis] = count;
    apn_set_output(call, 0, shape.type, &shape);
    apn_set_output(call, 1, APUNN_TYPE_INT64, &shape);
    return APUNN_OK;
}

/* A key that at least `wanted` elements reach, so that the many below it need no sorting: the least
 * of the best keys of that many runs. */
static uint64_t cut_off(const entry *entries, size_t count, size_t wanted)
{
    size_t run = count / wanted;
    uint64_t least = UINT64_MAX;
    for (size_t first = 0; first < run * wanted; first += run) {
        uint64_t best = 0;
        for (size_t i = first; i < first + run; i++) {
            best = APN_MAX(best, entries[i].key);
        }
        least = APN_MIN(least, best);
    }
    return least;
}

static size_t keep_contenders(entry *entries, size_t count, size_t wanted)
{
    uint64_t least = cut_off(entries, count, wanted);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        entry next = entries[i];
        entries[kept] = next;
        kept += next.key >= least;
    }
    return kept;
}

static apunn_status run_top(const apn_call *call)
{
    const apn_tensor *input = apn_input(call, 0);
    const apn_tensor *values = apn_output(call, 0);
    const apn_tensor *indices = apn_output(call, 1);
    uint64_t flip = apn_attribute_int(call->node, "largest", 1) ? 0 : UINT64_MAX;
    int axis;
    APN_TRY(apn_node_axis(call, &axis));

    apn_around view = apn_around_axis(input, axis);
    apn_around kept = apn_around_axis(values, axis);
    entry *heap = apn_region_alloc_raw(call->temporary, view.length, sizeof(entry));
    if (!heap) {
        return APUNN_ERROR_MEMORY;
    }

    for (size_t line = 0; line < view.outer * view.inner; line++) {
        size_t first = line_start(view, line);
        size_t count = view.length;
        for (size_t i = 0; i < count; i++) {
            heap[i] = (entry){sort_key(input, first + i * view.inner) ^ flip, i};
        }
        count = keep_contenders(heap, count, kept.length);
        build_heap(heap, count);

        for (size_t i = 0, to = line_start(kept, line); i < kept.length; i++, to += view.inner) {
            size_t best = take_best(heap, &count);
            apn_store_converted(values, to, input, first + best * view.inner);
            if (indices) {
                apn_store_integer(indices, to, (int64_t)best);
            }
        }
    }
    return APUNN_OK;
}

/* ---- NonMaxSuppression ----------------------------------------------------------------------- */

typedef struct corners {
    float low[2], high[2];
} corners;

typedef struct suppression {
    const apn_call *call;
    size_t boxes, most;
    bool centred;
    entry *heap;
    corners *kept;
    int64_t *next; /* the output's next row */
} suppression;

static double setting(const apn_call *call, int index, double fallback)
{
    const apn_tensor *input = apn_input(call, index);
    return input && apn_tensor_count(input) > 0 ? apn_tensor_real(input, 0) : fallback;
}

static int64_t most_per_class(const apn_call *call)
{
    double most = setting(call, 2, 0);
    int64_t boxes = apn_input(call, 0)->dims[1];
    return most >= (double)boxes ? boxes : most > 0 ? (int64_t)most : 0;
}

static apunn_status infer_suppression(const apn_call *call)
{
    const apn_tensor *boxes = apn_input(call, 0);
    const apn_tensor *scores = apn_input(call, 1);
    APN_TRY(apn_expect_same_type(boxes, &(apn_tensor){.type = APUNN_TYPE_FLOAT32}));
    APN_TRY(apn_expect_same_type(boxes, scores));
    if (boxes->rank != 3 || scores->rank != 3 || boxes->dims[2] != 4 ||
        boxes->dims[0] != scores->dims[0] || boxes->dims[1] != scores->dims[2]) {
        return apn_fail_shapes(boxes, scores);
    }

    int64_t capacity = scores->dims[0] * scores->dims[1] * most_per_class(call);
    apn_set_output(call, 0, APUNN_TYPE_INT64, &(apn_tensor){.rank = 2, .dims = {capacity, 3}});
    return APUNN_OK;
}

static corners read_box(const float *box, bool centred)
{
    corners result;
    for (int i = 0; i < 2; i++) {
        result.low[i] = centred ? box[i] - box[i + 2] / 2 : APN_MIN(box[i], box[i + 2]);
        result.high[i] = centred ? box[i] + box[i + 2] / 2 : APN_MAX(box[i], box[i + 2]);
    }
    return result;
}

static float area(corners box)
{
    return (box.high[0] - box.low[0]) * (box.high[1] - box.low[1]);
}

static bool overlaps(corners a, corners b, float threshold)
{
    corners common;
    for (int i = 0; i < 2; i++) {
        common.low[i] = APN_MAX(a.low[i], b.low[i]);
        common.high[i] = APN_MIN(a.high[i], b.high[i]);
        if (common.high[i] <= common.low[i]) {
            return false;
        }
    }
    return area(common) / (area(a) + area(b) - area(common)) > threshold;
}

static void suppress_class(suppression *job, size_t image, size_t label)
{
    const apn_tensor *scores = apn_input(job->call, 1);
    const float *boxes = (const float *)apn_input(job->call, 0)->data + image * job->boxes * 4;
    float overlap = (float)setting(job->call, 3, 0);
    float lowest = (float)setting(job->call, 4, NAN);

    size_t first = (image * (size_t)scores->dims[1] + label) * job->boxes;
    size_t count = 0;
    for (size_t i = 0; i < job->boxes; i++) {
        if (((const float *)scores->data)[first + i] > lowest || isnan(lowest)) {
            job->heap[count++] = (entry){sort_key(scores, first + i), i};
        }
    }
    build_heap(job->heap, count);

    for (size_t kept = 0; count > 0 && kept < job->most;) {
        size_t best = take_best(job->heap, &count);
        corners box = read_box(boxes + best * 4, job->centred);
        size_t other = 0;
        while (other < kept && !overlaps(box, job->kept[other], overlap)) {
            other++;
        }

        if (other == kept) {
            job->kept[kept++] = box;
            *job->next++ = (int64_t)image;
            *job->next++ = (int64_t)label;
            *job->next++ = (int64_t)best;
        }
    }
}

static apunn_status run_suppression(const apn_call *call)
{
    const apn_tensor *scores = apn_input(call, 1);
    apn_tensor *output = apn_output(call, 0);
    suppression job = {
        .call = call,
        .boxes = (size_t)scores->dims[2],
        .most = (size_t)most_per_class(call),
        .centred = apn_attribute_int(call->node, "center_point_box", 0) != 0,
        .next = output->data,
    };
    job.heap = apn_region_alloc_raw(call->temporary, job.boxes, sizeof(entry));
    job.kept = apn_region_alloc_raw(call->temporary, job.most, sizeof(corners));
    if (!job.heap || !job.kept) {
        return APUNN_ERROR_MEMORY;
    }

    for (size_t image = 0; image < (size_t)scores->dims[0]; image++) {
        for (size_t label = 0; label < (size_t)scores->dims[1]; label++) {
            suppress_class(&job, image, label);
        }
    }
    output->dims[0] = (job.next - (int64_t *)output->data) / 3;
    return APUNN_OK;
}

/* ---- NonZero and Compress -------------------------------------------------------------------- */

/* The positions of the elements that are not zero, in `temporary`. */
static apunn_status find_set(const apn_call *call, const apn_tensor *flags, size_t length,
                             size_t **positions, size_t *count)
{
    *positions = apn_region_alloc_raw(call->temporary, length, sizeof(size_t));
    if (!*positions) {
        return APUNN_ERROR_MEMORY;
    }

    *count = 0;
    for (size_t i = 0; i < length; i++) {
        (*positions)[*count] = i;
        *count += apn_tensor_real(flags, i) != 0;
    }
    return APUNN_OK;
}

static apunn_status infer_non_zero(const apn_call *call)
{
    const apn_tensor *input = apn_input(call, 0);
    apn_tensor shape = {.rank = 2, .dims = {input->rank, (int64_t)apn_tensor_count(input)}};
    shape.dims[0] = APN_MAX(shape.dims[0], 1);
    apn_set_output(call, 0, APUNN_TYPE_INT64, &shape);
    return APUNN_OK;
}

static apunn_status run_non_zero(const apn_call *call)
{
    const apn_tensor *input = apn_input(call, 0);
    apn_tensor *output = apn_output(call, 0);
    size_t *positions, count;
    APN_TRY(find_set(call, input, apn_tensor_count(input), &positions, &count));

    int64_t *coordinates = output->data;
    for (size_t i = 0; i < count; i++) {
        size_t rest = positions[i];
        for (int axis = input->rank - 1; axis > 0; axis--) {
            coordinates[(size_t)axis * count + i] = (int64_t)(rest % (size_t)input->dims[axis]);
            rest /= (size_t)input->dims[axis];
        }
        coordinates[i] = (int64_t)rest;
    }
    output->dims[1] = (int64_t)count;
    return APUNN_OK;
}

/* Without an axis, the input counts as a list. */
static apunn_status compressed_view(const apn_call *call, apn_tensor *view, int *axis)
{
    *view = *apn_input(call, 0);
    if (!apn_attribute_find(call->node, "axis")) {
        view->dims[0] = (int64_t)apn_tensor_count(view);
        view->rank = 1;
    }
    return apn_axis_resolve(apn_attribute_int(call->node, "axis", 0), view->rank, axis);
}

static apunn_status infer_compress(const apn_call *call)
{
    apn_tensor shape;
    int axis;
    APN_TRY(compressed_view(call, &shape, &axis));

    shape.dims[axis] = APN_MIN(shape.dims[axis], (int64_t)apn_tensor_count(apn_input(call, 1)));
    apn_set_output(call, 0, shape.type, &shape);
    return APUNN_OK;
}

static apunn_status run_compress(const apn_call *call)
{
    const apn_tensor *flags = apn_input(call, 1);
    apn_tensor *output = apn_output(call, 0);
    apn_tensor input;
    int axis;
    APN_TRY(compressed_view(call, &input, &axis));

    apn_around view = apn_around_axis(&input, axis);
    size_t *positions, count;
    APN_TRY(
        find_set(call, flags, APN_MIN(view.length, apn_tensor_count(flags)), &positions, &count));
    apn_take(output->data, input.data, view, apn_width(&input), positions, count);
    output->dims[axis] = (int64_t)count;
    return APUNN_OK;
}

const apn_op apn_select_ops[] = {
    {"ArgMax", 1, 1, 1, 0, 0, LARGEST, parse_arg, infer_arg, run_arg},
    {"ArgMin", 1, 1, 1, 0, 0, SMALLEST, parse_arg, infer_arg, run_arg},
    {"TopK", 1, 2, 2, 0, 1 << 1, -1, parse_top, infer_top, run_top},
    {"NonMaxSuppression", 2, 5, 1, APN_OP_DATA_SIZED, 1 << 2, 0, NULL, infer_suppression,
     run_suppression},
    {"NonZero", 1, 1, 1, APN_OP_DATA_SIZED, 0, 0, NULL, infer_non_zero, run_non_zero},
    {"Compress", 2, 2, 1, APN_OP_DATA_SIZED, 0, 0, NULL, infer_compress, run_compress},
    {0},
};
