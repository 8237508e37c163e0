/* Lets conversions to the plain layout take channel slices and activations on themselves. */
#include "graph/passes/passes.h"

/* So few channels leave most lanes of a vector idle in an image, while plain elements fill them. */
enum { NARROW = 4 };

static void absorb_slice(const apn_edit *edit, apn_node *node)
{
    const apn_node *slice = apn_edit_layer(edit, node->inputs[0], APN_LAYER_CHANNELS);
    if (!slice || slice->layer->input_count != 1 ||
        !apn_same_format(slice->layer->format, slice->layer->input_formats[0])) {
        return;
    }

    apn_layer *layer = node->layer;
    const apn_channel_source *sources = slice->layer->sources + layer->plain.first_channel;
    for (int channel = 0; channel < layer->channels; channel++) {
        if (sources[channel].input != 0 ||
            sources[channel].channel != sources[0].channel + channel) {
            return;
        }
    }

    layer->plain.first_channel = sources[0].channel;
    layer->input_channels[0] = slice->layer->input_channels[0];
    node->inputs[0] = slice->inputs[0];
}

static void absorb_activation(const apn_edit *edit, apn_node *node)
{
    apn_node *producer = apn_edit_producer(edit, node->inputs[0]);
    apn_activation *activation = &producer->layer->activation;
    if (node->layer->activation.kind != APN_ACTIVATION_NONE ||
        node->layer->format.element != APN_FLOAT32 ||
        producer->layer->format.element != APN_FLOAT32 ||
        edit->uses[node->inputs[0]].readers != 1 || activation->kind == APN_ACTIVATION_NONE ||
        activation->kind == APN_ACTIVATION_PRELU) {
        return;
    }

    /* An activation between two conversions stays a layer, which either processor can run. */
    if (apn_is_bare_activation(producer->layer)) {
        if (apn_edit_layer(edit, producer->inputs[0], APN_LAYER_FROM_PLAIN)) {
            return;
        }
        node->layer->activation = *activation;
        node->layer->input_formats[0] = producer->layer->input_formats[0];
        node->inputs[0] = producer->inputs[0];
    } else if (producer->layer->channels <= NARROW && activation->kind != APN_ACTIVATION_CLAMP) {
        node->layer->activation = *activation;
        *activation = (apn_activation){0};
    }
}

void apn_fuse_outputs(apn_edit *edit)
{
    for (int index = 0; index < edit->graph->node_count; index++) {
        apn_node *node = &edit->graph->nodes[index];
        if (node->layer && node->layer->kind == APN_LAYER_TO_PLAIN) {
            absorb_activation(edit, node);
            absorb_slice(edit, node);
        }
    }
}
