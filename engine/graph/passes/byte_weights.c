/* A quantised model's weights stay bytes: the DequantizeLinear before a product is not folded, and
 * lowering reads through it. */
#include "graph/passes/passes.h"

/* The axis of a node's weights that numbers its output channels, or APN_ABSENT. */
static int output_axis(const apn_node *node)
{
    if (apn_node_is(node, "Gemm")) {
        return !((const apn_gemm_params *)node->params)->transpose_b;
    }
    if (apn_node_is(node, "Conv")) {
        return 0;
    }
    return apn_node_is(node, "ConvTranspose") || apn_node_is(node, "MatMul") ? 1 : APN_ABSENT;
}

static bool is_by_channel(const apn_node *dequantize, const apn_tensor *bytes,
                          const apn_tensor *factor, int axis)
{
    const apn_quantize_params *params = dequantize->params;
    return apn_tensor_count(factor) == 1 ||
           (params->block_size == 0 && factor->rank == 1 && factor->dims[0] == bytes->dims[axis] &&
            (params->axis == axis || params->axis == axis - bytes->rank));
}

const apn_tensor *apn_weight_bytes(const apn_edit *edit, const apn_node *node)
{
    int weights = apn_node_input(node, 1);
    const apn_node *dequantize = apn_edit_producer(edit, weights);
    if (!dequantize || apn_edit_constant(edit, weights) ||
        !apn_node_is(dequantize, "DequantizeLinear") || edit->uses[weights].shape_readers > 0) {
        return NULL;
    }

    int axis = output_axis(node);
    const apn_tensor *bytes = apn_edit_constant(edit, dequantize->inputs[0]);
    const apn_tensor *scales = apn_edit_floats(edit, dequantize->inputs[1]);
    if (axis == APN_ABSENT || !bytes || !scales || bytes->rank < 2 || !apn_tensor_count(bytes) ||
        (bytes->type != APUNN_TYPE_INT8 && bytes->type != APUNN_TYPE_UINT8) ||
        !is_by_channel(dequantize, bytes, scales, axis)) {
        return NULL;
    }

    const apn_tensor *zeros = apn_edit_constant(edit, apn_node_input(dequantize, 2));
    bool fits = zeros ? zeros->type == bytes->type && is_by_channel(dequantize, bytes, zeros, axis)
                      : apn_node_input(dequantize, 2) == APN_ABSENT;
    return fits ? bytes : NULL;
}

bool apn_gives_byte_weights(const apn_edit *edit, const apn_node *node)
{
    int output = node->output_count == 1 ? node->outputs[0] : APN_ABSENT;
    if (output == APN_ABSENT || edit->uses[output].reader == APN_ABSENT) {
        return false;
    }

    const apn_node *reader = &edit->graph->nodes[edit->uses[output].reader];
    return apn_node_input(reader, 1) == output && !apn_edit_constant(edit, reader->inputs[0]) &&
           apn_weight_bytes(edit, reader);
}

int8_t *apn_take_weight_bytes(apn_edit *edit, const apn_node *node)
{
    const apn_tensor *bytes = apn_weight_bytes(edit, node);
    int source = apn_edit_producer(edit, node->inputs[1])->inputs[0];
    bool is_shared = edit->uses[node->inputs[1]].readers > 1 || edit->uses[source].readers > 1;
    size_t count = apn_tensor_count(bytes);
    uint8_t *own = is_shared ? apn_edit_alloc(edit, count, 1) : bytes->data;
    if (own && is_shared) {
        memcpy(own, bytes->data, count);
    }

    size_t index = 0;
    bool is_unsigned = own && bytes->type == APUNN_TYPE_UINT8;
    for (uint64_t word = 0; is_unsigned && index + sizeof word <= count; index += sizeof word) {
        memcpy(&word, own + index, sizeof word);
        word ^= UINT64_C(0x8080808080808080);
        memcpy(own + index, &word, sizeof word);
    }
    for (; is_unsigned && index < count; index++) {
        own[index] ^= 0x80;
    }
    return (int8_t *)own;
}

/* A ConvTranspose's groups share their scales, so the channels count round. */
void apn_set_byte_weights(apn_edit *edit, const apn_node *node, const int8_t *values, float factor,
                          apn_layer *layer)
{
    const apn_node *dequantize = apn_edit_producer(edit, node->inputs[1]);
    const apn_tensor *given = apn_edit_constant(edit, dequantize->inputs[1]);
    const apn_tensor *zeros = apn_edit_constant(edit, apn_node_input(dequantize, 2));
    int offset = apn_weight_bytes(edit, node)->type == APUNN_TYPE_UINT8 ? INT8_MIN : 0;
    size_t channels = (size_t)layer->channels;
    float *scales = apn_edit_alloc(edit, channels, sizeof *scales);
    int32_t *zero_points = apn_edit_alloc(edit, channels, sizeof *zero_points);

    bool is_symmetric = true;
    for (size_t channel = 0; scales && zero_points && channel < channels; channel++) {
        scales[channel] = factor * ((const float *)given->data)[channel % apn_tensor_count(given)];
        zero_points[channel] =
            offset +
            (zeros ? (int)apn_tensor_integer(zeros, channel % apn_tensor_count(zeros)) : 0);
        is_symmetric &= zero_points[channel] == 0;
    }
    layer->byte_weights = (apn_byte_weights){values, scales, is_symmetric ? NULL : zero_points};
}

bool apn_widen_weights(apn_edit *edit, apn_layer *layer)
{
    const apn_byte_weights bytes = layer->byte_weights;
    if (!bytes.values) {
        return true;
    }

    size_t length = apn_filter_size(layer);
    float *weights = apn_edit_alloc(edit, (size_t)layer->channels, length * sizeof *weights);
    if (!weights) {
        return false;
    }

    for (size_t channel = 0; channel < (size_t)layer->channels; channel++) {
        int zero_point = bytes.zero_points ? bytes.zero_points[channel] : 0;
        float scale = bytes.scales[channel];
        for (size_t at = channel * length; at < (channel + 1) * length; at++) {
            weights[at] = (float)(bytes.values[at] - zero_point) * scale;
        }
    }
    layer->weights = weights;
    layer->byte_weights = (apn_byte_weights){0};
    return true;
}

void apn_channel_arrays(const apn_layer *layer, apn_channel_array arrays[APN_CHANNEL_ARRAYS])
{
    bool convolves = layer->kind == APN_LAYER_CONV || layer->kind == APN_LAYER_CONV_TRANSPOSE;
    size_t length = convolves ? apn_filter_size(layer) : 1;
    const apn_channel_array all[APN_CHANNEL_ARRAYS] = {
        {(char *)layer->weights, length * sizeof(float)},
        {(char *)layer->byte_weights.values, length},
        {(char *)layer->byte_weights.scales, sizeof(float)},
        {(char *)layer->byte_weights.zero_points, sizeof(int32_t)},
        {(char *)layer->bias, sizeof(float)},
        {(char *)layer->activation.slopes, sizeof(float)},
    };
    memcpy(arrays, all, sizeof all);
}
