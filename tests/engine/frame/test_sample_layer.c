/* The format that a frame's samples fit exactly, and the layer that stores them in it. */
#include "base/half.h"
#include "base/numbers.h"
#include "cpu/cpu.h"
#include "frame/sampler.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

/* Wider than the pieces in which the layer converts a row. */
enum { WIDTH = 1031, HEIGHT = 3, PADDED = WIDTH + 6, LEFT = 5 };

typedef struct feed_case {
    float mean[3], scale, fill;
    apn_element element;
    apunn_format format;
    int shrinking, channels;
} feed_case;

static const feed_case feed_cases[] = {
    {{0, 0, 0}, 1, 0, APN_UINT8, APUNN_FORMAT_RGB, 1, 3},
    {{0, 0, 0}, 1 / 255.0F, 114, APN_UINT8, APUNN_FORMAT_BGRA, 1, 3},
    {{127, 127, 127}, 1 / 128.0F, 255, APN_UINT8, APUNN_FORMAT_GREY, 1, 3},
    {{127.5F, 127.5F, 127.5F}, 1 / 128.0F, 0, APN_FLOAT16, APUNN_FORMAT_RGB, 1, 3},
    {{104, 117, 123}, 1, 0, APN_FLOAT16, APUNN_FORMAT_RGB, 1, 3},
    {{0.125F, 0, 254.875F}, 0x1p-11F, 0, APN_FLOAT16, APUNN_FORMAT_RGB, 1, 3},
    {{0, 0, 0}, -256, 0.5F, APN_FLOAT16, APUNN_FORMAT_RGB, 1, 3},
    {{0, 0, 0}, 1, 0.1F, APN_FLOAT32, APUNN_FORMAT_RGB, 1, 3},
    {{127, 127, 127}, 1 / 127.0F, 0, APN_FLOAT32, APUNN_FORMAT_RGB, 1, 3},
    {{0, 0, 0}, 1, 0, APN_FLOAT32, APUNN_FORMAT_YUYV, 1, 3},
    {{0, 0, 0}, 1, 0, APN_FLOAT32, APUNN_FORMAT_RGB, 2, 3},
    {{0, 0, 0}, 1, 0, APN_FLOAT32, APUNN_FORMAT_RGB, 1, 1},
};

static apn_sampler *open_case(apn_region *region, const feed_case *tested)
{
    static uint8_t pixels[WIDTH * HEIGHT * 4];
    for (size_t i = 0; i < sizeof pixels; i++) {
        pixels[i] = (uint8_t)(i * 7 + i / 256);
    }

    apunn_frame frame;
    apunn_frame_init(&frame, sizeof frame, tested->format, WIDTH, HEIGHT, pixels, 0);

    apunn_feed feed;
    apunn_feed_defaults(&feed, sizeof feed);
    feed.crop = (apunn_box){0, 0, (float)(PADDED * tested->shrinking), HEIGHT};
    for (int channel = 0; channel < 3; channel++) {
        feed.mean[channel] = tested->mean[channel];
        feed.scale[channel] = tested->scale;
        feed.fill[channel] = tested->fill;
    }

    apn_sampler *sampler;
    assert_int_equal(
        apn_sampler_open(region, &frame, &feed, PADDED, HEIGHT, tested->channels, &sampler),
        APUNN_OK);
    return sampler;
}

/* Runs the layer on the last row, from column LEFT on. A zero follows what it is to write. */
static void *sample_row(apn_region *region, apn_sampler *sampler, apn_number_format format)
{
    const apn_layer layer = {.kind = APN_LAYER_SAMPLE, .channels = 3};
    apn_frames frames = {&sampler, 1, apn_sampler_scratch_bytes(sampler), format, {0}};
    apn_geometry geometry = {.output = {1, HEIGHT, PADDED - LEFT, 3}, .frames = &frames};
    apn_sequence sequence = apn_lone_layer(&layer, &geometry);
    apn_cpu_layer *prepared;
    apn_choice choice;
    assert_int_equal(apn_cpu_prepare(APUNN_ISA_AUTO, &layer, &prepared), APUNN_OK);
    assert_true(apn_cpu_backend.choose(prepared, &sequence, &choice));

    size_t bytes = (PADDED - LEFT) * apn_pixel_bytes(format.element, 3);
    void *row = apn_region_alloc(region, bytes + 1, 1);
    apn_band band = {.images = {0, 1},
                     .rows = {HEIGHT - 1, HEIGHT},
                     .channels = {0, 3},
                     .output = {&row, format, HEIGHT - 1, 1},
                     .plain_column = LEFT,
                     .scratch = apn_region_alloc(region, choice.scratch_bytes, 1)};
    apn_cpu_run(prepared, &geometry, &choice, &band);
    apn_cpu_release(prepared);

    assert_int_equal(((uint8_t *)row)[bytes], 0);
    return row;
}

static void the_exact_format_loses_nothing(void **state)
{
    (void)state;
    apn_region region = {0};

    for (const feed_case *tested = feed_cases; tested < feed_cases + APN_COUNT(feed_cases);
         tested++) {
        apn_sampler *sampler = open_case(&region, tested);
        apn_number_format format = apn_sampler_exact_format(sampler);
        assert_int_equal(format.element, tested->element);

        const float *floats = sample_row(&region, sampler, (apn_number_format){0});
        const void *narrow = sample_row(&region, sampler, format);
        for (int i = 0; format.element != APN_FLOAT32 && i < 4 * (PADDED - LEFT); i++) {
            float stored =
                format.element == APN_FLOAT16
                    ? apn_from_half(((const uint16_t *)narrow)[i])
                    : (float)(((const uint8_t *)narrow)[i] - format.zero_point) * format.scale;
            assert_true(stored == floats[i] || i % 4 == 3); /* no layer reads the fourth lane */
        }
    }
    apn_region_free(&region);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_exact_format_loses_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
