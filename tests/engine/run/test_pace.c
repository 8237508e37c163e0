/* What a launch is expected to take, on devices that the figures describe badly. */
#include "one_launch.h"
#include "run/pace.h"

#define BOUND_US 16000.0

typedef struct paced {
    one_launch one;
    apn_speed speeds[APN_LONGEST_SEQUENCE];
    apn_pace pace;
} paced;

static void start(paced *p)
{
    *p = (paced){.pace = {.bound_us = BOUND_US, .speeds = p->speeds}};
    one_launch_make(&p->one);
}

static double expected_us(const paced *p)
{
    return apn_pace_expect(&p->pace, &p->one.plan, 0);
}

static void resize(paced *p, double factor)
{
    p->one.launches[0].choice.operations *= factor;
    p->one.launches[0].us *= factor;
}

static void the_first_submission_fits_on_a_device_far_slower_than_planned(void **state)
{
    (void)state;
    paced p;
    start(&p);
    assert_true(apn_pace_begin(&p.pace, &p.one.plan, false));
    assert_true(apn_pace_is_blind(&p.pace, &p.one.plan, 0));

    double share = 1;
    while (!apn_pace_allows(&p.pace, share * expected_us(&p))) {
        share /= 2;
    }
    assert_true(share * 50 * p.one.launches[0].us <= BOUND_US);
}

static void a_timed_launch_is_expected_to_take_what_it_took(void **state)
{
    (void)state;
    paced p;
    start(&p);
    apn_pace_observe(&p.pace, &p.one.plan, 0, 0.1, 4600);
    assert_false(apn_pace_begin(&p.pace, &p.one.plan, false));
    assert_float_equal(expected_us(&p), 46000, 1);

    resize(&p, 2);
    assert_float_equal(expected_us(&p), 92000, 1);
}

static void a_much_larger_size_is_timed_anew_and_a_much_smaller_one_teaches_nothing(void **state)
{
    (void)state;
    paced p;
    start(&p);
    apn_pace_observe(&p.pace, &p.one.plan, 0, 1, 10000);
    resize(&p, 1e-4);
    apn_pace_observe(&p.pace, &p.one.plan, 0, 1, 40);
    resize(&p, 1e4);
    assert_float_equal(expected_us(&p), 10000, 1);

    resize(&p, 10);
    assert_true(apn_pace_begin(&p.pace, &p.one.plan, false));
}

static void nothing_is_timed_where_the_bound_cannot_matter(void **state)
{
    (void)state;
    paced p;
    start(&p);
    assert_false(apn_pace_begin(&p.pace, &p.one.plan, true));
    assert_float_equal(expected_us(&p), p.one.launches[0].us, 0);

    p.pace.bound_us = 0;
    assert_false(apn_pace_begin(&p.pace, &p.one.plan, false));
    assert_true(apn_pace_allows(&p.pace, 1e9));

    p.pace.bound_us = BOUND_US;
    resize(&p, 1e-3);
    assert_false(apn_pace_begin(&p.pace, &p.one.plan, false));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_submission_fits_on_a_device_far_slower_than_planned),
        cmocka_unit_test(a_timed_launch_is_expected_to_take_what_it_took),
        cmocka_unit_test(a_much_larger_size_is_timed_anew_and_a_much_smaller_one_teaches_nothing),
        cmocka_unit_test(nothing_is_timed_where_the_bound_cannot_matter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
