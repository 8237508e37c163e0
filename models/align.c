/* Aligns a face by the similarity transform that fits its landmarks best. */
#include "align.h"

#include "apunn_vision.h"
#include "base/float_mode.h"
#include "face.h"
#include "picture.h"

/* ArcFace's template for a crop of 112 pixels, which SFace and most others were trained on. */
enum { TEMPLATE_SIDE = 112 };
static const apunn_point template_points[APN_LANDMARKS] = {{38.2946F, 51.6963F},
                                                           {73.5318F, 51.5014F},
                                                           {56.0252F, 71.7366F},
                                                           {41.5493F, 92.3655F},
                                                           {70.7299F, 92.2041F}};

static apunn_point centroid(const apunn_point *points)
{
    apunn_point sum = {0, 0};
    for (int i = 0; i < APN_LANDMARKS; i++) {
        sum.x += points[i].x;
        sum.y += points[i].y;
    }
    return (apunn_point){sum.x / APN_LANDMARKS, sum.y / APN_LANDMARKS};
}

/* The turn, scale and shift with the least squared error. With the points as complex numbers about
 * their centroids, the turn and scale are the one factor sum(to * conj(from)) / sum(|from|^2). */
static apunn_transform fit_similarity(const apunn_point *from, const apunn_point *to)
{
    apunn_point from_centre = centroid(from);
    apunn_point to_centre = centroid(to);
    double real = 0;
    double imaginary = 0;
    double spread = 0;

    for (int i = 0; i < APN_LANDMARKS; i++) {
        double from_x = from[i].x - from_centre.x;
        double from_y = from[i].y - from_centre.y;
        double to_x = to[i].x - to_centre.x;
        double to_y = to[i].y - to_centre.y;

        real += to_x * from_x + to_y * from_y;
        imaginary += to_y * from_x - to_x * from_y;
        spread += from_x * from_x + from_y * from_y;
    }

    real = spread > 0 ? real / spread : 0;
    imaginary = spread > 0 ? imaginary / spread : 0;
    return (apunn_transform){
        {real, -imaginary, to_centre.x - real * from_centre.x + imaginary * from_centre.y,
         imaginary, real, to_centre.y - imaginary * from_centre.x - real * from_centre.y}};
}

/* `inner`, and then `outer`. */
static apunn_transform compose(const apunn_transform *outer, const apunn_transform *inner)
{
    apunn_transform result;
    for (int row = 0; row < 6; row += 3) {
        for (int column = 0; column < 3; column++) {
            result.m[row + column] =
                outer->m[row] * inner->m[column] + outer->m[row + 1] * inner->m[3 + column];
        }
        result.m[row + 2] += outer->m[row + 2];
    }
    return result;
}

apunn_status apn_aligned_feed(const apunn_frame *frame, const apunn_point landmarks[5], int side,
                              apunn_feed *feed)
{
    if (!landmarks || side < 1) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "aligning a face takes five landmarks and a side of "
                                              "at least 1");
    }

    apn_picture picture;
    APN_TRY(apn_picture_open(frame, &picture));

    /* The fit is made upright, since a similarity cannot undo a mirror. Both sets of points are
     * taken as the numbers of pixels, whose centres are half a pixel on, as in OpenCV's crops. */
    apunn_point upright[APN_LANDMARKS];
    apunn_point wanted[APN_LANDMARKS];
    float scale = (float)side / TEMPLATE_SIDE;

    for (int i = 0; i < APN_LANDMARKS; i++) {
        apunn_point point = apunn_transform_point(&picture.from_stored, landmarks[i]);
        upright[i] = (apunn_point){point.x + 0.5F, point.y + 0.5F};
        wanted[i] = (apunn_point){(template_points[i].x + 0.5F) * scale,
                                  (template_points[i].y + 0.5F) * scale};
    }

    apunn_transform to_crop = fit_similarity(upright, wanted);
    apunn_transform to_picture;
    if (apunn_transform_invert(&to_crop, &to_picture) != APUNN_OK) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the landmarks coincide or are not finite");
    }

    apunn_feed_defaults(feed, sizeof *feed);
    feed->width = side;
    feed->height = side;
    feed->fit = APUNN_FIT_WARP;
    feed->warp = compose(&picture.to_stored, &to_picture);
    return APUNN_OK;
}

apunn_status apunn_face_align(const apunn_frame *frame, const apunn_point landmarks[5], int side,
                              uint8_t *pixels, ptrdiff_t stride)
{
    APN_GUARD_FLOAT_MODE;
    apunn_feed feed;
    APN_TRY(apn_aligned_feed(frame, landmarks, side, &feed));
    return apunn_frame_render(frame, &feed, pixels, stride, NULL);
}
