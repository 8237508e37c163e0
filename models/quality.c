/* Works out a pose from five landmarks, and a quality from what makes a face hard to recognise. */
#include "quality.h"

#include "boxes.h"
#include "luma.h"

enum { SAMPLED_SIDE = APN_SAMPLED_SIDE, THUMBNAIL_STEP = SAMPLED_SIDE / APN_THUMBNAIL_SIDE };

static const float degrees = 180 / (float)M_PI;

/* An average head, in units of the distance from the eyes down to the mouth. `head_width` is the
 * mean of the distance between the eyes and that between the corners of the mouth. */
static const float head_width = 0.85F;
static const float nose_below_eyes = 0.55F;
static const float nose_ahead = 0.45F;

/* From 0 at `bad` to 1 at `good`. */
static float ramp(float value, float bad, float good)
{
    return fminf(fmaxf((value - bad) / (good - bad), 0), 1);
}

static void make_thumbnail(const float *values, float mean, float *thumbnail)
{
    float squares = 0;

    for (int i = 0; i < APN_THUMBNAIL_VALUES; i++) {
        const float *corner = values + i / APN_THUMBNAIL_SIDE * THUMBNAIL_STEP * SAMPLED_SIDE +
                              i % APN_THUMBNAIL_SIDE * THUMBNAIL_STEP;
        float sum = 0;
        for (int y = 0; y < THUMBNAIL_STEP; y++) {
            for (int x = 0; x < THUMBNAIL_STEP; x++) {
                sum += corner[y * SAMPLED_SIDE + x] - mean;
            }
        }
        thumbnail[i] = sum;
        squares += sum * sum;
    }

    float scale = squares > 1 ? 1 / sqrtf(squares) : 0;
    for (int i = 0; i < APN_THUMBNAIL_VALUES; i++) {
        thumbnail[i] *= scale;
    }
}

/* How much neighbouring values differ from a straight line, over how much those four apart do. It
 * is 1/16 for a smooth curve. Blur in any one direction spoils a face, so the worse one counts. */
static float detail_of(const float *values)
{
    enum { FAR = 4 };
    float detail = 1;

    for (int step = 1; step <= SAMPLED_SIDE; step += SAMPLED_SIDE - 1) {
        float fine = 0;
        float coarse = 1;

        for (int y = FAR; y < SAMPLED_SIDE - FAR; y++) {
            for (int x = FAR; x < SAMPLED_SIDE - FAR; x++) {
                const float *value = values + y * SAMPLED_SIDE + x;
                fine += fabsf(value[-step] + value[step] - 2 * *value);
                coarse += fabsf(value[-FAR * step] + value[FAR * step] - 2 * *value);
            }
        }
        detail = fminf(detail, fine / coarse);
    }
    return detail;
}

void apn_appearance_of(const apn_picture *picture, apunn_box box, apn_appearance *appearance)
{
    float values[SAMPLED_SIDE * SAMPLED_SIDE];
    apn_luma_sample(picture, box, values);

    float sum = 0;
    for (size_t i = 0; i < APN_COUNT(values); i++) {
        sum += values[i];
    }

    make_thumbnail(values, sum / (SAMPLED_SIDE * SAMPLED_SIDE), appearance->thumbnail);
    appearance->sharpness = ramp(detail_of(values), 0.1F, 0.18F);
}

float apn_likeness_of(const float *a, const float *b)
{
    float sum = 0;
    for (int i = 0; i < APN_THUMBNAIL_VALUES; i++) {
        sum += a[i] * b[i];
    }
    return sum;
}

static apunn_point halfway(apunn_point a, apunn_point b)
{
    return (apunn_point){(a.x + b.x) / 2, (a.y + b.y) / 2};
}

static apunn_point from_to(apunn_point from, apunn_point to)
{
    return (apunn_point){to.x - from.x, to.y - from.y};
}

/* The eyes and the mouth lie in a plane, which shrinks by the cosine of a turn. The nose stands out
 * from it, and moves by the sine. */
static apunn_pose pose_of(const apunn_point *points)
{
    apunn_point eyes = halfway(points[APUNN_RIGHT_EYE], points[APUNN_LEFT_EYE]);
    apunn_point down = from_to(eyes, halfway(points[APUNN_MOUTH_RIGHT], points[APUNN_MOUTH_LEFT]));
    apunn_point across = from_to(halfway(points[APUNN_RIGHT_EYE], points[APUNN_MOUTH_RIGHT]),
                                 halfway(points[APUNN_LEFT_EYE], points[APUNN_MOUTH_LEFT]));
    apunn_point nose = from_to(eyes, points[APUNN_NOSE]);
    nose = (apunn_point){nose.x - nose_below_eyes * down.x, nose.y - nose_below_eyes * down.y};

    float roll = atan2f(across.y - down.x, across.x + down.y);
    float cosine = cosf(roll);
    float sine = sinf(roll);
    float width = across.x * cosine + across.y * sine;
    float height = down.y * cosine - down.x * sine;

    float yaw = atan2f((nose.x * cosine + nose.y * sine) / nose_ahead, width / head_width);
    float pitch = atan2f((nose.x * sine - nose.y * cosine) / nose_ahead, height);
    if (!isfinite(yaw + pitch + roll)) {
        return (apunn_pose){0, 0, 0};
    }
    return (apunn_pose){APN_CLAMP(yaw * degrees, -90, 90), APN_CLAMP(pitch * degrees, -90, 90),
                        roll * degrees};
}

static float share_in_picture(const apn_picture *picture, apunn_box box)
{
    float width = fminf(box.x + box.width, (float)picture->width) - fmaxf(box.x, 0);
    float height = fminf(box.y + box.height, (float)picture->height) - fmaxf(box.y, 0);
    return width > 0 && height > 0 ? width * height / (box.width * box.height) : 0;
}

void apn_face_judge(const apn_picture *picture, float sharpness, apunn_face *face)
{
    face->pose = face->landmark_count > 0 ? pose_of(face->landmarks) : (apunn_pose){0, 0, 0};

    /* Aligning a face undoes its roll. */
    float turn = hypotf(face->pose.yaw, face->pose.pitch);
    float size = apn_box_size(face->box);

    face->quality = ramp(face->score, 0.6F, 0.92F) * ramp(turn, 80, 0) * sharpness *
                    sqrtf(ramp(size, 16, 96)) *
                    ramp(share_in_picture(picture, face->box), 0.5F, 0.9F);
}
