/* apunn embed --whole: one vector for each picture. */
#include "faces.h"
#include "setup.h"

static bool open_embedder(struct engine *engine, struct task *task)
{
    struct setup *setup = task->user;

    if (!engine_load_model(engine) || !setup_open(setup, engine, APUNN_TASK_EMBED_WHOLE)) {
        return false;
    }
    if (!check(apunn_embedder_open(engine->context, engine->model, &engine->embedder))) {
        return fail_about(engine->path);
    }

    setup_say_defaults(setup, engine);
    task->reduction = setup_reduction(setup, 1);
    return true;
}

static bool embed_picture(struct engine *engine, struct task *task, const struct image *image,
                          cJSON *line)
{
    apunn_embed_options settings = setup_embed_options(task->user);
    const float *embedding;
    size_t length;

    if (!check(
            apunn_embed_whole(engine->embedder, &image->frame, &settings, &embedding, &length))) {
        return false;
    }
    json_add_numbers(line, "embedding", embedding, length, 7);
    return true;
}

static void print_picture(const cJSON *line)
{
    const cJSON *embedding = cJSON_GetObjectItem(line, "embedding");

    printf("%d values\n", cJSON_GetArraySize(embedding));
    print_embedding(embedding, "  ");
}

int command_embed_whole(const struct options *options)
{
    struct setup setup = {0};
    struct task task = {&setup, open_embedder, .examine = embed_picture, .print = print_picture};
    int status = for_each_picture(options, &task);

    setup_free(&setup);
    return status;
}
