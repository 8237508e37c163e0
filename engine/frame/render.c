/* Writes what a model would see of a frame as bytes. */
#include "base/float_mode.h"
#include "base/numbers.h"
#include "frame/sampler.h"

#include <string.h>

static apunn_status open_unnormalised(apn_region *region, const apunn_frame *frame,
                                      const apunn_feed *theirs, apn_sampler **sampler)
{
    apunn_feed defaults;
    apunn_feed_defaults(&defaults, sizeof defaults);

    apunn_feed feed = defaults;
    APN_TRY(apn_struct_read(&feed, sizeof feed, theirs, "apunn_feed"));
    memcpy(feed.mean, defaults.mean, sizeof feed.mean);
    memcpy(feed.scale, defaults.scale, sizeof feed.scale);

    return apn_sampler_open(region, frame, &feed, 0, 0, 3, sampler);
}

static void round_row(const float *row, int width, uint8_t *pixels)
{
    for (int x = 0; x < width; x++) {
        for (int channel = 0; channel < 3; channel++) {
            pixels[3 * x + channel] = (uint8_t)(APN_CLAMP(row[4 * x + channel], 0, 255) + 0.5F);
        }
    }
}

static apunn_status render(apn_region *region, const apn_sampler *sampler, uint8_t *pixels,
                           ptrdiff_t stride)
{
    const apunn_feed *feed = apn_sampler_feed(sampler);
    ptrdiff_t least = 3 * (ptrdiff_t)feed->width;

    stride = stride == 0 ? least : stride;
    if (stride < least && stride > -least) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "a stride of %td is too small for rows of %td bytes",
                        stride, least);
    }

    float *row = apn_region_alloc_raw(region, (size_t)feed->width, 4 * sizeof(float));
    void *scratch = apn_region_alloc_raw(region, apn_sampler_scratch_bytes(sampler), 1);
    if (!row || !scratch) {
        return APUNN_ERROR_MEMORY;
    }

    for (int y = 0; y < feed->height; y++) {
        apn_sampler_rows(sampler, (apn_area){0, y, feed->width, y + 1}, &row, scratch);
        round_row(row, feed->width, pixels + y * stride);
    }
    return APUNN_OK;
}

apunn_status apunn_frame_render(const apunn_frame *frame, const apunn_feed *feed, uint8_t *pixels,
                                ptrdiff_t stride, apunn_transform *to_frame)
{
    APN_GUARD_FLOAT_MODE;
    if (!pixels) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the pixels to render into are NULL");
    }

    apn_region region = {0};
    apn_sampler *sampler = NULL;
    apunn_status status = open_unnormalised(&region, frame, feed, &sampler);

    if (status == APUNN_OK) {
        status = render(&region, sampler, pixels, stride);
    }
    if (status == APUNN_OK && to_frame) {
        *to_frame = apn_sampler_to_frame(sampler);
    }

    apn_region_free(&region);
    return status;
}
