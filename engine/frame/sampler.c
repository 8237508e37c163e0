/* Checks a feed, works out where it looks in the frame, and hands its rows to the filters. */
#include "frame/state.h"

#include <assert.h>
#include <math.h>

/* Room for the largest frame with a network's padding. */
enum { INPUT_LIMIT_IN_FRAMES = 2 };

static const apunn_feed default_feed = {
    .size = sizeof(apunn_feed), .batch = 1, .warp = {{1, 0, 0, 0, 1, 0}}, .scale = {1, 1, 1}};

void apunn_feed_defaults(apunn_feed *feed, size_t size)
{
    apn_struct_write(feed, size, &default_feed, sizeof default_feed);
}

static apunn_status check_feed(const apunn_feed *feed)
{
    if ((unsigned)feed->axes > APUNN_AXES_NHWC || (unsigned)feed->fit > APUNN_FIT_WARP ||
        (unsigned)feed->filter > APUNN_FILTER_AREA || (unsigned)feed->order > APUNN_ORDER_BGR) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the feed's axes, fit, filter or order is unknown");
    }
    if (feed->width < 0 || feed->height < 0 || feed->batch < 1) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "a feed cannot be %dx%d with a batch of %d",
                        feed->width, feed->height, feed->batch);
    }

    for (int i = 0; i < 3; i++) {
        if (!isfinite(feed->mean[i]) || !isfinite(feed->scale[i]) || !isfinite(feed->fill[i])) {
            return apn_fail(APUNN_ERROR_ARGUMENT, "the feed's mean, scale or fill is not finite");
        }
    }
    for (int i = 0; i < 6 && feed->fit == APUNN_FIT_WARP; i++) {
        if (!isfinite(feed->warp.m[i])) {
            return apn_fail(APUNN_ERROR_ARGUMENT, "the feed's warp is not finite");
        }
    }
    return APUNN_OK;
}

static apunn_status settle_crop(apunn_feed *feed, const apunn_frame *frame)
{
    apunn_box crop = feed->crop;
    bool unset = crop.x == 0 && crop.y == 0 && crop.width == 0 && crop.height == 0;

    if (unset || feed->fit == APUNN_FIT_WARP) {
        feed->crop = (apunn_box){frame->region.x, frame->region.y, frame->region.width,
                                 frame->region.height};
    } else if (!(crop.width > 0 && crop.height > 0 &&
                 fabsf(crop.x) + fabsf(crop.y) + crop.width + crop.height < 1e9F)) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the crop %gx%g at %g,%g is empty or out of range",
                        crop.width, crop.height, crop.x, crop.y);
    }
    return APUNN_OK;
}

static double first_given(int feeds, int models, double pictures)
{
    if (feeds > 0) {
        return feeds;
    }
    return models > 0 ? models : fmax(1, round(pictures));
}

/* A stored pixel's length along an axis of the input, in squares that fit inside it. So a picture
 * is stretched to its true proportions, never squeezed, and loses no detail. */
static double pixel_length(const apn_sampler *sampler, int axis)
{
    bool along_stored_rows = (axis == 0) != sampler->turned;
    double aspect = sampler->frame.pixel_aspect;
    return fmax(1, along_stored_rows ? aspect : 1 / aspect);
}

static apunn_status settle_size(apn_sampler *sampler, int model_width, int model_height)
{
    apunn_feed *feed = &sampler->feed;
    double across = sampler->turned ? feed->crop.height : feed->crop.width;
    double down = sampler->turned ? feed->crop.width : feed->crop.height;
    double width = first_given(feed->width, model_width, across * pixel_length(sampler, 0));
    double height = first_given(feed->height, model_height, down * pixel_length(sampler, 1));
    APN_TRY(apn_check_picture_size("an input", width, height, INPUT_LIMIT_IN_FRAMES));

    feed->width = (int)width;
    feed->height = (int)height;
    return APUNN_OK;
}

/* ITU-R BT.601 and BT.709 differ in the shares of red and blue in the luma. */
static apn_yuv yuv_of(const apunn_frame *frame)
{
    float red = frame->matrix == APUNN_MATRIX_BT709 ? 0.2126F : 0.299F;
    float blue = frame->matrix == APUNN_MATRIX_BT709 ? 0.0722F : 0.114F;
    float green = 1 - red - blue;
    bool full = frame->range == APUNN_RANGE_FULL;
    float chroma = full ? 2 : 2 * 255.0F / 224;

    apn_yuv yuv;
    yuv.y = quad_splat(full ? 1 : 255.0F / 219);
    yuv.u = (quad){0, -blue / green, 1, 0} * (chroma * (1 - blue));
    yuv.v = (quad){1, -red / green, 0, 0} * (chroma * (1 - red));
    yuv.offset = yuv.y * (full ? 0.0F : -16.0F) - (yuv.u + yuv.v) * 128.0F;
    return yuv;
}

