/* Which sequences of layers one kernel computes, and how a fused one is divided into work-groups.
 */
#include "opencl/recipe.h"

#include "base/numbers.h"

#include <assert.h>
#include <math.h>
#include <string.h>

/* ---- Patterns ---- */

static bool is_fusable_pointwise(const apn_style *style, const apn_layer *layer)
{
    return style->patch >= APN_WAVEFRONT && apn_is_pointwise(layer) && layer->groups == 1 &&
           !layer->whole_input && !apn_uses_clblast(style, layer);
}

static bool is_fusable_depthwise(const apn_layer *layer)
{
    return apn_is_depthwise(layer) && layer->input_count == 1;
}

/* Starts a fused recipe from the two convolutions' own. Its tile is as wide as the style's
 * pointwise one, so that it shares the packed weights of the layers by themselves. */
static bool join(const apn_style *style, const apn_layer *const *layers, apn_source source,
                 apn_recipe *recipe)
{
    apn_recipe first;
    if (!apn_layer_recipe(style, layers[0], &first) ||
        !apn_layer_recipe(style, layers[1], recipe)) {
        return false;
    }

    bool pointwise_first = source == APN_SOURCE_POINTWISE_DEPTHWISE;
    int width = apn_chosen_tile(style, APN_TUNED_POINTWISE)->channels;
    apn_packing *packings = recipe->packings;
    packings[1] = first.packings[0];
    apn_packing *pointwise = &packings[pointwise_first];
    *pointwise = apn_packing_for(pointwise->layer, APN_FILTER_BY_TILES, width);

    size_t constants = pointwise->count + (pointwise_first ? packings[0].count : 0);
    memset(recipe->variants, 0, sizeof recipe->variants);
    recipe->variants[APN_FORM_MAIN] = (apn_variant){
        .source = source,
        .local = pointwise_first ? style->patch : style->local,
        .pixels = 1,
        .channels = width,
        .constant = constants <= style->constant_bytes / sizeof(float),
    };
    if (pointwise_first && style->patch > style->local) {
        recipe->variants[APN_FORM_THIN] = recipe->variants[APN_FORM_MAIN];
        recipe->variants[APN_FORM_THIN].local = style->local;
    }
    recipe->name = pointwise_first ? "pointwise+depthwise" : "depthwise+pointwise";
    recipe->family = APN_FAMILY_FUSED;
    recipe->tuned = APN_TUNED_POINTWISE;
    recipe->packing_count = 2;

    apn_arguments *arguments = &recipe->arguments;
    arguments->window = pointwise_first ? arguments->window : first.arguments.window;
    arguments->depth = pointwise->depth;
    arguments->constants = packings[0].at;
    arguments->first_constants = packings[1].at;
    arguments->first_activation = first.arguments.activation;
    arguments->first_rounding = apn_rounding_of(layers[0], true);
    return pointwise->count < (size_t)1 << 29;
}

static bool add_pooling(const apn_style *style, const apn_layer *depthwise, const apn_layer *layer,
                        apn_recipe *recipe)
{
    apn_recipe pooling;
    if (layer->kind != APN_LAYER_POOL || layer->window.dilation[APN_Y] != 1 ||
        layer->window.dilation[APN_X] != 1 || !apn_layer_recipe(style, layer, &pooling)) {
        return false;
    }

    recipe->variants[APN_FORM_MAIN].pooled = recipe->variants[APN_FORM_THIN].pooled = 1;
    recipe->name = "pointwise+depthwise+pool";
    recipe->arguments.pooling = pooling.arguments.window;
    recipe->arguments.mode = pooling.arguments.mode;

    /* Rounding the largest is the same as taking the largest of the rounded, and less work. */
    bool store_rounds =
        layer->pool.kind == APN_POOL_MAX && apn_same_format(depthwise->format, layer->format);
    recipe->arguments.rounding = apn_rounding_of(depthwise, !store_rounds);
    return true;
}

