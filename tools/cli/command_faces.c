/* apunn detect and apunn embed: the faces in each picture, and a vector for each face. */
#include "pictures.h"

#include <math.h>
#include <stdlib.h>

/* A JPEG is reduced only while the smallest face that was asked for keeps this many pixels. */
enum { RELIABLE_FACE = 32, LANDMARKS = 5 };

static bool open_detector(struct engine *engine, struct task *task)
{
    const apunn_detect_options *detect = &engine->options->detect;

    task->reduction.most = detect->native ? 1 : (int)fmin(detect->min_face / RELIABLE_FACE, 8);
    return engine_open_detector(engine, engine->options->model);
}

static bool open_embedder(struct engine *engine, struct task *task)
{
    const struct options *options = engine->options;
    apunn_embed_options *settings = task->user;

    apunn_embed_defaults(settings, sizeof *settings);
    settings->side = options->input_size.width;
    settings->automatic =
        !apply_normalization(options, &settings->order, settings->mean, settings->scale);

    return engine_load_model(engine) &&
           (check(apunn_embedder_open(engine->context, engine->model, &engine->embedder)) ||
            fail_about(engine->path)) &&
           engine_open_detector(engine, options->detector);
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

static bool add_embedding(struct engine *engine, const apunn_embed_options *settings,
                          const apunn_frame *frame, const apunn_face *face, cJSON *object)
{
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

    cJSON *array = json_add(object, "embedding", cJSON_CreateArray());
    for (size_t i = 0; i < length; i++) {
        json_add_number(array, NULL, embedding[i], 7);
    }
    return true;
}

static bool find_faces(struct engine *engine, struct task *task, const struct image *image,
                       cJSON *line)
{
    apunn_detect_options detect = engine->options->detect;
    apunn_transform upright = image_upright(image);
    cJSON *faces = json_add(line, "faces", cJSON_CreateArray());
    size_t count;

    detect.min_face /= (float)image->reduction;
    detect.max_face /= (float)image->reduction;
    bool ok = check(apunn_detect(engine->detector, &image->frame, &detect, &count));

    for (size_t i = 0; ok && i < count; i++) {
        const apunn_face *face = apunn_detector_face(engine->detector, i);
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

int command_detect(const struct options *options)
{
    struct task task = {.open = open_detector, .examine = find_faces, .print = print_faces};

    return for_each_picture(options, &task);
}

int command_embed(const struct options *options)
{
    apunn_embed_options settings;
    struct task task = {&settings, open_embedder, .examine = find_faces, .print = print_faces};

    return for_each_picture(options, &task);
}
