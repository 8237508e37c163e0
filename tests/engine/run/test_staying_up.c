/* What an application that runs for months relies on: no growth, any thread, fork, its own
 * floating-point mode, and refusals that cost nothing. */
#include "base/cache.h"
#include "base/numbers.h"
#include "tests/support/faults/faults.h"
#include "tests/support/faults/tiny_model.h"

#include <fcntl.h>
#include <fenv.h>
#include <float.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

enum { LONGEST_SIDE = 160, THREADS = 4 };

static uint8_t pixels[LONGEST_SIDE * LONGEST_SIDE * 3];

typedef struct handles {
    apunn_context *context;
    apunn_model *model;
    apunn_runner *runner;
} handles;

static apunn_status open_handles(int threads, uint64_t budget, handles *all)
{
    apunn_context_options options;
    apunn_context_defaults(&options, sizeof options);
    options.backend = APUNN_BACKEND_CPU;
    options.threads = threads;
    options.memory_budget = budget;

    size_t size;
    const void *bytes = tiny_model(&size);
    *all = (handles){0};
    APN_TRY(apunn_context_open(&options, &all->context));
    APN_TRY(apunn_model_load_memory(bytes, size, NULL, &all->model));
    return apunn_runner_open(all->context, all->model, &all->runner);
}

static handles opened(int threads, uint64_t budget)
{
    handles all;
    assert_int_equal(open_handles(threads, budget, &all), APUNN_OK);
    return all;
}

static void close_handles(const handles *all)
{
    apunn_runner_close(all->runner);
    apunn_model_close(all->model);
    apunn_context_close(all->context);
}

/* Stretches the picture to this size. */
static apunn_status run_at(apunn_runner *runner, int width, int height)
{
    apunn_frame frame;
    apunn_feed feed;
    apunn_frame_init(&frame, sizeof frame, APUNN_FORMAT_NV12, LONGEST_SIDE, LONGEST_SIDE, pixels,
                     0);
    apunn_feed_defaults(&feed, sizeof feed);
    feed.width = width;
    feed.height = height;

    APN_TRY(apunn_runner_set_frame(runner, 0, 0, &frame, &feed, NULL));
    return apunn_runner_run(runner);
}

/* 0 if the run fails. */
static uint64_t digest_at(apunn_runner *runner, int width, int height)
{
    if (run_at(runner, width, height) != APUNN_OK) {
        return 0;
    }

    uint64_t digest = APN_HASH_START;
    const apunn_tensor *output;
    for (size_t i = 0; (output = apunn_runner_output(runner, i)); i++) {
        digest = apn_hash(digest, output->data, output->count * apunn_type_size(output->type));
    }
    return digest;
}

/* ---- Growth ---------------------------------------------------------------------------------- */

static void a_steady_frame_allocates_nothing(void **state)
{
    (void)state;
    for (int threads = 1; threads <= 3; threads += 2) {
        handles all = opened(threads, 0);
        uint64_t expected = digest_at(all.runner, 150, 120);
        assert_int_not_equal(expected, 0);

        plan_faults(&allocation_faults, 0, 0);
        for (int frame = 0; frame < 4; frame++) {
            assert_int_equal(digest_at(all.runner, 150, 120), expected);
        }
        assert_int_equal(allocation_faults.calls, 0);
        close_handles(&all);
    }
}

static int lowest_free_descriptor(void)
{
    int descriptor = open("/dev/null", O_RDONLY);
    close(descriptor);
    return descriptor;
}

static void run_random_sizes(apunn_runner *runner, unsigned seed)
{
    for (int frame = 0; frame < 50; frame++) {
        int width = 8 + rand_r(&seed) % (LONGEST_SIDE - 8);
        assert_int_equal(run_at(runner, width, 8 + rand_r(&seed) % (LONGEST_SIDE - 8)), APUNN_OK);
    }
}

