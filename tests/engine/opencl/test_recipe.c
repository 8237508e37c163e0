/* The parts of the GPU backend that need no device: division by multiplying, and choosing. */
#include "opencl/recipe.h"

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_divider_is_exact_up_to_the_largest_int),
        cmocka_unit_test(the_size_picks_among_a_layers_programs),
        cmocka_unit_test(what_kernels_cannot_address_stays_on_the_cpu),
        cmocka_unit_test(so_does_a_window_that_reaches_too_far),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
