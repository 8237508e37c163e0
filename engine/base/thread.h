/* Starting the library's own threads, and what it needs to know about the CPU they run on. */
#ifndef APN_THREAD_H
#define APN_THREAD_H

#include "base/float_mode.h"
#include "base/status.h"

#include <pthread.h>
#include <sys/types.h>

typedef struct apn_thread_options {
    uint64_t cpu_mask[4]; /* all 0: any CPU */
    int niceness;
} apn_thread_options;

/* Starts a thread with all signals blocked. It calls apn_thread_enter first. */
apunn_status apn_thread_start(pthread_t *thread, void *(*entry)(void *), void *argument);
void apn_thread_enter(const char *name, const apn_thread_options *options);

/* getpid without the system call, for each run to notice a fork. */
pid_t apn_process(void);

/* The cores that this process may use within the mask, without the little ones of a big.LITTLE
 * chip and counting SMT siblings once. 0 if the mask leaves none. */
int apn_fast_cores(const apn_thread_options *options);

/* Bytes of level-2 cache for each core. */
size_t apn_core_cache_bytes(void);

#endif
