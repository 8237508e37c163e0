/* The parts of the GPU backend that need no device: division by multiplying, choosing, fusing
 * and fitting. */
#include "opencl/recipe.h"

#include "base/numbers.h"

#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void check_divisor(int divisor)
{
    apn_divider by = apn_divider_for(divisor);
    int last_multiple = INT_MAX - INT_MAX % divisor;
    const int numbers[] = {0, divisor - 1, divisor, last_multiple - 1, last_multiple, INT_MAX};

    for (size_t index = 0; index < sizeof numbers / sizeof *numbers; index++) {
        uint32_t scaled = (uint32_t)((uint64_t)numbers[index] * by.multiplier >> 31);
        assert_int_equal(scaled >> by.shift, numbers[index] / divisor);
    }
}

static void a_divider_is_exact_up_to_the_largest_int(void **state)
{
    (void)state;
    for (int divisor = 1; divisor < 70000; divisor++) {
        check_divisor(divisor);
    }
    for (int bit = 17; bit < 31; bit++) {
        check_divisor((1 << bit) - 1);
        check_divisor(1 << bit);
        check_divisor((1 << bit) + 1);
    }
}

static const char *pointwise_kernel(apn_layer_kind kind, int images, int side)
{
    apn_layer layer = {.kind = kind,
                       .input_count = 1,
                       .input_channels = {64},
                       .channels = 64,
                       .groups = 1,
                       .window = {{1, 1}, {1, 1}, {1, 1}}};
    apn_extent extent = {images, side, side, 64};
    apn_geometry geometry = {.input = {extent}, .output = extent};
    const apn_sequence sequence = apn_lone_layer(&layer, &geometry);
    apn_choice choice;

    if (!apn_gpu_backend.choose(NULL, &sequence, &choice)) {
        return "none";
    }
    assert_true(choice.operations >= 2.0 * images * side * side * 64 * 64);
    return choice.kernel;
}

static void the_size_picks_among_a_layers_programs(void **state)
{
    (void)state;
    assert_string_equal(pointwise_kernel(APN_LAYER_CONV, 1, 1), "connected");
    assert_string_equal(pointwise_kernel(APN_LAYER_CONV, 1, 7), "pointwise thin");
    assert_string_equal(pointwise_kernel(APN_LAYER_CONV, 1, 56), "pointwise 2x16");
    assert_string_equal(pointwise_kernel(APN_LAYER_CONV, 128, 1), "pointwise 2x16");
}

static void what_kernels_cannot_address_stays_on_the_cpu(void **state)
{
    (void)state;
    assert_string_equal(pointwise_kernel(APN_LAYER_CONV, 1, 4096), "none");
    assert_string_equal(pointwise_kernel(APN_LAYER_CONV, INT_MAX, 56), "none");
    assert_string_equal(pointwise_kernel(APN_LAYER_TO_PLAIN, 1, 56), "none");
}

static void so_does_a_window_that_reaches_too_far(void **state)
{
    (void)state;
    apn_layer layer = {.kind = APN_LAYER_POOL,
                       .input_count = 1,
                       .input_channels = {64},
                       .channels = 64,
                       .window = {{1, 1}, {2, 1}, {1, 1}}};
    apn_geometry geometry = {
        .input = {{1, 1, 56, 64}}, .output = {1, 2, 56, 64}, .pad_before = {2}};
    const apn_sequence sequence = apn_lone_layer(&layer, &geometry);
    apn_choice choice;
    assert_true(apn_gpu_backend.choose(NULL, &sequence, &choice));

    layer.window.stride[APN_Y] = geometry.pad_before[APN_Y] = 1 << 20;
    assert_false(apn_gpu_backend.choose(NULL, &sequence, &choice));
}

/* ---- Sequences ---- */

static apn_layer convolution(int size, int groups)
{
    return (apn_layer){.kind = APN_LAYER_CONV,
                       .input_count = 1,
                       .input_channels = {64},
                       .channels = 64,
                       .groups = groups,
                       .window = {{size, size}, {1, 1}, {1, 1}}};
}

static const char *fused_kernel(const apn_style *style, apn_sequence sequence)
{
    apn_recipe recipe;
    return apn_recipe_make(style, &sequence, &recipe) ? recipe.name : "none";
}

static void only_the_patterns_are_fused(void **state)
{
    (void)state;
    const apn_layer pointwise = convolution(1, 1);
    const apn_layer depthwise = convolution(3, 64);
    const apn_layer grouped = convolution(1, 2);
    apn_layer residual = pointwise;
    residual.input_count = 2;
    const apn_style gpu = apn_usual_style();
    const apn_style serial = apn_style_within(true, 4096, 1 << 20, 1 << 20);
    const apn_style little_memory = apn_style_within(false, 256, 1024, 1 << 20);
    const apn_sequence pair = {.count = 2, .layers = {&pointwise, &depthwise}};

    assert_string_equal(fused_kernel(&gpu, pair), "pointwise+depthwise");
    assert_string_equal(fused_kernel(&serial, pair), "none");
    assert_string_equal(fused_kernel(&little_memory, pair), "none");
    assert_string_equal(
        fused_kernel(&gpu, (apn_sequence){.count = 2, .layers = {&grouped, &depthwise}}), "none");

    apn_sequence projection = {.count = 2, .layers = {&depthwise, &residual}};
    assert_string_equal(fused_kernel(&gpu, projection), "depthwise+pointwise");
    projection.carried[1] = 1;
    assert_string_equal(fused_kernel(&gpu, projection), "none");
}

/* The pixels of the pointwise layer that one block needs along an axis. */
static int patch_length(int block, int size, int stride, int input)
{
    return APN_MIN((block - 1) * stride + size, input);
}

