/* The engine's threads all at once, for ThreadSanitizer: runners that share a context, the warm-up
 * beside them, cancelling, groups of runs, and a reader of the context's state. */
#include "apunn.h"

#include <math.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

enum { RUNNERS = 3, RUNS = 30, CHANNELS = 16, SIZES = 3, LARGEST = 96, MESSAGE_BYTES = 8192 };

static const int sides[SIZES] = {LARGEST, 41, 12};
static float input[3 * LARGEST * LARGEST];
static float expected[SIZES][CHANNELS * LARGEST * LARGEST];
static apunn_model *model;

/* A driver is not built for the sanitizers, which see only part of its locking and freeing. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
APUNN_API const char *__tsan_default_suppressions(void);
APUNN_API const char *__lsan_default_suppressions(void);

const char *__tsan_default_suppressions(void)
{
    return "called_from_lib:libpocl.so\ncalled_from_lib:libpocl-devices-pthread.so\n";
}

const char *__lsan_default_suppressions(void)
{
    return "leak:libpocl\nleak:libLLVM\nleak:libclang\n";
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* ---- The model: two convolutions, written by ONNX's field numbers ---- */

typedef struct message {
    uint8_t bytes[MESSAGE_BYTES];
    size_t size;
} message;

static void put_varint(message *to, size_t value)
{
    for (; value > 0x7f; value >>= 7) {
        to->bytes[to->size++] = (uint8_t)(value | 0x80);
    }
    to->bytes[to->size++] = (uint8_t)value;
}

static void put_number(message *to, int field, size_t value)
{
    put_varint(to, (size_t)field << 3);
    put_varint(to, value);
}

static void put_bytes(message *to, int field, const void *bytes, size_t size)
{
    put_varint(to, (size_t)field << 3 | 2);
    put_varint(to, size);
    memcpy(to->bytes + to->size, bytes, size);
    to->size += size;
}

static void put_text(message *to, int field, const char *text)
{
    put_bytes(to, field, text, strlen(text));
}

static void put_convolution(message *graph, const char *const names[3], size_t inputs, size_t side)
{
    message node = {0};
    put_text(&node, 1, names[0]);
    put_text(&node, 1, names[1]);
    put_text(&node, 2, names[2]);
    put_text(&node, 4, "Conv");
    put_bytes(graph, 1, node.bytes, node.size);

    message weights = {0};
    const size_t shape[] = {CHANNELS, inputs, side, side};
    for (int axis = 0; axis < 4; axis++) {
        put_number(&weights, 1, shape[axis]);
    }
    put_number(&weights, 2, APUNN_TYPE_FLOAT32);
    put_text(&weights, 8, names[1]);
    put_bytes(&weights, 9, input, CHANNELS * inputs * side * side * sizeof(float));
    put_bytes(graph, 5, weights.bytes, weights.size);
}

static void put_declaration(message *graph, int field, const char *name)
{
    static const uint8_t float32_tensor[] = {1 << 3 | 2, 2, 1 << 3, APUNN_TYPE_FLOAT32};
    message value = {0};
    put_text(&value, 1, name);
    put_bytes(&value, 2, float32_tensor, sizeof float32_tensor);
    put_bytes(graph, field, value.bytes, value.size);
}

static apunn_status load_model(apunn_model **loaded)
{
    message graph = {0};
    put_convolution(&graph, (const char *[]){"input", "first", "middle"}, 3, 3);
    put_convolution(&graph, (const char *[]){"middle", "second", "output"}, CHANNELS, 1);
    put_declaration(&graph, 11, "input");
    put_declaration(&graph, 12, "output");

    static const uint8_t opset_13[] = {2 << 3, 13};
    message file = {0};
    put_number(&file, 1, 8);
    put_bytes(&file, 7, graph.bytes, graph.size);
    put_bytes(&file, 8, opset_13, sizeof opset_13);
    return apunn_model_load_memory(file.bytes, file.size, "threads", loaded);
}

/* ---- Runs. cmocka's checks work only on the main thread, so the others count mistakes ---- */

static apunn_status set_size(apunn_runner *runner, int size)
{
    const int64_t shape[] = {1, 3, sides[size], sides[size]};
    return apunn_runner_set_input(runner, 0, shape, 4, input);
}

static bool is_right(const apunn_runner *runner, int size)
{
    const apunn_tensor *output = apunn_runner_output(runner, 0);
    const float *values = output->data;
    bool right = output->count == (size_t)CHANNELS * (sides[size] - 2) * (sides[size] - 2);

    for (size_t i = 0; right && i < output->count; i++) {
        right = fabsf(values[i] - expected[size][i]) < 1e-3f;
    }
    return right;
}

