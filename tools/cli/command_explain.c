/* apunn explain: where each layer runs and why, with predicted against measured times. */
#include "console.h"
#include "engine.h"
#include "json_output.h"
#include "machine.h"

#include <stdlib.h>
#include <string.h>

enum { SAMPLES = 9, WIDEST_NAME = 48 };

struct explanation {
    struct engine engine;
    struct machine machine; /* has no figures when the plan is for this machine */
    apunn_state state;
    apunn_counters counters;
    size_t layer_count;
    double *measured_us; /* for each layer; negative: none */
    double predicted_total_us, run_us;
};

static bool simulate(struct engine *engine, const struct machine *machine)
{
    apunn_status status =
        apunn_runner_simulate(engine->runner, machine->figures, machine->figure_count);

    return check(status) ||
           fail_about(status == APUNN_ERROR_ARGUMENT ? engine->options->machine : engine->path);
}

static bool plan_once(struct explanation *explanation)
{
    struct engine *engine = &explanation->engine;
    const struct machine *machine = &explanation->machine;

    if (!machine->figures) {
        return engine_run(engine);
    }

    return engine_set_inputs(engine) && simulate(engine, machine);
}

/* Any pin makes the next run bind afresh, even one that changes nothing. */
static bool force_bind(struct engine *engine)
{
    const apunn_layer *first = apunn_runner_layer(engine->runner, 0);
    bool ok = true;

    if (first) {
        char *name = format_text("%s", first->name);

        ok = check(apunn_runner_pin(engine->runner, name, APUNN_BACKEND_AUTO));
        free(name);
    }
    return ok && engine_apply_pins(engine);
}

static bool time_planning(struct explanation *explanation, double *plan_us)
{
    double samples[SAMPLES];

    for (int i = 0; i < SAMPLES; i++) {
        if (!force_bind(&explanation->engine) || !plan_once(explanation)) {
            return false;
        }
        samples[i] = runner_counters(explanation->engine.runner).plan_us;
    }

    *plan_us = median(samples, SAMPLES);
    return true;
}

static bool time_layers(struct explanation *explanation)
{
    struct engine *engine = &explanation->engine;
    double(*samples)[SAMPLES] = allocate(explanation->layer_count, sizeof *samples);
    double runs_us[SAMPLES];
    bool ok = true;

    apunn_runner_profile(engine->runner, 1);
    for (int sample = 0; ok && sample < SAMPLES; sample++) {
        double start = now_ms();

        ok = engine_run(engine);
        runs_us[sample] = (now_ms() - start) * 1e3;
        for (size_t i = 0; ok && i < explanation->layer_count; i++) {
            const apunn_layer *layer = apunn_runner_layer(engine->runner, i);

            samples[i][sample] = layer ? layer->measured_us : -1;
        }
    }

    for (size_t i = 0; ok && i < explanation->layer_count; i++) {
        explanation->measured_us[i] = median(samples[i], SAMPLES);
    }
    explanation->run_us = ok ? median(runs_us, SAMPLES) : -1;

    free(samples);
    return ok;
}

static bool examine(struct explanation *explanation)
{
    struct engine *engine = &explanation->engine;
    bool real = !explanation->machine.figures;
    double plan_us;

    if (!plan_once(explanation) || !time_planning(explanation, &plan_us) ||
        (real && !engine_settle(engine))) {
        return false;
    }

    explanation->layer_count = apunn_runner_layer_count(engine->runner);
    explanation->measured_us = allocate(explanation->layer_count, sizeof(double));
    explanation->run_us = -1;
    if (real && !time_layers(explanation)) {
        return false;
    }

    for (size_t i = 0; i < explanation->layer_count; i++) {
        explanation->predicted_total_us += apunn_runner_layer(engine->runner, i)->predicted_us;
        explanation->measured_us[i] = real ? explanation->measured_us[i] : -1;
    }

    explanation->counters = runner_counters(engine->runner);
    explanation->counters.plan_us = plan_us;
    explanation->state.size = sizeof explanation->state;
    return check(apunn_context_state(engine->context, &explanation->state));
}

