/* An alpha-beta filter, which does not lag behind steady movement. Its gain grows with the error,
 * so a detector's jitter is damped and a sudden move is followed at once. */
#include "motion.h"

#include "boxes.h"

#include <string.h>

typedef struct damping {
    float least_gain;
    float knee; /* the error, in face sizes, at which the gain is halfway to 1 */
} damping;

static const damping of_centre = {0.3F, 0.16F};
static const damping of_size = {0.15F, 0.3F};
static const damping of_landmarks = {0.35F, 0.08F};

static float gain_for(damping kind, float error)
{
    float share = error * error / (error * error + kind.knee * kind.knee);
    return kind.least_gain + (1 - kind.least_gain) * share;
}

/* Benedict and Bordner's gain for the speed, which best trades noise against lag. */
static float speed_gain(float gain)
{
    return gain * gain / (2 - gain);
}

apn_motion apn_motion_start(apunn_box box, const apunn_point *landmarks)
{
    apn_motion motion = {.centre = apn_box_centre(box), .width = box.width, .height = box.height};
    memcpy(motion.landmarks, landmarks, sizeof motion.landmarks);
    return motion;
}

apunn_box apn_motion_box(const apn_motion *motion)
{
    return (apunn_box){motion->centre.x - motion->width / 2, motion->centre.y - motion->height / 2,
                       motion->width, motion->height};
}

void apn_motion_advance(apn_motion *motion, float seconds)
{
    apunn_point former = motion->centre;
    float growth = expf(motion->growth * seconds);

    motion->centre.x += motion->speed.x * seconds;
    motion->centre.y += motion->speed.y * seconds;
    motion->width *= growth;
    motion->height *= growth;

    for (apunn_point *point = motion->landmarks; point < motion->landmarks + APN_LANDMARKS;
         point++) {
        *point = (apunn_point){motion->centre.x + (point->x - former.x) * growth,
                               motion->centre.y + (point->y - former.y) * growth};
    }
}

static void correct_size(apn_motion *motion, apunn_box box, float per_second)
{
    float wider = logf(box.width / motion->width);
    float taller = logf(box.height / motion->height);
    float gain = gain_for(of_size, fmaxf(fabsf(wider), fabsf(taller)));

    motion->width *= expf(gain * wider);
    motion->height *= expf(gain * taller);
    motion->growth += speed_gain(gain) * per_second * (wider + taller) / 2;
    motion->growth = APN_CLAMP(motion->growth, -2, 2);
}

/* One gain for all five keeps the face's shape. */
static void correct_landmarks(apn_motion *motion, const apunn_point *measured, float size)
{
    apunn_point *points = motion->landmarks;
    float error = 0;
    for (int i = 0; i < APN_LANDMARKS; i++) {
        error += hypotf(measured[i].x - points[i].x, measured[i].y - points[i].y);
    }

    float gain = gain_for(of_landmarks, error / (APN_LANDMARKS * size));
    for (int i = 0; i < APN_LANDMARKS; i++) {
        points[i].x += gain * (measured[i].x - points[i].x);
        points[i].y += gain * (measured[i].y - points[i].y);
    }
}

void apn_motion_correct(apn_motion *motion, apunn_box box, const apunn_point *landmarks,
                        float seconds, float belief)
{
    float size = apn_box_size(box);
    apunn_point centre = apn_box_centre(box);
    apunn_point error = {centre.x - motion->centre.x, centre.y - motion->centre.y};
    float gain = gain_for(of_centre, hypotf(error.x, error.y) / size);
    float per_second = belief / seconds;

    motion->centre.x += gain * error.x;
    motion->centre.y += gain * error.y;
    motion->speed.x += speed_gain(gain) * per_second * error.x;
    motion->speed.y += speed_gain(gain) * per_second * error.y;

    correct_size(motion, box, per_second);
    correct_landmarks(motion, landmarks, size);
}
