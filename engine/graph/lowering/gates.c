/* Recognises SiLU, hard-swish, Mish and GELU where an exporter has spelled them out. Each is a
 * value times a function of itself, with constants strewn in any order. */
#include "graph/lowering/lowering.h"

#include <math.h>

enum { MAX_STEPS = 4 };

/* scale * value + shift. */
typedef struct affine {
    int value;
    double scale, shift;
    int rank; /* the highest of the constants, which must not add axes */
} affine;

/* Looks through one operation with a scalar constant. */
static bool step_back(const apn_lowering *lowering, affine *term, bool may_shift)
{
    const apn_node *node = apn_source_of(lowering, term->value);
    float constant = 0;
    if (!node || node->input_count != 2) {
        return false;
    }
    int side = apn_edit_scalar(lowering->edit, node->inputs[1], &constant);
    if (!side && !apn_edit_scalar(lowering->edit, node->inputs[0], &constant)) {
        return false;
    }

    if (apn_node_is(node, "Mul") && isnormal(constant)) {
        term->scale *= constant;
    } else if (apn_node_is(node, "Div") && side == 1 && isnormal(constant)) {
        term->scale /= constant;
    } else if (apn_node_is(node, "Add") && may_shift) {
        term->shift += term->scale * constant;
    } else {
        return false;
    }

    int rank = apn_edit_constant(lowering->edit, node->inputs[side])->rank;
    term->rank = rank > term->rank ? rank : term->rank;
    term->value = node->inputs[!side];
    return true;
}

/* Writes a value in terms of an earlier one, going no further back than `goal`. */
static affine unwind(const apn_lowering *lowering, int value, int goal, bool may_shift)
{
    affine term = {.value = value, .scale = 1};
    int steps = 0;
    while (term.value != goal && steps < MAX_STEPS && step_back(lowering, &term, may_shift)) {
        steps++;
    }
    return term;
}

static bool is_near(double value, double expected)
{
    return fabs(value - expected) <= 2e-6 * fabs(expected);
}

/* x * gate = after * activation(before * x). */
typedef struct match {
    const char *name;
    apn_activation activation;
    double before, after;
} match;

static bool match_hard_swish(const apn_edit *edit, const apn_node *function, const affine *inner,
                             match *found)
{
    double alpha = inner->scale;
    double beta = inner->shift;
    double height = 1;
    apn_activation clamp;
    if (apn_node_is(function, "HardSigmoid")) {
        const apn_unary_params *params = function->params;
        alpha *= params->alpha;
        beta = beta * params->alpha + params->beta;
    } else if (apn_clamp_of(edit, function, &clamp) && clamp.alpha == 0 && isnormal(clamp.beta)) {
        height = clamp.beta;
    } else {
        return false;
    }

    apn_activation activation = {.kind = APN_ACTIVATION_HARD_SWISH,
                                 .alpha = (float)(alpha / height),
                                 .beta = (float)(beta / height)};
    *found = (match){"HardSwish", activation, 1, height};
    return true;
}

/* The gate is function(inner) + offset. */
static bool match_function(const apn_edit *edit, const apn_node *function, const affine *inner,
                           double offset, match *found)
{
    if (offset == 0 && match_hard_swish(edit, function, inner, found)) {
        return true;
    }

    double scale = inner->scale;
    if (offset == 0 && apn_node_is(function, "Sigmoid")) {
        *found = (match){"SiLU", {.kind = APN_ACTIVATION_SILU}, scale, 1 / scale};
    } else if (offset == 0 && apn_node_is(function, "Softplus")) {
        *found = (match){"Mish", {.kind = APN_ACTIVATION_MISH}, scale, 1 / scale};
    } else if (is_near(offset, 1) && apn_node_is(function, "Erf")) {
        scale = is_near(scale, M_SQRT1_2) ? 1 : scale * M_SQRT2;
        *found = (match){"Gelu", {.kind = APN_ACTIVATION_GELU}, scale, 2 / scale};
    } else {
        return false;
    }
    return inner->shift == 0;
}

static bool match_gate(const apn_lowering *lowering, affine *factor, int gate, match *found)
{
    affine outer = unwind(lowering, gate, APN_ABSENT, true);
    const apn_node *function = apn_source_of(lowering, outer.value);
    bool in_tanh = function && apn_node_is(function, "Tanh");
    function = in_tanh ? apn_source_of(lowering, function->inputs[0]) : function;
    if (!function || apn_node_input(function, 0) == APN_ABSENT ||
        in_tanh != apn_node_is(function, "Softplus")) {
        return false;
    }

    affine inner = unwind(lowering, function->inputs[0], factor->value, true);
    if (inner.value != factor->value ||
        !match_function(lowering->edit, function, &inner, outer.shift / outer.scale, found)) {
        return false;
    }

    found->after *= factor->scale * outer.scale;
    factor->rank = outer.rank > factor->rank ? outer.rank : factor->rank;
    factor->rank = inner.rank > factor->rank ? inner.rank : factor->rank;
    return isnormal((float)found->before) && isnormal((float)found->after);
}

static bool add_match(apn_lowering *lowering, const apn_node *node, const affine *factor,
                      const match *found)
{
    apn_image_view view;
    apn_axis_form form;
    if (!apn_find_form(lowering, factor->value, &view, &form) || factor->rank > view.rank) {
        return false;
    }

    apn_layer gated = {.kind = APN_LAYER_SCALE, .op = found->name, .activation = found->activation};
    if (found->before != 1) {
        gated.weights = apn_fill_channels(lowering, view.channels, (float)found->before);
    }
    if (found->after == 1) {
        return apn_lower_pointwise(lowering, node, &gated, factor->value, &view, &form);
    }

    apn_layer scaled = {.kind = APN_LAYER_SCALE,
                        .weights = apn_fill_channels(lowering, view.channels, (float)found->after)};
    view.image = apn_add_unary_layer(lowering, node, &gated, factor->value, &view);
    return apn_lower_pointwise(lowering, node, &scaled, factor->value, &view, &form);
}

bool apn_lower_gate(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    for (int side = 0; side < 2; side++) {
        int operand = node->inputs[side];
        const int goals[] = {operand, APN_ABSENT};
        for (int attempt = 0; attempt < 2; attempt++) {
            affine factor = unwind(lowering, operand, goals[attempt], false);
            match found;
            if (match_gate(lowering, &factor, node->inputs[!side], &found)) {
                return add_match(lowering, node, &factor, &found);
            }
        }
    }
    return false;
}