/* The sum's recipe has the activation and the constants; only the program differs. */
static bool resize_into_sum(const apn_style *style, const apn_layer *resize, const apn_layer *sum,
                            apn_recipe *recipe)
{
    if (sum->kind != APN_LAYER_BINARY || sum->binary != APN_BINARY_ADD ||
        sum->input_channels[0] != sum->input_channels[1] || !apn_layer_recipe(style, sum, recipe)) {
        return false;
    }

    recipe->variants[APN_FORM_MAIN].source = APN_SOURCE_RESIZE;
    recipe->name = "resize+add";
    recipe->arguments.first_rounding = apn_rounding_of(resize, true);
    return true;
}

static bool match(const apn_style *style, const apn_layer *const *layers, int count,
                  apn_recipe *recipe)
{
    if (count == 1) {
        return apn_layer_recipe(style, layers[0], recipe);
    }
    if (layers[0]->kind == APN_LAYER_RESIZE) {
        return count == 2 && resize_into_sum(style, layers[0], layers[1], recipe);
    }
    if (is_fusable_depthwise(layers[0])) {
        return count == 2 && is_fusable_pointwise(style, layers[1]) &&
               join(style, layers, APN_SOURCE_DEPTHWISE_POINTWISE, recipe);
    }
    return is_fusable_pointwise(style, layers[0]) && layers[0]->input_count == 1 &&
           is_fusable_depthwise(layers[1]) &&
           join(style, layers, APN_SOURCE_POINTWISE_DEPTHWISE, recipe) &&
           (count == 2 || add_pooling(style, layers[1], layers[2], recipe));
}

/* Whether it is a conversion whose output, or else whose input, is floats. */
static bool converts(const apn_layer *layer, bool to_floats)
{
    const apn_number_format *side = to_floats ? &layer->format : &layer->input_formats[0];
    return layer->kind == APN_LAYER_CONVERT && side->element == APN_FLOAT32;
}

bool apn_recipe_make(const apn_style *style, const apn_sequence *sequence, apn_recipe *recipe)
{
    assert(sequence->count >= 1 && sequence->count <= APN_LONGEST_SEQUENCE);
    const apn_layer *const *layers = sequence->layers;
    int first = sequence->count > 1 && converts(layers[0], true);
    int last = sequence->count - 1;
    last -= last > first && converts(layers[last], false);
    if (!match(style, layers + first, last - first + 1, recipe)) {
        return false;
    }

    recipe->first = first;
    recipe->last = last;
    recipe->swapped = first > 0 && sequence->carried[first] > 0;

    /* CLBlast takes only floats, and a gather's inputs cannot be put in another order. */
    bool peeled = first > 0 || last < sequence->count - 1;
    bool lone_conversion = layers[first]->kind == APN_LAYER_CONVERT;
    if ((peeled && (recipe->clblast || lone_conversion)) ||
        (first > 0 && layers[first]->kind == APN_LAYER_CHANNELS)) {
        return false;
    }

    bool narrow = style->half || peeled || lone_conversion;
    for (int index = first; index <= last; index++) {
        narrow |= apn_has_bytes(layers[index]);
    }
    for (apn_form form = 0; form < APN_FORM_COUNT; form++) {
        recipe->variants[form].narrow = narrow;
    }

    /* A fused convolution must get the other's output as its input, and not as its residual. */
    return recipe->family != APN_FAMILY_FUSED || sequence->carried[first + 1] == 0;
}

/* ---- Blocks ---- */

enum { POINTWISE, DEPTHWISE, POOLING, STAGES };

/* The layers of pointwise_depthwise.cl along one axis. Without pooling, the last is a copy. */
typedef struct stages {
    int length[STAGES];                 /* of each layer's output */
    int window[STAGES], stride[STAGES]; /* by which it reads the one before */
} stages;

