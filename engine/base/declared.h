/* What a model declares of an input that is a picture. */
#ifndef APN_DECLARED_H
#define APN_DECLARED_H

#include "apunn.h"

#include <stdbool.h>

typedef struct apn_declared {
    int width, height; /* 0 for a side that it leaves open */
    int channels;      /* 3 if it leaves them open */
    bool channels_last;
    apunn_type type;
} apn_declared;

apn_declared apn_declared_picture(const apunn_tensor *input, apunn_axes axes);

#endif
