/* Orders the nodes depth first, so that a layer's reader comes next wherever it can. */
#include "graph/passes/passes.h"

#include <assert.h>

/* The nodes whose inputs are all there, most urgent first. Shape arithmetic is no part of a run,
 * and early checks give the clearest errors. A conversion to the plain layout should find its input
 * in the cache. Plain operators wait until no layer can run, so as to part no chain. */
enum { SHAPES, EXITS, LAYERS, OTHERS, STACKS };

typedef struct edge {
    int reader;
    int next; /* the edge to an earlier reader of the same node; 0: none */
} edge;

typedef struct scheduling {
    const apn_node *nodes;
    edge *edges;
    int *last_edge; /* by node */
    int *waiting;   /* by node: its inputs that are still to be written */
    int *below;     /* by node: the next on its stack */
    int top[STACKS];
} scheduling;

static void push(scheduling *state, int node)
{
    const apn_layer *layer = state->nodes[node].layer;
    int stack = state->nodes[node].phase < APN_PHASE_RUN ? SHAPES : OTHERS;
    if (layer) {
        stack = layer->kind == APN_LAYER_TO_PLAIN ? EXITS : LAYERS;
    }
    state->below[node] = state->top[stack];
    state->top[stack] = node;
}

static int pop(scheduling *state)
{
    for (int stack = 0; stack < STACKS; stack++) {
        int node = state->top[stack];
        if (node != APN_ABSENT) {
            state->top[stack] = state->below[node];
            return node;
        }
    }
    return APN_ABSENT;
}

static void link_readers(const apn_edit *edit, scheduling *state)
{
    int count = 0;
    for (int reader = 0; reader < edit->graph->node_count; reader++) {
        const apn_node *node = &state->nodes[reader];
        for (int index = 0; index < node->input_count; index++) {
            const apn_node *producer = apn_edit_producer(edit, node->inputs[index]);
            if (producer) {
                int *last = &state->last_edge[producer - state->nodes];
                state->edges[++count] = (edge){reader, *last};
                state->waiting[reader]++;
                *last = count;
            }
        }
    }
}

void apn_schedule(apn_edit *edit)
{
    apn_graph *graph = edit->graph;
    size_t edge_count = 1;
    for (int index = 0; index < graph->node_count; index++) {
        edge_count += (size_t)graph->nodes[index].input_count;
    }

    size_t room = (size_t)graph->node_count + 1;
    scheduling state = {.nodes = graph->nodes,
                        .top = {APN_ABSENT, APN_ABSENT, APN_ABSENT, APN_ABSENT}};
    state.edges = apn_edit_scratch(edit, edge_count, sizeof *state.edges);
    state.last_edge = apn_edit_scratch(edit, room, sizeof(int));
    state.waiting = apn_edit_scratch(edit, room, sizeof(int));
    state.below = apn_edit_scratch(edit, room, sizeof(int));
    apn_node *ordered = apn_edit_scratch(edit, room, sizeof *ordered);
    if (!state.edges || !state.last_edge || !state.waiting || !state.below || !ordered) {
        return;
    }

    link_readers(edit, &state);
    for (int index = graph->node_count - 1; index >= 0; index--) {
        if (state.waiting[index] == 0) {
            push(&state, index);
        }
    }

    int count = 0;
    for (int node = pop(&state); node != APN_ABSENT; node = pop(&state)) {
        ordered[count++] = graph->nodes[node];
        for (int at = state.last_edge[node]; at != 0; at = state.edges[at].next) {
            if (--state.waiting[state.edges[at].reader] == 0) {
                push(&state, state.edges[at].reader);
            }
        }
    }

    assert(count == graph->node_count); /* no pass has made a cycle */
    for (int index = 0; index < count; index++) {
        graph->nodes[index] = ordered[index];
        for (int output = 0; output < ordered[index].output_count; output++) {
            if (ordered[index].outputs[output] != APN_ABSENT) {
                edit->uses[ordered[index].outputs[output]].producer = index;
            }
        }
    }
}
