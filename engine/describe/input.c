/* Finds how a graph normalises a picture. Exporters spell that in many ways, so no pattern is
 * matched: the linear nodes before the first layer are run on a black picture, and on one of each
 * pure colour. */
#include "base/declared.h"
#include "base/half.h"
#include "base/numbers.h"
#include "describe/describe.h"
#include "graph/ops/params.h"

#include <assert.h>
#include <math.h>

/* Bounds on the work that a model can cause here. */
enum { MOST_INPUTS = 8, MOST_NODES = 256, MOST_ELEMENTS = 4 << 20 };

/* The pure colours' brightness, which every type of input can hold. */
enum { BRIGHT = 64 };

enum { FROM_ELSEWHERE, FROM_CONSTANTS, FROM_PIXELS };

/* The nodes between an input and the first that is not linear in its pixels. */
typedef struct preamble {
    const apn_graph *graph;
    apn_declared picture;
    int input, result;
    uint8_t *origins;      /* by value; shapes count as constants */
    int nodes[MOST_NODES]; /* the last comes first */
    int node_count;
    apn_tensor *tensors;
    apn_region memory;
} preamble;

static int origin_of(const preamble *path, const apn_node *node, int index)
{
    int value = node->inputs[index];
    bool is_type_only = index == 1 && apn_node_is(node, "CastLike");

    if (value == APN_ABSENT || path->graph->values[value].phase == APN_PHASE_LOAD) {
        return FROM_CONSTANTS;
    }
    if (path->origins[value] == FROM_PIXELS &&
        (is_type_only || node->op->flags & APN_OP_READS_SHAPE)) {
        return FROM_CONSTANTS;
    }
    return path->origins[value];
}

/* A convolution that only scales and shifts each channel is no layer yet. */
static bool scales_channels(const preamble *path, const apn_node *node)
{
    const apn_value *weights = &path->graph->values[node->inputs[1]];
    if (weights->phase != APN_PHASE_LOAD || weights->tensor.rank != 4 ||
        weights->tensor.dims[0] != path->picture.channels) {
        return false;
    }

    size_t count = apn_tensor_count(&weights->tensor);
    bool is_diagonal = count == 9 && weights->tensor.dims[1] == 3;
    for (size_t i = 0; i < count && is_diagonal; i++) {
        is_diagonal = i % 4 == 0 || apn_tensor_real(&weights->tensor, i) == 0;
    }
    return is_diagonal || count == (size_t)path->picture.channels;
}

static bool is_linear(const preamble *path, const apn_node *node, int pixel_inputs)
{
    if (apn_is_operator_among(node, " Add Sub Sum Concat ")) {
        return true;
    }
    if (pixel_inputs > 1 ||
        (origin_of(path, node, 0) != FROM_PIXELS && !apn_node_is(node, "Mul"))) {
        return false;
    }
    return apn_is_operator_among(
               node, " Mul Div Neg BatchNormalization Cast CastLike Clip QuantizeLinear "
                     "DequantizeLinear Identity Reshape Squeeze Unsqueeze Transpose Gather "
                     "Slice Split Expand Tile Pad Resize Upsample ") ||
           (apn_node_is(node, "Conv") && scales_channels(path, node));
}

static int origin_of_outputs(const preamble *path, const apn_node *node, int *pixels)
{
    int counts[3] = {0};
    for (int i = 0; i < node->input_count; i++) {
        int origin = origin_of(path, node, i);
        counts[origin]++;
        *pixels = origin == FROM_PIXELS ? node->inputs[i] : *pixels;
    }

    if (counts[FROM_ELSEWHERE] > 0) {
        return FROM_ELSEWHERE;
    }
    if (counts[FROM_PIXELS] > 0) {
        return is_linear(path, node, counts[FROM_PIXELS]) ? FROM_PIXELS : FROM_ELSEWHERE;
    }
    return apn_is_operator_among(node, " Conv ConvTranspose Gemm MatMul ") ? FROM_ELSEWHERE
                                                                           : FROM_CONSTANTS;
}

