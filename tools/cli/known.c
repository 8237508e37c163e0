/* Opens the embedder, and makes a gallery of the largest face in each photo of a folder. */
#include "known.h"

#include "console.h"
#include "files.h"
#include "inputs.h"
#include "setup.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The face that a photo is of spans at least this part of its shorter side. */
enum { SMALLEST_PART = 16 };

static bool take_settings(const struct engine *engine, apunn_embed_options *settings)
{
    struct setup setup = {0};
    bool ok = setup_open(&setup, engine, APUNN_TASK_EMBED);

    if (ok) {
        *settings = setup_embed_options(&setup);
    }
    setup_free(&setup);
    return ok;
}

bool known_open_embedder(struct engine *engine, const char *model, struct known *known)
{
    const struct options *options = engine->options;
    apunn_embed_options *settings = &known->settings;

    if (!engine_load_named_model(engine, model) || !take_settings(engine, settings)) {
        return false;
    }
    if (!check(apunn_embedder_open(engine->context, engine->model, &engine->embedder))) {
        return fail_about(engine->path);
    }

    settings->alignment = (apunn_alignment)options->template.alignment;
    settings->points = options->template.has_points ? options->template.points : NULL;
    known->must_say_choice =
        !options->mean.given || !(options->scale.given || options->deviation.given);

    return check(apunn_embedder_check(engine->embedder, settings)) || fail_about(engine->path);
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

bool known_embed(struct engine *engine, struct known *known, const apunn_frame *frame,
                 const apunn_face *face, const float **embedding, size_t *length)
{
    if (face->landmark_count < LANDMARKS) {
        return fail("%s gives no landmarks to align a face by: use another %s",
                    apunn_detector_family(engine->detector),
                    engine->tracker ? "detector" : "--detector");
    }
    if (!check(apunn_embed(engine->embedder, frame, face->landmarks, &known->settings, embedding,
                           length))) {
        return false;
    }

    if (known->must_say_choice) {
        say_choice(engine, &known->settings);
        known->must_say_choice = false;
    }
    return true;
}

/* A photo is of the person that its first folder is named after, or else its own name says. */
static int person_of(struct known *known, const struct input *photo)
{
    const char *slash = strchr(photo->name, '/');
    const char *end = slash ? slash : strrchr(photo->name, '.');
    int length =
        (int)(end && end > photo->name ? (size_t)(end - photo->name) : strlen(photo->name));
    char *name = format_text("%.*s", length, photo->name);

    for (size_t i = known->name_count; i-- > 0;) {
        if (strcmp(known->names[i], name) == 0) {
            free(name);
            return (int)i;
        }
    }

    known->names = grow(known->names, known->name_count, sizeof *known->names);
    known->names[known->name_count] = name;
    return (int)known->name_count++;
}

static void add_vector(struct known *known, int person, const float *vector, size_t length)
{
    apunn_gallery *gallery = &known->gallery;

    gallery->vectors = known->vectors =
        grow(known->vectors, gallery->count, length * sizeof *vector);
    gallery->people = known->people = grow(known->people, gallery->count, sizeof person);
    gallery->length = length;

    memcpy(known->vectors + gallery->count * length, vector, length * sizeof *vector);
    known->people[gallery->count++] = person;
}

static bool find_largest(struct engine *engine, const apunn_frame *frame,
                         const apunn_face **largest)
{
    apunn_detect_options detect;
    size_t count;

    apunn_detect_defaults(&detect, sizeof detect);
    detect.min_face = fminf((float)frame->width, (float)frame->height) / SMALLEST_PART;
    if (!check(apunn_detect(engine->detector, frame, &detect, &count))) {
        return false;
    }

    /* A large and doubtful face is no better than a smaller, good one. */
    float most = -1;
    for (size_t i = 0; i < count; i++) {
        const apunn_face *face = apunn_detector_face(engine->detector, i);
        float weight = face->box.width * face->box.height * face->quality;

        *largest = weight > most ? face : *largest;
        most = fmaxf(most, weight);
    }
    return true;
}

static bool enrol(struct engine *engine, struct known *known, const struct input *photo,
                  const apunn_frame *frame)
{
    const apunn_face *face = NULL;
    const float *vector;
    size_t length;

    if (!find_largest(engine, frame, &face)) {
        return fail_about(photo->path);
    }

    if (!face) {
        say("warning: %s: left out, since it shows no face", photo->path);
    } else if (face->quality < known->gallery.min_quality) {
        say("warning: %s: left out, since its face has a quality of only %.2f", photo->path,
            face->quality);
    } else if (known_embed(engine, known, frame, face, &vector, &length)) {
        add_vector(known, person_of(known, photo), vector, length);
    } else {
        return false;
    }
    return true;
}

static bool read_photo(struct engine *engine, struct known *known, const struct input *photo)
{
    struct image image = {0};
    bool ok = image_load(photo->path, &image) ? enrol(engine, known, photo, &image.frame)
                                              : image.foreign && !input_named_as_photo(photo);

    image_free(&image);
    return ok;
}

bool known_read(struct engine *engine, struct known *known)
{
    const struct options *options = engine->options;
    const char *folder = options->known;
    struct inputs photos;
    bool ok = true;

    known->gallery = options->gallery;
    if (!folder) {
        return true;
    }
    if (!is_folder(folder)) {
        return fail("%s: --known takes a folder", folder);
    }

    inputs_list(&(struct options){.operands = {&folder, 1}, .recursive = 1}, &photos);
    for (size_t i = 0; ok && i < photos.count; i++) {
        ok = photos.items[i].name[0] == '.' || read_photo(engine, known, &photos.items[i]);
    }
    inputs_free(&photos);
    return ok && (known->gallery.count || fail("%s: no photo there has a good face", folder));
}

void known_free(struct known *known)
{
    for (size_t i = 0; i < known->name_count; i++) {
        free(known->names[i]);
    }
    free(known->names);
    free(known->people);
    free(known->vectors);
}

void known_describe(const struct known *known, cJSON *object, int person, float similarity)
{
    if (person < 0) {
        json_add(object, "name", cJSON_CreateNull());
    } else {
        json_add_text(object, "name", known->names[person]);
    }
    json_add_number(object, "similarity", similarity, 4);
}
