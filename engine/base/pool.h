/* The thread pool: workers claim numbered tasks, and sleep when there are none. */
#ifndef APN_POOL_H
#define APN_POOL_H

#include "base/thread.h"

typedef struct apn_pool apn_pool;

/* `thread` is below apn_pool_threads, and no two tasks of one call have it at the same time. */
typedef void (*apn_task)(void *argument, int index, int thread);

/* `threads` includes the caller's. */
apunn_status apn_pool_open(int threads, const apn_thread_options *options, apn_pool **pool);
void apn_pool_close(apn_pool *pool);
int apn_pool_threads(const apn_pool *pool);

/* Runs tasks 0 to count - 1 and returns when all are done. If the pool is NULL, is busy with
 * another call or was inherited through fork, the caller runs them all, as thread 0. */
void apn_pool_run(apn_pool *pool, int count, apn_task task, void *argument);

#endif
