/* Records profiled runs in Chrome's trace format: a process for each run, a lane for each
 * processor. */
#include "trace.h"

#include "files.h"

#include <stdlib.h>

cJSON *trace_create(void)
{
    cJSON *trace = cJSON_CreateObject();

    json_add_number(trace, "version", 1, 0);
    json_add(trace, "traceEvents", cJSON_CreateArray());
    return trace;
}

/* The GPU's lane, -1, becomes thread 0. */
static cJSON *add_event(cJSON *events, const char *phase, const char *name, int process, int lane)
{
    cJSON *event = json_add(events, NULL, cJSON_CreateObject());

    json_add_text(event, "name", name);
    json_add_text(event, "ph", phase);
    json_add_number(event, "pid", process, 0);
    json_add_number(event, "tid", lane + 1, 0);
    return event;
}

static void add_title(cJSON *events, const char *kind, int process, int lane, const char *title)
{
    cJSON *event = add_event(events, "M", kind, process, lane);

    json_add_text(json_add(event, "args", cJSON_CreateObject()), "name", title);
}

static void add_spans(cJSON *events, const apunn_runner *runner, int process)
{
    const apunn_span *span;

    for (size_t i = 0; (span = apunn_runner_span(runner, i)); i++) {
        cJSON *event = add_event(events, "X", span->name, process, span->lane);

        json_add_number(event, "ts", span->start_us, 3);
        json_add_number(event, "dur", span->duration_us, 3);
    }
}

static void add_lanes(cJSON *events, apunn_context *context, int process)
{
    apunn_state state = {.size = sizeof state};

    apunn_context_state(context, &state);
    add_title(events, "thread_name", process, -1, "GPU");

    for (int lane = 0; lane < state.threads; lane++) {
        char *title = format_text("CPU %d", lane);

        add_title(events, "thread_name", process, lane, title);
        free(title);
    }
}

/* Each runner counts time from its own start, so each is a process of its own. */
bool trace_record(cJSON *trace, struct engine *engine, const char *title)
{
    cJSON *events = cJSON_GetObjectItem(trace, "traceEvents");
    apunn_runner *runner;

    for (size_t i = 0; (runner = engine_runner(engine, i)); i++) {
        apunn_runner_profile(runner, 1);
    }
    if (!engine_run(engine)) {
        return false;
    }

    for (size_t i = 0; (runner = engine_runner(engine, i)); i++) {
        int process = cJSON_GetArraySize(events) + 1;
        char *name = format_text(engine->detector ? "%s, runner %zu" : "%s", title, i);

        if (apunn_runner_span(runner, 0)) {
            add_title(events, "process_name", process, -1, name);
            add_lanes(events, engine->context, process);
            add_spans(events, runner, process);
        }
        apunn_runner_profile(runner, 0);
        free(name);
    }
    return true;
}

bool trace_write(const cJSON *trace, const char *path)
{
    struct output output;

    if (!output_begin(&output, path)) {
        return fail_about(path);
    }

    char *text = cJSON_PrintUnformatted(trace);
    fprintf(output.stream, "%s\n", text);
    cJSON_free(text);
    return output_finish(&output, true) || fail_about(path);
}
