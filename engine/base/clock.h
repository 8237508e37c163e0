/* Clocks. */
#ifndef APN_CLOCK_H
#define APN_CLOCK_H

#include <time.h>

static inline double apn_clock_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec * 1e-3;
}

static inline double apn_now_us(void)
{
    return apn_clock_us(CLOCK_MONOTONIC);
}

/* The CPU time that this thread has used. */
static inline double apn_thread_time_us(void)
{
    return apn_clock_us(CLOCK_THREAD_CPUTIME_ID);
}

#endif
