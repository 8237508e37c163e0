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
        cmocka_unit_test(a_verdict_follows_the_machine),
        cmocka_unit_test(a_gpu_that_the_figures_rule_out_gets_the_benefit_of_the_doubt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
