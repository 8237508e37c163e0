/* Waiting for another thread with a deadline that counts only the time in which the process ran. */
#ifndef APN_DEADLINE_H
#define APN_DEADLINE_H

#include <pthread.h>
#include <stdbool.h>

typedef struct apn_deadline {
    double left_us, slice_us;
} apn_deadline;

apn_deadline apn_deadline_in(double milliseconds);

/* Makes a condition that apn_deadline_wait can wait on. */
void apn_condition_init(pthread_cond_t *condition);

/* Like pthread_cond_wait, but it also wakes now and then by itself. Once the deadline has passed it
 * gives false, without sleeping. */
bool apn_deadline_wait(apn_deadline *deadline, pthread_cond_t *condition, pthread_mutex_t *lock);

#endif
