/* Fits a recipe's tile and work-groups to what the device's compiler reports of its programs. */
#include "opencl/recipe.h"

#include <assert.h>

static bool take_next_tile(apn_style *style, apn_tuned tuned)
{
    bool exists = apn_tile_choice(style, tuned, style->tiles[tuned] + 1) != NULL;
    style->tiles[tuned] += exists;
    return exists;
}

/* A GPU that cannot hold even one wavefront of a program has very few registers. V3D is one, and
 * its driver reports no spills, so the smallest tiles are the only safe ones. */
static void shrink_groups(apn_style *style, size_t largest)
{
    while ((size_t)style->patch > largest) {
        style->patch /= 2;
    }
    while ((size_t)style->local > largest) {
        style->local /= 2;
        for (apn_tuned tuned = 0; tuned < APN_TUNED_POOL && !style->serial; tuned++) {
            while (take_next_tile(style, tuned)) {
            }
        }
    }
}

static bool is_short_of_registers(const apn_style *style, const apn_footprint *footprint)
{
    return footprint->spilled_bytes > 0 || footprint->lanes < (size_t)style->least_lanes;
}

/* Stops at the first program that makes it change the style. */
static apunn_status examine_programs(const apn_examiner *examiner, apn_recipe *recipe,
                                     apn_style *style, apn_fit *fit, bool *changed)
{
    *fit = APN_FIT_WELL;
    *changed = false;

    for (apn_form form = 0; form < APN_FORM_COUNT && !*changed; form++) {
        apn_variant *variant = &recipe->variants[form];
        variant->local = examiner->main_only && form != APN_FORM_MAIN ? 0 : variant->local;
        if (!variant->local) {
            continue;
        }

        apn_footprint footprint;
        APN_TRY(examiner->examine(examiner->user, variant, &footprint));
        assert(footprint.largest_group > 0);

        if (footprint.largest_group < (size_t)variant->local) {
            shrink_groups(style, footprint.largest_group);
            *changed = true;
        } else if (is_short_of_registers(style, &footprint)) {
            *fit = APN_FIT_TIGHT;
            *changed = take_next_tile(style, recipe->tuned);
        }
    }
    return APUNN_OK;
}

apunn_status apn_recipe_fit(const apn_examiner *examiner, const apn_sequence *sequence,
                            apn_style *style, apn_recipe *recipe, apn_fit *fit)
{
    for (bool changed = true; changed;) {
        if (!apn_recipe_make(style, sequence, recipe)) {
            *fit = APN_FIT_NONE;
            return APUNN_OK;
        }
        APN_TRY(examine_programs(examiner, recipe, style, fit, &changed));
    }

    /* Fusing saves memory traffic, which spills would bring back. */
    if (*fit == APN_FIT_TIGHT && recipe->family == APN_FAMILY_FUSED) {
        *fit = APN_FIT_NONE;
    }
    return APUNN_OK;
}

apunn_status apn_style_fit(const apn_examiner *examiner, apn_style *style)
{
    /* The input channels, groups and filter size of a layer that takes each kind of tile. */
    static const int shapes[APN_TUNED_POOL][3] = {[APN_TUNED_DENSE] = {64, 1, 3},
                                                  [APN_TUNED_POINTWISE] = {64, 1, 1},
                                                  [APN_TUNED_STEM] = {3, 1, 3},
                                                  [APN_TUNED_DEPTHWISE] = {64, 64, 3}};

    for (apn_tuned tuned = 0; tuned < APN_TUNED_POOL && !style->serial; tuned++) {
        const int *shape = shapes[tuned];
        const apn_layer layer = {
            .kind = APN_LAYER_CONV,
            .input_count = 1,
            .input_channels = {shape[0]},
            .channels = 64,
            .groups = shape[1],
            .window = {.size = {shape[2], shape[2]}, .stride = {1, 1}, .dilation = {1, 1}}};
        const apn_sequence sequence = apn_lone_layer(&layer, NULL);
        apn_recipe recipe;
        apn_fit fit;
        APN_TRY(apn_recipe_fit(examiner, &sequence, style, &recipe, &fit));

        /* No program needs more registers than the dense default. */
        if (style->tiles[APN_TUNED_DENSE] == 0) {
            break;
        }
    }
    return APUNN_OK;
}