static const char *machine_name(const struct explanation *explanation)
{
    const char *name = explanation->machine.name;

    return name ? name : explanation->engine.options->machine;
}

static void add_layer(cJSON *layers, const apunn_layer *layer, double measured_us)
{
    cJSON *object = json_add(layers, NULL, cJSON_CreateObject());

    json_add_text(object, "name", layer->name);
    json_add_text(object, "op", layer->op);
    json_add_text(object, "backend", choice_name(backend_choices, layer->backend));
    json_add_text(object, "reason", layer->reason);
    json_add_text(object, "kernel", layer->kernel);
    json_add_number(object, "chain", layer->chain, 0);
    json_add_shape(object, "shape", layer->shape, layer->rank);
    json_add_time(object, "cpu_us", layer->cpu_us);
    json_add_time(object, "gpu_us", layer->gpu_us);
    json_add_number(object, "gpu_share", layer->gpu_share, 3);
    json_add_time(object, "predicted_us", layer->predicted_us);
    json_add_time(object, "measured_us", measured_us);
}

static void print_json(const struct explanation *explanation)
{
    const struct engine *engine = &explanation->engine;
    const apunn_counters *counters = &explanation->counters;
    cJSON *object = cJSON_CreateObject();

    json_add_text(object, "model", engine->path);
    json_add_shape(object, "shape", engine->inputs[0].shape.sizes, engine->inputs[0].shape.rank);
    if (explanation->machine.figures) {
        json_add_text(object, "machine", machine_name(explanation));
        json_add(object, "estimate", cJSON_CreateBool(explanation->machine.estimate));
    } else {
        json_add_text(object, "isa", choice_name(isa_choices, explanation->state.isa));
        json_add_number(object, "threads", explanation->state.threads, 0);
        json_add_text(object, "gpu", explanation->state.reason);
    }

    json_add_text(object, "precision", engine_precision(engine));
    json_add_time(object, "plan_us", counters->plan_us);
    json_add_number(object, "arena_bytes", (double)counters->arena_bytes, 0);
    json_add_number(object, "recomputed", counters->recomputed, 4);
    json_add_number(object, "imbalance", counters->imbalance, 4);
    json_add_number(object, "fallbacks", (double)counters->fallbacks, 0);
    json_add_time(object, "predicted_us", explanation->predicted_total_us);
    json_add_time(object, "measured_us", explanation->run_us);

    cJSON *layers = json_add(object, "layers", cJSON_CreateArray());
    for (size_t i = 0; i < explanation->layer_count; i++) {
        add_layer(layers, apunn_runner_layer(engine->runner, i), explanation->measured_us[i]);
    }
    json_print(object);
}

enum { NAME, OP, SHAPE, KERNEL, BACKEND, TEXT_COLUMNS };

struct row {
    char cells[TEXT_COLUMNS][WIDEST_NAME + 1];
};

static struct row layer_row(const apunn_layer *layer)
{
    struct shape_text shape = shape_text(layer->shape, layer->rank);
    const char *texts[] = {layer->name, layer->op, shape.text, layer->kernel,
                           choice_name(backend_choices, layer->backend)};
    struct row row;

    /* Exporters' long names differ at their ends. */
    for (int column = 0; column < TEXT_COLUMNS; column++) {
        size_t length = strlen(texts[column]);
        size_t cut = length > WIDEST_NAME ? length - WIDEST_NAME + 3 : 0;

        snprintf(row.cells[column], sizeof row.cells[column], "%s%s", cut ? "..." : "",
                 texts[column] + cut);
    }

    if (layer->backend == APUNN_BACKEND_BOTH) {
        snprintf(row.cells[BACKEND], sizeof row.cells[BACKEND], "both (%.0f%% gpu)",
                 100 * layer->gpu_share);
    }
    return row;
}

