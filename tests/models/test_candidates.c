/* Lists of candidates with classes, points and values of their own. */
#include "candidates.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { POINTS = 17, VALUES = 32 };

static const apn_likeness half_alike = {0.5F, APN_OVER_UNION, NULL};

/* The last point and the last value repeat the score. */
static void add(apn_candidates *list, float x, float score, int class_index)
{
    apn_candidate *added;
    assert_int_equal(apn_candidates_add(list, &added), APUNN_OK);

    added->box = (apunn_box){x, 0, 10, 10};
    added->score = score;
    added->class_index = class_index;
    added->points[POINTS - 1].y = score;
    apn_candidate_values(list, added)[VALUES - 1] = score;
}

static void assert_scores(const apn_candidates *list, const float *scores, size_t count)
{
    assert_int_equal(list->count, count);
    for (size_t i = 0; i < count; i++) {
        apn_candidate *candidate = apn_candidate_at(list, i);
        assert_float_equal(candidate->score, scores[i], 0);
        assert_float_equal(candidate->points[POINTS - 1].y, scores[i], 0);
        assert_float_equal(apn_candidate_values(list, candidate)[VALUES - 1], scores[i], 0);
    }
}

static void only_candidates_of_one_class_suppress_each_other(void **state)
{
    (void)state;
    apn_candidates list = {.point_count = POINTS, .value_count = VALUES};
    add(&list, 0, 1, 7);
    add(&list, 0, 2, 3);
    add(&list, 1, 5, 7);
    add(&list, 50, 3, 3);
    add(&list, 1, 6, 3);
    add(&list, 2, 4, 0);

    assert_int_equal(apn_candidates_suppress(&list, 1, half_alike), APUNN_OK);
    assert_scores(&list, (float[]){1, 6, 5, 4, 3}, 5);

    assert_int_equal(apn_candidates_suppress(&list, 0, half_alike), APUNN_OK);
    assert_scores(&list, (float[]){6, 5, 4, 3}, 4);
    apn_candidates_free(&list);
}

static void each_of_several_crowded_classes_is_thinned(void **state)
{
    (void)state;
    enum { PLACES = 700, CLASSES = 3, SURVIVORS = PLACES * CLASSES };
    static float expected[SURVIVORS];
    apn_candidates list = {.point_count = POINTS, .value_count = VALUES};

    for (int i = 0; i < SURVIVORS; i++) {
        int place = i / CLASSES;
        add(&list, 20 * place + 1, -1, i % CLASSES);
        add(&list, 20 * place, i, i % CLASSES);
        expected[SURVIVORS - 1 - i] = i;
    }

    assert_int_equal(apn_candidates_suppress(&list, 0, half_alike), APUNN_OK);
    assert_scores(&list, expected, SURVIVORS);
    apn_candidates_free(&list);
}

static void points_move_with_the_box_and_values_stay(void **state)
{
    (void)state;
    apn_candidates list = {.point_count = POINTS, .value_count = VALUES};
    add(&list, 0, 3, 0);

    apn_candidate *candidate = apn_candidate_at(&list, 0);
    apn_candidate_transform(&list, candidate, &(apunn_transform){{1, 0, 5, 0, 2, 0}});
    assert_float_equal(candidate->box.x, 5, 0);
    assert_float_equal(candidate->points[POINTS - 1].y, 6, 0);
    assert_float_equal(apn_candidate_values(&list, candidate)[0], 0, 0);
    apn_candidates_free(&list);
}

static void a_cancelled_list_is_not_suppressed(void **state)
{
    (void)state;
    atomic_bool cancelled = true;
    apn_candidates list = {.point_count = POINTS, .value_count = VALUES, .cancelled = &cancelled};
    add(&list, 0, 1, 0);

    assert_int_equal(apn_candidates_suppress(&list, 0, half_alike), APUNN_ERROR_CANCELLED);
    apn_candidates_free(&list);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_candidates_of_one_class_suppress_each_other),
        cmocka_unit_test(each_of_several_crowded_classes_is_thinned),
        cmocka_unit_test(points_move_with_the_box_and_values_stay),
        cmocka_unit_test(a_cancelled_list_is_not_suppressed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
