/* apn_layer_rows against the rows that each output row really reads. */
#include "base/numbers.h"
#include "graph/layer.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

enum { CHANNELS = 3, WIDTH = 16, MAX_HEIGHT = 9 };

static bool bind_to(apn_layer *layer, int height, apn_geometry *geometry)
{
    int values[] = {0, 1};
    apn_tensor tensors[2] = {{.type = APUNN_TYPE_FLOAT32,
                              .layout = APN_IMAGE,
                              .rank = 4,
                              .dims = {1, CHANNELS, height, WIDTH}}};
    apn_node node = {.name = "layer",
                     .op = &apn_layer_op,
                     .input_count = 1,
                     .output_count = 1,
                     .inputs = &values[0],
                     .outputs = &values[1],
                     .layer = layer};
    layer->op = "Test";
    layer->input_count = 1;
    layer->input_channels[0] = CHANNELS;
    layer->channels = CHANNELS;
    return apn_layer_bind(&(apn_call){.node = &node, .tensors = tensors}, NULL, geometry) ==
           APUNN_OK;
}

static bool reads(const apn_layer *layer, const apn_geometry *geometry, int output, int input)
{
    const apn_window *window = &layer->window;
    int pad = geometry->pad_before[APN_Y];
    int last = geometry->input[0].height - 1;
    if (layer->kind == APN_LAYER_PAD) {
        int row = output - pad;
        int mirrored = row < 0 ? -row : APN_MIN(row, 2 * last - row);
        const int sources[] = {[APN_PAD_CONSTANT] = row,
                               [APN_PAD_EDGE] = APN_CLAMP(row, 0, last),
                               [APN_PAD_REFLECT] = mirrored};
        return sources[layer->pad.mode] == input;
    }

    int sliding = layer->kind == APN_LAYER_CONV ? output : input;
    int tapped = layer->kind == APN_LAYER_CONV ? input : output;
    for (int tap = 0; tap < window->size[APN_Y]; tap++) {
        if (sliding * window->stride[APN_Y] + tap * window->dilation[APN_Y] - pad == tapped) {
            return true;
        }
    }
    return false;
}

/* Each row's span holds all that it reads, stays inside the input, and never moves back; a band's
 * span runs from that of its first row to that of its last. */
static void check_spans(const apn_layer *layer, const apn_geometry *geometry)
{
    int height = geometry->input[0].height;
    apn_span first = apn_layer_rows(layer, geometry, 0, (apn_span){0, 1});
    apn_span previous = {0, 0};
    for (int row = 0; row < geometry->output.height; row++) {
        apn_span span = apn_layer_rows(layer, geometry, 0, (apn_span){row, row + 1});
        assert_in_range(span.begin, previous.begin, span.end);
        assert_in_range(span.end, previous.end, height);
        for (int input = 0; input < height; input++) {
            bool inside = input >= span.begin && input < span.end;
            assert_true(inside || !reads(layer, geometry, row, input));
        }

        apn_span band = apn_layer_rows(layer, geometry, 0, (apn_span){0, row + 1});
        assert_int_equal(band.begin, first.begin);
        assert_int_equal(band.end, span.end);
        previous = span;
    }
}

/* Returns how many heights the layer accepts. */
static int check_heights(apn_layer *layer)
{
    int accepted = 0;
    for (int height = 1; height <= MAX_HEIGHT; height++) {
        apn_geometry geometry;
        if (bind_to(layer, height, &geometry)) {
            check_spans(layer, &geometry);
            accepted++;
        }
    }
    return accepted;
}

static void windows_get_the_rows_they_read(void **state)
{
    (void)state;
    for (int code = 0; code < 2 * 4 * 3 * 2 * 5; code++) {
        apn_layer layer = {.kind = code % 2 ? APN_LAYER_CONV : APN_LAYER_CONV_TRANSPOSE,
                           .groups = 1,
                           .window = {.size = {1 + code / 2 % 4, 1},
                                      .stride = {1 + code / 8 % 3, 1},
                                      .dilation = {1 + code / 24 % 2, 1},
                                      .pad_before = {code / 48, 0},
                                      .pad_after = {code % 3, 0}}};
        assert_true(check_heights(&layer) > 0);
    }
}

static void pads_get_the_rows_they_read(void **state)
{
    (void)state;
    for (int mode = APN_PAD_CONSTANT; mode <= APN_PAD_REFLECT; mode++) {
        int least = mode == APN_PAD_CONSTANT ? -3 : 0;
        for (int before = least; before <= 4; before++) {
            for (int after = least; after <= 4; after++) {
                apn_layer layer = {.kind = APN_LAYER_PAD,
                                   .window = {.pad_before = {before, 0}, .pad_after = {after, 0}},
                                   .pad.mode = (apn_pad_mode)mode};
                assert_true(check_heights(&layer) > 0);
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(windows_get_the_rows_they_read),
        cmocka_unit_test(pads_get_the_rows_they_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
