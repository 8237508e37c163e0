/* The sampler against a pixel-by-pixel version, on random frames whose planes, rows and scratch are
 * allocated to the byte, so that the sanitizers see any stray access. */
#include "base/numbers.h"
#include "frame/format.h"
#include "frame/sampler.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { CASES_FOR_EACH_FORMAT = 150 };

typedef struct scene {
    apunn_frame frame;
    apunn_feed feed;
    uint8_t *planes[3];
    int channels;
} scene;

static uint32_t seed = 1;

static int random_in(int low, int high)
{
    seed = seed * 1664525U + 1013904223U;
    return low + (int)((seed >> 8) % (uint32_t)(high - low + 1));
}

static void fill_plane(scene *test, const apn_pixel_format *format, int plane)
{
    apunn_frame *frame = &test->frame;
    int shift = plane > 0 ? format->chroma_shift : 0;
    ptrdiff_t row_bytes = (ptrdiff_t)apn_format_row_bytes(format, plane, frame->width);
    ptrdiff_t stride = row_bytes + random_in(0, 1) * random_in(1, 9);
    ptrdiff_t last_row = stride * ((frame->height - 1) >> shift);

    test->planes[plane] = malloc((size_t)(last_row + row_bytes));
    for (ptrdiff_t i = 0; i < last_row + row_bytes; i++) {
        test->planes[plane][i] = (uint8_t)random_in(0, 255);
    }

    bool bottom_up = random_in(0, 3) == 0;
    frame->plane[plane] = test->planes[plane] + (bottom_up ? last_row : 0);
    frame->stride[plane] = bottom_up ? -stride : stride;
}

static void random_frame(scene *test, apunn_format format)
{
    apunn_frame *frame = &test->frame;
    *frame = (apunn_frame){.size = sizeof *frame, .format = format};
    frame->width = random_in(1, 50);
    frame->height = random_in(1, 40);
    frame->range = random_in(0, 1);
    frame->matrix = random_in(0, 1);
    frame->rotation = 90 * random_in(0, 3);
    frame->mirror = random_in(0, 1);

    frame->region.x = random_in(0, frame->width / 3);
    frame->region.y = random_in(0, frame->height / 3);
    frame->region.width = frame->width - frame->region.x - random_in(0, frame->width / 4);
    frame->region.height = frame->height - frame->region.y - random_in(0, frame->height / 4);

    for (int plane = 0; plane < apn_pixel_format_of(format)->planes; plane++) {
        fill_plane(test, apn_pixel_format_of(format), plane);
    }
}

/* Sides that are powers of two keep the coordinates exact, so that no rounding decides a tie. */
static void random_feed(scene *test)
{
    apunn_feed *feed = &test->feed;
    apunn_feed_defaults(feed, sizeof *feed);
    feed->filter = random_in(0, 2);
    feed->order = random_in(0, 1);
    feed->crop.x = random_in(-8, test->frame.width / 2);
    feed->crop.y = random_in(-8, test->frame.height / 2);
    feed->crop.width = random_in(1, 56);
    feed->crop.height = random_in(1, 48);

    if (random_in(0, 3) > 0) {
        feed->width = 1 << random_in(0, 5);
        feed->height = 1 << random_in(0, 5);
        feed->crop.x += random_in(0, 3) / 4.0F;
    }

    for (int channel = 0; channel < 3; channel++) {
        feed->mean[channel] = random_in(0, 255);
        feed->scale[channel] = random_in(1, 8) / 8.0F;
        feed->fill[channel] = random_in(0, 255);
    }
    test->channels = random_in(0, 4) ? 3 : 1;
}

static double component(const apunn_frame *frame, int index, int x, int y)
{
    const apn_pixel_format *format = apn_pixel_format_of(frame->format);
    apn_component place = format->component[index];
    if (format->yuv && index > 0) {
        x /= 2;
        y >>= format->chroma_shift;
    }
    return frame
        ->plane[place.plane][y * frame->stride[place.plane] + place.offset + x * place.step];
}

/* Without clamping, which the sampler may do before or after filtering. */
static void stored_pixel(const apunn_frame *frame, int x, int y, double rgb[3])
{
    for (int i = 0; i < 3; i++) {
        rgb[i] = component(frame, i, x, y);
    }
    if (!apn_pixel_format_of(frame->format)->yuv) {
        return;
    }

    bool full = frame->range == APUNN_RANGE_FULL;
    bool bt709 = frame->matrix == APUNN_MATRIX_BT709;
    double luma = full ? rgb[0] : (rgb[0] - 16) * 255 / 219;
    double u = (rgb[1] - 128) * (full ? 1 : 255.0 / 224);
    double v = (rgb[2] - 128) * (full ? 1 : 255.0 / 224);

    rgb[0] = luma + (bt709 ? 1.5748 : 1.402) * v;
    rgb[1] = luma - (bt709 ? 0.187324 : 0.344136) * u - (bt709 ? 0.468124 : 0.714136) * v;
    rgb[2] = luma + (bt709 ? 1.8556 : 1.772) * u;
}

