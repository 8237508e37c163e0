/* apunn probe: measures the machine, and shows what each processor is good for. */
#include "console.h"
#include "engine.h"
#include "files.h"
#include "json_output.h"
#include "machine.h"

#include <stdlib.h>
#include <string.h>

enum { DEVICE_IN_USE = -1 };

/* The caller frees the list. */
static apunn_figure *list_figures(apunn_context *context, int device, size_t *count)
{
    *count = apunn_context_figures(context, device, NULL, 0);
    apunn_figure *figures = allocate(*count, sizeof *figures);

    apunn_context_figures(context, device, figures, *count);
    return figures;
}

static apunn_device describe_device(apunn_context *context, size_t index)
{
    apunn_device device = {.size = sizeof device};

    apunn_context_device(context, index, &device);
    return device;
}

static void add_figures(cJSON *parent, apunn_context *context, int device)
{
    cJSON *object = json_add(parent, "figures", cJSON_CreateObject());
    size_t count;
    apunn_figure *figures = list_figures(context, device, &count);

    for (size_t i = 0; i < count; i++) {
        json_add_number(object, figures[i].name, figures[i].value, 6);
    }
    free(figures);
}

static void add_device(cJSON *devices, apunn_context *context, size_t index)
{
    apunn_device device = describe_device(context, index);
    cJSON *object = json_add(devices, NULL, cJSON_CreateObject());

    json_add_number(object, "index", (double)index, 0);
    json_add_text(object, "name", device.name);
    json_add_text(object, "platform", device.platform);
    json_add_text(object, "driver", device.driver);
    json_add_number(object, "compute_units", device.compute_units, 0);
    json_add(object, "is_cpu", cJSON_CreateBool(device.is_cpu));
    json_add(object, "usable", cJSON_CreateBool(device.usable));
    json_add_text(object, "verdict", device.verdict);
    json_add_text(object, "memory", choice_name(memory_choices, device.memory));
    json_add(object, "zero_copy",
             device.zero_copy < 0 ? cJSON_CreateNull() : cJSON_CreateBool(device.zero_copy));

    cJSON *hand_offs = json_add(object, "hand_off_us", cJSON_CreateObject());
    for (int route = APUNN_MEMORY_FINE_SVM; route <= APUNN_MEMORY_COPY; route++) {
        json_add_time(hand_offs, choice_name(memory_choices, route), device.hand_off_us[route]);
    }

    json_add_text(object, "tiles", device.tiles);
    add_figures(object, context, (int)index);
}

static void print_json(const struct engine *engine, const apunn_state *state)
{
    apunn_context *context = engine->context;
    cJSON *object = cJSON_CreateObject();

    json_add_number(object, "version", MACHINE_VERSION, 0);
    json_add_text(object, "apunn", apunn_version());
    json_add(object, "estimate", cJSON_CreateFalse());
    json_add_text(object, "isa", choice_name(isa_choices, state->isa));
    json_add_number(object, "threads", state->threads, 0);
    json_add(object, "device",
             state->device < 0 ? cJSON_CreateNull() : cJSON_CreateNumber(state->device));
    json_add_text(object, "gpu", state->reason);
    json_add_text(object, "precision", engine_precision(engine));

    cJSON *devices = json_add(object, "devices", cJSON_CreateArray());
    for (size_t i = 0; i < apunn_context_device_count(context); i++) {
        add_device(devices, context, i);
    }

    add_figures(object, context, DEVICE_IN_USE);
    json_print(object);
}

/* The CPU's own figures go under the CPU, and the rest under the device. */
static void print_figures(apunn_context *context, int device)
{
    size_t count;
    apunn_figure *figures = list_figures(context, device, &count);

    for (size_t i = 0; i < count; i++) {
        if ((strncmp(figures[i].name, "cpu.", 4) == 0) == (device == DEVICE_IN_USE)) {
            printf("  %-36s %10.6g\n", figures[i].name, figures[i].value);
        }
    }
    free(figures);
}

static void print_routes(const apunn_device *device)
{
    const char *copies = device->zero_copy < 0 ? ""
                         : device->zero_copy   ? ", zero-copy"
                                               : ", copies";

    printf("  memory:   %s%s\n", choice_name(memory_choices, device->memory), copies);
    for (int route = APUNN_MEMORY_FINE_SVM; route <= APUNN_MEMORY_COPY; route++) {
        if (device->hand_off_us[route] >= 0) {
            printf("  hand-off: %.1f us by %s\n", device->hand_off_us[route],
                   choice_name(memory_choices, route));
        }
    }
}

static void print_report(apunn_context *context, const apunn_state *state)
{
    printf("CPU: %s, %d thread%s\n", choice_name(isa_choices, state->isa), state->threads,
           state->threads == 1 ? "" : "s");
    print_figures(context, DEVICE_IN_USE);

    for (size_t i = 0; i < apunn_context_device_count(context); i++) {
        apunn_device device = describe_device(context, i);
        char *driver = format_text("%s %s", device.platform, device.driver);

        printf("\nDevice %zu: ", i);
        print_text(stdout, device.name);
        puts((int)i == state->device ? " (in use)" : "");
        print_field("  driver:   ", driver);
        printf("  units:    %d\n", device.compute_units);
        print_field("  verdict:  ", device.verdict);
        free(driver);

        if (device.usable) {
            print_routes(&device);
            printf("  tiles:    %s\n", device.tiles);
            print_figures(context, (int)i);
        }
    }

    print_field("\nGPU: ", state->reason);
}

/* Opening a model's runners and waiting for them is what fills the program cache. */
static bool build_kernels(struct engine *engine, const char *path)
{
    bool ok = is_folder(path) ? engine_open_detector(engine, path) : engine_open_runner(engine);

    return ok && engine_prepare(engine);
}

int command_probe(const struct options *options)
{
    struct engine engine = {0};
    apunn_state state = {.size = sizeof state};
    char path[PATH_MAX];

    show_progress("measuring...");
    bool ok = (!options->model || check(apunn_model_find(options->model, path, sizeof path))) &&
              engine_open(&engine, options, WORK_MUCH) &&
              check(apunn_context_probe(engine.context)) &&
              (!options->model || build_kernels(&engine, path)) &&
              check(apunn_context_state(engine.context, &state));

    if (ok && options->json) {
        print_json(&engine, &state);
    } else if (ok) {
        begin_result();
        print_report(engine.context, &state);
        print_field("Precision: ", engine_precision(&engine));
        end_result();
    }

    int status = exit_status(ok);
    engine_close(&engine);
    return status;
}