static void set_normalisation(apn_sampler *sampler)
{
    static const float luma_weights[2][3] = {{0.299F, 0.587F, 0.114F}, {0.114F, 0.587F, 0.299F}};
    const apunn_feed *feed = &sampler->feed;

    for (int lane = 0; lane < 3; lane++) {
        int channel = sampler->luma ? 0 : lane;
        float share = sampler->luma ? luma_weights[feed->order][lane] : 1;

        sampler->gain[lane] = feed->scale[channel] * share;
        sampler->bias[lane] = -feed->mean[channel] * sampler->gain[lane];
        sampler->fill[lane] = feed->fill[lane] * sampler->gain[lane] + sampler->bias[lane];
    }
}

/* One axis of the input, stretched over the crop. `row` is that axis's row of the transform to
 * upright, which says which stored axis it runs along, and in which direction. */
static apn_frame_axis stretched_axis(const apn_sampler *sampler, const double *row, int samples)
{
    const apunn_frame *frame = &sampler->frame;
    apunn_box crop = sampler->feed.crop;
    apn_frame_axis axis = {crop.x, crop.width, 0, samples, frame->region.x, frame->region.width};

    if (row[0] == 0) {
        axis = (apn_frame_axis){crop.y,  crop.height,     0,
                                samples, frame->region.y, frame->region.height};
    }
    axis.high += axis.low;

    if (row[0] + row[1] < 0) {
        axis.start += axis.length;
        axis.length = -axis.length;
    }
    return axis;
}

static double axis_step(const apn_frame_axis *axis)
{
    return fabs(axis->length) / axis->extent;
}

/* Gives an axis `step` stored pixels a sample, by showing less or by using fewer samples. */
static void fit_axis(apn_frame_axis *axis, apunn_fit fit, double step)
{
    if (fit == APUNN_FIT_CENTER_CROP) {
        double length = axis->length * (step / axis_step(axis));
        axis->start += (axis->length - length) / 2;
        axis->length = length;
    } else {
        int extent = (int)fmax(1, round(fabs(axis->length) / step));
        axis->offset = (axis->extent - extent) / 2;
        axis->extent = extent;
    }
}

static apunn_status build_filters(apn_region *region, apn_sampler *sampler)
{
    const apunn_feed *feed = &sampler->feed;
    apunn_transform upright = apunn_frame_upright(&sampler->frame);
    apn_frame_axis axes[2] = {stretched_axis(sampler, upright.m, feed->width),
                              stretched_axis(sampler, upright.m + 3, feed->height)};

    if (feed->fit != APUNN_FIT_STRETCH) {
        double steps[2] = {axis_step(&axes[0]) * pixel_length(sampler, 0),
                           axis_step(&axes[1]) * pixel_length(sampler, 1)};
        int coarser = steps[1] > steps[0];
        int kept = feed->fit == APUNN_FIT_LETTERBOX ? coarser : !coarser;
        fit_axis(&axes[!kept], feed->fit, steps[kept] / pixel_length(sampler, !kept));
    }

    for (int i = 0; i < 2; i++) {
        double *row = sampler->to_frame.m + 3 * (sampler->turned ? 1 - i : i);
        row[i] = axes[i].length / axes[i].extent;
        row[2] = apn_axis_at(&axes[i], 0);
    }

    APN_TRY(apn_taps_build(region, &axes[0], feed->filter, &sampler->columns));
    return apn_taps_build(region, &axes[1], feed->filter, &sampler->rows);
}