static void blocks_cover_the_band_and_fit_the_patch(void **state)
{
    (void)state;
    const apn_style style = apn_usual_style();
    const apn_layer pointwise = convolution(1, 1);

    for (int shape = 0; shape < 100 * 100 * 6; shape++) {
        int size = 3 + shape % 3 * 2;
        int stride = 1 + shape / 3 % 2;
        apn_extent input = {1, 1 + shape / 6 % 100, 1 + shape / 600, 64};
        apn_extent output = {1, APN_DIVIDE_UP(input.height, stride),
                             APN_DIVIDE_UP(input.width, stride), 64};
        apn_layer depthwise = convolution(size, 64);
        depthwise.window.stride[APN_Y] = depthwise.window.stride[APN_X] = stride;

        const apn_geometry geometries[] = {{.input = {input}, .output = input},
                                           {.input = {input}, .output = output}};
        const apn_sequence sequence = {.count = 2,
                                       .layers = {&pointwise, &depthwise},
                                       .geometries = {&geometries[0], &geometries[1]}};
        apn_recipe recipe;
        assert_true(apn_recipe_make(&style, &sequence, &recipe));
        apn_blocks blocks = apn_recipe_blocks(&recipe, APN_FORM_MAIN, &sequence, output.height);

        assert_int_equal(blocks.count.y, APN_DIVIDE_UP(output.height, blocks.size.y));
        assert_int_equal(blocks.count.x, APN_DIVIDE_UP(output.width, blocks.size.x));
        assert_in_range(patch_length(blocks.size.y, size, stride, input.height) *
                            patch_length(blocks.size.x, size, stride, input.width),
                        1, APN_LARGEST_PATCH);
    }
}

/* ---- Fitting ---- */

/* A compiler that reports `beyond` for programs with more sums than `roomy`. */
typedef struct compiler {
    int roomy;
    apn_footprint beyond;
} compiler;

static apunn_status examine(void *user, const apn_variant *variant, apn_footprint *footprint)
{
    const compiler *pretended = user;
    bool fits = variant->pixels * variant->channels <= pretended->roomy;
    *footprint = fits ? (apn_footprint){256, 16, 0} : pretended->beyond;
    return APUNN_OK;
}

static apn_fit fit_with(compiler pretended, const apn_sequence *sequence, apn_recipe *recipe)
{
    apn_style style = apn_usual_style();
    style.least_lanes = APN_INTEL_LANES;
    apn_fit fit;
    const apn_examiner examiner = {.examine = examine, .user = &pretended};
    assert_int_equal(apn_recipe_fit(&examiner, sequence, &style, recipe, &fit), APUNN_OK);
    return fit;
}

static void a_tile_shrinks_until_the_compiler_has_room(void **state)
{
    (void)state;
    const apn_layer layer = convolution(3, 1);
    const apn_sequence alone = apn_lone_layer(&layer, NULL);
    apn_recipe recipe;

    assert_int_equal(fit_with((compiler){32, {256, 16, 64}}, &alone, &recipe), APN_FIT_WELL);
    assert_string_equal(recipe.name, "convolve 2x16");
    assert_int_equal(fit_with((compiler){16, {256, 16, 64}}, &alone, &recipe), APN_FIT_WELL);
    assert_string_equal(recipe.name, "convolve 1x16");
    assert_int_equal(fit_with((compiler){16, {256, 8, 0}}, &alone, &recipe), APN_FIT_WELL);
    assert_string_equal(recipe.name, "convolve 1x16");
    assert_int_equal(fit_with((compiler){0, {256, 16, 64}}, &alone, &recipe), APN_FIT_TIGHT);
    assert_string_equal(recipe.name, "convolve 1x8");

    assert_int_equal(fit_with((compiler){0, {32, 16, 0}}, &alone, &recipe), APN_FIT_WELL);
    assert_string_equal(recipe.name, "convolve 1x8");
    assert_int_equal(recipe.variants[APN_FORM_MAIN].local, 32);
}

static void a_fused_program_shrinks_or_is_given_up(void **state)
{
    (void)state;
    const apn_layer layers[] = {convolution(1, 1), convolution(3, 64)};
    const apn_sequence pair = {.count = 2, .layers = {&layers[0], &layers[1]}};
    apn_recipe recipe;

    assert_int_equal(fit_with((compiler){0, {128, 16, 0}}, &pair, &recipe), APN_FIT_WELL);
    assert_int_equal(recipe.variants[APN_FORM_MAIN].local, 128);
    assert_int_equal(fit_with((compiler){8, {256, 16, 12}}, &pair, &recipe), APN_FIT_WELL);
    assert_int_equal(recipe.variants[APN_FORM_MAIN].channels, 8);
    assert_int_equal(fit_with((compiler){0, {256, 16, 12}}, &pair, &recipe), APN_FIT_NONE);
    assert_int_equal(fit_with((compiler){0, {32, 16, 0}}, &pair, &recipe), APN_FIT_NONE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_divider_is_exact_up_to_the_largest_int),
        cmocka_unit_test(the_size_picks_among_a_layers_programs),
        cmocka_unit_test(what_kernels_cannot_address_stays_on_the_cpu),
        cmocka_unit_test(so_does_a_window_that_reaches_too_far),
        cmocka_unit_test(only_the_patterns_are_fused),
        cmocka_unit_test(blocks_cover_the_band_and_fit_the_patch),
        cmocka_unit_test(a_tile_shrinks_until_the_compiler_has_room),
        cmocka_unit_test(a_fused_program_shrinks_or_is_given_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
