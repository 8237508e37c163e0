/* Aligns a face by the similarity transform that fits its landmarks best. */
#include "align.h"

#include "base/float_mode.h"
#include "face.h"
#include "picture.h"

#include <stdbool.h>

/* Each for a square crop of `side` pixels. dlib's is its mean face with a quarter added around. */
static const struct {
    float side;
    apunn_point points[APN_LANDMARKS];
} templates[] = {[APUNN_ALIGNMENT_ARCFACE] = {112,
                                              {{38.2946F, 51.6963F},
                                               {73.5318F, 51.5014F},
                                               {56.0252F, 71.7366F},
                                               {41.5493F, 92.3655F},
                                               {70.7299F, 92.2041F}}},
                 [APUNN_ALIGNMENT_DLIB] = {150,
                                           {{47.55F, 46.6F},
                                            {100.48F, 46.6F},
                                            {74.01F, 76.56F},
                                            {50.41F, 103.02F},
                                            {97.61F, 103.02F}}}};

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

/* Where a landmark belongs, as the number of a pixel. */
static apunn_point wanted_point(const apunn_embed_options *options, int landmark)
{
    if (options->points) {
        return options->points[landmark];
    }

    apunn_alignment kind = options->alignment;
    if (kind == APUNN_ALIGNMENT_AUTO) {
        bool is_dlibs = options->side == options->height &&
                        (float)options->side == templates[APUNN_ALIGNMENT_DLIB].side;
        kind = is_dlibs ? APUNN_ALIGNMENT_DLIB : APUNN_ALIGNMENT_ARCFACE;
    }

    apunn_point point = templates[kind].points[landmark];
    float scale = (float)options->height / templates[kind].side;
    float shift = (float)(options->side - options->height) / 2;
    return (apunn_point){(point.x + 0.5F) * scale - 0.5F + shift, (point.y + 0.5F) * scale - 0.5F};
}

apunn_status apn_aligned_feed(const apunn_frame *frame, const apunn_point landmarks[5],
                              const apunn_embed_options *options, apunn_feed *feed)
{
    if (!landmarks || options->side < 1 || options->height < 1) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "aligning a face takes five landmarks and a side of "
                                              "at least 1");
    }
    if ((unsigned)options->alignment > APUNN_ALIGNMENT_DLIB) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "alignment is %d, which is no apunn_alignment",
                        (int)options->alignment);
    }

    apn_picture picture;
    APN_TRY(apn_picture_open(frame, &picture));

    /* The fit is made upright, since a similarity cannot undo a mirror. Both sets of points are
     * taken as the numbers of pixels, whose centres are half a pixel on, as in OpenCV's crops. */
    apunn_point upright[APN_LANDMARKS];
    apunn_point wanted[APN_LANDMARKS];

    for (int i = 0; i < APN_LANDMARKS; i++) {
        apunn_point point = apunn_transform_point(&picture.from_stored, landmarks[i]);
        upright[i] = (apunn_point){point.x + 0.5F, point.y + 0.5F};
        point = wanted_point(options, i);
        wanted[i] = (apunn_point){point.x + 0.5F, point.y + 0.5F};
    }

    apunn_transform to_crop = fit_similarity(upright, wanted);
    apunn_transform to_picture;
    if (apunn_transform_invert(&to_crop, &to_picture) != APUNN_OK) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the landmarks%s coincide or are not finite",
                        options->points ? " or the template's points" : "");
    }

    apunn_feed_defaults(feed, sizeof *feed);
    feed->width = options->side;
    feed->height = options->height;
    feed->fit = APUNN_FIT_WARP;
    feed->warp = compose(&picture.to_stored, &to_picture);
    return APUNN_OK;
}

apunn_status apunn_face_align(const apunn_frame *frame, const apunn_point landmarks[5], int side,
                              uint8_t *pixels, ptrdiff_t stride)
{
    APN_GUARD_FLOAT_MODE;
    apunn_feed feed;
    apunn_embed_options options = {.side = side, .height = side};
    APN_TRY(apn_aligned_feed(frame, landmarks, &options, &feed));
    return apunn_frame_render(frame, &feed, pixels, stride, NULL);
}

apunn_status apunn_face_align_as(const apunn_frame *frame, const apunn_point landmarks[5],
                                 const apunn_embed_options *options, uint8_t *pixels,
                                 ptrdiff_t stride)
{
    APN_GUARD_FLOAT_MODE;
    apunn_embed_options ours = {0};
    APN_TRY(apn_struct_read(&ours, sizeof ours, options, "apunn_embed_options"));
    ours.side = ours.side ? ours.side : APN_ALIGNED_SIDE;
    ours.height = ours.height ? ours.height : ours.side;

    apunn_feed feed;
    APN_TRY(apn_aligned_feed(frame, landmarks, &ours, &feed));
    return apunn_frame_render(frame, &feed, pixels, stride, NULL);
}