apunn_status apn_sampler_open(apn_region *region, const apunn_frame *frame, const apunn_feed *feed,
                              int width, int height, int channels, apn_sampler **sampler)
{
    assert(channels == 1 || channels == 3);
    apn_sampler *ours = apn_region_alloc(region, 1, sizeof *ours);
    if (!ours) {
        return APUNN_ERROR_MEMORY;
    }

    APN_TRY(apn_frame_read(frame, &ours->frame));
    ours->format = apn_pixel_format_of(ours->frame.format);
    ours->turned = ours->frame.rotation % 180 != 0;
    ours->yuv = yuv_of(&ours->frame);

    ours->feed = default_feed;
    APN_TRY(apn_struct_read(&ours->feed, sizeof ours->feed, feed, "apunn_feed"));
    APN_TRY(check_feed(&ours->feed));
    APN_TRY(settle_crop(&ours->feed, &ours->frame));
    APN_TRY(settle_size(ours, width, height));

    ours->luma = channels == 1;
    set_normalisation(ours);

    if (ours->feed.fit == APUNN_FIT_WARP) {
        ours->to_frame = ours->feed.warp;
    } else {
        APN_TRY(build_filters(region, ours));
    }

    *sampler = ours;
    return APUNN_OK;
}

const apunn_feed *apn_sampler_feed(const apn_sampler *sampler)
{
    return &sampler->feed;
}

apunn_transform apn_sampler_to_frame(const apn_sampler *sampler)
{
    return sampler->to_frame;
}

size_t apn_sampler_scratch_bytes(const apn_sampler *sampler)
{
    return apn_resample_floats(sampler) * sizeof(float);
}

/* Whether a value is from 0 to 255 in steps of 1 / `parts`. */
static bool is_level(float value, float parts)
{
    return value >= 0 && value <= 255 && value * parts == rintf(value * parts);
}

static bool is_power_of_two(float value, float least, float most)
{
    int exponent;
    return value >= least && value <= most && frexpf(value, &exponent) == 0.5F;
}

/* A sample is pixel * scale - mean * scale, and a byte stands for (byte - zero point) * scale. The
 * two round alike if there is no mean, or if nothing is rounded at all. */
static bool fits_byte(const apunn_feed *feed, int channel)
{
    const float least = 0x1p-100F, most = 0x1p100F; /* far from underflow and overflow */
    float mean = feed->mean[channel];
    float scale = feed->scale[channel];

    return mean == feed->mean[0] && scale == feed->scale[0] && is_level(mean, 1) &&
           is_level(feed->fill[channel], 1) &&
           (mean == 0 ? scale >= least && scale <= most : is_power_of_two(scale, least, most));
}

/* Eighths up to 255 take all of a half's 11 bits, and these scales keep them in its normal range.
 */
static bool fits_half(const apunn_feed *feed, int channel)
{
    return is_level(feed->mean[channel], 8) && is_level(feed->fill[channel], 8) &&
           is_power_of_two(fabsf(feed->scale[channel]), 0x1p-11F, 0x1p8F);
}

apn_number_format apn_sampler_exact_format(const apn_sampler *sampler)
{
    const apunn_feed *feed = &sampler->feed;
    bool one_for_one = feed->fit != APUNN_FIT_WARP && sampler->columns.width == 1 &&
                       sampler->rows.width == 1 && !sampler->format->yuv && !sampler->luma;

    if (one_for_one && fits_byte(feed, 0) && fits_byte(feed, 1) && fits_byte(feed, 2)) {
        return (apn_number_format){APN_UINT8, feed->scale[0], (int)feed->mean[0]};
    }
    if (one_for_one && fits_half(feed, 0) && fits_half(feed, 1) && fits_half(feed, 2)) {
        return (apn_number_format){.element = APN_FLOAT16};
    }
    return (apn_number_format){.element = APN_FLOAT32};
}

static void sum_lanes(float *row, int width)
{
    for (float *pixel = row; pixel < row + 4 * (size_t)width; pixel += 4) {
        quad_store(pixel, (quad){pixel[0] + pixel[1] + pixel[2], 0, 0, 0});
    }
}

void apn_sampler_rows(const apn_sampler *sampler, apn_area area, float *const *rows, void *scratch)
{
    assert(area.left >= 0 && area.left <= area.right && area.right <= sampler->feed.width);
    assert(area.top >= 0 && area.bottom <= sampler->feed.height);

    for (int y = area.top; y < area.bottom; y++) {
        float *row = rows[y - area.top];

        if (sampler->feed.fit == APUNN_FIT_WARP) {
            apn_warp_row(sampler, y, area.left, area.right, row);
        } else {
            apn_resample_row(sampler, y, area.left, area.right, row, scratch);
        }

        if (sampler->luma) {
            sum_lanes(row, area.right - area.left);
        }
    }
}
