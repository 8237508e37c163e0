/* The shapes of views at bind: for the model's Shape nodes, and to check what lowering assumed. */
#include "base/numbers.h"
#include "graph/lowering/lowering.h"

/* Each dimension is a constant times some of the image's batch, height and width. */
typedef struct formula {
    int rank;
    struct {
        int constant;
        unsigned roles;
    } dims[APN_MAX_RANK];
} formula;

/* That a Reshape to `target` turns `before` into `after`. */
typedef struct apn_assumption {
    const char *name;
    int image, target;
    bool allow_zero;
    bool is_checked;
    formula before, after;
    const struct apn_assumption *earlier;
} assumption;

/* An image's own dimensions are in the order of the roles. */
static const formula image_formula = {
    APN_ROLES,
    {{1, 1 << APN_ROLE_BATCH}, {1, 0}, {1, 1 << APN_ROLE_HEIGHT}, {1, 1 << APN_ROLE_WIDTH}},
};

static formula formula_of(const apn_image_view *view, int first, int end)
{
    formula result = {.rank = end - first};
    for (int axis = first; axis < end; axis++) {
        result.dims[axis - first].constant = apn_view_channels_between(view, axis, axis + 1);
        result.dims[axis - first].roles = apn_view_roles(view, 1U << axis) & ~APN_CHANNELS;
    }
    return result;
}

static void evaluate(const formula *shape, const int64_t sizes[APN_ROLES], int64_t *dims)
{
    for (int axis = 0; axis < shape->rank; axis++) {
        dims[axis] = shape->dims[axis].constant;
        for (int role = 0; role < APN_ROLES; role++) {
            dims[axis] *= shape->dims[axis].roles >> role & 1 ? sizes[role] : 1;
        }
    }
}

static apunn_status infer_shape(const apn_call *call)
{
    const formula *shape = call->node->params;
    *apn_output(call, 0) = (apn_tensor){.type = APUNN_TYPE_INT64, .rank = 1, .dims = {shape->rank}};
    return APUNN_OK;
}

static apunn_status run_shape(const apn_call *call)
{
    evaluate(call->node->params, apn_input(call, 0)->dims, apn_output(call, 0)->data);
    return APUNN_OK;
}

static const apn_op shape_op = {
    .name = "Shape",
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 1,
    .flags = APN_OP_READS_SHAPE,
    .infer = infer_shape,
    .run = run_shape,
};

/* The element counts are equal, so where all other dimensions agree, a -1 does too. */
static apunn_status check_reshape(const apn_call *call)
{
    const assumption *assumed = call->node->params;
    const apn_tensor *target = apn_input(call, 1);
    apn_tensor before = {.rank = assumed->before.rank};
    apn_tensor after = {.rank = assumed->after.rank};
    evaluate(&assumed->before, apn_input(call, 0)->data, before.dims);
    evaluate(&assumed->after, apn_input(call, 0)->data, after.dims);

    apn_tensor wanted = {.rank = (int)APN_MIN(apn_tensor_count(target), APN_MAX_RANK)};
    bool holds = apn_tensor_count(target) == (size_t)after.rank;
    for (int axis = 0; axis < wanted.rank; axis++) {
        int64_t size = apn_tensor_integer(target, (size_t)axis);
        wanted.dims[axis] = size == 0 && !assumed->allow_zero ? before.dims[axis] : size;
        holds &= size == -1 || wanted.dims[axis] == after.dims[axis];
    }

    if (!holds) {
        return apn_fail(APUNN_ERROR_SHAPE,
                        "cannot reshape %s to %s, as the layers after it need %s",
                        apn_shape_text(&before).text, apn_shape_text(&wanted).text,
                        apn_shape_text(&after).text);
    }
    return APUNN_OK;
}

static apunn_status run_nothing(const apn_call *call)
{
    (void)call;
    return APUNN_OK;
}

static const apn_op check_op = {
    .name = "Reshape",
    .min_inputs = 2,
    .max_inputs = 2,
    .shape_inputs = 1 << 0 | 1 << 1,
    .infer = check_reshape,
    .run = run_nothing,
};

static void add_shape(apn_edit *edit, const char *name, const formula *shape, int image, int output)
{
    apn_edit_add_node(edit, &(apn_node){.name = name,
                                        .op = &shape_op,
                                        .input_count = 1,
                                        .output_count = 1,
                                        .inputs = &image,
                                        .outputs = &output,
                                        .params = shape});
}

void apn_assume_reshape(apn_lowering *lowering, const apn_node *node, const apn_image_view *before,
                        apn_image_view *after)
{
    const apn_reshape_params *params = node->params;
    assumption *assumed = apn_edit_alloc(lowering->edit, 1, sizeof *assumed);
    if (assumed) {
        *assumed = (assumption){.name = node->name,
                                .image = before->image,
                                .target = node->inputs[1],
                                .allow_zero = params->allow_zero,
                                .before = formula_of(before, 0, before->rank),
                                .after = formula_of(after, 0, after->rank),
                                .earlier = before->assumption};
        after->assumption = assumed;
    }
}

