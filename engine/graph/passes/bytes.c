/* Lets layers read and write bytes themselves. Lowering puts two CONVERT layers around each image
 * of bytes, so that the passes before these see only floats. */
#include "graph/passes/passes.h"

#include <math.h>

static bool holds_bytes(apn_number_format format)
{
    return format.element == APN_UINT8;
}

static bool quantizes(const apn_layer *layer)
{
    return layer && layer->kind == APN_LAYER_CONVERT && !holds_bytes(layer->input_formats[0]);
}

/* The CONVERT that makes a value's floats of bytes, or NULL. */
static const apn_node *dequantizer(const apn_edit *edit, int value)
{
    const apn_node *node = apn_edit_layer(edit, value, APN_LAYER_CONVERT);
    return node && !holds_bytes(node->layer->format) ? node : NULL;
}

static bool takes_bytes(const apn_layer *layer)
{
    bool is_dynamic = layer->kind >= APN_LAYER_RANGE && layer->kind <= APN_LAYER_RESCALE;
    return !is_dynamic && layer->kind != APN_LAYER_LRN && layer->kind != APN_LAYER_SOFTMAX &&
           layer->kind != APN_LAYER_NORM && layer->kind != APN_LAYER_CONVERT;
}

/* Gives the layer before `node` the node's format, and removes the node. */
static void hand_format_back(apn_edit *edit, apn_node *node)
{
    int input = node->inputs[0];
    apn_edit_producer(edit, input)->layer->format = node->layer->format;
    edit->graph->values[input].tensor.format = node->layer->format;
    apn_edit_bypass(edit, node, input);
}

/* ---- Writing --------------------------------------------------------------------------------- */

/* Quantising saturates, which makes a wider clamp before it needless. */
void apn_drop_covered_clamp(apn_edit *edit, apn_node *quantize)
{
    apn_node *producer = apn_edit_producer(edit, quantize->inputs[0]);
    apn_activation *clamp = &producer->layer->activation;
    apn_number_format bytes = quantize->layer->format;
    if (!quantizes(quantize->layer) || edit->uses[quantize->inputs[0]].readers != 1 ||
        clamp->kind != APN_ACTIVATION_CLAMP ||
        !(rintf(clamp->alpha / bytes.scale) <= (float)-bytes.zero_point &&
          rintf(clamp->beta / bytes.scale) >= (float)(UINT8_MAX - bytes.zero_point))) {
        return;
    }

    *clamp = (apn_activation){0};
    if (apn_is_bare_activation(producer->layer)) {
        apn_edit_bypass(edit, producer, producer->inputs[0]);
        apn_edit_follow(edit, quantize);
    }
}

/* A QuantizeLinear that has stayed plain, as one that writes a model's output does. */
static void write_plain_bytes(apn_edit *edit, apn_node *quantize, apn_plain_bytes stored)
{
    const apn_node *producer = apn_edit_producer(edit, quantize->inputs[0]);
    if (producer && producer->op == &apn_fake_quantize_op &&
        apn_same_format(*(const apn_number_format *)producer->params, stored.format)) {
        quantize->inputs[0] = producer->inputs[0];
    } else if (producer && producer->layer && quantize->outputs[0] != APN_ABSENT) {
        apn_layer layer = *producer->layer;
        layer.format = stored.format;
        layer.plain.is_signed = stored.type == APUNN_TYPE_INT8;
        apn_edit_add_layer(edit, quantize->name, &layer, producer->inputs, quantize->outputs[0]);
    }
}

void apn_write_bytes(apn_edit *edit)
{
    int count = edit->graph->node_count;
    for (int index = 0; index < count; index++) {
        apn_node *node = &edit->graph->nodes[index];
        apn_plain_bytes stored;
        apn_edit_follow(edit, node);
        if (apn_quantizes_to(edit, node, &stored)) {
            write_plain_bytes(edit, node, stored);
        } else if (quantizes(node->layer) && edit->uses[node->inputs[0]].readers == 1 &&
                   takes_bytes(apn_edit_producer(edit, node->inputs[0])->layer)) {
            hand_format_back(edit, node);
        }
    }
}

/* ---- Reading --------------------------------------------------------------------------------- */

static void read_plain_bytes(const apn_edit *edit, apn_node *node)
{
    apn_layer *layer = node->layer;
    const apn_node *producer = apn_edit_producer(edit, node->inputs[0]);
    apn_plain_bytes stored;
    if (apn_dequantizes_from(edit, producer, &stored)) {
        node->inputs[0] = producer->inputs[0];
        layer->input_formats[0] = stored.format;
        layer->plain.is_signed = stored.type == APUNN_TYPE_INT8;
    } else if (producer && producer->op == &apn_fake_quantize_op &&
               apn_same_format(*(const apn_number_format *)producer->params, layer->format)) {
        node->inputs[0] = producer->inputs[0];
    }
}

/* Whether the bytes of its first input would hold a layer's output exactly. */
static bool keeps_format(const apn_layer *layer)
{
    for (int input = 1; input < layer->input_count; input++) {
        if (!apn_same_format(layer->input_formats[input], layer->input_formats[0])) {
            return false;
        }
    }

    switch (layer->kind) {
    case APN_LAYER_POOL:
    case APN_LAYER_GLOBAL_POOL:
        return layer->pool.kind == APN_POOL_MAX;
    case APN_LAYER_RESIZE:
        return !layer->linear;
    case APN_LAYER_PAD:
        return layer->pad.mode != APN_PAD_CONSTANT || layer->pad.value == 0;
    default:
        return layer->kind == APN_LAYER_CHANNELS;
    }
}

