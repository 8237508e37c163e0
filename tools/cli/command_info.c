/* apunn info: what a model's file holds, and how the other commands would use it. */
#include "console.h"
#include "json_output.h"
#include "setup.h"

#include <stdlib.h>
#include <string.h>

/* How much the text shows of a value of the metadata, in bytes, and of the labels. */
enum { SHOWN_BYTES = 72, SHOWN_LABELS = 5, LINE_WIDTH = 80 };

typedef const apunn_tensor *(*tensor_list)(const apunn_model *model, size_t index);

static const char *fit_name(const apunn_description *description)
{
    if (description->fit == APUNN_FIT_LETTERBOX) {
        return description->is_top_left ? "letterbox-top-left" : "letterbox";
    }
    return description->fit == APUNN_FIT_CENTER_CROP ? "center-crop" : "stretch";
}

/* A face detector chooses its own sizes, and a face embedder gets an aligned face. */
static bool sees_whole_picture(const apunn_description *description)
{
    return description->task != APUNN_TASK_DETECT && description->task != APUNN_TASK_EMBED;
}

static void add_tensors(cJSON *info, const char *key, const apunn_model *model, tensor_list list)
{
    cJSON *array = json_add(info, key, cJSON_CreateArray());
    const apunn_tensor *tensor;

    for (size_t i = 0; (tensor = list(model, i)); i++) {
        json_add_tensor(array, tensor);
    }
}

static void add_preprocessing(cJSON *info, const apunn_description *description)
{
    cJSON *object = json_add(info, "preprocessing", cJSON_CreateObject());
    const float *scale = description->scale;

    json_add_number(object, "input", (double)description->input, 0);
    if (description->task != APUNN_TASK_DETECT) {
        json_add_number(object, "width", description->width ? description->width : -1, 0);
        json_add_number(object, "height", description->height ? description->height : -1, 0);
    }
    if (sees_whole_picture(description)) {
        json_add_text(object, "fit", fit_name(description));
        json_add_number(object, "fill", description->fill, 0);
        json_add_number(object, "crop", description->crop_fraction, 4);
    }
    json_add_text(object, "order", description->order == APUNN_ORDER_BGR ? "bgr" : "rgb");
    json_add_numbers(object, "mean", description->mean, 3, 4);
    json_add_numbers(object, "std", (float[]){1 / scale[0], 1 / scale[1], 1 / scale[2]}, 3, 4);

    cJSON *origins = json_add(info, "origins", cJSON_CreateObject());
    json_add_text(origins, "task", apunn_origin_name(description->task_origin));
    json_add_text(origins, "labels", apunn_origin_name(description->labels_origin));
    json_add_text(origins, "size", apunn_origin_name(description->size_origin));
    json_add_text(origins, "normalization", apunn_origin_name(description->normalization_origin));
}

static void add_description(cJSON *info, const apunn_description *description)
{
    json_add_text(info, "task", apunn_task_name(description->task));
    if (description->family) {
        json_add_text(info, "family", description->family);
    }
    if (description->class_count) {
        json_add_number(info, "classes", (double)description->class_count, 0);
    }

    cJSON *labels = json_add(info, "labels", cJSON_CreateArray());
    for (size_t i = 0; i < description->label_count; i++) {
        json_add_text(labels, NULL, description->labels[i]);
    }

    json_add_number(info, "keypoints", description->keypoint_count, 0);
    json_add(info, "masks", cJSON_CreateBool(description->has_masks));
    if (description->input != SIZE_MAX) {
        add_preprocessing(info, description);
    }
}

static void print_json(const struct engine *engine, const apunn_description *description)
{
    const apunn_model *model = engine->model;
    const apunn_metadata *entry;
    const apunn_operator *used;
    cJSON *info = cJSON_CreateObject();

    json_add_text(info, "model", engine->path);
    json_add_text(info, "format", apunn_model_format(model));
    add_description(info, description);
    add_tensors(info, "inputs", model, apunn_model_input);
    add_tensors(info, "outputs", model, apunn_model_output);

    cJSON *metadata = json_add(info, "metadata", cJSON_CreateObject());
    for (size_t i = 0; (entry = apunn_model_metadata(model, i)); i++) {
        json_add_text(metadata, entry->key, entry->value);
    }

    cJSON *operators = json_add(info, "operators", cJSON_CreateObject());
    for (size_t i = 0; (used = apunn_model_operator(model, i)); i++) {
        json_add_number(operators, used->name, (double)used->count, 0);
    }
    json_print(info);
}

static void end_with_origin(apunn_origin origin)
{
    static const char *const phrases[] = {
        [APUNN_ORIGIN_DEFAULT] = "a default: the model does not say",
        [APUNN_ORIGIN_FAMILY] = "as its family has it",
        [APUNN_ORIGIN_GRAPH] = "from its graph",
        [APUNN_ORIGIN_CARRIED] = "from its metadata",
        [APUNN_ORIGIN_GIVEN] = "as given",
    };
    printf(" (%s)\n", phrases[origin]);
}

