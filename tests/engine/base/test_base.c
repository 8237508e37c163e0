/* Structs that carry their size, regions, and the thread pool. */
#include "base/memory.h"
#include "base/pool.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

enum { THREADS = 4, TASKS = 37 };

static void a_struct_of_an_older_or_newer_program_is_read_and_written(void **state)
{
    (void)state;
    size_t older[3] = {2 * sizeof(size_t), 7, 99};
    size_t ours[3] = {0, 1, 2};
    assert_int_equal(apn_struct_read(ours, sizeof ours, older, "older"), APUNN_OK);
    assert_memory_equal(ours, ((size_t[]){sizeof ours, 7, 2}), sizeof ours);

    apn_struct_write(older, older[0], ours, sizeof ours);
    assert_int_equal(older[2], 99);

    size_t newer[4] = {9, 9, 9, 9};
    apn_struct_write(newer, sizeof newer, ours, sizeof ours);
    assert_memory_equal(newer, ((size_t[]){sizeof newer, 7, 2, 0}), sizeof newer);

    size_t unset[3] = {0};
    assert_int_equal(apn_struct_read(ours, sizeof ours, unset, "unset"), APUNN_ERROR_ARGUMENT);
    assert_non_null(strstr(apunn_last_error(), "unset.size"));
}

static void a_message_is_one_line(void **state)
{
    (void)state;
    apn_set_message("node %s", "a\nb\033");
    assert_int_equal(apn_fail_in(APUNN_ERROR_FORMAT, "file"), APUNN_ERROR_FORMAT);
    assert_string_equal(apunn_last_error(), "file: node a?b?");
}

static void a_region_gives_the_same_memory_after_a_reset(void **state)
{
    (void)state;
    apn_region region = {0};
    apn_region_reset(&region);
    for (size_t i = 0; i < 20; i++) {
        assert_non_null(apn_region_alloc(&region, i * i, 1001));
    }

    /* One block is left, and it holds all of that. */
    apn_region_reset(&region);
    const void *block = region.chunks;
    void *first_time[20];
    for (size_t i = 0; i < 20; i++) {
        first_time[i] = apn_region_alloc(&region, i * i, 1001);
        assert_int_equal((uintptr_t)first_time[i] % APN_ALIGNMENT, 0);
    }

    apn_region_reset(&region);
    for (size_t i = 0; i < 20; i++) {
        assert_ptr_equal(apn_region_alloc(&region, i * i, 1001), first_time[i]);
    }

    assert_ptr_equal(region.chunks, block);

    assert_null(apn_region_alloc(&region, SIZE_MAX / 2, 3));
    region.limit = region.used + 100;
    assert_null(apn_region_alloc(&region, 101, 1));
    apn_region_free(&region);
}

typedef struct tally {
    int calls[TASKS];
    atomic_int inside[THREADS];
    atomic_int clashes;
} tally;

static void count_call(void *argument, int index, int thread)
{
    tally *seen = argument;
    seen->clashes += seen->inside[thread]++ != 0;
    seen->calls[index]++;
    seen->inside[thread]--;
}

static void the_pool_runs_each_task_once_whether_its_workers_sleep_or_not(void **state)
{
    (void)state;
    apn_pool *pool;
    assert_int_equal(apn_pool_open(THREADS, &(apn_thread_options){0}, &pool), APUNN_OK);

    for (int round = 0; round < 2000; round++) {
        tally seen = {0};
        apn_pool_run(pool, round % TASKS, count_call, &seen);
        for (int task = 0; task < TASKS; task++) {
            assert_int_equal(seen.calls[task], task < round % TASKS);
        }
        assert_int_equal(seen.clashes, 0);
        if (round % 100 == 0) {
            usleep(1000);
        }
    }
    apn_pool_close(pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_struct_of_an_older_or_newer_program_is_read_and_written),
        cmocka_unit_test(a_message_is_one_line),
        cmocka_unit_test(a_region_gives_the_same_memory_after_a_reset),
        cmocka_unit_test(the_pool_runs_each_task_once_whether_its_workers_sleep_or_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
