/* The warp that brings a face's five landmarks to the places where embedding models expect them. */
#ifndef APN_ALIGN_H
#define APN_ALIGN_H

#include "apunn_vision.h"
#include "base/status.h"

/* The side of a crop where neither the model nor the options give one. */
enum { APN_ALIGNED_SIDE = 112 };

/* Gives a default feed for an aligned crop. The options' side and height must have been settled. */
apunn_status apn_aligned_feed(const apunn_frame *frame, const apunn_point landmarks[5],
                              const apunn_embed_options *options, apunn_feed *feed);

#endif
