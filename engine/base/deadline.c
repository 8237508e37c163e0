/* Sleeps in slices, and charges each at most its length. So a process that is stopped, frozen or
 * suspended loses one slice of its deadline, however long that lasts. */
#include "base/deadline.h"

#include "base/clock.h"
#include "base/numbers.h"

#include <stdint.h>

enum { SLICES = 8 };

#define SHORTEST_SLICE_US 1e3
#define LONGEST_SLICE_US 250e3

apn_deadline apn_deadline_in(double milliseconds)
{
    double whole_us = APN_MAX(1e3 * milliseconds, SHORTEST_SLICE_US);
    return (apn_deadline){whole_us,
                          APN_CLAMP(whole_us / SLICES, SHORTEST_SLICE_US, LONGEST_SLICE_US)};
}

void apn_condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool apn_deadline_wait(apn_deadline *deadline, pthread_cond_t *condition, pthread_mutex_t *lock)
{
    if (deadline->left_us <= 0) {
        return false;
    }

    double start_us = apn_now_us();
    int64_t end_us = (int64_t)(start_us + deadline->slice_us);
    struct timespec end = {(time_t)(end_us / 1000000), (long)(end_us % 1000000) * 1000};
    pthread_cond_timedwait(condition, lock, &end);

    double slept_us = apn_now_us() - start_us;
    deadline->left_us -= APN_MIN(slept_us, deadline->slice_us);
    return true;
}
