/* apunn detect and apunn embed: the faces in each picture, and a vector and a name for each. */
#include "faces.h"
#include "known.h"
#include "report.h"

#include <math.h>

/* A JPEG is reduced only while the smallest face that was asked for keeps this many pixels. */
enum { RELIABLE_FACE = 32 };

struct face_task {
    struct known known;
    bool are_found; /* choosing the turn has left this picture's faces in the detector */
};

static bool open_detector(struct engine *engine, struct task *task)
{
    const apunn_detect_options *detect = &engine->options->detect;

    task->reduction.most = detect->native ? 1 : (int)fmin(detect->min_face / RELIABLE_FACE, 8);
    return engine_open_detector(engine, engine->options->model);
}

static bool open_embedder(struct engine *engine, struct task *task)
{
    struct face_task *faces = task->user;

    return known_open_embedder(engine, engine->options->model, &faces->known) &&
           engine_open_detector(engine, engine->options->detector) &&
           known_read(engine, &faces->known);
}

static bool add_embedding(struct engine *engine, struct known *known, const apunn_frame *frame,
                          const apunn_face *face, cJSON *object)
{
    const float *embedding;
    size_t length;
    int person;
    float similarity;

    if (!known_embed(engine, known, frame, face, &embedding, &length) ||
        !check(apunn_gallery_match(&known->gallery, embedding, length, face->quality, &person,
                                   &similarity))) {
        return false;
    }
    if (engine->options->known) {
        known_describe(known, object, person, similarity);
    }

    json_add_numbers(object, "embedding", embedding, length, 7);
    return true;
}

static bool choose_turn(struct engine *engine, struct task *task, const struct image *image,
                        int *rotation)
{
    struct face_task *faces = task->user;

    faces->are_found = turn_with_best_faces(engine, image, rotation);
    return faces->are_found;
}

static bool find_faces(struct engine *engine, struct task *task, const struct image *image,
                       cJSON *line)
{
    struct face_task *state = task->user;
    apunn_detect_options detect = detect_options_for(engine, image);
    apunn_transform upright = image_upright(image);
    size_t count;

    if (!state->are_found &&
        !check(apunn_detect(engine->detector, &image->frame, &detect, &count))) {
        return false;
    }

    cJSON *object = report_faces(line, engine->detector, &upright)->child;
    bool ok = true;

    for (size_t i = 0; ok && engine->embedder && object; i++, object = object->next) {
        ok = add_embedding(engine, &state->known, &image->frame,
                           apunn_detector_face(engine->detector, i), object);
    }
    return ok;
}

static int for_each_face(const struct options *options,
                         bool (*open)(struct engine *engine, struct task *task))
{
    struct face_task faces = {0};
    struct task task = {&faces, open, .choose_turn = choose_turn, .examine = find_faces,
                        .print = print_faces};
    int status = for_each_picture(options, &task);

    known_free(&faces.known);
    return status;
}

int command_detect(const struct options *options)
{
    return for_each_face(options, open_detector);
}

int command_embed(const struct options *options)
{
    return options->whole ? command_embed_whole(options) : for_each_face(options, open_embedder);
}
