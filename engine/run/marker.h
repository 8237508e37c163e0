/* The marker: a file that exists while this process is warming a driver up. A driver may abort or
 * exit, and the marker that it leaves behind keeps the next process away from it. */
#ifndef APN_MARKER_H
#define APN_MARKER_H

#include "base/cache.h"

/* `installation` is an apn_gpu_installation: other drivers have other markers. */

/* Fails, with the reason, if a marker has been left behind and still counts. */
apunn_status apn_marker_check(const apn_cache *cache, uint64_t installation);
void apn_marker_forget(const apn_cache *cache, uint64_t installation);

/* These come in pairs, on threads that apn_thread_start made. The process has one marker, for as
 * long as any pair is open. With nowhere to write there is none. */
void apn_marker_place(const apn_cache *cache, uint64_t installation);
void apn_marker_lift(void);

#endif
