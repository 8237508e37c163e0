/* Opens the library as the options ask, and drives a model or a detector for measurement. */
#include "engine.h"

#include "console.h"
#include "files.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_SETTLING_RUNS = 500, LONGEST_SETTLING_MS = 15000, PATIENT_WARM_UP_MS = 3000 };

static void print_log(void *user, apunn_log_level level, const char *message)
{
    (void)user;
    say("%s%s", level == APUNN_LOG_WARNING ? "warning: " : "", message);
}

static bool waits(const struct options *options)
{
    bool measures = options->command->bit & (BENCH | EXPLAIN | PROBE);

    return !options->machine && (measures || options->wait || options->pins.count);
}

bool engine_open(struct engine *engine, const struct options *options, enum work work)
{
    apunn_context_options settings = options->context;

    settings.log = print_log;
    if (work == WORK_ENDLESS) {
        settings.warm_up_after_ms = 0;
    } else if (work == WORK_SOME) {
        settings.warm_up_after_ms = PATIENT_WARM_UP_MS;
    } else if (work == WORK_LITTLE && settings.backend == APUNN_BACKEND_AUTO && !waits(options)) {
        settings.backend = APUNN_BACKEND_CPU;
    }

    engine->options = options;
    return check(apunn_context_open(&settings, &engine->context));
}

void engine_close(struct engine *engine)
{
    for (size_t i = 0; engine->inputs && i < apunn_model_input_count(engine->model); i++) {
        free(engine->inputs[i].data);
    }
    free(engine->inputs);

    apunn_runner_close(engine->runner);
    apunn_segmenter_close(engine->segmenter);
    apunn_object_detector_close(engine->objects);
    apunn_embedder_close(engine->embedder);
    apunn_classifier_close(engine->classifier);
    apunn_detector_close(engine->tracker ? NULL : engine->detector);
    apunn_tracker_close(engine->tracker);
    apunn_model_close(engine->model);
    apunn_context_close(engine->context);
}

bool engine_load_model(struct engine *engine)
{
    return engine_load_named_model(engine, engine->options->model);
}

bool engine_load_named_model(struct engine *engine, const char *name)
{
    if (!check(apunn_model_find(name, engine->path, sizeof engine->path))) {
        return false;
    }

    if (is_folder(engine->path)) {
        if (!(engine->options->command->bit & (BENCH | EXPLAIN | INFO))) {
            return fail(
                "%s: a folder, where one model's file is needed; MTCNN's is for `apunn detect`",
                engine->path);
        }

        engine->is_mtcnn = true;

        char *first = join_path(engine->path, "pnet.onnx");
        snprintf(engine->path, sizeof engine->path, "%s", first);
        free(first);
    }

    if (!check(apunn_model_load(engine->path, &engine->model))) {
        return fail_about(engine->path);
    }

    engine->inputs = allocate(apunn_model_input_count(engine->model), sizeof *engine->inputs);
    return true;
}

bool engine_open_runner(struct engine *engine)
{
    return engine_load_model(engine) &&
           (check(apunn_runner_open(engine->context, engine->model, &engine->runner)) ||
            fail_about(engine->path));
}

bool engine_open_detector(struct engine *engine, const char *model)
{
    return check(apunn_detector_open(engine->context, model, &engine->detector));
}

apunn_runner *engine_runner(struct engine *engine, size_t index)
{
    apunn_runner *own = engine->classifier  ? apunn_classifier_runner(engine->classifier)
                        : engine->embedder  ? apunn_embedder_runner(engine->embedder)
                        : engine->objects   ? apunn_object_detector_runner(engine->objects)
                        : engine->segmenter ? apunn_segmenter_runner(engine->segmenter)
                                            : engine->runner;

    if (own && index-- == 0) {
        return own;
    }
    return engine->detector ? apunn_detector_runner(engine->detector, index) : NULL;
}

/* A pin holds in every runner that has the layer, and at least one must. */
static bool apply_pin(struct engine *engine, const char *text)
{
    char *layer;
    apunn_backend backend;
    apunn_runner *runner;
    bool held = false;

    if (!parse_pin(text, &layer, &backend)) {
        return false;
    }

    failure_set("there is no model");
    for (size_t i = 0; (runner = engine_runner(engine, i)); i++) {
        held |= check(apunn_runner_pin(runner, layer, backend));
    }

    free(layer);
    return held || fail("--pin %s: %s", text, failure_text());
}

