/* Layers that move whole pixels: padding and resizing. */
#include "cpu/bytes.h"

#include <string.h>

static void choose_pad(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                       apn_choice *choice)
{
    choice->kernel = "pad";
    choice->operations = apn_output_lanes(prepared, geometry) * 2;
}

/* The input index that a padded one shows, or -1 for the constant. */
static int pad_source(apn_pad_mode mode, int index, int size)
{
    if (index >= 0 && index < size) {
        return index;
    }
    if (mode == APN_PAD_CONSTANT) {
        return -1;
    }
    if (mode == APN_PAD_EDGE || size == 1) {
        return APN_CLAMP(index, 0, size - 1);
    }

    int period = 2 * (size - 1);
    int place = (index < 0 ? -index : index) % period;
    return place < size ? place : period - place;
}

/* Fills output pixels one by one; `from` is NULL in a row of the constant. Its bits fill a word,
 * which is one float or four bytes. */
static void pad_pixels(const apn_layer *layer, const apn_geometry *geometry, char *to,
                       const char *from, uint32_t constant, apn_span pixels)
{
    size_t bytes = apn_pixel_bytes(layer->format.element, layer->channels);

    for (int x = pixels.begin; x < pixels.end; x++) {
        int source =
            pad_source(layer->pad.mode, x - geometry->pad_before[APN_X], geometry->input[0].width);
        if (from && source >= 0) {
            memcpy(to + x * bytes, from + source * bytes, bytes);
            continue;
        }
        for (size_t i = 0; i < bytes; i += sizeof constant) {
            memcpy(to + x * bytes + i, &constant, sizeof constant);
        }
    }
}

static uint32_t constant_bits(const apn_cpu_layer *prepared)
{
    const apn_layer *layer = prepared->layer;
    float value = layer->pad.value;
    uint32_t bits;
    if (layer->format.element == APN_UINT8) {
        prepared->kernels->to_bytes(&bits, (float[]){value, value, value, value}, 4, layer->format);
    } else {
        memcpy(&bits, &value, sizeof bits);
    }
    return bits;
}

bool apn_byte_pad_suits(const apn_layer *layer)
{
    return layer->kind == APN_LAYER_PAD && apn_same_format(layer->input_formats[0], layer->format);
}

static void run_pad(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                    const apn_band *band)
{
    const apn_layer *layer = prepared->layer;
    size_t bytes = apn_pixel_bytes(layer->format.element, layer->channels);
    uint32_t constant = constant_bits(prepared);
    int width = geometry->output.width;
    int left = geometry->pad_before[APN_X];
    int begin = APN_CLAMP(left, 0, width);
    int end = APN_CLAMP(left + geometry->input[0].width, begin, width);

    APN_EACH_ROW (band, image, y) {
        char *to = apn_any_row(&band->output, image, y);
        int source =
            pad_source(layer->pad.mode, y - geometry->pad_before[APN_Y], geometry->input[0].height);
        const char *from = source < 0 ? NULL : apn_any_row(&band->input[0], image, source);

        if (!from || begin == end) {
            pad_pixels(layer, geometry, to, from, constant, (apn_span){0, width});
            continue;
        }
        pad_pixels(layer, geometry, to, from, constant, (apn_span){0, begin});
        memcpy(to + begin * bytes, from + (begin - left) * bytes, (end - begin) * bytes);
        pad_pixels(layer, geometry, to, from, constant, (apn_span){end, width});
    }
}

const apn_method apn_method_pad = {NULL, choose_pad, run_pad};

/* The scratch has the columns, and then for a linear resize a row of the input. */
static size_t columns_bytes(const apn_geometry *geometry)
{
    return APN_ROUND_UP(geometry->output.width * sizeof(apn_resize_column), APN_ALIGNMENT);
}

static void choose_resize(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                          apn_choice *choice)
{
    bool linear = prepared->layer->linear;

    choice->kernel = linear ? "linear resize" : "nearest resize";
    choice->operations = apn_output_lanes(prepared, geometry) * (linear ? 6 : 3);
    choice->scratch_bytes =
        columns_bytes(geometry) +
        (linear ? (size_t)apn_row_elements(&geometry->input[0]) * sizeof(float) : 0);
}