static stages stages_along(const apn_recipe *recipe, const apn_sequence *sequence, int axis)
{
    stages along;
    for (int stage = 0; stage < STAGES; stage++) {
        int index = APN_MIN(recipe->first + stage, recipe->last);
        const apn_window *window = &sequence->layers[index]->window;
        const apn_extent *output = &sequence->geometries[index]->output;
        bool real = index == recipe->first + stage;

        along.length[stage] = axis == APN_Y ? output->height : output->width;
        along.window[stage] = real ? (int)apn_window_length(window, axis) : 1;
        along.stride[stage] = real ? window->stride[axis] : 1;
    }
    return along;
}

/* The most pixels of a stage that so many of the next one cover. */
static int covered(const stages *along, int stage, int next)
{
    int64_t length = (int64_t)(next - 1) * along->stride[stage + 1] + along->window[stage + 1];
    return (int)APN_MIN(length, along->length[stage]);
}

/* The longest block for which no stage has more than `room` pixels; it may be 0. */
static int longest_block(const stages *along, int room)
{
    int length = room;
    for (int stage = 0; stage + 1 < STAGES; stage++) {
        int spare = length - along->window[stage + 1];
        if (length >= along->length[stage]) {
            length = room;
        } else {
            length = spare < 0 ? 0 : spare / along->stride[stage + 1] + 1;
        }
    }
    return length;
}

/* Divides `total` outputs into even blocks, and gives each stage's mean and greatest length. */
typedef struct axis_blocks {
    int size, count;
    double mean[STAGES];
    int widest;
} axis_blocks;

static axis_blocks divide_axis(const stages *along, int total, int room)
{
    int longest = longest_block(along, room);
    if (longest == 0) {
        return (axis_blocks){0};
    }

    axis_blocks blocks = {.count = APN_DIVIDE_UP(total, longest)};
    blocks.size = blocks.widest = APN_DIVIDE_UP(total, blocks.count);
    blocks.mean[POOLING] = (double)total / blocks.count;

    for (int stage = POOLING - 1, length = blocks.size; stage >= 0; stage--) {
        double span =
            (blocks.mean[stage + 1] - 1) * along->stride[stage + 1] + along->window[stage + 1];
        length = covered(along, stage, length);
        blocks.widest = APN_MAX(blocks.widest, length);
        blocks.mean[stage] = fmin(span, length);
    }
    assert(blocks.widest <= room);
    return blocks;
}

/* A stage costs whole wavefronts. The allowances are for addressing and local memory. */
static double block_operations(const apn_recipe *recipe, const axis_blocks *down,
                               const axis_blocks *across)
{
    const apn_arguments *arguments = &recipe->arguments;
    const double each[STAGES] = {
        2.0 * arguments->depth + 8,
        2.5 * arguments->window.size.y * arguments->window.size.x + 4,
        1.5 * arguments->pooling.size.y * arguments->pooling.size.x + 8,
    };

    double operations = 0;
    for (int stage = 0; stage < STAGES; stage++) {
        double waves = ceil(down->mean[stage] * across->mean[stage] / recipe->lanes);
        operations += waves * recipe->lanes * each[stage];
    }
    return operations * down->count * across->count;
}

apn_blocks apn_recipe_blocks(const apn_recipe *recipe, apn_form form, const apn_sequence *sequence,
                             int rows)
{
    static const int patch_widths[] = {8, 12, 16, 21, 32};
    const apn_variant *variant = &recipe->variants[form];
    assert(variant->source == APN_SOURCE_POINTWISE_DEPTHWISE && rows > 0);

    const stages vertical = stages_along(recipe, sequence, APN_Y);
    const stages horizontal = stages_along(recipe, sequence, APN_X);
    apn_blocks best = {.operations = INFINITY};

    for (size_t index = 0; index < APN_COUNT(patch_widths); index++) {
        axis_blocks across =
            divide_axis(&horizontal, horizontal.length[POOLING], patch_widths[index]);
        axis_blocks down =
            across.count ? divide_axis(&vertical, rows, variant->local / across.widest) : across;
        double operations = down.count ? block_operations(recipe, &down, &across) : INFINITY;
        if (operations < best.operations) {
            best = (apn_blocks){{down.size, across.size}, {down.count, across.count}, operations};
        }
    }
    return best;
}