/* A buffer may still grow for a size that needs a little more than any before it. */
static void new_sizes_leave_nothing_behind(void **state)
{
    (void)state;
    int descriptor = lowest_free_descriptor();
    handles all = opened(2, 0);
    assert_int_equal(run_at(all.runner, LONGEST_SIDE, LONGEST_SIDE), APUNN_OK);
    run_random_sizes(all.runner, 1);

    long blocks = live_blocks;
    plan_faults(&allocation_faults, 0, 0);
    run_random_sizes(all.runner, 2);
    assert_in_range(allocation_faults.calls, 0, 2);
    assert_in_range(live_blocks, blocks, blocks + 2);
    assert_int_equal(lowest_free_descriptor(), descriptor);

    close_handles(&all);
    assert_int_equal(live_blocks, 0);
}

/* ---- Threads and processes ------------------------------------------------------------------- */

typedef struct worker {
    pthread_t thread;
    const handles *all;
    apunn_runner *runner; /* NULL: the worker opens one for each frame */
    int side;
    uint64_t expected;
    int wrong;
    atomic_int frames_left;
} worker;

static void *work(void *argument)
{
    worker *self = argument;
    while (self->frames_left-- > 0) {
        apunn_runner *own = NULL;
        if (!self->runner) {
            apunn_runner_open(self->all->context, self->all->model, &own);
        }

        self->wrong += digest_at(own ? own : self->runner, self->side, 90) != self->expected;
        apunn_runner_close(own);
    }
    return NULL;
}

static void start(worker *self, int frames)
{
    self->frames_left = frames;
    assert_int_equal(pthread_create(&self->thread, NULL, work, self), 0);
}

static void finish(worker *self)
{
    assert_int_equal(pthread_join(self->thread, NULL), 0);
    assert_int_equal(self->wrong, 0);
}

/* Half the runners were opened on this thread, and each round gives them a new one. */
static void runners_of_one_model_run_at_once_on_any_thread(void **state)
{
    (void)state;
    handles all = opened(3, 0);
    worker workers[THREADS] = {0};
    for (int i = 0; i < THREADS; i++) {
        workers[i].all = &all;
        workers[i].side = 40 + 35 * i;
        workers[i].expected = digest_at(all.runner, workers[i].side, 90);
        assert_int_not_equal(workers[i].expected, 0);
        if (i % 2) {
            assert_int_equal(apunn_runner_open(all.context, all.model, &workers[i].runner),
                             APUNN_OK);
        }
    }

    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < THREADS; i++) {
            start(&workers[i], 4);
        }
        for (int i = 0; i < THREADS; i++) {
            finish(&workers[i]);
        }
    }

    for (int i = 0; i < THREADS; i++) {
        apunn_runner_close(workers[i].runner);
    }
    close_handles(&all);
}

/* The exit status tells which step failed. The alarm turns a hang into a failure. */
static int live_as_child(const handles *inherited, uint64_t expected)
{
    alarm(60);
    if (digest_at(inherited->runner, 120, 90) != expected || run_at(inherited->runner, 64, 70)) {
        return 1;
    }

    apunn_runner *runner;
    if (apunn_runner_open(inherited->context, inherited->model, &runner) != APUNN_ERROR_SYSTEM ||
        !strstr(apunn_last_error(), "fork")) {
        return 2;
    }
    close_handles(inherited);

    handles fresh;
    bool works =
        open_handles(1, 0, &fresh) == APUNN_OK && run_at(fresh.runner, 120, 90) == APUNN_OK;
    close_handles(&fresh);
    return works ? 0 : 3;
}

/* The other thread allocates nothing meanwhile, as a sanitizer's malloc does not survive a fork. */
static void a_child_goes_on_after_a_fork_in_the_middle_of_a_run(void **state)
{
    (void)state;
    handles all = opened(3, 0);
    worker busy = {.all = &all, .side = 120, .expected = digest_at(all.runner, 120, 90)};
    assert_int_equal(apunn_runner_open(all.context, all.model, &busy.runner), APUNN_OK);
    assert_int_equal(digest_at(busy.runner, 120, 90), busy.expected);

    start(&busy, INT32_MAX);
    while (busy.frames_left > INT32_MAX - 2) {
        sched_yield();
    }
    for (int i = 0; i < 3; i++) {
        pid_t child = fork();
        if (child == 0) {
            _exit(live_as_child(&all, busy.expected));
        }

        int status = -1;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, 0);
    }

    busy.frames_left = 0;
    finish(&busy);
    apunn_runner_close(busy.runner);
    close_handles(&all);
}

