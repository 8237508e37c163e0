/* Adding nodes, constants, inputs and outputs to a graph, for any importer. */
#include "graph/builder.h"

#include "graph/ops/family.h"

#include <assert.h>
#include <stdio.h>

/* The opset whose forms built nodes have. */
enum { BUILT_OPSET = 21 };

void *apn_build_memory(apn_builder *build, size_t count, size_t size)
{
    void *memory = build->status ? NULL : apn_region_alloc(&build->graph->region, count, size);
    build->status = memory || build->status ? build->status : APUNN_ERROR_MEMORY;
    return memory;
}

int apn_build_constant(apn_builder *build, const apn_tensor *tensor)
{
    int value = APN_ABSENT;
    if (!build->status) {
        build->status = apn_graph_add_value(build->graph, build->name, &value);
    }
    if (!build->status) {
        build->status = apn_graph_set_constant(build->graph, value, tensor);
    }
    return value;
}

int apn_build_scalar(apn_builder *build, float number)
{
    float *kept = apn_build_memory(build, 1, sizeof number);
    if (kept) {
        *kept = number;
    }
    return apn_build_constant(build, &(apn_tensor){.type = APUNN_TYPE_FLOAT32, .data = kept});
}

static int64_t *copy_list(apn_builder *build, const int64_t *numbers, int count)
{
    int64_t *kept = apn_build_memory(build, (size_t)count + 1, sizeof *kept);
    return kept ? memcpy(kept, numbers, (size_t)count * sizeof *kept) : NULL;
}

int apn_build_list(apn_builder *build, const int64_t *numbers, int count)
{
    apn_tensor list = {.type = APUNN_TYPE_INT64, .rank = 1, .dims = {count}};
    list.data = copy_list(build, numbers, count);
    return apn_build_constant(build, &list);
}

static apunn_status add_node(apn_graph *graph, const char *name, const apn_op *op,
                             const int *inputs, int count, int *output)
{
    apn_node *node;
    assert(op);
    APN_TRY(apn_graph_add_value(graph, name, output));
    APN_TRY(apn_graph_add_node(graph, op, name, count, 1, &node));

    node->opset = BUILT_OPSET;
    node->outputs[0] = *output;
    memcpy(node->inputs, inputs, (size_t)count * sizeof(int));
    return apn_node_check_links(node);
}

int apn_build_entry(apn_builder *build, const apn_op *op, const int *inputs, int count)
{
    size_t room = strnlen(build->name, 200) + 16;
    char *name = apn_build_memory(build, room, 1);
    int output = APN_ABSENT;
    if (name) {
        snprintf(name, room, "%.200s/%d", build->name, build->count++);
        build->status = add_node(build->graph, name, op, inputs, count, &output);
    }
    return build->status ? APN_ABSENT : output;
}

int apn_build_node(apn_builder *build, const char *op, const int *inputs, int count)
{
    return apn_build_entry(build, apn_op_find(op), inputs, count);
}

const int *apn_build_outputs(apn_builder *build, int count)
{
    int *outputs = apn_build_memory(build, (size_t)count, sizeof *outputs);
    apn_node *node = apn_build_latest(build);
    if (!node) {
        return NULL;
    }

    assert(count >= 1 && count <= node->op->max_outputs);
    outputs[0] = node->outputs[0];
    for (int i = 1; i < count && !build->status; i++) {
        build->status = apn_graph_add_value(build->graph, node->name, &outputs[i]);
    }
    node->outputs = outputs;
    node->output_count = count;
    return build->status ? NULL : outputs;
}

apn_node *apn_build_latest(const apn_builder *build)
{
    assert(build->status || build->count > 0);
    return build->status ? NULL : &build->graph->nodes[build->graph->node_count - 1];
}

void apn_build_attribute(apn_builder *build, apn_attribute attribute)
{
    apn_node *node = apn_build_latest(build);
    apn_attribute *attributes =
        node ? apn_build_memory(build, (size_t)node->attribute_count + 1, sizeof attribute) : NULL;
    if (!attributes) {
        return;
    }

    attributes[0] = attribute;
    for (int i = 0; i < node->attribute_count; i++) {
        attributes[i + 1] = node->attributes[i];
    }
    node->attributes = attributes;
    node->attribute_count++;
}

void apn_build_ints(apn_builder *build, const char *name, const int64_t *numbers, int count)
{
    const int64_t *kept = copy_list(build, numbers, count);
    apn_build_attribute(build, (apn_attribute){name, (size_t)count, .ints = kept});
}

void apn_build_int(apn_builder *build, const char *name, int64_t number)
{
    apn_build_ints(build, name, &number, 1);
}

void apn_build_text(apn_builder *build, const char *name, const char *text)
{
    apn_build_attribute(build, (apn_attribute){name, .text = text});
}