static bool runs_right(apunn_runner *runner, int size)
{
    return set_size(runner, size) == APUNN_OK && apunn_runner_run(runner) == APUNN_OK &&
           is_right(runner, size);
}

static void ignore_message(void *user, apunn_log_level level, const char *text)
{
    (void)user;
    (void)level;
    (void)text;
}

/* Skips the test if the backend needs PoCL and there is none. */
static apunn_context *open_context(apunn_backend backend, apunn_memory memory)
{
    apunn_context_options options;
    apunn_context_defaults(&options, sizeof options);
    options.backend = APUNN_BACKEND_GPU;
    options.memory = memory;
    options.threads = 3;
    options.device = "0";
    options.warm_up_after_ms = 0;
    options.log = ignore_message;
    options.log_level = APUNN_LOG_DEBUG;

    apunn_context *context = NULL;
    if (backend != APUNN_BACKEND_CPU && apunn_context_open(&options, &context) != APUNN_OK) {
        print_message("needs PoCL: %s\n", apunn_last_error());
        skip();
    }
    apunn_context_close(context);

    options.backend = backend;
    assert_int_equal(apunn_context_open(&options, &context), APUNN_OK);
    return context;
}

typedef struct crowd {
    apunn_context *context;
    apunn_runner *runner;
    atomic_int mistakes, started;
    atomic_bool stop;
} crowd;

/* Every other thread has a model of its own, so that weights come and go during the warm-up. */
static void *keep_running(void *argument)
{
    crowd *all = argument;
    apunn_model *own = NULL;
    if (all->started++ % 2) {
        all->mistakes += load_model(&own) != APUNN_OK;
    }

    for (int round = 0; round < 2 || !all->stop; round++) {
        apunn_runner *runner = NULL;
        all->mistakes += apunn_runner_open(all->context, own ? own : model, &runner) != APUNN_OK;
        for (int run = 0; runner && run < RUNS; run++) {
            all->mistakes += !runs_right(runner, run / 4 % SIZES);
        }
        apunn_runner_close(runner);
        usleep(all->stop ? 0 : 100 * 1000); /* leaves the cores to the driver's compiler */
    }

    apunn_model_close(own);
    return NULL;
}

static apunn_gpu_state look_at(apunn_context *context)
{
    apunn_state state = {.size = sizeof state};
    apunn_device device = {.size = sizeof device};
    apunn_figure figure;

    apunn_context_figures(context, -1, &figure, 1);
    apunn_context_device(context, 0, &device);
    assert_int_equal(apunn_context_state(context, &state), APUNN_OK);
    return state.gpu;
}

static void run_crowd(apunn_backend backend, apunn_memory memory)
{
    crowd all = {.context = open_context(backend, memory)};
    pthread_t threads[RUNNERS];
    for (int i = 0; i < RUNNERS; i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, keep_running, &all), 0);
    }

    apunn_gpu_state state;
    do {
        usleep(1000);
        state = look_at(all.context);
    } while (state == APUNN_GPU_WAITING || state == APUNN_GPU_WARMING);

    all.stop = true;
    for (int i = 0; i < RUNNERS; i++) {
        pthread_join(threads[i], NULL);
    }

    assert_int_equal(all.mistakes, 0);
    assert_int_equal(look_at(all.context),
                     backend == APUNN_BACKEND_CPU ? APUNN_GPU_OFF : APUNN_GPU_READY);
    apunn_context_close(all.context);
}

static void runners_share_the_cpu(void **state)
{
    (void)state;
    run_crowd(APUNN_BACKEND_CPU, APUNN_MEMORY_AUTO);
}

static void runners_share_both_processors(void **state)
{
    (void)state;
    run_crowd(APUNN_BACKEND_BOTH, APUNN_MEMORY_FINE_SVM);
    run_crowd(APUNN_BACKEND_BOTH, APUNN_MEMORY_MAPPED);
}

static void runners_work_during_the_warm_up(void **state)
{
    (void)state;
    run_crowd(APUNN_BACKEND_AUTO, APUNN_MEMORY_AUTO);
}

static void *keep_cancelling(void *argument)
{
    crowd *all = argument;
    while (!all->stop) {
        apunn_runner_cancel(all->runner);
        usleep(50);
    }
    return NULL;
}

