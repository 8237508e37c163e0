/* What all the code for faces agrees on. */
#ifndef APN_FACE_H
#define APN_FACE_H

/* A face's points are those of apunn_landmark, in that order. */
enum { APN_LANDMARKS = 5 };

#endif
