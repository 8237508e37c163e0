/* Rules for operators that choose elements or boxes by their values. */
#include "graph/ops/detection.h"
#include "tflite/importer.h"

#include <stdio.h>

static void write_indices(apn_translation *op, int index, int value)
{
    const apn_file_tensor *outcome = apn_outcome(op, index);
    if (outcome->name && outcome->declared.type != APUNN_TYPE_INT64) {
        value = apn_emit_cast(op, value, outcome->declared.type);
    }
    apn_write_stored(op, index, value);
}

/* Quantising keeps the order, so the stored integers will do. */
static void extreme(apn_translation *op)
{
    int64_t axis[APN_MAX_INTEGERS];
    if (apn_require_integers(op, 1, axis, 1)) {
        int value = apn_emit(op, op->rule->op, apn_stored_operand(op, 0));
        apn_build_int(&op->build, "axis", axis[0]);
        apn_build_int(&op->build, "keepdims", 0);
        write_indices(op, 0, value);
    }
}

/* A scalar operand as a list of one. */
static int read_count(apn_translation *op, int index)
{
    int count = apn_emit_cast(op, apn_stored_operand(op, index), APUNN_TYPE_INT64);
    return apn_emit_with(op, "Reshape", count, 1);
}

static void top(apn_translation *op)
{
    int value = apn_stored_operand(op, 0);
    apn_emit_pair(op, "TopK", value, read_count(op, 1));
    const int *results = apn_build_outputs(&op->build, 2);
    if (results) {
        apn_write_moved(op, 0, results[0], 0);
        write_indices(op, 1, results[1]);
    }
}

static void where(apn_translation *op)
{
    int places = apn_emit(op, "NonZero", apn_stored_operand(op, 0));
    write_indices(op, 0, apn_emit(op, "Transpose", places));
}

/* A negative index sets nothing, where the graph's would count from the end. */
static void one_hot(apn_translation *op)
{
    int indices = apn_emit_cast(op, apn_stored_operand(op, 0), APUNN_TYPE_INT64);
    int depth = apn_emit_cast(op, apn_stored_operand(op, 1), APUNN_TYPE_INT64);
    int zero = apn_emit_cast(op, apn_number_like(op, 0, 0), APUNN_TYPE_INT64);
    indices =
        apn_emit_triple(op, "Where", apn_emit_pair(op, "Less", indices, zero), depth, indices);

    int off = apn_emit_with(op, "Reshape", apn_real_operand(op, 3), 1);
    int on = apn_emit_with(op, "Reshape", apn_real_operand(op, 2), 1);
    int both = apn_emit_concat(op, APN_INPUTS(off, on), 0);
    int value = apn_emit_triple(op, "OneHot", indices, depth, both);
    apn_build_int(&op->build, "axis", apn_flat_int(op->options, 0));
    apn_write_real(op, 0, value);
}

/* ---- Suppression ----------------------------------------------------------------------------- */

/* A list followed by zeros, up to `length` elements in all. */
static int fill_up(apn_translation *op, int list, int length)
{
    int missing = apn_emit_pair(op, "Sub", length, apn_emit(op, "Shape", list));
    int none = apn_build_list(&op->build, &(int64_t){0}, 1);
    return apn_emit_pair(op, "Pad", list, apn_emit_concat(op, APN_INPUTS(none, missing), 0));
}

static bool is_constant_zero(const apn_file_tensor *tensor)
{
    static const float zero = 0;
    return tensor->contents && tensor->declared.type == APUNN_TYPE_FLOAT32 &&
           apn_tensor_count(&tensor->declared) == 1 &&
           memcmp(tensor->contents, (const char *)&zero, sizeof zero) == 0;
}

/* Its operands are the boxes, the scores, the most to keep, and the thresholds of the overlap and
 * of the score. Version 5 adds the softness, and gives the scores between the indices and count. */
