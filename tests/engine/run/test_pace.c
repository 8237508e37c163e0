/* The length of submissions, on a simulated device that the figures describe badly. It stands in
 * for the OpenCL backend, which is therefore not linked. */
#include "base/numbers.h"
#include "one_launch.h"
#include "run/gpu_side.h"

#define BOUND_US 16000.0
#define OVERHEAD_US 20.0
enum { LAYERS = 4, ROWS = 1024 };

struct apn_gpu_queue {
    double real_us[LAYERS]; /* of each whole layer */
    apn_gpu_timing timings[LAYERS * ROWS];
    int timing_count;
    double clock_us, submitted_at_us;

    /* Of the latest run. */
    double longest_us;
    int submissions, waits, rows;
};

apunn_status apn_gpu_launch(apn_gpu_queue *queue, int index, const apn_sequence *sequence,
                            const apn_choice *choice, const apn_gpu_band *band)
{
    (void)sequence, (void)choice;
    int rows = band->rows.end - band->rows.begin;
    double start_us = queue->clock_us;
    queue->clock_us += OVERHEAD_US + queue->real_us[index / APN_LONGEST_SEQUENCE] * rows / ROWS;
    queue->rows += rows;
    if (band->tag >= 0) {
        queue->timings[queue->timing_count++] =
            (apn_gpu_timing){band->tag, start_us, queue->clock_us};
    }
    return APUNN_OK;
}

apunn_status apn_gpu_flush(apn_gpu_queue *queue)
{
    queue->submissions += queue->clock_us > queue->submitted_at_us;
    queue->longest_us = APN_MAX(queue->longest_us, queue->clock_us - queue->submitted_at_us);
    queue->submitted_at_us = queue->clock_us;
    return APUNN_OK;
}

apunn_status apn_gpu_wait(apn_gpu_queue *queue, double timeout_ms)
{
    (void)timeout_ms;
    queue->waits++;
    return apn_gpu_flush(queue);
}

const apn_gpu_timing *apn_gpu_timings(apn_gpu_queue *queue, int *count)
{
    *count = queue->timing_count;
    queue->timing_count = 0;
    return queue->timings;
}

/* The rest of the backend, which launching does not call. */

apunn_status apn_gpu_queue_open(apn_gpu *gpu, apn_gpu_sequence *const *prepared, int count,
                                apn_gpu_queue **queue)
{
    (void)gpu, (void)prepared, (void)count, (void)queue;
    return APUNN_ERROR_DEVICE;
}

void apn_gpu_queue_close(apn_gpu_queue *queue)
{
    (void)queue;
}

apunn_status apn_gpu_reserve(apn_gpu_queue *queue, apn_gpu_buffer **buffer, size_t bytes,
                             bool shared)
{
    (void)queue, (void)buffer, (void)bytes, (void)shared;
    return APUNN_ERROR_DEVICE;
}

apunn_status apn_gpu_hand_over(apn_gpu_queue *queue, apn_gpu_buffer *buffer, size_t bytes,
                               apn_access access)
{
    (void)queue, (void)buffer, (void)bytes, (void)access;
    return APUNN_ERROR_DEVICE;
}

void *apn_gpu_address(const apn_gpu_buffer *buffer)
{
    (void)buffer;
    return NULL;
}

/* Layers on the GPU, each predicted to take 10 ms. */
static struct {
    one_launch one;
    int output;
    apn_node node;
    apn_home home;
    apn_tensor tensor;
    apn_link links[LAYERS];
    apn_launch launches[LAYERS * APN_LONGEST_SEQUENCE];
    apn_step steps[LAYERS];
    apn_plan plan;
    apn_trace trace;
    apn_gpu_side gpu;
    bool trusts_figures;
} world;

static apn_gpu_queue device;

static int start(void **state)
{
    (void)state;
    one_launch_make(&world.one);
    world.node = (apn_node){.outputs = &world.output, .output_count = 1};
    world.home = (apn_home){.in_device = true, .shared = APN_ABSENT};
    world.trusts_figures = false;
    device = (apn_gpu_queue){0};

    for (int n = 0; n < LAYERS; n++) {
        apn_link *link = &world.links[n];
        *link = world.one.link;
        link->node = &world.node;
        link->geometry.output.height = ROWS;
        link->longest_sequence = 1;
        link->step = link->launch_first = link->launch_last = n;
        world.launches[apn_sequence_number(n, n)] = world.one.launches[0];
        world.steps[n] = (apn_step){.first = n, .last = n, .backend = APUNN_BACKEND_GPU};
        device.real_us[n] = world.one.launches[0].us;
    }

    world.plan = (apn_plan){.tensors = &world.tensor,
                            .homes = &world.home,
                            .links = world.links,
                            .launches = world.launches,
                            .steps = world.steps,
                            .link_count = LAYERS,
                            .step_count = LAYERS,
                            .uses_gpu = true};
    world.gpu = (apn_gpu_side){.trace = &world.trace, .queue = &device, .pace.bound_us = BOUND_US};
    return apn_trace_open(&world.trace, &world.plan, 1) != APUNN_OK ||
           apn_gpu_side_allocate(&world.gpu, &world.plan) != APUNN_OK;
}

