/* DetectionPostProcess. Of equal scores the earlier box wins, and the earlier class before that. */
#include "graph/ops/detection.h"

#include "base/best_first.h"
#include "base/suppression.h"
#include "graph/ops/family.h"

typedef struct detecting {
    const apn_call *call;
    const apn_detection_params *params;
    const float *encoded, *anchors;
    const float *scores; /* of the first box's first class */
    size_t boxes, box_step, score_step;

    float *ranked; /* the score by which each box is suppressed */
    size_t *indices;
    apn_suppression suppression;
} detecting;

apn_tensor apn_detection_shape(const apn_detection_params *params, int output)
{
    return (apn_tensor){.type = APUNN_TYPE_FLOAT32,
                        .rank = output == APN_DETECTED_BOXES   ? 3
                                : output == APN_DETECTED_COUNT ? 1
                                                               : 2,
                        .dims = {1, (int64_t)params->most * params->classes_per_box, 4}};
}

static apunn_status infer_detection(const apn_call *call)
{
    const apn_detection_params *params = call->node->params;
    const apn_tensor *encoded = apn_input(call, 0);
    const apn_tensor *scores = apn_input(call, 1);
    const apn_tensor *anchors = apn_input(call, 2);
    APN_TRY(apn_expect_floats(call));
    if (encoded->rank != 3 || scores->rank != 3 || encoded->dims[0] != 1 || scores->dims[0] != 1 ||
        encoded->dims[1] != scores->dims[1] || encoded->dims[2] < 4 ||
        scores->dims[2] < params->classes || scores->dims[2] > params->classes + 1) {
        return apn_fail_shapes(encoded, scores);
    }
    if (anchors->rank != 2 || anchors->dims[0] != encoded->dims[1] || anchors->dims[1] != 4) {
        return apn_fail_shapes(encoded, anchors);
    }

    for (int output = 0; output < APN_DETECTION_OUTPUTS; output++) {
        apn_tensor shape = apn_detection_shape(params, output);
        apn_set_output(call, output, shape.type, &shape);
    }
    return APUNN_OK;
}

/* A box is decoded only when it is looked at, which few are. */
static apn_outline decode(const void *opaque, size_t index)
{
    const detecting *job = opaque;
    const float *encoded = job->encoded + index * job->box_step;
    const float *anchor = job->anchors + index * 4;
    const float *scales = job->params->scales;

    float low[2], high[2];
    for (int axis = 0; axis < 2; axis++) {
        double size = anchor[2 + axis];
        float centre = (float)((double)encoded[axis] / scales[axis] * size + anchor[axis]);
        float half = (float)(0.5 * exp((double)encoded[2 + axis] / scales[2 + axis]) * size);
        low[axis] = centre - half;
        high[axis] = centre + half;
    }
    return (apn_outline){low[1], low[0], high[1], high[0], (high[0] - low[0]) * (high[1] - low[1])};
}

static void write_number(const detecting *job, int output, size_t index, float number)
{
    const apn_tensor *tensor = apn_output(job->call, output);
    if (tensor) {
        ((float *)tensor->data)[index] = number;
    }
}

static void write_row(const detecting *job, size_t row, size_t box, size_t class_index)
{
    apn_outline outline = decode(job, box);
    const float edges[] = {outline.top, outline.left, outline.bottom, outline.right};
    for (size_t i = 0; i < 4; i++) {
        write_number(job, APN_DETECTED_BOXES, 4 * row + i, edges[i]);
    }
    write_number(job, APN_DETECTED_CLASSES, row, (float)class_index);
    write_number(job, APN_DETECTED_SCORES, row, job->scores[box * job->score_step + class_index]);
}

/* Leaves the survivors in `indices`, when each box has its best score among some classes. */
static apunn_status thin_out(detecting *job, size_t first_class, size_t classes, size_t *count)
{
    *count = 0;
    for (size_t box = 0; box < job->boxes; box++) {
        const float *scores = job->scores + box * job->score_step + first_class;
        float best = scores[0];
        for (size_t i = 1; i < classes; i++) {
            best = scores[i] > best ? scores[i] : best;
        }

        job->ranked[box] = best;
        job->indices[*count] = box;
        *count += best >= job->params->least_score;
    }
    return apn_suppress(&job->suppression, job->indices, count);
}

