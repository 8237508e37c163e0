/* The trial of the GPU, on simulated machines whose runs take about 10 ms on the CPU. */
#include "plan/policy.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#define CPU_US 10000.0

typedef struct history {
    int gpu_runs, drops, doubts;
} history;

/* `gpu_ratio` is the time with the GPU over that without; 0 where the planner declines it. Runs
 * vary by 4%, and one in fifty is held up. */
static history simulate(apn_policy *policy, int runs, double gpu_ratio)
{
    history seen = {0};
    unsigned seed = 1;
    for (int run = 0; run < runs; run++) {
        bool with_gpu = gpu_ratio > 0 && apn_policy_allows_gpu(policy);
        double noise = (rand_r(&seed) % 50 ? 1 : 5) * (0.98 + 0.0004 * (rand_r(&seed) % 100));
        double us = CPU_US * (with_gpu ? gpu_ratio : 1) * noise;

        apn_advice advice = apn_policy_observe(policy, with_gpu, 1, us);
        seen.gpu_runs += with_gpu;
        seen.drops += advice.dropped;
        seen.doubts = policy->doubts;
    }
    return seen;
}

static void a_gpu_that_helps_is_kept(void **state)
{
    (void)state;
    history seen = simulate(&(apn_policy){0}, 100000, 0.7);
    assert_int_equal(seen.drops, 0);
    assert_in_range(seen.gpu_runs, 99900, 100000);
}

static void a_gpu_that_loses_is_dropped_and_tried_ever_more_rarely(void **state)
{
    (void)state;
    history seen = simulate(&(apn_policy){0}, 100000, 1.3);
    assert_in_range(seen.drops, 3, 10);
    assert_in_range(seen.gpu_runs, 1, 150);
}

static void a_hopeless_trial_is_cut_short(void **state)
{
    (void)state;
    history seen = simulate(&(apn_policy){0}, 100, 10);
    assert_int_equal(seen.drops, 1);
    assert_in_range(seen.gpu_runs, 1, 6);
}

static void a_tie_does_not_flap(void **state)
{
    (void)state;
    assert_in_range(simulate(&(apn_policy){0}, 100000, 0.97).drops, 0, 10);
}

static void a_gain_that_is_lost_in_the_noise_is_not_taken(void **state)
{
    (void)state;
    apn_policy policy = {0};
    while (!apn_policy_settled(&policy)) {
        bool with_gpu = apn_policy_allows_gpu(&policy);
        apn_policy_observe(&policy, with_gpu, 1, CPU_US * (with_gpu ? 0.99 : 1));
    }
    assert_int_equal(policy.stage, APN_DROPPED_GPU);
}

static void a_kept_gpu_that_comes_to_a_tie_is_not_tried_early(void **state)
{
    (void)state;
    apn_policy policy = {0};
    simulate(&policy, 100, 0.7);
    assert_int_equal(simulate(&policy, 800, 1).gpu_runs, 800);
}

static void a_trial_judges_the_plan_once_it_is_corrected_and_balanced(void **state)
{
    (void)state;
    apn_policy policy = {0};
    simulate(&policy, APN_POLICY_SAMPLES, 0);

    int badly_planned = 1;
    while (!apn_policy_observe(&policy, true, 1, 5 * CPU_US).replan) {
        badly_planned++;
    }
    assert_int_equal(badly_planned, APN_POLICY_SAMPLES);

    simulate(&policy, 3, 1.5);
    simulate(&policy, 20, 0.7);
    assert_int_equal(policy.stage, APN_KEEPING_GPU);
}

static void even_after_hours_a_trial_is_never_far_off(void **state)
{
    (void)state;
    apn_policy policy = {0};
    simulate(&policy, 1000000, 1.3);
    for (int period = 0; period < 3; period++) {
        assert_true(simulate(&policy, 70000, 1.3).gpu_runs > 0);
    }
}

static void a_verdict_follows_the_machine(void **state)
{
    (void)state;
    apn_policy policy = {0};
    simulate(&policy, 100, 1.5);
    assert_false(apn_policy_allows_gpu(&policy));

    simulate(&policy, 1500, 0.6);
    assert_int_equal(policy.stage, APN_KEEPING_GPU);

    simulate(&policy, 400, 1.5);
    assert_int_equal(policy.stage, APN_DROPPED_GPU);
}

static void a_gpu_that_the_figures_rule_out_gets_the_benefit_of_the_doubt(void **state)
{
    (void)state;
    assert_int_equal(simulate(&(apn_policy){0}, 500, 0).doubts, 0);
    assert_int_equal(simulate(&(apn_policy){0}, 1500, 0).doubts, 1);
    assert_int_equal(simulate(&(apn_policy){0}, 1500, 0.7).doubts, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gpu_that_helps_is_kept),
        cmocka_unit_test(a_gpu_that_loses_is_dropped_and_tried_ever_more_rarely),
        cmocka_unit_test(a_hopeless_trial_is_cut_short),
        cmocka_unit_test(a_tie_does_not_flap),
        cmocka_unit_test(a_gain_that_is_lost_in_the_noise_is_not_taken),
        cmocka_unit_test(a_kept_gpu_that_comes_to_a_tie_is_not_tried_early),
        cmocka_unit_test(a_trial_judges_the_plan_once_it_is_corrected_and_balanced),
        cmocka_unit_test(even_after_hours_a_trial_is_never_far_off),
        cmocka_unit_test(a_verdict_follows_the_machine),
        cmocka_unit_test(a_gpu_that_the_figures_rule_out_gets_the_benefit_of_the_doubt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
