/* Runs a layer as the band contract allows at its worst: scattered rows, NaN in the padding lanes,
 * windows with no spare row, and guards around everything that is written. */
#include "check.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* An image tensor whose rows lie in random order, with guards between them. */
typedef struct scattered {
    apn_extent extent;
    apn_number_format format;
    char *memory;
    size_t bytes;
    void **rows;
    void **window; /* room for one band's table, which ends at an unreadable page */
} scattered;

typedef struct layer_check {
    const test_case *tested;
    const double *expected;
    double largest;
    scattered inputs[APN_LAYER_INPUTS], output;
    uint8_t *plain;
    size_t plain_bytes; /* 0 unless it is the output */
} layer_check;

static char problem[200];

static scattered scatter(apn_extent extent, apn_number_format format, int images,
                         const float *values)
{
    int count = extent.images * extent.height;
    size_t stride = APN_PIXEL_STRIDE(extent.channels);
    size_t gap = apn_pixel_bytes(format.element, 4 * random_between(0, 4));
    size_t pitch = gap + extent.width * apn_pixel_bytes(format.element, extent.channels);
    size_t window_rows = (size_t)images * extent.height;
    scattered made = {extent,
                      format,
                      case_memory(count * pitch, APN_SLACK),
                      count * pitch + APN_SLACK,
                      case_memory((count + window_rows) * sizeof(void *), 0),
                      NULL};
    made.window = made.rows + count + window_rows;

    for (int i = 0; i < count; i++) {
        int other = random_between(0, i);
        made.rows[i] = made.rows[other];
        made.rows[other] = made.memory + i * pitch + gap;
    }
    for (int pixel = 0; values && pixel < count * extent.width; pixel++) {
        for (int c = 0; c < extent.channels; c++) {
            store_number(made.rows[pixel / extent.width], pixel % extent.width * stride + c, format,
                         *values++);
        }
    }
    return made;
}

static apn_rows window_of(const scattered *tensor, apn_span images, apn_span rows)
{
    int count = apn_span_length(rows);
    void **table = tensor->window - apn_span_length(images) * count;

    for (int i = 0; i < apn_span_length(images) * count; i++) {
        int image = (images.begin + i / count) % tensor->extent.images;
        table[i] = tensor->rows[image * tensor->extent.height + rows.begin + i % count];
    }
    return (apn_rows){table, tensor->format, rows.begin, count};
}

static size_t plain_index(const test_case *tested, size_t dense)
{
    const apn_extent *extent = &tested->geometry.output;
    size_t area = (size_t)extent->height * extent->width;
    size_t pixel = dense / extent->channels;

    if (tested->layer.plain.channels_last) {
        return dense;
    }
    return (pixel / area * extent->channels + dense % extent->channels) * area + pixel % area;
}

static bool is_close(const layer_check *run, double actual, double expected)
{
    const apn_layer *layer = &run->tested->layer;
    bool sums = layer->kind == APN_LAYER_CONV || layer->kind == APN_LAYER_CONV_TRANSPOSE;
    double tolerance = sums ? 1e-5 * run->largest : 2e-6 * fabs(expected) + 5e-7;
    return is_fair_output(layer, actual, expected, tolerance);
}

/* Compares a row of a band, and turns what it may have written back into guards. */
static bool take_row(const layer_check *run, int row, apn_span channels)
{
    const apn_extent *extent = &run->tested->geometry.output;
    bool plain = run->plain && run->plain_bytes;
    int stride = APN_PIXEL_STRIDE(extent->channels);
    int end = channels.end == extent->channels && !plain ? stride : channels.end;
    char *elements = plain ? (void *)run->plain : run->output.rows[row];
    size_t bytes = apn_element_bytes(run->output.format.element);

    for (int x = 0; x < extent->width; x++) {
        for (int c = channels.begin; c < end; c++) {
            size_t dense = ((size_t)row * extent->width + x) * extent->channels + c;
            size_t index = plain ? plain_index(run->tested, dense) : (size_t)x * stride + c;
            if (plain && run->tested->layer.plain.is_signed) {
                run->plain[index] ^= 0x80;
            }
            float actual = load_number(elements, index, run->output.format);
            if (c < channels.end && !is_close(run, actual, run->expected[dense])) {
                snprintf(problem, sizeof problem, "row %d, column %d, channel %d is %.9g, not %.9g",
                         row, x, c, actual, run->expected[dense]);
                return false;
            }
            memset(elements + index * bytes, GUARD_BYTE, bytes);
        }
    }
    return true;
}