static apunn_status detect_together(detecting *job, size_t *count)
{
    size_t classes = (size_t)job->params->classes;
    size_t rows = (size_t)job->params->classes_per_box;
    size_t *order = apn_region_alloc_raw(job->call->temporary, classes, sizeof *order);
    APN_TRY(order ? thin_out(job, 0, classes, count) : APUNN_ERROR_MEMORY);

    for (size_t i = 0; i < *count; i++) {
        size_t box = job->indices[i];
        for (size_t class_index = 0; class_index < classes; class_index++) {
            order[class_index] = class_index;
        }

        const float *scores = job->scores + box * job->score_step;
        apn_best_first heap = apn_best_first_start(scores, order, classes);
        for (size_t row = 0; row < APN_MIN(rows, classes); row++) {
            write_row(job, i * rows + row, box, apn_best_first_take(&heap));
        }
    }
    return APUNN_OK;
}

static apunn_status detect_by_class(detecting *job, size_t *count)
{
    size_t classes = (size_t)job->params->classes;
    size_t most = APN_MIN(job->suppression.most, (size_t)job->params->most_per_class);
    size_t room = classes * APN_MIN(most, job->boxes) + 1;
    float *scores = apn_region_alloc_raw(job->call->temporary, room, sizeof *scores);
    size_t *places = apn_region_alloc_raw(job->call->temporary, room, 2 * sizeof *places);
    if (!scores || !places) {
        return APUNN_ERROR_MEMORY;
    }

    size_t *order = places + room;
    size_t total = 0;
    job->suppression.most = most;
    for (size_t class_index = 0; class_index < classes; class_index++) {
        APN_TRY(thin_out(job, class_index, 1, count));
        for (size_t i = 0; i < *count; i++, total++) {
            scores[total] = job->ranked[job->indices[i]];
            places[total] = job->indices[i] * classes + class_index;
            order[total] = total;
        }
    }

    apn_best_first heap = apn_best_first_start(scores, order, total);
    *count = APN_MIN(total, (size_t)job->params->most);
    for (size_t row = 0; row < *count; row++) {
        size_t place = places[apn_best_first_take(&heap)];
        write_row(job, row, place / classes, place % classes);
    }
    return APUNN_OK;
}

static apunn_status run_detection(const apn_call *call)
{
    const apn_detection_params *params = call->node->params;
    const apn_tensor *scores = apn_input(call, 1);
    size_t boxes = (size_t)scores->dims[1];
    detecting job = {
        .call = call,
        .params = params,
        .encoded = apn_input(call, 0)->data,
        .anchors = apn_input(call, 2)->data,
        .scores = (const float *)scores->data + (boxes ? scores->dims[2] - params->classes : 0),
        .boxes = boxes,
        .box_step = (size_t)apn_input(call, 0)->dims[2],
        .score_step = (size_t)scores->dims[2],
        .ranked = apn_region_alloc_raw(call->temporary, boxes, sizeof(float)),
        .indices = apn_region_alloc_raw(call->temporary, boxes, sizeof(size_t)),
    };
    job.suppression = (apn_suppression){
        .boxes = &job,
        .outline = decode,
        .scores = job.ranked,
        .capacity = boxes,
        .overlap = params->overlap,
        .measure = APN_OVER_UNION,
        .most = (size_t)params->most,
        .scratch = apn_region_alloc_raw(call->temporary, boxes, APN_BOX_TREE_BYTES),
        .cancelled = call->cancelled,
    };
    if (!job.ranked || !job.indices || !job.suppression.scratch) {
        return APUNN_ERROR_MEMORY;
    }

    for (int output = 0; output < APN_DETECTION_OUTPUTS; output++) {
        const apn_tensor *tensor = apn_output(call, output);
        if (tensor) {
            memset(tensor->data, 0, apn_tensor_count(tensor) * sizeof(float));
        }
    }

    size_t count = 0;
    APN_TRY(params->most_per_class ? detect_by_class(&job, &count) : detect_together(&job, &count));
    write_number(&job, APN_DETECTED_COUNT, 0, (float)count);
    return APUNN_OK;
}

const apn_op apn_detection_op = {
    "DetectionPostProcess", 3, 3, APN_DETECTION_OUTPUTS, 0, 0, 0, NULL, infer_detection,
    run_detection,
};