/* Returns the node that reads the result, or APN_ABSENT. */
static int find_result(preamble *path)
{
    path->origins[path->input] = FROM_PIXELS;

    for (int index = 0; index < path->graph->node_count; index++) {
        const apn_node *node = &path->graph->nodes[index];
        path->result = APN_ABSENT;
        int origin = origin_of_outputs(path, node, &path->result);

        if (origin == FROM_ELSEWHERE && path->result != APN_ABSENT) {
            return index;
        }
        for (int i = 0; i < node->output_count; i++) {
            if (node->outputs[i] != APN_ABSENT) {
                path->origins[node->outputs[i]] = (uint8_t)origin;
            }
        }
    }
    return APN_ABSENT;
}

/* Lists the nodes that the result needs, and copies their constants. False if there are too many.
 */
static bool find_nodes(preamble *path, int reader, bool *needed)
{
    needed[path->result] = true;

    for (int index = reader; index-- > 0;) {
        const apn_node *node = &path->graph->nodes[index];
        bool is_needed = false;
        for (int i = 0; i < node->output_count; i++) {
            is_needed |= node->outputs[i] != APN_ABSENT && needed[node->outputs[i]];
        }
        if (!is_needed) {
            continue;
        }
        if (path->node_count == MOST_NODES) {
            return false;
        }

        path->nodes[path->node_count++] = index;
        for (int i = 0; i < node->input_count; i++) {
            int value = node->inputs[i];
            if (value != APN_ABSENT) {
                needed[value] = true;
                path->tensors[value] = path->graph->values[value].tensor;
            }
        }
    }
    return true;
}

static void set_bright(apn_tensor *picture, size_t index)
{
    if (picture->type == APUNN_TYPE_FLOAT32) {
        ((float *)picture->data)[index] = BRIGHT;
    } else if (picture->type == APUNN_TYPE_FLOAT64) {
        ((double *)picture->data)[index] = BRIGHT;
    } else if (picture->type == APUNN_TYPE_FLOAT16) {
        ((uint16_t *)picture->data)[index] = apn_to_half(BRIGHT);
    } else if (apunn_type_size(picture->type) == 1) {
        ((uint8_t *)picture->data)[index] = BRIGHT;
    }
}

/* Channel -1 leaves it black. */
static apunn_status paint(preamble *path, int width, int height, int channel)
{
    int channels = path->picture.channels;
    size_t pixels = (size_t)width * (size_t)height;
    apn_tensor *picture = &path->tensors[path->input];

    *picture = path->picture.channels_last
                   ? (apn_tensor){.rank = 4, .dims = {1, height, width, channels}}
                   : (apn_tensor){.rank = 4, .dims = {1, channels, height, width}};
    picture->type = path->picture.type;
    picture->data = apn_region_alloc(&path->memory, pixels * (size_t)channels, sizeof(double));
    if (!picture->data) {
        return APUNN_ERROR_MEMORY;
    }

    for (size_t i = 0; i < pixels && channel >= 0; i++) {
        set_bright(picture, path->picture.channels_last ? i * (size_t)channels + (size_t)channel
                                                        : (size_t)channel * pixels + i);
    }
    return APUNN_OK;
}

/* Clipping and quantising leave the pixels that a model expects as they are, but not ours. */
static bool is_left_out(const preamble *path, const apn_call *call)
{
    const apn_node *node = call->node;
    bool was_left_out =
        apn_node_is(node, "DequantizeLinear") && apn_input(call, 0)->type == APUNN_TYPE_FLOAT32;

    return (was_left_out || apn_is_operator_among(node, " Clip QuantizeLinear ")) &&
           origin_of(path, node, 0) == FROM_PIXELS;
}

static apunn_status evaluate(preamble *path, apn_tensor *result)
{
    apn_call call = {.tensors = path->tensors, .temporary = &path->memory};
    size_t elements = 0;

    for (int i = path->node_count; i-- > 0;) {
        call.node = &path->graph->nodes[path->nodes[i]];
        if (is_left_out(path, &call)) {
            *apn_output(&call, 0) = *apn_input(&call, 0);
            continue;
        }

        APN_TRY(apn_node_infer(&call));
        for (int output = 0; output < call.node->output_count; output++) {
            const apn_tensor *tensor = apn_output(&call, output);
            elements += tensor ? APN_MIN(apn_tensor_count(tensor), MOST_ELEMENTS) : 0;
            if (elements >= MOST_ELEMENTS) {
                return APUNN_ERROR_LIMIT;
            }
        }
        APN_TRY(apn_node_evaluate(&call, &path->memory));
    }

    *result = path->tensors[path->result];
    return APUNN_OK;
}

