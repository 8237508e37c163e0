/* What the commands that find faces share: the detector's options, and a face's text. */
#include "faces.h"

#include "console.h"

apunn_detect_options detect_options_for(const struct engine *engine, const struct image *image)
{
    apunn_detect_options detect = engine->options->detect;

    detect.min_face /= (float)image->reduction;
    detect.max_face /= (float)image->reduction;
    return detect;
}

bool turn_with_best_faces(struct engine *engine, const struct image *image, int *rotation)
{
    apunn_detect_options detect = detect_options_for(engine, image);
    struct image turned = *image;
    int best;
    size_t count;

    image_turn(&turned, *rotation, engine->options->mirror);
    if (!check(
            apunn_detect_any_rotation(engine->detector, &turned.frame, &detect, &best, &count))) {
        return false;
    }

    int added = best - image->frame.rotation;
    *rotation = (360 + (image->frame.mirror ? -added : added)) % 360;
    return true;
}

void print_classes(const cJSON *classes, const char *indent)
{
    for (const cJSON *found = cJSON_GetArrayItem(classes, 0); found; found = found->next) {
        printf("%s%.4f  ", indent, json_number_in(found, "score"));
        print_field("", json_text_in(found, "label"));
    }
}

void print_embedding(const cJSON *embedding, const char *indent)
{
    const cJSON *first = cJSON_GetArrayItem(embedding, 0);

    for (const cJSON *value = first; value; value = value->next) {
        printf("%s%.6f%s", value == first ? indent : " ", value->valuedouble,
               value->next ? "" : "\n");
    }
}

static void print_face(const cJSON *face)
{
    const cJSON *box = cJSON_GetObjectItem(face, "box");
    const cJSON *name = cJSON_GetObjectItem(face, "name");

    fputs("  ", stdout);
    if (cJSON_HasObjectItem(face, "id")) {
        printf("#%.0f ", json_number_in(face, "id"));
    }
    printf("%.0fx%.0f at (%.0f, %.0f), score %.2f", json_number_at(box, 2), json_number_at(box, 3),
           json_number_at(box, 0), json_number_at(box, 1), json_number_in(face, "score"));
    if (name) {
        fputs(": ", stdout);
        print_text(stdout, cJSON_IsString(name) ? name->valuestring : "no name");
        printf(", similarity %.2f, quality %.2f", json_number_in(face, "similarity"),
               json_number_in(face, "quality"));
    }
    putchar('\n');

    print_classes(cJSON_GetObjectItem(face, "classes"), "    ");
    if (!name) {
        print_embedding(cJSON_GetObjectItem(face, "embedding"), "    ");
    }
}

static void print_events(const cJSON *line, const char *key)
{
    const cJSON *ids = cJSON_GetObjectItem(line, key);

    for (const cJSON *id = cJSON_GetArrayItem(ids, 0); id; id = id->next) {
        printf(", #%.0f %s", id->valuedouble, key);
    }
}

void print_faces(const cJSON *line)
{
    const cJSON *faces = cJSON_GetObjectItem(line, "faces");
    int count = cJSON_GetArraySize(faces);

    printf("%d face%s", count, count == 1 ? "" : "s");
    print_events(line, "arrived");
    print_events(line, "left");
    putchar('\n');

    for (const cJSON *face = faces->child; face; face = face->next) {
        print_face(face);
    }
}
