/* apunn classify: the likeliest classes of each picture, or of each face. */
#include "console.h"
#include "faces.h"
#include "report.h"
#include "setup.h"

#include <string.h>

static const float usual_margin = 0.2F;

struct classification {
    apunn_classify_options settings;
    struct setup setup;
    bool has_begun; /* defaults are named with the first result, and not before a refusal */
};

static void choose_settings(const struct engine *engine, const apunn_description *description,
                            apunn_classify_options *settings)
{
    const struct options *options = engine->options;

    apunn_classifier_defaults(engine->classifier, settings, sizeof *settings);
    settings->top = options->top ? options->top : settings->top;
    settings->crop_fraction = options->crop < 0 ? settings->crop_fraction : options->crop;
    settings->width = options->input_size.width;
    settings->height = options->input_size.height;
    settings->axes = (apunn_axes)options->axes;
    settings->scores = options->scores ? (apunn_scores)options->scores : settings->scores;
    settings->order = description->order;
    memcpy(settings->mean, description->mean, sizeof settings->mean);
    memcpy(settings->scale, description->scale, sizeof settings->scale);
}

static bool open_classifier(struct engine *engine, struct task *task)
{
    const struct options *options = engine->options;
    struct classification *classification = task->user;
    struct setup *setup = &classification->setup;

    if (!engine_load_model(engine) || !setup_open(setup, engine, APUNN_TASK_CLASSIFY)) {
        return false;
    }
    if (!check(apunn_classifier_open(engine->context, engine->model, &engine->classifier))) {
        return fail_about(engine->path);
    }

    choose_settings(engine, setup->description, &classification->settings);
    if (classification->settings.scores == APUNN_SCORES_AUTO) {
        say("%s: its graph does not show whether it gives probabilities, so its values decide; "
            "--scores settles it",
            engine->path);
    }
    if (options->faces) {
        return engine_open_detector(engine, options->detector);
    }

    task->reduction = setup_reduction(setup, classification->settings.crop_fraction);
    return true;
}

static size_t class_count(const struct engine *engine)
{
    return apunn_runner_output(apunn_classifier_runner(engine->classifier), 0)->count;
}

static bool add_classes(struct engine *engine, struct classification *classification, size_t count,
                        cJSON *parent)
{
    struct labels *labels = &classification->setup.labels;
    const struct words *names = &labels->names;

    if (names->count && !labels_fit(labels, class_count(engine))) {
        return false;
    }

    if (!classification->has_begun) {
        setup_say_defaults(&classification->setup, engine);
        classification->has_begun = true;
    }

    cJSON *classes = json_add(parent, "classes", cJSON_CreateArray());
    for (size_t i = 0; i < count; i++) {
        const apunn_class *found = apunn_classifier_class(engine->classifier, i);
        cJSON *object = json_add(classes, NULL, cJSON_CreateObject());

        report_class(object, found->index,
                     names->count ? names->items[found->index] : found->label);
        json_add_number(object, "score", found->score, 7);
    }
    return true;
}

static bool classify_picture(struct engine *engine, struct task *task, const struct image *image,
                             cJSON *line)
{
    struct classification *classification = task->user;
    size_t count;

    return check(apunn_classify(engine->classifier, &image->frame, &classification->settings,
                                &count)) &&
           add_classes(engine, classification, count, line);
}

static bool choose_turn(struct engine *engine, struct task *task, const struct image *image,
                        int *rotation)
{
    (void)task;
    return turn_with_best_faces(engine, image, rotation);
}

static bool classify_faces(struct engine *engine, struct task *task, const struct image *image,
                           cJSON *line)
{
    struct classification *classification = task->user;
    apunn_detect_options detect = detect_options_for(engine, image);
    float margin = engine->options->margin < 0 ? usual_margin : engine->options->margin;
    apunn_transform upright = image_upright(image);
    size_t count;

    if (engine->options->rotation != ROTATE_AUTO &&
        !check(apunn_detect(engine->detector, &image->frame, &detect, &count))) {
        return false;
    }

    cJSON *object = report_faces(line, engine->detector, &upright)->child;
    bool ok = true;

    for (size_t i = 0; ok && object; i++, object = object->next) {
        apunn_box box = apunn_detector_face(engine->detector, i)->box;

        ok = check(apunn_classify_box(engine->classifier, &image->frame, box, margin,
                                      &classification->settings, &count)) &&
             add_classes(engine, classification, count, object);
    }
    return ok;
}

static void print_picture(const cJSON *line)
{
    const cJSON *classes = cJSON_GetObjectItem(line, "classes");

    printf("top %d\n", cJSON_GetArraySize(classes));
    print_classes(classes, "  ");
}

int command_classify(const struct options *options)
{
    struct classification classification = {0};
    struct task task = {&classification, open_classifier, .examine = classify_picture,
                        .print = print_picture};

    if (options->faces) {
        task.choose_turn = choose_turn;
        task.examine = classify_faces;
        task.print = print_faces;
    }

    int status = for_each_picture(options, &task);

    setup_free(&classification.setup);
    return status;
}
