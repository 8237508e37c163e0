/* The monotonic clock. */
#ifndef APN_CLOCK_H
#define APN_CLOCK_H

#include <time.h>

static inline double apn_now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec * 1e-3;
}

#endif
