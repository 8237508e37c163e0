/* NonMaxSuppression. */
#include "graph/ops/ranking.h"

typedef struct corners {
    float low[2], high[2];
} corners;

typedef struct suppression {
    const apn_call *call;
    size_t boxes, most;
    bool centred;
    apn_ranked *heap;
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
            job->heap[count++] = (apn_ranked){apn_sort_key(scores, first + i), i};
        }
    }
    apn_heap_build(job->heap, count);

    for (size_t kept = 0; count > 0 && kept < job->most;) {
        size_t best = apn_heap_take(job->heap, &count);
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
    job.heap = apn_region_alloc_raw(call->temporary, job.boxes, sizeof(apn_ranked));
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

const apn_op apn_suppression_ops[] = {
    {"NonMaxSuppression", 2, 5, 1, APN_OP_DATA_SIZED, 1 << 2, 0, NULL, infer_suppression,
     run_suppression},
    {0},
};
