/* The layers that move channels to and from the plain layout. */
#include "cpu/bytes.h"

#include <string.h>

static void copy_pixels(const apn_kernels *kernels, float *to, ptrdiff_t to_stride,
                        const float *from, ptrdiff_t from_stride, int count, int channels)
{
    if (to_stride == channels && from_stride == channels) {
        memcpy(to, from, (size_t)count * channels * sizeof(float));
        return;
    }

    const apn_operand sources[2] = {{.data = from, .stride = from_stride}, {.data = from}};
    kernels->move(to, to_stride, count, channels, APN_MOVE_COPY, sources);
}

/* With one pixel to an image, both orders are the same. */
static bool is_channels_last(const apn_layer *layer, const apn_extent *extent)
{
    return layer->plain.channels_last || (extent->height == 1 && extent->width == 1);
}

/* Where a row starts in the plain tensor; in NCHW, within the first channel's plane. */
static size_t plain_offset(const apn_layer *layer, const apn_extent *extent, const apn_band *band,
                           int image, int y)
{
    size_t row = (size_t)extent->width * (is_channels_last(layer, extent) ? layer->channels : 1);
    size_t elements = (size_t)extent->height * extent->width * layer->channels;
    return (band->images.begin + image) * elements + y * row;
}

static float *plain_row(const apn_layer *layer, const apn_extent *extent, const apn_band *band,
                        int image, int y)
{
    return (float *)band->plain + plain_offset(layer, extent, band, image, y);
}

static void choose_plain(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                         apn_choice *choice)
{
    const apn_layer *layer = prepared->layer;
    bool activates = layer->activation.kind != APN_ACTIVATION_NONE;

    /* These move four floats at a time, whatever the tier. */
    choice->kernel = layer->kind == APN_LAYER_FROM_PLAIN ? "from plain" : "to plain";
    choice->operations = apn_extent_pixels(&geometry->output) * APN_PIXEL_STRIDE(layer->channels) *
                         (APN_MAX(prepared->kernels->lanes, 4) * 0.75 + (activates ? 3 : 0));
}

static void run_from_plain(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                           const apn_band *band)
{
    const apn_layer *layer = prepared->layer;
    const apn_extent *extent = &geometry->input[0];
    int width = geometry->output.width;
    int channels = layer->channels;

    APN_EACH_ROW (band, image, y) {
        float *to = apn_row(&band->output, image, y);
        const float *from = plain_row(layer, extent, band, image, y);
        if (is_channels_last(layer, extent)) {
            copy_pixels(prepared->kernels, to, APN_PIXEL_STRIDE(channels),
                        from + (ptrdiff_t)band->plain_column * channels, channels, width, channels);
        } else {
            prepared->kernels->from_planes(to, from + band->plain_column,
                                           (ptrdiff_t)extent->height * extent->width, width,
                                           channels);
        }
    }
}

const apn_method apn_method_from_plain = {NULL, choose_plain, run_from_plain};

/* The band's rows of one image are one run in each plane. */
static void activate_plain(const apn_cpu_layer *prepared, const apn_extent *extent,
                           const apn_band *band, int image)
{
    const apn_layer *layer = prepared->layer;
    int planes = is_channels_last(layer, extent) ? 1 : layer->channels;
    ptrdiff_t length =
        (ptrdiff_t)apn_span_length(band->rows) * extent->width * (layer->channels / planes);

    for (ptrdiff_t plane = 0; plane < planes; plane++) {
        float *run = plain_row(layer, extent, band, image, band->rows.begin) +
                     plane * extent->height * extent->width;
        prepared->kernels->activate(run, run, length, &layer->activation);
    }
}

static void run_to_plain(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                         const apn_band *band)
{
    const apn_layer *layer = prepared->layer;
    const apn_extent *extent = &geometry->input[0];
    ptrdiff_t stride = APN_PIXEL_STRIDE(extent->channels);
    int channels = layer->channels;

    APN_EACH_ROW (band, image, y) {
        float *to = plain_row(layer, extent, band, image, y);
        const float *from = apn_row(&band->input[0], image, y) + layer->plain.first_channel;
        if (is_channels_last(layer, extent) && channels > 1) {
            copy_pixels(prepared->kernels, to, channels, from, stride, extent->width, channels);
        } else {
            prepared->kernels->to_planes(to, (ptrdiff_t)extent->height * extent->width, from,
                                         stride, extent->width, channels);
        }

        if (y == band->rows.end - 1 && layer->activation.kind != APN_ACTIVATION_NONE) {
            activate_plain(prepared, extent, band, image);
        }
    }
}

const apn_method apn_method_to_plain = {NULL, choose_plain, run_to_plain};

/* ---- With bytes. Whichever side has them, it is bytes that are rearranged ---- */

/* Floats are as quickly rearranged as the bytes from which they are widened. */
bool apn_byte_plain_suits(const apn_layer *layer)
{
    return layer->kind == APN_LAYER_FROM_PLAIN ||
           (layer->kind == APN_LAYER_TO_PLAIN && layer->format.element == APN_UINT8);
}

static bool is_bytes(apn_number_format format)
{
    return format.element == APN_UINT8;
}