bool engine_apply_pins(struct engine *engine)
{
    for (size_t i = 0; i < engine->options->pins.count; i++) {
        if (!apply_pin(engine, engine->options->pins.items[i])) {
            return false;
        }
    }
    return true;
}

bool engine_prepare(struct engine *engine)
{
    apunn_backend backend = engine->options->context.backend;
    bool forced = backend == APUNN_BACKEND_GPU || backend == APUNN_BACKEND_BOTH;

    return engine_apply_pins(engine) &&
           (!(forced || waits(engine->options)) || check(apunn_context_wait(engine->context)));
}

/* An open batch is 1, and an open picture is a camera's 640 by 480. */
static bool default_shape(const apunn_tensor *input, struct array_shape *shape)
{
    int height_axis = input->rank == 4 && input->shape[1] < 0 ? 1 : 2;
    bool known = input->rank >= 0 && input->rank <= LARGEST_RANK;

    shape->rank = input->rank;
    for (int axis = 0; known && axis < input->rank; axis++) {
        int64_t size = axis == 0 ? 1 : -1;

        if (input->rank == 4 && (axis == height_axis || axis == height_axis + 1)) {
            size = axis == height_axis ? 480 : 640;
        }
        shape->sizes[axis] = input->shape[axis] < 0 ? size : input->shape[axis];
        known = shape->sizes[axis] >= 0;
    }
    return known || fail("input '%s' has no fixed shape: give one with --shape", input->name);
}

bool engine_randomize(struct engine *engine, const char *shapes)
{
    size_t count = apunn_model_input_count(engine->model);
    const char *rest = shapes ? shapes : "";

    for (size_t i = 0; i < count; i++) {
        const apunn_tensor *declared = apunn_model_input(engine->model, i);
        struct array *input = &engine->inputs[i];

        free(input->data);
        *input = (struct array){.type = declared->type};
        if (!(shape_scan(&rest, &input->shape) || default_shape(declared, &input->shape)) ||
            !array_allocate(input)) {
            return fail_about(engine->path);
        }

        rest += *rest == ',';
        array_randomize(input);
    }

    return !*rest || fail("%s: --shape %s is more shapes than the model has inputs; one shape is "
                          "written as 1x3x480x640",
                          engine->path, shapes);
}

bool engine_set_inputs(struct engine *engine)
{
    for (size_t i = 0; i < apunn_model_input_count(engine->model); i++) {
        const struct array *input = &engine->inputs[i];

        if (input->data && !check(apunn_runner_set_input(engine->runner, i, input->shape.sizes,
                                                         input->shape.rank, input->data))) {
            return fail_about(engine->path);
        }
    }
    return true;
}

bool engine_run(struct engine *engine)
{
    if (engine->frame) {
        return check(
            apunn_detect(engine->detector, engine->frame, &engine->detect, &engine->face_count));
    }

    return engine_set_inputs(engine) &&
           (check(apunn_runner_run(engine->runner)) || fail_about(engine->path));
}

apunn_counters runner_counters(const apunn_runner *runner)
{
    apunn_counters counters = {.size = sizeof counters};

    apunn_runner_counters(runner, &counters);
    return counters;
}

static bool settled(struct engine *engine)
{
    const apunn_runner *runner;

    for (size_t i = 0; (runner = engine_runner(engine, i)); i++) {
        apunn_counters counters = runner_counters(runner);

        if (counters.runs && !counters.settled) {
            return false;
        }
    }
    return true;
}

bool engine_settle(struct engine *engine)
{
    double deadline = now_ms() + LONGEST_SETTLING_MS;

    for (int runs = 0; !settled(engine); runs++) {
        if (runs == MOST_SETTLING_RUNS || now_ms() > deadline) {
            say("warning: placement has not settled after %d runs", runs);
            break;
        }
        if (!engine_run(engine)) {
            return false;
        }
    }
    return true;
}

const char *engine_precision(const struct engine *engine)
{
    return choice_name(precision_choices, engine->options->context.precision);
}

double now_ms(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

static int compare_numbers(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;

    return (a > b) - (a < b);
}

double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_numbers);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}
