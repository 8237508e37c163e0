/* apunn bench: times what a caller waits for. */
#include "console.h"
#include "engine.h"
#include "image.h"
#include "json_output.h"
#include "trace.h"

#include <math.h>
#include <stdlib.h>

/* Without --runs, a slow model stops early, but not before the median means something. */
enum { DEFAULT_RUNS = 100, FEWEST_RUNS = 5, DEFAULT_BUDGET_MS = 10000 };

struct bench {
    struct engine engine;
    double open_ms;
    cJSON *trace;
    int lines;
};

struct timing {
    double first_ms, median_ms, min_ms, p99_ms;
    size_t runs;
    uint64_t gpu_runs, fallbacks; /* among the timed runs, summed over the runners */
};

static bool time_run(struct engine *engine, double *milliseconds)
{
    double start = now_ms();
    bool ok = engine_run(engine);

    *milliseconds = now_ms() - start;
    return ok;
}

static apunn_counters total_counters(struct engine *engine)
{
    apunn_counters total = {0};
    const apunn_runner *runner;

    for (size_t i = 0; (runner = engine_runner(engine, i)); i++) {
        apunn_counters counters = runner_counters(runner);

        total.gpu_runs += counters.gpu_runs;
        total.fallbacks += counters.fallbacks;
    }
    return total;
}

static bool time_runs(struct engine *engine, struct timing *timing)
{
    int asked = engine->options->runs;
    size_t most = asked ? (size_t)asked : DEFAULT_RUNS;
    double *times = allocate(most, sizeof *times);
    double deadline = asked ? INFINITY : now_ms() + DEFAULT_BUDGET_MS;
    apunn_counters before = total_counters(engine);
    size_t runs = 0;
    bool ok;

    do {
        ok = time_run(engine, &times[runs++]);
    } while (ok && runs < most && (runs < FEWEST_RUNS || now_ms() < deadline));

    apunn_counters after = total_counters(engine);
    timing->gpu_runs = after.gpu_runs - before.gpu_runs;
    timing->fallbacks = after.fallbacks - before.fallbacks;
    timing->runs = runs;
    timing->median_ms = median(times, runs);
    timing->min_ms = times[0];
    timing->p99_ms = times[(runs * 99 + 99) / 100 - 1];

    free(times);
    return ok;
}

static void print_json(const struct bench *bench, const struct array_shape *shape,
                       const struct timing *timing)
{
    cJSON *line = cJSON_CreateObject();

    json_add_shape(line, "shape", shape->sizes, shape->rank);
    json_add_number(line, "open_ms", bench->open_ms, 4);
    json_add_number(line, "first_ms", timing->first_ms, 5);
    json_add_number(line, "median_ms", timing->median_ms, 5);
    json_add_number(line, "min_ms", timing->min_ms, 5);
    json_add_number(line, "p99_ms", timing->p99_ms, 5);
    json_add_number(line, "runs", (double)timing->runs, 0);
    json_add_number(line, "gpu_runs", (double)timing->gpu_runs, 0);
    json_add_number(line, "fallbacks", (double)timing->fallbacks, 0);
    json_add_text(line, "precision", engine_precision(&bench->engine));

    if (bench->engine.frame) {
        json_add_number(line, "faces", (double)bench->engine.face_count, 0);
    } else {
        json_add_text(line, "model", bench->engine.path);
    }
    json_print(line);
}

static void print_row(const struct bench *bench, const char *shape, const struct timing *timing)
{
    begin_result();
    if (bench->lines == 0) {
        print_text(stdout, bench->engine.frame ? apunn_detector_family(bench->engine.detector)
                                               : bench->engine.path);
        printf(": opened in %.2f ms, with %s precision\n", bench->open_ms,
               engine_precision(&bench->engine));
        printf("%-18s %10s %10s %10s %10s %6s %9s\n", "shape", "first ms", "median ms", "min ms",
               "p99 ms", "runs", "with GPU");
    }

    printf("%-18s %10.3f %10.3f %10.3f %10.3f %6zu %9llu\n", shape, timing->first_ms,
           timing->median_ms, timing->min_ms, timing->p99_ms, timing->runs,
           (unsigned long long)timing->gpu_runs);
    end_result();
}

static bool measure(struct bench *bench, const struct array_shape *shape)
{
    struct engine *engine = &bench->engine;
    struct shape_text title = shape_text(shape->sizes, shape->rank);
    struct timing timing;

    if (!time_run(engine, &timing.first_ms) || !engine_settle(engine) ||
        !time_runs(engine, &timing)) {
        return false;
    }

    if (engine->options->json) {
        print_json(bench, shape, &timing);
    } else {
        print_row(bench, title.text, &timing);
    }

    bench->lines++;
    return !bench->trace || trace_record(bench->trace, engine, title.text);
}

static bool open_timed(struct bench *bench, const struct options *options)
{
    struct engine *engine = &bench->engine;

    if (!engine_open(engine, options, WORK_MUCH)) {
        return false;
    }

    double start = now_ms();
    bool ok =
        options->image ? engine_open_detector(engine, options->model) : engine_open_runner(engine);
    bench->open_ms = now_ms() - start;
    return ok && engine_prepare(engine);
}

/* One shape that fails does not stop the others. */
static int bench_shapes(struct bench *bench, const struct words *shapes)
{
    struct engine *engine = &bench->engine;
    int status = EXIT_SUCCESS;

    for (size_t i = 0; i == 0 || (i < shapes->count && console_listening()); i++) {
        status |= exit_status(engine_randomize(engine, shapes->count ? shapes->items[i] : NULL) &&
                              measure(bench, &engine->inputs[0].shape));
    }
    return status;
}

static int bench_image(struct bench *bench, const struct options *options)
{
    struct engine *engine = &bench->engine;
    struct image image = {0};
    bool ok = image_load(options->image, &image);

    if (ok) {
        struct size size = image_upright_size(&image);

        engine->frame = &image.frame;
        engine->detect = options->detect;
        engine->detect.native = !options->all_sizes;
        ok = measure(bench, &(struct array_shape){4, {1, 3, size.height, size.width}});
        engine->frame = NULL;
    }

    image_free(&image);
    return exit_status(ok);
}

int command_bench(const struct options *options)
{
    struct bench bench = {.trace = options->trace ? trace_create() : NULL};
    int status = exit_status(open_timed(&bench, options));

    if (status == EXIT_SUCCESS) {
        status =
            options->image ? bench_image(&bench, options) : bench_shapes(&bench, &options->shapes);
    }
    if (bench.trace && bench.lines) {
        status |= exit_status(trace_write(bench.trace, options->trace));
    }

    cJSON_Delete(bench.trace);
    engine_close(&bench.engine);
    return status;
}
