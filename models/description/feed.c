/* Turns a description into the feed for one frame. */
#include "base/float_mode.h"
#include "base/numbers.h"
#include "description.h"
#include "picture.h"

#include <math.h>

void apn_quantize_feed(const apn_description *description, apunn_feed *feed)
{
    for (int channel = 0; channel < 3 && description->input_scale != 0; channel++) {
        if (feed->scale[channel] != 0) {
            feed->scale[channel] /= description->input_scale;
            feed->mean[channel] -= (float)description->input_zero_point / feed->scale[channel];
        }
    }
}

/* The picture becomes a whole number of the input's pixels, and the crop overhangs it. */
static apunn_box top_left_crop(const apn_picture *picture, const apunn_feed *feed)
{
    double width = picture->width, height = picture->height;
    double zoom = fmin(feed->width / width, feed->height / height);

    return (apunn_box){0, 0, (float)(width * feed->width / fmax(1, floor(width * zoom + 1e-6))),
                       (float)(height * feed->height / fmax(1, floor(height * zoom + 1e-6)))};
}

static void choose_size(const apn_description *description, const apn_picture *picture,
                        apunn_feed *feed)
{
    const apunn_description *shown = &description->shown;
    double longest = APN_MAX(picture->width, picture->height);
    double zoom = description->longest_side ? fmin(1, description->longest_side / longest) : 1;

    feed->width = shown->width ? shown->width : (int)fmax(1, round(picture->width * zoom));
    feed->height = shown->height ? shown->height : (int)fmax(1, round(picture->height * zoom));
}

apunn_status apunn_description_feed(const apunn_description *description, const apunn_frame *frame,
                                    apunn_feed *feed)
{
    APN_GUARD_FLOAT_MODE;
    const apn_description *whole = (const apn_description *)description;
    if (!description) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the description is NULL");
    }
    if (description->input == SIZE_MAX) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED, "none of the model's inputs is a picture");
    }

    apn_picture picture;
    APN_TRY(apn_struct_check(feed, "apunn_feed"));
    APN_TRY(apn_picture_open(frame, &picture));

    apunn_feed ours;
    apunn_feed_defaults(&ours, sizeof ours);
    choose_size(whole, &picture, &ours);
    ours.fit = description->is_top_left ? APUNN_FIT_STRETCH : description->fit;
    ours.filter = whole->filter;
    ours.order = description->order;

    if (description->is_top_left) {
        ours.crop = apunn_transform_box(&picture.to_stored, top_left_crop(&picture, &ours));
    } else if (description->crop_fraction < 1) {
        ours.crop = apunn_transform_box(&picture.to_stored,
                                        apn_picture_centre(&picture, description->crop_fraction));
    }

    for (int channel = 0; channel < 3; channel++) {
        ours.mean[channel] = description->mean[channel];
        ours.scale[channel] = description->scale[channel];
        ours.fill[channel] = description->fill;
    }
    apn_quantize_feed(whole, &ours);
    apn_struct_write(feed, feed->size, &ours, sizeof ours);
    return APUNN_OK;
}
