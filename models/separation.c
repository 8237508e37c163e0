/* Draws faces, and compares the vectors that a model gives them. */
#include "separation.h"

#include "apunn_vision.h"
#include "base/numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The sketches have their eyes, nose and mouth where an aligned face of this side has them. */
enum { SKETCH_SIDE = 112, SKETCHES = 3 };

/* The cosine of the least alike sketches. A trained MobileFaceNet gives 0.60 when it is fed as it
 * should be, and from 0.946 to 0.999 when its input is normalised twice. Deep networks with random
 * weights give 0.98 however they are fed, so a high value alone proves no mistake. */
static const float one_vector = 0.999F;
static const float suspicious = 0.92F;
static const float well_apart = 0.75F;

/* Real faces differ less than the sketches: about as much as those do at this share of the scale.
 */
static const float faint = 0.25F;

typedef struct colour {
    uint8_t rgb[3];
} colour;

/* Lengths are the radii of ellipses. */
typedef struct sketch {
    colour skin, hair, lips, background;
    int face_width, face_height, eye_height, brow_height, mouth_height;
} sketch;

static const sketch sketches[SKETCHES] = {
    {{{240, 205, 180}}, {{40, 30, 25}}, {{170, 85, 75}}, {{20, 30, 60}}, 36, 44, 5, 2, 3},
    {{{95, 60, 45}}, {{215, 215, 215}}, {{70, 25, 20}}, {{235, 235, 220}}, 46, 50, 3, 4, 7},
    {{{200, 150, 100}}, {{150, 60, 20}}, {{145, 65, 40}}, {{40, 170, 90}}, 41, 38, 4, 3, 5}};

static bool is_in_ellipse(int x, int y, int width, int height)
{
    return x * x * height * height + y * y * width * width < width * width * height * height;
}

/* `x` is the distance from the face's line of symmetry. */
static colour colour_at(const sketch *face, int x, int y)
{
    if (is_in_ellipse(x - 18, y - 52, 9, face->eye_height)) {
        return x >= 14 && x <= 22 ? (colour){{30, 30, 30}} : (colour){{235, 235, 235}};
    }
    if (is_in_ellipse(x - 18, y - 42, 11, face->brow_height)) {
        return face->hair;
    }
    if (is_in_ellipse(x, y - 92, 15, face->mouth_height) || is_in_ellipse(x, y - 71, 9, 4)) {
        return face->lips;
    }
    if (is_in_ellipse(x, y - SKETCH_SIDE + face->face_height, face->face_width,
                      face->face_height)) {
        return face->skin;
    }
    return is_in_ellipse(x, y - 45, face->face_width + 8, 55) ? face->hair : face->background;
}

typedef struct sitting {
    apn_encoder *encoder;
    int width, height;
    colour *pixels;
    apn_buffer vectors[SKETCHES];
} sitting;

static apunn_status embed_sketch(sitting *test, const apunn_feed *feed, int index, size_t *length)
{
    for (int y = 0; y < SKETCH_SIDE; y++) {
        for (int x = 0; x < SKETCH_SIDE; x++) {
            test->pixels[y * SKETCH_SIDE + x] = colour_at(&sketches[index], abs(x - 56), y);
        }
    }

    apunn_frame frame;
    apunn_frame_init(&frame, sizeof frame, APUNN_FORMAT_RGB, SKETCH_SIDE, SKETCH_SIDE, test->pixels,
                     0);
    APN_TRY(apn_encoder_run(test->encoder, &frame, *feed, 0, length));

    APN_TRY(apn_buffer_reserve(&test->vectors[index], *length, sizeof(float)));
    memcpy(test->vectors[index].data, test->encoder->vector.data, *length * sizeof(float));
    return APUNN_OK;
}

static apunn_status least_cosine(sitting *test, const apn_preprocessing *preprocessing,
                                 float contrast, float *least)
{
    apunn_feed feed;
    apunn_feed_defaults(&feed, sizeof feed);
    feed.width = test->width;
    feed.height = test->height;
    feed.fit = APUNN_FIT_CENTER_CROP;
    apn_preprocessing_write(preprocessing, &feed.order, feed.mean, feed.scale);
    for (int channel = 0; channel < 3; channel++) {
        feed.scale[channel] *= contrast;
    }

    size_t shortest = SIZE_MAX;
    *least = 1;

    for (int i = 0; i < SKETCHES; i++) {
        size_t length = 0;
        APN_TRY(embed_sketch(test, &feed, i, &length));
        shortest = APN_MIN(shortest, length);

        for (int other = 0; other < i; other++) {
            *least = fminf(*least, apunn_cosine_similarity(test->vectors[i].data,
                                                           test->vectors[other].data, shortest));
        }
    }
    return APUNN_OK;
}

#define REFUSAL "with mean %g and scale %g the model gives different faces one vector (cosine %.3f)"

/* Fails if `given`, whose cosine this is, merges faces that `other` tells apart. */
static apunn_status compare(sitting *test, const apn_preprocessing *given, float cosine,
                            const apn_preprocessing *other, float contrast)
{
    float better = 1;
    if (cosine > suspicious) {
        APN_TRY(least_cosine(test, other, contrast, &better));
    }
    if (better < well_apart) {
        return apn_fail(APUNN_ERROR_ARGUMENT,
                        REFUSAL "; with mean %g and scale %g it tells them apart", given->mean[0],
                        given->scale[0], cosine, other->mean[0], other->scale[0]);
    }
    return APUNN_OK;
}

static apunn_status judge(sitting *test, const apn_preprocessing *given,
                          const apn_preprocessing *automatic)
{
    float cosine;
    APN_TRY(least_cosine(test, given, 1, &cosine));
    APN_TRY(compare(test, given, cosine, &apn_plain_pixels, 1));
    APN_TRY(compare(test, given, cosine, &apn_signed_pixels, 1));

    if (cosine > one_vector) {
        return apn_fail(APUNN_ERROR_ARGUMENT, REFUSAL "; give the values that it was trained with",
                        given->mean[0], given->scale[0], cosine);
    }
    if (apn_is_same_preprocessing(given, automatic)) {
        return APUNN_OK;
    }

    APN_TRY(least_cosine(test, given, faint, &cosine));
    return compare(test, given, cosine, automatic, faint);
}

apunn_status apn_check_separation(apn_encoder *encoder, int width, int height,
                                  const apn_preprocessing *given,
                                  const apn_preprocessing *automatic)
{
    sitting test = {.encoder = encoder,
                    .width = width,
                    .height = height,
                    .pixels = apn_alloc_raw((size_t)SKETCH_SIDE * SKETCH_SIDE, sizeof(colour))};
    apunn_status status = test.pixels ? judge(&test, given, automatic) : APUNN_ERROR_MEMORY;

    apn_free(test.pixels);
    for (int i = 0; i < SKETCHES; i++) {
        apn_buffer_free(&test.vectors[i]);
    }
    return status;
}
