/* The learner on a simulated machine. Each of its constants has a case that fails without it. */
#include "one_launch.h"
#include "run/learn.h"

typedef struct world {
    one_launch one;
    apn_learner learner;
    double cpu_gflops, gpu_gflops; /* what they really do */
    int timed_runs;
} world;

static void start(world *w, apn_learning learning)
{
    *w = (world){.learner.learning = learning, .cpu_gflops = 10, .gpu_gflops = 10};
    one_launch_make(&w->one);

    apn_figures figures = apn_figures_guess(APUNN_ISA_SCALAR, 1, 1 << 20);
    apn_figures_guess_gpu(&figures);
    figures.cpu.gflops[APN_FLOAT32][APN_FAMILY_POINTWISE] = 10;
    figures.cpu.slowdown = figures.gpu.slowdown = learning == APN_LEARN_BY_TRIAL ? 2 : 1;
    assert_true(apn_learner_take(&w->learner, &figures));
}

/* `delay` multiplies the GPU's time. */
static void run(world *w, bool profiled, double delay)
{
    double share = w->one.step.gpu_share;
    apn_tally cpu = {1e-3 * OPERATIONS * (1 - share) / w->cpu_gflops, 1 - share};
    apn_tally gpu = {1e-3 * OPERATIONS * share / w->gpu_gflops * delay, share};
    apn_step_time time = {0, cpu.us, gpu.us};
    bool timed = profiled || apn_learner_wants_times(&w->learner);
    const apn_trace trace = {.plan = &w->one.plan,
                             .threads = 1,
                             .level = timed ? APN_TRACE_TIMES : APN_TRACE_OFF,
                             .steps = &time,
                             .cpu = &cpu,
                             .gpu = &gpu};

    w->timed_runs += timed;
    apn_learner_study(&w->learner, &w->one.plan, &trace);
}

static void run_times(world *w, int count, bool profiled)
{
    for (int i = 0; i < count; i++) {
        run(w, profiled, 1);
    }
}

static double gpu_rate(const world *w, apn_element element)
{
    return apn_rate(w->learner.figures.gpu.gflops, element, APN_FAMILY_POINTWISE);
}

static void a_split_is_balanced_in_a_few_untimed_runs(void **state)
{
    (void)state;
    world w;
    start(&w, APN_LEARN_FIGURES);
    w.gpu_gflops = 30;
    run_times(&w, 6, false);
    assert_float_equal(w.one.step.gpu_share, 0.75, 0.03);

    assert_int_equal(w.timed_runs, 0);

    run_times(&w, 1000, false);
    assert_in_range(w.timed_runs, 5, 20);
}

static void figures_and_splits_follow_a_machine_that_changes(void **state)
{
    (void)state;
    world w;
    start(&w, APN_LEARN_FIGURES);
    run_times(&w, 5000, false);
    w.gpu_gflops = 5;
    run_times(&w, 1000, false);
    assert_float_equal(gpu_rate(&w, APN_FLOAT32), 5, 0.25);
    assert_float_equal(w.one.step.gpu_share, 1.0 / 3, 0.02);
}

static void a_cold_first_run_is_soon_forgotten(void **state)
{
    (void)state;
    world w;
    start(&w, APN_LEARN_FIGURES);
    run(&w, true, 5);
    run_times(&w, 2, true);
    assert_float_equal(gpu_rate(&w, APN_FLOAT32), 10, 0.2);
    assert_float_equal(w.one.step.gpu_share, 0.5, 0.01);
}

static void one_hiccup_moves_little(void **state)
{
    (void)state;
    world w;
    start(&w, APN_LEARN_FIGURES);
    run_times(&w, 10, true);
    run(&w, true, 50);
    assert_true(gpu_rate(&w, APN_FLOAT32) > 8.5);
    assert_true(w.one.step.gpu_share > 0.45);
}

static void a_split_that_was_lopsided_recovers(void **state)
{
    (void)state;
    world w;
    start(&w, APN_LEARN_FIGURES);
    w.gpu_gflops = 1e-6;
    run_times(&w, 200, true);
    w.gpu_gflops = 10;
    run_times(&w, 40, true);
    assert_float_equal(w.one.step.gpu_share, 0.5, 0.02);
}

