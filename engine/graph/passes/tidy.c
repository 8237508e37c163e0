/* Keeps a graph tidy around the passes: no dead nodes, an order of execution, and counted uses. */
#include "graph/passes/edit.h"

#include <assert.h>

typedef enum mark { DEAD, LIVE, PLACED } mark;

typedef struct tidying {
    apn_edit *edit;
    uint8_t *marks;  /* by node */
    int *next_input; /* by node: how far its inputs have been placed */
    int *stack;
    int depth;
} tidying;

/* The writer of a value that has not become a constant since, or APN_ABSENT. */
static int writer_of(const apn_edit *edit, int value)
{
    bool written = value != APN_ABSENT && !apn_edit_constant(edit, value);
    return written ? edit->uses[value].producer : APN_ABSENT;
}

static void revive(tidying *state, int node)
{
    if (node != APN_ABSENT && state->marks[node] == DEAD) {
        state->marks[node] = LIVE;
        state->stack[state->depth++] = node;
    }
}

static void mark_live(tidying *state)
{
    apn_graph *graph = state->edit->graph;
    for (int index = 0; index < graph->output_count; index++) {
        revive(state, writer_of(state->edit, graph->outputs[index]));
    }
    for (int index = 0; index < graph->node_count; index++) {
        if (graph->nodes[index].output_count == 0) {
            revive(state, index);
        }
    }

    while (state->depth > 0) {
        apn_node *node = &graph->nodes[state->stack[--state->depth]];
        apn_edit_follow(state->edit, node);
        for (int index = 0; index < node->input_count; index++) {
            revive(state, writer_of(state->edit, node->inputs[index]));
        }
    }
}

/* Places a node after all that it needs. Returns how many are placed now. */
static int place(tidying *state, int first, apn_node *placed, int count)
{
    state->marks[first] = PLACED;
    state->stack[state->depth++] = first;
    while (state->depth > 0) {
        int top = state->stack[state->depth - 1];
        const apn_node *node = &state->edit->graph->nodes[top];
        if (state->next_input[top] == node->input_count) {
            placed[count++] = *node;
            state->depth--;
            continue;
        }

        int writer = writer_of(state->edit, node->inputs[state->next_input[top]++]);
        assert(writer == APN_ABSENT || state->marks[writer] != DEAD);
        if (writer != APN_ABSENT && state->marks[writer] == LIVE) {
            state->marks[writer] = PLACED;
            state->stack[state->depth++] = writer;
        }
    }
    return count;
}

static void count_reads(apn_edit *edit, int reader)
{
    const apn_node *node = &edit->graph->nodes[reader];
    for (int index = 0; index < node->input_count; index++) {
        if (node->inputs[index] == APN_ABSENT) {
            continue;
        }

        apn_value_use *use = &edit->uses[node->inputs[index]];
        if (node->op->flags & APN_OP_READS_SHAPE) {
            use->shape_readers++;
        } else {
            use->readers++;
            use->reader = reader;
        }
    }
}

static void count_uses(apn_edit *edit)
{
    const apn_graph *graph = edit->graph;
    for (int value = 0; value < graph->value_count; value++) {
        edit->uses[value] =
            (apn_value_use){.producer = APN_ABSENT, .reader = APN_ABSENT, .successor = APN_ABSENT};
    }

    for (int index = 0; index < graph->node_count; index++) {
        const apn_node *node = &graph->nodes[index];
        count_reads(edit, index);
        for (int output = 0; output < node->output_count; output++) {
            if (node->outputs[output] != APN_ABSENT) {
                edit->uses[node->outputs[output]].producer = index;
            }
        }
    }

    for (int index = 0; index < graph->output_count; index++) {
        edit->uses[graph->outputs[index]].readers++;
        edit->uses[graph->outputs[index]].is_output = true;
    }
}

void apn_edit_tidy(apn_edit *edit)
{
    apn_graph *graph = edit->graph;
    apn_region_reset(&edit->scratch);
    size_t room = (size_t)graph->node_count + 1;
    tidying state = {.edit = edit};
    state.marks = apn_edit_scratch(edit, room, sizeof *state.marks);
    state.next_input = apn_edit_scratch(edit, room, sizeof *state.next_input);
    state.stack = apn_edit_scratch(edit, room, sizeof *state.stack);
    apn_node *placed = apn_edit_scratch(edit, room, sizeof *placed);
    if (!state.marks || !state.next_input || !state.stack || !placed) {
        return;
    }

    mark_live(&state);
    int count = 0;
    for (int index = 0; index < graph->node_count; index++) {
        if (state.marks[index] == LIVE) {
            count = place(&state, index, placed, count);
        }
    }

    for (int index = 0; index < count; index++) {
        graph->nodes[index] = placed[index];
    }
    graph->node_count = count;
    count_uses(edit);
    apn_region_reset(&edit->scratch);
}

void apn_edit_open(apn_edit *edit, apn_graph *graph)
{
    size_t room = (size_t)graph->value_count + 1;
    edit->graph = graph;
    edit->constants = apn_alloc_raw(room, sizeof *edit->constants);
    if (!apn_edit_try(edit, edit->constants ? APUNN_OK : APUNN_ERROR_MEMORY) ||
        !apn_edit_try(edit, apn_buffer_grow(&edit->use_storage, room, sizeof *edit->uses))) {
        return;
    }

    for (int value = 0; value < graph->value_count; value++) {
        edit->constants[value] = graph->values[value].tensor;
    }
    edit->uses = edit->use_storage.data;
    count_uses(edit);
    apn_edit_tidy(edit);
}

void apn_edit_reopen(apn_edit *edit)
{
    apn_free(edit->constants);
    apn_edit_open(edit, edit->graph);
}

apunn_status apn_edit_close(apn_edit *edit)
{
    apn_graph *graph = edit->graph;
    for (int value = 0; edit->status == APUNN_OK && value < graph->value_count; value++) {
        const apn_value_use *use = &edit->uses[value];
        graph->values[value].producer = use->producer;
        graph->values[value].last_reader = use->is_output ? graph->node_count : use->reader;
    }

    apn_free(edit->constants);
    apn_buffer_free(&edit->use_storage);
    apn_region_free(&edit->scratch);
    return edit->status;
}
