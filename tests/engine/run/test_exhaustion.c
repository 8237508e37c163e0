/* Fails every allocation and every thread start in turn, through open, load and run. Each must end
 * in a status or in the right result, and leave nothing behind.
 *
 * Without arguments the model is a built-in one. Otherwise: run|gpu|auto|detect|classify|embed
 * MODEL, with the last three reading a frame of 64x64 RGB pixels from standard input. */
#include "apunn_vision.h"
#include "base/cache.h"
#include "base/numbers.h"
#include "tests/support/faults/faults.h"
#include "tests/support/faults/tiny_model.h"

#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

enum { SIDE = 64 };

static uint8_t pixels[SIDE * SIDE * 3];
static const char *task = "run";
static const char *model_path;

typedef struct handles {
    apunn_context *context;
    apunn_model *model;
    apunn_runner *runner;
    apunn_detector *detector;
    apunn_classifier *classifier;
    apunn_embedder *embedder;
    uint64_t digest; /* of the results */
} handles;

static bool is_task(const char *name)
{
    return strcmp(task, name) == 0;
}

static bool uses_device(void)
{
    return is_task("gpu") || is_task("auto");
}

static apunn_status open_all(handles *all)
{
    apunn_context_options options;
    apunn_context_defaults(&options, sizeof options);
    options.backend = is_task("gpu") ? APUNN_BACKEND_GPU : APUNN_BACKEND_CPU;
    options.backend = is_task("auto") ? APUNN_BACKEND_AUTO : options.backend;
    options.device = uses_device() ? "0" : NULL;
    options.threads = 3;
    APN_TRY(apunn_context_open(&options, &all->context));
    if (is_task("detect")) {
        return apunn_detector_open(all->context, model_path, &all->detector);
    }

    size_t size;
    const void *bytes = tiny_model(&size);
    APN_TRY(model_path ? apunn_model_load(model_path, &all->model)
                       : apunn_model_load_memory(bytes, size, NULL, &all->model));
    if (is_task("classify")) {
        return apunn_classifier_open(all->context, all->model, &all->classifier);
    }
    if (is_task("embed")) {
        return apunn_embedder_open(all->context, all->model, &all->embedder);
    }

    APN_TRY(apunn_runner_open(all->context, all->model, &all->runner));
    return is_task("auto") ? apunn_context_wait(all->context) : APUNN_OK;
}

static void close_all(const handles *all)
{
    apunn_embedder_close(all->embedder);
    apunn_classifier_close(all->classifier);
    apunn_detector_close(all->detector);
    apunn_runner_close(all->runner);
    apunn_model_close(all->model);
    apunn_context_close(all->context);
}

static apunn_status fill_input(const handles *all, size_t index)
{
    const apunn_tensor *declared = apunn_model_input(all->model, index);
    size_t count = 1;
    for (int axis = 0; axis < declared->rank; axis++) {
        count *= (size_t)declared->shape[axis];
    }

    void *data;
    APN_TRY(apunn_runner_input_memory(all->runner, index, declared->shape, declared->rank, &data));
    memset(data, 0, count * apunn_type_size(declared->type));
    for (size_t i = 0; declared->type == APUNN_TYPE_FLOAT32 && i < count; i++) {
        ((float *)data)[i] = (float)(i % 7) / 4 + 0.25f;
    }
    return APUNN_OK;
}

/* The processors round differently, so a run that may fall back is judged by its shapes alone. */
static apunn_status run_tensors(handles *all)
{
    for (size_t i = 0; i < apunn_model_input_count(all->model); i++) {
        APN_TRY(fill_input(all, i));
    }
    APN_TRY(apunn_runner_run(all->runner));

    const apunn_tensor *output;
    for (size_t i = 0; (output = apunn_runner_output(all->runner, i)); i++) {
        size_t bytes = uses_device() ? 0 : output->count * apunn_type_size(output->type);
        all->digest = apn_hash(all->digest + output->count, output->data, bytes);
    }
    return APUNN_OK;
}

static apunn_status run_frame(handles *all)
{
    apunn_frame frame;
    apunn_frame_init(&frame, sizeof frame, APUNN_FORMAT_RGB, SIDE, SIDE, pixels, 0);
    size_t count;
    if (all->detector) {
        APN_TRY(apunn_detect(all->detector, &frame, NULL, &count));
        for (size_t i = 0; i < count; i++) {
            const apunn_face *face = apunn_detector_face(all->detector, i);
            all->digest = apn_hash(all->digest, &face->box, sizeof face->box);
        }
    } else if (all->classifier) {
        APN_TRY(apunn_classify(all->classifier, &frame, NULL, &count));
        all->digest =
            apn_hash(count, apunn_classifier_class(all->classifier, 0), sizeof(apunn_class));
    } else {
        const apunn_point landmarks[5] = {{15, 15}, {30, 15}, {23, 22}, {17, 30}, {28, 30}};
        const float *vector;
        APN_TRY(apunn_embed(all->embedder, &frame, landmarks, NULL, &vector, &count));
        all->digest = apn_hash(count, vector, count * sizeof(float));
    }
    return APUNN_OK;
}