static void cancel_runs(apunn_backend backend)
{
    crowd all = {.context = open_context(backend, APUNN_MEMORY_MAPPED)};
    assert_int_equal(apunn_runner_open(all.context, model, &all.runner), APUNN_OK);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, keep_cancelling, &all), 0);

    for (int cancelled = 0; cancelled < 5 && !all.mistakes;) {
        set_size(all.runner, 0);
        apunn_status status = apunn_runner_run(all.runner);
        cancelled += status == APUNN_ERROR_CANCELLED;
        all.mistakes +=
            status == APUNN_OK ? !is_right(all.runner, 0) : status != APUNN_ERROR_CANCELLED;
    }

    all.stop = true;
    pthread_join(thread, NULL);
    assert_int_equal(all.mistakes, 0);
    assert_true(runs_right(all.runner, 0));
    assert_int_not_equal(look_at(all.context), APUNN_GPU_FAILED);
    apunn_context_close(all.context);
    apunn_runner_close(all.runner);
}

static void cancelling_leaves_a_runner_usable(void **state)
{
    (void)state;
    cancel_runs(APUNN_BACKEND_CPU);
    cancel_runs(APUNN_BACKEND_BOTH);
}

static void run_groups(apunn_backend backend)
{
    enum { MEMBERS = 2 * SIZES };
    apunn_context *context = open_context(backend, APUNN_MEMORY_AUTO);
    apunn_runner *runners[MEMBERS];
    for (int i = 0; i < MEMBERS; i++) {
        assert_int_equal(apunn_runner_open(context, model, &runners[i]), APUNN_OK);
    }
    assert_int_equal(apunn_context_wait(context), APUNN_OK);

    for (int run = 0; run < RUNS; run++) {
        for (int i = 0; i < MEMBERS; i++) {
            assert_int_equal(set_size(runners[i], (i + run / 8) % SIZES), APUNN_OK);
        }
        assert_int_equal(apunn_runner_run_all(runners, MEMBERS), APUNN_OK);
        for (int i = 0; i < MEMBERS; i++) {
            assert_true(is_right(runners[i], (i + run / 8) % SIZES));
        }
    }

    assert_int_not_equal(look_at(context), APUNN_GPU_FAILED);
    apunn_context_close(context);
    for (int i = 0; i < MEMBERS; i++) {
        apunn_runner_close(runners[i]);
    }
}

static void groups_are_shared_out(void **state)
{
    (void)state;
    run_groups(APUNN_BACKEND_CPU);
    run_groups(APUNN_BACKEND_BOTH);
    run_groups(APUNN_BACKEND_AUTO);
}

static void closing_ends_a_warm_up(void **state)
{
    (void)state;
    for (useconds_t delay = 1; delay < 50 * 1000; delay *= 4) {
        apunn_context *context = open_context(APUNN_BACKEND_AUTO, APUNN_MEMORY_AUTO);
        apunn_runner *runner = NULL;
        assert_int_equal(apunn_runner_open(context, model, &runner), APUNN_OK);
        assert_true(runs_right(runner, SIZES - 1));

        usleep(delay);
        apunn_runner_close(runner);
        apunn_context_close(context);
    }
}

/* The expected outputs are those of one CPU thread. */
static int set_up(void **state)
{
    (void)state;
    setenv("OCL_ICD_VENDORS", "pocl.icd", 1);
    for (size_t i = 0; i < sizeof input / sizeof *input; i++) {
        input[i] = sinf((float)(i * i % 1009));
    }

    apunn_context_options options;
    apunn_context_defaults(&options, sizeof options);
    options.backend = APUNN_BACKEND_CPU;
    options.threads = 1;

    apunn_context *context = NULL;
    apunn_runner *runner = NULL;
    assert_int_equal(load_model(&model), APUNN_OK);
    assert_int_equal(apunn_context_open(&options, &context), APUNN_OK);
    assert_int_equal(apunn_runner_open(context, model, &runner), APUNN_OK);

    for (int size = 0; size < SIZES; size++) {
        assert_int_equal(set_size(runner, size), APUNN_OK);
        assert_int_equal(apunn_runner_run(runner), APUNN_OK);
        const apunn_tensor *output = apunn_runner_output(runner, 0);
        memcpy(expected[size], output->data, output->count * sizeof(float));
    }

    apunn_runner_close(runner);
    apunn_context_close(context);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    apunn_model_close(model);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runners_share_the_cpu),
        cmocka_unit_test(runners_work_during_the_warm_up),
        cmocka_unit_test(runners_share_both_processors),
        cmocka_unit_test(cancelling_leaves_a_runner_usable),
        cmocka_unit_test(groups_are_shared_out),
        cmocka_unit_test(closing_ends_a_warm_up),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
