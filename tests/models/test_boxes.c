/* Overlap and non-maximum suppression, against the textbook's greedy loop. */
#include "apunn_vision.h"
#include "base/suppression.h"
#include "boxes.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>

#include <cmocka.h>

enum { MOST_BOXES = 300, CROWD = 1200, LAYOUTS = 8 };

static uint32_t seed = 1;

static int random_below(int limit)
{
    seed = seed * 1664525U + 1013904223U;
    return (int)((seed >> 8) % (uint32_t)limit);
}

static float overlap_of(apunn_box a, apunn_box b, apn_measure measure)
{
    return apn_overlap(apn_outline_of(a), apn_outline_of(b), measure);
}

static size_t outlines_read, cancel_at_outline = SIZE_MAX;
static atomic_bool cancelled;

static apn_outline outline_at(const void *boxes, size_t index)
{
    if (outlines_read++ == cancel_at_outline) {
        cancelled = true;
    }
    return apn_outline_of(((const apunn_box *)boxes)[index]);
}

/* SIZE_MAX if it was cancelled. */
static size_t suppress(const apunn_box *boxes, const float *scores, size_t count, float overlap,
                       apn_measure measure, size_t *kept)
{
    for (size_t i = 0; i < count; i++) {
        kept[i] = i;
    }

    apn_suppression job = {boxes,   outline_at, scores, count,     overlap,
                           measure, count,      NULL,   &cancelled};
    return apn_suppress(&job, kept, &count) == APUNN_OK ? count : SIZE_MAX;
}

static size_t greedy(const apunn_box *boxes, const float *scores, size_t count, float overlap,
                     apn_measure measure, size_t *kept)
{
    bool gone[CROWD] = {false};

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
            gone[i] |= i == best || overlap_of(boxes[i], boxes[best], measure) > overlap;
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
    assert_float_equal(overlap_of(box, (apunn_box){3, 1, 2, 2}, APN_OVER_SMALLER), 0.5F, 0);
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

        assert_int_equal(suppress(boxes, scores, count, overlap, measure, ours), kept);
        assert_memory_equal(ours, theirs, kept * sizeof *ours);
    }
}

static float random_real(float limit)
{
    return limit * (float)random_below(1 << 20) / (1 << 20);
}

static apunn_box box_of_layout(int layout)
{
    float place = random_real(1000);
    float width = exp2f(random_real(40) - 20);
    float height = exp2f(random_real(40) - 20);

    switch (layout) {
    case 0: /* a crowd on whole pixels, with many overlaps that are exactly at a limit */
        return (apunn_box){random_below(150), random_below(150), random_below(12),
                           random_below(12)};
    case 1: /* a column */
        return (apunn_box){0, place, 10, 1};
    case 2: /* strips that cross */
        return random_below(2) ? (apunn_box){0, place, 1000, 1} : (apunn_box){place, 0, 1, 1000};
    case 3: /* one centre */
        return (apunn_box){-width / 2, -height / 2, width, height};
    case 4: /* every size everywhere */
        return (apunn_box){place, random_real(1000), width, height};
    case 5: /* so far out that edges are rounded */
        return (apunn_box){1e8F + place, 1e8F + random_real(300), random_real(20), random_real(20)};
    case 6: /* areas that overflow or underflow, and sides that are negative */
        return (apunn_box){0, 0, width * width * width, height * height * height * (place - 99)};
    default: /* nearly the same box */
        return (apunn_box){random_real(9), random_real(9), 90 + random_real(9),
                           90 + random_real(9)};
    }
}

static void many_survivors_in_any_layout_match_the_greedy_loop(void **state)
{
    (void)state;
    static const float limits[] = {0, 0.01F, 0.25F, 0.5F, 0.97F, 1};
    static apunn_box boxes[CROWD];
    static float scores[CROWD];
    static size_t ours[CROWD];
    static size_t theirs[CROWD];

    for (size_t round = 0; round < 2 * APN_COUNT(limits) * LAYOUTS; round++) {
        size_t count = (size_t)(CROWD - random_below(CROWD / 2));
        for (size_t i = 0; i < count; i++) {
            boxes[i] = box_of_layout((int)(round / 2 % LAYOUTS));
            scores[i] = random_below(500) - 100;
        }

        float overlap = limits[round / 2 / LAYOUTS];
        apn_measure measure = round % 2 ? APN_OVER_UNION : APN_OVER_SMALLER;
        size_t kept = greedy(boxes, scores, count, overlap, measure, theirs);

        assert_int_equal(suppress(boxes, scores, count, overlap, measure, ours), kept);
        assert_memory_equal(ours, theirs, kept * sizeof *ours);
    }
}

static void a_cancellation_stops_the_work_at_any_stage(void **state)
{
    (void)state;
    static apunn_box boxes[CROWD];
    static float scores[CROWD];
    static size_t kept[CROWD];
    for (int i = 0; i < CROWD; i++) {
        boxes[i] = (apunn_box){i, 0, 1, 1};
    }

    /* Each outline is read for the tree, and again when its box survives. */
    for (cancel_at_outline = 9; cancel_at_outline < 3 * CROWD / 2; cancel_at_outline += 500) {
        outlines_read = 0;
        assert_int_equal(suppress(boxes, scores, CROWD, 0.5F, APN_OVER_UNION, kept), SIZE_MAX);
        assert_in_range(outlines_read, 0,
                        cancel_at_outline < 99 ? 10 : APN_MAX(CROWD, cancel_at_outline + 1));
        cancelled = false;
    }
    cancel_at_outline = SIZE_MAX;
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
        cmocka_unit_test(many_survivors_in_any_layout_match_the_greedy_loop),
        cmocka_unit_test(a_cancellation_stops_the_work_at_any_stage),
        cmocka_unit_test(what_is_not_a_number_is_left_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