/* Moves the conversion to floats from before a layer to after it, for its readers to take. */
static void pass_bytes_on(apn_edit *edit, int index)
{
    apn_node *node = &edit->graph->nodes[index];
    apn_layer *layer = node->layer;
    int floats = node->outputs[0];
    int bytes = apn_edit_add_value(edit, node->name);
    if (bytes == APN_ABSENT) {
        return;
    }

    layer->format = layer->input_formats[0];
    node->outputs[0] = bytes;
    edit->uses[bytes].producer = index;
    edit->graph->values[bytes].tensor.layout = APN_IMAGE;
    edit->graph->values[bytes].tensor.format = layer->format;

    apn_layer back = apn_conversion(layer->format, (apn_number_format){0}, layer->channels);
    apn_edit_add_layer(edit, node->name, &back, &bytes, floats);
}

/* For a layer that only changes the format of bytes. */
static void tabulate_copy(apn_edit *edit, apn_layer *layer)
{
    apn_byte_table *table = apn_edit_alloc(edit, 1, sizeof *table);
    if (table) {
        table->format = layer->input_formats[0];
        apn_fill_table(table, NULL, layer->format);
        *layer = apn_lookup(table, layer->format, layer->channels);
    }
}

static void read_bytes(apn_edit *edit, int index)
{
    apn_node *node = &edit->graph->nodes[index];
    apn_layer *layer = node->layer;
    bool requantizes = quantizes(layer) && dequantizer(edit, node->inputs[0]);
    for (int input = 0; input < layer->input_count; input++) {
        const apn_node *conversion = dequantizer(edit, node->inputs[input]);
        if (conversion && (takes_bytes(layer) || requantizes)) {
            node->inputs[input] = conversion->inputs[0];
            layer->input_formats[input] = conversion->layer->input_formats[0];
        }
    }

    if (requantizes && apn_same_format(layer->input_formats[0], layer->format)) {
        apn_edit_bypass(edit, node, node->inputs[0]);
    } else if (requantizes) {
        tabulate_copy(edit, layer);
    } else if (!holds_bytes(layer->input_formats[0])) {
        apn_widen_weights(edit, layer);
    } else if (!holds_bytes(layer->format) && keeps_format(layer)) {
        pass_bytes_on(edit, index);
    }
}

void apn_read_bytes(apn_edit *edit)
{
    int count = edit->graph->node_count;
    for (int index = 0; index < count && edit->status == APUNN_OK; index++) {
        apn_node *node = &edit->graph->nodes[index];
        apn_edit_follow(edit, node);
        if (node->layer && apn_reads_images(node->layer)) {
            read_bytes(edit, index);
        } else if (node->layer) {
            read_plain_bytes(edit, node);
        }
    }
}

/* ---- Tables ---------------------------------------------------------------------------------- */

void apn_fill_table(apn_byte_table *table, const float *results, apn_number_format to)
{
    for (int byte = 0; byte <= UINT8_MAX; byte++) {
        float real = results ? results[byte]
                             : (float)(byte - table->format.zero_point) * table->format.scale;
        float steps = rintf(real / to.scale) + (float)to.zero_point;
        table->entries[byte] = (uint8_t)fminf(fmaxf(steps, 0), UINT8_MAX);
    }
}

static bool changes_nothing(const apn_layer *lookup)
{
    for (int byte = 0; byte <= UINT8_MAX; byte++) {
        if (lookup->table->entries[byte] != byte) {
            return false;
        }
    }
    return apn_same_format(lookup->input_formats[0], lookup->format);
}

static void fuse_table(apn_edit *edit, apn_node *node)
{
    int input = node->inputs[0];
    apn_layer *producer = apn_edit_producer(edit, input)->layer;
    if (changes_nothing(node->layer)) {
        apn_edit_bypass(edit, node, input);
        return;
    }

    node->layer->kind = APN_LAYER_SCALE;
    if (edit->uses[input].readers != 1 ||
        (producer->kind != APN_LAYER_CONV && producer->kind != APN_LAYER_CONV_TRANSPOSE &&
         producer->kind != APN_LAYER_SCALE && producer->kind != APN_LAYER_BINARY)) {
        return;
    }

    apn_byte_table *earlier = (apn_byte_table *)producer->table;
    for (int byte = 0; earlier && byte <= UINT8_MAX; byte++) {
        earlier->entries[byte] = node->layer->table->entries[earlier->entries[byte]];
    }
    producer->table = earlier ? earlier : node->layer->table;
    hand_format_back(edit, node);
}

void apn_fuse_bytes(apn_edit *edit)
{
    for (int index = 0; index < edit->graph->node_count; index++) {
        apn_node *node = &edit->graph->nodes[index];
        apn_layer *layer = node->layer;
        apn_edit_follow(edit, node);
        if (layer && layer->kind == APN_LAYER_CHANNELS && apn_copies_first_input(layer) &&
            holds_bytes(layer->input_formats[0]) && holds_bytes(layer->format)) {
            tabulate_copy(edit, layer);
        }

        if (layer && layer->kind == APN_LAYER_CONVERT && layer->table) {
            fuse_table(edit, node);
        } else if (layer && layer->kind == APN_LAYER_CHANNELS && holds_bytes(layer->format) &&
                   apn_same_format(layer->input_formats[0], layer->format)) {
            apn_fold_channels_into_producer(edit, node);
            apn_region_reset(&edit->scratch);
        }
    }
}
