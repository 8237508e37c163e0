/* apunn segment: the class of each pixel, and the share of each class. */
#include "console.h"
#include "pictures.h"
#include "report.h"
#include "setup.h"

static bool open_segmenter(struct engine *engine, struct task *task)
{
    struct setup *setup = task->user;

    if (!engine_load_model(engine) || !setup_open(setup, engine, APUNN_TASK_SEGMENT) ||
        !setup_take_labels(setup)) {
        return false;
    }
    if (!check(apunn_segmenter_open_model(engine->context, engine->model, &setup->overrides,
                                          &engine->segmenter))) {
        return fail_about(engine->path);
    }

    setup_say_defaults(setup, engine);
    return true;
}

static bool segment(struct engine *engine, struct task *task, const struct image *image,
                    cJSON *line)
{
    apunn_segment_options settings;
    size_t count;

    (void)task;
    apunn_segment_defaults(&settings, sizeof settings);
    settings.threshold = engine->options->objects.threshold;
    settings.scores = (apunn_scores)engine->options->scores;
    if (!check(apunn_segment(engine->segmenter, &image->frame, &settings, &count))) {
        return false;
    }

    cJSON *classes = json_add(line, "classes", cJSON_CreateArray());
    for (size_t i = 0; i < count; i++) {
        const apunn_segment_class *found = apunn_segmenter_class(engine->segmenter, i);
        cJSON *object = json_add(classes, NULL, cJSON_CreateObject());

        report_class(object, found->index, found->label);
        json_add_number(object, "share", found->share, 6);
    }
    return true;
}

static void print_shares(const cJSON *line)
{
    const cJSON *classes = cJSON_GetObjectItem(line, "classes");
    int count = cJSON_GetArraySize(classes);

    printf("%d class%s\n", count, count == 1 ? "" : "es");
    for (const cJSON *found = classes->child; found; found = found->next) {
        printf("  %5.1f%%  ", 100 * json_number_in(found, "share"));
        print_field("", json_text_in(found, "label"));
    }
}

int command_segment(const struct options *options)
{
    struct setup setup = {0};
    struct task task = {&setup, open_segmenter, .examine = segment, .print = print_shares};
    int status = for_each_picture(options, &task);

    setup_free(&setup);
    return status;
}
