/* Counts the library's allocations and thread starts, and makes chosen ones fail. A program that
 * uses this links with FAULT_FLAGS, which route those calls here. */
#ifndef TEST_FAULTS_H
#define TEST_FAULTS_H

#include <stdatomic.h>
#include <stddef.h>

typedef struct fault_plan {
    atomic_long calls;       /* so far */
    atomic_long first, last; /* the calls that fail, counted from 1; none while `last` is 0 */
} fault_plan;

/* Regions and buffers seldom need a new block, so their requests are made to fail on their own. */
extern fault_plan allocation_faults, region_faults, thread_faults;

extern atomic_long live_blocks;
extern atomic_long live_threads;
extern atomic_size_t largest_request;

/* Larger allocations fail, unless this is 0. */
extern atomic_size_t allocation_limit;

/* Makes each small apn_buffer move whenever it is asked to grow, so that AddressSanitizer sees
 * every pointer that is kept across such a call. */
extern atomic_bool buffers_always_move;

static inline void plan_faults(fault_plan *plan, long first, long last)
{
    plan->calls = 0;
    plan->first = first;
    plan->last = last;
}

#endif
