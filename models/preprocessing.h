/* The values that a model expects for a picture's pixels, as far as its graph shows them. */
#ifndef APN_PREPROCESSING_H
#define APN_PREPROCESSING_H

#include "apunn.h"

#include <stdbool.h>

/* As in apunn_feed. */
typedef struct apn_preprocessing {
    apunn_order order;
    float mean[3], scale[3];
} apn_preprocessing;

/* All are RGB. */
extern const apn_preprocessing apn_plain_pixels;    /* from 0 to 255 */
extern const apn_preprocessing apn_unit_pixels;     /* from 0 to 1 */
extern const apn_preprocessing apn_centred_pixels;  /* from -1 to 1 */
extern const apn_preprocessing apn_signed_pixels;   /* nearly that: divided by 128 */
extern const apn_preprocessing apn_imagenet_pixels; /* by ImageNet's mean and deviation */

/* Replaces `chosen` if the input takes bytes, or is normalised in the graph from a range that can
 * be told. */
void apn_choose_preprocessing(const apunn_model *model, size_t input, apn_preprocessing *chosen);

apn_preprocessing apn_preprocessing_from(apunn_order order, const float mean[3],
                                         const float scale[3]);
void apn_preprocessing_write(const apn_preprocessing *from, apunn_order *order, float mean[3],
                             float scale[3]);
bool apn_is_same_preprocessing(const apn_preprocessing *a, const apn_preprocessing *b);

#endif