void apn_build_float(apn_builder *build, const char *name, float number)
{
    float *kept = apn_build_memory(build, 1, sizeof number);
    if (kept) {
        *kept = number;
        apn_build_attribute(build, (apn_attribute){name, 1, .floats = kept});
    }
}

void apn_build_result(apn_builder *build, int value)
{
    apn_node *node = apn_build_latest(build);
    if (node) {
        node->outputs[0] = value;
    }
}

/* ---- The graph as a whole -------------------------------------------------------------------- */

apunn_status apn_graph_set_constant(apn_graph *graph, int value, const apn_tensor *tensor)
{
    if (graph->values[value].phase == APN_PHASE_LOAD) {
        return apn_fail(APUNN_ERROR_FORMAT, "\"%.200s\" is defined twice",
                        graph->values[value].name);
    }

    graph->values[value].phase = APN_PHASE_LOAD;
    graph->values[value].tensor = *tensor;
    return APUNN_OK;
}

apunn_status apn_node_check_links(const apn_node *node)
{
    const apn_op *op = node->op;
    if (node->input_count > op->max_inputs) {
        return apn_fail(APUNN_ERROR_FORMAT, "%d inputs are too many", node->input_count);
    }
    if (node->output_count < 1 || node->output_count > op->max_outputs) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED, "%d outputs are not supported",
                        node->output_count);
    }

    bool all = op->max_inputs == APN_MANY && op->infer && !(op->flags & APN_OP_CONTROL);
    for (int i = 0; i < APN_MAX(op->min_inputs, all ? node->input_count : 0); i++) {
        if (i >= node->input_count || node->inputs[i] == APN_ABSENT) {
            return apn_fail(APUNN_ERROR_FORMAT, "input %d is missing", i);
        }
    }
    return APUNN_OK;
}

apunn_status apn_graph_reserve_borders(apn_graph *graph, size_t inputs, size_t outputs)
{
    if (inputs > APN_MAX_NODES || outputs > APN_MAX_NODES) {
        return apn_fail(APUNN_ERROR_LIMIT, "the graph has more than %d inputs or outputs",
                        APN_MAX_NODES);
    }

    graph->inputs = apn_region_alloc(&graph->region, inputs, sizeof(int));
    graph->outputs = apn_region_alloc(&graph->region, outputs, sizeof(int));
    return graph->inputs && graph->outputs ? APUNN_OK : APUNN_ERROR_MEMORY;
}

/* Joins a value inside the graph to a new one of the same name on its border: by a Cast to `type`,
 * or without one by an Identity. */
static apunn_status add_border(apn_graph *graph, int inner, bool is_input, apunn_type type,
                               int *border)
{
    const char *name = graph->values[inner].name;
    apn_node *node;
    APN_TRY(apn_graph_add_value(graph, name, border));
    APN_TRY(apn_graph_add_node(graph, apn_op_find(type ? "Cast" : "Identity"), name, 1, 1, &node));

    node->inputs[0] = is_input ? *border : inner;
    node->outputs[0] = is_input ? inner : *border;
    apn_cast_params params = {type};
    return type ? apn_keep_params(graph, node, &params, sizeof params) : APUNN_OK;
}

apunn_status apn_graph_add_input(apn_graph *graph, int value, const apn_tensor *declared)
{
    assert(graph->output_count == 0 && declared->type != APUNN_TYPE_NONE);
    if (declared->type == APUNN_TYPE_FLOAT16) {
        APN_TRY(add_border(graph, value, true, APUNN_TYPE_FLOAT32, &value));
    }

    graph->values[value].tensor = *declared;
    graph->inputs[graph->input_count++] = value;
    return APUNN_OK;
}

/* Each output is written by a node, and is no other output. A value that has a type already is a
 * constant, an input or an earlier output. */
apunn_status apn_graph_add_output(apn_graph *graph, int value, const apn_tensor *declared)
{
    bool narrowed = declared->type == APUNN_TYPE_FLOAT16;
    if (narrowed || graph->values[value].tensor.type != APUNN_TYPE_NONE) {
        APN_TRY(
            add_border(graph, value, false, narrowed ? declared->type : APUNN_TYPE_NONE, &value));
    }

    graph->values[value].tensor = *declared;
    graph->values[value].tensor.type = declared->type ? declared->type : APUNN_TYPE_FLOAT32;
    graph->outputs[graph->output_count++] = value;
    return APUNN_OK;
}

apunn_status apn_graph_finish(apn_graph *graph)
{
    if (graph->output_count == 0) {
        return apn_fail(APUNN_ERROR_FORMAT, "the graph has no outputs");
    }

    APN_TRY(apn_graph_order(graph));
    for (int index = 0; index < graph->node_count; index++) {
        apn_node *node = &graph->nodes[index];
        if (node->op->parse && !node->params) {
            APN_TRY(apn_node_blame(node, node->op->parse(graph, node)));
        }
    }
    return APUNN_OK;
}