/* Brings the samples near the middle of their range, where no colour needs clamping. */
static void desaturate(scene *test)
{
    const apunn_frame *frame = &test->frame;
    const apn_pixel_format *format = apn_pixel_format_of(frame->format);

    for (int plane = 0; format->yuv && plane < format->planes; plane++) {
        int last_row = (frame->height - 1) >> (plane > 0 ? format->chroma_shift : 0);
        size_t bytes = (size_t)labs(frame->stride[plane] * last_row) +
                       apn_format_row_bytes(format, plane, frame->width);
        for (size_t i = 0; i < bytes; i++) {
            test->planes[plane][i] = 96 + test->planes[plane][i] / 4;
        }
    }
}

static double weight_of(apunn_filter filter, double centre, double step, int pixel)
{
    if (filter == APUNN_FILTER_AREA) {
        return pixel + 1 > centre - step / 2 && pixel < centre + step / 2;
    }
    double radius = filter == APUNN_FILTER_LINEAR ? 1 : fmax(1, step);
    return fmax(0, radius - fabs(pixel + 0.5 - centre));
}

/* In the feed's order, before mean and scale. */
static void expected_pixel(const scene *test, const double *m, int x, int y, double pixel[3])
{
    const apunn_frame *frame = &test->frame;
    double centre_x = m[0] * (x + 0.5) + m[1] * (y + 0.5) + m[2];
    double centre_y = m[3] * (x + 0.5) + m[4] * (y + 0.5) + m[5];
    int right = frame->region.x + frame->region.width;
    int bottom = frame->region.y + frame->region.height;
    bool inside = centre_x >= frame->region.x && centre_x <= right && centre_y >= frame->region.y &&
                  centre_y <= bottom;

    double sums[3] = {0};
    double total = 0;
    for (int row = frame->region.y; inside && row < bottom; row++) {
        double down = weight_of(test->feed.filter, centre_y, fabs(m[3] + m[4]), row);

        for (int column = frame->region.x; down > 0 && column < right; column++) {
            double weight =
                down * weight_of(test->feed.filter, centre_x, fabs(m[0] + m[1]), column);
            double rgb[3];
            stored_pixel(frame, column, row, rgb);
            for (int i = 0; i < 3; i++) {
                sums[i] += weight * rgb[test->feed.order == APUNN_ORDER_BGR ? 2 - i : i];
            }
            total += weight;
        }
    }

    for (int i = 0; i < 3; i++) {
        pixel[i] = inside ? sums[i] / total : test->feed.fill[i];
    }
}

static void check_row(const scene *test, const apn_sampler *sampler, int y, const float *row)
{
    const apunn_feed *feed = apn_sampler_feed(sampler);
    apunn_transform to_frame = apn_sampler_to_frame(sampler);
    int red = feed->order == APUNN_ORDER_BGR ? 2 : 0;

    for (int x = 0; x < feed->width; x++) {
        double pixel[3];
        expected_pixel(test, to_frame.m, x, y, pixel);
        if (test->channels == 1) {
            pixel[0] = 0.299 * pixel[red] + 0.587 * pixel[1] + 0.114 * pixel[2 - red];
        }

        for (int i = 0; i < test->channels; i++) {
            double expected = (pixel[i] - feed->mean[i]) * feed->scale[i];
            if (!(fabs(row[4 * x + i] - expected) < 2e-3)) {
                fail_msg("format %d, rotation %d, filter %d: %g at %d,%d,%d, not %g",
                         test->frame.format, test->frame.rotation, feed->filter, row[4 * x + i], x,
                         y, i, expected);
            }
        }
    }
}

/* From right to left, so that a strip which wrote past its end would spoil the next one. */
static void sample_in_random_strips(const apn_sampler *sampler, int top, int bottom,
                                    float *const *rows, void *scratch)
{
    float **strip = calloc((size_t)(bottom - top), sizeof *strip);
    for (int right = apn_sampler_feed(sampler)->width, left = 0; right > 0; right = left) {
        left = random_in(0, 1) ? 0 : random_in(0, right - 1);
        for (int y = 0; y < bottom - top; y++) {
            strip[y] = rows[y] + 4 * (size_t)left;
        }
        apn_sampler_rows(sampler, (apn_area){left, top, right, bottom}, strip, scratch);
    }
    free(strip);
}