/* ---- The caller's floating-point mode -------------------------------------------------------- */

static void the_floating_point_mode_neither_changes_nor_matters(void **state)
{
    (void)state;
    handles plain = opened(2, 0);
    uint64_t expected = digest_at(plain.runner, 77, 51);
    close_handles(&plain);

    fenv_t former;
    fegetenv(&former);
    fesetround(FE_UPWARD);
    feclearexcept(FE_ALL_EXCEPT);
#ifdef __GLIBC__
    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
    int traps = fegetexcept();
#endif

    handles all = opened(2, 0);
    uint64_t digest = digest_at(all.runner, 77, 51);
    close_handles(&all);

    int raised = fetestexcept(FE_ALL_EXCEPT & ~FE_INEXACT);
    volatile float one = 1, smallest = FLT_MIN;
    volatile bool rounds_upward = one + smallest > one;
    volatile bool keeps_denormals = smallest / 4 > 0;
#ifdef __GLIBC__
    assert_int_equal(fegetexcept(), traps);
#endif
    fesetenv(&former);

    assert_true(rounds_upward && keeps_denormals);
    assert_int_equal(raised, 0);
    assert_int_equal(digest, expected);
}

/* ---- Limits ---------------------------------------------------------------------------------- */

static void assert_refused_cheaply(apunn_status status, const char *cause)
{
    assert_int_equal(status, APUNN_ERROR_LIMIT);
    assert_in_range(largest_request, 0, 1 << 20);
    if (!strstr(apunn_last_error(), cause)) {
        fail_msg("\"%s\" does not mention \"%s\"", apunn_last_error(), cause);
    }
}

static void a_size_past_the_budget_is_refused_before_it_is_allocated(void **state)
{
    (void)state;
    handles all = opened(2, 1 << 20);
    uint64_t expected = digest_at(all.runner, 64, 48);
    assert_int_not_equal(expected, 0);

    largest_request = 0;
    assert_refused_cheaply(run_at(all.runner, 4000, 3000), "budget");

    void *memory;
    const int64_t shape[] = {1, 3, 4000, 3000};
    assert_refused_cheaply(apunn_runner_input_memory(all.runner, 0, shape, 4, &memory), "budget");

    assert_int_equal(digest_at(all.runner, 64, 48), expected);
    close_handles(&all);
}

static void sizes_past_the_stated_limits_are_refused_at_once(void **state)
{
    (void)state;
    handles all = opened(1, 0);
    largest_request = 0;

    apunn_frame frame;
    apunn_feed feed;
    apunn_frame_init(&frame, sizeof frame, APUNN_FORMAT_GREY, 20000, 14000, pixels, 20000);
    apunn_feed_defaults(&feed, sizeof feed);
    assert_refused_cheaply(apunn_runner_set_frame(all.runner, 0, 0, &frame, &feed, NULL), "256");

    const int64_t overflowing[] = {1, 3, INT64_C(1) << 32, INT64_C(1) << 32};
    assert_refused_cheaply(apunn_runner_set_input(all.runner, 0, overflowing, 4, pixels), "large");
    close_handles(&all);

    char path[] = "/tmp/apunn-test-XXXXXX";
    int file = mkstemp(path);
    assert_int_equal(ftruncate(file, INT64_C(1) << 31), 0);
    apunn_status status = apunn_model_load(path, &all.model);
    close(file);
    unlink(path);
    assert_refused_cheaply(status, "limit");
}

int main(void)
{
    for (size_t i = 0; i < sizeof pixels; i++) {
        pixels[i] = (uint8_t)(i * i / 97);
    }

    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_steady_frame_allocates_nothing),
        cmocka_unit_test(new_sizes_leave_nothing_behind),
        cmocka_unit_test(runners_of_one_model_run_at_once_on_any_thread),
        cmocka_unit_test(a_child_goes_on_after_a_fork_in_the_middle_of_a_run),
        cmocka_unit_test(the_floating_point_mode_neither_changes_nor_matters),
        cmocka_unit_test(a_size_past_the_budget_is_refused_before_it_is_allocated),
        cmocka_unit_test(sizes_past_the_stated_limits_are_refused_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