void apn_check_assumptions(apn_lowering *lowering, const apn_image_view *view)
{
    apn_edit *edit = lowering->edit;
    for (const assumption *assumed = view->assumption; assumed && !assumed->is_checked;
         assumed = assumed->earlier) {
        ((assumption *)assumed)->is_checked = true;
        int inputs[] = {apn_edit_add_value(edit, assumed->name), assumed->target};
        add_shape(edit, assumed->name, &image_formula, assumed->image, inputs[0]);
        apn_edit_add_node(edit, &(apn_node){.name = assumed->name,
                                            .op = &check_op,
                                            .input_count = 2,
                                            .inputs = inputs,
                                            .params = assumed});
    }
}

static int clamp_axis(int64_t axis, int rank)
{
    int64_t resolved = axis < 0 ? axis + rank : axis;
    return (int)APN_CLAMP(resolved, 0, rank);
}

/* The dimensions of a shape that are the same at every size, and 0 for the others. They follow from
 * the layers' channels, never from the rehearsal, whose sizes may be made up. */
static const apn_tensor *fixed_dimensions(apn_edit *edit, const formula *shape)
{
    static const int64_t zeros[APN_ROLES];
    apn_tensor *tensor = apn_edit_scratch(edit, 1, sizeof *tensor);
    int64_t *dims = apn_edit_alloc(edit, APN_MAX_RANK, sizeof *dims);
    if (!tensor || !dims) {
        return NULL;
    }

    evaluate(shape, zeros, dims);
    *tensor =
        (apn_tensor){.type = APUNN_TYPE_INT64, .rank = 1, .dims = {shape->rank}, .data = dims};
    return tensor;
}

/* The dimensions that are 0, as bits. */
static unsigned open_dimensions(const apn_tensor *fixed)
{
    unsigned open = 0;
    for (int axis = 0; axis < fixed->dims[0]; axis++) {
        open |= (unsigned)(apn_tensor_integer(fixed, (size_t)axis) == 0) << axis;
    }
    return open;
}

/* An assumption about a view that no layer could read might refuse a size for nothing. And only a
 * conversion that runs checks the channels of a plain tensor, so those are not taken for fixed. */
bool apn_lower_shape(apn_lowering *lowering, const apn_node *node)
{
    apn_edit *edit = lowering->edit;
    const apn_image_view *view = &lowering->facts[node->inputs[0]].view;
    const apn_node *conversion =
        view->rank > 0 ? apn_edit_layer(edit, view->image, APN_LAYER_FROM_PLAIN) : NULL;
    apn_axis_form form;
    if (view->rank == 0 || (view->assumption && !apn_view_form(view, &form)) ||
        (conversion && conversion->inputs[0] == node->inputs[0])) {
        return false;
    }

    formula *shape = apn_edit_alloc(edit, 1, sizeof *shape);
    if (!shape) {
        return false;
    }
    int first = clamp_axis(apn_attribute_int(node, "start", 0), view->rank);
    int end = clamp_axis(apn_attribute_int(node, "end", view->rank), view->rank);
    *shape = formula_of(view, first, APN_MAX(first, end));

    const apn_tensor *fixed = conversion ? NULL : fixed_dimensions(edit, shape);
    lowering->facts[node->outputs[0]].fixed_dimensions = fixed;

    apn_check_assumptions(lowering, view);
    if (fixed && open_dimensions(fixed) == 0) {
        apn_edit_fix(edit, node->outputs[0], fixed);
    } else {
        add_shape(edit, node->name, shape, view->image, node->outputs[0]);
    }
    return true;
}

/* The elements of a shape of this length that a node takes, as bits; all bits if that is unknown.
 */
static unsigned elements_taken(const apn_lowering *lowering, const apn_node *node, int length)
{
    unsigned taken = 0;
    if (apn_node_is(node, "Gather") &&
        apn_constant_axes(lowering, node->inputs[1], length, &taken)) {
        return taken;
    }

    apn_slice_entry entries[APN_MAX_RANK];
    if (!apn_node_is(node, "Slice") || apn_slice_entries(lowering->edit, node, 1, entries) != 1) {
        return ~0U;
    }
    apn_slice_range range = apn_slice_clamp(length, entries->start, entries->end, entries->step);
    for (int64_t index = 0; index < range.count; index++) {
        taken |= 1U << (range.first + index * range.step);
    }
    return taken;
}

bool apn_fold_fixed_elements(apn_lowering *lowering, const apn_node *node)
{
    int shape = apn_node_input(node, 0);
    const apn_tensor *fixed = shape == APN_ABSENT ? NULL : lowering->facts[shape].fixed_dimensions;
    if (!fixed || open_dimensions(fixed) == 0) {
        return false;
    }

    /* The shape of a shape is a rank. */
    unsigned taken = node->op->flags & APN_OP_READS_SHAPE
                         ? 0
                         : elements_taken(lowering, node, (int)fixed->dims[0]);
    return (taken & open_dimensions(fixed)) == 0 && apn_fold_node(lowering->edit, node, fixed);
}