static void print_task(const apunn_description *description)
{
    if (description->task == APUNN_TASK_AUTO) {
        puts("task:       unknown; `apunn run` gives its outputs");
        return;
    }

    printf("task:       %s%s", apunn_task_name(description->task),
           description->task == APUNN_TASK_EMBED_WHOLE ? " --whole" : "");
    if (description->keypoint_count) {
        printf(", with %d keypoints", description->keypoint_count);
    }
    fputs(description->has_masks ? ", with masks" : "", stdout);

    if (description->family) {
        printf("\nfamily:     %s\n", description->family);
    } else if (description->task_origin == APUNN_ORIGIN_GRAPH) {
        puts(" (a guess, from the shape of its output)");
    } else {
        end_with_origin(description->task_origin);
    }
}

static void print_labels(const apunn_description *description)
{
    if (!description->label_count) {
        if (description->class_count) {
            printf("classes:    %zu, without labels\n", description->class_count);
        }
        return;
    }

    printf("classes:    %zu: ", description->label_count);
    for (size_t i = 0; i < description->label_count && i < SHOWN_LABELS; i++) {
        fputs(i ? "; " : "", stdout);
        print_text(stdout, description->labels[i]);
    }
    fputs(description->label_count > SHOWN_LABELS ? "; ..." : "", stdout);
    end_with_origin(description->labels_origin);
}

static void print_triple(const char *name, float first, float second, float third)
{
    printf(first == second && first == third ? ", %s %g" : ", %s %g,%g,%g", name, first, second,
           third);
}

static void print_preprocessing(const apunn_description *description)
{
    const float *mean = description->mean, *scale = description->scale;

    if (description->task != APUNN_TASK_DETECT && description->width && description->height) {
        printf("size:       %dx%d", description->width, description->height);
        end_with_origin(description->size_origin);
    }
    if (sees_whole_picture(description)) {
        printf("fit:        %s", fit_name(description));
        if (description->crop_fraction < 1) {
            printf(", %g of the shorter side", description->crop_fraction);
        }
        putchar('\n');
    }

    printf("pixels:     %s", description->order == APUNN_ORDER_BGR ? "BGR" : "RGB");
    print_triple("mean", mean[0], mean[1], mean[2]);
    print_triple("std", 1 / scale[0], 1 / scale[1], 1 / scale[2]);
    end_with_origin(description->normalization_origin);
}

static void print_tensors(const char *title, const apunn_model *model, tensor_list list)
{
    const apunn_tensor *tensor;

    puts(title);
    for (size_t i = 0; (tensor = list(model, i)); i++) {
        fputs("  ", stdout);
        print_tensor(tensor);
    }
}

static void print_metadata(const apunn_model *model)
{
    const apunn_metadata *entry;

    for (size_t i = 0; (entry = apunn_model_metadata(model, i)); i++) {
        size_t length = strnlen(entry->value, SHOWN_BYTES);

        while (length && (entry->value[length] & 0xC0) == 0x80) {
            length--;
        }

        char *shown = format_text("%s: %.*s%s", entry->key, (int)length, entry->value,
                                  entry->value[length] ? "..." : "");
        for (char *end = shown; (end = strpbrk(end, "\r\n"));) {
            *end = ' ';
        }
        print_field(i ? "  " : "metadata:\n  ", shown);
        free(shown);
    }
}

static void print_operators(const apunn_model *model)
{
    const apunn_operator *used;
    size_t column = LINE_WIDTH;

    fputs("operators:", stdout);
    for (size_t i = 0; (used = apunn_model_operator(model, i)); i++) {
        char *item = format_text("%s %zu", used->name, used->count);
        bool fits = column + strlen(item) + 2 < LINE_WIDTH;

        printf("%s%s", i ? "," : "", fits ? " " : "\n  ");
        print_text(stdout, item);
        column = (fits ? column : 0) + strlen(item) + 2;
        free(item);
    }
    putchar('\n');
}

static void print_for_people(const struct engine *engine, const apunn_description *description)
{
    begin_result();
    print_field("model:      ", engine->path);
    print_field("format:     ", apunn_model_format(engine->model));
    print_task(description);
    print_labels(description);
    if (description->input != SIZE_MAX) {
        print_preprocessing(description);
    }

    print_tensors("inputs:", engine->model, apunn_model_input);
    print_tensors("outputs:", engine->model, apunn_model_output);
    print_metadata(engine->model);
    print_operators(engine->model);
    end_result();
}

/* The first description says how many classes a file of labels is to name. */
static bool describe(struct setup *setup, const struct engine *engine)
{
    if (!setup_open(setup, engine, APUNN_TASK_AUTO) || !setup_take_labels(setup)) {
        return false;
    }

    apunn_description_close(setup->description);
    return check(apunn_model_describe(engine->model, APUNN_TASK_AUTO, &setup->overrides,
                                      &setup->description)) ||
           fail_about(engine->path);
}

int command_info(const struct options *options)
{
    static const apunn_description mtcnn = {.task = APUNN_TASK_DETECT,
                                            .family = "mtcnn",
                                            .keypoint_count = LANDMARKS,
                                            .input = SIZE_MAX};
    struct engine engine = {.options = options};
    struct setup setup = {0};
    bool ok = engine_load_model(&engine) && describe(&setup, &engine);

    if (ok) {
        (options->json ? print_json
                       : print_for_people)(&engine, engine.is_mtcnn ? &mtcnn : setup.description);
    }

    setup_free(&setup);
    engine_close(&engine);
    return exit_status(ok);
}
