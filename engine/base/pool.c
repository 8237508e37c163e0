/* The thread pool. A call waits for its tasks and never for a worker, so a worker that is slow to
 * wake, or has lost its core to another program, delays nothing that it has not started. */
#include "base/pool.h"

#include "base/clock.h"
#include "base/memory.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Long enough to bridge the gap between two layers, as waking a sleeper takes tens of
 * microseconds; short enough to cost nothing between a camera's frames. */
#define SPIN_US 200.0

typedef struct worker {
    apn_pool *pool;
    pthread_t thread;
    int number;
} worker;

struct apn_pool {
    apn_thread_options options;
    pid_t process;
    int threads;
    worker *workers;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    atomic_int sleepers;
    atomic_bool busy, closing;

    /* The current call. It can end only after every claimed task has, so whoever has claimed one
     * may read the first three. */
    apn_task task;
    void *argument;
    int count;
    atomic_int unclaimed, unfinished;
};

static bool has_work(apn_pool *pool)
{
    return pool->unclaimed > 0 || pool->closing;
}

static bool is_finished(apn_pool *pool)
{
    return pool->unfinished == 0;
}

static void relax(void)
{
#if defined(__SSE2__)
    __builtin_ia32_pause();
#elif defined(__aarch64__) || defined(__ARM_ARCH_7A__)
    __asm__ volatile("yield");
#endif
}

static void await(apn_pool *pool, bool (*ready)(apn_pool *))
{
    double deadline = apn_now_us() + SPIN_US;
    do {
        for (int spin = 0; spin < 256; spin++) {
            if (ready(pool)) {
                return;
            }
            relax();
        }

        /* The thread that is waited for may need this very core. */
        sched_yield();
    } while (apn_now_us() < deadline);

    pthread_mutex_lock(&pool->lock);
    pool->sleepers++;
    while (!ready(pool)) {
        pthread_cond_wait(&pool->changed, &pool->lock);
    }
    pool->sleepers--;
    pthread_mutex_unlock(&pool->lock);
}

static void wake_sleepers(apn_pool *pool)
{
    if (pool->sleepers > 0) {
        pthread_mutex_lock(&pool->lock);
        pthread_mutex_unlock(&pool->lock);
        pthread_cond_broadcast(&pool->changed);
    }
}

/* Returns whether this thread finished the call's last task. */
static bool work(apn_pool *pool, int thread)
{
    int left = pool->unclaimed;
    while (left > 0) {
        if (atomic_compare_exchange_weak(&pool->unclaimed, &left, left - 1)) {
            pool->task(pool->argument, pool->count - left, thread);
            if (--pool->unfinished == 0) {
                return true;
            }
            left = pool->unclaimed;
        }
    }
    return false;
}

static void *worker_main(void *argument)
{
    const worker *self = argument;
    apn_pool *pool = self->pool;
    apn_thread_enter("apunn-worker", &pool->options);
    apn_float_mode_enter();

    while (!pool->closing) {
        if (work(pool, self->number)) {
            wake_sleepers(pool);
        }
        await(pool, has_work);
    }
    return NULL;
}

apunn_status apn_pool_open(int threads, const apn_thread_options *options, apn_pool **pool)
{
    apn_pool *opened = apn_alloc(1, sizeof *opened + (size_t)threads * sizeof(worker));
    if (!opened) {
        return APUNN_ERROR_MEMORY;
    }

    opened->options = *options;
    opened->process = apn_process();
    opened->workers = (worker *)(opened + 1);
    pthread_mutex_init(&opened->lock, NULL);
    pthread_cond_init(&opened->changed, NULL);

    for (opened->threads = 1; opened->threads < threads; opened->threads++) {
        worker *next = &opened->workers[opened->threads];
        *next = (worker){.pool = opened, .number = opened->threads};
        apunn_status status = apn_thread_start(&next->thread, worker_main, next);
        if (status != APUNN_OK) {
            apn_pool_close(opened);
            return status;
        }
    }

    *pool = opened;
    return APUNN_OK;
}

void apn_pool_close(apn_pool *pool)
{
    /* After a fork the workers do not exist, and the lock may be held for ever. */
    if (pool && pool->process == apn_process()) {
        pool->closing = true;
        wake_sleepers(pool);
        for (int number = 1; number < pool->threads; number++) {
            pthread_join(pool->workers[number].thread, NULL);
        }
        pthread_cond_destroy(&pool->changed);
        pthread_mutex_destroy(&pool->lock);
    }
    apn_free(pool);
}

int apn_pool_threads(const apn_pool *pool)
{
    return pool ? pool->threads : 1;
}

void apn_pool_run(apn_pool *pool, int count, apn_task task, void *argument)
{
    if (count <= 1 || apn_pool_threads(pool) == 1 || atomic_exchange(&pool->busy, true)) {
        for (int index = 0; index < count; index++) {
            task(argument, index, 0);
        }
        return;
    }

    pool->task = task;
    pool->argument = argument;
    pool->count = count;
    pool->unfinished = count;
    pool->unclaimed = count;
    if (pool->sleepers > 0 && pool->process == apn_process()) {
        wake_sleepers(pool);
    }

    if (!work(pool, 0)) {
        await(pool, is_finished);
    }
    pool->busy = false;
}
