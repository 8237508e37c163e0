/* The best elements along an axis: ArgMax, ArgMin and TopK. */
#include "graph/ops/ranking.h"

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

/* Each byte goes above its position in one number, so that the search is a plain maximum. */
enum { POSITION_BITS = 24, LONGEST_BYTE_LINE = 1 << POSITION_BITS };

static size_t best_byte(const arg_job *job, size_t first)
{
    const uint8_t *line = (const uint8_t *)job->input.data + first;
    uint32_t byte_flips =
        (job->input.type == APUNN_TYPE_INT8 ? 0x80 : 0) ^ (job->smallest ? 0xff : 0);
    uint32_t flips = byte_flips << POSITION_BITS | (job->last ? 0 : LONGEST_BYTE_LINE - 1);
    uint32_t length = (uint32_t)job->view.length;
    size_t step = job->view.inner;

    uint32_t best = 0;
#pragma GCC unroll 4
    for (uint32_t i = 0; i < length; i++) {
        uint32_t key = ((uint32_t)line[i * step] << POSITION_BITS | i) ^ flips;
        best = APN_MAX(best, key);
    }
    return (best ^ flips) % LONGEST_BYTE_LINE;
}

/* The same for a short line without gaps, such as a pixel's classes, in loops that a compiler turns
 * into vectors. The last group overlaps the one before. */
enum { BYTE_GROUP = 16, LONGEST_SHORT_LINE = 128 };

static size_t best_byte_of_short_line(const arg_job *job, size_t first)
{
    static const int16_t lanes[BYTE_GROUP] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const uint8_t *line = (const uint8_t *)job->input.data + first;
    int byte_flips = (job->input.type == APUNN_TYPE_INT8 ? 0x80 : 0) ^ (job->smallest ? 0xff : 0);
    int flips = byte_flips * LONGEST_SHORT_LINE | (job->last ? 0 : LONGEST_SHORT_LINE - 1);
    int length = (int)job->view.length;

    int16_t best[BYTE_GROUP] = {0};
    for (int start = 0; start < length; start += BYTE_GROUP) {
        int at = APN_MIN(start, length - BYTE_GROUP);
        for (int i = 0; i < BYTE_GROUP; i++) {
            int16_t key = (int16_t)((line[at + i] * LONGEST_SHORT_LINE + at + lanes[i]) ^ flips);
            best[i] = (int16_t)APN_MAX(best[i], key);
        }
    }

    int16_t overall = 0;
    for (int i = 0; i < BYTE_GROUP; i++) {
        overall = (int16_t)APN_MAX(overall, best[i]);
    }
    return (size_t)(overall ^ flips) % LONGEST_SHORT_LINE;
}

static size_t best_by_key(const arg_job *job, size_t first)
{
    apn_ranked best = {0};
    for (size_t i = 0; i < job->view.length; i++) {
        uint64_t key = apn_sort_key(&job->input, first + i * job->view.inner);
        key = job->smallest ? ~key : key;
        if (key > best.key || (job->last && key == best.key)) {
            best = (apn_ranked){key, i};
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
    bool bytes = (job->input.type == APUNN_TYPE_UINT8 || job->input.type == APUNN_TYPE_INT8) &&
                 job->view.length <= LONGEST_BYTE_LINE;
    bool is_short = job->view.inner == 1 && job->view.length >= BYTE_GROUP &&
                    job->view.length <= LONGEST_SHORT_LINE;
    for (size_t line = begin; bytes && line < end; line++) {
        size_t first = job->view.inner == 1 ? line * job->view.length : line_start(job->view, line);
        job->output[line] =
            (int64_t)(is_short ? best_byte_of_short_line(job, first) : best_byte(job, first));
    }

    for (size_t line = begin; !bytes && line < end;) {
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
static uint64_t cut_off(const apn_ranked *entries, size_t count, size_t wanted)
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

static size_t keep_contenders(apn_ranked *entries, size_t count, size_t wanted)
{
    uint64_t least = cut_off(entries, count, wanted);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        apn_ranked next = entries[i];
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
    apn_ranked *heap = apn_region_alloc_raw(call->temporary, view.length, sizeof(apn_ranked));
    if (!heap) {
        return APUNN_ERROR_MEMORY;
    }

    for (size_t line = 0; line < view.outer * view.inner; line++) {
        size_t first = line_start(view, line);
        size_t count = view.length;
        for (size_t i = 0; i < count; i++) {
            heap[i] = (apn_ranked){apn_sort_key(input, first + i * view.inner) ^ flip, i};
        }
        count = keep_contenders(heap, count, kept.length);
        apn_heap_build(heap, count);

        for (size_t i = 0, to = line_start(kept, line); i < kept.length; i++, to += view.inner) {
            size_t best = apn_heap_take(heap, &count);
            apn_store_converted(values, to, input, first + best * view.inner);
            if (indices) {
                apn_store_integer(indices, to, (int64_t)best);
            }
        }
    }
    return APUNN_OK;
}

const apn_op apn_top_ops[] = {
    {"ArgMax", 1, 1, 1, 0, 0, LARGEST, parse_arg, infer_arg, run_arg},
    {"ArgMin", 1, 1, 1, 0, 0, SMALLEST, parse_arg, infer_arg, run_arg},
    {"TopK", 1, 2, 2, 0, 1 << 1, -1, parse_top, infer_top, run_top},
    {0},
};
