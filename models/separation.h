/* A check that an embedding model tells faces apart. With the wrong preprocessing it may not, and
 * then everybody matches everybody. */
#ifndef APN_SEPARATION_H
#define APN_SEPARATION_H

#include "encoder.h"

/* Runs the model on a few sketches of very different faces, each of this size, and fails if
 * it gives them about one vector. Settings other than the model's `automatic` ones must also keep
 * faint sketches apart, if those do. */
apunn_status apn_check_separation(apn_encoder *encoder, int width, int height,
                                  const apn_preprocessing *given,
                                  const apn_preprocessing *automatic);

#endif