static int stop(void **state)
{
    (void)state;
    apn_plan_close(&world.plan);
    return 0;
}

static void slow_down(double factor)
{
    for (int n = 0; n < LAYERS; n++) {
        device.real_us[n] *= factor;
    }
}

static void resize(double factor)
{
    slow_down(factor);
    for (int n = 0; n < LAYERS; n++) {
        world.launches[apn_sequence_number(n, n)].choice.operations *= factor;
        world.launches[apn_sequence_number(n, n)].us *= factor;
    }
}

/* True if pacing asked for the run to be timed. */
static bool run(bool learner_times)
{
    bool paces = apn_pace_begin(&world.gpu.pace, &world.plan, world.trusts_figures);
    assert_int_equal(apn_trace_begin(&world.trace, paces || learner_times), APUNN_OK);
    device.longest_us = 0;
    device.submissions = device.waits = device.rows = 0;

    for (const apn_step *step = world.steps; step < world.steps + LAYERS; step++) {
        apn_split parts;
        apn_split_step(&world.plan, step, &parts);
        assert_int_equal(apn_gpu_side_launch(&world.gpu, step, &parts), APUNN_OK);
    }
    assert_int_equal(apn_gpu_side_wait(&world.gpu), APUNN_OK);
    assert_int_equal(device.rows, LAYERS * ROWS);
    return paces;
}

static void settle(void)
{
    assert_true(run(false));
    run(false);
    assert_false(run(false));
}

static void the_first_run_keeps_the_bound_however_wrong_one_figure_is(void **state)
{
    (void)state;
    device.real_us[1] *= 5;
    device.real_us[3] *= 50;
    assert_true(run(false));
    assert_true(device.longest_us <= BOUND_US);
    assert_in_range(device.waits, 1, LAYERS + 1);
}

static void a_steady_run_is_untimed_and_its_submissions_are_long(void **state)
{
    (void)state;
    slow_down(3);
    settle();
    assert_true(device.longest_us <= BOUND_US);
    assert_in_range(device.submissions, 8, 16);
    assert_int_equal(device.waits, 1);
}

static void the_bound_holds_when_times_vary(void **state)
{
    (void)state;
    slow_down(1.5);
    settle();
    slow_down(1.3);
    run(false);
    assert_true(device.longest_us <= BOUND_US);
}

static void a_hiccup_in_a_timed_run_divides_only_the_next(void **state)
{
    (void)state;
    settle();
    int usual = device.submissions;

    slow_down(20);
    run(true);
    slow_down(1.0 / 20);
    settle();
    assert_int_equal(device.submissions, usual);
}

static void only_a_much_larger_size_is_timed_anew(void **state)
{
    (void)state;
    settle();
    resize(2);
    assert_false(run(false));
    assert_true(device.longest_us <= BOUND_US);

    resize(5);
    assert_true(run(false));
    assert_true(device.longest_us <= BOUND_US);
}

static void the_small_levels_of_a_pyramid_do_not_spoil_the_largest(void **state)
{
    (void)state;
    settle();
    int usual = device.submissions;

    for (int level = 0; level < 12; level++) {
        resize(0.5);
        run(true);
    }
    resize(1 << 12);
    assert_false(run(false));
    assert_int_equal(device.submissions, usual);
}

static void nothing_is_timed_where_the_bound_cannot_matter(void **state)
{
    (void)state;
    world.trusts_figures = true;
    assert_false(run(false));
    assert_int_equal(device.submissions, LAYERS);

    world.trusts_figures = false;
    world.gpu.pace.bound_us = 0;
    assert_false(run(false));
    assert_int_equal(device.submissions, 1);

    world.gpu.pace.bound_us = BOUND_US;
    resize(1e-3);
    assert_false(run(false));
    assert_int_equal(device.submissions, 1);
}

#define CASE(test) cmocka_unit_test_setup_teardown(test, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(the_first_run_keeps_the_bound_however_wrong_one_figure_is),
        CASE(a_steady_run_is_untimed_and_its_submissions_are_long),
        CASE(the_bound_holds_when_times_vary),
        CASE(a_hiccup_in_a_timed_run_divides_only_the_next),
        CASE(only_a_much_larger_size_is_timed_anew),
        CASE(the_small_levels_of_a_pyramid_do_not_spoil_the_largest),
        CASE(nothing_is_timed_where_the_bound_cannot_matter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
