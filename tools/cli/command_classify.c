/* apunn classify: the likeliest classes of each picture, or of each face. */
#include "console.h"
#include "faces.h"
#include "labels.h"

#include <math.h>

static const float usual_margin = 0.2F;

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
    settings->scores = options->scores ? (apunn_scores)options->scores : settings->scores;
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
    if (classification->settings.scores == APUNN_SCORES_AUTO) {
        say("%s: its graph does not show whether it gives probabilities, so its values decide; "
            "--scores settles it",
            engine->path);
    }
    if (options->faces) {
        return engine_open_detector(engine, options->detector);
    }

    task->reduction = choose_reduction(engine->model, &classification->settings);
    return true;
}

static size_t class_count(const struct engine *engine)
{
    return apunn_runner_output(apunn_classifier_runner(engine->classifier), 0)->count;
}

static bool add_classes(struct engine *engine, struct classification *classification, size_t count,
                        cJSON *parent)
{
    const struct words *names = &classification->labels.names;

    if (names->count && !labels_fit(&classification->labels, class_count(engine))) {
        return false;
    }

    cJSON *classes = json_add(parent, "classes", cJSON_CreateArray());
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

static bool classify_picture(struct engine *engine, struct task *task, const struct image *image,
                             cJSON *line)
{
    struct classification *classification = task->user;
    size_t count;

    return check(apunn_classify(engine->classifier, &image->frame, &classification->settings,
                                &count)) &&
           add_classes(engine, classification, count, line);
}

static bool classify_faces(struct engine *engine, struct task *task, const struct image *image,
                           cJSON *line)
{
    struct classification *classification = task->user;
    apunn_detect_options detect = detect_options_for(engine, image);
    float margin = engine->options->margin < 0 ? usual_margin : engine->options->margin;
    cJSON *faces = json_add(line, "faces", cJSON_CreateArray());
    const apunn_face *face;
    size_t count;

    bool ok = check(apunn_detect(engine->detector, &image->frame, &detect, &count));
    for (size_t i = 0; ok && (face = apunn_detector_face(engine->detector, i)); i++) {
        cJSON *object = json_add(faces, NULL, cJSON_CreateObject());

        face_describe(object, face, image);
        ok = check(apunn_classify_box(engine->classifier, &image->frame, face->box, margin,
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
        task.examine = classify_faces;
        task.print = print_faces;
    }

    int status = for_each_picture(options, &task);

    labels_free(&classification.labels);
    return status;
}