/* One table changes the bytes' format and sign, and applies the activation. */
static apunn_status prepare_bytes(apn_cpu_layer *prepared)
{
    const apn_layer *layer = prepared->layer;
    apn_number_format from = layer->input_formats[0];
    apn_number_format to = layer->format;
    bool reads = layer->kind == APN_LAYER_FROM_PLAIN;
    int flip = layer->plain.is_signed && is_bytes(reads ? from : to) ? 0x80 : 0;

    return apn_tabulate(prepared, is_bytes(from) ? from : to, reads ? flip : 0,
                        is_bytes(to) ? to : from, reads ? 0 : flip);
}

/* The scratch has a row of bytes, and after so many one of floats or bytes. */
static size_t spare_offset(const apn_extent *image)
{
    return APN_ROUND_UP((size_t)apn_row_elements(image), APN_ALIGNMENT);
}

static void choose_bytes(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                         apn_choice *choice)
{
    const apn_layer *layer = prepared->layer;
    bool reads = layer->kind == APN_LAYER_FROM_PLAIN;
    bool activates = layer->activation.kind != APN_ACTIVATION_NONE;

    choose_plain(prepared, geometry, choice);
    choice->kernel = reads ? "bytes from plain" : "bytes to plain";
    choice->scratch_bytes = spare_offset(reads ? &geometry->output : &geometry->input[0]) *
                            (1 + (activates ? sizeof(float) : 1));
}

static void read_plain(const apn_cpu_layer *prepared, uint8_t *to, const apn_band *band,
                       size_t first, size_t count)
{
    const apn_layer *layer = prepared->layer;
    if (is_bytes(layer->input_formats[0])) {
        memcpy(to, (const uint8_t *)band->plain + first, count);
    } else {
        prepared->kernels->to_bytes(to, (const float *)band->plain + first, (ptrdiff_t)count,
                                    layer->format);
    }
}

static void bytes_from_plain(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                             const apn_band *band, int image, int y)
{
    const apn_layer *layer = prepared->layer;
    const apn_kernels *kernels = prepared->kernels;
    const apn_extent *extent = &geometry->input[0];
    size_t width = (size_t)geometry->output.width;
    int channels = layer->channels;
    int stride = APN_PIXEL_STRIDE(channels);
    size_t first = plain_offset(layer, extent, band, image, y);
    uint8_t *staged = band->scratch;
    uint8_t *pixels = is_bytes(layer->format) ? apn_byte_row(&band->output, image, y)
                                              : staged + spare_offset(&geometry->output);

    if (is_channels_last(layer, extent)) {
        read_plain(prepared, channels == stride ? pixels : staged, band,
                   first + (size_t)band->plain_column * channels, width * channels);
        if (channels != stride) {
            apn_copy_bytes(prepared, pixels, stride, (apn_byte_source){staged, channels},
                           (int)width, stride);
        }
    } else {
        size_t plane = (size_t)extent->height * extent->width;
        for (int c = 0; c < channels; c++) {
            read_plain(prepared, staged + c * width, band, first + c * plane + band->plain_column,
                       width);
        }
        kernels->bytes->from_planes(pixels, staged, (ptrdiff_t)width, (int)width, channels);
    }

    ptrdiff_t count = apn_row_elements(&geometry->output);
    if (prepared->entries) {
        kernels->look_up(pixels, pixels, count, prepared->entries);
    }
    if (!is_bytes(layer->format)) {
        kernels->from_bytes(apn_row(&band->output, image, y), pixels, count,
                            layer->input_formats[0]);
    }
}

static void bytes_to_plain(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                           const apn_band *band, int image, int y)
{
    const apn_layer *layer = prepared->layer;
    const apn_kernels *kernels = prepared->kernels;
    const apn_extent *extent = &geometry->input[0];
    ptrdiff_t count = apn_row_elements(extent);
    uint8_t *staged = band->scratch;
    const void *row = apn_any_row(&band->input[0], image, y);

    if (!is_bytes(layer->input_formats[0])) {
        if (layer->activation.kind != APN_ACTIVATION_NONE) {
            float *activated = (float *)(staged + spare_offset(extent));
            kernels->activate(activated, row, count, &layer->activation);
            row = activated;
        }
        kernels->to_bytes(staged, row, count, layer->format);
        row = staged;
    }
    if (prepared->entries) {
        kernels->look_up(staged, row, count, prepared->entries);
        row = staged;
    }

    uint8_t *to = (uint8_t *)band->plain + plain_offset(layer, extent, band, image, y);
    apn_byte_source from = {(const uint8_t *)row + layer->plain.first_channel,
                            APN_PIXEL_STRIDE(extent->channels)};
    int planes = is_channels_last(layer, extent) ? 1 : layer->channels;
    int channels = layer->channels / planes;
    for (size_t plane = 0; plane < (size_t)planes; plane++, from.data++) {
        apn_copy_bytes(prepared, to + plane * extent->height * extent->width, channels, from,
                       extent->width, channels);
    }
}

static void run_bytes(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                      const apn_band *band)
{
    APN_EACH_ROW (band, image, y) {
        if (prepared->layer->kind == APN_LAYER_FROM_PLAIN) {
            bytes_from_plain(prepared, geometry, band, image, y);
        } else {
            bytes_to_plain(prepared, geometry, band, image, y);
        }
    }
}

const apn_method apn_method_byte_plain = {prepare_bytes, choose_bytes, run_bytes};
