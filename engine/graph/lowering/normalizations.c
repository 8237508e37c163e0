/* Lowers layer normalisation across channels, as one operator or as older exporters spell it out.
 * Its factors and bias become a SCALE layer, which the convolution after it then takes in. */
#include "graph/lowering/lowering.h"

/* The value's view, if these axes hold its channels and nothing else. */
static bool find_across_channels(const apn_lowering *lowering, int value, unsigned axes,
                                 apn_image_view *view, apn_axis_form *form)
{
    return apn_find_form(lowering, value, view, form) &&
           apn_view_roles(view, axes) == APN_CHANNELS &&
           !(apn_view_roles(view, ~axes) & APN_CHANNELS);
}

bool apn_lower_layer_norm(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    const apn_normalization_params *params = node->params;
    int input = node->inputs[0];
    apn_image_view view;
    apn_axis_form form;
    int axis = 0;
    if (!apn_find_view(lowering, input, &view) ||
        apn_axis_resolve(params->axis, view.rank, &axis) != APUNN_OK ||
        !find_across_channels(lowering, input, ~0U << axis, &view, &form)) {
        return false;
    }

    int bias = apn_node_input(node, 2);
    apn_layer scale = {
        .kind = APN_LAYER_SCALE,
        .weights = apn_per_channel(lowering, node->inputs[1], &form, view.channels, APN_ABSENT),
        .bias = apn_per_channel(lowering, bias, &form, view.channels, APN_ABSENT)};
    if (!scale.weights || (bias != APN_ABSENT && !scale.bias)) {
        return false;
    }

    apn_layer norm = {.kind = APN_LAYER_NORM, .epsilon = params->epsilon};
    view.image = apn_add_unary_layer(lowering, node, &norm, input, &view);
    return apn_lower_pointwise(lowering, node, &scale, input, &view, &form);
}

static const apn_node *source_named(const apn_lowering *lowering, int value, const char *name)
{
    const apn_node *node = apn_source_of(lowering, value);
    return node && apn_node_is(node, name) ? node : NULL;
}

/* What a value is the mean of, across the given axes, which it keeps; or APN_ABSENT. */
static int averaged_in(const apn_lowering *lowering, int value, int rank, unsigned *axes)
{
    const apn_node *mean = source_named(lowering, value, "ReduceMean");
    bool is_mean = mean && ((const apn_reduce_params *)mean->params)->keep_dims &&
                   apn_constant_axes(lowering, apn_node_input(mean, 1), rank, axes);
    return is_mean ? mean->inputs[0] : APN_ABSENT;
}

static bool is_square_of(const apn_lowering *lowering, int value, int base)
{
    const apn_node *power = source_named(lowering, value, "Pow");
    const apn_node *product = source_named(lowering, value, "Mul");
    const apn_tensor *exponent = power ? apn_edit_constant(lowering->edit, power->inputs[1]) : NULL;

    if (exponent) {
        return power->inputs[0] == base && exponent->rank <= 1 && apn_tensor_count(exponent) == 1 &&
               apn_tensor_real(exponent, 0) == 2;
    }
    return product && product->inputs[0] == base && product->inputs[1] == base;
}

/* What a value is the difference of from its own mean; or APN_ABSENT. */
static int centred_in(const apn_lowering *lowering, int value, int rank, unsigned *axes)
{
    const apn_node *difference = source_named(lowering, value, "Sub");
    bool is_centred =
        difference && !difference->params &&
        averaged_in(lowering, difference->inputs[1], rank, axes) == difference->inputs[0];
    return is_centred ? difference->inputs[0] : APN_ABSENT;
}

/* centred / sqrt(mean(centred^2) + epsilon), where centred = x - mean(x). */
bool apn_lower_spelled_norm(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    int rank = lowering->facts[node->inputs[0]].view.rank;
    const apn_node *root = source_named(lowering, node->inputs[1], "Sqrt");
    const apn_node *sum = root ? source_named(lowering, root->inputs[0], "Add") : NULL;
    apn_layer norm = {.kind = APN_LAYER_NORM, .op = "LayerNormalization"};
    if (rank == 0 || node->params || !sum ||
        !apn_edit_scalar(lowering->edit, sum->inputs[1], &norm.epsilon) ||
        apn_edit_constant(lowering->edit, sum->inputs[1])->rank > rank) {
        return false;
    }

    unsigned axes = 0;
    unsigned variance_axes = 0;
    int input = centred_in(lowering, node->inputs[0], rank, &axes);
    int squares = averaged_in(lowering, sum->inputs[0], rank, &variance_axes);
    apn_image_view view;
    apn_axis_form form;
    return input != APN_ABSENT && axes == variance_axes &&
           is_square_of(lowering, squares, node->inputs[0]) &&
           find_across_channels(lowering, input, axes, &view, &form) &&
           apn_lower_pointwise(lowering, node, &norm, input, &view, &form);
}

/* It stays plain, but its factors fix its channels, so the operators after it can be layers. */
bool apn_lower_instance_norm(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    const apn_tensor *factors = apn_edit_floats(lowering->edit, node->inputs[1]);
    int rank = lowering->facts[node->inputs[0]].view.rank;
    apn_axis_form form = apn_form_standard(4, false);

    if (factors && rank == 4 && apn_view_fits(&lowering->facts[node->inputs[0]].view, &form) &&
        apn_tensor_count(factors) <= APN_MAX_CHANNELS) {
        lowering->facts[node->outputs[0]].hint =
            (apn_hint){.axis = 1 - rank, .channels = (int)apn_tensor_count(factors)};
    }
    return false;
}
