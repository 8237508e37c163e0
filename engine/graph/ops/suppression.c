/* NonMaxSuppression. */
#include "base/suppression.h"
#include "graph/ops/family.h"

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

static apn_outline between(float left, float top, float right, float bottom)
{
    return (apn_outline){left, top, right, bottom, (right - left) * (bottom - top)};
}

static apn_outline from_corners(const void *boxes, size_t index)
{
    const float *box = (const float *)boxes + 4 * index;
    return between(APN_MIN(box[0], box[2]), APN_MIN(box[1], box[3]), APN_MAX(box[0], box[2]),
                   APN_MAX(box[1], box[3]));
}

static apn_outline from_centre(const void *boxes, size_t index)
{
    const float *box = (const float *)boxes + 4 * index;
    return between(box[0] - box[2] / 2, box[1] - box[3] / 2, box[0] + box[2] / 2,
                   box[1] + box[3] / 2);
}

/* Without a threshold, which is NaN here, every box takes part. */
static size_t select_above(const apn_suppression *job, float threshold, size_t *indices)
{
    size_t count = 0;
    for (size_t i = 0; i < job->capacity; i++) {
        if (job->scores[i] > threshold || isnan(threshold)) {
            indices[count++] = i;
        }
    }
    return count;
}

static apunn_status run_suppression(const apn_call *call)
{
    const apn_tensor *scores = apn_input(call, 1);
    size_t classes = (size_t)scores->dims[1];
    size_t boxes = (size_t)scores->dims[2];
    float overlap = (float)setting(call, 3, 0);

    apn_suppression job = {
        .outline =
            apn_attribute_int(call->node, "center_point_box", 0) ? from_centre : from_corners,
        .capacity = boxes,
        .overlap = isnan(overlap) ? 1 : APN_MAX(overlap, 0),
        .measure = APN_OVER_UNION,
        .most = (size_t)most_per_class(call),
        .scratch = apn_region_alloc_raw(call->temporary, boxes, APN_BOX_TREE_BYTES),
        .cancelled = call->cancelled,
    };
    size_t *indices = apn_region_alloc_raw(call->temporary, boxes, sizeof *indices);
    if (!job.scratch || !indices) {
        return APUNN_ERROR_MEMORY;
    }

    apn_tensor *output = apn_output(call, 0);
    int64_t *row = output->data;

    for (size_t list = 0; job.most > 0 && list < (size_t)scores->dims[0] * classes; list++) {
        job.boxes = (const float *)apn_input(call, 0)->data + list / classes * boxes * 4;
        job.scores = (const float *)scores->data + list * boxes;

        size_t count = select_above(&job, (float)setting(call, 4, NAN), indices);
        APN_TRY(apn_suppress(&job, indices, &count));

        for (size_t i = 0; i < count; i++, row += 3) {
            row[0] = (int64_t)(list / classes);
            row[1] = (int64_t)(list % classes);
            row[2] = (int64_t)indices[i];
        }
    }
    output->dims[0] = (row - (int64_t *)output->data) / 3;
    return APUNN_OK;
}

const apn_op apn_suppression_ops[] = {
    {"NonMaxSuppression", 2, 5, 1, APN_OP_DATA_SIZED, 1 << 2, 0, NULL, infer_suppression,
     run_suppression},
    {0},
};
