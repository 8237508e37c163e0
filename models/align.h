/* The warp that brings a face's five landmarks to the places where embedding models expect them. */
#ifndef APN_ALIGN_H
#define APN_ALIGN_H

#include "base/status.h"

/* Gives a default feed for an aligned crop of `side` by `side` pixels. */
apunn_status apn_aligned_feed(const apunn_frame *frame, const apunn_point landmarks[5], int side,
                              apunn_feed *feed);

#endif
