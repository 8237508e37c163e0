/* apunn detect and apunn embed: the faces in each picture, and a vector for each face. */
#include "console.h"
#include "pictures.h"

#include <math.h>
#include <stdlib.h>

/* A JPEG is reduced only while the smallest face that was asked for keeps this many pixels. */
enum { RELIABLE_FACE = 32, LANDMARKS = 5 };

struct face_task {
    apunn_embed_options embedding;
    bool must_say_choice; /* of the embedder's preprocessing, once it has been used */
    bool are_found;       /* choosing the turn has left this picture's faces in the detector */
};

static bool open_detector(struct engine *engine, struct task *task)
{
    const apunn_detect_options *detect = &engine->options->detect;

    task->reduction.most = detect->native ? 1 : (int)fmin(detect->min_face / RELIABLE_FACE, 8);
    return engine_open_detector(engine, engine->options->model);
}

static bool open_embedder(struct engine *engine, struct task *task)
{
    const struct options *options = engine->options;
    struct face_task *faces = task->user;
    apunn_embed_options *settings = &faces->embedding;

    if (!engine_load_model(engine)) {
        return false;
    }
    if (!check(apunn_embedder_open(engine->context, engine->model, &engine->embedder))) {
        return fail_about(engine->path);
    }

    apunn_embedder_defaults(engine->embedder, settings, sizeof *settings);
    settings->side = options->input_size.width;
    apply_normalization(options, &settings->order, settings->mean, settings->scale);
    faces->must_say_choice =
        !options->mean.given || !(options->scale.given || options->deviation.given);

    return (check(apunn_embedder_check(engine->embedder, settings)) || fail_about(engine->path)) &&
           engine_open_detector(engine, options->detector);
}

static void say_choice(const struct engine *engine, const apunn_embed_options *settings)
{
    const apunn_normalization *graph = apunn_model_normalization(engine->model, 0);
    char reason[96] = "its graph shows no normalisation; --mean and --scale set another";

    if (graph) {
        snprintf(reason, sizeof reason, "its graph normalises that with mean %g and scale %g",
                 graph->mean[0], graph->scale[0]);
    }
    say("%s gets %s with mean %g and scale %g: %s", engine->path,
        settings->order == APUNN_ORDER_BGR ? "BGR" : "RGB", settings->mean[0], settings->scale[0],
        reason);
}

static void add_pixels(cJSON *parent, const char *key, const float *values, int count)
{
    cJSON *array = json_add(parent, key, cJSON_CreateArray());

    for (int i = 0; i < count; i++) {
        json_add_number(array, NULL, values[i], 2);
    }
}

static cJSON *add_face(cJSON *faces, const apunn_face *face, const apunn_transform *upright)
{
    cJSON *object = json_add(faces, NULL, cJSON_CreateObject());
    apunn_box box = apunn_transform_box(upright, face->box);

    add_pixels(object, "box", (float[]){box.x, box.y, box.width, box.height}, 4);
    json_add_number(object, "score", face->score, 4);

    cJSON *landmarks = json_add(object, "landmarks", cJSON_CreateArray());
    for (int i = 0; i < face->landmark_count; i++) {
        apunn_point point = apunn_transform_point(upright, face->landmarks[i]);

        add_pixels(landmarks, NULL, (float[]){point.x, point.y}, 2);
    }
    return object;
}

static bool add_embedding(struct engine *engine, struct face_task *faces, const apunn_frame *frame,
                          const apunn_face *face, cJSON *object)
{
    const apunn_embed_options *settings = &faces->embedding;
    const float *embedding;
    size_t length;

    if (face->landmark_count < LANDMARKS) {
        return fail("%s gives no landmarks to align a face by: use another --detector",
                    apunn_detector_family(engine->detector));
    }
    if (!check(
            apunn_embed(engine->embedder, frame, face->landmarks, settings, &embedding, &length))) {
        return false;
    }

    if (faces->must_say_choice) {
        say_choice(engine, settings);
        faces->must_say_choice = false;
    }

    cJSON *array = json_add(object, "embedding", cJSON_CreateArray());
    for (size_t i = 0; i < length; i++) {
        json_add_number(array, NULL, embedding[i], 7);
    }
    return true;
}

static apunn_detect_options options_for(const struct engine *engine, const struct image *image)
{
    apunn_detect_options detect = engine->options->detect;

    detect.min_face /= (float)image->reduction;
    detect.max_face /= (float)image->reduction;
    return detect;
}

static bool choose_turn(struct engine *engine, struct task *task, const struct image *image,
                        int *rotation)
{
    struct face_task *faces = task->user;
    apunn_detect_options detect = options_for(engine, image);
    struct image turned = *image;
    int best;
    size_t count;

    image_turn(&turned, *rotation, engine->options->mirror);
    faces->are_found =
        check(apunn_detect_any_rotation(engine->detector, &turned.frame, &detect, &best, &count));

    if (faces->are_found) {
        int added = best - image->frame.rotation;
        *rotation = (360 + (image->frame.mirror ? -added : added)) % 360;
    }
    return faces->are_found;
}

static bool find_faces(struct engine *engine, struct task *task, const struct image *image,
                       cJSON *line)
{
    const struct face_task *state = task->user;
    apunn_detect_options detect = options_for(engine, image);
    apunn_transform upright = image_upright(image);
    cJSON *faces = json_add(line, "faces", cJSON_CreateArray());
    const apunn_face *face;
    size_t count;

    bool ok =
        state->are_found || check(apunn_detect(engine->detector, &image->frame, &detect, &count));

    for (size_t i = 0; ok && (face = apunn_detector_face(engine->detector, i)); i++) {
        cJSON *object = add_face(faces, face, &upright);

        ok = !engine->embedder || add_embedding(engine, task->user, &image->frame, face, object);
    }
    return ok;
}

static void print_face(const cJSON *face)
{
    const cJSON *box = cJSON_GetObjectItem(face, "box");
    const cJSON *first = cJSON_GetArrayItem(cJSON_GetObjectItem(face, "embedding"), 0);

    printf("  %.0fx%.0f at (%.0f, %.0f), score %.2f\n", json_number_at(box, 2),
           json_number_at(box, 3), json_number_at(box, 0), json_number_at(box, 1),
           cJSON_GetNumberValue(cJSON_GetObjectItem(face, "score")));

    for (const cJSON *value = first; value; value = value->next) {
        printf("%s%.6f%s", value == first ? "    " : " ", value->valuedouble,
               value->next ? "" : "\n");
    }
}

static void print_faces(const cJSON *line)
{
    const cJSON *faces = cJSON_GetObjectItem(line, "faces");
    int count = cJSON_GetArraySize(faces);

    printf("%d face%s\n", count, count == 1 ? "" : "s");
    for (const cJSON *face = faces->child; face; face = face->next) {
        print_face(face);
    }
}

static int for_each_face(const struct options *options,
                         bool (*open)(struct engine *engine, struct task *task))
{
    struct face_task faces = {0};
    struct task task = {&faces, open, .choose_turn = choose_turn, .examine = find_faces,
                        .print = print_faces};

    return for_each_picture(options, &task);
}

int command_detect(const struct options *options)
{
    return for_each_face(options, open_detector);
}

int command_embed(const struct options *options)
{
    return for_each_face(options, open_embedder);
}