static bool is_untouched(const void *memory, size_t bytes)
{
    const unsigned char *byte = memory;
    return !bytes || (byte[0] == GUARD_BYTE && !memcmp(byte, byte + 1, bytes - 1));
}

static bool check_band(const layer_check *run, const apn_cpu_layer *prepared,
                       const apn_choice *choice, apn_band *band)
{
    const test_case *tested = run->tested;

    for (int i = 0; i < tested->layer.input_count && run->inputs[i].rows; i++) {
        apn_span rows = apn_layer_rows(&tested->layer, &tested->geometry, i, band->rows);
        band->input[i] = window_of(&run->inputs[i], band->images, rows);
    }
    band->output = window_of(&run->output, band->images, band->rows);
    apn_cpu_run(prepared, &tested->geometry, choice, band);

    for (int image = band->images.begin; image < band->images.end; image++) {
        for (int y = band->rows.begin; y < band->rows.end; y++) {
            if (!take_row(run, image * tested->geometry.output.height + y, band->channels)) {
                return false;
            }
        }
    }
    return true;
}

/* The next part of [0, length): all that is left, or a random multiple of `step`. */
static bool next_span(apn_span *span, int length, int step, bool whole)
{
    int left = length - span->end;
    int taken =
        whole || !step || !left ? left : step * random_between(1, APN_DIVIDE_UP(left, step));
    *span = left ? (apn_span){span->end, APN_MIN(span->end + taken, length)} : (apn_span){0, 0};
    return left > 0;
}

static void set_up(layer_check *run)
{
    const test_case *tested = run->tested;
    const apn_extent *output = &tested->geometry.output;
    apn_layer_kind kind = tested->layer.kind;

    /* The sums are of order one before their activation, whatever that makes of them. */
    run->largest = 2;
    for (size_t i = 0; i < extent_count(output); i++) {
        run->largest = APN_MAX(run->largest, fabs(run->expected[i]));
    }

    run->output = scatter(*output, tested->layer.format, output->images, NULL);
    for (int i = 0; i < tested->layer.input_count && kind != APN_LAYER_FROM_PLAIN; i++) {
        run->inputs[i] = scatter(tested->geometry.input[i], tested->layer.input_formats[i],
                                 output->images, tested->inputs[i]);
    }

    if (kind == APN_LAYER_TO_PLAIN) {
        run->plain_bytes = extent_count(output) * apn_element_bytes(tested->layer.format.element);
        run->plain = case_memory(run->plain_bytes, 0);
    } else if (kind == APN_LAYER_FROM_PLAIN) {
        apn_number_format format = tested->layer.input_formats[0];
        run->plain = case_memory(extent_count(output) * apn_element_bytes(format.element), 0);
        for (size_t i = 0; i < extent_count(output); i++) {
            store_number(run->plain, plain_index(tested, i), format, tested->inputs[0][i]);
        }
        for (size_t i = 0; tested->layer.plain.is_signed && i < extent_count(output); i++) {
            run->plain[i] ^= 0x80;
        }
    }
}

const char *check_method(const test_case *tested, const double *expected,
                         const apn_cpu_layer *prepared, const apn_choice *choice)
{
    const apn_extent *output = &tested->geometry.output;
    layer_check run = {.tested = tested, .expected = expected};
    set_up(&run);

    size_t scratch_bytes = APN_ROUND_UP(choice->scratch_bytes, APN_ALIGNMENT);
    char *scratch = case_memory(scratch_bytes, APN_SLACK);
    apn_band band = {.plain = run.plain, .scratch = scratch};

    for (int whole = 0; whole < 2; whole++) {
        while (next_span(&band.images, output->images, 1, whole)) {
            while (next_span(&band.rows, output->height, 1, whole)) {
                while (next_span(&band.channels, output->channels, choice->channel_step, whole)) {
                    if (!check_band(&run, prepared, choice, &band)) {
                        return problem;
                    }
                    if (!is_untouched(run.output.memory, run.output.bytes) ||
                        !is_untouched(run.plain, run.plain_bytes)) {
                        return "it wrote outside its band";
                    }
                }
            }
        }
    }

    size_t spare = scratch_bytes - choice->scratch_bytes + APN_SLACK;
    return is_untouched(scratch + choice->scratch_bytes, spare) ? NULL : "it overran its scratch";
}