/* Reads a channel's mean and scale where its colour made the most difference. */
static bool compare(const apn_tensor *black, const apn_tensor *coloured, float *mean, float *scale)
{
    double offset = 0;
    double gain = 0;

    size_t count = APN_MIN(apn_tensor_count(black), apn_tensor_count(coloured));
    for (size_t i = 0; i < count; i++) {
        double change = (apn_tensor_real(coloured, i) - apn_tensor_real(black, i)) / BRIGHT;
        if (fabs(change) > fabs(gain)) {
            gain = change;
            offset = apn_tensor_real(black, i);
        }
    }

    *mean = (float)(0 - offset / gain);
    *scale = (float)gain;
    return isfinite(*mean) && isnormal(*scale);
}

static apunn_status measure(preamble *path, int width, int height, apunn_normalization *found)
{
    if (width == 0 || height == 0 || (int64_t)width * height > MOST_ELEMENTS / 16) {
        return APUNN_ERROR_LIMIT;
    }

    apn_tensor black;
    APN_TRY(paint(path, width, height, -1));
    APN_TRY(evaluate(path, &black));

    for (int channel = 0; channel < 3; channel++) {
        apn_tensor coloured;
        APN_TRY(paint(path, width, height, channel % path->picture.channels));
        APN_TRY(evaluate(path, &coloured));

        if (!compare(&black, &coloured, &found->mean[channel], &found->scale[channel])) {
            return APUNN_ERROR_SHAPE;
        }
    }
    return APUNN_OK;
}

/* Any failure but for memory means that there is nothing to tell. */
static apunn_status examine(preamble *path, apunn_normalization *found)
{
    size_t values = (size_t)path->graph->value_count;
    path->origins = apn_region_alloc(&path->memory, values, 1 + sizeof(bool));
    if (!path->origins) {
        return APUNN_ERROR_MEMORY;
    }

    int reader = find_result(path);
    if (reader == APN_ABSENT || path->result == path->input) {
        return APUNN_ERROR_UNSUPPORTED;
    }

    path->tensors = apn_region_alloc(&path->memory, values, sizeof *path->tensors);
    if (!path->tensors) {
        return APUNN_ERROR_MEMORY;
    }
    if (!find_nodes(path, reader, (bool *)path->origins + values)) {
        return APUNN_ERROR_LIMIT;
    }

    /* One pixel will do, unless the graph has the declared size written into it. */
    apunn_status status = measure(path, 1, 1, found);
    if (status != APUNN_OK && status != APUNN_ERROR_MEMORY) {
        status = measure(path, path->picture.width, path->picture.height, found);
    }
    return status;
}

static bool changes_values(const apunn_normalization *found)
{
    bool changes = false;
    for (int channel = 0; channel < 3; channel++) {
        changes |= fabsf(found->mean[channel]) > 1e-4F || fabsf(found->scale[channel] - 1) > 1e-4F;
    }
    return changes;
}

apunn_status apn_describe_input(apn_graph *graph, int index, const apunn_tensor *declared,
                                const apunn_normalization **found)
{
    assert(index >= 0 && index < graph->input_count);
    *found = NULL;

    preamble path = {.graph = graph,
                     .picture = apn_declared_picture(declared, APUNN_AXES_AUTO),
                     .input = graph->inputs[index]};
    bool is_picture = (declared->rank == 4 || declared->rank == -1) &&
                      (path.picture.channels == 1 || path.picture.channels == 3);
    if (!is_picture || index >= MOST_INPUTS) {
        return APUNN_OK;
    }

    apunn_normalization measured;
    apunn_status status = examine(&path, &measured);
    apn_region_free(&path.memory);
    if (status != APUNN_OK || !changes_values(&measured)) {
        return status == APUNN_ERROR_MEMORY ? status : APUNN_OK;
    }

    apunn_normalization *kept = apn_region_alloc(&graph->region, 1, sizeof *kept);
    if (!kept) {
        return APUNN_ERROR_MEMORY;
    }
    *kept = measured;
    *found = kept;
    return APUNN_OK;
}
