/* How a face is turned, how good a view of it this is, and roughly what it looks like. */
#ifndef APN_QUALITY_H
#define APN_QUALITY_H

#include "apunn_vision.h"
#include "picture.h"

enum { APN_THUMBNAIL_SIDE = 8, APN_THUMBNAIL_VALUES = APN_THUMBNAIL_SIDE * APN_THUMBNAIL_SIDE };

/* Neither depends on the brightness or the contrast. */
typedef struct apn_appearance {
    float sharpness;                       /* from 0 to 1 */
    float thumbnail[APN_THUMBNAIL_VALUES]; /* a unit vector whose mean is 0, or all 0 */
} apn_appearance;

/* Boxes and landmarks here are in the picture's pixels. */
void apn_appearance_of(const apn_picture *picture, apunn_box box, apn_appearance *appearance);

/* Of two thumbnails, from -1 to 1. */
float apn_likeness_of(const float *a, const float *b);

/* Sets a face's pose and quality from its other members. */
void apn_face_judge(const apn_picture *picture, float sharpness, apunn_face *face);

#endif