static apunn_status run_once(handles *all)
{
    all->digest = 0;
    return all->runner ? run_tensors(all) : run_frame(all);
}

static void check_failure(apunn_status status, const fault_plan *plan)
{
    bool threads = plan == &thread_faults;
    bool fitting = status == (threads ? APUNN_ERROR_SYSTEM : APUNN_ERROR_MEMORY) ||
                   (status == APUNN_ERROR_DEVICE && uses_device());
    if (!fitting || !strstr(apunn_last_error(), threads ? "thread" : "memory")) {
        fail_msg("call %ld failing gave status %d: %s", plan->first, status, apunn_last_error());
    }
}

/* Gives the digest of the results, or 0 if opening failed. A failed run must be repeatable. */
static uint64_t live_through(fault_plan *plan, long first, long last)
{
    handles all = {0};
    apn_set_message("nothing has failed");
    plan_faults(plan, first, last);
    apunn_status status = open_all(&all);
    bool opened = status == APUNN_OK;
    status = opened ? run_once(&all) : status;

    if (status != APUNN_OK) {
        check_failure(status, plan);
    }
    if (status != APUNN_OK && opened) {
        plan->last = 0;
        assert_int_equal(run_once(&all), APUNN_OK);
    }

    close_all(&all);
    plan->last = 0;
    if (live_blocks != 0 || live_threads != 0) {
        fail_msg("call %ld failing left %ld blocks, %ld threads", first, live_blocks, live_threads);
    }
    return all.digest;
}

static void fail_each_in_turn(fault_plan *plan, bool and_all_later)
{
    /* The first time may fill caches, and so make other calls than later ones. */
    uint64_t expected = live_through(plan, 0, 0);
    assert_int_equal(live_through(plan, 0, 0), expected);

    long count = plan->calls;
    assert_true(expected != 0 && count > 0);
    for (long call = 1; call <= count; call++) {
        uint64_t digest = live_through(plan, call, and_all_later ? LONG_MAX : call);
        if (digest != 0 && digest != expected) {
            fail_msg("call %ld failing changed the result", call);
        }
    }
    printf("%ld calls failed in turn\n", count);
}

static void one_allocation_fails(void **state)
{
    (void)state;
    fail_each_in_turn(&allocation_faults, false);
}

static void memory_runs_out_for_good(void **state)
{
    (void)state;
    fail_each_in_turn(&allocation_faults, true);
}

static void one_request_to_a_region_fails(void **state)
{
    (void)state;
    fail_each_in_turn(&region_faults, false);
}

static void one_thread_cannot_start(void **state)
{
    (void)state;
    fail_each_in_turn(&thread_faults, false);
}

static void without_a_warm_up_thread_the_cpu_goes_on(void **state)
{
    (void)state;
    apunn_context_options options;
    apunn_context_defaults(&options, sizeof options);
    options.backend = APUNN_BACKEND_AUTO;
    options.threads = 1;
    options.warm_up_after_ms = 0;

    size_t size;
    const void *bytes = tiny_model(&size);
    handles all = {0};
    plan_faults(&thread_faults, 1, LONG_MAX);
    assert_int_equal(apunn_context_open(&options, &all.context), APUNN_OK);
    assert_int_equal(apunn_model_load_memory(bytes, size, NULL, &all.model), APUNN_OK);
    assert_int_equal(apunn_runner_open(all.context, all.model, &all.runner), APUNN_OK);
    assert_int_equal(run_once(&all), APUNN_OK);
    assert_int_equal(run_once(&all), APUNN_OK);

    apunn_state now = {.size = sizeof now};
    assert_int_equal(apunn_context_state(all.context, &now), APUNN_OK);
    assert_int_equal(now.gpu, APUNN_GPU_OFF);
    assert_non_null(strstr(now.reason, "thread"));

    close_all(&all);
    plan_faults(&thread_faults, 0, 0);
    assert_int_equal(live_blocks, 0);
}

int main(int count, char **arguments)
{
    buffers_always_move = count != 3;
    if (count == 3) {
        task = arguments[1];
        model_path = arguments[2];
    }
    if (!is_task("run") && !uses_device() && fread(pixels, sizeof pixels, 1, stdin) != 1) {
        return 2;
    }

    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_allocation_fails),
        cmocka_unit_test(memory_runs_out_for_good),
        cmocka_unit_test(one_request_to_a_region_fails),
        cmocka_unit_test(one_thread_cannot_start),
        cmocka_unit_test(without_a_warm_up_thread_the_cpu_goes_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
