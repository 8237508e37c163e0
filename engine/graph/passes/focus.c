/* Folds YOLO's "focus" into the convolution after it. That block stacks the four quarters of a
 * picture's pixels as channels, so a filter on them is one of twice the size on the picture. */
#include "graph/passes/passes.h"

enum { STEP = 2, QUARTERS = STEP * STEP, MOST_SLICES = 2, LARGEST_FILTER = 7 };

/* The pixels of `picture` whose coordinates have these remainders. */
typedef struct quarter {
    int picture;
    int start[2];
} quarter;

static bool add_slice(const apn_edit *edit, const apn_node *slice, quarter *found)
{
    apn_slice_entry entries[APN_MAX_RANK];
    int count = apn_slice_entries(edit, slice, 4, entries);

    for (const apn_slice_entry *entry = entries; entry < entries + count; entry++) {
        if (entry->axis < 2 || found->start[entry->axis - 2] != APN_ABSENT || entry->step != STEP ||
            entry->start < 0 || entry->start >= STEP || entry->end < INT32_MAX) {
            return false;
        }
        found->start[entry->axis - 2] = (int)entry->start;
    }
    found->picture = slice->inputs[0];
    return count > 0;
}

static bool find_quarter(const apn_edit *edit, int value, quarter *found)
{
    *found = (quarter){value, {APN_ABSENT, APN_ABSENT}};
    for (int slices = 0; slices < MOST_SLICES; slices++) {
        const apn_node *slice = apn_edit_producer(edit, found->picture);
        if (!slice || !apn_node_is(slice, "Slice") || !add_slice(edit, slice, found)) {
            return false;
        }
        if (found->start[APN_Y] != APN_ABSENT && found->start[APN_X] != APN_ABSENT) {
            return true;
        }
    }
    return false;
}

/* Whether the value stacks all four quarters of one picture, in any order. */
static bool find_quarters(const apn_edit *edit, int value, quarter quarters[QUARTERS])
{
    const apn_node *concat = apn_edit_producer(edit, value);
    if (!concat || !apn_node_is(concat, "Concat") || concat->input_count != QUARTERS) {
        return false;
    }

    unsigned seen = 0;
    for (int index = 0; index < QUARTERS; index++) {
        quarter *found = &quarters[index];
        if (!find_quarter(edit, concat->inputs[index], found) ||
            found->picture != quarters[0].picture) {
            return false;
        }
        seen |= 1U << (found->start[APN_Y] * STEP + found->start[APN_X]);
    }

    const apn_axis_params *params = concat->params;
    return seen == (1U << QUARTERS) - 1 && (params->axis == 1 || params->axis == -3);
}

static bool can_double(const apn_window_params *params, const apn_tensor *weights)
{
    const apn_window *window = &params->window;
    bool can = weights->rank == 4 && weights->dims[1] % QUARTERS == 0 && params->groups == 1 &&
               params->dimensions != 1 && window->padding == APN_PAD_EXPLICIT;

    for (int axis = APN_Y; can && axis <= APN_X; axis++) {
        can = window->dilation[axis] == 1 && window->stride[axis] == 1 &&
              weights->dims[2 + axis] <= LARGEST_FILTER &&
              window->pad_before[axis] <= LARGEST_FILTER &&
              window->pad_after[axis] <= LARGEST_FILTER;
    }
    return can;
}

/* From [output][quarter][channel][y][x] to [output][channel][y][start y][x][start x]. */
static void interleave(const apn_tensor *weights, const quarter *quarters, float *to)
{
    const float *from = weights->data;
    int64_t width = weights->dims[3];
    int64_t rows = weights->dims[1] / QUARTERS * weights->dims[2];

    for (int64_t output = 0; output < weights->dims[0]; output++, to += QUARTERS * rows * width) {
        for (const quarter *part = quarters; part < quarters + QUARTERS; part++) {
            for (int64_t at = 0; at < rows * width; at++) {
                int64_t row = at / width * STEP + part->start[APN_Y];
                to[(row * width + at % width) * STEP + part->start[APN_X]] = *from++;
            }
        }
    }
}

static void fold(apn_edit *edit, apn_node *conv)
{
    const apn_tensor *weights = apn_edit_floats(edit, conv->inputs[1]);
    quarter quarters[QUARTERS];
    if (!weights || edit->uses[conv->inputs[1]].readers != 1 ||
        !can_double(conv->params, weights) || !find_quarters(edit, conv->inputs[0], quarters)) {
        return;
    }

    apn_tensor doubled = *weights;
    doubled.data = apn_edit_alloc(edit, apn_tensor_count(weights), sizeof(float));
    apn_window_params *params = apn_edit_alloc(edit, 1, sizeof *params);
    if (!doubled.data || !params) {
        return;
    }

    interleave(weights, quarters, doubled.data);
    *params = *(const apn_window_params *)conv->params;
    params->window.even = true;
    doubled.dims[1] /= QUARTERS;
    for (int axis = APN_Y; axis <= APN_X; axis++) {
        doubled.dims[2 + axis] *= STEP;
        params->window.size[axis] *= STEP;
        params->window.stride[axis] = STEP;
        params->window.pad_before[axis] *= STEP;
        params->window.pad_after[axis] *= STEP;
    }

    apn_edit_fix(edit, conv->inputs[1], &doubled);
    conv->params = params;
    conv->inputs[0] = quarters[0].picture;
}

void apn_fold_focus(apn_edit *edit)
{
    apn_graph *graph = edit->graph;
    for (int index = 0; index < graph->node_count; index++) {
        if (apn_node_is(&graph->nodes[index], "Conv")) {
            fold(edit, &graph->nodes[index]);
        }
    }
}
