/* apunn classify: each picture's likeliest classes. */
#include "console.h"
#include "labels.h"
#include "pictures.h"

#include <math.h>

struct classification {
    apunn_classify_options settings;
    struct labels labels;
};

static void choose_settings(const struct engine *engine, apunn_classify_options *settings)
{
    const struct options *options = engine->options;

    apunn_classifier_defaults(engine->classifier, settings, sizeof *settings);
    settings->top = options->top ? options->top : settings->top;
    settings->crop_fraction = options->crop < 0 ? settings->crop_fraction : options->crop;
    settings->width = options->input_size.width;
    settings->height = options->input_size.height;
    settings->axes = (apunn_axes)options->axes;
    settings->scores = (apunn_scores)options->scores;
    apply_normalization(options, &settings->order, settings->mean, settings->scale);
}

/* The crop keeps two pixels for each of the input's, so the library's filter still decides what
 * the model sees. */
static struct reduction choose_reduction(const apunn_model *model,
                                         const apunn_classify_options *settings)
{
    const apunn_tensor *input = apunn_model_input(model, 0);
    double side = fmax(224, fmax(settings->width, settings->height));

    for (int axis = 1; axis < input->rank; axis++) {
        side = fmax(side, (double)input->shape[axis]);
    }
    return (struct reduction){8, (int)fmin(2 * side / settings->crop_fraction, INT_MAX)};
}

static bool open_classifier(struct engine *engine, struct task *task)
{
    const struct options *options = engine->options;
    struct classification *classification = task->user;

    if ((options->labels && !labels_read(options->labels, &classification->labels)) ||
        !engine_load_model(engine)) {
        return false;
    }
    if (!check(apunn_classifier_open(engine->context, engine->model, &engine->classifier))) {
        return fail_about(engine->path);
    }

    choose_settings(engine, &classification->settings);
    task->reduction = choose_reduction(engine->model, &classification->settings);
    return true;
}

static size_t class_count(const struct engine *engine)
{
    return apunn_runner_output(apunn_classifier_runner(engine->classifier), 0)->count;
}

static bool find_classes(struct engine *engine, struct task *task, const struct image *image,
                         cJSON *line)
{
    struct classification *classification = task->user;
    const struct words *names = &classification->labels.names;
    size_t count;

    if (!check(
            apunn_classify(engine->classifier, &image->frame, &classification->settings, &count)) ||
        (names->count && !labels_fit(&classification->labels, class_count(engine)))) {
        return false;
    }

    cJSON *classes = json_add(line, "classes", cJSON_CreateArray());
    for (size_t i = 0; i < count; i++) {
        const apunn_class *found = apunn_classifier_class(engine->classifier, i);
        cJSON *object = json_add(classes, NULL, cJSON_CreateObject());
        char number[16];

        snprintf(number, sizeof number, "%d", found->index);
        json_add_number(object, "index", found->index, 0);
        json_add_text(object, "label", names->count ? names->items[found->index] : number);
        json_add_number(object, "score", found->score, 7);
    }
    return true;
}

static void print_classes(const cJSON *line)
{
    const cJSON *classes = cJSON_GetObjectItem(line, "classes");

    printf("top %d\n", cJSON_GetArraySize(classes));
    for (const cJSON *found = classes->child; found; found = found->next) {
        printf("  %.4f  ", cJSON_GetNumberValue(cJSON_GetObjectItem(found, "score")));
        print_text(stdout, cJSON_GetStringValue(cJSON_GetObjectItem(found, "label")));
        putchar('\n');
    }
}

int command_classify(const struct options *options)
{
    struct classification classification = {0};
    struct task task = {&classification, open_classifier, .examine = find_classes,
                        .print = print_classes};
    int status = for_each_picture(options, &task);

    labels_free(&classification.labels);
    return status;
}
