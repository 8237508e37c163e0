/* Orders: a queue's driver calls, which threads of its own make. Any driver call may block for
 * ever, so the queue's user only writes orders down, and waits for those threads with a deadline.
 */
#ifndef APN_ORDERS_H
#define APN_ORDERS_H

#include "base/memory.h"
#include "opencl/driver.h"

#include <pthread.h>
#include <sched.h>

enum { APN_UNTAGGED = -1 };

/* Makes an order's driver calls, of which at most one enqueues a command and gives its event. It
 * may outlast the queue's user and the context. So it touches only its payload, the queue, its
 * buffers and prepared sequences, and the device's driver and facts; it does not log. */
typedef apunn_status apn_order_call(apn_gpu_queue *queue, const void *payload, cl_event *event);

typedef struct apn_order {
    struct apn_order *next;
    apn_order_call *call;
    const void *payload;
    int tag;
    bool joined;
    bool ends_submission;

    cl_event event;
    double queued_us, start_us, end_us;
} apn_order;

/* An order is posted and then flushed by the queue's user, issued by the submitter, and retired by
 * the waiter. */
typedef struct apn_orders {
    /* The user's own. */
    apn_region memory; /* of the orders since the last wait */
    apn_order *posted;
    size_t tagged;
    apn_buffer timings;
    size_t timing_count;
    pthread_t threads[2];
    int thread_count;

    pthread_mutex_t lock; /* for all below */
    pthread_cond_t to_submitter, to_waiter, to_user;
    apn_order start; /* stands before the first order */

    /* The last order that has come so far. */
    apn_order *flushed, *issued, *retired;
    bool user_is_flushing;

    /* A submitter that is called has been held to its user's core, and returns to `cpus`. */
    enum { APN_SUBMITTER_AWAKE, APN_SUBMITTER_ASLEEP, APN_SUBMITTER_CALLED } submitter;
    cpu_set_t cpus;
    int users_core; /* from which the waiter is kept; -1: none yet */

    bool closing;
    void (*clean_up)(apn_gpu_queue *queue);
    int threads_ended;

    _Atomic apunn_status status; /* the first failure, after which orders are skipped */
    char failure[256];
    bool in_doubt; /* a command may still be running, though its order is retired */
} apn_orders;

/* Starts the threads, with room for so many orders between two waits. Call apn_orders_close even
 * after a failure. */
apunn_status apn_orders_open(apn_gpu_queue *queue, size_t room);

/* Has the submitter call `clean_up`, and ends the threads. If the device or a thread may still use
 * the queue it gives false, and the queue must stay for ever. */
bool apn_orders_close(apn_gpu_queue *queue, void (*clean_up)(apn_gpu_queue *queue));

/* Copies the payload. The call follows the next flush or wait, and a later one reports its failure.
 * Consecutive commands are timed as one if all but the first are `joined`. */
apunn_status apn_queue_post(apn_gpu_queue *queue, apn_order_call *call, const void *payload,
                            size_t size, int tag, bool joined);

/* Posts an untimed order and waits for it. */
apunn_status apn_queue_run(apn_gpu_queue *queue, apn_order_call *call, const void *payload,
                           size_t size);

/* ---- events.c: the waiter's work ---- */

/* Waits for the commands of the orders from `first` to `last`, checks and times them, and releases
 * their events. After a failure, *in_doubt says whether some may still be running. */
apunn_status apn_events_retire(const apn_gpu_queue *queue, apn_order *first, const apn_order *last,
                               double idle_since_us, bool *in_doubt);

#endif
