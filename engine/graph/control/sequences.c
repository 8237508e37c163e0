/* The one use of sequences that is taken: a SplitToSequence and SequenceAts at constant places, as
 * PyTorch writes split, chunk and unbind before it optimises. Each part becomes a Slice. */
#include "graph/builder.h"
#include "graph/ops/family.h"
#include "graph/passes/passes.h"

static apunn_status refuse(const apn_call *call)
{
    (void)call;
    return apn_fail(APUNN_ERROR_UNSUPPORTED,
                    "sequences are supported only as the parts of a split, at constant places");
}

const apn_op apn_sequence_ops[] = {
    {"SplitToSequence", 1, 2, 1, 0, 0, 0, apn_parse_axis, refuse, NULL},
    {"SequenceAt", 2, 2, 1, 0, 0, 0, NULL, refuse, NULL},
    {0},
};

/* `sizes` is one size for all parts, or a list, or NULL for sizes of 1. */
static bool find_part(const apn_tensor *sizes, int64_t position, int64_t *start, int64_t *end)
{
    if (!sizes || sizes->rank == 0) {
        int64_t size = sizes ? apn_tensor_integer(sizes, 0) : 1;
        bool fits = size > 0 && size <= INT32_MAX && position >= (sizes ? 0 : -INT32_MAX) &&
                    position <= INT32_MAX;
        *start = fits ? position * size : 0;
        *end = !fits || position == -1 ? INT64_MAX : *start + size;
        return fits;
    }

    int64_t count = (int64_t)APN_MIN(apn_tensor_count(sizes), APN_MANY);
    position += position < 0 ? count : 0;
    *start = *end = 0;
    for (int64_t i = 0; i <= position && i < count; i++) {
        int64_t size = apn_tensor_integer(sizes, (size_t)i);
        *start = *end;
        *end += APN_CLAMP(size, 0, APN_HUGE);
    }
    return position >= 0 && position < count;
}

static void slice_part(apn_edit *edit, apn_node part, apn_node split)
{
    int sizes = apn_node_input(&split, 1);
    const apn_tensor *position = apn_edit_constant(edit, part.inputs[1]);
    int64_t start, end;
    if (!position || apn_tensor_count(position) != 1 ||
        (sizes != APN_ABSENT && !apn_edit_constant(edit, sizes)) ||
        !find_part(apn_edit_constant(edit, sizes), apn_tensor_integer(position, 0), &start, &end)) {
        return;
    }

    apn_builder build = {.graph = edit->graph, .name = part.name};
    int64_t axis = ((const apn_axis_params *)split.params)->axis;
    int bounds[] = {apn_build_list(&build, &start, 1), apn_build_list(&build, &end, 1),
                    apn_build_list(&build, &axis, 1)};
    int slice = apn_build_node(&build, "Slice",
                               APN_INPUTS(split.inputs[0], bounds[0], bounds[1], bounds[2]));
    if (sizes == APN_ABSENT && apn_attribute_int(&split, "keepdims", 1) == 0) {
        apn_build_node(&build, "Squeeze", APN_INPUTS(slice, apn_build_list(&build, &axis, 1)));
    }
    apn_build_result(&build, part.outputs[0]);
    apn_edit_try(edit, build.status);
}

void apn_slice_sequences(apn_edit *edit)
{
    apn_graph *graph = edit->graph;
    for (int index = 0, count = graph->node_count; index < count; index++) {
        const apn_node *node = &graph->nodes[index];
        const apn_node *split =
            apn_node_is(node, "SequenceAt") ? apn_edit_producer(edit, node->inputs[0]) : NULL;
        if (split && apn_node_is(split, "SplitToSequence")) {
            slice_part(edit, *node, *split);
        }
    }
}
