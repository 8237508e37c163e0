/* Painting in place, in every frame format, as the library then reads the pixels. */
#include "tools/cli/paint.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* Odd sides, which end in half a pair of pixels. */
enum { WIDTH = 21, HEIGHT = 15 };

static const struct rgb orange = {240, 120, 20}, blue = {20, 60, 200};

static void assert_colour(const apunn_frame *frame, int x, int y, struct rgb colour)
{
    uint8_t pixels[HEIGHT][WIDTH][3];
    apunn_feed feed;
    apunn_feed_defaults(&feed, sizeof feed);
    assert_int_equal(apunn_frame_render(frame, &feed, pixels[0][0], 0, NULL), APUNN_OK);

    float expected[3] = {colour.red, colour.green, colour.blue};
    float luma = 0.299F * expected[0] + 0.587F * expected[1] + 0.114F * expected[2];

    for (int channel = 0; channel < 3; channel++) {
        float wanted = frame->format == APUNN_FORMAT_GREY ? luma : expected[channel];
        assert_float_equal(pixels[y][x][channel], wanted, 4);
    }
}

static void paint_and_look(apunn_format format, apunn_range range, apunn_matrix matrix)
{
    uint8_t *pixels = test_calloc(apunn_frame_bytes(format, WIDTH, HEIGHT), 1);
    apunn_frame frame;
    apunn_frame_init(&frame, sizeof frame, format, WIDTH, HEIGHT, pixels, 0);
    frame.range = range;
    frame.matrix = format == APUNN_FORMAT_GREY ? APUNN_MATRIX_BT601 : matrix;

    paint_box(&frame, -1e30, -5, 1e31, 99, blue);
    paint_box(&frame, NAN, NAN, 5, 5, orange);
    paint_box(&frame, 14, 8, 99, 99, orange);
    assert_colour(&frame, 0, 0, blue);
    assert_colour(&frame, 11, 12, blue);
    assert_colour(&frame, WIDTH - 1, HEIGHT - 1, orange);

    uint8_t inside[9 * 9];
    struct rgb colours[256] = {[7] = orange};
    memset(inside, 7, sizeof inside);
    paint_mask(&frame, &(apunn_mask){-1, 7, 9, 9, inside, 0}, colours);
    assert_colour(&frame, 2, 12, (struct rgb){130, 90, 110});
    assert_colour(&frame, 2, 2, blue);

    paint_line(&frame, (apunn_point){10, 0}, (apunn_point){30, 0}, 8, orange);
    assert_colour(&frame, 16, 1, orange);

    /* This checks the guard bytes around the pixels. */
    test_free(pixels);
}

static void every_format_shows_what_was_painted(void **state)
{
    (void)state;
    for (int format = APUNN_FORMAT_RGB; format <= APUNN_FORMAT_I422; format++) {
        paint_and_look((apunn_format)format, APUNN_RANGE_LIMITED, APUNN_MATRIX_BT601);
        paint_and_look((apunn_format)format, APUNN_RANGE_FULL, APUNN_MATRIX_BT709);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_format_shows_what_was_painted)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