/* Steps through an axis's samples, dividing only at the start. */
typedef struct sampler {
    int64_t whole, rest, whole_step, rest_step, divisor;
    float reciprocal;
    const int32_t *pixels; /* for nearest resizing, which needs nothing else */
} sampler;

static sampler sampler_at(const apn_sampling *sampling, int index)
{
    if (sampling->pixels) {
        return (sampler){.pixels = sampling->pixels + index};
    }

    int64_t divisor = sampling->divisor;
    int64_t position = index * sampling->step + sampling->start;
    int64_t rest = (position % divisor + divisor) % divisor;

    return (sampler){(position - rest) / divisor,
                     rest,
                     sampling->step / divisor,
                     sampling->step % divisor,
                     divisor,
                     1.0f / (float)divisor,
                     NULL};
}

/* A sample that falls on a pixel has no second neighbour, which may be outside the window. */
static inline apn_resize_column next_sample(sampler *at, int size, int stride)
{
    if (at->pixels) {
        int nearest = *at->pixels++ * stride;
        return (apn_resize_column){nearest, nearest, 0};
    }

    int first = (int)APN_CLAMP(at->whole, 0, size - 1);
    bool between = at->rest > 0 && at->whole >= 0 && at->whole < size - 1;
    apn_resize_column sample = {first * stride, (first + between) * stride,
                                between ? (float)at->rest * at->reciprocal : 0};

    at->whole += at->whole_step;
    at->rest += at->rest_step;
    if (at->rest >= at->divisor) {
        at->rest -= at->divisor;
        at->whole++;
    }
    return sample;
}

/* A blend is made in floats anyway, so a linear resize is left to the widened method. */
bool apn_byte_resize_suits(const apn_layer *layer)
{
    return layer->kind == APN_LAYER_RESIZE && !layer->linear && apn_stays_in_bytes(layer);
}

static void pick_bytes(const apn_cpu_layer *prepared, uint8_t *to, const uint8_t *from,
                       const apn_resize_column *columns, const apn_extent *output)
{
    const apn_layer *layer = prepared->layer;
    prepared->kernels->bytes->pick(to, from, columns, output->width,
                                   APN_PIXEL_STRIDE(layer->channels));
    if (!apn_same_format(layer->input_formats[0], layer->format)) {
        apn_rescale(prepared, 0, to, to, apn_row_elements(output));
    }
}

/* Where rows get much longer, it is less work to blend the two short ones first. */
static void blend_row(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                      const apn_band *band, int image, int y, apn_resize_column row)
{
    const apn_extent *input = &geometry->input[0];
    const float *first = apn_row(&band->input[0], image, row.first);
    const float *second =
        prepared->layer->linear ? apn_row(&band->input[0], image, row.second) : NULL;

    if (second && second != first && geometry->output.width / 2 >= input->width) {
        float *blended = (float *)((char *)band->scratch + columns_bytes(geometry));
        prepared->kernels->resize(blended, first, second, row.share, &(apn_resize_column){0}, 1,
                                  (int)apn_row_elements(input));
        first = second = blended;
    }
    prepared->kernels->resize(apn_row(&band->output, image, y), first, second, row.share,
                              band->scratch, geometry->output.width,
                              APN_PIXEL_STRIDE(input->channels));
}

static void run_resize(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                       const apn_band *band)
{
    const apn_extent *input = &geometry->input[0];
    int stride = APN_PIXEL_STRIDE(input->channels);
    int width = geometry->output.width;

    apn_resize_column *columns = band->scratch;
    sampler across = sampler_at(&geometry->sampling[APN_X], 0);
    for (int x = 0; x < width; x++) {
        columns[x] = next_sample(&across, input->width, stride);
    }

    for (int image = 0; image < apn_span_length(band->images); image++) {
        sampler down = sampler_at(&geometry->sampling[APN_Y], band->rows.begin);
        for (int y = band->rows.begin; y < band->rows.end; y++) {
            apn_resize_column row = next_sample(&down, input->height, 1);
            if (prepared->layer->format.element == APN_UINT8) {
                pick_bytes(prepared, apn_byte_row(&band->output, image, y),
                           apn_byte_row(&band->input[0], image, row.first), columns,
                           &geometry->output);
            } else {
                blend_row(prepared, geometry, band, image, y, row);
            }
        }
    }
}

const apn_method apn_method_resize = {NULL, choose_resize, run_resize};
