/* Overlap and non-maximum suppression, against the textbook's greedy loop. */
#include "boxes.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>

#include <cmocka.h>

enum { MOST_BOXES = 300 };

static uint32_t seed = 1;

static int random_below(int limit)
{
    seed = seed * 1664525U + 1013904223U;
    return (int)((seed >> 8) % (uint32_t)limit);
}

static size_t greedy(const apunn_box *boxes, const float *scores, size_t count, float overlap,
                     apn_measure measure, size_t *kept)
{
    bool gone[MOST_BOXES] = {false};

    for (size_t survivors = 0;; survivors++) {
        size_t best = count;
        for (size_t i = 0; i < count; i++) {
            best = !gone[i] && (best == count || scores[i] > scores[best]) ? i : best;
        }
        if (best == count) {
            return survivors;
        }

        kept[survivors] = best;
        for (size_t i = 0; i < count; i++) {
            gone[i] |= i == best || apn_overlap(boxes[i], boxes[best], measure) > overlap;
        }
    }
}

static void overlap_has_known_values(void **state)
{
    (void)state;
    apunn_box box = {0, 0, 4, 4};

    assert_float_equal(apunn_box_overlap(box, box), 1, 0);
    assert_float_equal(apunn_box_overlap(box, (apunn_box){2, 2, 4, 4}), 4.0F / 28, 1e-7);
    assert_float_equal(apunn_box_overlap(box, (apunn_box){4, 0, 4, 4}), 0, 0);
    assert_float_equal(apunn_box_overlap(box, (apunn_box){9, 9, 4, 4}), 0, 0);
    assert_float_equal(apunn_box_overlap(box, (apunn_box){1, 1, 0, 0}), 0, 0);
    assert_float_equal(apn_overlap(box, (apunn_box){3, 1, 2, 2}, APN_OVER_SMALLER), 0.5F, 0);
}

static void suppression_matches_the_greedy_loop(void **state)
{
    (void)state;

    for (int round = 0; round < 400; round++) {
        apunn_box boxes[MOST_BOXES];
        float scores[MOST_BOXES];
        size_t count = (size_t)random_below(MOST_BOXES + 1);

        for (size_t i = 0; i < count; i++) {
            int most = random_below(10) ? 30 : 200;
            boxes[i].x = random_below(200) - 50;
            boxes[i].y = random_below(100);
            boxes[i].width = random_below(most);
            boxes[i].height = random_below(most);
            scores[i] = random_below(50) - 10;
        }

        size_t ours[MOST_BOXES];
        size_t theirs[MOST_BOXES];
        float overlap = random_below(11) / 10.0F;
        apn_measure measure = round % 2 ? APN_OVER_UNION : APN_OVER_SMALLER;
        size_t kept = greedy(boxes, scores, count, overlap, measure, theirs);

        assert_int_equal(apn_suppress(boxes, scores, count, overlap, measure, ours), kept);
        assert_memory_equal(ours, theirs, kept * sizeof *ours);
    }
}

static void what_is_not_a_number_is_left_out(void **state)
{
    (void)state;
    apunn_box boxes[] = {{0, 0, 2, 2}, {NAN, 0, 2, 2}, {5, 0, INFINITY, 2}, {9, 9, 2, 2}};
    float scores[] = {NAN, 3, 2, 1};
    size_t kept[4];

    assert_int_equal(apunn_nms(boxes, scores, 4, 0.5F, kept), 1);
    assert_int_equal(kept[0], 3);
    assert_int_equal(apunn_nms(NULL, NULL, 0, 0.5F, NULL), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(overlap_has_known_values),
        cmocka_unit_test(suppression_matches_the_greedy_loop),
        cmocka_unit_test(what_is_not_a_number_is_left_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
