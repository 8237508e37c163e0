/* Smooths a face's box and landmarks, and says where it will be. */
#ifndef APN_MOTION_H
#define APN_MOTION_H

#include "apunn.h"
#include "face.h"

typedef struct apn_motion {
    apunn_point centre, speed; /* pixels, and pixels a second */
    float width, height;
    float growth; /* of the size's logarithm, in a second */
    apunn_point landmarks[APN_LANDMARKS];
} apn_motion;

apn_motion apn_motion_start(apunn_box box, const apunn_point *landmarks);
apunn_box apn_motion_box(const apn_motion *motion);
void apn_motion_advance(apn_motion *motion, float seconds);

/* Takes in a measurement, made `seconds` after the last. `belief`, from 0 to 1, is how far it may
 * change the speed. */
void apn_motion_correct(apn_motion *motion, apunn_box box, const apunn_point *landmarks,
                        float seconds, float belief);

#endif