static void check_in_random_bands(const scene *test, const apn_sampler *sampler)
{
    const apunn_feed *feed = apn_sampler_feed(sampler);
    void *scratch = malloc(APN_MAX(apn_sampler_scratch_bytes(sampler), 1));
    float **rows = calloc((size_t)feed->height, sizeof *rows);

    for (int y = 0; y < feed->height; y++) {
        rows[y] = calloc((size_t)feed->width, 4 * sizeof(float));
    }
    for (int begin = 0, end = 0; begin < feed->height; begin = end) {
        end = random_in(begin + 1, feed->height);
        sample_in_random_strips(sampler, begin, end, rows + begin, scratch);
    }
    for (int y = 0; y < feed->height; y++) {
        check_row(test, sampler, y, rows[y]);
        free(rows[y]);
    }

    free(rows);
    free(scratch);
}

static void every_format_matches_the_plain_version(void **state)
{
    (void)state;
    apn_region region = {0};

    for (int i = 0; i < CASES_FOR_EACH_FORMAT * APUNN_FORMAT_I422; i++) {
        scene test = {0};
        random_frame(&test, APUNN_FORMAT_RGB + i % APUNN_FORMAT_I422);
        desaturate(&test);
        random_feed(&test);

        apn_sampler *sampler;
        apn_region_reset(&region);
        assert_int_equal(
            apn_sampler_open(&region, &test.frame, &test.feed, 0, 0, test.channels, &sampler),
            APUNN_OK);
        check_in_random_bands(&test, sampler);

        for (int plane = 0; plane < 3; plane++) {
            free(test.planes[plane]);
        }
    }
    apn_region_free(&region);
}

/* A warp that only turns and shifts by whole pixels shows what a crop shows, saturation and all. */
static void a_whole_pixel_warp_equals_a_crop(void **state)
{
    (void)state;
    enum { SIDE = 32 };

    for (int i = 0; i < 20 * APUNN_FORMAT_I422; i++) {
        scene test = {0};
        random_frame(&test, APUNN_FORMAT_RGB + i % APUNN_FORMAT_I422);
        random_feed(&test);
        test.feed.width = test.feed.height = SIDE;
        test.feed.crop = (apunn_box){floorf(test.feed.crop.x), test.feed.crop.y, SIDE, SIDE};

        uint8_t cropped[SIDE * SIDE * 3];
        uint8_t warped[SIDE * SIDE * 3];
        assert_int_equal(apunn_frame_render(&test.frame, &test.feed, cropped, 0, &test.feed.warp),
                         APUNN_OK);
        test.feed.fit = APUNN_FIT_WARP;
        assert_int_equal(apunn_frame_render(&test.frame, &test.feed, warped, 0, NULL), APUNN_OK);

        for (size_t byte = 0; byte < sizeof warped; byte++) {
            assert_in_range(abs(warped[byte] - cropped[byte]), 0, 1);
        }
        for (int plane = 0; plane < 3; plane++) {
            free(test.planes[plane]);
        }
    }
}

static void the_default_size_has_the_true_proportions(void **state)
{
    (void)state;
    static const uint8_t pixels[12 * 6];
    static const struct {
        double aspect;
        int rotation, width, height;
    } cases[] = {{0, 0, 12, 6},    {1, 90, 6, 12},     {1.5, 0, 18, 6},
                 {1.5, 90, 6, 18}, {0.75, 180, 12, 8}, {0.75, 270, 8, 12}};
    apn_region region = {0};

    for (size_t i = 0; i < APN_COUNT(cases); i++) {
        apunn_frame frame;
        apunn_frame_init(&frame, sizeof frame, APUNN_FORMAT_GREY, 12, 6, pixels, 0);
        frame.pixel_aspect = cases[i].aspect;
        frame.rotation = cases[i].rotation;

        apn_sampler *sampler;
        assert_int_equal(apn_sampler_open(&region, &frame, NULL, 0, 0, 3, &sampler), APUNN_OK);
        assert_int_equal(apn_sampler_feed(sampler)->width, cases[i].width);
        assert_int_equal(apn_sampler_feed(sampler)->height, cases[i].height);
    }
    apn_region_free(&region);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_format_matches_the_plain_version),
        cmocka_unit_test(a_whole_pixel_warp_equals_a_crop),
        cmocka_unit_test(the_default_size_has_the_true_proportions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