static void print_cells(const struct row *row, const int *widths)
{
    for (int column = 0; column < TEXT_COLUMNS; column++) {
        print_text(stdout, row->cells[column]);
        printf("%*s", widths[column] + 2 - (int)strlen(row->cells[column]), "");
    }
}

static void print_time(double microseconds)
{
    if (microseconds < 0) {
        printf(" %9s", "-");
    } else {
        printf(" %9.1f", microseconds);
    }
}

static void widen(const struct row *row, int *widths)
{
    for (int column = 0; column < TEXT_COLUMNS; column++) {
        int length = (int)strlen(row->cells[column]);

        widths[column] = length > widths[column] ? length : widths[column];
    }
}

static void print_layers(const struct explanation *explanation)
{
    static const struct row heading = {{"layer", "op", "shape", "kernel", "backend"}};
    apunn_runner *runner = explanation->engine.runner;
    int widths[TEXT_COLUMNS] = {0};

    widen(&heading, widths);
    for (size_t i = 0; i < explanation->layer_count; i++) {
        struct row row = layer_row(apunn_runner_layer(runner, i));

        widen(&row, widths);
    }

    print_cells(&heading, widths);
    puts("chain    cpu us    gpu us predicted  measured  reason");
    for (size_t i = 0; i < explanation->layer_count; i++) {
        const apunn_layer *layer = apunn_runner_layer(runner, i);
        struct row row = layer_row(layer);

        print_cells(&row, widths);
        printf("%5d", layer->chain);
        print_time(layer->cpu_us);
        print_time(layer->gpu_us);
        print_time(layer->predicted_us);
        print_time(explanation->measured_us[i]);
        print_field("  ", layer->reason);
    }
}

static void print_table(const struct explanation *explanation)
{
    const struct array_shape *shape = &explanation->engine.inputs[0].shape;
    const apunn_counters *counters = &explanation->counters;
    const apunn_state *state = &explanation->state;

    print_text(stdout, explanation->engine.path);
    printf(" at %s, with %s precision\n", shape_text(shape->sizes, shape->rank).text,
           engine_precision(&explanation->engine));
    if (explanation->machine.figures) {
        printf("Planned, not run, for ");
        print_text(stdout, machine_name(explanation));
        puts(explanation->machine.estimate ? ", whose figures are estimates\n" : "\n");
    } else {
        printf("CPU: %s, %d thread%s\n", choice_name(isa_choices, state->isa), state->threads,
               state->threads == 1 ? "" : "s");
        print_field("GPU: ", state->reason);
        putchar('\n');
    }

    print_layers(explanation);

    printf("\nA run: %.1f us predicted", explanation->predicted_total_us);
    if (explanation->run_us >= 0) {
        printf(", %.1f us measured while profiling", explanation->run_us);
    }
    printf("\nThe plan: made in %.1f us, arena %.2f MB, %.1f%% recomputed, %.1f%% imbalance\n",
           counters->plan_us, (double)counters->arena_bytes / 1e6, 100 * counters->recomputed,
           100 * counters->imbalance);
}

int command_explain(const struct options *options)
{
    struct explanation explanation = {0};
    struct engine *engine = &explanation.engine;
    bool ok = (!options->machine || machine_read(options->machine, &explanation.machine)) &&
              engine_open(engine, options, WORK_MUCH) && engine_open_runner(engine) &&
              engine_randomize(engine, options->shapes.count ? options->shapes.items[0] : NULL) &&
              engine_prepare(engine) && examine(&explanation);

    if (ok && options->json) {
        print_json(&explanation);
    } else if (ok) {
        begin_result();
        print_table(&explanation);
        end_result();
    }

    int status = exit_status(ok);
    free(explanation.measured_us);
    machine_free(&explanation.machine);
    engine_close(engine);
    return status;
}