static void suppress(apn_translation *op)
{
    bool gives_scores = op->rule->operands == 6;
    apn_require(op, !gives_scores || is_constant_zero(apn_operand(op, 5)),
                "soft suppression is not supported");

    int scores = apn_real_operand(op, 1);
    int inputs[5];
    inputs[0] = apn_emit_with(op, "Unsqueeze", apn_real_operand(op, 0), 0);
    inputs[1] = apn_emit_with(op, "Unsqueeze", apn_emit_with(op, "Unsqueeze", scores, 0), 0);
    inputs[2] = read_count(op, 2);
    inputs[3] = apn_real_operand(op, 3);
    inputs[4] = apn_real_operand(op, 4);
    int rows = apn_build_node(&op->build, "NonMaxSuppression", inputs, 5);
    int kept = apn_emit_with(op, "Squeeze", apn_emit_slice(op, rows, 1, 2, 3, 1), 1);

    write_indices(op, 0, fill_up(op, kept, inputs[2]));
    if (gives_scores) {
        apn_write_real(op, 1, fill_up(op, apn_emit_pair(op, "Gather", scores, kept), inputs[2]));
    }
    write_indices(op, 1 + gives_scores, apn_emit(op, "Size", kept));
}

static int read_limit(apn_translation *op, const char *key, int fallback)
{
    double number = apn_flex_number(op->custom_options, key, fallback);
    bool is_valid = number >= 1 && number <= APN_MAX_DETECTIONS;
    if (!is_valid && !op->build.status) {
        op->build.status = apn_fail(APUNN_ERROR_FORMAT, "%s is missing or out of range", key);
    }
    return is_valid ? (int)number : 1;
}

static void read_detection(apn_translation *op, apn_detection_params *params)
{
    static const char scales[4][8] = {"y_scale", "x_scale", "h_scale", "w_scale"};
    apn_flat_vector options = op->custom_options;
    params->classes = read_limit(op, "num_classes", 0);
    params->most = read_limit(op, "max_detections", 0);
    params->classes_per_box = read_limit(op, "max_classes_per_detection", 0);
    if (apn_flex_number(options, "use_regular_nms", 0) != 0) {
        params->most_per_class = read_limit(op, "detections_per_class", 100);
    }

    params->least_score = (float)apn_flex_number(options, "nms_score_threshold", 0);
    params->overlap = (float)apn_flex_number(options, "nms_iou_threshold", 0);
    apn_require(op, params->overlap > 0, "nms_iou_threshold is missing or out of range");
    for (int i = 0; i < 4; i++) {
        params->scales[i] = (float)apn_flex_number(options, scales[i], 0);
    }
}

/* The outputs do not show it, and it tells how a list of labels is to be counted. */
static void note_classes(apn_translation *op, int classes)
{
    static const char key[] = "num_classes";
    char text[16];
    size_t length = (size_t)snprintf(text, sizeof text, "%d", classes);

    if (!op->build.status) {
        op->build.status = apn_graph_add_metadata(op->file->graph, key, strlen(key), text, length);
    }
}

/* Many files declare no shapes for the outputs, so they are filled in. */
static void detect(apn_translation *op)
{
    apn_detection_params *params = apn_build_memory(&op->build, 1, sizeof *params);
    int inputs[3];
    for (int i = 0; i < 3; i++) {
        inputs[i] = apn_real_operand(op, i);
    }
    apn_build_entry(&op->build, &apn_detection_op, inputs, 3);
    const int *results = apn_build_outputs(&op->build, APN_DETECTION_OUTPUTS);
    if (!results || !apn_require(op, op->outputs.count == 4, "it does not have four outputs")) {
        return;
    }

    apn_build_latest(&op->build)->params = params;
    read_detection(op, params);
    note_classes(op, params->classes);
    for (int i = 0; i < APN_DETECTION_OUTPUTS; i++) {
        apn_outcome(op, i)->declared = apn_detection_shape(params, i);
        apn_outcome(op, i)->open_axes = 0;
        apn_outcome(op, i)->scales.count = 0;
        apn_write_stored(op, i, results[i]);
    }
}

const apn_tflite_rule apn_tflite_selection[] = {
    {"ARG_MAX", extreme, "ArgMax", 2, 0},
    {"ARG_MIN", extreme, "ArgMin", 2, 0},
    {"TOPK_V2", top, NULL, 2, 0},
    {"WHERE", where, NULL, 1, 0},
    {"ONE_HOT", one_hot, NULL, 4, 0},
    {"NON_MAX_SUPPRESSION_V4", suppress, NULL, 5, 0},
    {"NON_MAX_SUPPRESSION_V5", suppress, NULL, 6, 0},
    {"TFLite_Detection_PostProcess", detect, NULL, 3, 0},
    {0},
};
