/* Adding, bypassing and looking up nodes while a graph is being optimised. */
#include "graph/passes/edit.h"

#include "base/numbers.h"

#include <assert.h>

bool apn_edit_try(apn_edit *edit, apunn_status status)
{
    if (edit->status == APUNN_OK) {
        edit->status = status;
    }
    return edit->status == APUNN_OK;
}

static void *allocate(apn_edit *edit, apn_region *region, size_t count, size_t size)
{
    void *memory = edit->status == APUNN_OK ? apn_region_alloc(region, count, size) : NULL;
    apn_edit_try(edit, memory ? APUNN_OK : APUNN_ERROR_MEMORY);
    return memory;
}

void *apn_edit_alloc(apn_edit *edit, size_t count, size_t size)
{
    return allocate(edit, &edit->graph->region, count, size);
}

void *apn_edit_scratch(apn_edit *edit, size_t count, size_t size)
{
    return allocate(edit, &edit->scratch, count, size);
}

int apn_edit_add_value(apn_edit *edit, const char *name)
{
    size_t count = (size_t)edit->graph->value_count + 1;
    if (edit->status != APUNN_OK ||
        !apn_edit_try(edit, apn_buffer_grow(&edit->use_storage, count, sizeof(apn_value_use)))) {
        return APN_ABSENT;
    }
    edit->uses = edit->use_storage.data;

    int value = APN_ABSENT;
    if (!apn_edit_try(edit, apn_graph_add_value(edit->graph, name, &value))) {
        return APN_ABSENT;
    }
    edit->graph->values[value].phase = APN_PHASE_RUN;
    edit->uses[value] =
        (apn_value_use){.producer = APN_ABSENT, .reader = APN_ABSENT, .successor = APN_ABSENT};
    return value;
}

/* The limit on a model's nodes is no limit here, as the dead stay until the pass ends. */
void apn_edit_add_node(apn_edit *edit, const apn_node *node)
{
    apn_graph *graph = edit->graph;
    apn_node copy = *node;
    int room = APN_MAX(copy.input_count, APN_LAYER_INPUTS);
    int *lists = apn_edit_alloc(edit, (size_t)room + (size_t)copy.output_count, sizeof(int));
    size_t count = (size_t)graph->node_count + 1;
    if (!lists || !apn_edit_try(edit, apn_buffer_grow(&graph->node_storage, count, sizeof copy))) {
        return;
    }
    graph->nodes = graph->node_storage.data;

    for (int index = 0; index < copy.input_count; index++) {
        lists[index] = copy.inputs[index];
    }
    for (int index = 0; index < copy.output_count; index++) {
        lists[room + index] = copy.outputs[index];
        edit->uses[copy.outputs[index]].producer = graph->node_count;
    }
    copy.inputs = lists;
    copy.outputs = lists + room;
    graph->nodes[graph->node_count++] = copy;
}

int apn_edit_add_layer(apn_edit *edit, const char *name, const apn_layer *layer, const int *inputs,
                       int output)
{
    if (output == APN_ABSENT) {
        output = apn_edit_add_value(edit, name);
    }
    apn_layer *copy = apn_edit_alloc(edit, 1, sizeof *copy);
    if (!copy) {
        return APN_ABSENT;
    }

    assert(layer->input_count >= 1 && layer->input_count <= APN_LAYER_INPUTS &&
           layer->channels > 0);
    *copy = *layer;
    edit->graph->values[output].tensor.format = layer->format;
    edit->graph->values[output].tensor.layout =
        layer->kind == APN_LAYER_TO_PLAIN ? APN_PLAIN : APN_IMAGE;
    apn_edit_add_node(edit, &(apn_node){.name = name,
                                        .op = &apn_layer_op,
                                        .input_count = layer->input_count,
                                        .output_count = 1,
                                        .inputs = (int *)inputs,
                                        .outputs = &output,
                                        .layer = copy,
                                        .phase = APN_PHASE_RUN});
    return edit->status == APUNN_OK ? output : APN_ABSENT;
}

void apn_edit_bypass(apn_edit *edit, apn_node *node, int value)
{
    apn_value_use *old = &edit->uses[node->outputs[0]];
    assert(value != node->outputs[0] || edit->status != APUNN_OK);
    if (old->is_output) {
        assert(!node->layer);
        node->op = apn_op_find("Identity");
        node->params = NULL;
        node->inputs[0] = value;
        node->input_count = 1;
        node->output_count = 1;
        return;
    }

    apn_value_use *use = &edit->uses[value];
    use->readers += old->readers - (node->inputs[0] == value);
    use->shape_readers += old->shape_readers;
    use->reader = old->reader;
    old->successor = value;
}