static void each_element_has_a_rate_of_its_own(void **state)
{
    (void)state;
    world w;
    start(&w, APN_LEARN_FIGURES);
    double guessed = gpu_rate(&w, APN_FLOAT32);
    assert_float_equal(gpu_rate(&w, APN_FLOAT16), guessed, 0);

    w.one.launches[0].choice.element = APN_FLOAT16;
    run_times(&w, 3, true);
    assert_float_equal(gpu_rate(&w, APN_FLOAT16), 10, 0.01);
    assert_float_equal(gpu_rate(&w, APN_FLOAT32), guessed, 0);
}

static void a_launch_that_outruns_the_bandwidth_raises_it(void **state)
{
    (void)state;
    world w;
    start(&w, APN_LEARN_FIGURES);
    w.one.launches[0].bytes = 2e8;
    run(&w, true, 1);
    assert_float_equal(w.learner.figures.gpu.bandwidth_gbs, 20, 0.01);
}

static void given_figures_stay(void **state)
{
    (void)state;
    world w;
    start(&w, APN_LEARN_NOTHING);
    w.gpu_gflops = 1;
    run_times(&w, 10, true);
    assert_true(apn_figures_equal(&w.learner.figures, &w.learner.given));
    assert_float_equal(w.one.step.gpu_share, 0.5, 0);
}

static void a_trial_measures_the_slowdown_afresh_and_ends_untimed(void **state)
{
    (void)state;
    world w;
    start(&w, APN_LEARN_BY_TRIAL);
    while (!apn_learner_judge(&w.learner, false, 1, 10000).trial_starts) {
    }
    assert_float_equal(w.learner.figures.cpu.slowdown, 1, 0);

    int untimed = 0;
    w.cpu_gflops = 5;
    while (!apn_learner_settled(&w.learner)) {
        int before = w.timed_runs;
        run(&w, false, 1);
        untimed = w.timed_runs == before ? untimed + 1 : 0;
        if (apn_learner_judge(&w.learner, true, 1, 7000).replan) {
            apn_learner_new_plan(&w.learner);
        }
    }
    assert_true(w.learner.figures.cpu.slowdown > 1.2);
    assert_true(untimed >= APN_POLICY_SAMPLES);
}

static void one_hiccup_is_not_taken_for_contention(void **state)
{
    (void)state;
    world w;
    start(&w, APN_LEARN_BY_TRIAL);
    while (!apn_learner_judge(&w.learner, false, 1, 10000).trial_starts) {
    }

    w.cpu_gflops = 0.2;
    run(&w, false, 1);
    assert_float_equal(w.learner.figures.cpu.slowdown, 1.15, 0.15);
}

static void a_gpu_that_sat_out_is_taken_for_better(void **state)
{
    (void)state;
    world w;
    start(&w, APN_LEARN_BY_TRIAL);
    w.learner.policy.doubts = 2;
    apn_figures hoped = apn_learner_figures(&w.learner);
    assert_float_equal(hoped.gpu.gflops[APN_FLOAT32][APN_FAMILY_POINTWISE],
                       4 * gpu_rate(&w, APN_FLOAT32), 0.01);
    assert_float_equal(4 * hoped.gpu.wait_us, w.learner.figures.gpu.wait_us, 0.01);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_split_is_balanced_in_a_few_untimed_runs),
        cmocka_unit_test(figures_and_splits_follow_a_machine_that_changes),
        cmocka_unit_test(a_cold_first_run_is_soon_forgotten),
        cmocka_unit_test(one_hiccup_moves_little),
        cmocka_unit_test(a_split_that_was_lopsided_recovers),
        cmocka_unit_test(each_element_has_a_rate_of_its_own),
        cmocka_unit_test(a_launch_that_outruns_the_bandwidth_raises_it),
        cmocka_unit_test(given_figures_stay),
        cmocka_unit_test(a_trial_measures_the_slowdown_afresh_and_ends_untimed),
        cmocka_unit_test(one_hiccup_is_not_taken_for_contention),
        cmocka_unit_test(a_gpu_that_sat_out_is_taken_for_better),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
