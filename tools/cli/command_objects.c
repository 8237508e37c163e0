/* apunn objects: the labelled boxes in each picture, with any keypoints and masks. */
#include "console.h"
#include "pictures.h"
#include "report.h"
#include "setup.h"

static bool open_detector(struct engine *engine, struct task *task)
{
    const struct options *options = engine->options;
    struct setup *setup = task->user;

    if (!engine_load_model(engine) || !setup_open(setup, engine, APUNN_TASK_OBJECTS) ||
        !setup_take_labels(setup)) {
        return false;
    }

    const apunn_description *description = setup->description;
    if (!description->has_masks && (options->mask || options->cut_out)) {
        return fail("%s: the model gives no masks for --mask or --cut-out", engine->path);
    }
    if (!check(apunn_object_detector_open_model(engine->context, engine->model, &setup->overrides,
                                                &engine->objects))) {
        return fail_about(engine->path);
    }

    setup_say_defaults(setup, engine);
    if (!description->label_count && !options->labels) {
        say("%s: the model does not name its classes; --labels FILE does", engine->path);
    }
    if (!description->has_masks) {
        task->reduction = setup_reduction(setup, 1);
    }
    return true;
}

static bool find_objects(struct engine *engine, struct task *task, const struct image *image,
                         cJSON *line)
{
    const apunn_object_options *settings = &engine->options->objects;
    apunn_transform upright = image_upright(image);
    size_t count;

    (void)task;
    return check(apunn_detect_objects(engine->objects, &image->frame, settings, &count)) &&
           check(report_objects(line, engine->objects, &upright));
}

static void print_objects(const cJSON *line)
{
    const cJSON *objects = cJSON_GetObjectItem(line, "objects");
    int count = cJSON_GetArraySize(objects);

    printf("%d object%s\n", count, count == 1 ? "" : "s");
    for (const cJSON *object = objects->child; object; object = object->next) {
        const cJSON *box = cJSON_GetObjectItem(object, "box");
        int keypoints = cJSON_GetArraySize(cJSON_GetObjectItem(object, "keypoints"));

        fputs("  ", stdout);
        print_text(stdout, json_text_in(object, "label"));
        printf(": %.0fx%.0f at (%.0f, %.0f), score %.2f", json_number_at(box, 2),
               json_number_at(box, 3), json_number_at(box, 0), json_number_at(box, 1),
               json_number_in(object, "score"));
        if (keypoints) {
            printf(", %d keypoints", keypoints);
        }
        if (cJSON_HasObjectItem(object, "area")) {
            printf(", a mask of %.0f pixels", json_number_in(object, "area"));
        }
        putchar('\n');
    }
}

int command_objects(const struct options *options)
{
    struct setup setup = {0};
    struct task task = {&setup, open_detector, .examine = find_objects, .print = print_objects};
    int status = for_each_picture(options, &task);

    setup_free(&setup);
    return status;
}