void apn_edit_follow(const apn_edit *edit, apn_node *node)
{
    for (int index = 0; index < node->input_count; index++) {
        int *input = &node->inputs[index];
        while (*input != APN_ABSENT && edit->uses[*input].successor != APN_ABSENT) {
            *input = edit->uses[*input].successor;
        }
    }
}

apn_node *apn_edit_producer(const apn_edit *edit, int value)
{
    int producer = value == APN_ABSENT ? APN_ABSENT : edit->uses[value].producer;
    return producer == APN_ABSENT ? NULL : &edit->graph->nodes[producer];
}

apn_node *apn_edit_sole_reader(const apn_edit *edit, int value)
{
    const apn_value_use *use = &edit->uses[value];
    return use->readers == 1 && use->reader != APN_ABSENT ? &edit->graph->nodes[use->reader] : NULL;
}

apn_node *apn_edit_layer(const apn_edit *edit, int value, apn_layer_kind kind)
{
    apn_node *node = apn_edit_producer(edit, value);
    return node && node->layer && node->layer->kind == kind ? node : NULL;
}

bool apn_node_among(const apn_node *node, const char *const *names)
{
    const char *name = node->op->name;
    for (; *names; names++) {
        if (**names == *name && strcmp(*names, name) == 0) {
            return true;
        }
    }
    return false;
}

void apn_edit_fix(apn_edit *edit, int value, const apn_tensor *tensor)
{
    edit->constants[value] = *tensor;
    edit->graph->values[value].tensor = *tensor;
    edit->graph->values[value].phase = APN_PHASE_LOAD;
}

int apn_edit_allow_constants(apn_edit *edit, int count)
{
    const apn_graph *graph = edit->graph;
    apn_tensor *constants =
        apn_alloc_raw((size_t)graph->value_count + (size_t)count, sizeof *constants);
    if (!constants) {
        apn_edit_try(edit, APUNN_ERROR_MEMORY);
        return 0;
    }

    for (int value = 0; value < graph->value_count; value++) {
        constants[value] = graph->values[value].tensor;
    }
    apn_free(edit->constants);
    edit->constants = constants;
    return graph->value_count + count;
}

const apn_tensor *apn_edit_constant(const apn_edit *edit, int value)
{
    bool constant = value != APN_ABSENT && edit->graph->values[value].phase == APN_PHASE_LOAD;
    return constant ? &edit->constants[value] : NULL;
}

const apn_tensor *apn_edit_floats(const apn_edit *edit, int value)
{
    const apn_tensor *tensor = apn_edit_constant(edit, value);
    bool floats = tensor && tensor->type == APUNN_TYPE_FLOAT32 && apn_tensor_count(tensor) > 0;
    return floats ? tensor : NULL;
}

bool apn_edit_scalar(const apn_edit *edit, int value, float *scalar)
{
    const apn_tensor *tensor = apn_edit_floats(edit, value);
    if (!tensor || apn_tensor_count(tensor) != 1) {
        return false;
    }
    *scalar = *(const float *)tensor->data;
    return true;
}

int apn_slice_entries(const apn_edit *edit, const apn_node *node, int rank,
                      apn_slice_entry entries[APN_MAX_RANK])
{
    enum { STARTS, ENDS, AXES, STEPS, LISTS };
    const apn_tensor *lists[LISTS];
    size_t count = 0;
    for (int index = 0; index < LISTS; index++) {
        int value = apn_node_input(node, 1 + index);
        lists[index] = apn_edit_constant(edit, value);
        count = index == STARTS && lists[STARTS] ? apn_tensor_count(lists[STARTS]) : count;
        bool is_left_out = value == APN_ABSENT && index >= AXES;
        if (!is_left_out && (!lists[index] || apn_tensor_count(lists[index]) != count)) {
            return 0;
        }
    }

    unsigned axes = 0;
    for (size_t index = 0; index < count; index++) {
        apn_slice_entry entry = {
            .start = apn_tensor_integer(lists[STARTS], index),
            .end = apn_tensor_integer(lists[ENDS], index),
            .step = lists[STEPS] ? apn_tensor_integer(lists[STEPS], index) : 1,
        };
        int64_t axis = lists[AXES] ? apn_tensor_integer(lists[AXES], index) : (int64_t)index;
        if (entry.step == 0 || apn_axis_resolve(axis, rank, &entry.axis) != APUNN_OK ||
            (axes >> entry.axis & 1)) {
            return 0;
        }
        axes |= 1U << entry.axis;
        entries[index] = entry;
    }
    return (int)count;
}
