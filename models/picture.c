/* Works out the upright picture of a frame's region. */
#include "picture.h"

#include <math.h>

/* As for any input that is made from a frame. */
static const double most_pixels = 512e6;

/* Stretches one axis of a transform to a whole number of pixels, and returns that number. */
static int stretch_axis(double *row, float start, float length, double factor)
{
    double stretched = round(length * fmax(factor, 1));

    row[2] -= start;
    for (int column = 0; column < 3; column++) {
        row[column] *= stretched / length;
    }
    return (int)stretched;
}

apunn_status apn_picture_open(const apunn_frame *frame, apn_picture *picture)
{
    APN_TRY(apunn_frame_check(frame));

    apunn_frame ours = {0};
    APN_TRY(apn_struct_read(&ours, sizeof ours, frame, "apunn_frame"));

    if (ours.region.width <= 0) {
        ours.region.width = ours.width;
        ours.region.height = ours.height;
    }

    apunn_box region = {ours.region.x, ours.region.y, ours.region.width, ours.region.height};
    apunn_transform upright = apunn_frame_upright(&ours);
    region = apunn_transform_box(&upright, region);

    double aspect = ours.pixel_aspect > 0 ? ours.pixel_aspect : 1;
    aspect = ours.rotation % 180 == 0 ? aspect : 1 / aspect;
    int width = stretch_axis(upright.m, region.x, region.width, aspect);
    int height = stretch_axis(upright.m + 3, region.y, region.height, 1 / aspect);
    if ((double)width * height > most_pixels) {
        return apn_fail(APUNN_ERROR_LIMIT,
                        "with square pixels the frame is %dx%d, over %g megapixels", width, height,
                        most_pixels / 1e6);
    }

    *picture =
        (apn_picture){.frame = ours, .width = width, .height = height, .from_stored = upright};
    return apunn_transform_invert(&upright, &picture->to_stored);
}

apunn_box apn_picture_centre(const apn_picture *picture, float fraction)
{
    return (apunn_box){picture->width * (1 - fraction) / 2, picture->height * (1 - fraction) / 2,
                       picture->width * fraction, picture->height * fraction};
}

apunn_status apn_picture_zoom(apn_picture *picture, apunn_box box, float zoom)
{
    double *matrix = picture->from_stored.m;
    matrix[2] -= box.x;
    matrix[5] -= box.y;
    for (int i = 0; i < 6; i++) {
        matrix[i] *= zoom;
    }

    picture->width = (int)fmaxf(roundf(box.width * zoom), 1);
    picture->height = (int)fmaxf(roundf(box.height * zoom), 1);
    return apunn_transform_invert(&picture->from_stored, &picture->to_stored);
}
